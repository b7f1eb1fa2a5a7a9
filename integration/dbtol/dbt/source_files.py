"""The files whose Jinja dbt renders: those of the project, and those of its packages."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from dbtol.dbt.jinja import Renderer
from dbtol.dbt.project_file import PROJECT_FILE, VARS_FILE, read_yaml
from dbtol.errors import ProjectError

_DEFAULT_FOLDERS = {
    "model-paths": "models",
    "macro-paths": "macros",
    "seed-paths": "seeds",
    "snapshot-paths": "snapshots",
    "test-paths": "tests",
    "analysis-paths": "analyses",
    "function-paths": "functions",
}
_SUFFIXES = (".sql", ".yml", ".yaml", ".py", ".jinja", ".j2", ".jinja2")


def source_texts(project_dir: Path, env: Mapping[str, str]) -> Iterator[str]:
    """Without its packages."""
    for path in _source_paths(project_dir, env):
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            yield file.read().decode(errors="replace")


def package_dirs(project_dir: Path, env: Mapping[str, str]) -> list[Path]:
    with suppress(OSError):
        (folder,) = _folders(project_dir, {"packages-install-path": "dbt_packages"}, env)
        return list(folder.iterdir())
    return []


def _source_paths(project_dir: Path, env: Mapping[str, str]) -> Iterator[str]:
    yield from (os.path.join(project_dir, name) for name in (PROJECT_FILE, VARS_FILE))
    for top in _folders(project_dir, _DEFAULT_FOLDERS, env):
        for folder, _, names in os.walk(top):
            yield from (f"{folder}/{name}" for name in names if name.endswith(_SUFFIXES))


def _folders(project_dir: Path, defaults: Mapping[str, str], env: Mapping[str, str]) -> set[Path]:
    chosen: dict[str, object] = dict(defaults)
    with suppress(ProjectError):  # dbt reports a broken project file.
        settings = Renderer({}, env).render(read_yaml(project_dir / PROJECT_FILE))
        for key in defaults:
            with suppress(ProjectError):
                chosen[key] = settings.get(key) or chosen[key]
    names = (name for each in chosen.values() for name in (each if isinstance(each, list) else [each]))
    return {project_dir / str(name) for name in names}
