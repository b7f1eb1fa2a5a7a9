"""Settings of the catalog."""

from dbtol.settings.base import Setting, number

URL = Setting[str | None]("OPENLINEAGE_DBT_CATALOG", str, None)
KEY = Setting[str | None]("OPENLINEAGE_DBT_CATALOG_KEY", str, None)
FULL_RUNS = Setting("OPENLINEAGE_DBT_CATALOG_FULL_RUNS", number, 50.0)
HISTORY_DAYS = Setting("OPENLINEAGE_DBT_CATALOG_HISTORY_DAYS", number, 90.0)

CURRENCY = Setting("OPENLINEAGE_DBT_CURRENCY", str, "USD")
PRICE_PER_CREDIT = Setting[float | None]("OPENLINEAGE_DBT_PRICE_PER_CREDIT", number, None)
PRICE_PER_TIB = Setting[float | None]("OPENLINEAGE_DBT_PRICE_PER_TIB", number, None)
PRICE_PER_SLOT_HOUR = Setting[float | None]("OPENLINEAGE_DBT_PRICE_PER_SLOT_HOUR", number, None)
PRICE_PER_DBU = Setting[float | None]("OPENLINEAGE_DBT_PRICE_PER_DBU", number, None)
PRICE_PER_RPU_HOUR = Setting[float | None]("OPENLINEAGE_DBT_PRICE_PER_RPU_HOUR", number, None)
PRICE_PER_NODE_HOUR = Setting[float | None]("OPENLINEAGE_DBT_PRICE_PER_NODE_HOUR", number, None)
