"""`catalog export`: its files, and Chromium on them."""

import re
import signal
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.queries.graphs import impact
from dbtol.catalog.queries.neighbours import exposures_below
from dbtol.model import Kind, Node, Outcome
from dbtol.model.semantic_layer import SemanticDefinition, SemanticElement
from dbtol.settings import Settings
from dbtol.web.export.addresses import safe_name
from dbtol.web.export.site import export_site
from tests.catalog import made
from tests.catalog.projects import linked
from tests.web.company import MARKUP
from tests.web.exported_site import contents, crawl, export
from tests.web.support import settled

ORDERS = "resources/model.shop.stg_orders.html"
# Not the settings, nor the cost, which names the warehouse's users.
SECTIONS = {"index", "lineage", "search", "resources", "tests", "runs"}


@pytest.fixture(scope="module")
def site(broken_shop, tmp_path_factory):
    return export(broken_shop, tmp_path_factory.mktemp("host") / "team" / "dbt docs")


@pytest.fixture
def catalog_here(tmp_path):
    catalog = Catalog(Settings({"OPENLINEAGE_DBT_CATALOG": f"sqlite:///{tmp_path}/catalog.db"}))
    yield catalog
    catalog.database.close()


@pytest.fixture(params=["disk", "subpath"])
def address(request, site):
    if request.param == "disk":
        yield site.as_uri()
        return
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site.parents[1])) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/team/dbt%20docs"
        server.shutdown()


def test_no_link_is_dead_and_no_setting_is_written(site, broken_shop):
    pages = crawl(site)
    assert "Broken now" in pages["index.html"]
    assert {ORDERS, "resources.html", "tests.html", "runs.html", "lineage.html"} <= pages.keys()
    assert "ref(" in pages["resources/model.shop.dim_customers.html"]
    everything = b"".join(contents(site).values()).decode()
    assert str(broken_shop.root) not in everything and "/settings" not in everything
    assert {name.split("-")[0].removesuffix(".html") for name in pages if "/" not in name} == SECTIONS


@pytest.mark.slow
def test_chromium_walks_it(browser, address):
    page, faults = browser.new_page(viewport={"width": 1440, "height": 900}), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("request", lambda sent: sent.url.startswith(address) or faults.append(sent.url))
    page.goto(f"{address}/index.html")
    page.get_by_role("button", name="Light or dark").click()
    page.get_by_role("link", name="Show in the graph").first.click()
    expect(page.locator(".box.current")).to_contain_text("stg_orders")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.locator("[name=lens]").select_option("time")
    expect(page.locator("#stage .legend")).to_contain_text("not built")
    page.get_by_label("Find a node by name").fill("stg_orders")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("stg_orders")
    page.get_by_role("link", name="Compiled").last.click()
    expect(page.locator(".code:visible")).not_to_contain_text("source(")
    page.locator("#column-order_id td:last-child").get_by_role("link", name="fct_orders.order_id").click()
    expect(page.locator("tr:target")).to_contain_text("stg_orders.order_id")
    settled(page).locator(".box", has_text="stg_orders").click()
    expect(page.locator("h1")).to_contain_text("stg_orders")

    page.locator("#search").fill("stg_orders.order_id")
    page.locator("#suggestions .chip").first.click()
    expect(page.locator("tr:target td:first-child")).to_have_text("order_id")
    page.locator("#search").fill("Dim_Customers")
    page.keyboard.press("Enter")
    expect(page.locator("#hits strong").first).to_have_text("dim_customers")
    for section in ("Resources", "Tests", "Runs"):
        page.locator(".rail").get_by_role("link", name=section).click()
        expect(page.locator("h1")).to_have_text(section)
    page.locator("td.name a").first.click()
    expect(page.locator(".timeline")).to_be_visible()
    page.close()
    assert faults == []


