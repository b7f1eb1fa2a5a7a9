"""Most of a start of dbt Core v1 is Python's imports. For our own commands, one process imports it, and forks for each.

A fork runs the user's own `dbt` script, with its own arguments and environment, so it behaves as a start would.
"""

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dbtol.dbt.installed_version import Installation

# Runs in dbt's Python. Each request brings the pipe for dbt's output, and one for its pid and then its exit code.
_SERVER = """
import gc, json, os, runpy, signal, socket, sys
gc.disable()
sys.path[0] = sys.argv[2]
import agate, dbt.cli.main, dbt.task.test
gc.freeze()
gc.set_threshold(100000)
gc.enable()
requests = socket.socket(fileno=int(sys.argv[1]))
while True:
    request, pipes, _, _ = socket.recv_fds(requests, 1 << 22, 2)
    if not request:
        # So that the time of its forks counts as its own.
        while True:
            try:
                os.wait()
            except ChildProcessError:
                os._exit(0)
    if not os.fork():
        break
    list(map(os.close, pipes))
requests.close()
output, status = pipes
if pid := os.fork():
    os.close(output)
    os.write(status, b"%d\\n" % pid)
    os.write(status, b"%d\\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)
os.dup2(output, 1)
os.dup2(output, 2)
list(map(os.close, pipes))
sys.argv, env = json.loads(request)
os.environ.clear()
os.environ.update(env)
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


class Forked:
    """As much of `Popen` as `RunningDbt` needs."""

    def __init__(self, pid: int, output: int, status: socket.socket) -> None:
        self.pid = pid
        self.stdout = open(output, encoding="utf-8", errors="replace")  # noqa: SIM115  Its reader closes it.
        self._status = status
        self._code: int | None = None

    def wait(self, timeout: float | None = None) -> int:
        if self._code is None:
            self._status.settimeout(timeout)
            try:
                self._code = int(self._status.recv(64) or 1)
            except (TimeoutError, BlockingIOError):
                raise subprocess.TimeoutExpired("dbt", timeout or 0) from None
            self._status.close()
        return self._code

    def poll(self) -> int | None:
        try:
            return self.wait(0)
        except subprocess.TimeoutExpired:
            return None

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


class PreloadedDbt:
    def __init__(self, python: str, script: str, env: Mapping[str, str]) -> None:
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._server = subprocess.Popen(
                [python, "-c", _SERVER, str(theirs.fileno()), str(Path(script).resolve().parent)],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    @staticmethod
    def of(dbt: Installation, env: Mapping[str, str]) -> "PreloadedDbt | None":
        """None unless it is dbt Core v1's own script, on Linux. Elsewhere, a fork of Python is not safe."""
        if sys.platform != "linux" or dbt.is_v2 or not dbt.at_least(1, 5) or dbt.is_shim:
            return None
        with open(dbt.path, "rb") as script:
            python = os.fsdecode(script.readline(1000)).removeprefix("#!").strip()
        is_python = os.path.basename(python).startswith("python") and os.path.isfile(python)
        return PreloadedDbt(python, dbt.path, env) if is_python else None

    def fork(self, command: Sequence[str], env: Mapping[str, str]) -> Forked | None:
        """None if it cannot, as when the import failed. A start of dbt will then say why."""
        output, to_output = os.pipe()
        status, to_status = socket.socketpair(type=socket.SOCK_SEQPACKET)
        try:
            with to_status:
                request = json.dumps([command, dict(env)]).encode()
                socket.send_fds(self._requests, [request], [to_output, to_status.fileno()])
            return Forked(int(status.recv(64)), output, status)
        except (OSError, ValueError):
            os.close(output)
            status.close()
            return None
        finally:
            os.close(to_output)

    def close(self) -> None:
        self._requests.close()
        with suppress(subprocess.TimeoutExpired):
            self._server.wait(1)
        self._server.kill()
        self._server.wait()
