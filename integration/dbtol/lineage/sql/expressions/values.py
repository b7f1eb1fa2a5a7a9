"""What an expression stands for: a column, the members of an object, or the columns of a `*`."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlglot import exp

from dbtol.lineage.sql import meaning
from dbtol.lineage.sql.expressions.column_patterns import matching
from dbtol.lineage.sql.expressions.nested_data import (
    CONVERSIONS,
    OBJECTS,
    READS,
    cast_fields,
    entries_of,
    follow,
    keeps_keys,
    path_of,
)
from dbtol.lineage.sql.names.findings import digest
from dbtol.lineage.sql.names.name_forms import is_keyword, name_parts, takes_rows
from dbtol.lineage.sql.names.readings import read_bare, read_column, read_qualified, required_column
from dbtol.lineage.sql.names.scope import Scope, not_found, position_of
from dbtol.lineage.sql.names.set_operations import lines_up, of_elements
from dbtol.lineage.sql.row_schema import (
    Members,
    RowSchema,
    SqlColumn,
    side_by_side,
    transformed,
    unknown_rows,
)
from dbtol.model import Use

# These give back one of the values that they are given.
_PICKERS = (exp.AnyValue, exp.Order, exp.WithinGroup, exp.Limit, exp.IgnoreNulls, exp.Subquery)
_COLLECTORS = (exp.ArrayAgg, exp.JSONArrayAgg)
_STRUCTURED = frozenset({*_PICKERS, *_COLLECTORS, *READS, *CONVERSIONS, *OBJECTS, exp.Dot, exp.Array, exp.Explode})
# An object is read for its inputs and again for its members, and so is each one inside it.
_WORK_AN_OBJECT = 50


def field_of(item: exp.Expr, scope: Scope, name: str = "") -> SqlColumn:
    """The value of an expression, with or without an alias."""
    node = item.args["this"] if type(item) is exp.Alias else item
    while type(node) is exp.Paren:
        node = node.args["this"]
    if type(node) is exp.Column and type(node.args["this"]) is not exp.Star:
        found, is_part = column(node, scope)
        if not is_part:
            return SqlColumn(name or found.name, found.inputs, found.members, meaning.of_expression(node, scope))
        inputs, members = found.inputs, found.members
    else:
        inputs = scope.context.inputs([node], scope)
        is_structured = type(node) in _STRUCTURED or (
            isinstance(node, exp.Cast) and (keeps_keys(node) or cast_fields(node))
        )
        members = members_of(node, scope) if is_structured else None
    inputs = inputs and transformed(inputs, scope.context.formulas.of_item(item))
    return SqlColumn(name, inputs, members, meaning.of_expression(node, scope))


def column(node: exp.Expr, scope: Scope) -> tuple[SqlColumn, bool]:
    """The column that a name means, and whether the name goes on to a part of it."""
    this, table = node.args["this"], node.args.get("table")
    if type(this) is not exp.Identifier:
        if type(this) is exp.Parameter:
            return numbered_column(this, scope.source(table.name) if table else scope.rows, scope), False
    elif table is None:
        return unqualified_column(this, scope), False
    elif (
        not (node.args.get("db") or scope.context.findings)
        and (rows := scope.source(table.name))
        and (found := rows.listed(scope.context.spell(this)))
    ):
        return found, False
    return path(name_parts(node), scope)


def path(parts: Sequence[exp.Expr], scope: Scope) -> tuple[SqlColumn, bool]:
    names = [scope.context.spell(part) for part in parts]
    if scope.context.rules.dotted_columns and (dotted := _dotted_column(names, parts[0], scope)):
        return dotted, False
    findings = scope.context.findings
    found, used = None, 1
    if table := scope.qualified(names):
        rows, count = table
        # A struct column may have the name of a table.
        if rows.listed(names[count]) or not (rows.is_whole and scope.certain_anywhere(names[0])):
            found, used = rows.find(names[count]) or not_found(names[count], parts[0]), count + 1
            if findings:
                findings.names[id(parts[0])] = read_qualified(rows, names[count], names[0], scope, findings)
    found = found or unqualified_column(parts[0], scope)
    if findings and used < len(names):
        whole = findings.names[id(parts[0])]
        findings.names[id(parts[0])] = findings.mark(
            digest("member", whole, names[used:]), [findings.traits.get(whole)]
        )
    for name in names[used:]:
        found = (found.members and found.members.member(name)) or SqlColumn(name, found.inputs)
    return found, used < len(names)


def _dotted_column(names: Sequence[str], at: exp.Expr, scope: Scope) -> SqlColumn | None:
    rows, count = scope.qualified(names) or (scope.rows, 0)
    name = ".".join(names[count:])
    return required_column(rows, name, at, scope) if "." in name and rows.listed(name) else None


def unqualified_column(identifier: exp.Expr, scope: Scope) -> SqlColumn:
    name = scope.context.spell(identifier)
    key = name.lower()
    if key in scope.deferred:
        # Taken out while it is read, so that `a + 1 as a` reads the column.
        scope.aliases[key] = field_of(scope.deferred.pop(key), scope, name)
    if findings := scope.context.findings:
        is_word = is_keyword(identifier, key, scope)
        findings.names[id(identifier)] = read_bare(identifier, name, scope, findings, is_keyword=is_word)
    if key not in scope.aliases and (found := scope.rows.listed(name)):
        return found
    whole_row = scope.source(key)
    if is_keyword(identifier, key, scope):
        return scope.certain_anywhere(name) or SqlColumn(name, {})
    if whole_row and key in scope.calls:
        # The alias of a function that gives one value a row stands for that value.
        return scope.certain_anywhere(name) or SqlColumn(name, scope.calls[key])
    if whole_row and takes_rows(identifier, scope):
        found = scope.certain_anywhere(name)
    else:
        found = scope.unqualified(name, identifier)
    if not found and whole_row:
        return SqlColumn(name, transformed(whole_row.everything, name), Members(whole_row))
    return found or scope.unlikely(name, identifier)


def numbered_column(node: exp.Expr, rows: RowSchema | None, scope: Scope) -> SqlColumn:
    """`$1` or `#1`. Any other parameter is a session variable."""
    if not node.name.isdigit():
        return SqlColumn("", {})
    return at_position(int(node.name), rows, node, scope) if rows else not_found("", node)


def at_position(number: int, rows: RowSchema, at: exp.Expr, scope: Scope) -> SqlColumn:
    if findings := scope.context.findings:
        findings.count(rows, number)
    return rows.fields[number - 1] if 0 < number <= rows.placed else not_found("", at)


def members_of(node: exp.Expr, scope: Scope) -> Members | None:
    """The fields of an object, or of an array's objects, where the SQL spells them out."""
    start, steps, arguments = path_of(node)
    members = built_members(start, scope)
    if members and steps:
        members = follow(members, steps)[1]
    if members:
        _note_choice(arguments, scope)
    return members


