"""What a deploy does to the tables that stand in the warehouse, and which of them need a full refresh."""

import re
from collections.abc import Collection
from datetime import datetime

from attrs import evolve, frozen

from dbtol.lineage.code.hidden_reads import mentions, without_comments
from dbtol.lineage.code.run_dependence import macro_code
from dbtol.lineage.graph.column_graph import column_key
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.lineage.impact.change import Change, Failure, is_named_alike
from dbtol.lineage.impact.needs import unique_keys, watermark
from dbtol.lineage.impact.shapes import Reshape, Shape
from dbtol.lineage.tables.standing_tables import (
    Response,
    Standing,
    configured_refresh,
    keeps_table_of,
    standing_of,
    was_dropped,
)
from dbtol.model import Kind, Node
from dbtol.warehouses import warehouse_for
from dbtol.wording import listed

# dbt empties a seed's table and inserts the file's columns. One that the file has lost is there in name only.
_SEED = Standing(to_gained_column=Response.FAILS, to_dropped_column=Response.APPLIES)
_READS_CLOCK = re.compile(
    r"(?i)\b(?:current_(?:date|timestamp)|run_started_at|invocation_id|sysdate|getdate)\b|\bnow\("
)


@frozen
class Refresh:
    unique_id: str
    # What happens without one.
    reason: str
    # What one would cost, or why dbt will not do it.
    warning: str | None


def standing_table(change: Change, node: Node) -> Standing | None:
    """None if the deploy gives the node a new table even without a full refresh."""
    old, adapter = change.old.nodes.get(node.unique_id), change.adapter_of(node)
    if old is None or node.unique_id in change.moved or not is_named_alike(old, node) or configured_refresh(node):
        return None
    if node.kind is Kind.SEED:
        return None if warehouse_for(adapter).replaces_seeds else _SEED
    # A deploy builds its parents too.
    is_dropped = was_dropped(change.new, node, old.depends_on, datetime.min, lambda _: datetime.max)
    return standing_of(node, adapter) if keeps_table_of(node, adapter, old.materialized) and not is_dropped else None


def deployed(node: Node, standing: Standing, table: Shape, selected: Reshape) -> tuple[Reshape, Failure | None]:
    """What becomes of the `table` when its SQL's columns change. After a failure, as a full refresh will leave it."""
    dropped = sorted(selected.lost.intersection(table.keys) if table.whole else selected.lost)
    gained = table.new_in(selected.gained)
    # Its query runs before dbt adds any column, and a merge on its key after.
    keys = unique_keys(node) if standing.to_gained_column is Response.IGNORES else ()
    unfilled = [name for name in gained if mentions(watermark(node), key := column_key(name)) or key in keys]
    for names, is_refused, problem in (
        (dropped, standing.to_dropped_column is Response.FAILS, "Its table has {}, which its SQL no longer selects"),
        (gained, standing.to_gained_column is Response.FAILS, "Its table lacks the new column {}"),
        (unfilled, True, "It reads {} from its own table, which lacks it"),
    ):
        if names and is_refused:
            reason = f"{problem.format(_listed(names))}, so it fails until a full refresh."
            return selected, Failure(reason, tuple(names), until_refresh=True)
    if node.kind is Kind.SEED or not (dropped or gained or table.whole):
        return selected, None
    kept = frozenset(dropped if standing.to_dropped_column is Response.IGNORES else ())
    added = gained if standing.to_gained_column is Response.APPLIES else ()
    withheld = frozenset(() if added else map(column_key, gained))
    found = Reshape.by(table, set(dropped) - kept, added)
    # The SQL may have columns of which we know nothing.
    is_whole = table.whole and (selected.after.whole or standing.to_gained_column is Response.IGNORES)
    return evolve(found, after=evolve(found.after, whole=is_whole), kept=kept, withheld=withheld), None


def why_refresh(
    node: Node, standing: Standing, table: Shape, selected: Reshape | None, columns: Collection[str], cause: str | None
) -> str | None:
    """`columns` are those whose values may differ, by an edit to the node itself or else to `cause` above it."""
    reshape, failure = deployed(node, standing, table, selected) if selected else (Reshape(table), None)
    if failure:
        return failure.reason
    if node.kind is Kind.SEED:
        return f"Its table keeps the column {_listed(reshape.lost)}, or refuses the file." if reshape.lost else None
    if standing.keeps_query:
        is_edited = (columns and not cause) or reshape.kept or reshape.withheld
        return "It keeps running its old query." if is_edited else None
    reshaped = {*reshape.lost, *reshape.kept, *reshape.withheld, *map(column_key, reshape.gained)}
    changed = [name for name in columns if column_key(name) not in reshaped and name != ALL_COLUMNS]
    said = {
        "The new column {} will not appear.": reshape.withheld,
        "Old rows will have no value in {}.": reshape.gained,
        "It keeps the column {}, with its old values.": reshape.kept,
        "Old rows keep the old values of {}." if cause else "Old rows keep the old formula of {}.": changed,
    }
    reasons = [text.format(_listed(names)) for text, names in said.items() if names]
    if ALL_COLUMNS in columns:
        reasons.append(f"Old rows stay as they were before the change to {cause or 'its code'}.")
    if not reasons and selected and selected.after.whole and reshape.after.keys != selected.after.keys:
        return "Its columns stay in their old order."
    return " ".join(reasons) or None


def refresh_warning(change: Change, node: Node) -> str | None:
    if node.kind is Kind.SNAPSHOT:
        return "dbt never refreshes a snapshot, and dropping its table would lose its history."
    if configured_refresh(node) is False:
        return "Its config has `full_refresh: false`, so dbt will not refresh it."
    if node.incremental is None or node.incremental.get("strategy") == "microbatch":
        return None
    code = without_comments(f"{node.raw_sql}\n{macro_code(change.new, node)}")
    if "unique_key" not in node.incremental and "is_incremental" not in code:
        return "Each run adds rows to those of earlier runs, and a full refresh would lose that history."
    if _READS_CLOCK.search(without_comments(node.raw_sql)):
        return "It reads the clock, so a full refresh would lose the history that earlier runs recorded."
    return None


def _listed(names: Collection[str]) -> str:
    return listed(sorted(names), len(names))
