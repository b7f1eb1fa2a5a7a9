"""The view that dbt 1.12 and v2 can build over a model's latest version, under its unversioned name.

No artifact names it, so this follows dbt/task/run.py.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import evolve
from msgspec.structs import replace

from dbtol.dbt.artifacts.files import RUN_RESULTS, decode, find_artifact
from dbtol.dbt.artifacts.manifest_schema import Manifest, RawDetail
from dbtol.dbt.artifacts.run_results import read_arguments
from dbtol.dbt.project.jinja import call_macro
from dbtol.dbt.project.project_file import PROJECT_FILE, read_yaml
from dbtol.errors import DbtOlError, ProjectError
from dbtol.messages import log
from dbtol.model import Node, Project, Relation

_MACRO = "generate_latest_version_pointer_alias"
_FLAG = "latest_version_pointer_enabled_by_default"


def with_configured_pointers(
    project: Project, versioned: Mapping[str, bytes], manifest: Manifest, path: Path
) -> Project:
    """Those whose config does not say follow the version's default, until the project's flag is known.

    `versioned` has the manifest's entries of the models that have a version.
    """
    if f"macro.dbt.{_MACRO}" not in (manifest.macros or {}):
        return project
    nodes, optional = dict(project.nodes), {}
    naming_macro = _naming_macro(project, manifest, path)
    for node in filter(_is_latest_version, project.nodes.values()):
        entry = decode(versioned[node.unique_id], dict[str, Any], path)
        config = entry["config"].get("latest_version_pointer") or {}
        if config.get("enabled") is False:
            continue
        pointer = _pointer(node, entry, config.get("alias"), naming_macro)
        if pointer and config.get("enabled"):
            nodes[node.unique_id] = replace(node, pointer=pointer)
        elif pointer:
            optional[node.unique_id] = pointer
    project = replace(project, nodes=nodes, optional_pointers=optional)
    return with_optional_pointers(project, enabled=not (project.dbt_version or "1.").startswith("1."))


def with_optional_pointers(project: Project, *, enabled: bool | None) -> Project:
    """None leaves them as they are."""
    if enabled is None:
        return project
    nodes = dict(project.nodes)
    for unique_id, pointer in project.optional_pointers.items():
        nodes[unique_id] = replace(nodes[unique_id], pointer=pointer if enabled else None)
    return replace(project, nodes=nodes)


def read_pointer_flag(target_dir: Path, project_dir: Path | None) -> bool | None:
    """From the project file. Far from it, dbt 1.12 has the flag among its results' arguments."""
    flags: Any = None
    with suppress(DbtOlError):
        if project_dir and (project_dir / PROJECT_FILE).is_file():
            flags = read_yaml(project_dir / PROJECT_FILE).get("flags")
        elif results := find_artifact(target_dir, RUN_RESULTS):
            return read_arguments(results).latest_version_pointers
    return bool(flags[_FLAG]) if isinstance(flags, Mapping) and _FLAG in flags else None


def _is_latest_version(node: Node) -> bool:
    return node.version is not None and node.version == node.latest_version and node.relation is not None


def _naming_macro(project: Project, manifest: Manifest, path: Path) -> tuple[str, str] | None:
    """The name and code of the project's own macro, if it has one."""
    for name in (_MACRO, f"{project.adapter}__{_MACRO}", f"default__{_MACRO}"):
        if raw := (manifest.macros or {}).get(f"macro.{project.name}.{name}"):
            return name, decode(raw, RawDetail, path).code
    return None


def _pointer(node: Node, entry: dict[str, Any], alias: str | None, macro: tuple[str, str] | None) -> Relation | None:
    assert node.relation is not None
    try:
        identifier = (call_macro(*macro, alias, entry) if macro else alias or node.name).strip()
    except ProjectError as error:
        log.warning("the latest version pointer of %s is left out, since %s", node.unique_id, error)
        return None
    own = node.relation
    if identifier.lower() == own.identifier.lower():
        return None
    before, found, after = own.rendered.rpartition(own.identifier)
    return evolve(own, identifier=identifier, rendered=before + identifier + after if found else "")
