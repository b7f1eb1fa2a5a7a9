"""One entry of the manifest, as a Node."""

import re
from collections.abc import Mapping
from functools import lru_cache
from sys import intern
from typing import Any

from msgspec.structs import replace

from dbtol.dbt.artifacts.manifest_schema import Config, Labels, RawColumn, RawDetail, RawNode, RawOwner
from dbtol.dbt.artifacts.unit_test_fixtures import fixture_columns
from dbtol.model import Column, Exposure, FreshnessRule, Kind, Node, Owner, Relation, Snapshot, Source, Test
from dbtol.model.project import EMPTY, TABLE_KINDS, TEST_KINDS

_NO_CONFIG = Config()
_UNSET: tuple[object, ...] = (None, [], {})
_COMPILED_KINDS = (Kind.MODEL, Kind.SNAPSHOT, Kind.TEST, Kind.FUNCTION)
_SNAPSHOT_COLUMNS = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")
_QUOTED = re.compile(r"""['"]([^'"]+)['"]""")


def to_node(unique_id: str, raw: RawNode) -> Node:
    kind = Kind.of(unique_id)
    config = raw.config or _NO_CONFIG
    depends_on = tuple(dict.fromkeys(map(intern, (raw.depends_on and raw.depends_on.nodes) or ())))
    sql = raw.compiled_code or raw.compiled_sql
    is_incremental = config.materialized == "incremental"
    return Node(
        unique_id=intern(unique_id),
        kind=kind,
        name=intern(raw.name),
        package=intern(raw.package_name),
        relation=relation_of(kind, raw),
        materialized=intern(materialized) if (materialized := config.materialized or _implied(kind)) else None,
        language=intern(raw.language or "sql"),
        path=intern(raw.original_file_path.replace("\\", "/")),
        compiled_path=_compiled_path(raw) if kind in _COMPILED_KINDS else "",
        compiled_sql=sql.strip() if sql else None,
        description=raw.description or "",
        tags=_tags(raw, config),
        meta=_meta(raw, config),
        columns=_columns(raw) if raw.columns else (),
        has_contract=bool(config.contract and config.contract.enforced),
        seed_delimiter=config.delimiter or "," if kind is Kind.SEED else ",",
        depends_on=depends_on,
        access=raw.access or config.access,
        group=raw.group or config.group,
        version=None if raw.version is None else str(raw.version),
        latest_version=None if raw.latest_version is None else str(raw.latest_version),
        incremental=_incremental(config) if is_incremental else None,
        full_refresh=None if config.full_refresh is None or is_incremental else bool(config.full_refresh),
        test=_test(raw, config, depends_on) if kind in TEST_KINDS else None,
        snapshot=_snapshot(config) if kind is Kind.SNAPSHOT else None,
        source=_source(raw, config) if kind is Kind.SOURCE else None,
        exposure=Exposure(raw.type, to_owner(raw.owner), raw.label, raw.maturity, raw.url)
        if kind is Kind.EXPOSURE
        else None,
    )


def with_detail(node: Node, detail: RawDetail) -> Node:
    return replace(
        node,
        raw_sql=detail.code,
        fqn=tuple(map(intern, detail.fqn or ())),
        yaml_path=detail.patch_path.split("://")[-1].replace("\\", "/") if detail.patch_path else None,
        config={intern(key): value for key, value in (detail.config or {}).items() if value not in _UNSET},
        unrendered_config=_unrendered_config(detail),
        checksum=_checksum(detail.checksum) if node.kind is Kind.SEED else None,
        macros=tuple(map(intern, (detail.depends_on and detail.depends_on.macros) or ())),
        refs=tuple(str(ref["name"] if isinstance(ref, dict) else ref[-1]) for ref in detail.refs or ()),
        fixture_columns=fixture_columns(detail.given, detail.expect) or EMPTY,
        # Before dbt 1.9 only this name made one, and it still does.
        is_time_spine=node.kind is Kind.MODEL and (bool(detail.time_spine) or node.name == "metricflow_time_spine"),
        spine_columns=_spine_columns(detail.time_spine) if isinstance(detail.time_spine, dict) else (),
    )


