"""Columns chosen by a pattern: `COLUMNS('^q')`, `* ILIKE '%id'`."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from sqlglot import exp

from dbtol.lineage.sql.names.readings import read_column, required_column
from dbtol.lineage.sql.names.scope import Scope, position_of
from dbtol.lineage.sql.row_schema import RowSchema, gap, unknown_rows

_LIKE_TO_GLOB = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})
# Warehouses match in linear time. Python backtracks, without end on a repeated group or many repeats.
_REPEATED_GROUP = re.compile(r"\)[*+{]")
_MAX_REPEATS = 4

_Test = Callable[[str], object]


def matching(pattern: exp.Expr, rows: RowSchema, scope: Scope) -> RowSchema:
    if type(pattern) is exp.Array and all(each.is_string for each in pattern.expressions):
        return RowSchema([required_column(rows, each.name, each, scope) for each in pattern.expressions])
    test = _regex(pattern.name) if pattern.is_string else _test(pattern)
    if test is None:
        where = position_of(pattern)
        return unknown_rows(f"the pattern {where}", gap(f"The pattern of columns {where} is not understood."))
    matched = [each for each in rows.fields if test(each.name)]
    # A pattern must match some column.
    if len(matched) == 1 or (not matched and pattern.name.isidentifier()):
        read_column(rows, matched[0].name if matched else pattern.name, scope)
    return RowSchema(matched, rows.unlisted)


def _test(node: exp.Expr) -> _Test | None:
    if isinstance(node, exp.Lambda | exp.Paren):
        return _test(node.this)
    if isinstance(node, exp.And | exp.Or):
        left, right, combine = _test(node.this), _test(node.expression), all if type(node) is exp.And else any
        return (lambda name: combine((left(name), right(name)))) if left and right else None
    test = _test(node.this) if type(node) is exp.Not else _comparison(node)
    if test and (isinstance(node, exp.Not | exp.NEQ) or node.args.get("negate")):
        return lambda name: not test(name)
    return test


def _comparison(node: exp.Expr) -> _Test | None:
    operands = node.expressions or [node.expression]
    if not isinstance(node.this, exp.Star | exp.Identifier) or not all(each and each.is_string for each in operands):
        return None
    text = operands[0].name
    if isinstance(node, exp.EQ | exp.NEQ | exp.In):
        return {each.name for each in operands}.__contains__
    if isinstance(node, exp.Like | exp.ILike | exp.Glob):
        fold: Callable[[str], str] = str.lower if type(node) is exp.ILike else str
        glob = fold(text if type(node) is exp.Glob else text.translate(_LIKE_TO_GLOB))
        return lambda name: fnmatchcase(fold(name), glob)
    if isinstance(node, exp.SimilarTo):
        return _regex(f"^(?:{text})$")
    return _regex(text) if isinstance(node, exp.RegexpLike) else None


def compiled(pattern: str) -> re.Pattern[str] | None:
    repeats = max(len(re.findall(r"[*+{]", branch)) for branch in pattern.split("|"))
    if _REPEATED_GROUP.search(pattern) or repeats > _MAX_REPEATS or "[[" in pattern:
        return None
    try:
        return re.compile(pattern)
    except re.error:
        return None


def _regex(pattern: str) -> _Test | None:
    regex = compiled(pattern)
    return regex.search if regex else None
