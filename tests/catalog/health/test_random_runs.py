"""Random builds, failures, kills and parallel runs of real dbt, imported in any order."""

import random
import signal

import pytest

from dbtol.runfolders.archive import archived_runs
from tests.catalog.made import take
from tests.support.unruly_project import SQL, VERSIONS, at_once, read_archive, stop, unruly_project

pytestmark = pytest.mark.slow

SEED = 0
ROOTS = "abc"
# The model e reads a.
MODELS = ROOTS + "e"
ROUNDS = {"v2": 3, "v1": 1}
ORDERS = 3


def build(space, rng):
    names, failing = rng.sample(MODELS, 3), "".join(rng.sample(MODELS, 2))
    space.run(rng.choice(["build", "run"]), "--select", *names, FAIL=failing)
    words = {name: "error" if name in failing else "success" for name in names}
    return words | ({"e": "skipped"} if "e" in words and words.get("a") == "error" else {})


def clean_build(space, rng):
    names = rng.sample(MODELS, 2)
    assert space.run("build", "--select", *names).code == 0
    return dict.fromkeys(names, "success")


def kill(space, rng):
    name = rng.choice(ROOTS)
    stop(space, rng.choice([signal.SIGKILL, signal.SIGTERM]), name)
    return {name: "interrupted"}


def parallel(space, rng):
    names, failing = rng.sample(MODELS, 2), "".join(rng.sample(MODELS, 2))
    at_once(space, names, failing)
    return {name: "error" if name in failing else "success" for name in names}


@pytest.fixture(scope="module", params=VERSIONS)
def history(request, tmp_path_factory):
    """For each step: the runs so far, and all that dbt has said of each model."""
    space = unruly_project(tmp_path_factory.mktemp("random"), request.param, ROOTS)
    space.write({"models/e.sql": SQL + "-- {{ ref('a') }}"})
    rng, words, steps = random.Random(f"{SEED} {request.param}"), {}, []
    kinds = [build, clean_build, kill, parallel] * ROUNDS[request.param]
    for step in rng.sample(kinds, len(kinds)):
        words = words | {name: [*words.get(name, []), word] for name, word in step(space, rng).items()}
        steps.append((len(archived_runs(space.home / "archive")), words))
    runs = read_archive(space)
    return [(runs[:count], words) for count, words in steps]


def expected(words):
    """A failure stands until the model is built, even if it was skipped or stopped since."""
    verdicts = [each for each in words if each in ("success", "error")]
    return words[-1], verdicts[-1:] == ["error"]


def test_each_node_is_as_dbt_last_left_it_in_any_order(history, catalog, ask):
    rng = random.Random(SEED)
    for index, (runs, words) in enumerate([*history[::4], *[history[-1]] * ORDERS]):
        arriving = [*runs, rng.choice(runs)]
        take(catalog, *rng.sample(arriving, len(arriving)), environment=f"e{index}")
        listed = ask("ls", "--environment", f"e{index}", "--format", "json").json
        found = {each["name"]: (each["last_status"], "build_failed" in each["reason_ids"]) for each in listed}
        assert found == {name: expected(said) for name, said in words.items()}, index
