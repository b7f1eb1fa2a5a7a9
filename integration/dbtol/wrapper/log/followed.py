"""Our place in dbt's log, shared with the buffer that frees what was read and the watchdog that may have to go on."""

import pickle
from collections.abc import Callable
from typing import TYPE_CHECKING

from dbtol.dbt.logs.file_tail import FileTail
from dbtol.model import Project
from dbtol.secrets import Secrets
from dbtol.warehouses import warehouse_for
from dbtol.wrapper.error_boundary import never_fails_dbt
from dbtol.wrapper.log.capture import LogCapture
from dbtol.wrapper.process.supervisor import Supervisor
from dbtol.wrapper.run_plan import RunPlan

if TYPE_CHECKING:
    from dbtol.dbt.logs.log_events import LogReader
    from dbtol.secrets.errors import ErrorMasker


class FollowedLog:
    """`log_writer` is set for dbt Core v1."""

    def __init__(self, capture: LogCapture, supervisor: Supervisor, secrets: Secrets) -> None:
        assert capture.path is not None
        self._supervisor = supervisor
        self._buffer = buffer = capture.buffer
        self.log_writer = None
        path = buffer.own_path if buffer else capture.path
        if capture.log_options is None:
            self.tail = FileTail(path, capture.start, on_read=buffer.release if buffer else None)
            return
        from dbtol.dbt.logs.v1_writer import LogWriter

        self.tail = FileTail(path)
        self.log_writer = LogWriter(capture.log_options, capture.path.parent, list(secrets.variables.values()))
        with never_fails_dbt("if dbt-ol is killed, dbt's log may lack its last lines"):
            supervisor.tell_watchdog("mirror", pickle.dumps((self.log_writer, self.tail)).hex())
        self.log_writer.on_flush = self._mirrored

    def reader(self, plan: RunPlan, read_project: Callable[[], Project], errors: "ErrorMasker") -> "LogReader":
        statements = plan.settings.sql_events
        if self.log_writer is None:
            from dbtol.dbt.logs.v2_reader import V2TelemetryReader

            return V2TelemetryReader(self.tail, errors, statements=statements)
        from dbtol.dbt.logs.v1_reader import V1LogReader

        return V1LogReader(
            self.tail,
            self.log_writer,
            plan.project.target_dir,
            warehouse_for(plan.profile.location.adapter if plan.profile.location else ""),
            read_project,
            errors,
            secret_values=plan.profile.secrets.variables.values(),
            statements=statements,
        )

    def complete(self) -> None:
        """Writes the rest of logs/dbt.log, if a fault stopped us from following dbt."""
        if self.log_writer:
            self.log_writer.complete(self.tail)

    def _mirrored(self) -> None:
        self._supervisor.tell_watchdog("mirrored", self.tail.position)
        if self._buffer:
            self._buffer.release(self.tail.position)
