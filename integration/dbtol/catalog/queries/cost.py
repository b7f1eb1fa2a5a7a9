"""Estimated cost, usage and query time."""

from collections import defaultdict
from collections.abc import Set
from datetime import date
from functools import partial
from typing import Literal

from sqlalchemy import Connection, func, select

from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.queries.performance import DEFAULT_DAYS, find_measured, first_day
from dbtol.catalog.queries.runs import check_job
from dbtol.catalog.store import daily_totals, tables
from dbtol.catalog.store.daily_totals import usage_measure
from dbtol.catalog.store.database import fetch
from dbtol.catalog.store.documents import Record
from dbtol.errors import DbtOlError
from dbtol.warehouses import UNITS, warehouse_for
from dbtol.warehouses.billing import Unit

Grouping = Literal["model", "job", "day", "day_and_job"]
# A group's key: the store's id of a model, or a day and a job, of which one may be None.
_Key = int | tuple[date | None, str | None]
_ALL: _Key = (None, None)
_ELAPSED = (daily_totals.BUILD_SECONDS, daily_totals.FAILED_SECONDS, daily_totals.TEST_SECONDS)


class CostRow(Record, frozen=True):
    # Only those that the rows are grouped by are set.
    unique_id: str | None
    name: str | None
    job: str | None
    day: date | None
    builds: int
    reuses: int
    query_seconds: float
    # With its tests'. None where it is not known, and so for the costs, which also need a price.
    usage: float | None
    cost: float | None
    saved_usage: float | None
    savings: float | None


class Cost(Record, frozen=True):
    since: date
    unit: str | None
    unit_label: str | None
    price: float | None
    currency: str
    # What is missing, and how to supply it.
    notes: list[str]
    total: CostRow
    rows: list[CostRow]


class TableReader(Record, frozen=True):
    unique_id: str
    name: str
    reader: str
    queries: int
    query_seconds: float
    last_day: date


def cost(
    view: EnvironmentView,
    by: Grouping = "model",
    days: int = DEFAULT_DAYS,
    job: str | None = None,
    model: str | None = None,
    unit: str | None = None,
) -> Cost:
    """The dearest first, or by day."""
    since = first_day(days)
    if job != daily_totals.OTHER_JOB:
        check_job(view.database, view.environment, job)
    only = view.ids[find_measured(view, model).unique_id] if model else None
    with view.database.reading() as connection:
        stored = daily_totals.units(connection, view.environment.id)
        chosen = _unit(view, unit, stored)
        summed = partial(_summed, connection, view, since, job, by, only)
        builds, reuses = summed(daily_totals.BUILDS, daily_totals.FAILURES), summed(daily_totals.REUSES)
        # The usage views' measure is what the warehouse's own time adds to dbt's, or takes from it.
        seconds = summed(*_ELAPSED, daily_totals.QUERY_SECONDS)
        usage = summed(*_usage_measures(chosen))
        saved = summed(daily_totals.saved_measure(chosen.name)) if chosen else {}
        # A day or a job has usage as soon as one of its models has, so what is missing is counted by model.
        built: Set[_Key] = builds.keys()
        known: Set[_Key] = usage.keys()
        if usage and by != "model" and only is None:
            rows_of = partial(_rows, connection, view, since, job)
            built = daily_totals.nodes_in(rows_of(daily_totals.BUILDS, daily_totals.FAILURES))
            known = daily_totals.nodes_in(rows_of(*_usage_measures(chosen)))
    price = chosen.price.of(view.database.settings) if chosen else None

    def row(key: _Key) -> CostRow:
        node = view.by_id.get(key) if isinstance(key, int) else None
        day, job = key if isinstance(key, tuple) else (None, None)
        return CostRow(
            unique_id=node.unique_id if node else None,
            name=node.label if node else None,
            job=job,
            day=day,
            builds=int(builds.get(key, 0)),
            reuses=int(reuses.get(key, 0)),
            query_seconds=round(abs(seconds.get(key, 0)), 6),
            usage=usage.get(key),
            cost=_priced(usage.get(key), price),
            saved_usage=saved.get(key),
            savings=_priced(saved.get(key), price),
        )

    rows = list(map(row, builds | reuses | seconds | usage))
    rows.sort(key=lambda each: (each.day or since, -(each.usage or 0), -each.query_seconds))
    name, label = (chosen.name, chosen.label) if chosen else (None, None)
    notes = _notes(view, chosen, price, built, known, "rows" if only else "models")
    # BigQuery's two units measure the same queries, so neither is missing from the other.
    if others := sorted(each for each in stored - {name} if not UNITS[each].in_results):
        notes.append(f"The total leaves out usage in {' and '.join(others)}. --unit shows it.")
    for sums in filter(None, (builds, reuses, seconds, usage, saved)):
        sums[_ALL] = sum(sums.values())
    return Cost(since, name, label, price, view.database.settings.currency, notes, row(_ALL), rows)


