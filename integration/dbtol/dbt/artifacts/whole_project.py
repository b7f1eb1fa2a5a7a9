"""A whole Project: the manifest, and what lies beside it."""

import csv
from contextlib import suppress
from pathlib import Path

from attrs import field, frozen
from msgspec.structs import replace

from dbtol.dbt.artifacts.catalog_json import read_tables
from dbtol.dbt.artifacts.compiled_sql import is_microbatch, read_compiled
from dbtol.dbt.artifacts.files import CATALOG, MANIFEST, find_artifact, read
from dbtol.dbt.artifacts.latest_version_pointers import read_pointer_flag, with_optional_pointers
from dbtol.dbt.artifacts.manifest import read_manifest, read_relations
from dbtol.dbt.artifacts.measurements import MEASUREMENTS, read_measurements, with_measurements
from dbtol.dbt.project.project_file import project_above
from dbtol.errors import ArtifactError
from dbtol.messages import log
from dbtol.model import Invocation, Kind, Node, Project, Relation

SUPPLEMENT = "supplement.json"


@frozen
class Supplement:
    """What a run read from outside its artifacts. An archived run keeps it, being far from those files."""

    seed_headers: dict[str, tuple[str, ...]] = field(factory=dict)
    compiled_sql: dict[str, str] = field(factory=dict)
    deferred: dict[str, Relation] = field(factory=dict)
    # The project's flag for latest version pointers. None leaves the choice to dbt's version.
    pointers_by_default: bool | None = None


def read_project(
    folder: Path, *, detail: bool = False, project_dir: Path | None = None, state_dir: Path | None = None
) -> Project:
    """Read a target directory or a run folder. `folder` may also be the manifest's own path."""
    manifest = folder if folder.is_file() else find_artifact(folder, MANIFEST)
    if manifest is None:
        raise ArtifactError(f"there is no {MANIFEST} in {folder}", hint="Run dbt first, without --no-write-json.")
    project = read_manifest(manifest, detail=detail)
    return with_side_files(project, manifest.parent, project_dir or project_above(manifest.parent), state_dir)


def with_side_files(project: Project, target_dir: Path, project_dir: Path | None, state_dir: Path | None) -> Project:
    """Add the catalog or the measurements, seed headers, microbatch SQL, pointers and the state to defer to."""
    kept = find_artifact(target_dir, SUPPLEMENT)
    extra = read(kept, Supplement) if kept else _gather(project, target_dir, project_dir, state_dir)
    nodes = dict(project.nodes)
    for unique_id in extra.seed_headers.keys() & nodes.keys():
        nodes[unique_id] = replace(nodes[unique_id], seed_header=extra.seed_headers[unique_id])
    for unique_id in extra.compiled_sql.keys() & nodes.keys():
        nodes[unique_id] = replace(nodes[unique_id], compiled_sql=extra.compiled_sql[unique_id])
    project = replace(project, nodes=nodes, deferred=extra.deferred)
    project = with_optional_pointers(project, enabled=extra.pointers_by_default)
    if measured := find_artifact(target_dir, MEASUREMENTS):
        return with_measurements(project, read_measurements(measured))
    if catalog := find_artifact(target_dir, CATALOG):
        try:
            return replace(project, tables=read_tables(catalog))
        except ArtifactError as error:
            log.warning("going on without column types and statistics: %s", error)
    return project


def _gather(project: Project, target_dir: Path, project_dir: Path | None, state_dir: Path | None) -> Supplement:
    nodes = project.nodes.values()
    seeds = [node for node in nodes if node.kind is Kind.SEED]
    batched = [node for node in nodes if is_microbatch(node) and not node.compiled_sql]
    deferred = {}
    if state_dir and (state := find_artifact(state_dir, MANIFEST)):
        with suppress(ArtifactError):  # dbt reports a broken state itself.
            deferred = read_relations(state)
    return Supplement(
        {n.unique_id: header for n in seeds if project_dir and (header := _seed_header(n, project, project_dir))},
        {n.unique_id: sql for n in batched if (sql := read_compiled(n, target_dir, project.generated_at))},
        deferred,
        read_pointer_flag(target_dir, project_dir) if project.optional_pointers else None,
    )


def supplement_of(project: Project, target_dir: Path, invocation: Invocation) -> Supplement:
    """What to archive with a run that has just ended. Where dbt's results are wrong, its manifest lacks SQL too."""
    corrected = {result.unique_id for result in invocation.corrections}
    lacking = [node for node in project.nodes.values() if is_microbatch(node) or node.unique_id in corrected]
    return Supplement(
        {node.unique_id: node.seed_header for node in project.nodes.values() if node.seed_header},
        {node.unique_id: sql for node in lacking if (sql := read_compiled(node, target_dir, invocation.started_at))},
        dict(project.deferred),
        any(project.nodes[each].pointer for each in project.optional_pointers),
    )


def _seed_header(seed: Node, project: Project, project_dir: Path) -> tuple[str, ...] | None:
    root = project_dir if seed.package == project.name else project_dir / "dbt_packages" / seed.package
    with suppress(OSError, UnicodeDecodeError, csv.Error), open(root / seed.path, encoding="utf-8-sig") as file:
        return tuple(next(csv.reader(file, delimiter=seed.seed_delimiter), ()))
    return None
