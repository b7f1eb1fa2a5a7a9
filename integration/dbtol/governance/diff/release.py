"""One side of a diff."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from attrs import frozen
from msgspec.structs import replace

from dbtol.lineage.graph.column_graph import ColumnGraph
from dbtol.lineage.graph.node_lineage import NodeLineage
from dbtol.lineage.tracing.lazy_lineages import LazyLineages
from dbtol.lineage.tracing.manifest_graph import manifest_graph
from dbtol.model import Project


@frozen(slots=False, eq=False)
class Release:
    project: Project
    lineages: Mapping[str, NodeLineage]
    undeclared_parents: Callable[[], Mapping[str, Sequence[str]]]

    @staticmethod
    def of(project: Project, lineages: LazyLineages) -> "Release":
        return Release(project, lineages, lineages.undeclared_parents)

    @cached_property
    def graph(self) -> ColumnGraph:
        return manifest_graph(self.project, self.lineages, self.undeclared_parents())


def with_source_columns(project: Project, other: Project) -> Project:
    """Often only production has a catalog.json. A `*` over a source must stand for the same columns on both sides."""
    lent = {
        unique_id: replace(facts, relation=node.relation)
        for unique_id, facts in other.tables.items()
        if (node := project.nodes.get(unique_id)) and node.source and node.relation
        if node.relation.identifier.lower() == facts.relation.identifier.lower()
    }
    return replace(project, tables={**lent, **project.tables}) if lent else project
