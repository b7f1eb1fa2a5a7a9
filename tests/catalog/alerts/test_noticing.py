from datetime import timedelta

import pytest
from msgspec.structs import replace

from dbtol import model as m
from dbtol.catalog.anomalies.queries import column_history
from dbtol.catalog.anomalies.tuning import DurationTuning, Tuning, VolumeTuning, tuning_of, warn_of_unread_settings
from dbtol.catalog.projects.environments import now
from dbtol.catalog.queries.overview import overview
from dbtol.messages import log
from scripts.bench.anomalies import SHAPES, score
from tests.catalog.alerts.support import history, reasons, run, shop
from tests.catalog.made import model, on_sqlite, source, take


def test_a_fall_cautions_the_table_and_its_dashboard_until_a_build_puts_it_right(catalog):
    fall = run(0.1, rows={"orders": 3})
    take(catalog, *history(), fall, fall)
    words = "its build wrote 3 rows, where about 5,000 were expected"
    assert reasons(catalog, "orders") == {"volume": words}
    assert reasons(catalog, "board") == {"upstream_volume": "an unusual number of rows upstream: orders"}
    assert [(each.name, each.reason) for each in overview(catalog.view()).unusual] == [("orders", words)]
    take(catalog, run(0.5, rows={"orders": 5000}))
    assert "volume" in reasons(catalog, "orders"), "a run that arrives late says nothing of the present"
    take(catalog, run(rows={"orders": 5010}))
    assert reasons(catalog, "orders") == reasons(catalog, "board") == {}


def tuned(setting):
    return {"nodes": shop(meta={"anomalies": setting})}


INCREMENTAL = {"nodes": shop(materialized="incremental")}
# Days of history, its rows, what all runs share, the last run, and whether that is unusual.
VOLUMES = {
    "too little history": (6, 5000, {}, {"rows": 3}, False),
    "a halving": (8, 5000, {}, {"rows": 2500}, True),
    "a doubling": (8, 5000, {}, {"rows": 10_000}, True),
    "a tenth less": (8, 5000, {}, {"rows": 4500}, False),
    "a tiny table": (8, 4, {}, {"rows": 2}, False),
    "an empty table": (8, 5000, {}, {"rows": 0}, True),
    "a view": (8, 5000, {"nodes": shop(materialized="view")}, {"rows": 3}, False),
    "a failed build": (8, 5000, {}, {"rows": 3, "statuses": {"orders": "error"}}, False),
    "an adapter without counts": (8, 5000, {"adapter": "sqlserver"}, {"rows": 3}, False),
    "Snowflake, once it counts": (8, 1, {"adapter": "snowflake"}, {"rows": 5000}, False),
    "Snowflake's empty table": (8, 5000, {"adapter": "snowflake"}, {"rows": 1}, True),
    "v2, once it counts": (8, 0, {"dbt_version": "2.0.0"}, {"rows": 5000}, False),
    "v2's empty table": (8, 5000, {"dbt_version": "2.0.0"}, {"rows": 0}, True),
    "v2 without a count": (8, 5000, {"dbt_version": "2.0.0"}, {"rows": None}, False),
    "v1 without a count": (8, 5000, {"dbt_version": "1.11.0"}, {"rows": None}, False),
    "a small increment": (15, 5000, INCREMENTAL, {"rows": 3}, True),
    "a large increment": (15, 5000, INCREMENTAL, {"rows": 50_000}, False),
    "a full refresh": (15, 5000, INCREMENTAL, {"rows": 3, "full_refresh": True}, False),
    "silenced": (8, 5000, tuned(False), {"rows": 3}, False),
    "volume silenced": (8, 5000, tuned({"volume": False}), {"rows": 3}, False),
    "tuned down": (8, 5000, tuned({"volume": {"min_change": 0.8}}), {"rows": 2000}, False),
    "tuned up": (8, 5000, tuned({"volume": {"min_change": 0.05}}), {"rows": 4500}, True),
    "a setting that cannot be read": (8, 5000, tuned({"volum": False}), {"rows": 3}, True),
}


@on_sqlite
@pytest.mark.parametrize("case", VOLUMES)
def test_like_is_compared_with_like(catalog, case):
    days, rows, shared, last, is_unusual = VOLUMES[case]
    take(catalog, *history(days, rows={"orders": rows}, **shared))
    take(catalog, run(**shared | last | {"rows": {"orders": last["rows"]}}))
    assert ("volume" in reasons(catalog, "orders")) is is_unusual


@pytest.mark.parametrize(
    "setting, meant, warning",
    [
        ("Off ", Tuning(False, False, False, False, False), None),
        ({"Volume": "no", "schema": 0, "duration": None}, Tuning(volume=False, schema=False), None),
        ({"volume": {"min-change": "60 %", "sigmas": "4"}}, Tuning(volume=VolumeTuning(0.6, 4)), None),
        ({"volume": False, "duratoin": False}, Tuning(volume=False), ".duratoin is ignored. The keys are volume,"),
        ({"volume": {"min_change": 60, "sigmas": 5}}, Tuning(volume=VolumeTuning(sigmas=5)), "such as 0.6 or 60%"),
        ({"duration": {"min_seconds": "5 min"}}, Tuning(duration=DurationTuning()), "'5 min' is not a number"),
        ({"duration": {"sigmas": "nan"}}, Tuning(duration=DurationTuning()), "'nan' is not a number"),
        ({"volume": 0.6}, Tuning(), ".volume is ignored, since 0.6 is neither true nor false"),
        (["volume"], Tuning(), "is neither true nor false"),
    ],
)
def test_a_sloppy_setting_counts_as_far_as_it_is_clear(setting, meant, warning, monkeypatch):
    said = []
    monkeypatch.setattr(log, "warning", lambda _, text: said.append(text))
    nodes = [replace(each, meta={"anomalies": setting}) for each in (source("orders"), model("a"), model("b"))]
    assert {tuning_of(each) for each in nodes} == {meant}
    for _ in range(2):
        warn_of_unread_settings(nodes)
    assert [warning in each and each.startswith("source.") for each in said] == ([True] if warning else [])


