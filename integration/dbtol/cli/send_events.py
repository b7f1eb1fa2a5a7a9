"""`dbt-ol send-events`."""

import os
from pathlib import Path

import click

from dbtol.cli.output import progress
from dbtol.dbt.arguments import CommandLine, Options
from dbtol.dbt.profile import advise_on_naming
from dbtol.dbt.project_file import read_project_file
from dbtol.delivery.publisher import summary
from dbtol.delivery.replay import check_sendable, connected_client, send_run
from dbtol.errors import ProjectError
from dbtol.messages import hide, log
from dbtol.model import Run
from dbtol.runfolders import read_run
from dbtol.runfolders.identify import identify
from dbtol.secrets import Secrets, secret_variables
from dbtol.settings import wrapper as settings


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("dbt_flags", nargs=-1, type=click.UNPROCESSED)
def command(dbt_flags: tuple[str, ...]) -> int:
    """Send the last run's events from its artifacts, without running dbt.

    It finds them as dbt would: it takes --project-dir, --profiles-dir, --profile, --target-path, --target and
    --vars, and the flags that name jobs. The events have the ids that the live run gave them.

    Exits 1 if events remain in the outbox, and 2 if the artifacts cannot be sent.
    """
    if settings.DISABLED.get():
        log.info("sent no events: %s is set", settings.DISABLED.name)
        return 0
    line = CommandLine(dbt_flags)
    project = read_project_file(Options(line))
    run = read_run(project.target_dir, project_dir=project.directory)
    check_sendable(run, project.target_dir)
    run, secrets = _identified(run, line, project.target_dir)
    hide(secrets.text)
    client = connected_client()
    with progress("Sending events") as show:
        tallies = send_run(run, client, secrets, line, show)
    log.info("%s", summary(tallies) or "sent no events: the transport is noop")
    return int(any(tally.kept or tally.lost or tally.rejected for tally in tallies))


def _identified(run: Run, line: CommandLine, folder: Path) -> tuple[Run, Secrets]:
    recorded = run.invocation
    try:
        run, profile = identify(run, line, folder)
    except ProjectError:
        if recorded.job is None:
            raise
        # dbt-ol.json has all that naming needs.
        in_names = [os.environ[name] for name in recorded.secret_use.variables_in_names]
        return run, Secrets(secret_variables(os.environ).values(), in_names=in_names)
    if not recorded.target_name and not line.has("--target"):
        log.info(
            "the artifacts name no target, so assuming %r. --target and --vars say otherwise.", profile.target_name
        )
    if recorded.job is None and profile.location:
        advise_on_naming(profile.location)
    return run, profile.secrets
