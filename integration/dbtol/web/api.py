"""The JSON API. Each route calls the function that the CLI calls."""

from collections.abc import Callable
from datetime import date
from functools import wraps
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import Response

from dbtol.catalog.alerts import queries as incidents
from dbtol.catalog.alerts.incidents import catch_up
from dbtol.catalog.environment_view import Catalog, EnvironmentView
from dbtol.catalog.health.rules import HealthLevel
from dbtol.catalog.projects.environments import CatalogProject, list_projects
from dbtol.catalog.queries import (
    column_trace,
    cost,
    graphs,
    impact,
    measurements,
    overview,
    performance,
    resource_details,
    resource_lists,
    runs,
    tests,
)
from dbtol.catalog.store.database import Database
from dbtol.catalog.store.documents import RunSummary
from dbtol.model import Kind
from dbtol.web.error_responses import ErrorBody
from dbtol.web.page_context import Offset, json_response

Route = TypeVar("Route", bound=Callable[..., Any])
router = APIRouter(prefix="/api")
# The type of each route's answer, by path.
_ANSWERS: dict[str, Any] = {}
_IMPORT_SECONDS = 20


def _catalog(request: Request) -> Catalog:
    """An answer from half of the archive could say that all is well, or that there is nothing."""
    scheduler = request.app.state.scheduler
    if not scheduler.catch_up(_IMPORT_SECONDS):
        failed = "the archive's new runs cannot be imported; the server's log says why"
        raise HTTPException(
            503, failed if scheduler.import_has_failed else "the catalog is importing its runs; ask again in a moment"
        )
    catalog: Catalog = request.app.state.catalog
    return catalog


def _view(request: Request, project: str | None = None, environment: str | None = None) -> EnvironmentView:
    return _catalog(request).view(project, environment)


def _database(request: Request) -> Database:
    return _catalog(request).database


InView = Annotated[EnvironmentView, Depends(_view)]
InDatabase = Annotated[Database, Depends(_database)]
Days = Annotated[int, Query(ge=1, le=performance.MAX_DAYS)]
Limit = Annotated[int, Query(ge=1, le=1_000_000)]


def answers(path: str) -> Callable[[Route], Route]:
    """A route that returns the catalog's records, which msgspec encodes and describes."""

    def register(function: Route) -> Route:
        @wraps(function)
        def respond(**parameters: object) -> Response:
            return json_response(function(**parameters))

        _ANSWERS[router.prefix + path.replace(":path", "")] = get_type_hints(function)["return"]
        router.get(path, response_model=None, operation_id=function.__name__)(respond)
        return function

    return register


@router.get("/openapi.json", include_in_schema=False)
def openapi(request: Request) -> Response:
    document = request.app.openapi()
    (problem, *schemas), components = msgspec.json.schema_components(
        [ErrorBody, *_ANSWERS.values()], ref_template="#/components/schemas/{name}"
    )
    for path, schema in zip(_ANSWERS, schemas, strict=True):
        document["paths"][path]["get"]["responses"] = {
            "200": {"description": "The answer", "content": {"application/json": {"schema": schema}}},
            "default": {"description": "What is wrong", "content": {"application/json": {"schema": problem}}},
        }
    document["components"]["schemas"].update(components)
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}] if request.app.state.token else []
    return json_response(document)


@answers("/projects")
def get_projects(database: InDatabase) -> list[CatalogProject]:
    """Every project, with its environments."""
    return list_projects(database)


@answers("/projects/graph")
def get_project_graph(database: InDatabase) -> graphs.ProjectGraph:
    """Which projects refer to the public models of which."""
    return graphs.project_graph(database)


@answers("/overview")
def get_overview(view: InView) -> overview.Overview:
    """Health counts, what is broken and what that affects, and the latest runs and updates."""
    return overview.overview(view)


@answers("/resources")
def get_resources(
    view: InView,
    select: str = "",
    exclude: str = "",
    search: str = "",
    resource_type: Annotated[list[Kind] | None, Query()] = None,
    health: Annotated[list[HealthLevel] | None, Query()] = None,
    field: Annotated[list[str] | None, Query()] = None,
    reason: str = "",
) -> list[resource_lists.ResourceEntry]:
    """As `catalog ls`."""
    wanted = resource_lists.ResourceFilter(
        select=select,
        exclude=exclude,
        search=search,
        kinds=resource_type or (),
        health=health or (),
        fields=field or (),
        reason=reason,
    )
    return resource_lists.list_resources(view, wanted)


@answers("/resources/{name:path}/impact")
def get_impact(view: InView, name: str, column: str | None = None) -> impact.Consequences:
    """As `catalog impact`: what dropping or changing the resource, or its column, would do."""
    return impact.consequences(view, name, column)


