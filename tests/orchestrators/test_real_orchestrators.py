"""Real Airflow, Cosmos and dagster-dbt run the recipes of the docs, as they are written there."""

import json
import re
import shutil
from collections import defaultdict

import pytest
from playwright.sync_api import expect

from scripts.environments import bin_folder
from tests.support.events import assert_whole_and_in_order, job_type, node_of, of_invocation
from tests.support.workspace import DBT_OL, ROOT, Workspace

pytestmark = pytest.mark.slow

NAMESPACE = "https://airflow.example.com/prod"
# The other ways that docs/orchestrators.md names, as more tasks of its first DAG.
MORE_TASKS = """
    from airflow.providers.standard.operators.bash import BashOperator
    from dbtol.orchestrators.airflow import TEMPLATED_ENV

    seed = {"bash_command": "/opt/dbt/bin/dbt-ol seed", "cwd": "/opt/shop"}
    BashOperator(task_id="plain", **seed)
    BashOperator(task_id="templated", env=TEMPLATED_ENV, append_env=True, **seed)
    DbtOlOperator.partial(task_id="mapped", **seed).expand(env=[{"PART": "1"}, {"PART": "2"}])
"""


@pytest.fixture
def shop(tmp_path):
    """There is no dbt on PATH, and the orchestrator can import dbt-ol's helpers but none of its dependencies."""
    shop = Workspace(tmp_path, dbt=None).with_shop()
    shop.variables = {"PYTHONPATH": ROOT / "integration", "OPENLINEAGE_DBT_EXECUTABLE": bin_folder("v2") / "dbt"}
    # Cosmos runs each task in a copy of the project.
    profiles = shop.project / "profiles.yml"
    profiles.write_text(profiles.read_text().replace("shop.duckdb", str(shop.project / "shop.duckdb")))
    return shop


def recipes():
    return re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/orchestrators.md").read_text("utf-8"))


def save(code, shop):
    """In a folder of its own, with the test's paths for those of the docs."""
    (path := shop.root / "code/recipe.py").parent.mkdir()
    path.write_text(code.replace("/opt/shop", str(shop.project)).replace("/opt/dbt/bin/dbt-ol", DBT_OL))
    return path


def column_lineage(events):
    """By node, the inputs of each column of its table."""
    return {
        node_of(event): {
            column: sorted(
                (each["name"], each["field"], json.dumps(each["transformations"])) for each in how["inputFields"]
            )
            for column, how in event["outputs"][0]["facets"].get("columnLineage", {}).get("fields", {}).items()
        }
        for event in events
        if event["eventType"] == "COMPLETE" and job_type(event) in ("MODEL", "SNAPSHOT")
    }


