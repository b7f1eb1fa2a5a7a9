"""Forgets old anomalies, incidents, mutes and messages."""

from datetime import datetime

from sqlalchemy import Connection, delete, or_, select

from dbtol.catalog.anomalies.records import SCHEMA_SERIES
from dbtol.catalog.store import tables


def forget_old_incidents(connection: Connection, environment_id: int, oldest: datetime) -> None:
    """What is still open or unsent stays, and so does each table's column history."""
    anomalies, incidents, messages = tables.anomalies, tables.incidents, tables.alert_messages
    mutes = tables.mutes
    past = delete(anomalies).filter_by(environment_id=environment_id, current=False)
    connection.execute(past.where(anomalies.c.at < oldest, anomalies.c.series != SCHEMA_SERIES))
    settled = delete(incidents).filter_by(environment_id=environment_id, news=None)
    connection.execute(settled.where(incidents.c.ended_at < oldest))
    connection.execute(
        delete(mutes).filter_by(environment_id=environment_id, is_end_told=True).where(mutes.c.ends_at < oldest)
    )
    of_no_incident = ~select(tables.incident_messages).filter_by(message_id=messages.c.id).exists()
    own = delete(messages).where(or_(messages.c.environment_id == environment_id, messages.c.environment_id.is_(None)))
    connection.execute(own.where(messages.c.sent_at < oldest, of_no_incident))
