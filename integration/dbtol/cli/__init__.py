"""Arguments in, one call, output out."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from dbtol.dbt.arguments import CommandLine
from dbtol.messages import show_messages
from dbtol.settings.wrapper import LOGGING

# Words that dbt does not use, and the module of each. Loaded only when called.
OWN_COMMANDS = {
    "send-events": "dbtol.cli.send_events",
    "flush": "dbtol.cli.flush",
    "doctor": "dbtol.cli.doctor",
    "catalog": "dbtol.cli.catalog",
    "govern": "dbtol.cli.govern",
}


def main(words: Sequence[str]) -> int:
    """The exit code, or minus the signal that ended dbt."""
    show_messages(LOGGING.get())
    line = CommandLine(words)
    own = next((word for word in line.positional[:1] if word in OWN_COMMANDS), None)
    # openlineage-dbt also takes `dbt-ol run send-events`.
    if own is None and "send-events" in words[:2] and "send-events" in line.positional:
        own = "send-events"
    if own:
        from dbtol.cli.dispatch import run_command

        rest = list(words)
        rest.remove(own)
        return run_command(own, OWN_COMMANDS[own], rest)
    from dbtol.cli.dbt import run_dbt

    return run_dbt(line)


def run() -> NoReturn:
    if sys.getfilesystemencoding() == "ascii":
        # Other letters in arguments, variables and paths would match nothing in dbt's files, secrets included.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    try:
        code = main(sys.argv[1:])
    except KeyboardInterrupt:  # before dbt was started
        code = 130
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()
    if code < 0:
        import signal

        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
        code = 128 - code  # As process 1 of a container, we outlive it.
    # Freeing a large project's records takes most of a second, and a sender may hang on a dead backend.
    os._exit(code if code < 2**31 else code - 2**32)  # Windows gives codes unsigned, and takes them signed.
