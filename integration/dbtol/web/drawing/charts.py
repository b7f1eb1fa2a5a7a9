"""Bars over days, and a run's timeline. Positions are percentages, so the browser can stretch them."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, timedelta

from attrs import evolve, frozen

from dbtol.catalog.projects.environments import now
from dbtol.catalog.queries.runs import ResultRow
from dbtol.catalog.store.documents import NEVER_BEGUN
from dbtol.model import Status
from dbtol.wording import duration

# The rest share one colour.
_MOST_SERIES = 5
_OTHERS = "other jobs"
_ROUND_SECONDS = (15, 30, 60, 120, 300, 600, 900, 1800, 3600)
_MOST_LANES = 32
# A timeline with more results than this joins neighbours that went well.
_MOST_SPANS = 300
_FINE = (Status.SUCCESS, Status.REUSED)

Wording = Callable[[float], str]


@frozen
class Segment:
    series: int
    top: float
    height: float


@frozen
class Bar:
    day: date
    # What the day amounts to, in words.
    summary: str
    segments: list[Segment]
    # What was unusual on that day.
    mark: str = ""


@frozen
class Chart:
    series: list[str]
    # From the top.
    ticks: list[tuple[float, str]]
    # One for each day, with or without segments.
    bars: list[Bar]


@frozen
class Span:
    # The first, if it stands for several.
    result: ResultRow
    results: int
    left: float
    width: float


@frozen
class Timeline:
    # Seconds into the run at which the first node started.
    first: float
    ticks: list[tuple[float, str]]
    critical: list[Span]
    lanes: list[list[Span]]


def chart(since: date, points: Iterable[tuple[date, str, float | None]], word: Wording) -> Chart | None:
    """From a day, a series and an amount. None if no amount is known."""
    known = [(day, name, amount) for day, name, amount in points if amount is not None]
    if not known:
        return None
    totals: dict[str, float] = defaultdict(float)
    for _, name, amount in known:
        totals[name] += amount
    names = sorted(heapq.nlargest(_MOST_SERIES, totals, key=totals.__getitem__))
    places = {name: index for index, name in enumerate(names)}
    series = [*names, _OTHERS] if len(totals) > len(names) else names
    days: dict[date, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for day, name, amount in known:
        days[day][places.get(name, len(names))] += amount
    whole = all(isinstance(amount, int) for _, _, amount in known)
    ticks = _ticks(max(sum(each.values()) for each in days.values()), word, whole=whole)

    def bar(day: date) -> Bar:
        segments, top = [], 100.0
        for index, amount in sorted(days[day].items()):
            top -= (height := amount / ticks[-1] * 100)
            segments.append(Segment(index, top, height))
        parts = [f"{series[index]}: {word(amount)}" for index, amount in sorted(days[day].items())]
        return Bar(day, "\n".join(parts), segments)

    every_day = (since + timedelta(days=each) for each in range((now().date() - since).days + 1))
    return Chart(series, [(100 - each / ticks[-1] * 100, word(each)) for each in ticks], list(map(bar, every_day)))


def marked(found: Chart | None, marks: Mapping[date, str]) -> Chart | None:
    return found and evolve(found, bars=[evolve(bar, mark=marks.get(bar.day, "")) for bar in found.bars])


def _ticks(most: float, word: Wording, steps_wanted: int = 4, *, whole: bool = False) -> list[float]:
    """Round amounts from zero to `most` or just past it."""
    rough = max(most / steps_wanted, 1 if whole else 0) or 0.25
    unit = 3600 if word is duration and rough > 3600 else 1
    power = unit * 10 ** math.floor(math.log10(rough / unit))
    steps = _ROUND_SECONDS if word is duration and 10 < rough <= 3600 else [power * each for each in (1, 2, 5, 10)]
    step = next((each for each in steps if each >= rough), steps[-1])
    return [step * index for index in range(max(math.ceil(most / step), 1) + 1)]


def timeline(results: Sequence[ResultRow]) -> Timeline | None:
    """`results` are in the order in which they started."""
    ran = [each for each in results if each.status not in NEVER_BEGUN]
    if not ran:
        return None
    # The time before the first node is dbt's parsing.
    first = ran[0].start
    length = max(max(each.start + each.seconds for each in ran) - first, 0.001)

    lanes = _lanes(ran)
    widest = length * len(lanes) / _MOST_SPANS if len(ran) > _MOST_SPANS else 0

    def spans(lane: Iterable[ResultRow], widest: float) -> list[Span]:
        return [
            Span(each[0], len(each), (each[0].start - first) / length * 100, _length(each[0], each[-1]) / length * 100)
            for each in _joined(lane, widest)
        ]

    ticks = [(each / length * 100, duration(each)) for each in _ticks(length, duration, 8) if each < length * 0.94]
    critical = spans((each for each in ran if each.critical), min(widest, length / _MOST_SPANS))
    return Timeline(first, ticks, critical, [spans(each, widest) for each in lanes])


def _length(first: ResultRow, last: ResultRow) -> float:
    return last.start + last.seconds - first.start


def _joined(lane: Iterable[ResultRow], widest: float) -> list[list[ResultRow]]:
    """Neighbours that ended alike, in groups of less than `widest` seconds."""
    groups: list[list[ResultRow]] = []
    for each in lane:
        head = groups[-1][0] if groups else None
        alike = head and (head.status is each.status or (head.status in _FINE and each.status in _FINE))
        if head and alike and _length(head, each) < widest:
            groups[-1].append(each)
        else:
            groups.append([each])
    return groups


def _lanes(results: Iterable[ResultRow]) -> list[list[ResultRow]]:
    """As many as ran at once, much as dbt's threads."""
    lanes: list[list[ResultRow]] = []
    ends: list[tuple[float, int]] = []
    for each in results:
        if ends and (ends[0][0] <= each.start or len(lanes) == _MOST_LANES):
            index = heapq.heappop(ends)[1]
        else:
            index = len(lanes)
            lanes.append([])
        lanes[index].append(each)
        heapq.heappush(ends, (each.start + each.seconds, index))
    return lanes
