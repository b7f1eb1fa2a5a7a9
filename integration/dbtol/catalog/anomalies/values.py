"""The history of each column's figures, and whether a new measurement is unusual against it."""

from array import array
from collections.abc import Container, Iterator, Sequence
from datetime import timedelta
from itertools import pairwise
from math import sqrt
from statistics import fmean, median, pstdev

from msgspec import Struct

from dbtol.catalog.anomalies.forecast import FEWEST_POINTS, FIRST_WEEK, HOUR, Limits
from dbtol.catalog.anomalies.monthly import MONTHLY_SECONDS
from dbtol.catalog.anomalies.records import Anomaly, Figure
from dbtol.catalog.anomalies.series import Series, Verdict
from dbtol.catalog.anomalies.tuning import ValuesTuning
from dbtol.lineage.graph.column_graph import column_key
from dbtol.model.measurement import MeasuredColumn, Measurement

_ROWS = "rows"
# The forecast works on log(1 + amount), so a mean is stored in millionths, and its part below zero on its own.
_MEAN_SCALE = 1e6
_LARGEST_AMOUNT = 1e37
_BELOW_ZERO = "negative mean"
# One outlier moves the mean of a few values far. The least ratio that counts is 1 + this / sqrt(values).
_OUTLIER_ALLOWANCE = 40
# With fewer values than this, their number limits how many are distinct.
_FEW_VALUES = 100
_RECENT_POINTS = 21
# A spread that is measured on few points may be too small, so it is widened by this over their number.
_CAUTION_POINTS = 14
# A timestamp has stopped once it has stood still for this many times its longest earlier pause.
_PAUSES = 1.5


class ColumnHistories(Struct, gc=False, array_like=True):
    # Figures of the rows in a filter are not comparable with those of the whole table.
    is_filtered: bool = False
    # By the figure and the column's key.
    series: dict[str, Series] = {}

    def add(self, measured: Measurement, tuning: ValuesTuning | None, unjudged: Container[str] = ()) -> list[Anomaly]:
        """At most one anomaly a column. Without `tuning`, and for the `unjudged` columns, it only keeps the figures."""
        at, rows = int(measured.at.timestamp()), measured.rows_read
        if not rows:
            return []
        counted = self._series(_ROWS)
        share_of_usual_rows = min(rows / median(_usual(counted) or [rows]), 1)
        counted.add(at, rows, None)
        found = []
        for column in measured.columns:
            if column.nulls is not None:
                own = None if column_key(column.name) in unjudged else tuning
                # Nulls that jump take distinct values with them, and so on down the list.
                found += list(self._add_column(measured, column, own, share_of_usual_rows))[:1]
        self.series = {name: each for name, each in self.series.items() if at - each.last_at <= MONTHLY_SECONDS}
        return found

    def points(self, figure: Figure, column: str) -> list[tuple[int, float]]:
        """Oldest first. Nulls are a share, and `newest` is the age of the newest value, in seconds."""
        own = self.series.get(_name(figure, column), Series()).points()
        if figure == "mean":
            below = dict(self.series.get(_name(_BELOW_ZERO, column), Series()).points())
            return [(at, (amount - below.get(at, 0)) / _MEAN_SCALE) for at, amount in own]
        return [(at, amount / 100) for at, amount in own] if figure == "nulls" else own

    def _series(self, name: str) -> Series:
        return self.series.get(name) or self.series.setdefault(name, Series())

    def _add_column(
        self, measured: Measurement, column: MeasuredColumn, tuning: ValuesTuning | None, share_of_usual_rows: float
    ) -> Iterator[Anomaly]:
        at, rows = int(measured.at.timestamp()), measured.rows_read or 0
        values = measured.values_in(column) or 0

        def judged(figure: Figure, amount: float, verdict: Verdict | None, scale: float = 1) -> Iterator[Anomaly]:
            if verdict and verdict.expected is not None and verdict.since is not None:
                yield Anomaly(
                    kind="values",
                    series=_name(figure, column.name),
                    at=measured.at,
                    since=measured.at - timedelta(seconds=at - verdict.since),
                    amount=amount,
                    expected=verdict.expected / scale,
                    column=column.name,
                    figure=figure,
                    usual_at=self._series(_ROWS).last_before(verdict.since),
                )

        share = 1 - values / rows
        limits = _null_limits(share, rows, tuning) if tuning else None
        yield from judged("nulls", share, self._series(_name("nulls", column.name)).add(at, 100 * share, limits), 100)
        if (distinct := column.distinct) is not None:
            # Fewer rows have fewer distinct values, and `volume` tells of that.
            limits = _distinct_limits(values, share_of_usual_rows, tuning) if tuning else None
            yield from judged(
                "distinct", distinct, self._series(_name("distinct", column.name)).add(at, distinct, limits)
            )
        if (mean := measured.mean(column)) is not None:
            has_negatives = mean < 0 or _name(_BELOW_ZERO, column.name) in self.series
            for name, sign in (("mean", 1), (_BELOW_ZERO, -1))[: 1 + has_negatives]:
                series = self._series(_name(name, column.name))
                amount = min(max(sign * mean * _MEAN_SCALE, 0), _LARGEST_AMOUNT)
                limits = _mean_limits(amount, _usual(series), values, tuning) if tuning else None
                yield from judged("mean", mean, series.add(at, amount, limits), sign * _MEAN_SCALE)
        if column.newest:
            series = self._series(_name("newest", column.name))
            age = (measured.at - column.newest).total_seconds()
            if series.add(at, age, None) and tuning:
                yield from judged("newest", age, _standstill(series.points(), tuning))


