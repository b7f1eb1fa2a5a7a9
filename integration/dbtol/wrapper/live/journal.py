"""Keeps the run's folder true while dbt runs, so that a kill or a parallel run loses nothing that we saw."""

import signal
from datetime import datetime, timezone

import msgspec
from msgspec.structs import replace

from dbtol.model import Invocation, Kind, NodeResult, NodeStart, Outcome, SecretUse, Status
from dbtol.runfolders.journal import journal_lines
from dbtol.secrets import Secrets

_KILLED = "dbt-ol was killed, or its machine stopped, before the run ended."


def signal_name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")


def aborted(invocation: Invocation, number: int) -> Invocation:
    return replace(invocation, outcome=Outcome.ABORTED, signal=signal_name(number), ended_at=datetime.now(timezone.utc))


def as_if_killed(invocation: Invocation, stopped_by: int) -> Invocation:
    """The record that stands unless we live to replace it."""
    return replace(
        invocation,
        outcome=Outcome.ABORTED,
        error=_KILLED,
        signal=signal_name(stopped_by) if stopped_by else "SIGKILL",
        secret_use=SecretUse(is_complete=True),
    )


class RunJournal:
    def __init__(self, command: str) -> None:
        self._checks_freshness = command == "freshness"
        self._waiting: list[NodeResult] = []
        self._ephemeral: set[str] = set()

    def add(self, dbt_event: NodeStart | NodeResult) -> None:
        if isinstance(dbt_event, NodeStart):
            if dbt_event.node.is_ephemeral:
                self._ephemeral.add(dbt_event.node.unique_id)
            dbt_event = NodeResult(dbt_event.node.unique_id, Status.INTERRUPTED, dbt_event.at, dbt_event.at)
        if not self.is_idle(dbt_event) and (Kind.of(dbt_event.unique_id) is Kind.SOURCE) == self._checks_freshness:
            self._waiting.append(replace(dbt_event, sql=None))

    def is_idle(self, result: NodeResult) -> bool:
        """dbt logs a result for an ephemeral model. Without a manifest, it would be taken for that of a table."""
        return result.unique_id in self._ephemeral and result.status is not Status.ERROR

    def take_lines(self, secrets: Secrets) -> bytes:
        """Those since the last call, free of secrets."""
        results, self._waiting = self._waiting, []
        if results and not secrets.is_empty:
            results = [replace(each, message=each.message and secrets.text(each.message)) for each in results]
            results = msgspec.json.decode(secrets.artifact(msgspec.json.encode(results)), type=list[NodeResult])
        return journal_lines(results)
