"""Real dbt, a real server and a browser."""

import pytest
from playwright.sync_api import expect

from tests.support.programs import wait_until
from tests.support.workspace import Workspace

pytestmark = pytest.mark.slow

PROFILE = {"type": "duckdb", "path": "tiny.duckdb", "database": "tiny"}
BOARD = {"name": "board", "type": "dashboard", "owner": {"name": "Finance"}, "depends_on": ["ref('revenue')"]}


def project(root, dbt, files, **settings):
    properties = {"models": [{"name": "orders", "config": {"meta": {"owner": "Sales"}}}], "exposures": [BOARD]}
    shared = {
        "profiles.yml": {"tiny": {"target": "prod", "outputs": {"prod": PROFILE}}},
        "models/revenue.sql": "select sum(amount) as total from {{ ref('orders') }}",
        "models/properties.yml": properties,
    }
    return Workspace(root, dbt).with_project(shared | files, **settings)


def test_the_server_tells_of_a_break_without_its_secrets_or_rows(tmp_path, inbox, serve, browser_page):
    sql = "select cast({{ env_var('AMOUNT') }} as int) as amount, '{{ env_var('API_TOKEN') }}' as token"
    space = project(tmp_path, "v2", {"models/orders.sql": "{{ config(materialized='table') }} " + sql})
    secret, page = {"API_TOKEN": "t0ken-4f9a8b7c6d"}, browser_page
    address = serve(space)
    page.goto(f"{address}/settings")
    page.get_by_role("link", name="Alerts").click()
    page.get_by_label("Name", exact=False).first.fill("team")
    page.get_by_label("Apprise URL").fill(inbox.url("s3cr3t"))
    page.get_by_role("button", name="Add the rule").click()
    page.get_by_role("button", name="Test").click()
    expect(page.get_by_text("Sent a test message.")).to_be_visible()
    assert len(inbox.take()) == 1 and "s3cr3t" not in page.content()

    assert space.run("build", AMOUNT="'ann@' || 'example.com'", **secret).code == 1
    (message,) = wait_until(inbox.take)
    assert message["title"] == "tiny (prod): orders failed to build"
    assert "Could not convert string" in message["message"] and "Owner: Sales" in message["message"]
    assert "ann@example.com" not in message["message"] and secret["API_TOKEN"] not in message["message"]
    assert space.run("build", AMOUNT="1", **secret).code == 0
    assert wait_until(inbox.take)[0]["title"] == "tiny (prod): resolved: orders"

    page.goto(f"{address}/incidents")
    page.get_by_role("link", name="orders failed to build").click()
    expect(page.locator("#timeline details")).to_have_count(2)
    page.goto(f"{address}/settings/alerts")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Remove").click()
    expect(page.get_by_text("Nobody is told yet")).to_be_visible()


def test_a_fall_and_a_dropped_column_in_duckdb_are_told_and_shown(tmp_path, inbox, serve, browser_page):
    sql = "{{ config(materialized='table') }} select {{ var('columns', '1 as amount, 2 as tax') }} "
    sql += "from range({{ var('rows', 5000) }})"
    space = project(
        tmp_path, "v1", {"models/orders.sql": sql, "models/taxes.sql": "select tax from {{ ref('orders') }}"}
    )
    assert [space.run("build").code for _ in range(7)] + [space.run("docs", "generate").code] == [0] * 8
    assert space.run("catalog", "alert", "add", "team", "--to", "-", stdin=inbox.url()).code == 0
    changed = ("--vars", "{rows: 3, columns: 1 as amount}")
    assert space.run("build", "--select", "orders", *changed).code == space.run("docs", "generate", *changed).code == 0
    assert space.run("catalog", "alert", "send").stdout == "sent 1 message\n"
    (message,) = inbox.take()
    assert "its build wrote 3 rows, where about 5,000 were expected" in message["message"]
    assert "tax was dropped; tax is read by taxes" in message["message"]

    page, address = browser_page, serve(space)
    page.goto(address)
    expect(page.locator("#unusual tr")).to_have_count(2)
    page.goto(f"{address}/resources/orders?tab=performance")
    expect(page.locator("figure", has_text="Rows of a full build").locator("use.caution")).to_be_visible()
    page.goto(f"{address}/resources/orders?tab=columns")
    expect(page.locator("#column-history")).to_contain_text("tax was dropped")


