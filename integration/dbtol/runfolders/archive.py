"""The archive: one compressed run folder a run, named so that they sort by time."""

import gzip
import os
import random
import re
import shutil
import socket
import time
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path

from msgspec.structs import replace

from dbtol.dbt.artifacts.delta import DELTA_SUFFIX
from dbtol.dbt.artifacts.files import MANIFEST, RUN_RESULTS
from dbtol.messages import log
from dbtol.model import Invocation
from dbtol.runfolders.invocation_record import RECORD, write_record
from dbtol.runfolders.journal import JOURNAL
from dbtol.runfolders.shared_artifacts import SHAREABLE, last_run_like, link_base
from dbtol.settings import Settings
from dbtol.settings.home import make_private

EVENTS = "events.jsonl.gz"
_TIME = "%Y%m%dT%H%M%S"
# Only folders of this form are ours to delete: the archive may be in a folder that holds other things.
RUN_NAME = re.compile(r"\d{8}T\d{6}\.\d{3}Z-[0-9a-f]{12}")
# The next level makes files a tenth smaller, and users wait a third longer for it.
_GZIP_LEVEL = 1
_ABANDONED_AFTER_SECONDS = 7 * 24 * 3600
# How far back to look for a run of the same project to share artifacts with.
_RECENT_RUNS = 50
_RUNS_MEASURED_A_RUN = 200
# Beside the hidden folder of a run that is under way. Its wrapper holds the lock, and the name ends with its machine.
_LOCK_NAME = re.compile(rf"\.({RUN_NAME.pattern})\.lock-([0-9a-f]+)")
_HEARTBEAT_SECONDS = 5
_SILENT_SECONDS = 600


def archive_folder(settings: Settings) -> Path | None:
    """None if archiving is off. A remote archive is filled from the usual local one."""
    if settings.archive_is_off:
        return None
    given = None if remote_archive(settings) else settings.archive
    return Path(given).expanduser().absolute() if given else settings.home / "archive"


def remote_archive(settings: Settings) -> str | None:
    given = settings.archive
    # Any scheme, so that a mistyped address is refused and not made a folder. One letter is a Windows drive.
    return given if given and re.match(r"[\w+-]{2,}:", given) else None


def archived_runs(archive: Path) -> list[Path]:
    """Oldest first. A run folder appears whole, and never changes."""
    return [archive / name for name in _run_names(archive)]


def is_under_way(folder: Path) -> bool:
    return _hidden(folder).exists()


def _hidden(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}")


def _run_names(archive: Path) -> list[str]:
    """With those of killed runs, whose folders are revealed here."""
    try:
        names = os.listdir(archive)
    except FileNotFoundError:
        return []
    for lock in filter(None, map(_LOCK_NAME.fullmatch, tuple(names))):
        with suppress(OSError):  # The lock is held, or another process was first.
            if _reveal_if_killed(archive / lock[1], archive / lock[0], ran_here=lock[2] == _machine()):
                names.append(lock[1])
    return sorted(filter(RUN_NAME.fullmatch, set(names)))


def _reveal_if_killed(folder: Path, lock: Path, *, ran_here: bool) -> bool:
    from filelock import FileLock

    hidden = _hidden(folder)
    if hidden.exists():
        # A shared disk may not carry locks between machines, so there the wrapper must have fallen silent too.
        if not (hidden / RECORD).exists() or not (ran_here or _is_silent(hidden)):
            return False
        with FileLock(lock, timeout=0):
            hidden.rename(folder)
    lock.unlink(missing_ok=True)
    return folder.exists()


def _is_silent(hidden: Path) -> bool:
    return time.time() - (hidden / RECORD).stat().st_mtime > _SILENT_SECONDS


def _machine() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


