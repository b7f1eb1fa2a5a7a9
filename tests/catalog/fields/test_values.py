import csv
import io
import re
from contextlib import contextmanager

import pytest
from msgspec.structs import replace
from sqlalchemy import Engine, event

from dbtol.model import Column, Source
from tests.catalog.fields.support import ORDERS, USERS, history, values
from tests.catalog.made import exposure, model, names, source


@contextmanager
def statements():
    seen = []

    def note(connection, cursor, statement, *_):
        seen.append(statement)

    event.listen(Engine, "before_cursor_execute", note)
    try:
        yield seen
    finally:
        event.remove(Engine, "before_cursor_execute", note)


def test_what_each_kind_of_value_becomes(ask, sync):
    meta = {"n": 3, "f": 0.5, "zero": 0, "no": False, "null": None, "blank": " ", "none": [], "odd\0": "é\0"}
    meta |= {"mixed": [2, "a", None, True, "a"], "rows": [{"a": 1}]}
    assert sync(ORDERS, model("m", meta=meta), exposure("board", ORDERS)) == []
    assert values(ask) == {
        ("orders", "dbt tags"): ["core", "daily"],
        ("orders", "dbt: owner"): "Finance",
        ("orders", "dbt: tier"): "gold",
        ("orders", "dbt: domains"): ["billing", "sales"],
        ("orders.ID", "dbt tags"): ["key"],
        ("orders.ID", "dbt: pii"): "true",
        **{
            ("m", f"dbt: {key}"): text
            for key, text in {"n": "3", "f": "0.5", "zero": "0", "no": "false", "odd": "é\0"}.items()
        },
        ("m", "dbt: mixed"): ["2", "a", "true"],
    }
    listed = {each.pop("name"): each for each in ask("field", "list", "--format", "json").json}
    assert listed["dbt tags"] == {
        "type": "multi-select",
        "key": None,
        "resources": 1,
        "columns": 1,
        "values": ["core", "daily", "key"],
    }
    assert listed["dbt: owner"] == {"type": "text", "key": "owner", "resources": 1, "columns": 0, "values": ["Finance"]}

    sync(keys=("sla", " rows ", "tier"))
    assert values(ask) == {
        ("orders", "dbt tags"): ["core", "daily"],
        ("orders", "dbt: sla"): '{"hours":6}',
        ("orders", "dbt: tier"): "gold",
        ("orders.ID", "dbt tags"): ["key"],
        ("m", "dbt: rows"): '[{"a":1}]',
    }


def test_a_source_has_the_meta_of_its_block_under_its_own(ask, sync):
    block = Source("raw", meta={"system": "crm", "tier": "block", "gone": "block"})
    sync(replace(source("people", meta={"tier": "own", "gone": None}), source=block))
    assert values(ask) == {("raw.people", "dbt: system"): "crm", ("raw.people", "dbt: tier"): "own"}


def test_a_field_keeps_its_first_type_in_every_project(ask, sync):
    sync(ORDERS)
    other = model("other", meta={"tier": ["a", "b"], "domains": "hr"})
    assert sync(other, project="q") == [
        "the field 'dbt: domains' is multi-select, so a single value was made a list for other",
        "the field 'dbt: tier' is text, so a list was joined into text for other",
    ]
    assert values(ask, "--project", "q") == {("other", "dbt: tier"): "a, b", ("other", "dbt: domains"): ["hr"]}


def test_a_sync_replaces_and_clears_and_the_history_has_it(ask, sync, monkeypatch):
    sync(model("a", tags=("x", "y"), meta={"tier": "gold", "old": 1}, columns=(Column("id", meta={"pii": True}),)))
    first = history(ask, "a")
    assert (None, "dbt: tier", None, "gold") in first
    sync(model("a", tags=("y", "x"), meta={"tier": "tin"}))
    assert values(ask) == {("a", "dbt tags"): ["x", "y"], ("a", "dbt: tier"): "tin"}
    changes = [(None, "dbt: old", "1", None), (None, "dbt: tier", "gold", "tin"), ("id", "dbt: pii", "true", None)]
    assert history(ask, "a") == changes + first
    assert names(ask("ls", "--search", "gold", "--format", "json")) == []
    assert "dbt: tier gold tin" in " ".join(ask("show", "a").stdout.split())

    monkeypatch.setattr("dbtol.catalog.fields.sync.KEPT_VERSIONS", 2)
    sync(model("a", tags=("y", "x"), meta={"tier": "lead"}))
    assert history(ask, "a") == [(None, "dbt: tier", "tin", "lead"), *changes]


def test_only_changes_are_written(ask, sync):
    sync(ORDERS, USERS)
    with statements() as seen:
        sync()
    assert {each.split()[0] for each in seen} <= {"SELECT", "BEGIN"}
    with statements() as seen:
        sync(ORDERS, model("users", sql="select 2 as id", meta=USERS.meta))
    written = [each for each in seen if "catalog_field_" in each and not each.startswith("SELECT")]
    assert [re.match(r"\w+ (INTO )?\w+( SET \w+)?", each)[0] for each in written] == [
        "UPDATE catalog_field_values SET mark",
        "INSERT INTO catalog_field_syncs",
    ]
    assert len(history(ask, "users")) == 3


