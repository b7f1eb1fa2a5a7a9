"""Semantic models, metrics and saved queries in the column graph, as real dbt defines them."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.semantic_project import (
    IN_THE_NORTH,
    semantic_project,
)
from tests.web.support import serving

pytestmark = pytest.mark.slow

JSON = ("--format", "json")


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


def test_a_metric_is_traced_by_its_name_alone(built):
    assert "<- customers.area" in built.run("catalog", "trace", "northern").stdout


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
