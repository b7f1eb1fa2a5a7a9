"""Runs dbt as our child, and passes signals on so that dbt meets them as it would alone."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from types import FrameType
from typing import Any

_POSIX = sys.platform != "win32"
# dbt stays in our process group, where the terminal and a scheduler's kill reach it. So a SIGINT sent to the group
# must not be passed on, and one sent to us alone must. The witness, a third process of the group, dies only of the
# first kind. It also removes our temporary folder if we are killed.
_WITNESS = """
import _signal, os, sys
_signal.signal(2, 0)
os.read(0, 1)
import shutil
shutil.rmtree(sys.argv[1], True)
"""
_WITNESS_SECONDS = 0.5


class Supervisor:
    def __init__(self, temporary: Path | None) -> None:
        self.stopped_at: datetime | None = None
        self.stopped_by = 0
        # Whether Ctrl-C came when there was no dbt left to take it.
        self.impatient = False
        self._temporary = temporary
        self._child: subprocess.Popen[bytes] | None = None
        self._ended = threading.Event()
        self._interrupts = 0
        self._witness: subprocess.Popen[bytes] | None = None
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> "Supervisor":
        numbers = [signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP, signal.SIGQUIT] if _POSIX else [])]
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) is not signal.SIG_IGN:  # nohup and `&` ignore some, and so must dbt.
                self._handlers[number] = signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *_: object) -> None:
        self._remove_temporary()
        if self._witness:
            self._witness.kill()
            self._witness.communicate()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def start(self, command: Sequence[str], environment: Mapping[str, str], **streams: Any) -> None:
        self._ended = ended = threading.Event()
        self._child = child = subprocess.Popen(command, env=environment, close_fds=False, **streams)
        if self.stopped_by:  # It came while dbt was being started.
            child.send_signal(self.stopped_by)
        with suppress(OSError):
            self._witness = self._witness or self._start_witness()

        def watch() -> None:
            child.wait()
            ended.set()

        threading.Thread(target=watch, daemon=True).start()

    def wait(self, seconds: float | None = None) -> int | None:
        """dbt's exit code, or minus the signal that ended it. None if it is still running."""
        assert self._child is not None
        return self._child.returncode if self._ended.wait(seconds) else None

    def kill_tree(self) -> None:
        import psutil

        if self._child and self._child.returncode is None:
            with suppress(psutil.Error):
                root = psutil.Process(self._child.pid)
                for process in [root, *root.children(recursive=True)]:
                    with suppress(psutil.Error):
                        process.kill()

    def _start_witness(self) -> subprocess.Popen[bytes] | None:
        command = [sys.executable, "-I", "-S", "-c", _WITNESS, str(self._temporary or "")]
        quiet = subprocess.DEVNULL
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet) if _POSIX else None

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        self._interrupts += number == signal.SIGINT
        if self._interrupts > 1:
            self.kill_tree()
            self._remove_temporary()
            os._exit(128 + signal.SIGINT)
        child = self._child
        self.stopped_at, self.stopped_by = self.stopped_at or datetime.now(timezone.utc), number
        if child and child.returncode is not None:
            self.impatient |= number == signal.SIGINT
        elif child and (number != signal.SIGINT or not self._reached_the_group()):
            child.send_signal(number)

    def _reached_the_group(self) -> bool:
        if self._witness is None:
            return True
        try:
            self._witness.wait(_WITNESS_SECONDS)
        except subprocess.TimeoutExpired:
            return False
        return True

    def _remove_temporary(self) -> None:
        if self._temporary:
            shutil.rmtree(self._temporary, ignore_errors=True)
