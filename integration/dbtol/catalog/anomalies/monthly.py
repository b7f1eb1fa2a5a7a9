"""A monthly rhythm, such as a spike at the month's end or a table that starts again on the first."""

from bisect import bisect_left
from calendar import monthrange
from collections.abc import Sequence
from datetime import datetime, timezone
from statistics import median

from attrs import frozen

from dbtol.catalog.anomalies.forecast import DAY, SLOT, WEEK, Limits

# Two months, with a day to spare. One earlier month could hold the same fault by chance.
MONTHLY_SECONDS = 64 * DAY
# Of the last four weeks' days, this many must be like their day of the month before for a rhythm to be plain.
_PLAIN_DAYS = 24


@frozen
class MonthlyForecast:
    # For each of the last two months, its amounts on this day, grown as the table has since.
    amounts: Sequence[Sequence[float]]
    is_plain: bool

    def recurs(self, amount: float, limits: Limits) -> bool:
        return all(any(limits.allow(amount, each) for each in month) for month in self.amounts)

    def expected_instead(self, amount: float, limits: Limits) -> float | None:
        """A month-to-date table varies too much for any other forecast to find a fault in it."""
        earlier = [each for month in self.amounts for each in month]
        is_unusual = self.is_plain and all(self.amounts) and not any(limits.allow(amount, each) for each in earlier)
        return self.amounts[0][0] if is_unusual else None


def monthly_forecast(times: Sequence[int], amounts: Sequence[float], at: int, limits: Limits) -> MonthlyForecast:
    def near(then: float, within: float = DAY / 2) -> Sequence[float]:
        return amounts[bisect_left(times, then - within) : bisect_left(times, then + within)]

    # Each day against its own day of the month before, so that the rhythm does not pass for growth.
    pairs = [
        (median(later), median(earlier))
        for day in range(at - 28 * DAY, at, DAY)
        if (later := near(day)) and (earlier := near(_same_day(day, 1)[0]))
    ]
    growth = median([(later + 1) / (earlier + 1) for later, earlier in pairs] or [1])
    is_plain = sum(limits.allow(later, earlier * growth) for later, earlier in pairs) >= _PLAIN_DAYS

    def of_day(then: float) -> list[float]:
        """A day that is like the same day of the next week may be a weekend, which says nothing of today."""
        next_week = () if is_plain else near(then + WEEK)
        return [
            each for each in near(then, SLOT) or near(then) if not any(limits.allow(each, other) for other in next_week)
        ]

    months = [[each * growth**ago for then in _same_day(at, ago) for each in of_day(then)] for ago in (1, 2)]
    return MonthlyForecast(months, is_plain)


def _same_day(at: int, months_ago: int) -> list[float]:
    """As many days from that month's start, and as many from its end."""
    today = datetime.fromtimestamp(at, timezone.utc)
    year, index = divmod(today.year * 12 + today.month - 1 - months_ago, 12)
    length, days_left = monthrange(year, index + 1)[1], monthrange(today.year, today.month)[1] - today.day
    days = (min(today.day, length), max(length - days_left, 1))
    return [today.replace(year, index + 1, day).timestamp() for day in days]
