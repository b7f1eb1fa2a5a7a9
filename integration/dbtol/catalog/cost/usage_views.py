"""Reads the usage views through the user's own dbt and profile."""

from collections.abc import Mapping

from dbtol.catalog.cost.usage_import import UsageImport, store_usage
from dbtol.catalog.cost.usage_rows import QueryRow, query_row
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.projects.connection import connection_to
from dbtol.catalog.queries.cost import units_for
from dbtol.dbt.queries import Connection, Query
from dbtol.errors import DbtOlError
from dbtol.messages import log
from dbtol.model.project import EMPTY
from dbtol.warehouses import UNITS, warehouse_for


def usage_queries(view: EnvironmentView, days: int, unit: str | None = None) -> dict[str | None, str]:
    """By the unit that each gives, the likeliest first. That of readers is under None."""
    adapter = view.environment.adapter
    billing = warehouse_for(adapter).billing
    if not billing.units:
        raise DbtOlError(
            f"{adapter or 'this adapter'} has no usage views to read",
            hint="You can import usage from a file with --from-csv.",
        )
    queries = {each.name: each.query for each in units_for(view, unit) if each in billing.units}
    return {key: sql.format(days=days) for key, sql in (*queries.items(), (None, billing.readers_query)) if sql}


def refresh(
    view: EnvironmentView, days: int, unit: str | None = None, dbt_flags: Mapping[str, str] = EMPTY
) -> UsageImport:
    queries = usage_queries(view, days, unit)
    readers_query = queries.pop(None, None)
    connection = connection_to(view, dbt_flags)
    rows: list[QueryRow] = []
    has_usage = False
    rights = dict.fromkeys(UNITS[name].rights for name in queries if name)
    remedy = " ".join([*rights, "Or let another role run --print-sql, and import its rows with --from-csv."])
    faults = []
    # An account has the views of one of its warehouse's units.
    for name, sql in queries.items():
        try:
            rows, unit = _rows(connection, sql), name
        except DbtOlError as error:
            faults.append(error)
        if has_usage := any(row.usage is not None for row in rows):
            break
    if faults and len(faults) == len(queries):
        raise DbtOlError(faults[0].message, hint=remedy)
    try:
        rows += _rows(connection, readers_query) if readers_query else []
    except DbtOlError as error:
        if not queries:
            raise
        log.warning("going on without who queries each model: %s", error)
    stored = store_usage(view, rows, unit)
    # A warehouse hides rows and query text from a role without an error, which would pass for no cost.
    if queries and not has_usage:
        raise DbtOlError(
            "the usage views show no usage for any of dbt's queries: they lag by hours, or the role lacks a right",
            hint=remedy,
        )
    return stored


def _rows(connection: Connection, sql: str) -> list[QueryRow]:
    (answer,) = connection.run([Query(sql, is_jinja=True)])
    if answer.error:
        raise DbtOlError(f"dbt could not read the usage views: {answer.error}")
    return [query_row(row, f"row {number} of the usage view") for number, row in enumerate(answer.records, 1)]
