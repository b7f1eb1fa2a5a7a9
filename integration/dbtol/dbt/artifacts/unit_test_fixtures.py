"""The columns that a unit test's fixtures name."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

_QUOTED = re.compile(r"""['"]([^'"]+)['"]""")
_WORD = re.compile(r"\w+")


def fixture_columns(given: Any, expect: Any) -> dict[str, tuple[str, ...]]:
    """Case-folded, by each name in an input's ref() or source(). Those of the model under test are by `this`."""
    found = {"this": set(_columns(expect))} if isinstance(expect, Mapping) else {}
    for fixture in given if isinstance(given, list) else ():
        # An input in SQL replaces the table, so it needs none of the table's columns.
        if isinstance(fixture, Mapping) and fixture.get("format") != "sql":
            for name in _QUOTED.findall(str(fixture.get("input"))) or ["this"]:
                found.setdefault(name, set()).update(_columns(fixture))
    return {name: tuple(sorted({each.strip(' "').casefold() for each in names})) for name, names in found.items()}


def _columns(fixture: Mapping[str, Any]) -> Iterable[str]:
    rows = fixture.get("rows")
    if not rows:
        return ["*"] if fixture.get("fixture") else []
    if not isinstance(rows, str):
        return [str(name) for row in rows if isinstance(row, Mapping) for name in row]
    return _WORD.findall(rows) if fixture.get("format") == "sql" else rows.strip().partition("\n")[0].split(",")
