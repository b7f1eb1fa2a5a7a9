"""What changed between two releases, what that breaks, and whom it touches."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from attrs import evolve, frozen

from dbtol.governance.diff.breaking import BreakingChange, breaking_changes
from dbtol.governance.diff.builds import build_selector, refresh_selector, with_unit_tested_models
from dbtol.governance.diff.code_edits import is_generic_test
from dbtol.governance.diff.columns import ColumnChange, LineageChange, Verb, column_changes, lineage_changes
from dbtol.governance.diff.edits import Edits
from dbtol.governance.diff.new_pii import new_pii, rerouted_columns
from dbtol.governance.diff.nodes import changed_config, code_changed, is_uncompiled, table_name
from dbtol.governance.diff.real_change import real_change, releases_of
from dbtol.governance.diff.release import Release
from dbtol.governance.formats.report import Report, Section
from dbtol.governance.pii.flags import flagged_parts
from dbtol.governance.policy import Policy
from dbtol.lineage.graph.column_graph import ColumnId, column_key
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.lineage.impact.reach import ImpactPaths, impact_of, node_of
from dbtol.lineage.impact.verdicts import NodeImpact, Verdicts, judge
from dbtol.lineage.tables.standing_tables import is_refreshed
from dbtol.lineage.trace_cache import TraceCache
from dbtol.model import Kind, Node, Project
from dbtol.model.declared_nodes import declared_nodes
from dbtol.model.project import BUILT_KINDS, TABLE_KINDS, TEST_KINDS
from dbtol.wording import counted, listed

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
class PlannedRefresh:
    unique_id: str
    reason: str
    warning: str | None
    # Whether `--full-refresh` selects it, and dbt will obey.
    planned: bool


@frozen
class AffectedExposure:
    exposure: str
    owner: tuple[str, ...]
    # The nearest node that broke, else the nearest that changed.
    cause: str
    breaking: bool


def compare(
    old_project: Project,
    new_project: Project,
    policy: Policy,
    cache: TraceCache | None = None,
    refreshed: Collection[str] = (),
) -> Report:
    """`refreshed` are the nodes that the deploy will give `--full-refresh`."""
    edits = Edits(old_project, new_project)
    old, new = releases_of(edits, cache)
    verdicts = judge(real_change(old, new, edits, refreshed, cache))
    impact = _impact(new.project, verdicts)
    failing = {each.unique_id for each in impact if each.verdict == "breaks"}
    found = _Differences(old, new, policy, edits.macro_users, verdicts.own.compared)
    breaks = breaking_changes(old_project, found.after, found.columns)
    affected = _affected(old, new, {**found.before, **found.after}, breaks, impact)
    pii = new_pii(old, new, policy, altered=found.altered(), rerouted=found.rerouted(), failing=failing)
    plan = _plan(new.project, verdicts, refreshed)
    to_refresh = [each.unique_id for each in plan if Kind.of(each.unique_id) is not Kind.SNAPSHOT]
    selected = with_unit_tested_models(new.project, [each.unique_id for each in impact])
    builds = _builds(new, selected, modified={each.node for each in found.nodes if each.alters_data})
    summary = [
        _not_judged(edits.code.uncompiled),
        failing and f"{counted(len(failing), 'node')} will fail.",
        f"{counted(len(breaks) + len(failing), 'breaking change')}, {counted(len(pii), 'new PII finding')},",
        f"{counted(len(affected), 'exposure')} affected, {counted(len(found.nodes), 'node')} changed.",
        any(builds.values())
        and f"{counted(builds['needed'], 'build')} needed, and {builds['spared']} spared below the edits.",
        to_refresh and f"The deploy needs a full refresh of {counted(len(to_refresh), 'table')}.",
        found.uncompiled
        and f"Column lineage is not compared for {counted(found.uncompiled, 'model')} without compiled SQL.",
        *edits.beyond_judgement(),
    ]
    sections = (
        Section("impact", "Impact", ("verdict", "unique_id", "columns", "reason", "path"), impact, ("owner",)),
        Section("deploy_plan", "Needs a full refresh", ("unique_id", "reason", "warning"), plan, ("planned",)),
        Section("breaks", "Breaking changes", ("node", "column", "owner", "reason"), breaks),
        Section(
            "new_pii", "PII that newly reaches an exposure", ("column", "exposure", "owner", "precision", "path"), pii
        ),
        Section("exposures", "Exposures affected", ("exposure", "owner", "breaking", "cause"), affected),
        *found.sections(),
    )
    answers = {
        "builds": builds,
        "selector": build_selector(new.project, selected),
        "deploy": {"full_refresh": to_refresh, "selector": refresh_selector(new.project, to_refresh)},
        "not_judged": sorted(edits.code.uncompiled),
    }
    is_clean = not (breaks or pii or failing or edits.code.uncompiled)
    return Report("Lineage diff", " ".join(map(str, filter(None, summary))), is_clean, sections, answers=answers)


def _impact(project: Project, verdicts: Verdicts) -> list[NodeImpact]:
    """Breaks first."""
    rows = [
        evolve(row, owner=project.owners(project.nodes.get(row.unique_id) or project.disabled[row.unique_id]))
        for row in (*verdicts.impacts.values(), *verdicts.changed_tests())
    ]
    return sorted(rows, key=lambda each: (each.verdict, len(each.path), each.unique_id))


def _plan(project: Project, verdicts: Verdicts, refreshed: Collection[str]) -> list[PlannedRefresh]:
    return [
        PlannedRefresh(each.unique_id, each.reason, each.warning, is_refreshed(node, each.unique_id in refreshed))
        for each in sorted(verdicts.refreshes(), key=lambda each: each.unique_id)
        if (node := project.nodes[each.unique_id])
    ]


def _not_judged(uncompiled: Sequence[str]) -> str:
    if not uncompiled:
        return ""
    names = listed((each.split(".", 2)[-1] for each in sorted(uncompiled)), len(uncompiled))
    return f"Not judged: the new release has no compiled SQL for {names}, which changed. Run `dbt compile` last."


class _Differences:
    """What was added, removed or changed, whatever that does."""

    def __init__(self, old: Release, new: Release, policy: Policy, by_macro: set[str], compared: set[str]) -> None:
        self._old, self._new = old, new
        before, after = ({node.unique_id: node for node in declared_nodes(each.project)} for each in (old, new))
        self.before, self.after = before, after
        every = sorted(before.keys() | after.keys())
        tables = [each for each in every if Kind.of(each) in TABLE_KINDS]
        kept = [each for each in tables if each in before and each in after]
        self._relabelled = {each for each in kept if _labels(before[each]) != _labels(after[each])}
        self._retraced = [each for each in tables if each in compared or each not in after]
        self.nodes = [found for each in every if (found := _node_change(each, before, after, each in by_macro, policy))]
        self._edges = list(_edge_changes(before, after))
        with_other_columns = (each for each in kept if each in compared or each in self._relabelled)
        columns = (change for each in with_other_columns for change in column_changes(each, old, new, policy))
        self.columns: list[ColumnChange] = sorted(columns, key=lambda each: (each.node, each.name))
        self._lineage: dict[str, list[LineageChange]] = {
            each: list(lineage_changes(each, old, new)) for each in self._retraced
        }
        self.uncompiled = sum(is_uncompiled(before.get(each)) or is_uncompiled(after.get(each)) for each in tables)

    def altered(self) -> set[str]:
        return {
            *(each.node for each in self.nodes if each.alters_data),
            *(each.child for each in self._edges),
            *(each for each, changes in self._lineage.items() if changes),
            *(each.node for each in self.columns if each.breaking or each.change == "added"),
        }

    def rerouted(self) -> list[ColumnId]:
        whole = [ColumnId(each, ALL_COLUMNS) for each in (*self._relabelled, *(each.child for each in self._edges))]
        return whole + [column for each in self._retraced for column in rerouted_columns(each, self._old, self._new)]

    def sections(self) -> Iterator[Section]:
        lineage = [change for changes in self._lineage.values() for change in changes]
        yield Section("nodes", "Nodes", ("change", "node", "detail"), self.nodes)
        yield Section("edges", "Edges", ("change", "parent", "child"), self._edges)
        yield Section("columns", "Columns", ("change", "node", "name", "detail"), self.columns)
        yield Section("lineage", "Column lineage", ("change", "column", "input", "before", "after"), lineage)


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
    if old == new and not by_macro:
        return None
    # dbt Core v1 and v2 write different code for the same generic test or hook.
    data = ["code"] if old.kind is not Kind.OPERATION and not is_generic_test(old) and code_changed(old, new) else []
    data += ["macro"] if by_macro else []
    data += [f"config {key}" for key in changed_config(old, new)] if old.kind is Kind.MODEL else []
    data += ["table name"] if not old.test and table_name(old) != table_name(new) else []
    was, now = _said_of(old, policy), _said_of(new, policy)
    said = [f"{key} {was[key] or 'none'} -> {now[key] or 'none'}" for key in was if was[key] != now[key]]
    said += ["description"] if old.description.strip() != new.description.strip() else []
    return NodeChange("changed", unique_id, ", ".join(data + said), bool(data)) if data or said else None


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
