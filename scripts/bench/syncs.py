"""A project's syncs, webhook, links and delete at scale: `python -m scripts.bench.syncs [MODELS]`."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import requests
from msgspec.structs import replace

from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.ingest.run import ingest_run
from dbtol.catalog.projects.cross_project_links import relink
from dbtol.catalog.projects.environments import list_projects
from dbtol.catalog.projects.settings import find_settings
from dbtol.catalog.queries.graphs import project_graph
from dbtol.catalog.sync.status import sync_status
from dbtol.catalog.sync.webhooks import generate_secret
from dbtol.model import Kind, Run, Source
from dbtol.runfolders import read_run
from dbtol.settings import Settings
from scripts.bench.catalog import DBT_OL, shell, timed
from scripts.bench.projects import built_project


def call_during_a_sync(catalog: Catalog) -> None:
    project = find_settings(catalog.database, "big")
    headers = {"Authorization": f"Bearer {generate_secret(catalog.database, project)}"}
    with subprocess.Popen([DBT_OL, "catalog", "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.findall(r"http://\S+", server.stderr.readline())[0]
            requests.get(f"{url}/settings", timeout=60).raise_for_status()
            start, answers = time.perf_counter(), []
            while not has_run(catalog):
                answer = requests.post(f"{url}/hooks/big", headers=headers, timeout=60)
                answer.raise_for_status()
                answers.append(answer.elapsed.total_seconds())
                time.sleep(0.2)
            print(f"{time.perf_counter() - start:7.2f} s from the first call of the webhook until the run is in")
            print(f"{statistics.median(answers):7.3f} s median answer of {len(answers)}, {max(answers):.3f} s at most")
            while sync_status(catalog.database, project.id).word in ("running", "queued"):
                time.sleep(0.2)
        finally:
            server.terminate()


def has_run(catalog: Catalog) -> bool:
    return any(each.environments for each in list_projects(catalog.database))


def reader_of(run: Run) -> Run:
    """A project with a source for every model of `run`."""
    assert run.project
    sources = [
        replace(node, unique_id=f"source.reader.big.{node.name}", kind=Kind.SOURCE, source=Source("big"), depends_on=())
        for node in run.project.nodes.values()
        if node.kind is Kind.MODEL and node.relation
    ]
    return Run(
        run.invocation, replace(run.project, name="reader", nodes={each.unique_id: each for each in sources}), ()
    )


def link(catalog: Catalog, target: Path) -> None:
    with catalog.database.writing() as connection:
        ingest_run(connection, reader_of(read_run(target, detail=True)), Settings(), "reader", "prod")
        timed("matching tables, as each run does", lambda: relink(connection))
    timed("reading the linked environment", lambda: catalog.view("reader").health)
    timed("the graph of projects", lambda: print(project_graph(catalog.database).edges))


def main() -> None:
    target = built_project(int(sys.argv[1]) if sys.argv[1:] else 10_000) / "target"
    with tempfile.TemporaryDirectory() as home:
        transport = {"TYPE": "file", "APPEND": "true", "LOG_FILE_PATH": f"{home}/events.jsonl"}
        os.environ.update({f"OPENLINEAGE__TRANSPORT__{name}": value for name, value in transport.items()})
        os.environ.update(OPENLINEAGE_DBT_HOME=home, OPENLINEAGE_DBT_CATALOG="")
        shell("project", "add", "big", "--from", target, "--environment", "prod", "--no-sync")
        catalog = Catalog(Settings())
        call_during_a_sync(catalog)
        shell("project", "sync", "big")
        link(catalog, target)
        shell("project", "list")
        shell("project", "delete", "big")
        shell("project", "add", "forwarding", "--from", target, "--forward")


if __name__ == "__main__":
    main()
