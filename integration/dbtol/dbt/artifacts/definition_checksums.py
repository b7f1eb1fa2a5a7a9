"""Checksums of the definitions for which dbt makes none."""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec

from dbtol.dbt.artifacts.manifest_schema import RawDetail, RawNode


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


def _checksum(definition: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(definition, order="sorted")).hexdigest()
