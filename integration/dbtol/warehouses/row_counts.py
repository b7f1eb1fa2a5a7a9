"""Which of an adapter's counts are the rows that a build wrote. Events, runs and anomalies all ask here."""

from collections.abc import Mapping
from typing import Any

from attrs import frozen

from dbtol.model import Kind, Node, Usage

# The others write no rows, or their main statement is not the one that does.
_WRITE_ROWS = frozenset({"table", "incremental", "snapshot"})
# dbt counts a seed's rows itself, and gives them with one of these codes.
_SEED_CODES = ("CREATE", "INSERT")


@frozen
class RowCounts:
    # `rows_affected` is the number of rows that a model's statement wrote.
    in_results: bool = False
    # catalog.json has each table's current number of rows.
    in_catalog: bool = False
    # Where nothing counted the rows written, `rows_affected` is the one row that says the statement succeeded.
    has_status_row: bool = False

    def read(self, response: Mapping[str, Any], *, is_v2: bool) -> tuple[int | None, bool]:
        """An `adapter_response`'s rows, and whether it says what it also says of no rows at all."""
        # Snowflake gives a merge's inserts as its `rows_affected`, so the parts are nearer the truth.
        if parts := sum(count(response.get(key)) or 0 for key in ("rows_inserted", "rows_updated", "rows_deleted")):
            return parts, False
        rows = count(response.get("rows_affected"))
        may_be_status_row = self.has_status_row and rows == 1 and response.get("code") not in _SEED_CODES
        # dbt Core v2 says 0 when the adapter gives no count.
        return (None, True) if may_be_status_row or (is_v2 and rows == 0) else (rows, False)

    def are_given_for(self, node: Node) -> bool:
        writes_rows = node.materialized in _WRITE_ROWS and node.language == "sql"
        return node.kind is Kind.SEED or (self.in_results and writes_rows)

    def written(self, node: Node, usage: Usage) -> int | None:
        return usage.rows if self.are_given_for(node) else None

    def bytes_read(self, node: Node, usage: Usage) -> int | None:
        """BigQuery reports 0 for a view, and for the DROP that ends a build with `copy_partitions`."""
        return (usage.bytes_read or None) if self.are_given_for(node) else None


def count(value: object) -> int | None:
    """Logs give counts as floats or strings, and -1 means unknown."""
    if isinstance(value, str) and value.isdigit():
        return int(value)
    return int(value) if isinstance(value, int | float) and value >= 0 else None
