"""Keeps secrets out of text, without letting a password such as `postgres` spoil a name."""

import base64
import json
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from urllib.parse import quote, quote_plus

from dbtol.substrings import Substrings

MASK = "*****"
VARIABLE_PREFIX = "DBT_ENV_SECRET"

# Short or plain enough to be a table's name by chance.
_WORDLIKE = re.compile(r".{1,5}|[a-z_]{1,16}|[A-Z_]{1,16}|(?=.{1,16}$)[A-Z][a-z]+(?:_[A-Z]?[a-z]+)*|\d{1,8}", re.DOTALL)
# How databases quote the one word of SQL that they stumbled on.
_REFUSED_WORD = re.compile(r"""((?:at or near|column|identifier|unexpected) ["']|Unrecognized name: )(\w{4,})""")
_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "'": "&#39;", '"': "&#34;"})
_BETWEEN_WORDS = re.compile(r"([-\s({\[<]+)")
_SHORT = 8
_SHORTEST_PIECE = 4
# A longer secret may be a JSON document, whose words are those of any project.
_LONGEST_PASSWORD = 64
_NOT_AFTER_A_DOT = r"(?<![\w\"`\]]\.)(?<![\"`\]]\.[\"`\[])"
_NOT_BEFORE_A_DOT = r"(?![\"`\]]?\.[\"`\[\w])"
# Where dbt's artifacts hold free text, at any depth below.
_TEXT_KEYS = frozenset(
    "_message comment compiled_code compiled_sql config description env error external kwargs loaded_at_query message "
    "meta query raw_code raw_sql source_meta sql sql_header unrendered_config url where".split()
)
# The exceptions, inside a config.
_NAME_KEYS = frozenset("alias database group materialized schema tags unique_key".split())


def is_wordlike(value: str) -> bool:
    return bool(_WORDLIKE.fullmatch(value))


def secret_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name.startswith(VARIABLE_PREFIX) and value.strip()}


