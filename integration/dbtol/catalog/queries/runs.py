"""Runs and their results."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timezone
from typing import Any, Literal, get_args

import msgspec
from sqlalchemy import Connection, select

from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.errors import NotFoundError
from dbtol.catalog.projects.environments import Environment
from dbtol.catalog.queries.dag_runs import TaskTry, invocations_of, is_listed, results_of
from dbtol.catalog.store import tables
from dbtol.catalog.store.daily_totals import of_job
from dbtol.catalog.store.database import Database, batches, fetch, fetch_values, storable
from dbtol.catalog.store.documents import Record, RunSummary, decode_run, read_sql
from dbtol.errors import DbtOlError
from dbtol.model import Kind, Status

LATEST = "latest"
# `tests_failed` finds the runs in which a test or a freshness check failed, whatever their status.
RunFilter = Literal["success", "tests_failed", "failed", "aborted"]
RUN_FILTERS: tuple[RunFilter, ...] = get_args(RunFilter)
_STATUSES = {status.value: status for status in Status}


class ResultRow(Record, frozen=True):
    unique_id: str
    resource_type: Kind
    name: str
    status: Status
    # Seconds from the start of the run.
    start: float
    seconds: float
    message: str | None
    failures: int | None
    rows: int | None
    has_sql: bool
    # On the run's critical path.
    critical: bool
    # In a DAG run that ran the node again later: the id of this result's own invocation.
    own_invocation: str | None = None
    # The same, but only if a retry of its own task did so, and not another task.
    earlier_try: str | None = None


class RunDetail(Record, frozen=True):
    run: RunSummary
    # False once its messages and SQL are forgotten.
    in_full: bool
    # In the order in which they started.
    results: list[ResultRow]
    # The slowest chain of nodes that waited for each other, and its length.
    critical_path: list[str]
    critical_seconds: float
    # While no node ran: dbt started, parsed, ran hooks and wrote its artifacts. None with `critical_only`.
    outside_seconds: float | None
    # The DAG run that it is a part of.
    part_of: str | None = None
    # Of a DAG run: each try of each task, with those that got to no node.
    tries: tuple[TaskTry, ...] = ()


def list_runs(
    database: Database,
    environment: Environment,
    job: str | None = None,
    day: date | None = None,
    limit: int | None = None,
    status: RunFilter | None = None,
) -> list[RunSummary]:
    """Newest first. Days are UTC's."""
    runs = tables.runs
    query = select(runs.c.summary).filter_by(environment_id=environment.id).order_by(runs.c.started_at.desc())
    query = query.where(is_listed(job))
    if job:
        query = query.where(of_job(runs.c.job, job))
    if day:
        query = query.where(runs.c.started_at.between(midnight(day), datetime.combine(day, time.max, timezone.utc)))
    with database.reading() as connection:
        found = map(decode_run, fetch_values(connection, query.limit(None if status else limit)))
    return [each for each in found if status is None or has_status(each, status)][:limit]


def has_status(run: RunSummary, status: str) -> bool:
    return run.has_failed_tests if status == "tests_failed" else run.status == status


def list_jobs(database: Database, environment: Environment) -> list[str]:
    with database.reading() as connection:
        query = select(tables.runs.c.job).filter_by(environment_id=environment.id).where(is_listed())
        return sorted(fetch_values(connection, query.distinct()))


def check_job(database: Database, environment: Environment, job: str | None) -> None:
    """A mistyped job must not look like one that cost nothing."""
    if job and not list_runs(database, environment, job, limit=1):
        jobs = "; ".join(list_jobs(database, environment)[:10])
        raise NotFoundError(f"the catalog has no run of the job {job!r}", hint=f"The jobs are: {jobs or 'none'}.")


def midnight(day: date) -> datetime:
    return datetime.combine(day, time(), timezone.utc)


