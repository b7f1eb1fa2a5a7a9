"""One request for a page: its project and environment, its links, and its template."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timezone
from enum import Enum
from functools import cached_property, lru_cache
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import quote, urlencode

from attrs import frozen
from fastapi import Depends, Query, Request
from fastapi.responses import HTMLResponse, Response

from dbtol.catalog.alerts.outages import Outage, alerts_revision, outages
from dbtol.catalog.alerts.queries import Incident, incidents_on
from dbtol.catalog.applied_nodes import Home
from dbtol.catalog.environment_view import Catalog, EnvironmentView
from dbtol.catalog.projects.environments import (
    CatalogProject,
    Environment,
    find_environment,
    find_project,
    list_projects,
)
from dbtol.catalog.store.documents import digest, encode
from dbtol.spreadsheet import to_csv
from dbtol.web.node_selector import selector_of
from dbtol.web.templating import templates

T = TypeVar("T")
PAGE_SIZE = 50
Offset = Annotated[int, Query(ge=0)]
_quoted = lru_cache(1024)(quote)
_NEVER = datetime.min.replace(tzinfo=timezone.utc)


@frozen
class NavigationItem:
    path: str
    title: str
    # A symbol in templates/parts/icons.html.
    icon: str


NAVIGATION = (
    NavigationItem("/", "Overview", "overview"),
    NavigationItem("/lineage", "Lineage", "lineage"),
    NavigationItem("/resources", "Resources", "model"),
    NavigationItem("/fields", "Fields", "field"),
    NavigationItem("/runs", "Runs", "run"),
    NavigationItem("/tests", "Tests", "test"),
    NavigationItem("/incidents", "Incidents", "incident"),
    NavigationItem("/performance", "Performance", "performance"),
    NavigationItem("/cost", "Cost", "cost"),
    NavigationItem("/settings", "Settings", "settings"),
)


class Slice(Generic[T]):
    """The part of a long list that one page shows."""

    def __init__(self, items: Sequence[T], offset: int, size: int = PAGE_SIZE) -> None:
        self.total = len(items)
        # A link may outlive the length of its list.
        self.offset = offset if offset < self.total else 0
        self.size = size
        self.items = items[self.offset : self.offset + size]


class Page:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.catalog: Catalog = request.app.state.catalog
        self.query = request.query_params

    @cached_property
    def projects(self) -> list[CatalogProject]:
        return list_projects(self.catalog.database)

    @cached_property
    def environment(self) -> Environment | None:
        """The one that the URL names. Where the CLI would ask for a choice, a page opens the likeliest."""
        named = [each for each in self.projects if self.query.get("project") in (None, "", each.name)]
        wanted = self.query.get("environment")
        found = [
            each
            for project in named
            for each in (project.environments if wanted or not project.main_environment else [project.main_environment])
            if (wanted in (each.name, each.type) if wanted else each.last_run_at)
        ]
        return max(
            found,
            key=lambda each: (each.name == wanted, each.type == "production", each.last_run_at or _NEVER),
            default=None,
        )

    @cached_property
    def view(self) -> EnvironmentView:
        """Raises the catalog's own error if there is no such environment."""
        if self.environment:
            return self.catalog.view_of(self.environment)
        name = self.query.get("project") or next((each.name for each in self.projects), None)
        project = find_project(self.catalog.database, name)
        return self.catalog.view_of(find_environment(project, self.query.get("environment")))

    @cached_property
    def scope(self) -> dict[str, str]:
        """Every link carries it, so that a URL shows the same thing tomorrow."""
        found = self.environment
        return {"project": found.project, "environment": found.name} if found else {}

    @property
    def sections(self) -> Sequence[NavigationItem]:
        return NAVIGATION

    @property
    def is_filling(self) -> bool:
        return bool(self.request.app.state.scheduler.is_importing)

    @property
    def is_behind(self) -> bool:
        return bool(self.request.app.state.scheduler.import_has_failed)

    @property
    def revision(self) -> str:
        """Changes when this page may have."""
        # Every project's: health and impact cross projects, and some pages show them all.
        alerts = alerts_revision(self.catalog.database)
        return digest(encode([self.environment or self.is_filling, self.is_behind, self.projects, alerts]))

    @property
    def outages(self) -> list[Outage]:
        return outages(self.catalog.database, self.view.environment.project)

    def incidents_on(self, unique_id: str) -> list[Incident]:
        return incidents_on(self.view, unique_id)

    @property
    def revision_url(self) -> str:
        """It names what this page asked for, even if that is gone or empty, so that both mean one environment."""
        asked = {name: self.query.get(name) for name in ("project", "environment")}
        return self.url("/revision", **(self.scope or asked))

    def url(self, path: str, **parameters: object) -> str:
        if not parameters:
            return f"{quote(path)}{self._scope_query}"
        return quote(path) + _query(self.scope | parameters)

    def here(self, **changes: object) -> str:
        """This page with some parameters changed, at the start of its list."""
        return self.url(self.request.scope["path"], **{**self.query, "offset": None, **changes})

    def resource(self, unique_id: str, home: Home | None = None, **parameters: object) -> str:
        return self.url(f"/resources/{unique_id}", **_scope_of(home), **parameters)

    def shows_column(self, name: str) -> bool:
        """A test's column may be an SQL expression, which an export may have to leave out."""
        return True

    def column(self, unique_id: str, column: str, home: Home | None = None) -> str:
        return self.url(f"/resources/{unique_id}/lineage", column=column, **_scope_of(home))

    def result(self, invocation_id: str, unique_id: str, home: Home | None = None) -> str:
        if home:
            return self.url(f"/runs/{invocation_id}", result=unique_id, **_scope_of(home))
        # A page of tests has thousands of these, and `url` would take most of its time.
        return f"/runs/{_quoted(invocation_id)}{self._scope_query}&result={_quoted(unique_id)}"

    def lineage(self, unique_ids: Sequence[str], pattern: str = "+{}+", **parameters: object) -> str:
        """The graph around some nodes, with the first of them open."""
        select = " ".join(pattern.format(selector_of(self.view, each)) for each in unique_ids)
        return self.url("/lineage", select=select, node=unique_ids[0], **parameters)

    def render(self, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
        return HTMLResponse(templates.get_template(template).render(context, page=self), status)

    @cached_property
    def _scope_query(self) -> str:
        return _query(self.scope)


ThisPage = Annotated[Page, Depends(Page)]


def json_response(answer: object, status: int = 200) -> Response:
    return Response(encode(answer), status, media_type="application/json")


def csv_response(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Response:
    disposition = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    # Excel reads a file as UTF-8 only if it starts with a byte-order mark.
    content = to_csv(header, (list(map(_cell, row)) for row in rows)).encode("utf-8-sig")
    return Response(content, media_type="text/csv", headers=disposition)


def _scope_of(home: Home | None) -> dict[str, str]:
    return {"project": home.project, "environment": home.environment} if home else {}


def _cell(value: object) -> object:
    if isinstance(value, tuple):
        return "; ".join(value)
    return value.value if isinstance(value, Enum) else value


def _query(parameters: Mapping[str, object]) -> str:
    given = {name: value for name, value in parameters.items() if value not in (None, "")}
    return f"?{urlencode(given)}" if given else ""
