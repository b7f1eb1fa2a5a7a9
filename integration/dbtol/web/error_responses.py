"""An error as a page for people, or as JSON for programs."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from dbtol.catalog.errors import EmptyCatalogError, NotFoundError, StoreError
from dbtol.catalog.store.documents import Record
from dbtol.errors import DbtOlError
from dbtol.messages import masked
from dbtol.selectors.selection import SelectorError
from dbtol.web.page_context import Page, json_response
from dbtol.web.security import HOOKS

_STATUSES = ((NotFoundError, 404), (StoreError, 503))


class ErrorBody(Record, frozen=True, omit_defaults=True):
    error: str
    hint: str | None = None
    # For a bad selector: its text, and where in it the fault starts.
    selector: str | None = None
    offset: int | None = None


def handle_failures(app: FastAPI) -> None:
    for kind in (DbtOlError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _answer)


def problem_of(error: Exception) -> tuple[int, ErrorBody]:
    if isinstance(error, SelectorError):
        return 400, ErrorBody(error.problem, error.hint, error.text, error.offset)
    if isinstance(error, DbtOlError):
        status = next((code for kind, code in _STATUSES if isinstance(error, kind)), 400)
        return status, ErrorBody(masked(error.message), error.hint and masked(error.hint))
    if isinstance(error, RequestValidationError):
        return 400, ErrorBody("; ".join(f"bad value for {each['loc'][-1]}: {each['msg']}" for each in error.errors()))
    assert isinstance(error, HTTPException)
    return error.status_code, ErrorBody("there is no such page" if error.detail == "Not Found" else error.detail)


def _answer(request: Request, error: Exception) -> Response:
    status, problem = problem_of(error)
    if isinstance(error, EmptyCatalogError) and request.app.state.scheduler.is_importing:
        status = 503
    # A page names the catalog's projects, which a caller without the token must not learn.
    is_open = request.scope["path"].startswith(("/api/", "/static/", "/login", HOOKS))
    if is_open or "text/html" not in request.headers.get("accept", ""):
        return json_response(problem, status)
    page = Page(request)
    if isinstance(error, EmptyCatalogError):
        return page.render("empty.html", problem=problem)
    try:
        return page.render("error.html", status, problem=problem)
    except StoreError:
        return page.render("unavailable.html", status, problem=problem)
