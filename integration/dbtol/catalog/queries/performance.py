"""How often, how long and how reliably models are built. Runs with `--empty` or `--sample` say nothing of that."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta
from statistics import fmean, median
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.health.rules import pass_rate
from dbtol.catalog.projects.environments import now
from dbtol.catalog.queries.runs import check_job, midnight
from dbtol.catalog.store import daily_totals, tables
from dbtol.catalog.store.database import batches, fetch
from dbtol.catalog.store.documents import FAILED, NodeSummary, Record
from dbtol.errors import DbtOlError
from dbtol.model import Status
from dbtol.model.project import BUILT_KINDS, TABLE_KINDS

DEFAULT_DAYS = 14
MAX_DAYS = 90
# A model is markedly slower if its last build passes its earlier average by both margins.
_SLOWER_RATIO = 1.5
_SLOWER_SECONDS = 1.0
_EARLIER_BUILDS = 2


class RankedModel(Record, frozen=True):
    unique_id: str
    name: str
    # Failed ones too.
    builds: int
    failures: int
    reuses: int
    # Of the builds that succeeded.
    average_seconds: float | None
    total_seconds: float
    tests: int
    test_failures: int


class SlowerModel(Record, frozen=True):
    unique_id: str
    name: str
    last_seconds: float
    earlier_seconds: float
    ratio: float


class DayTotal(Record, frozen=True):
    day: date
    job: str
    builds: int
    failures: int
    reuses: int
    seconds: float
    tests: int
    test_failures: int


class Performance(Record, frozen=True):
    since: date
    most_executed: list[RankedModel]
    longest: list[RankedModel]
    most_failing: list[RankedModel]
    most_failing_tests: list[RankedModel]
    slower: list[SlowerModel]
    days: list[DayTotal]


class Build(Record, frozen=True):
    invocation_id: str
    job: str
    started_at: datetime
    status: Status
    seconds: float
    rows: int | None


class ModelDay(Record, frozen=True):
    day: date
    builds: int
    failures: int
    reuses: int
    average_seconds: float | None
    test_pass_rate: float | None
    # The invocation ids of the runs that built or tested it.
    runs: list[str]


class ModelPerformance(Record, frozen=True):
    unique_id: str
    name: str
    since: date
    average_seconds: float | None
    # The median of the later half of its builds over that of the earlier half: 1.2 is 20% slower.
    trend: float | None
    test_pass_rate: float | None
    days: list[ModelDay]
    builds: list[Build]


def first_day(days: int) -> date:
    """Today, in UTC, is the last of the days."""
    if not 1 <= days <= MAX_DAYS:
        raise DbtOlError(f"the number of days must be from 1 to {MAX_DAYS}, not {days}")
    return now().date() - timedelta(days=days - 1)


def find_measured(view: EnvironmentView, name: str) -> NodeSummary:
    """Also a table that has left the project, since rankings and costs still list it."""
    removed = (
        node
        for node in view.by_id.values()
        if node.kind in TABLE_KINDS and name in (node.unique_id, node.label) and not view.states[node.unique_id].defined
    )
    return view.lookup(name) or next(removed, None) or view.find(name)


_MEASURES = (
    daily_totals.BUILDS,
    daily_totals.FAILURES,
    daily_totals.REUSES,
    daily_totals.BUILD_SECONDS,
    daily_totals.FAILED_SECONDS,
    daily_totals.TESTS,
    daily_totals.TEST_FAILURES,
)


def performance(
    view: EnvironmentView, days: int = DEFAULT_DAYS, job: str | None = None, limit: int = 10
) -> Performance:
    since, environment_id = first_day(days), view.environment.id
    check_job(view.database, view.environment, job)
    with view.database.reading() as connection:
        rows = (daily_totals.read(connection, environment_id, each, since, job, on_all_rows=True) for each in _MEASURES)
        builds, failures, reuses, seconds, failed_seconds, tests, test_failures = map(daily_totals.totals, rows)
        daily = [
            daily_totals.daily(connection, environment_id, each, since, job, on_all_rows=True) for each in _MEASURES
        ]
        slower = _slower(connection, view, since, job, builds, seconds)

    def ranked(node_id: int) -> RankedModel:
        node, done, failed = view.by_id[node_id], builds.get(node_id, 0), failures.get(node_id, 0)
        return RankedModel(
            unique_id=node.unique_id,
            name=node.label,
            builds=int(done + failed),
            failures=int(failed),
            reuses=int(reuses.get(node_id, 0)),
            average_seconds=seconds[node_id] / done if done else None,
            total_seconds=seconds.get(node_id, 0) + failed_seconds.get(node_id, 0),
            tests=int(tests.get(node_id, 0)),
            test_failures=int(test_failures.get(node_id, 0)),
        )

    def top(among: Mapping[int, float], key: Callable[[int], Any]) -> list[RankedModel]:
        known = (each for each in among if each in view.by_id)
        return list(map(ranked, heapq.nlargest(limit, known, key=key)))

    return Performance(
        since=since,
        most_executed=top(
            builds | failures, lambda each: (builds.get(each, 0) + failures.get(each, 0), seconds.get(each, 0))
        ),
        longest=top(builds, lambda each: seconds[each] / builds[each]),
        most_failing=top(failures, lambda each: (failures[each], -builds.get(each, 0))),
        most_failing_tests=top(test_failures, lambda each: (test_failures[each], -tests[each])),
        slower=slower[:limit],
        days=_day_totals(daily),
    )


def _day_totals(sums: Sequence[Mapping[tuple[date, str], float]]) -> list[DayTotal]:
    def total(key: tuple[date, str]) -> DayTotal:
        builds, failures, reuses, seconds, failed_seconds, tests, test_failures = (each.get(key, 0) for each in sums)
        return DayTotal(
            day=key[0],
            job=key[1],
            builds=int(builds + failures),
            failures=int(failures),
            reuses=int(reuses),
            seconds=seconds + failed_seconds,
            tests=int(tests),
            test_failures=int(test_failures),
        )

    return list(map(total, sorted(set().union(*sums))))


def _slower(
    connection: Connection,
    view: EnvironmentView,
    since: date,
    job: str | None,
    builds: Mapping[int, float],
    seconds: Mapping[int, float],
) -> list[SlowerModel]:
    often = {each for each, count in builds.items() if count > _EARLIER_BUILDS and each in view.by_id}
    found = []
    for node_id, last in _last_build_seconds(connection, view, since, job, often).items():
        node, earlier = view.by_id[node_id], max((seconds[node_id] - last) / (builds[node_id] - 1), 0.001)
        if last >= max(earlier * _SLOWER_RATIO, earlier + _SLOWER_SECONDS):
            found.append(SlowerModel(node.unique_id, node.label, last, earlier, last / earlier))
    return sorted(found, key=lambda each: each.earlier_seconds - each.last_seconds)


def _counted_runs(since: date, job: str | None) -> list[ColumnElement[bool]]:
    runs = tables.runs
    always = [runs.c.started_at >= midnight(since), daily_totals.is_on_all_rows(runs, job)]
    return [*always, daily_totals.of_job(runs.c.job, job)] if job else always


def _last_build_seconds(
    connection: Connection, view: EnvironmentView, since: date, job: str | None, node_ids: set[int]
) -> dict[int, float]:
    """Of each node's last successful build in these days and this job."""
    runs, results = tables.runs, tables.results
    query = select(runs.c.invocation_id, runs.c.id).filter_by(environment_id=view.environment.id)
    counted = dict(fetch(connection, query.where(*_counted_runs(since, job)).order_by(runs.c.started_at.desc())))
    found = {}
    for node_id in node_ids:
        last = view.states[view.by_id[node_id].unique_id].last
        if last and last.status is Status.SUCCESS and last.invocation_id in counted:
            found[node_id] = last.seconds
    # The rest were built later by another job, or have failed or been skipped since.
    waiting = node_ids - found.keys()
    built = select(results.c.node_id, results.c.seconds).filter_by(status=Status.SUCCESS.value)
    for run_id in counted.values():
        for batch in batches(waiting):
            rows = dict(fetch(connection, built.filter_by(run_id=run_id).where(results.c.node_id.in_(batch))))
            found |= rows
            waiting -= rows.keys()
    return found


