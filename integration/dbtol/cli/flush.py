"""`dbt-ol flush`."""

import attrs
import click

from dbtol.cli.output import format_option, print_rows, progress
from dbtol.delivery.flush import flush
from dbtol.delivery.outbox.folder import batch_statuses, outbox_folder
from dbtol.messages import log
from dbtol.settings import Settings

_COLUMNS = ("created_at", "job", "events", "rejected", "state", "destination", "last_fault")


@click.command()
@click.option("--status", is_flag=True, help="List the runs with undelivered events, and send nothing.")
@click.option("--retry-rejected", is_flag=True, help="Also retry the events that the backend rejected.")
@format_option()
@click.pass_obj
def command(settings: Settings, status: bool, retry_rejected: bool, output_format: str) -> int:
    """Send the events that earlier runs could not deliver, oldest first.

    Such events wait in the outbox, a folder in OPENLINEAGE_DBT_HOME. They go only to the backend that they were meant
    for, so configure the same one. If dbt-ol was killed, the runs that it left open get an ABORT event.

    Exits 1 if events remain, or if an earlier run could neither send its events nor save them.
    """
    if not status:
        return 0 if flush(settings, progress, retry_rejected=retry_rejected) else 1
    found = batch_statuses(settings)
    if found or output_format != "table":
        print_rows([attrs.asdict(batch) for batch in found], _COLUMNS, output_format)
    else:
        log.info("nothing waits in %s", outbox_folder(settings))
    return 0
