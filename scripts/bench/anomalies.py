"""How well falls in volume are noticed, and at what cost: `python -m scripts.bench.anomalies [--models N]`.

The tables are synthetic and seeded. The three-sigma rule compares a count with the mean and standard deviation of the
14 days before it.
"""

import argparse
import math
import random
import statistics
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from unittest.mock import patch

from msgspec.structs import replace

from dbtol import model as m
from dbtol.catalog.alerts import rules
from dbtol.catalog.alerts.incidents import track_incidents
from dbtol.catalog.alerts.records import Scope
from dbtol.catalog.anomalies.builds import judge_run
from dbtol.catalog.anomalies.columns import record_column_changes
from dbtol.catalog.anomalies.forecast import DAY, HOUR
from dbtol.catalog.anomalies.series import Series
from dbtol.catalog.anomalies.tuning import DEFAULT_VOLUME
from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.ingest.node_records import NodeRecords
from dbtol.catalog.ingest.run import ingest_run
from dbtol.catalog.projects.environments import now
from dbtol.settings import Settings

SHAPES = ("steady", "growing", "weekly", "noisy")
DAYS = 120
# Falls begin once both rules have this much history. False alarms count from the first build.
WARM_UP_DAYS = 14
FALL_CHANCE = 0.02
START = 1_700_000_000


def table(shape: str, rng: random.Random) -> Callable[[float], int]:
    """Its rows on a day."""
    size = 10 ** rng.uniform(3, 8)
    noise = rng.uniform(0.08, 0.2) if shape == "noisy" else rng.uniform(0, 0.05)
    growth = rng.uniform(0.002, 0.04) if shape == "growing" else 0
    is_linear = rng.random() < 0.5
    week = [1.0] * 7
    if shape == "weekly":
        weekend = rng.uniform(0.15, 0.7)
        week = [rng.uniform(0.85, 1.15) * (weekend if day > 4 else 1) for day in range(7)]
    first = rng.randrange(7)

    def rows(day: float) -> int:
        grown = 1 + 3 * growth * day if is_linear else (1 + growth) ** day
        return round(size * grown * week[(int(day) + first) % 7] * math.exp(rng.gauss(0, noise)))

    return rows


def builds(shape: str, rng: random.Random, per_day: int) -> Iterator[tuple[int, int, bool]]:
    """A time, a count, and whether it fell. Half of the falls are by exactly half, the hardest case."""
    rows = table(shape, rng)
    for index in range(DAYS * per_day):
        day = index / per_day
        fell = day >= WARM_UP_DAYS and rng.random() < FALL_CHANCE
        left = rng.choice([0.5, rng.uniform(0, 0.5)]) if fell else 1
        yield int(START + day * DAY + rng.uniform(0, HOUR / 3)), round(rows(day) * left), fell


def three_sigma(history: list[int], rows: int) -> bool:
    if len(history) < 7:
        return False
    mean = statistics.fmean(history)
    return abs(rows - mean) > 3 * math.sqrt(sum((each - mean) ** 2 for each in history) / (len(history) - 1))


def score(shape: str, tables: int, seed: int, per_day: int = 1) -> Counter[str]:
    rng, counts = random.Random(f"{shape} {seed}"), Counter[str]()
    limits = DEFAULT_VOLUME.limits(is_increment=False)
    for _ in range(tables):
        series, history = Series(), []
        for at, rows, fell in builds(shape, rng, per_day):
            verdict = series.add(at, rows, limits)
            kind = "falls" if fell else "normal"
            counts[kind] += 1
            counts[f"ours {kind}"] += bool(verdict and verdict.expected is not None)
            counts[f"sigma {kind}"] += three_sigma(history[-14 * per_day :], rows)
            history.append(rows)
    return counts


def print_scores(tables: int, seed: int, per_day: int) -> None:
    print(f"\n{per_day} a day  {'falls':>6} {'builds':>8}   caught, false alarms in 500: ours | three sigma")
    scores = {shape: score(shape, tables, seed, per_day) for shape in SHAPES}
    for shape, counts in {**scores, "all": sum(scores.values(), Counter())}.items():
        figures = [
            f"{counts[f'{rule} falls'] / counts['falls']:7.1%} {counts[f'{rule} normal'] / counts['normal'] * 500:6.2f}"
            for rule in ("ours", "sigma")
        ]
        print(f"{shape:8} {counts['falls']:6} {counts['normal']:8}  {' | '.join(figures)}", flush=True)


