"""Which of an environment's runs to read, and which of their steps ran dbt."""

import re
import shlex
from collections.abc import Collection
from datetime import datetime, timedelta, timezone
from typing import Any

from msgspec import Struct

from dbtol.dbt.artifacts.files import CATALOG, MANIFEST, RUN_RESULTS, SOURCES, utc
from dbtol.dbt.command_line import CommandLine
from dbtol.locations.dbt_cloud.api import PAGE, Api
from dbtol.messages import log
from dbtol.runfolders.reading import SENDING_COMMANDS

SUCCESS, ERROR, CANCELLED = 10, 20, 30

# The artifacts of a step are whatever its target directory held, so we ask only for those that its command writes.
ARTIFACTS = {
    **dict.fromkeys((*SENDING_COMMANDS, "clone", "retry"), (MANIFEST, RUN_RESULTS)),
    "freshness": (MANIFEST, SOURCES),
    "generate": (MANIFEST, CATALOG),
}
_MOST_SCANNED = 50 * PAGE
_SAVING_TAKES = timedelta(minutes=5)


class RunStep(Struct):
    index: int
    name: str = ""
    status: int | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None

    @property
    def line(self) -> CommandLine:
        """Its name is such as: Invoke dbt with `dbt build -s orders`."""
        typed = re.search(r"(?s)`(.*)`", self.name)
        return parse_command(typed[1] if typed else "")

    @property
    def ran(self) -> bool:
        """The steps after a failure are listed as cancelled, and never started."""
        return self.status in (SUCCESS, ERROR) or (self.status == CANCELLED and self.started_at is not None)


class _Job(Struct):
    name: str = ""
    job_type: str | None = None
    triggers: dict[str, Any] | None = None
    execute_steps: list[str] | None = None


class _Trigger(Struct):
    schema_override: str | None = None


class CloudRun(Struct):
    id: int
    job_definition_id: int
    status: int
    started_at: datetime | None = None
    finished_at: datetime | None = None
    artifacts_saved: bool | None = None
    git_sha: str | None = None
    status_message: str | None = None
    job: _Job | None = None
    trigger: _Trigger | None = None

    @property
    def is_ci(self) -> bool:
        job, schema = self.job or _Job(), self.trigger and self.trigger.schema_override
        on_pull_request = any((job.triggers or {}).get(key) for key in ("github_webhook", "git_provider_webhook"))
        return job.job_type == "ci" or on_pull_request or (schema or "").startswith("dbt_cloud_pr")

    @property
    def has_ended(self) -> bool:
        return self.status in (SUCCESS, ERROR, CANCELLED) and self.started_at is not None

    @property
    def may_yet_save_artifacts(self) -> bool:
        """A failure shows before its artifacts do. Read without them, it would count as a second run later."""
        ended_at = self.finished_at and utc(self.finished_at)
        return not self.artifacts_saved and (not ended_at or datetime.now(timezone.utc) - ended_at < _SAVING_TAKES)

    @property
    def purpose(self) -> CommandLine:
        """The job's first command that builds anything."""
        lines = [parse_command(each) for each in (self.job and self.job.execute_steps) or ()]
        return next((line for line in lines if line.command in SENDING_COMMANDS), CommandLine(["run-operation"]))


class _Steps(Struct):
    run_steps: list[RunStep] | None = None


def parse_command(typed: str) -> CommandLine:
    try:
        return CommandLine(shlex.split(typed)[1:])
    except ValueError:
        return CommandLine(typed.split()[1:])


def command_of(line: CommandLine) -> str:
    """In the words of `Invocation.command`."""
    return "generate" if line.has("--write-catalog") and line.command == "compile" else line.task


def steps_of(api: Api, run_id: int) -> dict[int, RunStep]:
    """Those that built, tested, checked or described something."""
    steps = api.get(f"v2/runs/{run_id}/", _Steps, include_related='["run_steps"]').run_steps or ()
    return {step.index: step for step in steps if step.ran and command_of(step.line) in ARTIFACTS}


def recent_runs(
    api: Api, environment_id: int, known: Collection[int], first_runs: float
) -> tuple[list[CloudRun], bool]:
    """Oldest first, and whether they reach back to a known run. With none known, only the newest `first_runs`."""
    wanted = max(first_runs, 1)
    runs: dict[int, CloudRun] = {}  # A run that ends meanwhile shifts the pages, and repeats another.
    joined, scanned = False, 0
    query = {"environment_id": environment_id, "order_by": "-finished_at", "include_related": '["job","trigger"]'}
    for page in api.pages("v2/runs/", CloudRun, **query):
        for run in page:
            joined |= run.id in known
            if run.has_ended and not run.is_ci and (len(runs) < wanted or (known and not joined) or run.id in known):
                runs[run.id] = run
        if joined or (not known and len(runs) >= wanted):
            break
        if (scanned := scanned + len(page)) >= max(_MOST_SCANNED, wanted):
            log.warning("read only the newest %d runs of dbt Cloud environment %d", scanned, environment_id)
            break
    return list(reversed(runs.values())), joined
