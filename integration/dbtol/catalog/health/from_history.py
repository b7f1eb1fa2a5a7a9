"""The reasons for caution that a node's history gives, and its last result does not."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

from dbtol.catalog.anomalies.noticed import Noticed, reasons_by_node
from dbtol.catalog.applied_nodes import AppliedNodes
from dbtol.catalog.health.bad_builds import built_on_bad_rows
from dbtol.catalog.health.lapsed_checks import lapsed_checks
from dbtol.catalog.health.rules import RECENT_DAYS, HealthReason


def reasons_from_history(
    nodes: AppliedNodes, unusual: Iterable[Noticed], now: datetime
) -> dict[str, dict[str, HealthReason]]:
    """By unique id, and then by the reason's id."""
    found: dict[str, dict[str, HealthReason]] = defaultdict(dict)

    def add(unique_id: str, reason_id: str, words: str, *causes: str) -> None:
        found[unique_id][reason_id] = HealthReason("caution", reason_id, words, causes)

    for unique_id, reasons in reasons_by_node(unusual, nodes.by_id).items():
        for reason_id, words in reasons.items():
            add(unique_id, reason_id, words)
    for unique_id, at in lapsed_checks(nodes, now).items():
        words = f"its last freshness check, at {at:%Y-%m-%d %H:%M} UTC, is too old to show that it is fresh"
        add(unique_id, "freshness_lapsed", words)
    for unique_id, cause in built_on_bad_rows(nodes, now - timedelta(days=RECENT_DAYS)).items():
        words = f"it was last built on rows of {nodes.nodes[cause].label} that failed a test"
        add(unique_id, "bad_input", words, cause)
    return found
