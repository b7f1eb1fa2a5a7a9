"""Stores usage rows, each with its node. The same rows may come again."""

from collections.abc import Iterable, Mapping
from datetime import date

from sqlalchemy import select

from dbtol.catalog.cost.usage_rows import QueryRow
from dbtol.catalog.cost.usage_totals import FROM_VIEWS, update_usage_totals
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.projects.environments import mark_changed
from dbtol.catalog.store import daily_totals, tables
from dbtol.catalog.store.database import batches, fetch_values, upsert
from dbtol.catalog.store.documents import Record
from dbtol.errors import DbtOlError
from dbtol.model import Kind
from dbtol.warehouses import warehouse_for


class UsageImport(Record, frozen=True):
    of_dbt: int
    of_readers: int
    # Of another project or target.
    left_out: int
    first_left_out: str | None


def store_usage(view: EnvironmentView, rows: Iterable[QueryRow], unit: str | None = None) -> UsageImport:
    """`unit` is that of the rows that name none."""
    environment, relations = view.environment, _relations(view)
    own = [each.name for each in warehouse_for(environment.adapter).billing.units]
    unit = unit or (own[0] if len(own) == 1 else None)
    kept: dict[tuple[str, int], dict[str, object]] = {}
    days: set[date] = set()
    left_out, example = 0, None
    for row in rows:
        node_id = view.ids.get(row.node_id) if row.node_id else relations.get(_plain(row.relation or ""))
        if node_id is None or (row.target_name and environment.target not in (None, row.target_name)):
            left_out, example = left_out + 1, example or row.node_id or row.relation
            continue
        values: dict[str, object] = {"job": None, "usage": None, "unit": None}
        if row.node_id:
            values = {"job": daily_totals.OTHER_JOB, "usage": row.usage, "unit": _unit(row, unit)}
            days.add(row.started_at.date())
        key = {"environment_id": environment.id, "query_id": row.query_id, "node_id": node_id}
        times = {"day": row.started_at.date(), "started_at": row.started_at, "seconds": row.seconds}
        kept[row.query_id, node_id] = key | values | times | {"reader": row.reader or "unknown"}
    with view.database.writing() as connection:
        table = tables.queries
        # An earlier import may have put a query on another day.
        earlier = select(table.c.day).filter_by(environment_id=environment.id).where(table.c.job.is_not(None))
        for batch in batches({query_id for query_id, _ in kept}):
            days.update(fetch_values(connection, earlier.where(table.c.query_id.in_(batch)).distinct()))
        upsert(connection, table, list(kept.values()))
        update_usage_totals(connection, environment.id, days)
        mark_changed(connection, environment.id)
    of_dbt = sum(row["job"] is not None for row in kept.values())
    return UsageImport(of_dbt, len(kept) - of_dbt, left_out, example)


def _unit(row: QueryRow, default: str | None) -> str | None:
    unit = row.unit or default
    if row.usage is not None and unit not in FROM_VIEWS:
        raise DbtOlError(
            f"the usage of the query {row.query_id} {f'is in {unit!r}' if unit else 'has no unit'}",
            hint=f"Give its unit in a `unit` column or with --unit: one of {', '.join(FROM_VIEWS)}. "
            "Usage in other units is read from dbt's run results.",
        )
    return unit if row.usage is not None else None


def _plain(relation: str) -> str:
    return relation.replace('"', "").replace("`", "").lower()


def _relations(view: EnvironmentView) -> Mapping[str, int]:
    """Where a source points at a model's table, the model counts."""
    nodes = sorted(view.nodes.values(), key=lambda node: node.kind is not Kind.SOURCE)
    return {_plain(node.relation): view.ids[node.unique_id] for node in nodes if node.relation}
