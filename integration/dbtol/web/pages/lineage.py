"""The graphs of resources, of projects and of a column."""

from collections import defaultdict
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi.responses import Response
from msgspec.structs import asdict

from dbtol.catalog.answer_cache import per_view, prepared
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.health.rules import HealthLevel, worst
from dbtol.catalog.queries.column_trace import Direction, TraceStep, trace_column
from dbtol.catalog.queries.graphs import impact, project_graph, references, resource_graph
from dbtol.catalog.queries.impact import consequences
from dbtol.catalog.queries.measurements import figure_history
from dbtol.catalog.queries.resource_details import describe
from dbtol.catalog.store.documents import encode
from dbtol.model import Kind
from dbtol.selectors.selection import SelectorError
from dbtol.web.drawing.figures import figure_charts
from dbtol.web.drawing.graphs import LENSES, draw_projects, draw_resources, draw_trace
from dbtol.web.error_responses import problem_of
from dbtol.web.node_selector import selector_of
from dbtol.web.page_context import Offset, Slice, ThisPage, json_response
from dbtol.wording import counted

router = APIRouter(include_in_schema=False)

LensName = Literal["type", "health", "materialization", "status", "time"]
_FIRST_STEPS = 250
_MOST_STEPS = 20_000
# The verdicts take the SQL of each reader. With more, the trace does not wait for them: static/js/column.js asks.
_MOST_READERS_AWAITED = 20
_trace = per_view(trace_column)
_consequences = per_view(consequences)


@per_view
def _drawing(view: EnvironmentView, select: str, exclude: str, search: str, lens: str) -> bytes:
    drawn = draw_resources(resource_graph(view, select, exclude, search), lens)
    return encode(drawn if drawn.boxes else asdict(drawn) | {"suggestion": view.selector_hint(select)})


@prepared
def _whole_drawing(view: EnvironmentView) -> bytes:
    return _drawing(view, "", "", "", "type")


@router.get("/lineage")
def graph(page: ThisPage, lens: LensName = "type") -> Response:
    return page.render("lineage.html", environment=page.view.environment, lenses=LENSES, lens=lens)


@router.get("/lineage/drawing")
def drawing(page: ThisPage, select: str = "", exclude: str = "", search: str = "", lens: LensName = "type") -> Response:
    try:
        return Response(_drawing(page.view, select, exclude, search, lens), media_type="application/json")
    except SelectorError as error:  # A typing mistake is an ordinary answer here, and the page points at it.
        return json_response(problem_of(error)[1])


@router.get("/lineage/selector")
def selector(page: ThisPage, node: str) -> Response:
    return json_response(selector_of(page.view, page.view.find(node).unique_id))


@router.get("/lineage/panel")
def panel(page: ThisPage, node: str) -> Response:
    resource = describe(page.view, node)
    return page.render("parts/panel.html", resource=resource, impact=impact(page.view, resource.entry.unique_id))


@router.get("/lineage/projects")
def projects(page: ThisPage, offset: Offset = 0) -> Response:
    notes = {
        each.name: _model_summary(page.catalog.view_of(each.main_environment))
        if each.main_environment
        else (counted(len(each.environments), "environment"), None)
        for each in page.projects
    }
    found = draw_projects(project_graph(page.catalog.database), notes)
    links = [page.url("/lineage", project=box.id, environment=None) if box.id in notes else None for box in found.boxes]
    return page.render(
        "projects.html",
        environment=page.view.environment,
        drawing=encode(found).decode(),
        links=encode(links).decode(),
        known=notes,
        references=Slice(references(page.catalog.database), offset),
    )


@prepared
def _model_summary(view: EnvironmentView) -> tuple[str, HealthLevel | None]:
    own = [each for each, node in view.nodes.items() if node.kind is Kind.MODEL and not view.states[each].external]
    return counted(len(own), "model"), worst({view.health[each].level for each in own} - {"unknown"})


@router.get("/resources/{name:path}/lineage")
def column(
    page: ThisPage,
    name: str,
    column: str,
    direction: Direction = "both",
    limit: Annotated[int, Query(ge=1, le=_MOST_STEPS)] = _FIRST_STEPS,
    offset: Offset = 0,
    whole: Literal["", "if-dropped", "if-changed"] = "",
    verdicts: bool = False,
) -> Response:
    view = page.view
    trace = _trace(view, name, column, direction, limit)
    into: dict[int, list[TraceStep]] = defaultdict(list)
    # Where each column stands: the farthest upstream first, then the traced one, then downstream.
    distances = {0: 0}
    for step in trace.steps:
        into[step.target].append(step)
        distances.setdefault(step.source if step.distance < 0 else step.target, step.distance)
    order = sorted(distances, key=distances.__getitem__)
    has_few_readers = len(view.children(view.find(name).unique_id)) <= _MOST_READERS_AWAITED
    is_judged = direction != "upstream" and (verdicts or whole or has_few_readers)
    return page.render(
        "column.html",
        trace=trace,
        charts=figure_charts(figure_history(view, name, trace.columns[0].name)),
        consequences=_consequences(view, name, column) if is_judged else None,
        direction=direction,
        whole=whole,
        more=min(limit * 4, _MOST_STEPS) if limit < _MOST_STEPS else None,
        drawing=encode(draw_trace(trace)).decode(),
        places=encode({each: index for index, each in enumerate(order)}).decode(),
        rows=Slice([(each, distances[each], into[each]) for each in order], offset),
    )
