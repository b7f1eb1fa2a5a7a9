"""The `.env` file, which dbt loads from 1.12 on. Variables of the shell outrank it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from dbtol.dbt.command_line import is_true
from dbtol.dbt.installed_version import Installation
from dbtol.errors import ProjectError

if TYPE_CHECKING:
    from dotenv.parser import Binding

_NAME = ".env"
# dbt Core v2 uses Rust's dotenvy, which also expands a name without braces, up to its first underscore.
_V2_REFERENCE = re.compile(r"\\(\$)|\$\{([^}]*)\}|\$([^\W_]*)")


def dotenv_above(folder: Path) -> Path | None:
    paths = (each / _NAME for each in (folder, *folder.parents))
    return next((path for path in paths if path.is_file() or path.is_fifo()), None)


def dotenv_path(dbt: Installation, shell: Mapping[str, str], folder: Path) -> Path | None:
    """The file that this dbt loads when it starts in `folder`."""
    if dbt.is_v2:
        return folder / _NAME if (folder / _NAME).is_file() else None
    if dbt.reads_settings_files and not is_true(shell.get("PYTHON_DOTENV_DISABLED", "")):
        return dotenv_above(folder)
    return None


def dbt_environment(dbt: Installation, shell: Mapping[str, str], folder: Path) -> Mapping[str, str]:
    """The variables that this dbt sees when it starts in `folder`."""
    path = dotenv_path(dbt, shell, folder)
    if path is None:
        return shell
    from dotenv.parser import parse_stream

    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            bindings = list(parse_stream(file))
    except OSError as error:
        raise ProjectError(f"{path}: {error.strerror}") from error
    return _load_v2(bindings, shell) if dbt.is_v2 else _load_v1(bindings, shell)


def _load_v1(bindings: list["Binding"], shell: Mapping[str, str]) -> dict[str, str]:
    """python-dotenv's `load_dotenv`, which itself works on os.environ alone."""
    from dotenv.variables import parse_variables

    env = dict(shell)
    for binding in bindings:
        if binding.key and binding.value is not None and binding.key not in shell:
            env[binding.key] = "".join(part.resolve(env) for part in parse_variables(binding.value))
    return env


def _load_v2(bindings: list["Binding"], shell: Mapping[str, str]) -> dict[str, str]:
    """The first of two values stands, single quotes keep a `$`, and a line that dotenvy refuses ends the file."""
    env = dict(shell)
    for binding in bindings:
        value = binding.value or ""
        written = binding.original.string.partition("=")[2].lstrip()
        has_bare_space = not written.startswith(("'", '"')) and re.search(r"(?<!\\)\s", value)
        if binding.error or has_bare_space or (binding.key and binding.value is None):
            break
        if not written.startswith("'"):
            value = _V2_REFERENCE.sub(lambda found: found[1] or env.get(found[2] or found[3], ""), value)
        if binding.key:
            env.setdefault(binding.key, value)
    return env
