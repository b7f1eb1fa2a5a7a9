"""Sends what earlier runs left in the outbox, oldest first."""

import threading
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

import orjson

from dbtol.delivery.batch import Batch, Entry
from dbtol.delivery.courier import Courier, Tally
from dbtol.delivery.destinations import Destination
from dbtol.delivery.faults import UnavailableError
from dbtol.delivery.outbox import batches
from dbtol.events.facets import facet
from dbtol.settings import wrapper as settings

# So that a request in flight is not sent again by the next run.
_GRACE_SECONDS = 0.25
_POLL_SECONDS = 0.02


def send_backlog(
    destination: Destination, stop: threading.Event, progress: Callable[[int], None] = lambda sent: None
) -> Iterator[Tally]:
    """One tally a batch. Ends at the first batch that the backend will not take, unless the fault is the batch's."""
    sent = 0
    for folder, about in batches():
        if stop.is_set():
            return
        if about.destination_key != destination.key or (adopted := Batch.adopt(folder)) is None:
            continue
        batch, entries, done = adopted
        courier = Courier(batch, destination)
        try:
            for entry in entries + ([] if batch.about.complete else _abort_open_runs(batch, entries)):
                if entry.number not in done:
                    courier.add(entry)
            courier.hurry()
            while courier.is_worth_waiting_for(settings.STALL_TIMEOUT.get()) and not stop.is_set():
                courier.wait(_POLL_SECONDS)
                progress(sent + courier.sent)
        finally:
            tally = courier.close(_GRACE_SECONDS)
        sent += tally.sent
        yield tally
        if courier.waiting and not (isinstance(courier.fault, UnavailableError) and courier.fault.answered):
            return


def _abort_open_runs(batch: Batch, entries: list[Entry]) -> list[Entry]:
    """Its wrapper was killed. Each run that it left open ends with the last sign of life, children first."""
    starts: dict[str, Entry] = {}
    for entry in entries:
        if entry.event_type == "START":
            starts[entry.run_id] = entry
        else:
            starts.pop(entry.run_id, None)
    # File times are coarser than event times.
    at = batch.last_written + timedelta(milliseconds=20)
    return [
        batch.append(start.run_id, start.lane, "ABORT", _abort(batch.body(start), at))
        for start in reversed(starts.values())
    ]


def _abort(start: bytes, at: datetime) -> bytes:
    event = orjson.loads(start)
    event["run"].setdefault("facets", {}).update(facet("dbt_result", status="interrupted", reason="dbt-ol was killed"))
    return orjson.dumps(event | {"eventType": "ABORT", "eventTime": at.isoformat(), "outputs": []})
