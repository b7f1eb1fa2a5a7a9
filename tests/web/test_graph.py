"""The lineage graph, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.support import settled


@pytest.fixture
def page(browser_page, shop_url):
    browser_page.goto(f"{shop_url}/lineage")
    return settled(browser_page)


def box(page, name):
    return page.get_by_role("button", name=re.compile(f"^{re.escape(name)},"))


def expect_nodes(page, *names):
    expect(page.locator(".box")).to_have_count(len(names))
    assert sorted(settled(page).locator(".box strong").all_inner_texts()) == sorted(names)


def draw(page, **fields):
    for name, text in fields.items():
        page.locator(f"#selection [name={name}]").fill(text)
    page.get_by_role("button", name="Draw").click()


def test_selectors_and_search_choose_the_nodes(page):
    expect(page.locator(".box")).to_have_count(18)
    expect(page.locator(".box.test, .box.macro")).to_have_count(0)
    draw(page, select="+stg_customers --exclude source:crm")
    expect_nodes(page, "stg_customers")
    expect(page.locator("[name=exclude]")).to_have_value("source:crm")
    draw(page, select="", exclude="", search="unique_countries_code")
    expect(page.locator(".box.test")).to_have_count(1)
    draw(page, search="load_raw")
    expect(page.locator(".box.macro")).to_have_count(1)
    draw(page, search="nothing_has_this")
    expect(page.get_by_text("Nothing is selected")).to_be_visible()


def test_a_bad_selector_is_pointed_at(page):
    draw(page, select="stg_orders+ tags:daily")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'tag'?")
    expect(page.locator("#problem mark")).to_have_text("tags:daily")
    assert page.evaluate("[document.activeElement.name, document.activeElement.selectionStart]") == ["select", 12]
    draw(page, select="tag:daily")
    expect_nodes(page, "fct_orders")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_menu_refocuses_and_back_undoes_it(page):
    box(page, "mailing_list").click(button="right")
    page.get_by_role("menuitem", name="Downstream").click()
    expect_nodes(page, "mailing_list", "newsletter")
    box(page, "newsletter").click(button="right")
    page.get_by_role("menuitem", name="Upstream").click()
    expect_nodes(page, "crm.customers", "stg_customers", "customers_history", "mailing_list", "newsletter")
    page.go_back()
    expect_nodes(page, "mailing_list", "newsletter")


def test_the_keyboard_reaches_nodes_their_menu_and_their_panel(page):
    draw(page, select="1+stg_orders")
    expect_nodes(page, "store.orders", "stg_orders")
    page.get_by_role("application").focus()
    for key in ("ArrowLeft", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#panel h2")).to_have_text("store.orders")
    for key in ("ArrowRight", "m", "ArrowUp", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("[name=select]")).to_have_value("1+stg_orders+1")
    page.keyboard.press("Escape")
    expect(page.locator("#panel")).to_be_hidden()


def test_a_copied_link_restores_the_panel_the_lens_and_the_place(page):
    panel = page.locator("#panel")
    page.get_by_label("Lens").select_option("materialization")
    expect(page.locator(".box.incremental strong")).to_have_text("fct_orders")
    box(page, "fct_orders").click()
    expect(panel).to_contain_text("One row per order")
    panel.get_by_role("tab", name="Relationships").click()
    expect(panel.get_by_role("heading", name="Referenced by")).to_be_visible()
    panel.get_by_role("tab", name="Columns").click()
    page.get_by_role("button", name="Zoom out").click()
    before = page.url
    page.wait_for_function("(before) => location.href !== before", arg=before)
    place = box(settled(page), "fct_orders").bounding_box()

    panel.get_by_role("button", name="Copy link").click()
    page.goto(page.evaluate("navigator.clipboard.readText()"))
    expect(panel.get_by_role("link", name="paid", exact=True)).to_be_visible()
    assert settled(page).locator(".box.incremental.current").bounding_box() == pytest.approx(place, abs=3)
    panel.get_by_role("link", name="Details").click()
    expect(page.locator("h1")).to_contain_text("fct_orders")


def test_each_lens_has_its_own_colours(page):
    for lens, tone in (("health", "degraded"), ("status", "success"), ("materialization", "view"), ("type", "model")):
        page.get_by_label("Lens").select_option(lens)
        expect(box(page, "stg_orders")).to_contain_class(tone)
        expect(page.locator(f"#stage .legend .{tone}")).to_be_visible()
    page.get_by_label("Lens").select_option("time")
    expect(box(page, "stg_orders")).to_have_class(re.compile("heat-"))
    expect(box(page, "dim_customers")).to_contain_text("not built")


def test_pan_zoom_and_fit(page):
    def place():
        return box(settled(page), "fct_orders").bounding_box()

    start = place()
    page.mouse.move(500, 200)
    page.mouse.down()
    page.mouse.move(560, 240, steps=3)
    page.mouse.up()
    assert place() == pytest.approx(start | {"x": start["x"] + 60, "y": start["y"] + 40}, abs=1)
    page.mouse.wheel(0, 100)
    page.wait_for_url(re.compile("at="))
    assert place()["width"] < start["width"]
    page.get_by_role("button", name="Fit").click()
    assert place() == pytest.approx(start, abs=1)


def test_a_whole_dbt_command_can_be_pasted(page):
    draw(page, select="dbt build --target prod -m 'mailing_list+' --full-refresh --threads 4 --exclude=countries")
    expect_nodes(page, "mailing_list", "newsletter")
    expect(page.locator("[name=select]")).to_have_value("mailing_list+")
    expect(page.locator("[name=exclude]")).to_have_value("countries")
    draw(page, select="dbt run --selector nightly")
    expect(page.locator("#problem mark")).to_have_text("selector:nightly")
