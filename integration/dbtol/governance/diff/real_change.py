"""Two releases as a change, for the engine to judge."""

from collections.abc import Collection, Iterator

from dbtol.governance.diff.edits import Edits
from dbtol.governance.diff.nodes import is_uncompiled
from dbtol.governance.diff.release import Release, with_source_columns
from dbtol.lineage.impact.change import Change, Difference, Failure
from dbtol.lineage.impact.links import hidden_links
from dbtol.lineage.impact.reach import impact_of
from dbtol.lineage.trace_cache import TraceCache
from dbtol.lineage.tracing.lazy_lineages import LazyLineages
from dbtol.lineage.tracing.tracer import Tracer
from dbtol.model import Kind
from dbtol.model.declared_nodes import broken_exposures
from dbtol.model.project import BUILT_KINDS, TABLE_KINDS


def releases_of(edits: Edits, cache: TraceCache | None) -> tuple[Release, Release]:
    """What no edit reaches is traced once at most, for both."""
    old, new = edits.code.projects()
    old, new = with_source_columns(old, new), with_source_columns(new, old)
    before, after = (LazyLineages(each, Tracer(each, keep_ephemeral=True, cache=cache)) for each in (old, new))
    releases = Release.of(old, before), Release.of(new, after)
    one_sided = [each for each, node in new.nodes.items() if is_uncompiled(node) != is_uncompiled(old.nodes.get(each))]
    reached = impact_of(releases[1].graph, nodes=[*edits.of_node, *edits.code.sql, *one_sided]).nodes
    before.borrow(after, {each for each in after if each not in reached and Kind.of(each) in TABLE_KINDS})
    return releases


def real_change(
    old: Release, new: Release, edits: Edits, refreshed: Collection[str], cache: TraceCache | None
) -> Change:
    differences = dict(_lost_tables(old, new)) | edits.of_node | dict(_regrouped(old, new))
    gone = (node.unique_id for node in broken_exposures(new.project) if node.unique_id in old.project.nodes)
    return Change(
        old.project,
        new.project,
        old.lineages.get,
        new.graph,
        edits=differences,
        sql=edits.code.sql,
        failures=dict.fromkeys(gone, Failure("It depends on a node that is gone.")),
        links=hidden_links(old.project, new.project) if differences or edits.code.sql else (),
        moved=edits.moved,
        refreshed=refreshed,
        cache=cache,
    )


def _lost_tables(old: Release, new: Release) -> Iterator[tuple[str, Difference]]:
    """dbt leaves the table of a node that is gone, so what names it by hand reads on, and goes stale."""
    for unique_id, node in old.project.nodes.items():
        if node.kind in BUILT_KINDS and unique_id not in new.project.nodes:
            graph = old.graph.nodes
            for each in (*graph.children(unique_id), *graph.same_table(unique_id)):
                if each in new.project.nodes and unique_id not in graph.nodes[each].depends_on:
                    yield each, Difference(f"It reads the table of {unique_id}, which is gone.")


def _regrouped(old: Release, new: Release) -> Iterator[tuple[str, Difference]]:
    """A name in a metric's filter may come to mean another semantic model's dimension."""
    for unique_id in (each for each, node in new.project.nodes.items() if node.semantic):
        before, after = old.lineages.get(unique_id), new.lineages.get(unique_id)
        if before and after and set(before.row_inputs) != set(after.row_inputs):
            yield unique_id, Difference("It filters or groups by other dimensions.")
