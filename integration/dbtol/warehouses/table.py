"""One row an adapter."""

from collections.abc import Mapping

from dbtol.warehouses import billing, comparing, dialects, scans
from dbtol.warehouses import namespaces as ns
from dbtol.warehouses.row_counts import RowCounts
from dbtol.warehouses.warehouse import Warehouse

_IN_RESULTS = RowCounts(in_results=True)
_PRESTO = Warehouse(dialects.PRESTO, ns.server("presto", 8080), ns.as_typed("presto"), scans=scans.APPROXIMATE)

WAREHOUSES: Mapping[str, Warehouse] = {
    "athena": Warehouse(
        dialects.ATHENA,
        ns.athena,
        glue_namespace=ns.athena_glue_catalog,
        default_catalog="AwsDataCatalog",
        replaces_seeds=True,
        counts=_IN_RESULTS,
        scans=scans.APPROXIMATE,
        comparing=comparing.ATHENA,
    ),
    "bigquery": Warehouse(
        dialects.BIGQUERY,
        lambda _: "bigquery",
        query_id_forms=("{project_id}:{location}.{job_id}", "{job_id}"),
        constant_namespace="bigquery",
        layout_config=("partition_by", "cluster_by"),
        replaces_seeds=True,
        counts=RowCounts(in_results=True, in_catalog=True),
        billing=billing.BIGQUERY,
        scans=scans.APPROXIMATE,
        comparing=comparing.BIGQUERY,
    ),
    "clickhouse": Warehouse(
        dialects.CLICKHOUSE,
        ns.clickhouse,
        ns.as_typed("clickhouse"),
        keeps_query=(),
        comparing=comparing.CLICKHOUSE,
    ),
    "databricks": Warehouse(
        dialects.DATABRICKS,
        lambda target: f"databricks://{ns.bare_host(ns.required(target, 'host'))}",
        ns.as_typed("databricks", port=False),
        keeps_query=(),
        has_schema_evolution=True,
        layout_config=("partition_by", "clustered_by", "liquid_clustered_by", "zorder"),
        replaces_seeds=True,
        billing=billing.DATABRICKS,
        scans=scans.DATABRICKS,
        comparing=comparing.DATABRICKS,
    ),
    "dremio": Warehouse(
        dialects.DREMIO, ns.dremio, ns.as_typed("dremio", "software_host"), placeholder_schema="no_schema"
    ),
    "duckdb": Warehouse(
        dialects.DUCKDB,
        ns.duckdb,
        attached=ns.duckdb_attached,
        scans=scans.DUCKDB,
        layout_config=("indexes",),
        counts=_IN_RESULTS,
    ),
    "fabric": Warehouse(
        dialects.FABRIC,
        ns.fabric,
        lambda target: ns.as_typed("fabric-warehouse", "server", port="port" in target)(target),
        # A model is a batch of statements, and its `rows_affected` may be that of any of them.
        counts=RowCounts(in_catalog=True),
        comparing=comparing.TSQL,
    ),
    "glue": Warehouse(dialects.SPARK, ns.glue, glue_names=True),
    "postgres": Warehouse(
        dialects.POSTGRES,
        ns.server("postgres", 5432),
        ns.as_typed("postgres"),
        layout_config=("indexes",),
        creation_codes=("SELECT",),
        drops_dependent_views=True,
        counts=_IN_RESULTS,
        scans=scans.POSTGRES,
        comparing=comparing.POSTGRES,
    ),
    "presto": _PRESTO,
    "redshift": Warehouse(
        dialects.REDSHIFT,
        ns.redshift,
        ns.as_typed("redshift"),
        layout_config=("sort", "dist"),
        drops_dependent_views=True,
        # Its catalog counts deleted rows until a vacuum, which would look like a fall.
        counts=_IN_RESULTS,
        billing=billing.REDSHIFT,
        comparing=comparing.REDSHIFT,
    ),
    "snowflake": Warehouse(
        dialects.SNOWFLAKE,
        ns.snowflake,
        ns.snowflake_upstream,
        folds_up=True,
        layout_config=("cluster_by",),
        keeps_query=("dynamic_table",),
        # CREATE TABLE AS gives the status row if the table is empty, or the connector is older than 4.2.
        counts=RowCounts(in_results=True, in_catalog=True, has_status_row=True),
        billing=billing.SNOWFLAKE,
        scans=scans.SNOWFLAKE,
        comparing=comparing.SNOWFLAKE,
    ),
    "spark": Warehouse(
        dialects.SPARK,
        ns.spark,
        lambda target: f"spark://{target['host']}:{target.get('port') or ns.spark_port(target)}",
        layout_config=("partition_by", "clustered_by"),
        replaces_seeds=True,
        scans=scans.SPARK,
        comparing=comparing.SPARK,
    ),
    "sqlserver": Warehouse(
        dialects.TSQL,
        ns.server("mssql", 1433, "host", "server"),
        ns.as_typed("mssql", "server"),
        comparing=comparing.TSQL,
    ),
    "trino": Warehouse(
        dialects.TRINO,
        ns.server("trino", 8080),
        ns.as_typed("trino"),
        replaces_seeds=True,
        counts=_IN_RESULTS,
        scans=scans.APPROXIMATE,
        comparing=comparing.TRINO,
    ),
    "watsonx_presto": _PRESTO,
    # Of the rest, we know only the SQL.
    "doris": Warehouse(dialects.DORIS),
    "exasol": Warehouse(dialects.EXASOL),
    "materialize": Warehouse(dialects.MATERIALIZE),
    "oracle": Warehouse(dialects.ORACLE),
    "risingwave": Warehouse(dialects.RISINGWAVE),
    "singlestore": Warehouse(dialects.SINGLESTORE),
    "sqlite": Warehouse(dialects.SQLITE),
    "starrocks": Warehouse(dialects.STARROCKS),
    "synapse": Warehouse(dialects.TSQL),
    "teradata": Warehouse(dialects.TERADATA),
    **dict.fromkeys(("hive", "impala"), Warehouse(dialects.HIVE)),
    **dict.fromkeys(("mysql", "mysql5", "mariadb", "tidb"), Warehouse(dialects.MYSQL)),
    **dict.fromkeys(("fabricspark", "iomete", "watsonx_spark"), Warehouse(dialects.SPARK)),
    **dict.fromkeys(
        ("alloydb", "greenplum", "timescaledb", "yellowbrick"), Warehouse(dialects.POSTGRES, drops_dependent_views=True)
    ),
}
UNITS: Mapping[str, billing.Unit] = {unit.name: unit for each in WAREHOUSES.values() for unit in each.billing.units}
_GENERIC = Warehouse(dialects.GENERIC)


def warehouse_for(adapter: str | None) -> Warehouse:
    return WAREHOUSES.get(adapter or "", _GENERIC)
