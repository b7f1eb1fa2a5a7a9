"""What the walk knows of a table, a CTE or a subquery. None of it is changed once made, so it is shared freely."""

from collections.abc import Iterable, Sequence
from enum import Enum
from itertools import compress

from attrs import define, evolve, field

from dbtol.lineage.statement import UNLISTED
from dbtol.lineage.tables.open_star import open_star_gap

# A table's number in the statement, and one of its columns.
Origin = tuple[int, str]
# The formulas on the way from an origin, if any, and whether one of them aggregates.
Transformation = tuple[str | None, bool]
Inputs = dict[Origin, Transformation]

UNCHANGED: Transformation = (None, False)
_ONLY_UNCHANGED = frozenset({UNCHANGED})
# A gap travels as an origin with this number and its message, so that only one which reaches the result is reported.
GAP = -1
MAX_FORMULA = 500
ELLIPSIS = "…"
_THEN = " → "
# An expression over more distinct formulas than this does not repeat them.
_MAX_CHAINS = 50


def gap(message: str) -> Inputs:
    return {(GAP, message): UNCHANGED}


def merge(into: Inputs, more: Inputs) -> None:
    """Of two ways from one origin, keep one that transforms. It is aggregated only if both are."""
    for origin, how in more.items():
        first = into.setdefault(origin, how)
        if first is not how:
            into[origin] = (first[0] or how[0], first[1] and how[1])


def merged(many: Iterable[Inputs]) -> Inputs:
    inputs: Inputs = {}
    for each in many:
        merge(inputs, each)
    return inputs


def transformed(inputs: Inputs, formula: str) -> Inputs:
    ways = set(inputs.values())
    if ways == _ONLY_UNCHANGED:
        return dict.fromkeys(inputs, (formula, False))
    # Origins share their texts, since a wide hash under many columns would else take a kilobyte an edge.
    brief = len(ways) > _MAX_CHAINS
    shortened = _chained(ELLIPSIS, formula)
    after: dict[Transformation, Transformation] = {}
    for earlier, aggregated in ways:
        if not earlier:
            after[earlier, aggregated] = formula, aggregated
        else:
            after[earlier, aggregated] = shortened if brief else _chained(earlier, formula), aggregated
    return {origin: after[how] for origin, how in inputs.items()}


def _chained(earlier: str, formula: str) -> str:
    if len(earlier) + len(formula) > 2 * MAX_FORMULA:
        earlier = ELLIPSIS
    return f"{earlier}{_THEN}{formula}"


@define(eq=False)
class SqlColumn:
    # Empty where the warehouse makes a name up.
    name: str
    inputs: Inputs
    members: "Members | None" = None
    # A digest of its values, where that is asked for.
    meaning: str = ""
    # The tables' columns that it is, if nothing but `*` has passed it on. When they go, so does it.
    copied: tuple[Origin, ...] = ()

    def named(self, name: str) -> "SqlColumn":
        return self if name == self.name else SqlColumn(name, self.inputs, self.members, self.meaning, self.copied)

    def meaning_as(self, meaning: str, copied: tuple[Origin, ...] = ()) -> "SqlColumn":
        return SqlColumn(self.name, self.inputs, self.members, meaning, copied)


@define(eq=False)
class Members:
    """The fields of a struct or an object, or of those in an array, where the SQL shows them."""

    rows: "RowSchema"
    # How many arrays lie around them.
    depth: int = 0
    # To read a field that a struct lacks is an error, whereas JSON gives null.
    is_struct: bool = True

    @property
    def element(self) -> "Members | None":
        return evolve(self, depth=self.depth - 1) if self.depth else None

    @property
    def in_array(self) -> "Members":
        return evolve(self, depth=self.depth + 1)

    def member(self, name: str, *, must_exist: bool = True) -> SqlColumn | None:
        found = self.rows.find(name) if must_exist and self.is_struct else self.rows.listed(name)
        if found and found.members and self.depth:
            # Spark reads a field from each element.
            return evolve(found, members=evolve(found.members, depth=found.members.depth + self.depth))
        return found


