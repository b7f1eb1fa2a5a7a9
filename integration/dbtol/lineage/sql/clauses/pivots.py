"""PIVOT, UNPIVOT and MATCH_RECOGNIZE, which reshape the rows before them."""

from collections.abc import Sequence
from itertools import product

from sqlglot import exp

from dbtol.lineage.sql.expressions.inputs import inputs_of
from dbtol.lineage.sql.expressions.values import field_of, star_rows
from dbtol.lineage.sql.names.scope import Scope, position_of
from dbtol.lineage.sql.row_schema import Inputs, RowSchema, SqlColumn, merged, side_by_side, transformed, unknown_rows
from dbtol.model import Use


def pivoted(pivot: exp.Expr, scope: Scope) -> RowSchema:
    """`scope` holds the rows to reshape."""
    return _unpivot(pivot, scope) if pivot.args.get("unpivot") else _pivot(pivot, scope)


def _pivot(pivot: exp.Expr, scope: Scope) -> RowSchema:
    context = scope.context
    # DuckDB's statement is `PIVOT t ON keys USING aggregates`.
    keys = pivot.expressions if pivot.this else pivot.args["fields"]
    aggregates = (pivot.args.get("using") or [exp.Count()]) if pivot.this else pivot.expressions
    key_columns = [key.this if type(key) is exp.In else key for key in keys]
    key_inputs = merged(inputs_of(key, scope) for key in key_columns)
    values = [
        transformed(key_inputs | inputs_of(each, scope), context.formulas.of(each.unalias())) for each in aggregates
    ]
    if group := pivot.args.get("group"):
        kept = RowSchema([field_of(each, scope) for each in group.expressions])
    else:
        kept = scope.rows.without(
            used.name for each in (*key_columns, *aggregates) for used in each.find_all(exp.Column)
        )
    context.influence(kept.everything, Use.GROUP_BY)
    if names := _pivot_names(pivot, keys, aggregates, scope):
        made = RowSchema([SqlColumn(name, values[at % len(values)]) for at, name in enumerate(names)])
    else:
        for values_given in (each for key in keys for each in (key.args.get("query"), *key.expressions)):
            if isinstance(values_given, exp.Query):
                context.influence(inputs_of(values_given, scope), Use.FILTER)
        made = unknown_rows(f"the pivot {position_of(pivot)}", merged(values))
    return side_by_side([kept, made])


def _pivot_names(pivot: exp.Expr, keys: Sequence[exp.Expr], aggregates: Sequence[exp.Expr], scope: Scope) -> list[str]:
    """Empty if the data decides them."""
    listed = [key.expressions if type(key) is exp.In else [] for key in keys]
    if not all(listed) or any(isinstance(value, exp.PivotAny | exp.Query) for values in listed for value in values):
        return []
    if not pivot.this:
        aliases = {value.alias for values in listed for value in values if not _is_quoted(value.args.get("alias"))}
        aliases |= {value.name for values in listed for value in values if type(value) is exp.Column}
        return [
            scope.context.rules.spell(name.name, name.name not in aliases) for name in pivot.args.get("columns") or ()
        ]
    suffixes = [[each.alias] if each.alias else [each.sql().lower()] * (len(aggregates) > 1) for each in aggregates]
    names = []
    for values in product(*listed):
        scope.context.spend(10 * len(suffixes))
        names += ["_".join([*(value.alias_or_name for value in values), *suffix]) for suffix in suffixes]
    return names


def _is_quoted(name: exp.Expr | None) -> bool:
    return bool(name and name.args.get("quoted"))


def _unpivot(pivot: exp.Expr, scope: Scope) -> RowSchema:
    if not pivot.this:
        label, values = pivot.args["fields"][0].this, _members(pivot.expressions[0])
        entries = pivot.args["fields"][0].expressions
    elif into := pivot.args.get("into"):
        label, values, entries = (
            into.this,
            [each for value in into.expressions for each in _members(value)],
            pivot.expressions,
        )
    else:
        label, values, entries = exp.to_identifier("name"), [exp.to_identifier("value")], pivot.expressions
    groups: list[Sequence[SqlColumn]] = []
    missing: Inputs = {}
    for entry in entries:
        entry = entry.this if isinstance(entry, exp.Alias) else entry
        if isinstance(entry, exp.Columns | exp.Star):
            rows = star_rows(entry, scope)
            groups += [[each] for each in rows.fields]
            missing |= rows.missing
        else:
            groups.append([field_of(each, scope) for each in _members(entry)])
    used = [each.name for entry in entries for each in entry.find_all(exp.Column) if not each.find_ancestor(exp.Star)]
    kept = scope.rows.without([*used, *(each.name for group in groups for each in group)])
    made = [
        SqlColumn(_name(value, scope), transformed(merged(group[at].inputs for group in groups) | missing, "UNPIVOT"))
        for at, value in enumerate(values)
    ]
    # A null gives no row.
    scope.context.influence(RowSchema(made).everything, Use.UNNEST)
    # The label holds the columns' names, and none of their values.
    labels = [SqlColumn(_name(label, scope), {})]
    return side_by_side([kept, RowSchema(made + labels if pivot.args.get("value_columns_first") else labels + made)])


def _members(node: exp.Expr) -> list[exp.Expr]:
    return node.expressions if type(node) is exp.Tuple else [node.unnest()]


def _name(node: exp.Expr, scope: Scope) -> str:
    return scope.context.spell(node.this if type(node) is exp.Column else node)


def recognized(match: exp.Expr, scope: Scope) -> RowSchema:
    context, args = scope.context, match.args
    # A pattern's variable stands for the rows that it matches, whether or not it is defined.
    for used in match.find_all(exp.Column):
        scope.sources.setdefault(used.table.lower(), scope.rows)
    keys = [field_of(each, scope) for each in args.get("partition_by") or ()]
    context.influence(merged(key.inputs for key in keys), Use.GROUP_BY)
    context.influence(merged(inputs_of(each, scope) for each in args.get("define") or ()), Use.FILTER)
    if order := args.get("order"):
        context.influence(inputs_of(order, scope), Use.SORT)
    items = [measure.this for measure in args.get("measures") or ()]
    measures = RowSchema(
        [field_of(item, scope, context.spell(item.args["alias"]) if item.alias else "") for item in items]
    )
    return side_by_side([scope.rows if match.text("rows").startswith("ALL") else RowSchema(keys), measures])
