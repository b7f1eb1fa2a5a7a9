"""Selects, set operations and their CTEs."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, groupby

from sqlglot import exp

from dbtol.lineage.limits import MAX_COLUMNS, UntraceableError, refuse_past
from dbtol.lineage.sql import meaning
from dbtol.lineage.sql.clauses.from_clause import read_from, values_rows, with_column_names
from dbtol.lineage.sql.clauses.pivots import pivoted, recognized
from dbtol.lineage.sql.clauses.select_list import select_list
from dbtol.lineage.sql.clauses.semantic_views import defined_rows
from dbtol.lineage.sql.expressions.inputs import inputs_of
from dbtol.lineage.sql.expressions.values import at_position, field_of
from dbtol.lineage.sql.names.readings import read_column
from dbtol.lineage.sql.names.scope import Cte, Scope
from dbtol.lineage.sql.names.set_operations import by_name, by_position
from dbtol.lineage.sql.row_schema import Inputs, RowSchema, merged
from dbtol.lineage.sql.syntax.pipes import KEEPS_ALIASES, PIPE_INPUT
from dbtol.model import Use
from dbtol.model.graph_walks import parents_first

_CONDITIONS = {
    "prewhere": Use.FILTER,
    "where": Use.FILTER,
    "connect": Use.JOIN,
    "having": Use.FILTER,
    "qualify": Use.FILTER,
}
# A recursive CTE is read again and again, and so is each one inside it.
_WORK_A_QUERY = 50
_SORTS = ("order", "sort", "cluster", "distribute")
_KEY_LISTS = (exp.Group, exp.Order, exp.Cluster, exp.Ordered, exp.Tuple, exp.Rollup, exp.Cube, exp.GroupingSets)


def query_rows(node: exp.Expr, outer: Scope, on_first_branch: Callable[[RowSchema], None] | None = None) -> RowSchema:
    return _query(node, outer.inner(), on_first_branch)


def _query(node: exp.Expr, scope: Scope, on_first_branch: Callable[[RowSchema], None] | None) -> RowSchema:
    scope.context.spend(_WORK_A_QUERY)
    if ctes := node.args.get("with_"):
        _read_ctes(ctes, scope)
    if "operators" in node.args:
        rows = scope.rows = _pipeline(node, scope, on_first_branch)
    elif type(node) is exp.Select:
        rows = _select(node, scope)
    elif isinstance(node, exp.SetOperation):
        rows = scope.rows = _set_operation(node, scope, on_first_branch)
    elif type(node) is exp.Subquery:
        rows = scope.rows = query_rows(node.this, scope, on_first_branch)
    elif type(node) is exp.Values:
        rows = values_rows(node, scope)
    elif type(node) is exp.Table:
        read_from(node, [], scope)
        rows = scope.rows
    elif type(node) is exp.Pivot:
        read_from(node.this, [], scope)
        rows = scope.rows = pivoted(node, scope)
    elif type(node) is exp.SemanticView:
        rows = defined_rows(node, scope)
    else:
        raise UntraceableError("The SQL is not a query")
    refuse_past(MAX_COLUMNS, len(rows.fields) + len(rows.unlisted), "columns")
    _sort(node, rows, scope)
    rows = _numbered(rows) if scope.context.rules.numbers_duplicates else rows
    return meaning.of_query(node, rows, scope, findings) if (findings := scope.context.findings) else rows


def _pipeline(node: exp.Expr, outer: Scope, on_first_branch: Callable[[RowSchema], None] | None) -> RowSchema:
    """Each operator is a query over the rows before it, and may pass on the names of their tables."""
    before = outer.inner()
    rows = _query(node.args["head"], before, on_first_branch)
    sources = before.sources if node.args["head"].args[KEEPS_ALIASES] else {}
    for operator in node.args["operators"]:
        scope = outer.inner()
        scope.ctes = before.ctes | {PIPE_INPUT: Cte(rows)}
        scope.context.spend(len(scope.ctes) + len(sources))
        scope.sources, scope.calls = dict(sources), before.calls
        rows = _query(operator, scope, on_first_branch)
        sources = scope.sources if operator.args[KEEPS_ALIASES] else dict.fromkeys(_result_alias(operator), rows)
        before = scope
    return rows


def _result_alias(operator: exp.Expr) -> list[str]:
    """Of AS, CALL, PIVOT, UNPIVOT and MATCH_RECOGNIZE."""
    table = operator.args["from_"].this if operator.args.get("from_") else None
    holders = [table, *(table.args.get("pivots") or ()), operator.args.get("match")] if table else []
    return [holder.alias.lower() for holder in holders if holder and holder.alias]


def _read_ctes(ctes: exp.Expr, scope: Scope) -> None:
    context = scope.context
    scope.ctes = dict(scope.ctes)
    if context.findings:
        context.findings.allow_only(ctes, ("expressions",))
    for definition in _in_reading_order(ctes.expressions) if ctes.args.get("recursive") else ctes.expressions:
        name = definition.alias.lower()
        if definition.args.get("scalar"):
            scope.deferred[name] = definition.this
            continue
        if context.tables.is_ephemeral_parent(name):
            continue
        cte = Cte()
        if ctes.args.get("recursive") or (context.rules.implicit_recursion and name not in scope.ctes):
            scope.ctes[name] = cte
        with context.reading(cte):
            _read_cte(cte, definition, scope)
        scope.ctes[name] = cte


def _in_reading_order(definitions: list[exp.Expr]) -> list[exp.Expr]:
    """Under RECURSIVE, PostgreSQL and BigQuery let a CTE read one that is written after it."""
    by_alias = {each.alias.lower(): each for each in definitions}
    if len(by_alias) == 1 or len(by_alias) < len(definitions):
        return definitions
    reads = {
        name: [table.name.lower() for table in each.find_all(exp.Table) if not table.db]
        for name, each in by_alias.items()
    }
    return [by_alias[name] for name in parents_first(reads)]


def _read_cte(cte: Cte, definition: exp.Expr, scope: Scope) -> None:
    names = definition.args["alias"].columns

    def settle(rows: RowSchema) -> None:
        cte.rows = with_column_names(rows, names, scope)

    settle(query_rows(definition.this, scope, settle))
    # In a CTE that reads itself, each round may carry an input one column further.
    while cte.is_read and (before := cte.rows):
        scope.context.give_up_meaning()
        after = with_column_names(query_rows(definition.this, scope), names, scope)
        cte.rows = by_position([before, after], definition, scope.context)
        cte.is_read = cte.rows.size > before.size


def _set_operation(node: exp.Expr, scope: Scope, on_first_branch: Callable[[RowSchema], None] | None) -> RowSchema:
    # A long union is a tree as deep as it is long.
    steps = [node]
    while isinstance(left := steps[-1].this, exp.SetOperation) and not left.args.get("with_"):
        steps.append(left)
    rows = query_rows(steps[-1].this, scope)
    if on_first_branch:
        on_first_branch(rows)
    for (kind, named), run in groupby(reversed(steps), lambda step: (type(step), _goes_by_name(step))):
        alike = list(run)
        branches = [rows, *(query_rows(step.expression, scope) for step in alike)]
        if kind is not exp.Union:
            scope.context.influence(merged(branch.everything for branch in branches), Use.FILTER)
        elif any(step.args.get("distinct") for step in alike):
            scope.context.influence(merged(branch.everything for branch in branches), Use.DISTINCT)
        # EXCEPT takes rows away and adds no values.
        if kind is not exp.Except:
            combined = (by_name if named else by_position)(branches, alike[0].expression, scope.context)
            rows = _kept_by_name(combined, branches, alike[0]) if named else combined
        if findings := scope.context.findings:
            rows = meaning.of_set_operation(alike, branches, rows, findings)
    return rows


def _goes_by_name(step: exp.Expr) -> tuple[str, str] | None:
    return (step.text("side"), step.text("kind")) if step.args.get("by_name") else None


def _kept_by_name(combined: RowSchema, branches: Sequence[RowSchema], step: exp.Expr) -> RowSchema:
    """BigQuery's LEFT and INNER unions keep the first branch's columns, and the shared ones."""
    if listed := step.args.get("on"):
        return RowSchema([found for each in listed if (found := combined.find(each.name))])
    required: Sequence[RowSchema] = ()
    if step.text("side").upper() == "LEFT":
        required = branches[:1]
    elif step.text("kind").upper() == "INNER":
        required = branches
    fields = [each for each in combined.fields if all(rows.listed(each.name) or not rows.is_whole for rows in required)]
    return RowSchema(fields, combined.unlisted)


def _select(node: exp.Expr, scope: Scope) -> RowSchema:
    context, args = scope.context, node.args
    if source := args.get("from_"):
        read_from(source.this, [*(args.get("laterals") or ()), *(args.get("joins") or ())], scope)
    elif laterals := args.get("laterals"):
        read_from(laterals[0], laterals[1:], scope)
    _reshape(node, scope)
    _name_time_windows(node, scope)
    scope.windows = {window.name.lower(): window for window in args.get("windows") or ()}
    if context.rules.global_aliases:
        scope.deferred.update({item.alias.lower(): item for item in node.expressions if type(item) is exp.Alias})
    scope.clause = "expressions"
    rows, grouped = select_list(node.expressions, scope)
    scope.selected = rows
    # A window that nothing uses is checked or not, as such a CTE is.
    for window in scope.windows.values() if context.rules.checks_unread_ctes is not False else ():
        inputs_of(window, scope)
    for clause, use in _CONDITIONS.items():
        if condition := args.get(clause):
            scope.clause = clause
            context.influence(inputs_of(condition, scope), use)
    scope.clause = "group"
    if group := args.get("group"):
        by_all = group.args.get("all") and not group.expressions
        context.influence(RowSchema(grouped).everything if by_all else _keys(group, rows, scope), Use.GROUP_BY)
    if (distinct := args.get("distinct")) and distinct.args.get("on"):
        context.influence(_keys(distinct.args["on"], rows, scope), Use.GROUP_BY)
    _note_row_keys(node, rows, scope)
    if context.findings:
        rows = meaning.of_select(node, rows, scope, context.findings)
    for each in args.get("exclude") or ():
        read_column(rows, each.name, scope, may_repeat=True)
    if node.text("kind") == "VALUE" and rows.fields and rows.fields[0].members and not rows.fields[0].members.depth:
        return rows.fields[0].members.rows
    return rows.without(each.name for each in args["exclude"]) if args.get("exclude") else rows


def _note_row_keys(select: exp.Expr, rows: RowSchema, scope: Scope) -> None:
    """What decides the rows beside joins, filters, grouping and sorting. Events have no word for these."""
    context, args = scope.context, select.args
    if (distinct := args.get("distinct")) and not distinct.args.get("on"):
        context.influence(rows.everything, Use.DISTINCT)
    for clause in filter(None, map(args.get, ("limit", "offset"))):
        for query in clause.find_all(exp.Subquery):
            context.influence(inputs_of(query, scope), Use.LIMIT)
    # Warehouses differ in whether these clauses mean the alias or the column, where a name is both.
    for clause in filter(None, map(args.get, ("group", "having", "qualify", "order"))):
        for each in clause.find_all(exp.Column) if scope.aliases else ():
            alias = None if each.table else scope.aliases.get(each.name.lower())
            if alias and (column := scope.rows.listed(each.name) or scope.rows.shown(each.name)):
                context.influence(alias.inputs | column.inputs, Use.SHADOWED)


def _reshape(node: exp.Expr, scope: Scope) -> None:
    """What stands between FROM and the select list."""
    for pivot in node.args.get("pivots") or ():
        scope.rows = pivoted(pivot, scope)
    if match := node.args.get("match"):
        scope.rows = scope.sources[match.alias.lower()] = recognized(match, scope)


def _name_time_windows(node: exp.Expr, scope: Scope) -> None:
    """Spark's `group by window(ts, '1 hour')` gives a struct named `window`."""
    group = node.args.get("group")
    for key in group.expressions if group else ():
        if type(key) is exp.Anonymous and key.name.lower() in ("window", "session_window"):
            scope.context.give_up_meaning()
            window = field_of(key, scope, key.name.lower())
            scope.aliases[window.name] = window
            scope.sources[window.name] = RowSchema([window.named("start"), window.named("end")])


