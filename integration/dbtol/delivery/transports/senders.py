"""What sends one event, and the senders that need no protocol of their own."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import orjson

from dbtol.delivery.transports.errors import RejectedError, UnavailableError, error_for_status

if TYPE_CHECKING:
    from openlineage.client.transport import Transport

T = TypeVar("T")
_LONGER_THAN_ANYONE_WAITS = 1e6


class EventSender(ABC):
    """For one event loop at a time. Each destination has a loop of its own, so a sender may block."""

    # Whether several events may be in flight at once.
    concurrent = False
    # The seconds that an answer may take.
    timeout = 5.0

    @property
    def background_error(self) -> str | None:
        """Why `send` has not returned, where the sender retries on its own."""
        return None

    @abstractmethod
    async def send(self, body: bytes) -> None:
        """Returns once the backend has the event."""

    @abstractmethod
    async def probe(self) -> str:
        """Tries the backend without sending an event. Says how that went, or raises as `send` would."""

    async def close(self) -> None:  # noqa: B027
        """Ends its connections and threads. The next `send` makes new ones."""


class FileSender(EventSender):
    def __init__(self, path: Path) -> None:
        self._path = path

    async def send(self, body: bytes) -> None:
        # One write in append mode, so that wrappers which share the file never mix their lines.
        with self._path.open("ab") as file:
            file.write(body + b"\n")

    async def probe(self) -> str:
        if not os.access(self._path if self._path.exists() else self._path.parent, os.W_OK):
            raise UnavailableError("the file's folder is missing or cannot be written")
        return "can be written"


class ConsoleSender(EventSender):
    async def send(self, body: bytes) -> None:
        sys.stderr.buffer.write(body + b"\n")
        sys.stderr.flush()

    async def probe(self) -> str:
        return "prints to stderr"


class TransportSender(EventSender):
    """Any transport whose `emit` raises when it fails."""

    def __init__(self, create: Callable[[], "Transport"]) -> None:
        self._create = create
        self._transport: Transport | None = create()

    async def send(self, body: bytes) -> None:
        from dbtol.delivery.transports.client_events import to_client_event

        self._transport = self._transport or self._create()
        try:
            self._transport.emit(to_client_event(orjson.loads(body)))
        except Exception as error:
            if (response := getattr(error, "response", None)) is not None and hasattr(response, "status_code"):
                raise error_for_status(response.status_code, response.headers, b"") from error
            raise

    async def probe(self) -> str:
        return "loads; it cannot be tried without sending an event"

    async def close(self) -> None:
        transport, self._transport = self._transport, None
        if transport:
            transport.close()  # It may empty a buffer. The worker's owner decides how long to wait.


class FallbackSender(EventSender):
    """A composite with `continue_on_success: false`."""

    def __init__(self, senders: Sequence[EventSender]) -> None:
        self._senders = senders
        self.concurrent = all(sender.concurrent for sender in senders)
        self.timeout = min(sender.timeout for sender in senders)

    async def send(self, body: bytes) -> None:
        await self._first(lambda sender: sender.send(body))

    async def probe(self) -> str:
        return await self._first(lambda sender: sender.probe())

    async def close(self) -> None:
        async with AsyncExitStack() as stack:
            for sender in self._senders:
                stack.push_async_callback(sender.close)

    async def _first(self, attempt: Callable[[EventSender], Awaitable[T]]) -> T:
        errors = []
        for sender in self._senders:
            try:
                return await attempt(sender)
            except Exception as error:  # noqa: BLE001
                errors.append(error)
        # The event is kept while any of them may yet take it.
        raise next((error for error in errors if not isinstance(error, RejectedError)), errors[0])


class SkippedSender(EventSender):
    """Takes the place of a backend that was waited for in vain, so that later runs go straight to the outbox."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    async def send(self, body: bytes) -> None:
        await self.probe()

    async def probe(self) -> str:
        raise UnavailableError(self._reason, retry_after=_LONGER_THAN_ANYONE_WAITS)
