"""Runs, their results, and tests."""

from collections import Counter
from datetime import date
from typing import Literal

from fastapi import APIRouter
from fastapi.responses import Response

from dbtol.catalog.answer_cache import per_view
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.health.rules import HealthLevel
from dbtol.catalog.queries.runs import RUN_FILTERS, RunDetail, describe_run, has_status, list_jobs, list_runs, run_sql
from dbtol.catalog.queries.tests import TestPage, describe_tests, ranked_tests
from dbtol.model import Status
from dbtol.web.drawing.charts import Timeline, timeline
from dbtol.web.page_context import Offset, Slice, ThisPage

router = APIRouter(include_in_schema=False)

_WORST_FIRST = (
    Status.ERROR,
    Status.FAIL,
    Status.INTERRUPTED,
    Status.WARN,
    Status.UNREACHED,
    Status.SKIPPED,
    Status.SUCCESS,
    Status.REUSED,
)
_RANKS = {status: index for index, status in enumerate(_WORST_FIRST)}
# Each has thirty links in its history.
_TESTS_A_PAGE = 25
_tests = per_view(ranked_tests)


@per_view
def _run(view: EnvironmentView, invocation_id: str) -> tuple[RunDetail, Timeline | None]:
    detail = describe_run(view, invocation_id)
    return detail, timeline(detail.results)


@router.get("/runs")
def runs(page: ThisPage, job: str = "", day: date | None = None, status: str = "", offset: Offset = 0) -> Response:
    view = page.view
    found = list_runs(view.database, view.environment, job, day)
    return page.render(
        "runs.html",
        runs=Slice([each for each in found if not status or has_status(each, status)], offset),
        total=len(found),
        counts={name: sum(has_status(each, name) for each in found) for name in RUN_FILTERS},
        jobs=list_jobs(view.database, view.environment),
        day=day,
        status=status,
    )


@router.get("/runs/{invocation_id}")
def run(
    page: ThisPage,
    invocation_id: str,
    show: str = "",
    find: str = "",
    sort: Literal["status", "start", "time"] = "status",
    result: str = "",
    offset: Offset = 0,
) -> Response:
    detail, drawn = _run(page.view, invocation_id)
    results = [each for each in detail.results if each.critical] if show == "critical" else detail.results
    if show not in ("", "critical"):
        results = [each for each in results if each.status == show]
    if word := find.strip().casefold():
        results = [each for each in results if word in each.name.casefold()]
    if sort != "start":
        results = sorted(results, key=lambda each: -each.seconds if sort == "time" else _RANKS[each.status])
    counts = Counter(each.status for each in detail.results)
    opened = next((each for each in detail.results if each.unique_id == result and not each.own_invocation), None)
    return page.render(
        "run.html",
        detail=detail,
        troubled_tasks=[each.task_number for each in detail.tries if each.run.status_in_words != "success"],
        timeline=drawn,
        results=Slice(results, offset),
        counts=[(status.value, counts[status]) for status in _WORST_FIRST if counts[status]],
        show=show,
        sort=sort,
        opened=opened,
        sql=opened and run_sql(page.view, detail.run.invocation_id, result).get(result),
    )


@router.get("/tests")
def tests(page: ThisPage, find: str = "", health: HealthLevel | None = None, offset: Offset = 0) -> Response:
    counts, unique_ids = _tests(page.view, find, health)
    shown = Slice(unique_ids, offset, _TESTS_A_PAGE)
    found = TestPage(counts, shown.total, describe_tests(page.view, shown.items))
    return page.render("tests.html", found=found, health=health, slice=shown)
