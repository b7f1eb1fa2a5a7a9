"""One wrapped run of dbt. Past the boundary dbt runs once, with the user's arguments, and its exit code is ours."""

import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import evolve

from dbtol.dbt.command_line import OUR_FLAGS, CommandLine
from dbtol.dbt.executable import exec_dbt
from dbtol.errors import ProjectError
from dbtol.messages import log
from dbtol.settings import Settings
from dbtol.settings.garbage_collection import collect_garbage_rarely
from dbtol.settings.home import make_private
from dbtol.wrapper.error_boundary import faults, never_fails_dbt
from dbtol.wrapper.process.supervisor import Supervisor

if TYPE_CHECKING:
    from dbtol.wrapper.run_result import RunResult

OnResult = Callable[["RunResult"], None]
_NOT_LIVE = "events will come after the run"
_NOT_ARCHIVED = "the run is not archived"
_NOT_FOLLOWED = "stopped following dbt"


def run_wrapped(
    dbt_path: str, line: CommandLine, settings: Settings, on_result: OnResult, *, sends_events: bool
) -> int:
    """Without `sends_events`, the run is only archived."""
    collect_garbage_rarely()
    plan = fault = None
    with never_fails_dbt("running dbt without events" if sends_events else "running dbt without archiving it"):
        from dbtol.dbt.installed_version import inspect
        from dbtol.wrapper.log.capture import log_capture_for, without_capture
        from dbtol.wrapper.run_plan import make_plan

        try:
            plan = make_plan(inspect(dbt_path), line, settings)
        except ProjectError as error:
            fault = error
            raise
    if plan is None:
        if sends_events:
            _record_loss(settings)
        return _run_without_plan(dbt_path, line, settings, fault)

    # dbt leaves a freshness query that fails out of its artifacts, so only its log tells of it.
    follows_log = sends_events or plan.command == "freshness"
    temporary = _temporary_folder(settings) if follows_log else None
    capture = without_capture(plan)
    if follows_log:
        with never_fails_dbt(_NOT_LIVE):
            capture = log_capture_for(plan, temporary)
    with closing(capture), Supervisor(temporary, [capture.buffer.descriptor] if capture.buffer else []) as supervisor:
        followed = result = None
        started_at = datetime.now(timezone.utc)
        supervisor.start([dbt_path, *capture.words], {**settings.env, **capture.variables})
        events_lost = sends_events
        with never_fails_dbt(_NOT_FOLLOWED):
            # dbt is under way, so the rest of our imports cost the user nothing.
            from dbtol.wrapper.log.followed import FollowedLog

            followed = FollowedLog(capture, supervisor, plan.profile.secrets) if capture.path else None
            from dbtol.wrapper.live.monitor import RunMonitor

            monitor = RunMonitor(plan, supervisor, started_at)
            result = monitor.run(followed, capture.mark, temporary, sends_events=sends_events)
            events_lost = sends_events and faults.lost_events
        code = supervisor.wait()
        with never_fails_dbt(_NOT_FOLLOWED):
            if followed:
                followed.complete()
            if events_lost:
                _record_loss(settings)
            if result:
                on_result(evolve(result, interrupted=bool(supervisor.stopped_by)))
        if result and result.summary:
            log.info("%s", result.summary)
        assert code is not None
        return code


def run_compile(dbt_path: str, line: CommandLine, settings: Settings) -> int:
    """As plain dbt, but for a note of its variables."""
    with Supervisor(None) as supervisor:
        began = time.time()
        supervisor.start([dbt_path, *line.without(OUR_FLAGS)], settings.env)
        code = supervisor.wait()
        assert code is not None
        if code == 0:
            with never_fails_dbt("this run's variables were not noted"):
                from dbtol.wrapper.noted_variables import note_compile

                note_compile(dbt_path, line, settings, began)
        return code


def _run_without_plan(dbt_path: str, line: CommandLine, settings: Settings, fault: ProjectError | None) -> int:
    unreadable = None
    if fault and not settings.archive_is_off:
        with never_fails_dbt(_NOT_ARCHIVED):
            from dbtol.wrapper.unreadable_project import unreadable_run

            unreadable = unreadable_run(dbt_path, line, settings, fault)
    if unreadable is None:
        return exec_dbt(dbt_path, line.without(OUR_FLAGS))
    with Supervisor(None) as supervisor:
        supervisor.start([dbt_path, *line.without(OUR_FLAGS)], settings.env)
        code = supervisor.wait()
        assert code is not None
        with never_fails_dbt(_NOT_ARCHIVED):
            unreadable.archive(code, supervisor)
        return code


def _record_loss(settings: Settings) -> None:
    with never_fails_dbt("`flush` will not know that this run's events are lost"):
        from dbtol.delivery.outbox.lost_events import record_loss

        record_loss(settings)


def _temporary_folder(settings: Settings) -> Path | None:
    with never_fails_dbt(f"{_NOT_LIVE}, because there is no temporary folder"):
        parent = settings.temp_dir
        return Path(tempfile.mkdtemp(prefix="dbt-ol-", dir=parent and make_private(parent))).absolute()
    return None
