"""Measures dbt-ol beside openlineage-dbt, in one run, and prints a Markdown table.

usage: python -m scripts.bench.wrapper [PART]...    PARTS, below, names them

overhead.py gives the CPU and memory of a wrapper without dbt's, and the time from dbt's exit to the wrapper's.
"""

import compileall
import json
import shutil
import statistics
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

from scripts.bench.projects import TOOLS, built_project, generate
from scripts.environments import bin_folder
from tests.support.backend import Backend
from tests.support.workspace import DBT_OL, ROOT, Workspace

STRUCTURED = "--consume-structured-logs"
REPEATS = 3
# The project of this size is the one shaped like real ones.
REALISTIC_MODELS = 200
CREDENTIALS = (0, 1, 16)


def peer() -> str:
    return str(bin_folder("peer") / "dbt-ol")


@contextmanager
def scratch(dbt: str = "v1") -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory() as root:
        space = Workspace(root, dbt)
        space.variables["OPENLINEAGE__TRANSPORT"] = None
        yield space


def overhead(space: Workspace, *command: str, latency: int = 0) -> dict[str, float]:
    done = space.run(TOOLS / "overhead.py", "--latency", latency, "--", *command, program=sys.executable)
    figures = json.loads(done.stdout)
    assert figures["exit"] == 0 and figures["events"], (space.project / "overhead.log").read_text()[-2000:]
    return figures


def row(work: str, measure: str, ours: float, theirs: float | None = None) -> None:
    beside = f"{theirs:.3g} | {ours / theirs:.2f}" if theirs else " | "
    print(f"| {work} | {measure} | {ours:.3g} | {beside} |", flush=True)


@contextmanager
def with_artifacts(models: int) -> Iterator[Workspace]:
    with scratch() as space:
        only_artifacts = shutil.ignore_patterns("*.duckdb", "models", "compiled", "run", "logs", "*.msgpack", "graph*")
        built = built_project(models, realistic=models == REALISTIC_MODELS)
        shutil.copytree(built, space.project, ignore=only_artifacts, dirs_exist_ok=True)
        yield space


def replay(models: int, repeats: int) -> None:
    with with_artifacts(models) as space:
        turns = [
            (first_replay(space), overhead(space, DBT_OL, "send-events"), overhead(space, peer(), "send-events"))
            for _ in range(repeats)
        ]
    for key, measure in CPU_AND_MEMORY.items():
        first, again, theirs = (statistics.median(each[key] for each in side) for side in zip(*turns, strict=True))
        row(f"`send-events`, {models:,} models, SQL never seen", measure, first, theirs)
        row(f"`send-events`, {models:,} models, SQL seen before", measure, again, theirs)


def replay_to_distant_backend() -> None:
    with with_artifacts(1000) as space:
        ours, theirs = first_replay(space, latency=20), overhead(space, peer(), "send-events", latency=20)
    row("`send-events`, 1,000 models, backend 20 ms away", "wall time, s", ours["wall_s"], theirs["wall_s"])


def first_replay(space: Workspace, latency: int = 0) -> dict[str, float]:
    """With no traces remembered from an earlier one."""
    shutil.rmtree(space.home, ignore_errors=True)
    return overhead(space, DBT_OL, "send-events", latency=latency)


def replay_with_credentials() -> None:
    with with_artifacts(1000) as space:
        for count in CREDENTIALS:
            space.variables |= {f"SERVICE{number}_PASSWORD": f"{str(uuid4())[:18]}/'" for number in range(count)}
            seconds = statistics.median(first_replay(space)["cpu_s"] for _ in range(REPEATS))
            row(f"`send-events`, 1,000 models, SQL never seen, credentials in the shell: {count}", "CPU, s", seconds)