def test_select_and_no_sql(broken_shop, site, tmp_path):
    narrow = export(broken_shop, tmp_path / "site", "--select", "dim_customers", "stg_payments", "--no-sql")
    pages, everything = crawl(narrow), crawl(site)
    models = {name.split(".")[2] for name in pages if name.startswith("resources/model.")}
    assert models == {"dim_customers", "stg_payments"}
    assert "Broken now" in pages["index.html"], "the failing test is upstream of the selection"
    assert not any("relationships_stg_orders" in name for name in pages)
    affected = re.compile(r"Affects [1-9].*")
    assert affected.findall(pages["index.html"]) == affected.findall(everything["index.html"]) != []
    assert "stg_customers" not in pages["resources.html"] + (narrow / "data/graph-type.js").read_text()
    whole, left = " ".join(everything.values()), " ".join(pages.values()).lower()
    for code in ("ref(", "select ", "sum(", "configured to fail"):
        assert code in whole.lower() and code not in left, code
    refused = broken_shop.run("catalog", "export", str(narrow), "--select", "tag:none")
    assert refused.code == 2 and crawl(narrow) == pages


def test_other_projects_and_odd_names_leave_no_dead_link(company, tmp_path):
    catalog = Catalog(Settings(company.variables))
    for project in ("p", "web"):
        view = catalog.view(project)
        export_site(catalog, view, tmp_path / project)
        crawl(tmp_path / project)
        below = exposures_below(view)
        for unique_id in (each for each, node in view.nodes.items() if not node.test):
            assert below.get(unique_id, []) == impact(view, unique_id).exposures
    catalog.database.close()
    assert 'href="model.p.orders.html"' in (tmp_path / "web/resources/model.web.report.html").read_text()
    assert "Open in p" not in (tmp_path / "web/resources/model.p.orders.html").read_text()
    assert MARKUP.encode() not in b"".join(path.read_bytes() for path in tmp_path.rglob("*.html"))


def test_a_failure_in_another_project_is_told_without_a_link_to_it(catalog_here, tmp_path):
    made.take(catalog_here, linked.core(2, has_cents="fail"), linked.web(linked.STAND_IN))
    for name, select in (("web", ""), ("web", "report"), ("core", "")):
        export_site(catalog_here, catalog_here.view(name), tmp_path / "site", select=select)
        overview = crawl(tmp_path / "site")["index.html"]
        assert "has_cents" in overview and "board" in overview
        assert not re.search(r"href=[^>]*>Open core", (tmp_path / "site/index.html").read_text("utf-8"))


def test_the_commit_and_what_is_unusual_are_shown(catalog_here, tmp_path):
    nodes = [made.model("slow")]
    made.take(catalog_here, *(made.run(nodes, days, commit="abc12345" * 5) for days in range(20, 5, -1)))
    export_site(catalog_here, catalog_here.view(), tmp_path / "site")
    pages = crawl(tmp_path / "site")
    assert "Unusual now" in pages["index.html"]
    assert all("from commit abc12345" in text for text in pages.values())
    assert sum(name.startswith("runs/") and "-show-" not in name for name in pages) == 10


def test_no_sql_leaves_no_code_or_message_in_any_file(catalog_here, tmp_path):
    raw = made.source("orders")
    raw = replace(raw, source=replace(raw.source, loaded_at="max(CANARY)"))
    hooked = {"pre-hook": ["select 'CANARY'"]}
    raw = replace(raw, meta={"measure": {"filter": "CANARY"}, "Measure.Filter": "CANARY"})
    staged = made.model("staged", raw, sql="select 'CANARY' || id as id from db.raw.orders", config=hooked)
    opaque = made.model("opaque", staged, sql="select CANARY from db.s.staged where (((")
    nodes = [raw, staged, opaque, made.check("has_id", staged, column="id || 'CANARY'")]
    measure, code = SemanticElement("measure", "total", "id + CANARY", "sum"), ("CANARY",)
    definition = SemanticDefinition((measure,), "simple", "sum(CANARY)", filters=code, group_by=code)
    for kind in (Kind.SEMANTIC_MODEL, Kind.METRIC, Kind.SAVED_QUERY):
        nodes.append(Node(f"{kind.value}.p.sales", kind, "sales", "p", fqn=("p", "sales"), semantic=definition))
    failed = made.run(nodes, 2, statuses={"opaque": "error", "has_id": "fail"}, freshness={"orders": "error"})
    failed = replace(
        failed,
        results=tuple(replace(each, message="CANARY") for each in failed.results),
        freshness=tuple(replace(each, message="CANARY") for each in failed.freshness),
    )
    made.take(catalog_here, failed, made.run(nodes, 1, only=[], outcome=Outcome.ERROR, error="CANARY"))
    for sql in (True, False):
        export_site(catalog_here, catalog_here.view(), tmp_path / "site", sql=sql)
        holders = {path.name for path, content in contents(tmp_path / "site").items() if b"CANARY" in content.upper()}
        assert ({"index.html", "model.p.staged.html", "source.p.raw.orders.html"} <= holders) if sql else not holders
        assert ("metric.p.sales.html" in holders) == sql
        assert 'id="stopped"' in (tmp_path / "site/index.html").read_text("utf-8"), "the run that gave an error"


