"""The catalog of real runs."""

import json
import shutil
import stat

import pytest

from dbtol.catalog.store.tables import metadata
from tests.catalog.made import names
from tests.support.workspace import Workspace

JSON = ("--format", "json")


@pytest.fixture
def archived(catalog, shop_after, tmp_path):
    """Puts the run of a dbt command in this catalog's archive."""

    def archived(*words, dbt="v1"):
        shop, _ = shop_after(*words, dbt=dbt)
        shutil.copytree(shop.home / "archive", tmp_path / "home/archive", dirs_exist_ok=True)
        return shop

    return archived


@pytest.fixture(scope="module")
def checked_shop(shop_after, tmp_path_factory):
    """After `build` and `source freshness`."""
    shop = shop_after("build")[0].copy_to(tmp_path_factory.mktemp("checked"))
    assert shop.run("source", "freshness").code == 0
    return shop


@pytest.fixture
def freshness(checked_shop, tmp_path):
    checked = max((checked_shop.home / "archive").iterdir())
    shutil.copytree(checked, tmp_path / "home/archive" / checked.name)


def health(done):
    return {each["unique_id"].split(".", 2)[2]: each["health"] for each in done.json}


def test_health_after_a_build_and_a_freshness_check(checked_shop, url):
    found = health(checked_shop.run("catalog", "ls", *JSON, OPENLINEAGE_DBT_CATALOG=url))
    assert {found[name] for name in ("stg_customers", "crm.customers", "newsletter")} == {"healthy"}
    assert {found[name] for name in ("stg_orders", "store.orders", "revenue_board")} == {"caution"}
    assert len(found) == 18


@pytest.mark.parametrize("dbt", [pytest.param("v1", marks=pytest.mark.slow), "v2"])
def test_a_broken_model(archived, freshness, ask, dbt):
    archived("build", "--vars", "{break_model: true}", dbt=dbt)
    found = health(ask("ls", *JSON))
    assert (found["int_payments"], found["revenue_board"], found["fct_orders"]) == ("degraded", "degraded", "caution")
    assert [each["status"] for each in ask("runs", *JSON).json if each["command"] == "build"] == ["failed"]
    assert "no_such_column" in ask("show", "int_payments", *JSON).json["last_run"]["message"]


@pytest.mark.parametrize("dbt", [pytest.param("v1", marks=pytest.mark.slow), "v2"])
def test_a_broken_test(archived, freshness, ask, dbt):
    archived("build", "--vars", "{break_test: true}", dbt=dbt)
    found = health(ask("ls", *JSON))
    assert (found["stg_orders"], found["stg_customers"]) == ("degraded", "healthy")
    assert [each["status"] for each in ask("runs", *JSON).json] == ["success", "success"]


@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_questions_about_shop(archived, ask, dbt):
    archived("build", dbt=dbt)
    assert names(ask("ls", "-s", "1+fct_orders", "source:crm", "--exclude", "int_*", "tag:daily", *JSON)) == [
        "stg_orders",
        "crm.customers",
    ]
    assert names(ask("ls", "-s", "config.materialized:ephemeral", *JSON)) == ["int_card_payments", "stg_payments"]
    (built,) = ask("runs", *JSON).json
    assert (built["models"]["total"], built["models"]["passed"], built["tests"]["warned"]) == (11, 11, 1)
    assert ask("show", "revenue_board", *JSON).json["entry"]["reasons"] == [
        "no freshness result yet upstream: crm.customers, store.orders",
        "a test warns upstream: dim_customers",
    ]
    assert names(ask("ls", "--search", "receipts", *JSON)) == ["crm.customers"]
    assert names(ask("ls", "-s", "macro:load_raw", *JSON)) == ["load_raw"]
    assert "another manifest" in ask("ls", "-s", "state:modified").stderr
    for name, facts in {
        "fct_orders": [
            "finance_analytics",
            "daily",
            "incremental",
            "shop.main_marts.orders",
            "public",
            "ref('stg_orders')",
        ],
        "shop.raw.crm_customers_v2": ["nightly export", "warn after 12 hours, error after 2 days"],
        "revenue_board": ["dashboard", "high", "https://bi.example.com/revenue", "Finance"],
        "revenue_by_country": ["model.shop.revenue_by_country.v2"],
        "countries": ["country_name"],
    }.items():
        shown = ask("show", name).stdout
        assert [fact for fact in facts if fact not in shown] == []
    traced = ask("trace", "dim_customers.lifetime_value").stdout
    assert "<- int_payments.paid  [transformed in fct_orders: coalesce(paid, 0)]" in traced
    assert "store.payments.amount_cents" in traced and "Incomplete" not in traced
    assert "Where receipts are sent. (from crm.customers.email)" in ask("trace", "dim_customers.email").stdout
    assert "raw.fx_rates: It is not a built model" in ask("trace", "revenue_by_country.v2.revenue").stdout
    assert "-> dim_customers.customer_id" in ask("trace", "crm.customers.id", "--downstream").stdout


