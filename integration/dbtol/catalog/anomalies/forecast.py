"""What a series of amounts leads us to expect next, given its growth and its daily or weekly rhythm.

It works on logarithms, so that a halving is the same step at any size, and on medians, so that one bad build in the
history does not hide the next.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from math import expm1, log1p, sqrt
from statistics import median

from attrs import evolve, frozen

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
# Builds that are closer than this count as being at the same time of day.
SLOT = 3 * HOUR
FEWEST_POINTS = 7
FIRST_WEEK = WEEK - DAY // 2
# The latest points, which give the present level.
_LEVEL_POINTS = 9
_FEWEST_PAIRS = 4
WIDE_RATIO = 5
# Nine in ten normal errors are within this many standard deviations.
_NINTH_DECILE = 1.645
# A spread that is measured on few points may be too small, so it is widened by this over their number.
_CAUTION_POINTS = 3


@frozen
class Forecast:
    # Both of log(1 + amount).
    centre: float
    spread: float


@frozen
class Limits:
    """An amount is unusual if it is both past a ratio to the expected amount, and `sigmas` spreads away from it."""

    lowest_ratio: float
    highest_ratio: float
    sigmas: float
    # Counts vary by their square root even where their history happens not to.
    is_count: bool = False

    def allow(self, amount: float, expected: float) -> bool:
        return self.lowest_ratio * (expected + 1) < amount + 1 < self.highest_ratio * (expected + 1)

    def widened(self) -> "Limits":
        """For a forecast that has little to go by."""
        lowest, highest = min(self.lowest_ratio, 1 / WIDE_RATIO), max(self.highest_ratio, WIDE_RATIO)
        return evolve(self, lowest_ratio=lowest, highest_ratio=highest)


def expected_instead(
    times: Sequence[int], amounts: Sequence[float], at: int, amount: float, limits: Limits
) -> float | None:
    """The amount that was to be expected at `at`, if `amount` is unusual. Times are seconds, in rising order."""
    if len(times) < FEWEST_POINTS or _is_plainly_usual(times, amounts, at, amount, limits):
        return None
    if DAY / 2 < at - times[0] < FIRST_WEEK:
        # It has not seen this day of the week yet, which may be a quiet or a busy one.
        limits = limits.widened()
    step = DAY if usual_gap(times) > DAY / 2 else SLOT
    logs = _without_growth(times, [log1p(each) for each in amounts], at, step)
    forecasts = [_forecast([0] * len(logs), logs)]
    peers: list[float] = []
    for period in (DAY, WEEK) if step < DAY else (WEEK,):
        if at - times[0] < period - step / 2:
            break
        phases = [round((at - each) / step) % (period // step) for each in times]
        earlier = zip(times, phases, logs, strict=True)
        peers = [value for time, phase, value in earlier if phase == 0 and at - time > step] or peers
        if phases.count(0) > 1:
            forecasts.append(_forecast(phases, logs))
    # A rhythm shows in the builds at the same time of the week before there are enough of them to measure it.
    if peers and limits.allow(amount, expm1(median(peers))):
        return None
    best = min(forecasts, key=lambda each: each.spread)
    expected = max(expm1(best.centre), 0)
    spread = max(best.spread, 1 / sqrt(expected + 1)) if limits.is_count else best.spread
    is_usual = limits.allow(amount, expected) or abs(log1p(amount) - best.centre) < limits.sigmas * spread
    return None if is_usual else expected


def usual_gap(times: Sequence[int]) -> float:
    latest = times[-10:]
    return median(later - earlier for earlier, later in pairwise(latest))


def _is_plainly_usual(times: Sequence[int], amounts: Sequence[float], at: int, amount: float, limits: Limits) -> bool:
    """Spares nearly every build the forecast: it is like two of the last build and those one and two weeks ago."""
    last = len(times) - 1
    week_ago = min(bisect_left(times, at - WEEK - HOUR), last - 1)
    fortnight_ago = min(bisect_left(times, at - 2 * WEEK - HOUR), last - 2)
    return sum(limits.allow(amount, amounts[each]) for each in {last, week_ago, fortnight_ago}) > 1


def _without_growth(times: Sequence[int], logs: Sequence[float], at: int, step: int) -> list[float]:
    """Each point as it would be at `at`. Growth is measured from week to week, so that no rhythm passes for it."""
    slopes = []
    for later in range(bisect_left(times, times[-1] - 3 * WEEK), len(times)):
        earlier = bisect_left(times, times[later] - WEEK - step / 2)
        if (apart := times[later] - times[earlier]) > WEEK - step / 2:
            slopes.append((logs[later] - logs[earlier]) / apart)
    slope = median(slopes) if len(slopes) >= _FEWEST_PAIRS else 0
    return [value + slope * (at - time) for time, value in zip(times, logs, strict=True)]


def _forecast(phases: Sequence[int], logs: Sequence[float]) -> Forecast:
    """For phase 0. A point is its phase's median, plus a level that may drift, plus an error."""
    groups = defaultdict(list)
    for phase, value in zip(phases, logs, strict=True):
        groups[phase].append(value)
    medians = {phase: median(values) for phase, values in groups.items()}
    # A point that is alone in its phase says nothing of the errors.
    levels = [value - medians[phase] for phase, value in zip(phases, logs, strict=True) if len(groups[phase]) > 1]
    freedom = len(logs) - len(groups)
    # Each is measured against the points before it, as the new one will be.
    errors = sorted(
        abs(levels[index] - _middle(levels[max(index - _LEVEL_POINTS, 0) : index])) for index in range(1, len(levels))
    )
    spread = errors[int(len(errors) * 0.9 - 0.5)] / _NINTH_DECILE
    # The medians were fitted to these same points, and will fit a new one less well.
    widening = sqrt(len(levels) / freedom) * (1 + _CAUTION_POINTS / freedom)
    return Forecast(medians[0] + _middle(levels[-_LEVEL_POINTS:]), spread * widening)


def _middle(values: list[float]) -> float:
    return sorted(values)[len(values) // 2]
