"""Sends the messages that wait: each rule's in order, and from one process at a time."""

from datetime import timedelta
from typing import Any

import msgspec
from sqlalchemy import func, select, update

from dbtol.catalog.alerts.layouts import Notification
from dbtol.catalog.alerts.notifier import Delivery, notify
from dbtol.catalog.alerts.records import StoredRule, mark_alerts_changed, read_rules
from dbtol.catalog.projects.credentials import decrypt
from dbtol.catalog.projects.environments import now
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import Database, fetch, storable
from dbtol.catalog.store.documents import Record
from dbtol.catalog.store.locks import project_lock
from dbtol.errors import DbtOlError
from dbtol.messages import log

# No project has this id, so its lock is free to be the senders'.
_SENDERS = 0
_FIRST_PAUSE = timedelta(seconds=5)
_LONGEST_PAUSE = timedelta(minutes=10)
_WAIT_SECONDS = 120
# A service that never answers has probably had the message. After this many tries, the rule's next ones go on.
_MOST_UNANSWERED = 2


class SendResult(Record, frozen=True):
    sent: int
    waiting: int


def send_waiting(database: Database, *, at_once: bool = True) -> SendResult:
    """Unless `at_once`, a message that failed first sits out a pause, which doubles with each attempt."""
    sent = 0
    if _count_waiting(database):
        with project_lock(database, _SENDERS, _WAIT_SECONDS if at_once else 0) as is_ours:
            with database.reading() as connection:
                rules = read_rules(connection) if is_ours else []
            sent = sum(_send_for(database, rule, at_once) for rule in rules)
    return SendResult(sent=sent, waiting=_count_waiting(database))


def deliver(database: Database, rule: StoredRule, notification: Notification) -> Delivery:
    try:
        return notify(decrypt(rule.encrypted_url, database.settings).decode(), notification)
    except DbtOlError as error:
        return Delivery(is_sent=False, problem=str(error))


def _count_waiting(database: Database) -> int:
    query = select(func.count()).select_from(tables.alert_messages).filter_by(sent_at=None)
    with database.reading() as connection:
        return connection.execute(query).scalar_one()


def _send_for(database: Database, rule: StoredRule, at_once: bool) -> int:
    """Stops at the first that fails, so that no recovery overtakes its failure."""
    table = tables.alert_messages
    with database.reading() as connection:
        waiting = fetch(connection, select(table).filter_by(rule_id=rule.id, sent_at=None).order_by("id"))
    for sent, row in enumerate(waiting):
        if not (at_once or _is_due(row)):
            return sent
        delivery = deliver(database, rule, msgspec.json.decode(row.body, type=Notification))
        unanswered, problem = row.unanswered + delivery.may_have_arrived, delivery.problem
        is_sent = delivery.is_sent or unanswered >= _MOST_UNANSWERED
        outcome = {"problem": problem and storable(problem), "sent_at": now() if is_sent else None}
        with database.writing() as connection:
            changing = update(table).filter_by(id=row.id)
            connection.execute(
                changing.values(attempts=row.attempts + 1, attempted_at=now(), unanswered=unanswered, **outcome)
            )
            if is_sent or problem != row.problem:
                mark_alerts_changed(connection)
        if not is_sent:
            log.warning("the alert %s cannot be sent, and waits: %s", rule.name, problem)
            return sent
        if problem:
            log.warning("the alert %s may not have reached everyone: %s", rule.name, problem)
    return len(waiting)


def _is_due(row: Any) -> bool:
    pause = min(_FIRST_PAUSE * 2 ** min(max(row.attempts - 1, 0), 10), _LONGEST_PAUSE)
    return bool(row.attempted_at is None or now() - row.attempted_at >= pause)
