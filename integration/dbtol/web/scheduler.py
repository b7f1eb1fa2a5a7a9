"""Runs syncs in the background: those that were asked for, those that are due, and those that a kill cut short."""

import multiprocessing
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess

from dbtol.catalog.errors import StoreError, SyncRunningError
from dbtol.catalog.project_settings import ProjectSettings, list_settings
from dbtol.catalog.project_sync import sync_project
from dbtol.catalog.store.database import Database
from dbtol.catalog.sync import problem_of
from dbtol.catalog.sync_status import queue_syncs, sync_status
from dbtol.errors import DbtOlError
from dbtol.messages import log, show_messages

_PAUSE_SECONDS = 1.0
_STORING_SECONDS = 0.25
_STOPPING_SECONDS = 3
# After a sync's process died, perhaps for want of memory.
_RETRY_SECONDS = 60
# Each holds a run in memory, and their writes take turns anyway.
_MOST_SYNCS = 3


class Scheduler:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._changed = threading.Condition()
        # The projects whose request is not in the database yet, with the number of the last one.
        self._asked: dict[int, int] = {}
        self._processes: dict[int, BaseProcess] = {}
        self._resting: dict[int, float] = {}
        self._woken = threading.Event()
        self._stopped = False

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._watch, name="scheduler", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopped = True
            self._woken.set()
            # They may hold the lock that a last request waits for. The next server takes them up.
            for process in list(self._processes.values()):
                process.terminate()
            thread.join(_STOPPING_SECONDS)

    def request(self, project_id: int) -> None:
        """A sync will begin after this call. It returns at once, even while a large run keeps the database busy."""
        with self._changed:
            self._asked[project_id] = self._asked.get(project_id, 0) + 1
            self._woken.set()
            self._changed.wait_for(lambda: project_id not in self._asked, _STORING_SECONDS)

    def is_asked(self, project_id: int) -> bool:
        return project_id in self._asked

    def _watch(self) -> None:
        last_problem = ""
        while not self._stopped or self._asked:
            self._woken.clear()
            try:
                self._store_requests()
                if not self._stopped:
                    self._start_due()
                last_problem = ""
            except Exception as error:  # noqa: BLE001  The database may be back by the next look.
                if problem_of(error) != last_problem:
                    log.warning("cannot start syncs: %s", last_problem := problem_of(error))
            self._woken.wait(0 if self._stopped and not self._asked else _PAUSE_SECONDS)

    def _store_requests(self) -> None:
        with self._changed:
            asked = dict(self._asked)
        if asked:
            queue_syncs(self._database, set(asked))
            with self._changed:
                self._asked = dict(self._asked.items() - asked.items())
                self._changed.notify_all()

    def _start_due(self) -> None:
        self._reap()
        busy = self._processes.keys() | {each for each, until in self._resting.items() if time.monotonic() < until}
        idle = (each for each in list_settings(self._database) if not each.deleting and each.id not in busy)
        statuses = [(project, sync_status(self._database, project.id)) for project in idle]
        # Whichever has waited longest goes first.
        statuses.sort(key=lambda each: each[1].started_at.timestamp() if each[1].started_at else 0)
        for project, status in statuses:
            if status.state != "running" and status.is_due(project) and len(self._processes) < _MOST_SYNCS:
                process = multiprocessing.get_context("spawn").Process(
                    target=_sync, args=[project, log.level], daemon=True
                )
                process.start()
                self._processes[project.id] = process

    def _reap(self) -> None:
        for project_id, process in list(self._processes.items()):
            if not process.is_alive():
                del self._processes[project_id]
                if process.exitcode:
                    self._resting[project_id] = time.monotonic() + _RETRY_SECONDS


def _sync(project: ProjectSettings, level: int) -> None:
    """In a process of its own: in a thread, a large run would keep webhooks and pages waiting."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The server gets Ctrl-C too, and ends us.
    show_messages(level)
    try:
        result = sync_project(Database(), project, if_due=True)
    except SyncRunningError:
        return  # Another process was first. What was asked for since it began is still queued.
    except DbtOlError as error:
        log.warning("cannot sync %s: %s", project.name, error)
        sys.exit(isinstance(error, StoreError))
    if result and result.status.state == "failed":
        log.warning("the sync of %s failed: %s", project.name, result.status.message)
