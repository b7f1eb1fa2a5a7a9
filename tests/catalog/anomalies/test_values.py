"""Measured columns in the catalog: their anomalies, and the origin that an incident names."""

import pytest
from msgspec.structs import replace

from dbtol import model as m
from dbtol.catalog.alerts.causes import node_causes
from dbtol.catalog.alerts.suspects import find_suspects
from dbtol.catalog.anomalies.queries import findings
from dbtol.catalog.health.rules import RULES
from dbtol.catalog.queries import reason_counts
from dbtol.catalog.queries.measurements import figure_history
from dbtol.catalog.queries.resource_details import describe
from scripts.bench.measure import false_alarms_a_week, score
from tests.catalog.made import exposure, measured, model, run, source, take

RAW = source("people", checked=False)
STAGED = model("staged", RAW, sql="select name, cost / 100 as dollars, at from db.raw.people", materialized="view")
PEOPLE = model("mart", STAGED, sql="select upper(name) as shout, dollars, at from db.s.staged")
COSTS = model("costs", STAGED, sql="select dollars from db.s.staged")
NAMES = model("names", STAGED, sql="select name, sum(dollars) as total from db.s.staged group by name")
NODES = [RAW, STAGED, PEOPLE, COSTS, NAMES, exposure("board", PEOPLE), exposure("budget", COSTS)]


def day(days, nodes=NODES, *, nameless=False, cost=500, stale=0, rows=1000):
    names = {"nulls": rows, "distinct": 0} if nameless else {"nulls": 0, "distinct": rows // 2}
    dollars, at = {"mean": cost / 100}, {"age_days": stale + 0.1}
    groups = 1 if nameless else rows // 2
    tables = {
        "people": (rows, {"name": names, "cost": {"mean": cost}, "at": at}),
        "mart": (rows, {"shout": names, "dollars": dollars, "at": at}),
        "costs": (rows, {"dollars": dollars}),
        "names": (groups, {"total": {"mean": cost / 100 * rows / groups}}),
    }
    return measured(nodes, days, tables)


@pytest.fixture
def view(catalog):
    take(catalog, run(NODES, 20), *(day(days) for days in range(19, 4, -1)))
    return lambda: catalog.view()


def headlines(view):
    return [each.headline for each in node_causes(view())]


def test_each_fault_in_a_source_is_one_incident_with_what_it_reaches(catalog, view):
    assert headlines(view) == []
    take(catalog, day(4, nameless=True))
    (cause,) = node_causes(view())
    assert (cause.unique_id, cause.column) == (RAW.unique_id, "name")
    assert cause.detail.startswith("name is null in 100% of its rows, where about 0% was expected; it reaches board;")
    assert "mart.shout" in cause.detail and "also unusual: " in cause.detail and "budget" not in cause.detail
    assert "values" in view().health[PEOPLE.unique_id].reason_ids

    take(catalog, day(3, nameless=True, cost=50_000))
    assert headlines(view) == ["raw.people.name has unusual values", "raw.people.cost has unusual values"]
    assert "the mean of cost is 50,000, where about 500 was expected" in findings(view())[1].reason
    take(catalog, day(2))
    assert headlines(view) == []
    assert [each.amount for each in figure_history(view(), "raw.people", "COST").mean if each.anomaly] == [50_000]


@pytest.mark.parametrize(
    ("kind", "rows", "columns"),
    [
        ("values", 1000, {"dollars": {"mean": 500}}),
        ("volume", 10, {"dollars": {"mean": 5}}),
        ("schema", 1000, {"cents": {"mean": 5}}),
    ],
)
def test_an_edit_since_the_last_usual_measurement_is_the_suspect(catalog, view, kind, rows, columns):
    edited = [model("costs", STAGED, sql="select dollars * 100 as dollars from db.s.staged"), RAW, STAGED]
    take(catalog, run(NODES, 4.8), run(edited, 4.6), run(edited, 4.4), measured(edited, 4, {"costs": (rows, columns)}))
    (cause,) = node_causes(view())
    with catalog.database.reading() as connection:
        found = find_suspects(connection, view(), cause)
    assert (cause.kind, [each.words for each in found]) == (kind, ["costs was edited (SQL)"])


def test_unusual_rows_are_no_suspect_for_a_change_of_columns(catalog, view):
    take(catalog, measured(NODES, 4, {"costs": (10, {"cents": {"mean": 5}})}))
    causes = {each.kind: each for each in node_causes(view())}
    with catalog.database.reading() as connection:
        assert (set(causes), find_suspects(connection, view(), causes["schema"])) == ({"schema", "volume"}, [])


def test_every_reason_of_health_is_counted_on_the_overview():
    assert {rule.id for rule in RULES} == set(reason_counts._REASONS)


def test_a_mean_that_changes_sign_and_a_timestamp_that_stops(catalog, view):
    take(catalog, day(4, cost=-500, stale=1))
    assert headlines(view) == ["raw.people.cost has unusual values"]
    take(catalog, day(3, stale=2))
    assert [each.reason.partition(":")[0] for each in findings(view())] == ["at has stopped advancing"]


def test_values_that_follow_a_fall_in_rows_are_told_with_it(catalog, view):
    take(catalog, day(4, rows=100, cost=50_000))
    assert {each.reason_id for each in findings(view())} == {"volume"}
    assert findings(view())[0].reason.startswith("it has 100 rows, where about 1,000 were expected; also unusual: ")


def test_a_column_can_be_silenced_and_its_readers_then_speak_for_themselves(catalog, view):
    quiet = replace(RAW, columns=(m.Column("cost", meta={"anomalies": False}),))
    take(catalog, day(4, [quiet, *NODES[1:]], cost=50_000))
    assert {each.name for each in findings(view())} == {"mart", "costs", "names"}


def test_a_failed_a_repeated_and_a_late_measurement_change_nothing(catalog, view):
    faulty, failed = day(3, nameless=True), day(2)
    errors = {
        each: replace(it, rows_read=None, rows=None, error="denied") for each, it in failed.project.measurements.items()
    }
    take(catalog, faulty, replace(failed, project=replace(failed.project, measurements=errors)), faulty, day(4))
    assert headlines(view) == ["raw.people.name has unusual values"]
    found = describe(view(), "raw.people")
    assert (found.measured.failure, found.measured.rows_read, found.columns[0].figures.nulls) == ("denied", 1000, 1000)


@pytest.mark.slow
def test_seeded_faults_are_caught_with_few_false_alarms():
    counts = score(tables=60, seed=11)
    faults, caught = (sum(n for key, n in counts.items() if key.startswith(word)) for word in ("faults", "caught"))
    assert caught / faults > 0.9 and false_alarms_a_week(counts) < 1
