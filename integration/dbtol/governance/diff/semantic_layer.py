"""How a semantic model, a metric or a saved query differs between two releases."""

from collections.abc import Callable

from msgspec.structs import replace

from dbtol.governance.diff.meaning import Difference, column_difference
from dbtol.governance.diff.release import Release
from dbtol.lineage.column_graph import all_inputs, column_key
from dbtol.lineage.statement import Fault
from dbtol.model import Node, SemanticElement


def semantic_difference(unique_id: str, old: Release, new: Release) -> Difference | None:
    """For a node that both releases have."""
    before, after = old.lineages.get(unique_id), new.lineages.get(unique_id)
    if before and after and set(before.row_inputs) != set(after.row_inputs):
        return Difference("It filters or groups by other dimensions.")
    return column_difference(*(_elements(release.project.nodes[unique_id]) for release in (old, new)))


def semantic_failure(unique_id: str, new: Release, lost_columns: Callable[[str], set[str]]) -> Difference | None:
    """`lost_columns` gives those that a table had in the old release and has no longer."""
    lineage = new.lineages.get(unique_id)
    inputs = all_inputs(lineage) if lineage else []
    lost = {table: lost_columns(table) for table in {each.table for each in inputs}}
    names = sorted({each.column for each in inputs if column_key(each.column) in lost[each.table]})
    return Difference(" ".join(map(Fault.MISSING.value.format, names)), tuple(names)) if names else None


def _elements(node: Node) -> dict[str, set[SemanticElement]]:
    """By name, which a measure may share with a dimension."""
    found: dict[str, set[SemanticElement]] = {}
    for element in node.semantic.elements if node.semantic else ():
        found.setdefault(element.name, set()).add(replace(element, description=""))
    return found
