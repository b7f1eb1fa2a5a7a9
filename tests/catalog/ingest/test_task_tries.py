"""Which invocations are one run, and which of them a retry replaces."""

import pytest

from dbtol import model as m
from dbtol.catalog.ingest.run_batches import ingest_batch
from dbtol.settings import Settings
from tests.catalog.alerts.support import run
from tests.catalog.made import on_sqlite
from tests.support.workspace import Workspace

CRON = m.RunRef("cron", "nightly", "01a2dc01-b33a-7123-818f-000000000002")
IN_AIRFLOW = {"AIRFLOW_CTX_DAG_ID": "nightly", "AIRFLOW_CTX_DAG_RUN_ID": "scheduled__1", "AIRFLOW_CTX_TASK_ID": "each"}


def arrive(catalog, days_ago, status="success", model="orders", **job):
    job = m.Job("dbt", "dbt-run-p", "relation", **({"parent": CRON, "root": CRON} | job))
    made = run(days_ago, only=[model], selection=(model,), statuses={model: status}, job=job)
    with catalog.database.writing() as connection:
        ingest_batch(connection, [made], Settings(), None, None)


def listed(ask):
    return [(each["status"], each["invocations"]) for each in ask("runs", "--format", "json").json]


@on_sqlite
@pytest.mark.parametrize(
    ("tries", "status"),
    [
        ([("t", 1, "error"), ("t", 1, "success")], "failed"),
        ([("t", 1, "success"), ("t", 1, "error"), ("t", 2, "success")], "success"),
        ([("t", 1, "error"), ("t", 1, "error"), ("t", 2, "success")], "failed"),
        ([("t[0]", 1, "error"), ("t[1]", 1, "success"), ("t[1]", 2, "success")], "failed"),
    ],
)
def test_only_a_retry_replaces_a_failure(catalog, ask, tries, status):
    for at, (task, number, outcome) in enumerate(tries):
        arrive(catalog, 1 - at / 100, outcome, task=task, try_number=number)
    assert listed(ask) == [(status, len(tries))]


FIRST = {"statuses": {"orders": "error", "revenue": "skipped"}, "only": ["stock", "orders", "revenue"]}
MENDS = {"only": ["orders", "revenue"], "other_filters": ("retry",)}
NO_CONNECTION = {"only": [], "outcome": m.Outcome.ERROR, "error": "No connection."}
# Each invocation's task and try number, whether it repeats the one before, and its work. Then the DAG run's status.
RETRIES = {
    "in the same task": ([("t", 1, False, FIRST), ("t", 1, True, MENDS)], ("success", 3)),
    "as the task's next try": ([("t", 1, False, FIRST), ("t", 2, True, MENDS)], ("success", 3)),
    "in a task of its own": ([("t", 1, False, FIRST), ("u", 1, True, MENDS)], ("success", 3)),
    "twice, with no try numbers": (
        [
            ("t", None, False, FIRST),
            ("t", None, True, MENDS | {"statuses": {"revenue": "error"}}),
            ("t", None, True, MENDS | {"only": ["revenue"]}),
        ],
        ("success", 3),
    ),
    "that fails too": ([("t", 1, False, FIRST), ("t", 1, True, MENDS | NO_CONNECTION)], ("failed", 1)),
    "of another task's run": ([("t", 1, False, FIRST), ("u", 1, False, FIRST), ("u", 1, True, MENDS)], ("failed", 4)),
    "of an older run's results": ([("t", 1, False, NO_CONNECTION), ("t", 1, False, MENDS)], ("failed", 2)),
    "that fails, and then the task succeeds": (
        [("t", 1, False, NO_CONNECTION), ("t", 1, False, MENDS | NO_CONNECTION), ("t", 2, False, {"only": ["stock"]})],
        ("success", 1),
    ),
}


