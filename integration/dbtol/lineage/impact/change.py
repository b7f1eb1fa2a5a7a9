"""A change to a project, as the engine is given it."""

from collections.abc import Callable, Collection, Mapping, Sequence

from attrs import field, frozen

from dbtol.lineage.graph.column_graph import ColumnGraph, ColumnId
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS, NodeLineage
from dbtol.lineage.trace_cache import TraceCache
from dbtol.model import Node, Project


@frozen
class Difference:
    reason: str
    # Those that are new, gone or hold other values. ALL_COLUMNS if the rows may differ, and none if nothing does.
    columns: tuple[str, ...] = (ALL_COLUMNS,)


@frozen
class Failure:
    reason: str
    # Those at fault.
    columns: tuple[str, ...] = ()
    # Only a table that stands in the warehouse is in the way: its own, or a parent's.
    until_refresh: bool = False


@frozen
class EditedSql:
    """Both name each table as the old release does, if `is_named_alike`."""

    old: str | None
    new: str


@frozen
class Link:
    """A way from one node to another that the graph does not have. Whatever changes `parent` may change `child`."""

    parent: str
    child: str
    reason: str
    # The parent's columns that the child fails without, beside those that its SQL names.
    needs: tuple[str, ...] = ()


@frozen
class Change:
    old: Project
    new: Project
    old_lineage: Callable[[str], NodeLineage | None]
    # Of the new release.
    graph: ColumnGraph
    # By unique id: what differs in a node apart from its SQL, the SQL that differs, and what is known to fail.
    edits: Mapping[str, Difference] = field(factory=dict)
    sql: Mapping[str, EditedSql] = field(factory=dict)
    failures: Mapping[str, Failure] = field(factory=dict)
    # What is only imagined: nodes that hold other values, and a column that is gone from its node.
    values: Mapping[str, Difference] = field(factory=dict)
    dropped: ColumnId | None = None
    links: Sequence[Link] = ()
    # The nodes whose table is built in another place, and those that the deploy will give `--full-refresh`.
    moved: Collection[str] = ()
    refreshed: Collection[str] = ()
    # By unique id, for the nodes of linked projects that have another adapter.
    adapters: Mapping[str, str] = field(factory=dict)
    cache: TraceCache | None = None

    def adapter_of(self, node: Node) -> str:
        return self.adapters.get(node.unique_id, self.new.adapter)


def is_named_alike(old: Node, new: Node) -> bool:
    """Whether its table differs at most in the database and the schema, as it does from target to target."""
    was, now = ([relation.identifier.lower() for relation in each.relations] for each in (old, new))
    return was == now
