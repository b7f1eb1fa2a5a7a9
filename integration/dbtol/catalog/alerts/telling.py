"""Queues what each rule still owes: every open incident that it covers is told once, and every told one's end.

That is worked out from what is stored, so a new or edited rule, a mute that ends and a restart need no other path.
"""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cached_property

from msgspec.structs import replace
from sqlalchemy import Connection, select, update

from dbtol.catalog.alerts import composing
from dbtol.catalog.alerts.coverage import Coverage, hides
from dbtol.catalog.alerts.messages import UNSETTLED, Messages, Told, by_opening
from dbtol.catalog.alerts.records import (
    Cause,
    StoredIncident,
    StoredRule,
    mark_alerts_changed,
    read_incidents,
    read_mutes,
    read_rules,
)
from dbtol.catalog.anomalies.queries import current_anomalies
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.projects.environments import now
from dbtol.catalog.store import tables
from dbtol.model.graph_walks import reachable

_AFTER_A_MUTE = "still open after a mute"


def queue_messages(connection: Connection, view: EnvironmentView, current: Mapping[str, Cause]) -> None:
    """`current` has the causes that stand, by key."""
    _Teller(connection, view, current).tell()


class _Teller:
    def __init__(self, connection: Connection, view: EnvironmentView, current: Mapping[str, Cause]) -> None:
        self._connection = connection
        self._view = view
        self._current = current
        self._now = now()
        incidents = read_incidents(connection, view.environment.id, UNSETTLED)
        self._open = [self._as_it_is_now(each) for each in incidents if each.ended_at is None]
        self._ended = [each for each in incidents if each.ended_at]
        self._mutes = read_mutes(connection, view.environment.id, ~tables.mutes.c.is_end_told)

    def tell(self) -> None:
        environment, connection = self._view.environment, self._connection
        for rule in read_rules(connection) if self._open or self._ended else ():
            messages = Messages(connection, environment.id, rule)
            told = messages.told()
            self._tell_recoveries(messages, told)
            if rule.scope.covers(environment):
                coverage = Coverage(self._view, rule.scope)
                self._tell_untold(rule, messages, coverage, told)
                self._tell_again(rule, messages, coverage, told)
        news = update(tables.incidents).filter_by(environment_id=environment.id)
        connection.execute(news.where(tables.incidents.c.news.is_not(None)).values(news=None))
        if over := [each.id for each in self._mutes if each.ends_at <= self._now]:
            connection.execute(update(tables.mutes).where(tables.mutes.c.id.in_(over)).values(is_end_told=True))
            mark_alerts_changed(connection)

    def _as_it_is_now(self, incident: StoredIncident) -> StoredIncident:
        """With the latest error, for a message that comes late."""
        latest = self._current.get(incident.cause.key, incident.cause)
        return replace(incident, cause=replace(latest, at=incident.cause.at))

    def _tell_recoveries(self, messages: Messages, told: Mapping[int, Told]) -> None:
        """Whatever the rule covers by now, and through a mute: a page that was opened must be closed."""
        still_open = by_opening(self._open, told)
        for opening_id, ended in by_opening(self._ended, told).items():
            count, thread = len(still_open.get(opening_id, ())), messages.thread_of(opening_id)
            notification = composing.recovery(self._view, ended, self._current.values(), count, thread)
            messages.queue("recovery", notification, ended)

    def _tell_untold(self, rule: StoredRule, messages: Messages, coverage: Coverage, told: Mapping[int, Told]) -> None:
        view, since = self._view, max(rule.created_at, self._imported_at or rule.created_at)
        came_and_went = [
            each
            for each in self._ended
            if each.news == "opened" and each.cause.at > since and coverage.covers(each.cause)
            if not self._is_muted(each, each.ended_at or self._now)
        ]
        if came_and_went:
            messages.queue("recovery", composing.came_and_went(view, came_and_went), came_and_went)
        untold = [each for each in self._open if each.id not in told and coverage.covers(each.cause)]
        repeats = self._repeated_falls(coverage) if any(each.cause.kind == "volume" for each in untold) else ()
        by_occasion = defaultdict(list)
        for each in untold:
            if self._is_muted(each, self._now) or (each.cause.kind == "volume" and each.cause.unique_id in repeats):
                continue
            is_new = each.news == "opened" and each.cause.at > since
            by_occasion["" if is_new else _AFTER_A_MUTE if self._was_muted(each) else "already open"].append(each)
        for occasion, incidents in sorted(by_occasion.items(), reverse=True):
            messages.queue("opening", composing.opening(view, incidents, occasion), incidents)

    def _tell_again(self, rule: StoredRule, messages: Messages, coverage: Coverage, told: Mapping[int, Told]) -> None:
        """After a mute, or as a reminder. Never while the last message waits, so an outage piles none up."""
        pause = timedelta(seconds=rule.remind_seconds) if rule.remind_seconds else None

        def is_due(incident: StoredIncident) -> bool:
            if incident.id not in told or (sent_at := told[incident.id].sent_at) is None:
                return False
            is_forgotten = pause and not incident.acknowledgement and self._now - sent_at >= pause
            return bool(is_forgotten or self._was_muted(incident))

        due = [each for each in self._open if is_due(each) and coverage.covers(each.cause)]
        due = [each for each in due if not self._is_muted(each, self._now)]
        for opening_id, incidents in by_opening(due, told).items():
            occasion = _AFTER_A_MUTE if any(map(self._was_muted, incidents)) else "reminder"
            notification = composing.opening(self._view, incidents, occasion, messages.thread_of(opening_id))
            messages.queue("reminder", notification, incidents)

    def _is_muted(self, incident: StoredIncident, at: datetime) -> bool:
        return any(
            hides(self._view, each, incident.cause) for each in self._mutes if each.started_at <= at < each.ends_at
        )

    def _was_muted(self, incident: StoredIncident) -> bool:
        """By a mute that has ended since the last call."""
        return any(each.ends_at <= self._now and hides(self._view, each, incident.cause) for each in self._mutes)

    def _repeated_falls(self, coverage: Coverage) -> set[str]:
        """A fall repeats in the tables below. A rule that covers the first hears only of that."""
        view = self._view
        fallen = {unique_id for unique_id, anomaly in current_anomalies(view) if anomaly.is_fall}
        below = (child for each in fallen if coverage.has_node(each) for child in view.children(each))
        return fallen & reachable(below, view.children).keys()

    @cached_property
    def _imported_at(self) -> datetime | None:
        """A project without a location is added by its first run, which is news."""
        query = select(tables.projects).filter_by(name=self._view.environment.project)
        project = self._connection.execute(query).one()
        return project.created_at if project.place else None
