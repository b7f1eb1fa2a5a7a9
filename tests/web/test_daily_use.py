"""Back, reload, news that arrives under the user's hands, long names and narrow windows."""

import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from dbtol import model as m
from dbtol.catalog.environment_view import Catalog
from dbtol.settings import Settings
from dbtol.web.markup import markdown
from tests.catalog import made
from tests.web.support import settled

pytestmark = pytest.mark.slow

LONG = "monthly_reconciliation_" * 5


@pytest.fixture
def own(browser_page, serve, workspace):
    """A server with a failing test among long names. Gives its URL, and a function that adds a run of them."""
    raw = made.source("orders", columns=(m.Column(LONG),))
    model = made.model(LONG, raw, sql=f"select {LONG} from db.raw.orders", tags=(LONG,), meta={"owner": LONG})
    nodes = [raw, model, made.check("check", model, column=LONG), made.exposure(f"{LONG}board", model)]
    catalog = Catalog(Settings({"OPENLINEAGE_DBT_CATALOG": (address := f"sqlite:///{workspace.root}/catalog.db")}))

    def add(days, **facts):
        made.take(catalog, made.run(nodes, days, **facts))

    add(3, statuses={"check": "fail"})
    yield serve(workspace, OPENLINEAGE_DBT_CATALOG=address), add
    catalog.database.close()


def test_back_and_reload_return_to_the_same_place(browser_page, company_url):
    page = browser_page
    for path, part in (("/resources", "#pane"), ("/runs/latest", "#main")):
        page.goto(f"{company_url}{path}?project=wide")
        link = page.locator(f"{part} td.name a").nth(40)
        link.click()
        expect(page.locator("h1")).to_contain_text("w039")
        page.go_back()
        expect(link).to_be_in_viewport()
        page.reload()
        expect(link).to_be_in_viewport()


def test_the_trees_filter_stays_in_the_url_when_the_table_changes(browser_page, company_url):
    page = browser_page
    page.goto(f"{company_url}/resources")
    page.get_by_label("Filter by name").fill("staged")
    expect(page.locator(".tree li a")).to_have_count(1)
    page.get_by_label("Tag", exact=True).select_option("daily")
    page.wait_for_url("**tag=daily**")
    page.reload()
    expect(page.locator(".tree li a")).to_have_text(["staged"])


def test_a_new_run_leaves_the_folds_as_they_are(browser_page, own):
    page, (url, add) = browser_page, own
    page.goto(f"{url}/resources/check")
    page.locator("#branch-model summary").click()
    add(1)
    expect(page.locator("h1 .badge")).to_have_text("healthy", timeout=30_000)
    expect(page.locator("#branch-model li")).to_be_hidden()


def test_the_sql_of_a_skipped_model_says_that_it_is_older(browser_page, own):
    page, (url, add) = browser_page, own
    page.goto(f"{url}/resources/{LONG}?tab=sql")
    notice = page.get_by_text("A later build was skipped")
    expect(notice).to_be_hidden()
    add(1, statuses={LONG: "skipped"})
    expect(notice).to_be_visible(timeout=30_000)


def test_the_overview_does_not_call_a_project_well_whose_latest_run_broke_off(browser_page, own):
    page, (url, add) = browser_page, own
    add(2)
    page.goto(url)
    expect(page.get_by_text("Nothing is broken")).to_be_visible()
    add(1, only=[], outcome=m.Outcome.ERROR, error="Compilation Error in orders")
    expect(page.locator("#stopped")).to_contain_text("Compilation Error in orders", timeout=30_000)
    expect(page.get_by_text("Nothing is broken")).to_be_hidden()


def test_a_page_says_when_new_runs_cannot_be_taken_in(browser_page, own, workspace, broken_shop):
    browser_page.goto(own[0])
    with closing(sqlite3.connect(workspace.root / "catalog.db")) as database, database:
        database.execute("update catalog_version set version_num = '9999'")
    workspace.home.mkdir(exist_ok=True)
    broken_shop.copy_to(workspace.root / "copy").home.joinpath("archive").rename(workspace.home / "archive")
    expect(browser_page.locator("#scope")).to_contain_text("New runs cannot be imported", timeout=30_000)


def test_long_names_stay_inside_a_narrow_window(browser_page, own):
    page, (url, _) = browser_page, own
    page.set_viewport_size({"width": 420, "height": 800})
    model = f"/resources/{LONG}"
    for path in ("/", model, f"{model}/lineage?column={LONG}", "/search?q=monthly", "/runs/latest"):
        page.goto(url + path)
        spare = page.locator("main, #pane").evaluate_all("(all) => all.map((e) => e.scrollWidth - e.clientWidth)")
        assert not any(spare), path
    page.goto(f"{url}/lineage?node=model.p.{LONG}")
    expect(page.locator("#panel h2")).to_be_visible()
    node = settled(page).locator(".box.current").bounding_box()
    assert node["y"] + node["height"] <= page.locator("#panel").bounding_box()["y"]


def test_an_error_keeps_the_case_of_a_name(client):
    answer = client().get("/resources/orders/lineage?column=nope", headers={"accept": "text/html"})
    assert ">orders has no column" in answer.text
    assert client().get("/resources/").status_code == 200


@pytest.mark.parametrize(
    ("text", "html"),
    [
        (
            "See https://a.example/x?a=1&b.",
            'See <a href="https://a.example/x?a=1&amp;b">https://a.example/x?a=1&amp;b</a>.',
        ),
        ("(http://a.example/x_(y))", '(<a href="http://a.example/x_(y)">http://a.example/x_(y)</a>)'),
        ("[https://a.example](https://b.example)", '<a href="https://b.example">https://a.example</a>'),
        ("`https://a.example` ftp://a.example", "<code>https://a.example</code> ftp://a.example"),
    ],
)
def test_a_bare_url_in_a_description_is_a_link(text, html):
    assert markdown(text) == f"<p>{html}</p>"
