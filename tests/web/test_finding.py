"""Searching the example, and reading it on a phone."""

import pytest
from playwright.sync_api import expect

from tests.support.workspace import Workspace

pytestmark = pytest.mark.slow

PHONE = {"width": 375, "height": 700}
# The words, and the first hits.
SEARCHES = {
    "revenue by day": ["revenue_board", "revenue_by_country.v1", "revenue_by_country.v2", "fct_orders"],
    "country revenues": ["revenue_by_country.v1", "revenue_by_country.v2"],
    "daily": ["fct_orders"],
    "Finance": ["fct_orders", "int_payments", "revenue_board"],
    "growth@example.com": ["dim_customers", "newsletter"],
    "orders.paid": ["fct_orders"],
}


@pytest.fixture(scope="module")
def exported(broken_shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finding") / "site"
    assert broken_shop.run("catalog", "export", folder).code == 0
    return folder.as_uri()


def test_the_server_and_the_export_find_the_same(shop_url, exported, browser):
    page = browser.new_page()
    for address in (f"{shop_url}/search", f"{exported}/search.html"):
        for words, best in SEARCHES.items():
            page.goto(f"{address}?q={words}")
            expect((hits := page.locator("main .hit-name strong")).first).to_be_visible()
            assert sorted(hits.all_inner_texts()[: len(best)]) == sorted(best), (address, words)
    page.close()


def test_the_command_finds_owners_and_shows_their_address(broken_shop):
    assert "fct_orders" in broken_shop.run("catalog", "ls", "--search", "daily finance").stdout
    assert "revenue_board" in broken_shop.run("catalog", "ls", "--search", "revenue zzz").stderr
    assert "finance@example.com" in broken_shop.run("catalog", "show", "int_payments").stdout


def test_an_export_can_be_read_on_a_phone(exported, browser):
    page = browser.new_page(viewport=PHONE)
    page.goto(f"{exported}/resources/model.shop.fct_orders.html#column-paid")
    top, made, search = (page.locator(each).bounding_box() for each in (".top", "#made", "#search"))
    assert top["y"] <= made["y"] and made["y"] + made["height"] <= search["y"] < top["y"] + top["height"]
    assert search["width"] > 250 and page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    name, source = (page.locator("#column-paid a").nth(place).bounding_box() for place in (0, 1))
    assert 57 < name["x"] < PHONE["width"] and source["height"] < 45
    page.close()


def test_back_shows_nothing_after_signing_out(broken_shop, serve, browser_page):
    page, token = browser_page, "a-token-of-some-length"
    page.goto(serve(broken_shop, OPENLINEAGE_DBT_CATALOG_TOKEN=token))
    page.locator("[name=token]").fill(token)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Resources").click()
    expect(page.locator("main")).to_contain_text("stg_orders")
    page.get_by_role("button", name="Sign out").click()
    for _ in range(2):
        page.go_back()
        expect(page.locator("[name=token]")).to_be_visible()
        assert "stg_orders" not in page.content()


def test_a_long_project_name_leaves_room_for_the_search_on_a_phone(tmp_path, serve, browser):
    space = Workspace(tmp_path, "v2")
    space.with_project({"models/a.sql": "select nope"}, name="northwind_logistics_analytics_platform").run("run")
    page = browser.new_page(viewport=PHONE)
    page.goto(serve(space))
    assert page.evaluate("[...document.querySelectorAll('main, .name')].every(e => e.scrollWidth <= e.clientWidth)")
    page.locator("#scope summary").click()
    for each in ("#search", "#scope .menu"):
        box = page.locator(each).bounding_box()
        assert box["width"] >= 100 and box["x"] + box["width"] <= PHONE["width"]
    page.close()
