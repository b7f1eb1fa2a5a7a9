"""What earlier runs taught about tables. The store and run folders hold these records, so they are formats."""

from datetime import datetime

from msgspec import Struct

from dbtol.model.lineage import Edge, EdgeKind, Influence, Lineage, Star, Table, Use
from dbtol.model.relation import Relation


class Outdated(Struct, frozen=True, gc=False):
    """Columns that a build has redefined or dropped. A catalog.json of this time, or older, is wrong about them."""

    catalog_at: datetime
    # In lower case.
    columns: frozenset[str]


class BuiltTable(Struct, frozen=True, gc=False, omit_defaults=True):
    """A table's columns, as its last successful build left them."""

    at: datetime
    columns: tuple[str, ...]
    # `columns` lists every column of the table.
    whole: bool
    # Those of `columns` that only YAML vouches for, in lower case.
    declared: frozenset[str] = frozenset()
    outdated: Outdated | None = None
    # The materialization, if it left a table that a later build may add to.
    added_to_as: str | None = None
    # When its run began, if that was over by the time we read it.
    run_began: datetime | None = None
    # Checksums of the code that gave it these columns, by table: its own, and that of the tables behind its `*`.
    code: dict[str, str] = {}
    # The project's code is no longer that code, so a run that we did not see may have given it other columns.
    is_edited: bool = False


class SeenTable(Struct, frozen=True, gc=False):
    """A table's columns and their types, as a catalog.json had them."""

    at: datetime
    columns: dict[str, str | None]


class PackedTable(Struct, frozen=True, gc=False, array_like=True):
    database: str
    schema: str
    identifier: str
    rendered: str
    unique_id: str | None

    @staticmethod
    def of(table: Table) -> "PackedTable":
        relation = table.relation
        return PackedTable(relation.database, relation.schema, relation.identifier, relation.rendered, table.unique_id)

    def unpacked(self) -> Table:
        return Table(Relation(self.database, self.schema, self.identifier, self.rendered), self.unique_id)


class PackedLineage(Struct, frozen=True, gc=False, array_like=True):
    """A Lineage that names each table once, and then by its position."""

    tables: tuple[PackedTable, ...]
    columns: dict[str, tuple[tuple[int, str, EdgeKind, str | None, bool], ...]]
    influences: tuple[tuple[int, str, Use], ...]
    gaps: tuple[str, ...]
    whole: bool
    star: tuple[tuple[int, ...], frozenset[str]] | None
    row_keys: tuple[tuple[int, str, Use], ...] = ()

    @staticmethod
    def of(lineage: Lineage, *, formulas: bool = True) -> "PackedLineage":
        number = {table: position for position, table in enumerate(lineage.tables)}
        star = lineage.star if lineage.star and number.keys() >= set(lineage.star.tables) else None
        columns = {
            name: tuple(
                [(number[e.table], e.column, e.kind, e.formula if formulas else None, e.aggregated) for e in edges]
            )
            for name, edges in lineage.columns.items()
        }
        return PackedLineage(
            tables=tuple(map(PackedTable.of, lineage.tables)),
            columns=columns,
            influences=tuple((number[each.table], each.column, each.use) for each in lineage.influences),
            gaps=lineage.gaps,
            whole=lineage.whole,
            star=(tuple(number[table] for table in star.tables), star.excludes) if star else None,
            row_keys=tuple((number[each.table], each.column, each.use) for each in lineage.row_keys),
        )

    def unpacked(self) -> Lineage:
        tables = tuple(table.unpacked() for table in self.tables)
        columns = {
            name: tuple(
                [Edge(tables[at], column, kind, formula, grouped) for at, column, kind, formula, grouped in edges]
            )
            for name, edges in self.columns.items()
        }
        return Lineage(
            columns,
            row_keys=tuple(Influence(tables[at], column, use) for at, column, use in self.row_keys),
            influences=tuple([Influence(tables[at], column, use) for at, column, use in self.influences]),
            tables=tables,
            gaps=self.gaps,
            whole=self.whole,
            star=Star(tuple(tables[at] for at in self.star[0]), self.star[1]) if self.star else None,
        )


class Recalled(Struct):
    """What the memory gave one run, by each table's dotted name in lower case."""

    built: dict[str, BuiltTable] = {}
    seen: dict[str, SeenTable] = {}
    lineages: dict[str, PackedLineage] = {}
    # Of the tables that the run itself traced.
    outdated: dict[str, Outdated] = {}
    # Of those that it added to, as they were before.
    standing: dict[str, tuple[BuiltTable, PackedLineage]] = {}

    @property
    def is_empty(self) -> bool:
        return not (self.built or self.seen or self.outdated or self.standing)
