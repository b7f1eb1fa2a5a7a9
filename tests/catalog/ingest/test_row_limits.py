"""A run with `--empty` or `--sample` is no evidence of health."""

import random
import shutil
from importlib import import_module

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations

from dbtol import model as m
from dbtol.catalog.anomalies.records import SERIES
from dbtol.catalog.queries.performance import model_performance, performance
from dbtol.catalog.queries.tests import describe_tests
from dbtol.catalog.queries.unfinished_runs import unfinished_runs
from dbtol.catalog.store import tables
from dbtol.runfolders.reading import read_run
from tests.catalog.made import check, exposure, model, run, take
from tests.support.workspace import Workspace

JSON = ("--format", "json")
pytestmark = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
FILES = {
    "models/a.sql": "{{ config(event_time='at_time') }} select null::int as id, timestamp '2020-01-01' as at_time",
    "models/b.sql": "{{ config(materialized='table') }} select * from {{ ref('a') }}",
    "models/all.yml": {
        "models": [{"name": "b", "description": "B.", "columns": [{"name": "id", "data_tests": ["not_null"]}]}],
    },
}
A = model("a")
NODES = [A, check("t", A), exposure("board", A)]


def assertions(done):
    found = (each.get("inputFacets", {}) for event in done.events for each in event["inputs"])
    return [each["success"] for facets in found if facets for each in facets["dataQualityAssertions"]["assertions"]]


@pytest.mark.parametrize("dbt", ["v2", pytest.param("v1", marks=pytest.mark.slow)])
def test_a_test_that_passes_on_fewer_rows_still_fails(dbt, tmp_path, catalog, ask):
    space = Workspace(tmp_path, dbt).with_project(FILES)
    for limit, words in ((None, ()), ("empty", ("--empty",)), ("sample", ("--sample", "3 days"))):
        done = space.run("build", *words)
        assert (done.code, assertions(done)) == ((0, []) if limit else (1, [False]))
        [found] = ask("ls", "-s", "b", *JSON).json
        assert (found["health"], found["reason_ids"]) == (
            "degraded",
            ["test_failed", *["row_limit", "upstream_row_limit"] * bool(limit)],
        )
        # As plain dbt leaves it.
        plain = shutil.copytree(space.target, tmp_path / f"plain-{limit}", ignore=shutil.ignore_patterns("dbt-ol*"))
        assert read_run(plain).invocation.row_limit == limit
    jobs = [each["job"] for each in ask("runs", *JSON).json]
    assert jobs == [f"dbt-run-tiny (build{flag})" for flag in (" --sample", " --empty", "")]


def on_no_rows(days, **statuses):
    return run(NODES, days, statuses=statuses, row_limit="empty")


def on_all_rows(days, **statuses):
    return run(NODES, days, statuses=statuses)


# The runs, and the health of the model, its test and the exposure.
CASES = {
    "only on no rows": ([on_no_rows(1)], "caution unknown caution"),
    "emptied": ([on_all_rows(2), on_no_rows(1)], "caution healthy caution"),
    "emptied, then tested": ([on_no_rows(2), run(NODES, 1, only=["t"], command="test")], "caution healthy caution"),
    "filled again": ([on_all_rows(3, t="fail"), on_no_rows(2), on_all_rows(1)], "healthy healthy healthy"),
    "a failed build stands": ([on_all_rows(2, a="error", t="skipped"), on_no_rows(1)], "degraded unknown degraded"),
    "a sample only warns": ([on_all_rows(2, t="fail"), on_no_rows(1, t="warn")], "degraded degraded degraded"),
    "it fails on no rows": ([on_all_rows(2), on_no_rows(1, t="error")], "degraded degraded degraded"),
    "and then passes there": ([on_all_rows(3), on_no_rows(2, t="error"), on_no_rows(1)], "caution healthy caution"),
    "skipped afterwards": (
        [on_all_rows(3, t="fail"), on_no_rows(2), on_all_rows(1, t="skipped")],
        "degraded degraded degraded",
    ),
}


def test_only_failures_count_in_whatever_order_the_runs_arrive(catalog):
    for name, (runs, expected) in CASES.items():
        take(catalog, *random.Random(name).sample(runs, len(runs)), environment=name)
        health = catalog.view(environment=name).health
        assert [health[each.unique_id].level for each in NODES] == expected.split(), name


def test_it_makes_up_for_no_failed_build_and_adds_nothing_to_the_usual_rows(catalog):
    def histories():
        with catalog.database.reading() as connection:
            return SERIES.read(connection, catalog.view().by_id)

    take(
        catalog, run(NODES, 3, usage={"a": m.Usage(100)}), run(NODES, 2, only=[], outcome=m.Outcome.ERROR, error="No.")
    )
    before = histories()
    take(catalog, run(NODES, 1, usage={"a": m.Usage(0)}, row_limit="empty"))
    assert before and histories() == before
    assert [each.waiting for each in unfinished_runs(catalog.view())] == [["a"]]


def test_its_passes_and_times_are_left_out_of_pass_rates_and_performance(catalog, ask):
    full = [run(NODES, days, seconds={"a": 10}) for days in (7, 6)]
    slow = run(NODES, 5, seconds={"a": 40}, statuses={"t": "fail"})
    take(catalog, *full, slow, on_no_rows(4), on_no_rows(3, t="error"), run(NODES, 2, row_limit="sample"))
    view = catalog.view()
    [test] = describe_tests(view, ["test.p.t"])
    assert [each.status.value for each in test.history] == ["success", "success", "fail", "error"]
    assert test.pass_rate == 0.5

    ranked, of_a = performance(view), model_performance(view, "a")
    assert [(each.builds, each.average_seconds, each.tests) for each in ranked.longest] == [(3, 20, 3)]
    assert [(each.last_seconds, each.earlier_seconds) for each in ranked.slower] == [(40, 10)]
    assert {each.job for each in ranked.days} == {"build"}
    assert (of_a.average_seconds, of_a.test_pass_rate) == (20, 2 / 3)
    assert "Critical path of the latest build: 41" in ask("performance").stdout

    assert [each.builds for each in performance(view, job="build --empty").longest] == [2]
    assert model_performance(view, "a", job="build --empty").average_seconds == 1


def test_a_job_that_only_has_the_flag_in_its_name_counts(catalog):
    take(catalog, run(NODES, 1, job=m.Job("dbt", "refill --empty partitions", "relation")))
    assert [each.builds for each in performance(catalog.view()).longest] == [1]


def test_a_catalog_of_revision_6_learns_which_runs_had_a_limit(catalog):
    take(catalog, run(NODES, 2, seconds={"a": 10}), on_no_rows(1))
    before = performance(catalog.view()), model_performance(catalog.view(), "a")
    with catalog.database.writing() as connection:
        for table in (tables.runs, tables.tallies):
            connection.exec_driver_sql(f"ALTER TABLE {table.name} DROP COLUMN row_limit")
        with Operations.context(MigrationContext.configure(connection)):
            import_module("dbtol.catalog.store.migrations.versions.0007_row_limits").upgrade()
    assert (performance(catalog.view()), model_performance(catalog.view(), "a")) == before
    assert before[1].average_seconds == 10
