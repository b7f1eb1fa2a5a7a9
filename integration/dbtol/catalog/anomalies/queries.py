"""What is unusual now, and what was unusual about one node."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, timezone
from typing import Literal

from dbtol.catalog.anomalies.origins import Origin, origins_of
from dbtol.catalog.anomalies.records import (
    FILTER_SERIES,
    SERIES,
    TABLE_SERIES,
    Anomaly,
    AnomalyKind,
    ColumnChange,
    read_anomalies,
)
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.store.documents import Record
from dbtol.lineage.graph.column_graph import ColumnGraph, ColumnId, column_key
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.model import Kind
from dbtol.model.graph_walks import parents_first
from dbtol.model.project import BUILT_KINDS
from dbtol.wording import listed


class Finding(Record, frozen=True):
    """One line of the overview."""

    reason_id: AnomalyKind | Literal["silence"]
    # None for a job.
    unique_id: str | None
    name: str
    reason: str
    since: datetime
    # The one that has unusual values.
    column: str | None = None
    usual_at: datetime | None = None


class ColumnHistoryEntry(Record, frozen=True):
    at: datetime
    change: ColumnChange
    # What reads a dropped or retyped column today.
    readers: list[str]


def findings(view: EnvironmentView) -> list[Finding]:
    """Overdue jobs, then anomalies from the top of the graph down."""
    jobs = [Finding("silence", None, each.job, each.words, each.overdue_at) for each in view.noticed.overdue]
    return jobs + node_findings(view)


def current_anomalies(view: EnvironmentView) -> list[tuple[str, Anomaly]]:
    """With their nodes' unique ids."""
    found = ((view.by_id[node_id].unique_id, each) for node_id, each in view.noticed.anomalies if node_id in view.by_id)
    return [(unique_id, each) for unique_id, each in found if unique_id in view.nodes]


def node_findings(view: EnvironmentView) -> list[Finding]:
    """An anomaly that follows from one upstream is told with that one."""
    if not (anomalies := current_anomalies(view)):
        return []
    order = {each: index for index, each in enumerate(parents_first({each: view.parents(each) for each in view.nodes}))}
    graph = view.column_graph()
    # Where a seed stands in for a source, the source is what the models name.
    anomalies.sort(key=lambda pair: (view.nodes[pair[0]].kind is not Kind.SOURCE, order[pair[0]], bool(pair[1].column)))
    spreading = [pair for pair in anomalies if pair[1].kind in ("volume", "values")]
    reasons = [(each.unique_id, each.anomaly, _with_reach(view, graph, each)) for each in origins_of(graph, spreading)]
    reasons += [
        (node, each, _with_readers(view, graph, node, each))
        for node, each in anomalies
        if each.kind not in ("volume", "values")
    ]
    return [
        Finding(each.kind, node, view.nodes[node].label, reason, each.since, each.column, each.usual_at)
        for node, each, reason in sorted(reasons, key=lambda found: order[found[0]])
    ]


def _with_reach(view: EnvironmentView, graph: ColumnGraph, origin: Origin) -> str:
    def name(unique_id: str, column: str | None) -> str:
        return view.nodes[unique_id].label + (f".{column}" if column else "")

    own = {origin.unique_id, *graph.nodes.same_table(origin.unique_id)}
    sentences = [origin.anomaly.words]
    if origin.anomaly.column:
        reached = [each for each in origin.reach.columns if each.node in view.nodes and each.node not in own]
        columns = [name(*each) for each in reached if each.column != ALL_COLUMNS and Kind.of(each.node) in BUILT_KINDS]
        nodes = dict.fromkeys(each for each in origin.reach.nodes if each in view.nodes and each not in own)
        below = dict.fromkeys([*nodes, *(each.node for each in reached)])
        consumers = [
            name(each, None) for kind in (Kind.EXPOSURE, Kind.METRIC) for each in below if Kind.of(each) is kind
        ]
        tables = [name(each, None) for each in nodes if view.nodes[each].kind in BUILT_KINDS]
        for words, names in (("it reaches", consumers), ("it goes into", columns), ("it may alter", tables)):
            sentences += [f"{words} {listed(names, len(names))}"] if names else []
    if followers := dict.fromkeys(name(node, each.column) for node, each in origin.followers if node not in own):
        sentences.append(f"also unusual: {listed(followers, len(followers))}")
    return "; ".join(sentences)


def node_anomalies(view: EnvironmentView, unique_id: str) -> list[Anomaly]:
    """Past ones too, newest first."""
    with view.database.reading() as connection:
        return [each for _, each in read_anomalies(connection, [view.ids[unique_id]])]


def column_history(view: EnvironmentView, unique_id: str) -> list[ColumnHistoryEntry]:
    """Newest first."""
    return column_histories(view, [unique_id]).get(unique_id, [])


def column_histories(view: EnvironmentView, unique_ids: Iterable[str]) -> dict[str, list[ColumnHistoryEntry]]:
    graph, found = view.column_graph(), defaultdict(list)
    with view.database.reading() as connection:
        anomalies = read_anomalies(connection, (view.ids[each] for each in unique_ids))
    for node_id, anomaly in anomalies:
        unique_id = view.by_id[node_id].unique_id
        for change in anomaly.columns:
            found[unique_id].append(ColumnHistoryEntry(anomaly.at, change, _readers(view, graph, unique_id, change)))
    return dict(found)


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
    if series == FILTER_SERIES:
        return "Rows in its filter"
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
