"""What a project reads, and how."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import msgspec
from attrs import frozen
from sqlalchemy import Connection, select

from dbtol.catalog.errors import NotFoundError
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import Database, fetch
from dbtol.catalog.store.documents import Record, digest, encode
from dbtol.errors import DbtOlError
from dbtol.locations import RunLocation, kind_of, open_location
from dbtol.secrets import Secrets
from dbtol.settings import Settings

# These choose among what a location has. Any other option may change where the credentials go.
_CHOICES = frozenset({"project_id", "environment_ids"})
# As in a URL, its query, or a connection string.
_PASSWORD = re.compile(r"(?i)://[^/:]*:[^@]*@|(?:password|pwd|token|secret|signature)=")
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_SHORTEST_PAUSE, _LONGEST_PAUSE = 10, 90 * 86400


class ProjectSettings(Record, frozen=True):
    """Safe to show."""

    id: int
    name: str
    place: str | None
    # The name of the location's kind.
    kind: str | None
    environment: str | None
    options: dict[str, str]
    # The names of the secret options that are stored.
    secrets: tuple[str, ...]
    warehouse: str | None
    every_seconds: int | None
    forward: bool
    has_webhook_secret: bool
    # A delete began, and has not ended.
    deleting: bool

    @property
    def location_digest(self) -> str:
        """Tells whether the location has changed since a form showed it."""
        return digest(encode([self.place, sorted(self.options.items()), sorted(self.secrets)]))


class SettingsChanges(Record, frozen=True, forbid_unknown_fields=True):
    """None keeps what is stored, as does an option that is not named. Empty text clears it."""

    place: str | None = None
    options: Mapping[str, str] = {}
    environment: str | None = None
    warehouse: str | None = None
    # Such as `15m`, or `off`.
    every: str | None = None
    forward: bool | None = None
    fields: bool | None = None
    field_keys: tuple[str, ...] | None = None
    # Not an empty `place`, which a script's unset variable would give.
    no_location: bool | None = None

    def __repr__(self) -> str:
        return "Changes(...)"  # Its options hold secrets.


@frozen(repr=False)
class LocationAccess:
    """All that it takes to read a location."""

    address: str
    options: dict[str, str]
    secrets: dict[str, str]
    settings: Settings

    def __repr__(self) -> str:
        return f"Access({self.address})"

    @property
    def all_options(self) -> dict[str, str]:
        return self.options | self.secrets

    def open(self) -> RunLocation:
        return open_location(self.address, self.all_options, self.settings)

    def masked(self, text: str) -> str:
        return Secrets(self.secrets.values()).text(text)

    @contextmanager
    def masking_errors(self) -> Iterator[None]:
        """A server's refusal may quote what it was sent."""
        try:
            yield
        except DbtOlError as error:
            raise DbtOlError(self.masked(error.message), hint=error.hint and self.masked(error.hint)) from None


def list_settings(database: Database) -> list[ProjectSettings]:
    with database.reading() as connection:
        return read_settings(connection)


def read_settings(connection: Connection, **where: object) -> list[ProjectSettings]:
    query = select(tables.projects, tables.connections).outerjoin(tables.connections).order_by(tables.projects.c.name)
    return [
        _settings(row) for row in fetch(connection, query.where(*(tables.projects.c[k] == v for k, v in where.items())))
    ]


def _settings(row: Any) -> ProjectSettings:
    options = msgspec.json.decode(row.options or b"{}", type=dict[str, str | None])
    return ProjectSettings(
        id=row.id,
        name=row.name,
        place=row.place,
        kind=row.place and kind_of(row.place).name,
        environment=row.environment,
        options={name: value for name, value in options.items() if value is not None},
        secrets=tuple(name for name, value in options.items() if value is None),
        warehouse=row.warehouse,
        every_seconds=row.every_seconds,
        forward=bool(row.forward),
        has_webhook_secret=bool(row.webhook_secret),
        deleting=bool(row.deleted_at),
    )


def lookup_settings(database: Database, name: str) -> ProjectSettings | None:
    return next((each for each in list_settings(database) if each.name == name), None)


