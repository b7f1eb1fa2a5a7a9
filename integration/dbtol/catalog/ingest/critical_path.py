"""The slowest chain of nodes that each had to wait for the last: no number of threads makes the run quicker."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import cache

from dbtol.model import Kind, Node, NodeResult, Project, Status
from dbtol.model.graph_walks import parents_first, reachable
from dbtol.model.project import CREATED_KINDS, TEST_KINDS

_TIMED = CREATED_KINDS | TEST_KINDS
_SLOW_HOOK_SECONDS = 0.5


def critical_path(project: Project, results: Iterable[NodeResult], *, gated: bool) -> list[str]:
    """If `gated`, as in `dbt build`, a node also waits for its own unit tests and for the data tests above it."""
    begun = [each for each in results if each.status is not Status.SKIPPED and each.unique_id in project.nodes]
    ran = {each.unique_id: each for each in begun if project.nodes[each.unique_id].kind in _TIMED}
    waits_for = _waits_for(project, ran, gated=gated)
    totals: dict[str | None, float] = {None: 0}
    previous: dict[str, str | None] = {}
    # The end of the slowest chain up to each node. One that did not run passes on the chain above it.
    ends: dict[str, str | None] = {}
    for unique_id in parents_first(waits_for):
        above = filter(None, map(ends.get, waits_for[unique_id]))
        ends[unique_id] = before = max(above, key=totals.__getitem__, default=None)
        if result := ran.get(unique_id):
            totals[unique_id] = totals[before] + result.seconds
            previous[unique_id], ends[unique_id] = before, unique_id
    path = []
    last = max(previous, key=totals.__getitem__, default=None)
    while last:
        path.append(last)
        last = previous[last]
    # A project's hooks run one at a time, before or after all else.
    hooks = [each for each in begun if Kind.of(each.unique_id) is Kind.OPERATION and each.seconds >= _SLOW_HOOK_SECONDS]
    hooks.sort(key=lambda each: each.started_at)
    before_nodes = [each.unique_id for each in hooks if path and each.started_at < ran[path[-1]].started_at]
    return [*before_nodes, *path[::-1], *(each.unique_id for each in hooks[len(before_nodes) :])]


def _waits_for(project: Project, ran: Mapping[str, NodeResult], *, gated: bool) -> dict[str, list[str]]:
    @cache
    def parents(unique_id: str) -> list[str]:
        return [each for each in project.nodes[unique_id].depends_on if each in project.nodes]

    found = {each: parents(each).copy() for each in reachable(ran, parents)}
    if not gated:
        return found
    tests = [node for each in ran if (node := project.nodes[each]).kind in TEST_KINDS]
    done_at = _done_at(found, ran)

    def could_wait(node: str, test: str) -> bool:
        """A DAG run may leave its tests to a later task, and then nothing waits for them."""
        return node in done_at and ran[test].started_at <= done_at[node]

    for waiting, test in list(_data_tests_above(found, [each for each in tests if each.kind is Kind.TEST])):
        if could_wait(waiting, test):
            found[waiting].append(test)
    # A unit test depends on its model in the manifest, but runs before it, once the model's parents are built.
    for unit_test in (each for each in tests if each.kind is Kind.UNIT_TEST):
        for model in parents(unit_test.unique_id)[:1]:
            if could_wait(model, unit_test.unique_id):
                found[unit_test.unique_id] = [each for each in found[model] if Kind.of(each) is not Kind.UNIT_TEST]
                found[model].append(unit_test.unique_id)
    return found


def _done_at(parents: Mapping[str, list[str]], ran: Mapping[str, NodeResult]) -> dict[str, datetime]:
    """When each node ended. One that did not run, such as an ephemeral model, takes the earliest end below it."""
    done_at = {each: result.ended_at for each, result in ran.items()}
    for unique_id in reversed(list(parents_first(parents))) if parents.keys() - ran.keys() else ():
        if ended_at := done_at.get(unique_id):
            for parent in parents[unique_id]:
                if parent not in ran:
                    done_at[parent] = min(ended_at, done_at.get(parent, ended_at))
    return done_at


def _data_tests_above(parents: Mapping[str, list[str]], tests: list[Node]) -> Iterator[tuple[str, str]]:
    """A node waits for a test once all that the test reads is upstream of it (`add_test_edges` in dbt Core v1)."""
    tables = {each: above for each, above in parents.items() if Kind.of(each) not in TEST_KINDS}
    bits = {each: 1 << index for index, each in enumerate(tables)}
    tests_of: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for test in tests:
        needed = sum({bits.get(each, 0) for each in parents[test.unique_id]})
        for each in parents[test.unique_id]:
            tests_of[each].append((test.unique_id, needed))
    upstream: dict[str, int] = {}
    for unique_id in parents_first(tables):
        above = 0
        for parent in parents[unique_id]:
            above |= upstream.get(parent, 0) | bits.get(parent, 0)
        upstream[unique_id] = above
        for parent in parents[unique_id]:
            yield from ((unique_id, test) for test, needed in tests_of.get(parent, ()) if needed & above == needed)
