"""A table that dbt does not replace may hold data that its SQL has stopped selecting."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from dbtol.lineage.graph.column_graph import column_key
from dbtol.lineage.graph.node_lineage import NodeLineage, PossibleInput
from dbtol.lineage.tables.standing_tables import Response, keeps_table_of, standing_of
from dbtol.model import Node, Project
from dbtol.model.memory import BuiltTable, PackedLineage

_KEEPS = "Its table keeps the column {}, which its SQL no longer selects."
_OLD_QUERY = "Until a full refresh it runs its old query, which selects {}."


def with_kept_columns(
    project: Project, lineages: Mapping[str, NodeLineage], remembered: Mapping[str, tuple[BuiltTable, PackedLineage]]
) -> dict[str, NodeLineage]:
    """`remembered` has tables as they were last built."""
    found = dict(lineages)
    for unique_id, node in project.nodes.items():
        standing, lineage = standing_of(node, project.adapter), found.get(unique_id)
        if standing and standing.to_dropped_column is Response.IGNORES and lineage:
            kept = list(_listed_inputs(project, node, lineage))
            if unique_id in remembered:
                kept += _remembered_inputs(project, node, lineage, *remembered[unique_id], standing.keeps_query)
            former_parents = {each.table for each in kept if each.table in project.nodes} - {
                unique_id,
                *node.depends_on,
            }
            found[unique_id] = replace(
                lineage,
                possible_inputs=(*lineage.possible_inputs, *kept),
                undeclared_parents=tuple(sorted({*lineage.undeclared_parents, *former_parents})),
            )
    return found


def _listed_inputs(project: Project, node: Node, lineage: NodeLineage) -> Iterator[PossibleInput]:
    """A column that only catalog.json, or else YAML, gives the table may hold a parent's column of that name."""
    listed = (project.tables.get(node.unique_id) or node).columns if lineage.whole else ()
    kept = {column.name.lower().partition(".")[0] for column in listed} - set(map(str.lower, lineage.columns))
    return (PossibleInput(parent, name, _KEEPS.format(name)) for name in sorted(kept) for parent in node.depends_on)


def _remembered_inputs(
    project: Project, node: Node, lineage: NodeLineage, built: BuiltTable, before: PackedLineage, keeps_query: bool
) -> Iterator[PossibleInput]:
    if not keeps_table_of(node, project.adapter, built.added_to_as):
        return
    facts = project.tables.get(node.unique_id)
    seen = {column_key(each.name) for each in facts.columns} if facts and facts.seen_at > built.at else None
    selected = {
        column_key(name): {(each.table, each.column) for each in inputs} for name, inputs in lineage.columns.items()
    }
    for name, edges in before.unpacked().columns.items():
        key = column_key(name)
        if (seen is None or key in seen) and (keeps_query or key not in selected):
            for edge in edges:
                table = edge.table.unique_id or edge.table.relation.dotted
                if (table, edge.column) not in selected.get(key, ()):
                    reason = _OLD_QUERY.format(edge.column) if keeps_query else _KEEPS.format(name)
                    yield PossibleInput(table, column_key(edge.column), reason)
