"""Why an environment's resources are not healthy, with a count for each reason."""

from collections import Counter, defaultdict
from typing import Literal

from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.store.documents import Record
from dbtol.model import Kind
from dbtol.model.project import TABLE_KINDS

ReasonGroup = Literal["data", "checks", "documentation"]
_UPSTREAM = "upstream_"
_KINDS = TABLE_KINDS | {Kind.EXPOSURE}
# By the reason's id, in the order in which they are shown.
_REASONS: dict[str, tuple[ReasonGroup, str]] = {
    "build_failed": ("data", "a build failed"),
    "test_failed": ("data", "a test fails"),
    "freshness_error": ("data", "a freshness error"),
    "bad_input": ("data", "built on rows that failed a test"),
    "volume": ("data", "an unusual number of rows"),
    "values": ("data", "unusual values"),
    "schema": ("data", "columns changed"),
    "silence": ("data", "an overdue job"),
    "freshness_warning": ("data", "a freshness warning"),
    "test_warning": ("data", "a test warns"),
    "skipped": ("data", "skipped or stopped"),
    "run_failed": ("data", "left undone by a failed run"),
    "row_limit": ("data", "built with --empty or --sample"),
    "not_built": ("data", "not built lately"),
    "duration": ("data", "a slow build"),
    "freshness_lapsed": ("checks", "a freshness check too old to count"),
    "freshness_unchecked": ("checks", "no freshness result"),
    "no_freshness_check": ("checks", "no freshness check"),
    "no_tests": ("checks", "no tests"),
    "no_description": ("documentation", "no description"),
}


class ReasonCount(Record, frozen=True):
    reason_id: str
    # A doubt about the data, something that nothing checks, or a gap in the documentation.
    group: ReasonGroup
    words: str
    # How many resources of each type have this reason.
    counts: dict[Kind, int]


def reason_counts(view: EnvironmentView) -> list[ReasonCount]:
    """Of tables and exposures."""
    counts: dict[str, Counter[Kind]] = defaultdict(Counter)
    for unique_id, node in view.nodes.items():
        if node.kind in _KINDS:
            for reason_id in set(view.health[unique_id].reason_ids):
                counts[reason_id][node.kind] += 1
    return [
        ReasonCount(each, group, words + suffix, dict(counts[each].most_common()))
        for reason_id, (group, words) in _REASONS.items()
        for each, suffix in ((reason_id, ""), (_UPSTREAM + reason_id, " upstream"))
        if each in counts
    ]
