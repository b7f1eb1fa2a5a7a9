"""The invocations of one DAG run are one run of the catalog."""

import re
import shutil

import pytest
from fastapi.testclient import TestClient

from dbtol.catalog.ingest.run_batches import RunBatch
from dbtol.catalog.queries.unfinished_runs import unfinished_runs
from dbtol.dbt.artifacts.shared_manifests import SharedManifests
from dbtol.runfolders.archive import archived_runs
from dbtol.runfolders.reading import read_run
from dbtol.web.app import create_app
from tests.support.workspace import Workspace

FILES = {
    "models/a.sql": "{{ config(materialized='table') }} select 1 as id, 2 as amount",
    "models/inlined.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('a') }}",
    "models/b.sql": "{{ config(materialized='table') }} select * from {{ ref('inlined') }}",
    "models/c.sql": "select {{ env_var('COLUMN', 'amount') }} from {{ ref('b') }}",
    "models/versioned.sql": "select * from {{ ref('a') }}",
    "models/versions.yml": {"models": [{"name": "versioned", "latest_version": 1, "versions": [{"v": 1}]}]},
    "models/d.sql": "select * from {{ ref('c') }}",
}


def task(space, model, dag_run="scheduled__1", **variables):
    """As in an Airflow without the OpenLineage provider."""
    context = {"AIRFLOW_CTX_DAG_ID": "nightly", "AIRFLOW_CTX_DAG_RUN_ID": dag_run}
    return space.run("run", "--select", model, "--target-path", f"target/{model}", **context, **variables)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Five tasks of one DAG run, in which `c` fails once and is tried again. Then two DAG runs of one task."""
    space = Workspace(tmp_path_factory.mktemp("dag_run"), "v2").with_project(FILES)
    codes = [task(space, "a").code, task(space, "b").code, task(space, "c", COLUMN="typo").code]
    codes += [task(space, "c").code, task(space, "d").code]
    codes += [task(space, "versioned", "scheduled__2").code, task(space, "a", "scheduled__3").code]
    assert codes == [0, 0, 1, 0, 0, 0, 0]
    return archived_runs(space.home / "archive")


@pytest.fixture
def answer(ask):
    def answer(*words):
        done = ask(*words, "--format", "json")
        assert (done.code, done.stderr) == (0, "")
        return done.json

    return answer


def archive(folders, home):
    for folder in folders:
        shutil.copytree(folder, home / "archive" / folder.name)


def test_a_run_read_from_a_shared_base_is_the_run_read_whole(folders):
    manifests = SharedManifests()
    shared = [read_run(folder, detail=True, shared=manifests) for folder in folders]
    assert shared == [read_run(folder, detail=True) for folder in folders]
    of_b, of_versioned = shared[1].project.nodes, shared[5].project.nodes
    assert of_b["model.tiny.d"] is of_versioned["model.tiny.d"] and of_versioned["model.tiny.versioned.v1"].pointer


def test_tasks_that_are_imported_together_share_their_equal_nodes(folders):
    runs = [read_run(folder, detail=True) for folder in folders[:2]]
    batch = RunBatch(runs[0])
    assert batch.add(runs[1]) and batch.runs == runs
    assert batch.runs[0].project.nodes["model.tiny.d"] is batch.runs[1].project.nodes["model.tiny.d"]


def test_it_is_listed_once_with_one_timeline(folders, answer, catalog, tmp_path):
    archive(folders[:5], tmp_path / "home")
    (run,) = answer("runs")
    assert (run["job"], run["status"], run["invocations"]) == ("nightly", "success", 5)
    assert (run["models"]["total"], run["models"]["passed"]) == (4, 4)
    assert answer("runs", "--job", "nightly") == [run]
    assert len(answer("runs", "--job", "dbt-run-tiny (run c)")) == 2
    assert sum(day["builds"] for day in answer("performance", "--job", "nightly")["days"]) >= 4

    detail = answer("runs", "latest", "--sql")
    assert detail["run"] == run
    assert [(each["name"], each["status"], each["critical"]) for each in detail["results"]] == [
        ("a", "success", True),
        ("b", "success", True),
        ("c", "error", False),
        ("c", "success", True),
        ("d", "success", True),
    ]
    assert 0 <= detail["results"][0]["start"] < detail["results"][-1]["start"] < run["seconds"]
    failed, retried = detail["results"][2:4]
    assert "typo" in failed["message"] and "typo" in failed["sql"] and "amount" in retried["sql"]
    alone = answer("runs", failed["earlier_try"])
    assert (alone["run"]["status"], alone["part_of"], retried["earlier_try"]) == ("failed", run["invocation_id"], None)

    pages = TestClient(create_app(catalog), "http://localhost")
    assert "5 invocations" in pages.get("/runs").text
    page = pages.get(f"/runs/{run['invocation_id']}").text
    earlier = pages.get(re.search(r'href="([^"]+)">Earlier try', page)[1].replace("&amp;", "&")).text
    assert "Timeline" in page and "typo" in earlier and f'href="/runs/{run["invocation_id"]}' in earlier


def test_importing_tasks_together_or_as_they_end_gives_the_same_catalog(folders, answer, tmp_path, monkeypatch):
    def answers():
        found = [answer("runs", "latest", "--sql"), answer("trace", "d.amount"), answer("show", "b")]
        # A change is dated by the last of the tasks that were imported together.
        return re.sub(r"'changed_at': '.*?'", "", str(found))

    for done, folder in enumerate(folders[:5], 1):
        archive([folder], tmp_path / "home")
        (run,) = answer("runs")
        assert (run["invocations"], run["status"]) == (done, "failed" if done == 3 else "success")
    one_by_one = answers()
    monkeypatch.setenv("OPENLINEAGE_DBT_CATALOG", f"sqlite:///{tmp_path}/together.db")
    assert answers() == one_by_one and answer("trace", "d.amount")["steps"][-1]["from"] == "a.amount"


def test_it_is_kept_and_forgotten_as_one(folders, answer, ask, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_DBT_CATALOG_FULL_RUNS", "2")
    archive(folders[:6], tmp_path / "home")
    _, first = answer("runs")
    assert [each["has_sql"] for each in answer("runs", first["invocation_id"])["results"]] == [True] * 5

    archive(folders[6:], tmp_path / "home")
    detail = answer("runs", first["invocation_id"])
    assert not detail["in_full"] and [each["has_sql"] for each in detail["results"]] == [False] * 5

    monkeypatch.setenv("OPENLINEAGE_DBT_CATALOG_HISTORY_DAYS", "0")
    assert ask("prune").code == 0
    assert len(answer("runs")) == 2 and ask("runs", "--job", "dbt-run-tiny (run c)").code == 2


def test_a_failed_task_stands_by_itself_on_the_overview(folders, answer, catalog, tmp_path):
    archive(folders[:3], tmp_path / "home")
    assert answer("runs")[0]["status"] == "failed"
    (standing,) = unfinished_runs(catalog.view())
    assert (standing.run.job, standing.waiting) == ("dbt-run-tiny (run c)", ["c"])


@pytest.mark.slow
def test_a_failed_model_leads_to_the_sql_that_failed(folders, ask, catalog, tmp_path):
    archive(folders[:3], tmp_path / "home")
    command = re.search(r"failed SQL +dbt-ol catalog (.*)", ask("show", "c").stdout)[1]
    assert "select typo from" in ask(*command.split()).stdout
    pages = TestClient(create_app(catalog), "http://localhost")
    link = re.search(r'href="([^"]+)">See the SQL that failed', pages.get("/resources/model.tiny.c").text)[1]
    assert "select typo from" in re.sub("<.*?>", "", pages.get(link.replace("&amp;", "&")).text)
    # A static site has no page for a result.
    assert ask("export", str(tmp_path / "site")).code == 0
    exported = "".join(path.read_text("utf-8") for path in (tmp_path / "site").rglob("*.html"))
    assert "typo" in exported and "See the SQL that failed" not in exported
