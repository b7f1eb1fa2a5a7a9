"""What users call a change to a node. Another version of dbt or dbt-ol may store the same node differently."""

from collections.abc import Iterable, Mapping
from typing import Any

from dbtol.model import Column, Kind, Node

# Each is compared under its own word.
_NOT_CONFIG = frozenset({"access", "group", "materialized", "meta", "tags"})
# dbt Core v2 leaves a generic test's config out of its code and its unrendered config.
_TEST_CONFIG = ("where", "limit", "warn_if", "error_if")
# dbt Core v2 keeps these as text.
_YAML_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}


def what_changed(old: Node, new: Node) -> list[str]:
    before, after = _fingerprint(old), _fingerprint(new)
    if old.semantic is None or old.semantic.label is None:
        after["definition"] = before["definition"]  # Earlier releases stored none, or only a part.
    if old.checksum is None:
        after["rows"] = before["rows"]  # Earlier releases stored none.
    return [word for word in before if before[word] != after[word]]


def in_usual_order(words: Iterable[str]) -> list[str]:
    given = set(words)
    return [word for word in _WORDS if word in given]


def _fingerprint(node: Node) -> dict[str, object]:
    is_generic_test = bool(node.test and node.test.generic_name)
    is_hook = node.kind is Kind.OPERATION
    meta = _as_v1_reads({**node.source.meta, **node.meta} if node.source else node.meta)
    return {
        "SQL": None if is_generic_test else node.raw_sql.strip().splitlines(),
        "rows": node.checksum if node.kind is Kind.SEED else None,
        "dependencies": sorted(node.depends_on),
        "description": [node.description.strip(), node.source and node.source.description.strip()],
        "columns": [[_column(each, node.tags, meta) for each in node.columns], node.seed_header],
        "tags": None if is_hook else sorted(node.tags),
        "meta": meta,
        "materialization": None if is_hook else node.materialized,
        "relation": node.relation.dotted.lower() if node.relation and not node.test else None,
        "access": [node.access, node.group],
        "config": _config(node),
        "definition": node.semantic,
    }


def _column(column: Column, table_tags: tuple[str, ...], table_meta: Mapping[str, Any]) -> list[object]:
    # dbt Core v2 copies a table's tags and meta to its columns.
    tags = set(column.tags) - set(table_tags)
    meta = {key: value for key, value in _as_v1_reads(column.meta).items() if table_meta.get(key) != value}
    return [column.name, column.data_type, column.description.strip(), column.constraints, tags, meta]


def _as_v1_reads(meta: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _YAML_BOOLEANS.get(str(value).lower(), value) for key, value in meta.items()}


def _config(node: Node) -> object:
    if node.test:
        return [node.test.severity, node.test.stores_failures, *map(node.config.get, _TEST_CONFIG)]
    if source := node.source:
        return [source.loader, source.loaded_at, source.warn_after, source.error_after]
    if node.exposure:
        return node.exposure
    # As written, since each version of dbt fills in other defaults. v2 writes some lists as text.
    return {key: str(value) for key, value in node.unrendered_config.items() if key not in _NOT_CONFIG}


_WORDS = tuple(_fingerprint(Node("", Kind.MODEL, "", "")))
