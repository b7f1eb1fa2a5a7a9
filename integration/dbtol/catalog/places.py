"""Places that hold run folders."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from dbtol.catalog.store.documents import digest
from dbtol.errors import ArtifactError, DbtOlError
from dbtol.model import Run


class Place(Protocol):
    @property
    def address(self) -> str:
        """As it is stored and shown. It holds no secret."""

    def folders(self) -> Mapping[str, str]:
        """The name of each run folder, oldest first, with a fingerprint that changes when its files do."""

    def read(self, name: str) -> Run:
        """With detail, and free of secrets. Raises DbtOlError for a broken folder."""


def open_place(address: str) -> Place:
    if "://" in address:
        raise DbtOlError(f"{address.partition('://')[0]}:// is not a kind of place that the catalog reads")
    return Folder(Path(os.path.abspath(os.path.expanduser(address))))


class Archive:
    """The wrapper's own, whose folders are masked and never change."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.address = str(path)

    def folders(self) -> Mapping[str, str]:
        from dbtol.runfolders.archive import archived_runs

        try:
            return {run.name: "" for run in archived_runs(self._path)}
        except OSError as error:
            raise ArtifactError(f"{self._path} cannot be read: {error.strerror}") from error

    def read(self, name: str) -> Run:
        from dbtol.runfolders import read_run

        return read_run(self._path / name, detail=True)


class Folder:
    """A run folder such as target/, a folder of them, or both."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.address = str(path)

    def folders(self) -> Mapping[str, str]:
        try:
            inner = sorted(name for name in os.listdir(self._path) if not name.startswith("."))
        except OSError as error:
            raise ArtifactError(f"{self._path} cannot be read: {error.strerror}") from error
        return {name: mark for name in (*inner, ".") if (mark := _fingerprint(self._path / name))}

    def read(self, name: str) -> Run:
        from dbtol.catalog.masking import masked_run
        from dbtol.dbt.project_file import project_above
        from dbtol.runfolders import read_run
        from dbtol.runfolders.identify import identified

        folder = self._path / name
        return masked_run(identified(read_run(folder, detail=True), project_above(folder)))


def _fingerprint(folder: Path) -> str | None:
    """None unless it is a run folder."""
    from dbtol.dbt.files import CATALOG, MANIFEST, RUN_RESULTS, SOURCES, find_artifact
    from dbtol.runfolders.record import RECORD

    try:
        files = {name: find_artifact(folder, name) for name in (MANIFEST, RECORD, RUN_RESULTS, CATALOG, SOURCES)}
        stats = [(name, (stat := path.stat()).st_size, stat.st_mtime_ns) for name, path in files.items() if path]
    except OSError:
        return "unreadable"  # Reading it will say why.
    return digest(repr(stats).encode()) if files[MANIFEST] or files[RECORD] else None
