"""How adapters differ. Only this package knows vendor names."""

from dbtol.warehouses.naming import dataset_name, dataset_namespace, locate
from dbtol.warehouses.same_warehouse import may_be_same
from dbtol.warehouses.table import UNITS, WAREHOUSES, warehouse_for
from dbtol.warehouses.warehouse import Warehouse

__all__ = [
    "UNITS",
    "WAREHOUSES",
    "Warehouse",
    "dataset_name",
    "dataset_namespace",
    "locate",
    "may_be_same",
    "warehouse_for",
]
