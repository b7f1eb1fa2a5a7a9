"""A DAG run's results are those of its invocations."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, and_, or_, select

from dbtol.catalog.ingest.task_tries import tries_of_each_task
from dbtol.catalog.store import tables
from dbtol.catalog.store.daily_totals import is_named
from dbtol.catalog.store.database import fetch
from dbtol.catalog.store.documents import Record, RunSummary, decode_run


class TaskTry(Record, frozen=True):
    """One invocation of a run."""

    run: RunSummary
    # The same for every try of one task. Both count from 1.
    task_number: int
    try_number: int
    # No retry followed it.
    is_last: bool


def is_listed(job: str | None = None) -> ColumnElement[bool]:
    """A DAG run stands for its invocations, unless `job` names theirs."""
    runs = tables.runs
    return or_(~runs.c.is_part, is_named(runs.c.job, job)) if job else ~runs.c.is_part


def results_of(run: Any, *columns: ColumnElement[Any]) -> Select[Any]:
    """Of a row of runs, in the order in which their invocations started."""
    runs = tables.runs
    return select(*columns).select_from(tables.results.join(runs)).where(_is_of(run)).order_by(runs.c.started_at)


def invocations_of(connection: Connection, run: Any) -> dict[int, TaskTry]:
    """By the ids of their rows."""
    query = select(*tables.runs.c["id", "invocation_id", "summary"]).where(_is_of(run), tables.is_invocation)
    rows = fetch(connection, query.order_by(tables.runs.c.started_at))
    row_ids = {row.invocation_id: row.id for row in rows}
    return {
        row_ids[each.invocation_id]: TaskTry(each, task_number, try_number, is_last=each is tries[-1])
        for task_number, tries in enumerate(tries_of_each_task(decode_run(row.summary) for row in rows), 1)
        for try_number, each in enumerate(tries, 1)
    }


def _is_of(run: Any) -> ColumnElement[bool]:
    runs = tables.runs
    if run.invocation_id == run.dag_run_id:
        return and_(runs.c.environment_id == run.environment_id, runs.c.dag_run_id == run.dag_run_id)
    return and_(runs.c.id == run.id)
