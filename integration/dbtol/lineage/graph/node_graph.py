"""Which nodes read which: by ref() and source(), by a table's name in SQL, and by sharing one table."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from dbtol.model import Kind, Test


class GraphNode(Protocol):
    @property
    def kind(self) -> Kind: ...
    @property
    def depends_on(self) -> Sequence[str]: ...
    @property
    def test(self) -> Test | None: ...


class NodeGraph:
    """Read-only, so threads may share one."""

    def __init__(
        self,
        nodes: Mapping[str, GraphNode],
        undeclared_parents: Mapping[str, Sequence[str]],
        table_names: Iterable[tuple[str, str]],
    ) -> None:
        """`table_names` has a unique id and a dotted name for each table that a node builds or stands for."""
        self.nodes = nodes
        self._children: dict[str, list[str]] = defaultdict(list)
        self._tests: dict[str, list[str]] = defaultdict(list)
        for unique_id, node in nodes.items():
            readers = self._tests if node.test else self._children
            for parent in node.depends_on:
                readers[parent].append(unique_id)
        for unique_id, parents in undeclared_parents.items():
            for parent in parents:
                if unique_id in nodes and parent not in nodes[unique_id].depends_on:
                    self._children[parent].append(unique_id)
        by_name: dict[str, list[str]] = defaultdict(list)
        for unique_id, name in table_names:
            by_name[name.lower()].append(unique_id)
        self._same_table: dict[str, list[str]] = defaultdict(list)
        for sharing in by_name.values():
            for unique_id in sharing if len(sharing) > 1 else ():
                self._same_table[unique_id] += [other for other in sharing if other != unique_id]

    def children(self, unique_id: str) -> Sequence[str]:
        """Without tests."""
        return self._children.get(unique_id, ())

    def tests(self, unique_id: str) -> Sequence[str]:
        """Every test that reads the node, whichever node it is declared on."""
        return self._tests.get(unique_id, ())

    def same_table(self, unique_id: str) -> Sequence[str]:
        """The other nodes for its table: two teams' sources, or a source that points at a model."""
        return self._same_table.get(unique_id, ())
