"""The one way to have a statement parsed and its names resolved."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from dbtol.lineage.code.run_dependence import branch_words, merge_words
from dbtol.lineage.limits import UntraceableError
from dbtol.lineage.statement import Statement
from dbtol.lineage.tables.ephemeral import cte_relation
from dbtol.lineage.tables.known_columns import ColumnNames, TableColumns, key_of
from dbtol.lineage.trace_cache import TraceCache
from dbtol.model import Node, Project, Relation, Table
from dbtol.model.tables_read import tables_read
from dbtol.warehouses import warehouse_for


def resolve(
    node: Node,
    sql: str,
    adapter: str,
    tables: Iterable[tuple[Node, Sequence[str] | None]],
    cache: TraceCache | None = None,
) -> Statement:
    """Against tables of the caller's choice, each with its columns if all are known. Raises UntraceableError."""
    given = _GivenColumns(adapter, [(_as_table(each, node, sql), columns) for each, columns in tables])
    # Only a table that the node refs can have been deferred.
    parents = {each.unique_id: each for each in tables_read(Project("", adapter, given.nodes), node, sql)}
    for unique_id, each in given.nodes.items():
        if each.relation and unique_id != node.unique_id:
            parents.setdefault(unique_id, Table(each.relation, unique_id))
    return resolve_against(given, node, sql, tuple(parents.values()), cache, in_full=True)


def resolve_against(
    known: TableColumns,
    node: Node,
    sql: str | None,
    parents: tuple[Table, ...],
    cache: TraceCache | None,
    *,
    in_full: bool,
) -> Statement:
    """With its lineage alone unless `in_full`. Raises UntraceableError."""
    if node.language != "sql":
        raise UntraceableError(f"This is a {node.language.capitalize()} model, which has no SQL to trace")
    if sql is None:
        raise UntraceableError("The model was not compiled, so there is no SQL to trace")
    if node.test and parents:
        # A test's own relation is in the schema for stored failures, so a parent's completes short names better.
        node = replace(node, relation=None)
    # Another run's branch or a merge may pick rows by these columns, which this SQL does not show.
    watched = frozenset(branch_words(node) | merge_words(node)) if in_full else None

    def parse_and_resolve(columns: TableColumns) -> Statement:
        from dbtol.lineage.sql.statement import resolve_statement

        return resolve_statement(node, sql, parents, columns, warehouse_for(known.adapter).sql, watched)

    return cache.resolved(node, sql, parents, known, watched, parse_and_resolve) if cache else parse_and_resolve(known)


def _as_table(table: Node, reader: Node, sql: str) -> Node:
    if not table.is_ephemeral:
        return table
    return replace(table, materialized="view", relation=cte_relation(table, reader.relation, [sql]))


class _GivenColumns:
    def __init__(self, adapter: str, tables: Sequence[tuple[Node, Sequence[str] | None]]) -> None:
        self.adapter = adapter
        self.nodes = {node.unique_id: node for node, _ in tables}
        self._columns = {node.unique_id: columns for node, columns in tables}

    def names(self, table: Table) -> ColumnNames:
        columns = self._columns.get(table.unique_id or "")
        return ColumnNames(tuple(columns or ()), whole=columns is not None)

    def table_at(self, relation: Relation) -> Table:
        tables = (Table(own, node.unique_id) for node in self.nodes.values() for own in node.relations)
        return next((each for each in tables if key_of(each.relation) == key_of(relation)), Table(relation))
