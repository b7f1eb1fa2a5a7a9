"""Daily sums by model, a packed row a measure. Adding up 90 days of 10,000 models takes tens of milliseconds."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date, timedelta

import msgspec
from sqlalchemy import ColumnElement, Connection, Table, func, or_, select, tuple_

from dbtol.catalog.store.database import fetch, fetch_values, storable, upsert
from dbtol.catalog.store.tables import runs, tallies
from dbtol.model.run import RowLimit

# Builds that ran to their end, and the time that they took. A test counts for the node that it tests.
BUILDS = "builds"
BUILD_SECONDS = "build_seconds"
FAILURES = "failures"
FAILED_SECONDS = "failed_seconds"
REUSES = "reuses"
TESTS = "tests"
TEST_FAILURES = "test_failures"
TEST_SECONDS = "test_seconds"
# What the usage views' time adds to dbt's, or takes from it.
QUERY_SECONDS = "query_seconds"
# The job of a query that no kept run accounts for.
OTHER_JOB = "other"


def usage_measure(unit: str, *, tests: bool = False) -> str:
    return f"{'test_' if tests else ''}usage:{unit}"


def saved_measure(unit: str) -> str:
    return f"saved:{unit}"


def units(connection: Connection, environment_id: int) -> set[str]:
    """Those in which there is usage."""
    measures = fetch_values(connection, select(tallies.c.measure).filter_by(environment_id=environment_id).distinct())
    return {measure.partition(":")[2] for measure in measures if ":" in measure}


_MOSTLY = 0.8
_LOOKED_BACK = timedelta(days=7)
_RUN_ALIASES = (runs.alias(), runs.alias())
_decode_ids = msgspec.msgpack.Decoder(list[int]).decode
# An amount is a float. The int 0 stands where there is none, and stays an int when such places are added up.
_decode_amounts = msgspec.msgpack.Decoder(list[float | int]).decode


class DailyTotals:
    def __init__(self, day: date, job: str, node_ids: bytes, amounts: bytes) -> None:
        self.day = day
        self.job = job
        self.packed_ids = node_ids
        self._amounts = amounts

    # Unpacked on each use: keeping 90 days of them takes longer than adding them up.
    @property
    def amounts(self) -> list[float]:
        return _decode_amounts(self._amounts)

    @property
    def node_ids(self) -> list[int]:
        """In rising order."""
        return _decode_ids(self.packed_ids)

    def by_node(self) -> dict[int, float]:
        return _present(zip(self.node_ids, self.amounts, strict=True))

    def of(self, node_id: int) -> float | None:
        index = bisect_left(node_ids := self.node_ids, node_id)
        amount = self.amounts[index] if node_ids[index : index + 1] == [node_id] else 0
        return amount if isinstance(amount, float) else None


def _present(amounts: Iterable[tuple[int, float]]) -> dict[int, float]:
    return {node_id: amount for node_id, amount in amounts if isinstance(amount, float)}


def _packed(by_node: Mapping[int, float], last_ids: Iterable[int]) -> dict[str, object]:
    # With its few gaps filled, a row has the same ids as on the job's last day, which `totals` adds twice as fast.
    filled = by_node.keys() | last_ids
    node_ids = sorted(filled if len(by_node) > _MOSTLY * len(filled) else by_node)
    amounts, pack = [by_node.get(each, 0) for each in node_ids], msgspec.msgpack.encode
    return {"total": sum(amounts), "node_ids": pack(node_ids), "amounts": pack(amounts)}


def of_job(column: ColumnElement[str], job: str) -> ColumnElement[bool]:
    """A job's name stands for all of its commands and selections, and a DAG's for the jobs of its tasks."""
    part, dag_run = _RUN_ALIASES
    dag_runs = select(dag_run.c.environment_id, dag_run.c.dag_run_id).where(
        dag_run.c.job == storable(job), dag_run.c.invocation_id == dag_run.c.dag_run_id
    )
    of_tasks = select(part.c.job).where(tuple_(part.c.environment_id, part.c.dag_run_id).in_(dag_runs))
    return or_(is_named(column, job), column.in_(of_tasks))


def is_named(column: ColumnElement[str], job: str) -> ColumnElement[bool]:
    job = storable(job)
    return or_(column == job, column.startswith(f"{job} (", autoescape=True))


def is_on_all_rows(table: Table, job: str | None) -> ColumnElement[bool]:
    """Leaves out the runs, or their totals, that had `--empty` or `--sample`, unless `job` is theirs."""
    unlimited = table.c.row_limit.is_(None)
    return or_(unlimited, table.c.job == storable(job)) if job else unlimited


def read(
    connection: Connection,
    environment_id: int,
    measure: str,
    since: date,
    job: str | None = None,
    until: date = date.max,
    *,
    on_all_rows: bool = False,
) -> list[DailyTotals]:
    query = select(*tallies.c["day", "job", "node_ids", "amounts"]).where(tallies.c.day <= until)
    query = query.where(*_of(environment_id, measure, since, job, on_all_rows))
    return [DailyTotals(*row) for row in fetch(connection, query)]


def daily(
    connection: Connection,
    environment_id: int,
    measure: str,
    since: date,
    job: str | None,
    node_id: int | None = None,
    *,
    on_all_rows: bool = False,
) -> dict[tuple[date, str], float]:
    """By day and job: one node's amount, or the total of all."""
    if node_id is None:
        query = select(*tallies.c["day", "job", "total"]).where(*_of(environment_id, measure, since, job, on_all_rows))
        return {(day, name): total for day, name, total in fetch(connection, query)}
    rows = read(connection, environment_id, measure, since, job, on_all_rows=on_all_rows)
    return {(row.day, row.job): amount for row in rows if (amount := row.of(node_id)) is not None}


