"""Seeded runs, edits of rules, mutes, outages and restarts, judged by what a real receiver got."""

import random
import re
from collections import Counter

import pytest
from sqlalchemy import update

from dbtol.catalog.alerts import mutes, rules
from dbtol.catalog.alerts.incidents import track_all, track_incidents
from dbtol.catalog.alerts.records import Scope
from dbtol.catalog.alerts.sending import send_waiting
from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.projects.environments import now
from dbtol.catalog.store import tables
from dbtol.settings import Settings
from tests.catalog.alerts.support import run
from tests.catalog.made import model, take

NAMES = [f"m{index}" for index in range(5)]
NODES = [model(name) for name in NAMES]


class Simulation:
    """It keeps its own account of what is broken, covered and muted, and so of what each rule owes."""

    def __init__(self, seed, inbox):
        self.random, self.inbox = random.Random(seed), inbox
        self.catalog = Catalog(Settings())
        self.failing, self.mutes, self.covered = set(), {}, {}
        # Since the catalog last looked: what was failing then, and what has failed and recovered in between.
        self.seen, self.fleeting = set(), Counter()
        # Since it last queued messages: the incidents that opened, and those of them that have ended.
        self.opened, self.over = set(), Counter()
        # By rule and model: the kinds of message that it must get, in order.
        self.owed, self.told, self.closing = {}, set(), set()
        take(self.catalog, run(0, NODES))

    def run(self):
        ran = self.random.sample(NAMES, self.random.randint(1, len(NAMES)))
        failed = {name for name in ran if self.random.random() < 0.4}
        take(self.catalog, run(0, NODES, only=ran, statuses=dict.fromkeys(failed, "error")))
        self.fleeting.update((self.failing & set(ran)) - failed - self.seen)
        self.failing = (self.failing - set(ran)) | failed

    def record(self):
        """As the server does in the middle of a DAG run."""
        track_incidents(self.catalog.view(), tell=False)
        self._note_recorded()

    def track(self):
        track_all(self.catalog)
        self._note_tracked()

    def send(self):
        self.track()
        send_waiting(self.catalog.database)

    def edit(self):
        name, chosen = self.random.choice("abc"), self.random.sample(NAMES, self.random.randint(1, 3))
        field = self.random.choice(("select", "exclude"))
        scope = {"select": "", "exclude": "", field: " ".join(chosen)}
        if name in self.covered:
            rules.change_rule(self.catalog, name, self.random.choice((None, self.inbox.url(name))), **scope)
        else:
            rules.add_rule(self.catalog, name, self.inbox.url(name), Scope(**scope))
        self._note_tracked()
        self.covered[name] = set(chosen) if field == "select" else set(NAMES) - set(chosen)
        self._note_tracked()

    def mute(self):
        self.track()
        name = self.random.choice(NAMES)
        if name in self.mutes:
            with self.catalog.database.writing() as connection:
                connection.execute(update(tables.mutes).filter_by(id=self.mutes.pop(name)).values(ends_at=now()))
            self.track()
        else:
            self.mutes[name] = mutes.add_mute(self.catalog.view(), name, "1h").id

    def outage(self):
        self.inbox.status = self.random.choice((200, 200, 503))

    def restart(self):
        self.catalog.database.close()
        self.catalog = Catalog(Settings())

    def _note_recorded(self):
        recovered = self.seen - self.failing
        self.over += self.fleeting + Counter(recovered & self.opened)
        self.closing |= {each for each in self.told if each[1] in recovered}
        self.told -= self.closing
        self.opened = (self.opened - recovered) | (self.failing - self.seen)
        self.seen, self.fleeting = set(self.failing), Counter()

    def _note_tracked(self):
        self._note_recorded()
        for key in self.closing:
            self.owed[key].append("recovery")
        for rule, covered in self.covered.items():
            for name in covered - self.mutes.keys():
                owed = self.owed.setdefault((rule, name), [])
                owed += ["came and went"] * bool(self.over[name])
                if name in self.failing and (rule, name) not in self.told:
                    self.told.add((rule, name))
                    owed.append("opening")
        self.opened, self.over, self.closing = set(), Counter(), set()


def received(messages):
    found = {}
    for message in messages:
        title = message["title"].partition(": ")[2]
        for name in set(re.findall(r"(?m)^(?:Resolved: )?(m\d) failed to build", message["message"])):
            kinds = found.setdefault((message["path"][1:], name), [])
            if title.startswith("already resolved"):
                kinds.append("came and went")
            elif message["type"] != "failure":
                kinds.append("recovery")
            # The end of a mute may repeat one that is open.
            elif not (title.startswith("still open after a mute") and kinds[-1:] == ["opening"]):
                kinds.append("opening")
    return found


def simulate(seed, inbox, steps):
    simulation = Simulation(seed, inbox)
    actions = ["run"] * 6 + ["send"] * 3 + ["edit"] * 2 + ["track", "record", "mute", "outage", "restart"]
    for _ in range(steps):
        getattr(simulation, simulation.random.choice(actions))()
    take(simulation.catalog, run(0, NODES))
    simulation.fleeting.update(simulation.failing - simulation.seen)
    simulation.failing, inbox.status = set(), 200
    simulation.send()
    simulation.catalog.database.close()
    found = received(inbox.take())
    assert found == {key: kinds for key, kinds in simulation.owed.items() if kinds}
    totals = Counter(kind for kinds in found.values() for kind in kinds)
    assert totals["opening"] == totals["recovery"] > 0


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_every_covered_incident_is_told_once_and_gets_its_recovery(catalog, inbox):
    simulate(0, inbox, 40)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 5))
def test_the_same_over_longer_histories(catalog, inbox, seed):
    simulate(seed, inbox, 150)
