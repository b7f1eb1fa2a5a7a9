"""Follows dbt Core v2 through its OpenTelemetry file."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from typing import Any

import msgspec
from attrs import define, field
from msgspec import Raw, Struct

from dbtol.dbt.artifacts.run_results import result_message, with_failed_batches
from dbtol.dbt.logs.file_tail import FileTail
from dbtol.dbt.logs.log_events import DbtEvent, DbtFailure, InvocationStarted, TargetChosen, bare_node
from dbtol.model import Node, NodeResult, NodeStart, Relation, Statement, Status, Usage
from dbtol.secrets.errors import ErrorMasker

_TEST_OUTCOMES = {"TEST_OUTCOME_WARNED": Status.WARN, "TEST_OUTCOME_FAILED": Status.FAIL}
# As dbt Core v1 logs them.
_FRESHNESS_OUTCOMES = {
    "SOURCE_FRESHNESS_OUTCOME_OUTCOME_WARNED": Status.WARN,
    "SOURCE_FRESHNESS_OUTCOME_OUTCOME_FAILED": Status.ERROR,
}
# A batch has no record of its own, but dbt limits its inputs to the batch's times.
_BATCH_START = re.compile(r">= (?:\w+\()?'(\d{4}-\d\d-\d\d[T ][^']+)'\)? and [^<\n]+ < ")


class _Record(Struct, gc=False):
    record_type: str
    event_type: str
    trace_id: str
    attributes: Raw
    severity_text: str = ""
    body: str | None = None
    start_time_unix_nano: str = "0"
    end_time_unix_nano: str = "0"


class _Attributes(Struct, gc=False):
    """False, 0 and an enum's first member are left out of the file."""

    unique_id: str = ""
    name: str = ""
    database: str | None = None
    schema: str | None = None
    identifier: str | None = None
    materialization: str = ""
    relative_path: str = ""
    in_selection: bool = False
    phase: str = ""
    node_outcome: str = ""
    hook_outcome: str = ""
    node_skip_reason: str = ""
    node_skip_upstream_detail: dict[str, Any] = {}
    node_cache_detail: dict[str, Any] = {}
    node_test_detail: dict[str, Any] | None = None
    node_freshness_outcome: dict[str, Any] = {}
    last_phase: str = ""
    sql: str = ""
    query_id: str | None = None
    query_outcome: str = ""
    code_name: str | None = None
    invocation_id: str | None = None
    process_info: dict[str, Any] = {}
    eval_args: dict[str, Any] = {}


@define
class _Open:
    node: Node
    started_at: datetime | None = None
    sql: str | None = None
    errors: list[str] = field(factory=list)
    cancelled: bool = False
    # Its last query did.
    query_failed: bool = False
    query_id: str | None = None
    is_batched: bool = False
    failed_batches: set[str] = field(factory=set)