def find_settings(database: Database, name: str) -> ProjectSettings:
    if found := lookup_settings(database, name):
        return found
    names = ", ".join(each.name for each in list_settings(database))
    raise NotFoundError(f"there is no project {name!r}", hint=f"The catalog has {names or 'none'}.")


def require_existing(connection: Connection, project: ProjectSettings) -> ProjectSettings:
    """Its settings as they are now. Raises if it is gone, or going."""
    found = read_settings(connection, id=project.id, name=project.name)
    if not found:
        raise NotFoundError(f"the project {project.name} has been deleted")
    if found[0].deleting:
        raise DbtOlError(f"the project {project.name} is being deleted", hint="If that was cut short, delete it again.")
    return found[0]


def access_to(
    settings: Settings, database: Database | None, held: ProjectSettings | None, changes: SettingsChanges
) -> LocationAccess | None:
    """The stored location with the changes. Stored secrets go only to the address that they were entered for."""
    stored_address = held.place if held else None
    address = stored_address if changes.place is None else changes.place.strip()
    if address is None:
        if changes.options:
            raise DbtOlError(
                "these options belong to a location, and the project has none", hint="Give its address with --from."
            )
        return None
    kind = kind_of(address)
    kind.refuse_others(changes.options)
    held = held if held and held.kind == kind.name else None
    given = (held.options if held else {}) | {name: value.strip() for name, value in changes.options.items()}
    options = {each.name: v for each in kind.options if not each.secret and (v := given.get(each.name) or each.default)}
    secrets = {each.name: value for each in kind.options if each.secret and (value := given.get(each.name))}
    for name, value in {"address": address, **options}.items():
        refuse_password(name, value)
    access = LocationAccess(address, options, secrets, settings)
    if database and held and (kept := [name for name in held.secrets if name not in given]):
        if _has_moved(held, access):
            names = " and ".join(name.replace("_", " ") for name in kept)
            raise DbtOlError(f"the address has changed, so the {names} must be entered again")
        stored = _stored_secrets(database, held)
        secrets.update((name, stored[name]) for name in kept)
    return access


def refuse_password(name: str, value: str) -> None:
    if _PASSWORD.search(value):
        raise DbtOlError(f"the {name.replace('_', ' ')} is stored and shown, so it may not hold a password")


def _has_moved(held: ProjectSettings, access: LocationAccess) -> bool:
    def route(options: Mapping[str, str]) -> object:
        return {name: value for name, value in options.items() if name not in _CHOICES}

    return (held.place or "").rstrip("/") != access.address.rstrip("/") or route(held.options) != route(access.options)


def _stored_secrets(database: Database, held: ProjectSettings) -> dict[str, str]:
    from dbtol.catalog.projects.credentials import decrypt

    query = select(tables.projects, tables.connections).join(tables.connections).where(tables.projects.c.id == held.id)
    with database.reading() as connection:
        row = connection.execute(query).first()
    # Newer secrets may be meant for another address than `held` has.
    if row is None or (row.place, _settings(row).options, _settings(row).secrets) != (
        held.place,
        held.options,
        held.secrets,
    ):
        raise DbtOlError(f"the settings of {held.name} were changed meanwhile", hint="Try again.")
    return msgspec.json.decode(decrypt(row.credentials, database.settings), type=dict[str, str])


def environment_ids(options: Mapping[str, str]) -> set[str]:
    """The chosen ones of dbt Cloud."""
    return {each.lstrip("0") for each in re.findall("[0-9]+", options.get("environment_ids", ""))}


def parse_schedule(text: str) -> int | None:
    """Seconds between syncs. A bare number is minutes."""
    if text.strip().lower() in ("", "off", "never", "0"):
        return None
    units = "d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?"
    found = re.fullmatch(rf"([0-9]{{1,9}}(?:\.[0-9]+)?) *({units})?", text.strip().lower())
    seconds = round(float(found[1]) * _UNITS[(found[2] or "m")[0]]) if found else 0
    if not _SHORTEST_PAUSE <= seconds <= _LONGEST_PAUSE:
        raise DbtOlError(f"{text!r} is not a schedule", hint="Write a time from 10s to 90d, such as 15m or 2h, or off.")
    return seconds


def schedule_text(seconds: int) -> str:
    return next(f"{seconds // length}{unit}" for unit, length in _UNITS.items() if seconds % length == 0)