@on_sqlite
def test_dbt_retry_mends_the_run_that_it_repeats(catalog, ask):
    for name, (invocations, expected) in RETRIES.items():
        last = None
        for at, (task, number, repeats, work) in enumerate(invocations):
            job = m.Job("dbt", "dbt-run-p", "relation", parent=CRON, root=CRON, task=task, try_number=number)
            made = run(1 - at / 100, job=job, retry_of=last if repeats else None, **work)
            last = made.invocation.invocation_id
            with catalog.database.writing() as connection:
                ingest_batch(connection, [made], Settings(), None, name)
        [found] = ask("runs", "--environment", name, "--format", "json").json
        assert (found["status"], found["models"]["passed"]) == expected, name


@on_sqlite
def test_a_task_that_fails_and_then_passes_without_try_numbers_is_one_run(catalog, ask):
    for at, (name, status) in enumerate([("orders", "error"), ("stock", "success"), ("orders", "success")]):
        arrive(catalog, 1 - at / 100, status, model=name)
    assert listed(ask) == [("success", 3)]
    tries = ask("runs", "latest", "--format", "json").json["tries"]
    assert [(each["task_number"], each["try_number"]) for each in tries] == [(1, 1), (1, 2), (2, 1)]


def test_a_constant_parent_id_gives_a_run_for_each_round(catalog, ask):
    for at, status in enumerate(["success", "success", "error", "success", "success", "success"]):
        arrive(catalog, 1 - at / 100, status, model=("orders", "stock")[at % 2])
    assert listed(ask) == [("success", 2), ("failed", 2), ("success", 2)]


@on_sqlite
def test_runs_under_a_constant_parent_id_age_out(catalog, ask, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_DBT_CATALOG_FULL_RUNS", "1")
    for days_ago, model in [(200, "orders"), (2, "stock"), (1, "revenue")]:
        arrive(catalog, days_ago, model=model)
    assert ask("prune").code == 0
    assert listed(ask) == [("success", 1)] * 2


@on_sqlite
def test_a_task_cleared_days_later_stays_in_its_dag_run(catalog, ask):
    arrive(catalog, 5, "error", try_number=1)
    arrive(catalog, 1, try_number=2)
    assert listed(ask) == [("success", 2)]


def test_mapped_tasks_under_a_constant_parent_id_through_the_command(tmp_path):
    space = Workspace(tmp_path, "v2").with_project({"models/a.sql": "select {{ var('value') }} as id"})
    space.variables = IN_AIRFLOW | {"AIRFLOW_CTX_TRY_NUMBER": 1, "OPENLINEAGE_PARENT_ID": f"cron/nightly/{CRON.run_id}"}
    space.run("run", "--vars", "value: typo")
    space.run("run", "--vars", "value: 1")
    space.run("run", "--vars", "value: 1", AIRFLOW_CTX_DAG_RUN_ID="scheduled__2")
    runs = space.run("catalog", "runs", "--format", "json").json
    assert [(each["status"], each["invocations"]) for each in runs] == [("success", 1), ("failed", 2)]
    first, second = space.run("catalog", "runs", runs[1]["invocation_id"], "--sql", "--format", "json").json["results"]
    assert (first["earlier_try"], "typo" in first["sql"], "typo" in second["sql"]) == (None, True, False)


@pytest.mark.slow
@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_dbt_retry_through_the_command(dbt, tmp_path):
    models = {"a": "select {{ var('value') }} as id", "b": "select 1 as id", "c": "select * from {{ ref('a') }}"}
    space = Workspace(tmp_path, dbt).with_project({f"models/{name}.sql": sql for name, sql in models.items()})
    space.variables = IN_AIRFLOW | {"AIRFLOW_CTX_TRY_NUMBER": 1}
    assert [space.run("run", "--vars", "value: typo").code, space.run("retry", "--vars", "value: 1").code] == [1, 0]
    mended = space.run("catalog", "runs", "latest", "--format", "json").json
    assert (mended["run"]["status"], mended["run"]["models"]["passed"]) == ("success", 3)
    assert sorted(each["name"] for each in mended["results"] if each["earlier_try"]) == ["a", "c"]