def live() -> None:
    def build(dbt: str, *command: str) -> dict[str, float]:
        with scratch(dbt) as space:
            generate(space.project, 300)
            return overhead(space, *command, "build")

    after_run, structured = build("v1", peer()), build("v1", peer(), STRUCTURED)
    for title, theirs, ours in (
        ("v1, beside its default mode", after_run, build("v1", DBT_OL)),
        ("v1 by unique id, beside its live mode", structured, build("v1", DBT_OL, STRUCTURED)),
        ("v2, beside its default mode on v1", after_run, build("v2", DBT_OL)),
    ):
        for key, measure in (CPU_AND_MEMORY | {"tail_s": "wait after dbt, s"}).items():
            row(f"`build`, 300 models, {title}", measure, ours[key], theirs[key])


def whole_project_lineage() -> None:
    """Both as a process, on the realistic project. dlin is a Rust program, and its cache is off."""
    ours = ["-c", "import dbtol; dbtol.trace_columns()"]
    theirs = ["column", "upstream", "--no-cache", *(f"m{number}" for number in range(REALISTIC_MODELS))]

    def timed(space: Workspace, program: object, words: list[str]) -> float:
        started = time.perf_counter()
        done = space.run(*words, program=program)
        assert done.code == 0 or done.stdout, done.stderr
        return time.perf_counter() - started

    with with_artifacts(REALISTIC_MODELS) as space:
        first = timed(space, sys.executable, ours)
        turns = [
            (timed(space, sys.executable, ours), timed(space, bin_folder("dlin") / "dlin", theirs)) for _ in range(5)
        ]
    again, dlin = map(statistics.median, zip(*turns, strict=True))
    row(f"Column lineage of {REALISTIC_MODELS} models, never seen, beside dlin", "wall time, s", first, dlin)
    row(f"Column lineage of {REALISTIC_MODELS} models, seen before, beside dlin", "wall time, s", again, dlin)


def first_import(models: int) -> None:
    with with_artifacts(models) as space:
        overhead(space, DBT_OL, "send-events")
        started = time.perf_counter()
        assert space.run("catalog", "project", "add", "big", "--from", "target").code == 0
        row(f"Importing a first run of {models:,} models, once traced", "wall time, s", time.perf_counter() - started)


def commands() -> None:
    """Our other commands: on the shop, and those of the outbox with a whole run waiting in it."""

    def timed(space: Workspace, command: str, on: str, **variables: object) -> None:
        started = time.perf_counter()
        assert space.run(*command.split(), **variables).code in (0, 1)
        row(f"`{command}`, {on}", "wall time, s", time.perf_counter() - started)

    with scratch() as space:
        space.with_shop().run("build")
        for command in ON_THE_SHOP:
            timed(space, command, "shop")
    for models in (1000, 10_000):
        with with_artifacts(models) as space:
            backend = Backend()
            space.run("send-events", OPENLINEAGE_DBT_STALL_TIMEOUT="0", **backend.variables)
            with backend:
                backend.events = backend.requests = deque(maxlen=0)
                for command in ("doctor", "flush --status", "flush"):
                    timed(space, command, f"{models:,} models waiting", **backend.variables)


ON_THE_SHOP = (
    *("doctor", "flush", "catalog ls", "catalog show fct_orders", "catalog trace fct_orders.paid", "catalog runs"),
    *("catalog performance", "catalog cost", "govern check", "govern pii", "govern refs", "govern diff target target"),
)
CPU_AND_MEMORY = {"cpu_s": "CPU, s", "rss_mb": "memory, MB"}
PARTS = {
    "replay-realistic": lambda: replay(REALISTIC_MODELS, REPEATS),
    "replay": lambda: replay(1000, REPEATS),
    "replay-large": lambda: replay(10_000, repeats=1),
    "credentials": replay_with_credentials,
    "latency": replay_to_distant_backend,
    "live": live,
    "lineage": whole_project_lineage,
    "import": lambda: first_import(10_000),
    "commands": commands,
}

if __name__ == "__main__":
    # An installed package has its bytecode, as the peer does here. A checkout under PYTHONDONTWRITEBYTECODE has none.
    compileall.compile_dir(ROOT / "integration", quiet=1)
    print("| Work | Measure | dbt-ol | openlineage-dbt | Ratio |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