def print_cost(models: int, seed: int, days: int = 56) -> None:
    """A quarter of the models have each shape, and each run has a catalog.json.

    In the last run, 1 in 100 falls and 1 in 100 loses one of its 20 columns.
    """
    rng = random.Random(seed)
    shapes = [table(SHAPES[index % 4], rng) for index in range(models)]
    nodes = [
        m.Node(
            f"model.p.m{index}",
            m.Kind.MODEL,
            f"m{index}",
            "p",
            materialized="table",
            relation=m.Relation("db", "s", f"m{index}"),
        )
        for index in range(models)
    ]
    nodes = [replace(node, depends_on=(nodes[index // 3].unique_id,) * (index > 0)) for index, node in enumerate(nodes)]
    project = m.Project("p", "bigquery", {node.unique_id: node for node in nodes})
    columns = tuple(m.Column(f"c{index}", "INT64") for index in range(20))

    def run_on(day: int) -> m.Run:
        at, key = now() - timedelta(days=days - day), str(uuid.uuid4())
        results = tuple(
            m.NodeResult(
                unique_id=node.unique_id,
                status=m.Status.SUCCESS,
                started_at=at - timedelta(seconds=rng.uniform(0.7, 1.4) * (1 + index % 60)),
                ended_at=at,
                usage=m.Usage(rows=3 if day == days and index % 100 == 0 else shapes[index](day)),
            )
            for index, node in enumerate(nodes)
        )
        facts = {
            each.unique_id: m.TableFacts(
                nodes[index].relation, columns[1:] if day == days and index % 100 == 1 else columns, at, each.usage.rows
            )
            for index, each in enumerate(results)
        }
        invocation = m.Invocation(key, "build", at, "p", key, target_name="prod", outcome=m.Outcome.SUCCESS)
        return m.Run(invocation, replace(project, invocation_id=key, tables=facts), results)

    def timed(name: str, function: Callable[..., object], *arguments: object) -> None:
        start = time.process_time()
        function(*arguments)
        print(f"{time.process_time() - start:6.2f} s CPU  {name}", flush=True)

    with tempfile.TemporaryDirectory() as home:
        catalog = Catalog(Settings({"OPENLINEAGE_DBT_HOME": home, "OPENLINEAGE_DBT_CATALOG": None}))
        database = catalog.database
        with database.writing() as connection:
            ingest_run(connection, run_on(0), database.settings)
            records = NodeRecords(connection, 1)
            for day in range(1, days):
                run = run_on(day)
                for record in records.records.values():
                    record.digests.facts_at = run.invocation.started_at
                judge_run(records, run)
        # Nothing is sent: the messages only wait.
        rules.add_rule(catalog, "all", "json://localhost", Scope())
        print(f"\n{models} models with {days} days of history")
        last = run_on(days)
        with (
            patch("dbtol.catalog.ingest.run.judge_run", partial(timed, "judging rows and times", judge_run)),
            patch(
                "dbtol.catalog.ingest.applied_state.record_column_changes",
                partial(timed, "comparing columns", record_column_changes),
            ),
            database.writing() as connection,
        ):
            timed("the whole import, with those", ingest_run, connection, last, database.settings)
        timed("after it: reading the environment, which every page shares", lambda: catalog.view().health)
        timed("after it: opening incidents and writing the message", track_incidents, catalog.view())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=250, help="Of each shape.")
    parser.add_argument("--models", type=int, default=10_000, help="0 skips the cost.")
    parser.add_argument("--seed", type=int, default=2)
    given = parser.parse_args()
    if given.tables:
        print_scores(given.tables, given.seed, per_day=1)
        print_scores(max(given.tables // 25, 1), given.seed, per_day=8)
    if given.models:
        print_cost(given.models, given.seed)


if __name__ == "__main__":
    main()
