"""What can be told of SQL from its tokens, without parsing it."""

from itertools import pairwise

from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import TokenType

from dbtol.lineage.limits import MAX_CHARACTERS
from dbtol.lineage.sql.parsing import dialect_named
from dbtol.warehouses.dialects import DialectRules

_AFTER_A_LIST = frozenset(
    [None, *(TokenType[name] for name in "COMMA R_PAREN SELECT FROM WHERE HAVING ORDER_BY LIMIT UNION".split())]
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
