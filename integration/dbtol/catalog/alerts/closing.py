"""Closes the incidents of an environment whose runs will no longer be seen, or their on-call alerts would stay open."""

from collections.abc import Collection

from sqlalchemy import Connection, func, select, update

from dbtol.catalog.alerts.layouts import Notification
from dbtol.catalog.alerts.messages import UNSETTLED, Messages, by_opening
from dbtol.catalog.alerts.records import mark_alerts_changed, read_incidents, read_rules
from dbtol.catalog.projects.environments import mark_changed, now
from dbtol.catalog.store import tables
from dbtol.wording import listed


def close_incidents(connection: Connection, environment_id: int, why: str) -> None:
    """Each rule that told of one says so, and does not call it resolved."""
    # So that nobody opens them again from an older view.
    mark_changed(connection, environment_id)
    if not (incidents := read_incidents(connection, environment_id, UNSETTLED)):
        return
    names = select(tables.projects.c.name, tables.environments.c.name).join_from(tables.environments, tables.projects)
    project, environment = connection.execute(names.where(tables.environments.c.id == environment_id)).one()
    for rule in read_rules(connection):
        messages = Messages(connection, environment_id, rule)
        for opening_id, told in by_opening(incidents, messages.told()).items():
            notification = Notification(
                title=f"{project} ({environment}): closed: {listed((each.cause.name for each in told), len(told))}",
                body=f"No longer watched, since {why}. It may still be broken.",
                link=None,
                type="success",
                thread=messages.thread_of(opening_id),
            )
            messages.queue("recovery", notification, told)
    closing = update(tables.incidents).filter_by(environment_id=environment_id).where(UNSETTLED)
    connection.execute(closing.values(ended_at=func.coalesce(tables.incidents.c.ended_at, now()), news=None))
    mark_alerts_changed(connection)


def before_removing(connection: Connection, environment_ids: Collection[int], why: str) -> None:
    """Their unsent messages outlive them."""
    for environment_id in environment_ids:
        close_incidents(connection, environment_id, why)
        waiting = update(tables.alert_messages).filter_by(environment_id=environment_id, sent_at=None)
        connection.execute(waiting.values(environment_id=None))
