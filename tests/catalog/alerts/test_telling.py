from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import pytest
from msgspec.structs import replace
from sqlalchemy import select

from dbtol import model as m
from dbtol.catalog.alerts.incidents import track_all
from dbtol.catalog.alerts.queries import list_incidents
from dbtol.catalog.alerts.sending import send_waiting
from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.store import tables
from dbtol.settings import Settings
from tests.catalog.alerts.support import BROKEN, backdate_rules, history, run, titles
from tests.catalog.made import model, on_sqlite, source, take

LOADED = datetime(2020, 3, 4, 5, 6, tzinfo=timezone.utc)


def test_a_break_is_told_once_and_so_is_its_recovery(catalog, add, told, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_DBT_CATALOG_ADDRESS", "https://catalog.example/")
    take(catalog, run(1))
    add()
    assert told() == []
    take(catalog, run(statuses=BROKEN))
    (message,) = told()
    assert (message["title"], message["type"]) == ("p (prod): orders failed to build", "failure")
    assert message["message"].splitlines() == [
        "https://catalog.example/incidents/1?project=p&environment=prod",
        "",
        "orders failed to build",
        "said error",
        "Owner: Sales",
        "Below it: 1 exposure (board) and 1 model",
    ]
    take(catalog, run(statuses=BROKEN))
    assert told() == []
    take(catalog, run())
    assert [(each["title"], each["type"]) for each in told()] == [("p (prod): resolved: orders", "success")]
    assert told() == []
    (incident,) = list_incidents(catalog.view())
    assert incident.started_at < incident.ended_at
    assert [bool(each.sent_at) for each in incident.messages] == [True, True]
    take(catalog, run(statuses=BROKEN))
    assert len(told()) == 1


@on_sqlite
def test_an_address_without_a_scheme_gives_a_warning_and_no_dead_link(catalog, add, ask, inbox, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_DBT_CATALOG_ADDRESS", "catalog.example")
    add()
    take(catalog, run(statuses=BROKEN))
    assert "does not start with https://" in ask("alert", "send").stderr
    assert inbox.take()[0]["message"].startswith("orders failed to build")


@on_sqlite
def test_a_hundred_failures_make_one_message(catalog, add, told):
    nodes = [model(f"m{index}") for index in range(100)]
    statuses = {each.name: "error" for each in nodes}
    nodes.append(model("below", nodes[57]))
    add()
    take(catalog, run(0, nodes, statuses=statuses))
    (message,) = told()
    assert message["title"] == "p (prod): m57 failed to build, and 99 more" and len(message["message"]) < 1500
    take(catalog, run(0, nodes, statuses={"m0": "error"}))
    (message,) = told()
    assert "partly resolved" in message["title"] and "Still open from that message: 1 incident." in message["message"]


def test_messages_wait_through_an_outage_and_keep_their_order(catalog, add, ask, inbox, told):
    add("s3cr3t-path")
    inbox.status = 503
    for statuses in (BROKEN, {}):
        take(catalog, run(statuses=statuses))
        assert (done := ask("alert", "send")).code == 1
    assert done.stdout == "sent 0 messages; 2 waiting\n"
    (rule,) = ask("alert", "list", "--format", "json").json
    assert rule["waiting"] == 2 and "503" in rule["problem"]
    inbox.status = 200
    assert send_waiting(catalog.database, at_once=False).sent == 0, "a server pauses between attempts"
    assert [each["type"] for each in told()] == ["failure", "success"]


def test_two_senders_send_it_once(catalog, add, inbox):
    add()
    take(catalog, run(statuses=BROKEN))
    inbox.delay = 0.2

    def send(_):
        own = Catalog(Settings())
        track_all(own)
        result = send_waiting(own.database)
        own.database.close()
        return result

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(send, range(2)))
    assert sorted((each.sent, each.waiting) for each in results) == [(0, 0), (1, 0)]
    assert len(inbox.take()) == 1


@on_sqlite
def test_a_new_rule_and_a_first_import_each_sum_up_what_is_open(catalog, add, told):
    take(catalog, run(1, statuses=BROKEN))
    add()
    take(catalog, run(statuses=BROKEN))
    take(catalog, *history(8, until=5), run(4, rows={"orders": 3}, statuses={"stock": "error"}), project="imported")
    assert titles(told()) == [
        "p (prod): already open: orders failed to build",
        "imported (prod): already open: the job build is overdue, and 2 more",
    ]
    take(catalog, run())
    assert titles(told()) == ["p (prod): resolved: orders"]


@on_sqlite
def test_each_team_gets_its_own(catalog, add, told):
    take(catalog, run(1), run(1, target_name="dev"))
    rules = {
        "all": (),
        "sales": ("--owner", "sales"),
        "depot": ("--select", "tag:depot"),
        "board": ("--select", "+exposure:board"),
        "tests": ("--kind", "test"),
        "dev": ("--environment", "dev"),
        "other": ("--project", "other"),
    }
    warnings = [add(name, *flags).stderr for name, flags in rules.items()]
    assert "there is no project 'other' yet" in "".join(warnings)
    take(catalog, run(statuses=BROKEN | {"on_stock": "fail"}), run(target_name="dev", statuses={"revenue": "error"}))
    assert {each["path"][1:]: each["title"] for each in told()} == {
        "all": "p (prod): orders failed to build, and 1 more",
        "sales": "p (prod): orders failed to build",
        "depot": "p (prod): the test on_stock fails",
        "board": "p (prod): orders failed to build",
        "tests": "p (prod): the test on_stock fails",
        "dev": "p (dev): revenue failed to build",
    }


@on_sqlite
def test_a_fall_is_told_by_its_root_cause(catalog, add, told):
    take(catalog, *history(8))
    add()
    add("finance", "--owner", "Finance")
    take(catalog, run(rows={"orders": 3, "revenue": 1}))
    assert {each["path"][1:]: each["title"] for each in told()} == {
        "team": "p (prod): orders has an unusual number of rows",
        "finance": "p (prod): revenue has an unusual number of rows",
    }


@on_sqlite
def test_silence_and_a_run_that_failed_as_a_whole_are_told(catalog, add, told):
    add()
    backdate_rules(catalog)
    take(catalog, *history(8, until=4))
    assert titles(messages := told()) == ["p (prod): the job build is overdue"]
    assert "Sales" in messages[0]["message"] and "Below it: 1 exposure (board)" in messages[0]["message"]
    failed = run(only=[], outcome=m.Outcome.ERROR, error="Could not connect")
    take(catalog, replace(failed, project=None))
    assert titles(messages := told()) == ["p (prod): resolved: build", "p (prod): the job build failed"]
    assert "Could not connect" in messages[1]["message"]
    take(catalog, run())
    assert titles(told()) == ["p (prod): resolved: build"]


@on_sqlite
def test_a_recovery_says_what_is_still_wrong_with_the_same_model(catalog, add, told):
    add()
    take(catalog, run(statuses=BROKEN))
    told()
    take(catalog, run(statuses={"on_orders": "fail", "stock": "error"}))
    recovery, _ = told()
    assert recovery["message"].startswith("Resolved: orders failed to build. It began at ")
    assert recovery["message"].endswith("UTC.\n\nBut the test on_orders fails.")


@on_sqlite
def test_what_would_tell_nobody_says_so(catalog, add, ask, inbox):
    take(catalog, run(1, target_name="dev"))
    assert "this catalog has no alert" in ask("alert", "send").stderr
    assert "it covers no environment yet. The catalog has dev (development)" in add().stderr
    assert "CI environment are not imported" in add("ci", "--environment", "ci").stderr
    inbox.status = 503
    take(catalog, run(statuses=BROKEN))
    assert "has no alert" not in ask("alert", "send").stderr
    assert ask("alert", "remove", "team").stdout == "removed the alert team and 1 unsent message\n"


@on_sqlite
@pytest.mark.parametrize(
    "check, title, detail",
    [
        ({"max_loaded_at": LOADED}, "the source raw.orders is stale", "its newest row is from 2020-03-04 05:06 UTC"),
        ({"max_loaded_at": LOADED.replace(year=1)}, "the source raw.orders is stale", "it has no row with a load time"),
        ({"message": "no such table"}, "the freshness check of raw.orders gave an error", "no such table"),
    ],
)
def test_a_freshness_error_is_told_with_its_cause_and_what_it_feeds(catalog, add, told, check, title, detail):
    raw = source("orders")
    nodes = [raw, model("paid", raw)]
    add()
    built, checked = run(0.0, nodes), run(0.0, nodes, only=[], command="freshness", freshness={"orders": "error"})
    take(catalog, built, replace(checked, freshness=(replace(checked.freshness[0], **check),)))
    (message,) = told()
    assert message["message"].splitlines() == [title, detail, "Below it: 1 model"]


@on_sqlite
def test_a_freshness_check_that_is_removed_does_not_say_that_the_data_came(catalog, add, told):
    nodes = [source("orders"), model("paid")]
    add()
    take(catalog, run(0.0, nodes), run(0.0, nodes, only=[], command="freshness", freshness={"orders": "error"}))
    assert len(told()) == 1
    take(catalog, run(0.0, [source("orders", checked=False), model("paid")]))
    (message,) = told()
    assert message["message"] == "raw.orders no longer has a freshness check, so it may still be late."


def test_only_what_has_ended_and_been_sent_is_forgotten(catalog, add, told, monkeypatch):
    add()
    for statuses in ({"stock": "error"}, {}, BROKEN):
        take(catalog, run(statuses=statuses))
        assert len(told()) == 1
    monkeypatch.setenv("OPENLINEAGE_DBT_CATALOG_HISTORY_DAYS", "0")
    take(catalog, run())
    with catalog.database.reading() as connection:
        kept = [len(connection.execute(select(each)).all()) for each in (tables.incidents, tables.alert_messages)]
    assert kept == [1, 1]
    assert titles(told()) == ["p (prod): resolved: orders"]


def test_a_url_is_stored_encrypted_and_never_shown(catalog, ask, inbox):
    url = inbox.url("s3cr3t-path").replace("//", "//user:s3cr3t-word@")
    said = [ask("alert", "add", "team", "--to", url), ask("alert", "test", "team"), ask("alert", "list")]
    assert [each.code for each in said] == [0, 0, 0] and titles(inbox.take()) == ["A test from dbt-ol"]
    inbox.status = 500
    said += [ask("alert", "test", "team"), ask("alert", "add", "team", "--to", url)]
    said += [ask("alert", "add", "other", "--to", each) for each in ("nosuch://s3cr3t", "slack://s3cr3t", "s3cr3t")]
    assert all(each.code for each in said[3:])
    with catalog.database.reading() as connection:
        stored = connection.execute(select(tables.alert_rules)).all()
    assert "s3cr3t" not in repr([stored, *((each.stdout, each.stderr) for each in said)])
    assert ask("alert", "remove", "team").code == 0
    assert ask("alert", "list", "--format", "json").json == []


@on_sqlite
@pytest.mark.parametrize(
    "words, cause",
    [
        (("add", "a/b", "--to", "json://127.0.0.1"), "name is up to 64"),
        (("add", "a", "--to", "json://127.0.0.1", "--select", "tags:x"), "tags"),
        (("add", "a", "--to", "json://127.0.0.1", "--kind", "fire"), "fire"),
        (("add", "a", "--to", "https://127.0.0.1/hook"), "jsons:// in place of https://"),
        (("add", "a", "--to", "mailto://127.0.0.1"), "from=ADDRESS"),
        (("add", "a", "--to", "json://127.0.0.1/a, json://127.0.0.1/b"), "takes one URL"),
        (("remove", "a"), "there is no alert 'a'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(ask, words, cause):
    done = ask("alert", *words)
    assert done.code and cause in done.stderr
