"""The parts of manifest.json that we read, from schema 2 (dbt 0.20) on. msgspec skips the rest unread.

dbt Core v2 leaves out keys that have no value, and old versions lack many, so nearly all are optional.
"""

from typing import Any

from msgspec import Raw, Struct

from dbtol.dbt.artifacts.files import Metadata


class ManifestPart(Struct, gc=False):
    pass


class Labels(ManifestPart):
    tags: list[str] | str | None = None
    meta: dict[str, Any] | None = None


class Constraint(ManifestPart):
    type: str = "custom"
    columns: list[str] | None = None
    expression: Any = None


class RawColumn(Labels):
    name: str | None = None
    description: str | None = None
    data_type: str | None = None
    constraints: list[Constraint] | None = None
    quote: bool | None = None
    config: Labels | None = None


class Contract(ManifestPart):
    enforced: bool | None = None


class Config(Labels):
    enabled: Any = None
    materialized: str | None = None
    access: str | None = None
    group: str | None = None
    contract: Contract | None = None
    # dbt checks these only on the kinds of node that use them. Elsewhere they are the user's own keys.
    severity: Any = None
    store_failures: Any = None
    store_failures_as: Any = None
    delimiter: Any = None
    unique_key: Any = None
    strategy: Any = None
    updated_at: Any = None
    check_cols: Any = None
    hard_deletes: Any = None
    snapshot_meta_column_names: Any = None
    incremental_strategy: Any = None
    incremental_predicates: Any = None
    predicates: Any = None
    on_schema_change: Any = None
    event_time: Any = None
    batch_size: Any = None
    begin: Any = None
    lookback: Any = None
    partition_by: Any = None
    full_refresh: Any = None
    merge_with_schema_evolution: Any = None
    freshness: Any = None
    loaded_at_field: Any = None


class DependsOn(ManifestPart):
    nodes: list[str] | None = None
    macros: list[str] | None = None


class TestMetadata(ManifestPart):
    name: str
    namespace: str | None = None
    kwargs: dict[str, Any] | None = None


class RawOwner(ManifestPart):
    name: str | None = None
    email: str | list[str] | None = None


class RawNode(Labels):
    name: str = ""
    package_name: str = ""
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    identifier: str | None = None
    relation_name: str | None = None
    path: str = ""
    original_file_path: str = ""
    patch_path: str | None = None
    language: str | None = None
    description: str | None = None
    config: Config | None = None
    columns: dict[str, RawColumn] | None = None
    constraints: list[Constraint] | None = None
    depends_on: DependsOn | None = None
    checksum: Any = None
    compiled_code: str | None = None
    compiled_sql: str | None = None
    access: str | None = None
    group: str | None = None
    version: str | int | float | None = None
    latest_version: str | int | float | None = None
    test_metadata: TestMetadata | None = None
    attached_node: str | None = None
    column_name: str | None = None
    source_name: str | None = None
    source_description: str | None = None
    source_meta: dict[str, Any] | None = None
    loader: str | None = None
    loaded_at_field: str | None = None
    loaded_at_query: str | None = None
    freshness: Any = None
    type: str | None = None
    owner: RawOwner | None = None
    label: str | None = None
    maturity: str | None = None
    url: str | None = None
    # An exposure's metric() calls. A semantic model has another shape here.
    metrics: Any = None


class RawDetail(ManifestPart):
    raw_code: str | None = None
    raw_sql: str | None = None
    macro_sql: str | None = None
    fqn: list[str] | None = None
    patch_path: str | None = None
    config: dict[str, Any] | None = None
    unrendered_config: dict[str, Any] | None = None
    depends_on: DependsOn | None = None
    refs: list[dict[str, Any] | list[Any]] | None = None
    checksum: Any = None
    unrendered_database: str | None = None
    unrendered_schema: str | None = None
    given: Any = None
    expect: Any = None
    overrides: Any = None
    versions: Any = None
    time_spine: Any = None
    # Of a function.
    arguments: Any = None
    returns: Any = None

    @property
    def code(self) -> str:
        return self.raw_code or self.raw_sql or self.macro_sql or ""


Section = dict[str, Raw] | None


class Manifest(ManifestPart):
    metadata: Metadata
    nodes: dict[str, Raw]
    sources: Section = None
    exposures: Section = None
    unit_tests: Section = None
    functions: Section = None
    metrics: Section = None
    semantic_models: Section = None
    saved_queries: Section = None
    macros: Section = None
    groups: Section = None
    disabled: dict[str, list[Raw]] | list[Raw] | None = None

    def resources(self) -> dict[str, Raw]:
        sections = (
            self.nodes,
            self.sources,
            self.exposures,
            self.unit_tests,
            self.functions,
            self.metrics,
            self.semantic_models,
            self.saved_queries,
        )
        return {unique_id: raw for section in sections for unique_id, raw in (section or {}).items()}
