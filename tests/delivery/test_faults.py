"""Whatever the backend, the disk or a scheduler does, no event is lost and no order broken."""

import json
import os
import random
import signal
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.backend import Backend
from tests.support.events import assert_whole_and_in_order, end_of, node_of
from tests.support.programs import wait_until
from tests.support.slow_project import wait_for_slow_model, with_slow_model
from tests.support.workspace import DBT_OL, Workspace

pytestmark = pytest.mark.slow

EVENTS = 42
PATIENT = {"OPENLINEAGE_DBT_STALL_TIMEOUT": "30"}


def status(space):
    return space.run("flush", "--status", "--format", "json").json


def assert_all_arrived(space, events, count=EVENTS):
    assert len(events) == count
    assert_whole_and_in_order(events)
    assert status(space) == []


@pytest.mark.promise
def test_down_and_then_up(shop):
    shop.dbt, backend, count = "v1", Backend(), 40
    done = shop.run("build", **backend.variables)
    assert done.code == 0
    assert f"{count} kept in {shop.home / 'outbox'}" in done.stderr.splitlines()[-1]
    assert [(each["events"], each["state"], each["last_fault"]) for each in status(shop)] == [
        (count, "waiting", "Connection refused")
    ]
    assert shop.run("flush", **backend.variables).code == 1
    with backend:
        assert shop.run("flush", **backend.variables).code == 0
    assert_all_arrived(shop, backend.events, count)


def test_the_next_run_sends_what_waits_oldest_first_and_only_to_its_own_backend(shop):
    backend = Backend()
    for name in ("older", "newer"):
        assert shop.run("send-events", OPENLINEAGE_DBT_JOB_NAME=name, **backend.variables).code == 1
    with Backend() as other:
        flushed = shop.run("flush", **other.variables)
        assert (flushed.code, other.events) == (1, []) and "not the backend that is configured" in flushed.stderr
    with backend:
        done = with_slow_model(Workspace(shop.root / "next", "v2"), seconds=4).run(
            "run", OPENLINEAGE_DBT_HOME=shop.home, **backend.variables
        )
    assert f"also sent {2 * EVENTS} events of earlier runs" in done.stderr
    assert [event["job"]["name"] for event in backend.events if event["job"]["name"] in ("older", "newer")] == [
        *["older"] * 2,
        *["newer"] * 2,
    ]
    assert status(shop) == []


def test_a_tenants_events_wait_for_its_own_key_or_a_new_one(shop, backend):
    def keys_sent_by(command, key, answer=201):
        backend.answer, backend.requests = lambda *_: answer, []
        done = shop.run(command, OPENLINEAGE_API_KEY=key, **backend.variables)
        return done, Counter(headers["Authorization"].split()[1] for _, headers in backend.requests)

    for key, answer in (("acme-key", 201), ("globex-key", 201), ("acme-key", 503), ("globex-key", 503)):
        keys_sent_by("send-events", key, answer)
    assert keys_sent_by("send-events", "globex-key")[1] == {"globex-key": 2 * EVENTS}
    done, sent = keys_sent_by("flush", "globex-key")
    assert (done.code, sent) == (1, {}) and "made with another credential" in done.stderr
    assert keys_sent_by("flush", "acme-key-renewed")[1] == {"acme-key-renewed": EVENTS}

    keys_sent_by("send-events", "mistyped-key", 401)
    assert keys_sent_by("flush", "globex-key")[1] == {"globex-key": EVENTS}
    assert status(shop) == [] and "-key" not in shop.all_we_wrote()


def test_a_restart_in_the_middle_of_a_run(tmp_path, backend):
    space = with_slow_model(Workspace(tmp_path, "v2"), seconds=1)
    process = space.start("run", **backend.variables)
    wait_until(lambda: backend.events)
    backend.stop()
    wait_until(lambda: (space.target / "dbt-ol.json").exists())
    backend.start()
    process.communicate()
    assert_all_arrived(space, backend.distinct_events(), 8)


