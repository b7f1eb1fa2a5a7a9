"""Traces the nodes that a run changed, and those whose parents' columns changed with them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from itertools import chain

from msgspec.structs import replace

from dbtol.catalog.ingest.node_records import NodeRecord, NodeRecords
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import storable, upsert
from dbtol.catalog.store.documents import COLUMNS, FACTS, LINEAGE, Definition, KnownColumn, digest, encode, read_sql
from dbtol.lineage import Tracer
from dbtol.lineage.code.tables_named_in_code import NamedTables
from dbtol.lineage.graph.column_graph import TRACED_KINDS, all_inputs
from dbtol.lineage.graph.node_lineage import NodeLineage, node_lineage
from dbtol.lineage.tables.declared_edges import only_declared
from dbtol.lineage.tables.standing_tables import STANDING_GAPS, differs_from_sql, standing_of, was_dropped
from dbtol.lineage.trace_cache import TraceCache
from dbtol.model import Column, Edge, EdgeKind, Influence, Kind, Lineage, Node, Project, Relation, Table, TableFacts
from dbtol.model.graph_walks import parents_first
from dbtol.model.project import TABLE_KINDS

_GUESSES = (EdgeKind.DECLARED, EdgeKind.MATCHED_BY_NAME)
_WITHHELD = "Its SQL holds a secret whose variable was not set when the run was read, so it is not traced."


def refresh_columns(
    nodes: NodeRecords, manifest: Project, built: Collection[str], added_to: Mapping[str, datetime], cache: TraceCache
) -> None:
    """`added_to` has the tables that a build does not replace, and when each was built before this run."""
    changed = {each: record for each in nodes.changed if (record := nodes.records[each]).state.shown}
    texts = {}
    if any(nodes.records[each].summary.kind in TABLE_KINDS for each in nodes.changed):
        project = _applied_project(nodes, manifest)
        lineages, touched = _retraced(nodes, project, built, added_to, cache)
        tables_by_id = {
            nodes.records[each].id: node for each, node in project.nodes.items() if node.kind in TABLE_KINDS
        }
        sources = {each for each, node in tables_by_id.items() if node.source}
        held, read, known = COLUMNS.read(nodes.connection, sources), _columns_read(lineages.values()), {}
        for node_id, node in tables_by_id.items():
            if node.unique_id in touched or node_id in sources:
                facts, traced = project.tables.get(node.unique_id), lineages.get(node.unique_id)
                columns = _merged(node, facts, traced, read.get(node.unique_id, ()))
                if node.unique_id in touched or columns != held.get(node_id):
                    known[node_id], texts[node_id] = columns, _words(node, columns)
        COLUMNS.write(nodes.connection, known)
    others = nodes.definitions(record for record in changed.values() if record.id not in texts)
    texts |= {node_id: _words(definition.node, ()) for node_id, definition in others.items()}
    rows = [{"node_id": each, "environment_id": nodes.environment_id, "text": text} for each, text in texts.items()]
    upsert(nodes.connection, tables.words, rows)


def retrace_all(nodes: NodeRecords, project_name: str, adapter: str) -> None:
    """Every table keeps the columns that it was built with."""
    macros = nodes.definitions(record for record in nodes.records.values() if record.summary.kind is Kind.MACRO)
    manifest = Project(project_name, adapter, {each.node.unique_id: each.node for each in macros.values()})
    project = _applied_project(nodes, manifest)
    stored = LINEAGE.read(nodes.connection, (nodes.records[each].id for each in project.nodes))
    tracer, fresh = _StoredSqlTracer(project), {}
    for node in tracer.tables_in_order():
        record = nodes.records[node.unique_id]
        if (old := stored.get(record.id)) is None:
            continue
        new = tracer.trace(record)
        # Its parents may have changed since it was built, and the SQL would now give other columns.
        is_settled = _is_fully_traced(old) or differs_from_sql(old.gaps)
        if is_settled and (new.gaps or list(new.columns) != list(old.columns)):
            columns = {name: new.columns.get(name) or inputs for name, inputs in old.columns.items()}
            new = replace(new, columns=columns, whole=old.whole, gaps=new.gaps + old.gaps)
            tracer.remember(node, new)
        fresh[record.id] = new
    LINEAGE.write(nodes.connection, fresh)
    nodes.save()


def _applied_project(nodes: NodeRecords, manifest: Project) -> Project:
    """The tables as the catalog has them, which after a partial run is not as the manifest has them."""
    records = {
        record.id: record
        for record in nodes.records.values()
        if record.state.defined and record.summary.kind in TABLE_KINDS
    }
    facts = FACTS.read(nodes.connection, (each for each, record in records.items() if record.digests.facts))
    digests = {
        each: record.digests.sql
        for each, record in records.items()
        if record.digests.sql and not record.digests.withheld
    }
    sql = read_sql(nodes.connection, digests)
    applied = {
        found.node.unique_id: _as_built(found, sql.get(node_id))
        for node_id, found in nodes.definitions(records.values()).items()
    }
    # Hooks call macros, and a model reads tables through a function.
    called = {each: node for each, node in manifest.nodes.items() if node.kind in (Kind.MACRO, Kind.FUNCTION)}
    return replace(
        manifest,
        nodes=called | applied,
        tables={records[each].summary.unique_id: seen for each, seen in facts.items()},
    )


def _as_built(definition: Definition, sql: str | None) -> Node:
    """A contract gives a table's columns, so an edit to it counts only once it is built."""
    node, contract = definition.node, definition.built_contract
    if contract is None:
        return replace(node, compiled_sql=sql)
    described = {column.name: column for column in node.columns}
    columns = tuple(described.get(each.name, each) for each in contract) or node.columns
    return replace(node, compiled_sql=sql, has_contract=bool(contract), columns=columns)


