"""What the look of a value tells: that it is harmless, that it is random, or that it can only be a credential."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

_DATE = re.compile(
    r"(?<!\d)(?:19|20)\d\d([-/_.]?)[01]\d(?:\1[0-3]\d"
    r"(?:[T _]?\d\d(?::?\d\d){0,2}(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?)?)?(?!\d)"
    r"|(?<!\d)(?:[0-3]?\d([-/.])[0-3]?\d\2(?:19|20)\d\d|[0-2]\d:[0-5]\d:[0-5]\d)(?!\d)|(?:%[YymdHMS][-/: ]?){2,}"
)
_SEPARATORS = re.compile(r"[-_./\\:,]+")
_WORDS = re.compile(
    r"(?:[a-z]{1,20}|[A-Z]{1,20}|[A-Z][a-z]|[A-Z]?[a-z]{2,20}(?:[A-Z][a-z]{2,20}){0,6})?\d*|\d+[a-z]{1,6}"
)
# Five consonants in a row, or two rare letters in one word.
_UNPRONOUNCEABLE = re.compile(
    r"(?i:[b-df-hj-np-tv-xz])[b-df-hj-np-tv-xz]{4}|[B-DF-HJ-NP-TV-XZ]{5}|[jqxz][a-z]{1,20}[jqxz]"
)
_MOST_DIGITS = 4
# A web address is not among them, since its path may be a key.
_PATH = re.compile(
    r"(?:(?!http)[a-z\d]+://|(?:dbfs:|~|\.{1,2})?/[A-Za-z][a-z]+/|[A-Z]:\\|[a-z_]+/(?=.*\.[a-z]+$))"
    r"(?:[\w.*/\\-]|:\d+/|@(?=\w+\.))*"
)
_BETWEEN_TERMS = re.compile(r"""[\s,()\[\]'"`\u2018\u2019=<>;|*]+|!=""")
_SHORTEST = 4
_LONG_WORD = 8
_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")

_TOKEN = (
    r"(?<![\w-])(?:A[KS]IA[A-Z\d]{16}\b|AIza[\w-]{35}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+|dapi[a-f\d]{32}"
    r"|(?:gh[pousr]_|github_pat_|glpat-|xox[abps]-|[sr]k_(?:live|test)_|sk-|dbt[cu]_)(?=[\w-]{0,40}\d)[\w-]{20,})"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+|(?<=Bearer )[\w.+/=~-]{16,}"
)
_KEY = r"(?:\w{0,30}(?:password|pwd|secret|token|(?:account|access|api)_?key|signature)|sig)="
_SETTING = r"""(?:'([^'\n]{1,200})'|"([^"\n]{1,200})"|\{([^{}\n]{1,200})\}|([^;&='"\n]{1,200});|([^\s&;'"]+))"""
_KEY_ENDS = ("password", "pwd", "secret", "token", "[tsi]key", "[tsi]_key", "sig", "signature")
_KEY_MARKS = f"=(?:{'|'.join(f'(?<={end}=)' for end in _KEY_ENDS)})"
# Each form has marks to look for first. A mark starts with a fixed character, so a search for it is many times quicker.
_FORMS = [
    (list(map(re.compile, marks.split())), pattern)
    for marks, pattern in {
        r"a(?:kia|sia|iza) eyj d(?:api|bt[cu]_) g(?:h[pousr]_|lpat-) _pat_ xox k_(?:live|test)_ s(?:k-|lack\.com) "
        "bearer": f"({_TOKEN})",
        "key-----": r"PRIVATE KEY-----([\sA-Za-z\d+/=\\]{40,})",
        "://": r"://[^/:@\s]*:([^/\s]+)@",
        "jdbc:oracle: @tcp": r"""(?:jdbc:oracle:\w+:\w+/|:(?=[^\s:]{1,200}@tcp\())([^\s'"]{1,200})@""",
        # A URL's query, a later setting of a connection string, and a first one. SQL has `a.token=b.token` too.
        _KEY_MARKS: (
            rf"""(?i)[?&]{_KEY}([^\s&'"]+)|(?:; ?|(?:host|user|dbname)=[^\s=]{{1,200}} ){_KEY}{_SETTING}"""
            rf"""|(?<![^'"]){_KEY}(?!\d+\b|\w+\.)([^\s&;'"]+)"""
        ),
    }.items()
]
# What code has in a credential's place: a mask, Jinja, a concatenation, a format's field, or a pattern.
_PLACEHOLDER = re.compile(r"\*{5}|\{[{%]|\|\||^\s|^(?:\$?\{\w+\}|<\w+>|%s|[%_]+)$|\[\^(?:[@:/]|$)|[.\]wSd][*+]\??\)")


def is_plain(text: str) -> bool:
    """Whether it is made of words, dates and small or round numbers, as a name is."""
    pieces = _SEPARATORS.split(_DATE.sub("", text))
    digits = sum(len(number.rstrip("0")) for piece in pieces for number in re.findall(r"\d+", piece))
    return digits <= _MOST_DIGITS and all(map(_WORDS.fullmatch, pieces)) and not _UNPRONOUNCEABLE.search(text)


def _is_harmless(text: str) -> bool:
    """Random letters can often be pronounced, but have pairs that English words lack."""
    words = (word.lower() for word in _RUN.findall(text) if len(word) >= _LONG_WORD and word.isalpha())
    return is_plain(text) and all(sum(pair not in _usual_pairs() for pair in pairwise(word)) < 2 for word in words)


@cache
def _usual_pairs() -> frozenset[tuple[str, str]]:
    return frozenset(pair for word in vocabulary("wording") | vocabulary("types") for pair in pairwise(word))


@cache
def vocabulary(section: str) -> frozenset[str]:
    text = Path(__file__).with_name("error_words.txt").read_text("utf-8")
    return frozenset(text.partition(f"[{section}]")[2].partition("[")[0].split())


def terms_of(text: str) -> list[str]:
    return list(filter(None, _BETWEEN_TERMS.split(text)))


def private_parts(value: str) -> set[str]:
    """What cannot be shown harmless. Of a sentence or a piece of SQL, that is only its odd terms."""
    if len(value := value.strip()) < _SHORTEST or _is_harmless(value):
        return set()
    if _PATH.fullmatch(value):
        return {part for part in re.split(r"[/\\@.]", value) if part.isalnum() and is_random(part)}
    terms = terms_of(value)
    odd = [term for term in terms if not _is_harmless(term)]
    has_word = any(len(word) > 1 and word.isalpha() and is_plain(word) for word in value.split())
    is_phrase = len(odd) * 2 <= len(terms) and (has_word or "','" in value or (", " in value and not odd))
    return {part for part in (odd if is_phrase else [value, *odd]) if len(part) >= _SHORTEST}


def is_wordlike(value: str) -> bool:
    """Whether it could be a name or a number in any project, by chance."""
    is_a_name = re.fullmatch(r"[A-Za-z_]+|[a-z][a-z\d_]*|[A-Z][A-Z\d_]*", value) and is_plain(value)
    return bool(is_a_name or re.fullmatch(r"(?s).{1,5}|\d{1,8}", value))


def is_random(value: str) -> bool:
    """Long, and changing between digits and cases more often than what people make up."""
    return len(value) >= 16 and len(_RUN.findall(value)) >= 8 and not is_plain(value)


def credentials_by_form(text: str) -> Iterator[tuple[str, str]]:
    """Vendors' tokens, private keys, and the passwords in addresses. Each comes with the text around it."""
    lower = text.lower()
    for marks, pattern in _FORMS:
        for found in re.finditer(pattern, text) if any(mark.search(lower) for mark in marks) else ():
            if not _PLACEHOLDER.search(value := found[found.lastindex or 0]):
                yield from ((each, found[0]) for each in {value, unquote(value)})
