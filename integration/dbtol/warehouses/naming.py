"""The OpenLineage namespace and name of a table."""

import re
from contextlib import suppress

from dbtol.model import Relation, WarehouseLocation
from dbtol.warehouses.namespaces import Target
from dbtol.warehouses.table import warehouse_for
from dbtol.warehouses.warehouse import Warehouse


def locate(target: Target, *, namespace: str | None = None, upstream_names: bool = False) -> WarehouseLocation:
    """Where a profile's target keeps its tables. A given `namespace` stands for the target's own."""
    adapter = str(target["type"])
    warehouse = warehouse_for(adapter)
    return WarehouseLocation(
        adapter=adapter,
        namespace=namespace or _namespace(warehouse, target, upstream_names),
        attached=warehouse.attached(target) if warehouse.attached and not namespace else {},
        glue_namespace=warehouse.glue_namespace(target) if warehouse.glue_namespace else None,
        upstream_names=upstream_names,
    )


def _namespace(warehouse: Warehouse, target: Target, upstream_names: bool) -> str:
    if upstream_names and warehouse.upstream_namespace:
        # Where openlineage-dbt crashes on a missing key, there is no history to keep.
        with suppress(KeyError):
            return re.sub(r"(?<=://)[^/]*@|\?.*", "", warehouse.upstream_namespace(target))
    return warehouse.namespace(target)


def dataset_namespace(location: WarehouseLocation, relation: Relation) -> str:
    return location.attached.get(relation.database.lower(), location.namespace)


def dataset_name(location: WarehouseLocation, relation: Relation) -> str:
    warehouse = warehouse_for(location.adapter)
    if location.upstream_names:
        return relation.dotted
    if warehouse.glue_names:
        return glue_name(relation)
    parts = [relation.database, relation.schema, relation.identifier]
    if warehouse.default_catalog and relation.database.lower() == warehouse.default_catalog.lower():
        parts[0] = warehouse.default_catalog
    if relation.schema == warehouse.placeholder_schema:
        del parts[1]
    parts = [part for part in parts if part]
    if warehouse.folds_up:
        written = re.findall(r'"[^"]*"|[^."]+', relation.rendered)
        written = ([""] * len(parts) + written)[-len(parts) :]
        parts = [part if text.startswith('"') else part.upper() for part, text in zip(parts, written, strict=True)]
    return ".".join(parts)


def glue_name(relation: Relation) -> str:
    return f"table/{relation.schema}/{relation.identifier}"
