"""What `dbt-ol measure` must not read, run or reveal."""

import duckdb
import psycopg
import pytest

from tests.support.workspace import Workspace

pytestmark = pytest.mark.slow
TABLE = "{{ config(materialized='table') }}"
PEOPLE = "{{ source('raw', 'people') }}"
LOG = "{% if execute %}{% do run_query('insert into log values (1)') %}{% do adapter.commit() %}{% endif %}"


def flagged(name, *columns):
    return {"name": name, "columns": [{"name": each, "config": {"meta": {"pii": True}}} for each in columns]}


def sources(schema, *tables):
    return {"version": 2, "sources": [{"name": "raw", "schema": schema, "tables": list(tables)}]}


def by_name(done):
    return {unique_id.rpartition(".")[2]: each for unique_id, each in done.json["tables"].items()}


@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_a_flag_covers_its_origin_and_tracing_it_runs_no_query_of_the_project(tmp_path, dbt):
    files = {
        "macros/note.sql": f"{{% macro note() %}}{LOG}{{% endmacro %}}",
        "models/stg.sql": f"select id, cast(born as date) as dob, paid from {PEOPLE}",
        "models/mart.sql": "select dob as birthday, sum(paid) as worth from {{ ref('stg') }} group by 1",
        "models/beside.sql": f"{TABLE} select id, born as since, paid from {PEOPLE}",
        "models/inlined.sql": f"{{{{ config(materialized='ephemeral') }}}}{{{{ note() }}}} select * from {PEOPLE}",
        "models/noting.sql": TABLE + "select id, born as since from {{ ref('inlined') }}",
        "models/below.sql": TABLE + "select id, since from {{ ref('noting') }}",
        "models/properties.yml": sources("main", {"name": "people"})
        | {"models": [flagged("mart", "birthday", "worth")]},
    }
    hooks = {"on-run-start": ["{{ note() }}"], "on-run-end": ["insert into log values (2)"]}
    space = Workspace(tmp_path, dbt).with_project(files, **hooks)
    with duckdb.connect(space.project / "tiny.duckdb") as connection:
        connection.execute(
            "create table log (n int); create table people as "
            "from (values (1, date '1971-02-03', 5), (2, date '1960-01-01', 6)) t(id, born, paid);"
            "create table beside as select id, born as since, paid from people;"
            "create table noting as select id, since from beside; create table below as from noting"
        )
    done = space.run("measure", "--exclude", "stg", "mart", "--format", "json")
    assert done.code == 0, done.stderr
    beyond_counts = {
        f"{name}.{column['name']}"
        for name, table in by_name(done).items()
        for column in table["columns"]
        if {"sum", "newest"} & set(column)
    }
    assert beyond_counts == {"people.id", "people.paid", "beside.id", "beside.paid"}, done.stderr
    with duckdb.connect(space.project / "tiny.duckdb") as connection:
        assert connection.execute("from log").fetchall() == []
    if dbt == "v2":
        space.write({"models/stg.sql": f"select born as dob, paid from {PEOPLE} {{{{ no_such_macro() if execute }}}}"})
        done = space.run("measure", "-s", "source:raw", "--format", "json")
        assert "could not compile" in done.stderr and "1971" not in done.stdout
        assert by_name(done)["people"]["rows_read"] == 2


