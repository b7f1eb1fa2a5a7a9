"""run_results.json."""

import re
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from sys import intern
from typing import Any

import msgspec
from attrs import frozen
from msgspec import Raw, Struct

from dbtol.dbt.artifacts.files import FRESHNESS, RUN_RESULTS, SOURCES, Metadata, decode, read, utc
from dbtol.dbt.installed_version import is_v2_version
from dbtol.dbt.project.project_file import parse_variables
from dbtol.model import NodeResult, Status
from dbtol.model.run import RowLimit, RunArguments
from dbtol.secrets import Secrets
from dbtol.secrets.errors import ErrorMasker
from dbtol.warehouses import Warehouse

_STATUSES = {
    "success": Status.SUCCESS,
    "pass": Status.SUCCESS,
    "warn": Status.WARN,
    "fail": Status.FAIL,
    "skipped": Status.SKIPPED,
    "no-op": Status.REUSED,
    "reused": Status.REUSED,
}
# These give the count of a node's last statement, which may be a hook's query or a DROP.
_V2_BEFORE_BETA_2 = re.compile(r"2\.0\.0-?(a|preview|b(eta\.)?1$)")
_BATCHES_NAMED = 5
UNIT_TEST_FAILED = "The actual rows differ from the expected rows."
_ONE_ROW_OR_ERROR = "Got 1 failing row, or the test's SQL could not run: dbt Core v2 records both alike"


def status_of(word: str) -> Status:
    """Any other word (`error`, `runtime error`, a microbatch's `partial success`) is a failure."""
    return _STATUSES.get(word, Status.ERROR)


def result_message(
    unique_id: str, status: Status, message: str | None, failures: int | None, errors: ErrorMasker, *code: str | None
) -> str | None:
    """`code` is the node's SQL, and the name of its table."""
    if status is Status.FAIL and unique_id.startswith("unit_test."):
        return UNIT_TEST_FAILED
    if status in (Status.WARN, Status.FAIL) and failures and " " not in (message or ""):  # v2 says only `Error`.
        return f"Got {failures} failing {'row' if failures == 1 else 'rows'}"
    if status in (Status.SUCCESS, Status.REUSED) or not message:
        return message or None
    is_made_of_rows = unique_id.startswith("unit_test.")
    return errors.mask(message, " ".join(filter(None, [unique_id, *(() if is_made_of_rows else code)])))


def with_failed_batches(message: str | None, batches: Collection[str]) -> str | None:
    """dbt's message only counts them. Each of `batches` names one, and may go on with its error."""
    if not batches:
        return message
    more = [f"and {len(batches) - _BATCHES_NAMED} more"] if len(batches) > _BATCHES_NAMED else []
    return "\n".join([message or "ERROR", "Failed batches:", *sorted(batches)[:_BATCHES_NAMED], *more])


class _Timing(Struct, gc=False):
    started_at: datetime | None = None
    completed_at: datetime | None = None


class _Batches(Struct, gc=False):
    # The start and end of each.
    failed: list[tuple[str, str]] = []


class _Result(Struct, gc=False):
    unique_id: str
    status: str
    timing: list[_Timing] = []
    thread_id: str | None = None
    execution_time: float | None = None
    message: str | int | None = None
    failures: int | None = None
    adapter_response: dict[str, Any] | None = None
    compiled_code: str | None = None
    relation_name: str | None = None
    batch_results: _Batches | None = None

    @property
    def is_placeholder(self) -> bool:
        """When dbt Core v2 stops on an error, it writes this for every node, whether it was built or never begun."""
        return (self.thread_id, self.message, self.execution_time or 0) == ("main", "Compilation Error", 0)

    @property
    def outcome(self) -> Status:
        cancelled = self.status == "error" and "TaskCancelled" in str(self.message)
        return Status.INTERRUPTED if cancelled else status_of(self.status)

    def safe_message(self, errors: ErrorMasker) -> str | None:
        if self.unique_id.startswith("test.") and (self.status, self.message, self.failures) == ("fail", "Error", 1):
            return _ONE_ROW_OR_ERROR
        message, sql = None if self.message is None else str(self.message), self.compiled_code
        return result_message(self.unique_id, self.outcome, message, self.failures, errors, sql, self.relation_name)


class _RunResultsFile(Struct):
    metadata: Metadata
    results: list[Raw]
    elapsed_time: float = 0
    args: dict[str, Any] = {}


@frozen
class RunResults:
    metadata: Metadata
    started_at: datetime
    arguments: RunArguments
    nodes: tuple[NodeResult, ...]
    relation_names: Mapping[str, str]
    # dbt stopped on an error, and did not record what its nodes did.
    lost: bool

    @property
    def command(self) -> str:
        return self.arguments.command or "run"


