"""The columns of a table that dbt adds to and does not replace, which need not be those of its SQL."""

from msgspec.structs import replace

from dbtol.model import Kind, Lineage, Node

_UNLESS = "If it was rebuilt outside dbt-ol, `dbt-ol docs generate` corrects this."
_KEEPS = f"dbt adds to this table and does not replace it, so it keeps columns that its SQL no longer has. {_UNLESS}"
_LACKS = f"With `on_schema_change: ignore`, this table lacks its SQL's new columns until a full refresh. {_UNLESS}"
STANDING_GAPS = frozenset({_KEEPS, _LACKS})


def is_added_to(node: Node) -> bool:
    return node.kind is Kind.SNAPSHOT or node.incremental is not None


def is_refreshed(node: Node, full_refresh: bool) -> bool:
    """A model's own `full_refresh` overrides the invocation's. dbt never replaces a snapshot."""
    configured = (node.incremental or {}).get("full_refresh")
    return node.kind is not Kind.SNAPSHOT and bool(full_refresh if configured is None else configured)


def table_lineage(node: Node, traced: Lineage, standing: Lineage, *, full_refresh: bool) -> Lineage:
    """The lineage of the `standing` table once dbt has run the `traced` SQL into it."""
    if not (is_added_to(node) and traced.whole and standing.whole) or is_refreshed(node, full_refresh):
        return traced
    in_sql = {name.lower(): (name, edges) for name, edges in traced.columns.items()}
    in_table = {name.lower(): (name, edges) for name, edges in standing.columns.items()}
    on_change = (node.incremental or {}).get("on_schema_change")
    if node.kind is Kind.SNAPSHOT or on_change == "append_new_columns":
        if in_table.keys() - in_sql.keys():
            return replace(traced, columns=dict((in_table | in_sql).values()), gaps=(*traced.gaps, _KEEPS))
    # dbt takes any other value for `ignore`, and inserts into each column of the table.
    # So if SQL that lacks one of them succeeds, the table is not the one that we knew.
    elif on_change not in ("sync_all_columns", "fail") and in_table.keys() < in_sql.keys():
        return replace(traced, columns=dict(in_sql[key] for key in in_table), gaps=(*traced.gaps, _LACKS))
    return traced


def differs_from_sql(gaps: tuple[str, ...]) -> bool:
    """Whether `table_lineage` changed the columns of the lineage that has these gaps."""
    return not STANDING_GAPS.isdisjoint(gaps)
