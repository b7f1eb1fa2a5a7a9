"""What the overview and a run's page say of runs that went wrong."""

import random

import pytest
from fastapi.testclient import TestClient
from msgspec.structs import replace

from dbtol import model as m
from dbtol.catalog.queries.graphs import impact, resource_graph
from dbtol.catalog.queries.overview import overview
from dbtol.web.app import create_app
from dbtol.web.drawing.graphs import draw_resources
from tests.catalog.made import ago, check, exposure, model, names, run, source, take

JSON = ("--format", "json")
RAW = source("t")
A = model("a", RAW)
B = model("b", A)
NODES = [RAW, A, check("t", A), B, exposure("board", B)]
ERROR = {"outcome": m.Outcome.ERROR, "error": "It broke."}
ABORTED = {"outcome": m.Outcome.ABORTED}
RETRY = {"other_filters": ("retry",)}
HISTORIES = 12


def unparsed(days, **more):
    return replace(run([], days, **ERROR, **more), project=None, results=None)


def small(days, name, **more):
    return run(NODES, days, only=[name], selection=(name,), **more)


def retested(days):
    return run(NODES, days, only=["t"], command="test")


def stopped_in_a_test(days):
    return run(NODES, days, statuses={"t": "interrupted"}, **ABORTED)


def held_by_a_test(days):
    return run(NODES, days, statuses={"t": "fail", "b": "skipped"})


def checked(days):
    return run(NODES, days, only=[], command="freshness", freshness={"t": "pass"})


# The runs after a clean build, and what the failed one still waits for. None if it no longer stands.
STANDING = {
    "a freshness check follows": ([unparsed(3), checked(2)], ["a", "b"]),
    "a small run follows": ([unparsed(3), small(2, "a")], ["b"]),
    "small runs build it all": ([unparsed(3), small(2, "a"), small(1, "b")], None),
    "the job succeeds": ([unparsed(3), run(NODES, 2)], None),
    "what it excluded does not count": ([unparsed(3, exclusion=("b",)), small(2, "a")], None),
    "the cause is fixed, and not what it skipped": (
        [run(NODES, 3, statuses={"a": "error", "t": "skipped", "b": "skipped"}), small(2, "a")],
        ["b"],
    ),
    "it was aborted": ([run(NODES, 3, only=["a"], outcome=m.Outcome.ABORTED)], ["b"]),
    "it was aborted in a test": ([stopped_in_a_test(3)], ["t"]),
    "and the test is run": ([stopped_in_a_test(3), retested(2)], None),
    "it was aborted in its last hook": ([run(NODES, 3, **ABORTED), small(2, "a")], ["b"]),
    "a test passes again, and what it held up is not built": ([held_by_a_test(3), retested(2)], ["b"]),
    "and then that is built": ([held_by_a_test(3), retested(2), small(1, "b")], None),
    "its retry is killed, and its job succeeds": (
        [small(3, "b", statuses={"b": "error"}), run(NODES, 2, only=[], **ABORTED, **RETRY), small(1, "b")],
        None,
    ),
    "a retry is killed whose first try we lack": ([run(NODES, 2, only=[], **ABORTED, **RETRY), small(1, "b")], []),
    "a retry does only a part": ([unparsed(3), run(NODES, 2, only=["a"], other_filters=("retry",))], ["b"]),
    "its last hook failed": ([run(NODES, 3, **ERROR), small(2, "a")], ["b"]),
    "its selection cannot be read": ([unparsed(3, selection=("state:modified",)), small(2, "a")], []),
    "and its job succeeds": (
        [unparsed(3, selection=("state:modified",)), run(NODES, 2, only=["a"], selection=("state:modified",))],
        None,
    ),
    "it selected nothing": ([unparsed(3, selection=("nope",)), checked(2)], []),
    "and dbt works again": ([unparsed(3, selection=("nope",)), small(2, "a")], None),
}


def test_a_failed_run_stands_until_what_it_was_to_build_is_built(catalog):
    for name, (runs, waiting) in STANDING.items():
        take(catalog, *reversed(runs), run(NODES, 4), environment=name)
        found = overview(catalog.view(environment=name)).unfinished_runs
        assert [each.waiting for each in found] == ([] if waiting is None else [waiting]), name


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_the_pages_claim_no_more_than_the_runs_show(catalog):
    client = TestClient(create_app(catalog, None), "http://localhost:8484")
    for runs, headline in (
        ([run(NODES, 5, command="generate")], "No build is known"),
        ([run(NODES, 4)], "Nothing is broken"),
        ([held_by_a_test(3), retested(2)], "A run skipped models below a failing test"),
        ([run(NODES, 1, only=["a"], **ABORTED)], "The latest run was aborted"),
    ):
        take(catalog, *runs)
        page = client.get("/").text
        assert (headline in page, "Nothing is broken" in page) == (True, headline == "Nothing is broken"), headline
    page = client.get("/runs/latest").text
    assert (page.count(">unreached<"), "<small>1 node</small>" in page) == (2, True)


