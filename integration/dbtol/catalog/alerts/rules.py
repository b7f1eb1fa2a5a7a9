"""Adding, changing, listing, testing and removing alert rules."""

import re
from datetime import datetime
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from msgspec.structs import replace
from sqlalchemy import Connection, delete, func, insert, select, update

from dbtol.catalog.alerts.coverage import Coverage, CoveredNodes, answering_for, unmatched
from dbtol.catalog.alerts.incidents import track_all
from dbtol.catalog.alerts.layouts import Notification
from dbtol.catalog.alerts.notifier import service_name
from dbtol.catalog.alerts.records import Scope, StoredRule, mark_alerts_changed, read_rules
from dbtol.catalog.alerts.sending import deliver
from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.errors import NotFoundError
from dbtol.catalog.projects.credentials import encrypt
from dbtol.catalog.projects.environments import ENVIRONMENT_TYPES, Environment, list_projects, now
from dbtol.catalog.projects.settings import parse_schedule, schedule_text
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import Database, fetch_values
from dbtol.catalog.store.documents import Record, encode
from dbtol.errors import DbtOlError
from dbtol.selectors.pasted import read_pasted
from dbtol.selectors.selection import NodeSelector
from dbtol.settings import Settings
from dbtol.wording import counted

_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
NO_ADDRESS = (
    f"messages have no link until `{Settings.catalog_address.name}` gives the address of the catalog's web page"
)


class AlertRule(Record, frozen=True):
    """Without its URL."""

    name: str
    service: str
    scope: Scope
    # The pause between reminders, such as `4h`.
    remind: str | None
    created_at: datetime
    # Messages that are not sent yet.
    waiting: int
    # Why the oldest of those is not sent, or else what went wrong with the last one that was.
    problem: str | None
    # Those that it has told of, and whose recovery it will tell.
    open_incidents: int

    @property
    def words(self) -> str:
        return self.scope.words + (f"; reminders every {self.remind}" if self.remind else "")

    @property
    def lost_if_removed(self) -> str:
        parts = (
            self.waiting and counted(self.waiting, "unsent message"),
            self.open_incidents and f"the recovery of {counted(self.open_incidents, 'open incident')}",
        )
        return " and ".join(each for each in parts if each)


def add_rule(catalog: Catalog, name: str, url: str, scope: Scope, remind: str = "") -> list[str]:
    """Returns warnings. What is broken already is queued as one message."""
    if not _NAME.fullmatch(name):
        raise DbtOlError("an alert's name is up to 64 letters, digits, dots, dashes and underscores")
    database, url = catalog.database, url.strip()
    values = {"service": service_name(url), **_settings(scope, remind)}
    # What is broken already becomes an incident now, so that it is not told as news.
    track_all(catalog, scope)
    with database.writing() as connection:
        if any(each.name == name for each in read_rules(connection)):
            hint = f"`dbt-ol catalog alert set {name}` changes it."
            raise DbtOlError(f"there is an alert named {name} already", hint=hint)
        encrypted = encrypt(connection, url.encode(), database.settings)
        connection.execute(insert(tables.alert_rules).values(name=name, url=encrypted, created_at=now(), **values))
        mark_alerts_changed(connection)
    track_all(catalog)
    return scope_warnings(catalog, scope)


def change_rule(
    catalog: Catalog, name: str, url: str | None = None, remind: str | None = None, **scope_changes: Any
) -> list[str]:
    """What is not given stays, and so do its waiting messages and the recoveries that it owes. Returns warnings."""
    database, held = catalog.database, find_rule(catalog.database, name)
    scope = replace(held.scope, **scope_changes)
    values = _settings(scope, (held.remind or "") if remind is None else remind)
    if url is not None:
        values["service"] = service_name(url := url.strip())
    track_all(catalog, scope)
    with database.writing() as connection:
        rule = _find(connection, name)
        if url is not None:
            values["url"] = encrypt(connection, url.encode(), database.settings)
            waiting = update(tables.alert_messages).filter_by(rule_id=rule.id, sent_at=None)
            connection.execute(waiting.values(attempts=0, unanswered=0, attempted_at=None, problem=None))
        connection.execute(update(tables.alert_rules).filter_by(id=rule.id).values(values))
        mark_alerts_changed(connection)
    track_all(catalog)
    warnings = scope_warnings(catalog, scope)
    if url is not None and held.open_incidents:
        warnings.append(f"the recovery of {counted(held.open_incidents, 'open incident')} will go to the new address")
    return warnings


def list_rules(database: Database) -> list[AlertRule]:
    with database.reading() as connection:
        return [_described(connection, each) for each in read_rules(connection)]


