"""The ways in which sending one event fails. Anything else that a sender raises counts as `UnavailableError`."""

from typing import Protocol


class UnavailableError(Exception):
    """Try again later. `answered` means that the backend is up, and may only be choking on this event."""

    def __init__(self, reason: str, *, retry_after: float | None = None, answered: bool = False) -> None:
        super().__init__(reason)
        self.retry_after = retry_after
        self.answered = answered


class DeniedError(Exception):
    """No event will go until someone mends the credentials or the address. Keep them all."""


class RejectedError(Exception):
    """This event will never be taken."""


class TooLargeError(RejectedError):
    """A smaller form of this event may be taken."""


class UnsureError(Exception):
    """A probe could not tell whether events would be taken."""


class Sender(Protocol):
    # Whether several threads may send at once.
    concurrent: bool

    def send(self, body: bytes) -> None:
        """Returns once the backend has the event."""

    def probe(self) -> str:
        """Tries the backend without sending an event. Says how that went, or raises as `send` would."""
