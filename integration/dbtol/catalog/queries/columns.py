"""A node's columns, with their types, descriptions and tests."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dbtol.catalog.anomalies.measured import MEASURED
from dbtol.catalog.applied_nodes import Home
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.errors import NotFoundError
from dbtol.catalog.queries.measurements import ColumnFigures, column_figures
from dbtol.catalog.store.documents import COLUMNS, KnownColumn, NodeSummary, Record
from dbtol.lineage.graph.column_graph import ColumnEdge, ColumnId, all_inputs, column_key
from dbtol.lineage.tables.declared_edges import is_only_declared
from dbtol.lineage.tables.open_star import is_open_star_gap
from dbtol.model import EdgeKind, Kind, Status
from dbtol.model.graph_walks import reachable
from dbtol.wording import listed

_SAME_VALUES = (EdgeKind.PASSTHROUGH, EdgeKind.RENAME, EdgeKind.DECLARED)


class ColumnRef(Record, frozen=True):
    # A unique id, or the name of a table that the project does not know.
    table: str
    column: str


class ColumnTest(Record, frozen=True):
    unique_id: str
    # `unique`, `not_null` and so on.
    name: str
    status: Status | None


class ColumnFacts(Record, frozen=True):
    table: str
    table_name: str
    name: str
    data_type: str | None
    description: str
    # Where the description is inherited from.
    described_by: ColumnRef | None
    tags: tuple[str, ...]
    constraints: tuple[str, ...]
    meta: Mapping[str, Any]
    tests: tuple[ColumnTest, ...]
    # Of a column of another project.
    home: Home | None = None
    # What `dbt-ol measure` last found in it.
    figures: ColumnFigures | None = None


def _keeps_values(edge: ColumnEdge) -> bool:
    return edge.kind in _SAME_VALUES and edge.formula is None


def find_column(view: EnvironmentView, text: str) -> tuple[NodeSummary, str]:
    """Reads NODE.COLUMN, where either part may have dots of its own. A metric stands for its one column."""
    parts = text.split(".")
    for count in range(len(parts) - 1, 0, -1):
        if node := view.lookup(".".join(parts[:count])):
            return node, ".".join(parts[count:]).strip('"`')
    if (node := view.lookup(text)) and node.kind is Kind.METRIC:
        return node, node.name
    if len(parts) == 1 or node:
        raise NotFoundError(f"{text!r} names no column", hint="Write NODE.COLUMN.")
    for table in (text, ".".join(parts[:-1])):
        if readers := _readers_of_undeclared(view, table):
            raise NotFoundError(
                f"{table} is not declared in the project, and is read by name in {listed(readers, len(readers))}",
                hint="Declare it as a source, and build again, to follow it further.",
            )
    return view.find(".".join(parts[:-1])), parts[-1]


def _readers_of_undeclared(view: EnvironmentView, table: str) -> list[str]:
    """The models whose SQL reads a column of a table that is no node. `table` may lack its first parts."""
    graph, ending = view.linked.column_graph(), f".{table.casefold()}"
    graph.load(view.nodes)
    return sorted(
        node.label
        for unique_id, node in view.nodes.items()
        if (lineage := graph.lineage(unique_id))
        if any(
            each.table not in graph.nodes.nodes and f".{each.table.casefold()}".endswith(ending)
            for each in all_inputs(lineage)
        )
    )


def node_columns(describer: "ColumnDescriber", unique_id: str) -> tuple[list[ColumnFacts], tuple[str, ...]]:
    """With the reasons why the list, or its lineage, may be incomplete."""
    lineage = describer.graph.lineage(unique_id)
    columns = [describer.facts(unique_id, column) for column in describer.known_columns(unique_id)]
    if lineage is None:
        return columns, ()
    declared = ", ".join(name for name, inputs in lineage.columns.items() if is_only_declared(inputs))
    doubts = [f"Only YAML says that these columns exist: {declared}."] if declared else []
    return columns, (*describer.gaps(unique_id), *doubts)


class ColumnDescriber:
    """Reads each table's columns once, as they are needed. Tables are those of `view.linked`."""

    def __init__(self, view: EnvironmentView) -> None:
        self._view = view.linked
        self.graph = self._view.column_graph()
        self._columns: dict[str, tuple[KnownColumn, ...]] = {}
        self._figures: dict[str, dict[str, ColumnFigures]] = {}
        self._is_linked = view.linked is not view
        self._with_starred: dict[str, tuple[KnownColumn, ...]] = {}
        self._by_key: dict[str, dict[str, KnownColumn]] = {}

    def load(self, tables: Iterable[str]) -> None:
        view = self._view
        if missing := {each for each in tables if each not in self._columns and each in view.nodes}:
            with view.database.reading() as connection:
                found = COLUMNS.read(connection, (view.ids[each] for each in missing))
                measured = MEASURED.read(connection, (view.ids[each] for each in missing))
            for table in missing:
                if last := measured.get(view.ids[table]):
                    self._figures[table] = column_figures(last.with_figures)
            self._columns.update((each, found.get(view.ids[each], ())) for each in missing)

    def known_columns(self, table: str) -> tuple[KnownColumn, ...]:
        if table not in self._with_starred:
            self.load([table])
            self._with_starred[table] = own = self._columns.get(table, ())  # Set first, in case of a cycle.
            self._with_starred[table] = (*own, *self._starred(table, {column_key(each.name) for each in own}))
        return self._with_starred[table]

    def _starred(self, table: str, taken: set[str]) -> Iterator[KnownColumn]:
        """Those of a `*` over another project's table, whose columns this project's own runs do not tell."""
        lineage = self.graph.lineage(table) if self._is_linked else None
        for parent in lineage.star_tables if lineage else ():
            for column in self.known_columns(parent) if self._knows_all(parent) else ():
                if lineage and (key := column_key(column.name)) not in taken and key not in lineage.star_excludes:
                    taken.add(key)
                    yield KnownColumn(column.name, column.data_type)

    def _knows_all(self, table: str) -> bool:
        def starred(each: str) -> tuple[str, ...]:
            return lineage.star_tables if (lineage := self.graph.lineage(each)) else ()

        ends = [each for each in reachable([table], starred) if not starred(each)]
        return bool(ends) and all(
            lineage.whole if (lineage := self.graph.lineage(each)) else Kind.of(each) is Kind.SEED for each in ends
        )

    def gaps(self, table: str) -> tuple[str, ...]:
        """Why its columns or their inputs may be missing."""
        if (lineage := self.graph.lineage(table)) is None:
            return ()
        is_filled = self._is_linked and lineage.star_tables and self._knows_all(table)
        return tuple(gap for gap in lineage.gaps if not (is_filled and is_open_star_gap(gap)))

    def find(self, column: ColumnId) -> KnownColumn | None:
        if column.node not in self._by_key:
            known = reversed(self.known_columns(column.node))
            self._by_key[column.node] = {column_key(each.name): each for each in known}
        return self._by_key[column.node].get(column.column)

    def table_name(self, table: str) -> str:
        view = self._view
        return view.by_id[view.ids[table]].label if table in view.ids else table

    def facts(self, table: str, column: KnownColumn) -> ColumnFacts:
        column_id = ColumnId(table, column_key(column.name))
        description, origin = (column.description, None) if column.description else self._inherited(column_id)
        unique_id, home = self._view.origin(table)
        return ColumnFacts(
            table=unique_id,
            home=home,
            table_name=self.table_name(table),
            name=column.name,
            data_type=column.data_type,
            description=description,
            described_by=origin,
            tags=column.tags,
            constraints=column.constraints,
            meta=column.meta or {},
            tests=tuple(self._tests(column_id)),
            figures=self._figures.get(table, {}).get(column_id.column),
        )

    def _inherited(self, column: ColumnId) -> tuple[str, ColumnRef | None]:
        for above in reachable([column], self._same_upstream):
            if (known := self.find(above)) and known.description:
                return known.description, ColumnRef(self._view.origin(above.node)[0], known.name)
        return "", None

    def _same_upstream(self, column: ColumnId) -> list[ColumnId]:
        """Stops at a column that has a description. One that is partly computed inherits none."""
        if (known := self.find(column)) and known.description:
            return []
        edges = self.graph.inputs(column) or []
        return [edge.source for edge in edges] if all(map(_keeps_values, edges)) else []

    def _tests(self, column: ColumnId) -> Iterator[ColumnTest]:
        for unique_id in self.graph.tests(column):
            node, verdict = self._view.nodes[unique_id], self._view.states[unique_id].verdict
            name = (node.test and node.test.generic_name) or node.name
            yield ColumnTest(self._view.origin(unique_id)[0], name, verdict.status if verdict else None)
