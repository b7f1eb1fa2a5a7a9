"""Follows dbt from its start to its end, then makes up from its artifacts for what the log did not tell."""

import time
from contextlib import closing, nullcontext
from datetime import datetime, timezone
from pathlib import Path

from msgspec.structs import replace

from dbtol.dbt.artifacts.run_results import RunResults
from dbtol.dbt.logs.log_events import DbtEvent, DbtFailure, InvocationStarted, LogReader, TargetChosen
from dbtol.dbt.project.profile import advise_on_naming
from dbtol.messages import masked
from dbtol.model import NodeResult, NodeStart, SecretUse
from dbtol.runfolders.invocation_record import write_record
from dbtol.runfolders.reading import SENDING_COMMANDS
from dbtol.wrapper.error_boundary import LESS_DETAIL, never_fails_dbt
from dbtol.wrapper.live.artifacts import RunArtifacts, read_run_project
from dbtol.wrapper.live.background_parse import BackgroundParse
from dbtol.wrapper.live.events import LiveEvents
from dbtol.wrapper.live.memory import LiveMemory
from dbtol.wrapper.live.observed_run import ObservedRun, as_if_killed
from dbtol.wrapper.live.secrets import LiveSecrets
from dbtol.wrapper.log.followed import FollowedLog
from dbtol.wrapper.noted_variables import note_variables
from dbtol.wrapper.process.supervisor import Supervisor
from dbtol.wrapper.run_output import RunOutput
from dbtol.wrapper.run_plan import RunPlan
from dbtol.wrapper.run_result import RunResult

# Work done in batches finds the processor's caches warm. dbt's exit ends the wait at once.
_POLL_SECONDS = 0.2
_NO_EVENTS = "this run sends no events"


