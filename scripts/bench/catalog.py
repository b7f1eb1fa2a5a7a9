"""The catalog at scale: `python -m scripts.bench.catalog [MODELS] [RUNS] [--url URL] [--keep FOLDER]`.

One real build is imported from the shell. Copies of it, a day apart, with other timings and a few failures, follow.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from msgspec.structs import replace

from dbtol.catalog.environment_view import Catalog, EnvironmentView
from dbtol.catalog.ingest.run import ingest_run
from dbtol.catalog.projects.environments import now
from dbtol.catalog.queries import (
    column_trace,
    cost,
    graphs,
    impact,
    overview,
    performance,
    resource_details,
    resource_lists,
    runs,
    tests,
)
from dbtol.catalog.store.database import Database
from dbtol.catalog.store.documents import encode
from dbtol.model import NodeResult, Run, Status, Usage
from dbtol.runfolders import read_run
from dbtol.settings import Settings
from dbtol.settings.garbage_collection import collect_garbage_rarely
from scripts.bench.projects import built_project
from tests.support.loopback import serving

DBT_OL = Path(sys.executable).parent / "dbt-ol"
COMMANDS = """
ls
ls --format json
ls --select +{last} --exclude tag:hourly
ls --select @m7 config.materialized:table,path:models/part1*
ls --select resource_type:test
ls --search discount
ls --changed
show {last}
trace {last}.id
trace raw.t1.id --downstream
impact {last}
impact m7
impact raw.t1
impact raw.t1.id
runs
runs latest
performance
performance --days 90
performance {last} --days 90
cost --days 90
cost --days 90 --by day --format csv
environment list
prune --dry-run
"""
QUESTIONS: dict[str, Callable[[EnvironmentView], object]] = {
    "overview": overview.overview,
    "list_resources": resource_lists.list_resources,
    "search_resources": lambda view: resource_lists.search_resources(view, "disc"),
    "resource_graph": graphs.resource_graph,
    "resource_graph +m50+": lambda view: graphs.resource_graph(view, "+m50+"),
    "describe": lambda view: resource_details.describe(view, "m50"),
    "describe a source": lambda view: resource_details.describe(view, "raw.t1"),
    "trace_column": lambda view: column_trace.trace_column(view, "raw.t1", "id"),
    "consequences of a source's column": lambda view: impact.consequences(view, "raw.t1", "id"),
    "list_tests": tests.list_tests,
    "describe_run": lambda view: runs.describe_run(view, "latest"),
    "performance, 90 days": lambda view: performance.performance(view, 90),
    "model_performance": lambda view: performance.model_performance(view, "m50", 90),
    "cost, 90 days": lambda view: cost.cost(view, "model", 90),
}


def shell(*words: object) -> None:
    before, start = os.times(), time.perf_counter()
    subprocess.run([DBT_OL, "catalog", *map(str, words)], check=True, capture_output=True)
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    print(f"{time.perf_counter() - start:7.2f} s {cpu:7.2f} s CPU  catalog {' '.join(map(str, words))}", flush=True)


def timed(name: str, function: Callable[[], object]) -> None:
    start, cpu = time.perf_counter(), time.process_time()
    function()
    print(f"{time.perf_counter() - start:7.3f} s {time.process_time() - cpu:7.3f} s CPU  {name}", flush=True)


def copy_of(run: Run, days_ago: int, rng: random.Random) -> Run:
    """As on BigQuery, so that there is usage to price."""
    assert run.project and run.results
    shift = now() - timedelta(days=days_ago) - run.invocation.started_at

    def moved(result: NodeResult) -> NodeResult:
        start = result.started_at + shift
        end = start + (result.ended_at - result.started_at) * rng.uniform(0.5, 2)
        status = rng.choices([result.status, Status.ERROR, Status.REUSED], [978, 2, 20])[0]
        used = Usage(bytes_billed=rng.randrange(10**10), slot_ms=rng.randrange(10**5))
        return replace(result, started_at=start, ended_at=end, status=status, usage=used)

    key, start = str(uuid.uuid4()), run.invocation.started_at + shift
    invocation = replace(run.invocation, invocation_id=key, started_at=start, ended_at=run.invocation.ended_at + shift)
    project = replace(run.project, invocation_id=key, adapter="bigquery")
    return Run(invocation, project, tuple(map(moved, run.results)))


def take(database: Database, run: Run) -> None:
    with database.writing() as connection:
        ingest_run(connection, run, database.settings, "big", "prod")


def fill(target: Path, count: int) -> None:
    collect_garbage_rarely()  # as under the command
    shell("project", "add", "big", "--from", target, "--environment", "prod")
    run, rng, database = read_run(target, detail=True), random.Random(1), Catalog(Settings()).database
    for days_ago in range(count - 2, 0, -1):
        take(database, copy_of(run, days_ago, rng))
    last = copy_of(run, 0, rng)
    timed(f"taking in run {count}, once it is read", lambda: take(database, last))
    database.close()


def time_alerts(database: Database, target: Path) -> None:
    """One more run brings new failures. The first `alert send` posts them to loopback, and the second has none."""
    received = []

    def answer(request: object) -> tuple[int, bytes]:
        received.append(request)
        return 200, b"ok"

    with serving(answer) as address:
        shell("alert", "add", "bench", "--to", address.replace("http", "json"))
        take(database, copy_of(read_run(target, detail=True), 0, random.Random()))
        shell("alert", "send")
        assert received
        shell("alert", "send")
        shell("alert", "remove", "bench")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=int, nargs="?", default=10_000)
    parser.add_argument("runs", type=int, nargs="?", default=50)
    parser.add_argument("--url", default="", help="An empty PostgreSQL database.")
    parser.add_argument("--keep", type=Path, help="Keep the catalog here, and use it again if it is there.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = given.keep or Path(scratch, "home")
        os.environ.update(
            OPENLINEAGE_DBT_HOME=str(home), OPENLINEAGE_DBT_CATALOG=given.url, OPENLINEAGE_DBT_PRICE_PER_TIB="6.25"
        )
        target = built_project(given.models) / "target"
        if not home.exists():
            fill(target, given.runs)
        for line in COMMANDS.format(last=f"m{given.models - 1}").strip().splitlines():
            shell(*line.split())
        catalog = Catalog(Settings())
        timed("reading the environment, after a new run", lambda: catalog.view().health)
        for name, question in QUESTIONS.items():
            timed(f"{name}, as JSON", lambda question=question: encode(question(catalog.view())))
        if not given.url:
            print(f"{(home / 'catalog.db').stat().st_size / 1e6:7.0f} MB")
        time_alerts(catalog.database, target)


if __name__ == "__main__":
    main()
