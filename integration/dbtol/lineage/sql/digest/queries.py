"""The digests of selects, set operations and their CTEs."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from sqlglot import exp
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import TokenType

from dbtol.lineage.dialects import DialectRules
from dbtol.lineage.limits import MAX_CHARACTERS, MAX_COLUMNS, UntraceableError
from dbtol.lineage.sql.digest.expressions import DigestContext, DigestScope, column, column_in, expression, value_of
from dbtol.lineage.sql.digest.from_clause import allow_only, read_from, with_column_names
from dbtol.lineage.sql.digest.rows import (
    DigestColumn,
    DigestRows,
    Fault,
    Naming,
    SqlFault,
    UnsupportedFormError,
    digest,
)
from dbtol.lineage.sql.expression_inputs import ROW_GENERATORS
from dbtol.lineage.sql.parsing import dialect_named, parsed

_QUERY_PARTS = frozenset({"with_", "order", "limit", "offset"})
_SELECT_PARTS = _QUERY_PARTS | {"expressions", "distinct", "from_", "joins", "laterals", "where", "group", "having"}
_AFTER_A_LIST = frozenset(
    [None, *(TokenType[name] for name in "COMMA R_PAREN SELECT FROM WHERE HAVING ORDER_BY LIMIT UNION".split())]
)
_KEY_LISTS = (exp.Group, exp.Order, exp.Ordered, exp.Tuple, exp.Rollup, exp.Cube, exp.GroupingSets)


class StatementDigest(NamedTuple):
    result: DigestRows
    # Why the warehouse would refuse it.
    faults: Sequence[SqlFault]
    # The bare names, in lower case, that no known column has.
    unplaced: frozenset[str]


class _Item(NamedTuple):
    column: DigestColumn
    is_aggregate: bool = False
    is_generator: bool = False
    reads_other_rows: bool = False


def statement_digest(
    sql: str, tables: Mapping[str, Sequence[str] | None], rules: DialectRules, watched: frozenset[str]
) -> StatementDigest | None:
    """None for SQL whose meaning a digest would not hold. See DigestContext for `tables` and `watched`."""
    if rules.global_aliases:
        return None
    try:
        with parsed(sql, rules.dialect) as (tree, formulas):
            # Only the last statement is parsed.
            if any(kind is TokenType.SEMICOLON for kind, _ in (significant_tokens(sql, rules) if ";" in sql else ())):
                return None
            context = DigestContext(rules, formulas, tables, watched, _query)
            result = _query(tree, DigestScope(context))
    except (UnsupportedFormError, UntraceableError, RecursionError):
        return None
    rows = digest(result.rows, sorted(context.watched_values))
    return StatementDigest(
        DigestRows(rows, result.columns), list(dict.fromkeys(context.faults)), frozenset(context.unplaced)
    )


def significant_tokens(sql: str, rules: DialectRules) -> list[tuple[TokenType, str]]:
    """Without comments, layout and the case of keywords and functions."""
    try:
        tokens = dialect_named(rules.dialect).tokenize(sql) if len(sql) <= MAX_CHARACTERS else None
    except TokenError:
        tokens = None
    if tokens is None:
        return [(TokenType.VAR, sql)]
    kinds = [TokenType.SPACE, *(token.token_type for token in tokens), TokenType.SPACE]
    found = []
    for token, before, after in zip(tokens, kinds, kinds[2:], strict=False):
        is_bare = sql[token.start : token.end + 1].replace("_", "").isalnum()
        # A name keeps its case in some warehouses, and so does a step in a JSON path.
        is_name = token.token_type is TokenType.VAR or before in (TokenType.COLON, TokenType.DOT, TokenType.ALIAS)
        is_caseless = is_bare and (after is TokenType.L_PAREN or not is_name)
        found.append((token.token_type, token.text.lower() if is_caseless else token.text))
    return found


def stray_commas(sql: str, rules: DialectRules) -> int:
    """As in `select a, from t`. sqlglot passes over them in every dialect."""
    kinds = [kind for kind, _ in significant_tokens(sql, rules)]
    return sum(kind is TokenType.COMMA and after in _AFTER_A_LIST for kind, after in pairwise([*kinds, None]))


def _query(node: exp.Expr, scope: DigestScope) -> DigestRows:
    """`scope` is new, and the query's own."""
    own_ctes = _read_ctes(node.args["with_"], scope) if node.args.get("with_") else []
    if type(node) is exp.Select:
        result = _select(node, scope)
    elif isinstance(node, exp.SetOperation):
        result = scope.rows = _set_operation(node, scope)
    elif type(node) is exp.Subquery:
        allow_only(node, _QUERY_PARTS | {"this", "alias"})
        result = scope.rows = _query(node.this, scope.sibling())
    else:
        raise UnsupportedFormError
    has_twins = any(len(result.named(each.name.lower())) > 1 for each in result.columns)
    if len(result.columns) > MAX_COLUMNS or (has_twins and _names_columns(node, scope)):
        raise UnsupportedFormError
    rows = result.rows
    if any(map(node.args.get, ("order", "limit", "offset"))):
        order = node.args.get("order")
        limits = [value_of(node.args.get(key), scope) for key in ("limit", "offset")]
        rows = digest("sorted", rows, order and _key(order, result, scope), limits)
    # Some warehouses refuse a fault in a CTE that nothing reads, and others do not.
    if unread := [fault for faults in own_ctes for fault in faults]:
        rows = digest(rows, unread)
    return DigestRows(rows, result.columns)


