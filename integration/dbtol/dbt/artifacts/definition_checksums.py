"""Checksums of the definitions for which dbt makes none."""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec

from dbtol.dbt.artifacts.manifest_schema import RawDetail, RawNode

_SETTINGS = "defaults primary_entity type type_params filter time_granularity query_params".split()
_ELEMENTS = ("entities", "dimensions", "measures")
# A SemanticElement holds these, and is compared by itself.
_OF_ELEMENT = frozenset({"name", "expr", "type", "agg"})
# dbt derives `input_measures` from the rest.
_WITHOUT_EFFECT = frozenset({"config", "create_metric", "description", "input_measures", "label", "meta", "metadata"})


def unit_test_checksum(detail: RawDetail) -> str | None:
    """dbt Core v2 makes none. None here too if a fixture is in a file, since v2 leaves its rows out of the manifest."""
    fixtures = [*(detail.given if isinstance(detail.given, list) else ()), detail.expect]
    if any(isinstance(each, Mapping) and each.get("fixture") and each.get("rows") is None for each in fixtures):
        return None
    # v1 writes the settings that are not given as empty, and v2 leaves them out.
    parts = (each for each in (*fixtures, detail.overrides or {}, detail.versions or {}) if isinstance(each, Mapping))
    return _checksum([{key: value for key, value in part.items() if value} for part in parts])


def constraints_checksum(model: RawNode) -> str | None:
    """Without a foreign key's `to`, which dbt renders for the target. That table is among the model's parents."""
    constraints = {name: column.constraints for name, column in (model.columns or {}).items() if column.constraints}
    return _checksum([constraints, model.constraints or []]) if constraints or model.constraints else None


def signature_checksum(function: RawDetail) -> str:
    """Of a function's arguments and result, without their descriptions."""
    arguments = function.arguments if isinstance(function.arguments, list) else []
    parts = (each for each in (*arguments, function.returns) if isinstance(each, Mapping))
    return _checksum([[str(part.get(key)) for key in ("name", "data_type", "default_value")] for part in parts])


def semantic_checksum(entry: msgspec.Raw) -> str:
    """Of a semantic model, metric or saved query: its windows, grains, percentiles and whatever dbt adds."""
    raw = msgspec.json.decode(entry)
    settings = {key: raw.get(key) for key in _SETTINGS}
    for role in _ELEMENTS:
        for element in raw.get(role) or ():
            if isinstance(element, dict):
                settings[f"{role}.{element.get('name')}"] = {key: element[key] for key in element.keys() - _OF_ELEMENT}
    return _checksum(_given(settings))


def _given(value: Any) -> Any:
    """Without empty settings, of which each version of dbt writes more."""
    if isinstance(value, list):
        return list(map(_given, value))
    if not isinstance(value, dict):
        return value
    parts = {key: _given(each) for key, each in value.items() if key not in _WITHOUT_EFFECT}
    return {key: each for key, each in parts.items() if each is not False and each not in (None, [], {})}


def _checksum(definition: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(definition, order="sorted")).hexdigest()
