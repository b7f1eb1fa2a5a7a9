"""The project that an assistant is editing, against an environment."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from attrs import frozen

from dbtol.catalog.answer_cache import per_view
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.queries.applied_project import applied_project
from dbtol.dbt.options import Options
from dbtol.dbt.project.project_file import PROJECT_FILE, project_directory, read_project_file
from dbtol.dbt.project.source_files import settings_paths, source_folders
from dbtol.dbt.version_options import local_options
from dbtol.errors import DbtOlError, ProjectError
from dbtol.governance import reports
from dbtol.governance.formats.report import Report

_applied_project = per_view(applied_project)


@frozen
class _FileVersion:
    path: str
    modified_ns: int
    size: int


def diff_working_copy(view: EnvironmentView, project_dir: str) -> tuple[Report, list[str]]:
    """With the paths that were edited after dbt wrote the manifest, which the report therefore does not see."""
    options = Options(settings=view.database.settings).with_flags({"--project-dir": project_dir})
    folder = project_directory(options)
    if not (folder / PROJECT_FILE).is_file():
        raise ProjectError(
            f"there is no {PROJECT_FILE} in {folder}", hint="Give the project's folder as `project_dir`."
        )
    options = local_options(options)
    project = read_project_file(options)
    sources = list(_versions(settings_paths(folder)))
    for parent, paths in source_folders(folder, options.env, project.effective_variables):
        # A folder counts too, since nothing else shows that a file was deleted or renamed.
        sources += _versions([*paths, parent])
    # Beside dbt's artifacts, the diff reads governance.yml, .env and the header of each seed.
    seeds = (each for each in sources if each.path.endswith(".csv"))
    report = _report(view, folder, frozenset((*_files_in(project.target_dir), *_files_in(folder), *seeds)))
    written = report.stamp["manifest_date"]
    if not written:
        return report, []
    written_ns = datetime.fromisoformat(written).timestamp() * 1e9
    return report, [each.path.removeprefix(f"{folder}{os.sep}") for each in sources if each.modified_ns > written_ns]


@per_view
def _report(view: EnvironmentView, folder: Path, _inputs: frozenset[_FileVersion]) -> Report:
    """Kept until a run arrives or one of the input files changes."""
    report = reports.diff(_applied_project(view), folder)
    stamp = report.stamp
    if stamp["project"] != stamp["old_project"]:
        raise DbtOlError(
            f"{folder} is the dbt project {stamp['project']}, and this catalog's is {stamp['old_project']}"
        )
    return report


def _files_in(folder: Path) -> Iterator[_FileVersion]:
    return _versions(str(each) for each in folder.glob("*") if each.is_file())


def _versions(paths: Iterable[str]) -> Iterator[_FileVersion]:
    """Of those that exist."""
    for path in paths:
        with suppress(OSError):
            found = os.stat(path)
            yield _FileVersion(path, found.st_mtime_ns, found.st_size)