def _spine_columns(spine: Mapping[str, Any]) -> tuple[str, ...]:
    custom = (each.get("column_name") or each.get("name") for each in spine.get("custom_granularities") or ())
    return tuple(filter(None, (spine.get("standard_granularity_column"), *custom)))


def _unrendered_config(detail: RawDetail) -> Mapping[str, Any]:
    """With a source's database and schema."""
    config = detail.unrendered_config or EMPTY
    if detail.unrendered_database or detail.unrendered_schema:
        return {**config, "database": detail.unrendered_database, "schema": detail.unrendered_schema}
    return config


def _checksum(raw: Any) -> str | None:
    return raw.get("checksum") if isinstance(raw, dict) and raw.get("name") == "sha256" else None


def to_owner(raw: RawOwner | None) -> Owner:
    return Owner(raw.name, ", ".join(_listed(raw.email)) or None) if raw else Owner()


def relation_of(kind: Kind, raw: RawNode) -> Relation | None:
    if (kind not in TABLE_KINDS and kind is not Kind.TEST) or (raw.config and raw.config.materialized == "ephemeral"):
        return None
    identifier = (raw.identifier if kind is Kind.SOURCE else raw.alias) or raw.name
    # Users quote a source's parts by hand where the warehouse needs it.
    database, schema = (raw.database or "").strip('"`'), (raw.schema or "").strip('"`')
    return Relation(intern(database), intern(schema), intern(identifier.strip('"`')), raw.relation_name or "")


def _implied(kind: Kind) -> str | None:
    return kind.value if kind in (Kind.SEED, Kind.SNAPSHOT) else None


def _compiled_path(raw: RawNode) -> str:
    original, path = raw.original_file_path.replace("\\", "/"), raw.path.replace("\\", "/")
    own_file = original.rpartition("/")[2] == path.rpartition("/")[2]
    return f"compiled/{raw.package_name}/{original}" + ("" if own_file else f"/{path}")


def _listed(value: Any) -> tuple[str, ...]:
    if isinstance(value, list):
        return tuple(map(str, value))
    return (str(value),) if value else ()


def _tags(own: Labels, config: Labels | None) -> tuple[str, ...]:
    if not own.tags and not (config and config.tags):
        return ()
    return tuple(dict.fromkeys(map(intern, _listed(own.tags) + _listed(config and config.tags))))


def _meta(own: Labels, config: Labels | None) -> Mapping[str, Any]:
    return {**config.meta, **(own.meta or {})} if config and config.meta else own.meta or EMPTY


def _columns(raw: RawNode) -> tuple[Column, ...]:
    return tuple([_column(name, column, raw) for name, column in (raw.columns or {}).items()])


def _column(key: str, raw: RawColumn, node: RawNode) -> Column:
    column = _plain_column(raw.name or key, raw.data_type, raw.description, raw.quote)
    if raw.constraints or node.constraints:
        of_table = [each for each in node.constraints or () if column.name in (each.columns or ())]
        constraints = dict.fromkeys(each.type for each in (raw.constraints or []) + of_table)
        column = replace(column, constraints=tuple(constraints))
    if not (raw.tags or raw.meta or (raw.config and (raw.config.tags or raw.config.meta))):
        return column
    if raw.config is not None:
        # dbt Core v2 copies a table's labels to its columns. A column's own are in its config too.
        raw.tags = [tag for tag in _listed(raw.tags) if tag not in (node.tags or ())]
        raw.meta = None if raw.meta == node.meta else raw.meta
    return replace(column, tags=_tags(raw, raw.config), meta=_meta(raw, raw.config))


@lru_cache(maxsize=4096)
def _plain_column(typed: str, data_type: str | None, description: str | None, quote: bool | None) -> Column:
    """Tables hand their columns on, descriptions and all, so one record serves many."""
    name = typed.strip('"`')
    return Column(
        intern(name),
        intern(data_type) if data_type else None,
        intern(description or ""),
        quoted=bool(quote) or name != typed,
    )


