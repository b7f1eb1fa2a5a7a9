from itertools import permutations

import pytest
from attrs import evolve
from msgspec.structs import replace

from dbtol.catalog.projects.environments import type_from_name
from dbtol.catalog.queries.graphs import project_graph, resource_graph
from dbtol.catalog.queries.overview import overview
from dbtol.catalog.queries.tests import list_tests
from dbtol.lineage import Tracer
from dbtol.model import Column, Outcome, TableFacts
from tests.catalog.made import ago, check, exposure, model, names, run, source, take

JSON = ("--format", "json")
A = model("a", sql="select 1 as id, 2 as x")
B = model("b", A, sql="select * from db.s.a")


def columns(ask, name, *more):
    return [each["name"] for each in ask("show", name, *JSON, *more).json["columns"]]


@pytest.fixture
def traced(monkeypatch):
    seen, trace = [], Tracer.trace
    monkeypatch.setattr(Tracer, "trace", lambda self, node, sql: seen.append(node.name) or trace(self, node, sql))
    return seen


def test_a_model_appears_with_its_first_result_and_goes_with_the_manifest(catalog, ask):
    inlined, unused = (model(name, materialized="ephemeral") for name in ("inlined", "unused"))
    nodes = [A, B, inlined, unused, model("c", inlined), model("d")]
    take(catalog, *(run(nodes, 9, command=command) for command in ("compile", "generate")))
    assert names(ask("ls", *JSON)) == []
    assert "no run in prod has built it" in ask("show", "a").stderr
    take(catalog, run(nodes, 8, only=["a", "c"], statuses={"a": "error"}), run(nodes, 7, only=["d"], command="clone"))
    assert names(ask("ls", *JSON)) == ["a", "c", "d", "inlined"]
    take(catalog, run([A, B], 6, only=[], command="test"))
    assert names(ask("ls", *JSON)) == ["a"]
    changes = [(each["name"], each["change"]) for each in ask("ls", "--changed", *JSON).json]
    assert changes == [("c", "removed"), ("d", "removed"), ("inlined", "removed"), ("a", "added")]
    take(catalog, run(nodes, 5, only=[]))
    assert names(ask("ls", *JSON)) == ["a"]


def test_a_manifest_that_may_be_incomplete_drops_nothing(catalog, ask):
    take(catalog, run([A, B], 3), run([replace(A, description="")], 2, only=[], outcome=Outcome.ERROR))
    take(catalog, replace(run([], 1.5, outcome=Outcome.ERROR), project=None, results=None))
    take(catalog, run([A], 1, only=[], command="parse"))
    assert [(each["name"], each["description"]) for each in ask("ls", *JSON).json] == [(n, "Described.") for n in "ab"]
    assert [each["status"] for each in ask("runs", *JSON).json] == ["failed", "failed", "success"]


def test_a_partial_run_keeps_the_sql_and_lineage_of_the_rest(catalog, ask, traced):
    take(catalog, run([A, B], 4), run([A, B], 3))
    assert traced == ["a", "b"]
    wider, edited = model("a", sql="select 1 as id, 2 as x, 3 as y"), model("b", sql="select 0", description="New.")
    take(catalog, run([wider, edited], 2, only=["a"]))
    b = ask("show", "b", *JSON).json
    assert (b["raw_sql"], b["compiled_sql"], b["description"]) == (B.raw_sql, B.raw_sql, "New.")
    assert [each["name"] for each in b["parents"]] == ["a"]
    assert (columns(ask, "a"), columns(ask, "b"), traced[2:]) == (["id", "x", "y"], ["id", "x"], ["a"])
    take(catalog, run([wider, B], 1, only=["b"]))
    assert columns(ask, "b") == ["id", "x", "y"]


