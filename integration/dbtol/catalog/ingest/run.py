"""The one way by which a run enters the catalog."""

from contextlib import closing
from datetime import datetime
from typing import Any, Literal

from msgspec.structs import replace
from sqlalchemy import Connection

from dbtol.catalog.anomalies.builds import judge_run
from dbtol.catalog.anomalies.measured import record_measurements
from dbtol.catalog.cost.usage_totals import tie_queries_to_run
from dbtol.catalog.ingest.applied_state import apply_run, has_sound_manifest
from dbtol.catalog.ingest.environment_choice import ChosenEnvironment, choose_environment
from dbtol.catalog.ingest.node_records import NodeRecords
from dbtol.catalog.ingest.relations import save_relations
from dbtol.catalog.ingest.run_history import EXECUTING_COMMANDS, invocation_key, record_run
from dbtol.catalog.projects.cross_project_links import relink
from dbtol.catalog.projects.environments import ensure_environment, ensure_project, mark_changed
from dbtol.catalog.projects.retention import forget_old_runs
from dbtol.catalog.store.documents import BUILT, Record, encode
from dbtol.lineage.tables.store import LineageStore
from dbtol.lineage.trace_cache import TraceCache
from dbtol.model import Run
from dbtol.settings import Settings


class IngestResult(Record, frozen=True):
    outcome: Literal["new", "known", "described", "ci"]
    project_id: int
    project: str
    environment: str
    invocation_id: str


def ingest_run(
    connection: Connection, run: Run, settings: Settings, project: str | None = None, environment: str | None = None
) -> IngestResult:
    """Call it within `Database.writing()`, with a run that is free of secrets. Runs may come again, in any order.

    By default the run goes to the project of its dbt project's name, and the environment of its target and tables.
    """
    invocation = run.invocation
    key = invocation_key(invocation)
    project = project or invocation.project_name
    project_id = ensure_project(connection, project)
    manifest_at = _manifest_time(run)
    if environment:
        chosen = ChosenEnvironment(ensure_environment(connection, project_id, environment))
    else:
        chosen = choose_environment(connection, project_id, run, manifest_at)
    row, name = chosen.row, chosen.row.name
    if row.type == "ci":
        return IngestResult("ci", project_id, project, name, key)

    evidence = run if chosen.is_sure else _without_successes(run)
    newest = row.manifest_at is None or manifest_at >= row.manifest_at
    nodes = NodeRecords(connection, row.id)
    with closing(LineageStore(settings)) as store:
        # The catalog traces only SQL that it has masked.
        apply_run(nodes, evidence, manifest_at, row.manifest_at, TraceCache(store, holds_secret=lambda _: False))
    save_relations(nodes)
    judge_run(nodes, run)
    record_measurements(nodes, run.project)
    outcome: Literal["new", "known", "described"] = "described"
    if invocation.command in EXECUTING_COMMANDS:
        outcome = "new" if record_run(nodes, run) else "known"
        if outcome == "new":
            tie_queries_to_run(connection, row.id, invocation)
        forget_old_runs(connection, row.id, settings)

    values = _facts(run, row, newest and chosen.is_sure)
    if newest and has_sound_manifest(evidence):
        values["manifest_at"] = manifest_at
    times = [invocation.started_at, row.last_run_at, *(result.checked_at for result in run.freshness[:1])]
    mark_changed(connection, row.id, last_run_at=max(filter(None, times)), **values)
    relink(connection)
    return IngestResult(outcome, project_id, project, name, key)


def _without_successes(run: Run) -> Run:
    """They may be another tenant's, and so may its manifest."""
    results = tuple(each for each in run.results or () if each.status not in BUILT)
    return replace(
        run, project=None, results=results, freshness=tuple(each for each in run.freshness if each.status == "error")
    )


def _manifest_time(run: Run) -> datetime:
    """In a live target directory, a later command may have replaced the run's manifest."""
    project, invocation = run.project, run.invocation
    later = project and project.invocation_id != invocation.invocation_id and project.generated_at
    return later or invocation.started_at


def _facts(run: Run, row: Any, newest: bool) -> dict[str, object]:
    invocation = run.invocation
    facts = {
        "dbt_project": invocation.project_name,
        "target": invocation.target_exists and invocation.target_name,
        "adapter": run.project and run.project.adapter,
        "namespace": invocation.location and invocation.location.namespace,
        "groups": run.project and has_sound_manifest(run) and encode(run.project.groups),
    }
    return {name: value for name, value in facts.items() if value and (newest or getattr(row, name) is None)}
