"""Table functions that are given a table, and whose manuals say what becomes of its columns."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from attrs import frozen
from sqlglot import exp

from dbtol.lineage.sql.names.name_forms import constant_text, table_given
from dbtol.lineage.sql.names.readings import read_column, required_column
from dbtol.lineage.sql.names.scope import Scope, not_found, position_of
from dbtol.lineage.sql.names.set_operations import by_name, by_position
from dbtol.lineage.sql.row_schema import (
    Members,
    RowSchema,
    SqlColumn,
    gap,
    merged,
    side_by_side,
    transformed,
    unknown_rows,
)
from dbtol.model import Use

# What Snowflake's CHANGES clause adds to a table.
CHANGES_COLUMNS = ("METADATA$ACTION", "METADATA$ISUPDATE", "METADATA$ROW_ID")
_APPENDS_COLUMNS = ("_CHANGE_TYPE", "_CHANGE_TIMESTAMP")
# BigQuery's ML and AI functions that give back each input row with the model's answer.
_PREDICTIONS = (
    *("predict", "explain_predict", "translate", "understand_text", "generate_text", "generate_table"),
    *("generate_embedding", "generate_text_embedding"),
)


@frozen
class _Call:
    node: exp.Expr
    scope: Scope

    def argument(self, position: int, name: str = "") -> exp.Expr | None:
        given = list(self.node.iter_expressions())
        named = {each.this.name.lower(): each.expression for each in given if _is_named(each)}
        unnamed = [each for each in given if not _is_named(each)]
        return named.get(name) or (unnamed[position] if position < len(unnamed) else None)

    def table(self, position: int, name: str = "") -> RowSchema | None:
        argument = self.argument(position, name)
        table = argument if isinstance(argument, exp.Query) else argument and table_given(argument, self.scope)
        return self.scope.context.query(table, self.scope) if table else None

    def table_named(self, name: exp.Expr | None) -> RowSchema | None:
        context, text = self.scope.context, name and constant_text(name)
        return context.query(exp.to_table(text, dialect=context.rules.dialect), self.scope) if text else None

    def columns(self, rows: RowSchema, position: int, name: str) -> list[SqlColumn]:
        """Those that `'a'`, `['a', 'b']` or `[('a', 'linear')]` names."""
        argument = self.argument(position, name)
        if argument is None:
            return []
        items = argument.expressions if type(argument) is exp.Array else [argument]
        names = [item.expressions[0] if isinstance(item, exp.Tuple | exp.Struct) else item for item in items]
        return [
            required_column(rows, each.name, each, self.scope) if each.is_string else not_found("", each)
            for each in names
        ]

    def made(self, name: str, sources: Iterable[SqlColumn]) -> SqlColumn:
        formula = self.scope.context.formulas.called(self.node).upper()
        return SqlColumn(name, transformed(merged(each.inputs for each in sources), formula))

    def influence(self, columns: Iterable[SqlColumn], use: Use) -> None:
        self.scope.context.influence(merged(each.inputs for each in columns), use)


def _is_named(argument: exp.Expr) -> bool:
    return isinstance(argument, exp.Kwarg | exp.PropertyEQ)


def rows_over_table(call: exp.Expr, scope: Scope) -> RowSchema | None:
    """None for any other function, and where the table is only known when the SQL runs."""
    # Trino writes `table(f(...))`.
    if type(call) is exp.Anonymous and call.name.lower() == "table" and len(call.expressions) == 1:
        call = call.expressions[0]
    read = _FUNCTIONS.get(scope.context.formulas.called(call).lower())
    return read(_Call(call, scope)) if read else None


def with_added(rows: RowSchema, names: Iterable[str]) -> RowSchema:
    """With columns that say what happened to a row, and hold none of its values."""
    return side_by_side([rows, RowSchema([SqlColumn(name, {}) for name in names])])


def _history(added: Sequence[str], call: _Call) -> RowSchema | None:
    rows = call.table(0)
    return rows and with_added(rows, added)


def _table_changes(call: _Call) -> RowSchema | None:
    rows = call.table_named(call.argument(0))
    return rows and with_added(rows, ("_change_type", "_commit_version", "_commit_timestamp"))


def _query_table(call: _Call) -> RowSchema | None:
    names, goes_by_name = call.argument(0), call.argument(1, "by_name")
    tables = [call.table_named(each) for each in (names.expressions if type(names) is exp.Array else [names])]
    branches = [rows for rows in tables if rows]
    if not branches or len(branches) < len(tables) or (goes_by_name and type(goes_by_name) is not exp.Boolean):
        return None
    return (by_name if goes_by_name and goes_by_name.this else by_position)(branches, call.node, call.scope.context)


def _exclude_columns(call: _Call) -> RowSchema | None:
    rows, descriptor = call.table(0, "input"), call.argument(1, "columns")
    if rows is None or descriptor is None:
        return None
    for each in descriptor.expressions:
        read_column(rows, each.name, call.scope)
    return rows.without(each.name for each in descriptor.expressions)


def _gap_fill(call: _Call) -> RowSchema | None:
    rows = call.table(0)
    if rows is None or call.argument(4, "value_columns") is None:
        return None
    times, keys = call.columns(rows, 1, "ts_column"), call.columns(rows, 3, "partitioning_columns")
    call.influence([*times, *keys], Use.GROUP_BY)
    values = [call.made(each.name, [each, *times]) for each in call.columns(rows, 4, "value_columns")]
    return RowSchema([*(call.made(each.name, [each]) for each in times), *keys, *values])


def _range_sessionize(call: _Call) -> RowSchema | None:
    if (rows := call.table(0)) is None:
        return None
    read = [*call.columns(rows, 1, "range_column"), *call.columns(rows, 2, "partitioning_columns")]
    return side_by_side([rows, RowSchema([call.made("session_range", read)])])


def _vector_search(call: _Call) -> RowSchema | None:
    base, query = call.table(0), call.table(2)
    if base is None or query is None:
        return None
    compared = [
        *call.columns(base, 1, "column_to_search"),
        *(call.columns(query, 3, "query_column_to_search") or call.columns(query, 1, "column_to_search")),
    ]
    call.influence(compared, Use.JOIN)
    structs = [
        SqlColumn(name, transformed(rows.everything, "VECTOR_SEARCH"), Members(rows))
        for name, rows in (("query", query), ("base", base))
    ]
    return RowSchema([*structs, call.made("distance", compared)])


def _predicted(call: _Call) -> RowSchema | None:
    """The model names its answer's columns, and may use any of the input's."""
    rows = call.table(1) if type(call.argument(0)) is exp.Table else None
    if rows is None:
        return None
    where = position_of(call.node)
    answer = call.made("", [SqlColumn("", rows.everything)]).inputs
    unknown = unknown_rows(
        f"the table function {where}", answer | gap(f"What the model {where} learnt from is not known.")
    )
    return side_by_side([unknown, rows])


_FUNCTIONS: dict[str, Callable[[_Call], RowSchema | None]] = {
    "appends": partial(_history, _APPENDS_COLUMNS),
    "changes": partial(_history, (*_APPENDS_COLUMNS, "_CHANGE_IS_FOR_UPDATE")),
    "table_changes": _table_changes,
    "query_table": _query_table,
    "exclude_columns": _exclude_columns,
    "gap_fill": _gap_fill,
    "range_sessionize": _range_sessionize,
    "vector_search": _vector_search,
    **dict.fromkeys(_PREDICTIONS, _predicted),
}
