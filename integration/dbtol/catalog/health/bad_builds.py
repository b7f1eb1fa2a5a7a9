"""Tables that were built on rows which failed a test, and that still hold them now that the cause is mended."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, select

from dbtol.catalog.applied_nodes import AppliedNodes
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import fetch
from dbtol.catalog.store.documents import FAILED
from dbtol.model import Kind, Status
from dbtol.model.graph_walks import reachable

# These show what their parents hold now.
_HOLD_NO_ROWS = ("view", "ephemeral", "materialized_view", "dynamic_table")


def built_on_bad_rows(nodes: AppliedNodes, since: datetime) -> dict[str, str]:
    """For each such table, the node whose test failed after `since`."""
    mended: dict[str, datetime] = {}
    for unique_id, node in nodes.nodes.items():
        state = nodes.states[unique_id]
        if state.failed_at and state.failed_at > since and state.verdict and state.verdict.status not in FAILED:
            for tested in filter(nodes.nodes.__contains__, node.tested):
                mended[tested] = max(state.failed_at, mended.get(tested, since))
    found = {}
    with nodes.database.reading() as connection:
        for cause, failed_at in mended.items():
            if (span := _bad_span(connection, nodes.ids[cause], failed_at)) is None:
                continue
            for below in reachable(nodes.node_graph.children(cause), nodes.node_graph.children):
                node, built_at = nodes.nodes[below], nodes.states[below].built_at
                holds_rows = node.kind is Kind.MODEL and node.materialized not in _HOLD_NO_ROWS
                if holds_rows and built_at and span[0] <= built_at < span[1] and below != cause:
                    found[below] = cause
    return found


def _bad_span(connection: Connection, node_id: int, failed_at: datetime) -> tuple[datetime, datetime] | None:
    """From the end of the build that failed the test to the start of the next. If none came, the test was at fault."""
    results = tables.results
    query = select(tables.runs.c.started_at, results.c.start, results.c.seconds).join_from(results, tables.runs)
    rows = fetch(connection, query.where(results.c.node_id == node_id, results.c.status == Status.SUCCESS.value))
    builds = [(at + timedelta(seconds=start), timedelta(seconds=seconds)) for at, start, seconds in rows]
    bad = max((began + took for began, took in builds if began <= failed_at), default=None)
    good = min((began for began, _ in builds if began > failed_at), default=None)
    return (bad, good) if bad and good else None
