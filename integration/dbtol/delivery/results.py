"""What became of the events for one destination, and how to say it."""

from collections.abc import Iterable

from attrs import evolve, frozen

from dbtol.delivery.outbox.folder import outbox_folder
from dbtol.settings import Settings
from dbtol.wording import counted


@frozen(kw_only=True)
class DeliveryResult:
    destination: str
    sent: int
    # Unsent, and in the outbox.
    kept: int
    # Neither sent nor on disk.
    lost: int
    rejected: int
    # Why events are kept or lost.
    error: str | None
    # Events of earlier runs, which went first.
    backlog_sent: int = 0

    def after(self, earlier: "DeliveryResult") -> "DeliveryResult":
        """The two as one. What the earlier one kept was this one's backlog."""
        sent = earlier.sent + self.backlog_sent + self.sent
        return evolve(self, sent=sent, rejected=earlier.rejected + self.rejected, backlog_sent=earlier.backlog_sent)


@frozen(kw_only=True)
class SendResult:
    """What `send-events` did."""

    # As the command prints it.
    summary: str
    runs: int = 0
    # One for each backend.
    deliveries: tuple[DeliveryResult, ...] = ()
    unreadable_runs: int = 0

    @property
    def all_sent(self) -> bool:
        """Whether the backends took every event of the runs that could be read."""
        return not any(each.error or each.rejected for each in self.deliveries)


def summary(results: Iterable[DeliveryResult], settings: Settings) -> str:
    """How many events went where, on one line."""
    return "; ".join(_describe(each, settings) for each in results)


def _describe(result: DeliveryResult, settings: Settings) -> str:
    parts = [f"sent {counted(result.sent, 'event')} to {result.destination}"]
    if result.kept:
        parts.append(
            f"{result.kept} kept in {outbox_folder(settings)} for the next run or `dbt-ol flush` ({result.error})"
        )
    if result.lost:
        parts.append(f"{result.lost} lost, with no outbox to keep them ({result.error})")
    if result.rejected:
        parts.append(f"{result.rejected} rejected and set aside in {outbox_folder(settings)}")
    backlog = f"; also sent {counted(result.backlog_sent, 'event')} of earlier runs" if result.backlog_sent else ""
    return ", ".join(parts) + backlog
