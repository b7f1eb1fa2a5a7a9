"""The server's part in alerts: it tracks incidents as runs arrive and as time passes."""

import time

from attrs import frozen

from dbtol.catalog.alerts.incidents import is_in_dag_run, track_incidents, watched_environments
from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.projects.environments import Environment

# A job falls overdue, a mute ends and a reminder is due without any change to its environment.
_RECHECK_SECONDS = 60
# Nothing says that a DAG run has ended. Its tasks are told of together, once they pause or have gone on for long.
_QUIET_SECONDS = 120
_LONGEST_WAIT_SECONDS = 900


@frozen
class _Seen:
    revision: str
    at: float


class AlertWatcher:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        # By environment: the revision whose incidents are recorded. Only their messages wait for a DAG run.
        self._recorded: dict[int, str] = {}
        # By environment: what was last told of, and the first and the latest change that wait for that.
        self._told: dict[int, _Seen] = {}
        self._changes: dict[int, tuple[_Seen, _Seen]] = {}

    def track(self) -> None:
        for environment in watched_environments(self._catalog.database):
            seen = _Seen(environment.revision, time.monotonic())
            is_due = self._is_due(environment, seen)
            if is_due or self._recorded.get(environment.id) != seen.revision:
                # First, so that one environment that cannot be read does not hold up the others.
                self._recorded[environment.id] = seen.revision
                if is_due:
                    self._told[environment.id] = seen
                    self._changes.pop(environment.id, None)
                track_incidents(self._catalog.view_of(environment), tell=is_due)

    def _is_due(self, environment: Environment, seen: _Seen) -> bool:
        told = self._told.get(environment.id)
        if told and told.revision == seen.revision:
            return seen.at - told.at > _RECHECK_SECONDS
        first, latest = self._changes.get(environment.id, (seen, seen))
        latest = latest if latest.revision == seen.revision else seen
        self._changes[environment.id] = first, latest
        has_waited = seen.at - latest.at >= _QUIET_SECONDS or seen.at - first.at >= _LONGEST_WAIT_SECONDS
        return has_waited or not is_in_dag_run(self._catalog.database, environment)
