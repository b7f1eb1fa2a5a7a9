"""The causes that no node's result tells of: a project that does not parse, a hook, a connection, an abort."""

import re
from datetime import datetime

from sqlalchemy import Connection, func, select

from dbtol.catalog.alerts.records import Cause
from dbtol.catalog.answer_cache import per_view
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.queries.unfinished_runs import unfinished_runs
from dbtol.catalog.store import tables
from dbtol.catalog.store.documents import NodeSummary, RunSummary
from dbtol.model import Kind

# dbt Core v1 writes `Model 'model.shop.orders' (models/orders.sql)`, and v2 `--> models/orders.sql:1:15`.
_FILE = re.compile(r"(?:\(|--> )([^\s():]+[/\\][^\n():]+\.(?:sql|py|ya?ml))[):]")
_UNIQUE_ID = re.compile(r"'(\w+\.\w+\.[^'\s]+)'")
# v1 names the hook. v2 only says that it ran as an operation.
_HOOK = re.compile(r"on-run-(?:start|end)|<RUN_OPERATION>")
PROJECT_ERROR = "project error "


def run_cause(view: EnvironmentView, run: RunSummary) -> Cause | None:
    """None if dbt got to its end without an error of its own."""
    if not run.was_cut_short:
        return None
    key, name, node = f"run {run.job}", run.job, None
    headline = f"the job {run.job} {'was aborted' if run.status == 'aborted' else 'failed'}"
    if run.error and run.status != "aborted":
        file = _FILE.search(run.error)
        if _has_results(run):
            # A key of its own, or a hook that keeps failing would hide a connection that starts to.
            key = f"hook {run.job}"
        elif file and ((node := _named_node(view, run.error, file[1])) or run.command != "run-operation"):
            # Every command meets the same error.
            key, name = PROJECT_ERROR + file[1], node.label if node else file[1]
            headline = f"an error in {name} stops dbt"
        if name == run.job and run.command != "run-operation" and _HOOK.search(run.error):
            headline = f"a hook of the job {run.job} failed"
    return Cause(
        key=key,
        kind="run",
        name=name,
        headline=headline,
        at=run.started_at,
        detail=run.error,
        unique_id=node.unique_id if node else None,
        invocation_id=run.invocation_id,
    )


def run_causes(view: EnvironmentView) -> tuple[list[Cause], set[str]]:
    """The causes that stand, and the keys of which the latest runs cannot say that they have recovered."""
    causes, undecided = [], set()
    with view.database.reading() as connection:
        for run in reversed([each.run for each in unfinished_runs(view)]):
            if (cause := run_cause(view, run)) is None:
                continue
            if cause.key.startswith(PROJECT_ERROR) and parsed_again_at(connection, view, run.started_at):
                continue
            causes.append(cause)
            if run.status == "aborted" or not _has_results(run):
                undecided |= {f"run {run.job}", f"hook {run.job}"}
    return causes, undecided


def parsed_again_at(connection: Connection, view: EnvironmentView, after: datetime) -> datetime | None:
    """When dbt next got past reading the project."""
    runs, manifests = tables.runs, tables.manifests
    ran = select(func.min(runs.c.started_at)).where(runs.c.started_at > after, runs.c.has_results)
    parsed = select(func.min(manifests.c.at)).where(manifests.c.at > after)
    times = [connection.scalar(each.filter_by(environment_id=view.environment.id)) for each in (ran, parsed)]
    return min(filter(None, times), default=None)


def _has_results(run: RunSummary) -> bool:
    return bool(run.models.total or run.tests.total or run.sources.total)


def _named_node(view: EnvironmentView, error: str, path: str) -> NodeSummary | None:
    for unique_id in _UNIQUE_ID.findall(error):
        if unique_id in view.defined:
            return view.defined[unique_id]
    in_file = _nodes_by_path(view).get(path.replace("\\", "/"), [])
    return in_file[0] if len(in_file) == 1 else None


@per_view
def _nodes_by_path(view: EnvironmentView) -> dict[str, list[NodeSummary]]:
    found: dict[str, list[NodeSummary]] = {}
    for node in view.defined.values():
        if node.kind is not Kind.MACRO:
            found.setdefault(node.path.replace("\\", "/"), []).append(node)
    return found
