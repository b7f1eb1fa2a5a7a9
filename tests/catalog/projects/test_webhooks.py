import hmac
import json

import pytest

from dbtol.settings import Settings
from tests.catalog.made import on_sqlite
from tests.catalog.projects.support import Gate, dump
from tests.support.programs import wait_until

SECRET = "cloud-Sécret-1"


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def signed(body, secret=SECRET):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return {"content": body, "headers": {"Authorization": hmac.new(secret.encode(), body, "sha256").hexdigest()}}


def event(environment="71", kind="job.run.completed"):
    return {"accountId": 42, "eventType": kind, "data": {"environmentId": environment, "runId": "1001"}}


@pytest.fixture
def on_cloud(ask, cloud, cloud_flags):
    assert ask("project", "add", "shop", *cloud_flags, "--token", cloud.token, "--no-sync").code == 0
    assert ask("project", "secret", "shop", stdin=SECRET).code == 0


@on_sqlite
def test_a_bearer_secret(ask, catalog, listed, runs, add_run, start_server):
    add_run("a")
    ask("project", "add", "my shop", "--from", runs, "--no-sync")
    server, hook = start_server(token="t" * 16), listed("my shop")["webhook"]
    assert server.post(hook, headers=bearer("")).status_code == 401
    old, new = (ask("project", "secret", "my shop").stdout.strip() for _ in range(2))
    before = dump(catalog)
    assert new not in repr(before)
    refused = [{}, bearer(old), bearer("t" * 16), {"Authorization": new}, {"Authorization": b"Bearer \xff"}]
    answers = [server.post(hook, headers=each) for each in refused] + [server.post("/hooks/%00", headers=bearer(new))]
    assert {(each.status_code, each.text) for each in answers} == {(401, answers[0].text)}
    large = b"x" * 300_000
    assert [server.post(hook, headers=bearer(new), content=each).status_code for each in (large, iter([large]))] == [
        413
    ] * 2
    assert dump(catalog) == before
    assert server.post(hook, headers=bearer(new)).status_code == 202
    wait_until(lambda: listed("my shop")["status"] == "success")
    ask("project", "secret", "my shop", "--remove")
    assert server.post(hook, headers=bearer(new)).status_code == 401


@on_sqlite
def test_dbt_clouds_signature(on_cloud, catalog, listed, start_server):
    server, before = start_server(), dump(catalog)
    calls = [
        (401, signed(event(), "another")),
        (401, signed(b"{not JSON", "another")),
        (401, signed(event()) | {"content": json.dumps(event("72"))}),
        (401, {"json": event(), "headers": bearer(SECRET.encode().hex())}),
        (401, {"json": event()}),
        (400, signed(b"{not JSON")),
        (200, signed(event("72"))),
        (200, signed(event(kind="job.run.started"))),
        (200, signed({"eventType": "test"})),
    ]
    assert [server.post("/hooks/shop", **call).status_code for _, call in calls] == [status for status, _ in calls]
    assert dump(catalog) == before and "cloud-S" not in repr(before)
    assert server.post("/hooks/shop", **signed(event())).status_code == 202
    wait_until(lambda: listed()["status"] == "success")
    catalog.database.settings = Settings({"OPENLINEAGE_DBT_CATALOG_KEY": "x" * 32})
    refusal = server.post("/hooks/shop", **signed(event()))
    assert (refusal.status_code, "KEY" in refusal.text) == (503, False)


@pytest.mark.slow
def test_calls_during_a_sync_cause_one_more(on_cloud, ask, listed, cloud, built, start_server):
    cloud.requests.clear()
    cloud.add_run(("dbt build", built(1)))
    gate, servers = Gate(cloud), [start_server(), start_server()]
    servers[0].post("/hooks/shop", **signed(event()))
    assert gate.reached.wait(60)
    cloud.add_run(("dbt build", built()))
    assert [each.post("/hooks/shop", **signed(event())).status_code for each in servers * 2] == [202] * 4
    wait_until(lambda: not any(each.app.state.scheduler.is_asked(listed()["id"]) for each in servers))
    gate.opened.set()
    wait_until(lambda: listed()["status"] == "success")
    syncs = [each for each in cloud.requests if each.path.endswith("/environments/")]
    assert (len(ask("runs", "--format", "json").json), len(syncs)) == (2, 2)


@on_sqlite
def test_a_call_is_answered_while_a_writer_holds_the_database(on_cloud, catalog, listed, start_server):
    server = start_server()
    with catalog.database.writing():
        assert server.post("/hooks/shop", **signed(event())).status_code == 202
    wait_until(lambda: listed()["status"] == "success")
