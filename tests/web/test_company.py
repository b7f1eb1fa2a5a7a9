"""Several projects, history, cost, a wide graph and awkward text, in a browser."""

import csv
import re

import pytest
from playwright.sync_api import expect

from dbtol.catalog.environment_view import Catalog
from dbtol.settings import Settings
from tests.catalog import made
from tests.web.company import MARKUP, ODD_NAME
from tests.web.support import settled

pytestmark = pytest.mark.slow


@pytest.fixture
def visit(browser_page, company_url):
    return lambda path: browser_page.goto(company_url + path) and settled(browser_page)


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name, exact=True).click()
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_switch_changes_project_and_environment(visit):
    page = visit("/resources")
    expect(page.locator("#scope summary")).to_contain_text("p/prod")
    page.get_by_label("Project and environment").click()
    page.locator("#scope a", has_text="dev").click()
    expect(page.locator("#pane td.name")).to_have_text(["staged"])
    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".heading p")).to_contain_text("dev")


def test_references_cross_projects(visit):
    page = visit("/lineage?node=model.p.orders&tab=relationships")
    page.locator("#panel").get_by_role("link", name="report").click()
    expect(page.locator("#scope summary")).to_contain_text("web/prod")

    page = visit("/lineage/projects")
    expect(page.locator("tbody td")).to_have_text(["orders", "p", "report", "web"])
    page.locator(".box", has_text="web").click()
    expect(page.locator(".box small")).to_have_text(["model of p", "model"])


def test_a_trace_labels_its_steps_and_says_where_it_is_incomplete(visit):
    page = visit("/resources/model.p.staged/lineage?column=cents")
    expect(page.locator(".step .badge")).to_have_text(["rename", "passthrough", "transformed"])
    expect(page.locator(".steps")).to_contain_text(re.compile("Inherited from raw.orders.amount.*cents / 100", re.S))
    expect(page.locator(".notice")).to_contain_text("incomplete at opaque, web.report")
    page.locator(".box", has_text="euros").first.click()
    expect(page.locator("tr:focus")).to_contain_text("not_null")
    page.get_by_role("link", name="Upstream").click()
    expect(page.locator(".box strong")).to_have_text(["cents", "amount"])


def test_performance_ranks_and_its_bars_lead_to_runs(visit):
    page = visit("/performance")
    for title, first in (("Longest on average", "orders"), ("Most failed builds", "staged"), ("Markedly", "2 s → 9 s")):
        expect(page.locator(".card", has_text=title).locator("li").first).to_contain_text(first)
    page.get_by_role("link", name="By job").click()
    expect(page.locator(".legend").first.locator("li")).to_have_text(["build", "run"])
    assert [row["failures"] for row in downloaded(page, "CSV")] == ["0", "0", "1", "0"]
    page.locator(".chart a").nth(2).click()
    expect(page.locator("tbody tr")).to_have_text([re.compile("run.*failed", re.S)])
    page.go_back()
    page.get_by_role("link", name="Table").click()
    expect(page.locator("tbody tr")).to_have_count(4)


def test_cost_by_day_model_and_job(visit):
    page = visit("/cost")
    expect(page.locator(".stat").first).to_have_text("Cost15.00USD")
    expect(page.locator("tbody tr").first).to_contain_text(re.compile("orders.*15.00", re.S))
    assert [row["cost"] for row in downloaded(page, "CSV by day")] == ["5.0", "5.0", "", "5.0"]
    page.get_by_role("link", name="Jobs").click()
    expect(page.locator("td.name")).to_have_text(["build", "run"])
    page.get_by_role("link", name="Table").click()
    expect(page.locator("table").first.locator("tbody tr")).to_have_count(4)
    page.get_by_role("link", name="slot hours").click()
    expect(page.locator(".notice").last).to_contain_text("price of slot hours is missing")
    page.get_by_role("link", name="Readers").click()
    expect(page.get_by_text("No reader is known")).to_be_visible()
    usage = visit("/resources/orders?tab=performance").locator("figure", has_text="Usage, TiB")
    expect(usage.locator("a title")).to_have_text([re.compile("used: 1.00")] * 3)


def test_long_lists_come_in_pages_and_a_wide_graph_is_packed(visit):
    page = visit("/resources?project=wide")
    page.locator(".tree summary").click()
    expect(page.locator(".tree li a")).to_have_count(60)
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#pane td.name").first).to_have_text("w049")
    page.get_by_role("button", name="Show more").scroll_into_view_if_needed()
    expect(page.locator(".tree a", has_text="w100")).to_be_attached()

    page = visit("/resources/w400?project=wide")
    expect(page.locator(".tree [aria-current]")).to_be_in_viewport()
    page.get_by_role("button", name="Show earlier").click()
    expect(page.locator(".tree a", has_text="w300")).to_be_attached()

    page = visit("/resources/base/lineage?project=wide&column=id")
    expect(page.locator("#if-dropped")).to_be_visible(timeout=30_000)
    assert page.url.endswith("&verdicts=1")

    page = visit("/lineage?project=wide")
    expect(page.locator(".box")).to_have_count(0)
    assert page.evaluate("""() => {
        const canvas = document.querySelector("canvas");
        return canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean);
    }""")
    page.get_by_role("application").press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator(".box.current strong")).to_have_text("base")
    expect(page.locator("#panel h2")).to_have_text("base")


def test_users_text_stays_text(visit):
    page = visit("/resources/odd")
    prose = page.locator(".prose")
    expect(prose).to_contain_text(f"Bold {MARKUP} <script>")
    links = prose.locator("a").evaluate_all("(links) => links.map((link) => link.href)")
    assert links == ["https://example.com/a", "mailto:a@example.com", "https://example.com/a.png"]
    expect(prose.locator("td.align-right")).to_have_text("2")

    for path in (
        *("/", "/resources/odd?tab=sql", "/resources/odd?tab=columns", "/lineage?node=model.p.odd", "/runs/latest"),
        *("/search?q=onerror", "/performance", "/cost", "/resources/board", "/resources"),
    ):
        expect(visit(path).locator("main")).to_contain_text(MARKUP)
        expect(page.locator("main :is(img, script, [href^=javascript])")).to_have_count(0)
    assert "'=1+1" in [row["owners"] for row in downloaded(page, "CSV")]

    page.locator("#pane").get_by_role("link", name=ODD_NAME).click()
    page.get_by_role("link", name="Show in the graph").click()
    expect(page.locator(".box.current strong")).to_have_text(ODD_NAME)
    visit("/resources/odd?tab=columns").locator("#pane").get_by_role("link", name=ODD_NAME).click()
    expect(page.locator("h1")).to_have_text(ODD_NAME)


def test_open_pages_show_a_new_run(browser_page, serve, workspace):
    page, model = browser_page, made.model("first")
    catalog = Catalog(Settings({"OPENLINEAGE_DBT_CATALOG": (address := f"sqlite:///{workspace.root}/catalog.db")}))
    made.take(catalog, made.run([model], 2))
    url = serve(workspace, OPENLINEAGE_DBT_CATALOG=address)
    page.goto(f"{url}/lineage?lens=status")
    expect(page.locator(".box.success")).to_have_count(1)
    runs = page.context.new_page()
    runs.goto(f"{url}/runs")
    made.take(catalog, made.run([model], 1, statuses={"first": "error"}))
    catalog.database.close()
    expect(runs.locator("tbody .badge")).to_have_text(["failed", "success"], timeout=30_000)
    expect(page.locator(".box.error")).to_have_count(1, timeout=30_000)