@define(eq=False)
class OpenTable:
    """A real table that may have columns beyond those known."""

    number: int
    name: str
    is_own: bool
    # The further columns that the SQL has shown it to have, by lower-case name.
    shown: dict[str, str] = field(factory=dict)


class UnlistedReason(Enum):
    """Why rows may have more columns than are listed. A name is looked for in this order."""

    OPEN = "not all columns are known"
    STRUCT = "an unnested element may have fields"
    DATED = "catalog.json may be out of date"


@define(eq=False)
class UnlistedColumns:
    """Unlisted columns. Each comes from the column of its name in all of `tables`, and from `inputs`."""

    reason: UnlistedReason
    tables: tuple[OpenTable, ...] = ()
    inputs: Inputs = field(factory=dict)
    # Lower-case names that it is known not to hold.
    hidden: frozenset[str] = frozenset()
    # What is unknown, for rows that come from no table.
    label: str = ""
    # What `*` gives depends on a type that we do not know.
    goes_by_type: bool = False
    meaning: str = ""
    # How many of the listed fields stand before them.
    after: int = 0

    def column(self, name: str) -> SqlColumn:
        key = name.lower()
        inputs = {(table.number, table.shown.setdefault(key, name)): UNCHANGED for table in self.tables}
        return SqlColumn(name, inputs | self.inputs)

    def has_shown(self, key: str) -> bool:
        return key not in self.hidden and any(key in table.shown for table in self.tables)

    @property
    def is_open(self) -> bool:
        return self.reason is UnlistedReason.OPEN or self.goes_by_type or any(table.shown for table in self.tables)

    @property
    def missing(self) -> Inputs:
        """The gap left by using all of these columns."""
        what = self.label or " and ".join(table.name for table in self.tables[:3])
        return gap(open_star_gap(what))