def daily_usage(
    view: EnvironmentView, unique_id: str, days: int, job: str | None
) -> tuple[Unit | None, dict[date, float]]:
    """One model's usage, as `cost` gives it, in a third of the time: the other measures are not read."""
    with view.database.reading() as connection:
        unit = _unit(view, None, daily_totals.units(connection, view.environment.id))
        used = _summed(connection, view, first_day(days), job, "day", view.ids[unique_id], *_usage_measures(unit))
    return unit, {key[0]: amount for key, amount in used.items() if isinstance(key, tuple) and key[0]}


def readers(view: EnvironmentView, days: int = DEFAULT_DAYS, model: str | None = None) -> list[TableReader]:
    """Who queries the project's tables, dbt apart. The busiest first."""
    table = tables.queries
    query = select(table.c.node_id, table.c.reader, func.count(), func.sum(table.c.seconds), func.max(table.c.day))
    query = query.filter_by(environment_id=view.environment.id, job=None).where(table.c.day >= first_day(days))
    if model:
        query = query.filter_by(node_id=view.ids[find_measured(view, model).unique_id])
    with view.database.reading() as connection:
        rows = fetch(connection, query.group_by(table.c.node_id, table.c.reader))
    found = [TableReader(node.unique_id, node.label, *rest) for each, *rest in rows if (node := view.by_id.get(each))]
    return sorted(found, key=lambda each: (-each.queries, each.name, each.reader))


def units_for(view: EnvironmentView, name: str | None) -> list[Unit]:
    """The named one, or else the adapter's, with those that have a price first."""
    if name and name not in UNITS:
        raise DbtOlError(f"there is no unit {name!r}", hint=f"The units are {', '.join(UNITS)}.")
    units = [UNITS[name]] if name else warehouse_for(view.environment.adapter).billing.units
    return sorted(units, key=lambda unit: unit.price.of(view.database.settings) is None)


def _unit(view: EnvironmentView, name: str | None, stored: set[str]) -> Unit | None:
    units = units_for(view, name)
    return next((unit for unit in units or UNITS.values() if unit.name in stored), units[0] if units else None)


def _priced(usage: float | None, price: float | None) -> float | None:
    return None if usage is None or price is None else usage * price


def _usage_measures(unit: Unit | None) -> list[str]:
    return [usage_measure(unit.name, tests=tests) for tests in (False, True)] if unit else []


def _rows(
    connection: Connection, view: EnvironmentView, since: date, job: str | None, *measures: str
) -> list[daily_totals.DailyTotals]:
    return [row for each in measures for row in daily_totals.read(connection, view.environment.id, each, since, job)]


def _summed(
    connection: Connection,
    view: EnvironmentView,
    since: date,
    job: str | None,
    by: Grouping,
    only: int | None,
    *measures: str,
) -> dict[_Key, float]:
    if by == "model" and only is None:
        return dict(daily_totals.totals(_rows(connection, view, since, job, *measures)).items())
    sums: dict[_Key, float] = defaultdict(float)
    for each in measures:
        for (day, name), amount in daily_totals.daily(connection, view.environment.id, each, since, job, only).items():
            key = (None if by == "job" else day, None if by == "day" else name)
            sums[only if by == "model" and only else key] += amount
    return dict(sums)


def _notes(
    view: EnvironmentView,
    unit: Unit | None,
    price: float | None,
    builds: Set[_Key],
    usage: Set[_Key],
    noun: str,
) -> list[str]:
    if unit is None:
        return [f"{view.environment.adapter or 'This adapter'} has no billing unit, so there is only query time."]
    notes = []
    if not usage:
        remedy = "" if unit.in_results else " `dbt-ol catalog cost --refresh` reads it from the warehouse."
        notes.append(f"No usage is known for these days.{remedy}")
    elif lacking := len(builds - usage):
        notes.append(
            f"The total leaves out {lacking} of {len(builds | usage)} {noun}, whose builds have no known usage."
        )
    if price is None:
        notes.append(f"The price of {unit.label} is missing, so there is no cost. Set {unit.price.name}.")
    return notes