class Secrets:
    """A distinctive secret is masked wherever it stands. A word-like one is masked in free text alone.

    `public` are the profile's own names (database, user, adapter): a secret that is one of them is word-like.
    `in_names` are secrets that the profile builds names from, so they are masked in names whatever they look like.
    `env` is dbt's environment, whose secret variables join `values`.
    `named` are further values, by the name of their variable. `words` are values to be taken for word-like.
    `recased` are the words whose case Jinja may change. Any other is masked only as it is spelt.
    """

    def __init__(
        self,
        values: Iterable[str] = (),
        public: Iterable[str] = (),
        in_names: Iterable[str] = (),
        env: Mapping[str, str] | None = None,
        named: Mapping[str, Collection[str]] | None = None,
        words: Collection[str] = (),
        recased: Collection[str] = (),
    ) -> None:
        self.variables = secret_variables(env or {})
        self.public = list(public)
        self._in_names = {value for value in in_names if value.strip()}
        self._named: Mapping[str, Collection[str]] = {}
        self._values = self._words = self._recased = frozenset[str]()
        self._words_after: Mapping[str, str] = {}
        named = {**(named or {}), **{name: [value] for name, value in self.variables.items()}}
        self.add(values, named=named, words=words, recased=recased)

    def add(
        self,
        values: Iterable[str] = (),
        *,
        named: Mapping[str, Collection[str]] | None = None,
        words: Collection[str] = (),
        recased: Collection[str] = (),
        words_after: Mapping[str, str] | None = None,
    ) -> None:
        """For secrets that are found once a run is under way. `words_after` are masked only after their pattern."""
        more = {name: {*self._named.get(name, ()), *each} for name, each in (named or {}).items()}
        self._named = {**self._named, **more}
        self._values = self._values.union(values, *self._named.values())
        self._recased = self._recased.union(recased)
        self._words_after = {**self._words_after, **(words_after or {})}
        secrets = {part for value in self._values for part in _with_lines(value)} | self._in_names
        self.is_empty = not secrets and not self._words_after
        names, given = "\0".join(self.public).lower(), self._words.union(words)
        self._words = frozenset(each for each in secrets if each in given or is_wordlike(each) or each.lower() in names)
        self._make_maskers(secrets - self._words)
        vars(self).pop("_by_name", None)

    def _make_maskers(self, distinctive: set[str]) -> None:
        words, in_names = self._words, self._in_names
        distinct = {form for value in distinctive for form in _escapings(value, any_case=True)}
        of_names = {form for value in words & in_names for form in _escapings(value, any_case=True)}
        plain = {form for value in words - in_names for form in _escapings(value, any_case=value in self._recased)}
        anywhere = {form: re.escape(form) for form in distinct}
        in_name = anywhere | {form: rf"(?<![^\W_]){re.escape(form)}(?![^\W_])" for form in of_names}
        self._long = [form for form in distinct | plain if len(form) > _SHORT]
        passwords = [value.lower() for value in distinctive | words if len(value) <= _LONGEST_PASSWORD]
        self._parts = {part for password in passwords for part in re.split(r"\W+", password)}
        self._distinct = _Masker(anywhere)
        self._names = _Masker(in_name)
        self._text = _Masker({form: _outside_names(form) for form in plain} | in_name, self._words_after)

    def has_variable(self, name: str) -> bool:
        return name in self._named

    def text(self, text: str) -> str:
        """For SQL, messages and descriptions."""
        text = self._text.mask(text)
        if self._parts and "Error" in text:
            text = _REFUSED_WORD.sub(self._mask_refused_word, text)
        return self._mask_pieces(text) if self._long and "..." in text else text

    def name(self, name: str) -> str:
        return self._names.mask(name)

    def event(self, document: bytes) -> bytes:
        """A last pass over a whole event, for the fields that others add."""
        return _mask_json(document, self._distinct, self._distinct)

    def artifact(self, document: bytes) -> bytes:
        return _mask_json(document, self._names, self._text)

    def may_be_in(self, document: bytes) -> bool:
        return self._text.may_be_in(document)

    def names_in(self, text: str) -> set[str]:
        """The variables that `text` has a value of, or a piece of one."""
        return {name for name, own in self._by_name.items() if own.text(text) != text}

    def names_wholly_in(self, text: str) -> set[str]:
        """A piece may as well be of an earlier value."""
        return {name for name, own in self._by_name.items() if own._text.mask(text) != text}

    def names_in_artifact(self, document: bytes) -> set[str]:
        mask = MASK.encode()
        before = document.count(mask)
        return {name for name, own in self._by_name.items() if own.artifact(document).count(mask) > before}

    @cached_property
    def _by_name(self) -> dict[str, "Secrets"]:
        return {
            name: Secrets(values, self.public, words=self._words, recased=self._recased)
            for name, values in self._named.items()
        }

    def _mask_refused_word(self, found: re.Match[str]) -> str:
        """A quote inside a secret ends its SQL literal, and the error then names the secret's next word."""
        return found[1] + MASK if found[2].lower() in self._parts else found[0]

    def _mask_pieces(self, text: str) -> str:
        """Databases clip the line that they quote in an error, and the cut can fall inside a secret."""
        parts = text.split("...")
        for index, part in enumerate(parts):
            cut_before, cut_after = index > 0, index < len(parts) - 1
            for form in self._long:
                sizes = range(min(len(form), len(part)), _SHORTEST_PIECE - 1, -1)
                if cut_before and cut_after and sizes and part in form:
                    part = MASK
                if cut_after and (size := next((n for n in sizes if part.endswith(form[:n])), 0)):
                    part = part[:-size] + MASK
                if cut_before and (size := next((n for n in sizes if part.startswith(form[-n:])), 0)):
                    part = MASK + part[size:]
            parts[index] = part
        return "...".join(parts)


