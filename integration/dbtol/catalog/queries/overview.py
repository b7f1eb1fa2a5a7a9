"""An environment at a glance."""

from collections import Counter, defaultdict
from functools import cache, reduce
from operator import or_

from dbtol.catalog.anomalies.queries import Finding, findings, still_learning
from dbtol.catalog.answer_cache import per_view
from dbtol.catalog.applied_nodes import AppliedNodes
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.health.rules import LEVELS, HealthLevel
from dbtol.catalog.projects.environments import Environment
from dbtol.catalog.queries.graphs import ImpactSummary, impact
from dbtol.catalog.queries.reason_counts import ReasonCount, reason_counts
from dbtol.catalog.queries.resource_lists import ResourceEntry, entries, in_order, latest_changes
from dbtol.catalog.queries.runs import list_runs
from dbtol.catalog.queries.unfinished_runs import UnfinishedRun, unfinished_runs
from dbtol.catalog.store.documents import Record, RunSummary
from dbtol.model import Kind
from dbtol.model.graph_walks import parents_first, reachable
from dbtol.model.project import TABLE_KINDS

_SHOWN = 10


class Fault(Record, frozen=True):
    """What is wrong with a node itself."""

    # `build_failed`, `test_failed` or `freshness_error`.
    reason_id: str
    message: str | None


class RootCause(Record, frozen=True):
    """A cause: a failed build, a failing test or a freshness error. Its entry has a `home` in another project."""

    entry: ResourceEntry
    reason_id: str
    message: str | None
    impact: ImpactSummary


class Overview(Record, frozen=True):
    environment: Environment
    # For each type that has resources.
    health: dict[Kind, dict[HealthLevel, int]]
    reasons: list[ReasonCount]
    broken_count: int
    # Those with the most downstream.
    broken: list[RootCause]
    # Of all of them together.
    impact: ImpactSummary
    # While there is one, something is broken even if no node is.
    unfinished_runs: list[UnfinishedRun]
    # What went wrong without an error: row counts, columns, build times and overdue jobs.
    unusual_count: int
    unusual: list[Finding]
    # How many tables have too short a history for their row counts to be judged fully.
    learning_count: int
    runs: list[RunSummary]
    changes: list[ResourceEntry]


class Tenant(Record, frozen=True):
    """Another environment of the same target."""

    name: str
    # Its root causes, and its runs that failed as a whole.
    broken_count: int


def faults(view: EnvironmentView) -> dict[str, Fault]:
    """Every root cause, by unique id. Unlike the overview, it walks no graph."""
    found = {}
    for unique_id, node in view.nodes.items():
        health, state = view.health[unique_id], view.states[unique_id]
        if health.level != "degraded":
            continue
        if state.verdict and (node.test or "build_failed" in health.reason_ids):
            found[unique_id] = Fault("test_failed" if node.test else "build_failed", state.verdict.message)
        elif "freshness_error" in health.reason_ids and state.freshness:
            found[unique_id] = Fault("freshness_error", state.freshness.message)
    return found


def other_tenants(view: EnvironmentView) -> list[Tenant]:
    """The most broken first. They change apart from the view, so they are no part of its overview."""
    found = [Tenant(each.environment.name, _broken_count(each)) for each in view.siblings()]
    return sorted(found, key=lambda each: -each.broken_count)


@per_view
def _broken_count(view: EnvironmentView) -> int:
    return len(faults(view)) + sum(each.run.was_cut_short for each in unfinished_runs(view))


def _upstream_faults(view: EnvironmentView) -> dict[str, Fault]:
    """The root causes in other projects that feed this one, by their ids in `view.linked`."""
    if view.with_upstream is None:
        return {}
    linked, faults_in = view.linked, cache(faults)
    above = reachable((each for each in view.nodes if view.states[each].external), linked.parents)
    found = {}
    for unique_id in linked.nodes:
        home, there = view.home_of(unique_id)
        fault = None if home is view else faults_in(home).get(there)
        if fault and any(each in above for each in linked.at_fault(unique_id)):
            found[unique_id] = fault
    return found


def widest_first(view: AppliedNodes, causes: list[str]) -> list[str]:
    """By the models downstream, then the exposures. They are bits: a walk from each cause would take quadratic time."""
    starts = [node for each in causes for node in view.at_fault(each)]
    children = {each: view.after(each) for each in reachable(starts, view.after)}
    bits = {each: 1 << index for index, each in enumerate(children)}
    kinds = [sum(bits[each] for each in bits if Kind.of(each) is kind) for kind in (Kind.MODEL, Kind.EXPOSURE)]
    below: dict[str, int] = {}
    for unique_id in parents_first(children):
        below[unique_id] = reduce(or_, (bits[each] | below.get(each, 0) for each in children[unique_id]), 0)

    def rank(cause: str) -> list[int]:
        reached = reduce(or_, (below[each] for each in view.at_fault(cause)), 0)
        return [-(reached & of_kind).bit_count() for of_kind in kinds]

    return sorted(causes, key=rank)


def overview(view: EnvironmentView) -> Overview:
    counts: dict[Kind, Counter[HealthLevel]] = defaultdict(Counter)
    for unique_id, node in view.nodes.items():
        counts[node.kind][view.health[unique_id].level] += 1
    causes = faults(view) | _upstream_faults(view)
    widest = widest_first(view.linked, in_order(view.linked, causes))[:_SHOWN]
    broken = [
        RootCause(
            entry=entry,
            reason_id=causes[unique_id].reason_id,
            message=causes[unique_id].message,
            impact=impact(view, unique_id),
        )
        for unique_id, entry in zip(widest, entries(view, widest), strict=True)
    ]
    unusual = findings(view)
    return Overview(
        environment=view.environment,
        health={kind: {level: counts[kind][level] for level in LEVELS} for kind in Kind if kind in counts},
        reasons=reason_counts(view),
        broken_count=len(causes),
        broken=broken,
        impact=impact(view, *causes),
        unfinished_runs=unfinished_runs(view),
        unusual_count=len(unusual),
        unusual=unusual[:_SHOWN],
        learning_count=len(still_learning(view, (each for each, n in view.nodes.items() if n.kind in TABLE_KINDS))),
        runs=list_runs(view.database, view.environment, limit=_SHOWN),
        changes=latest_changes(view, _SHOWN),
    )