def built_members(node: exp.Expr, scope: Scope) -> Members | None:
    if type(node) is exp.Column:
        return None if node.is_star else column(node, scope)[0].members
    if isinstance(node, (*_PICKERS, *_COLLECTORS, exp.Explode)):
        members = members_of(node.this, scope) if node.this else None
        if members is None or isinstance(node, exp.Explode):
            return members and members.element
        _note_choice([value for key, value in node.args.items() if key != "this"], scope)
        return members.in_array if isinstance(node, _COLLECTORS) else members
    if type(node) is exp.Select and node.text("kind") == "STRUCT":
        return Members(scope.context.query(node, scope))
    if type(node) is exp.Array:
        return of_elements([members_of(element, scope) for element in node.expressions], node, scope.context)
    if isinstance(node, exp.Cast) and (fields := cast_fields(node)):
        return _cast(node, *fields, scope)
    entries = entries_of(node)
    return None if entries is None or node.find(exp.Select) else _object(entries, node, scope)


def _cast(cast: exp.Expr, identifiers: Sequence[exp.Expr], depth: int, scope: Scope) -> Members:
    """A struct's fields go by position, unless their names say otherwise. Any other value may fill each field."""
    scope.context.spend(_WORK_AN_OBJECT)
    names = [scope.context.spell(each) for each in identifiers]
    given = members_of(cast.this, scope)
    if given and given.is_struct and given.depth == depth and lines_up(given.rows, names):
        fields = list(given.rows.fields)
    else:
        fields = [SqlColumn("", scope.context.inputs([cast.this], scope))] * len(names)
    formula = scope.context.formulas.of(cast)
    typed = (SqlColumn(name, transformed(each.inputs, formula)) for name, each in zip(names, fields, strict=True))
    return Members(RowSchema(list(typed)), depth)


def _object(entries: Iterable[tuple[exp.Expr | None, exp.Expr]], node: exp.Expr, scope: Scope) -> Members | None:
    scope.context.spend(_WORK_AN_OBJECT)
    parts = [
        star_rows(value, scope)
        if is_star(value)
        else RowSchema([field_of(value, scope, scope.context.spell(key) if key else value.alias)])
        for key, value in entries
    ]
    rows = side_by_side(parts)
    names = [each.name.lower() for each in rows.fields if each.name]
    return Members(rows, is_struct=type(node) is exp.Struct) if len(set(names)) == len(names) else None