@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_a_hook_beside_a_failing_model_and_a_mistyped_ref_are_each_told_once(tmp_path, inbox, dbt):
    own = {"config": {"meta": {"owner": "Quality"}}}
    tested = {"name": "stock", "config": {"group": "depot", "meta": {"owner": "Ann"}}}
    files = {
        "models/base.sql": "select 1 as amount",
        "models/orders.sql": "select * from {{ ref('base') }}",
        "models/broken.sql": "select missing",
        "models/stock.sql": "select null as id",
        "models/stock.yml": {
            "groups": [{"name": "depot", "owner": {"name": "Depot"}}],
            "models": [tested | {"columns": [{"name": "id", "data_tests": [{"not_null": own}]}]}],
        },
    }
    space = project(tmp_path, dbt, files, **{"on-run-end": ["select {{ env_var('HOOK', '1') }}"]})

    def told():
        assert space.run("catalog", "alert", "send").code == 0
        return inbox.take()

    for name, *flags in (("team",), ("depot", "--owner", "Depot", "--kind", "test")):
        assert space.run("catalog", "alert", "add", name, "--to", inbox.url(name), *flags).code == 0
    assert space.run("build").code == 1
    depot, _ = told()
    assert (
        depot["title"] == "tiny (prod): the test not_null_stock_id fails" and "Owner: Quality, Ann" in depot["message"]
    )

    assert space.run("build", HOOK="no_such_column").code
    (hook,) = told()
    assert "a hook of the job" in hook["title"] and "Binder Error" in hook["message"]

    assert space.write({"models/orders.sql": "select * from {{ ref('bsae') }}"}).run("run").code
    (typo,) = told()
    assert typo["title"] == "tiny (prod): an error in orders stops dbt" and "bsae" in typo["message"]
    assert typo["message"].endswith("Owner: Sales\nBelow it: 1 exposure (board) and 1 model")
    assert space.run("test").code and told() == []
    assert space.write(files).run("run", "--select", "base").code == 0
    assert [each["title"] for each in told()] == ["tiny (prod): resolved: orders"]


def test_an_incident_is_worked_on_its_page_and_open_pages_follow(tmp_path, inbox, serve, browser_page):
    tested = {"name": "totals", "columns": [{"name": "amount", "data_tests": ["not_null"]}]}
    files = {"models/totals.sql": "select amount from {{ ref('orders') }}", "models/totals.yml": {"models": [tested]}}
    space, page = project(tmp_path, "v2", files | {"models/orders.sql": "select 1 as amount"}), browser_page
    assert space.run("build").code == 0
    address = serve(space, OPENLINEAGE_DBT_CATALOG_ADDRESS="https://catalog.example")
    assert space.run("catalog", "alert", "add", "team", "--to", inbox.url("s3cr3t")).code == 0
    page.goto(address)
    inbox.status = 503
    assert space.write({"models/orders.sql": "select nullif(1, 1) as amount"}).run("build").code == 1
    expect(page.locator("[data-outage]")).to_contain_text("The alert team cannot send 1 message", timeout=30_000)

    page.get_by_role("link", name="Open its settings").click()
    page.get_by_label("Selector").fill("--exclude revenue")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#rules")).to_contain_text("exclude revenue")
    assert "s3cr3t" not in page.content()
    inbox.status = 200
    (message,) = wait_until(inbox.take)
    assert message["path"] == "/s3cr3t" and "Suspect: orders was edited (SQL)" in message["message"]

    page.set_viewport_size({"width": 360, "height": 740})
    link = message["message"].splitlines()[0].replace("https://catalog.example", address)
    page.goto(link.replace("environment=prod", "environment=renamed"))
    expect(page.locator("#suspects")).to_contain_text("+select nullif(1, 1) as amount")
    page.locator("#acknowledge").get_by_label("Your name").fill("Ann")
    page.get_by_label("Note").fill("<b>on it</b>")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("#timeline")).to_contain_text("Acknowledged by Ann: <b>on it</b>")
    page.get_by_text("Mute for planned work").click()
    page.get_by_label("Until").fill("2h")
    page.get_by_role("button", name="Mute", exact=True).click()
    expect(page.get_by_role("button", name="End the mute")).to_be_visible()
    page.goto(f"{address}/resources/totals")
    expect(page.locator("[data-incident]")).to_contain_text("Acknowledged by Ann: <b>on it</b>; muted until")
    assert space.run("catalog", "export", tmp_path / "site").code == 0
    assert not any("on it&lt;" in each.read_text() for each in (tmp_path / "site").rglob("*.html"))

    page.goto(f"{address}/incidents")
    assert page.evaluate(
        "[...document.querySelectorAll('main, main *')].every((each) => each.getBoundingClientRect().right <= 360)"
    )
    assert space.write({"models/orders.sql": "select 1 as amount"}).run("build").code == 0
    expect(page.locator("#incidents .badge")).to_have_text("resolved", timeout=30_000)
