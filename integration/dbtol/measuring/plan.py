"""Which tables to measure, and the query for each."""

from collections.abc import Iterable
from datetime import datetime, timezone

from attrs import frozen
from msgspec.structs import replace

from dbtol.dbt.queries import Connection
from dbtol.dbt.query_bounds import Bounds, bounds_of, is_turned_off
from dbtol.dbt.table_listing import ListedTable, list_tables
from dbtol.errors import DbtOlError
from dbtol.measuring.personal_columns import find_personal_columns
from dbtol.measuring.scan import MAX_COLUMNS, Scan, scan_of
from dbtol.measuring.users_project import UsersProject
from dbtol.messages import log
from dbtol.model import Node, Project, Relation
from dbtol.model.measurement import MeasuredColumn, Measurement
from dbtol.model.project import TABLE_KINDS
from dbtol.warehouses import warehouse_for


@frozen
class Planned:
    # What is known without reading a row.
    listed: Measurement
    # None if no row is to be read.
    scan: Scan | None = None


def measurable(project: Project, unique_ids: Iterable[str]) -> dict[str, Relation]:
    nodes = (node for each in unique_ids if (node := project.nodes.get(each)) and node.kind in TABLE_KINDS)
    return {
        node.unique_id: node.relation
        for node in nodes
        # A model of another project is that project's to measure.
        if node.relation and not is_turned_off(node) and (node.source or node.path) and not _is_a_file(node)
    }


def _is_a_file(node: Node) -> bool:
    """dbt-duckdb reads such a source in place, so the warehouse has no table for it."""
    return node.source is not None and "external_location" in {*node.meta, *node.source.meta, *node.config}


def plan_scans(
    connection: Connection, users: UsersProject, project: Project, relations: dict[str, Relation]
) -> dict[str, Planned]:
    """By unique id. It asks the warehouse for columns and sizes, and reads no rows."""
    listing = list_tables(connection, relations.values())
    warehouse, at = warehouse_for(connection.location.adapter), datetime.now(timezone.utc)
    planned: dict[str, Planned] = {}
    to_read: dict[str, Bounds] = {}
    for unique_id, relation in relations.items():
        if (table := listing.tables.get(relation)) is None:
            planned[unique_id] = Planned(Measurement(relation, at, error=listing.errors[relation]))
            continue
        listed = _listed(table, relation, at, has_rows=warehouse.counts.in_catalog)
        try:
            bounds = bounds_of(project.nodes[unique_id], table, connection.options.settings)
        except DbtOlError as error:
            planned[unique_id] = Planned(replace(listed, error=str(error)))
            continue
        planned[unique_id] = Planned(replace(listed, not_read=bounds.refusal))
        if bounds.refusal is None:
            to_read[unique_id] = bounds
    facts = {each: listing.tables[relation].facts for each, relation in relations.items() if relation in listing.tables}
    personal = find_personal_columns(connection, users, replace(project, tables=facts), to_read)
    for unique_id, bounds in to_read.items():
        listed = planned[unique_id].listed
        if len(listed.columns) - len(bounds.columns_off) > MAX_COLUMNS:
            log.warning("%s: only its first %d columns are measured", unique_id, MAX_COLUMNS)
        scan = scan_of(
            warehouse,
            # Spelt the same for every node that stands for the table, so that they share one query.
            facts[unique_id].relation,
            listed.columns,
            condition=bounds.filter,
            left_out=bounds.columns_off,
            counts_only=personal.among(unique_id, (each.name for each in listed.columns)),
        )
        planned[unique_id] = Planned(listed, scan)
    return planned


def _listed(table: ListedTable, relation: Relation, at: datetime, *, has_rows: bool) -> Measurement:
    facts = table.facts
    columns = tuple(MeasuredColumn(each.name, each.data_type, each.description) for each in facts.columns)
    if table.unbounded_kind:  # BigQuery says that a view has 0 rows.
        return Measurement(relation, at, columns)
    return Measurement(relation, at, columns, rows=facts.rows if has_rows else None, size_bytes=facts.size_bytes)
