"""`dbt-ol measure`."""

import sys

import click
import msgspec

from dbtol.cli.output import format_option, print_json, print_rows, print_text, progress
from dbtol.dbt.options import Options
from dbtol.dbt.queries import Connection
from dbtol.measuring.run import checked_line, measure, planned_sql
from dbtol.messages import one_line
from dbtol.model.measurement import Measurement
from dbtol.settings import Settings
from dbtol.wording import number

_INTERRUPTED = 130
_CSV_COLUMNS = ("unique_id", "rows_read", "name", "data_type", "nulls", "distinct", "sum", "newest", "note")


@click.command(context_settings={"ignore_unknown_options": True})
@click.option("--print-sql", is_flag=True, help="Print the queries, and read no rows. It still asks for the columns.")
@format_option()
@click.argument("dbt_flags", nargs=-1, type=click.UNPROCESSED)
@click.pass_obj
def command(settings: Settings, /, dbt_flags: tuple[str, ...], print_sql: bool, output_format: str) -> int:
    """Measure tables in the warehouse: their columns and rows, and each column's nulls, distinct values and sum.

    It covers sources, seeds, snapshots and models, with one query for each table, through your own dbt and profile.
    It accepts dbt's --select, --exclude, --selector, --resource-type, --exclude-resource-type, --state, --project-dir,
    --profiles-dir, --profile, --target, --target-path, --vars and --threads.

    Exits 1 if a table is missing, or its query fails or times out. --print-sql only warns of a missing table.
    """
    connection = Connection.of(Options(settings=settings, line=checked_line(dbt_flags)))
    if print_sql:
        for unique_id, sql in planned_sql(connection).items():
            print_text(f"-- {one_line(unique_id)}\n{sql};\n")
        return 0
    with progress("Measuring tables") as show:
        result = measure(connection, show if sys.stderr.isatty() else None)
    if output_format == "json":
        print_json({"tables": result.tables})
    elif output_format == "csv":
        print_rows([row for item in result.tables.items() for row in _column_rows(*item)], _CSV_COLUMNS, "csv")
    elif result.tables:
        rows = [
            {"table": unique_id, "rows": number(each.rows), "columns": len(each.columns), "note": _note(each)}
            for unique_id, each in result.tables.items()
        ]
        print_rows(rows, list(rows[0]), "table")
    return _INTERRUPTED if result.interrupted else int(not result.success)


def _column_rows(unique_id: str, measured: Measurement) -> list[dict[str, object]]:
    table = {"unique_id": unique_id, "rows_read": measured.rows_read, "note": _note(measured)}
    return [table | msgspec.structs.asdict(column) for column in measured.columns] or [dict(table)]


def _note(measured: Measurement) -> str:
    if measured.error:
        return f"failed: {measured.error}"
    if measured.not_read:
        return f"columns only: {measured.not_read}"
    return f"its filter has {number(measured.rows_read)} rows" if measured.is_filtered else ""
