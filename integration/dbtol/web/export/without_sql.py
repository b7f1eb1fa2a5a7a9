"""For `--no-sql`: blanks code and error messages in whatever records a template is given."""

import re
from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

import attrs
from msgspec import Struct
from msgspec.structs import replace

from dbtol.catalog.store.documents import digest
from dbtol.lineage.column_graph import column_key
from dbtol.web.page_context import Slice

# By the name of the field, in any record that has it filled. A config holds hooks, and arguments hold conditions.
_BLANKS: Mapping[str, object] = {
    "arguments": {},
    "compiled_sql": None,
    "config": {},
    # Pages tell a run that dbt gave up on by its having an error.
    "error": "dbt's message is left out.",
    "expression": "…",
    "filters": (),
    "formula": None,
    "formulas": [],
    "gaps": ("The reason is left out, since it may quote the SQL.",),
    "group_by": (),
    "has_sql": False,
    "loaded_at": None,
    "message": None,
    "raw_sql": "",
}
UNNAMED = "unnamed_"
# DuckDB and Spark name a column that has no alias by its SQL.
_EXPRESSION = re.compile(r"""(?is)^(?:[('\[{]|case\s+(?:when|\())|\w\(|'.*'""")
_COLUMNS_CHANGED = re.compile(r"(?s)(its columns changed): .*['(].*")


def _name(name: str) -> str:
    return f"{UNNAMED}{digest(column_key(name).encode())[:6]}" if _EXPRESSION.search(name) else name


def _type(data_type: str) -> str:
    """Without the values of an enum."""
    return data_type.partition("(")[0] if "'" in data_type else data_type


def _reason(reason: str) -> str:
    return _COLUMNS_CHANGED.sub(r"\1", reason)


# Texts that may have SQL in them, by the name of the field.
_EDITS: Mapping[str, Callable[[str], str]] = {
    **dict.fromkeys(("name", "column"), _name),
    **dict.fromkeys(("data_type", "old_type", "new_type"), _type),
    **dict.fromkeys(("reason", "reasons"), _reason),
}


def without_sql(value: Any) -> Any:
    if isinstance(value, Struct):
        return replace(value, **_fields(value, value.__struct_fields__))
    if type(value) in (list, tuple):
        return type(value)(map(without_sql, value))
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return value._replace(**_fields(value, value._fields))  # type: ignore[attr-defined]
    if type(value) is dict:
        return {_name(key) if isinstance(key, str) else key: without_sql(each) for key, each in value.items()}
    if isinstance(value, Slice):
        value = copy(value)
        value.items = without_sql(value.items)
    elif attrs.has(type(value)):
        return attrs.evolve(value, **_fields(value, tuple(attrs.fields_dict(type(value)))))
    return value


def _fields(record: object, names: tuple[str, ...]) -> dict[str, object]:
    changed: dict[str, object] = {}
    for name in names:
        value = getattr(record, name)
        if value and name in _BLANKS:
            changed[name] = _BLANKS[name]
        elif name in _EDITS and isinstance(value, str):
            changed[name] = _EDITS[name](value)
        elif name in _EDITS and type(value) is tuple:
            changed[name] = tuple(map(_EDITS[name], value))
        elif value and not isinstance(value, str | int | float):
            changed[name] = without_sql(value)
    return changed