class ArchiveEntry:
    """A run folder in the making, under a hidden name. It can be read at every moment, in case we are killed."""

    def __init__(self, archive: Path, started_at: datetime, settings: Settings) -> None:
        from filelock import FileLock

        self._settings = settings
        name = f"{started_at.strftime(_TIME)}.{started_at.microsecond // 1000:03}Z-{os.urandom(6).hex()}"
        self.folder = archive / name
        self._partial = make_private(_hidden(self.folder))
        self._events: gzip.GzipFile | None = None
        self._lock = FileLock(f"{self._partial}.lock-{_machine()}", thread_local=False)
        self._noted: Invocation | None = None
        self._noted_at = 0.0

    def note_progress(self, invocation: Invocation, journal_lines: bytes) -> None:
        """What the folder is to say if we are killed. Call it often: the record's end is our last sign of life."""
        if self._noted is None:
            self._lock.acquire()
        if invocation != self._noted or time.monotonic() - self._noted_at > _HEARTBEAT_SECONDS:
            write_record(self._partial, replace(invocation, ended_at=datetime.now(timezone.utc)))
            self._noted, self._noted_at = invocation, time.monotonic()
        if journal_lines:
            if self._events:
                self._events.flush()
            with open(self._partial / JOURNAL, "ab") as journal:
                journal.write(journal_lines)

    def add_event(self, event: bytes) -> None:
        if self._events is None:
            self._events = gzip.GzipFile(self._partial / EVENTS, "wb", _GZIP_LEVEL)
        self._events.write(event + b"\n")

    def complete(self, invocation: Invocation, gather: Callable[[], Mapping[str, bytes]]) -> None:
        """`gather` gives the artifacts, free of secrets."""
        archive = self.folder.parent
        try:
            earlier, has_deltas = _run_names(archive), False
            try:
                has_deltas = self._write_artifacts(invocation, dict(gather()), earlier)
            except OSError as error:
                self._write_without_artifacts(invocation, error)
            self._partial.rename(self.folder)
        finally:
            self.discard()
        # Pruning measures every run. Small runs come by the thousand and add little, so they take turns by lot.
        if not has_deltas or random.random() * len(earlier) < _RUNS_MEASURED_A_RUN:
            _prune(archive, self._settings, keep=self.folder)

    def _write_artifacts(self, invocation: Invocation, artifacts: dict[str, bytes], earlier: list[str]) -> bool:
        """Whether some are deltas."""
        if self._events:
            self._events.close()
        is_told_whole = {MANIFEST, RUN_RESULTS} <= artifacts.keys() and invocation.command != "freshness"
        # A run of the whole project stays in dbt's own format, for other tools to read.
        has_deltas = bool(invocation.selection) and self._share(artifacts, invocation, earlier)
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._write, artifacts.keys(), artifacts.values()))
        write_record(self._partial, invocation)
        if is_told_whole:
            (self._partial / JOURNAL).unlink(missing_ok=True)
        return has_deltas

    def _write_without_artifacts(self, invocation: Invocation, error: OSError) -> None:
        """On a disk that is nearly full, the journal can still tell the catalog what failed."""
        if not (self._partial / JOURNAL).exists():
            raise error
        for file in self._partial.iterdir():
            if file.name not in (JOURNAL, EVENTS):
                file.unlink()
        write_record(self._partial, invocation)
        log.warning("the run is archived with its results, but without dbt's artifacts: %s", error)

    def discard(self) -> None:
        shutil.rmtree(self._partial, ignore_errors=True)
        self._lock.release()
        with suppress(OSError):
            os.unlink(self._lock.lock_file)

    def _share(self, artifacts: dict[str, bytes], invocation: Invocation, earlier: list[str]) -> bool:
        """Writes what it can as deltas, and takes that out of `artifacts`. False if there was nothing."""
        alike = last_run_like(invocation, map(self.folder.with_name, reversed(earlier[-_RECENT_RUNS:])))
        has_deltas = False
        for name in artifacts.keys() & SHAREABLE:
            if alike and (delta := link_base(alike, self._partial, name, artifacts[name])):
                self._write_whole(f"{name}{DELTA_SUFFIX}", gzip.compress(delta))
                del artifacts[name]
                has_deltas = True
        return has_deltas

    def _write(self, name: str, content: bytes) -> None:
        self._write_whole(f"{name}.gz", gzip.compress(content, _GZIP_LEVEL))

    def _write_whole(self, name: str, content: bytes) -> None:
        """A kill must leave no half of a file under its own name."""
        unfinished = self._partial / f".{name}"
        unfinished.write_bytes(content)
        unfinished.rename(self._partial / name)


def _prune(archive: Path, settings: Settings, keep: Path) -> None:
    for partial in archive.glob(".*Z-*"):
        with suppress(OSError):
            if (
                RUN_NAME.fullmatch(partial.name[1:])
                and time.time() - partial.stat().st_mtime > _ABANDONED_AFTER_SECONDS
            ):
                shutil.rmtree(partial)
    days, limit_mb = settings.archive_days, settings.archive_max_mb
    oldest = (datetime.now(timezone.utc) - timedelta(days=min(days, 36500))).strftime(_TIME)
    size = forced_out = 0
    counted: set[int] = set()
    for run in reversed(archived_runs(archive)):
        with suppress(OSError):  # Another wrapper may be pruning too.
            for file in os.scandir(run):
                stat = file.stat()
                # A file that runs share counts once, for the newest of them.
                if stat.st_nlink < 2 or stat.st_ino not in counted:
                    size += stat.st_size
                    counted.add(stat.st_ino)
            if run != keep and (run.name < oldest or size > limit_mb * 1e6):
                shutil.rmtree(run)
                forced_out += run.name >= oldest
    if forced_out:
        log.warning(
            "the archive passed %g MB, so its oldest %s removed before %g days were up. %s raises the limit.",
            limit_mb,
            "run was" if forced_out == 1 else f"{forced_out} runs were",
            days,
            Settings.archive_max_mb.name,
        )
