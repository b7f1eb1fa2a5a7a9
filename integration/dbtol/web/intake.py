"""Takes in the archive from a process of its own.

In a thread, a large run would hold the interpreter for many seconds, and the server would keep its memory.
"""

import multiprocessing
import signal
import sys
import time
from multiprocessing.process import BaseProcess

from dbtol.catalog.sync import sync_archive
from dbtol.catalog.view import Catalog
from dbtol.errors import DbtOlError
from dbtol.messages import log, show_messages
from dbtol.runfolders.archive import archive_folder, archived_runs

_RETRY_SECONDS = 30


class Intake:
    def __init__(self) -> None:
        self._process: BaseProcess | None = None
        self._started_at = 0.0
        self._seen: set[str] = set()
        # Of the last process that ended.
        self.has_failed = False

    @property
    def is_busy(self) -> bool:
        return self._process is not None and self._process.is_alive()

    def look(self) -> None:
        """Starts a process if the archive has a new run, or if the last process failed a while ago."""
        archive = archive_folder()
        if archive is None or self.is_busy:
            return
        names = {run.name for run in archived_runs(archive)}
        self.has_failed = bool(self._process and self._process.exitcode)
        if (self.has_failed and time.monotonic() - self._started_at > _RETRY_SECONDS) or not names <= self._seen:
            process = multiprocessing.get_context("spawn").Process(target=_take_in, args=[log.level], daemon=True)
            process.start()
            self._process, self._started_at, self._seen = process, time.monotonic(), names

    def stop(self) -> None:
        """Taking in a run is one transaction, so it may end at any point."""
        if self._process:
            self._process.terminate()


def _take_in(level: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The server gets Ctrl-C too, and ends us.
    show_messages(level)
    try:
        for each in sync_archive(Catalog().database):
            if each.problem:
                log.warning("skipped %s: %s", each.folder, each.problem)
    except DbtOlError as error:
        log.warning("cannot take in new runs: %s", error)
        sys.exit(1)
