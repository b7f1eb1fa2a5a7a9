"""The shop's pages, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.support import settled

FAILING = "relationships_stg_orders_customer_id__customer_id__ref_stg_customers_"


@pytest.fixture
def page(browser_page):
    return browser_page


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def test_from_a_failing_test_to_its_column_and_the_exposures_at_risk(page, shop_url):
    page.goto(shop_url)
    broken = page.locator("#broken")
    expect(broken).to_contain_text("Got 1 result")
    expect(link(broken, "newsletter")).to_have_count(0)

    link(broken, FAILING).click()
    expect(page.locator("#exposures")).to_contain_text(re.compile("at risk.*revenue_board", re.S))

    link(page, "customer_id").click()
    settled(page)
    expect(page.locator(".box small")).to_contain_text(["stg_orders", "store.orders", "fct_orders"])
    expect(page.locator("tr.start")).to_contain_text(re.compile(r"passthrough\s+store.orders.customer_id"))
    expect(page.locator("tr.start .badge.fail")).to_contain_text("relationships")
    expect(page.locator(".steps tbody tr").first).to_contain_text(re.compile("store.orders.*Origin", re.S))

    page.locator("#exposures a", has_text="revenue_board").click()
    expect(page.locator(".reasons")).to_contain_text("A test fails upstream: stg_orders")
    expect(link(page, "https://bi.example.com/revenue")).to_be_visible()


def test_a_breakage_opens_its_impact_in_the_graph(page, shop_url):
    page.goto(shop_url)
    link(page, "Show in the graph").click()
    expect(page.locator(".box")).to_have_count(7)
    expect(page.locator(".box.downstream", has_text="revenue_board")).to_be_visible()
    expect(page.locator("#panel .reasons")).to_contain_text(FAILING)


def test_search_has_a_shortcut_and_finds_columns_and_descriptions(page, shop_url):
    page.goto(f"{shop_url}/runs")
    page.keyboard.press("/")
    page.keyboard.type("receipts")
    hit = page.locator("#suggestions .hit").first
    expect(hit).to_contain_text(re.compile("crm.customers.*caution.*email", re.S))
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_contain_text("email")
    expect(page.locator(".steps")).to_contain_text("Inherited from crm.customers.email")

    page.keyboard.press("Control+k")
    page.keyboard.type("stg_orders\n")
    expect(page.locator(".hits .hit").first).to_contain_text(re.compile("stg_orders.*degraded", re.S))


def test_the_tree_opens_a_resource_beside_it(page, shop_url):
    page.goto(f"{shop_url}/resources")
    groups = [" ".join(each.split()) for each in page.locator(".tree summary").all_inner_texts()]
    assert groups[:6] == ["Models 11", "Sources 3", "Seeds 1", "Snapshots 1", "Exposures 2", "Tests 8"]
    assert not any(each.endswith(" 0") for each in groups)

    page.get_by_label("Filter by name").fill("fct_")
    expect(page.locator(".tree summary")).to_have_text([re.compile("Models1"), re.compile("Tests1")])
    page.locator(".tree a").first.click()
    pane = page.locator("#pane")
    expect(pane).to_contain_text("One row per order")
    expect(pane).to_contain_text(re.compile("Owner.*finance_analytics.*tier.*gold", re.S))

    link(pane, "SQL").click()
    expect(pane.locator("code")).to_contain_text("{{ ref('stg_orders') }}")
    link(pane, "Compiled").click()
    expect(pane.locator("code")).to_contain_text('"shop"."main"."stg_orders"')
    expect(page.reload() and pane.locator("code b").first).to_have_text("with")

    pane.get_by_role("link", name="Tests").click()
    expect(pane).to_contain_text("unique_fct_orders_order_id")
    link(pane, "Performance").click()
    expect(pane.locator(".chart a").first).to_have_attribute("href", re.compile(r"/runs\?.*day="))
    pane.get_by_role("link", name="Columns").click()
    link(pane, "paid").click()
    expect(page.locator("tr.start")).to_contain_text(re.compile("transformed.*coalesce", re.S | re.I))
    page.go_back()
    expect(pane.locator(".tabs [aria-current]")).to_contain_text("Columns")


def test_tables_sort_and_filter(page, shop_url):
    page.goto(f"{shop_url}/resources")
    names = page.locator("#pane td.name")
    link(page, "Tests passed").click()
    expect(names.first).to_have_text("stg_orders")
    page.get_by_label("Tag", exact=True).select_option("daily")
    expect(names).to_have_text(["fct_orders"])
    page.get_by_label("Owner").select_option("Finance")
    expect(page.get_by_text("No models match")).to_be_visible()

    link(page, "Public models").click()
    expect(names).to_have_text(["dim_customers", "fct_orders"])
    link(page, "Name").click()
    expect(names).to_have_text(["fct_orders", "dim_customers"])
    link(page, "Sources").click()
    expect(names).to_have_text(["crm.customers", "store.orders", "store.payments"])
    link(page, "Exposures").click()
    expect(names).to_have_count(2)
    page.get_by_label("Owner").select_option("Finance")
    expect(names).to_have_text(["revenue_board"])
    expect(page.reload() and names).to_have_text(["revenue_board"])


def test_from_the_tests_to_a_run_and_its_sql(page, shop_url):
    page.goto(f"{shop_url}/tests")
    expect(page.locator("tbody tr").first).to_contain_text(FAILING)
    link(page, "Failing 1").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator(".history a.fail").click()
    expect(page.locator("#result")).to_contain_text(re.compile("Got 1 result.*stg_orders", re.S))

    link(page, "Runs").click()
    expect(page.locator("tbody tr")).to_contain_text(re.compile("success.*1 failed", re.S))
    page.locator("tbody a").click()
    on_path = page.locator(".lane.path a")
    expect(on_path.first).to_be_attached()
    link(page, "Critical path").click()
    expect(page.locator("tbody tr")).to_have_count(on_path.count())
    page.locator(".lane a", has_text="mart_heavy").last.click()
    expect(page.locator("#result code")).to_contain_text("select")


def test_the_theme_is_kept(page, shop_url):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page.goto(f"{shop_url}/lineage")
    light = background()
    page.get_by_role("button", name="Light or dark").click()
    dark = background()
    page.goto(f"{shop_url}/cost")
    assert background() == dark != light
    expect(page.locator(".notice")).to_contain_text("duckdb has no billing unit")


@pytest.mark.slow
def test_an_empty_catalog_says_what_fills_it_and_then_fills(page, serve, workspace, broken_shop):
    page.goto(serve(workspace))
    expect(page.locator("main")).to_contain_text("dbt-ol build")
    workspace.home.mkdir(exist_ok=True)
    broken_shop.copy_to(workspace.root / "copy").home.joinpath("archive").rename(workspace.home / "archive")
    expect(page.locator("#broken")).to_contain_text(FAILING, timeout=60_000)
