"""The rule for events that hang, whose real timeouts are too long to wait for."""

import pytest

from dbtol.delivery.outbox.batch import StoredEvent
from dbtol.delivery.sending.bad_events import BadEventDetector


@pytest.mark.parametrize(("seconds", "was_up", "tries"), [(5, True, 3), (30, True, 2), (30, False, 3)])
def test_the_tries_that_a_hanging_event_gets(seconds, was_up, tries):
    detector, event = BadEventDetector(), StoredEvent(1, "run", "node", "COMPLETE")
    if was_up:
        detector.health_check_passed()
    verdicts = []
    for _ in range(tries):
        detector.starting(event)
        verdicts.append(detector.failed(event, seconds))
        detector.health_check_passed()
    assert verdicts == [False] * (tries - 1) + [True]


def test_a_hang_in_an_outage_counts_for_nothing_in_the_next_run():
    detector, event = BadEventDetector(), StoredEvent(1, "run", "node", "COMPLETE")
    detector.health_check_passed()
    detector.failed(event, 5)
    assert detector.rounds_left_if_hanging(event) == 2
    detector.backend_is_down()
    detector.failed(event, 5)
    assert detector.rounds_left_if_hanging(event) is None