@pytest.mark.promise
def test_three_in_ten_answers_are_500(shop, backend):
    chance = random.Random(1)
    backend.answer = lambda *_: 500 if chance.random() < 0.3 else 201
    assert shop.run("send-events", **backend.variables, **PATIENT).code == 0
    assert_all_arrived(shop, backend.events)


def test_429_is_tried_again_no_sooner_than_asked(shop, backend):
    arrivals = []

    def answer(*_):
        arrivals.append(time.monotonic())
        return (429, {"Retry-After": "1"}) if len(arrivals) == 1 else 429 if len(arrivals) == 5 else 201

    backend.answer = answer
    assert shop.run("send-events", **backend.variables, **PATIENT).code == 0
    assert arrivals[1] >= arrivals[0] + 1
    assert_all_arrived(shop, backend.events)


@pytest.mark.promise
def test_a_hung_backend_does_not_hold_the_task(shop, backend):
    released = threading.Event()
    backend.answer = lambda *_: 201 if released.is_set() else released.wait() and 503
    done = shop.run("build", **backend.variables)
    assert done.code == 0 and f"{EVENTS} kept" in done.stderr
    released.set()
    assert shop.run("flush", **backend.variables, **PATIENT).code == 0
    assert_all_arrived(shop, backend.events)


def test_a_slow_backend_is_left_at_the_overall_limit(shop, backend):
    backend.answer = lambda *_: time.sleep(0.3) or 201
    limits = {"OPENLINEAGE_DBT_DRAIN_TIMEOUT": "1", "OPENLINEAGE_DBT_CONNECTIONS": "1"}
    assert " kept in " in shop.run("build", **backend.variables, **PATIENT, **limits).stderr
    assert shop.run("flush", **backend.variables, **PATIENT).code == 0
    assert_all_arrived(shop, backend.distinct_events())


@pytest.mark.parametrize("refusal", [401, 403, (302, {"Location": "/login"})])
def test_a_refusal_keeps_the_events_and_is_told_once(shop, backend, refusal):
    backend.answer = lambda *_: refusal
    done = shop.run("build", OPENLINEAGE_API_KEY="expired-key-1", **backend.variables, **PATIENT)
    assert (done.code, done.stderr.count("denies access")) == (0, 1) and len(backend.requests) <= 2
    assert "expired-key-1" not in done.stderr + shop.all_we_wrote()
    backend.answer = lambda *_: 201
    assert shop.run("flush", OPENLINEAGE_API_KEY="new-key", **backend.variables).code == 0
    assert_all_arrived(shop, backend.events)


@pytest.mark.promise
def test_a_rejected_event_is_set_aside_and_blocks_nothing(shop, backend):
    backend.answer = lambda event, _: 422 if node_of(event) == "seed.shop.countries" else 201
    assert shop.run("send-events", **backend.variables).code == 1
    assert len(backend.events) == EVENTS - 2
    (batch,) = status(shop)
    assert (batch["events"], batch["rejected"], batch["state"]) == (0, 2, "rejected")
    with open(f"{batch['folder']}/rejected.jsonl") as lines:
        assert {(each["reason"], node_of(each["event"])) for each in map(json.loads, lines)} == {
            ("HTTP 422", "seed.shop.countries")
        }
    assert shop.run("flush", **backend.variables).code == 0 and len(backend.requests) == EVENTS


def test_an_event_too_large_goes_without_its_largest_facets(shop, backend):
    backend.answer = lambda _, size: 413 if size > 6000 else 201
    done = shop.run("send-events", **backend.variables, **PATIENT)
    assert (done.code, done.stderr.count("too large")) == (0, 1)
    assert_all_arrived(shop, backend.events)
    end = end_of(backend.events, "dim_customers")
    assert "shop.main_marts.dim_customers:columnLineage" in end["run"]["facets"]["dbt_omitted"]["facets"]
    assert len(end["inputs"]) == 3


