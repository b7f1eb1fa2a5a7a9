"""Sends to one destination on a thread of its own: the backlog first, oldest batch first, and then our own batch.

Any two invocations may run the same model, and a backend such as Marquez believes whichever event arrives last.
So no batch overtakes one that has ended.
"""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from dbtol.delivery.outbox.backlog import Backlog, complete_killed_run
from dbtol.delivery.outbox.batch import Batch, StoredEvent, done_size
from dbtol.delivery.outbox.credentials import note_accepted
from dbtol.delivery.results import DeliveryResult
from dbtol.delivery.sending.backend_state import BackendState
from dbtol.delivery.sending.batch_sender import HEALTH_CHECK_CHOICES, BatchSender, wait_for_change
from dbtol.delivery.sending.event_loop import LoopThread
from dbtol.delivery.transports.destinations import Destination
from dbtol.delivery.transports.errors import SendError
from dbtol.errors import DbtOlError
from dbtol.messages import log, one_line
from dbtol.settings import Settings

_POLL_SECONDS = 0.05
_BACKLOG_SCAN_SECONDS = 0.5
# For requests in flight, so that the next run does not send them again.
_GRACE_SECONDS = 0.25
# For a worker to end once it is told to. A transport of the user's own may block for longer.
_STOP_SECONDS = 0.7


class DeliveryWorker:
    """It starts at once. End it with `finish_workers`. Without a batch it sends only the backlog."""

    def __init__(self, destination: Destination, settings: Settings, batch: Batch | None = None) -> None:
        self.destination = destination
        self.backend = BackendState(destination, settings)
        self.is_closing_sender = False
        self._settings = settings
        self._backlog = Backlog(destination, batch, settings)
        self._changed = asyncio.Event()
        self._own = self._batch_sender(batch) if batch else None
        self._earlier: BatchSender | None = None
        self._backlog_sent = self._backlog_rejected = 0
        self._backlog_is_sent = batch is None and self._backlog.oldest() is None
        self._scanned_at = -math.inf
        self._must_give_way = self._is_stopping = False
        self._sending: asyncio.Task[None] | None = None
        self.thread = LoopThread(self._run())
        self.thread.start()

    @property
    def counts(self) -> tuple[int, int]:
        """How many events are sent, and of how many. Without a batch, the whole is not known."""
        if self._own:
            return self._own.sent, self._own.added
        return self._all_backlog_sent, 0

    @property
    def has_work(self) -> bool:
        return self._own.unsent > 0 if self._own else not self._backlog_is_sent

    def add(self, events: Sequence[StoredEvent]) -> None:
        assert self._own
        self._own.add(events)
        self.thread.call(self._changed.set)

    def start_draining(self) -> None:
        self.backend.start_draining()
        self.thread.call(self._changed.set)

    def stop(self) -> None:
        self._is_stopping = True
        self.thread.call(self._stop_after_grace)

    def close(self) -> DeliveryResult:
        """Gives up our own batch. What is unsent stays in the outbox."""
        own, earlier, error = self._own, self._earlier, self.backend.reason_for_waiting if self.has_work else None
        if self.backend.last_accepted:
            note_accepted(self.destination, self._settings)
        if own is None:
            return DeliveryResult(
                destination=self.destination.label,
                sent=self._all_backlog_sent,
                kept=earlier.unsent if earlier else 0,
                lost=0,
                rejected=self._backlog_rejected,
                error=error,
            )
        unsent, lost = own.unsent, own.batch.unsent_in_memory
        own.batch.close(all_sent=not unsent, last_error=error)
        return DeliveryResult(
            destination=self.destination.label,
            sent=own.sent,
            kept=unsent - lost,
            lost=lost,
            rejected=own.rejected,
            error=error,
            backlog_sent=self._all_backlog_sent,
        )

    @property
    def _all_backlog_sent(self) -> int:
        earlier = self._earlier
        return self._backlog_sent + (earlier.sent if earlier else 0)

    def _batch_sender(self, batch: Batch) -> BatchSender:
        later_start = partial(self._backlog.later_start, batch.folder, HEALTH_CHECK_CHOICES)
        return BatchSender(batch, self.backend, self._changed, later_start)

    def _stop_after_grace(self) -> None:
        self._changed.set()
        if self._sending:
            asyncio.get_running_loop().call_later(_GRACE_SECONDS, self._sending.cancel)

    async def _run(self) -> None:
        self._sending = asyncio.create_task(self._send_all())
        try:
            await self._sending
        except Exception as error:  # noqa: BLE001  Nobody else would see it, and the events are kept.
            log.debug("sending to %s stopped on an unexpected error", self.destination.label, exc_info=True)
            self.backend.error = error
        finally:
            self.is_closing_sender = True
            with suppress(Exception):  # A transport may be anybody's code.
                await self.destination.sender.close()

    async def _send_all(self) -> None:
        while not self._is_stopping:
            await self._send_backlog()
            if self._own is None or self._is_stopping:
                return
            self._must_give_way = False
            await self._own.run(self._own_must_stop)
            if not self._must_give_way:
                return

    def _own_must_stop(self) -> bool:
        """Another invocation may end, and leave events behind, while ours goes on."""
        now = time.monotonic()
        if self.has_work and not self._must_give_way and now - self._scanned_at >= _BACKLOG_SCAN_SECONDS:
            self._scanned_at = now
            self._must_give_way = self._backlog.oldest() is not None
        return self._is_stopping or self._must_give_way

    async def _send_backlog(self) -> None:
        while not self._is_stopping:
            self._scanned_at = time.monotonic()
            if (folder := self._backlog.oldest()) is None:
                self._backlog_is_sent = True
                return
            if self.backend.is_denied:  # The batch is left free for a process with better credentials.
                self._changed.clear()
                await wait_for_change(self._changed, self.backend.resumes_at)
                continue
            try:
                await self._send_earlier_batch(folder)
            except (OSError, ValueError, DbtOlError) as error:
                log.warning("skipping %s: %s", folder, one_line(error))
                self._backlog.skip(folder)

    async def _send_earlier_batch(self, folder: Path) -> None:
        if (opened := Batch.open(folder)) is None:
            await self._wait_for_other_process(folder)
            return
        batch, events, done = opened
        self._backlog_sent = self._all_backlog_sent
        self._earlier = sender = self._batch_sender(batch)
        try:
            if not batch.metadata.complete:
                events += list(complete_killed_run(batch, events))
            batch.mark_complete()
            sender.add([event for event in events if event.number not in done])
            if batch.metadata.hanging:
                await self._wait_for_first_own_event()
            await sender.run(lambda: self._is_stopping or self.backend.is_denied)
        finally:
            batch.close(
                all_sent=not sender.unsent, last_error=self.backend.reason_for_waiting if sender.unsent else None
            )
            self._backlog_rejected += sender.rejected
        if not sender.unsent:
            self._backlog.skip(folder)

    async def _wait_for_first_own_event(self) -> None:
        """It may be the only one with which to check the backend."""
        while self._own and self._own.batch.is_growing and not self._own.added and not self._is_stopping:
            await asyncio.sleep(_POLL_SECONDS)

    async def _wait_for_other_process(self, folder: Path) -> None:
        before = done_size(folder)
        await asyncio.sleep(2 * _POLL_SECONDS)
        self.backend.error = SendError("another process is still sending earlier events")
        if done_size(folder) != before:
            self.backend.answered()


