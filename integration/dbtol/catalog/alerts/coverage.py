"""Which incidents a rule covers, and which a mute hides."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import msgspec
from sqlalchemy import select

from dbtol.catalog.alerts.causes import involved
from dbtol.catalog.alerts.records import Cause, Mute, Scope
from dbtol.catalog.answer_cache import per_view
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.store import tables
from dbtol.catalog.store.documents import Record
from dbtol.errors import DbtOlError
from dbtol.messages import log
from dbtol.model import Kind
from dbtol.model.project import BUILT_KINDS, Group
from dbtol.selectors.pasted import read_pasted
from dbtol.wording import counted, listed

_KINDS_IN_ORDER = (Kind.MODEL, Kind.SEED, Kind.SNAPSHOT, Kind.SOURCE, Kind.TEST)


class CoveredNodes(Record, frozen=True):
    """What a rule covers in one environment."""

    project: str
    environment: str
    # By resource type.
    counts: dict[str, int]
    # Of the tables.
    names: list[str]

    @property
    def summary(self) -> str:
        counts = ", ".join(counted(count, kind) for kind, count in self.counts.items())
        return f"{self.project} ({self.environment}): {counts or 'no node'}"

    @property
    def words(self) -> str:
        return self.summary + (f" ({listed(self.names, len(self.names))})" if self.names else "")


class Coverage:
    """Of one rule, in one environment."""

    def __init__(self, view: EnvironmentView, scope: Scope) -> None:
        self._view = view
        self._scope = scope
        self._owners = {each.casefold() for each in scope.owners}

    def covers(self, cause: Cause) -> bool:
        if not self._scope.has_kind(cause.kind):
            return False
        # A run that failed as a whole concerns every team, even if one team's file stopped it.
        return cause.kind == "run" or not (nodes := involved(self._view, cause)) or self._has(nodes, cause.unique_id)

    def has_node(self, unique_id: str) -> bool:
        return self._has([unique_id, *self._view.at_fault(unique_id)], unique_id)

    def nodes(self) -> CoveredNodes:
        view = self._view
        own = (node for each, node in view.nodes.items() if not view.states[each].external)
        watched = (node for node in own if node.test or node.kind in BUILT_KINDS or node.kind is Kind.SOURCE)
        found = [node for node in watched if self.has_node(node.unique_id)]
        counts = Counter(Kind.TEST if node.test else node.kind for node in found)
        return CoveredNodes(
            project=view.environment.project,
            environment=view.environment.name,
            counts={kind.value: counts[kind] for kind in _KINDS_IN_ORDER if counts[kind]},
            names=sorted(node.label for node in found if not node.test),
        )

    def _has(self, nodes: Sequence[str], own: str | None) -> bool:
        if self._selected is not None and self._selected.isdisjoint(nodes):
            return False
        if self._scope.exclude and _is_within(self._view, self._excluded, nodes, own):
            return False
        return not self._owners or any(self._owners & answering_for(self._view, each) for each in nodes)

    @cached_property
    def _selected(self) -> frozenset[str] | None:
        return _selection(self._view, self._scope.select) if self._scope.select else None

    @cached_property
    def _excluded(self) -> frozenset[str]:
        return _selection(self._view, self._scope.exclude) or frozenset()


def hides(view: EnvironmentView, mute: Mute, cause: Cause) -> bool:
    if not mute.selector:
        return True
    return _is_within(view, _muted(view, mute.selector), involved(view, cause), cause.unique_id)


def answering_for(view: EnvironmentView, unique_id: str) -> set[str]:
    """Its own owners and its group's, case-folded."""
    node = view.nodes[unique_id]
    group = _groups(view).get(node.group or "")
    of_group = (group.owner.name, group.owner.email) if group else ()
    return {each.casefold() for each in (*node.owners, *of_group) if each}


def unmatched(views: Sequence[EnvironmentView], selector: str) -> list[str]:
    """A warning for each part of the selector that matches nothing in any of them."""
    warnings = []
    for word in dict.fromkeys(selector.split()):
        if views and not any(view.selector.select(word) for view in views):
            hint = next(filter(None, (view.selector_hint(word) for view in views)), None)
            warnings.append(f"{word!r} selects nothing yet" + (f". {hint}" if hint else ""))
    return warnings


def _is_within(view: EnvironmentView, chosen: frozenset[str], nodes: Sequence[str], own: str | None) -> bool:
    """dbt selects a test with any of its parents. Here it goes with what it tests, unless it is chosen by itself."""
    node = view.nodes.get(own or "")
    if node and node.test and node.unique_id in chosen and chosen.isdisjoint(node.depends_on):
        return True
    tables_in_doubt = [each for each in nodes if not view.nodes[each].test]
    return bool(tables_in_doubt) and chosen.issuperset(tables_in_doubt)


@per_view
def _muted(view: EnvironmentView, selector: str) -> frozenset[str]:
    pasted = read_pasted(selector)
    return _selection(view, pasted.select, pasted.exclude) or frozenset()


@per_view
def _selection(view: EnvironmentView, selector: str, exclude: str = "") -> frozenset[str] | None:
    """None if it cannot be used. Callers then send too much, and never too little."""
    try:
        return frozenset(view.selector.select(selector, exclude))
    except DbtOlError as error:
        log.warning("a selector of an alert or a mute is ignored: %s", error)
        return None


@per_view
def _groups(view: EnvironmentView) -> dict[str, Group]:
    with view.database.reading() as connection:
        stored = connection.scalar(select(tables.environments.c.groups).filter_by(id=view.environment.id))
    return msgspec.json.decode(stored or b"{}", type=dict[str, Group])
