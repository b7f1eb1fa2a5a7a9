import json
import os
import threading
from collections import Counter

import pytest

from tests.catalog.made import on_sqlite
from tests.catalog.projects.support import dump
from tests.support.backend import Backend
from tests.support.programs import wait_until

pytestmark = pytest.mark.slow

WAREHOUSE = "postgres://east:5432"


def sent(events):
    """How often each event came."""
    return Counter((each["run"]["runId"], each["eventType"]) for each in events)


def invocations(events):
    return sum(each["eventType"] == "START" and "parent" not in each["run"]["facets"] for each in events)


@pytest.fixture
def backend(catalog):
    backend = Backend()
    del os.environ["OPENLINEAGE__TRANSPORT"]
    os.environ.update(OPENLINEAGE_URL=backend.url, OPENLINEAGE_DBT_STALL_TIMEOUT="0.2")
    yield backend
    backend.stop()


def test_each_new_run_is_sent_once_as_send_events_would(ask, workspace, cloud, cloud_flags, built):
    cloud.add_run(("dbt build", built(1)))
    added = ask("project", "add", "shop", *cloud_flags, "--token", cloud.token, "--forward")
    assert "forwarded 1 run" in added.stdout
    cloud.add_run(("dbt build", built()))
    assert ["forwarded" in ask("project", "sync", "shop").stdout for _ in range(2)] == [True, False]
    ask("project", "set", "shop", "--environment", "moved")
    assert "nothing new" in ask("project", "sync", "shop").stdout
    forwarded = workspace.events()
    replayed = workspace.run("send-events", "--from", cloud.address, "--environment-ids", "71", **cloud.variables)
    assert (invocations(forwarded), forwarded) == (2, replayed.events), replayed.stderr


@on_sqlite
def test_no_run_is_lost_while_it_cannot_be_sent(ask, listed, backend, runs, add_run):
    add_run(".")
    assert "1 run waits to be forwarded" in ask("project", "add", "shop", "--from", runs, "--forward").stderr
    add_run(".")
    assert "2 runs wait to be forwarded" in ask("project", "sync", "shop").stderr
    ask("project", "set", "shop", "--warehouse", WAREHOUSE)
    assert "events are kept in" in ask("project", "sync", "shop").stderr
    backend.start()
    os.environ["OPENLINEAGE_DBT_STALL_TIMEOUT"] = "60"
    assert "events are kept in" not in ask("project", "sync", "shop").stderr
    assert (invocations(backend.events), set(sent(backend.events).values())) == (2, {1})
    assert {table["namespace"] for each in backend.events for table in each.get("outputs", ())} == {WAREHOUSE}


@on_sqlite
def test_a_kill_while_the_backend_is_slow_neither_loses_nor_repeats_the_run(
    ask, catalog, backend, workspace, runs, add_run
):
    add_run("a")
    ask("project", "add", "shop", "--from", runs, "--forward", "--warehouse", WAREHOUSE, "--no-sync")
    asked = threading.Event()
    backend.start().answer = lambda event, size: asked.set() or 503
    with workspace.start("catalog", "project", "sync", "shop", **backend.variables) as process:
        wait_until(lambda: asked.is_set() and not dump(catalog)["catalog_forwards"])
        process.kill()
    backend.answer = lambda event, size: 201
    os.environ["OPENLINEAGE_DBT_STALL_TIMEOUT"] = "60"
    ask("project", "sync", "shop")
    kinds = Counter(each["eventType"] for each in backend.events)
    assert (invocations(backend.events), kinds["START"], kinds["ABORT"]) == (1, kinds.total() / 2, 0)


@on_sqlite
def test_a_backend_that_is_down_is_waited_for_once_a_sync(ask, backend, runs, add_run):
    working = Backend().start()
    both = {"type": "composite", "transports": [backend.transport(), working.transport()]}
    os.environ.update(OPENLINEAGE__TRANSPORT=json.dumps(both), OPENLINEAGE_DBT_STALL_TIMEOUT="1")
    tried = []
    backend.start().answer = lambda event, size: tried.append(event) or 503
    ask("project", "add", "shop", "--from", runs, "--forward", "--warehouse", WAREHOUSE)
    for names in ("abc", "de"):
        for name in names:
            add_run(name)
        said = ask("project", "sync", "shop").stderr
        assert "events are kept in" in said and "503" in said
        assert len(sent(each for each in tried if "parent" not in each["run"]["facets"])) == 1
    working.stop()
    assert invocations(working.distinct_events()) == 5
    backend.answer = lambda event, size: 201
    os.environ["OPENLINEAGE_DBT_STALL_TIMEOUT"] = "60"
    assert "events are kept in" not in ask("project", "sync", "shop").stderr
    assert sent(backend.events).keys() == sent(working.events).keys()
