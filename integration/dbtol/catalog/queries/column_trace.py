"""A column's trace: the steps that it comes by, and where it goes."""

from collections.abc import Callable, Iterable, Iterator
from difflib import get_close_matches
from typing import Literal

from attrs import evolve

from dbtol.catalog.applied_nodes import Home
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.errors import NotFoundError
from dbtol.catalog.queries.columns import ColumnDescriber, ColumnFacts
from dbtol.catalog.queries.resource_lists import ResourceEntry, entries, in_order
from dbtol.catalog.store.documents import KnownColumn, Record
from dbtol.lineage.graph.column_graph import ColumnEdge, ColumnId, column_key
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.lineage.impact.reach import impact_of, row_reason
from dbtol.model import EdgeKind, Kind, Use
from dbtol.model.project import SEMANTIC_KINDS
from dbtol.wording import listed

Direction = Literal["upstream", "downstream", "both"]
# A key column can reach every model of a project.
DEFAULT_STEPS = 1000
_UPSTREAM, _DOWNSTREAM = -1, 1
# The column may decide the rows in these ways, and the SQL does not show that it does.
_POSSIBLE_USES = frozenset({Use.SHADOWED, Use.INCREMENTAL, Use.HOOK, Use.INTROSPECTION, Use.COLUMN_LIST})


class TraceStep(Record, frozen=True):
    """`target` is made from `source`, in the SQL of the target's model. Both are indexes of the trace's `columns`."""

    source: int
    target: int
    kind: EdgeKind
    formula: str | None
    # From the traced column: negative upstream, positive downstream.
    distance: int
    # `filter` or `join`, where the source only decides which rows a metric or a saved query counts.
    use: str | None = None

    @property
    def how(self) -> str:
        return self.use or self.kind.value


class TraceUse(Record, frozen=True):
    """A model whose rows a column of the trace decides."""

    # An index of the trace's `columns`.
    column: int
    table: str
    table_name: str
    # `join`, `filter`, `group_by`, `sort`, `distinct`, `unnest` or `limit`.
    use: str
    # Of a model of another project.
    home: Home | None = None


class TraceGap(Record, frozen=True):
    table: str
    table_name: str
    reason: str


class Trace(Record, frozen=True):
    # The traced column is the first.
    columns: list[ColumnFacts]
    # Nearest first.
    steps: list[TraceStep]
    gaps: list[TraceGap]
    # There are more steps than were asked for.
    cut: bool
    # Empty unless the trace goes downstream.
    uses: list[TraceUse]
    # Those that the column's values reach, or whose rows it decides.
    exposures: list[ResourceEntry]


def trace_column(
    view: EnvironmentView, node: str, column: str, direction: Direction = "both", limit: int | None = DEFAULT_STEPS
) -> Trace:
    """`limit` is on the steps in each direction."""
    return _TraceBuilder(view, view.find(node).unique_id, column, limit).build(direction)


def check_column(describer: ColumnDescriber, start: ColumnId, name: str) -> None:
    """Refuses a column that nothing tells of. `name` is as the user wrote it."""
    # A source's columns need not be declared: it is enough that a model reads one.
    if describer.find(start) or describer.graph.is_named_by_a_reader(start):
        return
    names = [each.name for each in describer.known_columns(start.node)]
    lineage = describer.graph.lineage(start.node)
    known = f"Its known columns are {listed(names, len(names))}." if names else "No column of it is known."
    nearest = [f"Did you mean {each}?" for each in get_close_matches(name[:200], names, 1)]
    hint = " ".join([*nearest, known, *(lineage.gaps if lineage else ())])
    raise NotFoundError(f"{describer.table_name(start.node)} has no column {name!r}", hint=hint)