def test_a_plain_target_is_read_again_only_when_it_changes(archived, checked_shop, ask, tmp_path):
    project = shutil.copytree(archived("build").project, tmp_path / "project")
    (project / "target/dbt-ol.json").unlink()
    assert ask("project", "set", "shop", "--from", project / "target").code == 0
    assert "shop (dev): read 1 run folder: 1 known already" in ask("project", "sync", "shop").stdout
    assert ask("project", "sync", "shop").stdout == "shop: nothing new\n"
    assert health(ask("ls", *JSON))["crm.customers"] == "caution"
    shutil.copy(checked_shop.target / "sources.json", project / "target")
    assert ask("project", "sync", "shop").code == 0
    assert health(ask("ls", *JSON))["crm.customers"] == "healthy"
    assert len(ask("runs", *JSON).json) == 1


def test_a_broken_folder_is_reported_and_the_rest_go_in(shop_after, ask, tmp_path):
    target = shop_after("build")[0].target
    for name in ("broken", "whole"):
        shutil.copytree(target, tmp_path / "runs" / name)
    manifest = tmp_path / "runs/broken/manifest.json"
    manifest.write_bytes(manifest.read_bytes()[:1000])
    done = ask("project", "add", "sales", "--from", tmp_path / "runs", "--environment", "ci")
    assert (done.code, done.stdout) == (1, "sales (ci): read 2 run folders: 1 of CI, left out, 1 broken\n")
    assert f"{manifest} is truncated" in done.stderr
    ask("environment", "set", "ci", "--type", "staging")
    shutil.copy(target / "manifest.json", manifest)
    assert "1 new, 1 known already" in ask("project", "sync", "sales").stdout
    assert "No such file" in ask("project", "add", "other", "--from", tmp_path / "none").stderr


@pytest.mark.parametrize("is_set", [True, False])
def test_no_secret_of_a_plain_target_is_stored(shop_after, catalog, ask, tmp_path, monkeypatch, is_set):
    secret, target = "tok-9f8e7d6c5b", shop_after("build")[0].target
    manifest, results = (json.loads((target / f"{name}.json").read_text()) for name in ("manifest", "run_results"))
    node = manifest["nodes"]["model.shop.mailing_list"]
    node["raw_code"] = "select '{{ env_var('DBT_ENV_SECRET_TOKEN') }}' || email as address from t"
    node["compiled_code"] = f"select '{secret}' || email as address from t"
    result = next(each for each in results["results"] if each["unique_id"] == node["unique_id"])
    result.update(compiled_code=node["compiled_code"], status="error", message=f"near '{secret}'")
    (tmp_path / "target").mkdir()
    for name, content in (("manifest", manifest), ("run_results", results)):
        (tmp_path / f"target/{name}.json").write_text(json.dumps(content))
    if is_set:
        monkeypatch.setenv("DBT_ENV_SECRET_TOKEN", secret)
    assert ask("project", "add", "shop", "--from", tmp_path / "target").code == 0
    assert ("'*****#" if is_set else "Withheld") in ask("show", "mailing_list").stdout
    with catalog.database.reading() as connection:
        assert secret not in repr(
            [tuple(row) for each in metadata.sorted_tables for row in connection.execute(each.select())]
        )


def test_two_dbt_projects_stay_apart_and_the_one_at_hand_is_the_default(shop_after, tmp_path):
    tiny = Workspace(tmp_path, "v2").with_project({"models/only.sql": "select 1 as id"})
    assert tiny.run("run").code == 0
    shop = ("catalog", "project", "add", "shop", "--from", shop_after("build")[0].target)
    assert tiny.run(*shop).code == 0
    assert tiny.run("catalog", "project", "set", "tiny", *shop[-2:]).code == 0
    mixed = tiny.run("catalog", "project", "sync", "tiny")
    assert mixed.code == 1 and "it is a run of the dbt project shop, and would replace tiny" in mixed.stderr
    assert [each["unique_id"] for each in tiny.run("catalog", "ls", *JSON).json] == ["model.tiny.only"]
    assert "several projects" in tiny.run("catalog", "ls", cwd=tiny.temp).stderr


def test_commands_in_parallel_take_each_run_in_once(checked_shop, url):
    started = [checked_shop.start("catalog", "performance", *JSON, OPENLINEAGE_DBT_CATALOG=url) for _ in range(3)]
    outputs = [each.communicate() for each in started]
    assert [error for _, error in outputs] == [""] * 3
    assert [json.loads(output)["days"][0]["builds"] for output, _ in outputs] == [11] * 3


def test_it_needs_no_set_up_and_is_private(shop_after, tmp_path):
    shop = shop_after("build", dbt="v2")[0].copy_to(tmp_path)
    assert "stg_orders" in shop.run("catalog", "ls").stdout
    assert stat.S_IMODE((shop.home / "catalog.db").stat().st_mode) == 0o600
    imported = shop.run("catalog", "ls", PYTHONPROFILEIMPORTTIME=1).stderr
    assert "sqlalchemy" in imported and "alembic" not in imported and "sqlglot" not in imported
