"""A statement that has such forms."""

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from dbtol.lineage.sql.syntax import semantic_views
from dbtol.lineage.sql.syntax.from_items import OUTSIDE_SOURCES, is_outside_source, is_version, with_plain_items
from dbtol.lineage.sql.syntax.json_calls import has_clauses, json_call
from dbtol.lineage.sql.syntax.pipes import pipeline
from dbtol.lineage.sql.syntax.tokens import (
    PieceParser,
    Tokens,
    divided,
    identifier,
    listed,
    made,
    unexpected,
    word,
    words,
)
from dbtol.warehouses.dialects import DialectRules

_BEFORE_QUERY = frozenset({"UNION", "EXCEPT", "INTERSECT", "MINUS", "ALL", "DISTINCT"})


def is_misread(sql: str, tokens: Tokens) -> bool:
    """Whether sqlglot may parse it and lose a part of its meaning. It takes the version in `t@v3` for an alias."""
    return (
        ("|>" in sql and _has_pipe(tokens))
        or ("@" in sql and any(is_version(tokens, at) for at in range(len(tokens))))
        or (_names_outside_source(sql) and any(is_outside_source(tokens, at) for at in range(len(tokens))))
    )


def _names_outside_source(sql: str) -> bool:
    return any(map(sql.upper().__contains__, OUTSIDE_SOURCES))


def parse_in_pieces(tokens: Tokens, parser: PieceParser, rules: DialectRules) -> exp.Expr:
    statements = divided(tokens, lambda at: word(tokens, at - 1) == ";")
    last = next((each for each in reversed(statements) if each and word(each, 0) != ";"), tokens)
    plain = _with_known_words([token for token in last if token.token_type is not TokenType.SEMICOLON])
    plain = _with_parsed_brackets(with_plain_items(plain, parser, rules), parser)
    if semantic_views.is_definition(plain):
        return semantic_views.definition(plain, parser)
    return pipeline(plain, parser) if _has_pipe(plain) else parser.statement(plain)


def _with_known_words(tokens: Tokens) -> list[Token]:
    known: list[Token] = []
    at = 0
    while at < len(tokens):
        replacement, count = _known_words(tokens, at) or ([tokens[at]], 1)
        known += replacement
        at += count
    return known


def _known_words(tokens: Tokens, at: int) -> tuple[list[Token], int] | None:
    """What to put for words that sqlglot lacks in this dialect, and how many they are."""
    token, this, following = tokens[at], word(tokens, at), word(tokens, at + 1)
    if this == "MATCH_RECOGNIZE" and following == "(":
        return made(token, TokenType.MATCH_RECOGNIZE), 1
    if this == "WINDOW" and following in ("(", ".") and word(tokens, at - 1) != "|>":
        return [Token(TokenType.VAR, token.text, token.line, token.col, token.start, token.end)], 1
    if this == "TABLE" and following != "(" and _starts_query(tokens, at):
        return made(token, TokenType.SELECT, TokenType.STAR, TokenType.FROM), 1
    if this == "MAX" and words(tokens, at + 1, 2) == "RECURSION LEVEL":
        return [], 4
    if this == "LATERAL" and words(tokens, at + 1, 2) == "ROWS FROM":
        return [], 1
    if this == "?::":
        return made(token, TokenType.DCOLON), 1
    return None


def _starts_query(tokens: Tokens, at: int) -> bool:
    """Whether `table orders` is a query here, and not a function's argument."""
    before = word(tokens, at - 1)
    is_bracketed = before == "(" and (at == 1 or word(tokens, at - 2) in {"AS", "FROM", "JOIN", "IN", *_BEFORE_QUERY})
    return at == 0 or before == ")" or before in _BEFORE_QUERY or is_bracketed


def _has_pipe(tokens: Tokens) -> bool:
    return any(token.token_type is TokenType.PIPE_GT for token in tokens)


def _with_parsed_brackets(tokens: Tokens, parser: PieceParser) -> list[Token]:
    """Innermost first, puts a placeholder for each pipe, WITH expression, SQL/JSON call and SEMANTIC_VIEW(...)."""
    plain: list[Token] = []
    openings = []
    for token in tokens:
        if token.token_type is TokenType.L_PAREN:
            openings.append(len(plain))
        elif token.token_type is TokenType.R_PAREN and openings:
            opening = openings.pop()
            within, called = plain[opening + 1 :], word(plain, opening - 1)
            if _has_pipe(within):
                query = parser.placeholder(pipeline(within, parser), within[0])
                plain[opening + 1 :] = [*made(query, TokenType.SELECT), query]
            elif within and (called == "SEMANTIC_VIEW" or (called == "WITH" and word(within, 1) == "AS")):
                parse = _with_expression if called == "WITH" else semantic_views.query
                plain[opening - 1 :] = [parser.placeholder(parse(within, parser), plain[opening - 1])]
                continue
            elif has_clauses(called, within):
                name = plain[opening - 1]
                plain[opening - 1 :] = [parser.placeholder(json_call(name, within, parser), name)]
                continue
        plain.append(token)
    return plain


def _with_expression(arguments: Tokens, parser: PieceParser) -> exp.Expr:
    """BigQuery's `with(n as a + 1, n * n)` binds a name as a lambda does."""
    *variables, last = listed(arguments)
    result = parser.expression(last, last[0])
    for variable in reversed(variables):
        if word(variable, 1) != "AS":
            raise unexpected(variable[0])
        rest = exp.Lambda(this=result, expressions=[identifier(variable[0])])
        result = exp.Anonymous(this="with", expressions=[parser.expression(variable[2:], variable[1]), rest])
    return result
