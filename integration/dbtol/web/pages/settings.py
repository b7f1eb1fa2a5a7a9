"""The settings page: projects, their locations, their syncs and their webhooks."""

from typing import Annotated, TypeVar

import msgspec
from fastapi import APIRouter, Depends
from fastapi.responses import Response
from msgspec.structs import replace

from dbtol.catalog.errors import SyncRunningError
from dbtol.catalog.fields import FieldOptions, field_options
from dbtol.catalog.projects import manage
from dbtol.catalog.projects.cross_project_links import link_warnings, recorded_warehouses
from dbtol.catalog.projects.settings import (
    LocationAccess,
    ProjectSettings,
    SettingsChanges,
    access_to,
    environment_ids,
    find_settings,
    list_settings,
    lookup_settings,
    require_existing,
    schedule_text,
)
from dbtol.catalog.store.documents import Record
from dbtol.catalog.sync import webhooks
from dbtol.catalog.sync.status import SyncStatus, sync_status
from dbtol.errors import DbtOlError
from dbtol.locations import KINDS
from dbtol.web.error_responses import problem_of
from dbtol.web.page_context import Page, ThisPage, json_response
from dbtol.web.request_body import limited_body

T = TypeVar("T")
router = APIRouter(prefix="/settings", include_in_schema=False)
Body = Annotated[bytes, Depends(limited_body)]


class _Draft(Record, frozen=True):
    """A form as it stands. With the name of a stored project, its secrets fill in."""

    changes: SettingsChanges
    name: str = ""
    # The `location_digest` of the project as the form showed it.
    location: str | None = None


class _Secret(Record, frozen=True):
    secret: str = ""


@router.get("")
def projects(page: ThisPage) -> Response:
    rows = [(each, _status(page, each)) for each in list_settings(page.catalog.database)]
    return page.render("settings.html", rows=rows, every=schedule_text)


@router.get("/new")
def new(page: ThisPage) -> Response:
    return _form(page, None, FieldOptions())


@router.get("/projects/{name}")
def project(page: ThisPage, name: str) -> Response:
    found = find_settings(page.catalog.database, name)
    return _form(page, found, field_options(page.catalog.database, found.id))


def _form(page: Page, found: ProjectSettings | None, fields: FieldOptions) -> Response:
    pins = {each.warehouse for each in page.projects if each.warehouse}
    with page.catalog.database.reading() as connection:
        # A project with a location has them in its last sync.
        warnings = link_warnings(connection, found.id) if found and not found.place else []
    return page.render(
        "project_settings.html",
        link_warnings=warnings,
        project=found,
        status=found and _status(page, found),
        kinds=KINDS,
        fields=fields,
        every=schedule_text(found.every_seconds) if found and found.every_seconds else "off",
        warehouses=sorted(recorded_warehouses(page.projects) | pins),
        chosen=environment_ids(found.options) if found else (),
        hook=found and webhooks.webhook_path(found),
    )


def _status(page: Page, found: ProjectSettings) -> SyncStatus:
    is_asked = page.request.app.state.scheduler.is_asked(found.id)
    status = sync_status(page.catalog.database, found.id)
    return replace(status, queued=status.queued or is_asked)


@router.post("/test")
def test(page: ThisPage, body: Body) -> Response:
    return json_response({"warnings": manage.check_connection(_access(page, body))})


@router.post("/environments")
def environments(page: ThisPage, body: Body) -> Response:
    return json_response({"environments": manage.environments_in_cloud(_access(page, body))})


def _access(page: Page, body: bytes) -> LocationAccess:
    database, draft = page.catalog.database, decoded(body, _Draft)
    if access := access_to(database.settings, database, lookup_settings(database, draft.name), draft.changes):
        return access
    raise DbtOlError("there is no location to test", hint="Enter its address.")


@router.post("/projects")
def add(page: ThisPage, body: Body) -> Response:
    database, draft = page.catalog.database, decoded(body, _Draft)
    if lookup_settings(database, draft.name):
        raise DbtOlError(f"there is a project named {draft.name} already", hint="Choose another name.")
    warnings = manage.save_project(database, draft.name, draft.changes, may_move=False)
    page.request.app.state.scheduler.request(find_settings(database, draft.name).id)
    return json_response({"warnings": warnings}, 201)


@router.put("/projects/{name}")
def change(page: ThisPage, name: str, body: Body) -> Response:
    database, draft = page.catalog.database, decoded(body, _Draft)
    held = find_settings(database, name)
    if draft.changes.place is not None and draft.location not in (None, held.location_digest):
        raise DbtOlError(f"the location of {name} was changed since this page was opened", hint="Reload the page.")
    return json_response({"warnings": manage.save_project(database, name, draft.changes)})


@router.delete("/projects/{name}")
def delete(page: ThisPage, name: str) -> Response:
    manage.delete_project(page.catalog.database, name)
    return json_response({})


@router.post("/projects/{name}/sync")
def sync(page: ThisPage, name: str) -> Response:
    found = find_settings(page.catalog.database, name)
    with page.catalog.database.reading() as connection:
        require_existing(connection, found)
    if _status(page, found).state == "running":
        return json_response(problem_of(SyncRunningError(name))[1], 409)
    page.request.app.state.scheduler.request(found.id)
    return json_response({}, 202)


@router.post("/projects/{name}/secret")
def secret(page: ThisPage, name: str, body: Body) -> Response:
    database, given = page.catalog.database, decoded(body or b"{}", _Secret).secret
    found = find_settings(database, name)
    if given or webhooks.is_signed(found):
        webhooks.store_cloud_secret(database, found, given)
        return json_response({})
    return json_response({"secret": webhooks.generate_secret(database, found)})


@router.delete("/projects/{name}/secret")
def remove_secret(page: ThisPage, name: str) -> Response:
    webhooks.remove_secret(page.catalog.database, find_settings(page.catalog.database, name))
    return json_response({})


def decoded(body: bytes, shape: type[T]) -> T:
    # FastAPI's own parsing has no limit, and its errors carry the values.
    try:
        return msgspec.json.decode(body, type=shape)
    except (ValueError, msgspec.DecodeError) as error:
        raise DbtOlError(f"the request cannot be read: {error}") from None
