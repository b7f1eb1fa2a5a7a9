"""Runs of adapters that tests cannot connect to, made by editing the artifacts of a run on DuckDB."""

import json

import pytest

from dbtol.dbt.artifacts.catalog_json import read_tables
from tests.support.events import end_of, statistics

MODEL = "model.shop.stg_orders"


@pytest.fixture
def run_on(shop_after, tmp_path):
    """`run_on(adapter)`: a workspace with the artifacts of plain dbt, and no local profile."""

    def on(adapter):
        shop = shop_after("build", dbt="v1")[0].copy_to(tmp_path)
        (shop.target / "dbt-ol.json").unlink()
        (shop.project / "profiles.yml").unlink()
        manifest = json.loads((shop.target / "manifest.json").read_bytes())
        manifest["metadata"]["adapter_type"] = adapter
        return shop.write({"target/manifest.json": manifest})

    return on


def test_a_run_on_bigquery_needs_no_profile(run_on):
    shop = run_on("bigquery")
    done = shop.run("send-events", "--from", shop.target, cwd=shop.root)
    assert done.code == 0, done.stderr
    assert {each["namespace"] for event in done.events for each in event["outputs"]} == {"bigquery"}


def response(rows=None, **more):
    return {"_message": "OK", "rows_affected": rows, **more}


VIEW, TABLE, INCREMENTAL, SEED = "stg_orders", "dim_customers", "fct_orders", "countries"
# By adapter and version of dbt: a node, the adapter's response, and the rows and size that are true of the build.
BUILDS = {
    ("snowflake", "1.11.0"): [
        (VIEW, response(1, code="SUCCESS"), None),
        (TABLE, response(1, code="SUCCESS"), None),
        (INCREMENTAL, response(1, code="SUCCESS", rows_inserted=1), {"rowCount": 1}),
        (SEED, response(1, code="INSERT"), {"rowCount": 1}),
    ],
    ("bigquery", "1.11.0"): [
        (VIEW, response(bytes_processed=0), None),
        (TABLE, response(12, bytes_processed=512), {"rowCount": 12, "size": 512}),
        (INCREMENTAL, response(bytes_processed=0, code="DROP_TABLE"), None),
    ],
    ("databricks", "1.11.0"): [(TABLE, response(), None), (SEED, response(3, code="INSERT"), {"rowCount": 3})],
    ("fabric", "1.11.0"): [(TABLE, response(5), None)],
    ("postgres", "1.11.0"): [(VIEW, response(-1), None), (TABLE, response(0), {"rowCount": 0})],
    ("postgres", "2.0.0-alpha.4"): [(TABLE, response(7), None), (SEED, response(7), None)],
    ("snowflake", "2.0.9"): [(TABLE, response(0), None), (INCREMENTAL, response(7), {"rowCount": 7})],
}


@pytest.mark.parametrize(("adapter", "version"), BUILDS)
def test_statistics_are_of_this_build_alone(run_on, adapter, version):
    shop, builds = run_on(adapter), BUILDS[adapter, version]
    results = json.loads((shop.target / "run_results.json").read_bytes())
    results["metadata"]["dbt_version"] = version
    by_name = {each["unique_id"].split(".")[2]: each for each in results["results"]}
    for name, given, _ in builds:
        by_name[name]["adapter_response"] = given
    whole_table = {
        "metadata": {"database": "shop", "schema": "main", "name": VIEW},
        "stats": {key: {"value": 99} for key in ("num_rows", "num_bytes", "row_count", "bytes")},
    }
    catalog = {"metadata": results["metadata"], "nodes": {MODEL: whole_table}}
    shop.write({"target/run_results.json": results, "target/catalog.json": catalog})
    done = shop.run("send-events", "--from", shop.target, cwd=shop.root, OPENLINEAGE_DBT_DATASET_NAMESPACE="db://x")
    for name, _, expected in builds:
        assert statistics(end_of(done.events, name)) == expected, name


# The statistics that each adapter's catalog macro gives for 12 rows in 3 MB. No other adapter's gives a count.
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        pytest.param({"num_rows": 12.0, "num_bytes": 3e6}, (12, 3_000_000), id="bigquery"),
        pytest.param({"row_count": 12.0}, (12, None), id="fabric"),
        pytest.param({"rows": 12.0, "size": 3e6, "max_varchar": 256.0}, (12, 3_000_000), id="redshift"),
        pytest.param({"row_count": 12.0, "bytes": 3e6, "last_modified": "2026-01-01"}, (12, 3_000_000), id="snowflake"),
        pytest.param({"rows": 12.0, "bytes": 3e6}, (12, 3_000_000), id="spark"),
    ],
)
def test_a_tables_rows_and_bytes_are_read_from_catalog_json(shop_after, tmp_path, given, expected):
    table = {"metadata": {"name": VIEW}, "stats": {key: {"value": value} for key, value in given.items()}}
    metadata = json.loads((shop_after("build", dbt="v1")[0].target / "run_results.json").read_bytes())["metadata"]
    (tmp_path / "catalog.json").write_text(json.dumps({"metadata": metadata, "nodes": {MODEL: table}}))
    facts = read_tables(tmp_path / "catalog.json")[MODEL]
    assert (facts.rows, facts.size_bytes) == expected
