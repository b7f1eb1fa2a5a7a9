"""`dbt-ol measure`: its time against a build's, the faults that it catches, and the size of its history.

usage: python -m scripts.bench.measure [--only time|faults|size] [--tables N] [--seed N]

The histories are synthetic and seeded. Each figure is drawn as a sample of that day's rows would give it.
"""

import argparse
import gzip
import math
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta, timezone

from attrs import define
from msgspec.structs import replace

from dbtol import model as m
from dbtol.catalog.anomalies.tuning import DEFAULT_VALUES
from dbtol.catalog.anomalies.values import ColumnHistories
from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.ingest.run import ingest_run
from dbtol.dbt.artifacts.measurements import encode_measurements, with_measurements
from dbtol.model.measurement import MeasuredColumn, Measurement
from dbtol.settings import Settings
from scripts.bench.projects import TOOLS
from tests.support.workspace import Workspace

START = datetime(2026, 1, 5, 6, tzinfo=timezone.utc)
DAYS, WARM_UP_DAYS = 120, 21
FAULT_CHANCE = 0.004
# A fault lasts this long, and is caught if it is noticed before it ends.
FAULT_DAYS = {"nulls": 1, "distinct": 1, "mean": 1, "newest": 4}
KINDS = ("id", "category", "text", "amount", "amount", "signed", "rare", "loaded_at", "event_at", "fixed_at")


def count(rng: random.Random, rows: int, share: float) -> int:
    if rows * min(share, 1 - share) > 20:
        return min(max(round(rng.gauss(rows * share, math.sqrt(rows * share * (1 - share)))), 0), rows)
    rarer, found, waited = min(share, 1 - share), 0, 0.0
    while rarer and (waited := waited + rng.expovariate(rarer)) < rows:
        found += 1
    return min(found, rows) if share <= 0.5 else max(rows - found, 0)


@define
class SeededColumn:
    name: str
    kind: str
    null_share: float
    cardinality: int
    mean: float
    # The relative spread of its values, and how much its mean wanders from day to day.
    spread: float
    wander: float
    events_a_day: float
    newest: datetime = START - timedelta(hours=1)

    @staticmethod
    def of(name: str, kind: str, rng: random.Random) -> "SeededColumn":
        nulls = 0 if kind == "id" else rng.choice([0, 0, 0, rng.uniform(0, 0.02), rng.uniform(0, 0.7)])
        cardinality = rng.randint(2, 30) if kind == "category" else round(10 ** rng.uniform(2, 6))
        mean, events = 10 ** rng.uniform(-2, 5), 10 ** rng.uniform(-0.7, 1.5)
        return SeededColumn(name, kind, nulls, cardinality, mean, rng.uniform(0.3, 3), rng.uniform(0, 0.1), events)

    def faults(self) -> list[str]:
        """Those that it can have."""
        found = ["nulls"] + ["distinct"] * (self.kind in ("id", "category", "text") and self.cardinality > 3)
        return found + ["mean"] * (self.kind == "amount") + ["newest"] * (self.kind == "loaded_at")

    def on(self, at: datetime, rows: int, rng: random.Random, fault: str | None) -> MeasuredColumn:
        share = min(self.null_share * math.exp(rng.gauss(0, 0.05)), 1)
        if fault == "nulls":
            share += (1 - share) * rng.choice([1, rng.uniform(0.3, 1)])
        values = rows - count(rng, rows, share)
        distinct = values if self.kind == "id" else self.cardinality * -math.expm1(-values / self.cardinality)
        distinct *= rng.gauss(1, 0.02) * (rng.choice([0, rng.uniform(0, 0.2)]) if fault == "distinct" else 1)
        column = MeasuredColumn(self.name, "x", nulls=rows - values, distinct=min(max(round(distinct), 1), values))
        if self.kind.endswith("_at"):
            return replace(column, newest=self._newest(at, rng, fault) if values else None)
        return replace(column, sum=self._sum(values, rng, fault) if values > 1 else None)

    def _sum(self, values: int, rng: random.Random, fault: str | None) -> float | None:
        error = self.spread / math.sqrt(values)
        if self.kind == "signed":
            return values * self.mean * rng.gauss(0, error)
        if self.kind == "rare":
            return self.mean * count(rng, values, 0.001) * rng.lognormvariate(0, 0.3)
        if self.kind != "amount":
            return None
        # Now and then one value is a hundred times the usual.
        total = values * self.mean * rng.lognormvariate(0, math.hypot(error, self.wander))
        total += 100 * self.mean * (rng.random() < 0.01)
        return total * (rng.choice([100, 0.01, rng.uniform(2, 10), 1 / rng.uniform(2, 10)]) if fault == "mean" else 1)

    def _newest(self, at: datetime, rng: random.Random, fault: str | None) -> datetime:
        if self.kind == "loaded_at" and fault != "newest":
            self.newest = at - timedelta(hours=rng.uniform(1, 2))
        elif self.kind == "event_at" and (days := rng.expovariate(self.events_a_day)) < 1:
            self.newest = at - timedelta(days=days)
        return self.newest


