"""CPU time and memory of column lineage: python -m scripts.bench.columns [MODELS ...]"""

import sys
import time
from collections.abc import Iterator

import psutil
from attrs import evolve
from msgspec.structs import replace

from dbtol.dbt.artifacts.whole_project import read_project
from dbtol.lineage import Tracer, preload, trace_project
from dbtol.model import Kind, Node, Project
from scripts.bench.projects import built_project

ROUNDS = 3


def repeated(project: Project, times: int) -> Project:
    """The project beside copies of itself in other databases, since dbt takes long to build 10,000 models."""
    nodes = {}
    for copy in range(times):
        for node in project.nodes.values():
            if node.relation and node.kind in (Kind.MODEL, Kind.SOURCE):
                old, new = f'"{node.relation.database}".', f'"db{copy}".'
                nodes[f"{node.unique_id}{copy}"] = replace(
                    node,
                    unique_id=f"{node.unique_id}{copy}",
                    relation=evolve(
                        node.relation, database=f"db{copy}", rendered=node.relation.rendered.replace(old, new)
                    ),
                    compiled_sql=node.compiled_sql and node.compiled_sql.replace(old, new),
                    depends_on=tuple(f"{parent}{copy}" for parent in node.depends_on),
                )
    return replace(project, nodes=nodes)


def measure_project(project: Project) -> str:
    memory = psutil.Process().memory_info().rss
    seconds = []
    for _ in range(ROUNDS):
        start = time.process_time()
        sizes = [len(lineage.columns) for _, lineage in trace_project(project)]
        seconds.append(time.process_time() - start)
    grown = (psutil.Process().memory_info().rss - memory) / 2**20
    each = min(seconds) / len(sizes) * 1000
    return f"{len(sizes):,} models, {sum(sizes):,} columns: {each:.2f} ms a model, {grown:+.0f} MiB"


def large_models() -> Iterator[tuple[str, str]]:
    yield "2,000-branch union", " union all ".join(f"select a, b + {n} as b from raw.t{n}" for n in range(2000))
    yield "5,000 columns", f"select * from (select {', '.join(f'c{n} + 1 as d{n}' for n in range(5000))} from raw.t)"
    steps = ", ".join(f"s{n + 1} as (select *, a + {n} as c{n} from s{n} where a > {n})" for n in range(1000))
    yield "1,000 CTEs", f"with s0 as (select a from raw.t), {steps} select * from s1000"
    yield "100,000 brackets, refused", "select " + "(" * 100_000


def main(sizes: list[int]) -> None:
    start = time.process_time()
    preload("duckdb")
    print(f"import: {(time.process_time() - start) * 1000:.0f} ms")
    project = read_project(built_project(1000) / "target")
    for size in sizes:
        print(measure_project(repeated(project, max(1, size // 1000))))
    for name, sql in large_models():
        start = time.process_time()
        Tracer(Project("p", "duckdb", {})).trace(Node("model.p.m", Kind.MODEL, "m", "p"), sql)
        print(f"{name}: {(time.process_time() - start) * 1000:.0f} ms")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [1000, 10_000])
