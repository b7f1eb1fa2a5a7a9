"""Calls one of our functions in a Python process of its own.

A wrapped run handles signals and may become dbt, and the OpenLineage client reads and writes os.environ. In a
subprocess none of that touches the caller, whichever thread it calls from.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import frozen

from dbtol.errors import DbtOlError
from dbtol.messages import masked, show_messages
from dbtol.settings import Settings
from dbtol.wrapper.process.exiting import exit_now

# Takes the settings and a function to hand its result to, and returns an exit code.
Work = Callable[[Settings, Callable[[Any], None]], int]

# The caller's import path, since -I keeps the project's folder and PYTHONPATH from shadowing our modules.
_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import main; main(sys.argv[1])"
_CALL, _RESULT = "call.pickle", "result.pickle"
_BAD_INPUT = 2
# dbt cancels its queries in this time, and we keep what is unsent.
_STOP_SECONDS = 10


@frozen
class CompletedCall:
    exit_code: int
    # None if the work handed nothing over.
    result: Any
    stdout: str | None
    stderr: str | None


@frozen
class _Error:
    message: str
    hint: str | None


def call_in_subprocess(
    work: Work, cwd: str | os.PathLike[str] | None, env: Mapping[str, str | None] | None, *, capture_output: bool
) -> CompletedCall:
    """Raises the work's DbtOlError here. If the caller is interrupted, the subprocess is stopped first."""
    if cwd is not None and not os.path.isdir(cwd):
        raise DbtOlError(f"{os.fspath(cwd)} is not a folder")
    settings, stream = Settings(env), subprocess.PIPE if capture_output else None
    with tempfile.TemporaryDirectory(prefix="dbt-ol-") as folder:
        Path(folder, _CALL).write_bytes(pickle.dumps(work))
        command = [sys.executable, "-I", "-X", "utf8", "-c", _START, folder, *map(os.path.abspath, sys.path)]
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env=settings.env,
            stdin=subprocess.DEVNULL,
            stdout=stream,
            stderr=stream,
            encoding="utf-8",
            errors="replace",
        )
        try:
            stdout, stderr = process.communicate()
        except BaseException as interruption:
            _stop(process, was_signalled=isinstance(interruption, KeyboardInterrupt))
            raise
        path = Path(folder, _RESULT)
        result = pickle.loads(path.read_bytes()) if path.exists() else None
    if isinstance(result, _Error):
        raise DbtOlError(result.message, hint=result.hint)
    return CompletedCall(process.returncode, result, stdout, stderr)


def _stop(process: "subprocess.Popen[str]", *, was_signalled: bool) -> None:
    """Ctrl-C reaches the whole process group, so dbt is then cancelling its queries already."""
    try:
        if was_signalled:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=_STOP_SECONDS)
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_SECONDS)
    finally:
        process.kill()
        process.wait()


def main(folder: str) -> None:
    """The subprocess's side."""

    def hand_over(result: object) -> None:
        partial = Path(folder, f".{_RESULT}")
        partial.write_bytes(pickle.dumps(result))
        partial.rename(Path(folder, _RESULT))

    settings = Settings()
    show_messages(settings.log_level)
    work: Work = pickle.loads(Path(folder, _CALL).read_bytes())
    try:
        code = work(settings, hand_over)
    except DbtOlError as error:
        hand_over(_Error(masked(error.message), error.hint and masked(error.hint)))
        code = _BAD_INPUT
    exit_now(code)
