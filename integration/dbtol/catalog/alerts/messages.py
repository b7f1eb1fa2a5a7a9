"""The stored messages: what a rule has told, and what waits to be sent."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import msgspec
from attrs import frozen
from sqlalchemy import Connection, insert, or_, select

from dbtol.catalog.alerts.layouts import Notification
from dbtol.catalog.alerts.records import MessageRole, StoredIncident, StoredRule, mark_alerts_changed
from dbtol.catalog.projects.environments import now
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import fetch
from dbtol.catalog.store.documents import encode

# The incidents for which a message may still be owed.
UNSETTLED = or_(tables.incidents.c.ended_at.is_(None), tables.incidents.c.news.is_not(None))


@frozen
class Told:
    """What one rule has said of one incident."""

    opening_id: int
    # Of the latest message. None while that waits.
    sent_at: datetime | None


@frozen
class Messages:
    """Of one rule, in one environment."""

    _connection: Connection
    _environment_id: int
    _rule: StoredRule

    def told(self) -> dict[int, Told]:
        """By the id of each unsettled incident."""
        links, messages = tables.incident_messages, tables.alert_messages
        query = select(links.c.incident_id, messages.c.id, messages.c.sent_at).join_from(links, messages)
        query = query.join(tables.incidents, tables.incidents.c.id == links.c.incident_id).where(UNSETTLED)
        query = query.where(messages.c.environment_id == self._environment_id, messages.c.rule_id == self._rule.id)
        told: dict[int, Told] = {}
        for incident_id, message_id, sent_at in fetch(self._connection, query.order_by(messages.c.id)):
            told[incident_id] = Told(told[incident_id].opening_id if incident_id in told else message_id, sent_at)
        return told

    def thread_of(self, message_id: int) -> str:
        message = self._connection.execute(select(tables.alert_messages).filter_by(id=message_id)).one()
        return msgspec.json.decode(message.body, type=Notification).thread

    def queue(self, role: MessageRole, notification: Notification, incidents: Sequence[StoredIncident]) -> None:
        adding = insert(tables.alert_messages).values(
            environment_id=self._environment_id,
            rule_id=self._rule.id,
            rule=self._rule.name,
            role=role,
            created_at=now(),
            attempts=0,
            body=encode(notification),
        )
        message_id = self._connection.scalar(adding.returning(tables.alert_messages.c.id))
        links = [{"incident_id": each.id, "message_id": message_id} for each in incidents]
        self._connection.execute(insert(tables.incident_messages), links)
        mark_alerts_changed(self._connection)


def by_opening(incidents: Iterable[StoredIncident], told: Mapping[int, Told]) -> dict[int, list[StoredIncident]]:
    found = defaultdict(list)
    for each in incidents:
        if each.id in told:
            found[told[each.id].opening_id].append(each)
    return dict(sorted(found.items()))
