"""Traces the nodes that a run changed, and those whose parents' columns changed with them."""

from collections.abc import Collection, Iterator, Mapping

from attrs import evolve

from dbtol.catalog.intake.nodes import Nodes, Slot
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import storable, upsert
from dbtol.catalog.store.documents import (
    COLUMNS,
    FACTS,
    LINEAGE,
    Input,
    KnownColumn,
    Traced,
    digest,
    encode,
    read_sql,
)
from dbtol.columns import Tracer
from dbtol.model import Column, Kind, Node, Project, TableFacts
from dbtol.model.order import parents_first
from dbtol.model.project import TABLE_KINDS
from dbtol.model.reads import table_parents

_WITHHELD = "Its SQL holds a secret whose variable was not set when the run was read, so it is not traced."


def refresh_columns(nodes: Nodes, manifest: Project, built: Collection[str]) -> None:
    changed = {each: slot for each in nodes.changed if (slot := nodes.slots[each]).state.shown}
    texts = {}
    if any(nodes.slots[each].summary.kind in TABLE_KINDS for each in nodes.changed):
        project = _applied_project(nodes, manifest)
        known = {}
        for node, traced in _retraced(nodes, project, built):
            node_id = nodes.slots[node.unique_id].id
            known[node_id] = _merged(node, project.tables.get(node.unique_id), traced)
            texts[node_id] = _words(node, known[node_id])
        COLUMNS.write(nodes.connection, known)
    others = nodes.definitions(slot for slot in changed.values() if slot.id not in texts)
    texts |= {node_id: _words(definition.node, ()) for node_id, definition in others.items()}
    rows = [{"node_id": each, "environment_id": nodes.environment_id, "text": text} for each, text in texts.items()]
    upsert(nodes.connection, tables.words, rows)


def _applied_project(nodes: Nodes, manifest: Project) -> Project:
    """The tables as the catalog has them, which after a partial run is not as the manifest has them."""
    slots = {slot.id: slot for slot in nodes.slots.values() if slot.state.defined and slot.summary.kind in TABLE_KINDS}
    facts = FACTS.read(nodes.connection, (each for each, slot in slots.items() if slot.marks.facts))
    return evolve(
        manifest,
        nodes={found.node.unique_id: found.node for found in nodes.definitions(slots.values()).values()},
        tables={slots[each].summary.unique_id: seen for each, seen in facts.items()},
    )


def _retraced(nodes: Nodes, project: Project, built: Collection[str]) -> Iterator[tuple[Node, Traced | None]]:
    """Stores the new lineage, and yields each table whose columns may have changed."""
    slots = [nodes.slots[each] for each in project.nodes]
    stored = LINEAGE.read(nodes.connection, (slot.id for slot in slots if slot.marks.shape))
    sql = read_sql(nodes.connection, {slot.id: slot.marks.sql for slot in slots if slot.marks.sql})
    tracer = Tracer(project)
    reshaped: set[str] = set()
    fresh = {}
    for unique_id in parents_first({each: node.depends_on for each, node in project.nodes.items()}):
        node, slot = project.nodes[unique_id], nodes.slots[unique_id]
        traced = stored.get(slot.id)
        parents_changed = not reshaped.isdisjoint(node.depends_on)
        touched = parents_changed or unique_id in nodes.changed
        # A table keeps its columns until it is built again, whatever becomes of its parents'.
        settled = traced and traced.whole and not traced.gaps and unique_id not in built
        if touched and not settled and _is_traceable(slot):
            traced = fresh[slot.id] = _trace(tracer, project, slot, sql.get(slot.id))
        elif traced:
            slot.marks.outdated |= touched
            tracer.remember(node, list(traced.columns), traced.whole)
        if not touched:
            continue
        names = [column.name for column in node.columns]
        shape = digest(encode([names, node.seed_header, slot.marks.facts, traced and [*traced.columns, traced.whole]]))
        # An ephemeral model's children read its parents.
        if shape != slot.marks.shape or (node.is_ephemeral and parents_changed):
            slot.marks.shape = shape
            reshaped.add(unique_id)
        yield node, traced
    LINEAGE.write(nodes.connection, fresh)


def _is_traceable(slot: Slot) -> bool:
    return slot.summary.kind in (Kind.MODEL, Kind.SNAPSHOT) and slot.state.shown and not slot.state.external


def _trace(tracer: Tracer, project: Project, slot: Slot, sql: str | None) -> Traced:
    node, withheld = project.nodes[slot.summary.unique_id], slot.marks.withheld
    lineage = tracer.trace(node, None if withheld else sql)
    declared = {node.unique_id, *(parent.unique_id for parent in table_parents(project, node))}
    slot.state.reads_by_hand = tuple(sorted({each.unique_id for each in lineage.tables if each.unique_id} - declared))
    slot.marks.outdated = False
    columns = {
        name: tuple(Input(e.table.unique_id or e.table.relation.dotted, e.column, e.kind, e.formula) for e in edges)
        for name, edges in lineage.columns.items()
    }
    return Traced(columns, lineage.whole, (_WITHHELD,) if withheld else lineage.gaps)


def _merged(node: Node, facts: TableFacts | None, traced: Traced | None) -> tuple[KnownColumn, ...]:
    """The SQL's or the seed's columns where they are all known, since catalog.json may be older. YAML's follow."""
    seen: Mapping[str, Column] = {column.name.lower(): column for column in (facts.columns if facts else ())}
    written = {column.name.lower(): column for column in node.columns}
    own = tuple(traced.columns) if traced else node.seed_header or ()
    whole = traced.whole if traced else bool(own)
    names: dict[str, str] = {}
    for name in (*(() if whole else (each.name for each in seen.values())), *own, *(c.name for c in node.columns)):
        names.setdefault(name.lower(), name)

    def column(key: str, name: str) -> KnownColumn:
        yaml, real = written.get(key, _BLANK), seen.get(key, _BLANK)
        description = yaml.description.strip() or real.description
        labels = (yaml.tags, yaml.constraints, yaml.meta or None)
        return KnownColumn(name, real.data_type or yaml.data_type, description, *labels)

    return tuple(column(key, name) for key, name in names.items())


_BLANK = Column("")


def _words(node: Node, columns: tuple[KnownColumn, ...]) -> str:
    name = node.unique_id.split(".", 2)[-1] if node.kind is not Kind.TEST else node.name
    table, label = node.relation.identifier if node.relation else "", node.exposure.label if node.exposure else ""
    lines = (name, table, label, node.description, *(f"{column.name} {column.description}" for column in columns))
    return storable("\n".join(filter(None, lines)).casefold())