def test_values_outlast_the_option_and_their_model(ask, sync):
    sync(ORDERS, USERS, enabled=False)
    assert values(ask) == {}
    assert "there are no custom fields" in ask("field", "list").stderr
    sync()
    before = values(ask)
    sync(model("orders"), USERS, enabled=False)
    assert values(ask) == before != {}
    sync(ORDERS)
    assert values(ask) == before
    rows = ask("field", "values", "tier", "--format", "json").json
    assert [(each["name"], each["removed"]) for each in rows] == [("orders", False), ("users", True)]
    assert names(ask("ls", "--field", "tier", "--format", "json")) == ["orders"]
    sync(ORDERS, model("users", meta={"tier": "back"}))
    assert (None, "dbt: tier", "silver", "back") in history(ask, "users")


def test_each_environment_has_its_own_values(ask, sync):
    sync(model("a", meta={"tier": ["draft"]}), target_name="dev", enabled=False)
    assert len(sync(model("a", meta={"tier": "gold"}))) == 1
    assert values(ask) == {("a", "dbt: tier"): "gold"}
    assert values(ask, "--environment", "dev") == {("a", "dbt: tier"): "draft"}


def test_a_renamed_field_keeps_syncing(ask, sync):
    sync(ORDERS)
    assert ask("field", "rename", "dbt: tier", "Service level").code == 0
    assert names(ask("ls", "--search", "service gold", "--format", "json")) == ["orders"]
    sync(model("orders", meta={"tier": "tin", "owner": "x"}))
    for name in ("service LEVEL", "dbt: tier", "tier"):
        assert values(ask, name) == {("orders", "Service level"): "tin"}
    assert (None, "Service level", None, "gold") in history(ask, "orders")
    for name, new_name, said in [
        ("owner", "service level", "already stands for the field 'Service level'"),
        ("owner", "dbt: later", "is reserved for"),
        ("owner", " ", "cannot be a name"),
        ("owner", "a=b", "cannot be a name"),
        ("ownr", "x", "Did you mean 'dbt: owner'?"),
    ]:
        done = ask("field", "rename", name, new_name)
        assert (done.code, said in done.stderr) == (2, True), done.stderr
    assert ask("field", "rename", "Service level", "dbt: tier").code == 0
    assert names(ask("ls", "--search", "service", "--format", "json")) == []


def test_search_filter_and_export(ask, sync):
    sync(ORDERS, USERS, source("raw", meta={"tier": "gold"}))
    for words, expected in [
        (["--search", "FINANCE orders"], ["orders"]),
        (["--search", "pii"], ["orders"]),
        (["--field", "tier"], ["orders", "users", "raw.raw"]),
        (["--field", "dbt: tier = Gold"], ["orders", "raw.raw"]),
        (["--field", "tier=gol"], []),
        (["--field", "tier=gold", "--field", "domains=sales"], ["orders"]),
        (["--field", "tier=gold", "--select", "source:*"], ["raw.raw"]),
        (["--field", "tier=silver", "--changed"], ["users"]),
        (["--field", "pii=true"], ["orders"]),
        (["--field", "tags=daily"], ["orders"]),
        (["--field", "a=b=c=d"], ["users"]),
    ]:
        assert names(ask("ls", *words, "--format", "json")) == expected, words
    assert "there is no field 'teir'. Did you mean 'dbt: tier'?" in ask("ls", "--field", "teir=gold").stderr

    def table(*words):
        return list(csv.DictReader(io.StringIO(ask(*words, "--format", "csv").stdout)))

    orders, users, _ = table("ls")
    assert (orders["fields.dbt: domains"], users["fields.dbt: domains"]) == ("billing; sales", "")
    assert users["fields.dbt: formula"] == "'=1+1"
    assert [(row["column"], row["value"]) for row in table("field", "values", "pii", "formula")] == [
        ("ID", "true"),
        ("", "'=1+1"),
    ]
    shown = ask("show", "orders", "--format", "json").json
    assert shown["entry"]["fields"]["dbt: owner"] == "Finance"
    assert shown["column_fields"] == {"id": {"dbt tags": ["key"], "dbt: pii": "true"}}
    assert all(each in ask("show", "orders").stdout for each in ("dbt: domains = billing, sales", "dbt: pii = true"))


def test_a_failure_is_reported_and_the_next_sync_makes_up_for_it(ask, sync):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dbtol.catalog.fields.sync.mark_changed", lambda *_: 1 / 0)
        assert sync(USERS) == ["custom fields were not updated: division by zero"]
    assert names(ask("ls", "--format", "json")) == ["users"]
    assert ask("field", "list", "--format", "json").json == []
    assert sync() == []
    assert values(ask, "tier") == {("users", "dbt: tier"): "silver"}


def test_a_listed_key_that_nothing_has_is_named(ask, sync):
    sync(ORDERS)
    assert "the meta key 'owner; sla', 'Tier'." in ask("project", "set", "p", "--field-keys", "owner; sla,Tier").stderr
    assert ask("project", "set", "p", "--field-keys", "owner, sla").stderr == ""
