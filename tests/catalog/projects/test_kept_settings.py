"""Nothing that a user set is lost, and no run counts twice."""

from datetime import timedelta

from msgspec.structs import replace

from dbtol.catalog.projects.environments import now
from dbtol.catalog.projects.settings import find_settings
from dbtol.catalog.sync.status import sync_status, write_status
from tests.catalog.made import model, on_sqlite, run, take
from tests.support.programs import wait_until

JSON = ("--format", "json")


def test_prune_keeps_projects_that_have_settings(catalog, ask):
    ask("project", "add", "waiting", "--warehouse", "postgres://east:5432")
    take(catalog, *(run([model("a")], 100, project_name=name) for name in ("old", "pinned")))
    ask("project", "set", "pinned", "--fields")
    assert ask("prune", "--dry-run").stdout.replace("would remove", "removed") == ask("prune").stdout
    kept = [(each["name"], each["warehouse"], each["fields"]) for each in ask("project", "list", *JSON).json]
    assert kept == [("pinned", None, True), ("waiting", "postgres://east:5432", False)]


@on_sqlite
def test_a_move_from_s3_to_a_folder_keeps_the_webhooks_secret(ask, bucket, runs, start_server):
    flags = [word for name, value in bucket.options.items() for word in (f"--{name.replace('_', '-')}", value)]
    assert ask("project", "add", "shop", "--from", bucket.url, *flags, "--no-sync").code == 0
    secret = ask("project", "secret", "shop").stdout.strip()
    assert ask("project", "set", "shop", "--from", runs).code == 0
    assert start_server().post("/hooks/shop", headers={"Authorization": f"Bearer {secret}"}).status_code == 202


def test_changing_the_environment_moves_the_runs(catalog, ask, runs, add_run):
    def held():
        assert ask("project", "sync", "shop").code == 0
        found = ask("environment", "list", *JSON).json
        return {e["name"]: (e["type"], len(ask("runs", "--environment", e["name"], *JSON).json)) for e in found}

    add_run("first")
    ask("project", "add", "shop", "--from", runs)
    ask("project", "set", "shop", "--environment", "staging")
    assert held() == {"staging": ("staging", 1)}
    add_run("second")
    ask("project", "set", "shop", "--environment", "live")
    assert held() == {"live": ("production", 2)}
    take(catalog, run([model("a")], project_name="shop", target_name="qa"))
    assert "stay in live" in ask("project", "set", "shop", "--environment", "qa").stderr
    assert held() == {"live": ("production", 2), "qa": ("staging", 1)}


@on_sqlite
def test_a_failed_sync_is_tried_again_after_ever_longer_pauses(catalog, ask, runs, add_run, start_server, monkeypatch):
    def status():
        return sync_status(catalog.database, project.id)

    def is_due_after(seconds):
        monkeypatch.setattr("dbtol.catalog.sync.status.now", lambda: now() + timedelta(seconds=seconds))
        return status().is_due(project)

    add_run("first")
    ask("project", "add", "shop", "--from", runs, "--no-sync")
    project, away = find_settings(catalog.database, "shop"), runs.rename(runs.with_name("away"))
    for pause in (30, 60):
        assert ask("project", "sync", "shop").code == 2
        assert [is_due_after(each) for each in (pause / 2, pause)] == [False, True]
    away.rename(runs)
    assert not is_due_after(0)
    with catalog.database.writing() as connection:
        write_status(connection, project.id, replace(status(), started_at=now() - timedelta(minutes=2)))
    start_server()
    wait_until(lambda: status().state == "success")
    assert "1 new" in status().message and not is_due_after(86400)
