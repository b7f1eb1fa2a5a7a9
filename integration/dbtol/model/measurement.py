"""What `dbt-ol measure` found in one table. Run folders and the catalog hold these records, so they are formats."""

from datetime import datetime

from msgspec import Struct

from dbtol.model.relation import Relation

# In the place of dbt's word for a command.
MEASURE_COMMAND = "measure"


class MeasuredColumn(Struct, frozen=True, gc=False, omit_defaults=True):
    """A figure is None if it was not asked for, or the column has no value to give it."""

    name: str
    data_type: str | None = None
    comment: str = ""
    nulls: int | None = None
    distinct: int | None = None
    sum: float | None = None
    newest: datetime | None = None


class Measurement(Struct, frozen=True, omit_defaults=True):
    relation: Relation
    at: datetime
    # Empty if the table was not found.
    columns: tuple[MeasuredColumn, ...] = ()
    # Of the whole table. Where we did not read it all, this is the warehouse's own figure, if it has one.
    rows: int | None = None
    size_bytes: int | None = None
    # The rows that the columns' figures are of. None if no row was read.
    rows_read: int | None = None
    is_filtered: bool = False
    # Of the distinct counts.
    is_approximate: bool = False
    # Why no row was read: by choice, or by a fault.
    not_read: str | None = None
    error: str | None = None

    def values_in(self, column: MeasuredColumn) -> int | None:
        """Those that are not null."""
        return None if self.rows_read is None or column.nulls is None else self.rows_read - column.nulls

    def null_share(self, column: MeasuredColumn) -> float | None:
        return column.nulls / self.rows_read if self.rows_read and column.nulls is not None else None

    def mean(self, column: MeasuredColumn) -> float | None:
        values = self.values_in(column)
        return column.sum / values if values and column.sum is not None else None
