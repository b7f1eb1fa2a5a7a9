"""Real dbt, a real server and a browser."""

import pytest
from playwright.sync_api import expect

from tests.support.programs import wait_until
from tests.support.workspace import Workspace

pytestmark = pytest.mark.slow

PROFILE = {"type": "duckdb", "path": "tiny.duckdb", "database": "tiny"}
BOARD = {"name": "board", "type": "dashboard", "owner": {"name": "Finance"}, "depends_on": ["ref('revenue')"]}


def project(root, dbt, files):
    properties = {"models": [{"name": "orders", "config": {"meta": {"owner": "Sales"}}}], "exposures": [BOARD]}
    shared = {
        "profiles.yml": {"tiny": {"target": "prod", "outputs": {"prod": PROFILE}}},
        "models/revenue.sql": "select sum(amount) as total from {{ ref('orders') }}",
        "models/properties.yml": properties,
    }
    return Workspace(root, dbt).with_project(shared | files)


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
