"""Anomalies as they are stored and worded."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Literal

import msgspec
from sqlalchemy import Connection, bindparam, select, update

from dbtol.catalog.anomalies.series import Series
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import batches, fetch, upsert
from dbtol.catalog.store.documents import DocumentKind, Record, encode
from dbtol.wording import counted, duration, figure, listed, number, percent

AnomalyKind = Literal["volume", "schema", "duration", "values"]
Figure = Literal["nulls", "distinct", "mean", "newest"]
# How long an anomaly counts when no later build can put it right.
LAPSES_AFTER = timedelta(days=7)
# A node's series, by name: the measure, then what must be alike for two builds to be compared.
SERIES = DocumentKind("series", dict[str, Series])
SCHEMA_SERIES = "schema"
# Of the whole table, whether a catalog.json or `measure` counted it.
TABLE_SERIES = "volume in catalog.json"
FILTER_SERIES = "volume in filter"


class ColumnChange(Record, frozen=True):
    column: str
    change: Literal["added", "dropped", "retyped"]
    old_type: str | None = None
    new_type: str | None = None

    @property
    def words(self) -> str:
        if self.change == "retyped":
            return f"{self.column} changed from {self.old_type} to {self.new_type}"
        return f"{self.column} was {self.change}"


class Anomaly(Record, frozen=True):
    kind: AnomalyKind
    series: str
    at: datetime
    # When the first of this unbroken row of them was seen.
    since: datetime
    # Rows, seconds, or a column's figure: a share of nulls, a count, a mean, or the newest value's age in seconds.
    amount: float | None = None
    expected: float | None = None
    columns: tuple[ColumnChange, ...] = ()
    # Of unusual values.
    column: str | None = None
    figure: Figure | None = None
    # When the table was last looked at before `since`. None if a build's own result showed the anomaly.
    usual_at: datetime | None = None

    @property
    def words(self) -> str:
        if self.kind == "schema":
            return f"its columns changed: {listed((each.words for each in self.columns), len(self.columns))}"
        if self.kind == "duration":
            return f"its build took {duration(self.amount)}, where about {duration(self.expected)} was expected"
        if self.kind == "values":
            return self._of_values
        verb = {TABLE_SERIES: "it has", FILTER_SERIES: "its filter has"}.get(self.series, "its build wrote")
        return f"{verb} {counted(int(self.amount or 0), 'row')}, where about {number(self.expected)} were expected"

    @property
    def _of_values(self) -> str:
        column, amount, expected = self.column, self.amount or 0, self.expected or 0
        if self.figure == "nulls":
            return f"{column} is null in {percent(amount)} of its rows, where about {percent(expected)} was expected"
        if self.figure == "distinct":
            return (
                f"{column} has {counted(int(amount), 'distinct value')}, where about {number(expected)} were expected"
            )
        if self.figure == "mean":
            return f"the mean of {column} is {figure(amount)}, where about {figure(expected)} was expected"
        newest = self.at - timedelta(seconds=amount)
        return f"{column} has stopped advancing: its newest value is from {newest:%Y-%m-%d %H:%M} UTC"

    @property
    def is_fall(self) -> bool:
        return self.kind == "volume" and (self.amount or 0) < (self.expected or 0)

    def has_lapsed(self, now: datetime) -> bool:
        return self.kind in ("schema", "values") and now - self.at > LAPSES_AFTER


_decode = msgspec.json.Decoder(Anomaly).decode


def read_current(connection: Connection, environment_id: int) -> list[tuple[int, Anomaly]]:
    """With their nodes' ids, oldest first."""
    table = tables.anomalies
    query = select(table.c.node_id, table.c.body).filter_by(environment_id=environment_id, current=True)
    return [(node_id, _decode(body)) for node_id, body in fetch(connection, query.order_by(table.c.at))]


def read_anomalies(connection: Connection, node_ids: Iterable[int]) -> list[tuple[int, Anomaly]]:
    """Past ones too, with their nodes' ids. Each node's newest is first."""
    table = tables.anomalies
    query = select(table.c.node_id, table.c.body).order_by(table.c.at.desc())
    rows = (row for batch in batches(node_ids) for row in fetch(connection, query.where(table.c.node_id.in_(batch))))
    return [(node_id, _decode(body)) for node_id, body in rows]


def store(connection: Connection, environment_id: int, found: Iterable[tuple[int, Anomaly]], *, current: bool) -> None:
    shared = {"environment_id": environment_id, "current": current}
    rows = [
        {"node_id": node_id, "series": each.series, "at": each.at, "body": encode(each), **shared}
        for node_id, each in found
    ]
    upsert(connection, tables.anomalies, rows)


def end(connection: Connection, ended: Iterable[tuple[int, Anomaly]]) -> None:
    table = tables.anomalies
    same = (table.c.node_id == bindparam("node"), table.c.series == bindparam("name"), table.c.at == bindparam("time"))
    if rows := [{"node": node_id, "name": each.series, "time": each.at} for node_id, each in ended]:
        connection.execute(update(table).where(*same).values(current=False), rows)
