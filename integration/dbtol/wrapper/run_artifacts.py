"""The artifacts that dbt left, if they are this run's: the folder may hold an older run's, or a parallel one's."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from dbtol.dbt.artifacts.files import (
    CATALOG,
    MANIFEST,
    RUN_RESULTS,
    SOURCES,
    AnyArtifact,
    Metadata,
    decode_as_standard,
    read,
    read_bytes,
)
from dbtol.dbt.artifacts.run_results import RunResults, read_results, redact_artifact
from dbtol.dbt.artifacts.whole_project import SUPPLEMENT, supplement_of
from dbtol.errors import ArtifactError
from dbtol.messages import log
from dbtol.model import Invocation, Project
from dbtol.secrets import Secrets
from dbtol.secrets.errors import ErrorMasker
from dbtol.warehouses import Warehouse
from dbtol.wrapper.log.capture import MARK

# File times are coarser than the clock, and a network drive has a clock of its own.
_CLOCK_SLACK_SECONDS = 60


class RunArtifacts:
    def __init__(
        self,
        folder: Path,
        command: str,
        started_at: datetime,
        mark: str | None,
        invocation_id: str | None,
        errors: ErrorMasker,
    ):
        self._errors = errors
        self._folder = folder
        self._command = command
        self._started_at = started_at
        self._mark = mark
        # Where dbt's log did not tell it, the first artifact that is ours does.
        self.invocation_id = invocation_id

    def results(self, warehouse: Warehouse) -> RunResults | None:
        if self._command == "freshness":
            with suppress(ArtifactError):
                self._claim(read(self._folder / SOURCES, AnyArtifact).metadata)
            return None
        if self._command == "generate":  # With --no-compile, it writes nothing else.
            with suppress(ArtifactError):
                self._claim(read(self._folder / CATALOG, AnyArtifact).metadata)
        if not self._may_be_new(RUN_RESULTS):
            return None
        try:
            results = read_results(self._folder / RUN_RESULTS, warehouse, self._errors)
        except ArtifactError as error:
            log.warning("%s", error)
            return None
        known = self.invocation_id or self._mark
        return results if (known or results.command == self._command) and self._claim(results.metadata) else None

    def to_archive(self, invocation: Invocation, project: Project | None, secrets: Secrets) -> dict[str, bytes]:
        """This run's artifacts and any catalog.json, free of secrets."""
        kept = {}
        for name in (MANIFEST, RUN_RESULTS, SOURCES, CATALOG):
            with suppress(ArtifactError):
                if name == CATALOG or self._may_be_new(name):
                    path = self._folder / name
                    artifact, content = decode_as_standard(read_bytes(path), AnyArtifact, path)
                    if (name == CATALOG and MANIFEST in kept) or artifact.metadata.invocation_id == self.invocation_id:
                        kept[name] = redact_artifact(content, path, secrets, self._errors)
        if project and MANIFEST in kept:
            kept[SUPPLEMENT] = secrets.artifact(msgspec.json.encode(supplement_of(project, self._folder, invocation)))
        return kept

    def _may_be_new(self, name: str) -> bool:
        with suppress(OSError):
            return (self._folder / name).stat().st_mtime >= self._started_at.timestamp() - _CLOCK_SLACK_SECONDS
        return False

    def _claim(self, metadata: Metadata) -> bool:
        if self.invocation_id:
            return metadata.invocation_id == self.invocation_id
        began_in_time = (metadata.invocation_started_at or metadata.generated_at) >= self._started_at
        if (metadata.env or {}).get(MARK) != self._mark or not began_in_time:
            return False
        self.invocation_id = metadata.invocation_id
        return True
