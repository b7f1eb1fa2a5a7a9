"""`govern unused`, with DuckDB as the judge of what can go."""

import pytest

import dbtol
from tests.governance.projects import EPHEMERAL, column, exposure, govern, model, project, ref, short

RAW = "id amount shop_id state once_more checked keyed quiet only_for_orphan".split()
SQL = {
    "raw": "select " + ", ".join(f"1 as {name}" for name in RAW),
    "shops": "select 1 as shop_id, 'Main' as name, 'x' as motto",
    "inlined": EPHEMERAL + f"select * from {ref('raw')}",
    "sales": f"select id, amount, name from {ref('inlined')} join {ref('shops')} using (shop_id) where state = 1",
    "distinct_rows": f"select id from (select distinct id, once_more from {ref('raw')})",
    "merged": "{{ config(materialized='incremental', unique_key='keyed') }} " + f"select id, keyed from {ref('raw')}",
    "mart": f"select s.id, amount, name from {ref('sales')} s, {ref('distinct_rows')} d, {ref('merged')} m",
    "orphan": f"select only_for_orphan from {ref('raw')}",
    "lookup": "select 1 as id",
    "tested": "select 1 as id",
    "published": "select 1 as anything",
    "for_python": "select 1 as a, 2 as b",
    "snake.py": "def model(dbt, session):\n    return dbt.ref('for_python')",
    "for_macro": "select 1 as a",
}
IN_LOOKUP = {"relationships": {"arguments": {"to": "ref('lookup')", "field": "id"}}}
PROPERTIES = {
    "models": [
        model("raw", column("checked") | {"data_tests": ["not_null"]}),
        model("mart", column("id") | {"data_tests": [IN_LOOKUP]}),
        model("tested", column("id") | {"data_tests": ["unique"]}),
        model("published", access="public"),
    ],
    "exposures": [exposure("board", "mart", "snake")],
    "files": {
        "macros/send.sql": "{% macro send() %}{{ run_query('select 1 from ' ~ ref('for_macro')) }}{% endmacro %}"
    },
}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    return project(tmp_path_factory.mktemp("unused"), SQL, "compile", **PROPERTIES)


def tables(rows):
    return [short(each["table"]) for each in rows]


def test_joins_filters_tests_keys_and_doubt_are_uses(compiled):
    report = govern(compiled, "unused", code=1)
    assert (tables(report["tables"]), tables(report["only_tested"])) == (["orphan"], ["tested"])
    assert {short(each["table"]): each["columns"] for each in report["columns"]} == {
        "raw": ["only_for_orphan", "quiet"],
        "inlined": ["checked", "keyed", "once_more", "only_for_orphan", "quiet"],
        "shops": ["motto"],
        "merged": ["id"],
    }


def test_the_project_builds_without_what_was_listed_and_the_catalog_gives_costs(compiled, tmp_path):
    gone = next(each["columns"] for each in govern(compiled, "unused")["columns"] if short(each["table"]) == "raw")
    sql = SQL | {
        "raw": "select " + ", ".join(f"1 as {name}" for name in RAW if name not in gone),
        "orphan": "select 1 as a",
    }
    workspace = project(tmp_path, sql, **PROPERTIES)
    done = workspace.run("build", "--exclude", "snake")
    assert done.code == 0, done.stdout
    report = dbtol.unused(workspace.project, env=workspace.environment())
    assert [(short(each["table"]), each["builds"]) for each in report.rows("tables")] == [("orphan", 1)]
    assert "Costs are those of" in report.summary
    assert workspace.run("govern", "unused", "--environment", "nowhere").code == 2


def test_without_consumers_or_compiled_sql_nothing_is_claimed(tmp_path):
    sql = {"a": "select 1 as x, 2 as y", "b": f"select x from {ref('a')}"}
    report = govern(project(tmp_path, sql, "compile"), "unused", code=0)
    assert report["summary"].startswith("Nothing was judged")
    parsed = project(tmp_path, sql, models=[model("a", column("y"))], exposures=[exposure("board", "b")])
    assert "run `dbt compile`" in govern(parsed, "unused", code=0)["summary"]


@pytest.mark.parametrize("macro", ["test_not_null", "default__test_not_null"])
def test_a_replaced_test_of_dbt_may_need_columns_that_it_does_not_name(tmp_path, macro):
    code = "(model, column_name) %} select * from {{ model }} where {{ column_name }} is null except select 1, 2"
    workspace = project(
        tmp_path,
        {"a": "select 1 as x, 2 as y", "b": f"select x from {ref('a')}"},
        "compile",
        models=[model("a", column("x") | {"data_tests": ["not_null"]})],
        exposures=[exposure("board", "b")],
        files={"macros/not_null.sql": "{% macro " + macro + code + " {% endmacro %}"},
    )
    report = govern(workspace, "unused")
    assert not report["columns"] and [each["column"] for each in report["only_named"]] == ["y"]
