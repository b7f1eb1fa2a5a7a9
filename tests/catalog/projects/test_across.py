"""Health, impact and column lineage go on past a project's border."""

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from dbtol.catalog.queries.graphs import impact
from dbtol.catalog.queries.overview import overview
from dbtol.catalog.queries.resource_lists import entries
from dbtol.model import Relation
from tests.catalog.made import model, on_sqlite, run, source, take
from tests.catalog.projects.linked import CORE, ORDERS, STAGED, STAND_IN, core, web
from tests.web.support import settled

pytestmark = pytest.mark.slow

JSON = ("--format", "json")
PARENTS = {
    "ref": STAND_IN,
    "source": replace(source("orders", checked=False), relation=ORDERS.relation),
    "pointer": replace(source("orders", checked=False), relation=ORDERS.pointer),
}


def board(catalog):
    health = catalog.view("web").health["exposure.p.board"]
    return health.level, health.reasons[0]


def causes(catalog, project="web"):
    return [(each.entry.name, each.reason_id) for each in overview(catalog.view(project)).broken]


@pytest.mark.parametrize("link", PARENTS)
def test_health_impact_and_columns_cross_the_border(catalog, ask, link):
    take(catalog, core(3, aside="error"), web(PARENTS[link]))
    assert board(catalog)[0] == "healthy" and not causes(catalog)
    take(catalog, core(2, has_cents="fail"))
    assert board(catalog) == ("degraded", "a test fails upstream: core.staged")
    assert causes(catalog) == [("p.has_cents", "test_failed")]
    take(catalog, core(0.5, orders="error"))
    assert board(catalog) == ("degraded", "the last build failed upstream: core.orders")
    assert causes(catalog) == causes(catalog, "core") == [("orders", "build_failed")]

    below = impact(catalog.view("core"), STAGED.unique_id)
    assert (below.models, [(each.unique_id, each.home.project) for each in below.exposures]) == (
        3,
        [("exposure.p.board", "web")],
    )
    (entry,) = entries(catalog.view("web"), [ORDERS.unique_id])
    assert (entry.materialized, entry.health, entry.home.project) == ("incremental", "degraded", "core")
    shown = ask("show", ORDERS.unique_id, "--project", "web", *JSON).json
    assert (shown["description"], shown["raw_sql"]) == (ORDERS.description, ORDERS.raw_sql)

    def trace(project, *words):
        return ask("trace", *words, "--project", project).stdout

    assert "<- core.staged.cents" in trace("web", "report.euros")
    assert all(each in trace("core", "staged.cents", "--downstream") for each in ("-> web.report.euros", "board"))
    assert "web.report filters on it" in trace("core", "orders.region", "--downstream")
    assert ("No model reads it" in trace("core", "orders.unread", "--downstream")) == (link == "ref")


@on_sqlite
@pytest.mark.parametrize("dbt", ["v2"])
def test_two_real_projects_on_one_database(catalog, ask, workspace, dbt):
    workspace.dbt = dbt
    yaml = {
        "sources": [{"name": "core", "schema": "main", "tables": [{"name": "orders"}]}],
        "exposures": [{"name": "board", "type": "dashboard", "owner": {"name": "F"}, "depends_on": ["ref('report')"]}],
    }
    files = {
        "core/orders.sql": "select {{ var('amount', 1) }} as cents",
        "web/report.sql": "select cents / 100 as euros from {{ source('core', 'orders') }}",
        "web/web.yml": yaml,
    }

    def build(name, *words):
        return workspace.with_project(files, name=name, **{"model-paths": [name]}).run("build", *words).code

    assert [build("core"), build("web")] == [0, 0]
    assert "<- core.orders.cents" in ask("trace", "report.euros", "--project", "web").stdout
    assert catalog.view("web").health["exposure.web.board"].level != "degraded"
    assert build("core", "--vars", "{amount: missing}") == 1
    shown = ask("show", "board", "--project", "web", *JSON).json["entry"]
    assert (shown["health"], causes(catalog)) == ("degraded", [("orders", "build_failed")])


@on_sqlite
def test_a_project_that_the_catalog_lacks_is_no_evidence_of_health(catalog, ask):
    take(catalog, web(STAND_IN))
    assert board(catalog) == ("unknown", "it depends on the project core, whose runs are not in the catalog")
    assert "Incomplete at orders: The project core builds it" in ask("trace", "report.euros").stdout


