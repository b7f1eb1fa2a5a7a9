"""The first page, the search, and the question that open pages keep asking."""

from fastapi import APIRouter
from fastapi.responses import Response

from dbtol.catalog.queries.listing import search_resources
from dbtol.catalog.queries.overview import overview
from dbtol.web.cache import prepared
from dbtol.web.page import PAGE_SIZE, ThisPage, json_response

router = APIRouter(include_in_schema=False)

_SUGGESTIONS = 12
_overview = prepared(overview)


@router.get("/")
def home(page: ThisPage) -> Response:
    return page.render("overview.html", overview=_overview(page.view))


@router.get("/search")
def search(page: ThisPage, q: str = "") -> Response:
    return page.render("search.html", q=q, hits=search_resources(page.view, q, PAGE_SIZE), most=PAGE_SIZE)


@router.get("/search/suggestions")
def suggestions(page: ThisPage, q: str = "") -> Response:
    return page.render("parts/hits.html", q=q, hits=search_resources(page.view, q, _SUGGESTIONS))


@router.get("/revision")
def revision(page: ThisPage) -> Response:
    return json_response(page.revision)
