"""What must not look healthy, through real dbt and a browser. Each stage of a history is an environment."""

import errno
from datetime import timedelta

import pytest
import requests
from playwright.sync_api import expect

from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.queries.overview import overview
from dbtol.runfolders.archive import ArchiveEntry, archived_runs
from dbtol.runfolders.journal import journal_lines
from dbtol.settings import Settings
from tests.catalog.made import take
from tests.catalog.real_histories import earlier, sales
from tests.support.unruly_project import read_archive
from tests.support.workspace import Workspace
from tests.web.support import serving, settled

pytestmark = pytest.mark.slow

JSON = ("--format", "json")
SLOW_HOOK = {
    "on-run-end": ["create or replace table naps as select count(sleep_ms(50)) from range({{ env_var('NAPS', '0') }})"]
}
JOINED = "select id from {{ ref('consents') }}"


def with_v2(root):
    space, stages = sales(root, **SLOW_HOOK), {}

    def stage(name, *commands, **variables):
        for words in commands:
            space.run(*words.split(), **variables)
        stages[name] = read_archive(space)

    stage("clean", "build", NAPS=14)
    stage("duplicates", "run", "test", TWICE="yes")
    stage("mended", "build -s orders")
    stage("rebuilt", "run -s revenue_by_day")
    stage("failed", "build -s mailing_list revenue_by_day", TYPO="nope nope", MORE="+ 1")
    space.write({"models/consents.sql": "select nope", "models/mailing_list.sql": JOINED})
    stage("new_ref", "run -s +mailing_list")
    return stages


def with_v1(root):
    """Only v1 counts a seed's rows and checks freshness."""
    check = {"loaded_at_field": "now()", "freshness": {"error_after": {"count": 1, "period": "day"}}}
    source = {"name": "raw", "schema": "information_schema", "tables": [{"name": "tables", "config": check}]}
    source["database"] = "system"
    space = sales(root, "v1", **SLOW_HOOK).write(
        {
            "models/sources.yml": {"version": 2, "sources": [source]},
            "models/orders.sql": "select id, 5 as paid from {{ ref('sold') }}",
            "models/mailing_list.sql": "select 1 as id -- {{ source('raw', 'tables') }}",
        }
    )
    for rows in (1000, 150):
        space.write({"seeds/sold.csv": "\n".join(["id", *map(str, range(rows))])})
        assert space.run("build", NAPS=14).code == 0
    assert space.run("source", "freshness").code == 0
    steady, fall, checked = read_archive(space)
    history = [earlier(steady, timedelta(hours=12 * count)) for count in range(10, 0, -1)]
    return {
        "v1": [steady, checked],
        "learning": history,
        "fall": [*history, fall],
        "unchecked": [earlier(checked, timedelta(days=20)), steady],
    }


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Workspace(tmp_path_factory.mktemp("site"), dbt=None)
    site.catalog = Catalog(Settings(site.environment()))
    site.stages = with_v2(site.root / "v2") | with_v1(site.root / "v1")
    for name, runs in site.stages.items():
        take(site.catalog, *runs, environment=name)
    with serving(site.environment()) as site.url:
        yield site
    site.catalog.database.close()


def reasons(site, stage, name):
    view = site.catalog.view(environment=stage)
    health = view.health[view.find(name).unique_id]
    return health.level, *health.reason_ids


def opened(site, page, stage, path):
    page.goto(f"{site.url}{path}{'&' if '?' in path else '?'}environment={stage}")
    return page


def test_a_model_below_a_failing_test_is_in_doubt_until_it_is_built_on_good_rows(site, browser_page):
    assert [reasons(site, stage, "revenue_by_day") for stage in ("clean", "duplicates", "mended", "rebuilt")] == [
        ("healthy", "built"),
        ("caution", "upstream_test_failed"),
        ("caution", "bad_input"),
        ("healthy", "built"),
    ]
    page = opened(site, browser_page, "duplicates", "/resources/revenue_by_day")
    page.locator(".reasons").get_by_role("link", name="orders").click()
    expect(page.locator(".reasons")).to_contain_text("A test fails: unique_orders_id")


def test_a_failing_test_leads_to_its_rows(site, browser_page):
    card = opened(site, browser_page, "duplicates", "/resources/unique_orders_id").locator("#failing-rows")
    expect(card.locator(".code").first).to_contain_text('"acme"."orders"')
    expect(card).to_contain_text("tiny.acme_dbt_test__audit.unique_orders_id")
    expect(card).to_contain_text("dbt-ol catalog rows unique_orders_id")
    card = opened(site, browser_page, "failed", "/resources/sums").locator("#failing-rows")
    expect(card).to_contain_text(f"output of the run {site.stages['failed'][-1].invocation.invocation_id}")