def test_runs_give_the_same_state_in_any_order_and_any_number_of_times(catalog, ask):
    gone, newer = model("gone"), model("a", sql="select 1 as id", description="Newer.")
    runs = [
        run([A, B, gone], 3),
        run([newer, B, check("t", B)], 2, only=["a"], statuses={"a": "error"}),
        run(
            [replace(newer, description="Newest.", raw_sql="select 9"), B, check("t", B)], 1, only=["t"], command="test"
        ),
    ]
    states = []
    for index, order in enumerate(permutations(runs)):
        take(catalog, *order, *order, environment=f"e{index}")
        where = ("--environment", f"e{index}", *JSON)
        a = ask("show", "a", *where).json
        facts = (a["description"], a["raw_sql"], a["compiled_sql"], a["last_run"]["status"], a["built_at"])
        builds = {each["name"]: each["builds"] for each in ask("performance", *where).json["most_executed"]}
        states.append((names(ask("ls", *where)), facts, builds, len(ask("runs", *where).json)))
    facts = ("Newest.", A.raw_sql, A.compiled_sql, "error", ago(3, 1).isoformat().replace("+00:00", "Z"))
    assert states == [(["a", "b"], facts, {"a": 2, "b": 1, "gone": 1}, 3)] * 6


def test_a_model_keeps_its_upstream_when_a_parent_is_renamed(catalog, ask):
    raw = source("t")
    old, new = (model(name, raw) for name in ("old", "new"))
    before, after = (model("b", each, sql=f"select id from db.s.{each.name}") for each in (old, new))
    runs = [run([raw, old, before], 2), run([raw, new, after], 1, only=["new"])]
    for index, order in enumerate(permutations(runs)):
        take(catalog, *order, environment=f"e{index}")
        where = ("--environment", f"e{index}")
        assert names(ask("ls", "--select", "+b", *where, *JSON)) == ["b", "new", "raw.t"]
        listed = ask("ls", *where, *JSON).json
        assert [each["name"] for each in listed if "upstream_freshness_unchecked" in each["reason_ids"]] == ["b", "new"]
        assert ask("show", "b", *where, *JSON).json["compiled_sql"] == before.raw_sql
    assert "It has left the project" in ask("trace", "b.id", "--environment", "e0").stdout


def test_descriptions_and_traces_pass_through_an_ephemeral_model(catalog, ask):
    top = model("top", sql="select 1 as id, 2 as cents", columns=(Column("id", description="Far."),))
    described = (Column("key", description="Near."), Column("euros", description="In euros."))
    sql = "select id as key, cents / 100 as euros, cents from db.s.top"
    inner = model("inner", top, sql=sql, materialized="ephemeral", columns=described)
    outer = "select key, euros as paid, euros * 2 as twice, cents from __dbt__cte__inner"
    take(catalog, run([top, inner, model("end", inner, sql=f"with __dbt__cte__inner as ({sql}) {outer}")]))
    assert [each["description"] for each in ask("show", "end", *JSON).json["columns"]] == ["Near.", "In euros.", "", ""]
    steps = ask("trace", "inner.euros", "--downstream", *JSON).json["steps"]
    assert [(each["to"], each["kind"]) for each in steps] == [("end.paid", "rename"), ("end.twice", "transformed")]


def test_an_unchanged_node_is_not_stored_again(catalog):
    def stored():
        with catalog.database.reading() as connection:
            tables = ("documents", "statements", "nodes")
            return [connection.exec_driver_sql(f"select count(*) from catalog_{each}").scalar() for each in tables]

    take(catalog, run([A, B], 2))
    before = stored()
    take(catalog, run([A, B], 1))
    assert stored() == before


def test_catalog_json_fills_in_columns_later_unless_it_is_of_another_target(catalog, ask):
    raw = source("t", columns=(Column("ID", description="The key.", tags=("key",)),))
    star = model("star", raw, sql="select * from db.raw.t")
    first = run([raw, star], 1)
    take(catalog, first)
    assert "Incomplete" in ask("trace", "star.id").stdout

    def seen(schema, days):
        facts = TableFacts(
            evolve(raw.relation, schema=schema), (Column("id", "INT"), Column(schema, "TEXT")), ago(days)
        )
        return replace(first, project=replace(first.project, tables={raw.unique_id: facts}))

    take(catalog, seen("raw", 0.5), seen("dev", 0.2))
    key, other = ask("show", "raw.t", *JSON).json["columns"]
    assert (key["data_type"], key["description"], key["tags"], other["name"]) == ("INT", "The key.", ["key"], "raw")
    assert [name.lower() for name in columns(ask, "star")] == ["id", "raw"]
    assert "Incomplete" not in ask("trace", "star.id").stdout


