"""Settings of remote places, and of the archive's upload."""

from dbtol.settings.base import Setting, number


def _text(name: str) -> Setting[str | None]:
    return Setting[str | None](name, str, None)


# Apart from the AWS_* variables, which dbt's own warehouse may need for another account.
S3_ACCESS_KEY_ID = _text("OPENLINEAGE_DBT_S3_ACCESS_KEY_ID")
S3_SECRET_ACCESS_KEY = _text("OPENLINEAGE_DBT_S3_SECRET_ACCESS_KEY")
S3_REGION = _text("OPENLINEAGE_DBT_S3_REGION")
S3_ENDPOINT = _text("OPENLINEAGE_DBT_S3_ENDPOINT")
# botocore reads only AWS_DEFAULT_REGION.
AWS_REGION = _text("AWS_REGION")

AZURE_TENANT_ID = _text("AZURE_TENANT_ID")
AZURE_CLIENT_ID = _text("AZURE_CLIENT_ID")
AZURE_CLIENT_SECRET = _text("AZURE_CLIENT_SECRET")
AZURE_AUTHORITY_HOST = _text("AZURE_AUTHORITY_HOST")
ONELAKE_ENDPOINT = _text("OPENLINEAGE_DBT_ONELAKE_ENDPOINT")

CLOUD_TOKEN = _text("OPENLINEAGE_DBT_CLOUD_TOKEN")
CLOUD_API_URL = _text("OPENLINEAGE_DBT_CLOUD_API_URL")
CLOUD_DISCOVERY_URL = _text("OPENLINEAGE_DBT_CLOUD_DISCOVERY_URL")
CLOUD_RUNS = Setting("OPENLINEAGE_DBT_CLOUD_RUNS", number, 100.0)

UPLOAD_TIMEOUT = Setting("OPENLINEAGE_DBT_UPLOAD_TIMEOUT", number, 60.0)
WEBHOOK_URL = _text("OPENLINEAGE_DBT_WEBHOOK_URL")
WEBHOOK_SECRET = _text("OPENLINEAGE_DBT_WEBHOOK_SECRET")
