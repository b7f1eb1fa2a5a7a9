"""What a table keeps when dbt builds it without replacing it. Events, the catalog and `govern` all ask here."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from enum import Enum

from attrs import frozen
from msgspec.structs import replace

from dbtol.lineage.tables.declared_edges import is_only_declared
from dbtol.model import Edge, EdgeKind, Kind, Lineage, Node, NodeResult, Project, Table
from dbtol.model.graph_walks import reachable
from dbtol.warehouses import warehouse_for

_UNLESS = "If it was rebuilt outside dbt-ol, `dbt-ol docs generate` corrects this."
_KEEPS = f"dbt adds to this table and does not replace it, so it keeps columns that its SQL no longer has. {_UNLESS}"
_LACKS = f"With `on_schema_change: ignore`, this table lacks its SQL's new columns until a full refresh. {_UNLESS}"
_MAY_KEEP = f"dbt adds to this table, so it keeps earlier columns that its `*` may no longer select. {_UNLESS}"
_OLD_QUERY = "Its SQL has changed, but it runs the query that it was created with until a full refresh."
STANDING_GAPS = frozenset({_KEEPS, _LACKS, _MAY_KEEP, _OLD_QUERY})
# The materializations that leave a table. An incremental model adds to any of them, and replaces a view.
_TABLE_MATERIALIZATIONS = frozenset({"table", "incremental", "snapshot"})


class Response(Enum):
    """What a build does when its SQL's columns are not those of the table."""

    APPLIES = "applies"
    IGNORES = "ignores"
    FAILS = "fails"


@frozen
class Standing:
    to_gained_column: Response
    to_dropped_column: Response
    # dbt only refreshes it, so no edit to its SQL has any effect.
    keeps_query: bool = False

    def columns(self, in_table: Sequence[str], in_sql: Sequence[str]) -> list[str]:
        """Those of the table after a build that succeeds."""
        had, selected = ({name.lower(): name for name in names} for names in (in_table, in_sql))
        kept = [key for key in had if key in selected or self.to_dropped_column is Response.IGNORES]
        added = [key for key in selected if key not in had and self.to_gained_column is not Response.IGNORES]
        return [selected.get(key) or had[key] for key in (*kept, *added)]


_GROWS = Standing(Response.APPLIES, Response.IGNORES)
_KEEPS_QUERY = Standing(Response.IGNORES, Response.IGNORES, keeps_query=True)
# dbt inserts into each column that the table has.
_IGNORES = Standing(Response.IGNORES, Response.FAILS)
_BY_ON_SCHEMA_CHANGE = {
    "append_new_columns": _GROWS,
    "sync_all_columns": Standing(Response.APPLIES, Response.APPLIES),
    "fail": Standing(Response.FAILS, Response.FAILS),
}


def standing_of(node: Node, adapter: str) -> Standing | None:
    """None for a node whose builds replace its table."""
    warehouse = warehouse_for(adapter)
    if node.kind is Kind.SNAPSHOT:
        return _GROWS
    if (settings := node.incremental) is None:
        return _KEEPS_QUERY if node.materialized in warehouse.keeps_query else None
    merges = settings.get("strategy", "merge") == "merge"
    evolves = warehouse.has_schema_evolution and merges and settings.get("merge_with_schema_evolution")
    # dbt takes any other value for `ignore`.
    return _BY_ON_SCHEMA_CHANGE.get(settings.get("on_schema_change", ""), _GROWS if evolves else _IGNORES)


def may_be_kept(node: Node, adapter: str) -> bool:
    """Whether a later build, with this or another materialization, may leave its table in place."""
    return node.materialized in _TABLE_MATERIALIZATIONS or standing_of(node, adapter) is not None


def keeps_table_of(node: Node, adapter: str, materialized: str | None) -> bool:
    """Whether its build keeps what that materialization left. A snapshot fails on a table of any other."""
    if node.incremental is not None:
        return materialized in _TABLE_MATERIALIZATIONS
    return materialized == node.materialized and standing_of(node, adapter) is not None


def configured_refresh(node: Node) -> bool | None:
    """A node's own `full_refresh` overrides the invocation's. dbt never replaces a snapshot."""
    configured = (node.incremental or {}).get("full_refresh", node.full_refresh)
    return False if node.kind is Kind.SNAPSHOT else configured if configured is None else bool(configured)


