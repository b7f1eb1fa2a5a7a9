"""All that lies downstream of some columns or nodes."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import partial

from attrs import evolve, frozen

from dbtol.lineage.graph.column_graph import ColumnGraph, ColumnId, ColumnUse, column_key
from dbtol.lineage.graph.node_graph import NodeGraph
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.model import Kind, Use
from dbtol.model.graph_walks import reachable

# Stands for the list of a table's columns. No SQL names it, so it reaches only what may read any column.
COLUMN_ORDER = ""
_LONGEST_PATH = 20
_ROW_REASONS = {
    Use.JOIN: "It joins on {}.",
    Use.FILTER: "It filters by {}.",
    Use.GROUP_BY: "It groups by {}.",
    Use.SORT: "It sorts by {}.",
    Use.DISTINCT: "It drops duplicates by {}.",
    Use.UNNEST: "It makes rows from {}.",
    Use.LIMIT: "Its limit depends on {}.",
    Use.SHADOWED: "It may group, filter or sort by {}.",
    Use.INCREMENTAL: "An incremental key, or a branch that another run takes, may pick its rows by {}.",
    Use.HOOK: "It has a hook, which is not traced and may read {}.",
    Use.INTROSPECTION: "Its Jinja queries the warehouse, so its SQL may depend on {}.",
    Use.COLUMN_LIST: "Its Jinja lists the columns of a table, so its SQL may depend on {}.",
}


@frozen
class _Origin:
    node: str


_Step = str | ColumnId | _Origin


@frozen
class Impact:
    """Nearest first, each with what it was reached from. The starts have None."""

    # The columns whose values may differ.
    columns: Mapping[ColumnId, ColumnId | None]
    # The nodes in which any row or column may differ. One that a column reached has None here.
    nodes: Mapping[str, str | None]

    @property
    def exposures(self) -> list[str]:
        return [each for each in self.nodes if Kind.of(each) is Kind.EXPOSURE]


def impact_of(graph: ColumnGraph, *, columns: Iterable[ColumnId] = (), nodes: Iterable[str] = ()) -> Impact:
    """A column's values are followed column by column. Once it decides a node's rows, all below that node counts."""

    def after_column(column: ColumnId) -> Iterator[ColumnId]:
        if column.column != ALL_COLUMNS:
            yield from (edge.target for edge in graph.outputs(column))
            yield from (ColumnId(use.node, ALL_COLUMNS) for use in _deciding_uses(graph, column))

    def load_readers(step: list[ColumnId]) -> None:
        graph.load_readers(each.node for each in step if each.column != ALL_COLUMNS)

    reached = reachable(columns, after_column, prefetch=load_readers)
    whole = [each.node for each in reached if each.column == ALL_COLUMNS]
    return Impact(columns=reached, nodes=reachable([*nodes, *whole], partial(nodes_after, graph.nodes)))


def _deciding_uses(graph: ColumnGraph, column: ColumnId) -> Iterator[ColumnUse]:
    return (each for each in graph.row_uses(column) if each.use is not Use.COLUMN_LIST or column.column == COLUMN_ORDER)


def nodes_after(graph: NodeGraph, unique_id: str) -> Sequence[str]:
    """Its children, and the sources that stand for its table."""
    children = graph.children(unique_id)
    if others := graph.same_table(unique_id):
        return [*children, *(each for each in others if Kind.of(each) is Kind.SOURCE)]
    return children


def node_of(step: str, nodes: Container[str]) -> str:
    """A step of a path is a node, or a node and a column."""
    name = step
    while name and name not in nodes:
        name = name.rpartition(".")[0]
    return name or step


def row_reason(use: ColumnUse) -> str:
    return _ROW_REASONS[use.use].format(f"{use.column.node}.{use.column.column}".rstrip("."))


def why_reached(graph: ColumnGraph, impact: Impact, unique_id: str) -> str:
    """For one of `impact.nodes` that is no start: why any of its rows may differ."""
    if parent := impact.nodes[unique_id]:
        return f"It reads {parent}, whose rows may differ."
    column = impact.columns[ColumnId(unique_id, ALL_COLUMNS)]
    assert column is not None
    for use in _deciding_uses(graph, column):
        if use.node == unique_id:
            return row_reason(evolve(use, column=column))
    doubts = (edge.doubt for edge in graph.outputs(column) if edge.target.node == unique_id)
    return f"It may read any column of {column.node}. {next(filter(None, doubts), '')}".strip()


class ImpactPaths:
    """The way from the start of an impact to each thing that it reaches. A very long one loses its middle."""

    def __init__(self, graph: ColumnGraph, impact: Impact, origins: Mapping[str, str]) -> None:
        """`origins` has, for a start that another node brought about, that node."""
        self._graph = graph
        self._impact = impact
        self._origins = origins
        self._paths: dict[_Step, tuple[str, ...]] = {}
        self._spellings: dict[str, dict[str, str]] = {}

    def of_origin(self, unique_id: str) -> tuple[str, ...]:
        return self._path(_Origin(unique_id))

    def of_node(self, unique_id: str) -> tuple[str, ...]:
        return self._path(unique_id)

    def of_column(self, column: ColumnId) -> tuple[str, ...]:
        return self._path(column)

    def spelling(self, column: ColumnId) -> str:
        if column.node not in self._spellings:
            lineage = self._graph.lineage(column.node)
            self._spellings[column.node] = {column_key(name): name for name in (lineage.columns if lineage else ())}
        return self._spellings[column.node].get(column.column, column.column)

    def _path(self, end: _Step) -> tuple[str, ...]:
        steps: list[_Step] = []
        step: _Step | None = end
        while step is not None and step not in self._paths:
            steps.append(step)
            # Marks the step, so that a cycle of hand-named tables ends here.
            self._paths[step] = ()
            step = self._before(step)
        path = self._paths[step] if step is not None else ()
        for step in reversed(steps):
            if len(path) >= _LONGEST_PATH:
                path = (*path[: _LONGEST_PATH // 2], "...", *path[2 - _LONGEST_PATH // 2 :])
            path = self._paths[step] = (*path, self._name(step))
        return path

    def _before(self, step: _Step) -> _Step | None:
        if isinstance(step, ColumnId):
            before: _Step | None = self._impact.columns[step]
        elif isinstance(step, str):
            before = self._impact.nodes[step] or self._impact.columns.get(ColumnId(step, ALL_COLUMNS))
        else:
            before = None
        origin = self._origins.get(step if isinstance(step, str) else step.node)
        return before or (_Origin(origin) if origin else None)

    def _name(self, step: _Step) -> str:
        if isinstance(step, ColumnId) and step.column not in (ALL_COLUMNS, COLUMN_ORDER):
            return f"{step.node}.{self.spelling(step)}"
        return step if isinstance(step, str) else step.node
