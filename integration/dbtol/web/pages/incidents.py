"""Incidents, their acknowledgements, and mutes."""

from fastapi import APIRouter
from fastapi.responses import RedirectResponse, Response

from dbtol.catalog.alerts import mutes, queries
from dbtol.catalog.alerts.incidents import is_watched
from dbtol.catalog.store.documents import Record
from dbtol.web.node_selector import selector_of
from dbtol.web.page_context import Offset, Slice, ThisPage, json_response
from dbtol.web.pages.settings import Body, decoded

router = APIRouter(prefix="/incidents", include_in_schema=False)


class _Signed(Record, frozen=True):
    by: str = ""
    note: str = ""


class _NewMute(_Signed, frozen=True):
    selector: str = ""
    until: str = ""


@router.get("")
def incidents(page: ThisPage, offset: Offset = 0) -> Response:
    view = page.view
    found = Slice(queries.list_incidents(view), offset)
    return page.render("incidents.html", incidents=found, mutes=mutes.list_mutes(view), is_watched=is_watched(view))


@router.post("/mutes")
def mute(page: ThisPage, body: Body) -> Response:
    given = decoded(body, _NewMute)
    return json_response(mutes.add_mute(page.view, given.selector, given.until, given.by, given.note), 201)


@router.delete("/mutes/{mute_id}")
def unmute(page: ThisPage, mute_id: int) -> Response:
    mutes.end_mute(page.view, mute_id)
    return json_response({})


@router.get("/{incident_id}")
def incident(page: ThisPage, incident_id: int) -> Response:
    # A message's link outlives the name of its environment.
    own_id = queries.environment_id_of(page.catalog.database, incident_id)
    own = next((each for project in page.projects for each in project.environments if each.id == own_id), None)
    if own and own != page.environment:
        return RedirectResponse(page.url(f"/incidents/{incident_id}", project=own.project, environment=own.name), 303)
    view = page.view
    detail = queries.describe_incident(view, incident_id)
    node = detail.incident.cause.unique_id
    selector = selector_of(view, node) if node and node in view.nodes else ""
    return page.render("incident.html", detail=detail, selector=selector)


@router.put("/{incident_id}/acknowledgement")
def acknowledge(page: ThisPage, incident_id: int, body: Body) -> Response:
    given = decoded(body, _Signed)
    return json_response(queries.acknowledge(page.view, incident_id, given.by, given.note))


@router.delete("/{incident_id}/acknowledgement")
def withdraw(page: ThisPage, incident_id: int) -> Response:
    return json_response(queries.withdraw_acknowledgement(page.view, incident_id))
