"""The rules of an adapter's SQL."""

from dbtol.warehouses import warehouse_for
from dbtol.warehouses.dialects import DialectRules

__all__ = ["DialectRules", "rules_for"]


def rules_for(adapter: str) -> DialectRules:
    return warehouse_for(adapter).sql
