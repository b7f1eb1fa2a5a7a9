"""A step of a dbt Cloud run, as a Run."""

import re
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from dbtol.dbt.artifacts.files import CATALOG, FRESHNESS, MANIFEST, RUN_RESULTS, AnyArtifact, read
from dbtol.dbt.installed_version import is_v2_version
from dbtol.errors import ArtifactError
from dbtol.locations.dbt_cloud.api import Api
from dbtol.locations.dbt_cloud.runs import ARTIFACTS, CANCELLED, SUCCESS, CloudRun, RunStep, command_of
from dbtol.model import Invocation, Job, Outcome, Run
from dbtol.model.run_ids import run_id
from dbtol.runfolders.reading import read_run
from dbtol.secrets.errors import ErrorMasker


def read_step(api: Api, cloud_run: CloudRun, step: RunStep, folder: Path, project_name: Callable[[], str]) -> Run:
    command = command_of(step.line)
    names = (MANIFEST, FRESHNESS) if step.line.command == "freshness" else ARTIFACTS[command]
    own = names[-1]
    missing = [name for name in names if not api.download(cloud_run.id, step.index, folder / name)]
    if missing and step.status == SUCCESS:
        if command == "freshness" and missing == [own]:  # Nothing has a rule.
            return read_run(folder, detail=True, project_dir=folder)
        raise ArtifactError(f"dbt Cloud has no {missing[0]} for {folder}")
    if missing or (step.status != SUCCESS and _is_of_an_earlier_step(folder / own, step)):
        return without_artifacts(cloud_run, step, project_name())
    if own == CATALOG:
        read(folder / own, AnyArtifact)  # read_run goes on without a broken one, but it is all that this step adds.
    run = read_run(folder, detail=True, project_dir=folder)
    invocation = run.invocation
    if own != RUN_RESULTS:
        invocation = replace(invocation, command=command)
    if step.status == CANCELLED:
        invocation = replace(invocation, outcome=Outcome.ABORTED)
    elif step.status != SUCCESS and own == RUN_RESULTS and invocation.outcome is Outcome.SUCCESS:
        invocation = replace(invocation, outcome=Outcome.ERROR, error=_reason(cloud_run))
    return replace(run, invocation=replace(invocation, selection=invocation.selection or _selection(step)))


def without_artifacts(cloud_run: CloudRun, step: RunStep | None, project_name: str) -> Run:
    """A step that failed early. Without `step`, a run that failed before dbt did anything, or ran only macros."""
    status = step.status if step else cloud_run.status
    started_at = (step and step.started_at) or cloud_run.started_at
    assert started_at is not None
    outcome = {SUCCESS: Outcome.SUCCESS, CANCELLED: Outcome.ABORTED}.get(status or 0, Outcome.ERROR)
    command = command_of(step.line if step else cloud_run.purpose)
    if status == SUCCESS:
        command = "run-operation"
    elif command == "retry":
        command = "build"
    invocation = Invocation(
        run_id=run_id(started_at, "dbt-cloud", str(cloud_run.id), str(step and step.index)),
        command=command,
        started_at=started_at,
        project_name=project_name,
        selection=_selection(step) if step else (),
        ended_at=(step and step.finished_at) or cloud_run.finished_at or started_at,
        outcome=outcome,
        error=_reason(cloud_run) if outcome is Outcome.ERROR else None,
    )
    return Run(invocation, None)


def job_of(cloud_run: CloudRun, invocation: Invocation) -> Job:
    """The id keeps apart jobs of one name, as in two environments."""
    words = re.findall(r"\w+", cloud_run.job.name.lower()) if cloud_run.job else []
    name = "-".join(["dbt-run", invocation.project_name, *words, str(cloud_run.job_definition_id)])
    return Job("dbt", name, "unique_id" if is_v2_version(invocation.dbt_version) else "relation")


def _is_of_an_earlier_step(path: Path, step: RunStep) -> bool:
    """A step that fails while parsing leaves the last one's results in place."""
    return step.started_at is not None and read(path, AnyArtifact).metadata.generated_at < step.started_at


def _selection(step: RunStep) -> tuple[str, ...]:
    return tuple(step.line.values("--select") or step.line.values("--selector"))


def _reason(cloud_run: CloudRun) -> str:
    said = ErrorMasker().mask(cloud_run.status_message or "")
    return said or f"dbt Cloud run {cloud_run.id} failed. Its log has the reason."