class RunMonitor:
    """Passes what dbt does to the run's record, to its events and to our own parse."""

    def __init__(self, plan: RunPlan, supervisor: Supervisor, started_at: datetime) -> None:
        self._run = ObservedRun(plan, supervisor, started_at)
        self._supervisor = supervisor
        self._secrets = LiveSecrets(plan)
        self._memory = LiveMemory(plan)
        self._output: RunOutput | None = None
        self._events: LiveEvents | None = None
        self._parse: BackgroundParse | None = None

    def run(
        self, log: FollowedLog | None, mark: str | None, temporary: Path | None, *, sends_events: bool
    ) -> RunResult:
        """Returns when dbt has ended, and its events are sent or kept."""
        run, plan = self._run, self._run.plan
        reader = log.reader(plan, lambda: read_run_project(run.plan), self._secrets.errors) if log else None
        # A retry may repeat a command such as `compile`.
        sends_events &= plan.command in SENDING_COMMANDS | {"retry"}
        with never_fails_dbt(_NO_EVENTS, loses_events=True):
            self._open_output(sends_events)
        if sends_events and plan.dbt.is_v2:
            self._parse = BackgroundParse(plan, self._supervisor, temporary)
        if reader is None:
            self._begin()
        self._note_progress()
        with closing(self._parse) if self._parse else nullcontext():
            code, dbt_ended, ended_at = self._follow(reader)
            artifacts = RunArtifacts(run.plan, run.invocation, mark, self._secrets.errors)
            self._conclude(artifacts, code, ended_at)
        summary = self._hand_over(artifacts, dbt_ended)
        return self._result(code, summary)

    def _open_output(self, sends_events: bool) -> None:
        plan, job, invocation = self._run.plan, self._run.name_job(), self._run.invocation
        self._output = RunOutput(
            invocation.started_at, job.name, plan.profile.secrets, plan.settings, sends_events=sends_events
        )
        if sends_events and invocation.location:
            advise_on_naming(invocation.location, plan.settings)
            self._memory.prepare(invocation.location)

    def _follow(self, reader: LogReader | None) -> tuple[int, float, datetime]:
        """dbt's exit code, and when it ended by the monotonic clock and by the calendar."""
        code = None
        while code is None:
            code = self._supervisor.wait(_POLL_SECONDS)
            now = time.monotonic(), datetime.now(timezone.utc)
            with never_fails_dbt("some of dbt's log was not read"):
                for dbt_event in reader.read() if reader else ():
                    self._handle(dbt_event)
            if code is None and self._parse and self._parse.poll():
                self._end_parse(self._parse)
            if code is None and self._events:
                self._events.store_provisional()
            self._note_progress()
            self._memory.store.save()
        return code, *now

    def _begin(self, began: InvocationStarted | None = None) -> None:
        """The invocation's START waits for dbt's first words, which give its id."""
        run, output = self._run, self._output
        if run.begin(began) and output and output.publisher:
            with never_fails_dbt(_NO_EVENTS, loses_events=True):
                self._events = LiveEvents(
                    run.invocation,
                    self._secrets.redactor,
                    output.publisher,
                    run.plan.settings,
                    self._memory.tracer,
                    self._parse,
                )

    def _handle(self, dbt_event: DbtEvent) -> None:
        if isinstance(dbt_event, InvocationStarted):
            self._begin(dbt_event)
            return
        self._begin()
        if isinstance(dbt_event, TargetChosen):
            with never_fails_dbt("events may name the wrong target"):
                self._use_target(dbt_event.name)
            return
        self._secrets.read_packages()
        if isinstance(dbt_event, DbtFailure):
            self._run.errors.append(dbt_event.message)
            return
        dbt_event = self._run.add(dbt_event)
        if isinstance(dbt_event, NodeResult) and dbt_event.unique_id.startswith("operation."):
            return  # A project's hook has no events.
        if self._parse and isinstance(dbt_event, NodeStart | NodeResult):
            self._parse.note(dbt_event)
        if self._events:
            self._events.handle(dbt_event)

    def _use_target(self, name: str) -> None:
        """dbt's word outranks our reading, which cannot see what a script around dbt sets."""
        run = self._run
        if name == run.plan.profile.target_name:
            return
        plan = run.plan.on_target(name)
        self._secrets.use_plan(plan)
        run.use_plan(plan)
        if self._events:
            self._events.use_invocation(run.invocation)
            if run.project:
                self._events.handle(run.project)

    def _end_parse(self, parse: BackgroundParse) -> None:
        """Passes on the events that waited for it, with the project if there is one."""
        with never_fails_dbt(LESS_DETAIL), closing(parse):
            if parsed := parse.project():
                self._handle(read_run_project(self._run.plan, parsed))
        if self._events:
            self._events.release()

    def _note_progress(self) -> None:
        with never_fails_dbt("the archive will lack results if the run is killed"):
            lines = self._run.take_journal_lines()
            if self._output:
                self._output.note_progress(as_if_killed(self._run.invocation, self._supervisor.stopped_by), lines)

    def _conclude(self, artifacts: RunArtifacts, code: int, ended_at: datetime) -> None:
        """Ends every node, with what only the artifacts or our parse can still tell."""
        run, parse = self._run, self._parse
        self._begin()
        self._secrets.read_packages()
        written, unseen, sql = None, [], {}
        with never_fails_dbt(LESS_DETAIL):
            written = artifacts.results()
            unseen = run.add_unseen(written, artifacts.invocation_id)
            sql = self._use_final_manifest(artifacts, written, unseen)
        if parse and parse.is_pending:
            if run.project is None:
                parse.wait()
            self._end_parse(parse)
        if self._events:
            run.results |= {each.unique_id: each for each in self._events.close_nodes(unseen, sql, ended_at)}
        self._note_progress()
        secret_use = self._secrets.in_target_folder() if self._events else SecretUse()
        run.conclude(code, ended_at, written, secret_use, parse.outcome if parse else None)

    def _use_final_manifest(
        self, artifacts: RunArtifacts, written: RunResults | None, unseen: list[NodeResult]
    ) -> dict[str, str]:
        """Gives the SQL that events lack."""
        run, events = self._run, self._events
        if events is None or not artifacts.has_manifest:
            return {}
        events.use_invocation(run.invocation)
        if run.project or not run.results or not (written or events.awaits_project):
            return artifacts.compiled_sql(events.lacking_sql(unseen))
        project = artifacts.project(may_be_broken=bool(self._parse and self._parse.is_pending))
        if project is None:
            return {}
        self._handle(project)
        return {each: node.compiled_sql for each, node in project.nodes.items() if node.compiled_sql}

    def _hand_over(self, artifacts: RunArtifacts, dbt_ended: float) -> str | None:
        """Sends the last event and archives the run. Gives the line that says where they went."""
        plan, invocation = self._run.plan, self._run.invocation
        ours = self._memory.finish(invocation, sent_events=self._events is not None)
        ours |= note_variables(plan, invocation.invocation_id)
        if self._events:
            self._events.close(invocation)
            if plan.project.target_dir.is_dir():
                with never_fails_dbt("`send-events` will not know this run's ids and names"):
                    write_record(plan.project.target_dir, invocation)
        if self._output is None:
            return None
        # As in the archived manifest. A test's unique id is made from its arguments.
        name = plan.profile.secrets.name
        corrected = tuple(replace(each, unique_id=name(each.unique_id)) for each in invocation.corrections)
        archived = replace(invocation, corrections=corrected, secret_use=SecretUse(is_complete=True))
        self._output.archive(archived, lambda: artifacts.to_archive(archived, self._run.project) | ours)
        return self._output.finish(dbt_ended, lambda: self._supervisor.must_stop_waiting)

    def _result(self, code: int, summary: str | None) -> RunResult:
        invocation, output = self._run.invocation, self._output
        return RunResult(
            exit_code=code,
            invocation_id=invocation.invocation_id,
            run_id=invocation.run_id,
            error=invocation.error,
            nodes={each: self._run.masked(result) for each, result in self._run.results.items()},
            deliveries=tuple(output.deliveries) if output else (),
            archive_folder=output.archive_folder if output else None,
            summary=summary and masked(summary),
        )
