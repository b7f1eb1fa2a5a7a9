"""What `dbt-ol measure` found in a table and its columns, last time and over time."""

from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from typing import get_args

from dbtol.catalog.anomalies.measured import MEASURED, Measured, read_histories
from dbtol.catalog.anomalies.records import Figure, read_anomalies
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.store.documents import Record
from dbtol.lineage.graph.column_graph import column_key
from dbtol.model.measurement import MeasuredColumn, Measurement
from dbtol.wording import counted, figure, number, percent


class TableFigures(Record, frozen=True):
    at: datetime
    # The rows that the columns' figures are of.
    rows_read: int | None
    is_filtered: bool
    is_approximate: bool
    # Why no row was read.
    not_read: str | None
    # Of the last attempt, if that failed. The rest may be from an earlier one.
    failed_at: datetime | None
    failure: str | None

    def words(self, moment: Callable[[datetime], str]) -> str:
        if self.rows_read is not None:
            read = f"{moment(self.at)}, {counted(self.rows_read, 'row')}{' in its filter' * self.is_filtered}"
        else:
            read = f"{moment(self.at)}, columns only: {self.not_read}" if self.not_read else ""
        failed = f"failed at {moment(self.failed_at)}: {self.failure}" if self.failed_at else ""
        return "; ".join(filter(None, (read, failed)))


class ColumnFigures(Record, frozen=True):
    at: datetime
    nulls: int
    null_share: float | None
    distinct: int | None
    sum: float | None
    mean: float | None
    newest: datetime | None

    @property
    def words(self) -> str:
        parts = (
            self.null_share is not None and f"{percent(self.null_share)} null",
            self.distinct is not None and f"{number(self.distinct)} distinct",
            self.mean is not None and f"mean {figure(self.mean)}",
            self.newest and f"newest {self.newest:%Y-%m-%d %H:%M}",
        )
        return ", ".join(each for each in parts if each)


class FigurePoint(Record, frozen=True):
    at: datetime
    amount: float
    # What was unusual about it.
    anomaly: str | None = None


class FigureHistory(Record, frozen=True):
    """Oldest first. `nulls` is a share of the rows, and `newest` the age of the newest value, in seconds."""

    nulls: list[FigurePoint]
    distinct: list[FigurePoint]
    mean: list[FigurePoint]
    newest: list[FigurePoint]


def table_figures(measured: Measured) -> TableFigures:
    last, latest = measured.with_figures, measured.latest
    failed_at = latest.at if latest.error else None
    return TableFigures(
        last.at, last.rows_read, last.is_filtered, last.is_approximate, last.not_read, failed_at, latest.error
    )


def column_figures(measured: Measurement) -> dict[str, ColumnFigures]:
    """By key, of the columns that were read."""

    def figures(column: MeasuredColumn, nulls: int) -> ColumnFigures:
        share, mean = measured.null_share(column), measured.mean(column)
        return ColumnFigures(measured.at, nulls, share, column.distinct, column.sum, mean, column.newest)

    return {column_key(each.name): figures(each, each.nulls) for each in measured.columns if each.nulls is not None}


def figure_history(view: EnvironmentView, name: str, column: str) -> FigureHistory:
    """Empty if the column is not measured."""
    home, unique_id = view.home_of(view.find(name).unique_id)
    node_id, key = home.ids[unique_id], column_key(column)
    with view.database.reading() as connection:
        measured = MEASURED.read(connection, [node_id]).get(node_id)
        histories = read_histories(connection, [node_id]).get(node_id)
        anomalies = [each for _, each in read_anomalies(connection, [node_id]) if column_key(each.column or "") == key]
    last = measured and column_figures(measured.with_figures).get(key)
    if not (last and histories):
        return FigureHistory([], [], [], [])
    unusual = {(each.figure, int(each.at.timestamp())): each.words for each in anomalies}

    def points(name: Figure) -> Iterator[FigurePoint]:
        # A column that has since been flagged as personal data keeps only its counts.
        if name in ("nulls", "distinct") or getattr(last, name) is not None or last.null_share in (None, 1):
            for at, amount in histories.points(name, column):
                moment = datetime.fromtimestamp(at, timezone.utc)
                yield FigurePoint(moment, float(f"{amount:.7g}"), unusual.get((name, at)))

    return FigureHistory(**{each: list(points(each)) for each in get_args(Figure)})
