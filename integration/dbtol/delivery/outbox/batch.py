"""A batch is the events of one invocation for one destination: a folder in the outbox, owned through a file lock.

about.json      format, destination and job. Written last and removed first, so it marks a whole folder
events          one line an event: run id, its node's run id, event type and the JSON, with a space between
done            the number of each line that needs no more sending
rejected.jsonl  the events that were set aside, each with the reason
provisional     lines as in `events`, to be added there if the wrapper is killed before it has made the full ones
"""

import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timezone
from itertools import islice, takewhile
from pathlib import Path
from typing import BinaryIO

import msgspec
from attrs import define
from filelock import FileLock, Timeout

from dbtol.errors import DbtOlError
from dbtol.settings.home import make_private

FORMAT = 1
_METADATA, _EVENTS, _DONE, _LOCK = "about.json", "events", "done", "lock"
_REJECTED, _PROVISIONAL = "rejected.jsonl", "provisional"
# In place of a node's run id, on the events of the invocation itself.
NO_NODE = "-"
TRANSFORMER_FAILED = "the transformer raised"


class BatchMetadata(msgspec.Struct):
    format: int
    destination: str = ""
    destination_key: str = ""
    job: str = ""
    created_at: datetime | None = None
    # False while its wrapper may still add events, and for good if that was killed.
    complete: bool = False
    last_error: str | None = msgspec.field(default=None, name="last_fault")
    # By the number of an event that the backend hangs on, the rounds of tries that it has left.
    hanging: dict[int, int] = {}
    # The digest of those that it was made with.
    credentials: str = ""


class RejectedEvent(msgspec.Struct, omit_defaults=True):
    reason: str
    event: msgspec.Raw
    # With a START: the end of its run, if the backend took that.
    run_end: msgspec.Raw = msgspec.Raw()

    @property
    def needs_transform(self) -> bool:
        """Every other event is stored as its transformers left it."""
        return self.reason.startswith(TRANSFORMER_FAILED)


@define(eq=False)
class StoredEvent:
    number: int
    run_id: str
    # The run of the model or other node that it belongs to.
    node_run_id: str
    event_type: str
    offset: int = 0
    size: int = 0
    # Set only if the disk would not take it.
    body: bytes | None = None


def read_metadata(folder: Path) -> BatchMetadata | None:
    """None for a folder that is being made or removed."""
    try:
        metadata = msgspec.json.decode((folder / _METADATA).read_bytes(), type=BatchMetadata)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, msgspec.DecodeError) as error:
        raise DbtOlError(f"{folder / _METADATA} cannot be read: {error}") from error
    if metadata.format > FORMAT:
        raise DbtOlError(
            f"{folder} has format {metadata.format}, from a newer dbt-ol", hint="Upgrade dbt-ol to send it."
        )
    return metadata


def read_events(folder: Path) -> tuple[list[StoredEvent], set[int]]:
    """Every event, and the numbers of those that are done. A line cut short by a kill is not an event."""
    events: list[StoredEvent] = []
    offset = 0
    with open(folder / _EVENTS, "rb") as file:
        for line in takewhile(_is_whole, file):
            fields = line[:200].split(b" ", 3)
            run_id, node_run_id, event_type = (field.decode() for field in fields[:3])
            start = sum(map(len, fields[:3])) + 3
            events.append(
                StoredEvent(len(events), run_id, node_run_id, event_type, offset + start, len(line) - start - 1)
            )
            offset += len(line)
    return events, _read_done(folder)


def _line_head(run_id: str, node_run_id: str, event_type: str) -> bytes:
    return f"{run_id} {node_run_id} {event_type} ".encode()


def _is_whole(line: bytes) -> bool:
    return line.endswith(b"}\n") and line.count(b" ", 0, 200) >= 3


def _read_done(folder: Path) -> set[int]:
    lines = (folder / _DONE).read_bytes().split(b"\n")[:-1]
    return {int(mark[1:]) for line in lines if (mark := line[line.rfind(b"#") :])[1:].isdigit()}


def unsent_starts(folder: Path, among: int) -> list[bytes]:
    """The unsent START events among that many of its first events."""
    starts, done = [], _read_done(folder)
    with open(folder / _EVENTS, "rb") as file:
        for number, line in enumerate(islice(file, among)):
            fields = line.split(b" ", 3)
            if number not in done and fields[2:3] == [b"START"] and line.endswith(b"}\n"):
                starts.append(fields[-1][:-1])
    return starts


