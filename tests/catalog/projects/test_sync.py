import shutil
from datetime import timedelta

import pytest

from dbtol.catalog.projects import manage
from dbtol.catalog.projects.environments import now
from dbtol.catalog.sync.status import SyncStatus, write_status
from tests.catalog.made import on_sqlite
from tests.catalog.projects.support import Gate, dump
from tests.support.programs import wait_until


@pytest.fixture
def held_sync(ask, cloud, cloud_flags, built, workspace):
    """Another process, in the middle of a sync."""
    cloud.add_run(("dbt build", built()))
    assert ask("project", "add", "shop", *cloud_flags, "--token", cloud.token, "--no-sync").code == 0
    gate = Gate(cloud)
    with workspace.start("catalog", "project", "sync", "shop") as process:
        assert gate.reached.wait(60)
        yield process, gate
        gate.opened.set()
        process.kill()


def test_one_sync_at_a_time_even_after_a_kill(held_sync, ask, listed, start_server):
    (process, gate), server = held_sync, start_server()
    second = ask("project", "sync", "shop")
    assert (second.code, "running already" in second.stderr) == (2, True)
    assert server.post("/settings/projects/shop/sync").status_code == 409
    assert (listed()["status"], listed()["message"][:20]) == ("running", "reading run folder 1")
    process.kill()
    gate.opened.set()
    wait_until(lambda: listed()["status"] == "success")
    assert len(ask("runs", "--format", "json").json) == 1


@on_sqlite
def test_a_killed_sync_shows_as_interrupted(held_sync, ask, listed):
    process, gate = held_sync
    process.kill()
    process.wait()
    gate.opened.set()
    assert listed()["status"] == "interrupted"
    assert "1 new" in ask("project", "sync", "shop").stdout


def test_a_sync_with_nothing_new_changes_nothing(ask, catalog, listed, runs, add_run):
    add_run("a")
    assert "1 new" in ask("project", "add", "shop", "--from", runs, "--fields").stdout
    before = dump(catalog, without=["catalog_syncs"])
    assert before["catalog_fields"]
    assert ask("project", "sync", "shop").stdout == "shop: nothing new\n"
    assert dump(catalog, without=["catalog_syncs"]) == before
    assert (listed()["status"], listed()["message"], listed()["seconds"] > 0) == ("success", "nothing new", True)
    shutil.rmtree(runs)
    assert ask("project", "sync", "shop").code == 2
    assert (listed()["status"], "No such file" in listed()["message"]) == ("failed", True)


@on_sqlite
def test_the_archive_syncs_fields_too(ask, catalog, shop, workspace):
    assert ask("project", "add", "shop", "--fields").code == 0
    shutil.copytree(shop.home / "archive", workspace.home / "archive")
    assert ask("runs").code == 0
    assert dump(catalog)["catalog_fields"]


@on_sqlite
def test_the_server_syncs_on_demand_and_on_schedule(ask, catalog, listed, runs, add_run, start_server):
    server = start_server()
    draft = {"name": "shop", "changes": {"place": str(runs), "every": "1h"}}
    assert server.post("/settings/projects", json=draft).status_code == 201
    assert server.post("/settings/projects", json=draft).status_code == 400
    wait_until(lambda: listed()["status"] == "warning")
    add_run("a")
    assert server.post("/settings/projects/shop/sync").status_code == 202
    wait_until(lambda: listed()["status"] == "success")
    add_run("b")
    project_id = listed()["id"]
    with catalog.database.writing() as connection:
        write_status(connection, project_id, SyncStatus("success", started_at=now() - timedelta(minutes=61)))
    wait_until(lambda: len(ask("runs", "--format", "json").json) == 2)


def test_an_interrupted_delete_is_marked_and_takes_nothing_of_another_project(
    ask, catalog, listed, runs, add_run, monkeypatch
):
    add_run("a")
    ask("project", "add", "kept", "--from", runs, "--fields")
    changing = ["catalog_environments", "catalog_field_syncs"]
    before = dump(catalog, changing)
    ask("project", "add", "shop", "--from", runs, "--fields")
    ask("project", "secret", "shop")

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(manage, "_forget_folders", interrupt)
        assert ask("project", "delete", "shop").code == 130
    assert listed()["status"] == "deleting"
    assert "being deleted" in ask("project", "sync", "shop").stderr
    assert "being deleted" in ask("project", "add", "shop", "--from", runs).stderr
    assert len(ask("runs", "--format", "json").json) == 1
    assert ask("project", "delete", "shop").code == 0
    assert dump(catalog, changing) == before and len(dump(catalog)["catalog_environments"]) == 1
    assert "1 new" in ask("project", "add", "shop", "--from", runs).stdout


@on_sqlite
def test_a_delete_outlasts_a_sync_and_the_archive(held_sync, ask, catalog, listed, shop, workspace):
    process, gate = held_sync
    shutil.copytree(shop.home / "archive", workspace.home / "archive")
    with workspace.start("catalog", "project", "delete", "shop") as deleting:
        wait_until(lambda: listed()["status"] == "deleting")
        gate.opened.set()
        deleting.communicate()
    assert (deleting.returncode, process.wait()) == (0, 2)
    assert "the catalog is empty" in ask("runs").stderr
    assert [name for name, rows in dump(catalog).items() if rows] == ["catalog_folders"]
