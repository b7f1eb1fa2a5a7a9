"""Names that look like columns and are not, and columns that sqlglot does not take for any."""

import re
from collections.abc import Iterator

from sqlglot import exp

from dbtol.lineage.sql.names.scope import Scope

# sqlglot takes these for columns in the calls that it does not know.
_DATE_PART = re.compile(
    r"(iso)?(year|quarter|month|week|day|hour|minute|(milli|micro|nano)?second|dayof(week|year)|dow|doy|epoch)s?"
    r"|yy|yyyy|qq|mm|wk|dd|hh|mi|ss"
)
_DATE_CALL = re.compile(r"(?i)date|time|trunc|diff|last_day|bucket")
_ROW_CALL = re.compile(r"(?i)(row_?)?to_?jsonb?(_string)?|json_?format|(jsonb?|array)_?(array_?)?agg|any_?value|hstore")
# Of a whole row where the dialect has such values, as in `md5(t::text)`.
_HASH_CALL = re.compile(r"(?i)cast|count|format|hash|md5\w*|sha\w*|farm_?fingerprint")
ROW_GENERATORS = (exp.Explode, exp.Inline, exp.Stack, exp.Unnest, exp.ExplodingGenerateSeries)
_TABLE_PARTS = ("this", "db", "catalog")
_NOT_VALUES = (exp.Dot, exp.Table, exp.TableAlias, exp.ColumnDef, exp.DataType, exp.Column, exp.Window)


def name_parts(node: exp.Expr) -> list[exp.Expr]:
    return [part for key in ("catalog", "db", "table", "this") if (part := node.args.get(key))]


def is_keyword(identifier: exp.Expr, key: str, scope: Scope) -> bool:
    if identifier.args.get("quoted"):
        return key in ("$path", "$bucket", "$partition", "$file_size", "$file_modified_time")
    if key in scope.context.rules.keywords or key.startswith("metadata$"):
        return True
    if key in ("level", "connect_by_isleaf"):
        return bool((select := identifier.parent_select) and select.args.get("connect"))
    call = identifier.parent and identifier.parent.parent
    return type(call) is exp.Anonymous and bool(_DATE_PART.fullmatch(key) and _DATE_CALL.search(call.name))


def takes_rows(identifier: exp.Expr, scope: Scope) -> bool:
    """Whether a table's alias stands for its row here, as in `to_json(t)`, and not for a column of the same name."""
    call = identifier.find_ancestor(exp.Func)
    if call is None:
        return False
    name = call.name if type(call) is exp.Anonymous else call.key
    return bool(_ROW_CALL.fullmatch(name) or (scope.context.rules.row_values and _HASH_CALL.fullmatch(name)))


def reads_json(node: exp.Expr, bound: frozenset[str]) -> bool:
    """`f(payload -> 'key')` parses as a lambda whose body starts with a literal and never uses the parameter."""
    name = node.expressions[0].name.lower()
    start = node.this
    while isinstance(start, exp.Binary | exp.Cast | exp.In | exp.Not):
        start = start.this
    if name in bound or not isinstance(start, exp.Literal):
        return False
    return all(each.name.lower() != name for each in node.this.find_all(exp.Identifier))


def dotted_parts(node: exp.Expr) -> list[exp.Expr]:
    parts = []
    while type(node) is exp.Dot:
        parts.append(node.expression)
        node = node.this
    return [node, *reversed(parts)]


def receiver_columns(receiver: exp.Expr) -> Iterator[list[exp.Expr]]:
    """In `trim(t.a).lower()`, sqlglot turns every column before the last dot into bare names. Gives each one's."""
    parameters = {each.name for function in receiver.find_all(exp.Lambda) for each in function.expressions}
    for name in receiver.find_all(exp.Identifier, bfs=False):
        whole: exp.Expr = name
        while type(whole.parent) is exp.Dot and whole.arg_key == "this":
            whole = whole.parent
        parts, parent = dotted_parts(whole), whole.parent
        is_label = whole.arg_key == "alias" or (type(parent) is exp.PropertyEQ and whole.arg_key == "this")
        is_value = whole.arg_key == "partition_by" or not isinstance(parent, _NOT_VALUES)
        if is_value and not is_label and name.name not in parameters and all(type(p) is exp.Identifier for p in parts):
            yield parts


def is_dynamic_name(node: exp.Expr | None) -> bool:
    """`identifier(...)`, which sqlglot knows on Snowflake alone."""
    return type(node) is exp.DynamicIdentifier or (type(node) is exp.Anonymous and node.name.lower() == "identifier")


def dynamic_name(node: exp.Expr) -> str | None:
    """The name in `identifier('a')`, unless it is only known when the SQL runs."""
    arguments = node.expressions if type(node) is exp.Anonymous else [node.this, *node.expressions]
    return constant_text(arguments[0]) if len(arguments) == 1 else None


def constant_text(node: exp.Expr) -> str | None:
    """Of a string, or of strings joined with `||`."""
    pieces = list(node.flatten()) if type(node) is exp.DPipe else [node]
    return "".join(piece.name for piece in pieces) if all(piece.is_string for piece in pieces) else None


def table_given(argument: exp.Expr, scope: Scope) -> exp.Expr | None:
    """The table or query in a function's argument `table t`, `table(t)` or `table(select ...)`."""
    inner: exp.Expr
    if type(argument) is exp.Anonymous and argument.name.lower() == "table" and len(argument.expressions) == 1:
        inner = argument.expressions[0]
    elif isinstance(argument, exp.TableArgument | exp.TableFromRows):
        inner = argument.this
    else:
        return None
    return table_named(inner, scope)


def table_named(name: exp.Expr, scope: Scope) -> exp.Expr | None:
    """Where a table's name stands as a string, or looks like a column's."""
    if type(name) is exp.Column:
        return exp.Table(**{key: part.copy() for key, part in zip(_TABLE_PARTS, reversed(name.parts), strict=False)})
    if name.is_string:
        return exp.to_table(name.name, dialect=scope.context.rules.dialect)
    return name if isinstance(name, exp.Table | exp.Query) else None
