"""Runs a coroutine on a thread and an event loop of its own, so any thread may call us, even one with a loop."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class LoopThread(Generic[T]):
    """The loop is closed and the thread ends when the coroutine does."""

    def __init__(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(_DaemonExecutor())
        self._task = self._loop.create_task(coroutine)
        self._thread = threading.Thread(target=self._run, name="dbt-ol delivery", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def call(self, function: Callable[[], object]) -> None:
        """Calls it on the loop, unless that has ended."""
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(function)

    def join(self, seconds: float | None = None) -> bool:
        """Whether it has ended."""
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def result(self) -> T:
        try:
            self.join()
        finally:
            self.call(self._task.cancel)  # The caller may have been interrupted.
        return self._task.result()

    def _run(self) -> None:
        try:
            self._loop.run_until_complete(asyncio.wait([self._task]))
            if leftovers := asyncio.all_tasks(self._loop):
                for task in leftovers:
                    task.cancel()
                self._loop.run_until_complete(asyncio.wait(leftovers))
        finally:
            self._loop.close()


def run_to_end(coroutine: Coroutine[Any, Any, T]) -> T:
    thread = LoopThread(coroutine)
    thread.start()
    return thread.result()


class _DaemonExecutor(ThreadPoolExecutor):
    """For DNS look-ups. Python joins a pool's threads at exit, so one that hangs would hold the process."""

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def work() -> None:
            try:
                future.set_result(function(*args, **kwargs))
            except Exception as error:  # noqa: BLE001  The future hands it on.
                future.set_exception(error)

        future.set_running_or_notify_cancel()
        threading.Thread(target=work, name="dbt-ol DNS", daemon=True).start()
        return future
