"""The senders that need no protocol of their own."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import orjson
from openlineage.client.transport import Transport

from dbtol.delivery.client_events import to_client_event
from dbtol.delivery.faults import RejectedError, Sender, UnavailableError

T = TypeVar("T")


class AppendingSender:
    concurrent = False

    def __init__(self, path: Path) -> None:
        self._path = path

    def send(self, body: bytes) -> None:
        # One write in append mode, so that wrappers which share the file never mix their lines.
        with self._path.open("ab") as file:
            file.write(body + b"\n")

    def probe(self) -> str:
        if not os.access(self._path if self._path.exists() else self._path.parent, os.W_OK):
            raise UnavailableError("the file's folder is missing or cannot be written")
        return "can be written"


class ConsoleSender:
    concurrent = False

    def send(self, body: bytes) -> None:
        sys.stderr.buffer.write(body + b"\n")
        sys.stderr.flush()

    def probe(self) -> str:
        return "prints to stderr"


class TransportSender:
    """Any transport whose `emit` raises when it fails."""

    concurrent = False

    def __init__(self, transport: Transport) -> None:
        self.transport = transport

    def send(self, body: bytes) -> None:
        try:
            self.transport.emit(to_client_event(orjson.loads(body)))
        except Exception as error:
            if (answer := getattr(error, "response", None)) is not None and hasattr(answer, "status_code"):
                from dbtol.delivery.http import fault_of

                raise fault_of(answer.status_code, answer.headers, b"") from error
            raise

    def probe(self) -> str:
        return "loads; it cannot be tried without sending an event"


class FirstThatWorks:
    """A composite with `continue_on_success: false`."""

    def __init__(self, senders: Sequence[Sender]) -> None:
        self._senders = senders
        self.concurrent = all(sender.concurrent for sender in senders)

    def send(self, body: bytes) -> None:
        self._first(lambda sender: sender.send(body))

    def probe(self) -> str:
        return self._first(lambda sender: sender.probe())

    def _first(self, attempt: Callable[[Sender], T]) -> T:
        faults = []
        for sender in self._senders:
            try:
                return attempt(sender)
            except Exception as fault:  # noqa: BLE001
                faults.append(fault)
        # The event is kept while any of them may yet take it.
        raise next((fault for fault in faults if not isinstance(fault, RejectedError)), faults[0])
