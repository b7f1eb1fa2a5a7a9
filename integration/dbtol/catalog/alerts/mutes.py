"""Muting nodes for planned work."""

import re
from datetime import datetime, timedelta, timezone

from sqlalchemy import insert, update

from dbtol.catalog.alerts.coverage import unmatched
from dbtol.catalog.alerts.incidents import is_watched, track_incidents
from dbtol.catalog.alerts.records import Mute, mark_alerts_changed, read_mutes
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.errors import NotFoundError
from dbtol.catalog.projects.environments import now
from dbtol.catalog.projects.settings import parse_schedule
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import storable
from dbtol.errors import DbtOlError
from dbtol.selectors.pasted import read_pasted

_LONGEST_MUTE = timedelta(days=90)
_LONGEST_NAME, _LONGEST_NOTE = 100, 1000
_UNTIL_HINT = "Write a length of up to 90d, such as 2h, or a time such as 2030-01-31T18:00Z."


def add_mute(view: EnvironmentView, selector: str, until: str | datetime, by: str = "", note: str = "") -> Mute:
    """An empty selector mutes the whole environment. A time without a zone is UTC."""
    selector, ends_at = storable(selector.strip()), _end_of(until)
    pasted = read_pasted(selector)
    if pasted.ignored:
        raise DbtOlError(f"a mute cannot read {pasted.ignored[0]}", hint="It takes --select and --exclude.")
    # One mistyped name among several would page someone during the work, or hide what was to be left out.
    if mistyped := unmatched([view], f"{pasted.select} {pasted.exclude}"):
        raise NotFoundError(mistyped[0])
    if selector and not view.selector.select(pasted.select, pasted.exclude):
        raise NotFoundError(f"{selector!r} selects nothing")
    by, note = checked_signature(by, note)
    values = {"selector": selector, "started_at": now(), "ends_at": ends_at, "author": by, "note": note}
    adding = insert(tables.mutes).values(environment_id=view.environment.id, is_end_told=False, **values)
    with view.database.writing() as connection:
        mute_id = connection.scalar(adding.returning(tables.mutes.c.id))
        mark_alerts_changed(connection)
        return read_mutes(connection, view.environment.id, tables.mutes.c.id == mute_id)[0]


def list_mutes(view: EnvironmentView) -> list[Mute]:
    """Those that have not ended."""
    with view.database.reading() as connection:
        return read_mutes(connection, view.environment.id, tables.mutes.c.ends_at > now())


def end_mute(view: EnvironmentView, mute_id: int) -> None:
    if all(each.id != mute_id for each in list_mutes(view)):
        raise NotFoundError(f"there is no mute {mute_id} in {view.environment.project} ({view.environment.name})")
    with view.database.writing() as connection:
        connection.execute(update(tables.mutes).filter_by(id=mute_id).values(ends_at=now()))
        mark_alerts_changed(connection)
    if is_watched(view):
        track_incidents(view)


def checked_signature(by: str, note: str) -> tuple[str, str]:
    """Each on one line."""
    by, note = (storable(" ".join(each.split())) for each in (by, note))
    if len(by) > _LONGEST_NAME or len(note) > _LONGEST_NOTE:
        raise DbtOlError(f"a name is up to {_LONGEST_NAME} characters, and a note up to {_LONGEST_NOTE:,}")
    return by, note


def _end_of(until: str | datetime) -> datetime:
    try:
        if isinstance(until, datetime):
            end = until
        elif re.match(r"\s*\d{4}-", until):
            end = datetime.fromisoformat(until.strip().upper().replace("Z", "+00:00"))
        else:
            end = now() + timedelta(seconds=parse_schedule(until) or 0)
    except (ValueError, DbtOlError):
        raise DbtOlError(f"{until!r} is not a time", hint=_UNTIL_HINT) from None
    end = end if end.tzinfo else end.replace(tzinfo=timezone.utc)
    if not timedelta() < end - now() <= _LONGEST_MUTE:
        raise DbtOlError("a mute must end within the next 90 days", hint=_UNTIL_HINT)
    return end