@on_sqlite
def test_an_unchecked_source_is_judged_by_its_own_projects_history(catalog):
    till = source("till")
    nodes = [till, replace(STAGED, depends_on=(till.unique_id,)), ORDERS]
    take(catalog, run(nodes, 40, project_name="core"), run(nodes, 2, project_name="core"), web(STAND_IN))
    assert board(catalog) == ("degraded", "no freshness result in 30 days upstream: p.raw.till")


@on_sqlite
def test_projects_may_share_unique_ids_and_read_each_other(catalog, ask):
    take(catalog, core(3), web(STAND_IN))
    take(catalog, web(STAND_IN), project="twin")
    exposures = impact(catalog.view("core"), ORDERS.unique_id).exposures
    assert sorted((each.unique_id, each.home.project) for each in exposures) == [
        ("exposure.p.board", "twin"),
        ("exposure.p.board", "web"),
    ]
    steps = ask("trace", "orders.cents", "--downstream", "--project", "web", *JSON).json["steps"]
    assert sorted(each["to"] for each in steps) == ["report.euros", "web.report.euros"]

    ask("project", "delete", "twin")
    report = replace(source("report", checked=False), relation=Relation("db", "s", "report"))
    summary = model("summary", report, package="core", sql="select euros from db.s.report")
    take(catalog, run([*CORE, report, summary], 0.5, project_name="core", statuses={"staged": "error"}))
    assert "<- staged.cents" in ask("trace", "summary.euros", "--project", "core").stdout
    assert board(catalog)[0] == "degraded"
    assert (causes(catalog), causes(catalog, "core")) == (
        [("core.staged", "build_failed")],
        [("staged", "build_failed")],
    )


@on_sqlite
def test_the_pages_lead_into_the_other_project(catalog, workspace, browser_page, serve):
    take(catalog, core(3), web(STAND_IN))
    page, url = browser_page, serve(workspace)
    expect.set_options(timeout=20_000)
    page.goto(f"{url}/lineage/projects?project=web")
    settled(page)
    take(catalog, core(0.5, orders="error"))
    expect(page.get_by_label("core, 3 models, degraded")).to_be_visible()

    page.goto(f"{url}/?project=web")
    expect(page.locator("#broken")).to_contain_text("Upstream, in the project core")
    page.get_by_role("link", name="Open core").click()
    page.locator("#broken").get_by_role("link", name="board").click()
    expect(page).to_have_url(f"{url}/resources/exposure.p.board?project=web&environment=prod")

    page.goto(f"{url}/resources/orders?project=web&tab=tests")
    expect(page.locator("#pane")).to_contain_text("Its tests are in the project core")
    page.goto(f"{url}/resources/report?project=web")
    page.locator("#pane .list").get_by_role("link", name="orders").click()
    expect(page).to_have_url(f"{url}/resources/model.core.orders?project=core&environment=prod")
    page.locator("#exposures").get_by_role("link", name="board").click()
    expect(page.locator(".reasons")).to_contain_text("The last build failed upstream: core.orders")
    page.goto(f"{url}/resources/report/lineage?project=web&column=euros")
    page.locator(".steps").get_by_role("link", name="cents").first.click()
    expect(page).to_have_url(f"{url}/resources/model.core.staged/lineage?project=core&environment=prod&column=cents")
    page.goto("about:blank")


@on_sqlite
@pytest.mark.parametrize("link", ["ref", "source"])
def test_a_star_has_the_other_projects_columns_and_its_model_its_parents(catalog, ask, link):
    parent = PARENTS[link]
    copy = model("copy", parent, package="web", sql=f"select * exclude (unread) from {parent.relation.dotted}")
    take(catalog, run([parent, copy], 1, only=["copy"], project_name="web"), core(2))
    shown = ask("show", "copy", "--project", "web", *JSON).json
    assert ([each["name"] for each in shown["columns"]], shown["gaps"]) == (["cents", "region"], [])
    parents = ask("show", ORDERS.unique_id, "--project", "web", *JSON).json["parents"]
    assert [(each["name"], each["home"]["project"]) for each in parents] == [("core.staged", "core")]
