"""Builds the shop with dbt-ol, so that lineage runs from the DAG through each task and its dbt run to every node.

Needs Airflow 3 with the OpenLineage provider and its transport configured; dbt-ol uses that transport too.
"""

import os

from airflow.sdk import DAG

from dbtol.orchestrators.airflow import DbtOlOperator

PROJECT = os.environ.get("SHOP_PROJECT", "/opt/shop")
# The full path, because the `dbt-ol` in Airflow's own environment has no dbt beside it.
DBT_OL = os.environ.get("SHOP_DBT_OL", "/opt/dbt/bin/dbt-ol")
# A volume that outlives the worker and that every worker mounts. Events that wait for the backend are kept here.
VOLUME = os.environ.get("SHOP_VOLUME", "/var/lib/dbt-ol")


def dbt_ol(task_id: str, arguments: str, **more: object) -> DbtOlOperator:
    command = f"exec {DBT_OL} {arguments}"
    return DbtOlOperator(
        task_id=task_id, bash_command=command, cwd=PROJECT, env={"OPENLINEAGE_DBT_HOME": VOLUME}, **more
    )


def build(task_id: str, selection: str) -> DbtOlOperator:
    # Tasks that run side by side would overwrite each other's artifacts in one target path.
    return dbt_ol(task_id, f"build --select {selection} --indirect-selection buildable --target-path target/{task_id}")


with DAG("shop", schedule=None, max_active_tasks=1):  # DuckDB takes one writer. On a server, raise the limit.
    orders = build("orders", "+fct_orders +stg_customers")
    reports = [build("revenue", "countries dim_customers+"), build("newsletter", "customers_history+")]
    # Fails while events remain, so that a backend's outage is seen and retried. As a teardown it runs after failed
    # builds too, without hiding their failure.
    flush = dbt_ol("flush", "flush", retries=3).as_teardown(on_failure_fail_dagrun=True)
    orders >> reports >> flush