def _names_columns(node: exp.Expr, scope: DigestScope) -> bool:
    """Whether the warehouse would rename the second of two columns with one name, and anything could see that."""
    is_later_branch = isinstance(node.parent, exp.SetOperation) and not node.parent.args.get("by_name")
    is_unseen = type(node.parent) is exp.Exists or (is_later_branch and node.arg_key == "expression")
    return scope.context.rules.numbers_duplicates and not is_unseen


def _read_ctes(ctes: exp.Expr, scope: DigestScope) -> list[list[SqlFault]]:
    context = scope.context
    allow_only(ctes, ("expressions",))
    scope.ctes = dict(scope.ctes)
    outside, own = context.faults, []
    for definition in ctes.expressions:
        allow_only(definition, ("this", "alias", "materialized"))
        name = definition.alias.lower()
        if name in context.tables:
            continue
        named = (each.name.lower() for each in definition.find_all(exp.Table) if not each.db)
        if context.rules.implicit_recursion and name in named:
            raise UnsupportedFormError
        context.faults = []
        rows = with_column_names(_query(definition.this, scope.sibling()), definition.args["alias"], scope)
        scope.ctes[name] = rows, context.faults
        own.append(context.faults)
    context.faults = outside
    return own


def _set_operation(node: exp.Expr, scope: DigestScope) -> DigestRows:
    # A long union is a tree as deep as it is long.
    steps = [node]
    while isinstance(left := steps[-1].this, exp.SetOperation) and not any(map(left.args.get, _QUERY_PARTS)):
        steps.append(left)
    result = _query(steps[-1].this, scope.sibling())
    for step in reversed(steps):
        allow_only(step, _QUERY_PARTS | {"this", "expression", "distinct", "by_name"})
        branch = _query(step.expression, scope.sibling())
        columns = _lined_up(result, branch, bool(step.args.get("by_name")), scope)
        is_distinct = bool(step.args.get("distinct"))
        compared = sorted(each.value for each in columns) if is_distinct or type(step) is not exp.Union else None
        result = DigestRows(digest(step.key, is_distinct, result.rows, branch.rows, compared), columns)
    return result


def _lined_up(first: DigestRows, second: DigestRows, by_name: bool, scope: DigestScope) -> list[DigestColumn]:
    if by_name:
        if first.unknown or second.unknown:
            raise UnsupportedFormError
        names = [each.name for each in (*first.columns, *(c for c in second.columns if not first.named(c.name)))]
        return [DigestColumn(name, digest("union", first.named(name), second.named(name))) for name in names]
    if first.is_counted and second.is_counted:
        if len(first.columns) == len(second.columns):
            pairs = zip(first.columns, second.values, strict=True)
            return [each._replace(value=digest("union", each.value, below)) for each, below in pairs]
        scope.context.faults.append(SqlFault(Fault.UNION, f"{len(first.columns)} and {len(second.columns)}"))
    both = digest(first.values, second.values)
    return [each._replace(value=digest("union", place, both)) for place, each in enumerate(first.columns)]


def _select(node: exp.Expr, scope: DigestScope) -> DigestRows:
    allow_only(node, _SELECT_PARTS | {"qualify", "windows"})
    args = node.args
    joins = [*(args.get("laterals") or ()), *(args.get("joins") or ())]
    if source := args.get("from_"):
        read_from(source.this, joins, scope)
    elif joins:
        raise UnsupportedFormError
    scope.windows = args.get("windows") or ()
    items = [item for each in node.expressions for item in _items(each, scope)]
    rows = scope.rows.rows
    if where := args.get("where"):
        rows = digest("where", rows, expression(where.this, scope))
    scope.is_after_select = True
    scope.aliases = {item.column.name.lower(): item.column.value for item in reversed(items)}
    selected = DigestRows(rows, [item.column for item in items])
    is_grouped = any(item.is_aggregate for item in items) or bool(args.get("group") or args.get("having"))
    if is_grouped:
        keys = _group_keys(args.get("group"), items, selected, scope)
        rows = digest("grouped", rows, keys, value_of(args.get("having"), scope))
    if generated := sorted(item.column.value for item in items if item.is_generator):
        rows = digest("generated", rows, generated)
    columns = [
        item.column._replace(value=digest(rows, item.column.value)) if item.reads_other_rows else item.column
        for item in items
    ]
    scope.context.watched_values.update(each.value for each in columns if each.name.lower() in scope.context.watched)
    if qualify := args.get("qualify"):
        rows = digest("qualify", rows, expression(qualify.this, scope))
    if distinct := args.get("distinct"):
        on = distinct.args.get("on")
        rows = digest("distinct", rows, bool(on), _key(on, selected, scope) if on else sorted(set(selected.values)))
    return DigestRows(rows, columns)


