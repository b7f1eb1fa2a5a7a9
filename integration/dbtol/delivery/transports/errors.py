"""The ways in which sending one event fails. Anything else that a sender raises counts as `SendError`."""


class SendError(Exception):
    """Try again. The cause may be the backend, or this one event."""


class ConflictError(SendError):
    """The backend is at work, and this write clashed with another."""


class UnavailableError(SendError):
    """The backend cannot be reached, or asks us to wait. That says nothing about the event."""

    def __init__(self, reason: str, *, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class DeniedError(Exception):
    """No event will go until someone mends the credentials or the address. Keep them all."""


class ForbiddenError(DeniedError):
    """As a rule the credentials are at fault, but a firewall may also say this of one event's SQL."""


class RejectedError(Exception):
    """The backend refuses this event as it is."""


class TooLargeError(RejectedError):
    """A smaller form of this event may be taken."""


class InconclusiveProbeError(Exception):
    """A probe could not tell whether events would be taken."""