@pytest.mark.promise
def test_the_runs_of_a_killed_wrapper_are_aborted_but_not_those_of_a_living_one(tmp_path, backend):
    space = with_slow_model(Workspace(tmp_path, "v1"))
    process = space.start("run", **backend.variables)
    wait_for_slow_model(lambda: backend.events)
    assert space.run("flush", **backend.variables).code == 0
    assert [batch["state"] for batch in status(space)] == ["sending"]
    assert not [event for event in backend.events if event["eventType"] == "ABORT"]

    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    (batch,) = status(space)
    with open(f"{batch['folder']}/events", "ab") as file:
        file.write(b'run lane COMPLETE {"cut short')
    assert batch["state"] == "killed" and space.run("flush", **backend.variables).code == 0
    assert_all_arrived(space, backend.distinct_events(), 6)
    assert [event["eventType"] for event in backend.events[-2:]] == ["ABORT", "ABORT"]


def test_eight_wrappers_share_an_outbox(tmp_path):
    backend, home = Backend(), tmp_path / "home"
    spaces = [Workspace(tmp_path / str(n), "v2").with_project({"models/a.sql": "select 1 as id"}) for n in range(8)]

    def all_run(*words, **variables):
        with ThreadPoolExecutor(8) as pool:
            runs = pool.map(lambda each: each.run(*words, OPENLINEAGE_DBT_HOME=home, **variables), spaces)
            assert {done.code for done in runs} == {0}

    all_run("run", **backend.variables, OPENLINEAGE_DBT_STALL_TIMEOUT="0.1")
    with backend:
        all_run("run", **backend.variables)
        all_run("flush", **backend.variables)
    invocations = defaultdict(list)
    for event in backend.distinct_events():
        invocations[event["run"]["facets"]["dbt_run"]["invocation_id"]].append(event)
    assert [len(events) for events in invocations.values()] == [4] * 16
    assert_whole_and_in_order(backend.distinct_events())
    assert not list((home / "outbox").iterdir())


def test_the_size_limit_drops_the_oldest_and_says_so(shop):
    down = Backend().variables
    shop.run("send-events", OPENLINEAGE_DBT_JOB_NAME="older", **down)
    limit = status(shop)[0]["size_bytes"] * 1.5 / 1e6
    done = shop.run("send-events", OPENLINEAGE_DBT_JOB_NAME="newer", OPENLINEAGE_DBT_OUTBOX_MAX_MB=limit, **down)
    assert f"{EVENTS} unsent events of older" in done.stderr
    assert [batch["job"] for batch in status(shop)] == ["newer"]
    assert "dropped older ones" in shop.run("flush", **down).stderr


def test_a_home_that_cannot_be_written_warns_once_of_each_loss(shop, backend):
    done = shop.run("build", OPENLINEAGE_DBT_HOME="/dev/null/home", **backend.variables, **PATIENT)
    outbox, archive, last = (line for line in done.stderr.splitlines() if line.startswith("dbt-ol:"))
    assert "from memory" in outbox and "not archived" in archive and f"sent {EVENTS}" in last
    assert_whole_and_in_order(backend.events)


def test_a_disk_that_fills_in_the_middle(shop, backend):
    limited = f'ulimit -f 80; exec "{DBT_OL}" send-events'
    done = shop.run("-c", limited, program="sh", **backend.variables, **PATIENT)
    assert (done.code, done.stderr.count("from memory")) == (0, 1)
    assert_all_arrived(shop, backend.events)


def test_a_batch_of_a_newer_format_is_left_alone(shop, backend):
    (folder := shop.home / "outbox" / "20990101").mkdir(parents=True, exist_ok=True)
    (folder / "about.json").write_text('{"format": 2}')
    assert "newer dbt-ol" in shop.run("flush", **backend.variables).stderr and folder.exists()