def read_results(path: Path, warehouse: Warehouse, errors: ErrorMasker) -> RunResults:
    file = read(path, _RunResultsFile)
    latest = file.metadata.generated_at - timedelta(seconds=file.elapsed_time)
    nodes, relation_names, lost = [], {}, False
    is_v2 = is_v2_version(file.metadata.dbt_version)
    counts_any_statement = _V2_BEFORE_BETA_2.match(file.metadata.dbt_version or "")
    for raw in file.results:
        result = decode(raw, _Result, path)
        if result.is_placeholder:
            lost = True
            continue
        response = result.adapter_response or {}
        if counts_any_statement:
            response.pop("rows_affected", None)
        times = [utc(time) for step in result.timing for time in (step.started_at, step.completed_at) if time]
        # A skipped node has no times, and is listed after the node that it waited for.
        latest = max([latest, *times])
        failed_batches = [start for start, _ in result.batch_results.failed] if result.batch_results else []
        nodes.append(
            NodeResult(
                unique_id=intern(result.unique_id),
                status=result.outcome,
                started_at=min(times, default=latest),
                ended_at=max(times, default=latest),
                message=with_failed_batches(result.safe_message(errors), failed_batches),
                failures=result.failures,
                usage=warehouse.usage(response, is_v2=is_v2),
                sql=result.compiled_code.strip() if result.compiled_code else None,
            )
        )
        if result.relation_name:
            relation_names[nodes[-1].unique_id] = result.relation_name
    nodes.sort(key=lambda node: node.ended_at)
    began = file.metadata.invocation_started_at or file.metadata.generated_at - timedelta(seconds=file.elapsed_time)
    started_at = min([began, *(node.started_at for node in nodes)])
    arguments = _arguments(file.args, file.metadata.invocation_id)
    return RunResults(file.metadata, started_at, arguments, tuple(nodes), relation_names, lost)


def read_arguments(path: Path) -> RunArguments:
    file = read(path, _RunResultsFile)
    return _arguments(file.args, file.metadata.invocation_id)


def _arguments(args: Mapping[str, Any], invocation_id: str | None) -> RunArguments:
    """dbt Core v2 gives little but the command."""

    def text(*keys: str) -> str | None:
        return next((str(args[key]) for key in keys if args.get(key)), None)

    variables = args.get("vars")
    selection = args.get("select") or args.get("models") or args.get("selector") or ()
    sample: RowLimit | None = "sample" if args.get("sample") else None
    return RunArguments(
        invocation_id=invocation_id,
        command=text("which", "rpc_method"),
        profile=text("profile"),
        target=text("target"),
        project_dir=text("project_dir"),
        profiles_dir=text("profiles_dir"),
        variables=parse_variables(variables) if isinstance(variables, str) else variables,
        selection=(selection,) if isinstance(selection, str) else tuple(map(str, selection)),
        row_limit="empty" if args.get("empty") else sample,
        full_refresh=bool(args.get("full_refresh")),
        store_failures=bool(args.get("store_failures")),
        defer=bool(args.get("defer")),
        state=text("defer_state", "state"),
        latest_version_pointers=args.get("latest_version_pointer_enabled_by_default"),
    )


def redact_artifact(content: bytes, path: Path, secrets: Secrets, errors: ErrorMasker) -> bytes:
    """Any artifact, as the archive may have it."""
    if path.name == RUN_RESULTS:
        content = _redact_results(content, path, secrets, errors)
    elif path.name in (FRESHNESS, SOURCES):
        content = _redact_freshness(content, path, secrets, errors)
    return secrets.artifact(content)


def _redact_freshness(content: bytes, path: Path, secrets: Secrets, errors: ErrorMasker) -> bytes:
    file = decode(content, dict[str, Any], path)
    for result in file.get("results") or ():
        if result.get("error"):
            result["error"] = secrets.text(errors.mask(str(result["error"])))
    return msgspec.json.encode(file)


def _redact_results(content: bytes, path: Path, secrets: Secrets, errors: ErrorMasker) -> bytes:
    """Without `--vars` values, the command line that holds them, and row values."""
    file = decode(content, dict[str, Raw], path)
    shaped = decode(content, _RunResultsFile, path)

    def kept(raw: Raw) -> object:
        result = decode(raw, _Result, path)
        if result.outcome is Status.SUCCESS:
            return raw
        message = result.safe_message(errors)
        return decode(raw, dict[str, Raw], path) | {"message": message and secrets.text(message)}

    arguments = {key: value for key, value in shaped.args.items() if key not in ("vars", "invocation_command")}
    return msgspec.json.encode(file | {"args": arguments, "results": [kept(raw) for raw in shaped.results]})