class _Masker:
    def __init__(self, patterns: Mapping[str, str], words_after: Mapping[str, str] | None = None) -> None:
        self._patterns = patterns
        self._words_after = words_after or {}
        self._forms = {*patterns, *self._words_after}
        self._in_text = Substrings(form.encode(errors="replace") for form in self._forms)
        self._in_json = Substrings(
            json.dumps(form, ensure_ascii=escaped)[1:-1].encode(errors="replace")
            for form in self._forms
            for escaped in (True, False)
        )

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(self._patterns[form] for form in sorted(self._patterns, key=len, reverse=True)))

    def mask(self, text: str) -> str:
        # Searching for plain strings first is many times quicker than the pattern.
        if self._forms and self._in_text.any_in(text.encode(errors="replace")):
            text = self._pattern.sub(MASK, text) if self._patterns else text
            for word, before in self._words_after.items():
                text = re.sub(rf"({before}){re.escape(word)}(?!\w)", rf"\1{MASK}", text)
        return text

    def may_be_in(self, document: bytes) -> bool:
        return self._in_json.any_in(document)


def _mask_json(document: bytes, names: _Masker, text: _Masker, parent: str = "", is_text: bool = False) -> bytes:
    """Decodes only the parts that may hold a secret, so a large manifest costs little more than a search."""
    if not text.may_be_in(document):
        return document
    from msgspec import Raw
    from msgspec.json import decode, encode

    value = decode(document, type=dict[str, Raw] | list[Raw] | str | float | bool | None)
    masker = text if is_text else names
    if isinstance(value, dict):
        masked = {}
        for key, part in value.items():
            is_name = parent == "config" and key in _NAME_KEYS
            holds_text = (is_text or key in _TEXT_KEYS) and not is_name
            masked[masker.mask(key)] = Raw(_mask_json(bytes(part), names, text, key, holds_text))
        return encode(masked)
    if isinstance(value, list):
        return encode([Raw(_mask_json(bytes(part), names, text, parent, is_text)) for part in value])
    return encode(masker.mask(value)) if isinstance(value, str) else document


def _with_lines(value: str) -> set[str]:
    """A key of several lines may be quoted a line at a time."""
    lines = {line.strip() for line in value.splitlines() if len(line.strip()) > _SHORT and "-----" not in line}
    return {part for part in {value, value.strip()} | lines if part.strip()}


def _escapings(value: str, *, any_case: bool) -> set[str]:
    """A filter may change the case before the value is escaped, or after."""
    forms = {form for each in (_in_any_case(value) if any_case else [value]) for form in _escaped(each)}
    if any_case:
        forms |= {change(form) for form in _escaped(value) for change in (str.lower, str.upper)}
    if len(value) > _SHORT:
        encoded = value.encode(errors="surrogateescape")
        forms.add(base64.b64encode(encoded).decode())
        # Inside a longer text such as `user:password`, its groups of three bytes start at any of three places.
        for inner in (encoded, encoded[1:], encoded[2:]):
            forms.add(base64.b64encode(inner[: len(inner) // 3 * 3]).decode())
    return forms


def _in_any_case(value: str) -> set[str]:
    jinja_title = "".join(word.capitalize() for word in _BETWEEN_WORDS.split(value))
    return {value, value.lower(), value.upper(), value.capitalize(), value.title(), value.swapcase(), jinja_title}


def _escaped(value: str) -> set[str]:
    encoded = value.encode(errors="surrogateescape")
    backslashed = value.replace("\\", "\\\\")
    return {
        value,
        value.replace("'", "''"),
        value.replace('"', '""'),
        value.replace("'", "\\'"),
        backslashed.replace("'", "''"),
        backslashed.replace("'", "\\'"),
        repr(value)[1:-1],
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        re.sub("[<>&']", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value)[1:-1]),  # Jinja's tojson
        value.translate(_HTML),  # Jinja's escape
        quote(encoded),
        quote(encoded, safe=""),
        quote_plus(encoded),
    }


def _outside_names(form: str) -> str:
    """Not as a part of `database.schema.table`, and if it is short, not inside a longer word."""
    pattern = re.escape(form) if len(form) > _SHORT else rf"(?<!\w){re.escape(form)}(?!\w)"
    return f"{_NOT_AFTER_A_DOT}{pattern}{_NOT_BEFORE_A_DOT}"
