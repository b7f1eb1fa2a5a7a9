"""What we have seen of a run. Only here does its invocation change."""

import signal
from datetime import datetime, timezone

import msgspec
from msgspec.structs import replace

from dbtol.dbt.artifacts.run_results import RunResults
from dbtol.dbt.logs.log_events import InvocationStarted
from dbtol.dbt.project.git_commit import current_commit
from dbtol.errors import DbtOlError
from dbtol.events.job_names import job_for
from dbtol.model import Invocation, Job, Kind, NodeResult, NodeStart, Outcome, Project, SecretUse, Statement, Status
from dbtol.model.project import CREATED_KINDS, TEST_KINDS
from dbtol.model.run import PreParse
from dbtol.model.run_ids import run_id
from dbtol.runfolders.journal import journal_lines
from dbtol.runfolders.reading import outcome_of
from dbtol.wrapper.process.supervisor import Supervisor
from dbtol.wrapper.run_plan import RunPlan

_Progress = Project | NodeStart | NodeResult | Statement
_ERRORS_KEPT = 5
_FAILED_CHECKS_EXIT_CODE = 1
_KILLED = "dbt-ol was killed, or its machine stopped, before the run ended."


class ObservedRun:
    def __init__(self, plan: RunPlan, supervisor: Supervisor, started_at: datetime) -> None:
        self.plan = plan
        self.invocation = plan.invocation(started_at)
        self.project: Project | None = None
        self.results: dict[str, NodeResult] = {}
        # dbt's own. An empty one is an interruption that only dbt saw.
        self.errors: list[str] = []
        self._supervisor = supervisor
        self._has_begun = False
        self._ephemeral: set[str] = set()
        self._unjournaled: list[NodeResult] = []

    def name_job(self) -> Job:
        job = job_for(self.invocation, self.plan.options)
        self.invocation = replace(self.invocation, job=job, commit=current_commit(self.plan.project.directory))
        return job

    def begin(self, began: InvocationStarted | None) -> bool:
        """Only the first call counts, and is true."""
        if self._has_begun:
            return False
        self._has_begun, invocation = True, self.invocation
        if began:
            self.invocation = replace(
                invocation,
                run_id=run_id(invocation.started_at, began.invocation_id) if began.invocation_id else invocation.run_id,
                invocation_id=began.invocation_id,
                dbt_version=began.dbt_version or invocation.dbt_version,
            )
        return True

    def use_plan(self, plan: RunPlan) -> None:
        """For the target that dbt says it uses."""
        self.plan, profile = plan, plan.profile
        found = {"location": profile.location, "target_exists": True} if profile.location else {}
        self.invocation = replace(self.invocation, target_name=profile.secrets.name(profile.target_name), **found)
        if not found:
            raise DbtOlError(f"dbt uses the target {profile.target_name!r}, which {profile.path} does not have")

    def add(self, dbt_event: _Progress) -> _Progress:
        """Gives it back as events should have it."""
        if isinstance(dbt_event, Project):
            self.project = dbt_event
        elif isinstance(dbt_event, NodeStart):
            if dbt_event.node.is_ephemeral:
                self._ephemeral.add(dbt_event.node.unique_id)
            # This stands if the run is killed.
            self._journal(NodeResult(dbt_event.node.unique_id, Status.INTERRUPTED, dbt_event.at, dbt_event.at))
        elif isinstance(dbt_event, NodeResult):
            return self._add_result(dbt_event)
        return dbt_event

    def add_unseen(self, written: RunResults | None, invocation_id: str | None) -> list[NodeResult]:
        """From the artifacts: hooks, the nodes that --fail-fast never began, and everything if there was no log."""
        self.invocation = replace(self.invocation, invocation_id=invocation_id)
        nodes = written.nodes if written else ()
        return [self._add_result(each) for each in nodes if each.unique_id not in self.results]

    def take_journal_lines(self) -> bytes:
        """Those since the last call, free of secrets. They keep the run's folder true in case of a kill."""
        results, self._unjournaled = list(map(self.masked, self._unjournaled)), []
        secrets = self.plan.profile.secrets
        if results and not secrets.is_empty:
            results = msgspec.json.decode(secrets.artifact(msgspec.json.encode(results)), type=list[NodeResult])
        return journal_lines(results)

    def masked(self, result: NodeResult) -> NodeResult:
        return replace(result, sql=None, message=result.message and self.plan.profile.secrets.text(result.message))

    def conclude(
        self, code: int, ended_at: datetime, written: RunResults | None, use: SecretUse, pre_parse: PreParse | None
    ) -> None:
        outcome, error = self._outcome(code, ended_at)
        # An abort that neither we nor dbt's exit code know of is a Ctrl-C that only dbt saw.
        number = self._supervisor.stopped_by or (-code if code < 0 else signal.SIGINT)
        self.invocation = replace(
            self.invocation,
            ended_at=ended_at,
            outcome=outcome,
            signal=_signal_name(number) if outcome is Outcome.ABORTED else None,
            parsed=self.project is not None,
            pre_parse=pre_parse,
            error=error and self.plan.profile.secrets.text(error),
            corrections=self._corrections(written) if self.plan.write_json and not self._checks_freshness else (),
            secret_use=use,
        )

    @property
    def _checks_freshness(self) -> bool:
        return self.plan.command == "freshness"

    def _add_result(self, result: NodeResult) -> NodeResult:
        # On Ctrl-C, dbt cancels the running queries and calls their nodes errors.
        stopped_at = self._supervisor.stopped_at
        if stopped_at and result.status is Status.ERROR and result.ended_at >= stopped_at:
            result = replace(result, status=Status.INTERRUPTED, message=None)
        self.results[result.unique_id] = kept = replace(result, sql=None)
        self._journal(kept)
        return result

    def _journal(self, result: NodeResult) -> None:
        kind = Kind.of(result.unique_id)
        is_ours = kind in (Kind.SOURCE, Kind.MODEL) if self._checks_freshness else kind is not Kind.SOURCE
        if is_ours and not self._is_idle(result):
            self._unjournaled.append(result)

    def _is_idle(self, result: NodeResult) -> bool:
        """dbt logs a result for an ephemeral model. Without a manifest, it would be taken for that of a table."""
        return result.unique_id in self._ephemeral and result.status is not Status.ERROR

    def _outcome(self, code: int, ended_at: datetime) -> tuple[Outcome, str | None]:
        """With dbt's reason."""
        stopped_at, results = self._supervisor.stopped_at, self.results.values()
        if code == 0:
            return Outcome.SUCCESS, None
        if (stopped_at and stopped_at <= ended_at) or code < 0 or "" in self.errors:
            return Outcome.ABORTED, None
        hooks = [each for each in results if Kind.of(each.unique_id) is Kind.OPERATION and each.status is Status.ERROR]
        if reasons := self.errors or [hook.message or f"{hook.unique_id} failed" for hook in hooks]:
            return Outcome.ERROR, "\n".join(list(dict.fromkeys(reasons))[:_ERRORS_KEPT])
        if (outcome := outcome_of(results)) is not Outcome.SUCCESS:
            return outcome, None
        if self._checks_freshness and code == _FAILED_CHECKS_EXIT_CODE:
            return Outcome.NODES_FAILED, None
        return Outcome.ERROR, f"dbt exited with code {code}. Its own output has the reason."

    def _corrections(self, written: RunResults | None) -> tuple[NodeResult, ...]:
        """The results that a replay could not take from run_results.json."""
        on_file = {result.unique_id: result for result in written.nodes} if written else {}
        return tuple(
            self.masked(result)
            for result in self.results.values()
            if Kind.of(result.unique_id) in CREATED_KINDS | TEST_KINDS | {Kind.OPERATION} and not self._is_idle(result)
            if _tells_more(result, on_file.get(result.unique_id))
        )


def _tells_more(seen: NodeResult, written: NodeResult | None) -> bool:
    if written is None or written.status is not seen.status:
        return True
    # Only the log has the errors of batches, and why dbt Core v2 skipped a node or failed a test.
    return seen.status is not Status.SUCCESS and seen.message not in (None, written.message)


def aborted(invocation: Invocation, number: int) -> Invocation:
    ended_at = datetime.now(timezone.utc)
    return replace(invocation, outcome=Outcome.ABORTED, signal=_signal_name(number), ended_at=ended_at)


def as_if_killed(invocation: Invocation, stopped_by: int) -> Invocation:
    """The record that stands unless we live to replace it."""
    return replace(
        invocation,
        outcome=Outcome.ABORTED,
        error=_KILLED,
        signal=_signal_name(stopped_by) if stopped_by else "SIGKILL",
        secret_use=SecretUse(is_complete=True),
    )


def _signal_name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")
