"""The work that a run left undone, because it failed, was aborted or skipped models, and that no run has done since."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice

from sqlalchemy import Connection, select

from dbtol.catalog.applied_nodes import AppliedNodes
from dbtol.catalog.planned_nodes import OPERATION, is_run_by, selected_by
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import fetch, fetch_values
from dbtol.catalog.store.documents import BUILT, FAILED, UNFINISHED, Record, RunSummary, decode_run
from dbtol.model import Kind
from dbtol.model.project import TEST_KINDS
from dbtol.selectors.selection import NodeSelector


class UndoneWork(Record, frozen=True):
    run: RunSummary
    # The unique ids of the nodes that still wait. Unless `is_exact`, of all that the run may have chosen.
    waiting: list[str]
    is_exact: bool


def undone_work(
    nodes: AppliedNodes,
    selector: NodeSelector,
    environment_id: int,
    since: datetime | None = None,
    *,
    only_cut_short: bool = False,
) -> list[UndoneWork]:
    """Newest first, and at most one for each job and one for its retries."""
    runs = tables.runs
    query = select(runs.c.id, runs.c.summary).filter_by(environment_id=environment_id).where(tables.is_invocation)
    query = query.where(runs.c.started_at > since) if since else query
    found: list[UndoneWork | None] = []
    settled: set[object] = set()
    # The commands of the later runs in which dbt got to its end.
    ended: set[str] = set()
    with nodes.database.reading() as connection:
        rows = fetch(connection, query.order_by(runs.c.started_at.desc()))
        history = [(run_id, decode_run(summary)) for run_id, summary in rows]
        have_worked = {run.job for _, run in history if run.status == "success"}
        for index, (run_id, run) in enumerate(history):
            work = (run.job, run.exclusion, run.other_filters)
            if _went_wrong(run) and work not in settled and (run.was_cut_short or not only_cut_short):
                if run.command == OPERATION and (run.job in have_worked or _has_macro(nodes, run)):
                    # No other job does a macro's work, even if the macro is gone. A mistyped one had none to do.
                    found.append(UndoneWork(run, [], is_exact=False))
                else:
                    first_id, first = _first_try(islice(history, index, None)) or (run_id, run)
                    plan = _planned(nodes, selector, connection, first_id, first)
                    found.append(_undone(nodes, run, first, plan, ended))
            if _went_wrong(run) or not run.models.skipped:
                settled.add(work)
            if not run.was_cut_short:
                ended.add(run.command)
    return [each for each in found if each]


def left_waiting(nodes: AppliedNodes, undone: list[UndoneWork]) -> dict[int, bool]:
    """By the store's id, the tables left by runs that were cut short, and whether it is sure that they were selected.

    No result of their own tells of those runs. A test that was not run counts for the tables that it tests.
    """
    found: dict[int, bool] = {}
    for work in undone:
        for unique_id in work.waiting:
            last, node = nodes.states[unique_id].last, nodes.defined[unique_id]
            if last is None or node.test or last.status not in FAILED | UNFINISHED:
                for node_id in filter(None, map(nodes.ids.get, node.tested or (unique_id,))):
                    found[node_id] = work.is_exact or found.get(node_id, False)
    return found


def _went_wrong(run: RunSummary) -> bool:
    """In `build`, a failing test makes dbt skip the models below it. They stay unbuilt when the test passes again."""
    return run.status != "success" or bool(run.tests.failed and run.models.skipped)


def _has_macro(nodes: AppliedNodes, run: RunSummary) -> bool:
    macros = {each.name for each in nodes.defined.values() if each.kind is Kind.MACRO}
    return any("." in each or each in macros for each in run.selection)


def _first_try(history: Iterator[tuple[int, RunSummary]]) -> tuple[int, RunSummary] | None:
    """If the newest of these runs is a retry that was cut short, the run whose work it was to finish."""
    _, run = next(history)
    if run.was_cut_short and run.is_retry:
        for run_id, earlier in history:
            if earlier.command == run.command and not (earlier.was_cut_short and earlier.is_retry):
                return (run_id, earlier) if _went_wrong(earlier) or earlier.has_failed_tests else None
    return None


def _undone(
    nodes: AppliedNodes, run: RunSummary, first_try: RunSummary, plan: tuple[list[str], bool], ended: set[str]
) -> UndoneWork | None:
    planned, is_exact = plan
    if not planned:
        dbt_works = ended - {"freshness"} or run.command in ended
        return UndoneWork(run, [], is_exact=False) if run.was_cut_short and not dbt_works else None
    waiting = _waiting(nodes, first_try, planned)
    return UndoneWork(run, waiting, is_exact) if waiting else None


def _waiting(nodes: AppliedNodes, run: RunSummary, planned: list[str]) -> list[str]:
    """A run that was cut short must not count as done by its own results."""
    built_all = not (run.models.failed or run.models.unfinished)
    stopped_in_tests = run.status == "aborted" and built_all and run.tests.unfinished
    if run.command == "build" and not stopped_in_tests:  # A test that was not run is no table that was not built.
        planned = [each for each in planned if Kind.of(each) not in TEST_KINDS] or planned
    has_results = run.models.total or run.tests.total or run.sources.total
    if run.was_cut_short and has_results and built_all and not (stopped_in_tests or run.sources.unfinished):
        # An on-run-end hook failed or was stopped, which may have been to grant, swap or publish what was built.
        return _not_run_since(nodes, planned, run, run.started_at + timedelta(seconds=run.seconds))
    return _not_run_since(nodes, planned, run, run.started_at)


def _planned(
    nodes: AppliedNodes, selector: NodeSelector, connection: Connection, run_id: int, run: RunSummary
) -> tuple[list[str], bool]:
    """Those still in the project, and whether that is exact. If not, they are all that the run may have chosen."""
    if not run.was_cut_short:
        own = fetch_values(connection, select(tables.results.c.node_id).filter_by(run_id=run_id))
        chosen: set[str] | None = {nodes.by_id[each].unique_id for each in own if each in nodes.by_id}
    else:
        chosen = None if run.other_filters else selected_by(selector, run.selection, run.exclusion)
    planned = [
        each
        for each in (nodes.nodes if chosen is None else chosen)
        if (state := nodes.states[each]).defined and not state.external
        if is_run_by(run.command, nodes.by_id[nodes.ids[each]])
    ]
    return planned, chosen is not None


def _not_run_since(nodes: AppliedNodes, unique_ids: list[str], run: RunSummary, since: datetime) -> list[str]:
    """A run with `--empty` or `--sample` makes up only for another such run."""

    def done_at(unique_id: str) -> datetime | None:
        state = nodes.states[unique_id]
        if state.freshness and run.command == "freshness":
            return None if state.freshness.query_failed else state.freshness.checked_at
        result = state.last_finished if run.row_limit else state.last_on_all_rows
        if result and (result.status in BUILT or Kind.of(unique_id) in TEST_KINDS):
            return result.at
        return None if state.row_limit and not run.row_limit else state.built_at

    return [each for each in unique_ids if (at := done_at(each)) is None or at <= since]