class _TraceBuilder:
    def __init__(self, view: EnvironmentView, unique_id: str, column: str, limit: int | None) -> None:
        self._view = view
        self._linked = view.linked
        self._describer = ColumnDescriber(view)
        self._graph = self._describer.graph
        self._limit = limit
        self._start = ColumnId(unique_id, column_key(column))
        self._indexes = {self._start: 0}
        self._steps: list[TraceStep] = []
        self._uses: dict[TraceUse, None] = {}
        self._gaps: dict[tuple[str, str], None] = {}
        self._filters: dict[ColumnEdge, str] = {}
        self._is_cut = False
        check_column(self._describer, self._start, column)

    def build(self, direction: Direction) -> Trace:
        describer, exposures = self._describer, []
        if direction != "downstream":
            self._walk(_UPSTREAM, self._inputs)
        if direction != "upstream":
            self._walk(_DOWNSTREAM, self._outputs)
            exposures = self._exposures()
        describer.load(each.node for each in self._indexes)
        return Trace(
            columns=[describer.facts(each.node, self._known(each)) for each in self._indexes],
            steps=self._steps,
            gaps=[
                TraceGap(self._linked.origin(table)[0], describer.table_name(table), reason)
                for table, reason in self._gaps
            ],
            cut=self._is_cut,
            uses=list(self._uses),
            exposures=entries(self._view, in_order(self._linked, exposures)),
        )

    def _exposures(self) -> list[str]:
        # Following a key column to its end would load most of the project's lineage, perhaps for nothing.
        if not impact_of(self._graph, nodes=[self._start.node]).exposures:
            return []
        return impact_of(self._graph, columns=[self._start]).exposures

    def _walk(self, sign: int, follow: Callable[[list[ColumnId]], Iterable[ColumnEdge]]) -> None:
        """Breadth first, so that each distance takes one query and the limit keeps the nearest steps."""
        seen, frontier, distance, count = {self._start}, [self._start], 0, 0
        while frontier:
            distance += sign
            previous, frontier = frontier, []
            for edge in follow(previous):
                further = edge.source if sign == _UPSTREAM else edge.target
                # Two nodes for one table lead to each other.
                if further in seen and edge.target.node in self._graph.nodes.same_table(edge.source.node):
                    continue
                if count == self._limit:
                    self._is_cut = True
                    return
                count += 1
                assert edge.kind is not None
                source, target = self._index(edge.source), self._index(edge.target)
                self._steps.append(
                    TraceStep(source, target, edge.kind, edge.formula, distance, self._filters.get(edge))
                )
                if further not in seen:
                    seen.add(further)
                    frontier.append(further)

    def _inputs(self, columns: list[ColumnId]) -> Iterator[ColumnEdge]:
        self._graph.load(each.node for each in columns)
        for column in columns:
            edges = self._graph.inputs(column)
            self._note(column.node, self._upstream_gaps(column, is_known=edges is not None))
            yield from edges or ()
            yield from self._filters_of(column)

    def _filters_of(self, column: ColumnId) -> Iterator[ColumnEdge]:
        """A metric's filter is part of what it means, as a model's is not of each column."""
        lineage = self._graph.lineage(column.node) if Kind.of(column.node) in SEMANTIC_KINDS else None
        for each in lineage.row_inputs if lineage else ():
            if each.use is not Use.GROUP_BY:
                edge = ColumnEdge(ColumnId(each.table, column_key(each.column)), column, EdgeKind.TRANSFORMED)
                self._filters[edge] = each.use.value.lower()
                yield edge

    def _upstream_gaps(self, column: ColumnId, *, is_known: bool) -> Iterable[str]:
        view, table = self._linked, column.node
        if lineage := self._graph.lineage(table):
            return (
                self._describer.gaps(table) if is_known or lineage.gaps else [f"Its SQL has no column {column.column}."]
            )
        if table in view.states and not view.states[table].defined:
            return ["It has left the project. The trace goes on once its readers are built again."]
        if table not in view.nodes:
            return ["It is not a built model or a declared source, so the trace ends here."]
        if view.states[table].external:
            return [f"The project {view.nodes[table].package} builds it, and the catalog has no run that did."]
        return []

    def _outputs(self, columns: list[ColumnId]) -> Iterator[ColumnEdge]:
        self._graph.load_readers(each.node for each in columns)
        for column in columns:
            self._note_uses(column)
            for edge in self._graph.outputs(column):
                if edge.target.column != ALL_COLUMNS:
                    yield evolve(edge, source=column)
                elif Kind.of(edge.target.node) is not Kind.EXPOSURE:
                    lineage = self._graph.lineage(edge.target.node)
                    self._note(edge.target.node, lineage.gaps if lineage and lineage.gaps else [edge.doubt or ""])

    def _note_uses(self, column: ColumnId) -> None:
        uses = list(self._graph.row_uses(column))
        shown = {edge.target.node for edge in self._graph.outputs(column)}
        shown.update(use.node for use in uses if use.use not in _POSSIBLE_USES)
        for use in uses:
            if use.use not in _POSSIBLE_USES:
                name, (table, home) = self._describer.table_name(use.node), self._linked.origin(use.node)
                self._uses[TraceUse(self._index(column), table, name, use.use.value.lower(), home)] = None
            elif use.node not in shown:
                self._note(use.node, [row_reason(use)])

    def _index(self, column: ColumnId) -> int:
        return self._indexes.setdefault(column, len(self._indexes))

    def _known(self, column: ColumnId) -> KnownColumn:
        return self._describer.find(column) or KnownColumn(self._graph.spelling(column))

    def _note(self, table: str, reasons: Iterable[str]) -> None:
        self._gaps.update(((table, reason), None) for reason in reasons)
