"""One target that builds its tables in several schemas or warehouses."""

import json

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from dbtol import model as m
from tests.catalog.made import model, on_sqlite, run, take
from tests.catalog.real_histories import sales
from tests.support import loopback

JSON = ("--format", "json")


def environments(ask):
    return [each["name"] for each in ask("environment", "list", *JSON).json]


def built(schema="acme", days=0.0, *, host="east", database="db", prefix="", only_b=None, b=None, **more):
    """`only_b` is a schema for the model b alone, and `b` has more of its fields."""
    nodes = [
        model("a", relation=m.Relation(database, schema, f"{prefix}a")),
        model("b", relation=m.Relation(database, only_b or schema, f"{prefix}b"), **(b or {})),
    ]
    return run(nodes, days, location=m.WarehouseLocation("postgres", f"postgres://{host}:5432"), **more)


# A second run, and the environment that it makes beside prod.
CASES = {
    "the same": (built(), None),
    "another schema": (built("globex"), "prod/globex"),
    "another database": (built(database="other"), "prod/other"),
    "another warehouse": (built(host="west"), "prod/west:5432"),
    "a prefix for every table": (built(prefix="globex_"), "prod/globex"),
    "a var moves one model": (built(only_b="globex"), "prod/globex"),
    "an edit to the YAML moves it": (built(only_b="core", b={"unrendered_config": {"schema": "core"}}), None),
    "an edit to its code moves it": (built(only_b="core", b={"raw_sql": "{{ config(schema='core') }}"}), None),
    "a date in its name": (built(only_b="acme20270104"), None),
    "a pull request": (built("dbt_pr_12"), "prod/ci"),
    "a mistyped host": (built(host="esat", only=[], outcome=m.Outcome.ERROR, error="No such host."), None),
}


def test_what_makes_another_environment(catalog, ask):
    for index, (name, (second, made)) in enumerate(CASES.items()):
        take(catalog, built(days=1), second, second, project=f"p{index}")
        found = ask("environment", "list", "--project", f"p{index}", *JSON).json
        assert [each["name"] for each in found] == ["prod", *filter(None, [made])], name
        assert {each["type"] for each in found} <= {"production", "ci"}


@on_sqlite
def test_short_lived_schemas_do_not_pile_up_and_tenants_stay(catalog, ask):
    for days in range(60, 0, -6):
        take(catalog, built(days=days), built("globex", days), built(f"trial_{days}", days), built(f"pr_{days}", days))
    assert environments(ask) == ["prod", "prod/ci", "prod/globex", "prod/trial_12", "prod/trial_18", "prod/trial_6"]
    assert ask("prune").stdout == "removed p (prod/trial_18)\n"


@on_sqlite
def test_a_killed_run_of_an_unknown_tenant_mends_nothing(catalog, ask):
    killed = replace(built("globex", outcome=m.Outcome.ABORTED), project=None)
    take(catalog, built(days=1, statuses={"a": "error"}), built("globex", 1), killed)
    assert [each["name"] for each in ask("ls", "--reason", "build_failed", *JSON).json] == ["a"]


@on_sqlite
def test_tables_that_moved_for_good_become_the_default(catalog):
    take(catalog, built(days=5), built("moved", 4))
    assert catalog.view().environment.name == "prod"
    take(catalog, built("moved", 2))
    assert catalog.view().environment.name == "prod/moved"


@pytest.mark.slow
def test_another_tenants_success_resolves_nothing(tmp_path, serve, browser_page):
    space, told = sales(tmp_path), []

    def receive(request):
        told.append(json.loads(request.body))
        return 200, {}

    def ask(*words):
        return space.run("catalog", *words)

    assert space.run("run").code == 0
    assert ask("environment", "set", "dev", "--type", "production").code == 0
    with loopback.serving(receive) as receiver:
        assert ask("alert", "add", "all", "--to", receiver.replace("http", "json")).code == 0
        assert [space.run("run", TYPO="nope nope").code, space.run("run", TENANT="globex").code] == [1, 0]
        assert ask("alert", "send").code == ask("alert", "send").code == 0
    assert ["mailing_list failed to build" in json.dumps(each) for each in told] == [True]
    broken = ask("ls", "--health", "degraded", *JSON)
    assert [each["name"] for each in broken.json] == ["mailing_list", "newsletter"] and "dev/globex" in broken.stderr
    browser_page.goto(f"{serve(space)}/?environment=dev/globex")
    expect(browser_page.locator("#broken")).to_contain_text("Nothing is broken in dev/globex")
    browser_page.get_by_role("link", name="dev: 1 broken").click()
    expect(browser_page.locator("#broken")).to_contain_text("mailing_list")

    assert ask("environment", "merge", "dev/globex").code == 0
    assert (environments(ask), len(ask("runs", *JSON).json), ask("ls", "--health", "degraded", *JSON).json) == (
        ["dev"],
        3,
        [],
    )

    # Another project of the same name, on another warehouse.
    (space.project / "west").mkdir()
    for path in (space.project / "models").iterdir():
        path.unlink()
    assert space.write({"models/stock.sql": "select 1 as id"}).run("run", WAREHOUSE="west").code == 0
    own, other = (ask("ls", "--environment", each, *JSON).json for each in environments(ask))
    assert (len(own), [each["name"] for each in other]) == (4, ["stock"])
