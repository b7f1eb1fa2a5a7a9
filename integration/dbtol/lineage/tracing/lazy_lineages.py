"""A project's lineage, traced only as far as it is asked for."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain

from dbtol.lineage.code.hidden_reads import hooks_with_macros, writing_hooks
from dbtol.lineage.code.tables_named_in_code import NamedTables
from dbtol.lineage.graph.column_graph import TRACED_KINDS
from dbtol.lineage.graph.node_lineage import NodeLineage, node_lineage
from dbtol.lineage.statement import Statement
from dbtol.lineage.tracing.semantic_layer import semantic_lineages
from dbtol.lineage.tracing.tracer import Tracer
from dbtol.model import Lineage, Node, Project
from dbtol.model.graph_walks import parents_first, reachable
from dbtol.model.tables_read import table_parents


class LazyLineages(Mapping[str, NodeLineage]):
    """As `project_lineages`. Reading one node's traces that node and those above it."""

    def __init__(self, project: Project, tracer: Tracer) -> None:
        self._project = project
        self._tracer = tracer
        self._named_tables = NamedTables(project)
        self._traceable = {
            unique_id: node
            for unique_id, node in project.nodes.items()
            if node.kind in TRACED_KINDS and (node.compiled_sql or not node.is_ephemeral)
        }
        self._semantic = semantic_lineages(project.nodes.values(), project.adapter)
        self._traced = dict(self._semantic)
        self._visited: set[str] = set()
        self._named: dict[str, list[str]] = {}
        self._lender: Mapping[str, NodeLineage] = {}
        self._borrowed: Collection[str] = ()

    def borrow(self, lender: Mapping[str, NodeLineage], unique_ids: Collection[str]) -> None:
        """Take these nodes' lineage from another release, which has them and all above them unchanged."""
        self._lender, self._borrowed = lender, unique_ids

    def __contains__(self, unique_id: object) -> bool:
        return unique_id in self._traceable or unique_id in self._semantic

    def __iter__(self) -> Iterator[str]:
        return chain(self._traceable, self._semantic)

    def __len__(self) -> int:
        return len(self._traceable) + len(self._semantic)

    def __getitem__(self, unique_id: str) -> NodeLineage:
        if unique_id in self._traceable and unique_id not in self._traced:
            self._trace_up_to([unique_id])
        return self._traced[unique_id]

    def statement(self, unique_id: str) -> Statement:
        """Ask for it before the node's lineage, which then needs no parse of its own. Raises UntraceableError."""
        node = self._project.nodes[unique_id]
        self._trace_up_to(each for each in self._parents(node) if each != unique_id)
        lineage = None
        try:
            statement = self._tracer.resolve(node, node.compiled_sql)
            lineage = statement.lineage
            return statement
        finally:
            if unique_id in self._traceable:
                self._visited.add(unique_id)
                self._traced[unique_id] = self._trace(node, lineage)

    def undeclared_parents(self) -> dict[str, tuple[str, ...]]:
        """Traces only the nodes whose code may name a table by hand."""
        by_hand = [unique_id for unique_id, node in self._traceable.items() if self._named_by_hand(node)]
        return {unique_id: self[unique_id].undeclared_parents for unique_id in (*by_hand, *self._semantic)}

    def _trace_up_to(self, unique_ids: Iterable[str]) -> None:
        waiting = reachable(unique_ids, self._parents_to_trace)
        for each in parents_first({each: self._parents_to_trace(each) for each in waiting}):
            self._visited.add(each)
            if node := self._traceable.get(each):
                self._traced[each] = self._trace(node)

    def _trace(self, node: Node, traced: Lineage | None = None) -> NodeLineage:
        if node.unique_id in self._borrowed:
            lineage = self._lender[node.unique_id]
            self._tracer.remember(node, list(lineage.columns), lineage.whole)
            return lineage
        traced = traced or self._tracer.trace(node, node.compiled_sql)
        return node_lineage(self._project, node, traced, self._named_tables)

    def _parents_to_trace(self, unique_id: str) -> list[str]:
        node = self._project.nodes[unique_id]
        return [] if unique_id in self._borrowed and not node.is_ephemeral else self._parents(node)

    def _parents(self, node: Node) -> list[str]:
        """Those that are yet to be traced."""
        return [each for each in self.possible_parents(node) if each not in self._visited]

    def possible_parents(self, node: Node) -> list[str]:
        """With those that its code may name by hand. It traces nothing."""
        parents = [*node.depends_on, *(self._named_by_hand(node) if node.unique_id in self._traceable else ())]
        if node.source and node.relation:
            parents += [table.unique_id for table in self._tracer.tables_at(node.relation) if table.unique_id]
        return [each for each in parents if each in self._project.nodes]

    def _named_by_hand(self, node: Node) -> list[str]:
        """Better too many than too few."""
        if node.unique_id not in self._named:
            named = self._named_tables.in_code_of(node) + self._named_tables.after_commas(node.compiled_sql or "")
            if hooks := writing_hooks(self._project, node):
                named += self._named_tables.in_code(hooks, node)
            for _, code in hooks_with_macros(self._project, node):
                named += self._named_tables.read_in(code, node)
            declared = {node.unique_id, *(parent.unique_id for parent in table_parents(self._project, node))}
            self._named[node.unique_id] = [each for each in named if each not in declared]
        return self._named[node.unique_id]
