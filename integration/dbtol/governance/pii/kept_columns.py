"""A table that dbt adds to keeps a column, with its old values, after its SQL has stopped selecting it."""

from collections.abc import Mapping

from msgspec.structs import replace

from dbtol.lineage.node_lineage import NodeLineage, PossibleInput
from dbtol.lineage.standing_tables import keeps_dropped_columns
from dbtol.model import Project


def with_kept_columns(project: Project, lineages: Mapping[str, NodeLineage]) -> dict[str, NodeLineage]:
    """A column that only catalog.json, or else YAML, gives such a table may hold a parent's column of that name."""
    found = dict(lineages)
    for unique_id, node in project.nodes.items():
        if keeps_dropped_columns(node) and (lineage := found.get(unique_id)) and lineage.whole:
            listed = (project.tables.get(unique_id) or node).columns
            kept = {column.name.lower().partition(".")[0] for column in listed} - set(map(str.lower, lineage.columns))
            possible = [
                PossibleInput(parent, name, f"Its table keeps the column {name}, which its SQL no longer selects.")
                for name in sorted(kept)
                for parent in node.depends_on
            ]
            found[unique_id] = replace(lineage, possible_inputs=(*lineage.possible_inputs, *possible))
    return found
