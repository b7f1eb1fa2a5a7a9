"""The PII audit's findings that the old release did not have."""

from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from dbtol.governance.diff.release import Release
from dbtol.governance.pii.audit import PiiAudit, PiiFinding
from dbtol.governance.pii.flags import folded
from dbtol.governance.pii.reach import PiiReach
from dbtol.governance.policy import Policy
from dbtol.lineage.graph.column_graph import ColumnId, column_key
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS, NodeLineage
from dbtol.lineage.impact.reach import impact_of
from dbtol.lineage.tracing.manifest_graph import manifest_graph
from dbtol.model.graph_walks import reachable


def rerouted_columns(unique_id: str, old: Release, new: Release) -> list[ColumnId]:
    """Those that data reaches by other ways. Another formula over the same columns is the same way."""
    before, after = old.lineages.get(unique_id), new.lineages.get(unique_id)
    if before is None or after is None or _without_columns(before) != _without_columns(after):
        return [ColumnId(unique_id, ALL_COLUMNS)]
    was, now = (
        {(column_key(name), each.table, each.column) for name, inputs in lineage.columns.items() for each in inputs}
        for lineage in (before, after)
    )
    names = {name for name, _, _ in was ^ now} | set(map(column_key, before.columns.keys() ^ after.columns.keys()))
    return [ColumnId(unique_id, name) for name in sorted(names)]


def _without_columns(lineage: NodeLineage) -> NodeLineage:
    return replace(lineage, columns={}, row_inputs=(), row_keys=())


def new_pii(
    old: Release, new: Release, policy: Policy, *, altered: set[str], rerouted: Collection[ColumnId], failing: set[str]
) -> list[PiiFinding]:
    """`rerouted` has the columns with other inputs or labels. The audits trace everything, so they run only at need."""
    rerouted = _possibly_personal(rerouted, new, policy)
    twins = [ColumnId(other, each.column) for each in rerouted for other in new.graph.nodes.same_table(each.node)]
    if not impact_of(new.graph, columns=[*rerouted, *twins]).exposures:
        return []
    before, after = (PiiAudit(each.project, each.graph, policy).findings for each in (old, new))
    # SQL that reads a missing column is not traced, so the audit includes all of it. It will never run.
    return [
        each
        for each in _only_new(before, after, altered)
        if each.precision == "column" or failing.isdisjoint(each.path)
    ]


def _possibly_personal(columns: Collection[ColumnId], new: Release, policy: Policy) -> list[ColumnId]:
    """Follows the flags through the tables above those columns alone, which are traced already."""
    if all(each.column == ALL_COLUMNS for each in columns):
        return list(columns)
    nodes, undeclared = new.project.nodes, new.undeclared_parents()

    def parents(unique_id: str) -> Iterator[str]:
        found = (*nodes[unique_id].depends_on, *undeclared.get(unique_id, ()), *new.graph.nodes.same_table(unique_id))
        return filter(nodes.__contains__, found)

    above = reachable((each.node for each in columns if each.column != ALL_COLUMNS), parents)
    project = replace(new.project, nodes={each: nodes[each] for each in above}, disabled={})
    reach = PiiReach(project, manifest_graph(project, new.lineages, undeclared), policy)
    held = {
        ColumnId(each.node, name) for each in reach.reached for name in (each.column, each.column.partition(".")[0])
    }
    return [each for each in columns if each.column == ALL_COLUMNS or each in held or (each.node, ALL_COLUMNS) in held]


def _only_new(before: Iterable[PiiFinding], after: Iterable[PiiFinding], altered: set[str]) -> list[PiiFinding]:
    known = {(folded(each.column), each.exposure): each.precision for each in before}

    def is_new(finding: PiiFinding) -> bool:
        was = known.get((folded(finding.column), finding.exposure))
        # An over-report in the old release must not hide a real flow that a change has made.
        on_path = {name for step in finding.path for name in (step, step.rpartition(".")[0])}
        return was is None or (was == "model" and finding.precision == "column" and not altered.isdisjoint(on_path))

    return list(filter(is_new, after))
