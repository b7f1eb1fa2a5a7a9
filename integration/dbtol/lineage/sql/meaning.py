"""Digests of what a query does with its names, each made once the walk has resolved them.

Lineage says which columns a query reads. A digest also holds what is done with them, and not how that is written.
"""

from collections.abc import Sequence

from attrs import evolve
from sqlglot import exp

from dbtol.lineage.sql.names.findings import Findings, Trait, digest
from dbtol.lineage.sql.names.name_forms import ROW_GENERATORS, is_dynamic_name, name_parts
from dbtol.lineage.sql.names.readings import possible_meanings
from dbtol.lineage.sql.names.scope import Scope
from dbtol.lineage.sql.row_schema import RowSchema, SqlColumn
from dbtol.lineage.statement import Fault, SqlFault

_UNSUPPORTED = (exp.Columns, exp.PositionalColumn, exp.Parameter, exp.Table, exp.Apply, exp.Star, exp.Query)
# These keep keywords as they were written.
_CASELESS = (exp.Var, exp.Anonymous, exp.Window, exp.WindowSpec, exp.Trim)
_KEY_LISTS = (exp.Group, exp.Order, exp.Ordered, exp.Tuple, exp.Rollup, exp.Cube, exp.GroupingSets)
_QUERY_PARTS = frozenset({"with_", "order", "limit", "offset"})
_SET_PARTS = frozenset({"this", "expression", "distinct", "by_name"})
_SELECT_PARTS = _QUERY_PARTS | {
    *("expressions", "distinct", "from_", "joins", "laterals", "where", "group", "having", "qualify", "windows")
}


def of_expression(node: exp.Expr | None, scope: Scope, *, is_source: bool = False) -> str:
    """Empty unless the meaning is asked for."""
    findings = scope.context.findings
    if node is None or findings is None:
        return ""
    try:
        return (_operation if is_source else _expression)(node, scope, findings)
    except RecursionError:
        findings.is_exact = False
        return ""


def _expression(node: exp.Expr, scope: Scope, findings: Findings) -> str:
    while type(node) is exp.Paren:
        node = node.this
    if type(node) is exp.Column and (value := findings.names.get(id(name_parts(node)[0]))):
        return value
    if rows := findings.rows.get(id(node)):
        if type(node.parent) is exp.Exists:
            return digest("exists", scope.depth, rows.meaning)
        return (
            digest("query", scope.depth, rows.meaning, rows.layout)
            if isinstance(node, exp.Query)
            else digest(rows.layout)
        )
    if type(node) is exp.Identifier:
        # A lambda's parameter or a struct's field. It may also be a column, as in `name.lower()`.
        name = scope.context.spell(node)
        return digest(name, findings.names.get(id(node)), possible_meanings(name, scope, findings))
    if type(node) is exp.Star and type(node.parent) is exp.Count:
        return "every row"
    if isinstance(node, _UNSUPPORTED) or is_dynamic_name(node):
        findings.is_exact = False
        return ""
    return _operation(node, scope, findings)


def _operation(node: exp.Expr, scope: Scope, findings: Findings) -> str:
    parts: list[object] = [node.key]
    operands = []
    arguments = sorted(node.args.items())
    if type(node) is exp.Window and node.args.get("alias") and node.arg_key != "windows":
        arguments.append(("named", list(scope.windows.values())))
    for key, given in arguments:
        for each in given if isinstance(given, list) else [given]:
            if isinstance(each, exp.Expr):
                operands.append(_expression(each, scope, findings))
                parts += key, operands[-1]
            elif isinstance(each, str):
                parts += key, each.lower() if isinstance(node, _CASELESS) else scope.context.tables.on_any_target(each)
            elif each is not None and each is not False:
                parts += key, each
    if isinstance(node, exp.Func):
        # sqlglot gives several functions one class.
        parts.append(scope.context.formulas.called(node).lower())
    value = findings.mark(digest(*parts), [_trait(node), *map(findings.traits.get, operands)])
    # An aggregate of an outer query's columns groups that query.
    if isinstance(node, exp.AggFunc | exp.WithinGroup) and findings.has(value, Trait.READS_OUTER_QUERY):
        findings.deciding.add(value)
    return value


def _trait(node: exp.Expr) -> Trait | None:
    if isinstance(node, exp.AggFunc | exp.WithinGroup):
        while isinstance(node.parent, exp.Filter | exp.IgnoreNulls | exp.RespectNulls | exp.WithinGroup):
            node = node.parent
        is_windowed = type(node.parent) is exp.Window and node.arg_key == "this"
        return None if is_windowed else Trait.AGGREGATES | Trait.READS_OTHER_ROWS
    # A function that we do not know may aggregate, or give several rows.
    if isinstance(node, (*ROW_GENERATORS, exp.Anonymous)):
        return Trait.GENERATES_ROWS | Trait.READS_OTHER_ROWS
    return Trait.READS_OTHER_ROWS if type(node) is exp.Window else None


