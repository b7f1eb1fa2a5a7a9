"""The columns that a select list gives, and their names."""

import re
from collections.abc import Sequence

from sqlglot import exp

from dbtol.lineage.sql.clauses.from_clause import with_column_names
from dbtol.lineage.sql.clauses.table_functions import GENERATORS, generated_columns
from dbtol.lineage.sql.expressions.column_patterns import compiled, matching
from dbtol.lineage.sql.expressions.inputs import inputs_of
from dbtol.lineage.sql.expressions.values import field_of, is_star, star_rows
from dbtol.lineage.sql.names.scope import Scope, position_of
from dbtol.lineage.sql.row_schema import RowSchema, SqlColumn, UnlistedColumns, side_by_side, transformed, unknown_rows

_STAR_FILTERS = (exp.Like, exp.ILike, exp.Glob, exp.SimilarTo)
_NAMED_AFTER_OPERAND = (exp.Cast, exp.Paren, exp.Window, exp.Filter, exp.WithinGroup, exp.Bracket, exp.Collate)


def select_list(items: Sequence[exp.Expr], scope: Scope) -> tuple[RowSchema, list[SqlColumn]]:
    """The rows, and those of their fields that GROUP BY ALL would group by."""
    parts: list[RowSchema] = []
    single: list[SqlColumn] = []
    grouped: list[SqlColumn] = []
    for item in items:
        scope.has_aggregated = False
        result = _item(item, scope)
        if isinstance(result, SqlColumn):
            single.append(result)
            if not scope.has_aggregated:
                grouped.append(result)
        else:
            if not is_star(item):
                scope.context.give_up_meaning()
            parts += [RowSchema(single), result] if single else [result]
            single = []
            scope.context.spend(len(result.fields))
            if not scope.has_aggregated:
                grouped += result.fields
    return side_by_side([*parts, RowSchema(single)] if single else parts), grouped


def _item(item: exp.Expr, scope: Scope) -> SqlColumn | RowSchema:
    context, kind = scope.context, type(item)
    if kind is exp.Column and type(item.args["this"]) is not exp.Star:
        return _bare_column(item, scope)
    if is_star(item):
        return star_rows(item, scope)
    if context.formulas.has_patterns and (pattern := _pattern_in(item)):
        return _for_each_column(item, pattern, scope)
    # T-SQL's `name = (select ...)` leaves the alias on the subquery.
    if kind is exp.Alias or (kind is exp.Subquery and item.alias):
        alias = item.args["alias"]
        name = context.spell(alias.this if type(alias) is exp.TableAlias else alias)
        key = name.lower()
        scope.deferred.pop(key, None)
        found = scope.aliases[key] = field_of(item, scope, name)
        return found
    if kind is exp.Paren and type(item.unnest()) is exp.Column:
        return _bare_column(item, scope)
    if kind is exp.Aliases:
        if is_star(item.this):
            return with_column_names(star_rows(item.this, scope), item.expressions, scope)
        return generated_columns(item.this, [context.spell(name) for name in item.expressions], scope)
    if kind is exp.Apply:
        return _applied(item, scope)
    if isinstance(item, _STAR_FILTERS) and is_star(item.this):
        return matching(item, star_rows(item.this, scope), scope)
    if isinstance(item, GENERATORS) and not context.rules.names_expressions:
        return generated_columns(item, [], scope)
    found = field_of(item, scope)
    return found.named(_implicit_name(item, scope))


def _bare_column(item: exp.Expr, scope: Scope) -> SqlColumn:
    found = field_of(item, scope)
    if found.name and scope.context.rules.keeps_stored_spelling:
        return found
    written = item.unnest().args["this"]
    return found.named(scope.context.spell(written)) if type(written) is exp.Identifier else found


def _implicit_name(node: exp.Expr, scope: Scope) -> str:
    if scope.context.rules.names_expressions:
        while isinstance(node, _NAMED_AFTER_OPERAND):
            node = node.this
        if type(node) is exp.Column:
            return scope.context.spell(node.this)
        if type(node) is exp.Subquery and isinstance(node.this, exp.Select) and node.this.expressions:
            first = node.this.expressions[0]
            return scope.context.spell(first.args["alias"]) if first.alias else _implicit_name(first, scope)
        if isinstance(node, exp.Func):
            return scope.context.formulas.called(node).lower()
    if type(node) is exp.Dot and type(node.expression) is exp.Identifier:
        return scope.context.spell(node.expression)
    return ""


def _pattern_in(item: exp.Expr) -> exp.Expr | None:
    """A COLUMNS(...) that repeats the item for each of its columns."""
    if type(item) is exp.Apply:
        return None
    nodes = item.dfs(prune=lambda node: isinstance(node, exp.Query))
    return next((node for node in nodes if type(node) is exp.Columns and not node.args.get("unpack")), None)


def _for_each_column(item: exp.Expr, pattern: exp.Expr, scope: Scope) -> RowSchema:
    rows = star_rows(pattern, scope)
    if item.unalias() is not pattern:
        formula = scope.context.formulas.of_item(item)
        # What the item reads beside the pattern.
        for each in list(item.find_all(exp.Columns)):
            each.replace(exp.Null())
        beside = inputs_of(item, scope)
        unlisted = tuple(
            UnlistedColumns(
                unlisted_columns.reason, (), unlisted_columns.missing, label=f"the pattern {position_of(pattern)}"
            )
            for unlisted_columns in rows.unlisted
            if unlisted_columns.is_open
        )
        rows = RowSchema(
            [SqlColumn(each.name, transformed(each.inputs | beside, formula)) for each in rows.fields], unlisted
        )
    if not item.alias:
        return rows
    fields = [each.named(_templated(item.alias, pattern.this, each.name)) for each in rows.fields]
    return (
        side_by_side([RowSchema(fields), unknown_rows(f"the pattern {position_of(pattern)}", rows.missing)])
        if rows.missing
        else RowSchema(fields)
    )


def _templated(alias: str, pattern: exp.Expr, name: str) -> str:
    r"""In DuckDB's alias, `\0` is the column's name and `\1` the pattern's first group."""
    regex = compiled(pattern.name) if pattern.is_string else None
    match = regex.search(name) if regex else None
    groups = dict(enumerate([name, *(match.groups("") if match else ())]))
    return re.sub(r"\\(\d)", lambda found: groups.get(int(found[1]), ""), alias)


def _applied(item: exp.Expr, scope: Scope) -> RowSchema:
    """ClickHouse's `* APPLY(sum)` gives `sum(a)`, `sum(b)` and so on."""
    rows = _applied(item.this, scope) if type(item.this) is exp.Apply else star_rows(item.this, scope)
    calls = ((f"{item.expression.name}({each.name})", each.inputs) for each in rows.fields)
    applied = RowSchema([SqlColumn(call, transformed(inputs, call)) for call, inputs in calls])
    return (
        side_by_side([applied, unknown_rows(f"the pattern {position_of(item)}", rows.missing)])
        if rows.missing
        else applied
    )
