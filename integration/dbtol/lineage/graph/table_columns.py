"""Every column that a table is known to have."""

from dbtol.lineage.graph.column_graph import ColumnGraph, column_key
from dbtol.model import Node, Project


def table_columns(project: Project, graph: ColumnGraph, node: Node) -> dict[str, str]:
    """Spellings by column key. The SQL or the seed's header if it has them all, else all that anything tells of."""
    lineage = graph.lineage(node.unique_id)
    names = list(lineage.columns) if lineage else list(node.seed_header or ())
    if not (lineage.whole if lineage else names):
        facts = project.tables.get(node.unique_id)
        names += [column.name for column in (facts.columns if facts else node.columns)]
        names += graph.columns_read_from(node.unique_id)
    return {column_key(name): name for name in reversed(names)}
