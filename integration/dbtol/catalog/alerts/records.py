"""Incidents, rules and mutes, as they are stored."""

from datetime import datetime
from typing import Any, Literal, get_args
from uuid import uuid4

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, select

from dbtol.catalog.projects.environments import Environment
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import fetch, upsert
from dbtol.catalog.store.documents import Record
from dbtol.selectors.pasted import read_pasted

IncidentKind = Literal[
    "build", "test", "freshness", "run", "volume", "values", "schema", "duration", "silence", "warning"
]
KINDS: tuple[IncidentKind, ...] = get_args(IncidentKind)
DEFAULT_KINDS = tuple(each for each in KINDS if each != "warning")
FAILURE_KINDS = frozenset({"build", "test", "freshness", "run"})
MessageRole = Literal["opening", "reminder", "recovery"]


class Cause(Record, frozen=True):
    """What an incident is about, as it was when the incident began."""

    # The same for as long as the incident lasts.
    key: str
    kind: IncidentKind
    # Of the node or the job.
    name: str
    headline: str
    at: datetime
    detail: str | None = None
    unique_id: str | None = None
    invocation_id: str | None = None
    # The column that is wrong, of the node or of the one that it tests.
    column: str | None = None
    # The unique ids of the nodes that an overdue job builds.
    nodes: tuple[str, ...] = ()
    # When its table was last measured as usual. That is its last pass: a build succeeds even as it spoils the data.
    usual_at: datetime | None = None


class Suspect(Record, frozen=True):
    """Something that changed between a node's last pass and its failure."""

    kind: Literal["edit", "columns", "anomaly", "commit"]
    words: str
    at: datetime
    unique_id: str | None = None
    # Of its compiled SQL.
    diff: str | None = None


class Acknowledgement(Record, frozen=True):
    by: str
    note: str
    at: datetime

    @property
    def words(self) -> str:
        return f"{self.by}: {self.note}" if self.note else self.by


class StoredIncident(Record, frozen=True):
    id: int
    cause: Cause
    ended_at: datetime | None
    # What no message has been queued for yet. One that ends before that stays `opened`.
    news: Literal["opened", "ended"] | None
    # None if they were not looked for when it began.
    suspects: list[Suspect] | None
    acknowledgement: Acknowledgement | None


class Mute(Record, frozen=True):
    id: int
    # Empty for the whole environment.
    selector: str
    started_at: datetime
    ends_at: datetime
    by: str
    note: str

    @property
    def words(self) -> str:
        by, note = self.by and f" by {self.by}", self.note and f": {self.note}"
        return f"muted until {self.ends_at:%Y-%m-%d %H:%M} UTC{by}{note}"


class Scope(Record, frozen=True):
    """The incidents that a rule covers. An empty field narrows nothing, except where it says otherwise."""

    projects: tuple[str, ...] = ()
    # Names or types. None means production.
    environments: tuple[str, ...] = ()
    select: str = ""
    exclude: str = ""
    owners: tuple[str, ...] = ()
    # None means all but `warning`.
    kinds: tuple[IncidentKind | Literal["all"], ...] = ()

    def covers(self, environment: Environment) -> bool:
        if self.projects and environment.project not in self.projects:
            return False
        if not self.environments:
            return environment.type == "production"
        return any(each in self.environments for each in (environment.name, environment.parent, environment.type))

    def has_kind(self, kind: str) -> bool:
        return "all" in self.kinds or kind in (self.kinds or DEFAULT_KINDS)

    def with_flags_read(self) -> "Scope":
        """`select` may be pasted from a dbt command."""
        pasted = read_pasted(self.select)
        own = read_pasted(self.exclude)
        exclude = " ".join(filter(None, (pasted.exclude, own.select, own.exclude)))
        return replace(self, select=pasted.select, exclude=exclude)

    @property
    def words(self) -> str:
        parts = {
            "project": self.projects,
            "environment": self.environments or ("production",),
            "select": (self.select,) if self.select else (),
            "exclude": (self.exclude,) if self.exclude else (),
            "owner": self.owners,
            "kind": self.kinds,
        }
        return "; ".join(f"{title} {', '.join(values)}" for title, values in parts.items() if values)


class StoredRule(Record, frozen=True):
    id: int
    name: str
    encrypted_url: bytes
    service: str
    scope: Scope
    created_at: datetime
    remind_seconds: int | None


_decode_cause = msgspec.json.Decoder(Cause).decode
_decode_suspects = msgspec.json.Decoder(list[Suspect]).decode
_decode_acknowledgement = msgspec.json.Decoder(Acknowledgement).decode


def read_rules(connection: Connection) -> list[StoredRule]:
    return [
        StoredRule(
            id=row.id,
            name=row.name,
            encrypted_url=row.url,
            service=row.service,
            scope=msgspec.json.decode(row.scope, type=Scope).with_flags_read(),
            created_at=row.created_at,
            remind_seconds=row.remind_seconds,
        )
        for row in connection.execute(select(tables.alert_rules).order_by("name"))
    ]


def read_incidents(
    connection: Connection, environment_id: int, *conditions: ColumnElement[bool]
) -> list[StoredIncident]:
    """In the order in which they were opened."""
    query = select(tables.incidents).filter_by(environment_id=environment_id).where(*conditions)
    return list(map(stored_incident, fetch(connection, query.order_by("id"))))


def stored_incident(row: Any) -> StoredIncident:
    return StoredIncident(
        id=row.id,
        cause=_decode_cause(row.body),
        ended_at=row.ended_at,
        news=row.news,
        suspects=row.suspects and _decode_suspects(row.suspects),
        acknowledgement=row.acknowledgement and _decode_acknowledgement(row.acknowledgement),
    )


def read_mutes(connection: Connection, environment_id: int, *conditions: ColumnElement[bool]) -> list[Mute]:
    query = select(tables.mutes).filter_by(environment_id=environment_id).where(*conditions)
    return [
        Mute(row.id, row.selector, row.started_at, row.ends_at, row.author, row.note)
        for row in fetch(connection, query.order_by("ends_at"))
    ]


def mark_alerts_changed(connection: Connection) -> None:
    """Call it with every write that a page would show."""
    upsert(connection, tables.alert_revision, [{"id": 1, "revision": uuid4().hex}])
