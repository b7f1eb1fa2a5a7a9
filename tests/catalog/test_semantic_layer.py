"""Semantic models, metrics and saved queries in the column graph, as real dbt defines them."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.governance.projects import SPINE, exposure
from tests.support.workspace import Workspace
from tests.web.support import serving

pytestmark = pytest.mark.slow

JSON = ("--format", "json")
ORDERS = "select 1 as id, 2 as amount, 3 as tax, 'a' as state, current_date as sold_on, 5 as spare, 6 as customer_id"
SQL = {"orders": ORDERS, "customers": "select 6 as id, 'N' as area", "spine": "select current_date as date_day"}
IN_THE_NORTH = "{{ Dimension('customer__region') }} = 'N'"
SAVED = [{"name": "by_status", "query_params": {"metrics": ["revenue"], "group_by": ["Dimension('sale__status')"]}}]
LAST = {"name": "sold_on", "window_choice": "max"}
BEFORE = {"expr": "before", "metrics": [{"name": "northern", "offset_window": "1 month", "alias": "before"}]}
WEEK = {"measure": "one", "cumulative_type_params": {"window": "7 days"}}
V1 = {
    "models": [SPINE],
    "semantic_models": [
        {
            "name": "sales",
            "model": "ref('orders')",
            "defaults": {"agg_time_dimension": "sold_on"},
            "entities": [
                {"name": "sale", "type": "primary", "expr": "id"},
                {"name": "customer", "type": "foreign", "expr": "customer_id"},
            ],
            "dimensions": [
                {"name": "sold_on", "type": "time", "type_params": {"time_granularity": "day"}},
                {"name": "status", "type": "categorical", "expr": "state"},
            ],
            "measures": [
                {"name": "revenue", "agg": "sum", "expr": "amount + tax"},
                {"name": "one", "agg": "sum", "expr": 1},
                {"name": "large", "agg": "percentile", "expr": "customer_id", "agg_params": {"percentile": 0.95}},
                {"name": "last", "agg": "sum", "expr": 1, "non_additive_dimension": LAST},
            ],
        },
        {
            "name": "people",
            "model": "ref('customers')",
            "entities": [{"name": "customer", "type": "primary", "expr": "id"}],
            "dimensions": [{"name": "region", "type": "categorical", "expr": "area"}],
        },
    ],
    "metrics": [
        {"name": "revenue", "label": "R", "type": "simple", "type_params": {"measure": "revenue"}},
        {"name": "northern", "label": "N", "type": "simple", "type_params": {"measure": "one"}, "filter": IN_THE_NORTH},
        {"name": "earlier", "label": "A month ago", "type": "derived", "type_params": BEFORE},
        {"name": "rolling", "label": "W", "type": "cumulative", "type_params": WEEK},
    ],
}
V2 = {
    "models": [
        SPINE,
        {
            "name": "orders",
            "semantic_model": {"enabled": True, "name": "sales"},
            "agg_time_dimension": "sold_on",
            "columns": [
                {"name": "id", "entity": {"type": "primary", "name": "sale"}},
                {"name": "customer_id", "entity": {"type": "foreign", "name": "customer"}},
                {"name": "sold_on", "granularity": "day", "dimension": {"type": "time"}},
                {"name": "state", "dimension": {"type": "categorical", "name": "status"}},
            ],
            "metrics": [
                {"name": "revenue", "label": "R", "type": "simple", "agg": "sum", "expr": "amount + tax"},
                {"name": "northern", "label": "N", "type": "simple", "agg": "sum", "expr": 1, "filter": IN_THE_NORTH},
            ],
        },
        {
            "name": "customers",
            "semantic_model": {"enabled": True, "name": "people"},
            "columns": [
                {"name": "id", "entity": {"type": "primary", "name": "customer"}},
                {"name": "area", "dimension": {"type": "categorical", "name": "region"}},
            ],
        },
    ]
}


def semantic_project(root, dbt):
    files = {f"models/{name}.sql": sql for name, sql in SQL.items()}
    shared = {"version": 2, "saved_queries": SAVED, "exposures": [exposure("board", "metric('revenue')")]}
    return Workspace(root, dbt).with_project(files | {"models/schema.yml": shared | (V1 if dbt == "v1" else V2)})


@pytest.fixture(scope="module", params=["v1", "v2"])
def built(request, tmp_path_factory):
    workspace = semantic_project(tmp_path_factory.mktemp("semantic"), request.param)
    done = workspace.run("run")
    assert done.code == 0, done.stdout
    return workspace


def downstream(workspace, column):
    return workspace.run("catalog", "trace", column, "--downstream", *JSON).json


def test_a_column_reaches_only_what_names_it(built):
    tax = downstream(built, "orders.tax")
    assert [each["to"] for each in tax["steps"]] == ["sales.revenue", "revenue.revenue", "by_status.revenue"]
    assert tax["steps"][0]["formula"] == "sum(amount + tax)"
    assert (tax["exposures"], tax["gaps"]) == (["exposure.tiny.board"], [])
    spare = downstream(built, "orders.spare")
    assert spare["steps"] == spare["exposures"] == spare["gaps"] == []


def test_a_filter_reads_a_dimension_of_another_semantic_model(built):
    area = downstream(built, "customers.area")
    assert area["uses"] == [{"from": "people.region", "kind": "filter", "model": "metric.tiny.northern"}]
    assert area["exposures"] == []
    assert [each["kind"] for each in downstream(built, "customers.id")["uses"]] == ["join"]


def test_definitions_are_shown(built):
    assert "amount + tax" in built.run("catalog", "show", "sales").stdout
    assert built.run("catalog", "show", "northern", *JSON).json["definition"]["filters"] == [IN_THE_NORTH]
    assert "Dimension('sale__status')" in built.run("catalog", "show", "by_status").stdout
    with serving(built.environment()) as url:
        page = httpx.get(f"{url}/resources/sales", trust_env=False).text
    assert "revenue = amount + tax" in page


def test_a_definition_has_its_windows_offsets_and_percentiles(built):
    if built.dbt == "v1":
        shown = "".join(built.run("catalog", "show", name).stdout for name in ("sales", "earlier", "rolling"))
        for words in ("percentile 0.95", "sold_on: takes its max", "northern offset by 1 month", "window of 7 day"):
            assert words in shown
        assert [each["name"] for each in built.run("catalog", "ls", "--search", "ago month", *JSON).json] == ["earlier"]
    assert built.run("catalog", "ls", "--search", "region", *JSON).json[0]["name"] == "people"


def test_a_metrics_page_leads_to_its_trace_which_follows_its_filter(built, serve, browser_page):
    browser_page.goto(f"{serve(built)}/resources/northern")
    browser_page.get_by_role("link", name="Trace it").click()
    expect(browser_page.locator(".step", has_text="people.region")).to_contain_text("filter")
    expect(browser_page.locator(".step", has_text="customers.area")).to_be_visible()


def test_health_is_that_of_an_exposure(tmp_path):
    workspace = semantic_project(tmp_path, "v2")

    def health():
        found = {each["name"]: each["health"] for each in workspace.run("catalog", "ls", *JSON).json}
        return {found[name] for name in ("sales", "revenue", "by_status", "board")}

    assert workspace.run("run").code == 0
    assert health() == {"healthy"}
    (workspace.project / "models/orders.sql").write_text("select no_such_column")
    assert workspace.run("run").code == 1
    assert health() == {"degraded"}
