"""One measure of one node over time, packed, since every run reads and writes those of all that it built."""

from array import array
from bisect import bisect_left
from datetime import datetime, timezone

from attrs import frozen
from msgspec import Struct

from dbtol.catalog.anomalies.forecast import (
    DAY,
    FEWEST_POINTS,
    FIRST_WEEK,
    SLOT,
    WEEK,
    WIDE_RATIO,
    Limits,
    expected_instead,
    usual_gap,
)
from dbtol.catalog.anomalies.monthly import MONTHLY_SECONDS, monthly_forecast

# A forecast reads no older points, unless it would be left with too few.
_FORECAST_SECONDS = 36 * DAY
_FEWEST_KEPT = 56
# Increments follow the week closely, so the first quiet night or weekend would look like a fall.
_INCREMENTS_LEARNT_AFTER = 2 * WEEK
# Before these latest points, one is kept for each slot of the day.
_UNTHINNED_POINTS = 24
# A level that has lasted this long, and for several builds, is the new normal.
_ACCEPTED_AFTER = WEEK
_ACCEPTED_POINTS = 3


@frozen
class Verdict:
    # What the amount should have been. None if it is usual.
    expected: float | None = None
    # When the unusual amounts began.
    since: int | None = None


class Series(Struct, gc=False, array_like=True):
    times: bytes = b""
    amounts: bytes = b""
    # The points from here on are all unusual. They are left out of the forecast, or it would soon expect them.
    unusual_since: int | None = None
    # The points before this are of an earlier level. They show only a monthly rhythm.
    level_since: int = 0

    def add(self, at: int, amount: float, limits: Limits | None, *, is_increment: bool = False) -> Verdict | None:
        """None if the point says nothing of the present. Without limits it is kept, and counts as usual."""
        times, amounts = array("I", self.times), array("f", self.amounts)
        place = bisect_left(times, at)
        verdict = None
        if place < len(times):
            if times[place] == at:
                return None
        elif is_increment and _is_early(times, at):
            return None
        elif is_increment and (not times or at - times[0] < _INCREMENTS_LEARNT_AFTER):
            verdict = Verdict()
        else:
            verdict = self._judge(times, amounts, at, amount, limits)
            place = len(times)
        times.insert(place, at)
        amounts.insert(place, amount)
        _thin(times, amounts)
        self.times, self.amounts = times.tobytes(), amounts.tobytes()
        return verdict

    @property
    def last_at(self) -> int:
        return max(array("I", self.times), default=0)

    def last_before(self, at: int) -> datetime | None:
        earlier = [each for each in array("I", self.times) if each < at]
        return datetime.fromtimestamp(earlier[-1], timezone.utc) if earlier else None

    def points(self) -> list[tuple[int, float]]:
        return list(zip(array("I", self.times), array("f", self.amounts), strict=True))

    def still_learning(self, *, is_increment: bool) -> str | None:
        """What it cannot notice yet, in words."""
        times = array("I", self.times)
        level = times[bisect_left(times, self.level_since) :]
        if is_increment and (not times or times[-1] - times[0] < _INCREMENTS_LEARNT_AFTER):
            return "no change is noticed in the first two weeks"
        if len(level) < FEWEST_POINTS:
            return f"it has {len(level)} of the {FEWEST_POINTS} counts that it needs"
        if level[-1] + usual_gap(level) - level[0] < FIRST_WEEK:
            return f"until it has seen a whole week, a change of less than {WIDE_RATIO} times may be missed"
        return None

    def _judge(
        self, times: "array[int]", amounts: "array[float]", at: int, amount: float, limits: Limits | None
    ) -> Verdict:
        since, self.unusual_since = self.unusual_since, None
        usual = len(times) if since is None else bisect_left(times, since)
        expected = self._expected_instead(times[:usual], amounts[:usual], at, amount, limits) if limits else None
        if expected is None or (limits and monthly_forecast(times, amounts, at, limits).recurs(amount, limits)):
            return Verdict()
        if since is not None and at - since >= _ACCEPTED_AFTER and len(times) - usual >= _ACCEPTED_POINTS:
            self.level_since = since
            return Verdict(since=since)
        self.unusual_since = since or at
        return Verdict(expected, self.unusual_since)

    def _expected_instead(
        self, times: "array[int]", amounts: "array[float]", at: int, amount: float, limits: Limits
    ) -> float | None:
        first = max(bisect_left(times, self.level_since), _first_within(times, _FORECAST_SECONDS))
        expected = expected_instead(times[first:], amounts[first:], at, amount, limits)
        if expected is None and amounts and not (wide := limits.widened()).allow(amount, amounts[-1]):
            return monthly_forecast(times, amounts, at, limits).expected_instead(amount, wide)
        return expected


def _is_early(times: "array[int]", at: int) -> bool:
    """An incremental build soon after the last, such as a rerun by hand, finds few new rows."""
    return len(times) >= FEWEST_POINTS and at - times[-1] < usual_gap(times) / 2


def _thin(times: "array[int]", amounts: "array[float]") -> None:
    if len(times) > _FEWEST_KEPT:
        aged = len(times) - _UNTHINNED_POINTS
        if times[aged] // SLOT == times[aged - 1] // SLOT:
            del times[aged], amounts[aged]
        old = _first_within(times, MONTHLY_SECONDS)
        del times[:old], amounts[:old]


def _first_within(times: "array[int]", seconds: int) -> int:
    """The index of the first point that is that close to the last, or among the latest few."""
    return min(bisect_left(times, times[-1] - seconds), len(times) - _FEWEST_KEPT) if len(times) > _FEWEST_KEPT else 0
