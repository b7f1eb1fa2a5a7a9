"""The column graph: where each column comes from, where it goes, and every other use of it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from attrs import define, field, frozen

from dbtol.lineage.graph.node_graph import NodeGraph
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS, ColumnInput, NodeLineage, RowInput
from dbtol.model import EdgeKind, Kind, Use
from dbtol.model.graph_walks import reachable
from dbtol.model.project import SEMANTIC_KINDS, TABLE_KINDS

TRACED_KINDS = frozenset({Kind.MODEL, Kind.SNAPSHOT})
_NOT_COMPILED = "The model was not compiled, so there is no SQL to trace."
_NOT_SQL = "Only SQL models are traced by column."

# Gives the lineage of those of the nodes that have one.
LineageLoader = Callable[[Collection[str]], Mapping[str, NodeLineage]]


class ColumnId(NamedTuple):
    """A tuple, since it is the key of every walk. As a record of attrs it makes them 15% slower."""

    # A unique id, or the name of a table that the project does not know.
    node: str
    # As `column_key` gives it, or ALL_COLUMNS.
    column: str


@frozen
class ColumnEdge:
    """The values of `source` go into `target`. They go into ALL_COLUMNS of an exposure, and of what is not traced."""

    source: ColumnId
    target: ColumnId
    # None where the target is ALL_COLUMNS.
    kind: EdgeKind | None = None
    formula: str | None = None
    # Why the values may not really go there. None when lineage shows that they do.
    doubt: str | None = None


@frozen
class ColumnUse:
    """`node` joins, filters, groups or sorts by `column`."""

    column: ColumnId
    node: str
    use: Use


def column_key(name: str) -> str:
    return name.strip().casefold()


@define
class _Readers:
    """How a node's children read it. The dicts are by column key."""

    edges: dict[str, list[tuple[str, str, ColumnInput]]] = field(factory=lambda: defaultdict(list))
    uses: dict[str, list[tuple[str, Use]]] = field(factory=lambda: defaultdict(list))
    row_keys: dict[str, list[tuple[str, Use]]] = field(factory=lambda: defaultdict(list))
    # Children with the reason why they may read the column, or any column.
    possible: dict[str, list[tuple[str, str | None]]] = field(factory=lambda: defaultdict(list))
    # Children with a `*` over it whose columns are not all known.
    stars: list[str] = field(factory=list)


