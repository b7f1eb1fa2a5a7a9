"""Takes in new runs while the server runs, and prepares what the pages will ask for."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from dbtol.catalog.view import Catalog
from dbtol.errors import DbtOlError
from dbtol.messages import log
from dbtol.web.cache import prepare
from dbtol.web.intake import Intake
from dbtol.web.templating import compile_templates

_PAUSE_SECONDS = 1.0


class Watcher:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._stopped = threading.Event()
        self._last_problem = ""
        self.intake = Intake()

    @contextmanager
    def running(self) -> Iterator[None]:
        threading.Thread(target=self._watch, name="watcher", daemon=True).start()
        try:
            yield
        finally:
            self._stopped.set()
            self.intake.stop()

    def _watch(self) -> None:
        compile_templates()
        while not self._stopped.is_set():
            try:
                self.intake.look()
                prepare(self._catalog)
                self._last_problem = ""
            except Exception as error:  # noqa: BLE001  The database may be back by the next look.
                if str(error) != self._last_problem:
                    log.warning(
                        "cannot look for new runs: %s", error, exc_info=not isinstance(error, DbtOlError | OSError)
                    )
                self._last_problem = str(error)
            self._stopped.wait(_PAUSE_SECONDS)
