"""The column graph as `catalog trace` and the API show it, on projects that real dbt has built."""

import httpx
import pytest

from tests.governance.projects import EPHEMERAL, exposure, ref
from tests.support.workspace import Workspace
from tests.web.support import serving

pytestmark = pytest.mark.slow

JSON = ("--format", "json")
MODELS = {
    "sales": "select 1 as id, 2 as amount, 3 as shop_id, 'new' as state, 4 as unread",
    "shops": "select 3 as shop_id, 'Main Street' as name",
    "inlined": EPHEMERAL + f"select id, amount, amount as amount_copy, 'web' as channel from {ref('sales')}",
    "by_channel": f"select channel, sum(amount) as total from {ref('inlined')} group by 1",
    "named": f"select name from {ref('sales')} join {ref('shops')} using (shop_id) where state = 'new'",
    "without_ref": f"-- depends_on: {ref('named')}\nselect name from main.shops",
    "short": "{{ config(materialized='ephemeral', alias='other_name') }} "
    + f"select name as label from {ref('shops')}",
    "labelled": f"select label from {ref('short')}",
}


@pytest.fixture(scope="module", params=["v1", "v2"])
def built(request, tmp_path_factory):
    exposures = [exposure("board", "named"), exposure("channels", "by_channel"), exposure("list", "without_ref")]
    files = {f"models/{name}.sql": sql for name, sql in MODELS.items()}
    files["models/schema.yml"] = {"version": 2, "exposures": exposures}
    workspace = Workspace(tmp_path_factory.mktemp("trace"), request.param).with_project(files)
    done = workspace.run("build")
    assert done.code == 0, done.stdout
    return workspace


def downstream(workspace, column, *more):
    return workspace.run("catalog", "trace", column, "--downstream", *more)


def test_a_column_that_is_only_joined_or_filtered_on_is_read(built):
    assert downstream(built, "sales.state").stdout.splitlines() == [
        "sales.state",
        "  named filters on it",
        "Exposures reached: board, list",
    ]
    assert downstream(built, "sales.shop_id", *JSON).json["uses"] == [
        {"from": "sales.shop_id", "kind": "join", "model": "model.tiny.named"}
    ]
    assert downstream(built, "sales.unread").stdout == "sales.unread\nNo model reads it.\n"


def test_an_ephemeral_model_is_a_step_like_any_other(built):
    assert "No model reads it." in downstream(built, "inlined.amount_copy").stdout
    channel = downstream(built, "inlined.channel", *JSON).json
    assert [each["to"] for each in channel["steps"]] == ["by_channel.channel"]
    assert (channel["exposures"], channel["gaps"]) == (["exposure.tiny.channels"], [])
    steps = built.run("catalog", "trace", "labelled.label", *JSON).json["steps"]
    assert [(each["from"], each["kind"]) for each in steps] == [
        ("short.label", "passthrough"),
        ("shops.name", "rename"),
    ]


def test_impact_follows_a_table_that_is_named_without_ref(tmp_path):
    files = {
        "models/top.sql": "select 1 as id",
        "models/reader.sql": "select id from main.top",
        "models/schema.yml": {"version": 2, "exposures": [exposure("board", "reader")]},
    }
    workspace = Workspace(tmp_path, "v2").with_project(files)
    assert [workspace.run("run", "--select", name).code for name in ("top", "reader")] == [0, 0]
    assert workspace.run("catalog", "ls").code == 0
    with serving(workspace.environment()) as url:
        impact = httpx.get(f"{url}/api/resources/top/impact", trust_env=False).json()
        page = httpx.get(f"{url}/resources/top/lineage?column=id", trust_env=False).text
    assert (impact["models"], [each["name"] for each in impact["exposures"]]) == (1, ["board"])
    assert "Exposures that it reaches" in page


@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_the_shops_payments_are_a_chain(shop_after, tmp_path, dbt):
    shop = shop_after("build", dbt=dbt)[0].copy_to(tmp_path)
    steps = downstream(shop, "store.payments.amount_cents", *JSON).json["steps"]
    assert [(each["distance"], each["to"]) for each in steps[:4]] == [
        (1, "stg_payments.amount"),
        (2, "int_card_payments.amount"),
        (3, "int_payments.paid"),
        (4, "fct_orders.paid"),
    ]
    assert sum("100" in (each["formula"] or "") for each in steps) == 1


def test_moving_to_dbt_v2_changes_no_model(shop_after, tmp_path):
    shop = shop_after("build")[0].copy_to(tmp_path)
    shop.dbt = "v2"
    assert shop.run("build").code == 0
    assert {each["change"] for each in shop.run("catalog", "ls", "--changed", *JSON).json} == {"added"}
