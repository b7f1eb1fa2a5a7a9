"""Applies the health rules to every node of an environment, parents first."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import cache
from itertools import islice

from dbtol.catalog.health.rules import LEVELS, RECENT_DAYS, RULES, Health, HealthReason, HealthRule, NodeFacts
from dbtol.catalog.store.documents import FAILED, NodeState, NodeSummary
from dbtol.model import Kind, Status
from dbtol.model.graph_walks import parents_first, reachable
from dbtol.model.project import BUILT_KINDS, SEMANTIC_KINDS
from dbtol.wording import listed

_RULES_OF = {kind: [(index, rule) for index, rule in enumerate(RULES) if kind in rule.kinds] for kind in Kind}
# As many as a reason names.
_MOST_CAUSES = 3
_BUILT = Health.because(
    "healthy", "built", f"it was built in the last {RECENT_DAYS} days, and no test or freshness check fails or warns"
)
_FINE = {
    **dict.fromkeys(BUILT_KINDS, _BUILT),
    Kind.FUNCTION: Health.because("healthy", "built", "its last build succeeded"),
    Kind.SOURCE: Health.because("healthy", "fresh", "it passed its last freshness check"),
    Kind.EXPOSURE: Health.because("healthy", "upstream_healthy", "nothing upstream fails, warns or is late"),
}
_UNPROCESSED = Health.because("unknown", "not_run", "no run has processed it")
_EPHEMERAL = Health.because("unknown", "ephemeral", "it is ephemeral, so no run processes it by itself")
_ON_FEW_ROWS = Health.because("unknown", "row_limit", "it has run only with --empty or --sample")
_OF_A_TEST = {
    Status.SUCCESS: Health.because("healthy", "test_passed", "it passed"),
    Status.REUSED: Health.because("healthy", "test_passed", "it was up to date"),
    Status.WARN: Health.because("caution", "test_warning", "it warns"),
    Status.FAIL: Health.because("degraded", "test_failed", "it fails"),
    Status.ERROR: Health.because("degraded", "test_failed", "it gave an error"),
}


def assess(
    nodes: Mapping[str, NodeSummary],
    states: Mapping[str, NodeState],
    now: datetime,
    history_began: Callable[[str], datetime | None],
    noticed: Mapping[str, Mapping[str, HealthReason]],
    waiting: Mapping[str, bool],
) -> dict[str, Health]:
    """`history_began` is given a unique id, and answers for that node's environment."""
    health = {}
    failing: dict[str, list[str]] = {}
    warning: dict[str, list[str]] = {}
    tested: set[str] = set()
    parents = {}
    for unique_id, node in nodes.items():
        if node.test is None:
            parents[unique_id] = () if node.kind is Kind.MACRO else _parents(node, states[unique_id])
            continue
        found = health[unique_id] = _of_a_test(states[unique_id])
        tested.update(node.tested)
        if found.level in ("degraded", "caution"):
            for each in node.tested:
                (failing if found.level == "degraded" else warning).setdefault(each, []).append(node.name)
    upstream, uncompiled = _Upstream(), _uncompiled(nodes, states)
    recent = now - timedelta(days=RECENT_DAYS)
    for each in parents_first(parents):
        since = history_began(each)
        subject = NodeFacts(
            node=nodes[each],
            state=states[each],
            failing=failing.get(each, ()),
            warning=warning.get(each, ()),
            has_tests=each in tested,
            does_not_compile=each in uncompiled,
            recent=recent,
            is_young=since is None or since > recent,
            noticed=noticed.get(each, {}),
            left_waiting=waiting.get(each),
        )
        health[each] = upstream.visit(subject)
    return health


def _parents(node: NodeSummary, state: NodeState) -> tuple[str, ...]:
    """Bad data reaches a model however it names the table."""
    return node.depends_on + state.undeclared_parents


def _of_a_test(state: NodeState) -> Health:
    if verdict := state.verdict:
        return _OF_A_TEST[verdict.status]
    return _ON_FEW_ROWS if state.row_limit else _UNPROCESSED


