import pytest
import requests
from playwright.sync_api import expect

from tests.catalog.made import on_sqlite

pytestmark = pytest.mark.slow


@pytest.fixture
def page(browser_page, serve, workspace):
    browser_page.on("dialog", lambda dialog: dialog.accept())
    browser_page.goto(serve(workspace, AWS_EC2_METADATA_DISABLED="true") + "/settings")
    browser_page.get_by_role("link", name="Add a project").click()
    expect.set_options(timeout=20_000)
    yield browser_page
    browser_page.goto("about:blank")


def fill(page, **values):
    for name, value in values.items():
        page.locator(f"[name='{name}']:visible, [name='options.{name}']:visible").fill(value)


def press(page, name):
    page.get_by_role("button", name=name).click()


def test_a_project_on_dbt_cloud(page, cloud, built):
    cloud.add_run(("dbt build", built()))
    page.get_by_text("dbt Cloud", exact=True).click()
    fill(page, name="shop", place="42", token="wrong", api_url=cloud.url, discovery_url=f"{cloud.url}/graphql")
    press(page, "Test connection")
    expect(page.locator(".said .degraded")).to_contain_text("token")
    assert "400" in page.faults.pop()
    fill(page, token=cloud.token)
    expect(page.locator("#none-chosen")).to_be_visible()
    press(page, "List environments")
    expect(page.get_by_role("checkbox", name="Production")).to_be_checked()
    expect(page.get_by_role("checkbox", name="Staging")).not_to_be_checked()
    press(page, "Add and sync")
    expect(page.locator("#syncs")).to_contain_text("1 new")
    expect(page.locator("#search")).to_be_visible()
    assert cloud.token not in page.content()

    press(page, "List environments")
    page.get_by_role("checkbox", name="Staging").check()
    page.get_by_label("Schedule").select_option("15m")
    press(page, "Save")
    expect(page.locator(".said .healthy")).to_have_text("Saved.")
    expect(page.locator("#chosen-ids")).to_contain_text("71, 72")
    fill(page, secret="from-cloud")
    press(page, "Store the secret")
    expect(page.locator("#hook-state")).to_have_text("has a secret")
    page.get_by_role("main").get_by_role("link", name="Settings").click()
    expect(page.locator("tbody tr")).to_contain_text("Every 15m, webhook")


def test_a_project_on_s3(page, bucket, shop):
    fill(page, name="my shop", place=bucket.url, **bucket.options)
    press(page, "Test connection")
    expect(page.locator(".said .notice")).to_contain_text(["The connection works.", "no run yet"])
    press(page, "Add and sync")
    expect(page.locator("[data-sync]")).to_have_text("warning")
    press(page, "Generate a secret")
    expect(page.locator("#hook-state")).to_have_text("has a secret")
    url, secret = (page.locator(f"#{each} .code code").text_content() for each in ("hook-url", "new-secret"))
    assert requests.post(url, headers={"Authorization": f"Bearer {secret}"}, timeout=60).status_code == 202
    page.reload()
    assert not any(each in page.content() for each in (secret, bucket.options["secret_access_key"]))
    bucket.put_folder("", shop.target, "manifest.json", "run_results.json")
    press(page, "Sync now")
    expect(page.locator("#search")).to_be_visible()
    press(page, "Delete")
    expect(page.get_by_text("No projects yet")).to_be_visible()


@on_sqlite
def test_a_form_changes_only_what_was_changed_in_it(catalog, ask, listed, page, runs, tmp_path):
    def settings():
        return [listed()[key] for key in ("warehouse", "fields", "field_keys", "every", "forward", "place")]

    ask("project", "add", "shop", "--warehouse", "postgres://east:5432", "--fields", "--field-keys", "owner")
    page.locator("label:has([name=kind][value=folder])").click()
    fill(page, name="shop", place=str(runs))
    press(page, "Add and sync")
    expect(page.locator(".said .degraded")).to_contain_text("there is a project named shop already")
    assert "400" in page.faults.pop()
    page.goto(page.url.replace("/new", "/projects/shop"))
    page.locator("label:has([name=kind][value=folder])").click()
    fill(page, place=str(runs))
    press(page, "Save")
    expect(page.locator("#syncs")).to_be_visible()
    assert settings() == ["postgres://east:5432", True, ["owner"], None, False, str(runs)]

    page.get_by_label("Schedule").select_option("1h")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    ask("project", "set", "shop", "--warehouse", "postgres://west:5432", "--no-fields", "--from", elsewhere)
    press(page, "Save")
    expect(page.locator(".said .healthy")).to_have_text("Saved.")
    assert settings() == ["postgres://west:5432", False, ["owner"], "1h", False, str(elsewhere)]

    fill(page, place=f"{elsewhere}/")
    ask("project", "set", "shop", "--from", runs)
    press(page, "Save")
    expect(page.locator(".said .degraded")).to_contain_text("was changed since this page was opened")
    assert "400" in page.faults.pop() and listed()["place"] == str(runs)

    page.reload()
    page.get_by_text("Local archive only").click()
    press(page, "Save")
    expect(page.locator("#syncs")).to_have_count(0)
    assert settings() == ["postgres://west:5432", False, ["owner"], None, False, None]