def _incremental(config: Config) -> Mapping[str, Any]:
    settings = {
        "strategy": config.incremental_strategy,
        "unique_key": list(_listed(config.unique_key)) or None,
        "incremental_predicates": list(_listed(config.incremental_predicates or config.predicates)) or None,
        "on_schema_change": config.on_schema_change,
        "full_refresh": config.full_refresh,
        "merge_with_schema_evolution": str(config.merge_with_schema_evolution).lower() == "true" or None,
    }
    if config.incremental_strategy == "microbatch":
        settings |= {key: getattr(config, key) for key in ("event_time", "batch_size", "begin", "lookback")}
    if isinstance(partition := config.partition_by, dict):
        settings["partition_by"] = {k: partition[k] for k in ("field", "data_type", "granularity") if partition.get(k)}
    elif partition:
        settings["partition_by"] = {"columns": list(_listed(partition))}
    return {key: value for key, value in settings.items() if value is not None}


def _test(raw: RawNode, config: Config, parents: tuple[str, ...]) -> Test:
    given = (raw.test_metadata and raw.test_metadata.kwargs) or {}
    column = raw.column_name or given.get("column_name")
    stores_as = config.store_failures_as
    return Test(
        generic_name=intern(raw.test_metadata.name) if raw.test_metadata else None,
        package=_test_package(raw),
        subject=intern(raw.attached_node) if raw.attached_node else _subject(parents, str(given.get("model", ""))),
        column=intern(column.strip('"`')) if isinstance(column, str) else None,
        severity=intern((config.severity or "error").lower()),
        stores_failures=stores_as != "ephemeral" if stores_as else config.store_failures,
        arguments={key: value for key, value in given.items() if key not in ("model", "column_name")},
    )


def _test_package(raw: RawNode) -> str | None:
    """YAML need not name a test's package, but the macros do. Several mean that one test wraps another of its name."""
    if raw.test_metadata is None:
        return None
    macros, ending = (raw.depends_on and raw.depends_on.macros) or (), f".test_{raw.test_metadata.name}"
    packages = [each.split(".")[1] for each in macros if each.endswith(ending)]
    packages.sort(key=lambda package: (package != raw.package_name, package == "dbt"))
    found = raw.test_metadata.namespace or next(iter(packages), None)
    return intern(found) if found and found != "dbt" else None


def _subject(parents: tuple[str, ...], model_argument: str) -> str | None:
    """dbt sets no `attached_node` for a test on a source, nor for any before 1.5. `model` names it in Jinja."""
    if len(parents) == 1:
        return parents[0]
    name = ".".join(_QUOTED.findall(model_argument))
    return next((parent for parent in parents if name and parent.split(".", 2)[-1] == name), None)


def _snapshot(config: Config) -> Snapshot:
    renamed = config.snapshot_meta_column_names or {}
    columns = _SNAPSHOT_COLUMNS + (("dbt_is_deleted",) if config.hard_deletes == "new_record" else ())
    return Snapshot(
        strategy=config.strategy,
        unique_key=_listed(config.unique_key),
        updated_at=config.updated_at,
        check_columns=() if config.check_cols == "all" else _listed(config.check_cols),
        meta_columns={name: renamed.get(name) or name for name in columns},
    )


def _source(raw: RawNode, config: Config) -> Source:
    freshness = raw.freshness or config.freshness or {}

    def rule(key: str) -> FreshnessRule | None:
        given = freshness.get(key) or {}
        return FreshnessRule(given["count"], given["period"]) if given.get("count") is not None else None

    return Source(
        name=raw.source_name or "",
        description=raw.source_description or "",
        loader=raw.loader or "",
        meta=raw.source_meta or EMPTY,
        loaded_at=raw.loaded_at_field or config.loaded_at_field or raw.loaded_at_query,
        warn_after=rule("warn_after"),
        error_after=rule("error_after"),
        freshness_filter=freshness.get("filter"),
    )