def finish_workers(
    workers: Sequence[DeliveryWorker],
    deadline: float = math.inf,
    give_up: Callable[[], bool] = lambda: False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[DeliveryResult]:
    """Sends until `deadline` (monotonic time) while there is progress, and then ends the workers."""
    for worker in workers:
        worker.start_draining()
    try:
        while time.monotonic() < deadline and not give_up():
            busy = [each for each in workers if each.has_work and each.backend.is_worth_waiting_for]
            if all(each.thread.join(_POLL_SECONDS / len(busy)) for each in busy):
                break
            counts = [each.counts for each in workers]
            progress(sum(sent for sent, _ in counts), sum(total for _, total in counts))
    finally:
        _stop(workers, give_up)
        results = [worker.close() for worker in workers]
    return results


def send_backlog(
    destination: Destination, settings: Settings, progress: Callable[[int], None] = lambda sent: None
) -> DeliveryResult:
    """`error` says why some of it still waits. `kept` counts only the batch at which it stopped."""
    (result,) = finish_workers([DeliveryWorker(destination, settings)], progress=lambda sent, _: progress(sent))
    return result


def _stop(workers: Sequence[DeliveryWorker], give_up: Callable[[], bool]) -> None:
    stopped_at = time.monotonic()
    for worker in workers:
        worker.stop()
    for worker in workers:
        while not worker.thread.join(_POLL_SECONDS):
            waited = time.monotonic() - stopped_at
            # A transport may empty a buffer as it closes.
            may_be_closing = worker.is_closing_sender and waited <= worker.backend.stall_seconds
            if waited > _STOP_SECONDS and (give_up() or not may_be_closing):
                break
