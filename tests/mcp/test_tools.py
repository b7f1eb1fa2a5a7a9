"""`catalog mcp`, through the official client."""

import os

from dbtol.mcp.answers import MOST_CHARACTERS, bounded
from tests.mcp.support import assistant
from tests.support.semantic_project import IN_THE_NORTH, semantic_project
from tests.support.workspace import Workspace


def test_every_tool_answers(shop_after, tmp_path):
    shop = shop_after("build", "--vars", "{break_test: true}")[0].copy_to(tmp_path)
    with assistant(shop.environment(), shop.project) as client:
        ask = client.ask
        assert all(each.description and each.annotations.read_only_hint for each in client.tools.values())
        assert "model.shop.stg_orders" in ask("search", text="stg_orders").splitlines()[1]
        assert "[Cut: there are more. Add a word" in ask("search", text="id", limit=2)
        assert "Did you mean stg_orders?" in ask("search", text="stg_ordrs")

        described = ask("describe", name="stg_orders", sql="raw")
        assert "source(" in described and "- order_id" in described and "source.shop.store.orders" in described
        assert "source(" not in ask("describe", name="stg_orders")
        assert "Did you mean stg_orders?" in ask("describe", fails=True, name="stg_ordrs")
        unknown = ask("describe", fails=True, name="zzzz")
        assert "The `search` tool" in unknown and "--" not in unknown

        near = ask("lineage", name="store.orders", depth=1)
        assert "model.shop.stg_orders" in near and "[Cut at depth 1" in near and "fct_orders" not in near
        assert "exposure.shop.revenue_board" in ask("lineage", name="store.orders", depth=9)
        assert "more. Lower `depth`" in ask("lineage", name="store.orders", depth=9, limit=1)
        assert "limit" in ask("lineage", fails=True, name="store.orders", limit=10**6)

        assert "store.orders.id -> stg_orders.order_id" in ask("trace", column="stg_orders.order_id")
        assert "Trace one of the last" in ask("trace", column="store.orders.id", direction="downstream", limit=1)
        assert "Did you mean order_id?" in ask("trace", fails=True, column="stg_orders.ordr_id")

        for broken in (ask("health"), ask("health", name="revenue_board"), ask("runs", run="latest")):
            assert "test.shop.relationships_stg_orders" in broken and "configured to fail" in broken
        assert "relationships" not in ask("health", name="countries")
        assert "1 failed" in ask("runs")
        assert "incident 1 | open | the test relationships_stg_orders" in ask("incidents")
        assert "exposure.shop.revenue_board" in ask("incidents", incident=1)
        assert "It has dev" in ask("runs", fails=True, environment="prod")

        dropped, changed = ask("impact", name="stg_orders.order_id").split("if it is changed")
        assert "- breaks | model.shop.fct_orders" in dropped and "exposure.shop.revenue_board" in changed
        assert "Did you mean store.orders?" in ask("impact", fails=True, name="store.ordrs")
        assert "Did you mean stg_orders?" in ask("impact", fails=True, name="stg_ordrs.order_id")
        assert "more. What breaks is first" in ask("impact", name="store.orders", limit=1)

        assert "`project_dir`" in ask("diff", fails=True, project_dir=str(tmp_path))
        assert client.called == client.tools.keys()


def test_it_starts_empty_picks_up_new_runs_and_compares_the_working_copy(tmp_path):
    shop = Workspace(tmp_path, "v2").with_project({"models/first.sql": "select 1 as id"})
    with assistant(shop.environment(), shop.project) as client:
        assert "empty" in client.ask("runs", fails=True)
        assert shop.run("run").code == 0
        assert "- id" in client.ask("describe", name="first")
        assert "reaches 0 models" in client.ask("impact", name="first.id")
        shop.write({"models/second.sql": "select id from {{ ref('first') }}"})
        assert shop.run("run").code == 0
        assert "first.id -> second.id" in client.ask("trace", column="second.id")
        assert "breaks | model.tiny.second" in client.ask("impact", name="first.id")

        unchanged = client.ask("diff")
        assert "0 nodes changed" in unchanged and "OUT OF DATE" not in unchanged
        shop.write({"models/first.sql": "select 1 as number"})
        assert "OUT OF DATE: this misses later edits to models/first.sql" in client.ask("diff")
        assert shop.run("compile").code == 0
        edited = client.ask("diff")
        assert "verdict: breaks | unique_id: model.tiny.second" in edited and "OUT OF DATE" not in edited

        # The answer is kept only while the rules, the manifest and the environment stay as they are.
        shop.write({"governance.yml": "nonsense: 1"})
        assert "unknown key `nonsense`" in client.ask("diff", fails=True)
        (shop.project / "governance.yml").unlink()
        assert client.ask("diff") == edited
        assert shop.run("run", "--select", "first", "--target-path", "elsewhere").code == 0
        assert "0 nodes changed" in client.ask("diff")
        (shop.project / "models" / "second.sql").unlink()
        assert "later edits to models." in client.ask("diff")
        (shop.project / "target" / "manifest.json").unlink()
        assert "Run `dbt compile`, then call `diff` again" in client.ask("diff", fails=True)


def test_an_edit_is_seen_in_a_folder_that_jinja_names_and_behind_a_link(tmp_path):
    files = {"marts/a.sql": "select 1 as id", "staging/b.sql": "select 1 as id", "../common/c.sql": "select 1 as id"}
    folders = ["{{ env_var('MARTS') }}", "{{ var('staging', 'staging') }}"]
    shop = Workspace(tmp_path, "v2").with_project(files, **{"model-paths": folders})
    shop.variables["MARTS"] = "marts"
    (shop.project / "marts/linked").symlink_to(tmp_path / "common")
    assert shop.run("run").code == 0
    (tmp_path / "common/back").symlink_to(shop.project / "marts")
    os.utime(tmp_path / "common", (0, 0))
    shop.write(dict.fromkeys(files, "select 2 as id"))
    with assistant(shop.environment(), shop.project) as client:
        warning = client.ask("diff").splitlines()[1]
    assert warning.startswith("OUT OF DATE") and "back" not in warning
    assert [each for each in ("marts/a.sql", "staging/b.sql", "marts/linked/c.sql") if each not in warning] == []


def test_the_semantic_layer_and_an_oddly_named_source_are_described(tmp_path):
    workspace = semantic_project(tmp_path, "v2")
    workspace.write({"models/raw.yml": {"sources": [{"name": "raw", "tables": [{"name": "Odd Name/1"}]}]}})
    assert workspace.run("run").code == 0
    with assistant(workspace.environment(), workspace.project) as client:
        assert "formula: sum(amount + tax)" in client.ask("describe", name="revenue")
        assert f"filter: {IN_THE_NORTH}" in client.ask("describe", name="northern")
        assert "- status | dimension | categorical | state" in client.ask("describe", name="sales")
        assert "grouped by: Dimension('sale__status')" in client.ask("describe", name="by_status")
        # dbt Core v2 spells it otherwise in its unique id.
        assert "source.tiny.raw.Odd__Name__1" in client.ask("describe", name="raw.Odd__Name__1")


def test_a_long_answer_is_cut_and_says_so():
    answer = bounded(["x" * 100] * 1000)
    assert len(answer) < MOST_CHARACTERS + 100 and answer.endswith("a lower `limit`.]")
