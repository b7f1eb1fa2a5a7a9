"""What `send-events` does: sends the project's last run, or the new runs of a location."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from dbtol.dbt.options import Options
from dbtol.dbt.project.profile import advise_on_naming
from dbtol.dbt.project.project_file import read_project_file
from dbtol.dbt.version_options import local_options
from dbtol.delivery.replay.location import send_new_runs
from dbtol.delivery.replay.run_folder import check_sendable, connected_client, send_run
from dbtol.delivery.results import SendResult, summary
from dbtol.errors import ArtifactError, DbtOlError, ProjectError
from dbtol.locations import CloudEnvironment, kind_of
from dbtol.messages import hide, log
from dbtol.model import Run
from dbtol.runfolders import read_run
from dbtol.runfolders.archive import archive_folder, archived_runs
from dbtol.runfolders.invocation_record import read_record
from dbtol.runfolders.target_and_namespace import identify
from dbtol.secrets.origins import ProjectSecrets
from dbtol.secrets.replay import secrets_from_env
from dbtol.settings import Settings
from dbtol.wording import counted

Progress = Callable[[int, int], None]
_DISABLED = SendResult(summary=f"sent no events: {Settings.disabled.name} is set")


def send_last_run(options: Options, progress: Progress = lambda done, total: None) -> SendResult:
    settings = options.settings
    if settings.disabled:
        return _DISABLED
    project = read_project_file(local_options(options))
    run = read_run(project.target_dir, project_dir=project.directory)
    if run.invocation.command == "generate":
        run = _last_wrapped_run(run, project.target_dir, settings) or run
    check_sendable(run, project.target_dir)
    run, secrets = _identified(run, options, project.target_dir)
    hide(secrets.name)
    results = send_run(run, connected_client(settings), secrets, options, progress)
    said = summary(results, settings) or "sent no events: the transport is noop"
    return SendResult(summary=said, runs=1, deliveries=tuple(results))


def send_location(
    address: str,
    given: Mapping[str, str],
    options: Options,
    progress: Progress = lambda done, total: None,
    *,
    again: bool = False,
) -> SendResult:
    """`given` are the location's options, such as its credentials. Variables fill in the rest."""
    settings, kind = options.settings, kind_of(address)
    if settings.disabled:
        return _DISABLED
    kind.refuse_others(given)
    access = {**kind.from_variables(settings), **given}
    if kind.environments and "environment_ids" not in access:
        access["environment_ids"] = _production_environment(kind.environments(address, access, settings))
    replay = send_new_runs(kind.open(address, access, settings), options, progress, again=again)
    said = [f"{counted(replay.runs, 'new run')} in {replay.address}", summary(replay.totals.values(), settings)]
    if replay.broken:
        said.append(f"{replay.broken} could not be read")
    if replay.left:
        said.append(f"{replay.left} left for the next call")
    return SendResult(
        summary="; ".join(filter(None, said)),
        runs=replay.runs,
        deliveries=tuple(replay.totals.values()),
        unreadable_runs=replay.broken,
    )


def _last_wrapped_run(generate: Run, target_dir: Path, settings: Settings) -> Run | None:
    """`docs generate` overwrites the results, which the archive still has, and leaves our record of their run."""
    record, archive = read_record(target_dir), archive_folder(settings)
    if record is None or archive is None or generate.project is None:
        return None
    for folder in reversed(archived_runs(archive)):
        with suppress(ArtifactError):
            archived = read_record(folder)
            if archived and archived.run_id == record.run_id:
                run = read_run(folder)
                project = run.project and replace(run.project, tables=generate.project.tables)
                return replace(run, project=project, arguments=generate.arguments)
    return None


def _production_environment(environments: list[CloudEnvironment]) -> str:
    if len(chosen := [each for each in environments if each.preselected]) != 1:
        listed = "; ".join(map(str, environments)) or "none that this token sees"
        raise DbtOlError("choose environments with --environment-ids", hint=f"The environments are: {listed}.")
    return str(chosen[0].id)


def _identified(run: Run, options: Options, folder: Path) -> tuple[Run, ProjectSecrets]:
    recorded = run.invocation
    try:
        run, profile = identify(run, options, folder)
    except ProjectError:
        if recorded.job is None:
            raise
        # dbt-ol.json has all that naming needs.
        return run, secrets_from_env(run, local_options(options).env)
    if not recorded.target_name and not options.flag("--target"):
        log.info(
            "the artifacts name no target, so assuming %r. If that is wrong, pass --target and --vars.",
            profile.target_name,
        )
    if recorded.job is None and profile.location:
        advise_on_naming(profile.location, options.settings)
    return run, profile.secrets
