"""A manifest for dbt to defer to."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from dbtol.dbt.artifacts.files import decode, read
from dbtol.model import Relation


def write_state(manifest: Path, tables: Mapping[str, Relation], path: Path) -> None:
    """Writes the manifest with some nodes in other `tables`. To defer one of the rest then changes nothing."""
    file = read(manifest, dict[str, Raw])
    nodes: dict[str, Any] = dict(decode(file["nodes"], dict[str, Raw], manifest))
    for unique_id in tables.keys() & nodes.keys():
        table, node = tables[unique_id], decode(nodes[unique_id], dict[str, Any], manifest)
        if node.get("relation_name"):
            place = {"database": table.database or None, "schema": table.schema, "alias": table.identifier}
            nodes[unique_id] = Raw(msgspec.json.encode(node | place | {"relation_name": table.rendered}))
    path.write_bytes(msgspec.json.encode(file | {"nodes": nodes}))


def read_function_schemas(manifest: Path) -> dict[str, Relation]:
    """By unique id, where dbt creates each function."""
    functions = read(manifest, _Functions).functions or {}
    return {each: Relation(found.database or "", found.schema or "", "") for each, found in functions.items()}


class _Place(msgspec.Struct):
    database: str | None = None
    schema: str | None = None


class _Functions(msgspec.Struct):
    functions: dict[str, _Place] | None = None
