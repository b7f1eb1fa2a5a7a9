"""Traces a project's nodes one by one, each with what is known of its parents."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from functools import partial

from attrs import evolve
from msgspec.structs import replace

from dbtol.lineage.code.hidden_reads import words_in
from dbtol.lineage.limits import UntraceableError
from dbtol.lineage.resolver import resolve_against
from dbtol.lineage.statement import Statement
from dbtol.lineage.tables.declared_edges import is_only_declared, only_declared, with_declared_edges
from dbtol.lineage.tables.ephemeral import with_ephemeral_tables
from dbtol.lineage.tables.known_columns import KnownColumns
from dbtol.lineage.tables.memory import Memory
from dbtol.lineage.tables.standing_tables import (
    is_refreshed,
    keeps_table_of,
    may_be_kept,
    standing_of,
    table_lineage,
    was_dropped,
)
from dbtol.lineage.trace_cache import TraceCache
from dbtol.model import Column, Edge, EdgeKind, Kind, Lineage, Node, Project, Relation, Table
from dbtol.model.graph_walks import parents_first
from dbtol.model.memory import BuiltTable
from dbtol.model.tables_read import tables_read
from dbtol.warehouses import warehouse_for

_LONG_AGO = datetime.min.replace(tzinfo=timezone.utc)


class Tracer:
    """Not for several threads at once."""

    def __init__(
        self,
        project: Project,
        *,
        keep_ephemeral: bool = False,
        cache: TraceCache | None = None,
        memory: Memory | None = None,
    ) -> None:
        """Events name real tables alone, so by default an ephemeral model's SQL counts as its reader's own."""
        self._project = with_ephemeral_tables(project) if keep_ephemeral else project
        self._cache = cache
        self._memory = memory or Memory(project.recalled)
        self._known = KnownColumns(self._project, warehouse_for(project.adapter).sql, self._memory)
        self._built_at: dict[str, datetime] = {}

    def trace(self, node: Node, sql: str | None) -> Lineage:
        """A model's or snapshot's lineage. Trace parents first. Bad SQL gives a gap, never an error."""
        node = self._as_traced(node)
        try:
            return self._resolve(node, sql, in_full=False).lineage
        except UntraceableError as error:
            return self._match_by_name(node, tables_read(self._project, node, sql), error.message)

    def resolve(self, node: Node, sql: str | None) -> Statement:
        """As `trace`, with all else that is known of the statement, and for a test too. Raises UntraceableError."""
        return self._resolve(self._as_traced(node), sql, in_full=True)

    def _resolve(self, node: Node, sql: str | None, *, in_full: bool) -> Statement:
        parents = tables_read(self._project, node, sql)
        read = partial(resolve_against, self._known, node, sql, parents, self._cache, in_full=in_full)
        if node.test:
            return read()
        # What an earlier build made of its table says nothing of this one.
        self.remember(node, (), whole=False)
        own = Table(node.relation, node.unique_id) if node.relation else None
        statement = read()
        # An open `*` takes columns from what a catalog.json says of the node's own table.
        if own and self._known.distrust_catalog(own, statement.lineage) and not statement.lineage.whole:
            statement = read()
        lineage, declared = statement.lineage, []
        # Every `*` over a table whose columns are not all known leaves a gap.
        if lineage.gaps or not lineage.whole:
            lineage = with_declared_edges(lineage, own, sql or "", self._known)
            declared = only_declared(lineage.columns)
        self.remember(node, list(lineage.columns), lineage.whole, declared)
        return evolve(statement, lineage=lineage)

    def add_to_remembered(self, node: Node, traced: Lineage, *, full_refresh: bool) -> Lineage:
        """As `add_to`, for the table that the memory has, unless dbt replaces that."""
        adapter = self._project.adapter
        if node.relation is None or not standing_of(node, adapter) or is_refreshed(node, full_refresh):
            return traced
        if remembered := self._memory.standing(node.relation):
            built, before = remembered[0], remembered[1].unpacked()
            read = [table.unique_id for table in before.tables if table.unique_id]
            is_gone = was_dropped(self._project, node, read, built.at, self._last_built)
            if keeps_table_of(node, adapter, built.added_to_as) and not is_gone:
                return self.add_to(node, traced, before, built.at)
        elif node.kind is Kind.SNAPSHOT:
            # It is never replaced, so it still has the columns of a catalog.json of any age.
            return self.add_to(node, traced, Lineage({}), _LONG_AGO)
        return traced

    def _last_built(self, node: Node) -> datetime | None:
        if node.unique_id in self._built_at:
            return self._built_at[node.unique_id]
        earlier = node.relation and self._memory.built(node.relation)
        return earlier.at if earlier else None

    def add_to(self, node: Node, traced: Lineage, before: Lineage, at: datetime) -> Lineage:
        """Call after `trace`. Gives the lineage of a table that was last built `at`, after a build that keeps it."""
        standing = standing_of(node, self._project.adapter)
        if standing is None or node.relation is None:
            return traced
        if seen := self._known.seen_since(Table(node.relation, node.unique_id), at):
            known = {name.lower(): edges for name, edges in before.columns.items()}
            if not standing.keeps_query:
                # An open `*` may give any column of which we know no more than the name.
                names = [name for name in seen if traced.whole or name.lower() in known]
                before = Lineage({name: _confirmed(known.get(name.lower(), ())) for name in names}, whole=True)
            elif before.whole and known.keys() != set(map(str.lower, seen)):
                return traced  # It was created anew without us.
        lineage = table_lineage(standing, traced, before)
        if lineage is traced:
            return traced
        self.remember_standing(node, list(lineage.columns), lineage.whole, only_declared(lineage.columns))
        if standing.keeps_query:
            return lineage
        columns = {
            name: edges if name in traced.columns else tuple(each for each in edges if self._is_readable(each, traced))
            for name, edges in lineage.columns.items()
        }
        return replace(lineage, columns=columns)

    def _is_readable(self, edge: Edge, traced: Lineage) -> bool:
        """An old edge must not bring back a parent, or a parent's column, that is gone."""
        if edge.table not in traced.tables:
            return False
        names = self._known.names(edge.table)
        return not names.whole or edge.column.lower() in map(str.lower, names.columns)

    def columns_of(self, table: Table, also_named: tuple[str, ...] = ()) -> tuple[Column, ...]:
        """All that is known of a table's columns, in its order, and spelt as lineage spells them."""
        return self._known.columns(table, also_named)

    def tables_at(self, relation: Relation) -> list[Table]:
        """The project's nodes that stand for the relation, in any case of letters. The one that builds it is first."""
        return self._known.tables_at(relation)

    def tables_read_by(self, test: Node, sql: str) -> tuple[Table, ...]:
        """A singular test's parents, then the tables that its SQL names by hand."""
        try:
            return self._resolve(test, sql, in_full=False).lineage.tables
        except UntraceableError:
            return tables_read(self._project, test, sql)

    def remember(self, node: Node, columns: Sequence[str], whole: bool, declared: Sequence[str] = ()) -> None:
        """Take an earlier trace's `columns` and `whole` in place of tracing the node again."""
        for relation in self._as_traced(node).relations:
            self._known.remember(relation, columns, whole, declared)

    def remember_standing(self, node: Node, columns: Sequence[str], whole: bool, declared: Sequence[str]) -> None:
        """As `remember`, for columns that `add_to` has changed."""
        for relation in node.relations:
            self._known.remember_standing(relation, columns, whole, declared)

    def built(self, node: Node, lineage: Lineage | None, at: datetime, *, sql: str | None, formulas: bool) -> None:
        """Teach the memory that the node was built, from the SQL that was last traced. A seed has no `lineage`."""
        if lineage is None:
            self.remember(node, (), whole=False)
        self._built_at[node.unique_id] = at
        starred = self._behind_star(lineage, sql) if lineage and sql and "*" in sql else []
        for relation in node.relations:
            built = replace(
                self.as_built(Table(relation, node.unique_id), at), code=self._memory.code_of(relation, starred)
            )
            if may_be_kept(node, self._project.adapter) and relation == node.relation:
                built = replace(built, added_to_as=node.materialized)
            self._memory.learn_build(relation, built, lineage, formulas=formulas)

    def _behind_star(self, lineage: Lineage, sql: str) -> list[Relation]:
        """The parents that pass on all of their columns, or one that the SQL does not name."""
        passed: dict[Table, set[str]] = defaultdict(set)
        for edges in lineage.columns.values():
            for edge in edges:
                passed[edge.table].add(edge.column.casefold())
        words = words_in(sql)
        return [
            table.relation
            for table, names in passed.items()
            if not names <= words or len(names) == len(self._known.names(table).columns)
        ]

    def as_built(self, table: Table, at: datetime) -> BuiltTable:
        return self._known.as_built(table, at)

    def not_built(self, node: Node) -> Lineage | None:
        """Undo the node's trace, and give the lineage of its table as it stands, if that is remembered."""
        for relation in node.relations:
            self._known.forget(relation)
            self._memory.learn_no_build(relation)
        return self._memory.lineage(node.relation) if node.relation else None

    def _as_traced(self, node: Node) -> Node:
        return self._project.nodes.get(node.unique_id, node) if node.is_ephemeral else node

    def _match_by_name(self, node: Node, parents: tuple[Table, ...], reason: str) -> Lineage:
        offered: dict[str, list[Edge]] = {}
        for parent in parents:
            for name in self._known.names(parent).columns:
                offered.setdefault(name.lower(), []).append(Edge(parent, name, EdgeKind.MATCHED_BY_NAME))
        own = self._known.names(Table(node.relation, node.unique_id)).columns if node.relation else ()
        columns = {name: tuple(offered[name.lower()]) for name in own if name.lower() in offered}
        return Lineage(columns, tables=parents, gaps=(f"{reason}. Columns are matched with its parents' by name.",))


def _confirmed(edges: tuple[Edge, ...]) -> tuple[Edge, ...]:
    """Of a column that a catalog.json shows to exist."""
    return tuple(replace(edge, kind=EdgeKind.PASSTHROUGH) for edge in edges) if is_only_declared(edges) else edges


def preload(adapter: str) -> None:
    """Import the parser now, so that the first trace need not."""
    from dbtol.lineage.sql import parsing

    parsing.dialect_named(warehouse_for(adapter).sql.dialect)


def trace_project(
    project: Project, *, keep_ephemeral: bool = False, cache: TraceCache | None = None
) -> Iterator[tuple[Node, Lineage]]:
    """Every model and snapshot, parents first."""
    tracer = Tracer(project, keep_ephemeral=keep_ephemeral, cache=cache)
    for unique_id in parents_first({each: node.depends_on for each, node in project.nodes.items()}):
        node = project.nodes[unique_id]
        if node.kind in (Kind.MODEL, Kind.SNAPSHOT) and (node.compiled_sql or not node.is_ephemeral):
            yield node, tracer.trace(node, node.compiled_sql)