def of_source(node: exp.Expr, rows: RowSchema, scope: Scope, findings: Findings, *, is_call: bool) -> RowSchema:
    """An item of FROM. All but a table or a query means what its text does, whose alias may name a column."""
    if node.args.get("pivots") or node.args.get("joins") or isinstance(node.this, exp.Table):
        findings.is_exact = False
    elif rows.meaning and not is_call and type(node) in (exp.Table, exp.Subquery):
        findings.allow_only(node, ("this", "db", "catalog", "alias"))
        findings.is_exact &= not node.this.args.get("alias") and not is_dynamic_name(node.this)
    else:
        meaning = of_expression(node, scope, is_source=True)
        return _with_values(rows, meaning, [digest(meaning, at) for at in range(len(rows.fields))])
    return rows


def placed(rows: RowSchema, place: int, scope: Scope) -> RowSchema:
    """A copy that tells apart the tables of a join, which may be one table twice."""
    # Lineage alone needs that only to leave out `a.id` and keep `b.id`.
    if scope.context.findings is None and not scope.context.formulas.has_star_options:
        return rows
    # A hash for each column would be a tenth of the walk.
    fields = [each.meaning_as(f"{place}\1{each.meaning}", each.copied) for each in rows.fields]
    unlisted = tuple(evolve(each, meaning=digest(place, each.meaning)) for each in rows.unlisted)
    return evolve(rows, fields=fields, unlisted=unlisted, by_key=None)


def of_join(join: exp.Expr, left: RowSchema, right: RowSchema, using: Sequence[str], scope: Scope) -> str:
    if (findings := scope.context.findings) is None:
        return ""
    if type(join) is not exp.Join:
        return digest("lateral", left.meaning, right.meaning)
    findings.allow_only(join, ("this", "on", "side", "kind", "using", "method", "match_condition"))
    side, kind, method = (join.text(key).upper() for key in ("side", "kind", "method"))
    if method == "NATURAL" and not (left.is_named and right.is_named):
        findings.is_exact = False
    keys = sorted(each.meaning for name in using for each in scope.rows.named(name))
    conditions = [of_expression(join.args.get(key), scope) for key in ("on", "match_condition")]
    kind = "" if kind in ("INNER", "OUTER") else kind
    return digest("join", side, kind, method, left.meaning, right.meaning, keys, conditions)


def of_select(node: exp.Expr, selected: RowSchema, scope: Scope, findings: Findings) -> RowSchema:
    findings.allow_only(node, _SELECT_PARTS)
    args, rows = node.args, scope.rows.meaning
    values = [each.meaning for each in selected.fields if each.meaning in findings.traits]
    if where := args.get("where"):
        scope.clause = "where"
        rows = digest("where", rows, of_expression(where.this, scope))
    scope.clause = "group"
    if args.get("group") or args.get("having") or any(findings.has(each, Trait.AGGREGATES) for each in values):
        keys = _group_keys(node, selected, scope, findings)
        rows = digest("grouped", rows, keys, of_expression(args.get("having"), scope))
    if generated := sorted(each for each in values if findings.has(each, Trait.GENERATES_ROWS)):
        rows = digest("generated", rows, generated)
    by_rows = {each: digest(rows, each) for each in values if findings.has(each, Trait.READS_OTHER_ROWS)}
    fields = [each.meaning_as(by_rows[each.meaning]) if each.meaning in by_rows else each for each in selected.fields]
    if findings.watched:
        findings.deciding.update(each.meaning for each in fields if each.name.lower() in findings.watched)
    if qualify := args.get("qualify"):
        rows = digest("qualify", rows, of_expression(qualify.this, scope))
    if distinct := args.get("distinct"):
        on = distinct.args.get("on")
        rows = digest("distinct", rows, _key(on, selected, scope, findings) if on else sorted(set(selected.values)))
    return evolve(selected, fields=_with_made_up_names(node, fields, scope), meaning=rows, by_key=None)


def _with_made_up_names(select: exp.Expr, fields: list[SqlColumn], scope: Scope) -> list[SqlColumn]:
    """The warehouse makes a name up from the item's text, except in a union's later branch."""
    is_later_branch = select.arg_key == "expression" and not (select.parent and select.parent.args.get("by_name"))
    if is_later_branch or all(each.name for each in fields):
        return fields
    unnamed = (item for item in select.expressions if not item.alias and not isinstance(item, exp.Column | exp.Star))
    texts = list(map(scope.context.formulas.of, unnamed))
    return [each if each.name or not texts else each.meaning_as(digest(each.meaning, texts)) for each in fields]


def _group_keys(select: exp.Expr, selected: RowSchema, scope: Scope, findings: Findings) -> object:
    if (group := select.args.get("group")) is None:
        return []
    if group.args.get("all"):
        findings.allow_only(group, ("all",))
        # Some warehouses also group by the `a` in `a + sum(b)`.
        mixed = (item for item in select.expressions if item.find(exp.AggFunc))
        beside = (each for item in mixed for each in item.dfs(prune=lambda n: isinstance(n, exp.AggFunc | exp.Query)))
        plain = {each for each in selected.values if not findings.has(each, Trait.AGGREGATES)}
        return sorted(plain), sorted(of_expression(each, scope) for each in beside if type(each) is exp.Column)
    if any(value for key, value in group.args.items() if key != "expressions"):
        return _key(group, selected, scope, findings)
    keys = [_key(each, selected, scope, findings) for each in group.expressions]
    _refuse_shifted_keys(select, keys, selected, scope, findings)
    return sorted(set(keys)), []


