"""What users have stored must open in every later release. These files are format 1: never change them."""

import json

from dbtol.dbt.artifacts.measurements import read_measurements
from dbtol.model import Outcome
from dbtol.runfolders import read_run
from tests.support.backend import Backend

RUN, NODE = "01a2dc01-b33a-78af-818f-84a387e6d25d", "01a2dc01-b33a-78af-818f-000000000001"
RECORD = {
    "run_id": RUN,
    "command": "build",
    "started_at": "2027-01-03T14:00:00Z",
    "project_name": "shop",
    "target_name": "prod",
    "location": {"adapter": "duckdb", "namespace": "duckdb://shop.duckdb", "attached": {}},
    "job": {"namespace": "dbt", "name": "nightly", "node_names": "relation"},
    "secret_use": {"variables": [], "variables_in_names": [], "nodes": []},
    "ended_at": "2027-01-03T14:00:02Z",
    "outcome": "error",
    "error": "Compilation Error",
}


def test_a_run_record(workspace):
    workspace.write({"dbt-ol.json": {"format": 1, "invocation": RECORD}})
    invocation = read_run(workspace.project).invocation
    assert (invocation.run_id, invocation.job.name, invocation.outcome) == (RUN, "nightly", Outcome.ERROR)


def test_a_run_record_of_a_reused_manifest(workspace):
    record = RECORD | {"pre_parse": "reused", "parse_digest": "9f" * 32}
    workspace.write({"dbt-ol.json": {"format": 1, "invocation": record}})
    assert read_run(workspace.project).invocation.pre_parse == "reused"


def test_measurements(workspace):
    column = {"name": "id", "data_type": "INTEGER", "nulls": 1, "distinct": 2, "sum": 3.0, "newest": None}
    relation = {"database": "db", "schema": "raw", "identifier": "orders", "rendered": "db.raw.orders"}
    table = {"relation": relation, "at": "2027-01-03T14:00:00Z", "columns": [column], "rows": 3, "rows_read": 3}
    workspace.write({"measurements.json": {"format": 1, "tables": {"source.shop.raw.orders": table}}})
    (found,) = read_measurements(workspace.project / "measurements.json").values()
    assert (found.relation.dotted, found.rows, found.mean(found.columns[0])) == ("db.raw.orders", 3, 1.5)


def test_an_outbox_left_by_a_killed_wrapper(workspace):
    def line(run, lane, kind):
        return f"{run} {lane} {kind} {json.dumps({'eventType': kind, 'run': {'runId': run}})}\n"

    about = {
        "format": 1,
        "destination": "http://127.0.0.1:9/api/v1/lineage",
        "destination_key": "47170823e03b7e69",
        "job": "nightly",
    }
    folder = "outbox/20270103T140000.000000Z-0a1b2c3d"
    events = line(RUN, "-", "START") + line(NODE, NODE, "START") + line(NODE, NODE, "COMPLETE")
    workspace.write({f"{folder}/about.json": about, f"{folder}/events": events, f"{folder}/done": "#0\n"})
    with Backend() as proxy:  # The address is a part of the key, so it has to be a fixed one.
        variables = {
            "OPENLINEAGE_URL": "http://127.0.0.1:9",
            "http_proxy": proxy.url,
            "no_proxy": None,
            "NO_PROXY": None,
        }
        assert workspace.run("flush", OPENLINEAGE_DBT_HOME=workspace.project, **proxy.variables | variables).code == 0
    assert [(event["run"]["runId"], event["eventType"]) for event in proxy.events] == [
        (NODE, "START"),
        (NODE, "COMPLETE"),
        (RUN, "ABORT"),
    ]
