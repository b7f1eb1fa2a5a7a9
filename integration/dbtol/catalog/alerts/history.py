"""What the stored runs say of a cause, and the failures that came and went before anyone looked."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from datetime import datetime, timedelta
from functools import cache

from sqlalchemy import ColumnElement, Connection, select

from dbtol.catalog.alerts.causes import result_cause
from dbtol.catalog.alerts.records import Cause
from dbtol.catalog.alerts.run_causes import PROJECT_ERROR, parsed_again_at, run_cause
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.projects.environments import now
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import batches, fetch, fetch_values
from dbtol.catalog.store.documents import FAILED, UNFINISHED, NodeSummary, Record, RunSummary, decode_run
from dbtol.model import Kind, Status

# A result's time is stored as seconds into its run, so it may differ a little from its cause's.
ROUNDING = timedelta(milliseconds=1)


class PastResult(Record, frozen=True):
    run: RunSummary
    at: datetime
    status: Status
    message: str | None
    sql_digest: str | None = None

    @property
    def of_freshness(self) -> bool:
        return self.run.command == "freshness"


class PastFailure(Record, frozen=True):
    cause: Cause
    ended_at: datetime


def node_results(
    connection: Connection, node_ids: Iterable[int], *conditions: ColumnElement[bool]
) -> dict[int, list[PastResult]]:
    """Those that say whether the node works, oldest first."""
    runs, results = tables.runs, tables.results
    query = select(results, runs.c.summary).join_from(results, runs).where(*conditions).order_by(runs.c.started_at)
    found, run_of = defaultdict(list), cache(decode_run)
    for batch in batches(node_ids):
        for row in fetch(connection, query.where(results.c.node_id.in_(batch))):
            status, run = Status(row.status), run_of(row.summary)
            if status in FAILED or not (status in UNFINISHED or run.row_limit):
                at = run.started_at + timedelta(seconds=row.start + row.seconds)
                found[row.node_id].append(PastResult(run, at, status, row.message, row.sql_digest))
    return found


def results_of(connection: Connection, view: EnvironmentView, cause: Cause) -> list[PastResult]:
    """Of its node, or else the runs of its job, oldest first."""
    if cause.kind not in ("run", "silence"):
        node_id = view.ids.get(cause.unique_id or "", 0)
        is_test = node_id in view.by_id and view.by_id[node_id].test
        of_freshness = cause.kind == "freshness" or (cause.kind == "warning" and not is_test)
        return [each for each in node_results(connection, [node_id])[node_id] if each.of_freshness == of_freshness]
    found = []
    of_any_job = cause.key.startswith(PROJECT_ERROR)
    for run in _runs(connection, view, tables.is_invocation if of_any_job else tables.runs.c.job == cause.name):
        own = run_cause(view, run)
        if not (of_any_job and own and own.key != cause.key):
            status = Status.ERROR if own else Status.SUCCESS
            found.append(PastResult(run, run.started_at, status, run.error))
    return found


def last_pass(cause: Cause, results: Iterable[PastResult]) -> PastResult | None:
    bad = FAILED | {Status.WARN} if cause.kind == "warning" else FAILED
    passes = [each for each in results if each.at < (cause.usual_at or cause.at) - ROUNDING and each.status not in bad]
    return passes[-1] if passes else None


def past_failures(
    connection: Connection, view: EnvironmentView, lasting: Container[str], *, with_warnings: bool
) -> list[PastFailure]:
    """Those in the runs that are not tracked yet, which a later run has put right. `lasting` has keys of causes."""
    new_runs = _runs(connection, view, tables.is_invocation, ~tables.runs.c.is_tracked)
    found = list(_past_run_failures(connection, view, new_runs, lasting))
    for bad in (FAILED, {Status.WARN}) if with_warnings else (FAILED,):
        found += _past_node_failures(connection, view, new_runs, bad)
    return sorted(found, key=lambda each: each.cause.at)


def _runs(connection: Connection, view: EnvironmentView, *conditions: ColumnElement[bool]) -> list[RunSummary]:
    query = select(tables.runs.c.summary).filter_by(environment_id=view.environment.id).where(*conditions)
    return list(map(decode_run, fetch_values(connection, query.order_by(tables.runs.c.started_at))))


def _past_run_failures(
    connection: Connection, view: EnvironmentView, new_runs: list[RunSummary], lasting: Container[str]
) -> Iterator[PastFailure]:
    ends: dict[str, datetime] = {}
    for run in new_runs:
        if (cause := run_cause(view, run)) is None or (cause.key in ends and cause.at < ends[cause.key]):
            continue
        if cause.key.startswith(PROJECT_ERROR):
            ended_at = parsed_again_at(connection, view, cause.at)
        else:
            later = _runs(connection, view, tables.runs.c.job == run.job, tables.runs.c.started_at > cause.at)
            ended_at = next((each.started_at for each in later if not each.was_cut_short), None)
        # Otherwise other jobs have done its work.
        ends[cause.key] = ended_at or now()
        if ended_at or cause.key not in lasting:
            yield PastFailure(cause, ends[cause.key])


def _past_node_failures(
    connection: Connection, view: EnvironmentView, new_runs: list[RunSummary], bad: Collection[Status]
) -> Iterator[PastFailure]:
    runs, results = tables.runs, tables.results
    troubled = [
        run for run in new_runs if any(each.failed or each.warned for each in (run.models, run.tests, run.sources))
    ]
    query = select(results.c.node_id).join(runs).where(runs.c.environment_id == view.environment.id)
    query = query.where(results.c.status.in_([each.value for each in bad]))
    node_ids = {
        node_id
        for batch in batches(run.invocation_id for run in troubled)
        for node_id in fetch_values(connection, query.where(runs.c.invocation_id.in_(batch)))
        if node_id in view.by_id
    }
    if not node_ids:
        return
    new = {run.invocation_id for run in troubled}
    for node_id, history in node_results(connection, node_ids, runs.c.started_at >= troubled[0].started_at).items():
        # A model may have builds and freshness checks, and neither puts the other right.
        firsts: dict[bool, PastResult] = {}
        for result in history:
            if result.status in bad and result.run.invocation_id in new:
                firsts.setdefault(result.of_freshness, result)
            elif result.status not in {*bad, *FAILED}:
                first = firsts.pop(result.of_freshness, None)
                if first and (cause := _cause_of(view.by_id[node_id], first)):
                    yield PastFailure(cause, result.at)


def _cause_of(node: NodeSummary, result: PastResult) -> Cause | None:
    """A hook's failure is its run's, and only a check warns."""
    warns, of_freshness = result.status is Status.WARN, result.of_freshness
    if node.kind is Kind.OPERATION or (warns and not (node.test or of_freshness)):
        return None
    run = result.run.invocation_id
    return result_cause(node, result.at, result.message, run, warns=warns, of_freshness=of_freshness)
