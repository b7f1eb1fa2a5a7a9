"""What a wrapped run of dbt did."""

from pathlib import Path

from attrs import field, frozen

from dbtol.delivery.results import DeliveryResult
from dbtol.model import NodeResult


@frozen(kw_only=True)
class RunResult:
    # dbt's own, or minus the signal that ended it.
    exit_code: int
    # dbt's id of the invocation, and the id of its run in events. None if dbt-ol did not follow the command.
    invocation_id: str | None = None
    run_id: str | None = None
    # dbt's own error, such as a compilation error. A node's error is in its result.
    error: str | None = None
    # A signal told dbt-ol to stop, whether or not dbt had ended by then.
    interrupted: bool = False
    # By unique id, in the order in which they ended. Messages are masked, and the SQL is left out.
    nodes: dict[str, NodeResult] = field(factory=dict)
    # One for each backend.
    deliveries: tuple[DeliveryResult, ...] = ()
    # The run's folder in the archive.
    archive_folder: Path | None = None
    # Where the events and the run went, as the command prints it.
    summary: str | None = None
    # Only if the caller asked to capture them.
    stdout: str | None = None
    stderr: str | None = None

    @property
    def success(self) -> bool:
        return self.exit_code == 0
