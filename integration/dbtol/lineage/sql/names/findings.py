"""What the walk finds out beside lineage, when it is asked to: what a statement needs, its faults, and its meaning."""

import hashlib
from collections.abc import Collection, Iterable
from enum import Flag, auto

from attrs import define, field
from sqlglot import exp

from dbtol.lineage.sql.row_schema import Origin, RowSchema
from dbtol.lineage.statement import UNLISTED, Fault, Need, SqlFault

# In a group of origins: a column that the SQL itself lists.
LISTED: Origin = (-1, "")


def digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).hexdigest()


class Trait(Flag):
    """What a value depends on or does, beyond the one row that it is worked out for."""

    AGGREGATES = auto()
    GENERATES_ROWS = auto()
    READS_OTHER_ROWS = auto()
    READS_OUTER_QUERY = auto()


@define(eq=False)
class Requirements:
    """What one CTE, or the query outside all CTEs, asks of the tables."""

    groups: dict[tuple[Need, tuple[Origin, ...]], None] = field(factory=dict)
    faults: dict[SqlFault, None] = field(factory=dict)
    ctes_read: list["Requirements"] = field(factory=list)


@define(eq=False)
class Findings:
    # Lower-case names whose values count as deciding rows, wherever they are selected.
    watched: Collection[str]
    # Of the CTE or query that is being read.
    requirements: Requirements = field(factory=Requirements)
    of_ctes: list[Requirements] = field(factory=list)
    reused_aliases: set[str] = field(factory=set)
    # False once the SQL has shown a form whose meaning a digest would not hold.
    is_exact: bool = True
    # What the walk made of each name, by the `id` of its first part, and of each query and `*`, by that of its node.
    names: dict[int, str] = field(factory=dict)
    rows: dict[int, RowSchema] = field(factory=dict)
    traits: dict[str, Trait] = field(factory=dict)
    # The digests of values that decide the statement's rows in ways that its clauses do not show.
    deciding: set[str] = field(factory=set)

    def need(self, need: Need, group: Iterable[Origin]) -> None:
        if (origins := tuple(dict.fromkeys(group))) and origins != (LISTED,):
            self.requirements.groups[need, origins] = None

    def fault(self, fault: SqlFault) -> None:
        self.requirements.faults[fault] = None

    def count(self, rows: RowSchema, first: int | None = None) -> None:
        """The SQL takes these rows' columns by position: all, or the `first` so many."""
        if first and first > len(rows.fields) and not rows.unlisted:
            self.fault(SqlFault(Fault.POSITION, str(first)))
        is_placed = first is not None and first <= rows.placed
        origins = [origin for each in rows.fields[: first if is_placed else None] for origin in each.copied]
        if not is_placed:
            origins += [(table.number, UNLISTED) for each in rows.unlisted for table in each.tables]
        for origin in origins:
            self.need(Need.COUNTED, (origin, LISTED))

    def line_up(self, branches: Iterable[RowSchema]) -> None:
        """The branches of a union still line up if the `*` of each loses the same column."""
        group: list[Origin] = []
        for rows in branches:
            numbers = [number for each in rows.fields for number, _ in each.copied]
            numbers += [table.number for each in rows.unlisted for table in each.tables]
            group += [(number, UNLISTED) for number in dict.fromkeys(numbers)] or [LISTED]
        self.need(Need.COUNTED, group)

    def allow_only(self, node: exp.Expr, parts: Collection[str]) -> None:
        """A digest holds only the parts of a node that it knows."""
        if any(value and key not in parts for key, value in node.args.items()):
            self.is_exact = False

    def mark(self, value: str, traits: Iterable[Trait | None]) -> str:
        for trait in filter(None, traits):
            self.traits[value] = self.traits.get(value, trait) | trait
        return value

    def has(self, value: str, trait: Trait) -> bool:
        return value in self.traits and trait in self.traits[value]
