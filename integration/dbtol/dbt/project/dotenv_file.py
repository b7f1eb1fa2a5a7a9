"""The `.env` file, which dbt loads from 1.12 on. Variables of the shell outrank it."""

import io
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from dbtol.dbt.command_line import is_true
from dbtol.dbt.installed_version import Installation
from dbtol.errors import ProjectError
from dbtol.secrets.origins import is_credential_name

_NAME = ".env"
# dbt Core v2 uses Rust's dotenvy 0.15. An entry ends at a line break outside quotes. Blanks go in pairs there, so
# after an even number of them a `#` does not hide a quote.
_V2_ENTRY = re.compile(
    r"""(?sx) [^\S\n]*\#[^\n]* |
    (?P<entry>(?: [^\s\\'"] | \r | \\. | "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' | [^\S\r\n]{2} | [^\S\r\n](?!\#|\Z) )*)
    (?:[^\S\r\n]\#[^\n]*)?"""
)
_V2_NAME = re.compile(r"(?:export\s+)?([A-Za-z_][A-Za-z0-9_.]*)\s*=\s*(?:#.*)?", re.DOTALL)
# A name without braces ends at an underscore, and what ends it is plain text, even a quote.
_V2_PART = re.compile(
    r"""\\(?P<escaped>[\\'"$ n]) | \$\{(?P<braced>[^}]*)\} | \$(?!\{)(?P<bare>[^\W_]*)(?P<after>[^$]?)
    | (?P<plain>[^\\$])""",
    re.VERBOSE,
)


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
    try:
        text = path.read_bytes().decode(errors="replace")
    except OSError as error:
        raise ProjectError(f"{path}: {error.strerror}") from error
    return _load_v2(text.removeprefix("\ufeff"), shell) if dbt.is_v2 else _load_v1(text, shell)


def _load_v1(text: str, shell: Mapping[str, str]) -> dict[str, str]:
    """python-dotenv's `load_dotenv`, which itself works on os.environ alone."""
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    env = dict(shell)
    for binding in parse_stream(io.StringIO(text, newline=None)):
        if binding.key and binding.value is not None and binding.key not in shell:
            env[binding.key] = "".join(part.resolve(env) for part in parse_variables(binding.value))
    return env


def _load_v2(text: str, shell: Mapping[str, str]) -> dict[str, str]:
    """The first of two values stands, and dbt stops at an entry that it refuses. A credential counts wherever it is."""
    env = dict(shell)
    for name, value in _v2_variables(text, env):
        env.setdefault(name, value)
    # If a version of dbt reads more than we think, that must not leave a secret unmasked.
    for line in re.finditer(r"(?m)^.*=", text):
        for name, value in islice(_v2_variables(text, env, line.start()), 1):
            if is_credential_name(name, env):
                env.setdefault(name, value)
    return env


def _v2_variables(text: str, env: Mapping[str, str], position: int = 0) -> Iterator[tuple[str, str]]:
    while position < len(text) and (found := _V2_ENTRY.match(text, position)):
        position = found.end() + 1
        if text[found.end() : position] not in ("\n", "") or "\ufffd" in found[0]:
            return
        if entry := (found["entry"] or "").strip():
            named = _V2_NAME.match(entry)
            if named is None or (value := _v2_value(entry[named.end() :], env)) is None:
                return
            yield named[1], value


def _v2_value(written: str, env: Mapping[str, str]) -> str | None:
    """None if dbt refuses it. As in a shell, quoted and bare parts may follow one another."""
    parts: list[str] = []
    position, in_quotes = 0, False
    while position < len(written):
        character = written[position]
        if character == '"':
            position, in_quotes = position + 1, not in_quotes
        elif character == "'" and not in_quotes:
            if (end := written.find("'", position + 1)) < 0:
                return None
            parts.append(written[position + 1 : end])
            position = end + 1
        elif character in " \t" and not in_quotes:
            return "".join(parts) if written[position:].lstrip(" \t").startswith("#") else None
        elif part := _V2_PART.match(written, position):
            variable = env.get(part["braced"] or part["bare"] or "", "")
            escaped = "\n" if part["escaped"] == "n" else part["escaped"]
            parts.append(escaped or part["plain"] or variable + (part["after"] or ""))
            position = part.end()
        else:
            return None
    return None if in_quotes else "".join(parts)
