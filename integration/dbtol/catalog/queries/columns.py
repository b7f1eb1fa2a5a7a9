"""A node's columns, and a column's trace through the project."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, Literal, TypeVar

from sqlalchemy import Connection

from dbtol.catalog.errors import NotFoundError
from dbtol.catalog.health import listed
from dbtol.catalog.store.documents import COLUMNS, LINEAGE, Input, KnownColumn, Part, Record, Summary
from dbtol.catalog.view import View
from dbtol.graph.reach import reachable
from dbtol.model import EdgeKind, Status

T = TypeVar("T")
# A table's unique id or name, and a column's name in lower case.
Key = tuple[str, str]
# An input, and what is done to it: nothing, for a column that is passed through or renamed.
_Ingredient = tuple[Key, str]
Direction = Literal["upstream", "downstream", "both"]

# A key column can reach every model of a project.
DEFAULT_STEPS = 1000
_SAME_VALUES = (EdgeKind.PASSTHROUGH, EdgeKind.RENAME)


class ColumnRef(Record, frozen=True):
    # A unique id, or the name of a table that the project does not know.
    table: str
    column: str


class ColumnTest(Record, frozen=True):
    unique_id: str
    # `unique`, `not_null` and so on.
    name: str
    status: Status | None


class ColumnFacts(Record, frozen=True):
    table: str
    table_name: str
    name: str
    data_type: str | None
    description: str
    # Where the description is inherited from.
    described_by: ColumnRef | None
    tags: tuple[str, ...]
    constraints: tuple[str, ...]
    meta: Mapping[str, Any]
    tests: tuple[ColumnTest, ...]


class Step(Record, frozen=True):
    """`target` is made from `source`, in the SQL of the target's model. Both are places in the trace's `columns`."""

    source: int
    target: int
    kind: EdgeKind
    formula: str | None
    # From the traced column: negative upstream, positive downstream.
    distance: int


class Gap(Record, frozen=True):
    table: str
    table_name: str
    reason: str


class Trace(Record, frozen=True):
    # The traced column is the first.
    columns: list[ColumnFacts]
    # Nearest first.
    steps: list[Step]
    gaps: list[Gap]
    # There are more steps than were asked for.
    cut: bool


def find_column(view: View, text: str) -> tuple[Summary, str]:
    """Reads NODE.COLUMN, where either part may have dots of its own."""
    parts = text.split(".")
    for count in range(len(parts) - 1, 0, -1):
        if node := view.lookup(".".join(parts[:count])):
            return node, ".".join(parts[count:]).strip('"`')
    if len(parts) == 1 or view.lookup(text):
        raise NotFoundError(f"{text!r} names no column", hint="Write NODE.COLUMN.")
    return view.find(".".join(parts[:-1])), parts[-1]


def node_columns(view: View, unique_id: str) -> tuple[list[ColumnFacts], tuple[str, ...]]:
    """With the reasons why the list, or its lineage, may be incomplete."""
    with view.database.reading() as connection:
        walk = _Walk(view, connection)
        traced = walk.lineage.of(unique_id)
        columns = [walk.facts(unique_id, column) for column in walk.columns.of(unique_id) or ()]
    return columns, traced.gaps if traced else ()


def trace_column(
    view: View, node: str, column: str, direction: Direction = "both", limit: int | None = DEFAULT_STEPS
) -> Trace:
    """`limit` is on the steps in each direction."""
    unique_id = view.find(node).unique_id
    with view.database.reading() as connection:
        walk = _Walk(view, connection)
        start = walk.start(unique_id, column)

        def downstream(keys: list[Key]) -> Iterator[tuple[Key, Key, Input]]:
            return walk.out_of_inlined(start) if start in keys and walk.is_inlined(unique_id) else walk.downstream(keys)

        steps, cut = [], False
        for sign, follow in ((-1, walk.upstream), (1, downstream)):
            if direction in ("both", "upstream" if sign < 0 else "downstream"):
                found, was_cut = _steps(start, sign, follow, limit)
                steps += found
                cut |= was_cut
        keys = dict.fromkeys([start, *(key for source, target, _, _ in steps for key in (source, target))])
        places = {key: index for index, key in enumerate(keys)}
        walk.columns.load(table for table, _ in keys)
        return Trace(
            [walk.facts(table, walk.column(table, name)) for table, name in keys],
            [Step(places[s], places[t], edge.kind, edge.formula, distance) for s, t, edge, distance in steps],
            [Gap(table, walk.name(table), reason) for table, reason in walk.gaps],
            cut,
        )


def _steps(
    start: Key, sign: int, follow: Callable[[list[Key]], Iterable[tuple[Key, Key, Input]]], limit: int | None
) -> tuple[list[tuple[Key, Key, Input, int]], bool]:
    steps: list[tuple[Key, Key, Input, int]] = []
    seen, frontier, distance = {start}, [start], 0
    while frontier:
        distance += sign
        previous, frontier = frontier, []
        for source, target, edge in follow(previous):
            if len(steps) == limit:
                return steps, True
            steps.append((source, target, edge, distance))
            if (further := source if sign < 0 else target) not in seen:
                seen.add(further)
                frontier.append(further)
    return steps, False


def _builds_on(later: _Ingredient, earlier: _Ingredient) -> bool:
    return later[0] == earlier[0] and earlier[1] in later[1]


class _Documents(Generic[T]):
    """Read as they are needed, many at a time where that is known."""

    def __init__(self, view: View, connection: Connection, part: Part[T]) -> None:
        self._view, self._connection, self._part = view, connection, part
        self._held: dict[str, T | None] = {}

    def load(self, tables: Iterable[str]) -> None:
        ids = {each: self._view.ids[each] for each in tables if each not in self._held and each in self._view.nodes}
        # The lineage of another project's table leads to nodes that this view lacks.
        own = [i for each, i in ids.items() if self._part is not LINEAGE or not self._view.states[each].external]
        found = self._part.read(self._connection, own)
        self._held.update((each, found.get(node_id)) for each, node_id in ids.items())

    def of(self, table: str) -> T | None:
        if table not in self._held:
            self.load([table])
        return self._held.get(table)


class _Walk:
    def __init__(self, view: View, connection: Connection) -> None:
        self._view = view
        self.columns = _Documents(view, connection, COLUMNS)
        self.lineage = _Documents(view, connection, LINEAGE)
        self.gaps: dict[tuple[str, str], None] = {}
        self._spellings: dict[Key, str] = {}
        self._recipes: dict[Key, frozenset[_Ingredient]] = {}
        self._inputs: dict[str, dict[str, tuple[Input, ...]]] = {}

    def name(self, table: str) -> str:
        return self._view.by_id[self._view.ids[table]].label if table in self._view.ids else table

    def start(self, table: str, column: str) -> Key:
        key = (table, column.lower())
        names = [each.name for each in self.columns.of(table) or ()]
        # A source's columns need not be declared: it is enough that a model reads one.
        if key[1] not in map(str.lower, names) and not any(self.downstream([key])):
            traced = self.lineage.of(table)
            known = f"Its known columns are {listed(names, len(names))}." if names else "No column of it is known."
            hint = " ".join([known, *(traced.gaps if traced else ())])
            raise NotFoundError(f"{self.name(table)} has no column {column!r}", hint=hint)
        self.gaps.clear()
        return key

    def upstream(self, keys: list[Key]) -> Iterator[tuple[Key, Key, Input]]:
        self.lineage.load(table for table, _ in keys)
        for key in keys:
            table = key[0]
            if traced := self.lineage.of(table):
                self.note(table, traced.gaps)
                if not traced.gaps and key[1] not in self._inputs_of(table):
                    self.note(table, [f"Its SQL has no column {key[1]}."])
            elif table in self._view.states and not self._view.states[table].defined:
                self.note(table, ["It has left the project. The trace goes on once its readers are built again."])
            elif table not in self._view.nodes:
                self.note(table, ["It is not a built model or a declared source, so the trace ends here."])
            elif self._view.states[table].external:
                self.note(table, [f"The project {self._view.nodes[table].package} builds it, and has the rest."])
            yield from ((self._key(edge), key, edge) for edge in self._inputs_of(table).get(key[1], ()))

    def downstream(self, keys: list[Key]) -> Iterator[tuple[Key, Key, Input]]:
        wanted = defaultdict(set)
        for table, column in keys:
            wanted[table].add(column)
        readers = dict.fromkeys(reader for table in wanted for reader in self._readers(table))
        self.lineage.load(readers)
        for reader in readers:
            if traced := self.lineage.of(reader):
                self.note(reader, traced.gaps)
                for name, edges in traced.columns.items():
                    for edge in edges:
                        if edge.table in wanted and edge.column.lower() in wanted[edge.table]:
                            self._spellings[reader, name.lower()] = name
                            yield self._key(edge), (reader, name.lower()), edge

    def out_of_inlined(self, key: Key) -> Iterator[tuple[Key, Key, Input]]:
        """The lineage of an ephemeral model's readers skips it, so they take its column where they take its inputs."""
        self.note(key[0], ["It is ephemeral, so its readers' columns are matched by what they are made from."])
        made_from = self._recipe(key)
        for reader in self._readers(key[0]) if made_from else ():
            for name, edges in self._inputs_of(reader).items():
                recipe = self._recipe((reader, name))
                if all(any(_builds_on(its, part) for its in recipe) for part in made_from):
                    kind, formula = EdgeKind.PASSTHROUGH if name == key[1] else EdgeKind.RENAME, None
                    if recipe != made_from:
                        kind, formula = EdgeKind.TRANSFORMED, next((e.formula for e in edges if e.formula), None)
                    yield key, (reader, name), Input(*key, kind, formula)

    def column(self, table: str, key: str) -> KnownColumn:
        known = (each for each in self.columns.of(table) or () if each.name.lower() == key)
        return next(known, None) or KnownColumn(self._spellings.get((table, key), key))

    def facts(self, table: str, column: KnownColumn) -> ColumnFacts:
        description, origin = column.description, None
        if not description:
            same = reachable([(table, column.name.lower())], self._same_upstream)
            above = ((key[0], self.column(*key)) for key in same)
            description, origin = next(
                ((c.description, ColumnRef(each, c.name)) for each, c in above if c.description), ("", None)
            )
        tests = tuple(self._tests(table, column.name.lower()))
        labels = (column.tags, column.constraints, column.meta or {}, tests)
        return ColumnFacts(table, self.name(table), column.name, column.data_type, description, origin, *labels)

    def _tests(self, table: str, column: str) -> Iterator[ColumnTest]:
        for each in self._view.tests.get(table, ()):
            node, verdict = self._view.nodes[each], self._view.states[each].verdict
            if node.test and (node.test.column or "").lower() == column:
                yield ColumnTest(each, node.test.generic_name or node.name, verdict.status if verdict else None)

    def _same_upstream(self, key: Key) -> list[Key]:
        """Stops at a column that has a description. One that is partly computed inherits none."""
        edges = self._inputs_of(key[0]).get(key[1], ())
        if not edges or self.column(*key).description:
            return []
        is_same = all(edge.kind in _SAME_VALUES for edge in edges)
        return [*self._same_inlined(key), *(map(self._key, edges) if is_same else ())]

    def _same_inlined(self, key: Key) -> list[Key]:
        """The columns with its values in the ephemeral models above it, which its lineage skips. Nearest first."""
        above = reachable([key[0]], lambda each: filter(self.is_inlined, self._view.parents(each)))
        recipe = self._recipe(key)
        return [
            (table, name)
            for table in list(above)[1:]
            for name in sorted(self._inputs_of(table), key=key[1].__ne__)
            if self._recipe((table, name)) == recipe
        ]

    def _recipe(self, key: Key) -> frozenset[_Ingredient]:
        if key not in self._recipes:
            self._recipes[key] = frozenset(
                ((edge.table, edge.column.lower()), "" if edge.kind in _SAME_VALUES else edge.formula or edge.kind)
                for edge in self._inputs_of(key[0]).get(key[1], ())
            )
        return self._recipes[key]

    def _inputs_of(self, table: str) -> Mapping[str, tuple[Input, ...]]:
        if table not in self._inputs:
            traced = self.lineage.of(table)
            self._inputs[table] = {name.lower(): edges for name, edges in traced.columns.items()} if traced else {}
        return self._inputs[table]

    def _key(self, edge: Input) -> Key:
        key = (edge.table, edge.column.lower())
        self._spellings.setdefault(key, edge.column)
        return key

    def is_inlined(self, table: str) -> bool:
        return table in self._view.nodes and self._view.nodes[table].materialized == "ephemeral"

    def _readers(self, table: str) -> Iterable[str]:
        def children(each: str) -> list[str]:
            return self._view.children(each) if each == table or self.is_inlined(each) else []

        by_hand = self._view.readers_by_hand.get(table, ())
        return [*(each for each in reachable([table], children) if each != table), *by_hand]

    def note(self, table: str, reasons: Iterable[str]) -> None:
        self.gaps.update(((table, reason), None) for reason in reasons)
