"""Nodes in memory, with their states and their graphs."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property

from msgspec.structs import astuple, replace

from dbtol.catalog.store.database import Database
from dbtol.catalog.store.documents import LINEAGE, NodeState, NodeSummary, Record
from dbtol.lineage.graph.column_graph import ColumnGraph
from dbtol.lineage.graph.node_graph import NodeGraph
from dbtol.lineage.graph.node_lineage import NodeLineage
from dbtol.lineage.impact.reach import nodes_after
from dbtol.model import Kind
from dbtol.model.project import BUILT_KINDS

# By the store's id.
StoredNodes = Mapping[int, tuple[NodeSummary, NodeState]]


class Home(Record, frozen=True):
    """Where the catalog keeps a node of another project."""

    project: str
    environment: str


class _QualifiedSummary(NodeSummary, frozen=True):
    @property
    def label(self) -> str:
        return f"{self.package}.{plain_label(self)}"


def qualified(node: NodeSummary) -> NodeSummary:
    """With its package in its label."""
    return _QualifiedSummary(*astuple(node))


def plain_label(node: NodeSummary) -> str:
    return NodeSummary(*astuple(node)).label if isinstance(node, _QualifiedSummary) else node.label


def with_awaited_parents(node: NodeSummary, state: NodeState) -> tuple[NodeSummary, NodeState]:
    """A model that was skipped below a new parent is downstream of it, though no build of it has read that yet."""
    awaited = state.awaited_parents
    return replace(node, depends_on=(*node.depends_on, *awaited)) if awaited else node, state


def told_apart(nodes: StoredNodes) -> StoredNodes:
    """Nodes of different packages that would print alike get their package in their labels."""
    named = {each: node for each, (node, state) in nodes.items() if state.defined and node.kind is not Kind.MACRO}
    if len({node.package for node in named.values()}) < 2:
        return nodes
    alike = defaultdict(list)
    for node_id, node in named.items():
        alike[node.kind in BUILT_KINDS or node.kind, node.label].append(node_id)
    clashes = (ids for ids in alike.values() if ids[1:] and len({named[each].package for each in ids}) > 1)
    return {**nodes, **{each: (qualified(named[each]), nodes[each][1]) for ids in clashes for each in ids}}


class AppliedNodes:
    """Read-only, so threads may share one."""

    def __init__(self, database: Database, held: StoredNodes) -> None:
        self.database = database
        # By the store's id, with those that are removed or not yet built.
        self.by_id: Mapping[int, NodeSummary] = {node_id: node for node_id, (node, _) in held.items()}
        self.ids: Mapping[str, int] = {node.unique_id: node_id for node_id, node in self.by_id.items()}
        self.states: Mapping[str, NodeState] = {node.unique_id: state for node, state in held.values()}
        pairs = held.values()
        self.defined: Mapping[str, NodeSummary] = {node.unique_id: node for node, state in pairs if state.defined}
        # The applied state.
        self.nodes: Mapping[str, NodeSummary] = {node.unique_id: node for node, state in pairs if state.shown}

    def origin(self, unique_id: str) -> tuple[str, Home | None]:
        """The node's unique id in its own project, and that project if it is another."""
        return unique_id, None

    def at_fault(self, unique_id: str) -> list[str]:
        """The nodes whose data is in doubt when this one fails: for a test, those that it tests."""
        return [each for each in self.nodes[unique_id].tested or (unique_id,) if each in self.nodes]

    def parents(self, unique_id: str) -> list[str]:
        if self.states[unique_id].external:
            return []
        return [each for each in self.nodes[unique_id].depends_on if each in self.nodes]

    def after(self, unique_id: str) -> list[str]:
        """What a fault in the node reaches next. That may be a model which is not built yet, with exposures below."""
        return [*nodes_after(self.node_graph, unique_id), *self._unbuilt_children.get(unique_id, ())]

    @cached_property
    def _unbuilt_children(self) -> Mapping[str, list[str]]:
        children = defaultdict(list)
        for unique_id, node in self.defined.items():
            if unique_id not in self.nodes and node.kind in BUILT_KINDS and not self.states[unique_id].external:
                for parent in node.depends_on:
                    children[parent].append(unique_id)
        return children

    @cached_property
    def node_graph(self) -> NodeGraph:
        # Another project's model is read here, and built elsewhere.
        nodes = {
            each: replace(node, depends_on=()) if self.states[each].external else node
            for each, node in self.nodes.items()
        }
        return NodeGraph(
            nodes,
            undeclared_parents={each: self.states[each].undeclared_parents for each in nodes},
            # Two projects' tables of one name are one table only where a link says so.
            table_names=[
                (each, f"{self.origin(each)[1]} {name}")
                for each, node in nodes.items()
                for name in (node.relation, node.pointer)
                if name
            ],
        )

    def column_graph(self) -> ColumnGraph:
        """A new one for each question, so that the lineage that it loads is freed with the answer."""
        return ColumnGraph(self.node_graph, self._read_lineages)

    def _read_lineages(self, unique_ids: Collection[str]) -> dict[str, NodeLineage]:
        # The lineage of another project's table leads to nodes that are not here.
        own = [self.ids[each] for each in unique_ids if each in self.nodes and not self.states[each].external]
        with self.database.reading() as connection:
            return {self.by_id[each].unique_id: found for each, found in LINEAGE.read(connection, own).items()}
