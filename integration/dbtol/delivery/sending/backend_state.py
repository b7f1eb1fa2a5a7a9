"""What the requests so far say of one destination, and so when the next may go. It carries over from batch to batch."""

import random
import time

from dbtol.delivery.outbox.batch import StoredEvent
from dbtol.delivery.sending.bad_events import BadEventDetector
from dbtol.delivery.transports.destinations import Destination
from dbtol.delivery.transports.errors import DeniedError, UnavailableError
from dbtol.messages import log, masked, one_line
from dbtol.settings import Settings

_FIRST_DELAY = 0.05
_LONGEST_EVENT_DELAY = 0.8
_LONGEST_OUTAGE_DELAY = 5.0
# Once dbt has ended, someone is waiting.
_LONGEST_OUTAGE_DELAY_WHILE_DRAINING = 1.0
# A token may be renewed during a long run.
_DENIED_DELAY = 60.0
# Answers should come within this share of the timeout, since a request that times out may be stored all the same.
_SHARE_OF_TIMEOUT = 0.4
# For each answer, once the backend has failed under several requests.
_CAUTIOUS_STEP = 0.125
_STALL_SECONDS = 10.0
# For another event to show whether the backend is up.
_WAIT_AFTER_TIMEOUT = 5.0


class BackendState:
    def __init__(self, destination: Destination, settings: Settings) -> None:
        sender = destination.sender
        self.destination = destination
        self.limit = ConcurrencyLimit(int(settings.connections) if sender.concurrent else 1, sender.timeout)
        self.bad_events = BadEventDetector()
        self.last_accepted: bytes | None = None
        self.error: Exception | None = None
        self.progressed_at = time.monotonic()
        self._stall_timeout = settings.stall_timeout
        self._outage_failures = 0
        self._paused_until = self._asked_to_wait_until = 0.0
        self._longest_outage_delay = _LONGEST_OUTAGE_DELAY

    @property
    def resumes_at(self) -> float:
        return max(self._paused_until, self._asked_to_wait_until)

    @property
    def is_denied(self) -> bool:
        return isinstance(self.error, DeniedError) and time.monotonic() < self._paused_until

    @property
    def reason_for_waiting(self) -> str:
        return masked(one_line(self.error or self.destination.sender.background_error or "no answer in time"))

    @property
    def stall_seconds(self) -> float:
        """How long to wait without progress. Whoever raises the transport's timeout expects answers that slow."""
        if self._stall_timeout is not None:
            return self._stall_timeout
        if self._outage_failures:
            return _STALL_SECONDS
        return max(_STALL_SECONDS, self.destination.sender.timeout + _WAIT_AFTER_TIMEOUT)

    @property
    def is_worth_waiting_for(self) -> bool:
        earliest = max(time.monotonic(), self._asked_to_wait_until)
        return not self.is_denied and earliest < self.progressed_at + self.stall_seconds

    def start_draining(self) -> None:
        self.progressed_at = time.monotonic()
        self._longest_outage_delay = _LONGEST_OUTAGE_DELAY_WHILE_DRAINING
        self._paused_until = 0.0

    def answered(self) -> None:
        """The backend took an event, or refused it for a reason of the event's own."""
        self.progressed_at = time.monotonic()
        self._outage_failures = 0
        self._paused_until = 0.0

    def failed(self, event: StoredEvent, error: Exception, seconds: float) -> bool:
        """Whether the event is bad, and should be set aside."""
        log.debug("sending to %s failed: %s", self.destination.label, error)
        self.error = error
        if isinstance(error, DeniedError | UnavailableError):
            self.went_down(error)
            return False
        if self._outage_failures:
            self._pause()
        return self.bad_events.failed(event, seconds)

    def went_down(self, error: Exception) -> None:
        self.error = error
        self.bad_events.backend_is_down()
        self._pause()
        if isinstance(error, DeniedError):
            message = "%s denies access (%s). Check its address and credentials; the events are kept."
            self.destination.warn_once(message, error)
            self._paused_until = time.monotonic() + _DENIED_DELAY
        elif isinstance(error, UnavailableError) and error.retry_after:
            self._asked_to_wait_until = max(self._asked_to_wait_until, time.monotonic() + error.retry_after)

    def retry_delay(self, event: StoredEvent) -> float:
        failures = self.bad_events.failures_in_round(event)
        return _backoff(failures - 1, _LONGEST_EVENT_DELAY) if failures else 0.0

    def _pause(self) -> None:
        now = time.monotonic()
        if now >= self._paused_until:  # Requests that were in flight together count as one.
            self._paused_until = now + _backoff(self._outage_failures, self._longest_outage_delay)
            self._outage_failures += 1


def _backoff(doublings: int, longest: float) -> float:
    return min(longest, _FIRST_DELAY * 2.0 ** min(doublings, 20)) * random.uniform(0.5, 1)


class ConcurrencyLimit:
    """How many requests may be in flight. It starts at one, grows with quick answers, and falls with slow or none."""

    def __init__(self, most: int, timeout: float) -> None:
        self._most = most
        self._target_seconds = timeout * _SHARE_OF_TIMEOUT
        self._limit = 1.0
        self._step = 1.0

    @property
    def value(self) -> int:
        return int(self._limit)

    def answered(self, seconds: float, concurrency: int) -> None:
        """`concurrency` counts the requests that were in flight when this one began, itself included."""
        # As many as would be answered in time if the backend had only one writer.
        safe = concurrency * self._target_seconds / max(seconds, 1e-6)
        if seconds > self._target_seconds:
            self._limit = max(1.0, min(self._limit, safe))
        elif 2 * concurrency >= self.value:  # A limit that is not in use has not been tried.
            self._limit = max(self._limit, min(self._limit + self._step, safe, self._most))

    def failed(self, concurrency: int) -> None:
        self._limit = max(1.0, min(self._limit, concurrency / 2))
        if concurrency > 1:
            self._step = _CAUTIOUS_STEP
