"""Tells an event that the backend always fails on from a backend that is failing.

Marquez and DataHub answer 500 in both cases, so only other events can tell. An event is bad when it fails a whole
round of tries, the backend then takes another event, and it fails a second round. Where no other event is there to
go, a health check stands in for it. Any sign of an outage clears all suspicion.

The rounds of an event that hangs may take longer than one run waits, so the next run carries on with them.
"""

from attrs import define

from dbtol.delivery.outbox.batch import StoredEvent

_FIRST_ROUND_TRIES = 6
# Where events have gone through after failing, a run of failures proves less.
_FIRST_ROUND_TRIES_IF_FLAKY = 12
_LAST_ROUND_TRIES = 3
# Nobody can wait for many timeouts, so a failure that takes this long ends its round, and one more round is needed.
SLOW_FAILURE_SECONDS = 0.9
# Three of these would outlast the wait after a run, and a model may hang in every run.
_LONG_HANG_SECONDS = 15.0
# After this many bad events in a row a round is one try, or a backend that fails on every model would take days.
_MANY_BAD_EVENTS = 2
_FAILURES_BEFORE_HEALTH_CHECK = 8


@define
class _Suspect:
    # The rounds that it has yet to fail, the present one included.
    rounds_left: int
    failures_in_round: int = 0
    # Once it has failed a round, how many events the backend had taken by then.
    accepted_at_round_end: int | None = None
    hangs: bool = False


class BadEventDetector:
    def __init__(self) -> None:
        self._suspects: dict[StoredEvent, _Suspect] = {}
        self._accepted = 0
        self._is_up = False
        self._is_flaky = False
        self._bad_in_a_row = 0
        self._failures_in_a_row = 0
        self._failures_before_check = _FAILURES_BEFORE_HEALTH_CHECK
        self._awaits_other_event = False

    def needs_health_check(self, *, others_are_ready: bool) -> bool:
        if self._failures_in_a_row >= self._failures_before_check:
            return True
        return self._awaits_other_event and not others_are_ready

    def starting(self, event: StoredEvent) -> None:
        suspect = self._suspects.get(event)
        if suspect and suspect.accepted_at_round_end not in (None, self._accepted):
            self._suspects[event] = _Suspect(suspect.rounds_left - 1, hangs=suspect.hangs)

    def accepted(self, event: StoredEvent) -> None:
        if self._suspects.pop(event, None):
            self._is_flaky = True
        self._bad_in_a_row = 0
        self._failures_before_check = _FAILURES_BEFORE_HEALTH_CHECK
        self._backend_is_up()

    def health_check_passed(self) -> None:
        # Each check is a duplicate, so they get rarer for as long as they pass.
        if self._failures_in_a_row >= self._failures_before_check:
            self._failures_before_check *= 2
        self._backend_is_up()

    def backend_is_down(self) -> None:
        self._suspects.clear()
        self._is_up = self._awaits_other_event = False
        self._bad_in_a_row = self._failures_in_a_row = 0
        self._failures_before_check = _FAILURES_BEFORE_HEALTH_CHECK

    def failed(self, event: StoredEvent, seconds: float) -> bool:
        """Whether this failure shows the event to be bad."""
        is_slow = seconds >= SLOW_FAILURE_SECONDS
        needs_extra_round = not self._is_up or (is_slow and seconds < _LONG_HANG_SECONDS)
        suspect = self._suspects.setdefault(event, _Suspect(rounds_left=3 if needs_extra_round else 2))
        suspect.hangs = is_slow
        suspect.failures_in_round += 1
        self._failures_in_a_row += 1
        if not is_slow and suspect.failures_in_round < self._tries_in_round(suspect):
            return False
        if suspect.rounds_left > 1:
            suspect.accepted_at_round_end = self._accepted
            self._awaits_other_event = True
            return False
        del self._suspects[event]
        self._bad_in_a_row += 1
        self._failures_in_a_row = 0
        return True

    def rounds_left_if_hanging(self, event: StoredEvent) -> int | None:
        """If it hung while the backend was up, the rounds that it has yet to fail."""
        suspect = self._suspects.get(event)
        if not (suspect and suspect.hangs and self._is_up):
            return None
        return suspect.rounds_left if suspect.accepted_at_round_end is None else suspect.rounds_left - 1

    def resume(self, event: StoredEvent, rounds_left: int) -> None:
        """Carries on from an earlier run. The next round begins once the backend has taken another event."""
        self._suspects[event] = _Suspect(rounds_left + 1, accepted_at_round_end=self._accepted, hangs=True)
        self._awaits_other_event = True

    def failures_in_round(self, event: StoredEvent) -> int:
        suspect = self._suspects.get(event)
        return suspect.failures_in_round if suspect else 0

    def _tries_in_round(self, suspect: _Suspect) -> int:
        if self._bad_in_a_row >= _MANY_BAD_EVENTS:
            return 1
        if suspect.rounds_left == 1:
            return _LAST_ROUND_TRIES
        return _FIRST_ROUND_TRIES_IF_FLAKY if self._is_flaky else _FIRST_ROUND_TRIES

    def _backend_is_up(self) -> None:
        self._accepted += 1
        self._is_up = True
        self._failures_in_a_row = 0
        self._awaits_other_event = False
