"""The spellings that a value may have once Jinja, dbt or a database has written it."""

import base64
import json
import re
from urllib.parse import quote, quote_plus

from dbtol.secrets.values import is_plain

_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "'": "&#39;", '"': "&#34;"})
_BETWEEN_WORDS = re.compile(r"([-\s({\[<]+)")
SHORT = 8
_LONGEST_RECASED = 1000


def spellings(value: str, *, any_case: bool) -> set[str]:
    """A filter may change the case before the value is escaped, or after."""
    # A key of several lines may be quoted a line at a time.
    lines = {line for line in map(str.strip, value.splitlines()) if len(line) > SHORT and "-----" not in line}
    parts = {value, value.strip(), *lines}
    # As after `replace('-', '')` on a UUID or a card's number.
    if len(joined := re.sub(r"[-\s]", "", value)) > SHORT and not is_plain(value):
        parts.add(joined)
    if value.isdigit() and not is_plain(number := value.lstrip("0")):  # As after `| int`.
        parts.add(number)
    forms = {form for part in parts for form in _escaped(part)}
    if any_case and len(value) <= _LONGEST_RECASED:
        forms |= {change(form) for form in forms for change in (str.lower, str.upper)}
        forms |= {form for part in parts for recased in _in_any_case(part) for form in _escaped(recased)}
    if len(value) > SHORT:
        encoded = value.encode(errors="surrogateescape")
        # Inside a longer text such as `user:password`, its groups of three bytes start at any of three places.
        inner = [each[: len(each) // 3 * 3] for each in (encoded, encoded[1:], encoded[2:])]
        forms.update(base64.b64encode(each).decode() for each in (encoded, *inner))
    return forms


def _in_any_case(value: str) -> set[str]:
    jinja_title = "".join(word.capitalize() for word in _BETWEEN_WORDS.split(value))
    return {value.lower(), value.upper(), value.capitalize(), value.title(), jinja_title}


def _escaped(value: str) -> set[str]:
    encoded = value.encode(errors="surrogateescape")
    return {
        value,
        value.replace('"', '""'),
        *(each.replace("'", quote) for each in (value, value.replace("\\", "\\\\")) for quote in ("''", "\\'")),
        repr(value)[1:-1],
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        re.sub("[<>&']", lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value)[1:-1]),  # Jinja's tojson
        value.translate(_HTML),  # Jinja's escape
        quote(encoded),
        quote(encoded, safe=""),
        quote_plus(encoded),
    }
