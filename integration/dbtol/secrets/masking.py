"""Takes private values out of names, text, SQL and whole documents."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum, auto
from functools import cached_property

from attrs import define
from msgspec import Raw
from msgspec.json import decode, encode

from dbtol.secrets.escapings import SHORT, spellings
from dbtol.secrets.substrings import Substrings
from dbtol.secrets.values import is_plain, is_random, is_wordlike

MASK = "*****"
VARIABLE_PREFIX = "DBT_ENV_SECRET"
# Follows a mask in stored SQL, so that SQL with another value reads differently.
_TAG = re.compile(r"(?<=\*{5})#[\da-f]{4}")

# Where dbt's artifacts and our events hold SQL, free text and names, at any depth below.
_SQL_KEYS = (
    "compiled_code compiled_sql expression filter freshness_filter loaded_at loaded_at_query macro_sql query raw_code "
    "raw_sql sql sql_header where"
)
_TEXT_KEYS = (
    "_message comment config description env error external kwargs message meta source_meta unrendered_config url"
)
_NAME_KEYS = re.compile(
    r"alias|database|group|materialized|schema|tags|unique_key|updated_at|event_time|(?:partition|cluster)_by"
    r"|column_name|\w*(?:cols|columns|field)"
)
_MODES = dict.fromkeys(_SQL_KEYS.split(), "sql") | dict.fromkeys(_TEXT_KEYS.split(), "text")

# Holds a value's place while the SQL is read, so that the value's own quotes do not count. No decoded text has it.
_SLOT = "\ud800"
_SQL_TOKEN = re.compile(
    rf"""(?P<text> --[^\n]* | /\*.*?(?:\*/|\Z) | \$(?P<label>\w*)\$.*?(?:\$(?P=label)\$|\Z) | \{{[{{%].*?(?:[}}%]\}}|\Z)
        | '(?:\{{\{{[^{{}}]{{0,500}}\}}\}}|\\\\|\\'(?![\s,)|])|[^'])*'?)
    | (?P<quoted> "[^"]*" | `[^`]*`)
    | (?:\d+\.)?[\w{_SLOT}][\w${_SLOT}]*(?:\.\d+\b)?""",
    re.VERBOSE | re.DOTALL,
)
_BEFORE_A_NAME = re.compile(r"(?i)(?:\.|\b(?:as|from|join)\s+)\Z")
_LIKE_A_NAME = re.compile(r"(?i:[a-z]\w*[_.][\w.]*)|[a-z]+\d*[a-z]*\d*|[A-Z]+\d*[A-Z]*\d*")
# These quote names with backticks, and take double quotes for a string.
_BACKTICK_ADAPTERS = frozenset("bigquery databricks doris glue hive impala mysql spark starrocks".split())

_IN_A_DOTTED_NAME = r"(?<![\w\"`\]]\.)(?<![\"`\]]\.[\"`\[]){}(?![\"`\]]?\.[\"`\[\w])"
_PIECE = re.compile(r"(?P<cut>(?<=\.\.\.)[^\W_]{2,}|[^\W_]{2,}(?=\.\.\.))|[^\W_]{4,}")
_SHORTEST_PIECE = 4
# A longer secret may be a JSON document, whose words are those of any project.
_MOST_WORDS = 8


class Kind(IntEnum):
    """In rising order of reach."""

    # A credential that could be a name by chance, such as `postgres`. Masked in free text and in SQL's literals.
    WORD = auto()
    # Private only for coming from outside the repository. Masked unless it serves as a name.
    OUTSIDE = auto()
    # Masked wherever it stands.
    CREDENTIAL = auto()


@define
class _Secret:
    kind: Kind
    # Of its variables and vars.
    names: set[str]
    any_case: bool


class Secrets:
    """`values` are credentials. Each method that takes `found` adds to it the names of the variables that it masks."""

    def __init__(self, values: Iterable[str] = (), *, adapter: str = "", public: Iterable[str] = ()) -> None:
        """`public` are the profile's own names, such as its database and user."""
        self.public = list(public)
        self._public_text = "\0".join(self.public).lower()
        # The values of DBT_ENV_SECRET_*, by name.
        self.variables: dict[str, str] = {}
        self._name_quote = "`" if adapter in _BACKTICK_ADAPTERS else '"'
        self._secrets: dict[str, _Secret] = {}
        self._replacements: dict[str, str] = {}
        for value in values:
            self.add(value)

    def add(self, value: str, *names: str, kind: Kind | None = None, any_case: bool = False) -> None:
        """A credential, unless `kind` says otherwise. Without `any_case`, a word is masked only as it is spelt."""
        if not value.strip():
            return
        if kind is None:
            kind = Kind.WORD if is_wordlike(value) or value.lower() in self._public_text else Kind.CREDENTIAL
        secret = self._secrets.setdefault(value, _Secret(kind, set(), any_case=False))
        secret.kind = max(secret.kind, kind)
        secret.names.update(names)
        secret.any_case |= any_case or kind is not Kind.WORD
        vars(self).pop("_index", None)

    def add_in_context(self, word: str, context: str) -> None:
        """For a word that is a credential in one place alone, as in `ftp://me:password@`."""
        self._replacements[context] = MASK.join(context.rsplit(word, 1))
        vars(self).pop("_index", None)

    @property
    def is_empty(self) -> bool:
        return not self._secrets and not self._replacements

    @cached_property
    def _index(self) -> "_Index":
        return _Index(self._secrets, self._replacements)

    def name(self, name: str, found: set[str] | None = None) -> str:
        if not self._secrets:
            return name
        return self._index.in_names.replace(name, lambda form: self._mask(form, found))

    def text(self, text: str, found: set[str] | None = None) -> str:
        """For messages and descriptions."""
        if self.is_empty:
            return _without_tags(text)
        text = self._whole_values(text, found)
        is_clipped = "..." in text
        if not (is_clipped or "Error" in text):
            return text

        def without_piece(piece: re.Match[str]) -> str:
            """An error may clip the line that it quotes, or quote one word, and so show a piece of a secret."""
            word = piece[0].lower()
            forms = [form for form in self._index.with_pieces if word in form.lower()]
            if forms and not piece["cut"] and is_plain(piece[0]):
                is_quoted = is_clipped or text.endswith(("'", '"'), 0, piece.start())
                forms = [each for each in forms if is_quoted and word in re.split(r"[\W_]", each.lower())[:_MOST_WORDS]]
            return self._mask(forms[0], found) if forms else piece[0]

        return _PIECE.sub(without_piece, text)

    def _whole_values(self, text: str, found: set[str] | None) -> str:
        return self._index.in_text.replace(_without_tags(text), lambda form: self._mask(form, found))

    def sql(self, sql: str, found: set[str] | None = None, *, tagged: bool = False) -> str:
        """Leaves its names as they are, and leaves it fit to parse. `tagged` is for SQL that is stored."""
        sql = sql if tagged else _without_tags(sql)
        if self.is_empty:
            return sql
        forms: list[str] = []

        def hold(form: str) -> str:
            if form in self._replacements:
                return self._replacements[form]
            forms.append(form)
            return _SLOT

        marked = self._index.in_sql.replace(sql, hold)
        if not forms:
            return marked
        forms.reverse()
        has_double_quoted_strings = self.has_double_quoted_strings(sql)

        def mask_token(token: re.Match[str]) -> str:
            if _SLOT not in token[0]:
                return token[0]
            is_text = bool(token["text"] or (has_double_quoted_strings and token[0].startswith('"')))
            return self._mask_token(token, forms, found, is_text=is_text, tagged=tagged)

        return _SQL_TOKEN.sub(mask_token, marked)

    def has_double_quoted_strings(self, sql: str) -> bool:
        return self._name_quote != '"' or "def model(" in sql

    def _mask_token(
        self, token: re.Match[str], forms: list[str], found: set[str] | None, *, is_text: bool, tagged: bool
    ) -> str:
        before, after = token.string[max(0, token.start() - 30) : token.start()], token.string[token.end() :][:1]
        is_text |= before.endswith("'") and after == "'"  # Its dialect has comments or escapes that misled us.
        is_alone = token[0].strip('"`') == _SLOT and not _BEFORE_A_NAME.search(before) and after not in (".", "(")
        is_number = not (is_text or token["quoted"]) and token[0].replace(_SLOT, forms[-1])[0].isdigit()
        is_number &= not before.endswith(".") and after != "."
        is_name = not (is_text or is_number)

        def mask_slot(_: re.Match[str]) -> str:
            kind = self._secrets[self._index.values[form := forms.pop()]].kind
            if kind is Kind.WORD and (is_name or (is_number and len(form) < _SHORTEST_PIECE)):
                return form
            is_a_name = re.fullmatch(r"[\w.-]+", form) and (not is_alone or _LIKE_A_NAME.fullmatch(form))
            if kind is Kind.OUTSIDE and is_name and is_a_name:
                return form
            has_tag = tagged and (not is_name or (is_alone and not token["quoted"]))
            return self._mask(form, found) + (self._tag_of(form) if has_tag else "")

        masked = re.sub(_SLOT, mask_slot, token[0])
        if is_text or token["quoted"] or MASK not in masked:
            return masked
        quote = "'" if is_number or is_alone else self._name_quote
        return f"{quote}{masked}{quote}"

    def _tag_of(self, form: str) -> str:
        """Two bytes of a hash. A value that could be guessed is left out of it, and its variable's name stands in."""
        value = self._index.values[form]
        name = min(filter(None, self._secrets[value].names), default="")
        rank = sum(other < value for other, secret in self._secrets.items() if name in secret.names)
        return _tag(form if is_random(value) else f"{name} {rank}")

    def event(self, document: bytes) -> bytes:
        """A last pass over a whole event, for the fields that others add."""
        return self._document(document, self._index.in_events, None, tagged=False)

    def artifact(self, document: bytes, found: set[str] | None = None) -> bytes:
        return self._document(document, self._index.in_sql, found, tagged=True)

    def may_be_in(self, document: bytes) -> bool:
        return self._index.in_sql.may_be_in(document)

    def _document(self, document: bytes, search: "_Search", found: set[str] | None, *, tagged: bool) -> bytes:
        """Decodes only the parts that may hold a secret, so a large manifest costs little more than a search."""

        def masked(raw: bytes, mode: str, parent: str) -> bytes:
            if not search.may_be_in(raw):
                return raw
            value = decode(raw, type=dict[str, Raw] | list[Raw] | str | float | bool | None)
            if isinstance(value, dict):
                parts = {}
                for key, part in value.items():
                    is_name = parent in ("config", "unrendered_config", "kwargs") and _NAME_KEYS.fullmatch(key)
                    inner = "name" if is_name else _MODES.get(key, mode)
                    parts[self.name(key, found)] = Raw(masked(bytes(part), inner, key))
                return encode(parts)
            if isinstance(value, list):
                return encode([Raw(masked(bytes(part), mode, parent)) for part in value])
            text = value if isinstance(value, str) else raw.decode()  # A number may be a secret too.
            if mode == "sql":
                safe = self.sql(text, found, tagged=tagged and not parent.startswith("raw_"))
            elif mode == "text" and (isinstance(value, str) or (len(text) >= _SHORTEST_PIECE and text.isdigit())):
                safe = self._whole_values(text, found)
            else:
                safe = self.name(text, found) if isinstance(value, str) else text
            return raw if safe == text else encode(safe)

        return document if self.is_empty else masked(document, "name", "")

    def _mask(self, form: str, found: set[str] | None) -> str:
        if found is not None and form in self._index.values:
            found |= self._secrets[self._index.values[form]].names
        return self._replacements.get(form, MASK)


