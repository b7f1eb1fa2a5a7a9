"""`dbt-ol measure` on each engine. The engine's own driver gives the figures to expect."""

import duckdb
import psycopg
import pytest

from tests.support.workspace import Workspace

pytestmark = pytest.mark.slow
SCHEMA = "measured"
ODD = "it's {{ odd }}"
ROWS = [
    ("1", "9223372036854775807", "1.25", "'zelda'", "true", "'2026-03-04 05:06:07'", "'2026-03-04'"),
    ("2", "9223372036854775807", "2.50", "'zelda'", "false", "'2026-01-01 00:00:00'", "'2025-01-01'"),
    ("3", "5", "null", "null", "null", "null", "null"),
    ("4", "null", "-0.05", "'bo'", "true", "'2026-01-01 00:00:00'", "'2025-01-01'"),
]
TYPES = {"id": "int", "hashed": "bigint", "select": "decimal(10, 2)", ODD: "varchar(9)", "ok": "boolean"}
TYPES |= {"at": "timestamp", "day": "date"}
ARRAYS = {"spark": "array(1)", "snowflake": "array_construct(1)", "trino": "array[1]", "postgres": "array[1]"}
TABLES = [
    {"name": "things"},
    {"name": "a_view"},
    {"name": "gone"},
    {"name": "recent", "identifier": "a_view", "config": {"meta": {"measure": {"filter": "id > 2 -- the last"}}}},
    {"name": "broken", "identifier": "things", "config": {"meta": {"measure": {"filter": "no_such_column = 1"}}}},
]
FILES = {"models/sources.yml": {"version": 2, "sources": [{"name": "raw", "schema": SCHEMA, "tables": TABLES}]}}


@pytest.fixture(params=["duckdb", "v2", "postgres", "trino", "spark", "snowflake"])
def warehouse(request, tmp_path):
    """Its name, a project on it, and a function that gives each statement's rows."""
    name = request.param
    if name in ("duckdb", "v2"):
        space = Workspace(tmp_path, "v2" if name == "v2" else "v1").with_project(FILES)
        return name, space, lambda *statements: _rows(duckdb.connect(space.project / "tiny.duckdb"), statements)
    if name == "postgres":
        server = request.getfixturevalue("postgres")
        url = server.create_database("measuring")
        target = {"type": "postgres", "host": "127.0.0.1", "port": server.port, "dbname": "measuring", "schema": SCHEMA}
        space = Workspace(tmp_path).with_project(FILES, target | {"user": server.user, "password": server.password})
        return name, space, lambda *statements: _rows(psycopg.connect(url, autocommit=True), statements)
    engine = request.getfixturevalue("engines")(name)

    def ask(*statements):
        answers = engine.ask(*statements)
        assert [each["error"] for each in answers if "error" in each] == []
        return [each["rows"] for each in answers]

    return name, engine.workspace(tmp_path, FILES, SCHEMA), ask


def _rows(connection, statements):
    with connection:
        return [done.fetchall() if (done := connection.execute(sql)).description else [] for sql in statements]


def test_each_figure_is_the_engines_own(warehouse):
    name, space, ask = warehouse
    quoted = {each: f"`{each}`" if name == "spark" else f'"{each}"' for each in TYPES} | {"id": "id"}
    selects = (
        ", ".join(
            f"cast({cell} as {TYPES[column]}) as {quoted[column]}" for column, cell in zip(TYPES, row, strict=True)
        )
        for row in ROWS
    )
    union = " union all ".join(f"select {each}" for each in selects)
    things, using = f"{SCHEMA}.things", " using parquet" if name == "spark" else ""
    ask(
        f"create schema if not exists {SCHEMA}",
        f"drop view if exists {SCHEMA}.a_view",
        f"drop table if exists {things}",
        f"create table {things}{using} as select t.*, {ARRAYS.get(name, '[1]')} as list from ({union}) t",
        f"create view {SCHEMA}.a_view as select id from {things}",
    )
    done = space.run("measure", "--format", "json")
    assert done.code == 1, done.stderr
    tables = {unique_id.rpartition(".")[2]: each for unique_id, each in done.json["tables"].items()}
    assert "error" not in tables["things"], done.stderr
    found = {each["name"].lower(): each for each in tables["things"]["columns"]}
    assert list(found) == [*TYPES, "list"] and all(each["data_type"] for each in found.values())

    counts = ask(*(f"select count(*), count({each}), count(distinct {each}) from {things}" for each in quoted.values()))
    for column, ((rows, values, distinct),) in zip(quoted, counts, strict=True):
        assert (tables["things"]["rows"], found[column]["nulls"]) == (rows, rows - values), column
        assert found[column]["distinct"] == distinct, column
    numbers = ("id", "hashed", "select")
    sums = ask(*(f"select sum(cast({quoted[each]} as decimal(30, 2))) from {things}" for each in numbers))
    assert {each: it["sum"] for each, it in found.items() if "sum" in it} == pytest.approx(
        {each: float(total) for each, ((total,),) in zip(numbers, sums, strict=True)}, rel=1e-12
    )
    newest = {each: it["newest"] for each, it in found.items() if "newest" in it}
    assert newest == {"at": "2026-03-04T05:06:07Z", "day": "2026-03-04T00:00:00Z"}
    assert found["list"]["nulls"] == 0 and "distinct" not in found["list"]

    assert [set(each) for each in tables["a_view"]["columns"]] == [{"name", "data_type"}]
    assert (tables["recent"]["rows_read"], tables["recent"]["columns"][0]["sum"]) == (2, 7)
    assert "rows" not in tables["recent"]
    assert "could not measure source.tiny.raw.gone: " in done.stderr
    assert "no_such_column" in tables["broken"]["error"].lower()
    assert "zelda" not in space.all_we_wrote() + done.stdout + str(done.events)
    if name == "postgres":
        ask(f"analyze {things}")
        bounded = space.run("measure", "-s", "source:raw.things", OPENLINEAGE_DBT_QUERY_MAX_GB="0.000001")
        assert bounded.code == 0 and "GB are over the limit" in bounded.stdout, bounded.stderr
