"""Code in colours. One pattern for each language: a full lexer took most of the time of a model's page."""

import keyword
import re

from markupsafe import Markup

# Longer code would keep the page waiting, so it is shown without colours.
_LONGEST = 50_000
_SQL_KEYWORDS = (
    "all alter and any as asc begin between by case cast create cross current delete desc distinct drop else end "
    "except exclude exists false filter following for from full grant group having if ilike in inner insert intersect "
    "interval into is join lateral left like limit matched merge natural not null nulls offset on or order outer over "
    "partition pivot preceding qualify range recursive replace right rows select set table then true unbounded union "
    "unnest unpivot update using values view when where window with"
).split()
_NUMBER = r"(?P<m>\b\d+(?:\.\d+)?\b)"
# A group's name is its class in theme.css, and what is in no group keeps its colour. The code is escaped already.
# Whatever is not closed runs to the end, so that no text is searched twice.
_SQL = (
    r"(?P<c>--[^\n]*|/\*.*?(?:\*/|\Z))|(?P<s>'(?:[^'\\]|\\.)*'?)|&quot;.*?(?:&quot;|\Z)|`[^`]*`?"
    rf"|{_NUMBER}|(?<![\w.])(?P<k>(?i:{'|'.join(_SQL_KEYWORDS)}))\b"
)
_PATTERNS = {
    "sql": _SQL,
    "sql+jinja": rf"(?P<cj>\{{#.*?(?:#\}}|\Z))|(?P<j>\{{[{{%].*?(?:[%}}]\}}|\Z))|{_SQL}",
    "python": r"(?P<c>#[^\n]*)|(?P<s>(?P<quote>'''|'|(?:&quot;){3}|&quot;)(?:\\.|[^\\])*?(?:(?P=quote)|\Z))"
    rf"|{_NUMBER}|\b(?P<k>{'|'.join(keyword.kwlist)})\b",
    "diff": r"(?m:^(?:(?P<gi>\+[^\n]*)|(?P<gd>-[^\n]*)|(?P<gu>@[^\n]*)))",
}


def highlighted(code: str, language: str = "sql") -> Markup:
    text = code.strip("\n").replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace('"', "&quot;")
    if language in _PATTERNS and len(code) <= _LONGEST:
        text = re.sub(_PATTERNS[language], _coloured, text, flags=re.DOTALL)
    return Markup(text)


def _coloured(found: re.Match[str]) -> str:
    # Most of what has a colour is a keyword, so that has the shortest tag.
    if (name := found.lastgroup) == "k":
        return f"<b>{found[0]}</b>"
    return f"<i class={name}>{found[0]}</i>" if name else found[0]
