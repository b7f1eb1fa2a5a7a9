"""Numbers, times and names as the pages write them. An unknown value is a dash."""

from datetime import date, datetime, timezone
from enum import Enum

from markupsafe import Markup

from dbtol.catalog.projects import now

UNKNOWN = "\N{EN DASH}"


def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def amount(value: float | None) -> str:
    """A small amount keeps two digits, so that it does not read as nothing."""
    if value is None:
        return UNKNOWN
    return f"{value:.2g}" if 0 < value < 0.1 else f"{value:,.2f}"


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
    return UNKNOWN if share is None else f"{min(round(share * 100), 100 if share == 1 else 99)}%"


def day(value: date) -> str:
    return f"{value.day} {value:%b}"


def ago(moment: datetime | None) -> Markup:
    """static/js/times.js keeps it current."""
    if moment is None:
        return Markup(UNKNOWN)
    moment = moment.astimezone(timezone.utc)
    exact = f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    shown = f"{moment:%H:%M} UTC" if moment.date() == now().date() else day(moment)
    return Markup('<time datetime="{}" title="{}">{}</time>').format(moment.isoformat(), exact, shown)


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