@pytest.fixture(scope="module")
def airflow_home(tmp_path_factory):
    """With its database made."""
    space = Workspace(tmp_path_factory.mktemp("airflow"), dbt=None)
    space.variables = {"AIRFLOW_HOME": space.home, "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
    assert space.run("db", "migrate", program=bin_folder("airflow") / "airflow").code == 0
    return space.home


def in_airflow(shop, airflow_home, dag_file, dag):
    """Airflow's events by run id, and ours."""
    (shop.root / "airflow").mkdir()
    shutil.copy(airflow_home / "airflow.db", shop.root / "airflow")
    shop.variables |= {
        "AIRFLOW__OPENLINEAGE__TRANSPORT": shop.environment()["OPENLINEAGE__TRANSPORT"],
        "OPENLINEAGE__TRANSPORT": None,
        "AIRFLOW_HOME": shop.root / "airflow",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__OPENLINEAGE__NAMESPACE": NAMESPACE,
        "AIRFLOW__CORE__DAGS_FOLDER": dag_file.parent,
        "AIRFLOW__COSMOS__ENABLE_TELEMETRY": "False",
        "AIRFLOW__COSMOS__CACHE_DIR": shop.root / "cosmos",
    }
    done = shop.run("dags", "test", dag, program=bin_folder("airflow") / "airflow")
    assert done.code == 0, (done.stdout + done.stderr)[-8000:]
    theirs = {event["run"]["runId"]: event for event in done.events if job_type(event) in ("DAG", "TASK")}
    ours = [event for event in done.events if event["run"]["runId"] not in theirs]
    assert_whole_and_in_order(ours)
    assert {(event["eventType"], event["job"]["namespace"]) for event in done.events} == {
        ("START", NAMESPACE),
        ("COMPLETE", NAMESPACE),
    }
    for event in ours:
        assert theirs[event["run"]["facets"]["parent"]["root"]["run"]["runId"]]["job"]["name"] == dag
    for event in of_invocation(ours):
        parent = event["run"]["facets"]["parent"]
        assert f"{theirs[parent['run']['runId']]['job']['name']}.dbt" == event["job"]["name"]
        assert parent["_producer"].endswith("/airflow")
    (run,) = shop.run("catalog", "runs", "--format", "json").json
    assert (run["job"], run["status"], run["invocations"] * 2) == (dag, "success", len(of_invocation(ours)))
    return theirs, ours


def test_each_way_finds_the_run_that_airflow_reports(shop, airflow_home):
    _, ours = in_airflow(shop, airflow_home, save(recipes()[0] + MORE_TASKS, shop), "nightly")
    tasks = {event["run"]["facets"]["parent"]["run"]["runId"]: event["job"]["name"] for event in of_invocation(ours)}
    assert sorted(tasks.values()) == [f"nightly.{task}.dbt" for task in "build mapped mapped plain templated".split()]


def test_airflow_2_with_a_provider_that_tells_no_root(shop):
    dag = """
import datetime
from airflow import DAG
from airflow.operators.bash import BashOperator
from dbtol.orchestrators.airflow import TEMPLATED_ENV, DbtOlOperator

with DAG("nightly", start_date=datetime.datetime(2026, 1, 1), schedule=None):
    seed = {"bash_command": "/opt/dbt/bin/dbt-ol seed", "cwd": "/opt/shop"}
    templated = BashOperator(task_id="templated", env=TEMPLATED_ENV, append_env=True, **seed)
    DbtOlOperator(task_id="ours", **seed) >> templated
"""
    shop.variables |= {
        "AIRFLOW_HOME": shop.root / "airflow",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__DAGS_FOLDER": save(dag, shop).parent,
        "AIRFLOW__OPENLINEAGE__TRANSPORT": '{"type": "console"}',
    }
    for words in (["db", "migrate"], ["dags", "test", "nightly"]):
        done = shop.run(*words, program=bin_folder("airflow-2") / "airflow")
        assert done.code == 0, (done.stdout + done.stderr)[-8000:]
    ours = [event for event in of_invocation(done.events) if event["eventType"] == "COMPLETE"]
    assert [(event["job"]["name"], event["run"]["facets"]["parent"]["job"]["name"]) for event in ours] == [
        (f"nightly.{task}.dbt", f"nightly.{task}") for task in ("ours", "templated")
    ]


def test_the_example_builds_in_three_tasks_and_flushes(shop, airflow_home):
    shop.variables |= {"SHOP_DBT_OL": DBT_OL, "SHOP_PROJECT": shop.project, "SHOP_VOLUME": shop.home}
    theirs, ours = in_airflow(shop, airflow_home, ROOT / "examples/airflow/shop_dag.py", "shop")
    jobs = {event["job"]["name"] for event in of_invocation(ours)}
    assert jobs == {f"shop.{task}.dbt" for task in ("orders", "revenue", "newsletter")}
    assert "shop.flush" in {event["job"]["name"] for event in theirs.values()}


def test_cosmos_gives_a_full_builds_lineage_and_each_table_one_producer(shop, airflow_home, shop_after):
    theirs, ours = in_airflow(shop, airflow_home, save(recipes()[1], shop), "shop_cosmos")
    producers = defaultdict(set)
    for event in (*theirs.values(), *ours):
        for output in event["outputs"]:
            producers[output["name"].replace("/", ".").split(".")[-1]].add(event["job"]["name"])
    assert producers["orders"] and {len(jobs) for jobs in producers.values()} == {1}, producers
    assert [event for event in theirs.values() if event["outputs"]] == []
    for event in ours:
        if job_type(event) == "MODEL":
            assert node_of(event).split(".")[2] in event["run"]["facets"]["parent"]["job"]["name"]
    assert column_lineage(ours) == column_lineage(shop_after("build", dbt="v2")[1].events)
    assert len(column_lineage(ours)) == 10 and all(column_lineage(ours).values())


def test_dagster_gives_a_full_builds_lineage_under_its_run(shop, shop_after):
    (shop.root / "dagster").mkdir()
    (shop.root / "dagster/dagster.yaml").write_text("telemetry: {enabled: false}")
    # dbt is the one beside dbt-ol.
    shop.variables |= {"DAGSTER_HOME": shop.root / "dagster", "OPENLINEAGE_DBT_EXECUTABLE": None}
    assert shop.run("parse").code == 0
    recipe = save(recipes()[2], shop)
    materialize = ["asset", "materialize", "-f", recipe, "--select"]
    early = 'key:"stg_*" or key:"int_*" or key:"countries"'
    events = []
    for selection in (early, f"not ({early})"):
        done = shop.run(*materialize, selection, program=bin_folder("dagster") / "dagster")
        assert done.code == 0, done.stderr[-8000:]
        assert_whole_and_in_order(done.events)
        parent = of_invocation(done.events)[0]["run"]["facets"]["parent"]
        assert parent["run"]["runId"] in done.stderr and parent["_producer"].endswith("/dagster")
        assert of_invocation(done.events)[0]["job"]["name"] == f"{parent['job']['name']}.shop.dbt"
        assert column_lineage(done.events) and column_lineage(events).keys().isdisjoint(column_lineage(done.events))
        events += done.events
        # The next run finds dbt-ol on PATH, where there is also a plain dbt.
        recipe.write_text(recipe.read_text().replace(f', dbt_executable="{DBT_OL}"', ""))
        shop.dbt = "v1"
    assert column_lineage(events) == column_lineage(shop_after("build", dbt="v1")[1].events)


# Each op fails once: `early` before any model and with try numbers, `late` in a model and without them.
RETRIED = """
import os, subprocess
from dagster import In, Nothing, RetryPolicy, job, op

def dbt_ol(context, words, **variables):
    variables["OPENLINEAGE_PARENT_ID"] = f"default/nightly/{context.run_id}"
    subprocess.run(["/opt/dbt/bin/dbt-ol", *words], cwd="/opt/shop", env=os.environ | variables, check=True)

@op(retry_policy=RetryPolicy(max_retries=1))
def early(context):
    words = ["seed"] if context.retry_number else ["seed", "--threads", "many"]
    dbt_ol(context, words, OPENLINEAGE_DBT_TRY_NUMBER=str(context.retry_number + 1))

@op(retry_policy=RetryPolicy(max_retries=1), ins={"after": In(Nothing)})
def late(context):
    dbt_ol(context, ["run", "-s", "+int_payments", "--vars", f"break_model: {not context.retry_number}"])

@job
def nightly():
    late(early())

assert nightly.execute_in_process().success
"""


def test_dagsters_retries_are_tries_of_one_run(shop, serve, browser_page):
    done = shop.run(save(RETRIED, shop), program=bin_folder("dagster") / "python", DAGSTER_DISABLE_TELEMETRY="1")
    assert done.code == 0, done.stderr[-8000:]
    (run,) = shop.run("catalog", "runs", "--format", "json").json
    assert (run["job"], run["status"], run["invocations"]) == ("nightly", "success", 4)
    browser_page.goto(f"{serve(shop)}/runs/latest")
    expect(browser_page.locator("#tasks .badge")).to_have_text(["failed", "success"] * 2)
    expect(browser_page.locator("#tasks header")).to_contain_text("2 tasks, 2 retried")
