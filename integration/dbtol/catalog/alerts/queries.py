"""An environment's incidents, as people read and acknowledge them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import msgspec
from sqlalchemy import Connection, select, update

from dbtol.catalog.alerts.causes import involved, owners_of, subjects
from dbtol.catalog.alerts.coverage import hides
from dbtol.catalog.alerts.history import ROUNDING, last_pass, results_of
from dbtol.catalog.alerts.layouts import Notification
from dbtol.catalog.alerts.mutes import checked_signature, list_mutes
from dbtol.catalog.alerts.records import (
    Acknowledgement,
    Cause,
    MessageRole,
    Mute,
    StoredIncident,
    Suspect,
    mark_alerts_changed,
    read_incidents,
    read_mutes,
    stored_incident,
)
from dbtol.catalog.alerts.suspects import suspects_of
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.errors import NotFoundError
from dbtol.catalog.projects.environments import now
from dbtol.catalog.queries.graphs import ImpactSummary, impact
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import Database, batches, fetch
from dbtol.catalog.store.documents import Record, encode
from dbtol.errors import DbtOlError
from dbtol.model import Status
from dbtol.wording import sentence

_MOST_RUNS = 20
# PostgreSQL refuses to compare an id with a larger number.
_LARGEST_ID = 2**31 - 1


class IncidentMessage(Record, frozen=True):
    rule: str
    role: MessageRole
    title: str
    body: str
    created_at: datetime
    # None while it waits.
    sent_at: datetime | None
    problem: str | None


class Incident(Record, frozen=True):
    id: int
    state: Literal["open", "acknowledged", "resolved"]
    cause: Cause
    started_at: datetime
    ended_at: datetime | None
    owners: list[str]
    acknowledgement: Acknowledgement | None
    # The one that hides its messages now.
    mute: Mute | None
    messages: list[IncidentMessage]

    @property
    def handling(self) -> str:
        """Who is on it, and until when it is muted."""
        acknowledged = f"acknowledged by {self.acknowledgement.words}" if self.acknowledgement else ""
        return "; ".join(filter(None, (acknowledged, self.mute.words if self.mute else "")))


class IncidentRun(Record, frozen=True):
    """The result of the incident's node in a run, or of its job."""

    invocation_id: str
    job: str
    at: datetime
    status: Status
    message: str | None


class TimelineEntry(Record, frozen=True):
    at: datetime
    words: str
    message: IncidentMessage | None = None


class IncidentDetail(Record, frozen=True):
    incident: Incident
    # None if no earlier pass is kept.
    last_passed_at: datetime | None
    # What changed upstream between then and its start, the likeliest cause first.
    suspects: list[Suspect]
    # The unique ids of the nodes whose data is in doubt, and what is downstream of them.
    subjects: list[str]
    impact: ImpactSummary
    # Newest first, back to the last pass. A long incident has only its first and latest.
    runs: list[IncidentRun]
    # Oldest first.
    timeline: list[TimelineEntry]

    @property
    def no_suspects(self) -> str:
        if self.last_passed_at is None:
            return "No earlier pass is kept, so there is nothing to compare with."
        return "The catalog saw no edit, commit or anomaly since it last passed. The cause may lie in the data."


def list_incidents(view: EnvironmentView, *, with_ended: bool = True, limit: int | None = 1000) -> list[Incident]:
    """The open ones first, then the newest."""
    table = tables.incidents
    query = select(table).filter_by(environment_id=view.environment.id)
    query = query if with_ended else query.filter_by(ended_at=None)
    query = query.order_by(table.c.ended_at.is_not(None), table.c.started_at.desc(), table.c.id)
    with view.database.reading() as connection:
        return _described(connection, view, list(map(stored_incident, fetch(connection, query.limit(limit)))))


def incidents_on(view: EnvironmentView, unique_id: str) -> list[Incident]:
    """The open ones of a node, and of its tests."""
    with view.database.reading() as connection:
        held = read_incidents(connection, view.environment.id, tables.incidents.c.ended_at.is_(None))
        return _described(connection, view, [each for each in held if unique_id in involved(view, each.cause)])


def describe_incident(view: EnvironmentView, incident_id: int) -> IncidentDetail:
    with view.database.reading() as connection:
        stored = _find(connection, view, incident_id)
        cause, until = stored.cause, stored.ended_at or now()
        (incident,) = _described(connection, view, [stored])
        results = results_of(connection, view, cause)
        during = (tables.mutes.c.started_at <= until, tables.mutes.c.ends_at >= cause.at)
        mutes = [each for each in read_mutes(connection, view.environment.id, *during) if hides(view, each, cause)]
    passed = last_pass(cause, results)
    passed_at = cause.usual_at or (passed.at if passed else None)
    own = [each for each in results if (passed_at or each.at) <= each.at <= until + ROUNDING]
    own = own[:2] + own[2:][2 - _MOST_RUNS :]
    nodes = subjects(view, cause)
    return IncidentDetail(
        incident=incident,
        last_passed_at=passed_at,
        suspects=suspects_of(view, stored),
        subjects=nodes,
        impact=impact(view, *nodes),
        runs=[
            IncidentRun(each.run.invocation_id, each.run.job, each.at, each.status, each.message)
            for each in reversed(own)
        ],
        timeline=_timeline(incident, passed_at, mutes),
    )


