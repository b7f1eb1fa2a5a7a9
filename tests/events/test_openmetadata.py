"""Every event goes through OpenMetadata's own event model and its connector's parser."""

import json
from pathlib import Path

import pytest

from scripts.environments import bin_folder

pytestmark = pytest.mark.slow

BUILDS = [("build",), ("build", "--vars", "{break_model: true}"), ("build", "--vars", "{break_test: true}")]


def edges(event):
    return sorted(
        [f"{source['name']}.{source['field']}", f"{output['name']}.{column}"]
        for output in event["outputs"]
        for column, lineage in output["facets"].get("columnLineage", {}).get("fields", {}).items()
        for source in lineage["inputFields"]
    )


def test_openmetadata_takes_every_event_with_its_tables_and_column_edges(shop_after, workspace):
    events = [event for dbt in ("v1", "v2") for words in BUILDS for event in shop_after(*words, dbt=dbt)[1].events]
    events += shop_after("build", "--ol-measure", dbt="v2")[1].events
    workspace.write({"sent.jsonl": "\n".join(map(json.dumps, events))})
    reader = Path(__file__).with_name("openmetadata_reader.py")
    done = workspace.run(reader, "sent.jsonl", program=bin_folder("openmetadata") / "python")
    assert done.code == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    for event, read in zip(events, found, strict=True):
        assert read["pipeline"] in ("dbt-dbt-run-shop", "dbt-dbt-run-shop.measure")
        assert read["tables"] == [dataset["name"] for dataset in event["inputs"] + event["outputs"]]
        assert read["edges"] == edges(event)
    assert ["shop.raw.payments.amount_cents", "shop.main.int_payments.paid"] in [e for r in found for e in r["edges"]]
