"""The batches of ended invocations that wait in the outbox for one destination."""

import random
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import orjson

from dbtol.delivery.outbox.batch import Batch, BatchMetadata, StoredEvent, has_only_rejected, is_locked, unsent_starts
from dbtol.delivery.outbox.credentials import is_meant_for
from dbtol.delivery.outbox.folder import batches
from dbtol.delivery.transports.destinations import Destination
from dbtol.events.facets import facet
from dbtol.settings import Settings


class Backlog:
    def __init__(self, destination: Destination, own: Batch | None, settings: Settings) -> None:
        self._settings = settings
        self._destination = destination
        self._own = own
        self._skipped: set[Path] = set()

    def oldest(self) -> Path | None:
        """The batch that must be sent before any other. Another process may be sending it."""
        for folder, metadata in self._batches():
            # Two processes that have both ended their runs must not wait for each other.
            if self._own and not self._own.is_growing and folder.name > self._own.folder.name:
                return None
            with suppress(OSError):
                if self._own and folder == self._own.folder:
                    continue
                if metadata.complete and has_only_rejected(folder):
                    self.skip(folder)
                elif metadata.complete or not is_locked(folder):  # Otherwise its dbt is still running.
                    return folder
        return None

    def skip(self, folder: Path) -> None:
        self._skipped.add(folder)

    def later_start(self, after: Path, among: int) -> bytes | None:
        """An unsent START event from among the first events of the newest batch, if that is a later one."""
        with suppress(OSError, IndexError):
            newest, _ = self._batches()[-1]
            if newest.name > after.name:
                return random.choice(unsent_starts(newest, among))
        return None

    def _batches(self) -> list[tuple[Path, BatchMetadata]]:
        found = []
        with suppress(OSError):  # Our own events go out even where there is no outbox.
            for folder, metadata in batches(self._settings, self._skipped):
                if is_meant_for(self._destination, metadata, self._settings):
                    found.append((folder, metadata))
                else:
                    self.skip(folder)
        return found


def complete_killed_run(batch: Batch, events: list[StoredEvent]) -> Iterator[StoredEvent]:
    """Adds the provisional events. Then each run that is left open ends with the last sign of life, children first."""
    # File times are coarser than event times.
    at = batch.last_written + timedelta(milliseconds=20)
    yield from (adopted := batch.adopt_provisional(events))
    starts: dict[str, StoredEvent] = {}
    for event in events + adopted:
        if event.event_type == "START":
            starts[event.run_id] = event
        else:
            starts.pop(event.run_id, None)
    for start in reversed(starts.values()):
        yield batch.append(start.run_id, start.node_run_id, "ABORT", _abort(batch.body(start), at))


def _abort(start: bytes, at: datetime) -> bytes:
    event = orjson.loads(start)
    event["run"].setdefault("facets", {}).update(facet("dbt_result", status="interrupted", reason="dbt-ol was killed"))
    return orjson.dumps(event | {"eventType": "ABORT", "eventTime": at.isoformat(), "outputs": []})