class _StoredSqlTracer:
    def __init__(self, project: Project, cache: TraceCache | None = None) -> None:
        self._project = project
        self._tracer = Tracer(project, keep_ephemeral=True, cache=cache)
        self._named_tables = NamedTables(project)

    def tables_in_order(self) -> list[Node]:
        nodes = self._project.nodes
        in_order = parents_first({each: node.depends_on for each, node in nodes.items()})
        return [nodes[each] for each in in_order if nodes[each].kind in TABLE_KINDS]

    def trace(self, record: NodeRecord, standing: NodeLineage | None = None, at: datetime | None = None) -> NodeLineage:
        """With `standing` and `at`, the SQL was added to a table of that lineage, last built at that time."""
        node = self._project.nodes[record.summary.unique_id]
        traced = self._tracer.trace(node, node.compiled_sql)
        if node.compiled_sql is None:
            self._tracer.not_built(node)
        elif standing and at:
            traced = self._tracer.add_to(node, traced, self._as_traced(standing, traced), at)
        elif node.kind is Kind.SNAPSHOT:
            traced = self._tracer.add_to_remembered(node, traced, full_refresh=False)
        if record.digests.withheld:
            traced = replace(traced, gaps=(_WITHHELD,))
        lineage = node_lineage(self._project, node, traced, self._named_tables)
        record.state.undeclared_parents = lineage.undeclared_parents
        return lineage

    def remember(self, node: Node, lineage: NodeLineage) -> None:
        """Of a node whose SQL the catalog lacks, the run's memory may know more."""
        declared = () if lineage.whole and not lineage.gaps else only_declared(lineage.columns)
        if differs_from_sql(lineage.gaps):
            self._tracer.remember_standing(node, list(lineage.columns), lineage.whole, declared)
        elif node.compiled_sql:
            self._tracer.remember(node, list(lineage.columns), lineage.whole, declared)

    def _as_traced(self, stored: NodeLineage, traced: Lineage) -> Lineage:
        """A stored lineage, in the tracer's records."""
        tables = {table.unique_id or table.relation.dotted: table for table in traced.tables}
        for name in {each.table for each in all_inputs(stored)} - tables.keys():
            node = self._project.nodes.get(name)
            tables[name] = Table((node and node.relation) or Relation("", "", name), name if node else None)
        return Lineage(
            columns={
                name: tuple(Edge(tables[each.table], each.column, each.kind, each.formula) for each in inputs)
                for name, inputs in stored.columns.items()
            },
            influences=tuple(Influence(tables[each.table], each.column, each.use) for each in stored.row_inputs),
            tables=tuple(tables.values()),
            gaps=stored.gaps,
            whole=stored.whole,
        )


def _is_fully_traced(lineage: NodeLineage) -> bool:
    return lineage.whole and STANDING_GAPS.issuperset(lineage.gaps)


def _is_corrected(lineage: NodeLineage, built_at: datetime | None, facts: TableFacts | None) -> bool:
    """Whether a catalog.json since its build may give other columns to a table that dbt adds to."""
    if not (built_at and facts and facts.seen_at > built_at):
        return False
    seen = {column.name.lower().partition(".")[0] for column in facts.columns}
    return differs_from_sql(lineage.gaps) or not seen.issubset(map(str.lower, lineage.columns))


