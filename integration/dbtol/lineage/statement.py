"""All that is known of one SQL statement, once its names are resolved."""

from collections import defaultdict
from collections.abc import Collection
from enum import Enum
from functools import cached_property

from attrs import field, frozen
from msgspec import Struct

from dbtol.model import Lineage

# A table's unique id, or its dotted name if the project does not know it, and a column's name, case-folded.
TableColumn = tuple[str, str]
# In place of a column's name: each of the table's columns that is not known.
UNLISTED = "*"
# In place of a table's column: one that the SQL itself lists, and that stays whatever a table loses.
FIXED: TableColumn = ("", "")


class Need(str, Enum):
    """What becomes of a statement when a column goes. The gravest is first."""

    # It fails.
    NAMED = "named"
    # A `*` brings the column to where positions count, as in a union. It fails, or reads the wrong columns.
    COUNTED = "counted"
    # A name in it may mean this column, or may come to mean an alias or a column of an outer query.
    SHADOWED = "shadowed"


class Needs(Struct, frozen=True, dict=True):
    """The columns that a statement cannot do without. One that only a `*` passes on is not among them."""

    # Groups of columns. A name is left without its column once all of its group are gone, as after UNION BY NAME.
    # Positions shift if a part of a group goes, since the branches of a union still line up if all lose a column.
    groups: tuple[tuple[Need, tuple[TableColumn, ...]], ...] = ()
    # The aliases that a select gives, and then uses in another of its columns or clauses.
    aliases: frozenset[str] = frozenset()

    def of(self, column: TableColumn, lost_with: Collection[TableColumn] = ()) -> Need | None:
        """What becomes of the statement without the column, if those in `lost_with` go too."""
        found = self.all_of(column, lost_with)
        return next((need for need in Need if need in found), None)

    def all_of(self, column: TableColumn, lost_with: Collection[TableColumn] = ()) -> set[Need]:
        found = set()
        for need, group in (*self._by_column.get(column, ()), *self._by_column.get((column[0], UNLISTED), ())):
            members = ((table, column[1] if name == UNLISTED else name) for table, name in group)
            all_go = all(each == column or each in lost_with for each in members)
            if all_go != (need is Need.COUNTED):
                found.add(need)
        return found

    @cached_property
    def _by_column(self) -> dict[TableColumn, list[tuple[Need, tuple[TableColumn, ...]]]]:
        by_column = defaultdict(list)
        for need, group in self.groups:
            for column in group:
                by_column[column].append((need, group))
        return by_column


class Fault(Enum):
    MISSING = "It reads the column {}, which does not exist."
    AMBIGUOUS = "The name {} is ambiguous: several of its tables have such a column."
    UNION = "The branches of a union no longer line up: they have {} columns."
    POSITION = "It takes column {} by position, and there are fewer."
    AGGREGATE = "It groups by column {} by position, and that is now an aggregate."
    UNGROUPED = "Its GROUP BY goes by position, and no longer reaches {}."
    DUPLICATE = "Two of its columns are named {}."


class SqlFault(Struct, frozen=True, array_like=True):
    """Why the warehouse would refuse a statement."""

    fault: Fault
    name: str
    # False where the name may be a keyword or a struct's field, a table's columns may be out of date, or the
    # statement has a form without a `Meaning`.
    is_sure: bool = True

    @property
    def message(self) -> str:
        return self.fault.value.format(self.name)


class Meaning(Struct, frozen=True, array_like=True):
    """Digests of what a query does, which leave out how it is written and where its tables are built.

    Queries with the same `rows` give the same rows from the same tables, and in those rows, columns with the same
    digest hold the same values. Queries that mean the same may still have different digests.
    """

    rows: str
    # Names and digests, in order. The name is empty if the warehouse makes it up, or else may be UNLISTED.
    columns: tuple[tuple[str, str], ...]

    @property
    def unknown(self) -> list[str]:
        """The digests of the columns that may have any name."""
        return [value for name, value in self.columns if name in ("", UNLISTED)]


@frozen
class Statement:
    lineage: Lineage
    # The rest is worked out only when it is asked for, since a run needs none of it.
    needs: Needs = field(factory=Needs)
    # None for SQL with a form whose meaning a digest would not hold.
    meaning: Meaning | None = None
    faults: tuple[SqlFault, ...] = ()
