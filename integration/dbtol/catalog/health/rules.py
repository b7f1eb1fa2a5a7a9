"""Health, with its reasons. A rule is a row: what it finds, and what that means for the node and those below it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal, get_args

from attrs import frozen

from dbtol.catalog.store.documents import FAILED, UNFINISHED, NodeState, NodeSummary, Record
from dbtol.model import Kind, Status
from dbtol.model.project import BUILT_KINDS, CREATED_KINDS

# From the worst to the best.
HealthLevel = Literal["degraded", "caution", "unknown", "healthy"]
LEVELS: tuple[HealthLevel, ...] = get_args(HealthLevel)
RECENT_DAYS = 30
# The reasons for which a node is the cause of what is degraded below it, by id.
CAUSES = {"build_failed": "build failed", "test_failed": "test fails", "freshness_error": "freshness error"}


class Health(Record, frozen=True):
    level: HealthLevel
    reasons: tuple[str, ...]
    # One for each reason. The words may change from one release to the next, and these do not.
    reason_ids: tuple[str, ...]
    # The unique ids of the first nodes upstream that the reasons name.
    causes: tuple[str, ...] = ()

    @classmethod
    def because(cls, level: HealthLevel, reason_id: str, words: str) -> "Health":
        return cls(level, (words,), (reason_id,))


class HealthReason(Record, frozen=True):
    level: HealthLevel
    id: str
    words: str
    causes: tuple[str, ...] = ()


class NodeFacts(Record, frozen=True):
    """What a rule looks at."""

    node: NodeSummary
    state: NodeState
    failing: Sequence[str]
    warning: Sequence[str]
    has_tests: bool
    # It is ephemeral, and no model has been built on it since it gave an error.
    does_not_compile: bool
    recent: datetime
    # The environment's history began after `recent`.
    is_young: bool
    # What its history shows, such as an anomaly, by the id of the reason.
    noticed: Mapping[str, HealthReason]
    # A run that dbt gave up on, or that was stopped, was to process it. False if that run only may have selected it.
    left_waiting: bool | None


@frozen
class HealthRule:
    # Of its reason for the node itself. Downstream, the reason's id is `upstream_` and this.
    id: str
    kinds: frozenset[Kind]
    applies: Callable[[NodeFacts], object]
    # Its level and reason for the node itself. Without them, those that were `noticed` under its id.
    own: tuple[HealthLevel, str] | None = None
    # Its level for each kind downstream, and the reason there, which is given the nodes that it applies to.
    downstream: Mapping[Kind, HealthLevel] = {}
    reason: str = ""
    # Few rules apply to an ephemeral model, which no run builds.
    for_ephemeral: bool = False


def _is_old(at: datetime | None, subject: NodeFacts) -> bool:
    return at is None or at < subject.recent


def _freshness(status: str) -> Callable[[NodeFacts], object]:
    def applies(s: NodeFacts) -> bool:
        if (check := s.state.freshness) is None or check.status != status:
            return False
        # A model is held as it was last built, so it may have been given its check since.
        return s.node.checks_freshness or bool(s.state.built_at and check.checked_at > s.state.built_at)

    return applies


def _not_checked_yet(s: NodeFacts) -> bool:
    return s.node.checks_freshness and s.state.freshness is None and s.is_young


def _unchecked(s: NodeFacts) -> bool:
    checked_at = s.state.freshness.checked_at if s.state.freshness else None
    return s.node.checks_freshness and _is_old(checked_at, s) and not _not_checked_yet(s)


def _noticed(reason_id: str, upstream: str = "", *, reaches_models: bool = True) -> HealthRule:
    downstream = _CAUTIONS_ALL if reaches_models else _CAUTIONS_EXPOSURES
    return HealthRule(
        reason_id, _TABLES, lambda s: reason_id in s.noticed, downstream=downstream if upstream else {}, reason=upstream
    )


_SOURCE = frozenset({Kind.SOURCE})
_TABLES = BUILT_KINDS | _SOURCE
_DEGRADES_MODELS: dict[Kind, HealthLevel] = dict.fromkeys(BUILT_KINDS, "degraded")
_CAUTIONS_MODELS: dict[Kind, HealthLevel] = dict.fromkeys(BUILT_KINDS, "caution")
_DEGRADES_EXPOSURES: dict[Kind, HealthLevel] = {Kind.EXPOSURE: "degraded"}
_CAUTIONS_EXPOSURES: dict[Kind, HealthLevel] = {Kind.EXPOSURE: "caution"}
_CAUTIONS_ALL = _CAUTIONS_MODELS | _CAUTIONS_EXPOSURES
_DAYS = f"{RECENT_DAYS} days"
RULES = (
    HealthRule(
        "build_failed",
        CREATED_KINDS,
        lambda s: (verdict := s.state.verdict) and verdict.status in FAILED,
        own=("degraded", "its last build failed"),
        downstream=_CAUTIONS_MODELS | _DEGRADES_EXPOSURES,
        reason="the last build failed upstream",
    ),
    HealthRule(
        "build_failed",
        frozenset({Kind.MODEL}),
        lambda s: s.does_not_compile,
        own=("degraded", "it failed to compile"),
        downstream=_CAUTIONS_MODELS | _DEGRADES_EXPOSURES,
        reason="an ephemeral model failed to compile upstream",
        for_ephemeral=True,
    ),
    HealthRule(
        "test_failed",
        _TABLES,
        lambda s: s.failing,
        own=("degraded", "a test fails: {failing}"),
        downstream=_CAUTIONS_MODELS | _DEGRADES_EXPOSURES,
        reason="a test fails upstream",
        for_ephemeral=True,
    ),
    HealthRule(
        "freshness_error",
        _SOURCE | {Kind.MODEL},
        _freshness("error"),
        own=("degraded", "its freshness check gave an error"),
        downstream=_DEGRADES_MODELS | _DEGRADES_EXPOSURES,
        reason="a freshness error upstream",
    ),
    HealthRule(
        "freshness_unchecked",
        _SOURCE,
        _unchecked,
        own=("caution", f"its freshness was not checked in {_DAYS}"),
        downstream=_DEGRADES_MODELS | _DEGRADES_EXPOSURES,
        reason=f"no freshness result in {_DAYS} upstream",
    ),
    HealthRule(
        "freshness_unchecked",
        _SOURCE,
        _not_checked_yet,
        own=("caution", "its freshness has not been checked yet"),
        downstream=_CAUTIONS_ALL,
        reason="no freshness result yet upstream",
    ),
    HealthRule(
        "freshness_lapsed",
        _SOURCE,
        lambda s: "freshness_lapsed" in s.noticed and not _unchecked(s),
        downstream=_CAUTIONS_ALL,
        reason="a freshness check is too old to count upstream",
    ),
    _noticed("bad_input", "built on rows that failed a test upstream"),
    _noticed("volume", "an unusual number of rows upstream"),
    _noticed("values", "unusual values upstream"),
    # A reader that a change of columns breaks fails by itself.
    _noticed("schema", "columns changed upstream", reaches_models=False),
    _noticed("silence", "an overdue job upstream"),
    # A slow build leaves the data as it should be.
    _noticed("duration"),
    HealthRule(
        "freshness_warning",
        _SOURCE | {Kind.MODEL},
        _freshness("warn"),
        own=("caution", "its freshness check gave a warning"),
        downstream=_CAUTIONS_ALL,
        reason="a freshness warning upstream",
    ),
    HealthRule(
        "no_freshness_check",
        _SOURCE,
        lambda s: not s.node.checks_freshness,
        own=("caution", "it has no freshness check"),
    ),
    HealthRule(
        "skipped",
        CREATED_KINDS,
        lambda s: s.state.last and s.state.last.status in UNFINISHED,
        own=("caution", "it was skipped or stopped in its last run"),
        downstream=_CAUTIONS_EXPOSURES,
        reason="skipped upstream",
    ),
    HealthRule(
        "run_failed",
        CREATED_KINDS | _SOURCE,
        lambda s: s.left_waiting,
        own=("caution", "a run that was to build or check it failed or was aborted"),
        downstream=_CAUTIONS_EXPOSURES,
        reason="a run failed or was aborted upstream",
    ),
    HealthRule(
        "run_failed",
        CREATED_KINDS | _SOURCE,
        lambda s: s.left_waiting is False,
        own=("unknown", "a run that may have selected it failed or was aborted"),
        downstream={Kind.EXPOSURE: "unknown"},
        reason="a run that failed or was aborted may have selected these upstream",
    ),
    HealthRule(
        "row_limit",
        BUILT_KINDS,
        lambda s: s.state.row_limit,
        own=("caution", "its last build had --empty or --sample, so it may lack rows"),
        downstream=_CAUTIONS_ALL,
        reason="built with --empty or --sample upstream",
    ),
    HealthRule(
        "not_built",
        BUILT_KINDS,
        lambda s: _is_old(s.state.built_at, s),
        own=("caution", f"it was not built in {_DAYS}"),
        downstream=_CAUTIONS_EXPOSURES,
        reason=f"not built in {_DAYS} upstream",
    ),
    HealthRule(
        "test_warning",
        _TABLES,
        lambda s: s.warning,
        own=("caution", "a test warns: {warning}"),
        downstream=_CAUTIONS_EXPOSURES,
        reason="a test warns upstream",
        for_ephemeral=True,
    ),
    HealthRule("no_tests", BUILT_KINDS, lambda s: not s.has_tests, own=("caution", "it has no tests")),
    HealthRule("no_description", _TABLES, lambda s: not s.node.description, own=("caution", "it has no description")),
)


def worst(levels: Iterable[HealthLevel]) -> HealthLevel:
    return min(levels, key=LEVELS.index, default="unknown")


def pass_rate(statuses: Sequence[Status]) -> float | None:
    """Of the tests that ran. One that warns has not passed."""
    ran = sum(each not in UNFINISHED for each in statuses)
    return (statuses.count(Status.SUCCESS) + statuses.count(Status.REUSED)) / ran if ran else None
