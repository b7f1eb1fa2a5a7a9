import csv
import io

import pytest
from playwright.sync_api import expect

from dbtol.model import Column
from tests.catalog.fields.support import ORDERS, USERS
from tests.catalog.made import model

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
@pytest.mark.slow
def test_fields_on_the_page(url, sync, workspace, serve, browser_page):
    wide = model("wide", meta={MARKUP: MARKUP}, columns=tuple(Column(f"c{i}", meta={"n": i}) for i in range(70)))
    sync(ORDERS, model("users", meta={"tier": "tin"}), wide)
    sync(ORDERS, USERS, wide)
    workspace.dbt = None
    page, address = browser_page, serve(workspace, OPENLINEAGE_DBT_CATALOG=url)
    rows = page.locator("tbody tr")

    def download(name):
        return page.request.get(address + page.get_by_role("link", name=name, exact=True).get_attribute("href"))

    page.goto(f"{address}/resources")
    page.get_by_label("Custom field").select_option("dbt: tier=silver")
    expect(rows).to_have_count(1)
    (row,) = csv.DictReader(io.StringIO(download("CSV").text()))
    assert (row["name"], row["fields.dbt: formula"]) == ("users", "'=1+1")
    rows.get_by_role("link", name="users").click()
    expect(page.locator("#fields")).to_contain_text("silver")
    page.get_by_role("link", name="History").click()
    expect(rows.filter(has_text="silver")).to_contain_text("tin")

    page.locator("#search").fill("pii finance")
    expect(page.locator("#suggestions .hit-columns > *")).to_have_text(["dbt: owner = Finance", "id"])
    page.goto(f"{address}/resources/orders?tab=columns")
    rows.get_by_role("link", name="true").click()
    expect(rows).to_have_text(["orders ID dbt: pii true"])
    assert [each["column"] for each in download("JSON").json()] == ["ID"]
    assert "model.p.orders,model,orders,ID,dbt: pii,true,False" in download("CSV").text()
    page.goto(f"{address}/fields/values?field=n&offset=60")
    expect(rows).to_have_text([f"wide c{i} dbt: n {i}" for i in range(60, 70)])

    page.get_by_role("link", name="Fields", exact=True).click()
    expect(rows.filter(has_text=MARKUP)).to_have_count(1)
    page.get_by_label("Rename dbt: tier").click()
    page.keyboard.type("owner\n")
    page.wait_for_function("() => document.activeElement.validationMessage.includes('already stands for')")
    assert "400" in page.faults.pop()
    page.get_by_role("textbox", name="New name").fill("Service level")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Service level")).to_be_visible()
    found = page.request.get(f"{address}/api/resources?field=Service level=gold").json()
    assert [each["fields"]["Service level"] for each in found] == ["gold"]
    assert "Service level" in [each["name"] for each in page.request.get(f"{address}/api/fields").json()]
