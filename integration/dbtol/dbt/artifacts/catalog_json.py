"""catalog.json, which `docs generate` writes."""

from pathlib import Path
from sys import intern
from typing import Any

from msgspec import Raw, Struct

from dbtol.dbt.artifacts.files import Metadata, decode, read
from dbtol.model import Column, Relation, TableFacts

# As the adapters' catalog macros name them: BigQuery; Snowflake and Fabric; Redshift and Spark.
_ROWS = ("num_rows", "row_count", "rows")
# BigQuery; Snowflake and Spark; Redshift, whose macro has already turned blocks into bytes.
_BYTES = ("num_bytes", "bytes", "size")


class _Where(Struct):
    name: str
    schema: str | None = None
    database: str | None = None
    type: str | None = None


class _Column(Struct, gc=False):
    name: str
    type: str | None = None
    index: float = 0
    comment: str | None = None


class _Statistic(Struct):
    value: Any = None


class _Table(Struct):
    metadata: _Where
    columns: dict[str, _Column] = {}
    stats: dict[str, _Statistic] = {}

    def count(self, *keys: str) -> int | None:
        values = (self.stats[key].value for key in keys if key in self.stats)
        return next((int(value) for value in values if isinstance(value, int | float) and value >= 0), None)


class _Catalog(Struct):
    metadata: Metadata
    nodes: dict[str, Raw]
    sources: dict[str, Raw] = {}


class _Typed(Struct):
    metadata: _Where


def read_table_types(path: Path) -> dict[str, str]:
    """The warehouse's word for each, such as `VIEW`."""
    catalog = read(path, _Catalog)
    tables = catalog.nodes | catalog.sources
    return {each: decode(raw, _Typed, path).metadata.type or "" for each, raw in tables.items()}


def read_tables(path: Path) -> dict[str, TableFacts]:
    catalog = read(path, _Catalog)

    def facts(table: _Table) -> TableFacts:
        columns = sorted(table.columns.values(), key=lambda column: column.index)
        return TableFacts(
            relation=Relation(table.metadata.database or "", table.metadata.schema or "", table.metadata.name),
            columns=tuple(Column(intern(c.name), c.type and intern(c.type), c.comment or "") for c in columns),
            seen_at=catalog.metadata.generated_at,
            rows=table.count(*_ROWS),
            size_bytes=table.count(*_BYTES),
        )

    return {each: facts(decode(raw, _Table, path)) for each, raw in (catalog.nodes | catalog.sources).items()}