@define(eq=False)
class RowSchema:
    fields: Sequence[SqlColumn]
    # An unlisted column is in exactly one of these.
    unlisted: tuple[UnlistedColumns, ...] = ()
    # With open rests: how many fields are known to stand first, and how many last.
    head: int = 0
    tail: int = 0
    _by_key: dict[str, SqlColumn] | None = None
    _by_name: dict[str, list[SqlColumn]] | None = field(default=None, init=False)
    # A digest of which rows there are, where that is asked for.
    meaning: str = ""

    @property
    def is_whole(self) -> bool:
        return not self.unlisted or not any(
            unlisted_columns.reason is UnlistedReason.OPEN for unlisted_columns in self.unlisted
        )

    @property
    def is_named(self) -> bool:
        """Whether the name of every column is known."""
        return not self.unlisted and "" not in self.by_key

    @property
    def layout(self) -> list[tuple[str, str]]:
        """The names and digests of all its columns, in order."""
        columns = [(each.name, each.meaning) for each in self.fields]
        for each in reversed(self.unlisted):
            columns.insert(each.after, (UNLISTED, " ".join([each.meaning, *sorted(each.hidden)])))
        return columns

    @property
    def values(self) -> list[str]:
        return [meaning for _, meaning in self.layout]

    @property
    def placed(self) -> int:
        """How many of the first fields can be told by their position."""
        return len(self.fields) if self.is_whole else self.head

    @property
    def size(self) -> int:
        """Columns and edges."""
        return len(self.fields) + sum([len(each.inputs) for each in self.fields])

    @property
    def missing(self) -> Inputs:
        return merged(unlisted_columns.missing for unlisted_columns in self.unlisted if unlisted_columns.is_open)

    @property
    def everything(self) -> Inputs:
        return merged(each.inputs for each in self.fields) | self.missing

    @property
    def inputs(self) -> Inputs:
        """Of a function's rows, whose unlisted columns have inputs of their own."""
        return merged([*(each.inputs for each in self.fields), *(each.inputs for each in self.unlisted)])

    @property
    def by_key(self) -> dict[str, SqlColumn]:
        """The first field of each name in lower case."""
        if self._by_key is None:
            self._by_key = {each.name.lower(): each for each in reversed(self.fields)}
        return self._by_key

    def listed(self, name: str) -> SqlColumn | None:
        by_key = self._by_key or self.by_key
        first = by_key.get(name.lower())
        return first if first is None or first.name == name or len(by_key) == len(self.fields) else self.named(name)[0]

    def named(self, name: str) -> list[SqlColumn]:
        """All the fields of that name. Case matters only between those that differ in nothing else."""
        key, by_key = name.lower(), self._by_key or self.by_key
        if key not in by_key or len(by_key) == len(self.fields):
            return [by_key[key]] if key in by_key else []
        if self._by_name is None:
            self._by_name = {}
            for each in self.fields:
                self._by_name.setdefault(each.name.lower(), []).append(each)
        alike = self._by_name[key]
        return [each for each in alike if each.name == name] or [each for each in alike if each.name == key] or alike

    def meaning_as(self, meaning: str) -> "RowSchema":
        return RowSchema(self.fields, self.unlisted, self.head, self.tail, self._by_key, meaning)

    def shown(self, name: str) -> SqlColumn | None:
        """An unlisted column that another part of the SQL has placed."""
        key = name.lower()
        holders = [unlisted_columns for unlisted_columns in self.unlisted if unlisted_columns.has_shown(key)]
        return holders[0].column(name) if len(holders) == 1 else None

    def holders(self, name: str, reason: UnlistedReason) -> list[UnlistedColumns]:
        key = name.lower()
        return [
            unlisted_columns
            for unlisted_columns in self.unlisted
            if unlisted_columns.reason is reason and key not in unlisted_columns.hidden
        ]

    def find(self, name: str) -> SqlColumn | None:
        """A column that the SQL says these rows have. None if there is no telling where it comes from."""
        if found := self.listed(name) or self.shown(name):
            return found
        holders = next(filter(None, (self.holders(name, reason) for reason in UnlistedReason)), [])
        return holders[0].column(name) if len(holders) == 1 else None

    def replacing(self, name: str, new: SqlColumn) -> "RowSchema":
        if old := self.listed(name):
            return RowSchema([new.named(old.name) if each is old else each for each in self.fields], self.unlisted)
        return RowSchema([*self.fields, new], self.unlisted)

    def without(self, names: Iterable[str]) -> "RowSchema":
        keys = frozenset(name.lower() for name in names)
        kept = [each.name.lower() not in keys for each in self.fields]
        unlisted = (evolve(each, hidden=each.hidden | keys, after=sum(kept[: each.after])) for each in self.unlisted)
        return RowSchema(list(compress(self.fields, kept)), tuple(unlisted))


def unknown_rows(label: str, inputs: Inputs) -> RowSchema:
    return RowSchema((), (UnlistedColumns(UnlistedReason.OPEN, inputs=inputs, label=label),))


def side_by_side(parts: Sequence[RowSchema]) -> RowSchema:
    if len(parts) == 1:
        return parts[0]
    fields: list[SqlColumn] = []
    unlisted: list[UnlistedColumns] = []
    # Joining the parts' indexes is many times as fast as making one, and a chain of wide CTEs needs one a step.
    by_key: dict[str, SqlColumn] = {}
    for part, from_last in zip(parts, reversed(parts), strict=True):
        unlisted += (evolve(each, after=len(fields) + each.after) if fields else each for each in part.unlisted)
        fields += part.fields
        by_key |= from_last.by_key
    open_at = [position for position, part in enumerate(parts) if not part.is_whole]
    if not open_at:
        return RowSchema(fields, tuple(unlisted), by_key=by_key)
    first, last = open_at[0], open_at[-1]
    head = sum(len(part.fields) for part in parts[:first]) + parts[first].head
    tail = parts[last].tail + sum(len(part.fields) for part in parts[last + 1 :])
    return RowSchema(fields, tuple(unlisted), head, tail, by_key)
