"""The one query that measures a table, and reading its answer."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any, Literal
from zoneinfo import ZoneInfo

from attrs import frozen
from msgspec.structs import replace
from sqlglot import exp
from sqlglot.errors import SqlglotError

from dbtol.model import Relation
from dbtol.model.measurement import MeasuredColumn, Measurement
from dbtol.warehouses import Warehouse

Figure = Literal["nulls", "distinct", "sum", "newest"]
# A column takes up to three expressions, and PostgreSQL allows a query 1,664.
MAX_COLUMNS = 500
# BigQuery takes a column that is named like its table for the whole row, unless the table has an alias.
_ALIAS = "dbt_ol_table"
_Type = exp.DataType.Type
_NUMBERS = (exp.DataType.INTEGER_TYPES | exp.DataType.REAL_TYPES) - {_Type.BIT, _Type.MONEY, _Type.SMALLMONEY}
_TIMES_OF_DAY = {_Type.TIME, _Type.TIMETZ}
_MOMENTS = exp.DataType.TEMPORAL_TYPES - _TIMES_OF_DAY
_COMPARABLE = exp.DataType.TEXT_TYPES | _TIMES_OF_DAY | {_Type.BOOLEAN, _Type.BPCHAR, _Type.UUID, _Type.ENUM}
_MOMENT = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:[ T](\d\d):(\d\d):(\d\d)(\.\d+)?)? ?(\S*)")
_OFFSET = re.compile(r"([+-])(\d\d):?(\d\d)?(?::\d\d)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


@frozen
class Scan:
    sql: str
    # What each cell after the first is: the position of a column, and a figure.
    cells: tuple[tuple[int, Figure], ...]
    is_filtered: bool
    is_approximate: bool

    def applied_to(self, listed: Measurement, row: Sequence[str | None]) -> Measurement:
        rows = int(float(row[0] or 0))
        found: dict[int, dict[Figure, str | None]] = {}
        for (position, figure), cell in zip(self.cells, row[1:], strict=True):
            found.setdefault(position, {})[figure] = cell
        columns = (
            _with_figures(each, found[at], rows) if at in found else each for at, each in enumerate(listed.columns)
        )
        return replace(
            listed,
            columns=tuple(columns),
            rows=listed.rows if self.is_filtered else rows,
            rows_read=rows,
            is_filtered=self.is_filtered,
            is_approximate=self.is_approximate,
        )


def scan_of(
    warehouse: Warehouse,
    relation: Relation,
    columns: Sequence[MeasuredColumn],
    *,
    condition: str | None = None,
    left_out: Collection[str] = (),
    counts_only: Collection[str] = (),
) -> Scan:
    """`condition` is the user's own SQL, and goes in as it is. The sets have names in lower case."""
    dialect, scans = warehouse.sql.dialect, warehouse.scans
    cells: list[tuple[int, Figure]] = []
    selected = [exp.Count(this=exp.Star(), big_int=True).sql(dialect)]
    for position, column in list(_readable(columns, left_out))[:MAX_COLUMNS]:
        for figure in _figures(column.data_type or "", dialect):
            if figure in ("nulls", "distinct") or column.name.lower() not in counts_only:
                cells.append((position, figure))
                selected.append(_aggregate(figure, column.name, dialect, scans.approximates, scans.epoch_microseconds))
    select_list = ",\n".join(f"  {sql} AS m{number}" for number, sql in enumerate(selected))
    # A line of its own keeps a comment at the condition's end from swallowing what dbt adds.
    where = f"\nWHERE (\n{condition}\n)" if condition else ""
    sql = f"SELECT\n{select_list}\nFROM {relation.rendered or relation.dotted} {_ALIAS}{where}"
    return Scan(sql, tuple(cells), is_filtered=bool(condition), is_approximate=scans.approximates)


def _readable(columns: Sequence[MeasuredColumn], left_out: Collection[str]) -> Iterator[tuple[int, MeasuredColumn]]:
    """BigQuery's catalog lists a struct's fields after it, as `address.city`."""
    nested = {each.name for each in columns if re.match(r"(?i)struct|array|record", each.data_type or "")}
    for position, column in enumerate(columns):
        parent, dot, _ = column.name.partition(".")
        if column.name.lower() not in left_out and not (dot and parent in nested):
            yield position, column


@lru_cache(maxsize=1024)
def _figures(data_type: str, dialect: str) -> tuple[Figure, ...]:
    """Of a type that we do not know, only the nulls can surely be counted."""
    try:
        kind = exp.DataType.build(data_type, dialect=dialect, udt=True).this
    except (SqlglotError, ValueError):
        return ("nulls",)
    if kind in _NUMBERS:
        return "nulls", "distinct", "sum"
    if kind in _MOMENTS:
        return "nulls", "distinct", "newest"
    return ("nulls", "distinct") if kind in _COMPARABLE else ("nulls",)


@lru_cache(maxsize=8192)
def _aggregate(figure: Figure, name: str, dialect: str, approximates: bool, epoch: str | None) -> str:
    column = exp.column(name, quoted=True)
    if figure == "nulls":
        return exp.Count(this=column, big_int=True).sql(dialect)
    if figure == "distinct":
        exact = exp.Count(this=exp.Distinct(expressions=[column]), big_int=True)
        return (exp.ApproxDistinct(this=column) if approximates else exact).sql(dialect)
    if figure == "sum":
        # A sum of whole numbers overflows on ids that are hashes.
        return exp.Sum(this=exp.cast(column, _Type.DOUBLE)).sql(dialect)
    newest = exp.Max(this=column)
    # As text, since a driver fails on a time that Python cannot hold, such as `infinity`.
    return epoch.format(newest.sql(dialect)) if epoch else exp.cast(newest, _Type.TEXT).sql(dialect)


def _with_figures(column: MeasuredColumn, cells: dict[Figure, str | None], rows: int) -> MeasuredColumn:
    values = int(float(cells["nulls"] or 0))
    figures: dict[str, Any] = {"nulls": rows - values}
    if "distinct" in cells:
        figures["distinct"] = min(int(float(cells["distinct"] or 0)), values)
    # The sum of one value is that row's value.
    if (total := cells.get("sum")) and values > 1:
        figures["sum"] = _number(total)
    if newest := cells.get("newest"):
        figures["newest"] = _moment(newest)
    return replace(column, **figures)


def _number(text: str) -> float | None:
    """Without the digits that only the order of adding floats decides."""
    if not math.isfinite(number := float(text)):
        return None
    return number if number.is_integer() else float(f"{number:.14g}")


def _moment(text: str) -> datetime | None:
    """From text or microseconds. A time without a zone is taken for UTC. None if it is outside the years 1 to 9999."""
    with suppress(ValueError, OverflowError, KeyError):
        if not (found := _MOMENT.fullmatch(text)):
            return _EPOCH + timedelta(microseconds=int(text))
        year, month, day, hour, minute, second = (int(each or 0) for each in found.groups()[:6])
        whole = datetime(year, month, day, hour, minute, second, int((found[7] or ".")[1:7].ljust(6, "0")))
        return whole.replace(tzinfo=_zone(found[8])).astimezone(timezone.utc)
    return None


def _zone(text: str) -> tzinfo:
    if offset := _OFFSET.fullmatch(text):
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    return timezone.utc if text in ("", "Z", "UTC") else ZoneInfo(text)