def find_rule(database: Database, name: str) -> AlertRule:
    with database.reading() as connection:
        return _described(connection, _find(connection, name))


def covered_nodes(catalog: Catalog, scope: Scope) -> list[CoveredNodes]:
    environments = _covered_environments(catalog.database, scope)
    return [Coverage(catalog.view_of(each), scope).nodes() for each in environments if each.last_run_at]


def send_test(database: Database, name: str) -> None:
    with database.reading() as connection:
        rule = _find(connection, name)
    address = database.settings.catalog_address
    notification = Notification(
        title="A test from dbt-ol",
        body=f"The alert {name} works. It covers: {rule.scope.words}.",
        link=address and f"{address.rstrip('/')}/settings/alerts/{quote(name)}",
        type="success",  # So that it pages nobody.
        thread=uuid4().hex,
    )
    delivery = deliver(database, rule, notification)
    if delivery.problem:
        outcome = "reached only some of its recipients" if delivery.is_sent else "cannot be sent"
        raise DbtOlError(f"the alert {name} {outcome}: {delivery.problem}")


def remove_rule(database: Database, name: str) -> AlertRule:
    """With its messages that wait. Returns it as it was."""
    with database.writing() as connection:
        rule = _find(connection, name)
        removed = _described(connection, rule)
        connection.execute(delete(tables.alert_messages).filter_by(rule_id=rule.id, sent_at=None))
        connection.execute(delete(tables.alert_rules).filter_by(id=rule.id))
        mark_alerts_changed(connection)
    return removed


def scope_warnings(catalog: Catalog, given: Scope) -> list[str]:
    """A rule may be made before what it names, so a name that matches nothing is no error."""
    scope, projects = given.with_flags_read(), list_projects(catalog.database)
    environments = [each for project in projects for each in project.environments]
    names = {*ENVIRONMENT_TYPES, *(each.name for each in environments)}
    warnings = [f"{flag} in the selector is ignored" for flag in read_pasted(given.select).ignored]
    warnings += [
        f"there is no project {name!r} yet" for name in scope.projects if all(p.name != name for p in projects)
    ]
    warnings += [f"there is no environment {name!r} yet" for name in scope.environments if name not in names]
    covered = [each for each in environments if scope.covers(each)]
    if "ci" in scope.environments or any(each.type == "ci" for each in covered):
        warnings.append("the runs of a CI environment are not imported, so it tells of none of them")
    if not (views := [catalog.view_of(each) for each in covered]):
        others = ", ".join(dict.fromkeys(f"{each.name} ({each.type})" for each in environments))
        return warnings or [f"it covers no environment yet. The catalog has {others or 'none'}"]
    warnings += unmatched(views, f"{scope.select} {scope.exclude}")
    owners = {owner for view in views for each in view.nodes if scope.owners for owner in answering_for(view, each)}
    return warnings + [f"nothing is owned by {name!r} yet" for name in scope.owners if name.casefold() not in owners]


def _settings(given: Scope, remind: str) -> dict[str, object]:
    """As they are stored, once they are checked."""
    scope = given.with_flags_read()
    NodeSelector({}, "", lambda _: {}).select(scope.select, scope.exclude)
    return {"scope": encode(scope), "remind_seconds": parse_schedule(remind)}


def _covered_environments(database: Database, scope: Scope) -> list[Environment]:
    return [each for project in list_projects(database) for each in project.environments if scope.covers(each)]


def _described(connection: Connection, rule: StoredRule) -> AlertRule:
    messages, incidents = tables.alert_messages, tables.incidents
    problems = select(messages.c.problem).filter_by(rule_id=rule.id)
    waiting = fetch_values(connection, problems.filter_by(sent_at=None).order_by(messages.c.id))
    told = select(func.count(incidents.c.id.distinct())).select_from(tables.incident_messages.join(incidents))
    told = told.join(messages, messages.c.id == tables.incident_messages.c.message_id)
    return AlertRule(
        name=rule.name,
        service=rule.service,
        scope=rule.scope,
        remind=schedule_text(rule.remind_seconds) if rule.remind_seconds else None,
        created_at=rule.created_at,
        waiting=len(waiting),
        problem=waiting[0] if waiting else connection.scalar(problems.order_by(messages.c.id.desc()).limit(1)),
        open_incidents=connection.scalar(told.where(messages.c.rule_id == rule.id, incidents.c.ended_at.is_(None)))
        or 0,
    )


def _find(connection: Connection, name: str) -> StoredRule:
    rules = {each.name: each for each in read_rules(connection)}
    if name not in rules:
        raise NotFoundError(f"there is no alert {name!r}", hint=f"The catalog has {', '.join(rules) or 'none'}.")
    return rules[name]
