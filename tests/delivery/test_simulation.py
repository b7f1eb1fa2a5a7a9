"""Seeded runs against seeded backends, on a simulated clock, so that hours of default timeouts take seconds.

Everything from the outbox to the choice of what to send is the real code. Only the HTTP request is simulated.
"""

import asyncio
import random
import selectors
import time
from collections import defaultdict

import orjson
import pytest

from dbtol.delivery.outbox.batch import NO_NODE, Batch, read_rejected
from dbtol.delivery.outbox.folder import batches, outbox_folder
from dbtol.delivery.sending.worker import DeliveryWorker
from dbtol.delivery.transports.destinations import Destination
from dbtol.delivery.transports.errors import SendError, UnavailableError, error_for_status
from dbtol.delivery.transports.senders import EventSender
from dbtol.settings import Settings

SEEDS = range(20)
INVOCATIONS, MODELS = 3, 20


@pytest.fixture(autouse=True)
def simulated_clock(monkeypatch, tmp_path):
    """A loop that would sleep moves the clock instead."""
    now = 0.0

    class Selector(selectors.DefaultSelector):
        def select(self, timeout=None):
            nonlocal now
            assert timeout is not None and now < 1e6, "delivery is stuck"
            now += timeout + 1e-7
            return super().select(0)

    monkeypatch.setattr(time, "monotonic", lambda: now)
    monkeypatch.setattr(asyncio, "new_event_loop", lambda: asyncio.SelectorEventLoop(Selector()))
    monkeypatch.setattr("os.fsync", lambda _: None)
    monkeypatch.setenv("OPENLINEAGE_DBT_HOME", str(tmp_path))


class Healthy(EventSender):
    """Like a real server, it goes on with a request whose client has stopped waiting."""

    concurrent = True

    def __init__(self, chance, events):
        self.chance = chance
        self.stored = []
        self.bad = []
        self.in_flight = 0

    async def send(self, body):
        request = asyncio.ensure_future(self._serve(orjson.loads(body)))
        if not (await asyncio.wait([request], timeout=self.timeout))[0]:
            raise SendError("no answer in time")
        if (status := request.result()) is None:
            raise UnavailableError("Connection refused")
        if status != 201:
            raise error_for_status(status, {}, b"")

    async def probe(self):
        return "simulated"

    async def _serve(self, event):
        self.in_flight += 1
        status = await self.answer(event)
        self.in_flight -= 1
        if status == 201:
            self.stored.append(event)
        return status

    async def answer(self, event):
        await asyncio.sleep(self.chance.uniform(0.005, 0.05))
        return 201


class Slow(Healthy):
    async def answer(self, event):
        await asyncio.sleep(self.chance.uniform(0.3, 4))
        return 201


class Serial(Healthy):
    def __init__(self, chance, events):
        super().__init__(chance, events)
        self._writer = asyncio.Lock()
        self._seconds = chance.choice([0.1, 0.4, 1, 3])

    async def answer(self, event):
        async with self._writer:
            await asyncio.sleep(self._seconds * self.chance.uniform(0.7, 1.3))
        return 201


class Flaky(Healthy):
    async def answer(self, event):
        await super().answer(event)
        return 500 if self.chance.random() < 0.3 else 201


class Flapping(Healthy):
    """Up for moments, and down for up to a minute, each time in another way."""

    _status, _changes_at = 201, 0

    async def answer(self, event):
        await super().answer(event)
        while time.monotonic() >= self._changes_at:
            self._status = self.chance.choice([500, 502, 503, None, "hangs"]) if self._status == 201 else 201
            longest = 0.5 if self._status == 201 else self.chance.choice([1, 5, 60])
            self._changes_at = time.monotonic() + self.chance.uniform(0.1, longest)
        return await asyncio.sleep(6, 504) if self._status == "hangs" else self._status


class Conflicting(Healthy):
    async def answer(self, event):
        return 409 if self.in_flight > 1 else await super().answer(event)


class OneBadEvent(Healthy):
    def __init__(self, chance, events):
        super().__init__(chance, events)
        self.bad = [chance.choice([events[0], events[-1], *chance.sample(events, 3)])]
        self._status = chance.choice([500, 502, 403, 409, "hangs"])

    async def answer(self, event):
        await super().answer(event)
        if event not in self.bad:
            return 201
        return await asyncio.sleep(60, 504) if self._status == "hangs" else self._status


class EveryModelIsBad(OneBadEvent):
    def __init__(self, chance, events):
        super().__init__(chance, events)
        self.bad, self._status = [event for event in events if event["job"] != "invocation"], 500


class FirstBatchIsBad(OneBadEvent):
    def __init__(self, chance, events):
        super().__init__(chance, events)
        self.bad, self._status = events[: len(events) // INVOCATIONS], chance.choice([403, 500])


def fill_outbox(chance):
    """Invocations of the same models, which four threads build."""
    events = []
    for invocation in range(INVOCATIONS):
        batch = Batch.create(outbox_folder(Settings()), "simulated", "key", "invocation")
        steps, running = [("invocation", "START")], []
        for model in chance.sample(range(MODELS), MODELS):
            steps.append((f"model-{model}", "START"))
            running.append(f"model-{model}")
            if len(running) == 4:
                steps.append((running.pop(chance.randrange(4)), chance.choice(["COMPLETE", "FAIL"])))
        steps += [(job, "COMPLETE") for job in [*running, "invocation"]]
        for job, event_type in steps:
            run_id = f"{job}-{invocation}"
            events.append({"number": len(events), "job": job, "eventType": event_type, "run": {"runId": run_id}})
            batch.append(run_id, NO_NODE if job == "invocation" else run_id, event_type, orjson.dumps(events[-1]))
        batch.mark_complete()
        batch.close(all_sent=False)
    return events


def deliver(kind, seed):
    random.seed(seed)
    chance = random.Random(seed)
    events = fill_outbox(chance)
    backend = kind(chance, events)
    worker = DeliveryWorker(Destination("simulated", "key", backend), Settings())
    worker.thread.result()
    assert worker.close().error is None
    set_aside = [orjson.loads(bytes(each.event)) for folder, _ in batches(Settings()) for each in read_rejected(folder)]
    assert sorted(set_aside, key=lambda event: event["number"]) == backend.bad
    # A copy that went ahead of its turn is sent again in its turn, so each event's last arrival is what counts.
    last_arrivals = reversed({event["number"]: event for event in reversed(backend.stored)}.values())
    assert by_job(last_arrivals) == by_job(event for event in events if event not in backend.bad)
    return events, backend


def by_job(events):
    numbers = defaultdict(list)
    for event in events:
        numbers[event["job"]].append(event["number"])
    return numbers


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", [Slow, Serial, Flaky, Flapping, Conflicting, OneBadEvent])
def test_every_acceptable_event_arrives_in_order_with_few_duplicates(kind, seed):
    events, backend = deliver(kind, seed)
    assert len(backend.stored) - (len(events) - len(backend.bad)) <= 0.05 * len(events)


@pytest.mark.parametrize("seed", SEEDS[:3])
@pytest.mark.parametrize("kind", [EveryModelIsBad, FirstBatchIsBad])
def test_many_bad_events_block_nothing_for_long(kind, seed):
    deliver(kind, seed)
    assert time.monotonic() < 120
