"""What `flush` does: sends what waits in the outbox, and says what is left."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from dbtol.delivery.outbox.batch import read_metadata
from dbtol.delivery.outbox.folder import BatchStatus, batch_statuses, outbox_folder
from dbtol.delivery.outbox.lost_events import take_loss
from dbtol.messages import log
from dbtol.settings import Settings
from dbtol.wording import counted

# Takes a label, and gives a function of (done, total).
Progress = Callable[[str], AbstractContextManager[Callable[[int, int], None]]]


def flush(settings: Settings, progress: Progress, *, retry_rejected: bool = False) -> bool:
    """Whether every event is now with its backend."""
    all_sent = _send(batch_statuses(settings), settings, retry_rejected, progress)
    if loss := take_loss(settings):
        log.error("%s", loss)
        return False
    return all_sent


def _send(found: list[BatchStatus], settings: Settings, retry_rejected: bool, progress: Progress) -> bool:
    if not _unsent(found) and not (retry_rejected and any(batch.rejected for batch in found)):
        log.info("nothing waits in %s%s", outbox_folder(settings), _left_alone(found))
        return True
    if settings.disabled:
        log.info("events wait in %s, and %s is set", outbox_folder(settings), Settings.disabled.name)
        return False
    return _flush(found, settings, retry_rejected, progress)


def _flush(found: list[BatchStatus], settings: Settings, retry_rejected: bool, progress: Progress) -> bool:
    from dbtol.delivery.outbox.credentials import is_meant_for
    from dbtol.delivery.sending import rejected
    from dbtol.delivery.sending.worker import send_backlog
    from dbtol.delivery.transports.openlineage_client import Client

    destinations = {each.key: each for each in Client(settings).destinations}
    said, errors, newly_rejected = [], {}, 0
    for key, destination in destinations.items():
        batches = [batch for batch in found if batch.destination_key == key]
        if _unsent(batches):
            with progress(f"Sending to {destination.label}") as show:
                result = send_backlog(
                    destination, settings, partial(_show, show, sum(batch.events for batch in batches))
                )
            said.append(f"sent {counted(result.sent, 'event')} to {destination.label}")
            errors[key] = result.error
            newly_rejected += result.rejected
        if retry_rejected and any(batch.rejected for batch in batches):
            retried = rejected.retry_rejected(destination, settings)
            stopped = f", and then stopped ({retried.error})" if retried.error else ""
            said.append(f"sent {counted(retried.sent, 'event')} from those set aside to {destination.label}{stopped}")
    after = batch_statuses(settings)
    for key in dict.fromkeys(batch.destination_key for batch in _unsent(after)):
        left = [batch for batch in _unsent(after) if batch.destination_key == key]
        reason = errors.get(key) or left[0].last_fault
        if key not in destinations:
            reason = "not the backend that is configured now"
        elif (first := read_metadata(Path(left[0].folder))) and not is_meant_for(destinations[key], first, settings):
            reason = "made with another credential, which is in use here too"
        count = counted(sum(batch.events for batch in left), "event")
        said.append(f"{count} for {left[0].destination} kept in {outbox_folder(settings)} ({reason})")
    for line in filter(None, [*said, _left_alone(after).removeprefix("; ")]):
        log.info("%s", line)
    has_rejected = any(batch.rejected for batch in after) if retry_rejected else newly_rejected > 0
    return not (_unsent(after) or has_rejected)


def _show(show: Callable[[int, int], None], total: int, sent: int) -> None:
    show(sent, total)


def _unsent(found: list[BatchStatus]) -> list[BatchStatus]:
    return [batch for batch in found if batch.state in ("waiting", "killed")]


def _left_alone(found: list[BatchStatus]) -> str:
    busy, rejected = sum(batch.state == "sending" for batch in found), sum(batch.rejected for batch in found)
    return (f"; other processes are sending the events of {busy} more runs" if busy else "") + (
        f"; {counted(rejected, 'event')} set aside (see `dbt-ol flush --status`)" if rejected else ""
    )
