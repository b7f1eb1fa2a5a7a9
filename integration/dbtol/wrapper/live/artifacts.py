"""The artifacts that dbt left, if they are this run's: the folder may hold an older run's, or a parallel one's."""

from collections.abc import Collection
from contextlib import suppress

import msgspec

from dbtol.dbt.artifacts.files import (
    CATALOG,
    FRESHNESS,
    MANIFEST,
    RUN_RESULTS,
    SOURCES,
    AnyArtifact,
    Metadata,
    decode_as_standard,
    read,
    read_bytes,
)
from dbtol.dbt.artifacts.latest_version_pointers import with_optional_pointers
from dbtol.dbt.artifacts.manifest import read_compiled_sql, read_manifest
from dbtol.dbt.artifacts.run_results import RunResults, read_results, redact_artifact
from dbtol.dbt.artifacts.whole_project import SUPPLEMENT, supplement_of, with_side_files
from dbtol.errors import ArtifactError
from dbtol.messages import log
from dbtol.model import Invocation, Project
from dbtol.secrets.errors import ErrorMasker
from dbtol.warehouses import warehouse_for
from dbtol.wrapper.log.capture import MARK
from dbtol.wrapper.run_plan import RunPlan

# File times are coarser than the clock, and a network drive has a clock of its own.
_CLOCK_SLACK_SECONDS = 60


def read_run_project(plan: RunPlan, parsed: Project | None = None) -> Project:
    """With what lies beside the manifest. `parsed` is our own parse's, in place of the target folder's."""
    project = plan.project
    parsed = parsed or read_manifest(project.target_dir / MANIFEST)
    whole = with_side_files(parsed, project.target_dir, project.directory, plan.state_dir)
    return with_optional_pointers(whole, enabled=plan.pointers_by_default)


class RunArtifacts:
    def __init__(self, plan: RunPlan, invocation: Invocation, mark: str | None, errors: ErrorMasker) -> None:
        self._plan = plan
        self._folder = plan.project.target_dir
        self._started_at = invocation.started_at
        self._warehouse = warehouse_for(invocation.location.adapter if invocation.location else "")
        self._mark = mark
        self._errors = errors
        # Where dbt's log did not tell it, the first artifact that is ours does.
        self.invocation_id = invocation.invocation_id

    @property
    def has_manifest(self) -> bool:
        """It may still be another run's."""
        return self.invocation_id is not None and (self._folder / MANIFEST).exists()

    def project(self, *, may_be_broken: bool) -> Project | None:
        try:
            project = read_run_project(self._plan)
        except ArtifactError:  # dbt was stopped while it wrote the file, or a parallel run is writing it.
            if may_be_broken:
                return None
            raise
        return project if project.invocation_id == self.invocation_id else None

    def compiled_sql(self, unique_ids: Collection[str]) -> dict[str, str]:
        return read_compiled_sql(self._folder / MANIFEST, unique_ids, self.invocation_id) if unique_ids else {}

    def results(self) -> RunResults | None:
        if self._plan.command == "freshness":
            for name in (FRESHNESS, SOURCES):
                with suppress(ArtifactError):
                    self._claim(read(self._folder / name, AnyArtifact).metadata)
            return None
        if self._plan.command == "run-operation":
            # Its results hold the macro's arguments. If it fails, dbt Core v2 blames every model in them.
            with suppress(ArtifactError):
                self._claim(read(self._folder / MANIFEST, AnyArtifact).metadata)
            return None
        if self._plan.command == "generate":  # With --no-compile, it writes nothing else.
            with suppress(ArtifactError):
                self._claim(read(self._folder / CATALOG, AnyArtifact).metadata)
        if not self._may_be_new(RUN_RESULTS):
            return None
        try:
            results = read_results(self._folder / RUN_RESULTS, self._warehouse, self._errors)
        except ArtifactError as error:
            log.warning("%s", error)
            return None
        known = self.invocation_id or self._mark
        return results if (known or results.command == self._plan.command) and self._claim(results.metadata) else None

    def to_archive(self, invocation: Invocation, project: Project | None) -> dict[str, bytes]:
        """This run's artifacts and any catalog.json, free of secrets."""
        kept, secrets = {}, self._plan.profile.secrets
        is_macro = self._plan.command == "run-operation"
        for name in (MANIFEST,) if is_macro else (MANIFEST, RUN_RESULTS, SOURCES, FRESHNESS, CATALOG):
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
