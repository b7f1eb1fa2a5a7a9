"""The ways in which sending one event fails. Anything else that a sender raises counts as `SendError`."""

from collections.abc import Mapping
from http import HTTPStatus

from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from dbtol.messages import one_line

# A proxy answers 404 while the backend behind it restarts.
_WORTH_RETRYING = frozenset({404, 408, 423, 425})
_DENIED = frozenset({401, 402, 405, 407, 415})
_REASON_CHARACTERS = 300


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


def error_for_status(status: int, headers: Mapping[str, str], content: bytes) -> Exception:
    reason = f"HTTP {status} {one_line(content.decode(errors='replace'))}".strip()[:_REASON_CHARACTERS]
    if status < 400:
        return DeniedError(f"HTTP {status}, a redirect to {headers.get('location', '?').partition('?')[0]}")
    if status == 403:
        return ForbiddenError("HTTP 403 Forbidden")
    if status in _DENIED:
        return DeniedError(f"HTTP {status} {HTTPStatus(status).phrase}")
    if status == 409:
        return ConflictError(reason)
    if status == 429 or status >= 500 or status in _WORTH_RETRYING:
        retry_after = _retry_after(headers)
        return UnavailableError(reason, retry_after=retry_after) if status == 429 or retry_after else SendError(reason)
    return TooLargeError(reason) if status == 413 else RejectedError(reason)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        return Retry().parse_retry_after(headers.get("retry-after", ""))
    except InvalidHeader:
        return None
