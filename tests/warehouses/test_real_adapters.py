"""One project under each real adapter. The engine judges tables, columns and counts, and Trino the lineage."""

import json
import shutil

import pytest

from tests.support.events import (
    assert_whole_and_in_order,
    assertions,
    column_sources,
    end_of,
    lineage_of,
    names,
    statistics,
)
from tests.support.portable_project import FILES, LATER_ORDERS, ORDERS, SNAPSHOT

pytestmark = pytest.mark.slow

SEEDS = {"customers", "orders"}
# Those whose builds give a count. The emulator of Snowflake counts only what is added to a table that exists.
COUNTED = {
    "snowflake": (SEEDS, SEEDS | {"order_facts"}),
    "trino": (SEEDS | {"order_facts", "totals", "report", "history"}, SEEDS | {"order_facts", "totals", "report"}),
    "spark": (SEEDS, SEEDS),
    "bigquery": (SEEDS | {"order_facts", "totals", "report", "history"}, SEEDS | {"order_facts", "totals", "report"}),
}
NAMESPACES = {
    "snowflake": "snowflake://acme-test",
    "trino": "trino://{host}:{port}",
    "spark": "spark://{host}:{port}",
    "bigquery": "bigquery",
}


def built_tables(events):
    """By its lower-case name, the event that completed each table."""
    ended = (event for event in events if event["eventType"] == "COMPLETE" and event["outputs"])
    return {event["outputs"][0]["name"].rpartition(".")[2].lower(): event for event in ended}


def fields(event):
    return event["outputs"][0]["facets"]["schema"]["fields"]


def check_tables(engine, events, counted, rows_before):
    """Gives each table's rows."""
    built = built_tables(events)
    answers = engine.ask(*(f"select * from {event['outputs'][0]['name']}" for event in built.values()))
    rows = {}
    for (name, event), answer in zip(built.items(), answers, strict=True):
        assert event["outputs"][0]["namespace"] == NAMESPACES[engine.adapter].format_map(engine.target)
        assert [field["name"] for field in fields(event)] == answer.get("columns"), answer
        assert "extractionError" not in event["run"]["facets"]
        rows[name] = len(answer["rows"])
        written = rows[name] - (rows_before.get(name, 0) if name == "order_facts" else 0)
        assert statistics(event) == ({"rowCount": written} if name in counted else None), name
    return rows


def check_lineage_with_trino(engine, events):
    reported = {each["metadata"]["queryId"]: each["ioMetadata"].get("output") for each in engine.completed}
    for name, event in built_tables(events).items():
        if name not in SEEDS:
            theirs = {
                column["columnName"].lower(): sorted(
                    "{catalog}.{schema}.{table}.{columnName}".format_map(each) for each in column["sourceColumns"]
                )
                for column in reported[event["run"]["facets"]["externalQuery"]["externalQueryId"]]["columns"]
            }
            ours = column_sources(event)
            assert {column: ours.get(column, []) for column in theirs} == theirs, name


def check_replay(space, live):
    """With the wrapper's record, and then from dbt's artifacts alone on a machine that remembers nothing."""
    assert lineage_of(space.run("send-events").events) == lineage_of(live)
    plain = shutil.copytree(space.target, space.project / "plain", ignore=shutil.ignore_patterns("dbt-ol*"))
    replayed = space.run("send-events", "--target-path", plain, OPENLINEAGE_DBT_HOME=space.root / "elsewhere").events
    outputs = [{name: event["outputs"] for name, event in built_tables(each).items()} for each in (live, replayed)]
    assert outputs[0] == outputs[1]


def check_catalog_and_govern(space):
    listed = {each["name"]: each for each in space.run("catalog", "ls", "--format", "json").json}
    assert "build_failed" in listed["bad_cast"]["reason_ids"]
    assert listed["report"]["health"] == listed["board"]["health"] == "degraded"
    traced = space.run("catalog", "trace", "report.TotalPaid").stdout.lower()
    assert all(step in traced for step in ("totals.totalpaid", "order_facts.cents", "orders.amount"))
    assert "model.tiny.report.email -> exposure.tiny.board" in space.run("govern", "pii").stdout.lower()

    production = shutil.copytree(space.target, space.root / "production")
    space.write({"models/stg_orders.sql": FILES["models/stg_orders.sql"].replace("amount", "amount as total")})
    assert space.run("compile").code == 0
    diff = space.run("govern", "diff", production, ".", "--format", "json")
    breaks = {row["unique_id"] for row in diff.json["impact"] if row["verdict"] == "breaks"}
    assert diff.code == 1 and "model.tiny.order_facts" in breaks
    assert "order_facts" in space.run("run", "-s", "stg_orders+").stdout.partition("Completed with 1 error")[2]


@pytest.mark.parametrize("adapter", NAMESPACES)
def test_events_agree_with_the_engine(engines, adapter, tmp_path):
    engine = engines(adapter)
    # Spark has snapshots only on Delta, Hudi or Iceberg, and two of the other engines cannot update one.
    space = engine.workspace(tmp_path, FILES | (SNAPSHOT if adapter != "spark" else {}), "portable")
    first = space.run("build")
    assert first.code == 1 and "dbt-ol: warning" not in first.stderr, first.stdout
    assert_whole_and_in_order(first.events)
    tables = SEEDS | {"stg_orders", "order_facts", "totals", "report"}
    assert built_tables(first.events).keys() == tables | ({"history"} if adapter != "spark" else set())
    rows = check_tables(engine, first.events, COUNTED[adapter][0], {})
    assert names(end_of(first.events, "order_facts")["inputs"]) == names(end_of(first.events, "stg_orders")["outputs"])
    results = {
        each["assertion"]: (each["success"], each["column"].lower()) for each in assertions(first.events).values()
    }
    assert results == {"not_null": (True, "id"), "unique": (False, "country")}
    assert "int" in end_of(first.events, "bad_cast")["run"]["facets"]["errorMessage"]["message"].lower()
    assert "@example.com" not in json.dumps(first.events) + space.all_we_wrote()
    if adapter == "trino":
        check_lineage_with_trino(engine, first.events)
    check_replay(space, first.events)

    space.write({"seeds/orders.csv": ORDERS + LATER_ORDERS})
    second = space.run("build", "--exclude", "bad_cast", "resource_type:snapshot")
    assert check_tables(engine, second.events, COUNTED[adapter][1], rows)["order_facts"] == 5

    # The emulator of BigQuery lacks the views that a catalog is made from.
    has_catalog = adapter != "bigquery"
    assert space.run("docs", "generate").code == (0 if has_catalog else 1)
    alone = space.run("run", "-s", "report", "--target-path", "fresh")
    check_tables(engine, alone.events, COUNTED[adapter][1], rows)
    report = end_of(alone.events, "report")
    assert column_sources(report) == column_sources(end_of(first.events, "report"))
    assert {field["type"] != "unknown" for field in fields(report)} == {has_catalog}
    check_catalog_and_govern(space)
