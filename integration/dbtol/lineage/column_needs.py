"""What fails without a column, beside a query: a table's contract and config, hooks, and the fixtures of unit tests."""

import re
from collections.abc import Iterator, Mapping

from dbtol.lineage.column_graph import ColumnGraph, column_key
from dbtol.lineage.ephemeral import CTE_PREFIX
from dbtol.lineage.hidden_reads import hooks_of
from dbtol.model import Kind, Node

_LAYOUT_KEYS = ("partition_by", "cluster_by", "clustered_by", "liquid_clustered_by", "sort", "dist", "indexes")
_MERGE_KEYS = ("unique_key", "event_time", "incremental_predicates", "merge_update_columns", "updated_at", "check_cols")
# With any other `on_schema_change`, dbt inserts into every column of the existing table, or refuses.
_SURVIVES_LOSS = ("append_new_columns", "sync_all_columns")


def mentions(text: str, column: str) -> bool:
    """Whether the column's key stands in the text as a whole word."""
    text = text.casefold()
    return column in text and re.search(rf"(?<!\w){re.escape(column)}(?!\w)", text) is not None


def names_in_sql(node: Node) -> list[str]:
    """The lower-case dotted names by which compiled SQL reads the node."""
    if not node.is_ephemeral:
        return [relation.dotted.casefold() for relation in node.relations]
    names = (node.name, node.config.get("alias"), f"{node.name}_v{node.version}")
    return [f"{CTE_PREFIX}{name}".casefold() for name in names if name]


def ordered_keys(graph: ColumnGraph, node: Node) -> list[str]:
    """Of all its columns. Empty unless all are known."""
    lineage = graph.lineage(node.unique_id)
    return list(map(column_key, lineage.columns if lineage and lineage.whole else node.seed_header or ()))


def own_need(node: Node, column: str) -> str | None:
    """Why the node fails once it lacks a column of its own, whoever reads it."""
    if node.has_contract and any(each.name.casefold() == column for each in node.columns):
        return f"Its contract lists {column}."
    for key, text in _settings_with_columns(node):
        if mentions(text, column):
            return f"Its {key} names {column}."
    if any(mentions(hook, "this") and mentions(hook, column) for hook in hooks_of(node)):
        return f"Its hook names {column}."
    keeps_table = node.incremental is not None and node.config.get("full_refresh") is not True
    if keeps_table and node.config.get("on_schema_change") not in _SURVIVES_LOSS:
        return f"It is incremental and its table has {column}, so it fails until a full refresh."
    return None


def hook_names(reader: Node, table: Node, column: str) -> bool:
    """Whether one of the reader's hooks names both the other table and the column."""
    names = {table.name.casefold(), *(relation.identifier.casefold() for relation in table.relations)}
    return any(mentions(hook, column) and any(mentions(hook, name) for name in names) for hook in hooks_of(reader))


def fixture_columns(unit_test: Node, table: Node) -> tuple[str, ...]:
    """The table's columns that the test gives or expects. `*` if the manifest does not hold the rows."""
    return unit_test.fixture_columns.get("this" if table.unique_id in unit_test.depends_on else table.name, ())


def _settings_with_columns(node: Node) -> Iterator[tuple[str, str]]:
    if node.source and node.source.loaded_at:
        yield "freshness check", node.source.loaded_at
    merges = node.incremental is not None or node.kind is Kind.SNAPSHOT
    is_stored = node.materialized not in ("view", "ephemeral")
    for key in (*(_MERGE_KEYS if merges else ()), *(_LAYOUT_KEYS if is_stored else ())):
        if key in node.config:
            yield key, _column_text(node.config[key])


def _column_text(value: object) -> str:
    """Without the other parts of a partition or an index, such as its type."""
    if isinstance(value, Mapping):
        return _column_text(value.get("field") or value.get("columns") or "")
    return " ".join(map(_column_text, value)) if isinstance(value, list | tuple) else str(value)
