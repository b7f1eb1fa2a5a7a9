"""Derives the daily totals from the usage rows and the runs, so that their order of arrival cannot matter."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
from functools import cache
from typing import Any

from attrs import frozen
from sqlalchemy import Connection, bindparam, delete, select, update

from dbtol.catalog.cost.savings import update_savings
from dbtol.catalog.store import daily_totals, tables
from dbtol.catalog.store.database import fetch, fetch_values
from dbtol.catalog.store.documents import NEVER_BEGUN, UNFINISHED, NodeSummary, decode_run, decode_summary
from dbtol.model import Invocation, Status
from dbtol.warehouses import UNITS

FROM_VIEWS = [name for name, unit in UNITS.items() if unit.query]
# The warehouse's clock is not dbt's.
_SLACK = timedelta(seconds=30)
# dbt's time for these is in no total.
_UNTIMED = frozenset(status.value for status in (*UNFINISHED, Status.REUSED))


def update_usage_totals(connection: Connection, environment_id: int, days: Iterable[date]) -> None:
    """Ties the queries of these days to runs again, and sums each day that has or had any of them."""
    runs, table, changed = _Runs(connection, environment_id), tables.queries, set(days)
    for day in list(changed):
        moved = []
        for row in _dbt_queries(connection, environment_id, day):
            if (found := runs.day_and_job(row)) != (row.day, row.job):
                moved.append({"query": row.query_id, "node": row.node_id, "day": found[0], "job": found[1]})
                changed.add(found[0])
        if moved:
            same = (table.c.query_id == bindparam("query"), table.c.node_id == bindparam("node"))
            connection.execute(update(table).where(table.c.environment_id == environment_id, *same), moved)
    stored = select(tables.nodes.c.id, tables.nodes.c.summary).filter_by(environment_id=environment_id)
    owners = _owners({node_id: decode_summary(summary) for node_id, summary in fetch(connection, stored)})
    for day in changed:
        _sum_day(connection, environment_id, day, runs, owners)
    update_savings(connection, environment_id, changed)


def tie_queries_to_run(connection: Connection, environment_id: int, invocation: Invocation) -> None:
    """After a run is stored: its queries may have been imported before it."""
    table, end = tables.queries, invocation.ended_at or invocation.started_at
    during = table.c.started_at.between(invocation.started_at - _SLACK, end + _SLACK)
    query = select(table.c.day).filter_by(environment_id=environment_id).where(during, table.c.job.is_not(None))
    if days := fetch_values(connection, query.distinct()):
        update_usage_totals(connection, environment_id, days)


def _dbt_queries(connection: Connection, environment_id: int, day: date) -> Iterable[Any]:
    query = select(tables.queries).filter_by(environment_id=environment_id, day=day)
    return fetch(connection, query.where(tables.queries.c.job.is_not(None)))


@frozen
class _Run:
    id: int
    job: str
    started_at: datetime
    ended_at: datetime


class _Runs:
    """dbt's query comment has no invocation id, so a query belongs to the run that had its node at that time."""

    def __init__(self, connection: Connection, environment_id: int) -> None:
        self._connection, table = connection, tables.runs
        query = select(table.c.id, table.c.summary).filter_by(environment_id=environment_id).where(tables.is_invocation)
        self._runs: list[_Run] = []
        self._by_day_and_job: dict[tuple[date, str], list[_Run]] = defaultdict(list)
        for run_id, summary in fetch(connection, query.order_by(table.c.started_at, table.c.invocation_id)):
            stored = decode_run(summary)
            run = _Run(run_id, stored.job, stored.started_at, stored.started_at + timedelta(seconds=stored.seconds))
            self._runs.append(run)
            self._by_day_and_job[run.started_at.date(), run.job].append(run)
        self._starts = [run.started_at for run in self._runs]
        self._longest = max((run.ended_at - run.started_at for run in self._runs), default=timedelta())
        self.seconds = cache(self._read_seconds)

    def of(self, row: Any) -> list[_Run]:
        """One run or none. A row without a time may be of any run of its day and job."""
        if (at := row.started_at) is None:
            return [run for run in self._by_day_and_job[row.day, row.job] if row.node_id in self.seconds(run.id)]
        for slack in (timedelta(), _SLACK):
            first, last = (bisect_right(self._starts, each) for each in (at - self._longest - _SLACK, at + slack))
            for run in reversed(self._runs[first:last]):
                if at <= run.ended_at + slack and row.node_id in self.seconds(run.id):
                    return [run]
        return []

    def day_and_job(self, row: Any) -> tuple[date, str]:
        if row.started_at is None:
            return row.day, row.job
        if found := self.of(row):
            return found[0].started_at.date(), found[0].job
        return row.started_at.date(), daily_totals.OTHER_JOB

    def _read_seconds(self, run_id: int) -> dict[int, float]:
        """For each node that the run began, the time that it added to the totals."""
        query = select(*tables.results.c["node_id", "status", "seconds"]).filter_by(run_id=run_id)
        rows = fetch(
            self._connection, query.where(tables.results.c.status.not_in([each.value for each in NEVER_BEGUN]))
        )
        return {node_id: 0.0 if status in _UNTIMED else seconds for node_id, status, seconds in rows}


@frozen
class _Owners:
    """The nodes that a node's queries count for."""

    ids: list[int]
    is_test: bool


def _owners(nodes: Mapping[int, NodeSummary]) -> dict[int, _Owners]:
    ids = {node.unique_id: node_id for node_id, node in nodes.items()}
    return {
        node_id: _Owners([ids[each] for each in node.tested if each in ids] or [node_id], is_test=bool(node.test))
        for node_id, node in nodes.items()
    }


def _sum_day(
    connection: Connection, environment_id: int, day: date, runs: _Runs, owners: Mapping[int, _Owners]
) -> None:
    jobs: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(float)))

    def add(job: str, measure: str, node_id: int, amount: float) -> None:
        for owner in (ids := owners[node_id].ids):
            jobs[job][measure][owner] += amount / len(ids)

    timed: set[tuple[_Run, int]] = set()
    for row in _dbt_queries(connection, environment_id, day):
        if row.node_id in owners:
            timed.update((run, row.node_id) for run in runs.of(row))
            add(row.job, daily_totals.QUERY_SECONDS, row.node_id, row.seconds)
            if row.unit:
                measure = daily_totals.usage_measure(row.unit, tests=owners[row.node_id].is_test)
                add(row.job, measure, row.node_id, row.usage)
    # The views are hours late, so dbt's time gives way only in the builds whose queries they have.
    for run, node_id in timed:
        if not owners[node_id].is_test or owners[node_id].ids != [node_id]:
            add(run.job, daily_totals.QUERY_SECONDS, node_id, -runs.seconds(run.id)[node_id])
    usages = [daily_totals.usage_measure(unit, tests=tests) for unit in FROM_VIEWS for tests in (False, True)]
    summed = tables.tallies.c.measure.in_([daily_totals.QUERY_SECONDS, *usages])
    connection.execute(delete(tables.tallies).filter_by(environment_id=environment_id, day=day).where(summed))
    for job, measures in jobs.items():
        daily_totals.add(connection, environment_id, day, job, measures)
