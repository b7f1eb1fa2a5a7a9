"""SQL text to a syntax tree, within limits."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import TokenError
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType

from dbtol.lineage.limits import MAX_CHARACTERS, MAX_NESTING, MAX_TOKENS, UntraceableError, refuse_past
from dbtol.lineage.sql.formula_text import Formulas
from dbtol.lineage.sql.syntax.semantic_views import is_definition
from dbtol.lineage.sql.syntax.statement import is_misread, parse_in_pieces
from dbtol.lineage.sql.syntax.tokens import PieceParser, SqlSyntaxError
from dbtol.warehouses.dialects import DialectRules

# Its warnings quote the SQL.
logging.getLogger("sqlglot").disabled = True

# Set in the `meta` of a tree that does not hold all that the SQL does: it is the last of several statements, or has a
# form in `syntax`, whose trees hold only what lineage needs.
IS_PARTIAL = "is_partial"

_OPENERS = frozenset({TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE, TokenType.CASE})
_CLOSERS = frozenset({TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE, TokenType.END})
_RESTARTS = frozenset({TokenType.UNION, TokenType.EXCEPT, TokenType.INTERSECT, TokenType.SEMICOLON})
_UNBRACKETED_CLOSERS = frozenset({TokenType.ON, TokenType.USING, TokenType.GT})
_JOINS = frozenset({TokenType.JOIN, TokenType.STRAIGHT_JOIN})
_NESTING = _OPENERS | _CLOSERS | _RESTARTS | _UNBRACKETED_CLOSERS | _JOINS | {TokenType.FROM, TokenType.LT}
_PREFIXES = frozenset({"if", "connect_by_root"})
_OPENING_TEXTS = ("(", "[", "{", "<", "CASE", "JOIN", "FROM", "IF", "CONNECT_BY_ROOT")


@cache
def dialect_named(name: str) -> Dialect:
    return Dialect.get_or_raise(name)


@contextmanager
def parsed(sql: str, rules: DialectRules) -> Iterator[tuple[exp.Expr, Formulas]]:
    """The last statement of `sql`, for the length of the block."""
    refuse_past(MAX_CHARACTERS, len(sql), "characters")
    sql = sql.removeprefix("\ufeff")
    dialect = dialect_named(rules.dialect)
    try:
        tokens = dialect.tokenize(sql)
    except TokenError:
        raise UntraceableError("The SQL does not parse: a quote or comment is left open") from None
    refuse_past(MAX_TOKENS, len(tokens), "tokens")
    if _may_nest_deeply(sql):
        _refuse_deep_nesting(tokens)
    tree = _tree(sql, tokens, dialect, rules)
    try:
        yield tree, Formulas(sql, tokens, dialect)
    finally:
        # Without its cycles the tree is freed at once, not by the garbage collector.
        for node in tree.dfs():
            node.parent = None


def columns_named_in(expression: str, rules: DialectRules) -> list[str]:
    """Of an expression over one table. The table has no name there, so in `address.city` the column is `address`."""
    with parsed(f"select (\n{expression}\n)", rules) as (tree, _):
        if len(list(tree.find_all(exp.Select))) > 1:
            raise UntraceableError("It has a subquery")
        return list(dict.fromkeys(column.parts[0].name for column in tree.find_all(exp.Column)))


def _tree(sql: str, tokens: list[Token], dialect: Dialect, rules: DialectRules) -> exp.Expr:
    parser = PieceParser(sql, len(tokens), dialect)
    if not is_misread(sql, tokens) and not is_definition(tokens):
        with suppress(SqlSyntaxError):
            tree = parser.statement(tokens)
            tree.meta[IS_PARTIAL] = ";" in sql and any(each.token_type is TokenType.SEMICOLON for each in tokens)
            return tree
    tree = parse_in_pieces(tokens, parser, rules)
    tree.meta[IS_PARTIAL] = True
    return tree


def _may_nest_deeply(sql: str) -> bool:
    """Each level needs one of these in the text, and most models have too few to be worth a look at their tokens."""
    return sum(map(sql.upper().count, _OPENING_TEXTS)) > MAX_NESTING


def _refuse_deep_nesting(tokens: list[Token]) -> None:
    """Compiled, the parser recurses on the C stack, whose overflow would kill the process."""
    depth = 0
    # The depth just inside each open bracket.
    floors = [0]
    for at in [
        at for at, token in enumerate(tokens) if token.token_type in _NESTING or token.text.lower() in _PREFIXES
    ]:
        kind = tokens[at].token_type
        if kind in _OPENERS:
            depth += 1
            floors.append(depth)
        elif kind in _CLOSERS:
            depth = floors.pop() - 1 if len(floors) > 1 else 0
        elif kind in _RESTARTS:
            depth = floors[-1]
        elif kind in _UNBRACKETED_CLOSERS:
            depth = max(depth - 1, floors[-1])
        elif _opens_without_bracket(tokens, at):
            depth += 1
        refuse_past(MAX_NESTING, depth, "levels of nesting")


def _opens_without_bracket(tokens: list[Token], at: int) -> bool:
    """`a join b join c on ... on ...`, `array<array<int>>`, `from from t` and `if a then if b then ...` all nest."""
    kind, before = tokens[at].token_type, tokens[at - 1].token_type
    if kind is TokenType.LT:
        return before in Parser.NESTED_TYPE_TOKENS
    if kind is TokenType.VAR:
        return at + 1 < len(tokens) and tokens[at + 1].token_type is not TokenType.L_PAREN
    return kind in _JOINS or (kind is TokenType.FROM and before is TokenType.FROM)
