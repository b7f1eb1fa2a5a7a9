"""An error's message, with only what we can vouch for: its codes, plain wording, and what the SQL or project has too.

Any other word may be the value of a row, so a message that we have never seen is safe as well.
"""

import re
from collections.abc import Callable, Iterable, Set
from functools import cached_property

from dbtol.secrets.masking import MASK
from dbtol.secrets.values import vocabulary

_LONGEST_MESSAGE = 20_000
# Colours, and the backtrace that dbt Core v2 adds under RUST_BACKTRACE.
_NOISE = re.compile(r"\x1b\[[\d;]*m|\n {3}0: \S.*(?:\n +(?:\d+: |at ).*)*")
_TERM = r"""[^\s'"`()\[\]{}<>,;:=|\\]+(?:(?::|'(?=t\b|s\b))[^\W_]+)*"""
_PART = re.compile(
    rf"""(?P<kept>
        \A[A-Z][a-z]+[ ]Error[ ]in[ ]\w+[ ][\w.-]+[ ]\([^\n]*\)$  # dbt's heading, and its pointers to files
      | ^[ ]*(?:compiled[ ](?:[Cc]ode|SQL)[ ]at[ ]|-->[ ]|\(in[ ])\S+\.(?:sql|py|csv|ya?ml)[\d:)]*$
      | \AGot[ ]\d+[ ]results?,[ ]configured[ ].*
      | (?i:(?:\b(?:line|pos|position|byte|column|errno|port|(?:error|exit)[ ]code)|^[ ]*code):?[ ]\d{{1,5}}(?::\d+)?)
        (?![\w@/-]|\.\w)
      | \bSQLSTATE:?[ ][\dA-Z]{{5}}\b | \bquery_id=\w+ | "spark\.[\w.]+"
      | (?<=[ ]at[ ])\[\d+:\d+\] | \b\d{{4,6}}[ ]\(\w{{5}}\): | ^[ ]*[45]\d\d(?=[ ][A-Z]) | \b(?:dbt|ORA-)\d{{4,5}}\b
      | (?:^|(?<=:[ ])|(?<=[ ][ ]))\[[A-Z]+(?:[_.][A-Z\d]+)+\] | \b(?:name|type)=[A-Z]+(?:_[A-Z]+)+
      | \b(?:[a-z]+\.)*(?:[A-Z][a-z]*)+(?:Error|Exception)\b
      | (?i:\b(?:decimal|numeric|number|n?(?:var)?char|varying|timestamp|time))\(\d+(?:,[ ]?\d+)?\)
      | \bmessage=['"] | \('\w{{5}}',[ ]['"] | \\[nt]  # A driver's wrapping of the whole message
    )
    | (?<!\w)(?P<quote>['"`])(?P<quoted>.{{0,1000}}?)(?P=quote)(?!\w)
    | (?<=:[ ])(?P<last>{_TERM})$
    | {_TERM}""",
    re.VERBOSE | re.MULTILINE,
)
_WORD = re.compile(r"[^\W_]+")
_PHRASE = re.compile(r"[^\W_]+(?: [^\W_]+)+")
_ENDING = re.compile(r"(?:s|es|d|ed|ing|ly)$")
# A few words between two masks are the middle of one value.
_MASKS_IN_A_ROW = re.compile(r"\*{5}(?:(?:[ ,;:|]+[^\s'\"`*()]+){0,2}[ ,;:|]*\*{5})+")
_AS_WORDS = bytes(each if chr(each).isalnum() or each > 127 else ord(" ") for each in range(256))


class ErrorMasker:
    def __init__(self, project_texts: Callable[[], Iterable[str]] = tuple) -> None:
        """`project_texts` gives the project's code and names. It is called at the first error."""
        self._project_texts = project_texts

    @cached_property
    def _project_words(self) -> Set[bytes]:
        return {word for word in _words_of(self._project_texts()) if not word.isdigit()}

    def mask(self, message: str, sql: str = "") -> str:
        """`sql` is the node's, unless that is made of rows."""
        message = _NOISE.sub("", message).strip()
        if len(message) > _LONGEST_MESSAGE:
            message = message[:_LONGEST_MESSAGE] + "..."
        sql = sql.lower()
        sql_words = _words_of([sql])

        def is_known(word: str) -> bool:
            encoded = word.encode(errors="replace")
            return encoded in sql_words or encoded in self._project_words or word in vocabulary("types")

        def is_vouched_for(term: str, *, may_be_wording: bool) -> bool:
            words = _WORD.findall(term := term.lower().strip(".!?"))
            if not words:
                return term.isascii()
            if "@" in term or (len(words) > 1 and all(map(str.isdigit, words))):
                return term in sql
            # The database makes names from the project's, as in `orders_pkey`.
            if may_be_wording or ("_" in term and any(map(is_known, words))):
                return all(_is_wording(word) or is_known(word) for word in words)
            return all(map(is_known, words))

        def masked(part: re.Match[str]) -> str:
            if part["kept"]:
                return part[0]
            if quote := part["quote"]:
                terms = re.findall(_TERM, re.sub(r"(?<=[A-Za-z])\(\d+(?:, ?\d+)?\)", "", part["quoted"]))
                is_safe = all(is_vouched_for(term, may_be_wording=False) for term in terms)
                # A large project's descriptions have every word of `heart failure`, and a name seldom has a blank.
                if _PHRASE.fullmatch(phrase := part["quoted"].lower()):
                    is_safe = phrase in sql or vocabulary("types").issuperset(phrase.split())
                return part[0] if is_safe else quote + MASK + quote
            if is_vouched_for(part[0], may_be_wording=not part["last"]):
                return part[0]
            return MASK + part[0][len(part[0].rstrip(".!?")) :]

        return _MASKS_IN_A_ROW.sub(MASK, _PART.sub(masked, message))


class AlreadyMasked(ErrorMasker):
    """For the archive, whose errors were masked when the project's files were at hand."""

    def mask(self, message: str, sql: str = "") -> str:
        return message


def _words_of(texts: Iterable[str]) -> set[bytes]:
    words: set[bytes] = set()
    for text in texts:
        words.update(text.lower().encode(errors="replace").translate(_AS_WORDS).split())
    return words


def _is_wording(word: str) -> bool:
    stems = {word, _ENDING.sub("", word), _ENDING.sub("e", word), word.removesuffix("s")}
    return not stems.isdisjoint(vocabulary("wording"))
