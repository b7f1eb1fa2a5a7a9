"""Columns whose values reach nothing, and that still cannot be deleted until some SQL is edited."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from dbtol.lineage.code.hidden_reads import mentions
from dbtol.lineage.graph.column_graph import ColumnGraph, ColumnId
from dbtol.lineage.statement import Need, Needs
from dbtol.lineage.tables.ephemeral import CTE_PREFIX
from dbtol.model import Node, Project


class Mentions:
    def __init__(
        self,
        project: Project,
        graph: ColumnGraph,
        needs: Mapping[str, Needs],
        used: Collection[str],
        tested: Collection[str],
    ) -> None:
        """`used` and `tested` are the nodes that stay. Columns of the used ones are deleted along with their inputs."""
        self._project = project
        self._graph = graph
        self._needs = needs
        self._used = used
        self._tested = tested

    def of(self, unused: Mapping[str, Collection[str]]) -> dict[ColumnId, list[str]]:
        """`unused` has column keys by table. Gives those that a node would fail without, each with those nodes."""
        by_reader: dict[str, list[ColumnId]] = defaultdict(list)
        for table, keys in unused.items():
            for reader in dict.fromkeys((table, *self._readers(table))) if keys else ():
                by_reader[reader] += [ColumnId(table, key) for key in keys]
        found: dict[ColumnId, list[str]] = defaultdict(list)
        for reader, columns in sorted(by_reader.items()):
            for column in self._needed_by(reader, columns):
                found[column].append(reader)
        return found

    def _readers(self, table: str) -> Iterator[str]:
        for each in (*self._graph.nodes.children(table), *self._graph.nodes.tests(table)):
            node = self._project.nodes.get(each)
            if node and (each in self._used or each in self._tested):
                # An ephemeral model's SQL may stand only in that of its readers.
                yield from self._readers(each) if node.is_ephemeral and not node.compiled_sql else (each,)

    def _needed_by(self, reader: str, columns: list[ColumnId]) -> list[ColumnId]:
        if not (sql := self._project.nodes[reader].compiled_sql):
            return []
        own = [each for each in columns if each.node == reader]
        read = [each for each in columns if each.node != reader]
        # Where it passes the column on to an unused one of its own, the two are deleted together.
        named = {each for each in read if mentions(sql, each.column) and not self._is_passed_on(each, reader)}
        if (needs := self._needs.get(reader)) is None:
            return list(named)

        def is_needed(column: ColumnId) -> bool:
            table = self._project.nodes[column.node]
            # An ephemeral model that was not compiled is a part of the reader's SQL, and no table in it.
            if table.is_ephemeral and not table.compiled_sql:
                return column in named
            found = needs.all_of((column.node, column.column))
            return Need.COUNTED in found or (bool(found) and column in named)

        return [*(each for each in own if each.column in needs.aliases), *filter(is_needed, read)]

    def _is_passed_on(self, column: ColumnId, reader: str) -> bool:
        """To the reader, or to an ephemeral model that its SQL holds."""
        targets = (edge.target.node for edge in self._graph.outputs(column))
        return reader in self._used and any(each == reader or self._is_inlined(each, reader) for each in targets)

    def _is_inlined(self, unique_id: str, reader: str) -> bool:
        node = self._project.nodes.get(unique_id)
        sql = self._project.nodes[reader].compiled_sql or ""
        return bool(
            node
            and node.is_ephemeral
            and any(mentions(sql, f"{CTE_PREFIX}{name}".casefold()) for name in _cte_names(node))
        )


def _cte_names(node: Node) -> Iterator[str]:
    return filter(None, (node.name, node.config.get("alias"), f"{node.name}_v{node.version}"))
