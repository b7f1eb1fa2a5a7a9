"""What is known of each table's columns."""

import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from dbtol.lineage.tables.memory import Memory, seen_table
from dbtol.model import Column, Lineage, Node, Project, Relation, Table
from dbtol.model.memory import BuiltTable, Outdated, SeenTable
from dbtol.model.project import TABLE_KINDS
from dbtol.warehouses.dialects import DialectRules


class ColumnNames(Struct, frozen=True, gc=False, array_like=True):
    """The key of a stored trace is made from these."""

    columns: tuple[str, ...]
    whole: bool
    # From catalog.json, so the table may have gained columns since.
    dated: bool = False


_UNKNOWN = ColumnNames((), False)


class TableColumns(Protocol):
    """What resolving a statement asks about tables."""

    adapter: str

    def names(self, table: Table) -> ColumnNames: ...

    def table_at(self, relation: Relation) -> Table: ...


def key_of(relation: Relation) -> str:
    return relation.dotted.lower()


def _is_same_table(in_catalog: Relation, in_manifest: Relation) -> bool:
    """Adapters without databases differ in what they write for one."""
    seen, own = key_of(in_catalog), key_of(in_manifest)
    return seen == own or own.endswith(f".{seen}") or seen.endswith(f".{own}")


class KnownColumns:
    def __init__(self, project: Project, rules: DialectRules, memory: Memory) -> None:
        self.adapter = project.adapter
        self._memory = memory
        self._project = project
        self._rules = rules
        self._traced: dict[str, ColumnNames] = {}
        # Of the tables in `_traced`, where there are any.
        self._declared_above: dict[str, frozenset[str]] = {}
        self._outdated: dict[str, Outdated] = {}
        # Those that have other columns than their SQL and contract.
        self._standing: set[str] = set()
        # Most names are in many tables.
        self._spelt = lru_cache(maxsize=8192)(rules.spell_declared)
        # A table is asked for in bursts: by its own events, its tests and its children.
        self._described = lru_cache(maxsize=256)(self._describe)
        self._declared_by_id = lru_cache(maxsize=256)(self._declare)

    def remember(self, relation: Relation, columns: Sequence[str], whole: bool, declared: Iterable[str] = ()) -> None:
        """`declared` are those of `columns` that only YAML vouches for."""
        key = key_of(relation)
        self._traced[key] = ColumnNames(tuple(map(sys.intern, columns)), whole)
        self._declared_above.pop(key, None)
        self._standing.discard(key)
        if unconfirmed := frozenset(name.lower() for name in declared):
            self._declared_above[key] = unconfirmed

    def remember_standing(
        self, relation: Relation, columns: Sequence[str], whole: bool, declared: Iterable[str]
    ) -> None:
        """The columns of a table that dbt has added to. They override its contract."""
        self.remember(relation, columns, whole, declared)
        self._standing.add(key_of(relation))

    def seen_since(self, table: Table, at: datetime) -> tuple[str, ...]:
        """Its columns in a catalog.json that is newer than `at`, if there is one."""
        seen = self._newest_catalogued(table)
        return _top_level(seen.columns) if seen and seen.at > at else ()

    def forget(self, relation: Relation) -> None:
        self._standing.discard(key_of(relation))
        for of_traced in (self._traced, self._declared_above, self._outdated):
            of_traced.pop(key_of(relation), None)

    def distrust_catalog(self, table: Table, lineage: Lineage) -> bool:
        """Stop believing it about the columns that the lineage redefines. Says whether there are any."""
        seen = self._newest_catalogued(table)
        if seen and (outdated := self._memory.outdated(table.relation, lineage, seen.at)):
            self._outdated[key_of(table.relation)] = outdated
            return True
        return False

    def only_in_yaml(self, table: Table) -> frozenset[str]:
        """Those of its `names` that nothing else vouches for, in lower case."""
        names, key = self.names(table), key_of(table.relation)
        if names.whole or not names.columns:
            return frozenset()
        if key in self._traced:
            built, declared = self._traced[key].columns, self._declared_above.get(key, frozenset())
        else:
            earlier = self._memory.built(table.relation)
            built, declared = (_as_it_stands(earlier).columns, earlier.declared) if earlier else ((), frozenset())
        seen = self._catalogued(table)
        real = {name.lower() for name in built} - declared | {name.lower() for name in (seen.columns if seen else ())}
        return frozenset(name.lower() for name in names.columns) - real

    def as_built(self, table: Table, at: datetime) -> BuiltTable:
        """What to remember of a table that this run has built."""
        key = key_of(table.relation)
        names = self._from_build(table, self._traced.get(key, _UNKNOWN))
        declared = self._declared_above.get(key, frozenset())
        return BuiltTable(at, names.columns, names.whole, declared=declared, outdated=self._outdated.get(key))

    def table_at(self, relation: Relation) -> Table:
        """The project's table, if it has one there."""
        return next(iter(self.tables_at(relation)), Table(relation))

    def tables_at(self, relation: Relation) -> list[Table]:
        """The node that builds the table, then the sources that point at it."""
        key = key_of(relation)
        nodes = self._nodes_by_relation.get(key, ())
        return [Table(own, node.unique_id) for node in nodes for own in node.relations if key_of(own) == key]

    def names(self, table: Table) -> ColumnNames:
        """A source takes its columns, or at least their spelling, from the node that builds its table."""
        own = self._own_names(table)
        node = self._project.nodes.get(table.unique_id or "")
        if (
            node is None
            or node.source is None
            or (builder := next(iter(self.tables_at(table.relation)), table)) == table
        ):
            return own
        built = self._own_names(builder)
        if built.whole and not own.whole:
            return built
        return replace(own, columns=_respelt(own.columns, built.columns))

    def _own_names(self, table: Table) -> ColumnNames:
        """The newest knowledge wins: this run's build, else the later of an earlier build and a catalog.json."""
        traced = self._traced.get(key_of(table.relation))
        earlier = None if traced else self._memory.built(table.relation)
        built = _as_it_stands(earlier) if earlier else self._from_build(table, traced or _UNKNOWN)
        if built.whole and not earlier:
            return built
        catalogued = self._catalogued(table)
        if catalogued is None or not catalogued.columns:
            node = self._project.nodes.get(table.unique_id or "")
            declared = self._declared(node)
            if earlier and earlier.is_edited:
                # The YAML is of the edited model, so only what the last build had too is there either way.
                before = {name.lower() for name in earlier.columns}
                declared = tuple(name for name in declared if name.lower() in before)
            return built if built.whole else ColumnNames(_merged(built.columns, declared), False)
        seen = _respelt(_top_level(catalogued.columns), built.columns)
        if earlier and earlier.at < catalogued.at:
            return built if built.whole and seen == built.columns else ColumnNames(seen, True, dated=True)
        if built.whole:
            return built
        merged = _merged(seen, built.columns)
        return ColumnNames(merged, len(merged) == len(seen), dated=True)

    def _from_build(self, table: Table, traced: ColumnNames) -> ColumnNames:
        """The columns that building the node, as it is now, gives its table."""
        node = self._project.nodes.get(table.unique_id or "")
        if node and node.has_contract and node.columns and key_of(table.relation) not in self._standing:
            # dbt builds the table in the contract's order, whatever the SQL's.
            return ColumnNames(_respelt(self._declared(node), traced.columns), True)
        if node and node.seed_header is not None and not traced.whole:
            # Only Snowflake's adapter leaves a seed's columns unquoted.
            quoted = self._rules.fold is not str.upper
            header = (self._rules.spell_declared(name, quoted) for name in node.seed_header)
            seen = self._catalogued(table)
            return ColumnNames(_respelt(header, list(seen.columns) if seen else ()), True)
        return traced

    def columns(self, table: Table, also_named: tuple[str, ...]) -> tuple[Column, ...]:
        return self._described(table, also_named, self._traced.get(key_of(table.relation)))

    def _describe(self, table: Table, also_named: tuple[str, ...], _traced: ColumnNames | None) -> tuple[Column, ...]:
        """`_traced` is there to key the cache."""
        node = self._project.nodes.get(table.unique_id or "")
        documented = {self._spelt(each.name, each.quoted).lower(): each for each in node.columns} if node else {}
        seen = self._catalogued(table)
        types = {name.lower(): data_type for name, data_type in seen.columns.items()} if seen else {}
        names = self.names(table).columns
        if nested := [name for name in (*types, *documented) if "." in name]:
            roots = {name.lower() for name in names}
            names = _merged(names, (name for name in nested if name.partition(".")[0] in roots))
        if also_named:
            names = tuple(dict.fromkeys(names + also_named))
        return tuple([_described(name, documented.get(name.lower()), types.get(name.lower())) for name in names])

    def _declared(self, node: Node | None) -> tuple[str, ...]:
        return self._declared_by_id(node.unique_id) if node else ()

    def _declare(self, unique_id: str) -> tuple[str, ...]:
        columns = self._project.nodes[unique_id].columns
        # `address.city` documents a field of the column `address`.
        names = (self._spelt(column.name, column.quoted) for column in columns)
        quoted = {self._spelt(column.name, True) for column in columns if column.quoted}
        return _merged((), (name if name in quoted else name.partition(".")[0] for name in names))

    def _catalogued(self, table: Table) -> SeenTable | None:
        """Without the columns that later builds have redefined or dropped."""
        seen, key = self._newest_catalogued(table), key_of(table.relation)
        if seen is None:
            return None
        earlier = None if key in self._traced else self._memory.built(table.relation)
        if earlier and earlier.is_edited and (seen.at < earlier.at or _shows_only(seen, earlier)):
            return None
        outdated = earlier.outdated if earlier else self._outdated.get(key)
        if outdated is None or outdated.catalog_at < seen.at:
            return seen
        kept = {name: kind for name, kind in seen.columns.items() if name.lower() not in outdated.columns}
        return SeenTable(seen.at, kept)

    def _newest_catalogued(self, table: Table) -> SeenTable | None:
        """From the run's own catalog.json, unless a newer one is remembered."""
        facts = self._project.tables.get(table.unique_id or "")
        if facts is None or not _is_same_table(facts.relation, table.relation):
            return self._memory.seen(table.relation, after=None)
        return self._memory.seen(table.relation, after=facts.seen_at) or seen_table(facts)

    @cached_property
    def _nodes_by_relation(self) -> dict[str, list[Node]]:
        nodes = [node for node in self._project.nodes.values() if node.kind in TABLE_KINDS]
        by_relation: dict[str, list[Node]] = {}
        for node in sorted(nodes, key=lambda node: (node.source is not None, node.unique_id)):
            for relation in node.relations:
                by_relation.setdefault(key_of(relation), []).append(node)
        return by_relation