def rows_of(rng: random.Random) -> Callable[[int], int]:
    size, growth, noise = 10 ** rng.uniform(1.5, 7), rng.choice([0, rng.uniform(0, 0.02)]), rng.uniform(0, 0.15)
    weekend = rng.choice([1, rng.uniform(0.15, 0.7)])
    return lambda day: math.ceil(
        size * (1 + growth) ** day * (weekend if day % 7 > 4 else 1) * rng.lognormvariate(0, noise)
    )


def history(
    name: str, rng: random.Random, days: int, columns: int, fault_chance: float
) -> Iterator[tuple[Measurement, dict[str, tuple[str, int]]]]:
    """Each day's measurement, and each faulty column's fault with its first day. Each day's rows are all new."""
    rows_on, relation = rows_of(rng), m.Relation("db", "s", name)
    seeded = [SeededColumn.of(f"column_{index}", KINDS[index % len(KINDS)], rng) for index in range(columns)]
    faults: dict[str, tuple[str, int]] = {}
    for day in range(days):
        faults = {name: (fault, first) for name, (fault, first) in faults.items() if day < first + FAULT_DAYS[fault]}
        for column in seeded:
            if day >= WARM_UP_DAYS and column.name not in faults and rng.random() < fault_chance:
                faults[column.name] = rng.choice(column.faults()), day
        at, rows = START + timedelta(days=day, minutes=rng.uniform(0, 20)), rows_on(day)
        figures = tuple(each.on(at, rows, rng, faults.get(each.name, (None,))[0]) for each in seeded)
        yield Measurement(relation, at, figures, rows=rows, rows_read=rows), faults


def score(tables: int, seed: int) -> Counter[str]:
    """An alarm is the first day of an anomaly. False ones count from the first measurement."""
    rng, counts = random.Random(seed), Counter[str]()
    for table in range(tables):
        histories, seen, caught, raised = ColumnHistories(), set(), set(), set()
        for measured, faults in history(f"t{table}", rng, DAYS, len(KINDS), FAULT_CHANCE):
            anomalies = histories.add(measured, DEFAULT_VALUES)
            seen |= set(faults.items())
            caught |= {(each.column, faults[each.column]) for each in anomalies if each.column in faults}
            counts.update(f"false {each.figure}" for each in anomalies if each.column not in {*faults, *raised})
            counts["column days"] += len(measured.columns)
            raised = {each.column for each in anomalies}
        counts.update(f"faults {fault}" for _, (fault, first) in seen if first + FAULT_DAYS[fault] <= DAYS)
        counts.update(f"caught {fault}" for _, (fault, first) in caught if first + FAULT_DAYS[fault] <= DAYS)
    return counts


def false_alarms_a_week(counts: Counter[str], figures: tuple[str, ...] = tuple(FAULT_DAYS)) -> float:
    """For 1,000 columns."""
    return sum(counts[f"false {each}"] for each in figures) / counts["column days"] * 7000


