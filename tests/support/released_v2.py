"""Stands in for `dbt freshness`, which only the releases of dbt Core v2 that we cannot install have.

The alpha parses the project. The files and the telemetry then follow dbt's page on freshness.json, and its crate
dbt-freshness. usage: released_v2.py DBT STATUSES, where STATUSES is JSON such as {"model.tiny.a": "Pass"}. A status
of null is a query that fails.
"""

import json
import os
import subprocess
import sys
import time
from datetime import datetime, timezone
from pathlib import Path

OUTCOMES = {"Warn": "SOURCE_FRESHNESS_OUTCOME_OUTCOME_WARNED", "Error": "SOURCE_FRESHNESS_OUTCOME_OUTCOME_FAILED"}


def telemetry(statuses):
    """Each record's type, event type, attributes and other fields."""
    about = {"in_selection": True, "last_phase": "EXECUTION_PHASE_FRESHNESS_ANALYSIS"}
    for unique_id in statuses:
        yield "SpanStart", "NodeProcessed", about | {"unique_id": unique_id}, {}
    for unique_id, status in statuses.items():
        ended = {"unique_id": unique_id, "node_outcome": f"NODE_OUTCOME_{'SUCCESS' if status else 'ERROR'}"}
        if status in OUTCOMES:
            ended["node_freshness_outcome"] = {"node_freshness_outcome": OUTCOMES[status]}
        if status in ("Error", None):
            code, body = ("StaleSource", f"Stale {unique_id}") if status else ("DbDriverFailed", "Table is missing")
            yield "LogRecord", "LogMessage", {"code_name": code}, {"severity_text": "ERROR", "body": body}
        yield "SpanEnd", "NodeProcessed", about | ended, {}


def write_artifacts(statuses):
    now = datetime.now(timezone.utc).isoformat()
    invocation_id = json.loads(Path("target/manifest.json").read_bytes())["metadata"]["invocation_id"]
    check = {"max_loaded_at": "2026-09-18T12:00:00Z", "snapshotted_at": now, "max_loaded_at_time_ago_in_s": 43200.0}
    results = [check | {"unique_id": each, "status": status} for each, status in statuses.items() if status]
    files = {"freshness": ("v0", [each | {"resource_type": each["unique_id"].split(".")[0]} for each in results])}
    if any(each.startswith("source.") for each in statuses):
        files["sources"] = "v3", [each for each in results if each["unique_id"].startswith("source.")]
    for name, (version, rows) in files.items():
        metadata = {
            "dbt_schema_version": f"https://schemas.getdbt.com/dbt/{name}/{version}.json",
            "dbt_version": "2.0.9",
            "generated_at": datetime.now(timezone.utc).isoformat(),
            "invocation_id": invocation_id,
            "env": {},
        }
        Path(f"target/{name}.json").write_text(json.dumps({"metadata": metadata, "results": rows, "elapsed_time": 0.0}))


def main(dbt, statuses):
    subprocess.run([dbt, "parse"], check=True)
    write_artifacts(statuses)
    if path := os.environ.get("DBT_OTEL_FILE_NAME"):
        trace_id = json.loads(Path(path).read_text().splitlines()[-1])["trace_id"]
        with open(path, "a") as file:
            for record_type, event_type, attributes, more in telemetry(statuses):
                times = dict.fromkeys(("start_time_unix_nano", "end_time_unix_nano"), str(time.time_ns()))
                heading = {"record_type": record_type, "event_type": event_type, "trace_id": trace_id}
                print(json.dumps(heading | times | more | {"attributes": attributes}), file=file)
    return any(status in ("Error", None) for status in statuses.values())


if __name__ == "__main__":
    sys.exit(int(main(sys.argv[1], json.loads(sys.argv[2]))))
