"""Adding, listing, testing and removing alert rules."""

import re
from datetime import datetime
from uuid import uuid4

from sqlalchemy import Connection, delete, insert, select

from dbtol.catalog.alerts.incidents import track_all
from dbtol.catalog.alerts.layouts import Notification
from dbtol.catalog.alerts.notifier import service_name
from dbtol.catalog.alerts.records import Scope, StoredRule, read_rules
from dbtol.catalog.alerts.sending import deliver
from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.errors import NotFoundError
from dbtol.catalog.projects.credentials import encrypt
from dbtol.catalog.projects.environments import ENVIRONMENT_TYPES, list_projects, now
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import Database, fetch
from dbtol.catalog.store.documents import Record, encode
from dbtol.errors import DbtOlError
from dbtol.selectors.selection import NodeSelector

_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)


class AlertRule(Record, frozen=True):
    """Without its URL."""

    name: str
    service: str
    scope: Scope
    created_at: datetime
    # Messages that are not sent yet, and why the oldest is not.
    waiting: int
    problem: str | None


def add_rule(catalog: Catalog, name: str, url: str, scope: Scope) -> list[str]:
    """Returns warnings."""
    if not _NAME.fullmatch(name):
        raise DbtOlError("an alert's name is up to 64 letters, digits, dots, dashes and underscores")
    database, url = catalog.database, url.strip()
    service = service_name(url)
    NodeSelector({}, "", lambda _: {}).select(scope.select)
    # What is broken already becomes an incident now, so that it is no news when it fails again.
    track_all(catalog, scope)
    with database.writing() as connection:
        if any(each.name == name for each in read_rules(connection)):
            raise DbtOlError(f"there is an alert named {name} already", hint="Remove it, or choose another name.")
        encrypted = encrypt(connection, url.encode(), database.settings)
        adding = insert(tables.alert_rules)
        connection.execute(
            adding.values(name=name, url=encrypted, service=service, scope=encode(scope), created_at=now())
        )
    return _warnings(catalog, scope)


def list_rules(database: Database) -> list[AlertRule]:
    messages = tables.alert_messages
    query = select(messages.c.rule_id, messages.c.problem).filter_by(sent_at=None).order_by(messages.c.id)
    with database.reading() as connection:
        rules, waiting = read_rules(connection), fetch(connection, query)

    def described(rule: StoredRule) -> AlertRule:
        problems = [problem for rule_id, problem in waiting if rule_id == rule.id]
        return AlertRule(
            name=rule.name,
            service=rule.service,
            scope=rule.scope,
            created_at=rule.created_at,
            waiting=len(problems),
            problem=next(iter(problems), None),
        )

    return list(map(described, rules))


def send_test(database: Database, name: str) -> None:
    with database.reading() as connection:
        rule = _find(connection, name)
    body = f"The alert {name} works. It covers: {rule.scope.words}."
    # As a success, so that it pages nobody.
    notification = Notification(title="A test from dbt-ol", body=body, type="success", thread=uuid4().hex)
    delivery = deliver(database, rule, notification)
    if delivery.problem:
        outcome = "reached only some of its recipients" if delivery.is_sent else "cannot be sent"
        raise DbtOlError(f"the alert {name} {outcome}: {delivery.problem}")


def remove_rule(database: Database, name: str) -> int:
    """With its messages that wait. Returns how many those were."""
    with database.writing() as connection:
        rule = _find(connection, name)
        dropped = connection.execute(delete(tables.alert_messages).filter_by(rule_id=rule.id, sent_at=None))
        connection.execute(delete(tables.alert_rules).filter_by(id=rule.id))
    return dropped.rowcount


def _find(connection: Connection, name: str) -> StoredRule:
    rules = {each.name: each for each in read_rules(connection)}
    if name not in rules:
        raise NotFoundError(f"there is no alert {name!r}", hint=f"The catalog has {', '.join(rules) or 'none'}.")
    return rules[name]


def _warnings(catalog: Catalog, scope: Scope) -> list[str]:
    """A rule may be made before what it names, so a name that matches nothing is no error."""
    projects = list_projects(catalog.database)
    environments = [each for project in projects for each in project.environments]
    names = {*ENVIRONMENT_TYPES, *(each.name for each in environments)}
    warnings = [f"there is no project {name!r} yet" for name in scope.projects if all(p.name != name for p in projects)]
    warnings += [f"there is no environment {name!r} yet" for name in scope.environments if name not in names]
    covered = [each for each in environments if scope.covers(each)]
    if "ci" in scope.environments or any(each.type == "ci" for each in covered):
        warnings.append("the runs of a CI environment are not imported, so it tells of none of them")
    if not (views := [catalog.view_of(each) for each in covered]):
        others = ", ".join(dict.fromkeys(f"{each.name} ({each.type})" for each in environments))
        return warnings or [f"it covers no environment yet. The catalog has {others or 'none'}"]
    if scope.select and not any(view.selector.select(scope.select) for view in views):
        warnings.append(f"{scope.select!r} selects nothing yet")
    owners = {owner.casefold() for view in views for node in view.nodes.values() for owner in node.owners}
    return warnings + [f"nothing is owned by {name!r} yet" for name in scope.owners if name.casefold() not in owners]
