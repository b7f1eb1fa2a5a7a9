"""Numbers, times and nouns as messages, reports and pages write them. An unknown value is a dash."""

from collections.abc import Iterable
from enum import Enum
from itertools import islice

UNKNOWN = "\N{EN DASH}"
_NAMED = 3


def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def amount(value: float | None) -> str:
    """A small amount keeps two digits, so that it does not read as nothing."""
    if value is None:
        return UNKNOWN
    return f"{value:.2g}" if 0 < value < 0.1 else f"{value:,.2f}"


def figure(value: float | None) -> str:
    """A number of any size, such as a sum or a mean, to four digits or to the unit."""
    if value is None:
        return UNKNOWN
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds else "0 s"
    if seconds < 59.95:
        return f"{round(seconds, 1):g} s"
    minutes, rest = divmod(round(seconds), 60)
    parts = ((minutes, "min"), (rest, "s")) if minutes < 60 else ((minutes // 60, "h"), (minutes % 60, "min"))
    return " ".join(f"{count:,} {unit}" for count, unit in parts if count)


def percent(share: float | None) -> str:
    """Only a whole is 100%."""
    if share is None:
        return UNKNOWN
    return f"{min(round(share * 100), 100 if share == 1 else 99)}%"


def words(value: Enum | str) -> str:
    return str(value.value if isinstance(value, Enum) else value).replace("_", " ")


def sentence(text: Enum | str) -> str:
    text = words(text) if isinstance(text, Enum) else text
    return text[:1].upper() + text[1:]


def plural(noun: Enum | str) -> str:
    noun = words(noun)
    return {"analysis": "analyses"}.get(noun) or (f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s")


def counted(count: int, noun: Enum | str) -> str:
    return f"{count:,} {words(noun) if count == 1 else plural(noun)}"


def listed(names: Iterable[str], count: int) -> str:
    """The first few of `count` names."""
    return ", ".join(islice(names, _NAMED)) + (f" and {count - _NAMED} more" if count > _NAMED else "")