def read_rejected(folder: Path) -> list[RejectedEvent]:
    found = []
    with suppress(FileNotFoundError), open(folder / _REJECTED, "rb") as file:
        for line in file:
            with suppress(msgspec.DecodeError):  # It was cut short, so its event was never marked done.
                found.append(msgspec.json.decode(line, type=RejectedEvent))
    return found


def has_only_rejected(folder: Path) -> bool:
    return (folder / _REJECTED).exists() and not (folder / _EVENTS).stat().st_size


def done_size(folder: Path) -> int:
    """It changes while a process makes progress with the batch."""
    with suppress(OSError):
        return (folder / _DONE).stat().st_size
    return -1


def is_locked(folder: Path) -> bool:
    with try_lock(folder) as is_ours:
        return not is_ours


@contextmanager
def try_lock(folder: Path) -> Iterator[bool]:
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
        if not (folder / _METADATA).exists():
            shutil.rmtree(folder, ignore_errors=True)


def remove(folder: Path) -> None:
    """Call while holding its lock."""
    (folder / _METADATA).unlink(missing_ok=True)


class Batch:
    """Where the disk fails it holds events in memory, and says why in `disk_error`."""

    def __init__(self, folder: Path, metadata: BatchMetadata) -> None:
        self.folder = folder
        self.metadata = metadata
        self.disk_error: OSError | None = None
        # Whether events may still be added.
        self.is_growing = True
        self.unsent_in_memory = 0
        self._resources = ExitStack()
        self._mutex = threading.Lock()
        self._events: BinaryIO | None = None
        self._done: BinaryIO | None = None
        self._count = self._end = 0

    @classmethod
    def create(cls, outbox: Path, destination: str, destination_key: str, job: str, credentials: str = "") -> "Batch":
        now = datetime.now(timezone.utc)
        folder = outbox / f"{now:%Y%m%dT%H%M%S.%f}Z-{os.urandom(4).hex()}"
        batch = cls(folder, BatchMetadata(FORMAT, destination, destination_key, job, now, credentials=credentials))
        try:
            batch._resources.enter_context(try_lock(make_private(folder)))
            batch._open_files()
            batch._write_metadata()
        except OSError as error:
            batch.disk_error = error
        return batch

    @classmethod
    def open(cls, folder: Path) -> "tuple[Batch, list[StoredEvent], set[int]] | None":
        """The batch, its events and which are done. None if another process has it, or has finished it."""
        with ExitStack() as resources:
            if not resources.enter_context(try_lock(folder)) or (metadata := read_metadata(folder)) is None:
                return None
            events, done = read_events(folder)
            batch = cls(folder, metadata)
            batch._count = len(events)
            batch._end = events[-1].offset + events[-1].size + 1 if events else 0
            if batch._end != (folder / _EVENTS).stat().st_size:
                os.truncate(folder / _EVENTS, batch._end)
            batch._resources = resources
            batch._open_files()
            batch._resources = resources.pop_all()
            return batch, events, done

    @property
    def last_written(self) -> datetime:
        files = filter(Path.exists, (self.folder / _EVENTS, self.folder / _PROVISIONAL))
        return datetime.fromtimestamp(max(file.stat().st_mtime for file in files), timezone.utc)

    def append(self, run_id: str, node_run_id: str, event_type: str, body: bytes) -> StoredEvent:
        head = _line_head(run_id, node_run_id, event_type)
        line = b"".join((head, body, b"\n"))
        with self._mutex:
            event = StoredEvent(self._count, run_id, node_run_id, event_type, self._end + len(head), len(body))
            self._count += 1
            try:
                rest = memoryview(line)
                while rest and self._events and not self.disk_error:
                    rest = rest[self._events.write(rest) :]
            except OSError as error:
                self.disk_error = error
            self._end += len(line)
            if self.disk_error:
                event.body = body
                self.unsent_in_memory += 1
            return event

    def append_provisional(self, run_id: str, node_run_id: str, event_type: str, body: bytes) -> None:
        with suppress(OSError), open(self.folder / _PROVISIONAL, "ab") as file:
            file.write(_line_head(run_id, node_run_id, event_type) + body + b"\n")

    def drop_provisional(self) -> None:
        with suppress(OSError):
            (self.folder / _PROVISIONAL).unlink()

    def adopt_provisional(self, events: Iterable[StoredEvent]) -> list[StoredEvent]:
        """Appends the provisional starts and ends that `events` lack."""
        stored = {(event.run_id, event.event_type == "START") for event in events}
        adopted = []
        with suppress(FileNotFoundError), open(self.folder / _PROVISIONAL, "rb") as file:
            for line in takewhile(_is_whole, file):
                *heading, body = line[:-1].split(b" ", 3)
                run_id, node_run_id, event_type = map(bytes.decode, heading)
                if (run_id, event_type == "START") not in stored:
                    adopted.append(self.append(run_id, node_run_id, event_type, body))
        if not self.disk_error:
            self.drop_provisional()
        return adopted

    def body(self, event: StoredEvent) -> bytes:
        if event.body is not None or self._events is None:
            return event.body or b""
        with self._mutex:
            self._events.seek(event.offset)
            return self._events.read(event.size)

    def mark_done(self, event: StoredEvent) -> None:
        # A lost mark costs a repeat, never an event. The `#` sets a mark apart from one that a full disk cut short.
        with self._mutex, suppress(OSError, ValueError):
            if event.body is not None:
                self.unsent_in_memory -= 1
            elif self._done:
                self._done.write(b"#%d\n" % event.number)

    def mark_complete(self) -> None:
        """No more events will be added. From now on, later batches wait for this one."""
        self.is_growing = False
        if not self.metadata.complete and not self.disk_error:
            with self._mutex, suppress(OSError):
                self.metadata.complete = True
                self._write_metadata()

    def set_aside(self, body: bytes, reason: str) -> None:
        line = msgspec.json.encode(RejectedEvent(reason, msgspec.Raw(body))) + b"\n"
        with self._mutex, open(self.folder / _REJECTED, "a+b") as file:
            file.seek(max(0, file.tell() - 1))
            follows_whole_line = file.read(1) in (b"", b"\n")
            file.write(line if follows_whole_line else b"\n" + line)

    def replace_rejected(self, rejected: Iterable[RejectedEvent]) -> None:
        if lines := msgspec.json.Encoder().encode_lines(rejected):
            self._replace(_REJECTED, lines)
        else:
            (self.folder / _REJECTED).unlink(missing_ok=True)

    def close(self, *, all_sent: bool, last_error: str | None = None) -> None:
        """What was set aside stays in any case."""
        is_finished = all_sent and not self.is_growing
        with self._mutex, suppress(OSError), self._resources:
            if is_finished and not (self.folder / _REJECTED).exists():
                remove(self.folder)
            elif self._events and self._done:
                if is_finished:
                    self._keep_ends_of_rejected_starts(self._events)
                    self._events.truncate(0)
                    self._done.truncate(0)
                os.fsync(self._events.fileno())
                self.metadata.last_error = last_error
                self._write_metadata()

    def _keep_ends_of_rejected_starts(self, file: BinaryIO) -> None:
        """A START that is tried again later must be followed by its run's end once more."""
        ends = {event.run_id: event for event in read_events(self.folder)[0] if event.event_type != "START"}
        rejected, starts = read_rejected(self.folder), {}
        for each in rejected:
            event = msgspec.json.decode(each.event)
            if event["eventType"] == "START":
                starts[event["run"]["runId"]] = each
            else:
                ends.pop(event["run"]["runId"], None)
        for run_id in starts.keys() & ends.keys():
            file.seek(ends[run_id].offset)
            starts[run_id].run_end = msgspec.Raw(file.read(ends[run_id].size))
        self.replace_rejected(rejected)

    def _open_files(self) -> None:
        self._events = self._resources.enter_context(open(self.folder / _EVENTS, "a+b", buffering=0))  # noqa: SIM115
        self._done = self._resources.enter_context(open(self.folder / _DONE, "ab", buffering=0))  # noqa: SIM115

    def _write_metadata(self) -> None:
        self._replace(_METADATA, msgspec.json.encode(self.metadata))

    def _replace(self, name: str, content: bytes) -> None:
        partial = self.folder / f"{name}.new"
        partial.write_bytes(content)
        partial.replace(self.folder / name)
