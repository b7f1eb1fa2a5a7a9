"""The one place where a fault of ours is caught, so that it never becomes dbt's."""

from collections.abc import Iterator
from contextlib import contextmanager

from dbtol.errors import DbtOlError
from dbtol.messages import log, one_line

NO_EVENTS = "this run sends no events"
MISSING_EVENTS = "some events are missing"
LESS_DETAIL = "events may have less detail than usual"
_told: set[str] = set()


@contextmanager
def never_fails_dbt(consequence: str) -> Iterator[None]:
    """Each consequence is told once: the same fault may strike every node."""
    try:
        yield
    except Exception as error:  # noqa: BLE001
        if consequence not in _told:
            _told.add(consequence)
            reason = error if isinstance(error, DbtOlError | OSError) else f"{type(error).__name__}: {error}"
            log.warning("%s: %s", consequence, one_line(reason))
        log.debug("%s", consequence, exc_info=True)


def a_fault_lost_events() -> bool:
    return not _told.isdisjoint((NO_EVENTS, MISSING_EVENTS))
