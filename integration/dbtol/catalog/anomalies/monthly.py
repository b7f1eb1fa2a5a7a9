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

    def near(then: float) -> Sequence[float]:
        return amounts[bisect_left(times, then - DAY / 2) : bisect_left(times, then + DAY / 2)]

    # Each day against its own day of the month before, so that the rhythm does not pass for growth.
    ratios = [
        (median(later) + 1) / (median(earlier) + 1)
        for day in range(at - 28 * DAY, at, DAY)
        if (later := near(day)) and (earlier := near(_same_day(day, 1)[0]))
    ]
    return bool(ratios) and all(
        any(limits.allow(amount, each * median(ratios) ** months) for then in _same_day(at, months) for each in near(then))
        for months in (1, 2)
    )


def _same_day(at: int, months_ago: int) -> list[float]:
    """As many days from that month's start, and as many from its end."""
    today = datetime.fromtimestamp(at, timezone.utc)
    year, index = divmod(today.year * 12 + today.month - 1 - months_ago, 12)
    length, days_left = monthrange(year, index + 1)[1], monthrange(today.year, today.month)[1] - today.day
    days = (min(today.day, length), max(length - days_left, 1))
    return [today.replace(year, index + 1, day).timestamp() for day in days]