def test_only_called_macros_and_tests_that_need_one_have_a_page(catalog_here, tmp_path):
    def macro(name, *calls):
        package, short = name.split(".")
        return Node(f"macro.{name}", Kind.MACRO, short, package, macros=tuple(f"macro.{each}" for each in calls))

    macros = [macro("p.own", "utils.star"), macro("utils.star", "utils.inner"), macro("utils.inner")]
    macros += [macro("utils.idle"), macro("dbt.is_incremental", "dbt.inside"), macro("dbt.inside")]
    orders = replace(made.model("orders"), macros=("macro.dbt.is_incremental",))
    tests = [made.check(name, orders, column="id") for name in ("passes", "fails")]
    tests = [replace(each, description="", test=replace(each.test, arguments={"values": ["paid"]})) for each in tests]
    made.take(catalog_here, made.run([orders, *tests, *macros], statuses={"fails": "fail"}))
    export_site(catalog_here, catalog_here.view(), tmp_path / "site")
    pages = crawl(tmp_path / "site")
    names = {name.split(".")[2] for name in pages if name.startswith("resources/")}
    assert names == {"orders", "fails", "own", "star", "inner", "is_incremental"}
    assert 'values: ["paid"]' in pages["resources/model.p.orders.html"]
    assert re.search(r"model.p.orders.html#test-\d+\W+passes", (tmp_path / "site/data/search.js").read_text())


def test_a_box_has_room_for_its_name(browser, catalog_here, tmp_path):
    names = [
        "dim_customers",
        "stg_payments",
        "mom_summary_by_week",
        "FCT_ORDERS_DAILY",
        "WWW_MEMBER_SUMMARY",
        "größe_ändern",
    ]
    made.take(catalog_here, made.run(list(map(made.model, names))))
    export_site(catalog_here, catalog_here.view(), tmp_path / "site")
    with browser.new_page() as page:
        page.goto((tmp_path / "site/lineage.html").as_uri())
        titles = page.locator(".box strong")
        expect(titles).to_have_count(len(names))
        is_cut = "each => each.matches('.cut') || each.scrollWidth > each.clientWidth"
        assert titles.evaluate_all(f"all => all.filter({is_cut}).map(each => each.textContent)") == []


def test_other_files_are_refused_and_an_interrupted_export_changes_nothing(broken_shop, tmp_path):
    site = export(broken_shop, tmp_path / "site", "--select", "dim_customers")
    (site / "CNAME").write_text("mine")
    before = contents(site)
    refused = broken_shop.run("catalog", "export", str(site))
    assert refused.code == 2 and "holds CNAME" in refused.stderr and contents(site) == before
    (site / "CNAME").unlink()
    before = contents(site)

    # The signal comes once the first resource is written.
    script = (
        "import os, sys; from dbtol.web.export import site; from dbtol.cli import run;"
        "site.search_row = lambda *_: os.kill(os.getpid(), int(os.environ['SIGNAL'])); run()"
    )
    for number in (signal.SIGINT, signal.SIGKILL):
        command = [sys.executable, "-c", script, "catalog", "export", site]
        assert subprocess.run(command, env=broken_shop.environment(SIGNAL=str(int(number)))).returncode != 0
        assert contents(site) == before
    assert (tmp_path / ".site.dbt-ol-export" / "new" / "resources").is_dir()
    export(broken_shop, site, "--select", "stg_orders")
    assert list(tmp_path.iterdir()) == [site] and not (site / "resources/model.shop.dim_customers.html").exists()


def test_file_names_stay_apart_on_any_file_system():
    ids = ["model.a.b", "model.a.B", "model.a.é", "model.a._", "source.a./../b", "x" * 300, "x" * 301]
    names = {safe_name(each).lower() for each in ids}
    assert len(names) == len(ids) and all(len(each) < 120 and "/" not in each for each in names)
