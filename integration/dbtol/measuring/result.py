"""What `dbt-ol measure` did."""

from pathlib import Path

from attrs import field, frozen

from dbtol.delivery.results import DeliveryResult
from dbtol.model.measurement import Measurement


@frozen(kw_only=True)
class MeasureResult:
    # By unique id.
    tables: dict[str, Measurement] = field(factory=dict)
    # It was stopped by a signal, and `tables` has those that it had finished.
    interrupted: bool = False
    # One for each backend.
    deliveries: tuple[DeliveryResult, ...] = ()
    archive_folder: Path | None = None

    @property
    def failed(self) -> dict[str, str]:
        """The error of each table that is missing, or whose query failed or timed out."""
        return {unique_id: each.error for unique_id, each in self.tables.items() if each.error}

    @property
    def success(self) -> bool:
        return not self.failed and not self.interrupted
