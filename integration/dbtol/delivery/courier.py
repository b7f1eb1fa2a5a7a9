"""Sends one batch to its destination, on threads of its own, until it is done or told to stop."""

import math
import random
import threading
import time
from collections import Counter
from contextlib import suppress

from attrs import frozen

from dbtol.delivery.batch import Batch, Entry
from dbtol.delivery.destinations import Destination, connections
from dbtol.delivery.faults import DeniedError, RejectedError, TooLargeError, UnavailableError
from dbtol.delivery.order import Order
from dbtol.delivery.shrinking import shrunk
from dbtol.messages import log, masked, one_line

_FIRST_DELAY = 0.05
_LONGEST_DELAY = 5.0
# Once dbt has ended, someone is waiting.
_LONGEST_DELAY_IN_A_HURRY = 1.0
# This many failures in a row mean that the backend is down, not that an event is bad, so all lanes pause.
_OUTAGE = 8
# A token may be renewed during a long run.
_DENIED_DELAY = 60.0


@frozen
class Tally:
    destination: str
    sent: int
    kept: int
    # Neither sent nor on disk.
    lost: int
    rejected: int
    fault: str | None


class Courier:
    def __init__(self, batch: Batch, destination: Destination) -> None:
        self.batch = batch
        self.destination = destination
        self.added = self.sent = self.rejected = 0
        self.progressed_at = time.monotonic()
        self.fault: Exception | None = None
        self._order = Order()
        self._guard = threading.Lock()
        self._work = threading.Condition(self._guard)
        self._settled = threading.Condition(self._guard)
        self._most_threads = connections() if destination.sender.concurrent else 1
        self._threads = self._sending = 0
        self._attempts: Counter[int] = Counter()
        self._failures_in_a_row = 0
        self._paused_until = self._asked_to_wait_until = 0.0
        self._longest_delay = _LONGEST_DELAY
        self._stopped = False

    @property
    def waiting(self) -> int:
        return self.added - self.sent - self.rejected

    def add(self, entry: Entry) -> None:
        with self._guard:
            self.added += 1
            self._order.add(entry)
            self._call_threads()

    def set_aside(self, body: bytes, reason: str) -> None:
        """For an event that cannot even be queued."""
        self._reject(body, reason)
        with self._guard:
            self.added += 1
            self.rejected += 1

    def hurry(self) -> None:
        with self._guard:
            self.progressed_at = time.monotonic()
            self._longest_delay = _LONGEST_DELAY_IN_A_HURRY
            self._paused_until = 0.0
            self._order.wake(math.inf)
            self._work.notify_all()

    def is_worth_waiting_for(self, patience: float) -> bool:
        """Whether events remain, and the backend may take one within `patience` seconds of the last."""
        hopeless = isinstance(self.fault, DeniedError) and self._paused_until and not self._sending
        give_up_at = self.progressed_at + patience
        return self.waiting > 0 and not hopeless and max(time.monotonic(), self._asked_to_wait_until) < give_up_at

    def wait(self, seconds: float) -> None:
        with self._guard:
            self._settled.wait_for(lambda: not self.waiting, seconds)

    def close(self, grace: float = 0) -> Tally:
        """An event in flight gets `grace` seconds to land. After that it stays in the outbox, and may arrive twice."""
        with self._guard:
            self._stopped = True
            self._work.notify_all()
            self._settled.wait_for(lambda: not self._sending, grace)
            lost = sum(entry.body is not None for entry in self._order)
            reason = self.fault or getattr(self.destination.sender, "trouble", None) or "no answer in time"
            fault = masked(one_line(reason)) if self.waiting else None
            self.batch.close(finished=not self.waiting, last_fault=fault)
            return Tally(self.destination.label, self.sent, self.waiting - lost, lost, self.rejected, fault)

    def _call_threads(self) -> None:
        if self._order.ready > self._threads - self._sending and self._threads < self._most_threads:
            self._threads += 1
            threading.Thread(target=self._run, daemon=True).start()
        elif self._order.ready:
            self._work.notify()

    def _run(self) -> None:
        while entry := self._next():
            fault = None
            try:
                taken = self._send(self.batch.body(entry))
                self.batch.mark_done(entry)
            except Exception as error:  # noqa: BLE001  A transport may be anybody's code.
                fault = error
            with self._guard:
                self._sending -= 1
                if fault:
                    self._failed(entry, fault)
                else:
                    self._succeeded(entry, taken)
                if not self._sending:
                    self._settled.notify_all()

    def _next(self) -> Entry | None:
        with self._guard:
            while not self._stopped:
                now, resume = time.monotonic(), max(self._paused_until, self._asked_to_wait_until)
                if now >= resume and (entry := self._order.take(now)):
                    self._sending += 1
                    self._call_threads()
                    return entry
                wakening = resume if now < resume else self._order.next_wakening
                self._work.wait(None if wakening is None else min(wakening - now, _DENIED_DELAY))
        return None

    def _send(self, body: bytes) -> bool:
        """Whether the backend took it. If not, it is set aside."""
        attempt: bytes | None = body
        while attempt:
            try:
                self.destination.sender.send(attempt)
            except RejectedError as error:
                reason = str(error)
                attempt = shrunk(attempt) if isinstance(error, TooLargeError) else None
            else:
                if attempt is not body:
                    self._say_once("an event was too large for %s, and went without its largest facets")
                return True
        self._reject(body, reason)
        return False

    def _reject(self, body: bytes, reason: str) -> None:
        self._say_once("an event for %s is set aside: %s", reason)
        with suppress(*(OSError,) if self.batch.disk_fault else ()):
            self.batch.set_aside(body, masked(reason))

    def _succeeded(self, entry: Entry, taken: bool) -> None:
        self.sent += taken
        self.rejected += not taken
        self.progressed_at = time.monotonic()
        self._attempts.pop(entry.number, None)
        self._failures_in_a_row, self._paused_until = 0, 0.0
        if not self._attempts:
            self.fault = None
        self._order.done(entry)

    def _failed(self, entry: Entry, fault: Exception) -> None:
        now = time.monotonic()
        self.fault = fault
        self._attempts[entry.number] += 1
        self._failures_in_a_row += 1
        log.debug("sending to %s failed: %s", self.destination.label, fault)
        self._order.rest(entry, now + self._delay(self._attempts[entry.number] - 1))
        if isinstance(fault, DeniedError):
            self._say_once("%s refuses us (%s). Check its address and credentials; the events are kept.", fault)
            self._paused_until = now + _DENIED_DELAY
        elif isinstance(fault, UnavailableError) and fault.retry_after:
            self._asked_to_wait_until = max(self._asked_to_wait_until, now + fault.retry_after)
        elif self._failures_in_a_row >= _OUTAGE:
            self._paused_until = now + self._delay(self._failures_in_a_row // _OUTAGE)
        self._work.notify()

    def _delay(self, doublings: int) -> float:
        return min(self._longest_delay, _FIRST_DELAY * 2.0 ** min(doublings, 20)) * random.uniform(0.5, 1)

    def _say_once(self, message: str, *more: object) -> None:
        first = object()
        if self.destination.said.setdefault(message, first) is first:
            log.warning(message, self.destination.label, *more)
