"""One measure of one node over time, packed, since every run reads and writes those of all that it built."""

from array import array
from bisect import bisect_left

from attrs import frozen
from msgspec import Struct

from dbtol.catalog.anomalies.forecast import DAY, FEWEST_POINTS, SLOT, WEEK, Limits, expected_instead, usual_gap

# Older points go, unless the series would be left with too few.
_KEPT_SECONDS = 36 * DAY
_KEPT_POINTS = 56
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
        elif is_increment and (not times or at - times[0] < 2 * WEEK):
            # Increments follow the week closely, so the first quiet night or weekend would look like a fall.
            verdict = Verdict()
        else:
            verdict = self._judge(times, amounts, at, amount, limits)
            place = len(times)
        times.insert(place, at)
        amounts.insert(place, amount)
        _thin(times, amounts)
        self.times, self.amounts = times.tobytes(), amounts.tobytes()
        return verdict

    def points(self) -> list[tuple[int, float]]:
        return list(zip(array("I", self.times), array("f", self.amounts), strict=True))

    def _judge(
        self, times: "array[int]", amounts: "array[float]", at: int, amount: float, limits: Limits | None
    ) -> Verdict:
        since, self.unusual_since = self.unusual_since, None
        usual = len(times) if since is None else bisect_left(times, since)
        expected = expected_instead(times[:usual], amounts[:usual], at, amount, limits) if limits else None
        if expected is None:
            return Verdict()
        if since is not None and at - since >= _ACCEPTED_AFTER and len(times) - usual >= _ACCEPTED_POINTS:
            del times[:usual], amounts[:usual]
            return Verdict(since=since)
        self.unusual_since = since or at
        return Verdict(expected, self.unusual_since)


def _is_early(times: "array[int]", at: int) -> bool:
    """An incremental build soon after the last, such as a rerun by hand, finds few new rows."""
    return len(times) >= FEWEST_POINTS and at - times[-1] < usual_gap(times) / 2


def _thin(times: "array[int]", amounts: "array[float]") -> None:
    if len(times) > _KEPT_POINTS:
        aged = len(times) - _UNTHINNED_POINTS
        if times[aged] // SLOT == times[aged - 1] // SLOT:
            del times[aged], amounts[aged]
        old = min(bisect_left(times, times[-1] - _KEPT_SECONDS), len(times) - _KEPT_POINTS)
        del times[:old], amounts[:old]
