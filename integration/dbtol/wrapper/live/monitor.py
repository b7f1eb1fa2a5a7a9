"""Follows dbt from its start to its end, then makes up from its artifacts for what the log did not tell."""

import signal
import time
from collections.abc import Iterator
from contextlib import closing, nullcontext
from datetime import datetime, timezone
from itertools import filterfalse
from pathlib import Path

from msgspec.structs import replace

from dbtol.dbt.artifacts.files import MANIFEST
from dbtol.dbt.artifacts.latest_version_pointers import with_optional_pointers
from dbtol.dbt.artifacts.manifest import read_compiled_sql
from dbtol.dbt.artifacts.run_results import RunResults
from dbtol.dbt.artifacts.whole_project import read_project, with_side_files
from dbtol.dbt.logs.log_events import DbtEvent, DbtFailure, InvocationStarted, LogReader, TargetChosen
from dbtol.dbt.project.git_commit import current_commit
from dbtol.dbt.project.profile import advise_on_naming
from dbtol.dbt.project.source_files import code_and_file_names, package_texts, source_texts
from dbtol.errors import ArtifactError, DbtOlError
from dbtol.events.job_names import job_for
from dbtol.messages import masked
from dbtol.model import NodeResult, NodeStart, Outcome, Project, SecretUse, Status
from dbtol.model.run_ids import run_id
from dbtol.runfolders.invocation_record import write_record
from dbtol.runfolders.reading import SENDING_COMMANDS
from dbtol.secrets.errors import ErrorMasker
from dbtol.secrets.node_text import NodeRedactor
from dbtol.secrets.origins import ProjectSecrets
from dbtol.warehouses import warehouse_for
from dbtol.wrapper.error_boundary import LESS_DETAIL, NO_EVENTS, never_fails_dbt
from dbtol.wrapper.live.background_parse import BackgroundParse
from dbtol.wrapper.live.events import LiveEvents
from dbtol.wrapper.live.journal import RunJournal, as_if_killed, signal_name
from dbtol.wrapper.live.memory import LiveMemory
from dbtol.wrapper.log.capture import LogCapture
from dbtol.wrapper.log.position import FollowedLog
from dbtol.wrapper.process.supervisor import Supervisor
from dbtol.wrapper.run_artifacts import RunArtifacts
from dbtol.wrapper.run_outcome import corrections, outcome_and_error, secret_use
from dbtol.wrapper.run_output import RunOutput
from dbtol.wrapper.run_plan import RunPlan
from dbtol.wrapper.run_result import RunResult

# Work done in batches finds the processor's caches warm. dbt's exit ends the wait at once.
_POLL_SECONDS = 0.2


