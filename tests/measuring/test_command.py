"""`dbt-ol measure` and what goes with it, as a user runs them. dbt Core v2 starts fastest."""

import json
import os
import signal

import duckdb
import psutil
import pytest

import dbtol
from tests.support.events import assert_whole_and_in_order, column_sources, end_of, job_type
from tests.support.programs import wait_until
from tests.support.workspace import Workspace

pytestmark = pytest.mark.slow
TABLE = "{{ config(materialized='table') }}"
PEOPLE = {
    "name": "people",
    "columns": [
        {"name": "salary", "config": {"meta": {"pii": True}}},
        {"name": "born", "config": {"tags": ["pii"]}},
        {"name": "notes", "config": {"meta": {"measure": "no"}}},
    ],
}
FILES = {
    "models/stg.sql": "select * from {{ source('raw', 'people') }}",
    "models/pay.sql": TABLE + "select id, team, salary * 12 as yearly, born as since, visits from {{ ref('stg') }}",
    "models/top.sql": TABLE + "select max(visits) as most from {{ ref('stg') }}",
    "models/seen.sql": "{{ config(meta={'measure': true}) }} select visits from {{ ref('stg') }}",
    "models/left_out.sql": "{{ config(meta={'measure': false}) }} select 1 as one",
    "models/properties.yml": {
        "version": 2,
        "sources": [{"name": "raw", "schema": "main", "tables": [PEOPLE]}],
        "models": [
            {
                "name": "pay",
                "columns": [{"name": "team", "data_tests": ["unique"]}, {"name": "since", "data_tests": ["not_null"]}],
            }
        ],
    },
}
DATA = """create table people as from (values
    (1, 'kestrel', 4111, date '1971-02-03', 3, 'x'), (2, 'kestrel', 5222, null, 4, 'y'), (3, null, 6333, null, 9, 'z')
) t(id, team, salary, born, visits, notes)"""


def execute(workspace, sql):
    with duckdb.connect(workspace.project / "tiny.duckdb") as connection:
        connection.execute(sql)


def metrics(events):
    found = ((each["name"], each.get("inputFacets", {})) for event in events for each in event["inputs"])
    return {
        name.split(".")[-1]: facets["dataQualityMetrics"] for name, facets in found if "dataQualityMetrics" in facets
    }


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("measured"), "v2").with_project(FILES)
    execute(workspace, DATA)
    return workspace, workspace.run("build", "--ol-measure")


@pytest.fixture
def copy(built, tmp_path):
    return built[0].copy_to(tmp_path)


def test_a_build_is_measured_with_its_sources_and_keeps_its_exit_code(built):
    _, done = built
    assert done.code == 1 and "measuring 5 tables" in done.stderr, done.stderr
    assert_whole_and_in_order(done.events)
    found = metrics(done.events)
    assert {name: each["rowCount"] for name, each in found.items()} == {"people": 3, "pay": 3, "top": 1, "seen": 3}
    assert found["people"]["columnMetrics"]["team"] == {"nullCount": 1, "distinctCount": 1, "count": 2}
    measured = [event for event in done.events if job_type(event) == "MEASURE"]
    fields = {field["type"] for event in measured for field in event["inputs"][0]["facets"]["schema"]["fields"]}
    assert fields == {"INTEGER", "VARCHAR", "DATE"}
    assert {event["job"]["name"] for event in done.events if job_type(event) == "JOB"} == {
        "dbt-run-tiny",
        "dbt-run-tiny.measure",
    }


@pytest.mark.promise
def test_no_rows_value_leaves(built):
    workspace, done = built
    beyond_counts = {
        f"{table}.{column}": figures.get("sum", figures.get("max"))
        for table, each in metrics(done.events).items()
        for column, figures in each["columnMetrics"].items()
        if {"sum", "max"} & set(figures)
    }
    assert beyond_counts == {"people.id": 6, "people.visits": 16, "pay.id": 6, "pay.visits": 16, "seen.visits": 16}
    assert "notes" not in metrics(done.events)["people"]["columnMetrics"]
    everything = workspace.all_we_wrote() + json.dumps(done.events)
    assert "kestrel" not in everything and "1971-02" not in everything


@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_print_sql_knows_personal_columns_without_a_build_and_leaves_nothing(workspace, dbt):
    workspace.dbt = dbt
    execute(
        workspace.with_project(FILES), f"{DATA}; create table pay as select id, salary as yearly, 1 as old from people"
    )
    done = workspace.run("measure", "--print-sql", "-s", "pay", "top")
    assert (done.code, done.events) == (0, []), done.stderr
    assert 'SUM(CAST("id"' in done.stdout and done.stdout.count("SUM(") == 1
    assert "model.tiny.top: it is not in the warehouse" in done.stderr
    assert not workspace.target.exists() and not (workspace.home / "archive").exists()


