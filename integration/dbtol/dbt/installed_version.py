"""Which dbt an executable is. Asking dbt Core v1 takes seconds, so we look at its environment first."""

import re
import subprocess
from pathlib import Path

from attrs import frozen

_VERSION_TIMEOUT_SECONDS = 60
_VERSION = r"(\d+\.\d+\.\d+[\w.+-]*)"
_PACKAGE_FOLDERS = ("lib*/python*/*-packages", "Lib/site-packages")
# Its pre-releases were `dbt-core`.
_V2_DISTRIBUTIONS = ("dbt", "dbt_oss", "dbt_core")


@frozen
class Installation:
    path: str
    # None if it would not say.
    version: str | None
    is_cloud_cli: bool = False

    def at_least(self, *numbers: int) -> bool:
        return tuple(map(int, re.findall(r"\d+", self.version or "")[:3])) >= numbers

    @property
    def is_v2(self) -> bool:
        return is_v2_version(self.version)

    @property
    def is_v2_alpha(self) -> bool:
        return re.match(r"2\.0\.0-?a", self.version or "") is not None

    @property
    def is_shim(self) -> bool:
        """A script that starts the real dbt, as pyenv's does."""
        script = Path(self.path).resolve()
        with script.open("rb") as file:
            return file.read(2) == b"#!" and _installed_version(script) is None

    @property
    def reads_settings_files(self) -> bool:
        """`.env` and vars.yml. An unknown dbt is taken for a recent one, so that the secrets there are masked."""
        return self.version is None or self.at_least(1, 12)

    @property
    def flags_without_variable(self) -> tuple[str, ...]:
        if self.version is None or self.at_least(1, 8):
            return ()
        return ("--target", "--profile") if self.at_least(1, 5) else ("--target", "--profile", "--project-dir")

    @property
    def variable_prefixes(self) -> tuple[str, ...]:
        """Strongest first."""
        if self.is_v2_alpha:
            return ("DBT_", "DBT_ENGINE_")
        return ("DBT_ENGINE_", "DBT_") if self.version is None or self.at_least(1, 11, 8) else ("DBT_",)


def is_v2_version(version: str | None) -> bool:
    """dbt Cloud's builds of v1 have versions such as 2026.3.14."""
    major = re.match(r"\d{1,3}(?=\.)", version or "")
    return major is not None and int(major[0]) >= 2


def inspect(path: str) -> Installation:
    if version := _installed_version(Path(path).resolve()):
        return Installation(path, version)
    try:
        command = [path, "--version"]
        said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_VERSION_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return Installation(path, None)
    text = (said.stdout + said.stderr).decode(errors="replace")
    found = re.search(rf"installed(?: version)?:\s+{_VERSION}", text) or re.search(rf"(?m)^dbt\S* {_VERSION}", text)
    return Installation(path, found[1] if found else None, is_cloud_cli="dbt Cloud CLI" in text)


def _installed_version(script: Path) -> str | None:
    with script.open("rb") as file:
        start = file.read(2000)
    if not re.search(rb"from dbt[\w.]* import", start) and script.suffix != ".exe":
        return None
    folders = [folder for pattern in _PACKAGE_FOLDERS for folder in script.parent.parent.glob(pattern)]
    found = {version for folder in folders for version in _versions_in(folder)}
    return found.pop() if len(found) == 1 else None


def _versions_in(packages: Path) -> list[str]:
    """v1 and v2 both install the package `dbt`, and the one that was overwritten leaves its metadata behind."""
    main = packages / "dbt/cli/main.py"
    # v2 is a script over the extension `dbt._core`. v1's command line is made with click.
    if any(packages.glob("dbt/_core*")) and not (main.is_file() and b"import click" in main.read_bytes()):
        return [each for name in _V2_DISTRIBUTIONS for each in _distributed(packages, name) if is_v2_version(each)]
    return _distributed(packages, "dbt_core")


def _distributed(packages: Path, name: str) -> list[str]:
    return [each.stem.removeprefix(f"{name}-") for each in packages.glob(f"{name}-*.dist-info")]