def is_masked_as(sql: str, masked: str) -> bool:
    """Whether stored SQL may be this SQL with its secrets masked, as far as its tags tell."""
    first, *rest = re.split(r"'?\*{5}(#[\da-f]{4})'?", masked)
    position = len(first)
    for tag, following in zip(rest[::2], rest[1::2], strict=True):
        end = sql.find(following, position + 1) if following else len(sql)
        if end < 0 or (is_random(value := sql[position:end].strip("'")) and _tag(value) != tag):
            return False
        position = end + len(following)
    return sql.startswith(first) and position == len(sql)


def _tag(identity: str) -> str:
    return "#" + hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:4]


def _without_tags(text: str) -> str:
    return _TAG.sub("", text) if "*#" in text else text


class _Index:
    """Every spelling of every secret, and which of them to look for in each kind of place."""

    def __init__(self, secrets: Mapping[str, _Secret], contexts: Iterable[str]) -> None:
        by_reach = sorted(secrets.items(), key=lambda each: each[1].kind)
        self.values = {form: value for value, each in by_reach for form in spellings(value, any_case=each.any_case)}
        kinds = {form: secrets[value].kind for form, value in self.values.items()}
        patterns = {form: _pattern(form, kind) for form, kind in kinds.items()}
        in_context = {context: re.escape(context) for context in contexts}
        words = {form: _IN_A_DOTTED_NAME.format(patterns[form]) for form in kinds if kinds[form] is Kind.WORD}
        self.with_pieces = [form for form in kinds if form not in words and len(form) > SHORT]
        self.in_names = _Search({form: patterns[form] for form in kinds if kinds[form] is Kind.CREDENTIAL})
        self.in_events = _Search({form: patterns[form] for form in kinds if form not in words})
        self.in_sql = _Search(patterns | in_context)
        self.in_text = _Search(patterns | words | in_context)


def _pattern(form: str, kind: Kind) -> str:
    """A short value may be part of a longer word or number by chance."""
    if len(form) > SHORT or not (kind is Kind.WORD or is_wordlike(form)):
        return re.escape(form)
    edge = r"\w" if kind is Kind.WORD else r"\d" if form.isdigit() else r"[^\W_]"
    return f"(?<!{edge}){re.escape(form)}(?!{edge})"


class _Search:
    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._patterns = patterns
        self._in_text = Substrings(form.encode(errors="replace") for form in patterns)
        in_json = (json.dumps(form, ensure_ascii=escaped)[1:-1] for form in patterns for escaped in (True, False))
        self.may_be_in = Substrings(form.encode(errors="replace") for form in in_json).any_in

    def replace(self, text: str, replacement: Callable[[str], str]) -> str:
        # Searching for plain strings first is many times quicker than a pattern.
        if not self._patterns or not self._in_text.any_in(text.encode(errors="replace")):
            return text
        present = sorted(filter(text.__contains__, self._patterns), key=len, reverse=True)
        return re.sub(
            "|".join(map(self._patterns.__getitem__, present)) or "(?!)", lambda found: replacement(found[0]), text
        )
