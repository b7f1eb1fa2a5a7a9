"""The folder of batches: what waits in it, and keeping it within its limit."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from attrs import frozen

from dbtol.delivery.outbox.batch import (
    BatchMetadata,
    is_locked,
    read_events,
    read_metadata,
    read_rejected,
    remove,
    try_lock,
)
from dbtol.delivery.outbox.lost_events import record_loss
from dbtol.errors import DbtOlError
from dbtol.messages import log
from dbtol.settings import Settings


@frozen(kw_only=True)
class BatchStatus:
    job: str
    destination: str
    created_at: datetime | None
    events: int
    rejected: int
    size_bytes: int
    # `sending` (a living process has it), `waiting`, `killed` (its runs are still open) or `rejected`.
    state: str
    last_fault: str | None
    # Why events were set aside, each reason once.
    rejected_reasons: list[str]
    folder: str
    destination_key: str


def outbox_folder(settings: Settings) -> Path:
    return settings.home / "outbox"


def batches(settings: Settings, skipped: set[Path] | None = None) -> Iterator[tuple[Path, BatchMetadata]]:
    """Oldest first, without those in `skipped`. One that cannot be read is added to that, and so is told of once."""
    skipped = set() if skipped is None else skipped
    folders: list[Path] = []
    with suppress(FileNotFoundError, NotADirectoryError):
        folders = sorted(set(outbox_folder(settings).iterdir()) - skipped)
    for folder in folders:
        try:
            if metadata := read_metadata(folder):
                yield folder, metadata
        except DbtOlError as error:
            log.warning("skipping a part of the outbox that cannot be read: %s", error)
            skipped.add(folder)


def batch_statuses(settings: Settings) -> list[BatchStatus]:
    found = []
    for folder, metadata in batches(settings):
        with suppress(FileNotFoundError):  # It was sent meanwhile.
            found.append(_status(folder, metadata))
    return found


def _status(folder: Path, metadata: BatchMetadata) -> BatchStatus:
    unsent, rejected = _count_unsent(folder), read_rejected(folder)
    if is_locked(folder):
        state = "sending"
    elif not metadata.complete:
        state = "killed"
    else:
        state = "rejected" if rejected and not unsent else "waiting"
    reasons = list(dict.fromkeys(each.reason for each in rejected))
    return BatchStatus(
        job=metadata.job,
        destination=metadata.destination,
        created_at=metadata.created_at,
        events=unsent,
        rejected=len(rejected),
        size_bytes=_size(folder),
        state=state,
        last_fault=metadata.last_error or next(reversed(reasons), None),
        rejected_reasons=reasons,
        folder=str(folder),
        destination_key=metadata.destination_key,
    )


def keep_within_limit(settings: Settings) -> None:
    """Drops the oldest batches that nobody is sending."""
    limit_mb = settings.outbox_max_mb
    sizes = {folder: (metadata, _size(folder)) for folder, metadata in batches(settings)}
    excess = sum(size for _, size in sizes.values()) - limit_mb * 1e6
    for folder, (metadata, size) in sizes.items():
        if excess <= 0:
            return
        with suppress(FileNotFoundError), try_lock(folder) as free:
            if free:
                dropped = _count_unsent(folder) + len(read_rejected(folder))
                remove(folder)
                record_loss(settings)
                excess -= size
                log.warning(
                    "the outbox passed %g MB, so %d unsent events of %s from %s are dropped. %s raises the limit.",
                    limit_mb,
                    dropped,
                    metadata.job,
                    f"{metadata.created_at:%Y-%m-%d %H:%M}Z",
                    Settings.outbox_max_mb.name,
                )


def _count_unsent(folder: Path) -> int:
    events, done = read_events(folder)
    return sum(event.number not in done for event in events)


def _size(folder: Path) -> int:
    with suppress(OSError):
        return sum(file.stat().st_size for file in os.scandir(folder))
    return 0