def test_later_runs_know_the_measured_columns(copy):
    execute(copy, "alter table people add column added_outside decimal(5, 2)")
    before = {path: path.read_bytes() for path in copy.target.glob("*.json")}
    assert copy.run("measure", "-s", "source:raw").code == 0
    assert before == {path: path.read_bytes() for path in copy.target.glob("*.json")}
    staged = end_of(copy.run("run", "-s", "stg").events, "stg")
    assert column_sources(staged)["added_outside"] == ["tiny.main.people.added_outside"]
    assert {"name": "added_outside", "type": "DECIMAL(5,2)"} in staged["inputs"][0]["facets"]["schema"]["fields"]


def test_the_archive_is_sent_again_and_reaches_the_catalog(built, copy):
    assert metrics(copy.run("send-events", "--from", copy.home / "archive").events) == metrics(built[1].events)
    shown = copy.run("catalog", "show", "pay", "--format", "json").json
    visits = shown["columns"][-1]
    assert (shown["rows"], visits["data_type"], visits["figures"]["sum"]) == (3, "INTEGER", 16)
    assert "0% null, 3 distinct, mean 5.333" in copy.run("catalog", "show", "pay").stdout


def test_a_failing_tests_rows_are_shown_and_not_stored(copy):
    repeated = copy.run("catalog", "rows", "unique_pay_team", "--format", "json")
    assert repeated.json == [{"unique_field": "kestrel", "n_records": "2"}], repeated.stderr
    missing = copy.run("catalog", "rows", "not_null_pay_since", "--limit", 1, "--format", "json")
    assert missing.json == [{"id": "2", "team": "kestrel", "yearly": "*****", "since": None, "visits": "4"}]
    assert "62664" in copy.run("catalog", "rows", "not_null_pay_since", "--show-pii").stdout
    assert "kestrel" not in copy.all_we_wrote() and not list(copy.temp.iterdir())
    assert "not a data test" in copy.run("catalog", "rows", "pay").stderr


def test_bad_input_reads_nothing(copy):
    for words, told in ((["--selct", "pay"], "--selct"), (["pay"], "--select"), (["--select"], "needs a value")):
        done = copy.run("measure", *words)
        assert (done.code, done.events) == (2, []) and told in done.stderr
    copy.write({"models/seen.sql": "{{ config(meta={'measure': {'fliter': 'true'}}) }} select 1"})
    done = copy.run("measure", "-s", "seen")
    assert done.code == 1 and "fliter" in done.stderr and not metrics(done.events)


def test_dbts_own_command_lines_stay_dbts(copy):
    copy.write({"models/measure.sql": "select 1 as one"})
    for words in (["run", "-s", "measure"], ["--select", "measure", "run"], ["--unknown", "measure", "ls"]):
        done = copy.run(*words)
        assert done.code == copy.plain_dbt(*words).code and "measur" not in done.stderr.replace("'measure'", "")


def test_a_fault_in_measuring_leaves_the_builds_exit_code(copy):
    copy.write({"governance.yml": "no_such_key: 1"})
    done = copy.run("run", "-s", "top", OPENLINEAGE_DBT_MEASURE="true")
    assert done.code == 0 and "the tables were not measured" in done.stderr


def test_the_python_api(copy):
    env = dict.fromkeys(os.environ) | copy.environment()
    result = dbtol.measure("--select pay", cwd=copy.project, env=env)
    assert result.success and result.tables["model.tiny.pay"].rows == 3 and result.archive_folder.is_dir()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_stops_dbt_and_keeps_what_is_measured(copy, number):
    execute(copy, "create or replace view seen as select hash(range) % 2 as visits from range(1000000000000)")
    process = copy.start("measure", "-s", "seen", "top")

    def scanning():
        children = psutil.Process(process.pid).children(recursive=True)
        return [
            each
            for each in children
            if each.status() != "zombie" and "test" in each.cmdline() and each.cpu_times().user > 2
        ]

    (dbt,) = wait_until(scanning)
    os.killpg(process.pid, number)
    stdout, stderr = process.communicate()
    wait_until(lambda: not dbt.is_running() or dbt.status() == "zombie")
    if number != signal.SIGKILL:
        assert process.returncode == 130 and "Traceback" not in stderr and "model.tiny.top" in stdout
        assert copy.events()[-1]["eventType"] == "ABORT" and not list(copy.temp.iterdir())
