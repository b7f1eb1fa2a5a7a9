"""Finds the artifacts that a governance command is to read."""

from contextlib import suppress
from pathlib import Path

from attrs import frozen
from msgspec.structs import replace

from dbtol.dbt.artifacts.files import MANIFEST, find_artifact
from dbtol.dbt.artifacts.whole_project import read_project
from dbtol.dbt.options import Options
from dbtol.dbt.project.git_commit import current_commit
from dbtol.dbt.project.project_file import PROJECT_FILE, project_above, read_project_file
from dbtol.dbt.version_options import local_options
from dbtol.errors import ArtifactError, NotParsedError, ProjectError
from dbtol.governance.formats.report import Provenance
from dbtol.model import Project
from dbtol.runfolders.invocation_record import read_record
from dbtol.runfolders.variable_digests import read_variable_digests
from dbtol.settings import Settings


@frozen
class Artifacts:
    project: Project
    # Holds the manifest.
    folder: Path
    project_dir: Path | None
    # Whether `folder` is the project's target directory, and so of the code that is checked out.
    is_target: bool

    def stamp(self) -> Provenance:
        project, record = self.project, read_record(self.folder)
        commit = record.commit if record and record.invocation_id == project.invocation_id else None
        if commit is None and self.project_dir and self.is_target:
            commit = current_commit(self.project_dir)
        return Provenance(project.name, commit, project.invocation_id, project.generated_at)


def read_artifacts(
    settings: Settings, path: Path | None, project_dir: Path | None = None, target_path: str | None = None
) -> Artifacts:
    """`path` is a manifest, its folder or a project. Without it, look where dbt writes."""
    if path and (path / PROJECT_FILE).is_file() and not find_artifact(path, MANIFEST):
        path, project_dir = None, path
    if path and not path.exists():
        raise ArtifactError(f"{path} does not exist")
    project_dir = project_dir or (path and project_above(path.resolve()))
    flags = {"--project-dir": project_dir, "--target-path": target_path}
    options = local_options(Options(settings=settings).with_flags(flags))
    given = options.text("--project-dir")
    project_dir = Path(given).expanduser().resolve() if given else project_above(Path.cwd())
    target_dir = None
    if path is None:
        if project_dir is None:
            raise ProjectError(
                f"there is no {PROJECT_FILE} in this folder or any above it", hint="Give --project-dir or --manifest."
            )
        path = target_dir = read_project_file(options).target_dir
        if not find_artifact(path, MANIFEST):
            raise NotParsedError(f"there is no {MANIFEST} in {path}", hint="Run `dbt parse` first.")
    else:
        with suppress(ProjectError):  # A manifest is enough.
            target_dir = read_project_file(options).target_dir
    folder = (path.parent if path.is_file() else path).resolve()
    is_target = target_dir is not None and target_dir.resolve() == folder
    project = read_project(path, detail=True, project_dir=project_dir if is_target else None)
    project = replace(project, variables=read_variable_digests(folder, project.invocation_id))
    return Artifacts(project, folder, project_dir, is_target)
