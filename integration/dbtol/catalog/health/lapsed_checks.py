"""Freshness checks that are too old to say anything of the present."""

from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_high

from dbtol.catalog.applied_nodes import AppliedNodes
from dbtol.catalog.store.documents import DEFINITION, NodeState
from dbtol.model import Source

_PERIODS = {"minute": timedelta(minutes=1), "hour": timedelta(hours=1), "day": timedelta(days=1)}


def lapsed_checks(nodes: AppliedNodes, now: datetime) -> dict[str, datetime]:
    """By source, the time of a check that is older than the source's limit, and than twice the usual gap."""
    ages = {
        nodes.ids[unique_id]: age
        for unique_id, state in nodes.states.items()
        if state.freshness and state.freshness.status != "error" and state.defined
        if (age := now - state.freshness.checked_at) > 2 * _usual_gap(state)
    }
    with nodes.database.reading() as connection:
        definitions = DEFINITION.read(connection, ages)
    return {
        nodes.by_id[node_id].unique_id: now - ages[node_id]
        for node_id, found in definitions.items()
        if (limit := _limit(found.node.source)) and ages[node_id] > limit
    }


def _usual_gap(state: NodeState) -> timedelta:
    return median_high([later - earlier for earlier, later in pairwise(state.checks)] or [timedelta()])


def _limit(source: Source | None) -> timedelta | None:
    rule = source and (source.error_after or source.warn_after)
    return rule.count * _PERIODS[rule.period] if rule and rule.period in _PERIODS else None
