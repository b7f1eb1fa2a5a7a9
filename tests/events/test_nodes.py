"""The awkward kinds of node, on real dbt."""

import json

import duckdb
import pytest

from tests.support.events import (
    assert_whole_and_in_order,
    assertions,
    column_sources,
    end_of,
    job_type,
    lineage_of,
    names,
    run_of,
    statistics,
)
from tests.support.workspace import Workspace

pytestmark = pytest.mark.slow

MICROBATCH = """{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='at',
    batch_size='day', begin='2026-01-01') }} select id, "at" from {{ ref('stamped') }}"""
FILES = {
    "seeds/people.csv": "id;name\n1;Ada\n",
    "models/stamped.sql": """{{ config(materialized='table', event_time='"at"') }}
        select * from (values (1, timestamp '2026-01-01 10:00'), (2, timestamp '2026-01-02 10:00')) t(id, "at")""",
    "models/batched.sql": MICROBATCH.replace("event_time='at'", "event_time='\"at\"'"),
    "models/elsewhere.sql": """{{ config(database='other', materialized='table', severity=3) }}
        select * from {{ ref('people') }}""",
    "models/in_python.py": "def model(dbt, session):\n    return dbt.ref('people')\n",
    "snapshots/history.sql": """{% snapshot history %} {{ config(target_schema='main', unique_key='id',
        strategy='check', check_cols='all') }} select * from {{ ref('people') }} {% endsnapshot %}""",
    "models/current.sql": "select * from {{ ref('history') }}",
    "models/schema.yml": {
        "version": 2,
        "models": [
            {
                "name": "elsewhere",
                "config": {"meta": {"owner": ["x", "y"]}},
                "columns": [{"name": "name", "config": {"tags": ["pii"]}, "data_tests": ["not_null", "unique"]}],
            }
        ],
    },
}
TARGET = {"type": "duckdb", "path": "tiny.duckdb", "attach": [{"path": "other.duckdb"}]}
BUILD = ("build", "--event-time-start", "2026-01-01", "--event-time-end", "2026-01-03")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("nodes")).with_project(FILES, TARGET, seeds={"+delimiter": ";"})
    done = space.run(*BUILD)
    assert done.code == 0, done.stdout
    return space, done.events


def test_a_microbatch_model_is_one_run_with_column_lineage(built):
    assert [event["eventType"] for event in run_of(built[1], "batched")] == ["START", "COMPLETE"]
    assert column_sources(end_of(built[1], "batched"))["id"] == ["tiny.main.stamped.id"]


def test_an_attached_database_has_its_own_namespace_owners_and_column_tags(built):
    (output,) = end_of(built[1], "elsewhere")["outputs"]
    assert (output["namespace"], output["name"]) == ("duckdb://other.duckdb", "other.main.elsewhere")
    assert output["facets"]["ownership"]["owners"] == [{"name": "x"}, {"name": "y"}]
    assert {"key": "pii", "value": "true", "source": "DBT", "field": "name"} in output["facets"]["tags"]["tags"]
    assert output["outputFacets"]["outputStatistics"]["rowCount"] == 1


def test_a_python_model_says_so_and_matches_columns_by_name(built):
    end = end_of(built[1], "in_python")
    assert "Python" in end["run"]["facets"]["extractionError"]["errors"][0]["errorMessage"]
    assert names(end["inputs"]) == ["tiny.main.people"]
    assert "sql" not in end["job"]["facets"]


def test_a_star_over_a_snapshot_is_traced_live_on_its_first_run_and_later(built, tmp_path):
    space = built[0].copy_to(tmp_path)
    assert lineage_of(space.run("send-events").events) == lineage_of(built[1])
    again = space.run("build", "-s", "people", "history", "current", OPENLINEAGE_DBT_SQL_EVENTS="true")
    assert_whole_and_in_order(again.events)
    for events in (built[1], again.events):
        assert {"id", "name", "dbt_valid_to"} <= column_sources(end_of(events, "current")).keys()
        assert events.index(end_of(events, "history")) < events.index(run_of(events, "current")[0])

    statements = [event for event in again.events if job_type(event) == "SQL"]
    first = next(event for event in statements if event["job"]["name"] == "model.tiny.current.sql.1")
    assert first["run"]["facets"]["parent"]["run"]["runId"] == end_of(again.events, "current")["run"]["runId"]
    assert not [event for event in built[1] if job_type(event) == "SQL"]
    assert all("sql" not in each["job"]["facets"] for each in statements if each["job"]["name"].startswith("seed."))


def test_a_tables_test_job_ends_when_dbt_does_if_only_some_tests_are_selected(built, tmp_path):
    space = built[0].copy_to(tmp_path)
    events = space.run("test", "-s", "test_name:unique", "--store-failures").events
    assert [event["job"]["name"] for event in events[1:-1]] == ["other.main.elsewhere.test"] * 2
    assert list(assertions(events)) == ["unique_elsewhere_name"]
    assert names(events[-2]["outputs"]) == ["tiny.main_dbt_test__audit.unique_elsewhere_name"]


