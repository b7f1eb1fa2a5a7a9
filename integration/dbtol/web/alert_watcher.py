"""The server's part in alerts: it tracks incidents as runs arrive and as time passes."""

import time

from attrs import frozen

from dbtol.catalog.alerts.incidents import is_in_dag_run, track_incidents, watched_environments
from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.projects.environments import Environment

# A job falls overdue without any change to its environment.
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
        # By environment: what was last tracked, and the first and the latest change that wait for that.
        self._tracked: dict[int, _Seen] = {}
        self._changes: dict[int, tuple[_Seen, _Seen]] = {}

    def track(self) -> None:
        for environment in watched_environments(self._catalog.database):
            seen = _Seen(environment.revision, time.monotonic())
            if self._is_due(environment, seen):
                # First, so that one environment that cannot be read does not hold up the others.
                self._tracked[environment.id] = seen
                self._changes.pop(environment.id, None)
                track_incidents(self._catalog.view_of(environment))

    def _is_due(self, environment: Environment, seen: _Seen) -> bool:
        tracked = self._tracked.get(environment.id)
        if tracked and tracked.revision == seen.revision:
            return seen.at - tracked.at > _RECHECK_SECONDS
        first, latest = self._changes.get(environment.id, (seen, seen))
        latest = latest if latest.revision == seen.revision else seen
        self._changes[environment.id] = first, latest
        has_waited = seen.at - latest.at >= _QUIET_SECONDS or seen.at - first.at >= _LONGEST_WAIT_SECONDS
        return has_waited or not is_in_dag_run(self._catalog.database, environment)
