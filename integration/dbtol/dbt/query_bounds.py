"""Which tables and columns we may read, by their size and their `meta.measure`. Each read costs the user money."""

from collections.abc import Mapping
from typing import Annotated

import msgspec
from attrs import frozen
from msgspec import Meta, Struct

from dbtol.dbt.table_listing import ListedTable
from dbtol.errors import DbtOlError
from dbtol.model import Node
from dbtol.settings import Settings

KEY = "measure"
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_BYTES_A_GB = 1e9


class _Setting(Struct, frozen=True, forbid_unknown_fields=True):
    enabled: bool = True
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
    return setting is not None and not setting.enabled


def bounds_of(node: Node, table: ListedTable, settings: Settings) -> Bounds:
    """Raises if its `meta` cannot be read, since a mistyped filter must not become a full scan."""
    given = _setting_of(node)
    setting = given or _Setting()
    condition = (setting.filter or "").strip() or None
    limit, size = setting.max_gb or settings.query_max_gb, (table.facts.size_bytes or 0) / _BYTES_A_GB
    if not setting.enabled:
        return Bounds(f"meta.{KEY} turns it off")
    if table.unbounded_kind and given is None:
        return Bounds(f"it is {table.unbounded_kind}, and has no `meta.{KEY}: true`")
    if size > limit and condition is None:
        return Bounds(f"its {size:,.3g} GB are over the limit of {limit:g} GB, and it has no meta.{KEY}.filter")
    columns = ((each.name, _read(each.meta.get(KEY), f"meta.{KEY} of the column {each.name}")) for each in node.columns)
    off = frozenset(name.strip('"`[]').lower() for name, setting in columns if setting and not setting.enabled)
    return Bounds(filter=condition, columns_off=off)


def _setting_of(node: Node) -> _Setting | None:
    return _read(node.meta.get(KEY, node.source.meta.get(KEY) if node.source else None), f"meta.{KEY}")


def _read(given: object, place: str) -> _Setting | None:
    if given is None:
        return None
    if not isinstance(given, Mapping):
        return _Setting(enabled=_switch(given, place))
    fields = {"_".join(str(key).lower().replace("-", " ").split()): value for key, value in given.items()}
    fields["enabled"] = _switch(fields.get("enabled", True), f"{place}.enabled")
    try:
        return msgspec.convert(fields, _Setting, strict=False)
    except msgspec.ValidationError as error:
        hint = "Its keys are enabled, filter (SQL) and max_gb (a number above 0)."
        raise DbtOlError(f"{place} cannot be read: {error}", hint=hint) from error


def _switch(value: object, place: str) -> bool:
    if (word := str(value).strip().lower()) not in _SWITCHES:
        raise DbtOlError(f"{place} is {value!r}, which is neither true nor false")
    return _SWITCHES[word]
