"""Follows dbt Core 1.5 and later through its JSON log."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import msgspec
from attrs import define, field
from msgspec import Struct
from msgspec.structs import replace

from dbtol.dbt.artifacts.compiled_sql import is_microbatch, read_compiled
from dbtol.dbt.artifacts.run_results import result_message, status_of, with_failed_batches
from dbtol.dbt.logs.file_tail import FileTail
from dbtol.dbt.logs.log_events import DbtEvent, DbtFailure, InvocationStarted, TargetChosen, bare_node
from dbtol.dbt.logs.v1_writer import LogInfo, LogWriter, decoded_lines
from dbtol.errors import ArtifactError
from dbtol.messages import log
from dbtol.model import Kind, Node, NodeResult, NodeStart, Project, Relation, Statement, Status
from dbtol.secrets import MASK
from dbtol.secrets.errors import ErrorMasker
from dbtol.warehouses import Warehouse

# A snapshot has no compiled file, but dbt's macros put its SQL in these places, on a first run and on later ones.
_SNAPSHOT_SQL = re.compile(
    r"(?s)snapshot_query as \((.*)\),\s*snapshotted_data as|\bas \S+\s+from \((.*)\) sbq\b", re.IGNORECASE
)
_SNAPSHOT_SQL_WAIT_SECONDS = 2
_MANIFEST_TRIES = 20


class _Where(Struct, gc=False):
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    relation_name: str | None = None


class _NodeInfo(Struct, gc=False):
    unique_id: str = ""
    node_name: str = ""
    node_path: str = ""
    materialized: str | None = None
    node_relation: _Where = msgspec.field(default_factory=_Where)


class _RunResult(Struct, gc=False):
    status: str = "error"
    message: str | None = None
    num_failures: int = 0
    adapter_response: dict[str, Any] = {}


class _Data(Struct, gc=False):
    node_info: _NodeInfo = msgspec.field(default_factory=_NodeInfo)
    run_result: _RunResult | None = None
    version: str = ""
    args: dict[str, Any] = {}
    sql: str = ""
    query_id: str | None = None
    exc: str = ""
    target_name: str = ""
    description: str = ""


@define
class _Running:
    node: Node
    started_at: datetime
    # Each batch of a microbatch model starts and finishes under the model's id, inside the model's own pair.
    depth: int = 1
    batch_rows: list[int | None] = field(factory=list)
    # The name and the error of the batch that each thread is on.
    batch_names: dict[str, str] = field(factory=dict)
    batch_errors: dict[str, str] = field(factory=dict)
    failed_batches: list[str] = field(factory=list)
    sql: str | None = None
    announced: bool = False
    statement: Statement | None = None


class V1LogReader:
    def __init__(
        self,
        tail: FileTail,
        log_writer: LogWriter,
        target_dir: Path,
        warehouse: Warehouse,
        read_project: Callable[[], Project],
        errors: ErrorMasker,
        *,
        secret_values: Iterable[str],
        statements: bool,
    ) -> None:
        self._tail = tail
        self._log_writer = log_writer
        self._target_dir = target_dir
        self._warehouse = warehouse
        self._read_project = read_project
        self._errors = errors
        self._statements = statements
        self._secret_values = list(secret_values)
        self._decode_data = msgspec.json.Decoder(_Data).decode
        self._invocation_id = ""
        self._expects_manifest = True
        self._project: Project | None = None
        self._unmasked_ids: dict[str, str] = {}
        self._running: dict[str, _Running] = {}
        self._awaiting_sql: dict[str, float] = {}
        self._handlers: dict[str, Callable[[LogInfo, _Data], Iterator[DbtEvent]]] = {
            "MainReportVersion": self._began,
            "MainReportArgs": self._arguments,
            "FoundStats": self._parsed,
            "ConcurrencyLine": self._target,
            "NodeStart": self._node_start,
            "LogStartBatch": self._batch_start,
            "GenericExceptionOnRun": self._batch_error,
            "NodeExecuting": self._node_executing,
            "NodeFinished": self._node_finished,
            "SQLQuery": self._query,
            "MainEncounteredError": self._error,
            "MainKeyboardInterrupt": self._error,
        }
        if statements:
            self._handlers["SQLQueryStatus"] = self._query_status

    def read(self) -> Iterator[DbtEvent]:
        for text, line in decoded_lines(self._tail):
            self._log_writer.add(text, line.info)
            name = line.info.name
            if name in self._handlers and (name != "SQLQuery" or self._statements or b'"snapshot.' in text):
                with suppress(msgspec.DecodeError):
                    yield from self._handlers[name](line.info, self._decode_data(line.data))
        self._log_writer.flush()
        for unique_id, since in list(self._awaiting_sql.items()):
            if time.monotonic() - since > _SNAPSHOT_SQL_WAIT_SECONDS:
                yield from self._announce(self._running[unique_id])

    def _began(self, info: LogInfo, data: _Data) -> Iterator[DbtEvent]:
        self._invocation_id = info.invocation_id
        yield InvocationStarted(
            *(None if MASK in text else text for text in (info.invocation_id, data.version.lstrip("=")))
        )

    def _arguments(self, info: LogInfo, data: _Data) -> Iterator[DbtEvent]:
        self._expects_manifest = data.args.get("write_json") != "False"
        return iter(())

    def _target(self, info: LogInfo, data: _Data) -> Iterator[DbtEvent]:
        if data.target_name and MASK not in data.target_name:
            yield TargetChosen(data.target_name)

    def _error(self, info: LogInfo, data: _Data) -> Iterator[DbtEvent]:
        yield DbtFailure(self._errors.mask(data.exc))

    def _parsed(self, info: LogInfo, data: _Data) -> Iterator[DbtEvent]:
        if not self._expects_manifest:
            return
        self._expects_manifest = False
        # dbt empties and refills the manifest when it ends, and a short run may be doing so by now.
        for tries_left in reversed(range(_MANIFEST_TRIES)):
            try:
                project = self._read_project()
            except ArtifactError as error:
                if not tries_left:
                    log.warning("the manifest cannot be read, so events use only dbt's log: %s", error)
                time.sleep(0.05)
                continue
            if self._as_logged(project.invocation_id or "") != self._invocation_id:
                log.warning("another dbt run replaced the manifest. Give parallel runs their own --target-path.")
                return
            self._project = project
            if self._secret_values:
                self._unmasked_ids = {self._as_logged(each): each for each in project.nodes}
            yield project
            return

    def _as_logged(self, text: str) -> str:
        for value in self._secret_values:
            text = text.replace(value, MASK)
        return text

    def _id(self, data: _Data) -> str:
        return self._unmasked_ids.get(data.node_info.unique_id, data.node_info.unique_id)

    def _node_start(self, info: LogInfo, data: _Data) -> Iterator[DbtEvent]:
        yield from self._parsed(info, data)
        unique_id = self._id(data)
        if running := self._running.get(unique_id):
            running.depth += 1
            return
        node = self._project.nodes.get(unique_id) if self._project else None
        self._running[unique_id] = _Running(node or self._bare_node(data.node_info), _time(info))

    def _bare_node(self, info: _NodeInfo) -> Node:
        where = info.node_relation
        relation = Relation(where.database or "", where.schema or "", where.alias or "", where.relation_name or "")
        node = bare_node(info.unique_id, info.node_name, info.materialized, relation, info.node_path)
        # The log's path lacks the first folder, which is usually `models`.
        package = self._target_dir / "compiled" / node.package
        folders = [each.name for each in package.glob("*") if (each / info.node_path).is_file()] or ["models"]
        return replace(node, compiled_path=f"compiled/{node.package}/{folders[0]}/{info.node_path}")

    def _node_executing(self, info: LogInfo, data: _Data) -> Iterator[DbtEvent]:
        running = self._running.get(self._id(data))
        if running is None or running.announced:
            return
        node = running.node
        if node.kind is Kind.SNAPSHOT:
            self._awaiting_sql[node.unique_id] = time.monotonic()
            return
        if is_microbatch(node) and self._project:
            if running.depth == 1:
                return
            running.sql = read_compiled(node, self._target_dir, self._project.generated_at)
        elif node.kind in (Kind.MODEL, Kind.TEST, Kind.FUNCTION):
            with suppress(OSError), open(f"{self._target_dir}/{node.compiled_path}", "rb") as file:
                running.sql = file.read().decode(errors="replace").strip()
        yield from self._announce(running)

    def _announce(self, running: _Running) -> Iterator[DbtEvent]:
        self._awaiting_sql.pop(running.node.unique_id, None)
        if not running.announced:
            running.announced = True
            yield NodeStart(running.node, running.started_at, running.sql)

    def _query(self, info: LogInfo, data: _Data) -> Iterator[DbtEvent]:
        if (running := self._running.get(self._id(data))) is None:
            return
        if running.node.kind is Kind.SNAPSHOT and running.sql is None and (found := _SNAPSHOT_SQL.search(data.sql)):
            sql = (found[1] or found[2]).strip()
            running.sql = None if MASK in sql else sql
            yield from self._announce(running)
        if self._statements:
            yield from self._close_statement(running, info)
            running.statement = Statement(running.node.unique_id, data.sql, _time(info), _time(info))

    def _query_status(self, info: LogInfo, data: _Data) -> Iterator[DbtEvent]:
        if running := self._running.get(self._id(data)):
            yield from self._close_statement(running, info, query_id=data.query_id or None)

    def _close_statement(self, running: _Running, info: LogInfo, **known: Any) -> Iterator[DbtEvent]:
        if statement := running.statement:
            running.statement = None
            yield replace(statement, ended_at=_time(info), **known)

    def _batch_start(self, info: LogInfo, data: _Data) -> Iterator[DbtEvent]:
        if running := self._running.get(self._id(data)):
            running.batch_names[info.thread] = data.description
        return iter(())

    def _batch_error(self, info: LogInfo, data: _Data) -> Iterator[DbtEvent]:
        if running := self._running.get(self._id(data)):
            running.batch_errors[info.thread] = data.exc.removeprefix("Exception on worker thread. ")
        return iter(())

    def _node_finished(self, info: LogInfo, data: _Data) -> Iterator[DbtEvent]:
        unique_id, result = self._id(data), data.run_result or _RunResult()
        if (running := self._running.get(unique_id)) is None:
            return
        status, usage = status_of(result.status), self._warehouse.usage(result.adapter_response)
        running.depth -= 1
        if running.depth:
            running.batch_rows += [usage.rows] if status is Status.SUCCESS else []
            error = running.batch_errors.pop(info.thread, result.message or "")
            if status is Status.ERROR:
                name = running.batch_names.get(info.thread, "a batch")
                running.failed_batches.append(f"{name}: {self._errors.mask(error, running.sql or '')}")
            return
        yield from self._announce(running)
        # A statement that fails gets no status line.
        yield from self._close_statement(running, info, failed=status is Status.ERROR)
        del self._running[unique_id]
        if MASK not in result.status and not (running.node.is_ephemeral and status is not Status.ERROR):
            code = running.sql, running.node.relation.dotted if running.node.relation else None
            message = result_message(unique_id, status, result.message, result.num_failures, self._errors, *code)
            yield NodeResult(
                unique_id=unique_id,
                status=status,
                started_at=running.started_at,
                ended_at=_time(info),
                message=with_failed_batches(message, running.failed_batches),
                failures=result.num_failures if status in (Status.SUCCESS, Status.WARN, Status.FAIL) else None,
                usage=replace(usage, rows=_total(running.batch_rows)) if running.batch_rows else usage,
                sql=running.sql,
            )


def _total(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def _time(info: LogInfo) -> datetime:
    try:
        return msgspec.convert(info.ts, datetime)
    except msgspec.ValidationError:  # dbt has masked a short secret in it.
        return datetime.now(timezone.utc)
