"""Arguments in, one call, output out."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from dbtol.dbt.command_line import CommandLine
from dbtol.messages import log, show_messages
from dbtol.settings import Settings
from dbtol.wrapper.process.exiting import exit_now

# Words that dbt does not use, and the module of each. Loaded only when called.
OWN_COMMANDS = {
    "send-events": "dbtol.cli.send_events",
    "flush": "dbtol.cli.flush",
    "doctor": "dbtol.cli.doctor",
    "measure": "dbtol.cli.measure",
    "catalog": "dbtol.cli.catalog",
    "govern": "dbtol.cli.govern",
}
_NOT_INSTALLED = (
    "the Python environment %s lacks the module %s, as it does after `pip install --no-deps`. "
    "Run the dbt-ol of dbt's environment by its full path, or install this one with its dependencies."
)


def main(words: Sequence[str]) -> int:
    """The exit code, or minus the signal that ended dbt."""
    settings = Settings()
    show_messages(settings.log_level)
    line = CommandLine(words)
    own = next((word for word in line.positional[:1] if word in OWN_COMMANDS), None)
    # In `dbt-ol --some-flag measure build`, the word is a value of a flag of dbt's that we do not know.
    if own == "measure" and own not in (words[0], line.command):
        own = None
    # Users of openlineage-dbt also write `dbt-ol run send-events`.
    if own is None and "send-events" in words[:2] and "send-events" in line.positional:
        own = "send-events"
    if own:
        from dbtol.cli.run_command import run_command

        rest = list(words)
        rest.remove(own)
        return run_command(own, OWN_COMMANDS[own], rest, settings)
    from dbtol.measuring.after_build import run_and_measure

    return run_and_measure(line, settings)


def run() -> NoReturn:
    if sys.getfilesystemencoding() == "ascii":
        # Other letters in arguments, variables and paths would match nothing in dbt's files, secrets included.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    try:
        code = main(sys.argv[1:])
    except KeyboardInterrupt:  # before dbt was started
        code = 130
    except ModuleNotFoundError as error:
        log.debug("the import that failed", exc_info=True)
        log.error(_NOT_INSTALLED, sys.prefix, error.name)
        code = 2
    exit_now(code)
