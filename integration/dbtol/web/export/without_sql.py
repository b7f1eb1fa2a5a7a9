"""For `--no-sql`: of the texts that a template is given, only those listed here are published."""

import re
from collections.abc import Callable, Collection, Mapping
from copy import copy
from datetime import date, timedelta
from enum import Enum
from typing import Any

import attrs
from msgspec import Struct
from msgspec.structs import asdict, replace

from dbtol.catalog.store.documents import digest
from dbtol.lineage.graph.column_graph import column_key
from dbtol.web.page_context import Slice

# By record, the fields whose text is published. Numbers, times and enums need no entry.
_RECORDS = {
    "Branch": "unique_ids",
    "ColumnChange": "column change old_type new_type",
    "ColumnFacts": "table table_name name data_type description tags constraints meta",
    "ColumnHistoryEntry": "readers",
    "ColumnRef": "table column",
    "ColumnTest": "unique_id name",
    "Environment": "project name type dbt_project target adapter namespace",
    "Exposure": "type label maturity url",
    "FieldChange": "field column old new",
    "FieldUse": "name type key values",
    "Finding": "reason_id unique_id name reason column",
    "FreshnessResult": "unique_id status",
    "Home": "project environment",
    "ImpactSummary": "without_ref",
    "LastResult": "invocation_id row_limit",
    "Neighbour": "table table_name column how",
    "Overview": "health",
    "Owner": "name email",
    "PastResult": "invocation_id",
    "ReasonCount": "reason_id group words counts",
    "Reference": "project environment referrer model owner",
    "Resource": "description meta version latest_version language macros column_fields still_learning",
    "ResourceEntry": "unique_id name health reasons reason_ids package path description materialized relation access "
    "group tags owners addresses change fields",
    "ResourceTable": "title columns",
    "ResultRow": "unique_id name own_invocation earlier_try",
    "RootCause": "reason_id",
    "RunDetail": "critical_path part_of",
    "RunSummary": "invocation_id status command job selection dbt_version commit signal exclusion other_filters task "
    "parent_run_id retry_of row_limit",
    "SemanticDefinition": "type measures label details",
    "SemanticElement": "role name type description label details",
    "SourceCollection": "name package health reasons",
    "SourceFacts": "collection collection_description loader freshness_rule",
    "TableFigures": "not_read",
    "Test": "generic_name subject column severity",
    "TestEntry": "unique_id name type tested column severity health",
    "TestPage": "counts",
    "Timeline": "ticks",
    "UnfinishedRun": "waiting",
}
_PUBLISHED = {record: frozenset(fields.split()) for record, fields in _RECORDS.items()}
# The same for a template's own variables.
_VARIABLES = frozenset(
    "anchors causes counts drawing files filters health jobs lens lenses neighbours show slice sort status tab "
    "table tables tabs tiles".split()
)
# What a page shows in place of a field that is not published, where nothing at all would mislead.
_STAND_INS: Mapping[str, object] = {
    # Pages tell a run that dbt gave up on by its having an error.
    "error": "dbt's message is left out.",
    "expression": "…",
    # Its table and its command are named after the test's arguments.
    "failing_rows": None,
    "gaps": ("The reason is left out, since it may quote the SQL.",),
    "has_sql": False,
}
UNNAMED = "unnamed_"
# DuckDB and Spark name a column that has no alias by its SQL.
_EXPRESSION = re.compile(r"""(?is)^(?:[('\[{]|case\s+(?:when|\())|\w\(|'.*'""")
_MAY_NAME_EXPRESSION = re.compile(r"(?i)['(\[{]|case\s+when")
_COLUMNS_CHANGED = re.compile(r"(?s)(its columns changed): .*")
# The keys of `meta` that may hold the SQL filter of `dbt-ol measure`, and the custom fields that are made from them.
_MEASURE_FILTER = re.compile(r"(?i)(?:dbt:)?\s*measure(?:[\s._-]+filter)?\s*")
_UNUSUAL_VALUES = re.compile(
    " is null in | distinct values?, where |the mean of | has stopped advancing|also unusual: "
)


def _name(name: str) -> str:
    return f"{UNNAMED}{digest(column_key(name).encode())[:6]}" if _EXPRESSION.search(name) else name


def _type(data_type: str) -> str:
    """Without the values of an enum."""
    return data_type.partition("(")[0] if "'" in data_type else data_type


def _reason(reason: str) -> str:
    if not _MAY_NAME_EXPRESSION.search(reason):
        return reason
    return "it has unusual values" if _UNUSUAL_VALUES.search(reason) else _COLUMNS_CHANGED.sub(r"\1", reason)


# Published texts that may have SQL in them, by the name of the field.
_EDITS: Mapping[str, Callable[[str], str]] = {
    **dict.fromkeys(("name", "column"), _name),
    **dict.fromkeys(("data_type", "old_type", "new_type"), _type),
    **dict.fromkeys(("reason", "reasons"), _reason),
}


def variables_without_sql(variables: Mapping[str, Any]) -> dict[str, Any]:
    return _fields(variables, _VARIABLES)


def without_sql(value: Any, *, is_listed: bool = False) -> Any:
    """A copy. A record within it goes by its own entry, whether or not the field that holds it `is_listed`."""
    if value is None or isinstance(value, int | float | date | timedelta | Enum):
        return value
    if isinstance(value, Struct):
        return replace(value, **_fields(asdict(value), _PUBLISHED.get(type(value).__name__, ())))
    if attrs.has(type(value)):
        fields = attrs.asdict(value, recurse=False)
        return attrs.evolve(value, **_fields(fields, _PUBLISHED.get(type(value).__name__, ())))
    if type(value) in (list, tuple):
        kept = (each for each in value if is_listed or not isinstance(each, str) or isinstance(each, Enum))
        return type(value)(without_sql(each, is_listed=is_listed) for each in kept)
    if isinstance(value, Slice):
        value = copy(value)
        value.items = without_sql(value.items, is_listed=is_listed)
        return value
    if not is_listed:
        return {} if isinstance(value, Mapping) else ""
    if type(value) is dict:
        named = {_name(key) if isinstance(key, str) else key: each for key, each in value.items()}
        return {key: without_sql(each, is_listed=True) for key, each in named.items()}
    return value


def _fields(values: Mapping[str, Any], listed: Collection[str]) -> dict[str, Any]:
    shown = {}
    if _MEASURE_FILTER.fullmatch(str(values.get("field"))):  # Of a FieldChange.
        values = {**values, "old": values["old"] and "…", "new": values["new"] and "…"}
    for name, value in values.items():
        if name in ("meta", "fields") and isinstance(value, Mapping):
            kept = {key: each for key, each in value.items() if not _MEASURE_FILTER.fullmatch(str(key))}
            shown[name] = without_sql(kept, is_listed=name in listed)
        elif value and name in _STAND_INS:
            shown[name] = _STAND_INS[name]
        elif name in listed and name in _EDITS and value:
            shown[name] = _EDITS[name](value) if isinstance(value, str) else tuple(map(_EDITS[name], value))
        else:
            shown[name] = without_sql(value, is_listed=name in listed)
    return shown