def test_the_causes_with_the_most_below_them_are_shown(catalog):
    small_ones = [model(f"a{index:02}") for index in range(12)]
    wide, tested = model("y"), model("z")
    below = [model("y1", wide), model("y2", wide), model("z1", tested), check("zz", tested)]
    failed = {each.name: "error" for each in (*small_ones, wide)} | {"zz": "fail"}
    take(catalog, run([*small_ones, wide, tested, *below], statuses=failed))
    found = overview(catalog.view())
    assert [(each.entry.name, each.impact.models) for each in found.broken[:3]] == [("y", 2), ("zz", 1), ("a00", 0)]
    assert (found.broken_count, len(found.broken)) == (14, 10)


def test_a_failing_test_reaches_exposures_and_the_lens_tells_it_from_them(catalog):
    take(catalog, run(NODES, statuses={"t": "fail"}, freshness={"t": "pass"}))
    view = catalog.view()
    assert [each.name for each in impact(view, "test.p.t").exposures] == ["board"]
    boxes = {box.title: (box.tone, box.note) for box in draw_resources(resource_graph(view), "health").boxes}
    assert (boxes["a"], boxes["board"]) == (("degraded", "test fails"), ("downstream", "affected"))


def test_the_critical_path_follows_what_a_model_waits_for(catalog, ask):
    other = model("other")
    unit = replace(check("unit", B), unique_id="unit_test.p.b.unit", kind=m.Kind.UNIT_TEST)
    both = check("both", A, other)
    nodes = [RAW, check("on_raw", RAW), A, other, both, replace(unit, kind=m.Kind.TEST), B, model("c", B, other)]
    seconds = {"on_raw": 5, "other": 4, "unit": 3, "both": 2}
    made = run(nodes, seconds=seconds)
    project = replace(made.project, nodes={**made.project.nodes, unit.unique_id: unit})
    take(catalog, replace(made, project=project, invocation=replace(made.invocation, started_at=ago(seconds=-7))))
    detail = ask("runs", "latest", *JSON).json
    assert [each.split(".")[-1] for each in detail["critical_path"]] == ["on_raw", "a", "unit", "b", "c"]
    assert (detail["critical_seconds"], detail["outside_seconds"]) == (11, 7)
    take(catalog, run(nodes, -0.1, only=["on_raw", "a", "other", "both", "b", "c"], seconds=seconds))
    path = ask("runs", "latest", *JSON).json["critical_path"]
    assert [each.split(".")[-1] for each in path] == ["on_raw", "a", "both", "c"]


def test_a_function_counts_among_the_models(catalog, ask):
    function = replace(model("f"), unique_id="function.p.f")
    made = run([function, A], statuses={"f": "error"})
    nodes = {**made.project.nodes, function.unique_id: replace(function, kind=m.Kind.FUNCTION)}
    take(catalog, replace(made, project=replace(made.project, nodes=nodes)))
    assert "1 passed, 1 failed" in ask("runs").stdout


def random_history(rng):
    runs, sql, text = [], dict.fromkeys("abc", 0), dict.fromkeys("abcs", 0)
    for days in range(6, 0, -1):
        for versions in (sql, text):
            versions.update({name: rng.randrange(2) for name in versions if rng.random() < 0.25})
        nodes = [model(name, sql=f"select {sql[name]}", description=f"Text {text[name]}.") for name in "abc"]
        nodes = [each for each in (*nodes, source("s", description=f"Text {text['s']}.")) if rng.random() < 0.85]
        runs.append(run([*nodes, model("kept")], days, only=[name for name in "abc" if rng.random() < 0.7]))
    return runs


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_the_latest_changes_do_not_depend_on_the_order_of_arrival(catalog, ask):
    for seed in range(HISTORIES):
        rng = random.Random(seed)
        runs, seen = random_history(rng), []
        for name, order in (("in order", runs), ("shuffled", rng.sample(runs, len(runs)))):
            take(catalog, *order, environment=f"{name} {seed}")
            listed = ask("ls", "--changed", "--environment", f"{name} {seed}", *JSON).json
            seen.append([(each["name"], each["change"], each["changed_at"]) for each in listed])
        assert seen[0] == seen[1], seed


def test_a_change_that_arrives_late_has_the_time_of_the_run_that_made_it(catalog, ask):
    edited = model("a", sql="select 2", description="New.")
    take(catalog, run([edited], 1), run([model("a"), model("gone")], 3), run([edited], 2))
    listed = ask("ls", "--changed", *JSON)
    assert names(listed) == ["a", "gone"]
    at = ago(2).isoformat().replace("+00:00", "Z")
    assert [(each["change"], each["changed_at"]) for each in listed.json] == [
        ("changed SQL, description", at),
        ("removed", at),
    ]
