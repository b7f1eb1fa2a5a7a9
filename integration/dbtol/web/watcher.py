"""Takes in new runs while the server runs, and prepares what the pages will ask for."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from dbtol.catalog.sync import sync_archive
from dbtol.catalog.view import Catalog
from dbtol.errors import DbtOlError
from dbtol.messages import log
from dbtol.web.cache import prepare
from dbtol.web.templating import compile_templates

_PAUSE_SECONDS = 1.0


class Watcher:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._stopped = threading.Event()
        self._last_problem = ""
        # While runs are being taken in: how many are done, and of how many.
        self.progress: tuple[int, int] | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        # Taking in a run is one transaction, so the process may end in the middle of it.
        threading.Thread(target=self._watch, name="watcher", daemon=True).start()
        try:
            yield
        finally:
            self._stopped.set()

    def _watch(self) -> None:
        compile_templates()
        while not self._stopped.is_set():
            try:
                self._look()
                self._last_problem = ""
            except Exception as error:  # noqa: BLE001  The database may be back by the next look.
                if str(error) != self._last_problem:
                    log.warning("cannot take in new runs: %s", error, exc_info=not isinstance(error, DbtOlError))
                self._last_problem = str(error)
            self._stopped.wait(_PAUSE_SECONDS)

    def _look(self) -> None:
        try:
            for each in sync_archive(self._catalog.database, self._note_progress):
                if each.problem:
                    log.warning("skipped %s: %s", each.folder, each.problem)
        finally:
            prepare(self._catalog)
            self.progress = None

    def _note_progress(self, done: int, total: int) -> None:
        self.progress = (done, total)
