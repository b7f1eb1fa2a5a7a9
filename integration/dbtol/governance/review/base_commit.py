"""The project's files at another git commit."""

import os
import shutil
import subprocess
from pathlib import Path

from dbtol.dbt.project.project_file import PROJECT_FILE
from dbtol.dbt.project.source_files import package_dirs_of_run
from dbtol.dbt.queries import Connection
from dbtol.dbt.running import error_in
from dbtol.errors import DbtOlError

_PACKAGE_FILES = ("packages.yml", "dependencies.yml", "package-lock.yml")
# Set in a git hook, these would turn each command on the user's own clone.
_GIT_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_HINT = "Give --base a commit that this clone has. A shallow clone may lack it."


def resolve_commit(project_dir: Path, ref: str) -> str:
    return _git(project_dir, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}", about=ref)


def check_out(connection: Connection, commit: str, scratch: Path) -> Path:
    """Gives the project's folder there, with its packages. The user's own clone stays as it is."""
    project_dir, clone = connection.project.directory, scratch / "base"
    top, inside = (_git(project_dir, "rev-parse", each, about=commit) for each in ("--show-toplevel", "--show-prefix"))
    _git(scratch, "init", "--quiet", str(clone), about=commit)
    _git(clone, "fetch", "--quiet", "--depth=1", top, commit, about=commit)
    _git(clone, "checkout", "--quiet", "--detach", commit, about=commit)
    base = clone / inside
    if not (base / PROJECT_FILE).is_file():
        raise DbtOlError(f"the commit {commit[:12]} has no {inside}{PROJECT_FILE}")
    wanted = {name: (base / name).read_bytes() for name in _PACKAGE_FILES if (base / name).is_file()}
    if all((project_dir / name).is_file() and (project_dir / name).read_bytes() == wanted[name] for name in wanted):
        _lend_packages(connection, base, Path(top), clone)
        return base
    with connection.started(["deps"], base, scratch) as dbt:
        code, output = dbt.finish()
    if code:
        raise DbtOlError(f"dbt could not install the packages of --base: {connection.masked(error_in(output))}")
    return base


def _lend_packages(connection: Connection, base: Path, top: Path, clone: Path) -> None:
    project_dir = connection.project.directory
    for package in package_dirs_of_run(project_dir, connection.options):
        if not package.is_relative_to(project_dir) or (place := base / package.relative_to(project_dir)).exists():
            continue
        place.parent.mkdir(parents=True, exist_ok=True)
        if package.is_symlink() and package.resolve().is_relative_to(top):
            # A local package is part of the commit.
            place.symlink_to(clone / package.resolve().relative_to(top))
        elif package.is_dir():
            shutil.copytree(package, place, symlinks=True)


def _git(folder: Path, *words: str, about: str) -> str:
    env = {name: value for name, value in os.environ.items() if name not in _GIT_PLACES}
    try:
        done = subprocess.run(
            ["git", *words], cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    except OSError as error:
        raise DbtOlError(f"--base needs git, which cannot be run: {error.strerror}") from error
    if done.returncode:
        raise DbtOlError(f"git cannot check out {about}: {done.stderr.strip()}", hint=_HINT)
    return done.stdout.strip()
