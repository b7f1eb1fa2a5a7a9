"""Stores the lineage and the columns of semantic models, metrics and saved queries."""

from dbtol.catalog.ingest.node_records import NodeRecords
from dbtol.catalog.store.documents import COLUMNS, LINEAGE, KnownColumn
from dbtol.lineage.graph.node_lineage import NodeLineage
from dbtol.lineage.tracing.semantic_layer import semantic_lineages
from dbtol.model import Node
from dbtol.model.project import SEMANTIC_KINDS


def refresh_semantic_layer(nodes: NodeRecords, adapter: str) -> None:
    """All at once, since a filter may name a dimension of any semantic model."""
    if not any(nodes.records[each].summary.kind in SEMANTIC_KINDS for each in nodes.changed):
        return
    records = [each for each in nodes.records.values() if each.state.shown and each.summary.kind in SEMANTIC_KINDS]
    defined = {found.node.unique_id: found.node for found in nodes.definitions(records).values()}
    lineages, columns = {}, {}
    for unique_id, lineage in semantic_lineages(defined.values(), adapter).items():
        record = nodes.records[unique_id]
        record.state.undeclared_parents = lineage.undeclared_parents
        lineages[record.id] = lineage
        columns[record.id] = _columns(defined[unique_id], lineage)
    LINEAGE.write(nodes.connection, lineages)
    COLUMNS.write(nodes.connection, columns)


def _columns(node: Node, lineage: NodeLineage) -> tuple[KnownColumn, ...]:
    described = {each.name: each.description for each in (node.semantic.elements if node.semantic else ())}
    return tuple(KnownColumn(name, description=described.get(name, "")) for name in lineage.columns)