def _uncompiled(nodes: Mapping[str, NodeSummary], states: Mapping[str, NodeState]) -> set[str]:
    """The ephemeral models whose error stands. They have no result when they work, so their readers' builds tell."""
    ephemeral = {each for each, node in nodes.items() if node.materialized == "ephemeral"}
    failed_at = {each: last.at for each in ephemeral if (last := states[each].verdict) and last.status in FAILED}
    standing: set[str] = set()
    mended: set[str] = set()
    for reader in nodes.keys() - ephemeral if failed_at else ():
        if nodes[reader].kind in BUILT_KINDS:
            built_at = states[reader].built_at
            inlined = reachable([reader], lambda each: ephemeral.intersection(nodes[each].depends_on))
            for each in failed_at.keys() & inlined.keys():
                (mended if built_at and built_at > failed_at[each] else standing).add(each)
    return standing - mended


class _Upstream:
    """What is wrong above each node, as bits: a set for each would take quadratic time after a wide failure."""

    def __init__(self) -> None:
        # Bit 0 says that a run has processed the node, or something above it.
        self._noted: list[NodeSummary] = []
        self._bits_of_rule = [0] * len(RULES)
        self._bits_of_node: dict[str, int] = {}
        self._inherited = cache(self._inherit)

    def visit(self, subject: NodeFacts) -> Health:
        """Parents first."""
        node, state = subject.node, subject.state
        above = 0
        for parent in _parents(node, state):
            above |= self._bits_of_node.get(parent, 0)
        if state.external:
            self._bits_of_node[node.unique_id] = 0
            return Health.because("unknown", "external", f"the project {node.package} builds it")
        ephemeral = node.materialized == "ephemeral"
        rules = _RULES_OF[node.kind]
        if ephemeral:
            rules = [(index, rule) for index, rule in rules if rule.for_ephemeral]
        found = [(index, rule) for index, rule in rules if rule.applies(subject)]
        own = bool(state.last or state.freshness) | self._note(node, found)
        self._bits_of_node[node.unique_id] = above | own
        kind = Kind.EXPOSURE if node.kind in SEMANTIC_KINDS else node.kind
        if kind not in _FINE or (kind is Kind.EXPOSURE and not above & 1):
            return _UNPROCESSED
        if node.kind is Kind.FUNCTION and state.last is None:
            return _UNPROCESSED
        findings = [_own_reason(rule, subject) for _, rule in found]
        if above > 1:
            findings += self._inherited(kind, above)
        if not findings:
            return _EPHEMERAL if ephemeral else _FINE[kind]
        findings.sort(key=lambda finding: LEVELS.index(finding.level))
        words, ids = [each.words for each in findings], [each.id for each in findings]
        causes = dict.fromkeys(cause for each in findings for cause in each.causes)
        return Health(findings[0].level, tuple(words), tuple(ids), tuple(causes))

    def _note(self, node: NodeSummary, found: list[tuple[int, HealthRule]]) -> int:
        bit = 0
        for index, rule in found:
            if rule.downstream:
                if not bit:
                    bit = 2 << len(self._noted)
                    self._noted.append(node)
                self._bits_of_rule[index] |= bit
        return bit

    def _inherit(self, kind: Kind, above: int) -> list[HealthReason]:
        reasons = []
        for rule, of_rule in zip(RULES, self._bits_of_rule, strict=True):
            if kind in rule.downstream and (bits := above & of_rule):
                first = list(islice(self._nodes(bits), _MOST_CAUSES))
                words = f"{rule.reason}: {listed((each.label for each in first), bits.bit_count())}"
                causes = tuple(each.unique_id for each in first)
                reasons.append(HealthReason(rule.downstream[kind], f"upstream_{rule.id}", words, causes))
        return reasons

    def _nodes(self, bits: int) -> Iterator[NodeSummary]:
        while bits:
            lowest = bits & -bits
            yield self._noted[lowest.bit_length() - 2]
            bits ^= lowest


def _own_reason(rule: HealthRule, subject: NodeFacts) -> HealthReason:
    if rule.own is None:
        return subject.noticed[rule.id]
    level, words = rule.own
    if "{" in words:
        failing, warning = (listed(names, len(names)) for names in (subject.failing, subject.warning))
        words = words.format(failing=failing, warning=warning)
    return HealthReason(level, rule.id, words)
