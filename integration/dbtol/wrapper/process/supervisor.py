"""Runs dbt as our child, so that it meets signals as it would alone, and ends when we do."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from types import FrameType
from typing import Any

import dbtol
from dbtol.messages import log
from dbtol.wrapper.process import watchdog

_POSIX = sys.platform != "win32"
# dbt stays in our process group, where the terminal and a scheduler's kill reach it. So a SIGINT sent to the group
# must not be passed on, and one sent to us alone must. The witness, a third process of the group, dies only of the
# first kind.
_WITNESS = "import _signal, posix; _signal.signal(2, 0); posix.read(0, 1)"
_WITNESS_SECONDS = 0.5
# Once we are told to end and dbt has, we send for this long, and are gone after that long. Docker allows 10 s.
_SENDING_SECONDS, _EXIT_SECONDS = 2.5, 4.5
_POLL_SECONDS = 0.1


class Supervisor:
    """Handles signals only in the main thread. `shared_descriptors` stay open in the watchdog."""

    def __init__(self, temporary: Path | None, shared_descriptors: Sequence[int] = ()) -> None:
        self.stopped_at: datetime | None = None
        self.stopped_by = 0
        self._temporary = temporary
        self._shared_descriptors = shared_descriptors
        self._child: subprocess.Popen[bytes] | None = None
        self._ended = threading.Event()
        self._closed = threading.Event()
        self._interrupts = 0
        self._interrupted_after_dbt = False
        # Monotonic times.
        self._terminated_at: float | None = None
        self._ended_at: float | None = None
        self._witness: subprocess.Popen[bytes] | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._noting = threading.Lock()
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> "Supervisor":
        numbers = [signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP, signal.SIGQUIT] if _POSIX else [])]
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) is not signal.SIG_IGN:  # nohup and `&` ignore some, and so must dbt.
                self._handlers[number] = signal.signal(number, self._on_signal)
        # In a session of its own, so that it also outlives a kill of our whole group.
        self._watchdog = _start_python(
            self._watchdog_arguments(), start_new_session=True, pass_fds=self._shared_descriptors
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self.kill_tree()  # dbt still runs only if an exception brought us here.
        self._remove_temporary()
        for helper in filter(None, (self._witness, self._watchdog)):
            helper.kill()
            with self._noting:
                helper.communicate()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    @property
    def must_stop_waiting(self) -> bool:
        """Whether a signal asks us to stop waiting for the backend."""
        return self._interrupted_after_dbt or self._seconds_overdue() > _SENDING_SECONDS

    def start(self, command: Sequence[str], environment: Mapping[str, str], **streams: Any) -> None:
        self._ended, self._ended_at = threading.Event(), None
        self._child = child = subprocess.Popen(command, env=environment, close_fds=False, **streams)
        self.tell_watchdog("dbt", child.pid)
        if self.stopped_by:  # It came while dbt was being started.
            child.send_signal(self.stopped_by)
        if signal.SIGINT in self._handlers:
            self._witness = self._witness or _start_python(["-c", _WITNESS])
        threading.Thread(target=self._watch, args=[child], daemon=True).start()

    def wait(self, seconds: float | None = None) -> int | None:
        """dbt's exit code, or minus the signal that ended it. None if it is still running."""
        assert self._child is not None
        return self._child.returncode if self._ended.wait(seconds) else None

    def kill_tree(self) -> None:
        if self._child and self._child.returncode is None:
            watchdog.kill_tree(self._child.pid)

    def tell_watchdog(self, name: str, value: int | str) -> None:
        """`watchdog.py` lists the names."""
        if self._watchdog and self._watchdog.stdin:
            with self._noting, suppress(OSError, ValueError):  # Somebody killed it, or the run is over.
                self._watchdog.stdin.write(f"{name} {value}\n".encode())
                self._watchdog.stdin.flush()

    def _watchdog_arguments(self) -> list[str]:
        # An editable install may be found through a hook, which needs site-packages.
        search_path = [*map(os.path.abspath, sys.path), str(Path(dbtol.__file__).parents[1])]
        script = [watchdog.__file__, str(os.getpid()), str(self._temporary or ""), *search_path]
        return ["-X", f"utf8={sys.flags.utf8_mode}", *script]

    def _watch(self, child: "subprocess.Popen[bytes]") -> None:
        code = child.wait()
        self.tell_watchdog("dbt", 0)
        self._ended_at = time.monotonic()
        self._ended.set()
        # The main thread may be held up by a slow disk, a transport of the user's or a long log.
        while self._handlers and child is self._child and not self._closed.wait(_POLL_SECONDS):
            if self._seconds_overdue() > _EXIT_SECONDS:
                log.warning("stopped by a signal before all events were made. Run `dbt-ol send-events` to send them.")
                self._exit_now(code if code >= 0 else 128 - code)

    def _seconds_overdue(self) -> float:
        """Since we were told to end and dbt has ended."""
        terminated_at, ended_at = self._terminated_at, self._ended_at
        if terminated_at is None or ended_at is None:
            return 0
        return time.monotonic() - max(terminated_at, ended_at)

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        self._interrupts += number == signal.SIGINT
        if self._interrupts > 1:
            self.kill_tree()
            self._exit_now(128 + signal.SIGINT)
        child = self._child
        self.stopped_at, self.stopped_by = self.stopped_at or datetime.now(timezone.utc), number
        if number != signal.SIGINT:
            self._terminated_at = self._terminated_at or time.monotonic()
        if child and child.returncode is not None:
            self._interrupted_after_dbt |= number == signal.SIGINT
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

    def _exit_now(self, code: int) -> None:
        if self._watchdog is None:  # Otherwise it needs the folder, and removes it.
            self._remove_temporary()
        os._exit(code)

    def _remove_temporary(self) -> None:
        if self._temporary:
            shutil.rmtree(self._temporary, ignore_errors=True)


def _start_python(arguments: list[str], **options: Any) -> "subprocess.Popen[bytes] | None":
    """A helper that reads our pipe, and keeps nobody's output open. dbt runs without it if it cannot start."""
    if _POSIX and sys.executable:
        with suppress(OSError):
            return subprocess.Popen(
                [sys.executable, "-I", "-S", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                **options,
            )
    return None