def test_no_way_to_write_a_bound_reads_more_than_it_says(tmp_path):
    # The rows read, or the error.
    expected = {
        "capital": ({"Measure": {"Filter": "id > 1;"}}, 2),
        "dotted": ({"measure.filter": "id > 2"}, 1),
        "joined": ({"measure_filter": "id > 2"}, 1),
        "another_tools": ({"measures": {"total": {"type": "sum"}}, "measure_unit": "kg"}, 3),
        "empty": ({"measure": {"filter": ""}}, "filter is empty"),
        "unset": ({"measure": {"filter": None}}, "filter is empty"),
        "plural": ({"measures": False}, "misspelt as `measures`"),
        "typo": ({"mesure": {"filter": "id > 2"}}, "misspelt as `mesure`"),
    }
    tables = [{"name": name, "identifier": "t", "config": {"meta": meta}} for name, (meta, _) in expected.items()]
    column = {"name": "id", "config": {"meta": {"measure": {"filter": "id > 2"}}}}
    tables += [
        {"name": "off", "identifier": "t", "config": {"meta": {"MEASURE": False}}},
        {"name": "on_a_column", "identifier": "t", "columns": [column]},
        {"name": "a_view", "config": {"meta": {"measure": {"max_gb": 50}}}},
    ]
    space = Workspace(tmp_path, "v2").with_project({"models/sources.yml": sources("main", *tables)})
    with duckdb.connect(space.project / "tiny.duckdb") as connection:
        connection.execute("create table t as from range(1, 4) r(id); create view a_view as from t")
    found = by_name(space.run("measure", "--format", "json"))
    for name, (_, outcome) in expected.items():
        if isinstance(outcome, int):
            assert found[name].get("rows_read") == outcome, found[name]
        else:
            assert outcome in found[name]["error"] and "rows_read" not in found[name]
    assert "off" not in found and "only be true or false" in found["on_a_column"]["error"]
    assert "it is a view" in found["a_view"]["not_read"]


def test_postgres_bounds_a_new_table_and_an_odd_name_fails_alone(tmp_path, postgres):
    with psycopg.connect(postgres.create_database("unasked"), autocommit=True) as connection:
        connection.execute(
            "create table big with (autovacuum_enabled = false) as select generate_series(1, 100000) as id;"
            """create table small as select 1 as id; create table "o'dd" (id int)"""
        )
    odd = {"name": "odd", "identifier": "o'dd", "quoting": {"identifier": True}}
    target = {"type": "postgres", "host": "127.0.0.1", "port": postgres.port, "dbname": "unasked", "schema": "public"}
    space = Workspace(tmp_path).with_project(
        {"models/sources.yml": sources("public", {"name": "big"}, {"name": "small"}, odd)},
        target | {"user": postgres.user, "password": postgres.password},
    )
    found = by_name(space.run("measure", "--format", "json", OPENLINEAGE_DBT_QUERY_MAX_GB="0.001"))
    assert "over the limit" in found["big"]["not_read"] and found["small"]["rows_read"] == 1


def test_bigquery_gets_no_sum_of_an_array(tmp_path, engines):
    """The emulator has no catalog, so this is the way of a table that the catalog leaves out."""
    engine = engines("bigquery")
    rows = "select 1 as id, [1] as list, timestamp '2026-01-02 03:04:05' as seen union all select 2, [2], null"
    engine.ask("create schema if not exists unasked", f"create table unasked.t as {rows}")
    table = {"name": "t", "config": {"meta": {"measure": True}}}
    space = engine.workspace(tmp_path, {"models/sources.yml": sources("unasked", table)}, "unasked")
    done = space.run("measure", "--format", "json")
    assert by_name(done)["t"]["columns"] == [
        {"name": "id", "data_type": "INT64", "nulls": 0, "distinct": 2, "sum": 3},
        {"name": "list", "data_type": "ARRAY<INT64>", "nulls": 0},
        {"name": "seen", "data_type": "TIMESTAMP", "nulls": 1, "distinct": 1, "newest": "2026-01-02T03:04:05Z"},
    ], done.stderr


def test_a_tests_rows_stay_masked_under_a_harmless_columns_name(tmp_path):
    people = flagged("people", "email")
    people["columns"] += [{"name": "id"}, {"name": "team"}]
    files = {
        "tests/renamed.sql": f"select email as id, team from {PEOPLE}",
        "tests/united.sql": f"select team from {PEOPLE} union all select email from {PEOPLE}",
        "models/sources.yml": sources("main", people),
    }
    space = Workspace(tmp_path, "v2").with_project(files)
    with duckdb.connect(space.project / "tiny.duckdb") as connection:
        connection.execute("create table people as select 1 as id, 'red' as team, 'kestrel@example.com' as email")
    space.run("test")
    assert space.run("catalog", "rows", "renamed", "--format", "json").json == [{"id": "*****", "team": "red"}]
    assert space.run("catalog", "rows", "united", "--format", "json").json == [{"team": "*****"}] * 2
