"""The one walk of a project's files, and the folders of its packages."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from dbtol.dbt.options import Options
from dbtol.dbt.project.jinja import Renderer
from dbtol.dbt.project.project_file import PROJECT_FILE, VARS_FILE, read_yaml
from dbtol.errors import ProjectError
from dbtol.model.project import EMPTY

DEFAULT_FOLDERS = {
    "model-paths": "models",
    "macro-paths": "macros",
    "seed-paths": "seeds",
    "snapshot-paths": "snapshots",
    "test-paths": "tests",
    "analysis-paths": "analyses",
    "function-paths": "functions",
}
# Of the files whose Jinja dbt renders.
CODE_SUFFIXES = (".sql", ".yml", ".yaml", ".py", ".jinja", ".j2", ".jinja2")


def source_folders(
    project_dir: Path, env: Mapping[str, str], variables: Mapping[str, Any] = EMPTY
) -> Iterator[tuple[str, list[str]]]:
    """Each folder of models, seeds and so on, with the paths of its files. A package is a project of its own.

    dbt_project.yml may name a folder with `env_var()` or `var()`. Paths are text: pathlib is slow for ten thousand.
    """
    for top in named_folders(project_dir, DEFAULT_FOLDERS, Renderer(variables, env)):
        for folder, subfolders, names in os.walk(top, followlinks=True):
            # A link to a folder above it would have no end.
            subfolders[:] = [each for each in subfolders if not _leads_back(os.path.join(folder, each))]
            yield folder, [os.path.join(folder, name) for name in names]


def settings_paths(project_dir: Path) -> list[str]:
    """They may not exist."""
    return [os.path.join(project_dir, name) for name in (PROJECT_FILE, VARS_FILE)]


def source_paths(
    project_dir: Path, env: Mapping[str, str], suffixes: tuple[str, ...], variables: Mapping[str, Any] = EMPTY
) -> Iterator[str]:
    yield from settings_paths(project_dir)
    for _, paths in source_folders(project_dir, env, variables):
        # dbt Core v2 also reads `orders.SQL`.
        yield from (path for path in paths if path.lower().endswith(suffixes))


def source_texts(project_dir: Path, env: Mapping[str, str], variables: Mapping[str, Any] = EMPTY) -> Iterator[str]:
    for path in source_paths(project_dir, env, CODE_SUFFIXES, variables):
        with suppress(OSError):
            yield source_text(path)


def package_texts(project_dir: Path, options: Options) -> Iterator[str]:
    for folder in package_dirs_of_run(project_dir, options):
        yield from source_texts(folder, options.env)


def code_and_file_names(project_dir: Path, options: Options, variables: Mapping[str, Any] = EMPTY) -> Iterator[str]:
    """With its packages. A model or a seed is named after its file."""
    yield from source_texts(project_dir, options.env, variables)
    yield from package_texts(project_dir, options)
    for _, paths in source_folders(project_dir, options.env, variables):
        yield from map(os.path.basename, paths)


def source_text(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return file.read().decode(errors="replace")


def package_dirs_of_run(project_dir: Path, options: Options) -> list[Path]:
    """With those under --packages-install-path, which dbt Core v2 has."""
    found = package_dirs(project_dir, options.env)
    if given := options.text("--packages-install-path"):
        with suppress(OSError):
            found += (project_dir / given).iterdir()
    return found


def package_dirs(project_dir: Path, env: Mapping[str, str]) -> list[Path]:
    with suppress(OSError):
        (folder,) = named_folders(project_dir, {"packages-install-path": "dbt_packages"}, Renderer({}, env))
        return list(folder.iterdir())
    return []


def _leads_back(path: str) -> bool:
    return os.path.islink(path) and any(os.path.samefile(path, above) for above in Path(path).parents)


def named_folders(project_dir: Path, defaults: Mapping[str, str], renderer: Renderer) -> list[Path]:
    chosen: dict[str, object] = dict(defaults)
    with suppress(ProjectError):  # dbt reports a broken project file.
        settings = renderer.render(read_yaml(project_dir / PROJECT_FILE))
        for key in defaults:
            with suppress(ProjectError):
                chosen[key] = settings.get(key) or chosen[key]
    names = (name for each in chosen.values() for name in (each if isinstance(each, list) else [each]))
    return sorted({project_dir / str(name) for name in names})