def _refuse_shifted_keys(
    select: exp.Expr, keys: Sequence[str], selected: RowSchema, scope: Scope, findings: Findings
) -> None:
    """`group by 1, 2, 3` stays as it is when a column is added to the list before the aggregates, or taken from it."""
    places = [each.name if type(each) is exp.Literal else "" for each in select.args["group"].expressions]
    for place, key in zip(places, keys, strict=True):
        if place and findings.has(key, Trait.AGGREGATES):
            findings.fault(SqlFault(Fault.AGGREGATE, place))
    items, count = select.expressions, len(places)
    if places != [str(at + 1) for at in range(count)] or not 0 < count < len(items) or select.is_star:
        return
    column = items[count].unalias()
    if type(column) is exp.Column and len(selected.fields) == len(items) and not selected.unlisted:
        value = selected.fields[count].meaning
        is_own = scope.source(column.table.lower()) if column.table else scope.rows.listed(column.name)
        if is_own and value not in keys and not findings.has(value, Trait.AGGREGATES):
            findings.fault(SqlFault(Fault.UNGROUPED, column.name))


def _key(node: exp.Expr, selected: RowSchema, scope: Scope, findings: Findings) -> str:
    """Of GROUP BY, ORDER BY or DISTINCT ON, where a number or ALL means the selected columns."""
    if isinstance(node, _KEY_LISTS):
        flags = sorted(key for key, value in node.args.items() if value is True)
        keys = [(each.arg_key, _key(each, selected, scope, findings)) for each in node.iter_expressions()]
        return digest(node.key, flags, keys)
    if type(node) is exp.Literal and node.is_int:
        place = int(node.name)
        is_known = 0 < place <= len(selected.fields) and all(each.after >= place for each in selected.unlisted)
        return selected.fields[place - 1].meaning if is_known else digest(place, selected.values)
    if isinstance(node, exp.Var | exp.Column) and node.name.lower() == "all":
        return digest("all", selected.values)
    return of_expression(node, scope)


def of_set_operation(
    steps: Sequence[exp.Expr], branches: Sequence[RowSchema], result: RowSchema, findings: Findings
) -> RowSchema:
    """Of a run of steps of one kind, all by name or all by position."""
    for step in steps:
        findings.allow_only(
            step, _SET_PARTS if isinstance(step.parent, exp.SetOperation) else _SET_PARTS | _QUERY_PARTS
        )
    if steps[0].args.get("by_name"):
        findings.is_exact &= all(each.is_named for each in branches)
        below = [[[each.meaning for each in rows.named(field.name)] for rows in branches] for field in result.fields]
        values = [digest("union", each) for each in below]
    else:
        findings.line_up(branches)
        values = _lined_up(branches, findings)
    kinds = [(step.key, bool(step.args.get("distinct"))) for step in steps]
    compared = sorted(values) if any(each != ("union", False) for each in kinds) else None
    meaning = digest(kinds, [each.meaning for each in branches], compared)
    return _with_values(result, meaning, values[: len(result.fields)], rest=digest(values))


def _lined_up(branches: Sequence[RowSchema], findings: Findings) -> list[str]:
    """A digest for each column, and a last one for any that are not listed."""
    if not any(each.unlisted for each in branches):
        widths = list(dict.fromkeys(len(each.fields) for each in branches))
        if len(widths) == 1:
            return [digest("union", each) for each in zip(*(rows.values for rows in branches), strict=True)]
        findings.fault(SqlFault(Fault.UNION, f"{widths[0]} and {widths[1]}"))
    every = digest([each.values for each in branches])
    return [digest("union", at, every) for at in range(len(branches[0].fields) + 1)]


def of_query(node: exp.Expr, rows: RowSchema, scope: Scope, findings: Findings) -> RowSchema:
    """Adds the sorting and the limit."""
    if type(node) is exp.Subquery:
        findings.allow_only(node, _QUERY_PARTS | {"this", "alias"})
    findings.is_exact &= isinstance(node, exp.Query)
    if any(map(node.args.get, ("order", "limit", "offset"))):
        order = node.args.get("order")
        limits = [of_expression(node.args.get(key), scope) for key in ("limit", "offset")]
        rows = evolve(
            rows, meaning=digest("sorted", rows.meaning, order and _key(order, rows, scope, findings), limits)
        )
    findings.rows[id(node)] = rows
    return rows


def _with_values(rows: RowSchema, meaning: str, values: Sequence[str], rest: str = "") -> RowSchema:
    fields = [each.meaning_as(value, each.copied) for each, value in zip(rows.fields, values, strict=True)]
    unlisted = tuple(evolve(each, meaning=digest(rest or meaning, at)) for at, each in enumerate(rows.unlisted))
    return evolve(rows, fields=fields, unlisted=unlisted, meaning=meaning, by_key=None)
