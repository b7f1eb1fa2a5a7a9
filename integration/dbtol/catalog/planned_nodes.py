"""What a run was to do. dbt records that only if it gets to the end, so we read the run's selection as dbt does."""

from collections.abc import Mapping, Sequence

from dbtol.catalog.store.documents import NodeSummary
from dbtol.model import Kind
from dbtol.model.project import BUILT_KINDS, CREATED_KINDS, TEST_KINDS
from dbtol.selectors.selection import NodeSelector, SelectorError

OPERATION = "run-operation"
KINDS_OF_COMMAND: Mapping[str, frozenset[Kind]] = {
    "build": CREATED_KINDS | TEST_KINDS,
    "run": frozenset({Kind.MODEL}),
    "test": TEST_KINDS,
    "seed": frozenset({Kind.SEED}),
    "snapshot": frozenset({Kind.SNAPSHOT}),
    "clone": BUILT_KINDS,
    "freshness": frozenset({Kind.SOURCE}),
    # A retry that has no run to repeat, or that failed before we could read one.
    "retry": frozenset(),
    OPERATION: frozenset(),
}


def is_run_by(command: str, node: NodeSummary) -> bool:
    if node.kind is Kind.SOURCE and not node.checks_freshness:
        return False
    return node.kind in KINDS_OF_COMMAND[command] and node.materialized != "ephemeral"


def selected_by(selector: NodeSelector, selection: Sequence[str], exclusion: Sequence[str]) -> set[str] | None:
    """None if the selection needs files that the catalog lacks, as `state:modified` does."""
    try:
        return selector.select(" ".join(selection), " ".join(exclusion))
    except SelectorError:
        return None
