"""Runs of real dbt that go wrong, as the catalog tells of them. dbt runs once for both stores."""

import signal

import pytest
import requests

from dbtol.catalog.queries.graphs import impact
from dbtol.catalog.queries.overview import overview
from tests.catalog.made import take
from tests.support.unruly_project import SQL, VERSIONS, at_once, read_archive, stop, unruly_project
from tests.web.support import serving

pytestmark = pytest.mark.slow

JSON = ("--format", "json")
MODELS = "abcdfg"
CHECK = {"loaded_at_field": "nope", "freshness": {"error_after": {"count": 1, "period": "day"}}}
TABLE = {"name": "tables", "config": CHECK, "columns": [{"name": "table_name", "data_tests": ["not_null"]}]}
FAILS = [{"name": "id", "data_tests": [{"accepted_values": {"arguments": {"values": [2]}}}]}]
GIVEN = {"input": "source('raw', 'tables')", "format": "sql", "rows": "select 'x' as table_name"}
PROPERTIES = {
    "version": 2,
    "sources": [{"name": "raw", "schema": "information_schema", "database": "system", "tables": [TABLE]}],
    "models": [{"name": "d", "columns": FAILS}, {"name": "g", "columns": FAILS}],
    "unit_tests": [{"name": "counts", "model": "s", "given": [GIVEN], "expect": {"rows": [{"n": 1}]}}],
    "exposures": [
        {"name": name, "type": "dashboard", "owner": {"name": "Finance"}, "depends_on": [f"ref('{model}')"]}
        for name, model in (("board", "d"), ("sheet", "s"))
    ],
}
FILES = {
    "models/properties.yml": PROPERTIES,
    "models/e.sql": "select 1 as id -- {{ ref('a') }}",
    "models/s.sql": "select count(*) as n from {{ source('raw', 'tables') }}",
    # By name, these come before the tests that matter.
    **{f"tests/aa{index}.sql": "select 1 as id where {{ env_var('MANY', 'false') }}" for index in range(10)},
}


@pytest.fixture(scope="module", params=VERSIONS)
def space(request, tmp_path_factory):
    hook = {"on-run-end": ["select {{ env_var('HOOK', '1') }}"]}
    return unruly_project(tmp_path_factory.mktemp("runs"), request.param, MODELS, **hook).write(FILES)


@pytest.fixture(scope="module")
def runs(space):
    """The run folders of the archive, by what happened."""
    names = []

    def run(name, *words, **variables):
        names.append(name)
        return space.run(*words, **variables)

    run("hook", "build", HOOK="nope", MANY="true")
    run("tests", "build")
    run("freshness", "source", "freshness")
    run("small", "build", "--select", "+s")
    run("target", "build", "--target", "prdo")
    for number in (signal.SIGTERM, signal.SIGKILL):
        names.append(number.name)
        stop(space, number, "a", "e")
    names.extend(MODELS)
    at_once(space, MODELS, failing=MODELS)
    space.write({"models/d.sql": "{{ config(enabled=false) }} select 1"})
    space.write({"models/properties.yml": PROPERTIES | {"exposures": []}})
    (space.project / "models/g.sql").unlink()
    run("disabled", "run", "--select", "b")
    profile = (space.project / "profiles.yml").read_text()
    space.write({"profiles.yml": profile.replace(":memory:", "{{ env_var('UNSET') }}")})
    assert run("variable", "build").events == []
    space.write({"profiles.yml": profile, "dbt_project.yml": "name: tiny\nprofile: tiny\nmodels: [\n"})
    assert run("yaml", "build").events == []
    return dict(zip(names, read_archive(space), strict=True))


def health(ask):
    return {each["name"]: (each["health"], each["reason_ids"]) for each in ask("ls", *JSON).json}


def test_a_first_build_whose_last_hook_fails_gives_the_whole_project(runs, catalog, ask):
    take(catalog, runs["hook"])
    assert sorted(health(ask)) == sorted([*MODELS, "e", "s", "raw.tables", "board", "sheet"])
    assert [each.run.status for each in overview(catalog.view()).unfinished_runs] == ["failed"]


def test_of_many_causes_the_one_that_reaches_an_exposure_comes_first(runs, catalog, ask):
    take(catalog, runs["hook"])
    view = catalog.view()
    found = overview(view)
    assert (found.broken_count, len(found.broken)) == (12, 10)
    assert found.broken[0].entry.name.startswith("accepted_values_d")
    assert [each.name for each in impact(view, found.broken[0].entry.unique_id).exposures] == ["board"]
    assert health(ask)["board"] == ("degraded", ["upstream_test_failed", "upstream_run_failed"])


def test_a_run_whose_tests_failed_is_found(runs, catalog, ask):
    take(catalog, runs["tests"], runs["small"])
    assert [each["status"] for each in ask("runs", "--status", "tests_failed", *JSON).json] == ["success"]


def test_the_failing_test_of_a_disabled_or_deleted_model_clears(runs, catalog):
    take(catalog, runs["tests"])
    assert [each.reason_id for each in overview(catalog.view()).broken] == ["test_failed"] * 2
    take(catalog, runs["disabled"])
    assert overview(catalog.view()).broken == []


