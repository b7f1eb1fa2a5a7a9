"""Run folders on this machine."""

import os
from collections.abc import Mapping
from pathlib import Path

from dbtol.dbt.artifacts.files import CATALOG, FRESHNESS, MANIFEST, RUN_RESULTS, SOURCES, find_artifact
from dbtol.dbt.artifacts.shared_manifests import SharedManifests
from dbtol.errors import ArtifactError
from dbtol.locations.base import ITSELF, fingerprint, no_runs_in
from dbtol.model import Run
from dbtol.model.project import EMPTY
from dbtol.runfolders.archive import archived_runs
from dbtol.runfolders.invocation_record import RECORD
from dbtol.runfolders.reading import read_run
from dbtol.settings import Settings


class ArchiveLocation:
    """The wrapper's own, whose folders are masked and never change."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.address = str(path)
        self._shared = SharedManifests()

    def folders(self, known: Mapping[str, str] = EMPTY) -> Mapping[str, str]:
        try:
            return {run.name: "" for run in archived_runs(self._path)}
        except OSError as error:
            raise ArtifactError(f"{self._path} cannot be read: {error.strerror}") from error

    def read(self, name: str) -> Run:
        return read_run(self._path / name, detail=True, shared=self._shared)

    def check(self) -> list[str]:
        self.folders()
        return []


class FolderLocation:
    """A run folder such as target/, a folder of them, or both."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self._settings = settings
        self._path = path
        self.address = str(path)
        self._shared = SharedManifests()

    def folders(self, known: Mapping[str, str] = EMPTY) -> Mapping[str, str]:
        try:
            inner = sorted(name for name in os.listdir(self._path) if not name.startswith("."))
        except OSError as error:
            raise ArtifactError(f"{self._path} cannot be read: {error.strerror}") from error
        return {name: mark for name in (*inner, ITSELF) if (mark := _fingerprint(self._path / name))}

    def read(self, name: str) -> Run:
        from dbtol.dbt.project.project_file import project_above
        from dbtol.runfolders.target_and_namespace import identified
        from dbtol.secrets.replay import masked_run

        folder = self._path / name
        run = read_run(folder, detail=True, shared=self._shared)
        return masked_run(*identified(run, project_above(folder), self._settings))

    def check(self) -> list[str]:
        return [] if self.folders() else [no_runs_in(self.address)]


def _fingerprint(folder: Path) -> str | None:
    """None unless it is a run folder."""
    try:
        names = (MANIFEST, RECORD, RUN_RESULTS, CATALOG, SOURCES, FRESHNESS)
        files = {name: find_artifact(folder, name) for name in names}
        stats = [(name, (stat := path.stat()).st_size, stat.st_mtime_ns) for name, path in files.items() if path]
    except OSError:
        return "unreadable"  # Reading it will say why.
    return fingerprint(stats) if files[MANIFEST] or files[RECORD] else None
