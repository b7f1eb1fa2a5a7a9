"""Keeps rules and incidents with an environment whose runs get another name."""

from msgspec.structs import replace
from sqlalchemy import Connection, update

from dbtol.catalog.alerts.records import mark_alerts_changed, read_rules
from dbtol.catalog.projects.environments import Environment
from dbtol.catalog.store import tables
from dbtol.catalog.store.documents import encode


def move_incidents(connection: Connection, old_id: int, new_id: int) -> None:
    """Before an environment is merged into another, or its waiting messages and its recoveries would go with it."""
    for table in (tables.incidents, tables.alert_messages, tables.mutes):
        connection.execute(update(table).filter_by(environment_id=old_id).values(environment_id=new_id))


def follow_environment(connection: Connection, old: Environment, new: Environment) -> list[str]:
    """A rule that named it gets the new name too. Returns a warning for each rule that changes or loses it."""
    warnings = []
    for rule in read_rules(connection):
        scope = rule.scope
        if not scope.covers(old) or scope.covers(new):
            continue
        if old.name != new.name and old.name in scope.environments:
            wider = replace(scope, environments=(*scope.environments, new.name))
            connection.execute(update(tables.alert_rules).filter_by(id=rule.id).values(scope=encode(wider)))
            mark_alerts_changed(connection)
            warnings.append(f"the alert {rule.name} now covers {new.name} as well as {old.name}")
        else:
            warnings.append(f"the alert {rule.name} does not cover {new.name}, whose type is {new.type}")
    return warnings
