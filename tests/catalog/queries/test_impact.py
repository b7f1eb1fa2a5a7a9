"""`catalog impact`. DuckDB judges what a dropped column breaks."""

import json

import httpx
import pytest

from tests.governance.projects import EPHEMERAL, exposure, ref, short
from tests.support.workspace import Workspace
from tests.web.support import serving

JSON = ("--format", "json")
ORDERS, PEOPLE = ref("orders"), ref("people")
MODELS = {
    "orders": "select 1 as id, 2 as person_id, 3 as amount",
    "people": "select 2 as id, 'Main Street' as address",
    "named": f"with o as (select * from {ORDERS}) select ID from o",
    "starred": f"select o.*, p.address from {ORDERS} o join {PEOPLE} p on o.person_id = p.id",
    "below_star": f"select id + 1 as next_id from {ref('starred')}",
    "dead_end": f"with o as (select id, amount from {ORDERS}) select amount from o",
    "joined": f"select address from {ORDERS} join {PEOPLE} using (id)",
    "left_out": f"select * exclude (id) from {ORDERS}",
    "correlated": f"select amount from {ORDERS} o where exists (select 1 from {PEOPLE} p where p.id = o.id)",
    "other_id": f"select amount from {ORDERS} where person_id in (select id from {PEOPLE})",
    "inlined": EPHEMERAL + f"select * from {ORDERS}",
    "through_inlined": f"select id from {ref('inlined')}",
    "apart": f"select amount /* not the id */ from {ORDERS}",
}


def workspace_at(root):
    properties = {
        "version": 2,
        "models": [{"name": "orders", "columns": [{"name": "id", "data_tests": ["unique"]}]}],
        "exposures": [exposure("board", "named", owner="Finance"), exposure("sums", "apart")],
    }
    files = {f"models/{name}.sql": sql for name, sql in MODELS.items()}
    return Workspace(root, "v2").with_project(files | {"models/schema.yml": properties})


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    workspace = workspace_at(tmp_path_factory.mktemp("impact"))
    done = workspace.run("build")
    assert done.code == 0, done.stdout
    return workspace


def verdicts(effects):
    return {each["name"]: each["verdict"] for each in effects}


def test_a_dropped_column_breaks_what_the_database_refuses(built, tmp_path):
    dropped = built.run("catalog", "impact", "orders.id", *JSON).json["if_dropped"]
    edited = workspace_at(tmp_path).write({"models/orders.sql": "select 2 as person_id, 3 as amount"})
    edited.plain_dbt("run")
    results = json.loads((edited.target / "run_results.json").read_text())["results"]
    refused = {short(each["unique_id"]) for each in results if each["status"] == "error"}
    assert len(refused) == 7
    assert verdicts(dropped) == dict.fromkeys([*refused, "unique_orders_id"], "breaks") | dict.fromkeys(
        ["starred", "inlined", "board", "apart", "other_id", "sums"], "changes"
    )
    by_name = {each["name"]: each for each in dropped}
    assert (by_name["starred"]["reason"], by_name["board"]["owners"]) == ("Gone: id.", ["Finance"])
    assert "`dbt build` skips it" in by_name["apart"]["reason"]


def test_a_changed_column_reaches_values_and_rows(built):
    found = built.run("catalog", "impact", "orders.id", *JSON).json
    changed = {each["name"]: each["columns"] for each in found["if_changed"]}
    assert (changed["below_star"], changed["joined"]) == (["next_id"], [])
    assert changed.keys().isdisjoint(["apart", "dead_end", "other_id", "sums"])
    assert [each["name"] for each in found["exposures"]] == ["board"]


def test_a_dropped_model_breaks_its_readers(built):
    assert verdicts(built.run("catalog", "impact", "starred", *JSON).json["if_dropped"]) == {"below_star": "breaks"}
    assert "Nothing that this environment" in built.run("catalog", "impact", "below_star.next_id").stdout
    wrong = built.run("catalog", "impact", "orders.nope")
    assert (wrong.code, "orders has no column 'nope'" in wrong.stderr) == (2, True)


def test_the_api_and_the_columns_page_say_the_same(built):
    with serving(built.environment()) as url:
        answer = httpx.get(f"{url}/api/resources/orders/impact?column=id", trust_env=False).json()
        page = httpx.get(f"{url}/resources/orders/lineage?column=id", trust_env=False).text
    assert answer == built.run("catalog", "impact", "orders.id", *JSON).json
    assert "If it is dropped" in page
    assert "Finance" in page


@pytest.mark.parametrize("name", ["raw.fx_rates", "raw.fx_rates.rate"])
def test_an_undeclared_table_is_refused_with_its_readers(tmp_path, name):
    files = {"models/priced.sql": "select rate from raw.fx_rates"}
    hook = {"on-run-start": "create schema raw; create table raw.fx_rates as select 1 as rate"}
    workspace = Workspace(tmp_path, "v2").with_project(files, **hook)
    workspace.run("run")
    done = workspace.run("catalog", "impact", name)
    assert done.code == 2
    assert "raw.fx_rates is not declared in the project, and is read by name in priced" in done.stderr