def is_refreshed(node: Node, full_refresh: bool) -> bool:
    configured = configured_refresh(node)
    return full_refresh if configured is None else configured


def was_created(node: Node, result: NodeResult | None) -> bool:
    """Whether the warehouse says that this build made its table anew. A model's own strategy may end in any query."""
    strategy = (node.incremental or {}).get("strategy")
    return result is not None and result.usage.has_created and strategy in (None, "append", "delete+insert", "merge")


def was_dropped(
    project: Project, node: Node, read: Iterable[str], since: datetime, built_at: Callable[[Node], datetime | None]
) -> bool:
    """Whether a materialized view over the nodes that it `read` has gone with one that dbt has replaced `since`."""
    warehouse, nodes = warehouse_for(project.adapter), project.nodes
    if not (warehouse.drops_dependent_views and node.materialized in warehouse.keeps_query):
        return False

    def behind_a_view(unique_id: str) -> Iterable[str]:
        is_view = nodes[unique_id].materialized in ("view", "ephemeral", *warehouse.keeps_query)
        return filter(nodes.__contains__, nodes[unique_id].depends_on if is_view else ())

    above = (nodes[each] for each in reachable(filter(nodes.__contains__, read), behind_a_view))
    replaced = (
        each
        for each in above
        if each.kind is Kind.MODEL and (standing_of(each, project.adapter) is None or configured_refresh(each))
    )
    return any(at and at > since for at in map(built_at, replaced))


def table_lineage(standing: Standing, traced: Lineage, before: Lineage) -> Lineage:
    """The lineage of a table that had the lineage `before`, once dbt has built it from the `traced` SQL."""
    if standing.keeps_query:
        gaps = (*(each for each in before.gaps if each not in STANDING_GAPS), _OLD_QUERY)
        return replace(before, gaps=gaps) if _is_another_query(traced, before) else traced
    keeps_dropped = standing.to_dropped_column is Response.IGNORES
    if not (traced.whole or traced.star) or not (keeps_dropped or (traced.whole and before.whole)):
        return traced
    in_table = {name: edges for name, edges in before.columns.items() if not (traced.whole and is_only_declared(edges))}
    had, selected = (set(map(str.lower, each)) for each in (in_table, traced.columns))
    if keeps_dropped and had - selected:
        gap = _KEEPS if traced.whole else _MAY_KEEP
    # If SQL that lacks one of the table's columns succeeds, the table is not the one that we knew.
    elif standing.to_gained_column is Response.IGNORES and had < selected:
        gap = _LACKS
    else:
        return traced
    edges = {**in_table, **traced.columns}
    columns = {name: edges[name] for name in standing.columns(list(in_table), list(traced.columns))}
    return replace(traced, columns=columns, gaps=(*traced.gaps, gap))


def _is_another_query(traced: Lineage, before: Lineage) -> bool:
    """Two traces of one query differ too, where more is known of its tables by now. That does not count."""
    if set(map(_key, traced.tables)) != set(map(_key, before.tables)):
        return True
    if traced.whole and before.whole:
        was, now = ({(_key(each.table), each.column, each.use) for each in one.influences} for one in (before, traced))
        if list(traced.columns) != list(before.columns) or was != now:
            return True
    for name, edges in before.columns.items():
        if is_only_declared(edges) or any(each.kind is EdgeKind.MATCHED_BY_NAME for each in edges):
            continue
        if traced.whole if name not in traced.columns else before.whole and _differ(edges, traced.columns[name]):
            return True
    return False


def _differ(before: Sequence[Edge], now: Sequence[Edge]) -> bool:
    """A formula that may hold a secret is not stored."""
    formulas = {each.formula for each in before if each.formula}
    was, made = ({(_key(each.table), each.column, each.kind) for each in edges} for edges in (before, now))
    return was != made or not formulas <= {each.formula for each in now}


def _key(table: Table) -> tuple[str | None, str]:
    """Without the database and schema, which are stored masked if they are secrets."""
    return table.unique_id, table.relation.identifier.lower()


def differs_from_sql(gaps: tuple[str, ...]) -> bool:
    """Whether `table_lineage` changed the lineage that has these gaps."""
    return not STANDING_GAPS.isdisjoint(gaps)