def _name(figure: str, column: str) -> str:
    return f"{figure} {column_key(column)}"


def _usual(series: Series) -> Sequence[float]:
    """Its latest amounts, up to where they became unusual."""
    amounts = array("f", series.amounts)
    if series.unusual_since is not None:
        del amounts[sum(at < series.unusual_since for at in array("I", series.times)) :]
    return amounts[-_RECENT_POINTS:]


def _null_limits(share: float, rows: int, tuning: ValuesTuning) -> Limits | None:
    """None if the share is too small to have risen by enough. Among few rows, chance alone moves it far."""
    rise = max(tuning.min_null_rise, tuning.sigmas * sqrt(share * (1 - share) / rows))
    return Limits(0, (100 * share + 1) / (100 * (share - rise) + 1), tuning.sigmas) if share >= rise else None


def _distinct_limits(values: int, share_of_usual_rows: float, tuning: ValuesTuning) -> Limits:
    return Limits(share_of_usual_rows / 2, float("inf"), tuning.sigmas, is_count=values < _FEW_VALUES)


def _mean_limits(amount: float, usual: Sequence[float], values: int, tuning: ValuesTuning) -> Limits | None:
    """Near 0, a ratio makes much of a small step. So a mean must also leave the band that its usual steps span."""
    if len(usual) < FEWEST_POINTS or not (level := median(usual)):
        return None
    ratio = max(1 / (1 - tuning.min_change), 1 + _OUTLIER_ALLOWANCE / sqrt(values))
    step = median(abs(later - earlier) for earlier, later in pairwise(usual))
    band = tuning.sigmas * (1 + _CAUTION_POINTS / len(usual)) * step
    return Limits(1 / ratio, ratio, tuning.sigmas) if abs(amount - level) > band else None


def _standstill(ages: list[tuple[int, float]], tuning: ValuesTuning) -> Verdict:
    """Whether a timestamp that used to advance has stood still for too long. `expected` is its usual age."""

    def step(earlier: tuple[int, float], later: tuple[int, float]) -> float:
        """How far the newest value moved, or 0. Ages are stored with seven digits."""
        moved = (later[0] - later[1]) - (earlier[0] - earlier[1])
        return moved if moved > 2 + abs(later[1]) * 1e-6 else 0

    if len(ages) <= FEWEST_POINTS or step(*ages[-2:]):
        return Verdict()
    advances = [(*later, moved) for earlier, later in pairwise(ages) if (moved := step(earlier, later))]
    if len(advances) < FEWEST_POINTS - 1 or advances[-1][0] - ages[0][0] < FIRST_WEEK - HOUR:
        return Verdict()
    times, usual_ages, steps = zip(*advances, strict=True)
    pauses = [later - earlier for earlier, later in pairwise(times)]
    # Rows that come by chance advance it in uneven steps, and leave long pauses sooner or later.
    by_chance = fmean(pauses) * (1 + 2 * tuning.sigmas * pstdev(steps) / fmean(steps))
    overdue_at = times[-1] + max(_PAUSES * max(pauses), by_chance)
    since = next((at for at, _ in ages if at > overdue_at), None)
    return Verdict() if since is None else Verdict(median(usual_ages), since)
