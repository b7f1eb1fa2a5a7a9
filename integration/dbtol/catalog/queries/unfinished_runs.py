"""The runs that failed, were aborted or skipped models, and whose work nothing has made up for yet."""

from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.health.undone_work import UndoneWork, undone_work
from dbtol.catalog.store.documents import Record, RunSummary

_NAMED = 10


class UnfinishedRun(Record, frozen=True):
    run: RunSummary
    # How many of the nodes that it was to run still wait, and the names of the first. None where we cannot tell.
    waiting_count: int | None
    waiting: list[str]


def unfinished_runs(view: EnvironmentView) -> list[UnfinishedRun]:
    """Newest first, and at most one for each job and one for its retries."""

    def described(work: UndoneWork) -> UnfinishedRun:
        if not work.is_exact:
            return UnfinishedRun(work.run, None, [])
        names = sorted(view.by_id[view.ids[each]].label for each in work.waiting)
        return UnfinishedRun(work.run, len(names), names[:_NAMED])

    return list(map(described, undone_work(view, view.selector, view.environment.id)))
