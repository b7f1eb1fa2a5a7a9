"""manifest.json, as a Project."""

from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec import Raw
from msgspec.structs import replace

from dbtol.dbt.artifacts.code_checksums import CodeChecksums
from dbtol.dbt.artifacts.definition_checksums import (
    constraints_checksum,
    semantic_checksum,
    signature_checksum,
    unit_test_checksum,
)
from dbtol.dbt.artifacts.files import decode, read
from dbtol.dbt.artifacts.latest_version_pointers import with_configured_pointers
from dbtol.dbt.artifacts.manifest_nodes import relation_of, to_node, to_owner, with_detail
from dbtol.dbt.artifacts.manifest_parts import read_parts
from dbtol.dbt.artifacts.manifest_schema import Manifest, RawDetail, RawNode
from dbtol.dbt.artifacts.secrets_in_manifest import NamedSecrets
from dbtol.dbt.artifacts.semantic_definitions import RawSemanticNode, to_semantic_definition
from dbtol.model import Group, Kind, Node, Project, Relation
from dbtol.model.project import BUILT_KINDS, SEMANTIC_KINDS


def read_manifest(path: Path, *, detail: bool = False, project_dir: Path | None = None) -> Project:
    """`detail` adds raw SQL, configs, macros and disabled nodes. `project_dir` tells of secrets in YAML files."""
    nodes: dict[str, Node] = {}
    turned_off: list[str] = []
    versioned: dict[str, bytes] = {}
    secrets = NamedSecrets(project_dir)
    code = CodeChecksums(path)
    for manifest in read_parts(path):
        for unique_id, raw in manifest.resources().items():
            entry = decode(raw, RawNode, path)
            node = nodes[unique_id] = _node(unique_id, raw, entry, manifest, path, detail=detail)
            secrets.note(unique_id, entry, with_vars := _if_it_reads_vars(raw, path))
            code.note(node, entry, with_vars)
            # dbt leaves the tests of a disabled or deleted model among the nodes.
            if node.test and entry.config and entry.config.enabled is False:
                turned_off.append(unique_id)
            if node.version is not None:
                versioned[unique_id] = bytes(raw)
    for unique_id, raw in (manifest.macros or {}).items():
        secrets.note(unique_id, entry := decode(raw, RawNode, path), _if_it_reads_vars(raw, path))
        # dbt Core v2 also lists each snapshot block among the macros.
        if detail and unique_id.startswith("macro."):
            nodes[unique_id] = _node(unique_id, raw, entry, manifest, path, detail=True)
    nodes = secrets.added_to(nodes)
    off = {each: nodes.pop(each) for each in sorted(turned_off)}
    groups = [decode(raw, RawNode, path) for raw in (manifest.groups or {}).values()]
    project = Project(
        name=manifest.metadata.project_name or _likely_name(nodes),
        adapter=manifest.metadata.adapter_type or "",
        nodes=nodes,
        code_checksums=code.by_node(nodes, manifest),
        vars_read=code.vars_read,
        unread_yaml=frozenset(secrets.unread_yaml),
        groups={group.name: Group(group.name, to_owner(group.owner)) for group in groups},
        disabled=_disabled(manifest, path) | off if detail else {},
        invocation_id=manifest.metadata.invocation_id,
        generated_at=manifest.metadata.generated_at,
        dbt_version=manifest.metadata.dbt_version,
    )
    return with_configured_pointers(project, versioned, manifest, path)


def _if_it_reads_vars(raw: Raw, path: Path) -> RawDetail | None:
    return decode(raw, RawDetail, path) if b"var(" in bytes(raw) else None


def _node(unique_id: str, raw: Raw, entry: RawNode, manifest: Manifest, path: Path, *, detail: bool) -> Node:
    plain = to_node(unique_id, entry)
    if plain.exposure and entry.metrics:
        # dbt Core v2 leaves an exposure's metrics out of its `depends_on`.
        metrics = (_metric_id(call, plain.package, manifest.metrics or ()) for call in entry.metrics)
        plain = replace(plain, depends_on=tuple(dict.fromkeys((*plain.depends_on, *metrics))))
    if not detail:
        return plain
    detailed = with_detail(plain, raw_detail := decode(raw, RawDetail, path))
    if plain.kind is Kind.UNIT_TEST:
        return replace(detailed, checksum=unit_test_checksum(raw_detail))
    if plain.kind is Kind.MODEL and plain.has_contract:
        return replace(detailed, checksum=constraints_checksum(entry))
    if plain.kind is Kind.FUNCTION:
        return replace(detailed, checksum=signature_checksum(raw_detail))
    if plain.kind in SEMANTIC_KINDS:
        definition = to_semantic_definition(decode(raw, RawSemanticNode, path))
        return replace(detailed, semantic=definition, checksum=semantic_checksum(raw))
    return detailed


def _disabled(manifest: Manifest, path: Path) -> dict[str, Node]:
    entries = manifest.disabled if isinstance(manifest.disabled, dict) else {}
    return {
        unique_id: _node(unique_id, raws[0], decode(raws[0], RawNode, path), manifest, path, detail=True)
        for unique_id, raws in entries.items()
        if raws
    }


def read_relations(path: Path) -> dict[str, Relation]:
    """Where a manifest has each of its models, seeds and snapshots."""
    return {
        unique_id: relation
        for unique_id, raw in read(path, Manifest).nodes.items()
        if (kind := Kind.of(unique_id)) in BUILT_KINDS and (relation := relation_of(kind, decode(raw, RawNode, path)))
    }


def read_compiled_sql(path: Path, unique_ids: Collection[str], invocation_id: str | None) -> dict[str, str]:
    """The SQL of a few nodes, if the given invocation wrote this manifest."""
    manifest = read(path, Manifest)
    if manifest.metadata.invocation_id != invocation_id:
        return {}
    entries = manifest.resources()
    nodes = {each: decode(entries[each], RawNode, path) for each in unique_ids if each in entries}
    return {each: node.compiled_code.strip() for each, node in nodes.items() if node.compiled_code}


def _metric_id(call: list[str], package: str, known: Collection[str]) -> str:
    nearest = f"metric.{call[0] if len(call) > 1 else package}.{call[-1]}"
    if nearest in known or len(call) > 1:
        return nearest
    return next((unique_id for unique_id in known if unique_id.endswith(f".{call[-1]}")), nearest)


def _likely_name(nodes: Mapping[str, Node]) -> str:
    """Manifests name their project from dbt 1.6 on."""
    packages = Counter(node.package for node in nodes.values() if node.kind is not Kind.MACRO)
    return max(packages, key=packages.__getitem__, default="unknown")
