"""Gives the invocations of one DAG run a row that stands for them all. Each keeps its own row and results."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

from msgspec.structs import astuple
from sqlalchemy import delete, insert, select, update

from dbtol.catalog.ingest.critical_path import critical_path
from dbtol.catalog.ingest.node_records import NodeRecords
from dbtol.catalog.ingest.run_history import invocation_key
from dbtol.catalog.ingest.task_tries import final_summary, reuses_parent_id, tries_of_each_task
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import batches, fetch, storable
from dbtol.catalog.store.documents import NEVER_BEGUN, Counts, RunSummary, decode_run, digest, encode
from dbtol.model import Invocation, NodeResult, Project, Run, RunRef, Status

_WORST_FIRST = ("failed", "aborted", "success")
_NAME_LENGTH = 250


def dag_run_of(invocation: Invocation) -> RunRef | None:
    return (invocation.job.dag_run or invocation.job.root) if invocation.job else None


def group_dag_runs(nodes: NodeRecords, runs: Iterable[Run], project: Project | None) -> None:
    """Call it once the runs are recorded."""
    names, invocations = {}, defaultdict(list)
    for run in runs:
        if dag_run := dag_run_of(run.invocation):
            names[dag_run.run_id] = dag_run.name
            invocations[dag_run.run_id].append(invocation_key(run.invocation))
    table = tables.runs
    for root_id, keys in invocations.items():
        for dag_run_id, own_keys in _divided(nodes, root_id, keys).items():
            for batch in batches(own_keys):
                own = update(table).filter_by(environment_id=nodes.environment_id)
                nodes.connection.execute(own.where(table.c.invocation_id.in_(batch)).values(dag_run_id=dag_run_id))
            _regroup(nodes, dag_run_id, names[root_id], project)


def _divided(nodes: NodeRecords, root_id: str, keys: Sequence[str]) -> dict[str, list[str]]:
    """The keys by the id of their DAG run. That is the root's, with a prefix each time that it is used again."""
    connection, table = nodes.connection, tables.runs
    own = select(*table.c["dag_run_id", "summary"]).filter_by(environment_id=nodes.environment_id)
    divided: dict[str, list[RunSummary]] = defaultdict(list)
    new: list[RunSummary] = []
    for batch in batches(keys):
        for known_id, summary in fetch(connection, own.where(table.c.invocation_id.in_(batch))):
            part = decode_run(summary)
            (divided[known_id] if known_id else new).append(part)
    new.sort(key=lambda part: part.started_at)
    if new:
        earlier = own.where(table.c.dag_run_id.endswith(root_id), table.c.started_at <= new[0].started_at)
        dag_run_id = connection.scalar(earlier.order_by(table.c.started_at.desc()).limit(1)) or root_id
        rows = fetch(connection, own.filter_by(dag_run_id=dag_run_id).where(tables.is_invocation))
        others = sorted((decode_run(row.summary) for row in rows), key=lambda part: part.started_at)
        for part in new:
            if reuses_parent_id(part, others, was_reused=dag_run_id != root_id):
                dag_run_id, others = f"{digest(part.invocation_id.encode())[:8]}-{root_id}", []
            others.append(part)
            divided[dag_run_id].append(part)
    return {each: [part.invocation_id for part in parts] for each, parts in divided.items()}


def _regroup(nodes: NodeRecords, dag_run_id: str, name: str, project: Project | None) -> None:
    connection, table = nodes.connection, tables.runs
    key = {"environment_id": nodes.environment_id, "dag_run_id": dag_run_id}
    rows = fetch(connection, select(table).filter_by(**key).order_by(table.c.started_at))
    parts = {row.id: decode_run(row.summary) for row in rows if row.invocation_id != dag_run_id}
    if len(parts) < 2:
        return
    results, statuses = _results(nodes, key, parts)
    standing = [final_summary(tries, statuses) for tries in tries_of_each_task(parts.values())]
    summary = _summary(dag_run_id, name, list(parts.values()), standing)
    if project:
        path = encode(critical_path(project, results, gated=True))
    else:
        path = next((row.critical_path for row in rows if row.id not in parts), encode([]))
    connection.execute(delete(table).filter_by(**key, invocation_id=dag_run_id))
    connection.execute(update(table).filter_by(**key, is_part=False).values(is_part=True))
    values = {"invocation_id": dag_run_id, "started_at": summary.started_at, "job": summary.job, "in_full": True}
    connection.execute(
        insert(table).values(**key, **values, has_results=bool(results), summary=encode(summary), critical_path=path)
    )


def _results(
    nodes: NodeRecords, key: dict[str, Any], parts: dict[int, RunSummary]
) -> tuple[list[NodeResult], dict[str, dict[str, Status]]]:
    """Each node's last result, and by invocation id the statuses of all."""
    unique_ids = {record.id: each for each, record in nodes.records.items()}
    columns = tables.results.c["run_id", "node_id", "status", "start", "seconds"]
    query = select(*columns).join(tables.runs).filter_by(**key).order_by(tables.runs.c.started_at)
    last: dict[int, NodeResult] = {}
    statuses: dict[str, dict[str, Status]] = defaultdict(dict)
    for run_id, node_id, status, start, seconds in fetch(nodes.connection, query):
        statuses[parts[run_id].invocation_id][unique_ids[node_id]] = Status(status)
        if Status(status) not in NEVER_BEGUN or node_id not in last:
            began = parts[run_id].started_at + timedelta(seconds=start)
            last[node_id] = NodeResult(unique_ids[node_id], Status(status), began, began + timedelta(seconds=seconds))
    return list(last.values()), statuses


def _summary(dag_run_id: str, name: str, parts: Sequence[RunSummary], standing: Sequence[RunSummary]) -> RunSummary:
    """`standing` says how each task ended."""
    started_at = parts[0].started_at
    ended_at = max(part.started_at + timedelta(seconds=part.seconds) for part in parts)
    return RunSummary(
        invocation_id=dag_run_id,
        status=min((part.status for part in standing), key=_WORST_FIRST.index),
        command=", ".join(dict.fromkeys(part.command for part in parts)),
        job=storable(name)[:_NAME_LENGTH],
        started_at=started_at,
        seconds=(ended_at - started_at).total_seconds(),
        models=_total(part.models for part in standing),
        tests=_total(part.tests for part in standing),
        sources=_total(part.sources for part in standing),
        selection=(),
        dbt_version=parts[-1].dbt_version,
        commit=parts[-1].commit,
        error=next((f"{part.job}: {part.error}" for part in standing if part.error), None),
        invocations=len(parts),
    )


def _total(counts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip(*map(astuple, counts), strict=True)))
