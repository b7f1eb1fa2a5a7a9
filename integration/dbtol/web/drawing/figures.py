"""A column's measured figures, as charts by day."""

from collections.abc import Sequence
from datetime import timedelta

from dbtol.catalog.projects.environments import now
from dbtol.catalog.queries.measurements import FigureHistory, FigurePoint
from dbtol.web.drawing.charts import Chart, Wording, chart, marked
from dbtol.wording import duration, figure, number

_FEWEST_DAYS, _MOST_DAYS = 14, 90


def figure_charts(history: FigureHistory) -> list[tuple[str, Chart]]:
    is_negative = all(each.amount < 0 for each in history.mean)
    charts = (
        ("Share of nulls", _chart(history.nulls, lambda share: f"{share * 100:.3g}%")),
        ("Distinct values", _chart(history.distinct, number, is_count=True)),
        ("Mean, below zero" if is_negative else "Mean", _chart(history.mean, figure)),
        ("Age of the newest value", _chart(history.newest, _age, below_zero="in the future")),
    )
    return [(title, each) for title, each in charts if each]


def _age(seconds: float) -> str:
    return duration(seconds) if seconds < 3 * 86400 else f"{seconds / 86400:,.0f} days"


def _chart(
    points: Sequence[FigurePoint], word: Wording, *, is_count: bool = False, below_zero: str = "below zero"
) -> Chart | None:
    """A day has its last figure, unless an earlier one was unusual. Bars rise, so a sign is a colour."""
    today = now().date()
    by_day = {each.at.date(): each for each in sorted(points, key=lambda each: (bool(each.anomaly), each.at))}
    since = max(min([*by_day, today - timedelta(days=_FEWEST_DAYS - 1)]), today - timedelta(days=_MOST_DAYS - 1))
    bars = [
        (day, below_zero if each.amount < 0 else "measured", round(each.amount) if is_count else abs(each.amount))
        for day, each in by_day.items()
        if day >= since
    ]
    return marked(chart(since, bars, word), {day: each.anomaly for day, each in by_day.items() if each.anomaly})