def model_performance(
    view: EnvironmentView, name: str, days: int = DEFAULT_DAYS, job: str | None = None
) -> ModelPerformance:
    node, since = find_measured(view, name), first_day(days)
    check_job(view.database, view.environment, job)
    builds = _history(view, [node.unique_id] if node.kind in BUILT_KINDS or node.test else [], since, job)
    tests = _history(view, view.tests.get(node.unique_id, ()), since, job)
    by_day: dict[date, tuple[list[Build], list[Build]]] = defaultdict(lambda: ([], []))
    for index, history in enumerate((builds, tests)):
        for each in history:
            by_day[each.started_at.date()][index].append(each)
    times = _times(builds)
    half = len(times) // 2
    trend = median(times[-half:]) / before if half and (before := median(times[:half])) else None
    summed = [_model_day(day, *by_day[day]) for day in sorted(by_day)]
    average = fmean(times) if times else None
    return ModelPerformance(node.unique_id, node.label, since, average, trend, _pass_rate(tests), summed, builds)


def _history(view: EnvironmentView, unique_ids: Sequence[str], since: date, job: str | None) -> list[Build]:
    results, runs = tables.results, tables.runs
    query = select(runs.c.invocation_id, runs.c.job, runs.c.started_at, *results.c["status", "seconds", "row_count"])
    query = query.join(runs).where(*_counted_runs(since, job))
    with view.database.reading() as connection:
        found = [
            Build(run, of, at, Status(status), seconds, None if rows is None else int(rows))
            for batch in batches(view.ids[each] for each in unique_ids)
            for run, of, at, status, seconds, rows in fetch(connection, query.where(results.c.node_id.in_(batch)))
        ]
    return sorted(found, key=lambda each: each.started_at)


def _times(builds: Sequence[Build]) -> list[float]:
    return [each.seconds for each in builds if each.status in (Status.SUCCESS, Status.WARN)]


def _pass_rate(tests: Sequence[Build]) -> float | None:
    return pass_rate([each.status for each in tests])


def _model_day(day: date, builds: list[Build], tests: list[Build]) -> ModelDay:
    counts, times = Counter(each.status for each in builds), _times(builds)
    failures = sum(counts[status] for status in FAILED)
    runs = dict.fromkeys(each.invocation_id for each in sorted(builds + tests, key=lambda each: each.started_at))
    average = fmean(times) if times else None
    return ModelDay(day, len(times) + failures, failures, counts[Status.REUSED], average, _pass_rate(tests), list(runs))
