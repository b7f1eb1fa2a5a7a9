"""A run's row, its results, and what it adds to the daily totals."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import timezone
from functools import cache
from typing import Any

from msgspec.structs import replace
from sqlalchemy import delete, insert, select

from dbtol.catalog.cost.savings import update_savings
from dbtol.catalog.ingest.critical_path import critical_path
from dbtol.catalog.ingest.node_records import NodeRecords
from dbtol.catalog.planned_nodes import KINDS_OF_COMMAND, OPERATION, is_run_by, selected_by
from dbtol.catalog.store import daily_totals, tables
from dbtol.catalog.store.database import storable
from dbtol.catalog.store.documents import CONFIG, FAILED, UNFINISHED, Counts, RunStatus, RunSummary, digest, encode
from dbtol.locations.base import STATE_COMMAND
from dbtol.model import Invocation, Kind, NodeResult, Outcome, Project, Run, Status
from dbtol.model.project import BUILT_KINDS, CREATED_KINDS, TEST_KINDS
from dbtol.selectors.selection import NodeSelector
from dbtol.warehouses import warehouse_for

# `compile` and `generate` write results too, all successes, for nodes that they never built.
EXECUTING_COMMANDS = frozenset(KINDS_OF_COMMAND)
_NEVER_RUN = frozenset({Kind.EXPOSURE, Kind.SAVED_QUERY})
_MEASURED = BUILT_KINDS | TEST_KINDS
_FRESHNESS = {"pass": Status.SUCCESS, "warn": Status.WARN, "error": Status.ERROR}
# A job's name is part of an index, whose entries PostgreSQL limits.
_JOB_LENGTH = 200


def invocation_key(invocation: Invocation) -> str:
    return invocation.invocation_id or invocation.run_id


def executed(run: Run) -> Sequence[NodeResult]:
    """The results of what was built and tested."""
    # When a macro fails, dbt Core v2 gives every model an error.
    if run.invocation.command not in (EXECUTING_COMMANDS - {OPERATION}) | {STATE_COMMAND}:
        return ()
    # dbt Core v2 lists ephemeral models as skipped, and v1 exposures as no-ops.
    ephemeral = {each for each, node in run.project.nodes.items() if node.is_ephemeral} if run.project else set()
    results = [
        each
        for each in run.results or ()
        if each.status in FAILED or not (each.unique_id in ephemeral or Kind.of(each.unique_id) in _NEVER_RUN)
    ]
    if run.invocation.command != "clone":
        return results
    # A clone reuses another environment's table. As a build, it would pull down the model's average time.
    return [replace(each, status=Status.REUSED) if each.status is Status.SUCCESS else each for each in results]


def job_of(invocation: Invocation) -> str:
    """One name for the runs that do the same work."""
    row_limit = [f"--{invocation.row_limit}"] if invocation.row_limit else []
    command = " ".join((invocation.command, *row_limit, *invocation.selection))
    job = storable(f"{invocation.job.name} ({command})" if invocation.job else command)
    return job if len(job) <= _JOB_LENGTH else f"{job[:_JOB_LENGTH]}... {digest(job.encode())[:6]}"


def record_run(nodes: NodeRecords, run: Run) -> bool:
    """False if it was there. A run that was stored before its results arrived is stored again."""
    connection, invocation = nodes.connection, run.invocation
    key = {"environment_id": nodes.environment_id, "invocation_id": invocation_key(invocation)}
    ran = executed(run)
    reported = _freshness_results(run) if invocation.command == "freshness" else ran
    results = list({each.unique_id: each for each in reported if each.unique_id in nodes.records}.values())
    if invocation.command == "freshness":  # A model's results are its builds. Its check is in its state.
        results = [each for each in results if Kind.of(each.unique_id) is Kind.SOURCE]
    has_results = connection.scalar(select(tables.runs.c.has_results).filter_by(**key))
    if has_results or (has_results is not None and not results):
        return False
    connection.execute(delete(tables.runs).filter_by(**key))
    unreached = _unreached(nodes, run, results)
    summary = _summary(run, _status(run, ran), reported, unreached)
    results += unreached
    path = critical_path(run.project, ran, gated=invocation.command == "build") if run.project else []
    values = {"started_at": invocation.started_at, "job": summary.job, "has_results": bool(results), "in_full": True}
    adding = insert(tables.runs).values(
        **key, **values, row_limit=invocation.row_limit, summary=encode(summary), critical_path=encode(path)
    )
    run_id = connection.scalar(adding.returning(tables.runs.c.id))
    if results:
        connection.execute(insert(tables.results), [_row(nodes, run, each) | {"run_id": run_id} for each in results])
        nodes.save_statements()
        day = invocation.started_at.astimezone(timezone.utc).date()
        measures = _measures(nodes, run, results)
        daily_totals.add(connection, nodes.environment_id, day, summary.job, measures, invocation.row_limit)
        update_savings(connection, nodes.environment_id, [day])
    return True


def _unreached(nodes: NodeRecords, run: Run, results: Iterable[NodeResult]) -> list[NodeResult]:
    """What an aborted run was to do and never began, as far as its selection tells."""
    invocation = run.invocation
    if invocation.outcome is not Outcome.ABORTED or invocation.other_filters:
        return []
    project = {
        each: record
        for each, record in nodes.records.items()
        if (each in run.project.nodes if run.project else record.state.defined) and not record.state.external
    }

    @cache
    def configs() -> Mapping[int, Mapping[str, Any]]:
        return CONFIG.read(nodes.connection, (record.id for record in project.values()))

    summaries = {each: record.summary for each, record in project.items()}
    selector = NodeSelector(summaries, invocation.project_name, lambda each: configs().get(project[each].id, {}))
    chosen = selected_by(selector, invocation.selection, invocation.exclusion) or set()
    at = invocation.ended_at or invocation.started_at
    return [
        NodeResult(each, Status.UNREACHED, at, at)
        for each in sorted(chosen - {result.unique_id for result in results})
        if is_run_by(invocation.command, summaries[each])
    ]


def _freshness_results(run: Run) -> Sequence[NodeResult]:
    return [
        NodeResult(each.unique_id, _FRESHNESS[each.status], each.checked_at, each.checked_at, each.message)
        for each in run.freshness
    ]


def _row(nodes: NodeRecords, run: Run, result: NodeResult) -> dict[str, object]:
    record = nodes.records[result.unique_id]
    return {
        "node_id": record.id,
        "status": result.status.value,
        "start": (result.started_at - run.invocation.started_at).total_seconds(),
        "seconds": result.seconds,
        "failures": result.failures,
        "row_count": _rows_written(run.project, result),
        "message": result.message and storable(result.message),
        "sql_digest": nodes.keep_sql(record, result.sql, result.ended_at) if result.sql else None,
    }


def _rows_written(project: Project | None, result: NodeResult) -> int | None:
    if project is None or (node := project.nodes.get(result.unique_id)) is None:
        return None
    return warehouse_for(project.adapter).counts.written(node, result.usage)


def _summary(run: Run, status: RunStatus, results: Sequence[NodeResult], unreached: Sequence[NodeResult]) -> RunSummary:
    invocation, job = run.invocation, run.invocation.job
    # Every freshness check counts as a source's.
    only_kind = Kind.SOURCE if invocation.command == "freshness" else None
    statuses = [(only_kind or Kind.of(result.unique_id), result.status) for result in (*results, *unreached)]

    def counts(kinds: Collection[Kind]) -> Counts:
        return Counts.of(status for kind, status in statuses if kind in kinds)

    return RunSummary(
        invocation_id=invocation_key(invocation),
        status=status,
        command=invocation.command,
        job=job_of(invocation),
        started_at=invocation.started_at,
        seconds=((invocation.ended_at or invocation.started_at) - invocation.started_at).total_seconds(),
        models=counts(CREATED_KINDS),
        tests=counts(TEST_KINDS),
        sources=counts({Kind.SOURCE}),
        selection=invocation.selection,
        dbt_version=invocation.dbt_version,
        commit=invocation.commit,
        error=invocation.error or ("The macro failed." if _macro_failed(invocation) else None),
        signal=invocation.signal,
        exclusion=invocation.exclusion,
        other_filters=invocation.other_filters,
        task=storable(job.task) if job and job.task else None,
        try_number=job.try_number if job else None,
        parent_run_id=job.parent.run_id if job and job.parent else None,
        retry_of=invocation.retry_of,
        row_limit=invocation.row_limit,
    )


def _macro_failed(invocation: Invocation) -> bool:
    return invocation.command == OPERATION and invocation.outcome is Outcome.NODES_FAILED


def _status(run: Run, results: Iterable[NodeResult]) -> RunStatus:
    if run.invocation.outcome is Outcome.ABORTED:
        return "aborted"
    # A hook that fails has a result like a model's.
    broke = any(each.status in FAILED and Kind.of(each.unique_id) not in TEST_KINDS for each in results)
    broke |= run.invocation.command == "freshness" and any(each.query_failed for each in run.freshness)
    broke |= _macro_failed(run.invocation)
    return "failed" if broke or run.invocation.outcome is Outcome.ERROR else "success"


def _measures(nodes: NodeRecords, run: Run, results: Iterable[NodeResult]) -> Mapping[str, Mapping[int, float]]:
    measures: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    billing = warehouse_for(run.project.adapter if run.project else None).billing
    units = [unit for unit in billing.units if unit.in_results]
    for result in results:
        record, amounts = nodes.records[result.unique_id], {}
        node, failed = record.summary, result.status in FAILED
        if result.status in UNFINISHED or node.kind not in _MEASURED:
            continue
        if result.status is Status.REUSED:
            amounts = {} if node.test else {daily_totals.REUSES: 1.0}
        elif node.test:
            amounts = {daily_totals.TESTS: 1.0, daily_totals.TEST_SECONDS: result.seconds}
            amounts |= {daily_totals.TEST_FAILURES: 1.0} if failed else {}
        elif failed:
            amounts = {daily_totals.FAILURES: 1.0, daily_totals.FAILED_SECONDS: result.seconds}
        else:
            amounts = {daily_totals.BUILDS: 1.0, daily_totals.BUILD_SECONDS: result.seconds}
        for unit in units:
            if unit.in_results and (used := unit.in_results(result.usage)) is not None:
                amounts[daily_totals.usage_measure(unit.name, tests=bool(node.test))] = used
        owners = [nodes.records[each].id for each in node.tested if each in nodes.records] if node.test else [record.id]
        for measure, amount in amounts.items():
            # A test of several nodes passes or fails for each, but its time and usage are spent once.
            share = (
                amount if measure in (daily_totals.TESTS, daily_totals.TEST_FAILURES) else amount / max(len(owners), 1)
            )
            for node_id in owners:
                measures[measure][node_id] += share
    return measures
