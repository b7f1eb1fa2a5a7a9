"""Stored values and their history, by the names that their fields now have."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar

from sqlalchemy import Connection, Select, select

from dbtol.catalog.fields import tables
from dbtol.catalog.fields.records import Value, as_text, decode_changes, decode_columns, decode_own, read_fields
from dbtol.catalog.store.database import Database, batches, fetch
from dbtol.catalog.store.documents import Record

T = TypeVar("T")
# By the field's name.
Values = Mapping[str, Value]


class FieldChange(Record, frozen=True):
    at: datetime
    field: str
    # None for the resource itself.
    column: str | None
    old: Value | None
    new: Value | None


class EnvironmentValues:
    """By node id, with the nodes that are removed. Each part is read when it is first asked for."""

    def __init__(self, database: Database, environment_id: int) -> None:
        self._database = database
        self._environment_id = environment_id

    @cached_property
    def own(self) -> Mapping[int, Values]:
        return self._read(tables.values.c.own, decode_own)

    @cached_property
    def of_columns(self) -> Mapping[int, Mapping[str, Mapping[str, Value]]]:
        """By node, field and column."""
        return self._read(tables.values.c.of_columns, decode_columns)

    def _read(self, part: Any, decode: Callable[[bytes], dict[int, T]]) -> dict[int, dict[str, T]]:
        query = select(tables.values.c.node_id, part).filter_by(environment_id=self._environment_id)
        with self._database.reading() as connection:
            return _named(connection, query, decode)


def _named(
    connection: Connection, query: Select[Any, Any], decode: Callable[[bytes], dict[int, T]]
) -> dict[int, dict[str, T]]:
    rows = fetch(connection, query)
    fields = read_fields(connection) if rows else {}
    named = ((node_id, {fields[each].name: value for each, value in decode(body).items()}) for node_id, body in rows)
    return {node_id: dict(sorted(values.items())) for node_id, values in named if values}


def column_values(connection: Connection, node_ids: Iterable[int]) -> dict[int, dict[str, dict[str, Value]]]:
    """By node, column and field. The column's name is in lower case, since YAML may spell it unlike the SQL."""
    table = tables.values
    found: dict[int, dict[str, dict[str, Value]]] = {}
    for batch in batches(node_ids):
        query = select(table.c.node_id, table.c.of_columns).where(table.c.node_id.in_(batch))
        for node_id, by_field in _named(connection, query, decode_columns).items():
            for name, by_column in by_field.items():
                for column, value in by_column.items():
                    found.setdefault(node_id, {}).setdefault(column.lower(), {})[name] = value
    return found


def field_histories(connection: Connection, node_ids: Iterable[int]) -> dict[int, list[FieldChange]]:
    """Of the nodes that have any. Newest first."""
    table = tables.changes
    query = select(table.c.node_id, table.c.at, table.c.body).order_by(table.c.version.desc())
    rows = [row for batch in batches(node_ids) for row in fetch(connection, query.where(table.c.node_id.in_(batch)))]
    fields = read_fields(connection) if rows else {}
    found: dict[int, list[FieldChange]] = {}
    for node_id, at, body in rows:
        changes = sorted(decode_changes(body), key=lambda each: (each.column or "", fields[each.field_id].name))
        found.setdefault(node_id, []).extend(
            FieldChange(at, fields[each.field_id].name, each.column, each.old, each.new) for each in changes
        )
    return found


def in_words(values: Values) -> list[str]:
    return [f"{name} = {as_text(value)}" for name, value in values.items()]
