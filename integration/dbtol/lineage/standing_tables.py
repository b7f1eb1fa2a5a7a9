"""The columns of a table that dbt adds to and does not replace, which need not be those of its SQL."""

from msgspec.structs import replace

from dbtol.lineage.declared_edges import is_only_declared
from dbtol.model import Kind, Lineage, Node

_UNLESS = "If it was rebuilt outside dbt-ol, `dbt-ol docs generate` corrects this."
_KEEPS = f"dbt adds to this table and does not replace it, so it keeps columns that its SQL no longer has. {_UNLESS}"
_LACKS = f"With `on_schema_change: ignore`, this table lacks its SQL's new columns until a full refresh. {_UNLESS}"
_MAY_KEEP = f"dbt adds to this table, so it keeps earlier columns that its `*` may no longer select. {_UNLESS}"
STANDING_GAPS = frozenset({_KEEPS, _LACKS, _MAY_KEEP})
# The materializations that leave a table. An incremental model adds to any of them, and replaces a view.
TABLE_MATERIALIZATIONS = frozenset({"table", "incremental", "snapshot"})


def is_added_to(node: Node) -> bool:
    return node.kind is Kind.SNAPSHOT or node.incremental is not None


def keeps_dropped_columns(node: Node) -> bool:
    return node.kind is Kind.SNAPSHOT or (node.incremental or {}).get("on_schema_change") == "append_new_columns"


def adds_to_table_of(node: Node, materialized: str | None) -> bool:
    """Whether its build adds to what that materialization left. A snapshot fails on a table of any other."""
    if node.kind is Kind.SNAPSHOT:
        return materialized == node.materialized
    return node.incremental is not None and materialized in TABLE_MATERIALIZATIONS


def is_refreshed(node: Node, full_refresh: bool) -> bool:
    """A model's own `full_refresh` overrides the invocation's. dbt never replaces a snapshot."""
    configured = (node.incremental or {}).get("full_refresh")
    return node.kind is not Kind.SNAPSHOT and bool(full_refresh if configured is None else configured)


def table_lineage(node: Node, traced: Lineage, standing: Lineage, *, full_refresh: bool) -> Lineage:
    """The lineage of the `standing` table once dbt has run the `traced` SQL into it."""
    if not (is_added_to(node) and (traced.whole or traced.star)) or is_refreshed(node, full_refresh):
        return traced
    in_sql = {name.lower(): (name, edges) for name, edges in traced.columns.items()}
    in_table = {
        name.lower(): (name, edges)
        for name, edges in standing.columns.items()
        if not (traced.whole and is_only_declared(edges))
    }
    on_change = (node.incremental or {}).get("on_schema_change")
    if keeps_dropped_columns(node):
        if in_table.keys() - in_sql.keys():
            gap = _KEEPS if traced.whole else _MAY_KEEP
            return replace(traced, columns=dict((in_table | in_sql).values()), gaps=(*traced.gaps, gap))
    elif not (traced.whole and standing.whole):
        return traced
    # dbt takes any other value for `ignore`, and inserts into each column of the table.
    # So if SQL that lacks one of them succeeds, the table is not the one that we knew.
    elif on_change not in ("sync_all_columns", "fail") and in_table.keys() < in_sql.keys():
        return replace(traced, columns=dict(in_sql[key] for key in in_table), gaps=(*traced.gaps, _LACKS))
    return traced


def differs_from_sql(gaps: tuple[str, ...]) -> bool:
    """Whether `table_lineage` changed the columns of the lineage that has these gaps."""
    return not STANDING_GAPS.isdisjoint(gaps)