def print_faults(tables: int, seed: int) -> None:
    counts = score(tables, seed)
    print(f"{tables * len(KINDS):,} columns, {DAYS} days: faults, caught, false alarms a week for 1,000 columns")
    for name, figures in (*((each, (each,)) for each in FAULT_DAYS), ("all", tuple(FAULT_DAYS))):
        faults, caught = (sum(counts[f"{what} {each}"] for each in figures) for what in ("faults", "caught"))
        print(f"{name:9} {faults:6} {caught / faults:7.1%} {false_alarms_a_week(counts, figures):6.2f}")


def bytes_in(catalog: Catalog) -> int:
    with catalog.database.reading() as connection:
        return connection.exec_driver_sql(
            "select page_count * page_size from pragma_page_count, pragma_page_size"
        ).scalar()


def print_size(tables: int, seed: int, columns: int = 20) -> None:
    rng = random.Random(seed)
    names = [f"t{index}" for index in range(tables)]
    nodes = {
        f"source.p.raw.{name}": m.Node(
            f"source.p.raw.{name}", m.Kind.SOURCE, name, "p", m.Relation("db", "s", name), source=m.Source("raw")
        )
        for name in names
    }
    histories = [history(name, rng, 365, columns, FAULT_CHANCE / 10) for name in names]
    with tempfile.TemporaryDirectory() as home:
        settings = Settings({"OPENLINEAGE_DBT_HOME": home, "OPENLINEAGE_DBT_CATALOG": None})
        catalog = Catalog(settings)
        empty = bytes_in(catalog)
        for day, found in enumerate(zip(*histories, strict=True), 1):
            measurements = {each: measured for each, (measured, _) in zip(nodes, found, strict=True)}
            project = with_measurements(m.Project("p", "duckdb", nodes), measurements)
            invocation = m.Invocation(str(day), "measure", found[0][0].at, "p", str(day), target_name="prod")
            began = time.process_time()
            with catalog.database.writing() as connection:
                ingest_run(connection, m.Run(invocation, project), settings)
            if day in (30, 90, 180, 365):
                size = bytes_in(catalog) - empty
                archived = len(gzip.compress(encode_measurements(measurements), 1))
                seconds = time.process_time() - began
                print(
                    f"day {day:3}, for each table of {columns} columns: catalog {size / tables / 1e3:.1f} kB, "
                    f"measurements.json {archived / tables:.0f} B, import {seconds / tables * 1e3:.1f} ms"
                )
        catalog.database.close()


def timed(workspace: Workspace, *words: str, plain: bool = False) -> tuple[float, float]:
    """Wall and CPU seconds."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = (workspace.plain_dbt if plain else workspace.run)(*words)
    assert done.code == 0, done.stdout[-2000:] + done.stderr[-2000:]
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.monotonic() - began, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def print_time(models: int) -> None:
    """On dbt Core v1, with the project of the other benchmarks. The larger one is built by v2, which is faster."""
    for size, builder in ((models, "v1"), (models * 10, "v2")):
        with tempfile.TemporaryDirectory() as root:
            workspace = Workspace(root)
            subprocess.run([sys.executable, TOOLS / "make_project.py", workspace.project, str(size)], check=True)
            build = timed(Workspace(root, builder), "build" if builder == "v1" else "run", plain=True)
            timed(workspace, "parse", plain=True)
            wall, cpu = timed(workspace, "measure")
            print(f"{size:5} models: measure {wall:.1f} s, CPU {cpu:.1f} s", flush=True)
            if builder == "v1":
                print(f"{size:5} models: build {build[0]:.1f} s, CPU {build[1]:.1f} s", end=". ")
                print(f"Measuring takes {wall / build[0]:.0%} of that, and {cpu / build[1]:.0%} of the CPU", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=("time", "faults", "size"))
    parser.add_argument("--tables", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    if given.only in (None, "time"):
        print_time(given.tables)
    if given.only in (None, "faults"):
        print_faults(given.tables, given.seed)
    if given.only in (None, "size"):
        print_size(given.tables, given.seed)


if __name__ == "__main__":
    main()
