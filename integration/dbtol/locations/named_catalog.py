"""The catalog.json that OPENLINEAGE_DBT_CATALOG_JSON names: a path, or an S3 or OneLake address."""

import threading
import time
from pathlib import Path

from dbtol.dbt.artifacts.catalog_json import read_tables
from dbtol.dbt.artifacts.files import CATALOG
from dbtol.errors import DbtOlError
from dbtol.messages import log, one_line
from dbtol.model import TableFacts
from dbtol.settings import Settings

_WAIT_SECONDS = 15


class NamedCatalog:
    """Read in a thread that we can walk away from, since a credential helper or a server may hang."""

    def __init__(self, address: str, settings: Settings) -> None:
        self._address = address if address.endswith((".json", ".json.gz")) else f"{address.rstrip('/')}/{CATALOG}"
        self._settings = settings
        self._tables: list[TableFacts] = []
        self._fault: str | None = f"it was not read within {_WAIT_SECONDS} s"
        self._deadline = time.monotonic() + _WAIT_SECONDS
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def tables(self) -> list[TableFacts]:
        self._thread.join(max(0, self._deadline - time.monotonic()))
        if self._fault:
            log.warning("going on without %s: %s", Settings.catalog_json.name, self._fault)
        return self._tables

    def _work(self) -> None:
        try:
            found = self._download() if "://" in self._address else read_tables(Path(self._address).expanduser())
            self._tables, self._fault = list(found.values()), None
        except Exception as error:  # noqa: BLE001  Nothing here may reach dbt's user as a traceback.
            self._fault = one_line(error if isinstance(error, DbtOlError | OSError) else repr(error))

    def _download(self) -> dict[str, TableFacts]:
        from dbtol.locations.download import CHUNK_BYTES, save, scratch_folder
        from dbtol.locations.kinds import kind_of, open_store

        address, _, name = self._address.rpartition("/")
        store = open_store(address, kind_of(address).from_variables(self._settings), self._settings)
        with scratch_folder(store.address, self._settings) as folder, store.errors():
            save(folder / name, map(bytes, store.client.get(name).stream(CHUNK_BYTES)))
            return read_tables(folder / name)
