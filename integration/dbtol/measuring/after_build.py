"""`--ol-measure`: measuring what a build has just made. Nothing here changes the build's exit code."""

from typing import TYPE_CHECKING

from dbtol.dbt.command_line import MEASURE_FLAG, CommandLine
from dbtol.messages import log
from dbtol.settings import Settings
from dbtol.wrapper.dbt_command import run_dbt

if TYPE_CHECKING:
    from dbtol.wrapper.run_result import RunResult
    from dbtol.wrapper.wrapped_run import OnResult

# Imported before dbt starts, for every command: keep this module light.


def run_and_measure(line: CommandLine, settings: Settings, on_result: "OnResult" = lambda result: None) -> int:
    """As `run_dbt`, and then measures if that was asked for."""
    if not (line.has(MEASURE_FLAG) or settings.measure):
        return run_dbt(line, settings, on_result)
    from dbtol.wrapper.error_boundary import never_fails_dbt

    results: list[RunResult] = []

    def keep(result: "RunResult") -> None:
        results.append(result)
        on_result(result)

    code = run_dbt(line, settings, keep)
    try:
        with never_fails_dbt("the tables were not measured"):
            if results and not results[0].interrupted:
                _measure_build(line, settings, results[0])
    except KeyboardInterrupt:
        log.warning("stopped measuring")
    return code


def _measure_build(line: CommandLine, settings: Settings, result: "RunResult") -> None:
    from dbtol.dbt.executable import find_dbt
    from dbtol.dbt.installed_version import inspect
    from dbtol.dbt.queries import Connection
    from dbtol.measuring.run import Build, measure
    from dbtol.model import Kind, Status
    from dbtol.model.project import BUILT_KINDS
    from dbtol.runfolders.reading import SENDING_COMMANDS
    from dbtol.wrapper.run_plan import make_plan

    made = (each for each, node in result.nodes.items() if node.status in (Status.SUCCESS, Status.WARN))
    built = [each for each in made if Kind.of(each) in BUILT_KINDS]
    plan = make_plan(inspect(find_dbt(settings)), line, settings)
    if not built or plan.command not in SENDING_COMMANDS | {"retry"}:
        return
    if plan.row_limit:
        log.info("the tables were not measured, since --%s leaves rows out", plan.row_limit)
        return
    measure(Connection(plan.dbt, plan.options, plan.project, plan.profile), build=Build(result.invocation_id, built))