def test_a_description_is_inherited_only_where_the_values_are_the_same(catalog, ask):
    top = model("top", sql="select 1 as id", columns=(Column("id", description="Far."),))
    mid = model("mid", top, sql="select id as key from db.s.top", columns=(Column("key", description="Near."),))
    end = model("end", mid, sql="select key, key + 1 as next from db.s.mid")
    by_hand = model("by_hand", sql="select id from db.s.top")
    take(catalog, run([top, mid, end, by_hand, check("t", mid, column="KEY")]))
    key, following = ask("show", "end", *JSON).json["columns"]
    assert (key["description"], key["described_by"]) == ("Near.", {"table": "model.p.mid", "column": "key"})
    assert following["description"] == ""
    steps = ask("trace", "top.ID", "--downstream", *JSON).json["steps"]
    assert [(each["to"], each["kind"], each["model"], each["tests"]) for each in steps] == [
        ("mid.key", "rename", "model.p.mid", "not_null (success)"),
        ("by_hand.id", "passthrough", "model.p.by_hand", ""),
        ("end.key", "passthrough", "model.p.end", ""),
        ("end.next", "transformed", "model.p.end", ""),
    ]
    assert "Its known columns are key, next" in ask("trace", "end.nope").stderr


@pytest.mark.parametrize(
    ("kind", "examples"),
    [
        ("production", "prod PROD prod_eu snowflake-production prd2"),
        ("staging", "staging stg uat pre-prod nonprod"),
        ("ci", "ci prod_ci pr_123 slim-ci"),
        ("development", "dev default product precision alice dev_prod"),
    ],
)
def test_an_environment_is_typed_by_its_name(kind, examples):
    assert {type_from_name(name) for name in examples.split()} == {kind}


def test_a_run_changes_only_its_own_environment(catalog, ask):
    take(catalog, run([A], target_name="dev"), run([A, B], target_name="ci"))
    assert names(ask("ls", *JSON)) == ["a"]
    assert names(ask("ls", "--environment", "ci", *JSON)) == []
    take(catalog, run([model("c")], target_name="eu"))
    assert "--environment" in ask("ls").stderr
    assert ask("environment", "set", "eu", "--type", "production").code == 0
    assert names(ask("ls", *JSON)) == ["c"]
    assert names(ask("ls", "--environment", "dev", *JSON)) == ["a"]
    take(catalog, run([A], project_name="q"))
    assert "--project" in ask("ls").stderr
    assert names(ask("ls", "--project", "q", *JSON)) == ["a"]


def test_projects_see_each_other_through_public_models(catalog, ask):
    hidden = model("hidden", package="core")
    public, further = (model(name, hidden, package="core", access="public") for name in ("orders", "further"))
    take(catalog, run([hidden, public, further], project_name="core"))
    take(catalog, run([hidden, public, further, model("report", public)], only=["report"]))
    graph = resource_graph(catalog.view("p"))
    assert ([(each.name, each.external) for each in graph.nodes], graph.edges) == (
        [("orders", True), ("report", False)],
        [(0, 1)],
    )
    assert "model.p.report in p" in ask("show", "orders", "--project", "core").stdout
    assert project_graph(catalog.database).edges == [("core", "p", 1)]


