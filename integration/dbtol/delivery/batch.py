"""A batch is the events of one invocation for one destination: a folder in the outbox, owned through a file lock.

about.json      format, destination and job. Written last and removed first, so it marks a whole folder
events          one line an event: run id, lane, event type and the JSON, with a space between. Only added to
done            the number of each line that needs no more sending
rejected.jsonl  the events that the backend will never take, each with the reason
"""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import BinaryIO

import msgspec
from attrs import define
from filelock import FileLock, Timeout

from dbtol.errors import DbtOlError
from dbtol.settings.wrapper import make_private

FORMAT = 1
_ABOUT, _EVENTS, _DONE, _LOCK = "about.json", "events", "done", "lock"
REJECTED = "rejected.jsonl"
_NO_LANE = "-"


class About(msgspec.Struct):
    format: int
    destination: str = ""
    destination_key: str = ""
    job: str = ""
    created_at: datetime | None = None
    # False while its wrapper may still add events, and for good if that was killed.
    complete: bool = False
    last_fault: str | None = None


@define
class Entry:
    number: int
    run_id: str
    lane: str
    event_type: str
    offset: int = 0
    size: int = 0
    # Set only if the disk would not take it.
    body: bytes | None = None


def read_about(folder: Path) -> About | None:
    """None for a folder that is being made or removed."""
    try:
        about = msgspec.json.decode((folder / _ABOUT).read_bytes(), type=About)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise DbtOlError(f"{folder / _ABOUT} cannot be read: {error}") from error
    if about.format > FORMAT:
        raise DbtOlError(f"{folder} has format {about.format}, from a newer dbt-ol", hint="Upgrade dbt-ol to send it.")
    return about


def read_entries(folder: Path) -> tuple[list[Entry], set[int]]:
    """Every event, and the numbers of those that are done. A line cut short by a kill is not an event."""
    entries: list[Entry] = []
    offset = 0
    with open(folder / _EVENTS, "rb") as file:
        for line in file:
            fields = line[:200].split(b" ", 3)
            if not line.endswith(b"}\n") or len(fields) < 4:
                break
            run_id, lane, event_type = (field.decode() for field in fields[:3])
            start = sum(map(len, fields[:3])) + 3
            lane = "" if lane == _NO_LANE else lane
            entries.append(Entry(len(entries), run_id, lane, event_type, offset + start, len(line) - start - 1))
            offset += len(line)
    marks = (folder / _DONE).read_bytes().split(b"\n")[:-1]
    return entries, {int(mark[1:]) for line in marks if (mark := line[line.rfind(b"#") :])[1:].isdigit()}


@contextmanager
def owning(folder: Path) -> Iterator[bool]:
    """Whether the batch was free. The kernel drops the lock of a dead process, in whatever container it ran."""
    lock = FileLock(folder / _LOCK, thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        yield False
        return
    try:
        yield True
    finally:
        lock.release()
        if not (folder / _ABOUT).exists():
            shutil.rmtree(folder, ignore_errors=True)


def remove(folder: Path) -> None:
    """Call while owning it."""
    (folder / _ABOUT).unlink(missing_ok=True)


class Batch:
    """Where the disk fails it holds events in memory, and says why in `disk_fault`."""

    def __init__(self, folder: Path, about: About) -> None:
        self.folder = folder
        self.about = about
        self.disk_fault: OSError | None = None
        self._held = ExitStack()
        self._guard = threading.Lock()
        self._events: BinaryIO | None = None
        self._done: BinaryIO | None = None
        self._count = self._end = 0

    @classmethod
    def create(cls, outbox: Path, destination: str, destination_key: str, job: str) -> "Batch":
        now = datetime.now(timezone.utc)
        folder = outbox / f"{now:%Y%m%dT%H%M%S.%f}Z-{os.urandom(4).hex()}"
        batch = cls(folder, About(FORMAT, destination, destination_key, job, now))
        try:
            batch._held.enter_context(owning(make_private(folder)))
            batch._open_files()
            batch._write_about()
        except OSError as error:
            batch.disk_fault = error
        return batch

    @classmethod
    def adopt(cls, folder: Path) -> "tuple[Batch, list[Entry], set[int]] | None":
        """The batch, its events and which are done. None if another process has it, or has finished it."""
        with ExitStack() as held:
            if not held.enter_context(owning(folder)) or (about := read_about(folder)) is None:
                return None
            entries, done = read_entries(folder)
            batch = cls(folder, about)
            batch._count, batch._end = len(entries), entries[-1].offset + entries[-1].size + 1 if entries else 0
            if batch._end != (folder / _EVENTS).stat().st_size:
                os.truncate(folder / _EVENTS, batch._end)
            batch._held = held.pop_all()
            batch._open_files()
            return batch, entries, done

    @property
    def last_written(self) -> datetime:
        return datetime.fromtimestamp((self.folder / _EVENTS).stat().st_mtime, timezone.utc)

    def append(self, run_id: str, lane: str, event_type: str, body: bytes) -> Entry:
        head = f"{run_id} {lane or _NO_LANE} {event_type} ".encode()
        line = b"".join((head, body, b"\n"))
        with self._guard:
            entry = Entry(self._count, run_id, lane, event_type, self._end + len(head), len(body))
            self._count += 1
            try:
                rest = memoryview(line)
                while rest and self._events and not self.disk_fault:
                    rest = rest[self._events.write(rest) :]
            except OSError as error:
                self.disk_fault = error
            self._end += len(line)
            entry.body = body if self.disk_fault else None
            return entry

    def body(self, entry: Entry) -> bytes:
        if entry.body is not None or self._events is None:
            return entry.body or b""
        with self._guard:
            self._events.seek(entry.offset)
            return self._events.read(entry.size)

    def mark_done(self, entry: Entry) -> None:
        # A lost mark costs a repeat, never an event. The `#` sets a mark apart from one that a full disk cut short.
        if self._done and entry.body is None:
            with self._guard, suppress(OSError, ValueError):
                self._done.write(b"#%d\n" % entry.number)

    def set_aside(self, body: bytes, reason: str) -> None:
        with self._guard, open(self.folder / REJECTED, "ab") as file:
            file.write(msgspec.json.encode({"reason": reason, "event": msgspec.Raw(body)}) + b"\n")

    def close(self, *, finished: bool, last_fault: str | None = None) -> None:
        """`finished` means that nothing waits. What was set aside stays in any case."""
        with self._guard, suppress(OSError), self._held:
            if finished and not (self.folder / REJECTED).exists():
                remove(self.folder)
            elif self._events and self._done:
                if finished:
                    self._events.truncate(0)
                    self._done.truncate(0)
                os.fsync(self._events.fileno())
                self.about.complete = not self.disk_fault
                self.about.last_fault = last_fault
                self._write_about()

    def _open_files(self) -> None:
        self._events = self._held.enter_context(open(self.folder / _EVENTS, "a+b", buffering=0))  # noqa: SIM115
        self._done = self._held.enter_context(open(self.folder / _DONE, "ab", buffering=0))  # noqa: SIM115

    def _write_about(self) -> None:
        partial = self.folder / f"{_ABOUT}.new"
        partial.write_bytes(msgspec.json.encode(self.about))
        partial.replace(self.folder / _ABOUT)