def _described(name: str, documented: Column | None, data_type: str | None) -> Column:
    if documented is None:
        return Column(name, data_type)
    if documented.name == name and data_type is None:
        return documented
    return replace(documented, name=name, data_type=data_type or documented.data_type)


def _top_level(names: Iterable[str]) -> tuple[str, ...]:
    """BigQuery's catalog lists a struct's fields after it, as `address.city`."""
    listed = dict.fromkeys(names)
    return tuple(name for name in listed if "." not in name or name.partition(".")[0] not in listed)


def _as_it_stands(earlier: BuiltTable) -> ColumnNames:
    """Of an edited model, nothing says whether the table has the old columns or new ones."""
    return _UNKNOWN if earlier.is_edited else ColumnNames(earlier.columns, earlier.whole)


def _shows_only(seen: SeenTable, built: BuiltTable) -> bool:
    """Whether a catalog.json shows no sign of a later build."""
    return {name.lower() for name in _top_level(seen.columns)} == {name.lower() for name in built.columns}


def _merged(first: tuple[str, ...], more: Iterable[str]) -> tuple[str, ...]:
    taken = {name.lower() for name in first}
    return (*first, *{name.lower(): name for name in more if name.lower() not in taken}.values())


def _respelt(names: Iterable[str], spellings: Sequence[str]) -> tuple[str, ...]:
    spelt = {name.lower(): name for name in spellings} | {name: name for name in spellings}
    return tuple(spelt.get(name) or spelt.get(name.lower(), name) for name in names)
