"""Where one node's columns come from."""

from collections.abc import Mapping
from enum import Enum

from msgspec import Struct

from dbtol.model.relation import Relation


class EdgeKind(str, Enum):
    PASSTHROUGH = "passthrough"
    RENAME = "rename"
    TRANSFORMED = "transformed"
    MATCHED_BY_NAME = "matched_by_name"
    # A `*` brings the column, if it exists, and only YAML says that it does.
    DECLARED = "declared"


class Use(str, Enum):
    JOIN = "JOIN"
    FILTER = "FILTER"
    GROUP_BY = "GROUP_BY"
    SORT = "SORT"
    # The rest decide rows too, but OpenLineage has no name for them.
    DISTINCT = "DISTINCT"
    UNNEST = "UNNEST"
    LIMIT = "LIMIT"
    # A clause names both a column and an alias.
    SHADOWED = "SHADOWED"
    # An incremental model's key, or a name in a branch that another run may take.
    INCREMENTAL = "INCREMENTAL"
    HOOK = "HOOK"
    # Jinja queries the table to write the SQL.
    INTROSPECTION = "INTROSPECTION"
    # Jinja asks for the table's columns alone.
    COLUMN_LIST = "COLUMN_LIST"


EVENT_USES = frozenset({Use.JOIN, Use.FILTER, Use.GROUP_BY, Use.SORT})


class Table(Struct, frozen=True, cache_hash=True):
    """A real table that a node reads."""

    relation: Relation
    # None for a table that the project does not know.
    unique_id: str | None = None


class Edge(Struct, frozen=True, gc=False):
    table: Table
    column: str
    kind: EdgeKind
    # SQL text, so it may hold a secret.
    formula: str | None = None
    aggregated: bool = False


class Influence(Struct, frozen=True, gc=False):
    """A column that decides which rows come out, or their order."""

    table: Table
    column: str
    use: Use


class Star(Struct, frozen=True):
    """A `*` whose columns are not all known. Each unlisted column passes through it from these tables."""

    tables: tuple[Table, ...]
    # Lower-case names that it leaves out.
    excludes: frozenset[str]


class Lineage(Struct, frozen=True):
    # In the table's order. A constant has no edges.
    columns: Mapping[str, tuple[Edge, ...]]
    influences: tuple[Influence, ...] = ()
    # The node's parents, then the tables that its SQL names by hand.
    tables: tuple[Table, ...] = ()
    # Why columns or edges may be missing, in words. Empty when the lineage is whole.
    gaps: tuple[str, ...] = ()
    # `columns` lists every column of the table.
    whole: bool = False
    # Set where such a `*` is the only gap.
    star: Star | None = None
    # The influences that events leave out. The column `*` stands for any.
    row_keys: tuple[Influence, ...] = ()
