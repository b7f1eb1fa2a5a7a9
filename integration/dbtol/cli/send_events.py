"""`dbt-ol send-events`."""

import click

from dbtol.cli.location_options import location_options, with_secrets_read
from dbtol.cli.output import progress
from dbtol.cli.run_command import BAD_INPUT
from dbtol.dbt.command_line import CommandLine
from dbtol.dbt.options import Options
from dbtol.delivery.replay.send_events import send_last_run, send_location
from dbtol.messages import log
from dbtol.settings import Settings


@click.command(context_settings={"ignore_unknown_options": True})
@click.option("--again", is_flag=True, help="With --from, also send the runs that were sent before.")
@location_options
@click.argument("dbt_flags", nargs=-1, type=click.UNPROCESSED)
@click.pass_obj
def command(
    settings: Settings, /, dbt_flags: tuple[str, ...], place: str | None, again: bool, **access: str | None
) -> int:
    """Send the events of a finished run from its artifacts, without running dbt.

    By default it sends the last run in the project's target folder. It accepts dbt's --project-dir, --profiles-dir,
    --profile, --target-path, --target and --vars, and also --openlineage-dbt-job-name and --consume-structured-logs.
    If dbt-ol ran dbt, the events keep their run ids, so the backend sees no duplicate runs.

    With --from, it reads the runs in a folder, S3, OneLake or dbt Cloud, and sends those that it has not yet sent to
    this backend.

    Exits 1 if some events were not delivered (see `dbt-ol flush`), and 2 if the artifacts cannot be used.
    """
    options = Options(settings=settings, line=CommandLine(dbt_flags))
    given = {name: value for name, value in access.items() if value}
    if place is not None:
        given = with_secrets_read(given)
        with progress("Sending runs") as show:
            result = send_location(place, given, options, show, again=again)
    elif given or again:
        raise click.UsageError(f"--{next(iter(given), 'again').replace('_', '-')} needs --from")
    else:
        with progress("Sending events") as show:
            result = send_last_run(options, show)
    log.info("%s", result.summary)
    if not result.all_sent:
        return 1
    return BAD_INPUT if result.unreadable_runs else 0
