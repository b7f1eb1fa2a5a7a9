"""Notes which table each node builds or reads, so that projects can be linked without reading their nodes."""

from sqlalchemy import delete

from dbtol.catalog.intake.nodes import Nodes
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import batches, storable, upsert
from dbtol.model.project import BUILT_KINDS, TABLE_KINDS

# A name is part of an index, whose entries PostgreSQL limits.
_LONGEST_NAME = 600


def save_relations(nodes: Nodes) -> None:
    table, rows, gone = tables.relations, [], []
    for slot in (nodes.slots[each] for each in nodes.changed):
        if slot.summary.kind not in TABLE_KINDS:
            continue
        name = storable(slot.summary.relation or "").casefold()
        if slot.state.shown and not slot.state.external and 0 < len(name) <= _LONGEST_NAME:
            # Where a warehouse has no databases, the schema stands for one.
            facts = {"built": slot.summary.kind in BUILT_KINDS, "database": name.partition(".")[0], "name": name}
            rows.append({"node_id": slot.id, "environment_id": nodes.environment_id, **facts})
        else:
            gone.append(slot.id)
    upsert(nodes.connection, table, rows)
    for batch in batches(gone):
        nodes.connection.execute(delete(table).where(table.c.node_id.in_(batch)))
