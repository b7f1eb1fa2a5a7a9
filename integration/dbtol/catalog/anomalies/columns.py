"""Each table's column history, from one catalog.json to the next."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from dbtol.catalog.anomalies import records
from dbtol.catalog.anomalies.records import SCHEMA_SERIES, Anomaly, ColumnChange
from dbtol.catalog.anomalies.tuning import tuning_of
from dbtol.catalog.ingest.node_records import NodeRecords
from dbtol.catalog.store.documents import FACTS
from dbtol.lineage.graph.column_graph import column_key
from dbtol.model import Column, Kind, Project, TableFacts


def record_column_changes(nodes: NodeRecords, project: Project, newer: Mapping[int, TableFacts]) -> None:
    """Before `newer` replaces the stored facts. A table's first columns are no change."""
    connection = nodes.connection
    changed = {nodes.records[each].id: each for each in nodes.changed if nodes.records[each].id in newer}
    if not (stored := FACTS.read(connection, changed)):
        return
    current = defaultdict(list)
    for node_id, held in records.read_current(connection, nodes.environment_id):
        if held.kind == "schema":
            current[node_id].append(held)
    worrying: list[tuple[int, Anomaly]] = []
    harmless: list[tuple[int, Anomaly]] = []
    ended: list[tuple[int, Anomaly]] = []
    for node_id, before in stored.items():
        after, node = newer[node_id], project.nodes.get(changed[node_id])
        if not (node and before.columns and after.columns):
            continue
        if not (changes := tuple(_changes(before.columns, after.columns))):
            continue
        at = after.seen_at
        anomaly = Anomaly(
            kind="schema", series=SCHEMA_SERIES, at=at, since=at, columns=changes, usual_at=before.seen_at
        )
        undone = [held for held in current[node_id] if set(map(_inverse, held.columns)) <= set(changes)]
        ended += [(node_id, held) for held in current[node_id] if held in undone or held.has_lapsed(at)]
        news = set(changes).difference(*(map(_inverse, held.columns) for held in undone))
        # A model gains a column because someone wrote it, or because a source did, which is told of itself.
        worries = any(node.kind is Kind.SOURCE or each.change != "added" for each in news)
        (worrying if worries and tuning_of(node).schema else harmless).append((node_id, anomaly))
    records.end(connection, ended)
    records.store(connection, nodes.environment_id, worrying, current=True)
    records.store(connection, nodes.environment_id, harmless, current=False)


def _changes(before: Iterable[Column], after: Iterable[Column]) -> Iterator[ColumnChange]:
    """Those that can break a reader come first."""
    old, new = ({column_key(each.name): each for each in columns} for columns in (before, after))
    for key, column in old.items():
        if key not in new:
            yield ColumnChange(column.name, "dropped", old_type=_type(column))
        elif _type(column) and _type(new[key]) and _type(column) != _type(new[key]):
            yield ColumnChange(column.name, "retyped", old_type=_type(column), new_type=_type(new[key]))
    for key, column in new.items():
        if key not in old:
            yield ColumnChange(column.name, "added", new_type=_type(column))


def _type(column: Column) -> str | None:
    return column.data_type and column.data_type.lower()


def _inverse(change: ColumnChange) -> ColumnChange:
    swapped = {"old_type": change.new_type, "new_type": change.old_type}
    if change.change == "retyped":
        return ColumnChange(change.column, "retyped", **swapped)
    return ColumnChange(change.column, "added" if change.change == "dropped" else "dropped", **swapped)
