"""What fails once a table or a column is dropped, and why."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.queries.resource_details import applied_sql_by_node
from dbtol.catalog.store.documents import DEFINITION
from dbtol.lineage.column_graph import ColumnGraph, ColumnId
from dbtol.lineage.column_needs import (
    fixture_columns,
    hook_names,
    mentions,
    ordered_keys,
    own_need,
)
from dbtol.lineage.impact.reach import nodes_after
from dbtol.lineage.limits import UntraceableError
from dbtol.lineage.node_lineage import ALL_COLUMNS
from dbtol.lineage.resolver import resolve
from dbtol.lineage.run_dependence import branch_words
from dbtol.lineage.statement import Need
from dbtol.lineage.tables_named_in_code import NamedTables
from dbtol.model import EdgeKind, Kind, Node, Project
from dbtol.model.graph_walks import reachable
from dbtol.model.project import SEMANTIC_KINDS


class BreakFinder:
    """For one question. Nodes are those of `view.linked`."""

    def __init__(self, view: EnvironmentView, graph: ColumnGraph) -> None:
        self._view = view
        self._linked = view.linked
        self._graph = graph
        self._nodes: dict[str, Node] = {}
        self._sql: dict[str, str | None] = {}
        self._copies = cache(self._find_copies)
        # The reason, by the unique id of each node that fails.
        self.breaks: dict[str, str] = {}

    def drop_table(self, unique_id: str) -> None:
        nodes = self._graph.nodes
        sources = [each for each in nodes_after(nodes, unique_id) if Kind.of(each) is Kind.SOURCE]
        for reader in (each for table in (unique_id, *sources) for each in self._readers(table)):
            # Its own tests go with it.
            if reader not in sources and self._linked.nodes[reader].tested != (unique_id,):
                self.breaks[reader] = f"It reads {unique_id}."

    def drop_column(self, start: ColumnId) -> dict[ColumnId, ColumnId | None]:
        """Gives the columns that go with it, since a `*` took them."""

        def load(step: list[ColumnId]) -> None:
            tables = {each.node for each in step}
            self._graph.load_readers(tables)
            self._load(tables)
            self._load(reader for table in tables for reader in self._readers(table))

        return reachable([start], lambda column: self._goes_with(column, start), prefetch=load)

    def readers_of_time_spine(self, unique_id: str) -> list[str]:
        """dbt refuses to parse a semantic layer without one, and metrics join to it."""
        if Kind.of(unique_id) is not Kind.MODEL or not self._node(unique_id).is_time_spine:
            return []
        home = self._linked.origin(unique_id)[1]
        semantic = (each for each, node in self._linked.nodes.items() if node.kind in SEMANTIC_KINDS)
        return [each for each in semantic if self._linked.origin(each)[1] == home]

    def _goes_with(self, column: ColumnId, start: ColumnId) -> Iterator[ColumnId]:
        graph, table = self._graph, self._node(column.node)
        if reason := own_need(table, column.column):
            self.breaks.setdefault(column.node, reason)
        for test in self._unit_tests(column.node):
            if column.column in fixture_columns(self._node(test), table):
                self.breaks.setdefault(test, f"Its fixture names {self._spelt(column)}.")
        edges = [edge for edge in graph.outputs(column) if edge.target.column != ALL_COLUMNS]
        read_by = {edge.target.node for edge in edges} | {use.node for use in graph.uses(column)}
        for test in graph.tests(column):
            self.breaks.setdefault(test, f"It names {self._spelt(column)}.")
        for reader in self._readers(column.node):
            if reader not in self.breaks and (reason := self._reason(reader, column, start, reader in read_by)):
                self.breaks[reader] = reason
        yield from (
            each.target for each in edges if each.kind is EdgeKind.PASSTHROUGH and each.target.node not in self.breaks
        )

    def _reason(self, reader: str, column: ColumnId, start: ColumnId, is_read: bool) -> str | None:
        """Why the reader fails without the column, if it does."""
        names_it = f"It names {self._spelt(column)}."
        if Kind.of(reader) in SEMANTIC_KINDS:
            return names_it if is_read else None
        node, key = self._node(reader), column.column
        if hook_names(node, self._node(column.node), key):
            return f"Its hook names {self._spelt(column)}."
        others = [each for each in node.depends_on if each != column.node and each in self._linked.nodes]
        lacking = [each for each in others if self._lacks(each, key)]
        sql = self._sql[reader]
        try:
            if sql and (reason := self._reason_in_sql(sql, reader, column, start)):
                return reason
        except UntraceableError:
            if is_read and mentions(sql or "", key):
                return names_it
        if sql is None and is_read and mentions(node.raw_sql, key):
            return names_it
        if key in branch_words(node) and lacking == others:
            return f"It names {self._spelt(column)} in a branch that another run may take."
        return None

    def _reason_in_sql(self, sql: str, reader: str, column: ColumnId, start: ColumnId) -> str | None:
        node = self._node(reader)
        parents = (self._node(each) for each in {*node.depends_on, column.node} if each in self._linked.nodes)
        tables = [(each, ordered_keys(self._graph, each) or None) for each in parents]
        needs = resolve(node, sql, self._view.home_of(reader)[0].environment.adapter or "", tables).needs
        table = self._node(column.node).unique_id
        if (need := needs.of((table, column.column))) is not Need.NAMED and len(tables) > 1:
            losing = self._copies(start).intersection(node.depends_on)
            need = needs.of((table, column.column), {(self._node(each).unique_id, column.column) for each in losing})
        if need is Need.COUNTED:
            return f"It takes the columns of {column.node} by position, so it fails or reads the wrong ones."
        return f"It names {self._spelt(column)}." if need is Need.NAMED else None

    def _find_copies(self, start: ColumnId) -> set[str]:
        """The nodes that pass the column on."""

        def onward(column: ColumnId) -> Iterator[ColumnId]:
            return (edge.target for edge in self._graph.outputs(column) if edge.kind is EdgeKind.PASSTHROUGH)

        return {each.node for each in reachable([start], onward)}

    def _readers(self, unique_id: str) -> list[str]:
        """With the singular tests that name its table by hand."""
        nodes = self._graph.nodes
        named = NamedTables(Project("", "", {unique_id: self._node(unique_id)}))
        home = self._linked.origin(unique_id)[1]
        by_hand = [
            each
            for each, test in self._singular_tests.items()
            if self._linked.origin(each)[1] == home and named.read_in(test.raw_sql, test)
        ]
        return [*nodes.children(unique_id), *nodes.tests(unique_id), *by_hand]

    def _unit_tests(self, unique_id: str) -> list[str]:
        """Its own and its children's, which may give it as an input."""
        nodes = self._graph.nodes
        tests = (test for each in (unique_id, *nodes.children(unique_id)) for test in nodes.tests(each))
        return [each for each in tests if Kind.of(each) is Kind.UNIT_TEST]

    @cached_property
    def _singular_tests(self) -> dict[str, Node]:
        ids = {
            self._linked.ids[each]: each
            for each, node in self._linked.nodes.items()
            if node.kind is Kind.TEST and node.test and not node.test.generic_name
        }
        with self._view.database.reading() as connection:
            return {ids[each]: found.node for each, found in DEFINITION.read(connection, ids).items()}

    def _node(self, unique_id: str) -> Node:
        self._load([unique_id])
        return self._nodes[unique_id]

    def _load(self, unique_ids: Iterable[str]) -> None:
        """Definitions and SQL, of many nodes at once: a query for each of a source's readers would take longest."""
        if missing := {self._linked.ids[each]: each for each in unique_ids if each not in self._nodes}:
            with self._view.database.reading() as connection:
                found, sql = DEFINITION.read(connection, missing), applied_sql_by_node(connection, missing)
            for node_id, unique_id in missing.items():
                self._nodes[unique_id], self._sql[unique_id] = found[node_id].node, sql.get(node_id)

    def _lacks(self, unique_id: str, key: str) -> bool:
        keys = ordered_keys(self._graph, self._node(unique_id))
        return bool(keys) and key not in keys

    def _spelt(self, column: ColumnId) -> str:
        return f"{column.node}.{self._graph.spelling(column)}"
