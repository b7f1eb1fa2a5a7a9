"""The files whose Jinja dbt renders: those of the project, and those of its packages."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from dbtol.dbt.options import Options
from dbtol.dbt.project.jinja import Renderer
from dbtol.dbt.project.project_file import PROJECT_FILE, VARS_FILE, read_yaml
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
DATA_SUFFIXES = (".csv", ".json", ".parquet")
_PARSED = (*_SUFFIXES, *DATA_SUFFIXES, ".md", ".js")
_VAR_CALL = re.compile(r"\bvar\s*\(")


def source_texts(project_dir: Path, env: Mapping[str, str]) -> Iterator[str]:
    """Without its packages."""
    for path in source_paths(project_dir, env, _SUFFIXES):
        with suppress(OSError):
            yield source_text(path)


def source_text(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return file.read().decode(errors="replace")


def parsed_files(project_dir: Path, options: Options) -> tuple[list[str], list[str]]:
    """The files that may bear on a parse, of the project and its packages: those with macros alone, and the others."""
    macros: set[str] = set()
    others: set[str] = set()
    env = options.env
    for root in (project_dir, *filter(Path.is_dir, package_dirs_of_run(project_dir, options))):
        _refuse_folders_named_by_vars(root)
        others.update(str(path) for path in root.iterdir() if path.name.endswith((".yml", ".yaml", ".dbtignore")))
        defaults = _DEFAULT_FOLDERS | {"docs-paths": "models"}
        for path in _files_in(_folders(root, {"macro-paths": defaults.pop("macro-paths")}, env), _PARSED):
            # A YAML file there may define sources, like any other.
            (others if path.lower().endswith((".yml", ".yaml")) else macros).add(path)
        others.update(_files_in(_folders(root, defaults, env), _PARSED))
    return sorted(macros), sorted(others)


def _refuse_folders_named_by_vars(root: Path) -> None:
    path = root / PROJECT_FILE
    for key, value in read_yaml(path).items() if path.exists() else ():
        if str(key).endswith(("-paths", "-install-path")) and _VAR_CALL.search(str(value)):
            raise ProjectError(f"{path}: `{key}` depends on a var")


def package_dirs_of_run(project_dir: Path, options: Options) -> list[Path]:
    """With those under --packages-install-path, which dbt Core v2 has."""
    found = package_dirs(project_dir, options.env)
    if given := options.text("--packages-install-path"):
        with suppress(OSError):
            found += (project_dir / given).iterdir()
    return found


def package_dirs(project_dir: Path, env: Mapping[str, str]) -> list[Path]:
    with suppress(OSError):
        (folder,) = _folders(project_dir, {"packages-install-path": "dbt_packages"}, env)
        return list(folder.iterdir())
    return []


def source_paths(project_dir: Path, env: Mapping[str, str], suffixes: tuple[str, ...]) -> Iterator[str]:
    yield from (os.path.join(project_dir, name) for name in (PROJECT_FILE, VARS_FILE))
    yield from _files_in(_folders(project_dir, _DEFAULT_FOLDERS, env), suffixes)


def _files_in(folders: Iterable[Path], suffixes: tuple[str, ...]) -> Iterator[str]:
    for top in folders:
        for folder, subfolders, names in os.walk(top, followlinks=True):
            # A link to a folder above it would have no end.
            subfolders[:] = [each for each in subfolders if not _leads_back(f"{folder}/{each}")]
            # dbt Core v2 also reads `orders.SQL`.
            yield from (f"{folder}/{name}" for name in names if name.lower().endswith(suffixes))


def _leads_back(path: str) -> bool:
    return os.path.islink(path) and any(os.path.samefile(path, above) for above in Path(path).parents)


def _folders(project_dir: Path, defaults: Mapping[str, str], env: Mapping[str, str]) -> set[Path]:
    chosen: dict[str, object] = dict(defaults)
    with suppress(ProjectError):  # dbt reports a broken project file.
        settings = Renderer({}, env).render(read_yaml(project_dir / PROJECT_FILE))
        for key in defaults:
            with suppress(ProjectError):
                chosen[key] = settings.get(key) or chosen[key]
    names = (name for each in chosen.values() for name in (each if isinstance(each, list) else [each]))
    return {project_dir / str(name) for name in names}