@answers("/resources/{name:path}/trace")
def get_trace(
    view: InView,
    name: str,
    column: str,
    direction: column_trace.Direction = "both",
    limit: Limit = column_trace.DEFAULT_STEPS,
) -> column_trace.Trace:
    """What `catalog trace` prints, as a graph: each step joins two places in `columns`."""
    return column_trace.trace_column(view, name, column, direction, limit)


@answers("/resources/{name:path}/measurements")
def get_measurements(view: InView, name: str, column: str) -> measurements.FigureHistory:
    """What `dbt-ol measure` has found in a column over the last two months. The resource has its last figures."""
    return measurements.figure_history(view, name, column)


@answers("/resources/{name:path}/performance")
def get_model_performance(
    view: InView, name: str, days: Days = performance.DEFAULT_DAYS, job: str | None = None
) -> performance.ModelPerformance:
    """As `catalog performance MODEL`."""
    return performance.model_performance(view, name, days, job)


# A name may hold a slash, so this comes after the longer paths.
@answers("/resources/{name:path}")
def get_resource(view: InView, name: str) -> resource_details.Resource:
    """As `catalog show`."""
    return resource_details.describe(view, name)


@answers("/sources")
def get_source_collections(view: InView) -> list[resource_details.SourceCollection]:
    """The sources, by the collection that they are declared in."""
    return resource_details.source_collections(view)


@answers("/search")
def get_search(view: InView, q: str, limit: Limit = 30) -> list[resource_lists.SearchHit]:
    """The resources that hold every word or, if none does, the most words. The best come first."""
    return resource_lists.search_resources(view, q, limit)


@answers("/changes")
def get_changes(view: InView, limit: Limit = 50) -> list[resource_lists.ResourceEntry]:
    """As `catalog ls --changed`."""
    return resource_lists.latest_changes(view, limit)


@answers("/graph")
def get_graph(view: InView, select: str = "", exclude: str = "", search: str = "") -> graphs.ResourceGraph:
    """The selected resources, and the edges between them as pairs of places in `nodes`."""
    return graphs.resource_graph(view, select, exclude, search)


@answers("/runs")
def get_runs(
    view: InView,
    job: str | None = None,
    day: date | None = None,
    limit: Limit = 50,
    status: runs.RunFilter | None = None,
) -> list[RunSummary]:
    """As `catalog runs`."""
    runs.check_job(view.database, view.environment, job)
    return runs.list_runs(view.database, view.environment, job, day, limit, status)


@answers("/runs/{invocation_id}")
def get_run(view: InView, invocation_id: str) -> runs.RunDetail:
    """One run, with its results and critical path. `latest` is the newest."""
    return runs.describe_run(view, invocation_id)


@answers("/runs/{invocation_id}/sql")
def get_run_sql(view: InView, invocation_id: str, unique_id: str | None = None) -> dict[str, str]:
    """The SQL that a run sent, by unique id."""
    return runs.run_sql(view, invocation_id, unique_id)


@answers("/jobs")
def get_jobs(view: InView) -> list[str]:
    """The values that `job` takes."""
    return runs.list_jobs(view.database, view.environment)


@answers("/tests")
def get_tests(
    view: InView, search: str = "", health: HealthLevel | None = None, offset: Offset = 0, limit: Limit = 100
) -> tests.TestPage:
    """Tests with their history, the worst first."""
    return tests.list_tests(view, search, health, offset, limit)


@answers("/performance")
def get_performance(
    view: InView, days: Days = performance.DEFAULT_DAYS, job: str | None = None, limit: Limit = 10
) -> performance.Performance:
    """As `catalog performance`."""
    return performance.performance(view, days, job, limit)


@answers("/incidents")
def get_incidents(view: InView, with_ended: bool = False, limit: Limit = 1000) -> list[incidents.Incident]:
    """As `catalog incident list`."""
    return incidents.list_incidents(catch_up(view), with_ended=with_ended, limit=limit)


@answers("/incidents/{incident_id}")
def get_incident(view: InView, incident_id: int) -> incidents.IncidentDetail:
    """As `catalog incident show`."""
    return incidents.describe_incident(view, incident_id)


@answers("/cost")
def get_cost(
    view: InView,
    by: Literal["model", "job", "day", "day_and_job"] = "model",
    days: Days = performance.DEFAULT_DAYS,
    job: str | None = None,
    model: str | None = None,
    unit: str | None = None,
) -> cost.Cost:
    """As `catalog cost`. An amount that is not known is null."""
    return cost.cost(view, by, days, job, model, unit)


@answers("/readers")
def get_readers(
    view: InView, days: Days = performance.DEFAULT_DAYS, model: str | None = None
) -> list[cost.TableReader]:
    """As `catalog cost --by reader`."""
    return cost.readers(view, days, model)