@on_sqlite
def test_a_new_level_becomes_normal_after_a_week(catalog):
    take(catalog, *history(8, until=8), *history(7, rows={"orders": 100}))
    assert "volume" in reasons(catalog, "orders")
    take(catalog, run(-0.01, rows={"orders": 100}))
    assert reasons(catalog, "orders") == {}


@pytest.mark.parametrize("shape", SHAPES)
def test_seeded_tables_are_judged_better_than_by_three_sigma(shape):
    found = score(shape, tables=20, seed=2, per_day=1)
    caught, false_alarms = (0.75, 3) if shape == "noisy" else (0.95, 1)
    assert found["ours falls"] >= max(caught * found["falls"], found["sigma falls"]) > 20
    assert found["ours normal"] < false_alarms * found["normal"] / 500


@on_sqlite
@pytest.mark.parametrize("usual, last, is_slow", [(60, 300, True), (60, 90, False), (2, 20, False)])
def test_a_slow_build_cautions_only_its_model(catalog, usual, last, is_slow):
    take(catalog, *history(8, seconds={"orders": usual}), run(seconds={"orders": last}))
    words = "its build took 5 min, where about 1 min was expected"
    assert reasons(catalog, "orders") == ({"duration": words} if is_slow else {})
    assert reasons(catalog, "board") == {}


def described(days_ago, rows=None, **types):
    raw = source("orders", checked=False)
    nodes = [
        raw,
        model("paid", raw, sql="select amount from db.raw.orders"),
        model("ids", raw, sql="select id from db.raw.orders"),
    ]
    columns = tuple(m.Column(name, data_type) for name, data_type in types.items())
    facts = m.TableFacts(raw.relation, columns, now() - timedelta(days=days_ago), rows=rows)
    return run(days_ago, nodes, tables={raw.unique_id: facts}, adapter="bigquery")


def test_a_changed_column_names_its_readers_and_stays_in_the_history(catalog):
    take(catalog, described(3, id="INT", amount="INT"))
    assert "schema" not in reasons(catalog, "raw.orders")
    take(catalog, described(2.2, id="INT", amount="TEXT", note="TEXT"))
    changes = "its columns changed: amount changed from int to text, note was added"
    assert reasons(catalog, "raw.orders")["schema"] == changes
    assert [each.reason for each in overview(catalog.view()).unusual] == [f"{changes}; amount is read by paid"]
    take(catalog, described(1, id="INT", amount="INT"))
    assert "schema" not in reasons(catalog, "raw.orders")
    take(catalog, described(0, amount="INT"))
    assert [each.reason for each in overview(catalog.view()).unusual] == [
        "its columns changed: id was dropped; id is read by ids"
    ]
    assert [each.change.change for each in column_history(catalog.view(), "source.p.raw.orders")] == [
        "dropped", "retyped", "dropped", "retyped", "added"
    ]  # fmt: skip


@on_sqlite
def test_a_change_of_columns_is_news_for_a_week(catalog):
    take(catalog, described(9, id="INT", amount="INT"), described(8, id="INT"))
    assert overview(catalog.view()).unusual == []


@on_sqlite
def test_a_source_is_judged_by_the_rows_in_catalog_json(catalog):
    take(catalog, *(described(day, 5000 if day else 3, id="INT") for day in range(8, -1, -1)))
    assert reasons(catalog, "raw.orders")["volume"] == "it has 3 rows, where about 5,000 were expected"


def test_a_dead_scheduler_cautions_what_it_built(catalog):
    take(catalog, *history(8, until=4))
    assert "the job build runs about every 24 h, and has not run since" in reasons(catalog, "orders")["silence"]
    assert "upstream_silence" in reasons(catalog, "board")
    take(catalog, run())
    assert reasons(catalog, "orders") == {}


# The days ago on which it ran, how, and whether it is overdue.
SCHEDULES = {
    "on time": (range(1, 9), {}, False),
    "too few runs": (range(4, 8), {}, False),
    "by hand": ((4, 4.1, 5.7, 9, 9.02, 9.5, 13.3, 20.6), {}, False),
    "its two days off": ([each + 0.5 for each in range(2, 30) if each % 7 > 1], {}, False),
    "past its two days off": ([each + 1.5 for each in range(2, 30) if each % 7 > 1], {}, True),
    "weekly": (range(6, 50, 7), {}, False),
    "hourly": ([0.1 + each / 24 for each in range(14)], {}, True),
    "silenced": (range(4, 12), {"nodes": [model("orders", meta={"anomalies": {"silence": False}})]}, False),
}


@on_sqlite
@pytest.mark.parametrize("case", SCHEDULES)
def test_a_job_is_overdue_by_its_own_rhythm(catalog, case):
    days, more, is_overdue = SCHEDULES[case]
    take(catalog, *(run(each, **more) for each in sorted(days, reverse=True)))
    assert bool(catalog.view().noticed.overdue) is is_overdue


@on_sqlite
def test_a_job_whose_selection_changed_is_not_overdue(catalog):
    renamed = run(0.1)
    take(catalog, *history(8, until=4), replace(renamed, invocation=replace(renamed.invocation, selection=("+board",))))
    assert catalog.view().noticed.overdue == []