def _note_choice(arguments: list[Any], scope: Scope) -> None:
    """An order or a subscript chooses among objects, and is no input of their members."""
    scope.context.influence(scope.context.inputs(arguments, scope), Use.LIMIT)


def is_star(node: exp.Expr) -> bool:
    kind = type(node)
    if kind is exp.Column:
        return type(node.args["this"]) is exp.Star
    return kind is exp.Star or (kind is exp.Dot and type(node.expression) is exp.Star)


def star_rows(node: exp.Expr, scope: Scope) -> RowSchema:
    """What `*`, `t.*`, `a_struct.*` or COLUMNS(...) stands for."""
    if type(node) is exp.Columns:
        scope.context.give_up_meaning()
        return star_rows(node.this, scope) if is_star(node.this) else matching(node.this, scope.rows, scope)
    if type(node) is exp.Star:
        return _modified(scope.rows, node, scope)
    if type(node) is exp.Dot:
        return _modified(_opened(field_of(node.this, scope), node, scope), node.expression, scope)
    qualifier = name_parts(node)[:-1]
    rows = scope.source(".".join(part.name for part in qualifier))
    return _modified(rows or _opened(path(qualifier, scope)[0], node, scope), node.this, scope)


def _opened(struct: SqlColumn, at: exp.Expr, scope: Scope) -> RowSchema:
    scope.context.give_up_meaning()
    if struct.members:
        return struct.members.rows
    return unknown_rows(f"the struct {position_of(at)}", transformed(struct.inputs, scope.context.formulas.of(at)))


def _modified(rows: RowSchema, star: exp.Expr, scope: Scope) -> RowSchema:
    args = star.args
    if not any(args.values()):
        return rows
    if findings := scope.context.findings:
        findings.allow_only(star, ("except_", "replace"))
        # Where a replaced column stands is known only if it is listed.
        findings.is_exact &= all(rows.listed(each.alias) for each in args.get("replace") or ())
    if pattern := args.get("ilike"):
        rows = matching(exp.ILike(this=exp.Star(), expression=pattern.copy()), rows, scope)
    if excluded := args.get("except_"):
        rows = _excluding(rows, excluded, scope)
    for item in args.get("replace") or ():
        rows = _replacing(rows, item, scope)
    # A pipe's SET.
    for item in args.get("assign") or ():
        rows = _replacing(rows, item, scope)
        if scope.context.rules.sets_in_order:
            scope.rows = rows
    return _renaming(rows, args["rename"], scope) if args.get("rename") else rows


def _replacing(rows: RowSchema, item: exp.Expr, scope: Scope) -> RowSchema:
    name = scope.context.spell(item.args["alias"])
    read_column(rows, name, scope, may_repeat=True)
    return rows.replacing(item.alias, field_of(item, scope, name))


def _renaming(rows: RowSchema, items: Iterable[exp.Expr], scope: Scope) -> RowSchema:
    names: dict[SqlColumn, str] = {}
    for item in items:
        old, name = item.this, scope.context.spell(item.this.this)
        if old.table:
            found: SqlColumn | None = column(old, scope)[0]
        elif scope.context.rules.renames_leniently:
            found = rows.find(name) or (not_found(name, old) if rows.unlisted else None)
        else:
            found = required_column(rows, name, old, scope)
        if found:
            names[found] = scope.context.spell(item.args["alias"])
    listed = set(rows.fields)
    fields = [*rows.fields, *(each for each in names if each not in listed)]
    unlisted = rows.without(each.name for each in names).unlisted
    return RowSchema([each.named(names.get(each, each.name)) for each in fields], unlisted)


def _excluding(rows: RowSchema, excluded: Iterable[exp.Expr], scope: Scope) -> RowSchema:
    """`t.id` takes out one table's `id`. `a_struct.field` leaves the struct."""
    of_one_table = set()
    for each in excluded:
        if each.args.get("table"):
            scope.context.give_up_meaning()
            of_one_table.add(column(each, scope)[0])
        else:
            read_column(
                rows, scope.context.spell(each.this if type(each) is exp.Column else each), scope, may_repeat=True
            )
    rows = rows.without(each.name for each in excluded if not each.args.get("table"))
    return RowSchema([each for each in rows.fields if each not in of_one_table], rows.unlisted)
