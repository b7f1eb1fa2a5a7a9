"""Runs syncs in the background: those that were asked for, those that are due, and those that a kill cut short."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from dbtol.catalog.errors import SyncRunningError
from dbtol.catalog.project_settings import ProjectSettings, list_settings
from dbtol.catalog.project_sync import sync_project
from dbtol.catalog.store.database import Database
from dbtol.catalog.sync import problem_of
from dbtol.catalog.sync_status import queue_syncs, sync_status
from dbtol.messages import log

_PAUSE_SECONDS = 1.0
_STORING_SECONDS = 0.25
# Each holds a run in memory and two connections, and their writes take turns anyway.
_MOST_SYNCS = 3


class Scheduler:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._changed = threading.Condition()
        # The projects whose request is not in the database yet, with the number of the last one.
        self._asked: dict[int, int] = {}
        self._syncing: set[int] = set()
        self._woken = threading.Event()
        self._stopped = False
        self._last_problem = ""

    @contextmanager
    def running(self) -> Iterator[None]:
        # A sync that the end of the process cuts short is taken up by the next server.
        threading.Thread(target=self._watch, name="scheduler", daemon=True).start()
        try:
            yield
        finally:
            self._stopped = True
            self._woken.set()

    def request(self, project_id: int) -> None:
        """A sync will begin after this call. It returns at once, even while a large run keeps the database busy."""
        with self._changed:
            self._asked[project_id] = self._asked.get(project_id, 0) + 1
            self._woken.set()
            self._changed.wait_for(lambda: project_id not in self._asked, _STORING_SECONDS)

    def is_asked(self, project_id: int) -> bool:
        return project_id in self._asked

    def _watch(self) -> None:
        while not self._stopped:
            self._woken.clear()
            with self._reporting():
                self._store_requests()
                self._start_due()
            self._woken.wait(_PAUSE_SECONDS)

    def _store_requests(self) -> None:
        with self._changed:
            asked = dict(self._asked)
        if asked:
            queue_syncs(self._database, set(asked))
            with self._changed:
                self._asked = dict(self._asked.items() - asked.items())
                self._changed.notify_all()

    def _start_due(self) -> None:
        idle = (each for each in list_settings(self._database) if not each.deleting and each.id not in self._syncing)
        statuses = [(project, sync_status(self._database, project.id)) for project in idle]
        # Whichever has waited longest goes first.
        for project, status in sorted(
            statuses, key=lambda each: each[1].started_at.timestamp() if each[1].started_at else 0
        ):
            if status.state != "running" and status.is_due(project) and len(self._syncing) < _MOST_SYNCS:
                self._syncing.add(project.id)
                threading.Thread(target=self._sync, args=[project], name="sync", daemon=True).start()

    def _sync(self, project: ProjectSettings) -> None:
        with self._reporting():
            result = sync_project(self._database, project, if_due=True)
            if result and result.status.state == "failed":
                log.warning("the sync of %s failed: %s", project.name, result.status.message)
        self._syncing.discard(project.id)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except SyncRunningError:
            pass  # Another process was first. What was asked for since it began is still queued.
        except Exception as error:  # noqa: BLE001  The database may be back by the next look.
            if (problem := problem_of(error)) != self._last_problem:
                log.warning("cannot sync: %s", problem)
            self._last_problem = problem