def test_a_new_ref_shows_why_a_model_was_skipped_and_what_that_reaches(site, browser_page):
    page = opened(site, browser_page, "new_ref", "/")
    cause = page.locator(".breakage", has_text="consents").first
    expect(cause).to_contain_text("Affects 1 model and 1 exposure")
    cause.get_by_role("link", name="Show in the graph").click()
    expect(settled(page).locator(".box strong")).to_have_text(["consents", "mailing_list", "newsletter"])
    assert "upstream_build_failed" in reasons(site, "new_ref", "mailing_list")
    # mailing_list has a failure of its own, and is downstream all the same.
    found = overview(site.catalog.view(environment="new_ref"))
    assert found.impact.models == max(each.impact.models for each in found.broken) == 1


def test_a_failure_keeps_its_error_when_the_model_is_skipped_and_the_old_sql_says_so(site, browser_page):
    page = opened(site, browser_page, "new_ref", "/resources/mailing_list")
    expect(page.locator("#failure")).to_contain_text("nope")
    page.get_by_role("link", name="SQL", exact=True).click()
    page.locator(".notice", has_text="last successful build").get_by_role("link").click()
    expect(page.locator("#result .code")).to_contain_text("nope nope")
    shown = site.run("catalog", "show", "mailing_list", "--environment", "new_ref").stdout
    assert "nope" in shown and "not of the one that failed" in shown


def test_the_overview_counts_its_reasons_and_keeps_descriptions_apart(site, browser_page):
    page = opened(site, browser_page, "clean", "/")
    groups = page.locator(".reason-groups > div")
    expect(groups).to_have_text(["Not checked No tests1 model", "Documentation No description1 model"])
    groups.last.get_by_role("link").click()
    expect(page.locator("td.name")).to_have_text(["mailing_list"])


@pytest.mark.parametrize("stage", ["clean", "learning"])
def test_a_slow_hook_is_on_the_critical_path(site, stage):
    detail = site.run("catalog", "runs", "latest", "--environment", stage, *JSON).json
    assert detail["critical_path"][-1] == "operation.tiny.tiny-on-run-end-0"
    assert detail["critical_seconds"] > 0.7


def test_an_old_freshness_pass_is_no_evidence(site, browser_page):
    assert reasons(site, "v1", "newsletter") == ("healthy", "upstream_healthy")
    assert reasons(site, "unchecked", "newsletter") == ("caution", "upstream_freshness_lapsed")
    expect(opened(site, browser_page, "unchecked", "/").locator("#reasons")).to_contain_text("too old to count")


def test_a_fall_in_the_first_week_is_noticed_and_reaches_the_models_below(site, browser_page):
    expect(opened(site, browser_page, "learning", "/").locator("#reasons")).to_contain_text("still being learned")
    expect(opened(site, browser_page, "learning", "/resources/sold").locator("main")).to_contain_text("Still learning")
    assert "volume" in reasons(site, "fall", "sold")
    assert "upstream_volume" in reasons(site, "fall", "revenue_by_day")


@pytest.mark.parametrize("dbt", ["v2", "v1"])
def test_a_failed_macro_fails_its_dag_run_and_a_server_answers_with_it_at_once(dbt, tmp_path, serve):
    space = sales(tmp_path, dbt)
    space.variables = {"OPENLINEAGE_PARENT_ID": "cron/nightly/01a2dc01-b33a-7123-818f-000000000003"}
    url = serve(space)
    assert requests.get(f"{url}/api/runs", timeout=60).status_code == 404
    assert space.run("run").code == 0
    assert space.run("run-operation", "publish", "--args", "what: no_such_word").code != 0
    (run,) = requests.get(f"{url}/api/runs", timeout=60).json()
    assert (run["status"], run["invocations"], run["models"]["failed"]) == ("failed", 2, 0)
    assert "run-operation publish" in run["error"] and "no_such_word" not in space.all_we_wrote()

    def undone():
        return [
            each["run"]["command"] for each in requests.get(f"{url}/api/overview", timeout=60).json()["unfinished_runs"]
        ]

    assert undone() == ["run-operation"]
    if dbt == "v2":
        space.run("run")
        assert undone() == ["run-operation"]
        assert space.run("run-operation", "publish", "--args", "what: 1").code == 0
        assert undone() == []


def test_a_run_that_cannot_be_archived_says_so_even_if_the_outbox_fails_too(tmp_path):
    space = sales(tmp_path)
    space.home.write_text("Nothing can be written below a file.")
    done = space.run("run", TYPO="nope nope")
    assert "cannot write to" in done.stderr and "the catalog will not know of it" in done.stderr


def test_a_disk_without_room_for_the_artifacts_still_keeps_the_failure(site, tmp_path, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    space, run = Workspace(tmp_path, dbt=None), site.stages["failed"][-1]
    monkeypatch.setattr(ArchiveEntry, "_write_whole", no_room)
    entry = ArchiveEntry(space.home / "archive", run.invocation.started_at, Settings(space.environment()))
    entry.note_progress(run.invocation, journal_lines(run.results))
    entry.complete(run.invocation, lambda: {"manifest.json": b"{}"})
    assert len(archived_runs(space.home / "archive")) == 1
    assert [each["name"] for each in space.run("catalog", "ls", "--reason", "build_failed", *JSON).json] == [
        "mailing_list"
    ]