class RunMonitor:
    def __init__(self, plan: RunPlan, capture: LogCapture, supervisor: Supervisor, started_at: datetime) -> None:
        self._plan = plan
        self._capture = capture
        self._supervisor = supervisor
        self._invocation = plan.invocation(started_at)
        self._adapter = plan.profile.location.adapter if plan.profile.location else ""
        self._redactor = NodeRedactor(plan.profile.secrets)
        self._memory = LiveMemory(plan)
        self._output: RunOutput | None = None
        self._live_events: LiveEvents | None = None
        self._parse: BackgroundParse | None = None
        self._began = False
        self._project: Project | None = None
        self._results: dict[str, NodeResult] = {}
        self._errors: list[str] = []
        self._journal = RunJournal(plan.command)
        project = plan.project
        self._error_masker = ErrorMasker(
            lambda: [
                *code_and_file_names(project.directory, plan.options, project.effective_variables),
                *plan.profile.secrets.public,
            ]
        )
        self._has_read_packages = False
        self._read_own_code()  # while dbt loads

    def run(self, followed: FollowedLog | None, temporary: Path | None, *, sends_events: bool) -> RunResult:
        """Returns when dbt has ended, and its events are sent or kept."""
        reader = self._reader(followed) if followed else None
        # A retry may repeat a command such as `compile`.
        sends_events &= self._plan.command in SENDING_COMMANDS | {"retry"}
        with never_fails_dbt(NO_EVENTS):
            self._open_output(sends_events)
        if sends_events and self._plan.dbt.is_v2:
            self._plan_parse(temporary)
        if reader is None:
            self._begin(InvocationStarted(None, None))
        self._note_progress()
        with closing(self._parse) if self._parse else nullcontext():
            return self._follow(reader)

    def _follow(self, reader: LogReader | None) -> RunResult:
        code = None
        while code is None:
            code = self._supervisor.wait(_POLL_SECONDS)
            dbt_ended, ended_at = time.monotonic(), datetime.now(timezone.utc)
            with never_fails_dbt("some of dbt's log was not read"):
                for dbt_event in reader.read() if reader else ():
                    self._handle(dbt_event)
            if self._parse and code is None:
                self._parse.poll()
                if self._parse.outcome:
                    self._end_parse()
            if self._live_events and code is None:
                self._live_events.store_provisional()
            self._note_progress()
            self._memory.store.save()
        summary = self._end(code, dbt_ended, ended_at)
        return self._result(code, summary)

    def _note_progress(self) -> None:
        with never_fails_dbt("the archive will lack results if the run is killed"):
            lines = self._journal.take_lines(self._plan.profile.secrets)
            if self._output:
                self._output.note_progress(as_if_killed(self._invocation, self._supervisor.stopped_by), lines)

    def _result(self, code: int, summary: str | None) -> RunResult:
        invocation, output, secrets = self._invocation, self._output, self._plan.profile.secrets
        return RunResult(
            exit_code=code,
            invocation_id=invocation.invocation_id,
            run_id=invocation.run_id,
            error=invocation.error,
            nodes={
                each: replace(result, sql=None, message=result.message and secrets.text(result.message))
                for each, result in self._results.items()
            },
            deliveries=tuple(output.deliveries) if output else (),
            archive_folder=output.archive_folder if output else None,
            summary=summary and masked(summary),
        )

    def _plan_parse(self, temporary: Path | None) -> None:
        plan = self._plan
        self._invocation = replace(self._invocation, pre_parse="skipped")
        if temporary is None or plan.line.has("--ol-skip-parse") or plan.settings.skip_parse:
            return
        self._parse = BackgroundParse(plan, self._supervisor, temporary)
        self._invocation = replace(self._invocation, pre_parse="not_needed")

    def _end_parse(self) -> None:
        """Passes on the events that waited for it, with the project if there is one."""
        parse, self._parse = self._parse, None
        assert parse is not None
        self._invocation = replace(self._invocation, pre_parse=parse.outcome or "not_needed")
        with never_fails_dbt(LESS_DETAIL), closing(parse):
            if parsed := parse.project():
                self._handle(self._with_side_files(parsed))
        if self._live_events:
            self._live_events.parse_ended()

    def _reader(self, followed: FollowedLog) -> LogReader:
        statements = self._plan.settings.sql_events
        if followed.log_writer is None:
            from dbtol.dbt.logs.v2_reader import V2TelemetryReader

            return V2TelemetryReader(followed.tail, self._error_masker, statements=statements)
        from dbtol.dbt.logs.v1_reader import V1LogReader

        target_dir, warehouse = self._plan.project.target_dir, warehouse_for(self._adapter)
        return V1LogReader(
            followed.tail,
            followed.log_writer,
            target_dir,
            warehouse,
            self._read_project,
            self._error_masker,
            secret_values=self._plan.profile.secrets.variables.values(),
            statements=statements,
        )

    def _read_project(self) -> Project:
        project = self._plan.project
        found = read_project(project.target_dir, project_dir=project.directory, state_dir=self._plan.state_dir)
        return with_optional_pointers(found, enabled=self._invocation.pointers_by_default)

    def _with_side_files(self, parsed: Project) -> Project:
        project = self._plan.project
        found = with_side_files(parsed, project.target_dir, project.directory, self._plan.state_dir)
        return with_optional_pointers(found, enabled=self._invocation.pointers_by_default)

    def _open_output(self, sends_events: bool) -> None:
        invocation = self._invocation
        job = job_for(invocation, self._plan.options)
        self._invocation = replace(invocation, job=job, commit=current_commit(self._plan.project.directory))
        self._output = RunOutput(
            invocation.started_at, job.name, self._plan.profile.secrets, self._plan.settings, sends_events=sends_events
        )
        if sends_events and invocation.location:
            advise_on_naming(invocation.location, self._plan.settings)
            self._memory.prepare(invocation.location)

    def _begin(self, began: InvocationStarted) -> None:
        """The invocation's START waits for dbt's first words, which give its id."""
        if self._began:
            return
        self._began = True
        invocation = self._invocation
        self._invocation = replace(
            invocation,
            run_id=run_id(invocation.started_at, began.invocation_id) if began.invocation_id else invocation.run_id,
            invocation_id=began.invocation_id,
            dbt_version=began.dbt_version or invocation.dbt_version,
        )
        if self._output and self._output.publisher:
            with never_fails_dbt(NO_EVENTS):
                self._live_events = LiveEvents(
                    self._invocation,
                    self._redactor,
                    self._output.publisher,
                    self._plan.settings,
                    self._memory.tracer,
                    awaits_parse=self._parse is not None,
                )

    def _handle(self, dbt_event: DbtEvent) -> None:
        self._begin(dbt_event if isinstance(dbt_event, InvocationStarted) else InvocationStarted(None, None))
        if isinstance(dbt_event, InvocationStarted):
            return
        if isinstance(dbt_event, TargetChosen):
            with never_fails_dbt("events may name the wrong target"):
                self._use_target(dbt_event.name)
            return
        self._read_packages()
        if isinstance(dbt_event, DbtFailure):
            self._errors.append(dbt_event.message)
            return
        if isinstance(dbt_event, Project):
            self._project = dbt_event
        if isinstance(dbt_event, NodeResult):
            dbt_event = self._as_interrupted(dbt_event)
            self._results[dbt_event.unique_id] = replace(dbt_event, sql=None)
        if isinstance(dbt_event, NodeStart | NodeResult):
            self._journal.add(dbt_event)
            if self._parse:
                self._parse.note(dbt_event)
        if self._live_events:
            self._live_events.handle(dbt_event)

    def _read_own_code(self) -> None:
        plan = self._plan
        plan.profile.secrets.read_code(
            source_texts(plan.project.directory, plan.options.env, plan.project.effective_variables)
        )

    def _read_packages(self) -> None:
        """Not before dbt has parsed the project, since v2 first installs any missing packages."""
        if not self._has_read_packages:
            self._has_read_packages = True
            for secrets in {self._redactor.secrets, self._plan.profile.secrets}:
                assert isinstance(secrets, ProjectSecrets)
                secrets.read_code(package_texts(self._plan.project.directory, self._plan.options))

    def _use_target(self, name: str) -> None:
        """dbt's word outranks our reading, which cannot see what a script around dbt sets."""
        if name == self._plan.profile.target_name:
            return
        self._plan = self._plan.on_target(name)
        self._read_own_code()
        self._has_read_packages = False
        profile = self._plan.profile
        self._invocation = replace(self._invocation, target_name=profile.secrets.name(name))
        if profile.location is None:
            raise DbtOlError(f"dbt uses the target {name!r}, which {profile.path} does not have")
        self._invocation = replace(self._invocation, location=profile.location, target_exists=True)
        self._adapter = profile.location.adapter
        if self._live_events:
            self._live_events.use_invocation(self._invocation)
            if self._project:
                self._live_events.handle(self._project)

    def _as_interrupted(self, result: NodeResult) -> NodeResult:
        """On Ctrl-C, dbt cancels the running queries and calls their nodes errors."""
        stopped_at = self._supervisor.stopped_at
        cancelled = stopped_at and result.status is Status.ERROR and result.ended_at >= stopped_at
        return replace(result, status=Status.INTERRUPTED, message=None) if cancelled else result

    def _end(self, code: int, dbt_ended: float, ended_at: datetime) -> str | None:
        plan, output = self._plan, self._output
        self._begin(InvocationStarted(None, None))
        self._read_packages()
        invocation = self._invocation
        artifacts = RunArtifacts(
            plan.project.target_dir,
            plan.command,
            invocation.started_at,
            self._capture.mark,
            invocation.invocation_id,
            self._error_masker,
        )
        unseen: list[NodeResult] = []
        sql: dict[str, str] = {}
        results = None
        with never_fails_dbt(LESS_DETAIL):
            results = artifacts.results(warehouse_for(self._adapter))
            unseen = list(self._unseen(results))
            self._invocation = replace(invocation, invocation_id=artifacts.invocation_id)
            sql = self._from_final_manifest(results, unseen)
        if self._parse:
            if self._project is None and (self._parse.is_awaited or not self._supervisor.stopped_by):
                self._parse.wait()
            self._end_parse()
        if self._live_events:
            interrupted = self._live_events.close_nodes(unseen, sql, ended_at)
            self._results |= {result.unique_id: result for result in interrupted}
        for result in unseen:
            self._journal.add(result)
        self._note_progress()
        self._conclude(code, ended_at, results)
        recalled = self._memory.finish(self._invocation, sent_events=self._live_events is not None)
        if self._live_events:
            self._live_events.close(self._invocation)
            if plan.project.target_dir.is_dir():
                with never_fails_dbt("`send-events` will not know this run's ids and names"):
                    write_record(plan.project.target_dir, self._invocation)
        if output is None:
            return None
        # As in the archived manifest. A test's unique id is made from its arguments.
        name = plan.profile.secrets.name
        corrected = tuple(replace(each, unique_id=name(each.unique_id)) for each in self._invocation.corrections)
        archived = replace(self._invocation, corrections=corrected, secret_use=SecretUse(is_complete=True))
        output.archive(archived, lambda: artifacts.to_archive(archived, self._project, plan.profile.secrets) | recalled)
        return output.finish(dbt_ended, lambda: self._supervisor.must_stop_waiting)

    def _unseen(self, results: RunResults | None) -> Iterator[NodeResult]:
        """Hooks, the nodes that --fail-fast never began, and all of them if there was no log."""
        for result in results.nodes if results else ():
            if result.unique_id not in self._results:
                self._results[result.unique_id] = result = self._as_interrupted(result)
                yield result

    def _from_final_manifest(self, results: RunResults | None, unseen: list[NodeResult]) -> dict[str, str]:
        live_events, invocation_id = self._live_events, self._invocation.invocation_id
        path = self._plan.project.target_dir / MANIFEST
        if live_events is None or invocation_id is None or not path.exists():
            return {}
        live_events.use_invocation(self._invocation)
        if self._project is None and (results or live_events.awaits_project) and self._results:
            try:
                project = self._read_project()
            except ArtifactError:  # dbt was stopped while it wrote the file, or a parallel run is writing it.
                if self._parse:
                    return {}
                raise
            if project.invocation_id != invocation_id:
                return {}
            self._handle(project)
            return {each: node.compiled_sql for each, node in project.nodes.items() if node.compiled_sql}
        built = {each.unique_id for each in unseen if each.status is not Status.SKIPPED and each.sql is None}
        wanted = live_events.awaiting_sql | {each for each in built if not each.startswith("operation.")}
        return read_compiled_sql(path, wanted, invocation_id) if wanted else {}

    def _conclude(self, code: int, ended_at: datetime, written: RunResults | None) -> None:
        outcome, error = outcome_and_error(
            code,
            stopped=self._supervisor.stopped_at is not None and self._supervisor.stopped_at <= ended_at,
            errors=self._errors,
            results=self._results.values(),
            checks_only=self._plan.command == "freshness",
        )
        profile = self._plan.profile
        seen = filterfalse(self._journal.is_idle, self._results.values())
        # An abort that neither we nor dbt's exit code know of is a Ctrl-C that only dbt saw.
        number = self._supervisor.stopped_by or (-code if code < 0 else signal.SIGINT)
        self._invocation = replace(
            self._invocation,
            ended_at=ended_at,
            outcome=outcome,
            signal=signal_name(number) if outcome is Outcome.ABORTED else None,
            parsed=self._project is not None,
            error=error and profile.secrets.text(error),
            corrections=corrections(seen, written, profile.secrets) if self._plan.write_json else (),
            secret_use=secret_use(self._plan, self._redactor) if self._live_events else SecretUse(),
        )
