"""Items of FROM that sqlglot does not parse: paths with subscripts, OPENROWSET, and clauses after a table."""

import re

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from dbtol.lineage.sql.syntax.tokens import (
    DEPTH,
    PieceParser,
    Tokens,
    closing,
    identifier,
    inside,
    listed,
    made,
    name_end,
    word,
    words,
)
from dbtol.warehouses.dialects import DialectRules

# T-SQL's. Their arguments are options and servers, which sqlglot takes for columns.
OUTSIDE_SOURCES = ("OPENROWSET", "OPENQUERY")
_ENDS_FROM = frozenset(
    {
        *(TokenType.SELECT, TokenType.WHERE, TokenType.GROUP_BY, TokenType.HAVING, TokenType.QUALIFY),
        *(TokenType.WINDOW, TokenType.ORDER_BY, TokenType.LIMIT, TokenType.PIPE_GT),
    }
)
_NAMES = frozenset({TokenType.VAR, TokenType.IDENTIFIER})
_VERSION = re.compile(r"V\d+|\d{17}")


def with_plain_items(tokens: Tokens, parser: PieceParser, rules: DialectRules) -> list[Token]:
    plain: list[Token] = []
    # For each open bracket, whether FROM is the clause that it is in.
    in_from = [False]
    at = 0
    while at < len(tokens):
        token, kind = tokens[at], tokens[at].token_type
        if in_from[-1] and (
            found := _outside_source(tokens, at, parser)
            or _item(tokens, at, parser, rules)
            or _table_clause(tokens, at, parser)
        ):
            plain += found[0]
            at = found[1]
            continue
        if DEPTH.get(kind) == 1:
            in_from.append(False)
        elif kind in DEPTH and len(in_from) > 1:
            in_from.pop()
        elif kind is TokenType.JOIN or (kind is TokenType.FROM and word(tokens, at - 1) != "DISTINCT"):
            in_from[-1] = True
        elif kind in _ENDS_FROM:
            in_from[-1] = False
        plain.append(token)
        at += 1
    return plain


def _item(tokens: Tokens, start: int, parser: PieceParser, rules: DialectRules) -> tuple[list[Token], int] | None:
    """What to put for a path such as `e.doc[0].parts`, and where the path ends."""
    if not rules.paths_unnest or word(tokens, start - 1) not in ("FROM", "JOIN", ",", "UNPIVOT"):
        return None
    if tokens[start].token_type in DEPTH:
        return None
    end = named = name_end(tokens, start)
    while word(tokens, end) == "[":
        end = name_end(tokens, closing(tokens, end))
    has_offset = end > start + 1 and "WITH OFFSET" in [words(tokens, end + alias, 2) for alias in range(3)]
    if has_offset:
        at = tokens[start]
        return [*made(at, TokenType.UNNEST, TokenType.L_PAREN), *tokens[start:end], *made(at, TokenType.R_PAREN)], end
    if end == named:
        return None
    path = exp.Paren(this=parser.expression(tokens[start:end], tokens[start]))
    return [parser.placeholder(path, tokens[start])], end


def is_outside_source(tokens: Tokens, at: int) -> bool:
    return word(tokens, at) in OUTSIDE_SOURCES and word(tokens, at + 1) == "("


def _outside_source(tokens: Tokens, start: int, parser: PieceParser) -> tuple[list[Token], int] | None:
    """`openrowset(bulk 'a.csv') with (id int)` becomes a call that has only the columns that it defines."""
    if not is_outside_source(tokens, start):
        return None
    end = closing(tokens, start + 1) + 1
    call = exp.Anonymous(this=tokens[start].text)
    call.update_positions(tokens[start])
    if words(tokens, end, 2) == "WITH (":
        call.set("expressions", [exp.ColumnDef(this=identifier(each[0])) for each in listed(inside(tokens, end + 1))])
        end = closing(tokens, end + 1) + 1
    return [parser.placeholder(call, tokens[start])], end


def is_version(tokens: Tokens, at: int) -> bool:
    """Of a Delta table: `orders@v3`, `orders@20240101000000000`."""
    is_attached = tokens[at].text == "@" and tokens[at - 1].end + 1 == tokens[at].start
    return is_attached and word(tokens, at) == "@" and bool(_VERSION.fullmatch(word(tokens, at + 1)))


def _table_clause(tokens: Tokens, at: int, parser: PieceParser) -> tuple[list[Token], int] | None:
    """What to put for a clause that follows a table, and where the clause ends."""
    if is_version(tokens, at):
        return [], at + 2
    if words(tokens, at, 2) == "WITH (":
        return [], closing(tokens, at + 1) + 1
    if word(tokens, at) == "WATERMARK":
        return _watermark(tokens, at, parser)
    # Redshift's `unnest(a) with offset as t (item, position)`.
    if words(tokens, at, 2) == "WITH OFFSET" and "(" in (word(tokens, at + 3), word(tokens, at + 4)):
        alias = at + 2 + (word(tokens, at + 2) == "AS")
        if word(tokens, alias + 1) == "(" and tokens[alias].token_type in _NAMES:
            return made(tokens[at], TokenType.WITH, TokenType.ORDINALITY), at + 2
    return None


def _watermark(tokens: Tokens, start: int, parser: PieceParser) -> tuple[list[Token], int] | None:
    """`watermark ts delay of interval 10 seconds as t` becomes an alias that has the `watermark`."""
    delay = next((at for at in range(start + 2, len(tokens)) if word(tokens, at) in ("DELAY", "WATERMARK")), start)
    if words(tokens, delay, 3) != "DELAY OF INTERVAL":
        return None
    end = delay + 4
    end += bool(re.fullmatch(r"((MILLI|MICRO)?SECOND|MINUTE|HOUR|DAY|WEEK)S?", word(tokens, end)))
    alias = exp.TableAlias(watermark=parser.expression(tokens[start + 1 : delay], tokens[start]))
    name = end + (word(tokens, end) == "AS")
    if name < len(tokens) and tokens[name].token_type in _NAMES:
        alias.set("this", identifier(tokens[name]))
        end = name + 1
    return [parser.placeholder(alias, tokens[start])], end
