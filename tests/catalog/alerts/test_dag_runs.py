from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from dbtol import model as m
from dbtol.catalog.alerts.queries import list_incidents
from dbtol.catalog.alerts.sending import send_waiting
from dbtol.catalog.ingest.run_batches import RunBatch, ingest_batch
from dbtol.settings import Settings
from dbtol.web import alert_watcher
from tests.catalog.alerts.support import reasons, run
from tests.catalog.made import take

TASKS = ("orders", "revenue", "stock")


def task(name, day, **more):
    job = m.Job("dbt", "dbt-run-p", "relation", dag_run=m.RunRef("airflow", "nightly", f"dag-run-{day}"))
    return run(day, only=[name], selection=(name,), job=job, **more)


def arrive(catalog, *tasks):
    for each in tasks:
        with catalog.database.writing() as connection:
            ingest_batch(connection, [each], Settings(), None, None)


def test_a_dag_is_one_job_and_has_run_even_if_only_its_first_task_did(catalog):
    arrive(catalog, *(task(name, day) for day in range(11, 3, -1) for name in TASKS))
    assert [each.job for each in catalog.view().noticed.overdue] == ["nightly"]
    assert all("silence" in reasons(catalog, name) for name in TASKS)
    arrive(catalog, task("orders", 0, statuses={"orders": "error"}))
    assert catalog.view().noticed.overdue == []


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("pause, told_after", [(60, [360]), (110, [900, 1220])])
def test_the_server_tells_of_a_dag_runs_tasks_together(catalog, ask, inbox, monkeypatch, pause, told_after):
    """Once they pause for 2 minutes, or have gone on for 15."""
    take(catalog, run(1))
    assert ask("alert", "add", "team", "--to", inbox.url()).code == 0
    watcher, times = alert_watcher.AlertWatcher(catalog), []
    failing = ["orders", *["revenue"] * (3 if pause == 60 else 9), "stock"]
    for second in range(0, 1500, 10):
        monkeypatch.setattr(alert_watcher, "time", SimpleNamespace(monotonic=lambda second=second: second))
        if failing and second % pause == 0:
            name = failing.pop(0)
            arrive(catalog, task(name, 0, statuses={name: "error"}))
        watcher.track()
        times += [second] * send_waiting(catalog.database).sent
    assert times == told_after


def test_a_full_refresh_is_not_judged_with_other_tasks():
    first = task("orders", 0)

    def joins(**more):
        second = task("stock", 0, **more)
        nodes = {**first.project.nodes}
        return RunBatch(first).add(m.Run(second.invocation, replace(second.project, nodes=nodes), second.results))

    assert joins() and not joins(full_refresh=True)


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_pages_show_a_tasks_failure_and_recovery_while_its_messages_wait(catalog, add):
    add()
    watcher = alert_watcher.AlertWatcher(catalog)
    for status, state in (("error", "open"), ("success", "resolved")):
        arrive(catalog, task("orders", 0, statuses={"orders": status}))
        watcher.track()
        assert [(each.state, each.messages) for each in list_incidents(catalog.view())] == [(state, [])]
