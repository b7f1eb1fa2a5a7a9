"""What lies next to a resource or a column. Cheap enough to ask of every resource in turn."""

from collections import defaultdict
from collections.abc import Iterable

from dbtol.catalog.applied_nodes import Home
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.queries.columns import ColumnDescriber
from dbtol.catalog.queries.overview import Fault, faults
from dbtol.catalog.queries.resource_lists import ResourceEntry, entries, in_order
from dbtol.catalog.store.documents import Record
from dbtol.lineage.graph.column_graph import ColumnId, column_key
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.model import Kind
from dbtol.model.graph_walks import reachable


class Neighbour(Record, frozen=True):
    # A unique id, or the name of a table that the project does not know.
    table: str
    table_name: str
    # None for a reader that joins, filters, groups or sorts by the column, and for one that is not traced.
    column: str | None
    # The kind of edge or of use, or `may read`.
    how: str
    # Of a table of another project.
    home: Home | None


class ColumnNeighbours(Record, frozen=True):
    inputs: list[Neighbour]
    formulas: list[str]
    readers: list[Neighbour]


def column_neighbours(
    view: EnvironmentView, describer: ColumnDescriber, unique_id: str, columns: Iterable[str]
) -> dict[str, ColumnNeighbours]:
    """The direct inputs and readers of some columns of one node."""
    graph, linked = describer.graph, view.linked

    def neighbour(other: ColumnId, how: str) -> Neighbour:
        name = None if other.column == ALL_COLUMNS else other.column
        table, home = linked.origin(other.node)
        return Neighbour(table, describer.table_name(other.node), name, how, home)

    def around(column: ColumnId) -> ColumnNeighbours:
        inputs = graph.inputs(column) or []
        outputs = graph.outputs(column)
        readers = [neighbour(edge.target, edge.kind.value if edge.kind else "may read") for edge in outputs]
        readers += [neighbour(ColumnId(use.node, ALL_COLUMNS), use.use.value.lower()) for use in graph.uses(column)]
        return ColumnNeighbours(
            inputs=[neighbour(edge.source, edge.kind.value) for edge in inputs if edge.kind],
            formulas=list(dict.fromkeys(edge.formula for edge in inputs if edge.formula)),
            readers=list(dict.fromkeys(readers)),
        )

    return {name: around(ColumnId(unique_id, column_key(name))) for name in columns}


def exposures_below(view: EnvironmentView) -> dict[str, list[ResourceEntry]]:
    """For each node that has any. It walks up from each exposure, since a walk down from each node is quadratic."""
    linked = view.linked
    parents: dict[str, list[str]] = defaultdict(list)
    for unique_id in linked.defined:
        for child in linked.after(unique_id):
            parents[child].append(unique_id)
    exposures = in_order(linked, (each for each, node in linked.nodes.items() if node.kind is Kind.EXPOSURE))
    below = defaultdict(list)
    for exposure, entry in zip(exposures, entries(view, exposures), strict=True):
        for above in reachable(parents[exposure], parents.__getitem__):
            below[above].append(entry)
    return dict(below)


def faults_upstream(view: EnvironmentView, unique_ids: Iterable[str]) -> dict[str, Fault]:
    """The root causes among some nodes and above them."""
    upstream = reachable(unique_ids, view.parents).keys()
    return {each: fault for each, fault in faults(view).items() if upstream & {each, *view.at_fault(each)}}
