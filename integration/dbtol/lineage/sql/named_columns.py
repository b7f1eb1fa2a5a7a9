"""Whether a query fails without a table's column, or takes it only through a `*` that can do without it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

from dbtol.lineage.limits import UntraceableError
from dbtol.lineage.sql.parsing import parsed


class TableColumn(NamedTuple):
    # The lower-case dotted names of the table, or of each table that would lose the column.
    tables: Collection[str]
    name: str
    # In its table, from 1. Where that is not known, 1 is the safe guess.
    position: int = 1
    # The names of other tables that are known not to have such a column.
    lacked_by: Collection[str] = ()


@contextmanager
def parsed_query(sql: str, dialect: str) -> Iterator["Query"]:
    """Raises UntraceableError."""
    with parsed(sql, dialect) as (tree, _):
        if tree.args.get("inexact"):
            raise UntraceableError("The SQL has a form whose scopes are not known")
        try:
            yield Query(traverse_scope(tree))
        except (SqlglotError, RecursionError):
            raise UntraceableError("The SQL has a form that cannot be traced") from None


class Query:
    def __init__(self, scopes: list[Scope]) -> None:
        self._scopes = scopes

    def names(self, column: TableColumn) -> bool:
        return any(map(_ColumnFinder(column).is_named_in, self._scopes))

    def counts_on(self, column: TableColumn) -> bool:
        """Whether it takes columns by position, as a union of stars does, so that they shift when this one goes."""
        return any(map(_ColumnFinder(column).is_counted_in, self._scopes))

    def reused_aliases(self) -> set[str]:
        """The names that a select gives, and then uses in another of its columns or clauses."""
        found = set()
        for select in (scope.expression for scope in self._scopes):
            aliases = {each.alias.casefold(): each for each in select.expressions if isinstance(each, exp.Alias)}
            for column in select.find_all(exp.Column) if aliases else ():
                alias = None if column.table else aliases.get(column.name.casefold())
                if alias and column.parent_select is select and column.find_ancestor(exp.Alias) is not alias:
                    found.add(column.name.casefold())
        return found


class _ColumnFinder:
    def __init__(self, column: TableColumn) -> None:
        self._tables = column.tables
        self._column = column.name
        self._position = column.position
        self._lacked_by = column.lacked_by
        self._offering: dict[int, bool] = {}

    def is_counted_in(self, scope: Scope) -> bool:
        for written, source in scope.selected_sources.values():
            if len(written.alias_column_names) >= self._position and self._offers(written, source):
                return True
        return self._needs_positions(scope) and self._passes_star(scope)

    def _needs_positions(self, scope: Scope) -> bool:
        """Whether the column's place would matter, if a `*` took it. Few queries have such a form."""
        query = scope.expression
        if not query.args.get("by_name") and not all(map(self._passes_star, scope.set_operation_scopes)):
            return True
        # `(a, b) in (select * ...)`. BigQuery's `select as struct *` makes one value of any number of columns.
        if scope.is_subquery and not isinstance(query.parent, exp.Exists) and not query.args.get("kind"):
            return True
        if (last := max([len(scope.outer_columns), *_ordinals(query)])) < self._position:
            return False
        before = next((at for at, each in enumerate(query.expressions) if each.is_star), 0)
        return last >= before + self._position

    def is_named_in(self, scope: Scope) -> bool:
        return any(self._is_offered(scope, qualifier) for qualifier in self._qualifiers(scope))

    def _qualifiers(self, scope: Scope) -> Iterator[str]:
        """Of each mention of the name. An empty one for a bare name, or for the first part of a struct's path."""
        for node in scope.walk():
            if isinstance(node, exp.Column):
                parts = [part.name.casefold() for part in node.parts]
                yield from (parts[at - 1] if at else "" for at, part in enumerate(parts) if part == self._column)
            elif isinstance(node, exp.Join):
                yield from ("" for each in node.args.get("using") or () if each.name.casefold() == self._column)
            elif isinstance(node, exp.Columns) and node.name.casefold() == self._column:
                yield ""
            elif isinstance(node, exp.Star):
                yield from ("" for each in node.args.get("replace") or () if each.alias.casefold() == self._column)

    def _is_offered(self, scope: Scope, qualifier: str) -> bool:
        sources = {name.casefold(): found for name, found in scope.selected_sources.items()}
        if qualifier in sources:
            return self._offers(*sources[qualifier])
        if not qualifier and any(self._offers(*found) for found in sources.values()):
            return True
        # A subquery may name a column of the query around it.
        if scope.parent is None or not (scope.is_subquery or scope.is_udtf):
            return False
        is_outer = bool(qualifier) or all(self._lacks(*found) for found in sources.values())
        return is_outer and self._is_offered(scope.parent, qualifier)

    def _lacks(self, written: exp.Expr, source: exp.Table | Scope) -> bool:
        if isinstance(source, exp.Table):
            return not written.alias_column_names and _is_one_of(source, self._lacked_by, is_cte=False)
        query = source.expression
        if not isinstance(query, exp.Query) or query.is_star:
            return False
        return self._column not in (name.casefold() for name in (*source.outer_columns, *query.named_selects))

    def _offers(self, written: exp.Expr, source: exp.Table | Scope) -> bool:
        if isinstance(written, exp.Table) and _is_one_of(written, self._tables, is_cte=isinstance(source, Scope)):
            return True
        return isinstance(source, Scope) and self._passes_star(source)

    def _passes_star(self, scope: Scope) -> bool:
        if id(scope) not in self._offering:
            self._offering[id(scope)] = False  # A recursive CTE comes back to itself.
            branches = scope.set_operation_scopes
            stars = [each for each in scope.expression.expressions if each.is_star and not self._hides(each)]
            self._offering[id(scope)] = any(map(self._passes_star, branches)) or any(
                self._is_offered(scope, each.text("table").casefold()) for each in stars
            )
        return self._offering[id(scope)]

    def _hides(self, star: exp.Expr) -> bool:
        return any(each.name.casefold() == self._column for each in star.find_all(exp.Identifier))


def _is_one_of(table: exp.Table, names: Collection[str], *, is_cte: bool) -> bool:
    name = ".".join(part.name for part in table.parts).casefold()
    # A CTE hides a table of its name, unless it is how dbt inlines that very model.
    return any(each == name or (not is_cte and each.endswith(f".{name}")) for each in names)


def _ordinals(query: exp.Expr) -> Iterator[int]:
    for clause in filter(None, map(query.args.get, ("group", "order"))):
        keys = (each.this if isinstance(each, exp.Ordered) else each for each in clause.expressions)
        yield from (int(each.name) for each in keys if isinstance(each, exp.Literal) and each.is_int)
