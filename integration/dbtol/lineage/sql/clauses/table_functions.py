"""The rows of UNNEST, FLATTEN, EXPLODE and other functions that stand for a table."""

from collections.abc import Sequence

from attrs import evolve
from sqlglot import exp

from dbtol.lineage.sql.expressions.inputs import inputs_of
from dbtol.lineage.sql.expressions.values import members_of
from dbtol.lineage.sql.names.name_forms import table_given
from dbtol.lineage.sql.names.scope import Scope, position_of
from dbtol.lineage.sql.row_schema import (
    Inputs,
    Members,
    RowSchema,
    SqlColumn,
    UnlistedColumns,
    UnlistedReason,
    gap,
    merged,
    side_by_side,
    transformed,
    unknown_rows,
)
from dbtol.model import Use

GENERATORS = (exp.Explode, exp.Inline, exp.Stack)

_PAIRS = ("key", "value")
# The columns of a function that is given no names for them. An empty name stands for the table's alias.
_COLUMNS: dict[str, tuple[str, ...]] = {
    "flatten": ("seq", "key", "path", "index", "value", "this"),
    "split_to_table": ("seq", "index", "value"),
    "strtok_split_to_table": ("seq", "index", "value"),
    "string_split": ("value",),
    "openjson": ("key", "value", "type"),
    "explode": ("col",),
    "posexplode": ("pos", "col"),
    "variant_explode": ("pos", "key", "value"),
    "generator": (),
    **dict.fromkeys(("json_each", "jsonb_each", "json_each_text", "jsonb_each_text"), _PAIRS),
    **{f"{json}_array_elements{text}": ("value",) for json in ("json", "jsonb") for text in ("", "_text")},
    **dict.fromkeys(("unnest", "generate_series", "generate_subscripts", "range", "string_to_table"), ("",)),
    **dict.fromkeys(("regexp_split_to_table", "regexp_matches", "json_object_keys", "jsonb_object_keys"), ("",)),
    "numbers": ("number",),
}


def function_rows(call: exp.Expr, holder: exp.Expr, scope: Scope) -> RowSchema:
    """`holder` is the item of FROM, which has the alias."""
    context = scope.context
    alias = holder.args.get("alias") or call.args.get("alias")
    listed = alias.columns if alias else []
    names = [context.spell(each.this if type(each) is exp.ColumnDef else each) for each in listed]
    if type(call) is exp.Unnest and type(offset := call.args.get("offset")) is exp.Identifier:
        counter = [context.spell(offset)]
    else:
        counter = [context.rules.fold("ordinality")] * bool(call.args.get("offset") or holder.args.get("ordinality"))
        if counter and len(names) > 1:
            counter = [names.pop()]
    table_name = context.spell(alias.this) if alias and alias.this else ""
    rows = generated_columns(call, names, scope, table_name)
    inputs = rows.inputs
    if table_name:
        scope.calls = scope.calls | {table_name.lower(): inputs}
    unlisted = rows.unlisted
    if context.rules.paths_unnest and _is_read_by_fields(call, names):
        unlisted = tuple(evolve(unlisted_columns, reason=UnlistedReason.OPEN) for unlisted_columns in unlisted)
    return RowSchema([*rows.fields, *(SqlColumn(name, inputs) for name in counter)], unlisted)


def zipped_rows(item: exp.Expr, scope: Scope) -> RowSchema:
    """PostgreSQL's `rows from (f(a), g(b))` gives each function's columns in turn."""
    calls = [(each if type(each) is exp.Unnest else each.this, each) for each in item.args["rows_from"]]
    rows = side_by_side([function_rows(call, holder, scope) for call, holder in calls])
    inputs = rows.inputs
    if not rows.is_whole:
        return unknown_rows(f"the table function {position_of(item)}", inputs)
    counter = [SqlColumn("ordinality", inputs)] if item.args.get("ordinality") else []
    return RowSchema([*rows.fields, *counter])


def _is_read_by_fields(call: exp.Expr, names: Sequence[str]) -> bool:
    """As in `(select value from unnest(params) as param where key = 'a')`, which never uses `param`."""
    select = call.parent_select
    if type(call.parent) is not exp.From or not select or select.is_star or len(names) != 1:
        return False
    return all(names[0].lower() != each.parts[0].name.lower() for each in select.find_all(exp.Column))


