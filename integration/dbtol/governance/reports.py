"""The governance reports, from paths to a stamped and masked Report. The command and the API call these."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import asdict, evolve
from msgspec.structs import replace

from dbtol.errors import DbtOlError, check_choice
from dbtol.governance.find_artifacts import Artifacts, read_artifacts
from dbtol.governance.formats.report import Provenance, Report
from dbtol.governance.gate.check import apply_rules
from dbtol.governance.policy import Policy, TeamsFrom
from dbtol.governance.policy_file import read_policy
from dbtol.governance.refs import cross_team
from dbtol.lineage.tables.memory import StoredMemory
from dbtol.lineage.tables.standing_tables import standing_of
from dbtol.lineage.tables.store import LineageStore
from dbtol.model import Project
from dbtol.model.memory import BuiltTable, PackedLineage
from dbtol.runfolders.invocation_record import read_record
from dbtol.runfolders.run_memory import trace_cache
from dbtol.runfolders.target_and_namespace import secrets_of_artifacts
from dbtol.secrets.origins import ProjectSecrets
from dbtol.secrets.replay import masked_like, read_nodes
from dbtol.selectors.selection import NodeSelector
from dbtol.settings import Settings

if TYPE_CHECKING:
    from dbtol.governance.unused.report import CatalogEvidence

AnyPath = str | os.PathLike[str]
# Variables on top of the process's own. A value of None unsets one.
Env = Mapping[str, str | None] | None


def check(
    project_dir: AnyPath | None = None,
    *,
    manifest: AnyPath | None = None,
    state: AnyPath | None = None,
    rules: AnyPath | None = None,
    target_path: str | None = None,
    env: Env = None,
) -> Report:
    """The CI gate. With `state`, the manifest before the change, old debt does not fail."""
    settings, artifacts, policy = _read_inputs(project_dir, manifest, rules, target_path, env)
    before = read_artifacts(settings, Path(state)).project if state else None
    return check_of(artifacts, before, policy, settings)


def check_of(artifacts: Artifacts, before: Project | None, policy: Policy, settings: Settings) -> Report:
    with trace_cache(settings, artifacts.project, before or artifacts.project) as cache:
        report = apply_rules(artifacts.project, policy, before, cache)
    return _finished(report, artifacts, _secrets(artifacts, settings))


def audit_pii(
    project_dir: AnyPath | None = None,
    *,
    manifest: AnyPath | None = None,
    rules: AnyPath | None = None,
    target_path: str | None = None,
    env: Env = None,
) -> Report:
    """Which exposures hold personal data, and by what path."""
    from dbtol.governance.pii.audit import PiiAudit
    from dbtol.governance.pii.kept_columns import with_kept_columns
    from dbtol.lineage.tracing.manifest_graph import manifest_graph, project_lineages

    settings, artifacts, policy = _read_inputs(project_dir, manifest, rules, target_path, env)
    project, secrets = artifacts.project, _secrets(artifacts, settings)
    with trace_cache(settings, project) as cache:
        lineages = project_lineages(project, cache)
    lineages = with_kept_columns(project, lineages, _remembered_tables(settings, artifacts, secrets))
    return _finished(PiiAudit(project, manifest_graph(project, lineages), policy).report(), artifacts, secrets)


def cross_team_refs(
    project_dir: AnyPath | None = None,
    *,
    manifest: AnyPath | None = None,
    rules: AnyPath | None = None,
    target_path: str | None = None,
    teams_from: str | None = None,
    env: Env = None,
) -> Report:
    """Refs across teams, and the models that can go private. `teams_from` is `group`, `owner` or `folder`."""
    if teams_from:
        check_choice("teams_from", teams_from, [each.value for each in TeamsFrom])
    settings, artifacts, policy = _read_inputs(project_dir, manifest, rules, target_path, env)
    policy = evolve(policy, teams_from=TeamsFrom(teams_from or policy.teams_from))
    return _finished(cross_team.cross_team_refs(artifacts.project, policy), artifacts, _secrets(artifacts, settings))


def diff(
    old: AnyPath | Project, new: AnyPath, *, rules: AnyPath | None = None, full_refresh: str = "", env: Env = None
) -> Report:
    """What changed between two releases. Each is a manifest, its folder or a project."""
    settings = Settings(env)
    before, stamp = read_release(settings, old)
    return diff_of(before, stamp, read_artifacts(settings, Path(new)), settings, rules, full_refresh)


def read_release(settings: Settings, old: AnyPath | Project) -> tuple[Project, Provenance]:
    if isinstance(old, Project):
        return old, Provenance(old.name, commit=None, invocation_id=None, manifest_date=old.generated_at)
    artifacts = read_artifacts(settings, Path(old))
    return artifacts.project, artifacts.stamp()


def diff_of(
    before: Project, stamp: Provenance, after: Artifacts, settings: Settings, rules: AnyPath | None, full_refresh: str
) -> Report:
    from dbtol.governance.diff.releases import compare

    secrets = _secrets(after, settings)
    # With one record for a node that is in both releases, each later comparison of the two ends at once.
    differing = {each: node for each, node in before.nodes.items() if node != after.project.nodes.get(each)}
    before = replace(before, nodes={each: differing.get(each) or after.project.nodes[each] for each in before.nodes})
    read_nodes(secrets, differing.values())
    releases = masked_like(before, after.project, secrets), masked_like(after.project, before, secrets)
    with trace_cache(settings, before, after.project) as cache:
        report = compare(*releases, _policy(rules, after), cache, selected_for_refresh(after.project, full_refresh))
    return _finished(report, after, secrets, {f"old_{key}": value for key, value in asdict(stamp).items()})


def unused(
    project_dir: AnyPath | None,
    evidence_of: Callable[[str], "CatalogEvidence | None"],
    *,
    manifest: AnyPath | None = None,
    rules: AnyPath | None = None,
    target_path: str | None = None,
    env: Env = None,
) -> Report:
    """What reaches no exposure, metric or public model. `evidence_of` asks a catalog about a dbt project."""
    from dbtol.governance.unused.report import unused_report
    from dbtol.lineage.tracing.manifest_graph import lineages_and_needs, manifest_graph

    settings, artifacts, policy = _read_inputs(project_dir, manifest, rules, target_path, env)
    project = artifacts.project
    with trace_cache(settings, project) as cache:
        lineages, needs = lineages_and_needs(project, cache)
    report = unused_report(project, manifest_graph(project, lineages), needs, policy, evidence_of(project.name))
    return _finished(report, artifacts, _secrets(artifacts, settings))


def _secrets(artifacts: Artifacts, settings: Settings) -> ProjectSecrets:
    secrets = secrets_of_artifacts(artifacts.folder, artifacts.project_dir, settings)
    read_nodes(secrets, artifacts.project.nodes.values())
    return secrets


def _read_inputs(
    project_dir: AnyPath | None, manifest: AnyPath | None, rules: AnyPath | None, target_path: str | None, env: Env
) -> tuple[Settings, Artifacts, Policy]:
    settings = Settings(env)
    artifacts = read_artifacts(settings, _path(manifest), _path(project_dir), target_path)
    return settings, artifacts, _policy(rules, artifacts)


def _remembered_tables(
    settings: Settings, artifacts: Artifacts, secrets: ProjectSecrets
) -> dict[str, tuple[BuiltTable, PackedLineage]]:
    """The tables that builds keep, as dbt-ol last built them. Only its record of a run says which warehouse that is."""
    project, record = artifacts.project, read_record(artifacts.folder)
    if record is None or record.location is None:
        return {}
    with closing(LineageStore(settings)) as store:
        memory = StoredMemory(store, record.location, secrets)
        return {
            unique_id: found
            for unique_id, node in project.nodes.items()
            if node.relation and standing_of(node, project.adapter) and (found := memory.standing(node.relation))
        }


def selected_for_refresh(project: Project, selector: str) -> set[str]:
    if not selector.strip():
        return set()
    nodes = NodeSelector(project.nodes, project.name, lambda unique_id: project.nodes[unique_id].config)
    if unmatched := nodes.unmatched_names(selector):
        raise DbtOlError(f"--full-refresh names {unmatched[0]}, which is not in the new release")
    return nodes.select(selector)


def _path(given: AnyPath | None) -> Path | None:
    return None if given is None else Path(given)


def _policy(rules: AnyPath | None, artifacts: Artifacts) -> Policy:
    policy = read_policy(_path(rules), artifacts.project_dir or Path.cwd())
    policy.judged_packages(artifacts.project)  # Refuses a package that is not installed.
    return policy


def _finished(
    report: Report, artifacts: Artifacts, secrets: ProjectSecrets, more: Mapping[str, Any] | None = None
) -> Report:
    stamp = {"date": datetime.now(timezone.utc).replace(microsecond=0), **asdict(artifacts.stamp()), **(more or {})}
    stamped = evolve(report, stamp=stamp, project_dir=artifacts.project_dir)
    # It is made of names and formulas, and a name must stay as it is.
    return stamped.plain(None if secrets.is_empty else secrets.sql)
