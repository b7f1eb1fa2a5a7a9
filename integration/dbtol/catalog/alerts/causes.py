"""The root causes in an environment, as incidents name them. To add a sort, add a function to `_FINDERS`."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from dbtol.catalog.alerts.records import Cause, IncidentKind
from dbtol.catalog.anomalies.queries import node_findings
from dbtol.catalog.anomalies.silence import OverdueJob
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.queries.overview import faults, widest_first
from dbtol.catalog.store.documents import NodeSummary
from dbtol.model import FreshnessResult, Status

_HEADLINES = {
    "volume": "{} has an unusual number of rows",
    "schema": "the columns of {} changed",
    "duration": "{} was slow to build",
    "values": "{} has unusual values",
}


def node_causes(view: EnvironmentView) -> list[Cause]:
    """The gravest first, since a message describes only a few."""
    return [cause for find in _FINDERS for cause in find(view)]


def subjects(view: EnvironmentView, cause: Cause) -> list[str]:
    """The nodes whose data is in doubt."""
    if cause.unique_id and cause.unique_id in view.nodes:
        return view.at_fault(cause.unique_id)
    return [each for each in cause.nodes if each in view.nodes]


def involved(view: EnvironmentView, cause: Cause) -> list[str]:
    """Its subjects, and first the test if it is one."""
    own = [cause.unique_id] if cause.unique_id and cause.unique_id in view.nodes else []
    return list(dict.fromkeys([*own, *subjects(view, cause)]))


def owners_of(view: EnvironmentView, cause: Cause) -> list[str]:
    return list(dict.fromkeys(owner for each in involved(view, cause) for owner in view.nodes[each].owners))


def warning_key(unique_id: str) -> str:
    return f"warning {unique_id}"


def result_cause(
    node: NodeSummary, at: datetime, detail: str | None, run: str | None, *, warns: bool, of_freshness: bool = False
) -> Cause:
    """Of a build, a test or a freshness check that failed or warned. `run` is an invocation's id."""
    kind: IncidentKind
    if of_freshness:
        kind, reason = "freshness", "freshness_error"
        headline = f"the freshness check of {node.label} {'warns' if warns else 'fails'}"
    elif node.test:
        kind, reason, headline = "test", "test_failed", f"the test {node.label} {'warns' if warns else 'fails'}"
    else:
        kind, reason, headline = "build", "build_failed", f"{node.label} failed to build"
    return Cause(
        key=warning_key(node.unique_id) if warns else f"{reason} {node.unique_id}",
        kind="warning" if warns else kind,
        name=node.label,
        headline=headline,
        at=at,
        detail=detail,
        unique_id=node.unique_id,
        invocation_id=run,
        column=node.test.column if node.test else None,
    )


def silence_cause(view: EnvironmentView, job: OverdueJob) -> Cause:
    return Cause(
        key=f"silence {job.job}",
        kind="silence",
        name=job.job,
        headline=f"the job {job.job} is overdue",
        at=job.overdue_at,
        detail=job.words,
        nodes=tuple(view.by_id[each].unique_id for each in job.node_ids if each in view.by_id),
    )


def _fault_causes(view: EnvironmentView) -> Iterator[Cause]:
    """Those with most below them come first."""
    for unique_id in widest_first(view, list(faults(view))):
        node, state, reasons = view.nodes[unique_id], view.states[unique_id], view.health[unique_id].reason_ids
        # The project that builds it has the incident.
        if state.external:
            continue
        if (verdict := state.verdict) and (node.test or "build_failed" in reasons):
            yield result_cause(node, verdict.at, verdict.message, verdict.invocation_id, warns=False)
        if state.freshness and "freshness_error" in reasons:
            yield _freshness_cause(node, state.freshness)


def _warning_causes(view: EnvironmentView) -> Iterator[Cause]:
    for unique_id, node in view.nodes.items():
        state = view.states[unique_id]
        if state.freshness and not state.external and "freshness_warning" in view.health[unique_id].reason_ids:
            yield _freshness_cause(node, state.freshness)
        elif node.test and (verdict := state.verdict) and verdict.status is Status.WARN:
            yield result_cause(node, verdict.at, verdict.message, verdict.invocation_id, warns=True)


def _freshness_cause(node: NodeSummary, check: FreshnessResult) -> Cause:
    if check.query_failed or check.max_loaded_at is None:
        detail = check.message
    elif check.max_loaded_at.year == 1:  # As dbt gives it for a table without rows.
        detail = "it has no row with a load time"
    else:
        detail = f"its newest row is from {check.max_loaded_at:%Y-%m-%d %H:%M} UTC"
    cause = result_cause(node, check.checked_at, detail, None, warns=check.status == "warn", of_freshness=True)
    if check.query_failed:
        return replace(cause, headline=f"the freshness check of {node.label} gave an error")
    how = "late" if check.status == "warn" else "stale"
    return replace(cause, headline=f"the {node.kind.value} {node.label} is {how}")


def _anomaly_causes(view: EnvironmentView) -> Iterator[Cause]:
    for each in node_findings(view):
        kind = each.reason_id
        # Each change of columns is news of its own.
        occasion = f" {each.since.isoformat()}" if kind == "schema" else ""
        column = f".{each.column}" if each.column else ""
        yield Cause(
            key=f"{kind} {each.unique_id}{column}{occasion}",
            kind=kind,
            name=each.name + column,
            headline=_HEADLINES[kind].format(each.name + column),
            at=each.since,
            detail=each.reason,
            unique_id=each.unique_id,
            column=each.column,
            usual_at=each.usual_at,
        )


_FINDERS = (_fault_causes, _anomaly_causes, _warning_causes)
