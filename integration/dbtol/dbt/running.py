"""A dbt that we started for ourselves: its output, and stopping it so that it cancels its queries."""

import queue
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from dbtol.dbt.preloaded import PreloadedDbt
from dbtol.errors import DbtOlError

COLOUR = re.compile(r"\x1b\[[\d;]*m")
_SECONDS_TO_CANCEL = 15
_POLL_SECONDS = 0.2
# Stops dbt if we are killed, which closes the pipe that this reads. It ends with an error once dbt is gone.
_GUARD = """
import os, signal, sys, time
pid, seconds = map(int, sys.argv[1:])
os.read(0, 1)
os.kill(pid, signal.SIGINT)
for _ in range(seconds):
    time.sleep(1)
    os.kill(pid, 0)
os.kill(pid, signal.SIGKILL)
"""


class RunningDbt:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], preloaded: PreloadedDbt | None) -> None:
        forked = preloaded.fork(command, env) if preloaded else None
        try:
            # In a session of its own, so that it gets one SIGINT, from us. A second would end it before it cancels.
            self._process = forked or subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise DbtOlError(f"{command[0]} cannot be run: {error.strerror}") from error
        self._guard = None
        if sys.platform != "win32":
            guard = [sys.executable, "-I", "-S", "-c", _GUARD, str(self._process.pid), str(_SECONDS_TO_CANCEL)]
            quiet = subprocess.DEVNULL
            self._guard = subprocess.Popen(
                guard, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
            )
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def lines(self) -> Iterator[str]:
        """Its output, until it ends. While it is silent, an empty line comes now and then."""
        while True:
            try:
                if (line := self._lines.get(timeout=_POLL_SECONDS)) is None:
                    return
            except queue.Empty:
                line = ""
            yield line

    def finish(self) -> tuple[int, str]:
        """Its exit code, and the output that nobody has read."""
        output = "".join(self.lines())
        return self._process.wait(), output

    def stop(self) -> None:
        try:
            if self._process.poll() is None and sys.platform != "win32":
                self._process.send_signal(signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_SECONDS_TO_CANCEL)
        finally:
            self._process.kill()
            self._process.wait()
            if self._guard:
                self._guard.kill()
                self._guard.communicate()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                self._lines.put(line)
        self._lines.put(None)


def error_in(output: str) -> str:
    """The part of dbt's output that tells why it failed."""
    lines = [re.sub(r"^\d\d:\d\d:\d\d +", "", line) for line in COLOUR.sub("", output).splitlines()]
    first = next((at for at, line in enumerate(lines) if re.search(r"Error\b|\[error\]|^error:", line)), 0)
    return "\n".join(lines[first:])


@contextmanager
def stopped_by_signals() -> Iterator[None]:
    """A scheduler's SIGTERM must cancel the running queries, as Ctrl-C does."""
    numbers = [signal.SIGTERM, *([signal.SIGHUP] if hasattr(signal, "SIGHUP") else [])]
    is_main = threading.current_thread() is threading.main_thread()
    taken = [each for each in numbers if is_main and signal.getsignal(each) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
