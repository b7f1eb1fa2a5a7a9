"""Stores a run's measurements, and the anomalies in their columns."""

import zlib
from collections import defaultdict
from collections.abc import Iterable

import msgspec
from sqlalchemy import Connection

from dbtol.catalog.anomalies import records
from dbtol.catalog.anomalies.records import Anomaly
from dbtol.catalog.anomalies.tuning import DEFAULT_VALUES, tuning_of, unjudged_columns
from dbtol.catalog.anomalies.values import ColumnHistories
from dbtol.catalog.ingest.node_records import NodeRecords
from dbtol.catalog.store.database import batches
from dbtol.catalog.store.documents import DocumentKind, Record
from dbtol.model import Project
from dbtol.model.measurement import Measurement


class Measured(Record, frozen=True):
    latest: Measurement
    # The last one that read rows, if `latest` failed.
    earlier: Measurement | None = None

    @property
    def with_figures(self) -> Measurement:
        return self.earlier or self.latest


MEASURED = DocumentKind("measured", Measured)
# Compressed, since the series of one table repeat their times, and most repeat their amounts.
_HISTORIES = DocumentKind("column series", bytes)
_decode = msgspec.msgpack.Decoder(ColumnHistories).decode


def read_histories(connection: Connection, node_ids: Iterable[int]) -> dict[int, ColumnHistories]:
    return {each: _decode(zlib.decompress(body)) for each, body in _HISTORIES.read(connection, node_ids).items()}


def packed(histories: ColumnHistories) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(histories), 1)


def record_measurements(nodes: NodeRecords, project: Project | None) -> None:
    """After the run's nodes are saved. A run that comes again changes nothing, and a late one only adds history."""
    if project is None or not project.measurements:
        return
    current = defaultdict(list)
    for node_id, anomaly in records.read_current(nodes.connection, nodes.environment_id):
        if anomaly.kind == "values":
            current[node_id].append(anomaly)
    known = {nodes.records[each].id: each for each in project.measurements if each in project.nodes}
    for batch in batches(known):
        _record_batch(nodes, project, {each: known[each] for each in batch}, current)


def _record_batch(
    nodes: NodeRecords, project: Project, unique_ids: dict[int, str], current: dict[int, list[Anomaly]]
) -> None:
    connection = nodes.connection
    stored, histories = MEASURED.read(connection, unique_ids), read_histories(connection, unique_ids)
    newest, changed = {}, {}
    found: list[tuple[int, Anomaly]] = []
    ended: list[tuple[int, Anomaly]] = []
    for node_id, unique_id in unique_ids.items():
        measured, node, held = project.measurements[unique_id], project.nodes[unique_id], stored.get(node_id)
        if is_newest := held is None or measured.at > held.latest.at:
            earlier = held.with_figures if held and measured.error else None
            newest[node_id] = Measured(measured, earlier if earlier and earlier.rows_read is not None else None)
        history = histories.get(node_id)
        if is_newest and (history is None or history.is_filtered != measured.is_filtered):
            history = ColumnHistories(measured.is_filtered)
        if not measured.rows_read or history is None or history.is_filtered != measured.is_filtered:
            continue
        tuning = tuning_of(node).values
        anomalies = history.add(measured, DEFAULT_VALUES if tuning is True else tuning or None, unjudged_columns(node))
        changed[node_id] = packed(history)
        if is_newest:
            ended += [(node_id, each) for each in current[node_id]]
            found += [(node_id, each) for each in anomalies]
    MEASURED.write(connection, newest)
    _HISTORIES.write(connection, changed)
    records.end(connection, ended)
    records.store(connection, nodes.environment_id, found, current=True)
