"""Tells a task's retry from an invocation that only looks the same: a mapped task's, or that of a later night."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta

from msgspec.structs import replace

from dbtol.catalog.store.documents import FAILED, Counts, RunSummary
from dbtol.model import Kind, Status
from dbtol.model.project import CREATED_KINDS, TEST_KINDS

_LONGEST_PARENT_RUN = timedelta(hours=12)
_LONGEST_RETRY_DELAY = timedelta(minutes=15)


def tries_of_each_task(parts: Iterable[RunSummary]) -> list[list[RunSummary]]:
    """Each list is a first try and its retries, by the orchestrator or by `dbt retry`. Give `parts` oldest first."""
    tasks: list[list[RunSummary]] = []
    by_work: dict[object, list[list[RunSummary]]] = defaultdict(list)
    by_invocation: dict[str | None, list[RunSummary]] = {}
    for part in parts:
        if part.retry_of in by_invocation:
            earlier = [by_invocation[part.retry_of]]
        elif part.is_retry:  # What it was to finish left dbt no results to go by.
            earlier = [each for each in tasks if each[-1].task == part.task and each[-1].status != "success"]
        else:
            earlier = [each for each in by_work[_work(part)] if _may_be_retry(part, of=each[-1])]
        # Mapped tasks may share a name. A retry replaces one of them, and it is failures that are retried.
        tries = min(earlier, key=lambda each: each[-1].status == "success", default=[])
        if not tries:
            tasks.append(tries)
            by_work[_work(part)].append(tries)
        tries.append(part)
        by_invocation[part.invocation_id] = tries
    return tasks


def final_summary(tries: Sequence[RunSummary], results: Mapping[str, Mapping[str, Status]]) -> RunSummary:
    """How a task ended. `results` has each invocation's statuses. `dbt retry` runs only what failed or was skipped."""
    start = max((index for index, each in enumerate(tries) if not each.is_retry), default=0)
    summary, *retries = tries[start:]
    statuses = dict(results.get(summary.invocation_id, {}))
    for retry in retries:
        again = results.get(retry.invocation_id, {})
        got_anywhere = bool(statuses and again)
        statuses |= again
        built = [status for each, status in statuses.items() if Kind.of(each) in CREATED_KINDS]
        # dbt retries only what it wrote a result for, so it may succeed and leave a run's work undone.
        is_all_done = got_anywhere and {Status.UNREACHED, Status.INTERRUPTED}.isdisjoint(statuses.values())
        is_mended = FAILED.isdisjoint(built) and (is_all_done or not summary.was_cut_short)
        summary = replace(
            retry if retry.status != "success" or is_mended else summary,
            models=Counts.of(built),
            tests=Counts.of(status for each, status in statuses.items() if Kind.of(each) in TEST_KINDS),
        )
    return summary


def reuses_parent_id(part: RunSummary, others: Sequence[RunSummary], *, was_reused: bool) -> bool:
    """Whether its parent's run id was an earlier run's too, as a crontab's constant is. `others` are oldest first."""
    if part.parent_run_id is None:
        return False
    alike = [each for each in others if each.parent_run_id == part.parent_run_id and each.try_number == part.try_number]
    if any(abs(part.started_at - each.started_at) > _LONGEST_PARENT_RUN for each in alike):
        return True
    same_work = [each for each in alike if _work(part) == _work(each)]
    if part.try_number is not None or part.is_retry or not same_work:
        return False
    last = same_work[-1]
    if last.status == "success" and not last.has_failed_tests:
        return True
    # Work that failed comes again as a retry or, under an id that is known to be constant, in the next round.
    delay = part.started_at - last.started_at - timedelta(seconds=last.seconds)
    return was_reused and (last is not alike[-1] or delay > _LONGEST_RETRY_DELAY)


def _work(part: RunSummary) -> object:
    return part.task, part.job, part.exclusion, part.other_filters


def _may_be_retry(part: RunSummary, of: RunSummary) -> bool:
    if part.try_number is not None and of.try_number is not None:
        return part.try_number > of.try_number
    return part.started_at >= of.started_at + timedelta(seconds=of.seconds)
