"""Routing, and changing a rule."""

from msgspec.structs import replace

from dbtol import model as m
from dbtol.model.project import Group
from tests.catalog.alerts.support import BROKEN, by_rule, run, shop, titles
from tests.catalog.made import check, model, on_sqlite, source, take


def test_an_edit_keeps_the_address_what_waits_and_the_recoveries(catalog, add, ask, inbox, told):
    add("team", "--owner", "Sales", "--remind", "4h")
    inbox.status = 503
    take(catalog, run(statuses=BROKEN | {"stock": "error"}))
    assert ask("alert", "send").code == 1
    done = ask("alert", "set", "team", "--owner", "", "--select", "tag:depot")
    assert done.stdout.splitlines()[:2] == [
        "changed the alert team, which covers: environment production; select tag:depot; reminders every 4h",
        "  p (prod): 1 model, 1 test (stock)",
    ]
    inbox.status = 200
    assert by_rule(told()) == {"team": ["orders failed to build", "already open: stock failed to build"]}
    assert "2 open incidents will go to the new address" in ask("alert", "set", "team", "--to", inbox.url("new")).stderr
    take(catalog, run())
    assert by_rule(told()) == {"new": ["resolved: orders", "resolved: stock"]}


@on_sqlite
def test_a_refused_edit_changes_nothing_and_a_removal_says_what_it_drops(catalog, add, ask, told):
    add()
    take(catalog, run(statuses=BROKEN))
    told()
    before = ask("alert", "list", "--format", "json").json
    for flags in (("--exclude", "tags:x"), ("--to", "nosuch://x"), ("--to", ""), ("--remind", "soon")):
        assert ask("alert", "set", "team", "--kind", "test", *flags).code == 2
    assert ask("alert", "list", "--format", "json").json == before
    assert "will not tell of the recovery of 1 open incident" in ask("alert", "remove", "team").stderr


def company():
    ledger = model("ledger", group="finance", meta={"owner": "Ann"})
    orders = model("orders")
    tests = [
        replace(check("on_ledger", ledger), group="finance"),
        check("orders_to_ledger", orders, ledger),
        replace(check("noisy", orders), tags=("noisy",), meta={"owner": "Quality"}),
    ]
    return [ledger, orders, *tests]


def with_groups(made):
    groups = {"finance": Group("finance", m.Owner("Finance", "money@example.com"))}
    return replace(made, project=replace(made.project, groups=groups))


RULES = {
    "finance": ("--select", "group:finance"),
    "others": ("--exclude", "group:finance"),
    "pasted": ("--select", "--exclude group:finance"),
    "command": ("--select", "dbt build -s 'orders ledger' --exclude=tag:noisy"),
    "group-owner": ("--owner", "Finance"),
    "address": ("--owner", "money@example.com"),
    "test-owner": ("--owner", "Quality"),
}


@on_sqlite
def test_each_failure_reaches_the_rules_that_mean_it(catalog, add, told):
    take(catalog, with_groups(run(1, company())))
    assert [add(name, *flags).stderr for name, flags in RULES.items()] == [""] * len(RULES)
    expected = {
        "ledger": {"finance", "command", "group-owner", "address"},
        "on_ledger": {"finance", "command", "group-owner", "address"},
        "orders": {"others", "pasted", "command"},
        "orders_to_ledger": {"finance", "others", "pasted", "command"},
        "noisy": {"others", "pasted", "test-owner"},
    }
    reached = {}
    for name in expected:
        take(catalog, with_groups(run(0, company(), statuses={name: "error"})))
        openings = [each for each in told() if each["type"] == "failure"]
        reached[name] = set(by_rule(openings))
    assert reached == expected
    assert "Owner: Quality" in openings[0]["message"]


@on_sqlite
def test_a_rule_shows_what_it_covers_and_warns_of_each_name_that_matches_nothing(catalog, add, ask):
    take(catalog, run(1))
    done = add("team", "--select", "orders revenu --selector nightly", "--exclude", "tag:nope")
    assert [line.rpartition("dbt-ol: ")[2].removeprefix("warning: ") for line in done.stderr.splitlines()] == [
        "--selector in the selector is ignored",
        "'revenu' selects nothing yet. Did you mean revenue?",
        "'tag:nope' selects nothing yet",
    ]
    assert ask("alert", "show", "team").stdout.endswith("p (prod): 1 model, 1 test\n  orders\n")


@on_sqlite
def test_warnings_go_only_to_rules_that_ask_for_them(catalog, add, ask, told):
    nodes = [*shop(), source("payments")]
    add()
    take(catalog, run(0, nodes, statuses={"on_orders": "warn"}))
    assert told() == [] == ask("incident", "list", "--format", "json").json
    add("curious", "--kind", "all")
    take(catalog, run(0, nodes, only=[], command="freshness", freshness={"payments": "warn"}))
    assert [(each["title"], each["type"]) for each in told()] == [
        ("p (prod): already open: the test on_orders warns", "warning"),
        ("p (prod): the source raw.payments is late", "warning"),
    ]
    take(catalog, run(0, nodes, statuses={"on_orders": "fail"}))
    assert titles(told()) == ["p (prod): the test on_orders fails"] * 2, "a warning that got worse has not recovered"
    take(catalog, run(0, nodes))
    assert by_rule(told()) == {"curious": ["resolved: on_orders"] * 2, "team": ["resolved: on_orders"]}


@on_sqlite
def test_a_renamed_environment_keeps_its_type_and_its_rules(catalog, add, ask, told, tmp_path):
    (tmp_path / "runs").mkdir()
    assert (done := ask("project", "add", "p", "--from", tmp_path / "runs", "--environment", "prod")).code == 0, done
    take(catalog, run(1))
    add()
    add("named", "--environment", "prod")
    assert "the alert named now covers nightly" in ask("project", "set", "p", "--environment", "nightly").stderr
    take(catalog, run(statuses=BROKEN), environment="nightly")
    assert titles(told()) == ["p (nightly): orders failed to build"] * 2
    done = ask("environment", "set", "nightly", "--type", "development")
    assert "the alert team does not cover nightly, whose type is development" in done.stderr


@on_sqlite
def test_a_test_message_has_a_link_or_says_why_not(catalog, add, ask, inbox, monkeypatch):
    add()
    assert "messages have no link until" in ask("alert", "test", "team").stderr
    monkeypatch.setenv("OPENLINEAGE_DBT_CATALOG_ADDRESS", "https://catalog.example")
    assert ask("alert", "test", "team").stderr == ""
    assert inbox.take()[1]["message"].startswith("https://catalog.example/settings/alerts/team\n")


@on_sqlite
def test_a_rule_covers_a_tenants_environment_and_a_merge_loses_no_message(catalog, add, ask, inbox, told):
    def tenant(schema):
        return [model("orders", relation=m.Relation("db", schema, "orders", f"db.{schema}.orders"))]

    take(catalog, run(1, tenant("acme")))
    add("team", "--environment", "prod")
    inbox.status = 503
    take(catalog, run(0, tenant("globex"), statuses={"orders": "error"}))
    assert ask("alert", "send").code == 1
    assert ask("environment", "merge", "prod/globex").code == 0
    take(catalog, run(0, tenant("globex")))
    inbox.status = 200
    assert titles(told()) == ["p (prod/globex): orders failed to build", "p (prod): resolved: orders"]
