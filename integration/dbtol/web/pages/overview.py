"""The first page, the search, and the question that open pages keep asking."""

from collections import Counter

from fastapi import APIRouter
from fastapi.responses import Response

from dbtol.catalog.answer_cache import prepared
from dbtol.catalog.health.rules import CAUSES, HealthLevel
from dbtol.catalog.queries.overview import other_tenants, overview
from dbtol.catalog.queries.resource_lists import search_resources
from dbtol.model.project import TEST_KINDS, Kind
from dbtol.web.page_context import PAGE_SIZE, ThisPage, json_response

router = APIRouter(include_in_schema=False)

_SUGGESTIONS = 12
_TILES = {
    Kind.MODEL: {Kind.MODEL},
    Kind.TEST: set(TEST_KINDS),
    **{kind: {kind} for kind in (Kind.SOURCE, Kind.EXPOSURE, Kind.SEED, Kind.SNAPSHOT)},
}
_overview = prepared(overview, first=True)


@router.get("/")
def home(page: ThisPage) -> Response:
    found = _overview(page.view)
    tiles: dict[Kind, Counter[HealthLevel]] = {}
    for tile, kinds in _TILES.items():
        for kind in kinds & found.health.keys():
            tiles.setdefault(tile, Counter()).update(found.health[kind])
    has_results = any(state.last for state in page.view.states.values())
    return page.render(
        "overview.html",
        overview=found,
        tiles=tiles,
        causes=CAUSES,
        has_results=has_results,
        tenants=other_tenants(page.view) if page.scope else (),
    )


@router.get("/search")
def search(page: ThisPage, q: str = "") -> Response:
    return page.render("search.html", q=q, hits=search_resources(page.view, q, PAGE_SIZE), most=PAGE_SIZE)


@router.get("/search/suggestions")
def suggestions(page: ThisPage, q: str = "") -> Response:
    return page.render("parts/hits.html", q=q, hits=search_resources(page.view, q, _SUGGESTIONS))


@router.get("/revision")
def revision(page: ThisPage) -> Response:
    return json_response(page.revision)
