"""Takes one invocation's events, and sees each to every destination."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import orjson
from attrs import evolve

from dbtol.delivery.outbox.batch import NO_NODE, TRANSFORMER_FAILED, Batch, StoredEvent
from dbtol.delivery.outbox.folder import keep_within_limit, outbox_folder
from dbtol.delivery.results import DeliveryResult
from dbtol.delivery.sending.oversized import without_largest_facets
from dbtol.delivery.sending.worker import DeliveryWorker, finish_workers
from dbtol.delivery.transports.destinations import Destination, transformed
from dbtol.delivery.transports.openlineage_client import Client
from dbtol.events.envelope import Event
from dbtol.events.size_limits import MAX_EVENT_BYTES
from dbtol.messages import log, masked
from dbtol.secrets import Secrets

# Legal inside JSON strings, but many readers of JSON lines split at them.
_LINE_BREAKS = re.compile("\x85|\u2028|\u2029".encode())
_BURST = 500
_PAUSE_SECONDS = 0.03
# With fewer events than this in a pause, the time goes to waiting for the backend.
_BUSY_EVENTS_A_PAUSE = 30


class Publisher:
    """Sending begins at once, with what earlier runs left in the outbox. End it with `finish` or `abandon`."""

    def __init__(self, client: Client, job: str, secrets: Secrets, keep: Callable[[bytes], None] | None = None) -> None:
        """`keep` also gets each event."""
        self.count = 0
        self._client = client
        self._secrets = secrets
        self._keep = keep
        self._warned_of_disk = False
        self._untransformed: Counter[Batch] = Counter()
        self._workers: dict[Batch, DeliveryWorker] = {}
        outbox = outbox_folder(client.settings)
        for destination in client.destinations:
            batch = Batch.create(outbox, destination.label, destination.key, secrets.name(job), destination.credentials)
            self._workers[batch] = DeliveryWorker(destination, self._client.settings, batch)

    def publish(self, event: Event) -> None:
        self._publish([event])

    def publish_all(self, events: Iterator[Event]) -> None:
        """Builds and sends in turns. Two busy threads hand the GIL to and fro, which costs a tenth more CPU."""
        for first in events:
            self._publish(chain([first], islice(events, _BURST)))
            self._pause_while_sending()

    @property
    def has_destinations(self) -> bool:
        return bool(self._workers)

    def store_provisional(self, events: Iterable[Event]) -> None:
        """They are sent only if we are killed before `drop_provisional`, and have published none in their place."""
        for event in events:
            if (body := self._serialize(event)) is None:
                continue
            for batch, worker in self._workers.items():
                with suppress(Exception):  # A transformer that fails is reported for the event that is published.
                    if own := transformed(worker.destination, body):
                        batch.append_provisional(*_heading(event), own)

    def drop_provisional(self) -> None:
        for batch in self._workers:
            batch.drop_provisional()

    def _pause_while_sending(self) -> None:
        """Returns once all is sent, or the workers mostly wait for their backends."""
        workers = self._workers.values()
        while any(worker.has_work for worker in workers):
            before = sum(worker.counts[0] for worker in workers)
            time.sleep(_PAUSE_SECONDS)
            if sum(worker.counts[0] for worker in workers) - before < _BUSY_EVENTS_A_PAUSE:
                return

    def finish(
        self,
        deadline: float,
        give_up: Callable[[], bool] = lambda: False,
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> list[DeliveryResult]:
        """Sends until `deadline` (monotonic time) while there is progress. What remains stays in the outbox.

        It returns within a second of `give_up` turning true.
        """
        for batch in self._workers:
            batch.mark_complete()
        finished = finish_workers(list(self._workers.values()), deadline, give_up, progress)
        results = [
            evolve(result, rejected=result.rejected + self._untransformed[batch])
            for batch, result in zip(self._workers, finished, strict=True)
        ]
        if any(result.kept or result.rejected for result in results):
            with suppress(OSError):
                keep_within_limit(self._client.settings)
        return results

    def abandon(self) -> None:
        """Stops at once, as if killed: the next run or `flush` closes the open runs with ABORT."""
        finish_workers(list(self._workers.values()), deadline=0)

    def _publish(self, events: Iterable[Event]) -> None:
        stored: dict[Batch, list[StoredEvent]] = {batch: [] for batch in self._workers}
        try:
            for event in events:
                if (body := self._serialize(event)) is None:
                    continue
                self.count += 1
                if self._keep:
                    self._keep(body)
                for batch, worker in self._workers.items():
                    if own := self._transform(worker.destination, batch, body):
                        stored[batch].append(batch.append(*_heading(event), own))
        finally:
            for batch, worker in self._workers.items():
                worker.add(stored[batch])
        for batch in self._workers:
            if (error := batch.disk_error) and not self._warned_of_disk:
                self._warned_of_disk = True
                log.warning(
                    "cannot write to %s (%s), so events go out from memory, and are lost if they cannot be sent",
                    outbox_folder(self._client.settings),
                    error.strerror,
                )

    def _serialize(self, event: Event) -> bytes | None:
        """Masked. None if a filter drops it."""
        if (emitted := self._client.as_emitted(event.body)) is None:
            return None
        body = self._client.secrets.event(self._secrets.event(orjson.dumps(emitted)))
        while len(body) > MAX_EVENT_BYTES and (smaller := without_largest_facets(body)):
            body = smaller
        if not body.isascii():
            body = _LINE_BREAKS.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), body)
        return body

    def _transform(self, destination: Destination, batch: Batch, body: bytes) -> bytes | None:
        try:
            return transformed(destination, body)
        except Exception as error:  # noqa: BLE001  A transformer is the user's code.
            reason = masked(f"{TRANSFORMER_FAILED} {error!r}")
        destination.warn_once("an event for %s is set aside: %s", reason)
        self._untransformed[batch] += 1
        with suppress(OSError):
            batch.set_aside(body, reason)
        return None


def _heading(event: Event) -> tuple[str, str, str]:
    """Its run id, its node's run id and its type."""
    return event.body["run"]["runId"], event.ordering_key or NO_NODE, event.body["eventType"]
