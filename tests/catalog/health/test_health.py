import pytest
from msgspec.structs import replace

from dbtol.catalog.queries.overview import overview
from dbtol.model import FreshnessRule, Outcome, Run, Source
from tests.catalog.made import check, exposure, model, run, source, take


def chain(tested=True, checked=True, model_text="Described.", source_text="Described."):
    """orders -> first -> last -> board. Nothing is wrong with it, as it stands."""
    orders = source("orders", checked, description=source_text)
    first = model("first", orders, description=model_text)
    last = model("last", first)
    tests = [check("on_last", last, first), check("on_orders", orders), *[check("on_first", first)] * tested]
    return [orders, source("other"), first, last, exposure("board", last), *tests]


def built(nodes=None, days=0, fresh="pass", **statuses):
    return run(nodes or chain(), days, statuses=statuses, freshness=fresh and {"orders": fresh, "other": "pass"})


def checked(days=0):
    return run(chain(), days, only=[], command="freshness", freshness={"orders": "pass", "other": "pass"})


def cut_short(days=0, outcome=Outcome.ERROR, **more):
    """dbt got to no node, and wrote no manifest."""
    error = "It broke." if outcome is Outcome.ERROR else None
    return Run(run([], days, outcome=outcome, error=error, **more).invocation, None)


DAILY = [
    replace(each, source=Source("raw", error_after=FreshnessRule(1, "day"))) if each.source else each
    for each in chain()
]
H, C, D, U = "healthy", "caution", "degraded", "unknown"
# The runs; the health of the source, the two models, the exposure and the collection; a reason that is given.
CASES = {
    "all is well": ([built()], (H, H, H, H, H), "passed its last freshness check"),
    "a failed build": ([built(first="error")], (H, D, C, D, H), "its last build failed"),
    "a failed build, then skipped": ([built(days=1, first="error"), built(first="skipped")], (H, D, C, D, H), "failed"),
    "a failed build, then fixed": ([built(days=1, first="error"), built()], (H, H, H, H, H), "it was built"),
    "a failing test": ([built(on_first="fail")], (H, D, C, D, H), "a test fails: on_first"),
    "a test that gives an error": ([built(on_first="error")], (H, D, C, D, H), "a test fails upstream: first"),
    "a failing test, then skipped": (
        [built(days=1, on_first="fail"), built(on_first="skipped")],
        (H, D, C, D, H),
        "fails",
    ),
    "a test attached to another": ([built(on_last="fail")], (H, H, D, D, H), "a test fails: on_last"),
    "a source's failing test": ([built(on_orders="fail")], (D, C, C, D, D), "a test fails upstream: raw.orders"),
    "a test that warns": ([built(on_first="warn")], (H, C, H, C, H), "a test warns: on_first"),
    "a freshness error": ([built(fresh="error")], (D, D, D, D, D), "a freshness error upstream: raw.orders"),
    "a freshness warning": ([built(fresh="warn")], (C, C, C, C, C), "a freshness warning upstream: raw.orders"),
    "freshness not checked yet": ([built(days=29, fresh=None)], (C, C, C, C, C), "has not been checked yet"),
    "freshness never checked": (
        [built(fresh=None), built(days=31, fresh=None)],
        (C, D, D, D, C),
        "no freshness result in 30 days upstream",
    ),
    "freshness checked long ago": ([checked(31), built(fresh=None)], (C, D, D, D, C), "not checked in 30 days"),
    "freshness checked in time": ([checked(29), built(fresh=None)], (H, H, H, H, H), "passed"),
    "a pass past the source's limit": (
        [built(DAILY, 20), built(DAILY, fresh=None)],
        (C, C, C, C, C),
        "too old to show",
    ),
    "a pass within twice the usual gap": ([built(DAILY, days) for days in (17, 10, 3)], (H, H, H, H, H), "passed"),
    "no freshness check": ([built(chain(checked=False))], (C, H, H, H, C), "it has no freshness check"),
    "built long ago": ([built(days=31), checked()], (H, C, C, C, H), "it was not built in 30 days"),
    "built in time": ([built(days=29), checked()], (H, H, H, H, H), "it was built"),
    "reused": ([built(days=31), built(first="reused", last="reused")], (H, H, H, H, H), "it was built"),
    "skipped": ([built(days=1), built(first="skipped")], (H, C, H, C, H), "skipped upstream: first"),
    "a run that fails in no node": ([built(days=1), cut_short()], (H, C, C, C, H), "a run failed or was aborted"),
    "and then succeeds": ([built(days=2), cut_short(1), built()], (H, H, H, H, H), "it was built"),
    "an aborted run": ([built(days=1), cut_short(0, Outcome.ABORTED, selection=("last",))], (H, H, C, C, H), "aborted"),
    "tests that could not start": ([built(days=1), cut_short(command="test")], (C, C, C, C, C), "build or check it"),
    "a failed run of unknown nodes": (
        [built(days=1), cut_short(selection=("state:modified",))],
        (H, U, U, U, H),
        "may have selected it",
    ),
    "no tests": ([built(chain(tested=False))], (H, C, H, H, H), "it has no tests"),
    "a model without a description": ([built(chain(model_text=" "))], (H, C, H, H, H), "it has no description"),
    "a source without a description": ([built(chain(source_text=""))], (C, H, H, H, C), "it has no description"),
    "the worst wins": ([built(fresh="warn", first="error")], (C, D, C, D, C), "a freshness warning upstream"),
}


