"""Settings of the catalog's web page."""

from dbtol.settings.base import Setting

TOKEN = Setting[str | None]("OPENLINEAGE_DBT_CATALOG_TOKEN", str, None)
