"""Which anomalies began where they are seen, and which only follow from one upstream."""

from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta

from attrs import define, field, frozen

from dbtol.catalog.anomalies.records import Anomaly
from dbtol.lineage.graph.column_graph import ColumnGraph, ColumnId, column_key
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.model.graph_walks import reachable

# Tables are measured at different times, so a cause may be seen this much later than its effect.
_SEEN_LATER = timedelta(days=1)

Seen = tuple[str, Anomaly]


@frozen
class Reach:
    # Those that the values go into, with the column itself first.
    columns: Collection[ColumnId]
    # The nodes whose rows may differ, as when the column is a join's key. Anything in them may then differ.
    nodes: Collection[str]

    def has(self, unique_id: str, anomaly: Anomaly) -> bool:
        return unique_id in self.nodes or ColumnId(unique_id, column_key(anomaly.column or "")) in self.columns


@define
class Origin:
    unique_id: str
    anomaly: Anomaly
    reach: Reach
    followers: list[Seen] = field(factory=list)

    def explains(self, unique_id: str, anomaly: Anomaly) -> bool:
        # Each table's rows have an incident of their own, and alerts leave out a fall that repeats.
        if anomaly.kind == self.anomaly.kind == "volume":
            return False
        return self.anomaly.since <= anomaly.since + _SEEN_LATER and self.reach.has(unique_id, anomaly)


def origins_of(graph: ColumnGraph, seen: Sequence[Seen]) -> list[Origin]:
    """`seen` are anomalies of rows and of values, parents first."""
    if not any(anomaly.column for _, anomaly in seen):
        return [Origin(unique_id, anomaly, Reach((), ())) for unique_id, anomaly in seen]
    origins: list[Origin] = []
    for unique_id, anomaly in seen:
        if cause := next((each for each in origins if each.explains(unique_id, anomaly)), None):
            cause.followers.append((unique_id, anomaly))
            continue
        new = Origin(unique_id, anomaly, _reach(graph, unique_id, anomaly))
        # A source that points at a model has no parents, so it came before what that model is made from.
        for earlier in [each for each in origins if new.explains(each.unique_id, each.anomaly)]:
            origins.remove(earlier)
            new.followers += [(earlier.unique_id, earlier.anomaly), *earlier.followers]
        origins.append(new)
    return origins


def _reach(graph: ColumnGraph, unique_id: str, anomaly: Anomaly) -> Reach:
    def below(node: str) -> list[str]:
        return [*graph.nodes.children(node), *graph.nodes.same_table(node)]

    if anomaly.column is None:
        return Reach((), reachable([unique_id], below))

    def outputs(column: ColumnId) -> Iterator[ColumnId]:
        return (edge.target for edge in graph.outputs(column))

    columns = reachable([ColumnId(unique_id, column_key(anomaly.column))], outputs)
    untraced = [each.node for each in columns if each.column == ALL_COLUMNS]
    deciding = [use.node for each in columns for use in graph.row_uses(each)]
    return Reach(columns, reachable([*untraced, *deciding], below))
