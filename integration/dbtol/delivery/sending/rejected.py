"""Tries again the events that were set aside."""

import msgspec
from attrs import frozen

from dbtol.delivery.outbox.batch import TRANSFORMER_FAILED, Batch, RejectedEvent, has_only_rejected, read_rejected
from dbtol.delivery.outbox.credentials import is_meant_for
from dbtol.delivery.outbox.folder import batches
from dbtol.delivery.sending.event_loop import run_to_end
from dbtol.delivery.sending.oversized import send_reducing_size
from dbtol.delivery.transports.destinations import Destination, transformed
from dbtol.delivery.transports.errors import DeniedError, UnavailableError
from dbtol.messages import masked, one_line
from dbtol.settings import Settings


@frozen
class RetryResult:
    sent: int
    # Why it stopped before it had tried them all.
    error: str | None


def retry_rejected(destination: Destination, settings: Settings) -> RetryResult:
    """Each gets one try, oldest first. Those that fail again stay set aside, with the new reason."""
    return run_to_end(_Retry(destination).run(settings))


class _Retry:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._sent = 0

    async def run(self, settings: Settings) -> RetryResult:
        try:
            for folder, metadata in batches(settings):
                is_ours = metadata.complete and is_meant_for(self._destination, metadata, settings)
                if is_ours and has_only_rejected(folder) and (opened := Batch.open(folder)):
                    await self._retry_batch(opened[0])
        except (DeniedError, UnavailableError) as error:
            return RetryResult(self._sent, masked(one_line(error)))
        finally:
            await self._destination.sender.close()
        return RetryResult(self._sent, None)

    async def _retry_batch(self, batch: Batch) -> None:
        batch.mark_complete()
        try:
            remaining = dict(enumerate(read_rejected(batch.folder)))
            try:
                for number, rejected in list(remaining.items()):
                    if await self._try(rejected):
                        del remaining[number]
                        self._sent += 1
            finally:
                batch.replace_rejected(remaining.values())
        finally:
            batch.close(all_sent=True)

    async def _try(self, rejected: RejectedEvent) -> bool:
        if rejected.needs_transform:  # The transformer may be there to redact.
            try:
                body = transformed(self._destination, bytes(rejected.event))
            except Exception as error:  # noqa: BLE001  A transformer is the user's code.
                rejected.reason = masked(f"{TRANSFORMER_FAILED} {error!r}")
                return False
            if body is None:
                return True
            rejected.event, rejected.reason = msgspec.Raw(body), "not sent yet"
        try:
            await send_reducing_size(self._destination, bytes(rejected.event))
            # Marquez would show the run as running again after a late START.
            if rejected.run_end:
                await send_reducing_size(self._destination, bytes(rejected.run_end))
        except (DeniedError, UnavailableError):
            raise
        except Exception as error:  # noqa: BLE001  A transport may be anybody's code.
            rejected.reason = masked(one_line(error))
            return False
        return True