def _retraced(
    nodes: NodeRecords, project: Project, built: Collection[str], added_to: Mapping[str, datetime], cache: TraceCache
) -> tuple[dict[str, NodeLineage], set[str]]:
    """Stores the new lineage. Gives every table's, and the tables whose columns may have changed."""
    tracer = _StoredSqlTracer(project, cache)
    in_order = [(node, nodes.records[node.unique_id]) for node in tracer.tables_in_order()]
    stored = LINEAGE.read(nodes.connection, (record.id for _, record in in_order if record.digests.shape))
    reshaped: set[str] = set()
    fresh, lineages, all_touched = {}, {}, set()

    def built_at(node: Node) -> datetime | None:
        return nodes.records[node.unique_id].state.built_at

    for node, record in in_order:
        traced = stored.get(record.id)
        touched = node.unique_id in nodes.changed or not reshaped.isdisjoint(node.depends_on)
        # A table keeps its columns until it is built again, whatever becomes of its parents'.
        settled = traced and _is_fully_traced(traced) and node.unique_id not in built
        stood_at = added_to.get(node.unique_id) if node.unique_id in built else None
        if traced and stood_at:
            read = {each.table for each in all_inputs(traced)}
            stood_at = None if was_dropped(project, node, read, stood_at, built_at) else stood_at
        if traced and standing_of(node, project.adapter) and node.unique_id not in built:
            stood_at = record.state.built_at
            settled = settled and not _is_corrected(traced, stood_at, project.tables.get(node.unique_id))
        if touched and not settled and _is_traceable(record):
            traced = fresh[record.id] = tracer.trace(record, traced, stood_at)
            # A full refresh changes such a table's columns, even with the same SQL.
            record.digests.outdated = differs_from_sql(traced.gaps)
        elif traced:
            record.digests.outdated |= touched
            tracer.remember(node, traced)
        if traced:
            lineages[node.unique_id] = traced
        if not touched:
            continue
        all_touched.add(node.unique_id)
        names = [column.name for column in node.columns]
        # Where the table differs from its SQL, its contract no longer speaks for it.
        own = traced and [*traced.columns, traced.whole, *STANDING_GAPS.intersection(traced.gaps)]
        shape = digest(encode([names, node.seed_header, record.digests.facts, own]))
        if shape != record.digests.shape:
            record.digests.shape = shape
            reshaped.add(node.unique_id)
    LINEAGE.write(nodes.connection, fresh)
    return lineages, all_touched


def _columns_read(lineages: Iterable[NodeLineage]) -> dict[str, dict[str, None]]:
    """By source, the columns that models are seen to read from it."""
    read: dict[str, dict[str, None]] = defaultdict(dict)
    for lineage in lineages:
        for inputs in lineage.columns.values():
            for each in inputs:
                if each.table.startswith("source.") and each.kind not in _GUESSES:
                    read[each.table][each.column] = None
        for row_input in lineage.row_inputs:
            if row_input.table.startswith("source."):
                read[row_input.table][row_input.column] = None
    return read


def _is_traceable(record: NodeRecord) -> bool:
    return record.summary.kind in TRACED_KINDS and record.state.shown and not record.state.external


def _merged(
    node: Node, facts: TableFacts | None, traced: NodeLineage | None, read: Iterable[str]
) -> tuple[KnownColumn, ...]:
    """The SQL's or the seed's columns where they are all known, else catalog.json's too. YAML is the last resort."""
    seen: Mapping[str, Column] = {column.name.lower(): column for column in (facts.columns if facts else ())}
    written = {column.name.lower(): column for column in node.columns}
    own = tuple(traced.columns) if traced else node.seed_header or ()
    whole = traced.whole if traced else bool(own)
    names: dict[str, str] = {}
    for name in chain(() if whole else (each.name for each in seen.values()), own):
        names.setdefault(name.lower(), name)
    for key, each in written.items():
        # `address.city` documents a field of the column `address`.
        if not (whole or seen) or key.partition(".")[0] in names:
            names.setdefault(key, each.name)
    for name in sorted(read):
        names.setdefault(name.lower(), name)

    columns = []
    for key, name in names.items():
        yaml, real = written.get(key, _BLANK), seen.get(key, _BLANK)
        data_type, description = real.data_type or yaml.data_type, yaml.description.strip() or real.description
        columns.append(KnownColumn(name, data_type, description, yaml.tags, yaml.constraints, yaml.meta or None))
    return tuple(columns)


_BLANK = Column("")


def _words(node: Node, columns: tuple[KnownColumn, ...]) -> str:
    name = node.unique_id.split(".", 2)[-1] if node.kind is not Kind.TEST else node.name
    table, label = node.relation.identifier if node.relation else "", node.exposure.label if node.exposure else ""
    elements = node.semantic.elements if node.semantic else ()
    semantic = [
        node.semantic.label if node.semantic else None,
        *(f"{e.name} {e.label} {e.description}" for e in elements),
    ]
    lines = (
        name,
        table,
        label,
        node.description,
        *semantic,
        *(f"{column.name} {column.description}" for column in columns),
    )
    return storable("\n".join(filter(None, lines)).casefold())