def _group_keys(group: exp.Expr | None, items: Sequence[_Item], selected: DigestRows, scope: DigestScope) -> object:
    if group is None:
        return []
    if group.args.get("all"):
        allow_only(group, ("all",))
        return sorted({item.column.value for item in items if not item.is_aggregate}), _mixed(group, scope)
    if any(value for key, value in group.args.items() if key != "expressions"):
        return _key(group, selected, scope)
    return sorted({_key(each, selected, scope, prefer_selected=False) for each in group.expressions}), []


def _mixed(group: exp.Expr, scope: DigestScope) -> list[str]:
    """Under GROUP BY ALL, some warehouses also group by the `a` in `a + sum(b)`."""
    select = group.parent_select
    mixed = [item for item in (select.expressions if select else ()) if item.find(exp.AggFunc)]
    outside = (each for item in mixed for each in item.dfs(prune=lambda n: isinstance(n, exp.AggFunc | exp.Query)))
    return sorted(expression(each, scope) for each in outside if type(each) is exp.Column)


def _key(node: exp.Expr, selected: DigestRows, scope: DigestScope, *, prefer_selected: bool = True) -> str:
    """Of GROUP BY, ORDER BY or DISTINCT ON, where a number or ALL means the selected columns."""
    if isinstance(node, _KEY_LISTS):
        flags = sorted((key, value) for key, value in node.args.items() if value is True)
        is_order = prefer_selected and isinstance(node, exp.Order | exp.Ordered)
        keys = [
            (each.arg_key, _key(each, selected, scope, prefer_selected=is_order)) for each in node.iter_expressions()
        ]
        return digest(node.key, flags, keys)
    if type(node) is exp.Literal and node.is_int:
        if not selected.is_counted or not 0 < int(node.name) <= len(selected.columns):
            raise UnsupportedFormError
        return selected.columns[int(node.name) - 1].value
    if isinstance(node, exp.Var | exp.Column) and node.name.lower() == "all":
        return digest("all", selected.values)
    if prefer_selected and type(node) is exp.Column and not node.table and len(found := selected.named(node.name)) == 1:
        return found[0].value
    return expression(node, scope)


def _items(item: exp.Expr, scope: DigestScope) -> Iterator[_Item]:
    if type(item) is exp.Star or (type(item) is exp.Column and type(item.this) is exp.Star):
        yield from map(_Item, _star(item, scope))
        return
    if isinstance(item, (exp.Aliases, *ROW_GENERATORS)) or any(map(_may_spread, item.unalias().walk(prune=_is_call))):
        raise UnsupportedFormError
    scope.has_aggregate = scope.has_generator = scope.reads_other_rows = False
    alias = item.args.get("alias") if type(item) in (exp.Alias, exp.Subquery) else None
    if alias:
        name = scope.context.spell(alias.this if type(alias) is exp.TableAlias else alias)
        found = DigestColumn(name, expression(item.unalias(), scope))
        scope.aliases[name.lower()] = found.value
    elif type(item) is exp.Column:
        found = column(item, scope)
    else:
        found = DigestColumn(item.sql(comments=False), expression(item, scope), Naming.UNNAMED)
    yield _Item(found, scope.has_aggregate, scope.has_generator, scope.reads_other_rows)


def _is_call(node: exp.Expr) -> bool:
    return isinstance(node, exp.Func | exp.Query)


def _may_spread(node: exp.Expr) -> bool:
    """As in `a_struct.*` and `* like 'a%'`, which give several columns."""
    return type(node) is exp.Star


def _star(item: exp.Expr, scope: DigestScope) -> Sequence[DigestColumn]:
    star = item if type(item) is exp.Star else item.this
    qualifier = ".".join(part.name.lower() for key in ("catalog", "db", "table") if (part := item.args.get(key)))
    rows = scope.sources.get(qualifier) if qualifier else scope.rows
    allow_only(star, ("except_", "replace"))
    excluded, replacements = star.args.get("except_") or (), star.args.get("replace") or ()
    if rows is None or any(type(each) is not exp.Column or each.table for each in excluded):
        raise UnsupportedFormError
    dropped = {each.name.lower() for each in excluded}
    scope.has_aggregate = scope.has_generator = scope.reads_other_rows = False
    replaced = {each.alias.lower(): expression(each.unalias(), scope) for each in replacements}
    if scope.reads_other_rows or not all(map(rows.named, replaced)):
        raise UnsupportedFormError
    unlisted = sorted(name for name in dropped if not rows.named(name))
    for name in unlisted:
        column_in(rows, name, scope.context)
    columns = []
    for each in rows.columns:
        if each.naming is not Naming.NAMED:
            columns.append(each._replace(value=digest("without", each.value, unlisted)) if unlisted else each)
        elif each.name.lower() not in dropped:
            columns.append(each._replace(value=replaced.get(each.name.lower(), each.value)))
    return columns
