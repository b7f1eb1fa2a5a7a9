"""The server's background work: importing the archive's new runs, syncing projects, preparing pages and alerting."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from dbtol.catalog.alerts.sending import send_waiting
from dbtol.catalog.answer_cache import prepare
from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.projects.settings import list_settings
from dbtol.catalog.sync.run_folders import import_archive, problem_of
from dbtol.catalog.sync.status import queue_syncs, sync_status
from dbtol.errors import DbtOlError
from dbtol.messages import log
from dbtol.runfolders.archive import archive_folder, archived_runs
from dbtol.web.alert_watcher import AlertWatcher
from dbtol.web.templating import compile_templates
from dbtol.web.workers import Workers, sync_if_due

_PAUSE_SECONDS = 1.0
_IMPORTING_PAUSE_SECONDS = 0.1
_STORING_SECONDS = 0.25
_STOPPING_SECONDS = 3
# Each holds a run in memory, and their writes take turns anyway.
_MOST_SYNCS = 3
# The key of the archive's worker. A sync's is its project's id.
_ARCHIVE = "archive"


class Scheduler:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._database = catalog.database
        self._workers = Workers(catalog.database)
        self._changed = threading.Condition()
        # The projects whose request is not in the database yet, with the number of the last one.
        self._asked: dict[int, int] = {}
        # The archive's runs when its last import began, and those of the last that has ended.
        self._archived_runs: set[str] = set()
        self._imported_runs: set[str] = set()
        self._is_running = False
        self._last_problems: dict[str, str] = {}
        # Clear until the runs that were in the archive when it began running are in.
        self.has_started_up = threading.Event()
        self.has_started_up.set()
        self._woken = threading.Event()
        self._stopped = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        self.has_started_up.clear()
        self._is_running = True
        thread = threading.Thread(target=self._schedule, name="scheduler", daemon=True)
        thread.start()
        # Apart, since a large project's pages take seconds, and a webhook's request must be stored meanwhile.
        threading.Thread(target=self._prepare_pages, name="pages", daemon=True).start()
        threading.Thread(target=self._alert, name="alerts", daemon=True).start()
        try:
            yield
        finally:
            self._stopped.set()
            self._woken.set()
            # They may hold the lock that a last request waits for. The next server takes their work up.
            self._workers.stop()
            thread.join(_STOPPING_SECONDS)

    @property
    def is_importing(self) -> bool:
        return _ARCHIVE in self._workers.running or not self.has_started_up.is_set()

    @property
    def import_has_failed(self) -> bool:
        return self._workers.has_failed(_ARCHIVE)

    def catch_up(self, seconds: float) -> bool:
        """Waits until the runs that are in the archive now are imported. False if they are not in time."""
        wanted: set[str] = set()
        with suppress(OSError):  # The scheduler warns of it.
            wanted = self._runs_in_archive() if self._is_running else wanted
        with self._changed:
            if not wanted <= self._imported_runs:
                self._woken.set()
            self._changed.wait_for(lambda: wanted <= self._imported_runs or self.import_has_failed, seconds)
        return wanted <= self._imported_runs

    def request(self, project_id: int) -> None:
        """A sync will begin after this call. It returns at once, even while a large run keeps the database busy."""
        with self._changed:
            self._asked[project_id] = self._asked.get(project_id, 0) + 1
            self._woken.set()
            self._changed.wait_for(lambda: project_id not in self._asked, _STORING_SECONDS)

    def is_asked(self, project_id: int) -> bool:
        return project_id in self._asked

    def _schedule(self) -> None:
        while not self._stopped.is_set() or self._asked:
            self._woken.clear()
            self._attempt("store a request to sync", self._store_requests)
            if not self._stopped.is_set():
                self._workers.collect_ended()
                self._attempt("look for new runs", self._import_new_runs)
                if _ARCHIVE not in self._workers.running:
                    self.has_started_up.set()
                self._attempt("start syncs", self._start_due_syncs)
            if self._asked or not self._stopped.is_set():
                self._woken.wait(_PAUSE_SECONDS if not self.is_importing else _IMPORTING_PAUSE_SECONDS)

    def _prepare_pages(self) -> None:
        # Whoever started the server is about to open the overview.
        self._attempt("prepare pages", partial(prepare, self._catalog, only_first=True))
        compile_templates()
        while not self._stopped.is_set():
            self._attempt("prepare pages", partial(prepare, self._catalog))
            self._stopped.wait(_PAUSE_SECONDS)

    def _alert(self) -> None:
        watcher = AlertWatcher(self._catalog)
        while not self._stopped.wait(_PAUSE_SECONDS):
            # Half of the archive would show failures that later runs have put right.
            if not self.is_importing:
                self._attempt("track incidents", watcher.track)
            self._attempt("send alerts", partial(send_waiting, self._database, at_once=False))

    def _attempt(self, what: str, step: Callable[[], object]) -> None:
        """A problem is told once, until it changes or goes."""
        try:
            step()
            self._last_problems.pop(what, None)
        except Exception as error:  # noqa: BLE001  The database may be back by the next turn.
            problem = problem_of(error, self._database.settings)
            if problem != self._last_problems.get(what):
                log.warning("cannot %s: %s", what, problem, exc_info=not isinstance(error, DbtOlError | OSError))
            self._last_problems[what] = problem

    def _store_requests(self) -> None:
        with self._changed:
            asked = dict(self._asked)
        if asked:
            queue_syncs(self._database, set(asked))
            with self._changed:
                self._asked = dict(self._asked.items() - asked.items())
                self._changed.notify_all()

    def _runs_in_archive(self) -> set[str]:
        archive = archive_folder(self._database.settings)
        return {run.name for run in archived_runs(archive)} if archive else set()

    def _import_new_runs(self) -> None:
        if _ARCHIVE in self._workers.running:
            return
        with self._changed:
            if not self.import_has_failed:
                self._imported_runs = self._archived_runs
            self._changed.notify_all()
        names = self._runs_in_archive()
        is_retry_due = self.import_has_failed and not self._workers.has_just_failed(_ARCHIVE)
        if is_retry_due or not names <= self._archived_runs:
            self._workers.start(_ARCHIVE, import_archive)
            self._archived_runs = names

    def _start_due_syncs(self) -> None:
        workers = self._workers
        statuses = [
            (project, sync_status(self._database, project.id))
            for project in list_settings(self._database)
            if not (project.deleting or project.id in workers.running or workers.has_just_failed(project.id))
        ]
        # Whichever has waited longest goes first.
        statuses.sort(key=lambda each: each[1].started_at.timestamp() if each[1].started_at else 0)
        for project, status in statuses:
            has_room = len(workers.running - {_ARCHIVE}) < _MOST_SYNCS
            if has_room and status.state != "running" and status.is_due(project):
                workers.start(project.id, partial(sync_if_due, project))
