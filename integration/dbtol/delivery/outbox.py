"""The folder of batches: what waits in it, and keeping it within its limit."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from attrs import frozen

from dbtol.delivery.batch import REJECTED, About, owning, read_about, read_entries, remove
from dbtol.errors import DbtOlError
from dbtol.messages import log
from dbtol.settings import wrapper as settings


@frozen
class Waiting:
    job: str
    destination: str
    created_at: datetime | None
    events: int
    rejected: int
    size_bytes: int
    # `sending` (a living process has it), `waiting`, `killed` (its runs are still open) or `rejected`.
    state: str
    last_fault: str | None
    folder: str
    destination_key: str


def outbox_folder() -> Path:
    return settings.home() / "outbox"


def batches() -> Iterator[tuple[Path, About]]:
    """Oldest first."""
    names: list[str] = []
    with suppress(FileNotFoundError, NotADirectoryError):
        names = sorted(os.listdir(outbox_folder()))
    for name in names:
        try:
            if about := read_about(folder := outbox_folder() / name):
                yield folder, about
        except DbtOlError as error:
            log.warning("passing over a part of the outbox: %s", error)


def survey() -> list[Waiting]:
    found = []
    for folder, about in batches():
        with suppress(FileNotFoundError):  # It was sent meanwhile.
            with owning(folder) as free:
                pass
            events, rejected = _counts(folder)
            state = "sending" if not free else "killed" if not about.complete else "waiting" if events else "rejected"
            found.append(
                Waiting(
                    *(about.job, about.destination, about.created_at, events, rejected, _size(folder)),
                    *(state, about.last_fault, str(folder), about.destination_key),
                )
            )
    return found


def keep_within_limit() -> None:
    """Drops the oldest batches that nobody is sending."""
    limit_mb = settings.OUTBOX_MAX_MB.get()
    sizes = {folder: (about, _size(folder)) for folder, about in batches()}
    excess = sum(size for _, size in sizes.values()) - limit_mb * 1e6
    for folder, (about, size) in sizes.items():
        if excess <= 0:
            return
        with suppress(FileNotFoundError), owning(folder) as free:
            if free:
                dropped = sum(_counts(folder))
                remove(folder)
                excess -= size
                log.warning(
                    "the outbox passed %g MB, so %d unsent events of %s from %s are dropped. %s raises the limit.",
                    *(limit_mb, dropped, about.job, f"{about.created_at:%Y-%m-%d %H:%M}Z", settings.OUTBOX_MAX_MB.name),
                )


def _counts(folder: Path) -> tuple[int, int]:
    entries, done = read_entries(folder)
    rejected = (folder / REJECTED).read_bytes().count(b"\n") if (folder / REJECTED).exists() else 0
    return sum(entry.number not in done for entry in entries), rejected


def _size(folder: Path) -> int:
    with suppress(OSError):
        return sum(file.stat().st_size for file in os.scandir(folder))
    return 0
