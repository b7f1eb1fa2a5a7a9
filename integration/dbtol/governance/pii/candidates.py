"""Columns that are named like personal data and have no flag, each at the place where one flag would cover it."""

import json
from collections import defaultdict
from collections.abc import Iterator

from attrs import frozen

from dbtol.governance.pii.column_names import personal_word
from dbtol.governance.pii.flags import KEY, TYPE_KEY
from dbtol.governance.pii.reach import PiiReach
from dbtol.governance.policy import Policy
from dbtol.lineage.graph.column_graph import ColumnGraph, ColumnId
from dbtol.lineage.graph.table_columns import table_columns
from dbtol.model import EdgeKind, Node, Project
from dbtol.model.graph_walks import reachable
from dbtol.model.project import TABLE_KINDS

_SAME_VALUES = (EdgeKind.PASSTHROUGH, EdgeKind.RENAME, EdgeKind.DECLARED)


@frozen
class PiiCandidate:
    column: str
    # The columns downstream that are named like personal data too, and come from this one.
    copies: int
    file: str
    # An entry for the table's `columns`.
    yaml: str


class PiiCandidates:
    def __init__(self, project: Project, graph: ColumnGraph, policy: Policy, reach: PiiReach) -> None:
        self._project = project
        self._graph = graph
        self._reach = reach
        self._words = policy.pii_column_words
        tables = (node for node in project.nodes.values() if node.kind in TABLE_KINDS)
        self._columns = {node.unique_id: table_columns(project, graph, node) for node in tables}

    def find(self) -> list[PiiCandidate]:
        words = {column: word for column in self._unjudged() if (word := self._word(column))}
        copies: dict[ColumnId, list[ColumnId]] = defaultdict(list)
        for column in words:
            above = reachable([column], self._made_from)
            if self._reach.said_no.isdisjoint(above):
                for origin in (each for each in above if not self._made_from(each)):
                    copies[origin].append(column)
        found = [
            self._candidate(origin, len(set(below) - {origin}), self._word(origin) or words[below[0]])
            for origin, below in copies.items()
        ]
        return sorted(found, key=lambda each: (-each.copies, each.column))

    def _unjudged(self) -> Iterator[ColumnId]:
        for unique_id, columns in self._columns.items():
            is_flagged_whole = ColumnId(unique_id, "*") in self._reach.flags
            for key in () if is_flagged_whole else columns:
                if (column := ColumnId(unique_id, key)) not in self._reach.reached:
                    yield column

    def _made_from(self, column: ColumnId) -> list[ColumnId]:
        """A formula counts only for an input that is itself so named: `opted_in` is no origin of `email_status`."""
        return [
            edge.source
            for edge in self._graph.inputs(column) or ()
            if edge.source.node in self._columns and edge.source != column
            if edge.kind in _SAME_VALUES or self._word(edge.source)
        ]

    def _word(self, column: ColumnId) -> str | None:
        return personal_word(self._spelling(column), self._words)

    def _spelling(self, column: ColumnId) -> str:
        return self._columns[column.node].get(column.column, column.column)

    def _candidate(self, origin: ColumnId, copies: int, word: str) -> PiiCandidate:
        node: Node = self._project.nodes[origin.node]
        name = self._spelling(origin)
        # JSON's strings are YAML's too.
        meta = f"{{{KEY}: true, {TYPE_KEY}: {json.dumps(word)}}}"
        return PiiCandidate(
            column=f"{origin.node}.{name}",
            copies=copies,
            file=node.yaml_path or node.path,
            yaml=f"- {{name: {json.dumps(name, ensure_ascii=False)}, config: {{meta: {meta}}}}}",
        )
