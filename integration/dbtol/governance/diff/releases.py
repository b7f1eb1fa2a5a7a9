"""What changed between two releases, what that breaks, and whom it touches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from attrs import frozen

from dbtol.governance.diff.builds import build_selector, with_unit_tested_models
from dbtol.governance.diff.columns import ColumnChange, Verb, column_changes, lineage_changes
from dbtol.governance.diff.edits import Edits
from dbtol.governance.diff.new_pii import new_pii, rerouted_columns
from dbtol.governance.diff.nodes import changed_config, code_changed, is_uncompiled
from dbtol.governance.diff.release import Release, with_source_columns
from dbtol.governance.diff.verdicts import NodeImpact, Verdicts
from dbtol.governance.formats.report import Report, Section
from dbtol.governance.pii.flags import flagged_parts, folded
from dbtol.governance.policy import Policy
from dbtol.lineage.column_graph import ColumnId, column_key
from dbtol.lineage.impact.reach import ImpactPaths, impact_of, node_of
from dbtol.lineage.lazy_lineages import LazyLineages
from dbtol.lineage.node_lineage import ALL_COLUMNS
from dbtol.lineage.trace_cache import TraceCache
from dbtol.lineage.tracer import Tracer
from dbtol.model import Kind, Node, Project
from dbtol.model.declared_nodes import declared_nodes
from dbtol.model.project import BUILT_KINDS, TABLE_KINDS, TEST_KINDS
from dbtol.wording import counted

_ACCESS = ("private", "protected", "public")
_PLACE_CONFIG = ("database", "schema", "project", "dataset", "catalog")
Nodes = Mapping[str, Node]


@frozen
class NodeChange:
    change: Verb
    node: str
    detail: str = ""
    # False when only what is said about the node changed.
    alters_data: bool = True


@frozen
class EdgeChange:
    change: Verb
    parent: str
    child: str


@frozen
class BreakingChange:
    node: str
    column: str | None
    reason: str
    owner: tuple[str, ...]


@frozen
class AffectedExposure:
    exposure: str
    owner: tuple[str, ...]
    # The nearest node that broke, else the nearest that changed.
    cause: str
    breaking: bool


def compare(old_project: Project, new_project: Project, policy: Policy, cache: TraceCache | None = None) -> Report:
    edits = Edits(old_project, new_project)
    old, new = _releases(old_project, new_project, edits, cache)
    verdicts = Verdicts(old, new, edits)
    impact = verdicts.impacts()
    before, after = ({node.unique_id: node for node in declared_nodes(each.project)} for each in (old, new))
    every = sorted(before.keys() | after.keys())
    tables = [each for each in every if Kind.of(each) in TABLE_KINDS]
    by_macro = edits.macro_users
    nodes = [change for each in every if (change := _node_change(each, before, after, each in by_macro, policy))]
    edges = list(_edge_changes(before, after))
    kept = [each for each in tables if each in before and each in after]
    relabelled = {each for each in kept if _labels(before[each]) != _labels(after[each])}
    with_other_columns = (each for each in kept if each in verdicts.retraced or each in relabelled)
    columns = [change for each in with_other_columns for change in column_changes(each, old, new, policy)]
    columns.sort(key=lambda each: (each.node, each.name))
    retraced = [each for each in tables if each in verdicts.retraced or each not in after]
    lineage = [change for each in retraced for change in lineage_changes(each, old, new)]
    breaks = sorted(_breaks(old_project, after, columns), key=lambda each: each.node)
    affected = _affected(old, new, {**before, **after}, breaks, impact)
    altered = {each.node for each in nodes if each.alters_data} | {each.child for each in edges}
    altered |= {each for each in retraced if next(lineage_changes(each, old, new), None)}
    altered |= {each.node for each in columns if each.breaking or each.change == "added"}
    rerouted = [ColumnId(each, ALL_COLUMNS) for each in (*relabelled, *(each.child for each in edges))]
    rerouted += [column for each in retraced for column in rerouted_columns(each, old, new)]
    failing = {each.unique_id for each in impact if each.verdict == "breaks"}
    pii = new_pii(old, new, policy, altered=altered, rerouted=rerouted, failing=failing)
    selected = with_unit_tested_models(new.project, [each.unique_id for each in impact])
    builds = _builds(new, selected, modified={each.node for each in nodes if each.alters_data})
    summary = f"{counted(len(failing), 'node')} will fail. " if failing else ""
    summary += f"{counted(len(breaks) + len(failing), 'breaking change')}, {counted(len(pii), 'new PII finding')}, "
    summary += f"{counted(len(affected), 'exposure')} affected, {counted(len(nodes), 'node')} changed."
    if builds["needed"] or builds["spared"]:
        summary += f" {counted(builds['needed'], 'build')} needed, and {builds['spared']} spared below the edits."
    if uncompiled := sum(is_uncompiled(before.get(each)) or is_uncompiled(after.get(each)) for each in tables):
        summary += f" Column lineage is not compared for {counted(uncompiled, 'model')} without compiled SQL."
    summary = " ".join([summary, *edits.beyond_judgement()])
    sections = (
        Section("impact", "Impact", ("verdict", "unique_id", "columns", "reason", "path"), impact, ("owner",)),
        Section("breaks", "Breaking changes", ("node", "column", "owner", "reason"), breaks),
        Section(
            "new_pii", "PII that newly reaches an exposure", ("column", "exposure", "owner", "precision", "path"), pii
        ),
        Section("exposures", "Exposures affected", ("exposure", "owner", "breaking", "cause"), affected),
        Section("nodes", "Nodes", ("change", "node", "detail"), nodes),
        Section("edges", "Edges", ("change", "parent", "child"), edges),
        Section("columns", "Columns", ("change", "node", "name", "detail"), columns),
        Section("lineage", "Column lineage", ("change", "column", "input", "before", "after"), lineage),
    )
    selector = build_selector(new.project, selected)
    is_clean = not breaks and not pii and not failing
    return Report("Lineage diff", summary, is_clean, sections, answers={"builds": builds, "selector": selector})


def _releases(old: Project, new: Project, edits: Edits, cache: TraceCache | None) -> tuple[Release, Release]:
    """What no edit reaches is traced once at most, for both."""
    old, new = with_source_columns(old, new), with_source_columns(new, old)
    before, after = (LazyLineages(each, Tracer(each, keep_ephemeral=True, cache=cache)) for each in (old, new))
    releases = Release.of(old, before), Release.of(new, after)
    one_sided = [each for each, node in new.nodes.items() if is_uncompiled(node) != is_uncompiled(old.nodes.get(each))]
    reached = impact_of(releases[1].graph, nodes=[*edits.of_node, *edits.sql, *one_sided]).nodes
    before.borrow(after, {each for each in after if each not in reached and Kind.of(each) in TABLE_KINDS})
    return releases


def _labels(node: Node) -> tuple[object, ...]:
    return node.columns, node.meta, node.tags, node.source, node.seed_header


def _builds(new: Release, selected: set[str], modified: set[str]) -> dict[str, int]:
    """`spared` counts the untouched tables at or below an edit, which `state:modified+` would build."""

    def built(unique_ids: Iterable[str]) -> set[str]:
        nodes = filter(None, map(new.project.nodes.get, unique_ids))
        return {node.unique_id for node in nodes if node.kind in BUILT_KINDS and not node.is_ephemeral}

    needed = built(selected)
    return {"needed": len(needed), "spared": len(built(impact_of(new.graph, nodes=modified | needed).nodes) - needed)}


def _node_change(unique_id: str, before: Nodes, after: Nodes, by_macro: bool, policy: Policy) -> NodeChange | None:
    old, new = before.get(unique_id), after.get(unique_id)
    if old is None or new is None:
        return NodeChange("added" if new else "removed", unique_id)
    # dbt Core v1 and v2 write different code for the same generic test or hook.
    data = ["code"] if old.kind is not Kind.OPERATION and not _is_generic(old) and code_changed(old, new) else []
    data += ["macro"] if by_macro else []
    data += [f"config {key}" for key in changed_config(old, new)] if old.kind is Kind.MODEL else []
    data += ["table name"] if not old.test and _table_name(old) != _table_name(new) else []
    was, now = _said_of(old, policy), _said_of(new, policy)
    said = [f"{key} {was[key] or 'none'} -> {now[key] or 'none'}" for key in was if was[key] != now[key]]
    said += ["description"] if old.description.strip() != new.description.strip() else []
    return NodeChange("changed", unique_id, ", ".join(data + said), bool(data)) if data or said else None


def _is_generic(node: Node) -> bool:
    return bool(node.test and node.test.generic_name)


def _table_name(node: Node) -> str | None:
    """Not the schema or the database, which differ from target to target."""
    return folded(node.relation.identifier) if node.relation else None


def _said_of(node: Node, policy: Policy) -> dict[str, object]:
    if node.test:
        return {}
    return {
        "access": node.access if node.kind is Kind.MODEL else None,
        "group": node.group,
        "owner": node.meta.get("owner") or (node.exposure and (node.exposure.owner.name or node.exposure.owner.email)),
        "PII flag": "set" if ALL_COLUMNS in flagged_parts(node, policy.pii_keys) else None,
    }


def _edge_changes(before: Nodes, after: Nodes) -> Iterator[EdgeChange]:
    old, new = (
        {(parent, each) for each, node in nodes.items() if node.kind not in TEST_KINDS for parent in node.depends_on}
        for nodes in (before, after)
    )
    for edge in sorted(old ^ new):
        yield EdgeChange("added" if edge in new else "removed", *edge)


def _breaks(old: Project, after: Nodes, columns: Iterable[ColumnChange]) -> Iterator[BreakingChange]:
    for unique_id, model in old.nodes.items():
        if model.kind is Kind.MODEL and (reason := _why_broken(model, after.get(unique_id))):
            yield BreakingChange(unique_id, None, reason, old.owners(model))
    for change in columns:
        model = old.nodes[change.node]
        if change.breaking and model.access == "public":
            what = "was removed" if change.change == "removed" else "changed its type"
            reason = f"A public model's column {what}. {change.detail}".strip()
            yield BreakingChange(change.node, change.name, reason, old.owners(model))


def _why_broken(old: Node, new: Node | None) -> str | None:
    if new is None:
        return "A public model was removed or disabled." if old.access == "public" else None
    was, now = old.access or "protected", new.access or "protected"
    if _ACCESS.index(now) < _ACCESS.index(was):
        return f"Access was narrowed from {was} to {now}."
    if was == "public" and _table_name(old) != _table_name(new):
        return "A public model's table was renamed."
    # Between targets the relation differs anyway, so the config as written must differ too.
    moved = [key for key in changed_config(old, new) if key in _PLACE_CONFIG]
    if was == "public" and moved and old.relation != new.relation:
        return f"A public model's table was moved to another {moved[0]}."
    return None


def _affected(
    old: Release, new: Release, nodes: Nodes, breaks: Sequence[BreakingChange], impact: Sequence[NodeImpact]
) -> list[AffectedExposure]:
    affected: dict[str, AffectedExposure] = {}

    def add(exposure: str, cause: str, is_breaking: bool) -> None:
        if exposure in nodes:
            owners = new.project.owners(nodes[exposure])
            affected.setdefault(exposure, AffectedExposure(exposure, owners, cause, is_breaking))

    failing = [
        each.unique_id for each in impact if each.verdict == "breaks" and Kind.of(each.unique_id) not in TEST_KINDS
    ]
    whole = [each.node for each in breaks if each.column is None]
    columns = [ColumnId(each.node, column_key(each.column)) for each in breaks if each.column]
    # By the graphs of both releases, since what was removed has no edges in the new one.
    for release, starts in ((new, whole + failing), (old, whole)):
        if starts or columns:
            reached = impact_of(release.graph, nodes=starts, columns=columns)
            paths = ImpactPaths(release.graph, reached, origins={})
            for each in reached.exposures:
                add(each, node_of(paths.of_node(each)[0], nodes), is_breaking=True)
    for row in impact:
        if Kind.of(row.unique_id) is Kind.EXPOSURE:
            add(row.unique_id, node_of(row.path[0], nodes), is_breaking=False)
    return [affected[each] for each in sorted(affected)]