def generated_columns(call: exp.Expr, names: Sequence[str], scope: Scope, table_name: str = "") -> RowSchema:
    context = scope.context
    function = "unnest" if type(call) is exp.Unnest else context.formulas.called(call).lower()
    # Spark's `explode_outer` and the like differ only in keeping the row of an empty array.
    function = function.removesuffix("_outer")
    inputs = _arguments(call, scope)
    context.influence(inputs, Use.UNNEST)
    defined = call.find_all(exp.OpenJSONColumnDef, exp.JSONColumnDef, exp.ColumnDef)
    names = names or [
        context.spell(each.this) for each in defined if each.this and type(each.parent) is not exp.DataType
    ]
    if function not in _COLUMNS and (not inputs or _takes_table(call, scope)):
        inputs = inputs | gap(f"What the table function {position_of(call)} reads is not known.")
    if apart := _apart(call, len(names), scope):
        formula = context.formulas.of(call)
        return RowSchema([SqlColumn(name, transformed(each, formula)) for name, each in zip(names, apart, strict=True)])
    members = _members(call, scope)
    struct = members.rows if members and members.is_struct and not members.depth else None
    if struct and (not names or len(names) > 1) and type(call) in (exp.Unnest, exp.Inline):
        given = [each.named(name) for each, name in zip(struct.fields, names, strict=False)]
        return RowSchema([*given, *struct.fields[len(given) :]], struct.unlisted)
    # In BigQuery an unnest without an alias has no column of its own, only its element's fields.
    # In a select list, DuckDB names it after the expression or spreads a struct.
    is_nameless = function == "unnest" and (context.rules.paths_unnest or type(call.parent) is exp.Select)
    usual = None if is_nameless else _COLUMNS.get(function)
    is_known = bool(names) or usual is not None
    # An array of structs gives their fields in BigQuery, and a map gives `key` and `value` in Spark.
    goes_by_type = bool(inputs) and not members and (is_nameless or (not names and "col" in (usual or ())))
    names = names or [context.rules.fold(name) or table_name or function for name in usual or ()]
    fields = [SqlColumn(name, inputs, members) for name in names]
    if struct and context.rules.paths_unnest:
        fields += struct.fields
    unlisted_columns = UnlistedColumns(
        UnlistedReason.STRUCT if is_known else UnlistedReason.OPEN,
        inputs=inputs,
        label=f"the table function {position_of(call)}",
        goes_by_type=goes_by_type,
    )
    return RowSchema(fields, (unlisted_columns,))


def _takes_table(call: exp.Expr, scope: Scope) -> bool:
    return bool(call.find(exp.Table)) or any(
        table_given(each, scope) for each in call.find_all(exp.Anonymous, exp.TableFromRows)
    )


def _arguments(call: exp.Expr, scope: Scope) -> Inputs:
    inputs = inputs_of(call, scope)
    if not inputs:
        return inputs
    bare = exp.Unnest(expressions=[each.copy() for each in call.expressions]) if type(call) is exp.Unnest else call
    return transformed(inputs, scope.context.formulas.of(bare))


def _members(call: exp.Expr, scope: Scope) -> Members | None:
    """Of an element."""
    arrays = []
    if type(call) is exp.Unnest:
        arrays = call.expressions
    elif isinstance(call, GENERATORS) and all(_keyword(each) == "outer" for each in call.expressions):
        arrays = [call.this.expression if _keyword(call.this) == "input" else call.this]
    members = members_of(arrays[0], scope) if len(arrays) == 1 else None
    if members is None or (element := members.element) is None:
        return None
    formula = scope.context.formulas.of(arrays[0])
    fields = [SqlColumn(each.name, transformed(each.inputs, formula), each.members) for each in element.rows.fields]
    return evolve(element, rows=RowSchema(fields, element.rows.unlisted))


def _keyword(argument: exp.Expr) -> str:
    return argument.this.name.lower() if type(argument) is exp.Kwarg else ""


def _apart(call: exp.Expr, count: int, scope: Scope) -> list[Inputs] | None:
    """Each column's own inputs, for `unnest(a, b)` and `stack(2, 'a', a, 'b', b)`."""
    arguments = call.expressions
    if count > 1 and (type(call) is exp.Stack or (type(call) is exp.Unnest and len(arguments) == count)):
        return [merged(inputs_of(each, scope) for each in arguments[at::count]) for at in range(count)]
    return None
