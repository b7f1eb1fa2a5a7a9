"""dbt Core v2 writes its manifest last, so a run that takes a while gets its inputs from a parse of our own.

It starts only once dbt is at work on nodes. By then dbt has installed any missing packages, and mostly waits for the
warehouse. A short run ends before that, and its own manifest serves.
"""

import shutil
import subprocess
import time
import uuid
from pathlib import Path

from dbtol.dbt.artifacts.files import MANIFEST
from dbtol.dbt.artifacts.manifest import read_manifest
from dbtol.messages import log
from dbtol.model import NodeResult, NodeStart, Project
from dbtol.model.run import PreParse
from dbtol.wrapper.live.provisional_events import SHORT_RUN_SECONDS
from dbtol.wrapper.process import watchdog
from dbtol.wrapper.process.supervisor import Supervisor
from dbtol.wrapper.run_plan import RunPlan

# `parse` refuses many flags of `build`, and only these change the manifest.
_PASSED_ON = ("--project-dir", "--profiles-dir", "--profile", "--target", "--vars", "--packages-install-path")
# After a signal, most of our time to end goes to sending.
_SECONDS_WHEN_STOPPED = 1.5
_POLL_SECONDS = 0.02


class BackgroundParse:
    def __init__(self, plan: RunPlan, supervisor: Supervisor, temporary: Path | None) -> None:
        is_wanted = not (plan.line.has("--ol-skip-parse") or plan.settings.skip_parse)
        self._folder = temporary / "parsed" if temporary and is_wanted else None
        # Whether events wait for it. That lasts until it is closed.
        self.is_pending = self._folder is not None
        # `not_needed` until it has ended.
        self.outcome: PreParse = "not_needed" if self.is_pending else "skipped"
        self._plan = plan
        self._supervisor = supervisor
        self._process: subprocess.Popen[bytes] | None = None
        self._deadline = 0.0
        self._first_node_at: float | None = None
        self._running: set[str] = set()
        self._has_new_nodes = False

    def note(self, dbt_event: NodeStart | NodeResult) -> None:
        if isinstance(dbt_event, NodeResult):
            self._running.discard(dbt_event.unique_id)
        else:
            self._running.add(dbt_event.node.unique_id)
            self._has_new_nodes = True
            self._first_node_at = self._first_node_at or time.monotonic()

    def poll(self) -> bool:
        """While dbt runs. Whether it has ended, and is still to be closed."""
        is_busy, self._has_new_nodes = bool(self._running) or self._has_new_nodes, False
        is_due = is_busy and self._first_node_at and time.monotonic() - self._first_node_at >= SHORT_RUN_SECONDS
        if self.is_pending and self._process is None and is_due:
            self._start()
        return self.is_pending and self._has_ended()

    def wait(self) -> None:
        """When dbt has ended without a manifest of this run. One that was stopped before any node needs none."""
        if self._first_node_at is None and self._supervisor.stopped_by:
            return
        if self._process is None:
            self._start()
        began = time.monotonic()
        while not self._has_ended():
            if self._supervisor.stopped_by and time.monotonic() - began > _SECONDS_WHEN_STOPPED:
                self.outcome = "timed_out"
                return
            time.sleep(_POLL_SECONDS)

    def project(self) -> Project | None:
        return read_manifest(self._folder / MANIFEST) if self._folder and self.outcome == "succeeded" else None

    def close(self) -> None:
        was_pending, self.is_pending = self.is_pending, False
        if not (was_pending and self._folder):
            return
        if self._process and self._process.returncode is None:
            watchdog.kill_tree(self._process.pid)
            self._process.wait()
        self._supervisor.tell_watchdog("parse", 0)
        # It may have filled a small disk, which dbt needs too.
        shutil.rmtree(self._folder, ignore_errors=True)

    def _start(self) -> None:
        plan = self._plan
        places = ["--target-path", str(self._folder), "--log-path", f"{self._folder}/logs"]
        self._deadline = time.monotonic() + plan.settings.parse_timeout
        try:
            # In a session of its own: a signal that stops dbt leaves us with more need of the parse, not less.
            self._process = subprocess.Popen(
                [plan.dbt.path, "parse", "--write-json", *places, *plan.line.only(_PASSED_ON)],
                env={**plan.settings.env, **_kept_apart(plan)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError:
            self.outcome = "failed"
        else:
            self._supervisor.tell_watchdog("parse", self._process.pid)

    def _has_ended(self) -> bool:
        if self._process and self._folder and self.outcome == "not_needed":
            if (code := self._process.poll()) is not None:
                self.outcome = "succeeded" if code == 0 and (self._folder / MANIFEST).exists() else "failed"
            elif time.monotonic() > self._deadline:
                timeout = self._plan.settings.parse_timeout
                log.warning("`dbt parse` took over %g s, so final events will wait for the end of the run", timeout)
                self.outcome = "timed_out"
        return self.outcome != "not_needed"


def _kept_apart(plan: RunPlan) -> dict[str, str]:
    """Values that keep the parse's traces from the run's. To unset a variable would let `.env` set it again."""
    harmless = {
        "OTEL_FILE_NAME": "otel.jsonl",
        "OTEL_PARQUET_FILE_NAME": "otel.parquet",
        "EXPORT_TO_OTLP": "false",
        "INVOCATION_ID": str(uuid.uuid4()),
        "FULL_REFRESH": "false",
    }
    prefixed = {prefix + name: value for prefix in plan.dbt.variable_prefixes for name, value in harmless.items()}
    return {name: value for name, value in prefixed.items() if name in plan.options.env}
