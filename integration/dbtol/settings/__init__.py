"""Every variable that dbt-ol reads, as one record. A command or an API call makes one, and passes it down."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from dbtol.settings.home import temporary_home, user_data_folder
from dbtol.settings.variables import Variable, boolean, level, names, number, one_of, path, text, web_address

_JobNames = Literal["relation", "unique_id"]
_JOB_NAMES: tuple[_JobNames, ...] = ("relation", "unique_id")


class Settings:
    def __init__(self, overrides: Mapping[str, str | None] | None = None) -> None:
        """The process's environment as it is now, with `overrides` on top. A value of None unsets a variable."""
        given = {**os.environ, **(overrides or {})}
        self.env: Mapping[str, str] = {name: str(value) for name, value in given.items() if value is not None}

    disabled = Variable("OPENLINEAGE_DISABLED", boolean, False)
    log_level = Variable[int | None]("OPENLINEAGE_DBT_LOGGING", level, None)
    home_folder = Variable[Path | None]("OPENLINEAGE_DBT_HOME", path, None)
    temp_dir = Variable[Path | None]("OPENLINEAGE_DBT_TEMP_DIR", path, None)
    system_temp_dir = Variable("TMPDIR", path, Path("/tmp"))

    dbt_executable = text("OPENLINEAGE_DBT_EXECUTABLE")
    skip_parse = Variable("OPENLINEAGE_DBT_SKIP_PARSE", boolean, False)
    parse_timeout = Variable("OPENLINEAGE_DBT_PARSE_TIMEOUT", number, 600.0)

    namespace = text("OPENLINEAGE_NAMESPACE")
    job_name = text("OPENLINEAGE_DBT_JOB_NAME")
    extended_job_name = Variable("OPENLINEAGE_DBT_USE_EXTENDED_JOB_NAME", boolean, False)
    job_names = Variable[_JobNames | None]("OPENLINEAGE_DBT_JOB_NAMES", one_of(*_JOB_NAMES), None)
    upstream_names = Variable("OPENLINEAGE_DBT_UPSTREAM_NAMES", boolean, False)
    lowercase_datasets = Variable("OPENLINEAGE_DBT_LOWERCASE_DATASETS", boolean, False)
    dataset_namespace = text("OPENLINEAGE_DBT_DATASET_NAMESPACE")
    context = text("OPENLINEAGE_CONTEXT")
    parent_id = text("OPENLINEAGE_PARENT_ID")
    root_parent_id = text("OPENLINEAGE_ROOT_PARENT_ID")
    task = text("OPENLINEAGE_DBT_TASK")
    try_number = text("OPENLINEAGE_DBT_TRY_NUMBER")

    catalog_json = text("OPENLINEAGE_DBT_CATALOG_JSON")
    sql_events = Variable("OPENLINEAGE_DBT_SQL_EVENTS", boolean, False)
    disabled_facets = Variable[frozenset[str]]("OPENLINEAGE_DBT_DISABLED_FACETS", names, frozenset())

    measure = Variable("OPENLINEAGE_DBT_MEASURE", boolean, False)
    query_timeout = Variable("OPENLINEAGE_DBT_QUERY_TIMEOUT", number, 300.0)
    query_max_gb = Variable("OPENLINEAGE_DBT_QUERY_MAX_GB", number, 10.0)

    archive = text("OPENLINEAGE_DBT_ARCHIVE")
    archive_days = Variable("OPENLINEAGE_DBT_ARCHIVE_DAYS", number, 90.0)
    archive_max_mb = Variable("OPENLINEAGE_DBT_ARCHIVE_MAX_MB", number, 5000.0)

    outbox_max_mb = Variable("OPENLINEAGE_DBT_OUTBOX_MAX_MB", number, 2000.0)
    stall_timeout = Variable[float | None]("OPENLINEAGE_DBT_STALL_TIMEOUT", number, None)
    drain_timeout = Variable("OPENLINEAGE_DBT_DRAIN_TIMEOUT", number, 60.0)
    connections = Variable("OPENLINEAGE_DBT_CONNECTIONS", number, 16.0)

    airflow_transport = text("AIRFLOW__OPENLINEAGE__TRANSPORT")
    airflow_config_path = Variable[Path | None]("AIRFLOW__OPENLINEAGE__CONFIG_PATH", path, None)
    airflow_namespace = text("AIRFLOW__OPENLINEAGE__NAMESPACE")
    airflow_disabled = Variable("AIRFLOW__OPENLINEAGE__DISABLED", boolean, False)
    airflow_dag_id = text("AIRFLOW_CTX_DAG_ID")
    airflow_task_id = text("AIRFLOW_CTX_TASK_ID")
    airflow_dag_run_id = text("AIRFLOW_CTX_DAG_RUN_ID")
    airflow_try_number = text("AIRFLOW_CTX_TRY_NUMBER")
    airflow_logical_date = text("AIRFLOW_CTX_LOGICAL_DATE")
    # Airflow 2's name for it.
    airflow_execution_date = text("AIRFLOW_CTX_EXECUTION_DATE")

    # Masking
    secret_names = Variable[frozenset[str]]("OPENLINEAGE_DBT_SECRET_NAMES", names, frozenset())
    digest_key = text("OPENLINEAGE_DBT_DIGEST_KEY")

    # The catalog
    catalog_url = text("OPENLINEAGE_DBT_CATALOG")
    catalog_address = Variable[str | None]("OPENLINEAGE_DBT_CATALOG_ADDRESS", web_address, None)
    catalog_key = text("OPENLINEAGE_DBT_CATALOG_KEY")
    catalog_full_runs = Variable("OPENLINEAGE_DBT_CATALOG_FULL_RUNS", number, 50.0)
    catalog_history_days = Variable("OPENLINEAGE_DBT_CATALOG_HISTORY_DAYS", number, 90.0)

    currency = Variable("OPENLINEAGE_DBT_CURRENCY", str, "USD")
    price_per_credit = Variable[float | None]("OPENLINEAGE_DBT_PRICE_PER_CREDIT", number, None)
    price_per_tib = Variable[float | None]("OPENLINEAGE_DBT_PRICE_PER_TIB", number, None)
    price_per_slot_hour = Variable[float | None]("OPENLINEAGE_DBT_PRICE_PER_SLOT_HOUR", number, None)
    price_per_dbu = Variable[float | None]("OPENLINEAGE_DBT_PRICE_PER_DBU", number, None)
    price_per_rpu_hour = Variable[float | None]("OPENLINEAGE_DBT_PRICE_PER_RPU_HOUR", number, None)
    price_per_node_hour = Variable[float | None]("OPENLINEAGE_DBT_PRICE_PER_NODE_HOUR", number, None)
    catalog_token = text("OPENLINEAGE_DBT_CATALOG_TOKEN")

    # Remote locations
    # Apart from the AWS_* variables, which dbt's own warehouse may need for another account.
    s3_access_key_id = text("OPENLINEAGE_DBT_S3_ACCESS_KEY_ID")
    s3_secret_access_key = text("OPENLINEAGE_DBT_S3_SECRET_ACCESS_KEY")
    s3_region = text("OPENLINEAGE_DBT_S3_REGION")
    s3_endpoint = text("OPENLINEAGE_DBT_S3_ENDPOINT")
    # botocore reads only AWS_DEFAULT_REGION.
    aws_region = text("AWS_REGION")

    azure_tenant_id = text("AZURE_TENANT_ID")
    azure_client_id = text("AZURE_CLIENT_ID")
    azure_client_secret = text("AZURE_CLIENT_SECRET")
    azure_authority_host = text("AZURE_AUTHORITY_HOST")
    onelake_endpoint = text("OPENLINEAGE_DBT_ONELAKE_ENDPOINT")

    cloud_token = text("OPENLINEAGE_DBT_CLOUD_TOKEN")
    cloud_api_url = text("OPENLINEAGE_DBT_CLOUD_API_URL")
    cloud_discovery_url = text("OPENLINEAGE_DBT_CLOUD_DISCOVERY_URL")
    cloud_runs = Variable("OPENLINEAGE_DBT_CLOUD_RUNS", number, 100.0)

    upload_timeout = Variable("OPENLINEAGE_DBT_UPLOAD_TIMEOUT", number, 60.0)
    webhook_url = text("OPENLINEAGE_DBT_WEBHOOK_URL")
    webhook_secret = text("OPENLINEAGE_DBT_WEBHOOK_SECRET")

    @property
    def archive_is_off(self) -> bool:
        return (self.archive or "").lower() in ("off", "false")

    @property
    def catalog_file(self) -> Path:
        """Unless `catalog_url` names another database."""
        return self.home / "catalog.db"

    @property
    def home(self) -> Path:
        """Create it with `make_private`."""
        temporary = self.temp_dir or self.system_temp_dir
        return self.home_folder or user_data_folder() or temporary_home(temporary, Settings.home_folder.name)
