"""Ends our process as dbt's ended."""

import os
import sys
from contextlib import suppress
from typing import NoReturn


def exit_now(code: int) -> NoReturn:
    """A negative code is minus the signal that ended dbt."""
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
