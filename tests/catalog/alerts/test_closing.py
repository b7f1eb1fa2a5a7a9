"""An incident that was told is closed when the catalog stops watching its environment."""

import json

import pytest
from sqlalchemy import select

from dbtol.catalog.store import tables
from dbtol.catalog.store.migrations import upgrade
from tests.catalog.alerts.support import BROKEN, run, titles
from tests.catalog.made import on_sqlite, take

ENDS = {
    "the project was deleted": ("project", "delete", "p", "--yes"),
    "was removed from the catalog": ("prune",),
    "is now a CI one": ("environment", "set", "prod", "--type", "ci"),
}


@pytest.mark.parametrize("why", ENDS)
def test_what_was_told_is_closed_and_what_waits_is_sent_first(catalog, add, ask, told, inbox, why):
    take(catalog, run(100, statuses=BROKEN))
    add("early")
    assert titles(told()) == ["p (prod): already open: orders failed to build"]
    add("late")
    add("elsewhere", "--owner", "Depot")
    assert ask(*ENDS[why]).code == 0
    inbox.status = 503
    assert ask("alert", "send").code == 1
    inbox.status = 200
    messages = told()
    assert [(each["path"], each["type"], each["title"]) for each in messages] == [
        ("/early", "success", "p (prod): closed: orders"),
        ("/late", "failure", "p (prod): already open: orders failed to build"),
        ("/late", "success", "p (prod): closed: orders"),
    ]
    assert why in messages[0]["message"] and told() == []


@on_sqlite
def test_the_closing_has_the_key_of_the_alert_that_it_closes(catalog, add, ask):
    def threads():
        with catalog.database.reading() as connection:
            return [json.loads(each)["thread"] for each in connection.scalars(select(tables.alert_messages.c.body))]

    take(catalog, run(1, statuses=BROKEN))
    add()
    (opened,) = threads()
    ask("project", "delete", "p", "--yes")
    assert threads() == [opened, opened]


def test_the_upgrade_that_lets_messages_outlive_an_environment_keeps_what_was_told(catalog, add, told):
    take(catalog, run(1, statuses=BROKEN))
    add()
    assert len(told()) == 1
    with catalog.database.writing() as connection:
        connection.exec_driver_sql(f"update {tables.VERSION_TABLE} set version_num = '0009'")
        upgrade(connection, "0009")
    assert told() == []
    take(catalog, run())
    assert titles(told()) == ["p (prod): resolved: orders"]
