"""The text of an expression, as its author wrote it."""

from bisect import bisect_left
from operator import attrgetter

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ErrorLevel
from sqlglot.tokenizer_core import Token, TokenType

from dbtol.lineage.sql.row_schema import ELLIPSIS, MAX_FORMULA
from dbtol.lineage.sql.syntax.tokens import DEPTH

_BEFORE_ITEM = frozenset({TokenType.COMMA, TokenType.SELECT})
_SIGNS = frozenset({*DEPTH, *_BEFORE_ITEM, TokenType.PIPE_GT, TokenType.GT})
# Their first item follows a word that the tokenizer takes for a name.
_AFTER_PLAIN_WORDS = (exp.MatchRecognizeMeasure, exp.SemanticView, exp.TableAlias)
_START = attrgetter("start")
# The generator recurses, and its output would be cut anyway.
_MAX_GENERATED_NODES = 300


class Formulas:
    def __init__(self, sql: str, tokens: list[Token], dialect: Dialect) -> None:
        self._sql = sql
        self._tokens = tokens
        self._dialect = dialect
        # These spare nearly every model the work that COLUMNS(...) and `* exclude (...)` take.
        text = sql.lower()
        self.has_patterns = "columns" in text
        self.has_star_options = any(word in text for word in ("exclude", "except", "rename"))

    def called(self, call: exp.Expr) -> str:
        """A function's name as written. sqlglot gives many functions one class."""
        start = call.meta_get("start")
        if start is not None:
            return self._sql[start : call.meta["end"] + 1]
        return call.sql_name() if isinstance(call, exp.Func) else ""

    def of_item(self, item: exp.Expr) -> str:
        """One item of a select list. Slicing the text is ten times as fast as generating it."""
        span = self._span(item) if type(item) is exp.Alias and not isinstance(item.parent, _AFTER_PLAIN_WORDS) else None
        return _text(self._sql, span) if span else self.of(item.unalias())

    def of(self, expression: exp.Expr) -> str:
        if any(count > _MAX_GENERATED_NODES for count, _ in enumerate(expression.dfs())):
            return ELLIPSIS
        try:
            sql = expression.sql(self._dialect, comments=False, unsupported_level=ErrorLevel.IGNORE)
        except Exception:  # noqa: BLE001 - the generator fails on some trees, and an edge is worth having without its text.
            return ELLIPSIS
        return sql if len(sql) <= MAX_FORMULA else _text(sql, self._dialect.tokenize(sql))

    def _span(self, item: exp.Alias) -> list[Token] | None:
        """The tokens between the comma before an item and its alias."""
        tokens = self._tokens
        alias_start = item.args["alias"].meta_get("start")
        end = bisect_left(tokens, alias_start or 0, key=_START) - 1
        if end < 1 or tokens[end].token_type is not TokenType.ALIAS:
            return None
        depth, start = 0, 0
        for at in range(end - 1, -1, -1):
            if (kind := tokens[at].token_type) not in _SIGNS:
                continue
            depth -= DEPTH.get(kind, 0)
            if depth < 0 or (depth == 0 and kind in _BEFORE_ITEM):
                start = at + 1
                break
            if depth == 0 and kind is TokenType.PIPE_GT:
                return None
            if depth == 0 and kind is TokenType.GT and item.find(exp.DataType):
                return None  # `struct<a int, b int>(1, 2)` has a comma outside brackets.
        select = item.parent
        if item.index == 0 and select and any(map(select.args.get, ("distinct", "limit", "kind", "hint"))):
            return None  # DISTINCT ON or TOP may stand before it.
        return tokens[start + (tokens[start].token_type is TokenType.ALL) : end]


def _text(sql: str, tokens: list[Token]) -> str:
    """On one line and without comments. It is cut between tokens, since half a secret could not be masked."""
    text = sql[tokens[0].start : tokens[-1].end + 1]
    if len(text) <= MAX_FORMULA and "\n" not in text and "/*" not in text:
        return text
    text, after = "", tokens[0].start
    for token in tokens:
        piece = (" " if token.start > after else "") + sql[max(token.start, after) : token.end + 1]
        if len(text) + len(piece) > MAX_FORMULA:
            return f"{text} {ELLIPSIS}".lstrip()
        text, after = text + piece, token.end + 1
    return text