class V2TelemetryReader:
    """The file may hold earlier invocations, and later ones may add to it: we take the first from now on."""

    def __init__(self, tail: FileTail, errors: ErrorMasker, *, statements: bool) -> None:
        self._errors = errors
        self._tail = tail
        self._statements = statements
        self._decode_record = msgspec.json.Decoder(_Record).decode
        self._decode_attributes = msgspec.json.Decoder(_Attributes).decode
        self._trace_id: str | None = None
        self._open: dict[str, _Open] = {}
        self._handlers: dict[tuple[str, str], Callable[[_Record, _Attributes], Iterator[DbtEvent]]] = {
            ("Invocation", "SpanStart"): self._began,
            ("Invocation", "SpanEnd"): self._target,
            ("NodeProcessed", "SpanStart"): self._node_opened,
            ("CompiledCode", "LogRecord"): self._compiled,
            ("NodeEvaluated", "SpanStart"): self._phase_started,
            ("QueryExecuted", "SpanEnd"): self._query,
            ("LogMessage", "LogRecord"): self._message,
            ("HookProcessed", "SpanEnd"): self._hook_ended,
            ("NodeProcessed", "SpanEnd"): self._node_closed,
        }

    def read(self) -> Iterator[DbtEvent]:
        for line in self._tail.lines():
            try:
                record = self._decode_record(line)
                kind = record.event_type.rpartition(".")[2]
                if self._trace_id is None and (kind, record.record_type) == ("Invocation", "SpanStart"):
                    self._trace_id = record.trace_id
                handler = self._handlers.get((kind, record.record_type))
                if handler is None or record.trace_id != self._trace_id:
                    continue
                attributes = self._decode_attributes(record.attributes)
            except ValueError:
                continue  # run_results.json makes up for what is lost.
            yield from handler(record, attributes)

    def _began(self, record: _Record, about: _Attributes) -> Iterator[DbtEvent]:
        yield InvocationStarted(about.invocation_id, about.process_info.get("version"))
        yield from self._target(record, about)

    def _target(self, record: _Record, about: _Attributes) -> Iterator[DbtEvent]:
        """The start has a target that a flag or a variable chose. The profile's default comes only at the end."""
        if name := about.eval_args.get("target"):
            yield TargetChosen(name)

    def _node_opened(self, record: _Record, about: _Attributes) -> Iterator[DbtEvent]:
        # The model behind a unit test is rendered without being selected, and nothing is built.
        if about.in_selection:
            relation = Relation(about.database or "", about.schema or "", about.identifier or "")
            materialized = about.materialization.removeprefix("NODE_MATERIALIZATION_").lower() or None
            node = bare_node(about.unique_id, about.name, materialized, relation, about.relative_path)
            self._open[about.unique_id] = _Open(node)
        return iter(())

    def _compiled(self, record: _Record, about: _Attributes) -> Iterator[DbtEvent]:
        if opened := self._open.get(about.unique_id):
            opened.sql = opened.sql or about.sql.strip()
        return iter(())

    def _phase_started(self, record: _Record, about: _Attributes) -> Iterator[DbtEvent]:
        if about.phase == "EXECUTION_PHASE_RUN" and not about.node_outcome and about.unique_id in self._open:
            yield from self._start(self._open[about.unique_id], record)

    def _start(self, opened: _Open, record: _Record) -> Iterator[DbtEvent]:
        if opened.started_at is None:
            opened.started_at = _time(record.start_time_unix_nano)
            yield NodeStart(opened.node, opened.started_at, opened.sql)

    def _query(self, record: _Record, about: _Attributes) -> Iterator[DbtEvent]:
        if opened := self._open.get(about.unique_id):
            if about.query_id and opened.sql and opened.sql in about.sql:
                opened.query_id = about.query_id
            opened.query_failed = about.query_outcome == "QUERY_OUTCOME_ERROR"
            if opened.query_failed and opened.is_batched and (start := _BATCH_START.search(about.sql)):
                opened.failed_batches.add(start[1])
            if self._statements:
                times = _time(record.start_time_unix_nano), _time(record.end_time_unix_nano)
                yield Statement(about.unique_id, about.sql, *times, opened.query_failed, about.query_id)

    def _message(self, record: _Record, about: _Attributes) -> Iterator[DbtEvent]:
        if about.unique_id in self._open and (record.body or "").startswith("Executing microbatch model"):
            self._open[about.unique_id].is_batched = True
        # A stale table is an outcome of its node, though this message does not name the node.
        if record.severity_text != "ERROR" or not record.body or about.code_name == "StaleSource":
            return
        # --fail-fast cancels too, so a cancellation is not the reason why the invocation ended.
        cancelled = about.code_name == "TaskCancelled" or record.body.startswith("Operation cancelled")
        if opened := self._open.get(about.unique_id):
            opened.errors.append(record.body)
            opened.cancelled |= cancelled
        elif not cancelled and (not about.unique_id or about.unique_id.startswith("operation.")):
            yield DbtFailure(self._errors.mask(record.body))

    def _hook_ended(self, record: _Record, about: _Attributes) -> Iterator[DbtEvent]:
        """run_results.json has no hooks. One that fails is told as the invocation's failure."""
        if about.unique_id.startswith("operation.") and about.hook_outcome == "HOOK_OUTCOME_SUCCESS":
            times = _time(record.start_time_unix_nano), _time(record.end_time_unix_nano)
            yield NodeResult(about.unique_id, Status.SUCCESS, *times)

    def _node_closed(self, record: _Record, about: _Attributes) -> Iterator[DbtEvent]:
        if (opened := self._open.pop(about.unique_id, None)) is None:
            return
        status, message = _outcome(about, opened)
        yield from self._start(opened, record)
        ended_at = _time(record.end_time_unix_nano)
        test = about.node_test_detail
        failures = None if test is None or status is Status.ERROR else int(test.get("failing_rows", 0))
        code = opened.sql, opened.node.relation.dotted if opened.node.relation else None
        message = result_message(about.unique_id, status, message, failures, self._errors, *code)
        yield NodeResult(
            unique_id=about.unique_id,
            status=status,
            started_at=opened.started_at or ended_at,
            ended_at=ended_at,
            message=with_failed_batches(message, opened.failed_batches) if status is Status.ERROR else message,
            failures=failures,
            # The span's `rows_affected` is that of the node's last statement, which may be a hook's query or a DROP.
            usage=Usage(query_id=opened.query_id),
            sql=opened.sql,
        )


def _outcome(about: _Attributes, opened: _Open) -> tuple[Status, str | None]:
    outcome = about.node_outcome.removeprefix("NODE_OUTCOME_")
    if opened.cancelled or outcome == "CANCELED":
        return Status.INTERRUPTED, None
    if outcome == "SKIPPED" and about.node_skip_reason == "NODE_SKIP_REASON_CACHED":
        reason = str(about.node_cache_detail.get("node_cache_reason", "no changes"))
        return Status.REUSED, reason.removeprefix("NODE_CACHE_REASON_").replace("_", " ").lower()
    if outcome == "SKIPPED":
        cause = about.node_skip_upstream_detail.get("upstream_unique_id")
        return Status.SKIPPED, f"Skipped because of {cause}" if cause else None
    if opened.errors and opened.query_failed:  # dbt reports a test whose SQL is refused as having one failing row.
        return Status.ERROR, "\n".join(opened.errors)
    if found := _FRESHNESS_OUTCOMES.get(about.node_freshness_outcome.get("node_freshness_outcome", "")):
        return found, None
    if outcome == "ERROR" and about.last_phase == "EXECUTION_PHASE_FRESHNESS_ANALYSIS":
        return Status.ERROR, "\n".join(opened.errors) or "The freshness query failed."
    # A test that finds rows has still run well, so its span says SUCCESS.
    if found := _TEST_OUTCOMES.get((about.node_test_detail or {}).get("test_outcome", "")):
        return found, None
    return (Status.SUCCESS, None) if outcome == "SUCCESS" else (Status.ERROR, "\n".join(opened.errors) or None)


def _time(nanoseconds: str) -> datetime:
    return datetime.fromtimestamp(int(nanoseconds) // 1000 / 1e6, timezone.utc)
