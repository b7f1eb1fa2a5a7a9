"""An environment at a glance."""

from collections import Counter, defaultdict
from functools import cache, partial, reduce
from operator import or_

from dbtol.catalog.anomalies.queries import Finding, findings
from dbtol.catalog.applied_nodes import AppliedNodes
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.health.rules import LEVELS, HealthLevel
from dbtol.catalog.projects.environments import Environment
from dbtol.catalog.queries.graphs import ImpactSummary, impact
from dbtol.catalog.queries.resource_lists import ResourceEntry, entries, in_order, latest_changes
from dbtol.catalog.queries.runs import list_runs
from dbtol.catalog.queries.unfinished_runs import UnfinishedRun, unfinished_runs
from dbtol.catalog.store.documents import Record, RunSummary
from dbtol.lineage.impact.reach import nodes_after
from dbtol.model import Kind
from dbtol.model.graph_walks import parents_first, reachable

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
    runs: list[RunSummary]
    changes: list[ResourceEntry]


def faults(view: EnvironmentView) -> dict[str, Fault]:
    """Every root cause, by unique id. Unlike the overview, it walks no graph."""
    found = {}
    for unique_id, node in view.nodes.items():
        health, state = view.health[unique_id], view.states[unique_id]
        if health.level != "degraded":
            continue
        if "freshness_error" in health.reason_ids and state.freshness:
            found[unique_id] = Fault("freshness_error", state.freshness.message)
        elif state.verdict and (node.test or "build_failed" in health.reason_ids):
            found[unique_id] = Fault("test_failed" if node.test else "build_failed", state.verdict.message)
    return found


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
    after = partial(nodes_after, view.node_graph)
    children = {each: after(each) for each in reachable(starts, after)}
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
        broken_count=len(causes),
        broken=broken,
        impact=impact(view, *causes),
        unfinished_runs=unfinished_runs(view),
        unusual_count=len(unusual),
        unusual=unusual[:_SHOWN],
        runs=list_runs(view.database, view.environment, limit=_SHOWN),
        changes=latest_changes(view, _SHOWN),
    )