def test_every_cell_of_the_table(catalog, ask):
    for name, (runs, expected, reason) in CASES.items():
        take(catalog, *runs, environment=name)
        listed = {each["name"]: each for each in ask("ls", "--environment", name, "--format", "json").json}
        listed["raw"] = ask("show", "raw", "--environment", name, "--format", "json").json
        found = [listed[each] for each in ("raw.orders", "first", "last", "board", "raw")]
        assert tuple(each["health"] for each in found) == expected, name
        assert all(each["reasons"] for each in found), name
        assert any(reason in said for each in found for said in each["reasons"]), name


def test_each_reason_has_an_id_which_a_root_cause_carries(catalog, ask):
    take(catalog, built(fresh="error", first="error", on_last="fail"))
    assert {each["name"]: each["reason_ids"] for each in ask("ls", "-s", "first board", "--format", "json").json} == {
        "first": ["build_failed", "upstream_freshness_error", "not_built"],
        "board": ["upstream_build_failed", "upstream_test_failed", "upstream_freshness_error", "upstream_not_built"],
    }
    causes = {each.entry.name: each.reason_id for each in overview(catalog.view()).broken}
    assert causes == {"first": "build_failed", "on_last": "test_failed", "raw.orders": "freshness_error"}


def test_what_no_run_has_processed_is_unknown(catalog, ask):
    inlined, unbuilt = model("inlined", materialized="ephemeral"), model("unbuilt")
    table = model("table", inlined)
    take(catalog, run([inlined, table, check("unrun", table), unbuilt, exposure("board", unbuilt)], only=["table"]))
    listed = ask("ls", "-s", "inlined board unrun", "--format", "json").json
    assert {each["name"]: each["health"] for each in listed} == dict.fromkeys(["inlined", "board", "unrun"], U)


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_wide_failure_names_a_few_causes(catalog, ask):
    models = [model(f"m{index}") for index in range(5)]
    take(catalog, run([*models, exposure("board", *models)], statuses={each.name: "error" for each in models}))
    (board,) = ask("ls", "-s", "board", "--format", "json").json
    assert board["reasons"][0] == "the last build failed upstream: m0, m1, m2 and 2 more"


def test_a_model_that_became_ephemeral_leaves_its_failure_behind(catalog, ask):
    for days, materialized in ((2, "table"), (1, "ephemeral")):
        first = model("first", materialized=materialized)
        last = model("last", first)
        take(catalog, run([first, last, exposure("board", last)], days, statuses={"first": "error"}))
    assert [each["health"] for each in ask("ls", "-s", "first board", "--format", "json").json] == [U, H]


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_the_overview_counts_what_the_graph_shows_below_a_model_that_is_not_built(catalog, ask):
    first = model("first")
    unbuilt = model("unbuilt", first)
    take(catalog, run([first, unbuilt, exposure("board", unbuilt)], only=["first"], statuses={"first": "error"}))
    assert [each["name"] for each in ask("ls", "-s", "first+", "--format", "json").json] == ["first", "board"]
    assert [each.name for each in overview(catalog.view()).impact.exposures] == ["board"]
