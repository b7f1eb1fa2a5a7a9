"""What the names in one query mean."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from attrs import define, field
from sqlglot import exp

from dbtol.lineage.limits import MAX_WORK, refuse_past
from dbtol.lineage.sql.formula_text import Formulas
from dbtol.lineage.sql.names.findings import Findings, Requirements
from dbtol.lineage.sql.names.table_names import StatementTables
from dbtol.lineage.sql.row_schema import Inputs, Origin, RowSchema, SqlColumn, UnlistedColumns, UnlistedReason, gap
from dbtol.model import Use
from dbtol.warehouses.dialects import DialectRules

Influences = dict[tuple[Origin, Use], None]
NO_ROWS = RowSchema((), meaning="one row")
_AFTER_SELECT_LIST = ("group", "having", "qualify", "order")


@define(eq=False)
class StatementContext:
    """What all the queries of one statement share."""

    rules: DialectRules
    tables: StatementTables
    formulas: Formulas
    # Queries hold expressions and expressions hold queries. This is the way back.
    query: Callable[[exp.Expr, "Scope"], RowSchema]
    # Likewise, an expression's inputs come from the values in it, and a value has the inputs of its expression.
    inputs: Callable[[list[Any], "Scope"], Inputs]
    # None where lineage alone is wanted.
    findings: Findings | None
    influences: Influences = field(factory=dict)
    work: int = 0

    def give_up_meaning(self) -> None:
        """For a form of which a digest would not hold all that it does."""
        if self.findings:
            self.findings.is_exact = False

    @contextmanager
    def reading(self, cte: "Cte") -> Iterator[None]:
        """What a CTE decides and requires is kept apart, to count where it is read."""
        outside, self.influences = self.influences, cte.influences
        if findings := self.findings:
            required_outside, findings.requirements = findings.requirements, cte.requirements
            findings.of_ctes.append(cte.requirements)
        yield
        self.influences = outside
        if findings:
            findings.requirements = required_outside

    def influence(self, inputs: Inputs, use: Use) -> None:
        self.spend(len(inputs))
        for origin in inputs:
            self.influences[origin, use] = None

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > MAX_WORK:
            refuse_past(MAX_WORK, self.work, "columns and edges over all its steps")

    def spell(self, name: exp.Expr) -> str:
        # An alias may be a string, which counts as quoted.
        return (self.rules.fold_quoted if name.args.get("quoted", True) else self.rules.fold)(name.name)


@define(eq=False)
class Cte:
    # None until a recursive CTE's first branch is read.
    rows: RowSchema | None = None
    influences: Influences = field(factory=dict)
    requirements: Requirements = field(factory=Requirements)
    is_read: bool = False


@define(eq=False)
class Scope:
    context: StatementContext
    outer: "Scope | None" = None
    ctes: dict[str, Cte] = field(factory=dict)
    # ClickHouse's aliases that are worked out where they are used.
    deferred: dict[str, exp.Expr] = field(factory=dict)
    # By lower-case alias, or by each ending of a table's dotted name.
    sources: dict[str, RowSchema] = field(factory=dict)
    # What each table function in reach reads, by its lower-case alias.
    calls: dict[str, Inputs] = field(factory=dict)
    # All that FROM has given so far.
    rows: RowSchema = NO_ROWS
    aliases: dict[str, SqlColumn] = field(factory=dict)
    # What the select list gives, once it is read.
    selected: RowSchema = NO_ROWS
    windows: dict[str, exp.Expr] = field(factory=dict)
    # sqlglot's key for the clause being read.
    clause: str = "from_"
    has_aggregated: bool = False

    def inner(self) -> "Scope":
        return Scope(self.context, self, self.ctes, dict(self.deferred), calls=self.calls)

    def over(self, rows: RowSchema, names: Iterable[str] = ()) -> "Scope":
        """For a clause that reads these rows, under any of these names."""
        scope = self.inner()
        scope.rows, scope.sources = rows, dict.fromkeys(names, rows)
        return scope

    def outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    @property
    def depth(self) -> int:
        """How many queries around it have rows that it could read."""
        return sum(each.rows is not NO_ROWS for each in self.outwards() if each is not self)

    @property
    def is_after_select_list(self) -> bool:
        return self.clause in _AFTER_SELECT_LIST

    def alias(self, name: str) -> SqlColumn | None:
        """The item of the select list that a name may mean in this clause."""
        if self.clause in _AFTER_SELECT_LIST:
            return self.aliases.get(name.lower()) or self.selected.listed(name)
        return self.aliases.get(name.lower()) if self.context.rules.lateral_aliases else None

    def source(self, name: str) -> RowSchema | None:
        key = name.lower()
        return self.sources.get(key) or (self.outer.source(key) if self.outer else None)

    def qualified(self, names: Sequence[str]) -> tuple[RowSchema, int] | None:
        """The table that a dotted name starts with, and how many parts name it."""
        for count in range(len(names) - 1, 0, -1):
            if rows := self.source(".".join(names[:count])):
                return rows, count
        return None

    def certain(self, name: str) -> SqlColumn | None:
        """A column or alias that is known to exist here."""
        alias = self.aliases.get(name.lower())
        if alias and (self.clause == "order" or self.context.rules.global_aliases):
            return alias
        if found := self.rows.listed(name) or (self.rows.unlisted and self.rows.shown(name)):
            return found
        return alias if self.context.rules.lateral_aliases or self.clause in _AFTER_SELECT_LIST else None

    def certain_anywhere(self, name: str) -> SqlColumn | None:
        return next(filter(None, (scope.certain(name) for scope in self.outwards())), None)

    def unqualified(self, name: str, at: exp.Expr) -> SqlColumn | None:
        """The innermost query that can have the column has it."""
        for scope in self.outwards():
            if found := scope.certain(name):
                return scope._doubted(found, name, at) if scope.rows.unlisted else found
            if holders := scope.rows.holders(name, UnlistedReason.OPEN):
                return scope._unlisted(name, holders, at)
        return None

    def _unlisted(self, name: str, holders: Sequence[UnlistedColumns], at: exp.Expr) -> SqlColumn:
        outer = self.outer.certain_anywhere(name) if self.outer else None
        tables = [table for unlisted_columns in holders for table in unlisted_columns.tables]
        if outer and not tables:
            return outer
        if len(holders) > 1:
            return _ambiguous(name, at)
        around = [scope for scope in self.outwards() if scope is not self and scope.clause != "from_"]
        if tables:
            may_be_outer = outer and around and self.clause == "where" and not tables[0].is_own
        else:
            may_be_outer = any(scope.rows.holders(name, UnlistedReason.OPEN) for scope in around)
        found = holders[0].column(name)
        return SqlColumn(name, found.inputs | _ambiguous(name, at).inputs) if may_be_outer else found

    def unlikely(self, name: str, at: exp.Expr) -> SqlColumn:
        """The last places to look for a column."""
        for reason in (UnlistedReason.STRUCT, UnlistedReason.DATED):
            for scope in self.outwards():
                if holders := scope.rows.holders(name, reason):
                    return holders[0].column(name) if len(holders) == 1 else _ambiguous(name, at)
        return self.aliases.get(name.lower()) or not_found(name, at)

    def _doubted(self, found: SqlColumn, name: str, at: exp.Expr) -> SqlColumn:
        """A table's column would win over an alias, and an open table may have one of that name."""
        is_alias = found is self.aliases.get(name.lower()) and not self.context.rules.global_aliases
        if not is_alias or self.clause in _AFTER_SELECT_LIST or self.rows.listed(name):
            return found
        if not any(unlisted_columns.tables for unlisted_columns in self.rows.holders(name, UnlistedReason.OPEN)):
            return found
        doubt = gap(f"The name {position_of(at)} is taken for an alias, but a table may have such a column.")
        return SqlColumn(name, found.inputs | doubt, found.members)


def position_of(node: exp.Expr) -> str:
    """Where a node stands, in words that quote nothing."""
    for each in node.dfs():
        if (line := each.meta_get("line")) is not None:
            return f"at line {line}, column {max(1, each.meta['col'] - (each.meta['end'] - each.meta['start']))}"
    return "in the SQL"


def not_found(name: str, at: exp.Expr) -> SqlColumn:
    return SqlColumn(name, gap(f"The column {position_of(at)} cannot be placed in any one table."))


def _ambiguous(name: str, at: exp.Expr) -> SqlColumn:
    return SqlColumn(
        name, gap(f"The column {position_of(at)} could belong to several tables whose columns are not all known.")
    )
