"""The one place where a fault of ours is caught, so that it never becomes dbt's."""

from collections.abc import Iterator
from contextlib import contextmanager

from dbtol.errors import DbtOlError
from dbtol.messages import log, one_line

LESS_DETAIL = "events may have less detail than usual"


class _Faults:
    def __init__(self) -> None:
        self.told: set[str] = set()
        self.lost_events = False


# A process wraps one run.
faults = _Faults()


@contextmanager
def never_fails_dbt(consequence: str, *, loses_events: bool = False) -> Iterator[None]:
    """Each consequence is told once: the same fault may strike every node."""
    try:
        yield
    except Exception as error:  # noqa: BLE001
        faults.lost_events |= loses_events
        if consequence not in faults.told:
            faults.told.add(consequence)
            reason = error if isinstance(error, DbtOlError | OSError) else f"{type(error).__name__}: {error}"
            log.warning("%s: %s", consequence, one_line(reason))
        log.debug("%s", consequence, exc_info=True)
