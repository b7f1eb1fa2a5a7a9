"""Where a PII flag should have gone when a change replaced its table with one of another name and other code."""

import re
from collections.abc import Iterator

from dbtol.governance.pii.flags import LabelledPart, flagged_parts, folded
from dbtol.lineage.code.hidden_reads import mentions
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.model import Node, Project
from dbtol.model.project import TABLE_KINDS

_STAR = re.compile(r"(?:select|distinct|,|\.)\s*\*|\bstar\(", re.IGNORECASE)


class RemovedFlags:
    """The flags of the tables that a change removed, and that no table with the same code or relation replaces."""

    def __init__(self, old: Project, new: Project, replaced: set[str], keys: frozenset[str]) -> None:
        self._old = old
        self._new = new
        self._parts = [
            part
            for unique_id, node in old.nodes.items()
            if node.kind in TABLE_KINDS and unique_id not in new.nodes and unique_id not in replaced
            for part in flagged_parts(node, keys).values()
        ]

    def due_on(self, added: Node) -> Iterator[LabelledPart]:
        """Those whose data the added table may hold."""
        for part in self._parts:
            is_named = part.column != ALL_COLUMNS and _names(added, part.column)
            may_pass_unnamed = part.column == ALL_COLUMNS or not added.raw_sql or _STAR.search(added.raw_sql)
            if is_named or (may_pass_unnamed and self._stands_in_its_place(added, part.node)):
                yield part

    def _stands_in_its_place(self, added: Node, removed: Node) -> bool:
        if not set(added.depends_on).isdisjoint(removed.depends_on):
            return True
        return not _readers(self._old, removed).isdisjoint(_readers(self._new, added))


def _names(node: Node, column: str) -> bool:
    listed = [each.name for each in node.columns] + list(node.seed_header or ())
    return folded(column) in map(folded, listed) or mentions(node.raw_sql, column.casefold())


def _readers(project: Project, table: Node) -> set[str]:
    return {unique_id for unique_id, node in project.nodes.items() if table.unique_id in node.depends_on}
