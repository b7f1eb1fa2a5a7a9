"""Ways to need a column without selecting it. dbt and DuckDB judge `catalog impact` and `govern unused`."""

import json

import pytest

import dbtol
from tests.governance.projects import exposure, govern, ref, short
from tests.support.semantic_project import semantic_project
from tests.support.workspace import Workspace

BASE, OTHER = ref("base"), ref("other")
COLUMNS = {"id": "1", "kind": "'a'", "amount": "10", "spare": "0"}
READERS = {
    "unioned": f"select * from {BASE} union all select * from {OTHER}",
    "by_name": f"select * from {BASE} union all by name select * from {OTHER}",
    "copied": f"select * from {BASE}",
    "both_branches": f"select * from {BASE} union all select * from {ref('copied')}",
    "aliased": f"select a as id from {BASE} as t(a, b, c, d)",
    "cte_aliased": f"with t(a, b, c, d) as (select * from {BASE}) select a as id, d from t",
    "ordinal": f"select * from {BASE} order by 4",
    "early_ordinal": f"select * from {BASE} order by 1",
    "row_in": f"select id from {OTHER} where (id, kind, amount, spare) in (select * from {BASE})",
    "any_row": f"select id from {OTHER} where exists (select * from {BASE})",
    "outer_name": f"select id from {BASE} where exists (select 1 from {ref('lookup')} where code = amount)",
    "appended": "{{ config(materialized='incremental') }} " + f"select * from {BASE}",
    "synced": f"{{{{ config(materialized='incremental', on_schema_change='sync_all_columns') }}}} select * from {BASE}",
    "branching": "{{ config(materialized='incremental') }} "
    f"select id from {BASE} {{% if is_incremental() %}} where amount > 0 {{% endif %}}",
    "hooked": "{{ config(materialized='table', post_hook='delete from {{ this }} where amount = 0') }} "
    f"select * from {BASE}",
    "unit_tested": f"select id from {BASE}",
}
SNAPSHOT = (
    "{% snapshot history %}{{ config(target_schema='main', unique_key='id', strategy='check', check_cols=['amount']) }}"
    f"select * from {BASE}{{% endsnapshot %}}"
)


def select(*without):
    return "select " + ", ".join(f"{value} as {name}" for name, value in COLUMNS.items() if name not in without)


def built(root, sql, files=(), dbt="v2", first=(), **properties):
    """`first` are the models that others name by hand, which dbt would build in any order."""
    models = {f"models/{name}.sql": code for name, code in sql.items()}
    workspace = Workspace(root, dbt).with_project(models | {"models/schema.yml": properties} | dict(files))
    in_order = [["run", "--select", *first], ["build", "--exclude", *first], ["compile"]]
    for words in in_order if first else [["build"]]:
        done = workspace.run(*words)
        assert done.code == 0, done.stdout
    return workspace


def failures(workspace, *words):
    workspace.plain_dbt(*words)
    results = json.loads((workspace.target / "run_results.json").read_text())["results"]
    return {each["unique_id"] for each in results if each["status"] in ("error", "fail")}


def breaks(workspace, name):
    with dbtol.open_catalog(env=workspace.environment()) as catalog:
        return {each.unique_id: each.reason for each in catalog.impact(name).if_dropped if each.verdict == "breaks"}