def test_run_status_and_counts(catalog, ask):
    nodes = [A, check("t", A), B]
    take(catalog, run(nodes, 3, statuses={"t": "fail", "b": "skipped"}), run(nodes, 2, statuses={"a": "error"}))
    take(catalog, run(nodes, 1, statuses={"b": "interrupted"}, outcome=Outcome.ABORTED))
    listed = ask("runs", *JSON).json
    assert [each["status"] for each in listed] == ["aborted", "failed", "success"]
    assert "1 passed, 1 interrupted" in ask("runs", "--status", "aborted").stdout
    _, row = ask("runs", "--status", "tests_failed").stdout.splitlines()
    assert "success, but tests failed" in row
    assert row.endswith("1 passed, 1 skipped  1 failed")
    detail = ask("runs", listed[2]["invocation_id"][:8], "--sql", *JSON).json
    assert [(each["name"], each["message"], each["sql"]) for each in detail["results"][:2]] == [
        ("a", "said success", A.compiled_sql),
        ("t", "said fail", "select 1"),
    ]


def test_old_runs_lose_their_detail_and_then_go(catalog, ask, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_DBT_CATALOG_FULL_RUNS", "2")
    monkeypatch.setenv("OPENLINEAGE_DBT_CATALOG_HISTORY_DAYS", "20")
    rare = model("rare")
    take(catalog, run([rare], 30))
    take(catalog, *(run([rare, model("a", sql=f"select {days}")], days, only=["a"]) for days in (10, 9, 2, 1)))
    details = [ask("runs", each["invocation_id"], "--sql", *JSON).json for each in ask("runs", *JSON).json]
    kept = [(each["results"][0]["sql"], each["results"][0]["seconds"], each["in_full"]) for each in details]
    assert kept == [("select 1", 1, True), ("select 2", 1, True), (None, 1, False), (None, 1, False)]
    latest = ask("show", "rare", *JSON).json
    assert (latest["last_run"]["message"], latest["compiled_sql"]) == ("said success", rare.compiled_sql)
    with catalog.database.reading() as connection:
        bodies = connection.exec_driver_sql("select body from catalog_statements").scalars().all()
    assert b"select 10" not in bodies


def test_a_stale_environment_is_marked_and_pruned(catalog, ask):
    take(catalog, run([A], 92, target_name="old"), run([A], 88))
    assert "is stale" in ask("ls", "--environment", "old").stderr
    assert ask("prune", "--dry-run").stdout == "would remove p (old)\n"
    assert ask("prune").stdout == "removed p (old)\n"
    assert [(each["name"], each["stale"]) for each in ask("environment", "list", *JSON).json] == [("prod", False)]


def test_search_finds_names_columns_and_descriptions_as_text(catalog, ask):
    odd = model("odd", sql='select 1 as "Ünit_price"', description="=Straße 100%\0 \x1b[31mred", tags=("=cmd",))
    take(catalog, run([A, B, odd, check("odd_test", odd)]))
    for text, found in {"STRASSE üNIT": ["odd"], "%": ["odd"], "odd": ["odd"], "odd_test": ["odd_test"]}.items():
        assert names(ask("ls", "--search", text, *JSON)) == found
    assert names(ask("ls", "--search", "x", "--exclude", "a", *JSON)) == ["b"]
    assert "\x1b" not in ask("show", "odd").stdout
    assert ",'=cmd," in ask("ls", "--format", "csv").stdout


def test_the_overview_leads_from_a_cause_to_what_it_affects(catalog):
    nodes = [A, check("t", A), B, check("u", B), exposure("board", B)]
    take(catalog, run(nodes, 1), run(nodes, statuses={"t": "fail", "b": "skipped", "u": "skipped"}))
    found = overview(catalog.view())
    (broken,) = found.broken
    assert (broken.entry.name, broken.message, broken.impact.models) == ("t", "said fail", 1)
    assert [each.name for each in found.impact.exposures] == ["board"]
    assert found.health["model"] == {"degraded": 1, "caution": 1, "unknown": 0, "healthy": 0}
    tests = [(t.name, t.pass_rate, [each.status for each in t.history]) for t in list_tests(catalog.view()).tests]
    assert tests == [("t", 0.5, ["success", "fail"]), ("u", 1, ["success", "skipped"])]
