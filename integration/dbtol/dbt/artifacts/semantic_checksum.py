"""A checksum of the settings of a semantic model, metric or saved query, since dbt makes none."""

import hashlib
from typing import Any

import msgspec

_SETTINGS = "defaults primary_entity type type_params filter time_granularity query_params".split()
_ELEMENTS = ("entities", "dimensions", "measures")
# A SemanticElement holds these, and is compared by itself.
_OF_ELEMENT = frozenset({"name", "expr", "type", "agg"})
# dbt derives `input_measures` from the rest.
_WITHOUT_EFFECT = frozenset({"config", "create_metric", "description", "input_measures", "label", "meta", "metadata"})


def semantic_checksum(entry: msgspec.Raw) -> str:
    """It covers windows, grains, percentiles and whatever else a later dbt adds among them."""
    raw = msgspec.json.decode(entry)
    settings = {key: raw.get(key) for key in _SETTINGS}
    for role in _ELEMENTS:
        for element in raw.get(role) or ():
            if isinstance(element, dict):
                settings[f"{role}.{element.get('name')}"] = {key: element[key] for key in element.keys() - _OF_ELEMENT}
    return hashlib.sha256(msgspec.json.encode(_given(settings), order="sorted")).hexdigest()


def _given(value: Any) -> Any:
    """Without empty settings, of which each version of dbt writes more."""
    if isinstance(value, list):
        return list(map(_given, value))
    if not isinstance(value, dict):
        return value
    parts = {key: _given(each) for key, each in value.items() if key not in _WITHOUT_EFFECT}
    return {key: each for key, each in parts.items() if each is not False and each not in (None, [], {})}