def test_a_dropped_column_breaks_what_the_next_build_refuses(tmp_path):
    given = [{"input": "ref('base')", "rows": [{"id": 1, "amount": 2}]}]
    workspace = built(
        tmp_path,
        {"base": select(), "other": select(), "lookup": "select 1 as code", **READERS},
        {
            "snapshots/history.sql": SNAPSHOT,
            "tests/by_hand.sql": f"select 1 from {ref('any_row')} where id > (select max(amount) from main.base)",
        },
        unit_tests=[{"name": "fixed", "model": "unit_tested", "given": given, "expect": {"rows": [{"id": 1}]}}],
    )
    foreseen = breaks(workspace, "base.amount")
    assert "Its check_cols names amount." in foreseen.values()
    assert "Its hook names amount." in foreseen.values()
    workspace.write({"models/base.sql": select("amount")})
    refused = failures(workspace, "build")
    assert len(refused) == 11
    # dbt Core v1 refuses a fixture with a column that its table lacks. v2 lets it pass.
    assert foreseen.keys() == refused | {"unit_test.tiny.unit_tested.fixed"}


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    sql = {
        "base": select(),
        "other": select(),
        "wide": "select 1 as id, 2 as in_cte, 3 as excluded, 4 as audited, 5 as in_fixture, 6 as in_test, 7 as free",
        "hook_lookup": "select 0 as code",
        "test_lookup": "select 0 as code",
        "unioned": f"select * from {BASE} union all select * from {OTHER}",
        "dead_end": f"with w as (select id, in_cte from {ref('wide')}) select id from w",
        "left_out": f"select id from (select * exclude (excluded) from {ref('wide')})",
        "audit": f"select audited from {ref('wide')}",
        "grouped": f"select id, kind, count(*) as n from {BASE} group by all",
        "deduplicated": f"select distinct id, kind from {BASE}",
        "reused": f"select amount * 2 as doubled, doubled + 1 as id from {BASE}",
        "hooked": "{{ config(materialized='table', "
        "post_hook='delete from {{ this }} where id in (select code from main.hook_lookup)') }} "
        "select 1 as id",
        "contracted": "select 1 as id",
    }
    read = ("unioned", "dead_end", "left_out", "grouped", "deduplicated", "reused", "hooked")
    sql["mart"] = " union all ".join(f"select id from {ref(name)}" for name in read)
    given = [{"input": "ref('wide')", "format": "csv", "rows": "id,in_fixture\n1,2\n"}]
    by_hand = "select 1 from {{ ref('mart') }} m, main.test_lookup, main.wide where m.id < code * in_test"
    contract = {"contract": {"enforced": True}, "access": "public", "materialized": "table"}
    return built(
        tmp_path_factory.mktemp("idle"),
        sql,
        {"tests/by_hand.sql": by_hand},
        first=["hook_lookup", "test_lookup"],
        models=[
            {"name": "audit", "columns": [{"name": "audited", "data_tests": ["not_null"]}]},
            {"name": "contracted", "config": contract, "columns": [{"name": "id", "data_type": "int"}]},
        ],
        unit_tests=[{"name": "fixed", "model": "dead_end", "given": given, "expect": {"rows": [{"id": 1}]}}],
        exposures=[exposure("board", "mart")],
    )


def test_only_what_can_go_is_called_unused(idle):
    report = govern(idle, "unused")
    assert report["tables"] == []
    assert {short(each["table"]): each["columns"] for each in report["columns"]} == {
        "wide": ["free"],
        "grouped": ["n"],
        "unioned": ["amount", "kind", "spare"],
    }
    named = {f"{short(each['table'])}.{each['column']}": short(each["named_by"][0]) for each in report["only_named"]}
    assert named == {
        "wide.in_cte": "dead_end",
        "wide.excluded": "left_out",
        "wide.audited": "audit",
        "reused.doubled": "reused",
        **dict.fromkeys(["base.spare", "other.kind", "other.amount", "other.spare"], "unioned"),
    }


def test_hooks_tests_and_contracts_break_too(idle):
    assert [short(each) for each in breaks(idle, "hook_lookup")] == ["hooked"]
    assert [short(each) for each in breaks(idle, "test_lookup")] == ["by_hand"]
    assert list(breaks(idle, "contracted.id").values()) == ["Its SQL and its contract disagree on id."]


def test_a_trace_names_each_model_whose_rows_a_column_may_decide(idle):
    assert "deduplicated drops duplicates by it" in idle.run("catalog", "trace", "base.kind", "--downstream").stdout
    by_hook = idle.run("catalog", "trace", "hook_lookup.code", "--downstream").stdout
    assert "Incomplete at hooked: It has a hook" in by_hook
    assert "No model reads it" not in by_hook


def test_the_semantic_layer_needs_its_time_spine(tmp_path):
    workspace = semantic_project(tmp_path, "v2")
    assert workspace.run("run").code == 0
    assert govern(workspace, "unused")["tables"] == []
    assert breaks(workspace, "spine")["metric.tiny.revenue"] == "model.tiny.spine is its time spine."


def test_a_pipe_that_names_a_column_breaks(tmp_path):
    sql = {"a": "select 1 as id, 2 as amount", "b": f"from {ref('a')} |> set id = amount + 1 |> select id"}
    space = Workspace(tmp_path, "v2").with_project({f"models/{name}.sql": text for name, text in sql.items()})
    space.run("run")
    effects = space.run("catalog", "impact", "a.amount", "--format", "json").json["if_dropped"]
    assert [(each["name"], each["verdict"]) for each in effects] == [("b", "breaks")]
