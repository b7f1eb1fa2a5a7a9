"""Current state from the Discovery API, for the nodes that no run we read has built."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from dbtol.dbt.artifacts.files import utc
from dbtol.dbt.artifacts.run_results import result_message, status_of
from dbtol.locations.base import STATE_COMMAND, LocationError
from dbtol.locations.dbt_cloud.api import Api
from dbtol.model import Column, FreshnessResult, Invocation, Node, NodeResult, Outcome, Project, Run, Status, TableFacts
from dbtol.model.run_ids import run_id
from dbtol.secrets.errors import ErrorMasker

_PAGE = 500
_EXECUTION = (
    "lastRunId lastRunStatus lastRunError lastRunGeneratedAt lastSuccessRunId executeStartedAt executeCompletedAt"
)
_CATALOG = "catalog { runGeneratedAt rowCountStat bytesStat columns { name type index comment } }"
_FIELDS = {
    "models": f"rawCode compiledCode executionInfo {{ {_EXECUTION} }} {_CATALOG}",
    "seeds": f"executionInfo {{ {_EXECUTION} }} {_CATALOG}",
    "snapshots": f"executionInfo {{ {_EXECUTION} }} {_CATALOG}",
    "tests": f"executionInfo {{ {_EXECUTION} lastRunFailures }}",
    "sources": f"freshness {{ freshnessStatus snapshottedAt maxLoadedAt maxLoadedAtTimeAgoInS }} {_CATALOG}",
}
_FRESHNESS: dict[str, Literal["pass", "warn", "error"]] = {"pass": "pass", "warn": "warn", "error": "error"}


class _Shape(Struct, rename="camel"):
    pass


class _Execution(_Shape):
    last_run_id: int | None = None
    last_run_status: str | None = None
    last_run_error: str | None = None
    last_run_failures: int | None = None
    last_run_generated_at: datetime | None = None
    # These three are of the last success, which may be an earlier run.
    last_success_run_id: int | None = None
    execute_started_at: datetime | None = None
    execute_completed_at: datetime | None = None


class _Column(_Shape):
    name: str | None = None
    type: str | None = None
    index: int | None = None
    comment: str | None = None


class _Catalog(_Shape):
    run_generated_at: datetime | None = None
    row_count_stat: int | None = None
    bytes_stat: int | None = None
    columns: list[_Column] | None = None


class _Freshness(_Shape):
    freshness_status: str | None = None
    snapshotted_at: datetime | None = None
    max_loaded_at: datetime | None = None
    max_loaded_at_time_ago_in_s: float | None = None


class _Applied(_Shape):
    unique_id: str
    raw_code: str | None = None
    compiled_code: str | None = None
    execution_info: _Execution | None = None
    catalog: _Catalog | None = None
    freshness: _Freshness | None = None


class _Edge(_Shape):
    node: _Applied


class _PageInfo(_Shape):
    has_next_page: bool = False
    end_cursor: str | None = None


class _Page(_Shape):
    edges: list[_Edge]
    page_info: _PageInfo


def probe(api: Api, environment_id: int) -> None:
    _page(api, environment_id, "seeds", 1, None)


def current_state(api: Api, environment_id: int, project: Project, is_read: Callable[[int | None], bool]) -> Run:
    """`project` is the newest manifest. `is_read` says whether a run reaches us by its artifacts, which know more."""
    nodes, tables, results, freshness = dict(project.nodes), {}, [], []
    for applied in _applied(api, environment_id):
        if (node := nodes.get(applied.unique_id)) is None:
            continue
        if applied.execution_info and (result := _result(node, applied.execution_info, is_read)):
            sql = (applied.compiled_code or "").strip() or None
            nodes[node.unique_id] = replace(node, compiled_sql=sql, raw_sql=applied.raw_code or node.raw_sql)
            results.append(replace(result, sql=sql if result.status is Status.SUCCESS else None))
        if applied.catalog and (facts := _facts(node, applied.catalog)):
            tables[node.unique_id] = facts
        if applied.freshness and (checked := _checked(node, applied.freshness)):
            freshness.append(checked)
    at = project.generated_at
    assert at is not None
    invocation = Invocation(run_id(at, STATE_COMMAND), STATE_COMMAND, at, project.name, outcome=Outcome.SUCCESS)
    results.sort(key=lambda result: result.ended_at)
    return Run(invocation, replace(project, nodes=nodes, tables=tables), tuple(results), tuple(freshness))


def _applied(api: Api, environment_id: int) -> Iterator[_Applied]:
    for kind in _FIELDS:
        after = None
        while True:
            page = _page(api, environment_id, kind, _PAGE, after)
            yield from (edge.node for edge in page.edges)
            if not page.page_info.has_next_page or page.page_info.end_cursor in (None, after):
                break
            after = page.page_info.end_cursor


def _page(api: Api, environment_id: int, kind: str, first: int, after: str | None) -> _Page:
    query = (
        "query State($environment: BigInt!, $first: Int!, $after: String) { environment(id: $environment) { applied { "
        f"{kind}(first: $first, after: $after) {{ pageInfo {{ hasNextPage endCursor }} "
        f"edges {{ node {{ uniqueId {_FIELDS[kind]} }} }} }} }} }} }}"
    )
    data = api.discover(query, {"environment": environment_id, "first": first, "after": after})
    try:
        # Not strict, since a BigInt may come as text.
        return msgspec.convert(data["environment"]["applied"][kind], _Page, strict=False)
    except (LookupError, TypeError, msgspec.ValidationError) as error:
        raise LocationError(f"{api.discovery_url} gives no {kind} of environment {environment_id}: {error}") from None


def _result(node: Node, ran: _Execution, is_read: Callable[[int | None], bool]) -> NodeResult | None:
    status = status_of((ran.last_run_status or "skipped").lower())
    failed = status in (Status.ERROR, Status.FAIL, Status.WARN)
    if failed and ran.last_run_generated_at and not is_read(ran.last_run_id):
        at = utc(ran.last_run_generated_at)
        code = node.raw_sql, node.compiled_sql, node.relation.dotted if node.relation else None
        message = result_message(
            node.unique_id, status, ran.last_run_error, ran.last_run_failures, ErrorMasker(), *code
        )
        return NodeResult(node.unique_id, status, at, at, message, ran.last_run_failures)
    # A test's last success says nothing once a later run has tested again.
    if ran.execute_completed_at and not is_read(ran.last_success_run_id) and not (failed and node.test):
        ended_at = utc(ran.execute_completed_at)
        return NodeResult(node.unique_id, Status.SUCCESS, utc(ran.execute_started_at or ended_at), ended_at)
    return None


def _facts(node: Node, catalog: _Catalog) -> TableFacts | None:
    if not (node.relation and catalog.columns and catalog.run_generated_at):
        return None
    ordered = sorted(catalog.columns, key=lambda column: column.index or 0)
    columns = tuple(Column(each.name, each.type, each.comment or "") for each in ordered if each.name)
    return TableFacts(node.relation, columns, utc(catalog.run_generated_at), catalog.row_count_stat, catalog.bytes_stat)


def _checked(node: Node, fresh: _Freshness) -> FreshnessResult | None:
    if not ((status := _FRESHNESS.get((fresh.freshness_status or "").lower())) and fresh.snapshotted_at):
        return None
    loaded_at = fresh.max_loaded_at and utc(fresh.max_loaded_at)
    return FreshnessResult(
        node.unique_id, status, utc(fresh.snapshotted_at), loaded_at, fresh.max_loaded_at_time_ago_in_s
    )