def describe_run(view: EnvironmentView, invocation_id: str, *, critical_only: bool = False) -> RunDetail:
    """The start of an id is enough, and `latest` is the newest run."""
    table = tables.results
    names = "node_id status start seconds message failures row_count sql_digest".split()
    with view.database.reading() as connection:
        run = _find(connection, view, invocation_id)
        path = msgspec.json.decode(run.critical_path, type=list[str])
        query = results_of(run, tables.runs.c.id, *(table.c[name] for name in names))
        on_path = [query.where(table.c.node_id.in_(batch)) for batch in batches(view.ids.get(each) for each in path)]
        rows = [row for each in (on_path if critical_only else [query]) for row in fetch(connection, each)]
        tries = invocations_of(connection, run)
    results = _result_rows(view, rows, tries, set(path), run.started_at)
    if critical_only:
        results = [each for each in results if each.critical]
    length = sum(result.seconds for result in results if result.critical)
    summary = decode_run(run.summary)
    return RunDetail(
        run=summary,
        in_full=run.in_full,
        results=results,
        critical_path=path,
        critical_seconds=length,
        outside_seconds=None if critical_only else max(summary.seconds - _busy_seconds(results), 0),
        part_of=run.dag_run_id if run.is_part else None,
        tries=tuple(tries.values()) if len(tries) > 1 else (),
    )


def _result_rows(
    view: EnvironmentView, rows: Sequence[Any], invocations: Mapping[int, TaskTry], path: set[str], started_at: datetime
) -> list[ResultRow]:
    last_runs = {row[1]: row[0] for row in rows}
    last_tries = {(invocations[row[0]].task_number, row[1]): row[0] for row in rows}
    results = []
    for run_id, node_id, status, start, seconds, message, failures, count, sql in rows:
        if (node := view.by_id.get(node_id)) is None:
            continue
        part, is_last = invocations[run_id], run_id == last_runs[node_id]
        result = ResultRow(
            unique_id=node.unique_id,
            resource_type=node.kind,
            name=node.label,
            status=_STATUSES[status],
            start=(part.run.started_at - started_at).total_seconds() + start,
            seconds=seconds,
            message=message,
            failures=None if failures is None else int(failures),
            rows=None if count is None else int(count),
            has_sql=sql is not None,
            critical=is_last and node.unique_id in path,
            own_invocation=None if is_last else part.run.invocation_id,
            earlier_try=None if run_id == last_tries[part.task_number, node_id] else part.run.invocation_id,
        )
        results.append(result)
    return sorted(results, key=lambda result: result.start)


def _busy_seconds(results: list[ResultRow]) -> float:
    """While at least one node ran. They are in the order in which they started."""
    busy = until = 0.0
    for result in results:
        if result.resource_type is not Kind.OPERATION and (end := result.start + result.seconds) > until:
            busy, until = busy + end - max(result.start, until), end
    return busy


def run_sql(view: EnvironmentView, invocation_id: str, unique_id: str | None = None) -> dict[str, str]:
    """The SQL of one result, or of all, by unique id. In a DAG run, that of each node's last try."""
    table = tables.results
    with view.database.reading() as connection:
        query = results_of(_find(connection, view, invocation_id), table.c.node_id, table.c.sql_digest)
        rows = fetch(connection, query.where(table.c.node_id == view.ids.get(unique_id, 0)) if unique_id else query)
        found = read_sql(connection, {node_id: digest for node_id, digest in dict(rows).items() if digest})
    return {view.by_id[each].unique_id: sql for each, sql in found.items() if each in view.by_id}


def _find(connection: Connection, view: EnvironmentView, given: str) -> Any:
    runs = tables.runs
    query = select(runs).filter_by(environment_id=view.environment.id).order_by(runs.c.started_at.desc())
    starting = query.where(runs.c.invocation_id.startswith(storable(given), autoescape=True))
    found = fetch(connection, query.where(is_listed()).limit(1) if given == LATEST else starting)
    found = [row for row in found if row.invocation_id == given] or found
    if len(found) > 1:
        raise DbtOlError(f"the ids of {len(found)} runs start with {given!r}", hint="Give more of the id.")
    if not found:
        raise NotFoundError(f"there is no run {given!r} in {view.environment.project} ({view.environment.name})")
    return found[0]
