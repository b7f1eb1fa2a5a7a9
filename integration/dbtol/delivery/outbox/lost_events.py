"""Lets `flush` tell an outbox that is empty because all was sent from one that never got the events."""

import tempfile
from contextlib import suppress
from datetime import datetime, timezone

from dbtol.settings import Settings
from dbtol.settings.home import make_private

# An empty file in the home folder, which even a full disk usually takes. Its time is that of the last loss.
_MARKER = "events-lost-1"


def record_loss(settings: Settings) -> None:
    """A run's events were neither sent nor kept in the outbox."""
    with suppress(OSError):  # Then `take_loss` finds that the folder cannot be written.
        (make_private(settings.home) / _MARKER).touch()


def take_loss(settings: Settings) -> str | None:
    """Why events were or may have been lost since the last call, if so."""
    home = settings.home
    marker = home / _MARKER
    try:
        with suppress(FileNotFoundError):
            at = datetime.fromtimestamp(marker.stat().st_mtime, timezone.utc)
            marker.unlink()
            return (
                f"a run that ended at {at:%Y-%m-%d %H:%M}Z could neither send its events nor keep them in the outbox, "
                "or dropped older ones to keep its own. Its messages say which, and `dbt-ol send-events` sends a run "
                "from its artifacts."
            )
        with tempfile.TemporaryFile(dir=next(each for each in (home, *home.parents) if each.exists())) as probe:
            probe.write(b"x")
    except OSError as error:
        return (
            f"{home} cannot be written ({error.strerror}), so any events that a run could not send are lost. "
            f"Point {Settings.home_folder.name} at a folder that can."
        )
    return None
