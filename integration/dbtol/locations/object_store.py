"""Run folders in an object store."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from dbtol.dbt.artifacts.delta import BASE_NAME, BASES_FOLDER, DELTA_SUFFIX
from dbtol.dbt.artifacts.files import CATALOG, FRESHNESS, MANIFEST, RUN_RESULTS, SOURCES, base_name_of
from dbtol.dbt.artifacts.measurements import MEASUREMENTS
from dbtol.dbt.artifacts.shared_manifests import SharedManifests
from dbtol.dbt.artifacts.whole_project import SUPPLEMENT
from dbtol.errors import ArtifactError
from dbtol.locations.base import ITSELF, fingerprint, no_runs_in
from dbtol.locations.download import (
    CHUNK_BYTES,
    refuse_if_too_large,
    save,
    scratch_folder,
)
from dbtol.locations.s3_and_onelake import Store, despite_odd_keys
from dbtol.messages import log
from dbtol.model import Run
from dbtol.model.project import EMPTY
from dbtol.runfolders.archive import RUN_NAME
from dbtol.runfolders.invocation_record import RECORD
from dbtol.runfolders.journal import JOURNAL
from dbtol.runfolders.reading import read_run
from dbtol.runfolders.recalled_tables import RECALLED
from dbtol.secrets.replay import masked_run, secrets_from_env
from dbtol.settings import Settings

if TYPE_CHECKING:
    from obstore import ObjectMeta

# By the artifact's plain name, whether or not it is compressed.
Files = dict[str, "ObjectMeta"]

_ARTIFACTS = frozenset(
    {MANIFEST, RUN_RESULTS, CATALOG, SOURCES, FRESHNESS, SUPPLEMENT, RECALLED, RECORD, JOURNAL, MEASUREMENTS}
)
_PAGE = 1000
_OBJECTS_A_FOLDER = 20
_THREADS = 16


class ObjectStoreLocation:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._settings = settings
        self._shared = SharedManifests()
        self._store = store
        self._listed: dict[str, Files] = {}
        # By artifact, the name and content of the base that was downloaded last. The next run likely shares it.
        self._bases: dict[str, tuple[str, bytes]] = {}
        self.address = store.address

    def folders(self, known: Mapping[str, str] = EMPTY) -> Mapping[str, str]:
        with self._store.errors():
            self._listed = _run_folders(self._objects())

        def age(name: str) -> tuple[object, ...]:
            return name == ITSELF, max(file["last_modified"] for file in self._listed[name].values()), name

        return {name: _fingerprint(self._listed[name]) for name in sorted(self._listed, key=age)}

    def read(self, name: str) -> Run:
        if name not in self._listed and name not in self.folders():
            raise ArtifactError(f"there is no {MANIFEST} in {self.address}/{name}")
        files = self._listed[name]
        with scratch_folder(self.address if name == ITSELF else f"{self.address}/{name}", self._settings) as folder:
            copies = {folder / file["path"].rpartition("/")[2]: file for file in files.values()}
            for path, file in copies.items():
                refuse_if_too_large(path, file["size"])
            with ThreadPoolExecutor() as pool:
                list(pool.map(self._download, copies.keys(), (file["path"] for file in copies.values())))
            for path in copies:
                if path.name.endswith(DELTA_SUFFIX):
                    self._fetch_base(path)
            run = read_run(folder, detail=True, project_dir=folder, shared=self._shared)
        # Only the archive writes a supplement, and it has masked the run where its secrets were known.
        return run if SUPPLEMENT in files else masked_run(run, secrets_from_env(run, self._settings.env))

    def check(self) -> list[str]:
        if not (self._listed or self.folders()):
            return [no_runs_in(self.address)]
        files = next(iter(self._listed.values()))
        with self._store.errors(), suppress(FileNotFoundError):  # The right to list is not the right to read.
            self._store.client.head((files.get(MANIFEST) or files[RECORD])["path"])
        return []

    def _objects(self) -> Iterable["ObjectMeta"]:
        """One listing of everything is quickest, unless the folders are whole target directories."""
        client = self._store.client
        top = client.list_with_delimiter()
        inner = [name for name in top["common_prefixes"] if not name.startswith(".")]
        if len(inner) > _THREADS:
            most = _PAGE + len(top["objects"]) + len(inner) * _OBJECTS_A_FOLDER
            with despite_odd_keys():
                everything = list(islice(chain.from_iterable(client.list(chunk_size=_PAGE)), most))
                if len(everything) < most:
                    return everything
        with ThreadPoolExecutor(_THREADS) as pool:
            return chain(top["objects"], *pool.map(self._objects_in, inner))

    def _objects_in(self, folder: str) -> Iterable["ObjectMeta"]:
        with despite_odd_keys():
            return self._store.client.list_with_delimiter(folder)["objects"]
        log.warning("ignoring %s/%s: one of its keys has a path segment that is empty or a dot", self.address, folder)
        return ()

    def _fetch_base(self, delta: Path) -> None:
        path = delta.with_name(base_name_of(delta))
        if path.exists():
            return
        name, content = self._bases.get(delta.name, ("", b""))
        if name == path.name:
            path.write_bytes(content)
            return
        try:
            self._download(path, f"{BASES_FOLDER}/{path.name}")
        except ArtifactError as error:
            raise ArtifactError(f"{delta} needs {self.address}/{BASES_FOLDER}/{path.name}, which is missing") from error
        self._bases[delta.name] = path.name, path.read_bytes()

    def _download(self, path: Path, key: str) -> None:
        with self._store.errors():
            try:
                chunks = self._store.client.get(key).stream(CHUNK_BYTES)
            except FileNotFoundError:
                raise ArtifactError(f"{path} was removed while it was being read") from None
            save(path, map(bytes, chunks))


def _run_folders(objects: Iterable["ObjectMeta"]) -> dict[str, Files]:
    found: dict[str, Files] = defaultdict(dict)
    for each in objects:
        folder, _, file = each["path"].rpartition("/")
        artifact = file.removesuffix(DELTA_SUFFIX).removesuffix(".gz")
        # A folder that was copied from a local archive holds its bases itself.
        is_wanted = (
            (artifact in _ARTIFACTS or BASE_NAME.fullmatch(file)) and "/" not in folder and not folder.startswith(".")
        )
        if is_wanted and (file == artifact or artifact not in found[folder or ITSELF]):
            found[folder or ITSELF][artifact] = each
    # The wrapper uploads its record last, so one of its folders is not whole without it.
    return {
        name: files
        for name, files in found.items()
        if RECORD in files or (MANIFEST in files and not RUN_NAME.fullmatch(name))
    }


def _fingerprint(files: Files) -> str:
    return fingerprint(sorted((name, f["size"], f["e_tag"] or f["last_modified"]) for name, f in files.items()))
