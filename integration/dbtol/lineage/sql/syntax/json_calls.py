"""The clauses of SQL/JSON calls, such as PASSING and NULL ON ERROR, which sqlglot knows in few dialects."""

from collections.abc import Iterator

from sqlglot import exp
from sqlglot.tokenizer_core import Token

from dbtol.lineage.sql.syntax.tokens import (
    PieceParser,
    Tokens,
    divided,
    identifier,
    inside,
    listed,
    outside_brackets,
    word,
    words,
)

_CALLS = frozenset({"JSON_EXISTS", "JSON_VALUE", "JSON_QUERY", "JSON_TABLE"})
# As in NULL ON EMPTY and EMPTY ARRAY ON ERROR.
_ANSWERS = frozenset({"NULL", "ERROR", "TRUE", "FALSE", "UNKNOWN", "EMPTY", "IGNORE"})
_CLAUSES = frozenset({"PASSING", "RETURNING", "DEFAULT", "COLUMNS", "WITH", "WITHOUT", "KEEP", "OMIT", "PLAN", "ON"})


def has_clauses(called: str, arguments: Tokens) -> bool:
    return called in _CALLS and len(_clauses(arguments)) > 1


def json_call(name: Token, arguments: Tokens, parser: PieceParser) -> exp.Expr:
    """A plain call of the values that it reads, and of the columns that it defines."""
    first, *clauses = _clauses(arguments)
    values = listed(first)
    columns: list[exp.Expr] = []
    for clause in clauses:
        if word(clause, 0) in ("PASSING", "DEFAULT"):
            values += listed(clause[1:])
        elif word(clause, 0) == "COLUMNS":
            columns += _columns(inside(clause, 1) if word(clause, 1) == "(" else clause[1:])
    read = [parser.expression(_without_format(value), name).unalias() for value in values]
    call = exp.Anonymous(this=name.text, expressions=[*read, *columns])
    call.update_positions(name)
    return call


def _clauses(arguments: Tokens) -> list[Tokens]:
    def starts_clause(at: int) -> bool:
        this, before = word(arguments, at), word(arguments, at - 1)
        if at == 0 or before in (",", ".", "DEFAULT", "PASSING"):
            return False
        is_answer = this in _ANSWERS and "ON" in (word(arguments, at + 1), word(arguments, at + 2))
        return is_answer or this in _CLAUSES

    return divided(arguments, starts_clause)


def _without_format(value: Tokens) -> Tokens:
    return divided(value, lambda at: words(value, at, 2) == "FORMAT JSON")[0]


def _columns(definitions: Tokens) -> Iterator[exp.Expr]:
    for each in listed(definitions):
        nested = [at for at in outside_brackets(each) if words(each, at, 2) == "COLUMNS ("]
        if word(each, 0) == "NESTED" and nested:
            yield from _columns(inside(each, nested[0] + 1))
        else:
            yield exp.ColumnDef(this=identifier(each[0]))
