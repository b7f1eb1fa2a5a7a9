"""Which tables and columns we may read, by their size and their `meta.measure`. Each read costs the user money."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated

import msgspec
from attrs import frozen
from msgspec import Meta, Struct

from dbtol.dbt.table_listing import ListedTable
from dbtol.errors import DbtOlError
from dbtol.model import Column, Node
from dbtol.settings import Settings

KEY = "measure"
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_BYTES_A_GB = 1e9


class _Setting(Struct, frozen=True, forbid_unknown_fields=True):
    # None if the user did not say, as in `{max_gb: 50}`.
    enabled: bool | None = None
    filter: str | None = None
    max_gb: Annotated[float, Meta(gt=0)] | None = None


@frozen
class Bounds:
    # Why its rows must not be read. None if they may be.
    refusal: str | None = None
    # The user's SQL condition for the rows to read.
    filter: str | None = None
    # In lower case.
    columns_off: frozenset[str] = frozenset()


def is_turned_off(node: Node) -> bool:
    try:
        setting = _setting_of(node)
    except DbtOlError:
        return False  # `bounds_of` says what is wrong.
    return setting is not None and setting.enabled is False


def bounds_of(node: Node, table: ListedTable, settings: Settings) -> Bounds:
    """Raises if its `meta` cannot be read, since a mistyped filter must not become a full scan."""
    setting = _setting_of(node) or _Setting()
    condition = setting.filter
    limit, size = setting.max_gb or settings.query_max_gb, (table.facts.size_bytes or 0) / _BYTES_A_GB
    if setting.enabled is False:
        return Bounds(f"meta.{KEY} turns it off")
    if table.unbounded_kind and not (setting.enabled or condition):
        return Bounds(f"it is {table.unbounded_kind}, and has no `meta.{KEY}: true`")
    if size > limit and condition is None:
        return Bounds(f"its {size:,.3g} GB are over the limit of {limit:g} GB, and it has no meta.{KEY}.filter")
    off = frozenset(each.name.strip('"`[]').lower() for each in node.columns if _is_column_off(each))
    return Bounds(filter=condition, columns_off=off)


def _setting_of(node: Node) -> _Setting | None:
    if KEY in node.config:
        raise DbtOlError(f"its config has `{KEY}`, which belongs under `meta`")
    return _read(node.meta, f"meta.{KEY}") or _read(node.source.meta if node.source else {}, f"meta.{KEY}")


def _is_column_off(column: Column) -> bool:
    place = f"meta.{KEY} of the column {column.name}"
    setting = _read(column.meta, place) or _Setting()
    if setting.filter or setting.max_gb:
        raise DbtOlError(f"{place} can only be true or false", hint="Put filter and max_gb on the table.")
    return setting.enabled is False


def _read(meta: Mapping[str, object], place: str) -> _Setting | None:
    if not (fields := _fields_in(meta, place)):
        return None
    if "enabled" in fields:
        fields["enabled"] = _switch(fields["enabled"], place)
    if "filter" in fields and isinstance(condition := fields["filter"], str | None):
        # An unset variable leaves it empty.
        if not (condition := (condition or "").strip().rstrip(";").strip()):
            raise DbtOlError(f"{place}.filter is empty")
        fields["filter"] = condition
    try:
        return msgspec.convert(fields, _Setting, strict=False)
    except msgspec.ValidationError as error:
        hint = "Its keys are enabled, filter (SQL) and max_gb (a number above 0)."
        raise DbtOlError(f"{place} cannot be read: {error}", hint=hint) from error


def _fields_in(meta: Mapping[str, object], place: str) -> dict[str, object]:
    """In any case, and nested or joined, as in `measure.filter`. Other tools have keys such as `measures`."""
    fields: dict[str, object] = {}
    for key, value in meta.items():
        first, _, rest = _folded(key).partition("_")
        given = {_folded(name): each for name, each in value.items()} if isinstance(value, Mapping) else None
        if first == KEY and rest in _Setting.__struct_fields__:
            fields[rest] = value
        elif first == KEY and not rest and value is not None:
            fields |= {"enabled": value} if given is None else given
        elif _looks_like_a_bound(value if given is None else given) and get_close_matches(_folded(key), [KEY], 1, 0.85):
            raise DbtOlError(f"{place} is misspelt as `{key}`")
    return fields


def _looks_like_a_bound(value: object) -> bool:
    if isinstance(value, Mapping):
        return bool(value) and value.keys() <= set(_Setting.__struct_fields__)
    return _SWITCHES.get(str(value).strip().lower()) is False


def _folded(key: object) -> str:
    return re.sub(r"[\s.-]+", "_", str(key).strip().lower())


def _switch(value: object, place: str) -> bool:
    if (word := str(value).strip().lower()) not in _SWITCHES:
        raise DbtOlError(f"{place} is {value!r}, which is neither true nor false")
    return _SWITCHES[word]
