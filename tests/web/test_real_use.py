"""Long names, large graphs, a network that drops, and a catalog that changes under an open page."""

import csv
import io

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from dbtol import model as m
from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.projects.manage import delete_project
from dbtol.settings import Settings
from tests.catalog import made
from tests.support.workspace import Workspace
from tests.web.support import serving, settled

pytestmark = pytest.mark.slow

LONG = "int_finance__revenue_recognition_by_legal_entity_and_product_line"
PAYMENTS = replace(
    made.source("payments", columns=(m.Column("cents", description="What was paid."),)),
    source=m.Source("raw", description="Replicated from the till."),
)
HUB = made.model("hub", PAYMENTS, sql="select cents from db.raw.payments")
NODES = [
    PAYMENTS,
    HUB,
    *(made.model(f"{LONG}_{end}", HUB, sql="select cents from db.s.hub") for end in ("daily", "weekly")),
    *(made.model(f"spoke{number:02}", HUB) for number in range(76)),
    *(made.model("calendar", package=package, relation=m.Relation("db", package, "dates")) for package in "pq"),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Workspace(tmp_path_factory.mktemp("site"), dbt=None)
    site.variables = {"OPENLINEAGE_DBT_CATALOG": f"sqlite:///{site.root}/catalog.db"}
    site.catalog = Catalog(Settings(site.variables))
    made.take(site.catalog, made.run(NODES, 1))
    expect.set_options(timeout=20_000)
    with serving(site.environment()) as site.url:
        yield site
    site.catalog.database.close()


def is_inside(part, whole):
    inner, outer = part.bounding_box(), whole.bounding_box()
    sides = (("x", "width"), ("y", "height"))
    return all(outer[at] - 1 <= inner[at] <= outer[at] + outer[size] - inner[size] + 1 for at, size in sides)


def test_long_names_keep_their_ends(site, browser_page, tmp_path):
    page = browser_page
    for path, places in (("/resources?find=int&", ("td.name a", "li > a")), ("/lineage?select=int*&", (".box",))):
        page.goto(f"{site.url}{path}project=p")
        for place in places:
            name = page.locator(place).filter(has_text="_weekly").first
            expect(end := name.locator(".cut > span").last).to_have_text("line_weekly")
            assert is_inside(end, name)
        page.screenshot(path=tmp_path / f"{path[1:4]}.png")


def test_a_bar_of_the_timeline_keeps_its_names_end(site, browser_page):
    made.take(site.catalog, made.run(NODES[:4], 1), project="short")
    browser_page.goto(f"{site.url}/runs/latest?project=short")
    name = browser_page.locator(".lane foreignObject", has_text="_weekly").first
    expect(end := name.locator(".cut > span").last).to_have_text("line_weekly")
    assert is_inside(end, name)


def test_a_refocus_can_be_read_and_a_link_shows_its_node(site, browser_page, tmp_path):
    page = browser_page
    page.goto(f"{site.url}/lineage?project=p&select=hub")
    settled(page).locator(".box").click(button="right", force=True)
    page.get_by_role("menuitem", name="Both ways").click()
    expect(page.locator(".legend")).to_contain_text("model 79")
    assert settled(page).locator(".box.current").bounding_box()["width"] > 90
    page.screenshot(path=tmp_path / "refocus.png")
    page.goto(f"{site.url}/lineage?project=p&node=model.p.spoke70&at=9000,-9000,1")
    expect(page.locator(".box.current")).to_contain_text("spoke70")
    assert is_inside(settled(page).locator(".box.current"), page.locator(".surface"))


def test_a_label_selects_its_node_and_a_misspelt_name_gets_a_suggestion(site, browser_page, tmp_path):
    page = browser_page
    page.goto(f"{site.url}/lineage?project=p&select=raw.payments%2B1 calendar")
    expect(page.locator(".box strong")).to_have_text(["hub", "p.calendar", "q.calendar", "raw.payments"])
    page.goto(f"{site.url}/lineage?project=p&select=%2Bpaymnets")
    expect(page.locator("#suggestion")).to_have_text("Did you mean raw.payments?")
    page.screenshot(path=tmp_path / "suggestion.png")


def test_the_panel_shows_no_other_node_after_a_network_cut(site, browser_page):
    page = browser_page
    page.goto(f"{site.url}/lineage?project=p&select=hub spoke01&node=model.p.hub")
    expect(page.locator("#panel h2")).to_have_text("hub")
    page.route("**/lineage/panel*", lambda route: route.abort())
    settled(page).locator(".box", has_text="spoke01").click(force=True)
    expect(page.locator("#panel h2")).to_have_count(0)
    page.unroute("**/lineage/panel*")
    expect(page.locator("#panel h2")).to_have_text("spoke01")
    page.faults[:] = [each for each in page.faults if "ERR_FAILED" not in each]


def test_a_held_update_says_so_and_a_deleted_projects_page_comes_to_rest(site, browser_page, tmp_path):
    page = browser_page
    made.take(site.catalog, made.run(NODES[:2], 3), project="brief")
    page.goto(f"{site.url}/resources?project=brief")
    page.locator("#filter-health").focus()
    made.take(site.catalog, made.run(NODES[:3], 2), project="brief")
    expect(update := page.get_by_role("button", name="The catalog has changed")).to_be_visible()
    page.screenshot(path=tmp_path / "held.png")
    update.click()
    expect(page.locator("tbody tr")).to_have_count(2)
    page.locator("h1").select_text()
    made.take(site.catalog, made.run(NODES[:4], 1), project="brief")
    expect(update).to_be_visible()
    page.evaluate("getSelection().removeAllRanges()")
    expect(page.locator("tbody tr")).to_have_count(3)

    delete_project(site.catalog.database, "brief")
    assert site.run("catalog", "project", "add", "empty", "--fields").code == 0
    for project in ("brief", "empty"):
        page.goto(f"{site.url}/resources?project={project}")
        poll, revision = (page.locator("#scope").get_attribute(f"data-{each}") for each in ("poll", "revision"))
        assert page.request.get(site.url + poll).json() == revision
    page.faults[:] = [each for each in page.faults if "404" not in each]


@pytest.mark.parametrize(
    ("words", "found"),
    [("DB.Q.dates", ["q.calendar"]), ("hub.cents", ["hub"]), ("hub.euros", []), ("till", ["raw.payments"])],
)
def test_search_finds_relations_columns_and_collections(site, browser_page, words, found):
    browser_page.goto(f"{site.url}/search?project=p&q={words}")
    expect(browser_page.locator("main .hit-name strong")).to_have_text(found)


def test_the_csv_has_the_screens_columns(site, browser_page):
    text = browser_page.request.get(f"{site.url}/resources?project=p&format=csv").text()
    row = next(csv.DictReader(io.StringIO(text)))
    assert (row["name"], row["last_seconds"], row["test_pass_rate"]) == ("hub", "1.0", "")


def test_the_command_tells_packages_apart_and_describes_a_column_once(site):
    def ask(*words):
        return site.run("catalog", *words, "--project", "p")

    assert made.names(ask("ls", "-s", "calendar", "--format", "json")) == ["p.calendar", "q.calendar"]
    assert "Did you mean hub?" in ask("ls", "-s", "hubb+").stderr
    assert ask("trace", f"{LONG}_daily.cents").stdout.count("What was paid.") == 1


def test_a_columns_page_has_every_effect_and_one_notice_for_its_gaps(site, browser_page):
    page, stars = (
        browser_page,
        [made.model(f"star{n}", PAYMENTS, sql="select * from db.raw.payments") for n in range(22)],
    )
    sql = " union all ".join(f"select cents from db.s.{each.name}" for each in stars)
    made.take(site.catalog, made.run([PAYMENTS, *stars, made.model("every", *stars, sql=sql)]), project="wide")
    page.goto(f"{site.url}/resources/every/lineage?project=wide&column=cents")
    expect(page.locator(".notice")).to_have_count(1)
    expect(page.locator("#if-dropped")).to_contain_text("Nothing that the catalog knows of would break")
    page.goto(f"{site.url}/resources/raw.payments/lineage?project=wide&column=cents")
    page.locator("#if-changed").get_by_role("link", name="Show all").click()
    expect(page.locator("#if-changed tbody tr")).to_have_count(23)
