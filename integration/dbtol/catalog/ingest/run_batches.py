"""Invocations of a DAG run that enter the catalog together, so that the project is compared and traced once."""

from collections.abc import Sequence

from msgspec.structs import replace
from sqlalchemy import Connection, select

from dbtol.catalog.cost.usage_totals import tie_queries_to_run
from dbtol.catalog.ingest.dag_runs import dag_run_of, group_dag_runs
from dbtol.catalog.ingest.node_changes import what_changed
from dbtol.catalog.ingest.node_records import NodeRecords
from dbtol.catalog.ingest.run import IngestResult, ingest_run
from dbtol.catalog.ingest.run_history import EXECUTING_COMMANDS, executed, invocation_key, record_run
from dbtol.catalog.projects.retention import forget_old_runs
from dbtol.catalog.store import tables
from dbtol.catalog.store.documents import UNFINISHED
from dbtol.locations.base import STATE_COMMAND
from dbtol.model import Kind, NodeResult, Outcome, Project, Run, TableFacts
from dbtol.model.project import BUILT_KINDS
from dbtol.settings import Settings

# A batch is one transaction, and other writers wait for it.
_MOST_RUNS = 250


class RunBatch:
    """Runs of one project and target which leave the same state whether they are applied in turn or as one."""

    def __init__(self, first: Run) -> None:
        self.runs = [first]
        self._ran = {result.unique_id for result in first.results or ()}

    @property
    def is_open(self) -> bool:
        return len(self.runs) < _MOST_RUNS and _is_sound_task(self.runs[-1])

    def add(self, run: Run) -> bool:
        """False if it must go into the next batch."""
        last = self.runs[-1]
        if not (self.is_open and _is_sound_task(run) and (project := _shared_project(last, run))):
            return False
        # A batch's row counts are judged as one run's, and so are its tests.
        new, held = run.invocation, last.invocation
        if (new.full_refresh, new.row_limit) != (held.full_refresh, held.row_limit):
            return False
        again = [result for result in run.results or () if result.unique_id in self._ran]
        # A later result would hide an earlier one that still counts: a table that was built, or a test's verdict.
        hides = any(Kind.of(each.unique_id) in BUILT_KINDS or each.status in UNFINISHED for each in again)
        if hides or run.invocation.started_at < last.invocation.started_at:
            return False
        self.runs.append(replace(run, project=project))
        self._ran.update(result.unique_id for result in run.results or ())
        return True


def ingest_batch(
    connection: Connection, runs: Sequence[Run], settings: Settings, project: str | None, environment: str | None
) -> list[IngestResult]:
    """As `ingest_run` for each run of a batch. It also groups those of a DAG run."""
    are_tasks = _is_sound_task(runs[0])
    whole = _as_state(runs) if are_tasks else runs[0]
    taken = ingest_run(connection, whole, settings, project, environment)
    if taken.outcome == "ci" or dag_run_of(whole.invocation) is None:
        return [replace(taken, invocation_id=invocation_key(run.invocation)) for run in runs]
    query = select(tables.environments.c.id).filter_by(project_id=taken.project_id, name=taken.environment)
    nodes = NodeRecords(connection, connection.execute(query).scalar_one())
    results = [_record_task(nodes, run, taken) for run in runs] if are_tasks else [taken]
    nodes.save()
    group_dag_runs(nodes, runs, whole.project)
    forget_old_runs(connection, nodes.environment_id, settings)
    return results


def _record_task(nodes: NodeRecords, run: Run, batch: IngestResult) -> IngestResult:
    key = invocation_key(run.invocation)
    for result in run.results or ():
        # The state names the batch's last invocation for all of its results.
        state = nodes.records[result.unique_id].state if result.unique_id in nodes.records else None
        if state and state.last and state.last.at == result.ended_at:
            state.last = replace(state.last, invocation_id=key)
    if is_new := record_run(nodes, run):
        tie_queries_to_run(nodes.connection, nodes.environment_id, run.invocation)
    return replace(batch, outcome="new" if is_new else "known", invocation_id=key)


def _as_state(runs: Sequence[Run]) -> Run:
    """The last of a batch, with the results of them all, and each node as it was when it ran. It is not recorded."""
    last = runs[-1]
    assert last.project
    nodes = dict(last.project.nodes)
    facts: dict[str, TableFacts] = {}
    results: list[NodeResult] = []
    ephemeral = [each for each, node in nodes.items() if node.is_ephemeral]
    for run in runs:
        assert run.project
        results += executed(run)
        inlined = [each for each in ephemeral if run.project.nodes[each].compiled_sql]
        ran = [result.unique_id for result in run.results or () if result.unique_id in nodes]
        nodes.update({each: run.project.nodes[each] for each in ran + inlined})
        facts.update(run.project.tables)
    results.sort(key=lambda result: result.ended_at)
    project = replace(last.project, nodes=nodes, tables=facts)
    return Run(replace(last.invocation, command=STATE_COMMAND), project, tuple(results))


def _is_sound_task(run: Run) -> bool:
    invocation = run.invocation
    return (
        dag_run_of(invocation) is not None
        and invocation.command in EXECUTING_COMMANDS - {"clone", "freshness"}
        and invocation.outcome is not Outcome.ERROR
        and invocation.target_name is not None
        and run.project is not None
        and run.project.invocation_id == invocation.invocation_id
        and bool(run.results)
        and not run.freshness
    )


def _shared_project(first: Run, second: Run) -> Project | None:
    """The second's, with the first's record for each equal node. None unless both are of one version of a project."""
    assert first.project and second.project
    old, new = first.project.nodes, second.project.nodes
    if old.keys() != new.keys() or first.invocation.location != second.invocation.location:
        return None
    own = {each: node for each, node in new.items() if node != old[each]}
    # A batch of runs that share few records would fill the memory.
    if len(own) >= len(new) / 2 or any(what_changed(old[each], node) for each, node in own.items()):
        return None
    return replace(second.project, nodes={**old, **own})