def _sort(node: exp.Expr, rows: RowSchema, scope: Scope) -> None:
    args = node.args
    clauses = [clause for key in _SORTS if (clause := args.get(key))]
    # ClickHouse's LIMIT 1 BY a.
    limited_by = [key for part in ("limit", "offset") if args.get(part) for key in args[part].expressions]
    if not clauses and not limited_by:
        return
    scope.clause = "order"
    scope.aliases.update({each.name.lower(): each for each in reversed(rows.fields)})
    scope.context.influence(merged(_keys(clause, rows, scope) for clause in clauses), Use.SORT)
    scope.context.influence(merged(_keys(key, rows, scope) for key in limited_by), Use.GROUP_BY)


def _keys(clause: exp.Expr, selected: RowSchema, scope: Scope) -> Inputs:
    return merged(_key(key, selected, scope) for key in _leaves(clause))


def _leaves(node: exp.Expr) -> Iterator[exp.Expr]:
    if isinstance(node, _KEY_LISTS):
        for child in node.iter_expressions():
            yield from _leaves(child)
    else:
        yield node


def _key(key: exp.Expr, selected: RowSchema, scope: Scope) -> Inputs:
    if type(key) is exp.Literal and key.is_int:
        return at_position(int(key.name), selected, key, scope).inputs
    if isinstance(key, exp.Var | exp.Column) and key.name.lower() == "all" and not selected.listed("all"):
        return selected.everything
    return inputs_of(key, scope)


def _numbered(rows: RowSchema) -> RowSchema:
    if len(rows.by_key) == len(rows.fields):
        return rows
    fields = []
    suffixes: dict[str, Iterator[int]] = {}
    for each in rows.fields:
        name = each.name
        while name and name.lower() in suffixes:
            name = f"{each.name}_{next(suffixes[each.name.lower()])}"
        suffixes[name.lower()] = count(1)
        fields.append(each.named(name))
    return RowSchema(fields, rows.unlisted, rows.head, rows.tail, meaning=rows.meaning)
