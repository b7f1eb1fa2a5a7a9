"""Tests, with their history."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import select

from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.health.rules import LEVELS, HealthLevel, pass_rate
from dbtol.catalog.store import tables
from dbtol.catalog.store.daily_totals import is_on_all_rows
from dbtol.catalog.store.database import batches, fetch
from dbtol.catalog.store.documents import FAILED, LastResult, Record
from dbtol.model import Kind, Status

_HISTORY = 30


class PastResult(Record, frozen=True):
    invocation_id: str
    at: datetime
    status: Status


class TestEntry(Record, frozen=True):
    unique_id: str
    name: str
    # The generic test's name, `singular` or `unit`.
    type: str
    tested: tuple[str, ...]
    column: str | None
    severity: str
    health: HealthLevel
    # The last result that was not skipped.
    result: LastResult | None
    # Over all of the kept history.
    pass_rate: float | None
    # The latest results, oldest first.
    history: list[PastResult]


class TestPage(Record, frozen=True):
    # Of the tests that match the search, whatever their health.
    counts: dict[HealthLevel, int]
    total: int
    tests: list[TestEntry]


def list_tests(
    view: EnvironmentView, search: str = "", health: HealthLevel | None = None, offset: int = 0, limit: int = 100
) -> TestPage:
    """The worst first."""
    counts, chosen = ranked_tests(view, search, health)
    return TestPage(counts, len(chosen), describe_tests(view, chosen[offset : offset + limit]))


def ranked_tests(
    view: EnvironmentView, search: str, health: HealthLevel | None
) -> tuple[dict[HealthLevel, int], list[str]]:
    """How many of those found are at each level, and the unique ids of those at `health`."""
    words = search.casefold().split()
    found = [
        (LEVELS.index(view.health[each].level), node.name, each)
        for each, node in view.nodes.items()
        if node.test and (not words or all(word in f"{node.name} {node.tested}".casefold() for word in words))
    ]
    counts = Counter(LEVELS[rank] for rank, _, _ in found)
    chosen = sorted(each for each in found if health in (None, LEVELS[each[0]]))
    return {level: counts[level] for level in LEVELS}, [each for _, _, each in chosen]


def describe_tests(view: EnvironmentView, unique_ids: Sequence[str]) -> list[TestEntry]:
    results, runs = tables.results, tables.runs
    query = select(results.c.node_id, runs.c.invocation_id, runs.c.started_at, results.c.status)
    query = query.add_columns(is_on_all_rows(runs, None)).join(runs)
    history = defaultdict(list)
    with view.database.reading() as connection:
        for batch in batches(view.ids[each] for each in unique_ids):
            for node_id, run, at, status, on_all_rows in fetch(connection, query.where(results.c.node_id.in_(batch))):
                # On fewer rows only a failure is evidence. A unit test reads its fixtures in any run.
                if on_all_rows or Status(status) in FAILED or view.by_id[node_id].kind is Kind.UNIT_TEST:
                    history[node_id].append(PastResult(run, at, Status(status)))

    def entry(unique_id: str) -> TestEntry:
        node, past = view.nodes[unique_id], sorted(history[view.ids[unique_id]], key=lambda each: each.at)
        assert node.test
        return TestEntry(
            unique_id=unique_id,
            name=node.name,
            type=node.test.generic_name or ("singular" if node.kind is Kind.TEST else "unit"),
            tested=node.tested,
            column=node.test.column,
            severity=node.test.severity,
            health=view.health[unique_id].level,
            result=view.states[unique_id].verdict,
            pass_rate=pass_rate([each.status for each in past]),
            history=past[-_HISTORY:],
        )

    return list(map(entry, unique_ids))
