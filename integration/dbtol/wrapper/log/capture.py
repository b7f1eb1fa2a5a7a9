"""The flags and variables that make this version of dbt write a log that we can follow."""

import os
from pathlib import Path

from attrs import field, frozen

from dbtol.dbt.command_line import OUR_FLAGS
from dbtol.dbt.logs.v1_options import TAKEN_FLAGS, LogOptions, log_variables, read_log_options
from dbtol.dbt.project.non_finite_meta import file_with_non_finite_meta
from dbtol.messages import log
from dbtol.wrapper.log.buffer import LogBuffer
from dbtol.wrapper.run_plan import RunPlan

# dbt copies this variable into its artifacts' `metadata.env`, which tells ours from a parallel run's.
MARK = "DBT_OL_RUN"


@frozen
class LogCapture:
    words: list[str]
    variables: dict[str, str] = field(factory=dict)
    # The file to follow, and where it ends before dbt starts. With none, events come from the artifacts.
    path: Path | None = None
    start: int = 0
    # Set if the file is ours, and not one that the user named.
    buffer: LogBuffer | None = None
    # Set if the file is dbt Core v1's log, which the user then lacks.
    log_options: LogOptions | None = None
    mark: str | None = None

    def close(self) -> None:
        if self.buffer:
            self.buffer.close()


def without_capture(plan: RunPlan) -> LogCapture:
    return LogCapture(plan.line.without(OUR_FLAGS))


def log_capture_for(plan: RunPlan, temporary: Path | None) -> LogCapture:
    if plan.dbt.is_v2:
        return _telemetry(plan, temporary)
    if plan.dbt.at_least(1, 5):
        log_options = read_log_options(plan.options, plan.flags, plan.project.log_dir)
        if log_options is None or temporary is None:
            return without_capture(plan)
        if path := file_with_non_finite_meta(plan.project.directory, plan.options.env):
            log.warning(
                "%s has .inf or .nan in a `meta`, which dbt cannot log as JSON, so events will come after the run. "
                "Quote the value to get them live.",
                path,
            )
            return without_capture(plan)
        words = plan.line.without({*OUR_FLAGS, *TAKEN_FLAGS})
        buffer = _buffer(plan, temporary / "dbt.log")
        return LogCapture(
            words, log_variables(temporary, plan.options.env), buffer.path, buffer=buffer, log_options=log_options
        )
    if plan.dbt.version is None:
        log.warning("`dbt --version` gave no version, so events will come from the artifacts, after the run")
        return without_capture(plan)
    mark = os.urandom(8).hex()
    return LogCapture(without_capture(plan).words, {f"DBT_ENV_CUSTOM_ENV_{MARK}": mark}, mark=mark)


def _telemetry(plan: RunPlan, temporary: Path | None) -> LogCapture:
    words = without_capture(plan).words
    if (level := (plan.options.text("--log-level-file") or "").lower()) in ("warn", "error", "off"):
        log.warning("at file log level %s dbt reports no nodes, so events will come after the run", level)
        return LogCapture(words)
    if named := plan.options.text("--otel-file-name"):
        path = plan.project.directory / (plan.options.text("--log-path") or "logs") / named
        return LogCapture(words, path=path, start=path.stat().st_size if path.exists() else 0)
    if temporary is None:
        return LogCapture(words)
    buffer = _buffer(plan, temporary / "otel.jsonl")
    return LogCapture(words, {"DBT_OTEL_FILE_NAME": str(buffer.path)}, buffer.path, buffer=buffer)


def _buffer(plan: RunPlan, path: Path) -> LogBuffer:
    # A shim may start dbt in a container, where it could not reach our memory, and would fail.
    return LogBuffer(path, may_use_memory=not plan.dbt.is_shim)
