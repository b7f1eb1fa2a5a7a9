"""What dropping or changing a resource, or one of its columns, would do."""

from collections import defaultdict
from typing import Literal

from dbtol.catalog.applied_nodes import Home
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.errors import NotFoundError
from dbtol.catalog.queries.breaks import BreakFinder
from dbtol.catalog.queries.column_trace import check_column
from dbtol.catalog.queries.columns import ColumnDescriber, find_column
from dbtol.catalog.queries.resource_lists import ResourceEntry, entries, in_order
from dbtol.catalog.store.documents import Record
from dbtol.lineage.column_graph import ColumnId, column_key
from dbtol.lineage.impact.reach import Impact, impact_of, impact_with_nodes, why_reached
from dbtol.model import Kind
from dbtol.wording import listed

Verdict = Literal["breaks", "changes"]


class Effect(Record, frozen=True):
    unique_id: str
    resource_type: Kind
    name: str
    verdict: Verdict
    # Those that would go or hold other values. Empty if the rows may differ.
    columns: tuple[str, ...]
    reason: str
    owners: tuple[str, ...]
    # Of a node of another project.
    home: Home | None = None


class Consequences(Record, frozen=True):
    unique_id: str
    column: str | None
    # The models and the exposures that a change reaches.
    models: int
    exposures: list[ResourceEntry]
    # What breaks comes first, then the exposures, then the nearest.
    if_dropped: list[Effect]
    if_changed: list[Effect]


def consequences_of(view: EnvironmentView, text: str) -> Consequences:
    """Reads NODE or NODE.COLUMN."""
    if "." not in text or view.lookup(text):
        return consequences(view, text)
    try:
        node, column = find_column(view, text)
    except NotFoundError:
        # In `store.ordrs` the mistake is the table, if `store` is a collection of sources or a package.
        prefix = f".{text.rpartition('.')[0]}."
        if any(prefix in f".{each}" for each in view.nodes):
            return consequences(view, text)
        raise
    return consequences(view, node.unique_id, column)


def consequences(view: EnvironmentView, name: str, column: str | None = None) -> Consequences:
    unique_id = view.find(name).unique_id
    finder = _EffectFinder(view)
    if_dropped, changed = finder.of_node(unique_id) if column is None else finder.of_column(unique_id, column)
    if_changed = finder.effects(changed, {}, view.at_fault(unique_id))
    return Consequences(
        unique_id=unique_id,
        column=column,
        models=sum(each.resource_type is Kind.MODEL for each in if_changed),
        exposures=entries(view, in_order(view.linked, changed.exposures)),
        if_dropped=if_dropped,
        if_changed=if_changed,
    )


class _EffectFinder:
    def __init__(self, view: EnvironmentView) -> None:
        self._view = view
        self._linked = view.linked
        self._describer = ColumnDescriber(view)
        self._graph = self._describer.graph

    def of_node(self, unique_id: str) -> tuple[list[Effect], Impact]:
        """The effects of dropping it, and what a change to it reaches."""
        starts = self._view.at_fault(unique_id)
        if self._view.nodes[unique_id].test:
            return [], impact_of(self._graph, nodes=starts)
        finder = BreakFinder(self._view, self._graph)
        finder.drop_table(unique_id)
        on_spine = finder.readers_of_time_spine(unique_id)
        reached = self._with_readers(impact_of(self._graph, nodes=starts), on_spine, unique_id)
        breaks = dict.fromkeys(on_spine, f"{unique_id} is its time spine.") | finder.breaks
        return self.effects(reached, breaks, starts), reached

    def of_column(self, unique_id: str, name: str) -> tuple[list[Effect], Impact]:
        start = ColumnId(unique_id, column_key(name))
        check_column(self._describer, start, name)
        finder = BreakFinder(self._view, self._graph)
        gone = finder.drop_column(start)
        on_spine = finder.readers_of_time_spine(unique_id)
        breaks = dict.fromkeys(on_spine, f"{unique_id} is its time spine.") | finder.breaks
        changed = impact_of(self._graph, columns=[start])
        # Whoever drops the column edits its own model's contract and config too, so that break goes no further.
        reached = impact_with_nodes(self._graph, changed.columns, [each for each in breaks if each != unique_id])
        dropped = self.effects(reached, breaks, [] if unique_id in breaks else [unique_id], gone)
        return dropped, self._with_readers(changed, on_spine, unique_id)

    def _with_readers(self, reached: Impact, readers: list[str], table: str) -> Impact:
        """Adds readers of the table that the graph does not know, and all below them."""
        below = {each: parent or table for each, parent in impact_of(self._graph, nodes=readers).nodes.items()}
        return Impact(reached.columns, {**below, **reached.nodes})

    def effects(
        self,
        reached: Impact,
        breaks: dict[str, str],
        skipped: list[str],
        gone: dict[ColumnId, ColumnId | None] | None = None,
    ) -> list[Effect]:
        columns: dict[str, list[ColumnId]] = defaultdict(list)
        for column in reached.columns:
            columns[column.node].append(column)
        effects = []
        for unique_id in dict.fromkeys([*breaks, *columns, *reached.nodes]):
            if unique_id in skipped or unique_id not in self._linked.nodes:
                continue
            names: tuple[str, ...] = ()
            if unique_id in breaks:
                reason = breaks[unique_id]
            elif (parent := reached.nodes.get(unique_id)) in breaks:
                reason = f"It reads {parent}, which breaks."
            elif unique_id in reached.nodes:
                reason = why_reached(self._graph, reached, unique_id)
            else:
                names = tuple(map(self._graph.spelling, columns[unique_id]))
                is_lost = gone is not None and all(each in gone for each in columns[unique_id])
                reason = f"{'It loses' if is_lost else 'Other values in'} {listed(names, len(names))}."
            node, (id_at_home, home) = self._linked.nodes[unique_id], self._linked.origin(unique_id)
            effects.append(
                Effect(
                    unique_id=id_at_home,
                    resource_type=node.kind,
                    name=node.label,
                    verdict="breaks" if unique_id in breaks else "changes",
                    columns=names,
                    reason=reason,
                    owners=node.owners,
                    home=home,
                )
            )
        return sorted(effects, key=lambda each: (each.verdict != "breaks", each.resource_type is not Kind.EXPOSURE))
