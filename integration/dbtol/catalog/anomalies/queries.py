"""What is unusual now, and what was unusual about one node."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, timezone
from typing import Literal

from dbtol.catalog.anomalies.records import SERIES, TABLE_SERIES, Anomaly, AnomalyKind, ColumnChange, read_history
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.store.documents import Record
from dbtol.lineage.graph.column_graph import ColumnGraph, ColumnId, column_key
from dbtol.model.graph_walks import parents_first
from dbtol.wording import listed


class Finding(Record, frozen=True):
    """One line of the overview."""

    reason_id: AnomalyKind | Literal["silence"]
    # None for a job.
    unique_id: str | None
    name: str
    reason: str
    since: datetime


class ColumnHistoryEntry(Record, frozen=True):
    at: datetime
    change: ColumnChange
    # What reads a dropped or retyped column today.
    readers: list[str]


def findings(view: EnvironmentView) -> list[Finding]:
    """Overdue jobs, then anomalies from the top of the graph down, since a fall repeats in the tables below."""
    jobs = [Finding("silence", None, each.job, each.words, each.overdue_at) for each in view.noticed.overdue]
    return jobs + node_findings(view)


def current_anomalies(view: EnvironmentView) -> list[tuple[str, Anomaly]]:
    """With their nodes' unique ids."""
    found = ((view.by_id[node_id].unique_id, each) for node_id, each in view.noticed.anomalies if node_id in view.by_id)
    return [(unique_id, each) for unique_id, each in found if unique_id in view.nodes]


def node_findings(view: EnvironmentView) -> list[Finding]:
    if not (anomalies := current_anomalies(view)):
        return []
    order = {each: index for index, each in enumerate(parents_first({each: view.parents(each) for each in view.nodes}))}
    graph = view.column_graph()
    return [
        Finding(each.kind, node, view.nodes[node].label, _with_readers(view, graph, node, each), each.since)
        for node, each in sorted(anomalies, key=lambda pair: order[pair[0]])
    ]


def node_anomalies(view: EnvironmentView, unique_id: str) -> list[Anomaly]:
    """Past ones too, newest first."""
    with view.database.reading() as connection:
        return read_history(connection, view.ids[unique_id])


def column_history(view: EnvironmentView, unique_id: str) -> list[ColumnHistoryEntry]:
    """Newest first."""
    graph = view.column_graph()
    return [
        ColumnHistoryEntry(anomaly.at, change, _readers(view, graph, unique_id, change))
        for anomaly in node_anomalies(view, unique_id)
        for change in anomaly.columns
    ]


def daily_rows(view: EnvironmentView, unique_id: str) -> dict[str, dict[date, int]]:
    """The last count of each day, by what is counted."""
    node_id = view.ids[unique_id]
    with view.database.reading() as connection:
        history = SERIES.read(connection, [node_id]).get(node_id, {})
    points = [
        (*each, name) for name, series in history.items() if name.startswith("volume") for each in series.points()
    ]
    found: dict[str, dict[date, int]] = defaultdict(dict)
    for at, rows, name in sorted(points):
        found[rows_title(name)][datetime.fromtimestamp(at, timezone.utc).date()] = int(rows)
    return dict(found)


def still_learning(view: EnvironmentView, unique_ids: Iterable[str]) -> dict[str, str]:
    """The tables whose rows are counted, but not yet for long enough to judge them fully. Each has the reason."""
    with view.database.reading() as connection:
        histories = SERIES.read(connection, (view.ids[each] for each in unique_ids))
    found = {}
    for node_id, history in histories.items():
        counted = [name for name in history if name.startswith("volume")]
        # Its last build shows how it is built now.
        name = max(counted, key=lambda each: history[each].last_at, default=None)
        if name and (words := history[name].still_learning(is_increment="increment" in name)):
            found[view.by_id[node_id].unique_id] = words
    return found


def rows_title(series: str) -> str:
    if series == TABLE_SERIES:
        return "Rows in the table"
    return "Rows of an incremental build" if "increment" in series else "Rows of a full build"


def _with_readers(view: EnvironmentView, graph: ColumnGraph, unique_id: str, anomaly: Anomaly) -> str:
    read = [(each.column, names) for each in anomaly.columns if (names := _readers(view, graph, unique_id, each))]
    sentences = (f"{column} is read by {listed(names, len(names))}" for column, names in read)
    return "; ".join((anomaly.words, *sentences))


def _readers(view: EnvironmentView, graph: ColumnGraph, unique_id: str, change: ColumnChange) -> list[str]:
    if change.change == "added" or unique_id not in view.nodes:
        return []
    column = ColumnId(unique_id, column_key(change.column))
    edges = list(graph.outputs(column))
    certain = [
        *(edge.target.node for edge in edges if not edge.doubt),
        *(use.node for use in graph.row_uses(column)),
        *graph.tests(column),
    ]
    doubtful = [edge.target.node for edge in edges if edge.target.node not in certain]
    return [
        view.nodes[each].label + ("" if each in certain else " (perhaps)")
        for each in dict.fromkeys(certain + doubtful)
        if each in view.nodes and each != unique_id
    ]
