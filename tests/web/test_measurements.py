"""Measured columns on the pages, in the API and in the export."""

import httpx
import pytest
from playwright.sync_api import expect

from dbtol.catalog.environment_view import Catalog
from dbtol.settings import Settings
from tests.catalog import made

pytestmark = pytest.mark.slow
RAW = made.source("payments", checked=False)
TOTALS = made.model("totals", RAW, sql="select amount, note, paid_at, amount + 1 from db.raw.payments")
NODES = [RAW, TOTALS, made.exposure("board", TOTALS)]


@pytest.fixture
def measured(workspace):
    def day(days):
        amount = {"mean": 12.5 + days % 3 / 10 if days else 1250, "distinct": 400}
        columns = {"amount": amount, "note": {"nulls": 250 + days}, "paid_at": {"age_days": 0.1}}
        tables = {
            "payments": (1000, columns),
            "totals": (1000, columns | {"(amount + 1)": {"mean": 1 if days else 90}}),
        }
        return made.measured(NODES, days + 1, tables)

    workspace.dbt = None
    workspace.variables = {"OPENLINEAGE_DBT_CATALOG": f"sqlite:///{workspace.root}/catalog.db"}
    catalog = Catalog(Settings(workspace.variables))
    made.take(catalog, made.run(NODES, 25), *map(day, range(20, -1, -1)))
    catalog.database.close()
    return workspace


def test_from_the_overview_to_a_columns_history(measured, serve, browser_page):
    address, page = serve(measured), browser_page
    page.goto(address)
    expect(page.locator("#unusual")).to_contain_text("the mean of amount is 1,250, where about 12.5")
    expect(page.locator("#broken")).to_contain_text("Nothing has failed, but some data is in doubt")
    expect(page.locator("#reasons li", has_text="Unusual values upstream")).to_contain_text("1 exposure")
    wide = page.viewport_size
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator("#unusual .scroll").evaluate("each => each.scrollWidth <= each.clientWidth")
    page.set_viewport_size(wide)
    page.locator("#unusual").get_by_role("link", name="raw.payments").click()
    page.get_by_role("link", name="Columns").click()
    expect(page.locator("#measured")).to_contain_text("on 1,000 rows")
    expect(page.get_by_role("row").filter(has_text="note")).to_contain_text("25%")
    page.get_by_role("link", name="amount", exact=True).click()
    expect(page.locator("#figures")).to_contain_text("The sum is 1,250,000")
    means = page.get_by_role("group", name="Mean by day")
    expect(means.locator("a")).to_have_count(21)
    expect(means.locator("a:has(.caution)")).to_contain_text("The mean of amount is 1,250")

    history = httpx.get(f"{address}/api/resources/totals/measurements?column=note", trust_env=False).json()
    assert [each["amount"] for each in history["nulls"][-2:]] == [0.251, 0.25] and history["mean"] == []


def test_an_export_without_sql_has_the_figures_and_no_expression(measured):
    assert measured.run("catalog", "export", "site", "--no-sql").code == 0
    pages = "".join(path.read_text() for path in (measured.project / "site").rglob("*") if path.is_file())
    assert "Sum: 1,250,000" in pages and "amount + 1" not in pages
