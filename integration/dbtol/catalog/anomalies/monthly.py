"""A monthly rhythm, such as a spike at the month's end or a table that starts again on the first."""

from bisect import bisect_left
from calendar import monthrange
from collections.abc import Sequence
from datetime import datetime, timezone
from statistics import median

from dbtol.catalog.anomalies.forecast import DAY, Limits

# Two months, with a day to spare. One earlier month could hold the same fault by chance.
MONTHLY_SECONDS = 64 * DAY


def recurs_monthly(times: Sequence[int], amounts: Sequence[float], at: int, amount: float, limits: Limits) -> bool:
    """Whether both of the last two months had such an amount on this day, counted from their start or their end."""

    def between(start: float, end: float) -> Sequence[float]:
        return amounts[bisect_left(times, start) : bisect_left(times, end)]

    one, two = (min(_same_day(at, months)) - DAY / 2 for months in (1, 2))
    latest, earlier = between(one, at), between(two, one)
    if not (latest and earlier):
        return False
    growth = (median(latest) + 1) / (median(earlier) + 1)
    return all(
        any(
            limits.allow(amount, each * growth**months)
            for then in _same_day(at, months)
            for each in between(then - DAY / 2, then + DAY / 2)
        )
        for months in (1, 2)
    )


def _same_day(at: int, months_ago: int) -> set[float]:
    today = datetime.fromtimestamp(at, timezone.utc)
    year, index = divmod(today.year * 12 + today.month - 1 - months_ago, 12)
    length, days_left = monthrange(year, index + 1)[1], monthrange(today.year, today.month)[1] - today.day
    days = (min(today.day, length), max(length - days_left, 1))
    return {today.replace(year, index + 1, day).timestamp() for day in days}
