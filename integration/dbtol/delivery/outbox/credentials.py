"""Tells a renewed credential from another tenant's, where a backend knows its tenants only by their credentials.

Each one that a backend has accepted has a file, named by its digest, which holds the time when that first happened.
"""

import time
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from dbtol.delivery.outbox.batch import BatchMetadata
from dbtol.delivery.transports.destinations import Destination
from dbtol.settings import Settings
from dbtol.settings.home import make_private

# A short-lived token leaves a file for each run.
_KEPT_SECONDS = 40 * 24 * 3600


def note_accepted(destination: Destination, settings: Settings) -> None:
    if destination.credentials:
        with suppress(OSError):
            folder = make_private(_folder(settings))
            if (file := folder / destination.credentials).exists():
                file.touch()
                return
            file.write_text(datetime.now(timezone.utc).isoformat())
            for other in folder.iterdir():
                if other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    other.unlink()


def is_meant_for(destination: Destination, batch: BatchMetadata, settings: Settings) -> bool:
    """A credential that was in use before the batch was made cannot be the renewal of the batch's own."""
    if batch.destination_key != destination.key:
        return False
    if not (batch.credentials and destination.credentials and batch.created_at):
        return True
    if batch.credentials == destination.credentials or _first_accepted(batch.credentials, settings) is None:
        return True  # One that never worked may have been mistyped.
    in_use_since = _first_accepted(destination.credentials, settings)
    return in_use_since is None or in_use_since > batch.created_at


def _first_accepted(credentials: str, settings: Settings) -> datetime | None:
    with suppress(OSError, ValueError):
        return datetime.fromisoformat((_folder(settings) / credentials).read_text())
    return None


def _folder(settings: Settings) -> Path:
    return settings.home / "accepted-1"
