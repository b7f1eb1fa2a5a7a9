"""An environment as a change that nobody has made yet, for the engine to judge."""

from collections.abc import Iterator, Mapping

from attrs import evolve
from msgspec.structs import replace

from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.queries.resource_details import applied_sql_by_node
from dbtol.catalog.store.documents import DEFINITION
from dbtol.lineage.code.tables_named_in_code import NamedTables
from dbtol.lineage.graph.column_graph import ColumnGraph
from dbtol.lineage.impact.change import Change, Failure
from dbtol.lineage.impact.links import tests_by_hand, time_spine_links
from dbtol.lineage.impact.reach import nodes_after
from dbtol.model import Kind, Node, Project, Relation
from dbtol.model.project import SEMANTIC_KINDS, TABLE_KINDS


class _StoredNodes(Mapping[str, Node]):
    """Those of `view.linked`, with their SQL as it was last built. A question needs few, so they are read on demand."""

    def __init__(self, view: EnvironmentView) -> None:
        self._linked = view.linked
        self._nodes: dict[str, Node] = {}

    def __contains__(self, unique_id: object) -> bool:
        return unique_id in self._linked.nodes

    def __iter__(self) -> Iterator[str]:
        return iter(self._linked.nodes)

    def __len__(self) -> int:
        return len(self._linked.nodes)

    def __getitem__(self, unique_id: str) -> Node:
        if unique_id not in self._nodes:
            # The engine goes through a table's readers one by one, and a query for each would take longest.
            graph, parents = self._linked.node_graph, self._linked.nodes[unique_id].depends_on[:1]
            self.load([unique_id, *(each for one in parents for each in (*graph.children(one), *graph.tests(one)))])
        return self._nodes[unique_id]

    def load(self, unique_ids: list[str]) -> None:
        linked = self._linked
        missing = {linked.ids[each]: each for each in unique_ids if each not in self._nodes}
        with linked.database.reading() as connection:
            found, sql = DEFINITION.read(connection, missing), applied_sql_by_node(connection, missing)
        for node_id, unique_id in missing.items():
            # Another project's nodes may have other ids here.
            here = linked.node_graph.nodes[unique_id]
            self._nodes[unique_id] = replace(
                found[node_id].node,
                unique_id=unique_id,
                depends_on=tuple(here.depends_on),
                test=here.test,
                compiled_sql=sql.get(node_id),
            )


def unchanged(view: EnvironmentView, graph: ColumnGraph, start: str) -> Change:
    """To be given an edit of the node `start`."""
    linked, nodes = view.linked, _StoredNodes(view)
    project = Project(view.environment.project, view.environment.adapter or "", nodes)
    foreign = set() if linked is view else {each for each in linked.nodes if linked.origin(each)[1]}
    own = [node for each, node in linked.nodes.items() if each not in foreign]
    singular = [node.unique_id for node in own if node.test and not node.test.generic_name and node.kind is Kind.TEST]
    nodes.load(singular)
    tables = {
        node.unique_id: Node(node.unique_id, node.kind, node.name, node.package, Relation("", *name.split(".")[-2:]))
        for node in (own if singular else ())
        if node.kind in TABLE_KINDS and "." in (name := node.relation or "")
    }
    by_hand = tests_by_hand(project, map(nodes.__getitem__, singular), NamedTables(Project("", "", tables)))
    semantic = [node.unique_id for node in own if node.kind in SEMANTIC_KINDS]
    adapters = {each: view.home_of(each)[0].environment.adapter or "" for each in foreign}
    links = [*by_hand, *time_spine_links([nodes[start]], semantic)]
    return Change(project, project, graph.lineage, graph, links=links, adapters=adapters)


def without_table(change: Change, unique_id: str) -> Change:
    """Each of its readers fails. Its own tests go with it."""
    graph = change.graph.nodes
    sources = [each for each in nodes_after(graph, unique_id) if Kind.of(each) is Kind.SOURCE]
    failures = {link.child: Failure(link.reason) for link in change.links if link.parent == unique_id}
    for reader in (each for table in (unique_id, *sources) for each in (*graph.children(table), *graph.tests(table))):
        test = graph.nodes[reader].test
        is_own = test and ((test.subject,) if test.subject else tuple(graph.nodes[reader].depends_on)) == (unique_id,)
        if reader not in sources and not is_own:
            failures[reader] = Failure(f"It reads {unique_id}.")
    return evolve(change, failures=failures)
