"""Points dbt Core v1's file log at us, and works out what the user wanted of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from attrs import frozen

from dbtol.dbt.options import Options

# These outrank the environment, so they come off the command line.
TAKEN_FLAGS = ("--log-path", "--log-format-file", "--log-level-file", "--log-file-max-bytes")
LEVELS = ("debug", "test", "info", "warn", "error", "none")
_FORMATS = ("text", "debug", "json", "default")


@frozen
class LogOptions:
    folder: Path
    format: str
    level: str
    colours: bool
    max_bytes: int


def read_log_options(options: Options, flags: Mapping[str, Any], default_folder: Path) -> LogOptions | None:
    """None if dbt may refuse these options, which it must then see. `flags` are from the project file."""

    def text(name: str, default: str) -> str:
        # An option of the file copies the console's when only that is given.
        given = (options.text(f"--{each}") or flags.get(each.replace("-", "_")) for each in (f"{name}-file", name))
        return str(next(filter(None, given), default)).lower()

    def switch(name: str) -> bool | None:
        given = options.switch(f"--{name}")
        return flags.get(name.replace("-", "_")) if given is None else given

    format_, level = text("log-format", "debug"), text("log-level", "debug")
    max_bytes = options.text("--log-file-max-bytes") or str(10 * 2**20)
    once = all(len(options.line.values(flag)) == options.line.has(flag) for flag in TAKEN_FLAGS)
    if not once or format_ not in _FORMATS or level not in LEVELS or level == "test" or not max_bytes.isdigit():
        return None
    folder = options.text("--log-path")
    colours = next((given for given in (switch("use-colors-file"), switch("use-colors")) if given is not None), True)
    level = "debug" if switch("debug") and level != "none" else level
    return LogOptions(Path(folder).absolute() if folder else default_folder, format_, level, colours, int(max_bytes))


def log_variables(folder: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Variables rather than flags: a version ignores those that it does not know."""
    # Nodes start and end at debug level, and rotation would lose lines.
    ours = {"LOG_PATH": str(folder), "LOG_FORMAT_FILE": "json", "LOG_LEVEL_FILE": "debug", "LOG_FILE_MAX_BYTES": "0"}
    stronger = {f"DBT_ENGINE_{name}": value for name, value in ours.items() if f"DBT_ENGINE_{name}" in environment}
    return {f"DBT_{name}": value for name, value in ours.items()} | stronger