def acknowledge(view: EnvironmentView, incident_id: int, by: str, note: str = "") -> Incident:
    """It says that someone is on it, and stops the reminders. A later one replaces it."""
    by, note = checked_signature(by, note)
    if not by:
        raise DbtOlError("an acknowledgement needs a name")
    return _set_acknowledgement(view, incident_id, Acknowledgement(by, note, now()))


def withdraw_acknowledgement(view: EnvironmentView, incident_id: int) -> Incident:
    return _set_acknowledgement(view, incident_id, None)


def environment_id_of(database: Database, incident_id: int) -> int | None:
    with database.reading() as connection:
        query = select(tables.incidents.c.environment_id).filter_by(id=min(abs(incident_id), _LARGEST_ID))
        return connection.scalar(query)


def _set_acknowledgement(view: EnvironmentView, incident_id: int, given: Acknowledgement | None) -> Incident:
    with view.database.writing() as connection:
        if _find(connection, view, incident_id).ended_at:
            raise DbtOlError(f"the incident {incident_id} is resolved already")
        changing = update(tables.incidents).filter_by(id=incident_id)
        connection.execute(changing.values(acknowledgement=given and encode(given)))
        mark_alerts_changed(connection)
        return _described(connection, view, [_find(connection, view, incident_id)])[0]


def _find(connection: Connection, view: EnvironmentView, incident_id: int) -> StoredIncident:
    environment, hint = view.environment, None
    if 0 < incident_id <= _LARGEST_ID:
        for found in read_incidents(connection, environment.id, tables.incidents.c.id == incident_id):
            return found
        query = select(tables.projects.c.name, tables.environments.c.name).select_from(tables.incidents)
        query = query.join(tables.environments).join(tables.projects).where(tables.incidents.c.id == incident_id)
        if place := connection.execute(query).first():
            hint = f"It is in the project {place[0]}, environment {place[1]}."
    raise NotFoundError(f"there is no incident {incident_id} in {environment.project} ({environment.name})", hint=hint)


def _described(connection: Connection, view: EnvironmentView, incidents: Sequence[StoredIncident]) -> list[Incident]:
    messages, mutes = _messages(connection, incidents), list_mutes(view) if incidents else []
    return [
        Incident(
            id=each.id,
            state="resolved" if each.ended_at else "acknowledged" if each.acknowledgement else "open",
            cause=each.cause,
            started_at=each.cause.at,
            ended_at=each.ended_at,
            owners=owners_of(view, each.cause),
            acknowledgement=each.acknowledgement,
            mute=next((mute for mute in reversed(mutes) if not each.ended_at and hides(view, mute, each.cause)), None),
            messages=messages[each.id],
        )
        for each in incidents
    ]


def _messages(connection: Connection, incidents: Sequence[StoredIncident]) -> dict[int, list[IncidentMessage]]:
    links, messages = tables.incident_messages, tables.alert_messages
    told = select(links.c.incident_id, messages).join_from(links, messages).order_by(messages.c.id)
    found = defaultdict(list)
    for batch in batches(each.id for each in incidents):
        for row in fetch(connection, told.where(links.c.incident_id.in_(batch))):
            text = msgspec.json.decode(row.body, type=Notification)
            message = IncidentMessage(
                row.rule, row.role, text.title, text.body, row.created_at, row.sent_at, row.problem
            )
            found[row.incident_id].append(message)
    return found


def _timeline(incident: Incident, passed_at: datetime | None, mutes: Sequence[Mute]) -> list[TimelineEntry]:
    entries = [TimelineEntry(passed_at, "It last passed")] if passed_at else []
    entries.append(TimelineEntry(incident.started_at, "It began"))
    if given := incident.acknowledgement:
        entries.append(TimelineEntry(given.at, f"Acknowledged by {given.words}"))
    for mute in mutes:
        entries.append(TimelineEntry(mute.started_at, sentence(mute.words)))
    if incident.ended_at:
        entries.append(TimelineEntry(incident.ended_at, "It was resolved"))
    for each in incident.messages:
        what = {"opening": "The alert", "reminder": "A reminder", "recovery": "The recovery"}[each.role]
        words = f"{what} was sent through {each.rule}" if each.sent_at else f"{what} waits for {each.rule}"
        problem = f": {each.problem}" if each.problem else ""
        entries.append(TimelineEntry(each.sent_at or each.created_at, words + problem, each))
    return sorted(entries, key=lambda each: each.at)
