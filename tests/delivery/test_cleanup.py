"""Sending leaves no thread, socket or loop behind, and stops at once when told to."""

import json
import sys
import threading

import pytest

from tests.support.kafka import Broker
from tests.support.programs import free_port

# The garbage collector is off, so that nothing is closed by luck.
PRELUDE = """
import gc, json, sys, time
import psutil
from dbtol.settings import Settings
gc.disable()
me = psutil.Process()

def held_after(work):
    before = me.num_threads(), me.num_fds()
    work()
    deadline = time.monotonic() + 10  # The kernel lists a thread for a moment after it is joined.
    while (me.num_threads(), me.num_fds()) != before and time.monotonic() < deadline:
        time.sleep(0.05)
    return [me.num_threads() - before[0], me.num_fds() - before[1]]
"""
SEND_FROM = """
from dbtol.cli.send_events import command
print(held_after(lambda: command.main(["--from", sys.argv[1], "--again"], obj=Settings(), standalone_mode=False)))
"""
GIVE_UP = """
import asyncio, math
from dbtol.delivery.transports.openlineage_client import Client
from dbtol.delivery.publisher import Publisher
from dbtol.events.envelope import Event
from dbtol.secrets import Secrets

async def from_a_running_loop():
    publisher = Publisher(Client(Settings()), "job", Secrets())
    job = {"namespace": "dbt", "name": "job", "facets": {}}
    body = {"eventType": "START", "run": {"runId": "1", "facets": {}}, "job": job}
    publisher.publish(Event(body, ""))
    at = time.monotonic() + 0.5
    (result,) = publisher.finish(math.inf, give_up=lambda: time.monotonic() > at)
    assert (result.sent, result.kept) == (0, 1), result

print(held_after(lambda: asyncio.run(from_a_running_loop())))
"""


def held_after(space, script, transport, *words):
    variables = {"OPENLINEAGE__TRANSPORT": json.dumps(transport), "OPENLINEAGE_DBT_STALL_TIMEOUT": "1000"}
    done = space.run(
        "-W", "error::ResourceWarning", "-c", PRELUDE + script, *words, program=sys.executable, **variables
    )
    assert (done.code, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_sending_a_place_leaves_no_producer_or_connection(shop, backend):
    broker = Broker()
    transport = {"type": "composite", "transports": [broker.transport("lineage"), backend.transport()]}
    assert held_after(shop, SEND_FROM, transport, shop.home / "archive") == [0, 0]
    assert len(broker.messages("lineage", 42)) == len(backend.events) == 42


@pytest.mark.parametrize("kind", ["http", "kafka"])
def test_giving_up_on_a_backend_that_never_answers_keeps_the_event(workspace, backend, kind):
    released = threading.Event()
    backend.answer = lambda *_: released.wait() and 503
    dead_broker = {"type": "kafka", "topic": "t", "config": {"bootstrap.servers": f"127.0.0.1:{free_port()}"}}
    transport = backend.transport(timeout=1000) if kind == "http" else dead_broker
    assert held_after(workspace, GIVE_UP, transport) == [0, 0]
    released.set()
