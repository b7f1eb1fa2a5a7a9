"""Sends the events of one batch, as many at once as their order and the backend allow."""

import asyncio
import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice

from attrs import frozen

from dbtol.delivery.outbox.batch import Batch, StoredEvent
from dbtol.delivery.sending.backend_state import BackendState
from dbtol.delivery.sending.bad_events import SLOW_FAILURE_SECONDS
from dbtol.delivery.sending.oversized import send_reducing_size
from dbtol.delivery.sending.send_queue import SendQueue
from dbtol.delivery.transports.errors import ConflictError, ForbiddenError, RejectedError, SendError
from dbtol.messages import log, masked, one_line

# A health check that needs an unsent event picks it from among this many.
HEALTH_CHECK_CHOICES = 50


@frozen
class _Request:
    task: asyncio.Task[None]
    started: float


class BatchSender:
    """One other thread may call `add` and read the counts. All else is for the event loop."""

    def __init__(
        self, batch: Batch, backend: BackendState, changed: asyncio.Event, later_start: Callable[[], bytes | None]
    ) -> None:
        """`changed` wakes it. `later_start` gives a START event of a later batch, if there is one."""
        self.batch = batch
        self.added = self.sent = self.rejected = 0
        self._backend = backend
        self._destination = backend.destination
        self._changed = changed
        self._later_start = later_start
        self._incoming: deque[StoredEvent] = deque()
        self._queue = SendQueue()
        self._requests: dict[StoredEvent, _Request] = {}
        self._early_starts = 0

    @property
    def unsent(self) -> int:
        return self.added - self.sent - self.rejected

    def add(self, events: Sequence[StoredEvent]) -> None:
        """If it is running, have its loop set `changed` afterwards."""
        self.added += len(events)
        self._incoming.extend(events)

    async def run(self, must_stop: Callable[[], bool]) -> None:
        """Returns when the whole batch is sent, or once `must_stop` and the requests in flight have ended."""
        try:
            while self.batch.is_growing or self.unsent:
                self._changed.clear()
                while self._incoming:
                    self._enqueue(self._incoming.popleft())
                if must_stop():
                    if not self._requests:
                        return
                    await self._changed.wait()
                else:
                    await self._step()
        finally:
            self._abandon_requests()
            for event in self._queue:
                if rounds_left := self._backend.bad_events.rounds_left_if_hanging(event):
                    self.batch.metadata.hanging[event.number] = rounds_left

    def _enqueue(self, event: StoredEvent) -> None:
        self._queue.add(event)
        if rounds_left := self.batch.metadata.hanging.get(event.number):
            self._backend.bad_events.resume(event, rounds_left)

    def _abandon_requests(self) -> None:
        """We may stop waiting before the transport's timeout in every run, so a long wait counts as a failure."""
        error = SendError("no answer in time")
        for event, request in self._requests.items():
            request.task.cancel()
            waited = time.monotonic() - request.started
            if waited >= SLOW_FAILURE_SECONDS and self._backend.bad_events.failed(event, waited):
                self._set_aside(event, error)

    async def _step(self) -> None:
        backend, now = self._backend, time.monotonic()
        hanging = self.batch.metadata.hanging
        others_are_ready = self._queue.has_ready(now) and self._queue.next_ready.number not in hanging
        if backend.bad_events.needs_health_check(others_are_ready=others_are_ready):
            await (self._changed.wait() if self._requests else self._check_health())
        elif now < backend.resumes_at:
            await wait_for_change(self._changed, backend.resumes_at)
        else:
            while len(self._requests) < backend.limit.value and self._queue.has_ready(now):
                event = self._queue.take()
                task = asyncio.create_task(self._send(event, len(self._requests) + 1))
                self._requests[event] = _Request(task, now)
            has_room = len(self._requests) < backend.limit.value
            await wait_for_change(self._changed, self._queue.next_retry_at if has_room else None)

    async def _send(self, event: StoredEvent, concurrency: int) -> None:
        backend, started = self._backend, time.monotonic()
        backend.bad_events.starting(event)
        try:
            backend.last_accepted = await send_reducing_size(self._destination, self.batch.body(event))
        except RejectedError as error:
            self._set_aside(event, error)
        except Exception as error:  # noqa: BLE001  A transport may be anybody's code.
            backend.limit.failed(concurrency)
            if backend.failed(event, self._judged(event, error), time.monotonic() - started):
                self._set_aside(event, error)
            else:
                self._queue.retry(event, time.monotonic() + backend.retry_delay(event))
        else:
            backend.limit.answered(time.monotonic() - started, concurrency)
            backend.bad_events.accepted(event)
            backend.error = None
            self._finish(event)
            self.sent += 1
        finally:
            del self._requests[event]
            self._changed.set()

    def _judged(self, event: StoredEvent, error: Exception) -> Exception:
        """A 403 is tried like any other failure where other events can show whether it is this event's own."""
        if isinstance(error, ForbiddenError) and (event.number or self._backend.last_accepted or self._later_start()):
            return SendError(str(error))
        return error

    def _set_aside(self, event: StoredEvent, error: Exception) -> None:
        reason = masked(one_line(error))
        try:
            self.batch.set_aside(self.batch.body(event), reason)
        except OSError as disk_error:
            if not self.batch.disk_error:  # It is safe where it is, so it stays there.
                self._backend.went_down(disk_error)
                self._queue.retry(event, 0)
                return
        self._destination.warn_once("an event for %s is set aside: %s", reason)
        self._finish(event)
        self.rejected += 1

    def _finish(self, event: StoredEvent) -> None:
        self.batch.mark_done(event)
        self.batch.metadata.hanging.pop(event.number, None)
        self._queue.remove(event)
        self._backend.answered()

    async def _check_health(self) -> None:
        """Sends a copy of another event. Only a write shows that a backend's store is up."""
        backend = self._backend
        # To repeat the last event that arrived changes no order.
        is_repeat = backend.last_accepted is not None
        try:
            if (body := backend.last_accepted or self._early_start()) is None:
                raise backend.error or SendError(self.batch.metadata.last_error or "no other event can be tried")
            backend.last_accepted = await send_reducing_size(self._destination, body)
        except Exception as error:  # noqa: BLE001  A transport may be anybody's code.
            # A backend may refuse what it has already.
            if not (is_repeat and isinstance(error, RejectedError | ConflictError)):
                log.debug("the health check of %s failed: %s", self._destination.label, error)
                backend.went_down(error)
                return
        backend.bad_events.health_check_passed()
        backend.answered()

    def _early_start(self) -> bytes | None:
        """A START does least harm ahead of its turn, and is sent again in its turn. Any one may be bad too."""
        self._early_starts += 1
        starts = [event for event in islice(self._queue, 1, HEALTH_CHECK_CHOICES) if event.event_type == "START"]
        own = self.batch.body(random.choice(starts)) if starts else None
        if own and self._early_starts % 2 == 0:
            return own
        return self._later_start() or own


async def wait_for_change(changed: asyncio.Event, until: float | None) -> None:
    timer = None if until is None else asyncio.get_running_loop().call_later(until - time.monotonic(), changed.set)
    try:
        await changed.wait()
    finally:
        if timer:
            timer.cancel()
