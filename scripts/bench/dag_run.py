"""The archive and the catalog under a DAG run of one model a task: `python -m scripts.bench.dag_run [TASKS]`.

The first two tasks run dbt-ol on a generated project with as many models, each with a fresh target folder. The others
go through the same archive code, with the artifacts that their model has in a full build.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from datetime import datetime, timedelta, timezone
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dbtol.dbt.artifacts.delta import BASE_NAME
from dbtol.dbt.artifacts.files import MANIFEST, RUN_RESULTS, find_artifact, read_bytes
from dbtol.runfolders.archive import EVENTS, ArchiveEntry, archived_runs
from dbtol.runfolders.invocation_record import read_record
from dbtol.settings import Settings
from scripts.bench.catalog import DBT_OL
from scripts.bench.projects import built_project
from scripts.environments import QUIET_DBT


def run_task(project: Path, model: str) -> None:
    task = {"AIRFLOW_CTX_TASK_ID": f"{model}.run", "DBT_TARGET_PATH": f"target-{model}"}
    subprocess.run([DBT_OL, "run", "--quiet", "--select", model], cwd=project, env=os.environ | task, check=True)


def archive_tasks(template: Path, parsed: dict, built: Path, results: list[dict]) -> None:
    """`template` is a real task's folder, and `parsed` a manifest in which none of the tasks' models is compiled."""
    compiled = json.loads((built / MANIFEST).read_bytes())["nodes"]
    run_results = json.loads(read_bytes(find_artifact(template, RUN_RESULTS)))
    names = {path.name.removesuffix(".gz") for path in template.glob("*.json.gz") if not BASE_NAME.match(path.name)}
    others = {name: read_bytes(template / f"{name}.gz") for name in names}
    record, nodes = read_record(template), msgspec.json.decode(parsed["nodes"], type=dict[str, msgspec.Raw])
    for result in results:
        unique_id, now, key = result["unique_id"], datetime.now(timezone.utc), str(uuid.uuid4())
        model, ended_at = unique_id.rpartition(".")[2], now + timedelta(seconds=result["execution_time"])
        stamp = {"invocation_id": key, "generated_at": now, "invocation_started_at": now}
        timing = [{"name": "execute", "started_at": now, "completed_at": ended_at}]
        artifacts = {
            MANIFEST: parsed
            | {
                "metadata": json.loads(bytes(parsed["metadata"])) | stamp,
                "nodes": nodes | {unique_id: compiled[unique_id]},
            },
            RUN_RESULTS: run_results
            | {"metadata": run_results["metadata"] | stamp, "results": [result | {"timing": timing}]},
        }
        files = others | {name: msgspec.json.encode(content) for name, content in artifacts.items()}
        job = replace(record.job, name=f"nightly.{model}.run.dbt")
        invocation = replace(
            record, run_id=key, invocation_id=key, started_at=now, ended_at=ended_at, selection=(model,), job=job
        )
        ArchiveEntry(template.parent, now, Settings()).complete(invocation, files.copy)


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(archive: Path) -> None:
    blocks = {(stat := path.stat()).st_ino: stat.st_blocks for path in archive.rglob("*") if path.name != EVENTS}
    print(f"{sum(blocks.values()) * 512 / 1e6:7.1f} MB of disk for {len(archived_runs(archive))} run folders")
    start, cpu = time.perf_counter(), children_cpu()
    (run,) = json.loads(subprocess.check_output([DBT_OL, "catalog", "runs", "--format", "json"]))
    print(f"{time.perf_counter() - start:7.1f} s to import them, with {children_cpu() - cpu:.1f} s of CPU")
    print(f"{run['invocations']:7} invocations in one run, which built {run['models']['passed']} models")


def fill_archive(root: Path, tasks: int) -> Path:
    built = built_project(tasks)
    project = shutil.copytree(built, root / "project", ignore=shutil.ignore_patterns("target", "logs"))
    os.environ.update(
        QUIET_DBT,
        OPENLINEAGE_DBT_HOME=str(root / "home"),
        OPENLINEAGE_DBT_CATALOG="",
        AIRFLOW__OPENLINEAGE__NAMESPACE="bench",
        AIRFLOW_CTX_DAG_ID="nightly",
        AIRFLOW_CTX_TRY_NUMBER="1",
        AIRFLOW_CTX_LOGICAL_DATE=datetime.now(timezone.utc).isoformat(),
    )
    results = json.loads((built / "target" / RUN_RESULTS).read_bytes())["results"]
    results = [each for each in results if each["unique_id"].startswith("model.")]
    # The second reads the first, so that its folder holds what the memory gave it.
    children = json.loads((built / "target" / MANIFEST).read_bytes())["child_map"]
    parent, child = next((a, b) for a in results for b in results if b["unique_id"] in children[a["unique_id"]])
    for result in (parent, child):
        run_task(project, result["unique_id"].rpartition(".")[2])
    first, last = archived_runs(root / "home/archive")
    parsed = msgspec.json.decode(read_bytes(find_artifact(first, MANIFEST)), type=dict[str, msgspec.Raw])
    start = time.process_time()
    archive_tasks(last, parsed, built / "target", [each for each in results if each not in (parent, child)])
    print(f"{(time.process_time() - start) / len(results):7.3f} s of CPU to archive a task")
    return last.parent


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        measure(fill_archive(Path(root), int(sys.argv[1]) if sys.argv[1:] else 1000))


if __name__ == "__main__":
    main()