def _of(
    environment_id: int, measure: str, since: date, job: str | None, on_all_rows: bool
) -> list[ColumnElement[bool]]:
    conditions = [tallies.c.environment_id == environment_id, tallies.c.measure == measure, tallies.c.day >= since]
    if job:
        conditions.append(of_job(tallies.c.job, job))
    if on_all_rows:
        conditions.append(is_on_all_rows(tallies, job))
    return conditions


def _by_ids(rows: Iterable[DailyTotals]) -> list[tuple[list[int], list[DailyTotals]]]:
    """A job builds the same models on most days, and such rows can be read column by column."""
    alike = defaultdict(list)
    for row in rows:
        alike[row.packed_ids].append(row)
    return [(group[0].node_ids, group) for group in alike.values()]


def nodes_in(rows: Iterable[DailyTotals]) -> set[int]:
    """The keys of `totals`. A few days mostly show them all."""
    found: set[int] = set()
    for node_ids, group in _by_ids(rows):
        unseen = [place for place, each in enumerate(node_ids) if each not in found]
        while unseen and group:
            amounts = group.pop().amounts
            found.update(node_ids[place] for place in unseen if isinstance(amounts[place], float))
            unseen = [place for place in unseen if node_ids[place] not in found]
    return found


def totals(rows: Iterable[DailyTotals]) -> dict[int, float]:
    groups = _by_ids(rows)
    # A list takes additions twice as quickly as a dict.
    summed: list[float] = [0] * (max((node_ids[-1] for node_ids, _ in groups), default=0) + 1)
    for node_ids, group in groups:
        amounts = map(sum, zip(*(row.amounts for row in group), strict=True)) if group[1:] else group[0].amounts
        for node_id, amount in zip(node_ids, amounts, strict=True):
            summed[node_id] += amount
    first = min((node_ids[0] for node_ids, _ in groups), default=0)
    return _present(enumerate(summed[first:], first))


def add(
    connection: Connection,
    environment_id: int,
    day: date,
    job: str,
    measures: Mapping[str, Mapping[int, float]],
    row_limit: RowLimit | None = None,
) -> None:
    key = {"environment_id": environment_id, "day": day, "job": job}
    query = select(tallies.c.measure, tallies.c.node_ids, tallies.c.amounts).filter_by(**key)
    stored = {measure: DailyTotals(day, job, *blobs) for measure, *blobs in fetch(connection, query)}
    of_job_before = (
        tallies.c.environment_id == environment_id,
        tallies.c.measure.in_(measures),
        tallies.c.job == job,
        tallies.c.day.between(day - _LOOKED_BACK, day - timedelta(days=1)),
    )
    last_day = connection.scalar(select(func.max(tallies.c.day)).where(*of_job_before))
    query = select(tallies.c.measure, tallies.c.node_ids).where(*of_job_before, tallies.c.day == last_day)
    last_ids = {name: _decode_ids(ids) for name, ids in fetch(connection, query)}
    rows = []
    for measure, amounts in measures.items():
        summed = stored[measure].by_node() if measure in stored else {}
        for node_id, amount in amounts.items():
            summed[node_id] = summed.get(node_id, 0.0) + amount
        rows.append(key | {"measure": measure, "row_limit": row_limit} | _packed(summed, last_ids.get(measure, ())))
    upsert(connection, tallies, rows)