def test_catalog_json_adds_types_and_no_statistics(built, tmp_path):
    space = built[0].copy_to(tmp_path)
    assert space.run("docs", "generate", "--target-path", "docs", "--no-compile").code == 0
    catalog = json.loads((space.project / "docs/catalog.json").read_bytes())
    catalog["nodes"]["model.tiny.stamped"]["stats"] = {"row_count": {"value": 99}, "bytes": {"value": 512}}
    space.write({"target/catalog.json": catalog})
    end = end_of(space.run("send-events").events, "stamped")
    assert end["outputs"][0]["facets"]["schema"]["fields"][0] == {"name": "id", "type": "INTEGER"}
    assert statistics(end) == {"rowCount": 2}


@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_a_deferred_parent_is_the_relation_that_was_read(tmp_path, dbt):
    outputs = {name: {"type": "duckdb", "path": "tiny.duckdb", "schema": name} for name in ("dev", "prod")}
    space = Workspace(tmp_path, dbt).with_project(
        {
            "models/a.sql": "select 1 as id",
            "models/b.sql": "select id from {{ ref('a') }}",
            "profiles.yml": {"tiny": {"target": "dev", "outputs": outputs}},
        }
    )
    assert space.plain_dbt("run", "-t", "prod", "--target-path", "state").code == 0
    live = space.run("run", "-s", "b", "--defer", "--state", "state").events
    assert [names(event["inputs"]) for event in run_of(live, "b")] == [["tiny.prod.a"]] * 2
    assert column_sources(end_of(live, "b")) == {"id": ["tiny.prod.a.id"]}
    (space.project / "state/manifest.json").unlink()
    assert lineage_of(space.run("send-events").events) == lineage_of(live)


@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_a_retry_keeps_the_jobs_and_a_failing_unit_test_shows_no_rows(tmp_path, dbt):
    unit_test = {"name": "u", "model": "c", "given": [], "expect": {"rows": [{"word": "expected-row"}]}}
    space = Workspace(tmp_path, dbt).with_project(
        {
            "models/a.sql": "select * from main.late",
            "models/c.sql": "select 'actual' || '-row' as word",
            "models/u.yml": {"unit_tests": [unit_test]},
        }
    )
    first = space.run("build", "--fail-fast" if dbt == "v1" else "--no-fail-fast", OPENLINEAGE_DBT_JOB_NAMES="relation")
    assert_whole_and_in_order(first.events)
    assert lineage_of(space.run("send-events").events).keys() == lineage_of(first.events).keys()
    with duckdb.connect(space.project / "tiny.duckdb") as database:
        database.sql("create table late as select 1 as id")
    retry = space.run("retry", "--no-fail-fast", OPENLINEAGE_DBT_JOB_NAMES="relation")
    built = end_of(retry.events, "a")
    assert (built["eventType"], built["job"]["name"]) == ("COMPLETE", "tiny.main.a.build.run")
    assert end_of(retry.events, "u")["eventType"] == "FAIL"
    assert "actual-row" not in json.dumps(first.events + retry.events) + space.all_we_wrote()


def test_a_hooks_count_is_not_the_tables_on_v2(tmp_path):
    hook = "{{ config(materialized='table', post_hook='select * from range(7)') }}"
    space = Workspace(tmp_path, "v2").with_project({"models/many.sql": f"{hook} select * from range(1000)"})
    for command in ("run", "send-events"):
        assert statistics(end_of(space.run(command).events, "many")) is None


@pytest.mark.parametrize("dbt", [pytest.param("v1", marks=pytest.mark.slow), "v2"])
def test_a_tests_type_has_the_package_that_defines_it(tmp_path, dbt):
    body = "(model, column_name) %} select * from {{ model }} where false {% endtest %}"
    tests = ["not_null", "own", "checks.packaged"]
    space = Workspace(tmp_path, dbt).with_project(
        {
            "models/a.sql": "select 1 as id",
            "models/a.yml": {"version": 2, "models": [{"name": "a", "columns": [{"name": "id", "data_tests": tests}]}]},
            "macros/own.sql": "{% test own" + body,
            "packages.yml": {"packages": [{"local": "checks"}]},
            "checks/dbt_project.yml": {"name": "checks", "version": "1.0.0", "config-version": 2},
            "checks/macros/packaged.sql": "{% test packaged" + body,
        }
    )
    assert space.run("deps").code == 0
    found = {each["assertion"] for each in assertions(space.run("build").events).values()}
    assert found == {"not_null", "tiny.own", "checks.packaged"}