class ColumnGraph:
    """Loads and indexes lineage as it is asked for, since a question touches few of a project's tables."""

    def __init__(self, nodes: NodeGraph, load: LineageLoader) -> None:
        self.nodes = nodes
        self._load = load
        self._lineages: dict[str, NodeLineage | None] = {}
        self._inputs: dict[str, dict[str, tuple[ColumnInput, ...]]] = {}
        self._readers: dict[str, _Readers] = {}

    def load(self, unique_ids: Iterable[str]) -> None:
        """Spares a query for each node, where the caller knows which it will ask about."""
        if missing := {each for each in unique_ids if each not in self._lineages}:
            found = self._load(missing)
            self._lineages.update((each, found.get(each)) for each in missing)

    def load_readers(self, unique_ids: Iterable[str]) -> None:
        self.load(child for each in set(unique_ids) for child in self.nodes.children(each))

    def lineage(self, unique_id: str) -> NodeLineage | None:
        if unique_id not in self._lineages:
            self.load([unique_id])
        return self._lineages[unique_id]

    def untraced_reason(self, unique_id: str) -> str | None:
        """Why a model, a snapshot or a part of the semantic layer may hold anything that its parents hold."""
        kind = Kind.of(unique_id)
        if kind not in TRACED_KINDS and kind not in SEMANTIC_KINDS:
            return None
        if lineage := self.lineage(unique_id):
            return lineage.untraced_reason
        return _NOT_COMPILED if kind in TRACED_KINDS else None

    def inputs(self, column: ColumnId) -> list[ColumnEdge] | None:
        """What the column is made from. None if its node's lineage does not know the column."""
        found = self._inputs_by_column(column.node).get(column.column)
        if found is not None:
            return [
                ColumnEdge(ColumnId(each.table, column_key(each.column)), column, each.kind, each.formula)
                for each in found
            ]
        lineage = self.lineage(column.node)
        if lineage and lineage.star_tables and column.column not in lineage.star_excludes:
            sources = (ColumnId(table, column.column) for table in lineage.star_tables)
            return [ColumnEdge(source, column, EdgeKind.PASSTHROUGH) for source in sources]
        return None

    def outputs(self, column: ColumnId) -> Iterator[ColumnEdge]:
        """Where the column's values go next. In doubt, everywhere that they might."""
        readers = self._readers_of(column.node)
        for key in dict.fromkeys((ALL_COLUMNS, column.column)):
            for child, doubt in readers.possible.get(key, ()):
                yield ColumnEdge(column, ColumnId(child, ALL_COLUMNS), doubt=doubt)
        for other in self.nodes.same_table(column.node):
            yield ColumnEdge(column, ColumnId(other, column.column), EdgeKind.PASSTHROUGH)
        for key in holders(column.column, readers.edges):
            doubt = None if column.column in (key, ALL_COLUMNS) else f"Lineage does not tell the fields of {key} apart."
            source = ColumnId(column.node, key)
            for child, name, how in readers.edges[key]:
                yield ColumnEdge(source, ColumnId(child, column_key(name)), how.kind, how.formula, doubt)
        for child in readers.stars:
            if self._passes_star(child, column.column):
                yield ColumnEdge(column, ColumnId(child, column.column), EdgeKind.PASSTHROUGH)

    def uses(self, column: ColumnId) -> Iterator[ColumnUse]:
        """The nodes whose rows, or their order, the column decides."""
        uses = self._readers_of(column.node).uses
        for key in holders(column.column, uses):
            for child, use in uses[key]:
                yield ColumnUse(ColumnId(column.node, key), child, use)

    def row_uses(self, column: ColumnId) -> Iterator[ColumnUse]:
        """`uses`, then every other way in which the column may decide a node's rows, such as DISTINCT or a hook."""
        yield from self.uses(column)
        row_keys = self._readers_of(column.node).row_keys
        for key in dict.fromkeys((*holders(column.column, row_keys), ALL_COLUMNS)):
            for child, use in row_keys.get(key, ()):
                yield ColumnUse(column, child, use)

    def tests(self, column: ColumnId) -> Iterator[str]:
        """The tests that are declared on the column."""
        for unique_id in self.nodes.tests(column.node):
            test = self.nodes.nodes[unique_id].test
            if test and test.subject in (None, column.node) and column_key(test.column or "") == column.column:
                yield unique_id

    def is_named_by_a_reader(self, column: ColumnId) -> bool:
        """Whether some SQL names it, also behind a `*`. That shows that its table has the column."""
        key = column.column

        def through_stars(unique_id: str) -> list[str]:
            return [child for child in self._readers_of(unique_id).stars if self._passes_star(child, key)]

        readers = map(self._readers_of, reachable([column.node], through_stars))
        return any(key in each.edges or key in each.uses for each in readers)

    def columns_read_from(self, unique_id: str) -> list[str]:
        """The columns that its children's SQL names, as the first of them spells each."""
        readers = self._readers_of(unique_id)
        return [self.spelling(ColumnId(unique_id, key)) for key in dict.fromkeys([*readers.edges, *readers.uses])]

    def spelling(self, column: ColumnId) -> str:
        """As its node's SQL spells it, else as a reader's does."""
        lineage = self.lineage(column.node)
        for name in lineage.columns if lineage else ():
            if column_key(name) == column.column:
                return name
        edges = self._readers_of(column.node).edges.get(column.column, ())
        return next((how.column for _, _, how in edges), column.column)

    def _inputs_by_column(self, unique_id: str) -> Mapping[str, tuple[ColumnInput, ...]]:
        if unique_id not in self._inputs:
            lineage = self.lineage(unique_id)
            columns = lineage.columns if lineage else {}
            self._inputs[unique_id] = {column_key(name): inputs for name, inputs in columns.items()}
        return self._inputs[unique_id]

    def _passes_star(self, child: str, key: str) -> bool:
        lineage = self.lineage(child)
        assert lineage is not None
        return key not in lineage.star_excludes and key not in self._inputs_by_column(child)

    def _readers_of(self, parent: str) -> _Readers:
        if parent not in self._readers:
            readers = self._readers[parent] = _Readers()
            self.load_readers([parent])
            for child in self.nodes.children(parent):
                self._index_possible_reads(readers, parent, child)
                if lineage := self._lineages[child]:
                    _index_lineage(readers, parent, child, lineage)
        return self._readers[parent]

    def _index_possible_reads(self, readers: _Readers, parent: str, child: str) -> None:
        kind = self.nodes.nodes[child].kind
        if kind is Kind.EXPOSURE:
            readers.possible[ALL_COLUMNS].append((child, None))
        elif reason := self.untraced_reason(child):
            readers.possible[ALL_COLUMNS].append((child, reason))
        # Functions have no column lineage, on the way in or out.
        elif (kind not in TABLE_KINDS and self._lineages[child] is None) or Kind.of(parent) is Kind.FUNCTION:
            readers.possible[ALL_COLUMNS].append((child, _NOT_SQL))
        elif lineage := self._lineages[child]:
            for each in lineage.possible_inputs:
                if each.table == parent:
                    readers.possible[each.column].append((child, each.reason))


def _index_lineage(readers: _Readers, parent: str, child: str, lineage: NodeLineage) -> None:
    for name, inputs in lineage.columns.items():
        for each in inputs:
            if each.table == parent:
                readers.edges[column_key(each.column)].append((child, name, each))
    for used in lineage.row_inputs:
        if used.table == parent:
            readers.uses[column_key(used.column)].append((child, used.use))
    for used in lineage.row_keys:
        if used.table == parent:
            readers.row_keys[column_key(used.column)].append((child, used.use))
    if parent in lineage.star_tables:
        readers.stars.append(child)


def all_inputs(lineage: NodeLineage) -> list[ColumnInput | RowInput]:
    """The columns that its SQL selects, joins, filters, groups or sorts by."""
    return [*(each for inputs in lineage.columns.values() for each in inputs), *lineage.row_inputs]


def holders(key: str, columns: Collection[str]) -> list[str]:
    """Those of a table's `columns` that hold the data of `key`. `address.city` is held by `address`."""
    if key == ALL_COLUMNS:
        return list(columns)
    return [each for each in dict.fromkeys((key, key.partition(".")[0])) if each in columns]
