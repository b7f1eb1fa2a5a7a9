"""The catalog's questions, about one environment."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import get_args

from dbtol.catalog.alerts import mutes, queries
from dbtol.catalog.alerts.incidents import catch_up
from dbtol.catalog.alerts.records import Mute
from dbtol.catalog.environment_view import Catalog, EnvironmentView
from dbtol.catalog.health.rules import LEVELS
from dbtol.catalog.projects.default_project import chosen_project
from dbtol.catalog.projects.environments import Environment, find_environment
from dbtol.catalog.queries import (
    column_trace,
    cost,
    overview,
    performance,
    resource_details,
    resource_lists,
    runs,
)
from dbtol.catalog.queries.columns import find_column
from dbtol.catalog.queries.impact import Consequences, consequences_of
from dbtol.catalog.queries.performance import DEFAULT_DAYS
from dbtol.catalog.queries.resource_details import Resource
from dbtol.catalog.queries.runs import RunDetail
from dbtol.catalog.store.documents import RunSummary
from dbtol.catalog.sync.run_folders import bring_up_to_date
from dbtol.errors import DbtOlError, check_choice
from dbtol.settings import Settings


def open_catalog(
    project: str | None = None, environment: str | None = None, *, env: Mapping[str, str | None] | None = None
) -> "CatalogClient":
    """Imports the archive's new runs, as each `dbt-ol catalog` command does. Close it, or use it in a `with`.

    The defaults are the command's: the only project or the working directory's, and its production environment.
    """
    catalog = Catalog(Settings(env))
    try:
        bring_up_to_date(catalog.database)
        found = find_environment(chosen_project(catalog.database, project), environment)
    except BaseException:
        catalog.database.close()
        raise
    return CatalogClient(catalog, found)


class CatalogClient:
    """Each answer is the record that the web API gives as JSON. Threads may share one."""

    def __init__(self, catalog: Catalog, environment: Environment) -> None:
        self._catalog = catalog
        self._names = (environment.project, environment.name)

    def __enter__(self) -> "CatalogClient":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._catalog.database.close()

    def refresh(self) -> None:
        """Imports the runs that were archived since it was opened."""
        bring_up_to_date(self._catalog.database)

    @property
    def _view(self) -> EnvironmentView:
        return self._catalog.view(*self._names)

    def overview(self) -> overview.Overview:
        """Health counts, what is broken, and the latest runs."""
        return overview.overview(self._view)

    def resources(
        self,
        select: str = "",
        *,
        exclude: str = "",
        search: str = "",
        health: str | Collection[str] = (),
        fields: str | Sequence[str] = (),
    ) -> list[resource_lists.ResourceEntry]:
        """As `catalog ls`."""
        levels = [health] if isinstance(health, str) else health
        for level in levels:
            check_choice("health", level, LEVELS)
        wanted = resource_lists.ResourceFilter(
            select=select,
            exclude=exclude,
            search=search,
            health=levels,
            fields=[fields] if isinstance(fields, str) else fields,
        )
        return resource_lists.list_resources(self._view, wanted)

    def describe(self, name: str) -> Resource:
        """As `catalog show`."""
        return resource_details.describe(self._view, name)

    def trace(self, column: str, *, downstream: bool = False) -> column_trace.Trace:
        """As `catalog trace NODE.COLUMN`."""
        view = self._view
        node, name = find_column(view, column)
        direction: column_trace.Direction = "downstream" if downstream else "upstream"
        return column_trace.trace_column(view, node.unique_id, name, direction, limit=None)

    def impact(self, name: str) -> Consequences:
        """As `catalog impact NODE[.COLUMN]`."""
        return consequences_of(self._view, name)

    def runs(
        self, *, job: str | None = None, limit: int | None = None, status: runs.RunFilter | None = None
    ) -> list[RunSummary]:
        """As `catalog runs`: newest first."""
        if status is not None:
            check_choice("status", status, get_args(runs.RunFilter))
        if limit is not None and limit < 1:
            raise DbtOlError(f"limit must be 1 or more, not {limit}")
        view = self._view
        runs.check_job(view.database, view.environment, job)
        return runs.list_runs(view.database, view.environment, job, limit=limit, status=status)

    def describe_run(self, invocation_id: str = "latest") -> RunDetail:
        """As `catalog runs RUN`."""
        return runs.describe_run(self._view, invocation_id)

    def incidents(self, *, with_ended: bool = False) -> list[queries.Incident]:
        """As `catalog incident list`."""
        return queries.list_incidents(catch_up(self._view), with_ended=with_ended, limit=None)

    def describe_incident(self, incident_id: int) -> queries.IncidentDetail:
        """As `catalog incident show`."""
        return queries.describe_incident(catch_up(self._view), incident_id)

    def acknowledge(self, incident_id: int, by: str, note: str = "") -> queries.Incident:
        """As `catalog incident ack`."""
        return queries.acknowledge(catch_up(self._view), incident_id, by, note)

    def mute(self, selector: str, until: str | datetime, *, by: str = "", note: str = "") -> Mute:
        """As `catalog mute add`. An empty selector mutes the whole environment."""
        return mutes.add_mute(self._view, selector, until, by, note)

    def unmute(self, mute_id: int) -> None:
        """As `catalog mute remove`."""
        mutes.end_mute(self._view, mute_id)

    def performance(self, *, days: int = DEFAULT_DAYS, job: str | None = None) -> performance.Performance:
        """As `catalog performance`."""
        return performance.performance(self._view, days, job)

    def cost(self, by: cost.Grouping = "model", *, days: int = DEFAULT_DAYS, job: str | None = None) -> cost.Cost:
        """As `catalog cost`."""
        check_choice("by", by, get_args(cost.Grouping))
        return cost.cost(self._view, by, days, job)
