"""naming.json is model-labelled."""

import json
from pathlib import Path

import pytest

from dbtol.model import Relation, Usage
from dbtol.warehouses import dataset_name, dataset_namespace, locate, warehouse_for

CASES = json.loads(Path(__file__).with_name("naming.json").read_bytes())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_dataset_names(case):
    location = locate(case["profile"])
    relation = Relation(**{key: part or "" for key, part in case["relation"].items()})
    assert dataset_namespace(location, relation) == case["namespace"]
    assert dataset_name(location, relation) == case["dataset"]


@pytest.mark.parametrize(
    ("target", "namespace"),
    [
        ({"type": "postgres", "host": "DB.Example.com", "port": "5433"}, "postgres://db.example.com:5433"),
        ({"type": "trino", "host": "https://me:pw@t.example.com/?x=1", "port": 443}, "trino://t.example.com:443"),
        ({"type": "sqlserver", "server": "s.example.com,1444"}, "mssql://s.example.com:1444"),
        ({"type": "sqlserver", "server": "tcp:s.example.com,1433"}, "mssql://s.example.com:1433"),
        ({"type": "postgres", "host": "/var/run/postgresql"}, "postgres://localhost:5432"),
        ({"type": "postgres", "host": "::1"}, "postgres://[::1]:5432"),
        ({"type": "clickhouse", "secure": "True"}, "clickhouse://localhost:8443"),
        (
            {"type": "duckdb", "path": "ducklake:postgres:dbname=x password='a b'"},
            "duckdb://ducklake:postgres:dbname=x",
        ),
        ({"type": "duckdb", "path": "ducklake:postgresql://u:pw@h/db"}, "duckdb://ducklake:postgresql://h/db"),
        ({"type": "snowflake", "account": "MyOrg_MyAcct"}, "snowflake://myorg_myacct"),
        (
            {"type": "fabric", "server": "A1.z8b.datawarehouse.fabric.microsoft.com,1433"},
            "fabric-warehouse://a1.datawarehouse.fabric.microsoft.com",
        ),
        (
            {"type": "fabric", "server": "a1.z8b.example.com", "port": 1444},
            "fabric-warehouse://a1.z8b.example.com:1444",
        ),
        ({"type": "oracle", "host": "o.example.com", "port": 1521}, "oracle://o.example.com:1521"),
    ],
)
def test_namespaces(target, namespace):
    assert locate(target).namespace == namespace


@pytest.mark.parametrize(
    ("account", "namespace"), [("org_acct", "org_acct.us-west-1.aws"), ("org-acct.privatelink", "org-acct")]
)
def test_upstream_names_keep_the_snowflake_accounts_of_openlineage_dbt(account, namespace):
    location = locate({"type": "snowflake", "account": account}, upstream_names=True)
    assert location.namespace == f"snowflake://{namespace}"


def test_snowflake_keeps_the_case_of_quoted_parts():
    location = locate({"type": "snowflake", "account": "a-b"})
    assert dataset_name(location, Relation("db", "raw", "Orders", 'db.raw."Orders"')) == "DB.RAW.Orders"


@pytest.mark.parametrize(
    ("adapter", "response", "usage"),
    [
        ("postgres", {"_message": "CREATE VIEW", "rows_affected": -1}, Usage()),
        ("postgres", {"_message": "SELECT 3", "rows_affected": 3.0}, Usage(rows=3)),
        ("snowflake", {"rows_affected": 2, "rows_inserted": 2, "rows_updated": 5}, Usage(rows=7)),
        ("databricks", {"_message": "OK", "query_id": "N/A", "job_id": "7"}, Usage()),
        ("athena", {"_message": "OK", "data_scanned_in_bytes": 9}, Usage(bytes_read=9)),
        (
            "bigquery",
            {"bytes_processed": 5, "bytes_billed": 10, "job_id": "j", "project_id": "p", "location": "EU"},
            Usage(bytes_read=5, bytes_billed=10, query_id="p:EU.j"),
        ),
    ],
)
def test_adapter_responses(adapter, response, usage):
    assert warehouse_for(adapter).usage(response) == usage
