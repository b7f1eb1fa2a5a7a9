"""Runs any command line of dbt's: wrapped if it builds or describes something, and otherwise as plain dbt."""

from contextlib import suppress
from typing import TYPE_CHECKING

from dbtol import __version__
from dbtol.dbt.command_line import OUR_FLAGS, CommandLine
from dbtol.dbt.executable import DbtNotFoundError, exec_dbt, find_dbt
from dbtol.messages import log
from dbtol.settings import Settings

if TYPE_CHECKING:
    from dbtol.wrapper.wrapped_run import OnResult

_SEND_EVENTS = ("run", "build", "test", "seed", "snapshot", "retry")
_ARCHIVED_ONLY = ("clone", "freshness", "generate", "run-operation")
_NOT_FOUND, _NOT_RUNNABLE = 127, 126

_HELP = """
dbt-ol runs dbt, and sends OpenLineage events for run, build, test, seed, snapshot and retry.

Commands that dbt-ol adds (each takes --help):
  send-events  Send the events of a finished run from its artifacts, without running dbt
  flush        Send the events that earlier runs could not deliver
  doctor       Check that dbt, the project and the OpenLineage backend are set up correctly
  measure      Read each table's real columns, counts and values from the warehouse
  catalog      Explore what was built: lineage, health, runs, performance and cost
  govern       Check a project: rules for CI, personal data, unused tables, what a change breaks

Flags that dbt-ol adds:
  --openlineage-dbt-job-name NAME  Set the name of the job that stands for the whole dbt command
  --consume-structured-logs        Name each node's job by its unique id, not by its table
  --ol-measure                     After the build, measure the tables that it made, and their sources
  --ol-skip-parse                  On dbt Core v2, skip the background `dbt parse` (START events lose their inputs)"""
_HELP_WITHOUT_DBT = "No dbt was found, so dbt's own commands are not listed."


def run_dbt(line: CommandLine, settings: Settings, on_result: "OnResult" = lambda result: None) -> int:
    """The exit code, or minus the signal that ended dbt. A command that is not wrapped replaces our process."""
    words = line.without(OUR_FLAGS)
    addition = None if settings.disabled else _addition(line, words)
    try:
        path = find_dbt(settings)
        if addition:
            import subprocess

            code = subprocess.call([path, *words])
            _print(addition)
            return code
        if not settings.disabled and (line.command in _SEND_EVENTS or _is_archived(line, settings)):
            from dbtol.wrapper.wrapped_run import run_wrapped

            return run_wrapped(path, line, settings, on_result, sends_events=line.command in _SEND_EVENTS)
        if not settings.disabled and line.command == "compile" and not line.has("--help"):
            from dbtol.wrapper.wrapped_run import run_compile

            return run_compile(path, line, settings)
        return exec_dbt(path, words)
    except DbtNotFoundError as error:
        if addition == _HELP:
            _print(f"{_HELP.strip()}\n\n{_HELP_WITHOUT_DBT}")
            return 0
        if addition:  # A script asks for the version to learn whether dbt is there, so that still fails.
            _print(addition)
        log.error("%s", error)
        return _NOT_FOUND
    except OSError as error:
        log.error("cannot start dbt: %s", error)
        return _NOT_RUNNABLE


def _print(text: str) -> None:
    with suppress(BrokenPipeError):  # The reader, such as `head`, has seen enough.
        print(text, flush=True)


def _addition(line: CommandLine, words: list[str]) -> str | None:
    """What we print after dbt's own help or version."""
    if line.has("--version", "-V") or (line.has("-v") and line.command is None):
        return f"dbt-ol {__version__}"
    if not words or (line.has("--help") and line.command in (None, *_SEND_EVENTS)):
        return _HELP
    return None


def _is_archived(line: CommandLine, settings: Settings) -> bool:
    wanted = line.task in _ARCHIVED_ONLY
    # The memory learns from `docs generate`, with or without an archive.
    return wanted and not line.has("--help") and (line.command == "docs" or not settings.archive_is_off)