def test_freshness_that_was_never_checked_is_a_caution(runs, catalog, ask):
    take(catalog, runs["small"])
    for level, reasons in map(health(ask).get, ("s", "sheet")):
        assert (level, "upstream_freshness_unchecked" in reasons) == ("caution", True)


def test_a_freshness_query_that_fails_degrades_its_source(space, runs, catalog, ask):
    take(catalog, runs["small"], runs["freshness"])
    if space.dbt == "v2":  # It checks nothing, and exits with 0.
        assert health(ask)["raw.tables"][1][0] == "freshness_unchecked"
        return
    (cause,) = overview(catalog.view()).broken
    assert (cause.entry.name, cause.reason_id, "nope" in cause.message) == ("raw.tables", "freshness_error", True)
    assert health(ask)["s"][0] == health(ask)["sheet"][0] == "degraded"
    assert [each["command"] for each in ask("runs", "--status", "failed", *JSON).json] == ["freshness"]


def test_a_model_waits_for_its_sources_tests_and_its_unit_tests(runs, catalog, ask):
    take(catalog, runs["small"])
    detail = ask("runs", "latest", *JSON).json
    assert [each.split(".")[0] for each in detail["critical_path"]] == ["test", "unit_test", "model"]
    assert 0 < detail["outside_seconds"] < detail["run"]["seconds"]


def test_a_failed_build_stands_after_a_freshness_run_and_a_small_one(runs, catalog):
    take(catalog, runs["hook"], runs["freshness"], runs["small"])
    (build,) = (each for each in overview(catalog.view()).unfinished_runs if each.run.command == "build")
    assert build.waiting == sorted([*MODELS, "e"])
    take(catalog, runs["tests"])
    assert not [each for each in overview(catalog.view()).unfinished_runs if each.run.command == "build"]


def test_a_run_that_never_began_has_a_row_and_makes_no_environment(runs, catalog, ask):
    take(catalog, runs["target"], runs["tests"], runs["variable"], runs["yaml"])
    assert [each["name"] for each in ask("environment", "list", *JSON).json] == ["dev"]
    failed = ask("runs", "--status", "failed", *JSON).json
    for run, cause in zip(failed, ("dbt_project.yml, line", "UNSET", "prdo"), strict=True):
        assert (run["job"], cause in run["error"]) == ("dbt-run-tiny (build)", True)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_an_aborted_run_says_how_far_it_got(runs, catalog, ask, name):
    take(catalog, runs["tests"], runs[name])
    detail = ask("runs", "latest", *JSON).json
    run, counts = detail["run"], detail["run"]["models"]
    assert (run["status"], run["signal"], counts["interrupted"], counts["unreached"]) == ("aborted", name, 1, 1)
    assert [each["name"] for each in detail["results"] if each["status"] == "unreached"] == ["e"]
    assert [each.waiting for each in overview(catalog.view()).unfinished_runs] == [["a", "e"]]


def test_runs_that_fail_at_once_in_one_folder_all_count(runs, catalog):
    take(catalog, *(runs[name] for name in MODELS))
    broken = {each.entry.name: "nope" in each.message for each in overview(catalog.view()).broken}
    assert broken == dict.fromkeys(MODELS, True)


@pytest.fixture(scope="module", params=VERSIONS)
def inlined(request, tmp_path_factory):
    """Two runs of a model on an ephemeral one. That fails in the first, and the second is stopped."""
    fails = "{{ exceptions.raise_compiler_error('boom') if execute and env_var('BOOM', '') else '' }}"
    files = {
        "models/e.sql": "{{ config(materialized='ephemeral') }} select 1 as id " + fails,
        "models/d.sql": "select * from {{ ref('e') }}",
        "models/properties.yml": {"version": 2, "exposures": PROPERTIES["exposures"][:1]},
    }
    space = unruly_project(tmp_path_factory.mktemp("inlined"), request.param, "").write(files)
    space.run("build", BOOM="true")
    space.write({"models/a.sql": SQL + "-- {{ ref('d') }}"})
    stop(space, signal.SIGTERM, "a", "d", "e")
    return read_archive(space)


def test_an_ephemeral_model_that_fails_is_a_cause_until_a_model_is_built_on_it(inlined, catalog, ask):
    take(catalog, inlined[0])
    assert "boom" in {each.entry.name: each.message for each in overview(catalog.view()).broken}["e"]
    assert health(ask)["e"][0] == health(ask)["board"][0] == "degraded"
    take(catalog, inlined[1])
    assert (overview(catalog.view()).broken, health(ask)["board"][0]) == ([], "healthy")
    results = {each["name"]: each["status"] for each in ask("runs", "latest", *JSON).json["results"]}
    assert results == {"d": "success", "a": "interrupted"}


def test_a_servers_first_answer_has_every_run_and_failed_tests_are_not_green(space, runs, url):
    with serving(space.environment(OPENLINEAGE_DBT_CATALOG=url)) as address:
        answer = requests.get(f"{address}/api/runs", timeout=60)
        page = requests.get(f"{address}/runs?status=tests_failed", timeout=60).text
    assert (answer.status_code, len(answer.json())) == (200, len(runs))
    assert 'warn">success, but tests failed' in page and 'success">success' not in page
