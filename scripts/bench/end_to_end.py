"""The wall time that a wrapper adds to plain dbt, from the shell's prompt to the next. Prints a Markdown table.

usage: python -m scripts.bench.end_to_end [paced] [paced-peer] [v1-build] [v2-build] [v1-task] [v2-task]

This includes what a wrapper makes dbt itself spend, and a backend on the same cores. dbt's own time varies by more
than a wrapper adds, so the programs take turns, and the median difference counts.
"""

import compileall
import shutil
import statistics
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from operator import sub

from scripts.bench.projects import generate
from scripts.bench.wrapper import peer, scratch
from scripts.environments import bin_folder
from tests.support.backend import Backend
from tests.support.programs import running_postgres
from tests.support.workspace import DBT_OL, ROOT, Workspace

BUILD_MODELS, TASK_PROJECT_MODELS = 300, 1000
PACED_MODELS, PACED_THREADS = 160, 8
DISTANCE_SECONDS = 0.02
# A program's name in the table, then its words before dbt's, and its variables.
Programs = dict[str, tuple[list[object], dict[str, str]]]


@contextmanager
def backend(delay: float = 0) -> Iterator[dict[str, str]]:
    def answer(event: object, size: int) -> int:
        time.sleep(delay)
        return 201

    with Backend() as running:
        running.answer = answer
        running.events = running.requests = deque(maxlen=0)
        yield running.variables


def compare(work: str, space: Workspace, words: list[str], wrappers: Programs, turns: int) -> None:
    """On v2, each run has a new target folder, as under an orchestrator."""
    programs = {"dbt": ([bin_folder(space.dbt) / "dbt"], {}), **wrappers}
    times: dict[str, list[float]] = {name: [] for name in programs}
    # This first run fills the disk's cache, the database and dbt-ol's memory, as earlier runs have in production.
    space.run(*words, **wrappers["dbt-ol"][1])
    for name in list(programs) * turns:
        (program, *flags), variables = programs[name]
        if space.dbt == "v2":
            shutil.rmtree(space.target)
        started = time.perf_counter()
        done = space.run(*words, *flags, program=program, **variables)
        times[name].append(time.perf_counter() - started)
        assert done.code == 0, done.stdout[-2000:] + done.stderr
    plain = statistics.median(times["dbt"])
    for name in wrappers:
        differences = list(map(sub, times[name], times["dbt"]))
        added = statistics.median(differences)
        spread = f"{min(differences):.2f} to {max(differences):.2f} s"
        print(f"| {work} | {plain:.3g} s | {name} | {added:.2f} s | {added / plain:.1%} | {spread} |", flush=True)


def paced(turns: int, *, with_peer: bool = False) -> None:
    """The warehouse sets the pace, as it does in production: each model takes it a second."""
    with running_postgres() as server, scratch() as space, backend(DISTANCE_SECONDS) as far:
        server.create_database("paced")
        target = {"type": "postgres", "host": "127.0.0.1", "port": server.port, "dbname": "paced", "schema": "public"}
        target |= {"user": server.user, "password": server.password, "threads": PACED_THREADS}
        models = {f"models/m{number}.sql": paced_model(number) for number in range(PACED_MODELS)}
        space.with_project(models, target, models={"+materialized": "table"})
        wrappers: Programs = {"dbt-ol": ([DBT_OL], far)}
        if with_peer:
            wrappers["openlineage-dbt, default mode"] = ([peer()], far)
        compare(f"`build` of {PACED_MODELS} one-second models, v1", space, ["build"], wrappers, turns)


def paced_model(number: int) -> str:
    """Each reads the model five rounds of the threads before it."""
    parent = number - 5 * PACED_THREADS
    rows = f"{{{{ ref('m{parent}') }}}}" if parent >= 0 else "(select 1 as id, 2.5 as amount) as made"
    return f"select id, amount + {number} as amount from {rows}, pg_sleep(1)"


def build(dbt: str, turns: int) -> None:
    with scratch(dbt) as space, backend() as near, backend(DISTANCE_SECONDS) as far:
        generate(space.project, BUILD_MODELS)
        wrappers: Programs = {"dbt-ol": ([DBT_OL], near), "dbt-ol, backend 20 ms away": ([DBT_OL], far)}
        if dbt == "v1":
            wrappers["dbt's JSON log alone"] = ([bin_folder(dbt) / "dbt"], {"DBT_LOG_FORMAT_FILE": "json"})
            wrappers["openlineage-dbt, default mode"] = ([peer()], near)
            wrappers["openlineage-dbt, default mode, backend 20 ms away"] = ([peer()], far)
        work = f"`build` of {BUILD_MODELS} models, {dbt}"
        compare(work, space, ["build"], wrappers, turns)


def task(dbt: str, turns: int) -> None:
    """As Cosmos runs it. On v1, Cosmos brings along dbt's saved parse, so the target folder stays."""
    with scratch(dbt) as space, backend() as near:
        generate(space.project, TASK_PROJECT_MODELS)
        wrappers: Programs = {"dbt-ol": ([DBT_OL], near)}
        if dbt == "v1":
            wrappers["openlineage-dbt, default mode"] = ([peer()], near)
        work = f"One model of {TASK_PROJECT_MODELS:,}, {dbt}"
        compare(work, space, ["run", "--select", "m1"], wrappers, turns)


PARTS = {
    "paced": lambda: paced(turns=11),
    "paced-peer": lambda: paced(turns=1, with_peer=True),
    "v1-build": lambda: build("v1", turns=3),
    "v2-build": lambda: build("v2", turns=5),
    "v1-task": lambda: task("v1", turns=5),
    "v2-task": lambda: task("v2", turns=9),
}

if __name__ == "__main__":
    compileall.compile_dir(ROOT / "integration", quiet=1)
    print("| Work | Plain dbt | With | Time added | Share | Range |\n|---|---|---|---|---|---|")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
