"""What dropping or changing a resource, or one of its columns, would do."""

from attrs import evolve

from dbtol.catalog.applied_nodes import Home
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.errors import NotFoundError
from dbtol.catalog.queries.column_trace import check_column
from dbtol.catalog.queries.columns import ColumnDescriber, find_column
from dbtol.catalog.queries.imagined_change import unchanged, without_table
from dbtol.catalog.queries.resource_lists import ResourceEntry, entries, in_order
from dbtol.catalog.store.documents import Record
from dbtol.lineage.graph.column_graph import ColumnId, column_key
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.lineage.impact.change import Change, Difference
from dbtol.lineage.impact.verdicts import Verdict, judge
from dbtol.model import Kind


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
    describer, starts = ColumnDescriber(view), view.at_fault(unique_id)
    change = unchanged(view, describer.graph, unique_id)
    if column is None:
        dropped = change if view.nodes[unique_id].test else without_table(change, unique_id)
        edit = Difference("It is changed.")
    else:
        start = ColumnId(unique_id, column_key(column))
        check_column(describer, start, column)
        dropped, edit = evolve(change, dropped=start), Difference("It is changed.", (column,))
    changed = _effects(view, evolve(change, values=dict.fromkeys(starts, edit)), starts)
    return Consequences(
        unique_id=unique_id,
        column=column,
        models=sum(each.resource_type is Kind.MODEL for each in changed.values()),
        exposures=entries(view, in_order(view.linked, (each for each in changed if Kind.of(each) is Kind.EXPOSURE))),
        if_dropped=list(_effects(view, dropped, starts).values()),
        if_changed=list(changed.values()),
    )


def _effects(view: EnvironmentView, change: Change, starts: list[str]) -> dict[str, Effect]:
    """By their ids in `view.linked`. One of the `starts` is listed only if its own contract or config would fail."""
    rows = [row for each, row in judge(change).impacts.items() if each not in starts or row.verdict == "breaks"]
    rows.sort(key=lambda row: (row.verdict, Kind.of(row.unique_id) is not Kind.EXPOSURE, len(row.path)))
    effects = {}
    for row in rows:
        node, (id_at_home, home) = view.linked.nodes[row.unique_id], view.linked.origin(row.unique_id)
        effects[row.unique_id] = Effect(
            unique_id=id_at_home,
            resource_type=node.kind,
            name=node.label,
            verdict=row.verdict,
            columns=() if row.verdict == "breaks" or ALL_COLUMNS in row.columns else row.columns,
            reason=row.reason,
            owners=node.owners,
            home=home,
        )
    return effects
