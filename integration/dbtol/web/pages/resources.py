"""The tree of resources, beside one resource or a table of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from attrs import frozen
from fastapi import APIRouter
from fastapi.responses import Response

from dbtol.catalog.anomalies.queries import column_history
from dbtol.catalog.answer_cache import per_view, prepared
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.errors import NotFoundError
from dbtol.catalog.health.rules import LEVELS
from dbtol.catalog.queries.graphs import impact
from dbtol.catalog.queries.performance import DEFAULT_DAYS
from dbtol.catalog.queries.resource_details import Resource, describe, source_collections
from dbtol.catalog.queries.resource_lists import ResourceEntry, ResourceFilter, as_csv_rows, entries, in_order, matching
from dbtol.model import Kind
from dbtol.model.project import BUILT_KINDS, TABLE_KINDS
from dbtol.web.page_context import Offset, Page, Slice, ThisPage, csv_response
from dbtol.web.pages.fields import listed_fields
from dbtol.web.pages.performance import Days, model_charts
from dbtol.wording import plural, sentence

router = APIRouter(include_in_schema=False)

_TREE_PAGE = 60
# A small project's tree starts with its tables in sight.
_SMALL_GROUP = 25
_SORT_KEYS: Mapping[str, Callable[[ResourceEntry], Any]] = {
    "name": lambda each: each.name.casefold(),
    "health": lambda each: LEVELS.index(each.health),
    "materialized": lambda each: each.materialized,
    "relation": lambda each: each.relation,
    "owner": lambda each: ", ".join(each.owners).casefold() or None,
    "tags": lambda each: each.tags or None,
    "tests": lambda each: each.test_pass_rate,
    "time": lambda each: each.last_seconds,
    "run": lambda each: each.last_run_at,
}


@frozen
class ResourceTable:
    title: str
    kind: Kind
    # Keys of _SORT_KEYS.
    columns: Sequence[str]
    public: bool = False


_BUILT = ("name", "health", "materialized", "owner", "tags", "tests", "time", "run")
TABLES = {
    "model": ResourceTable("Models", Kind.MODEL, _BUILT),
    "public": ResourceTable("Public models", Kind.MODEL, _BUILT, public=True),
    "source": ResourceTable("Sources", Kind.SOURCE, ("name", "health", "relation", "owner", "tags", "tests")),
    "exposure": ResourceTable("Exposures", Kind.EXPOSURE, ("name", "health", "owner", "tags")),
    **{kind.value: ResourceTable(sentence(plural(kind)), kind, _BUILT) for kind in (Kind.SEED, Kind.SNAPSHOT)},
}


@frozen
class Branch:
    kind: Kind
    unique_ids: Slice[str]
    is_open: bool


@prepared
def _groups(view: EnvironmentView) -> dict[Kind, list[str]]:
    groups: dict[Kind, list[str]] = {}
    for each in in_order(view, view.nodes):
        groups.setdefault(view.nodes[each].kind, []).append(each)
    return groups


@per_view
def _found_groups(view: EnvironmentView, find: str) -> dict[Kind, list[str]]:
    """By name, as the tree shows nothing else."""
    words, nodes = find.casefold().split(), view.nodes
    groups = _groups(view)
    for word in words:
        groups = {kind: [each for each in ids if word in nodes[each].label.casefold()] for kind, ids in groups.items()}
    return {kind: ids for kind, ids in groups.items() if ids}


@per_view
def _rows(view: EnvironmentView, table: str) -> list[ResourceEntry]:
    found = entries(view, _groups(view).get(TABLES[table].kind, ()))
    return [each for each in found if each.access == "public"] if TABLES[table].public else found


@prepared
def _model_rows(view: EnvironmentView) -> list[ResourceEntry]:
    return _rows(view, "model")


@per_view
def _matching_rows(view: EnvironmentView, table: str, wanted: ResourceFilter, sort: str) -> list[ResourceEntry]:
    return _sorted(matching(view, _rows(view, table), wanted), sort)


@per_view
def _filters(view: EnvironmentView, table: str) -> dict[str, Sequence[str]]:
    rows = _rows(view, table)
    return {
        "health": LEVELS,
        "tag": sorted({name for each in rows for name in each.tags}),
        "owner": sorted({name for each in rows for name in each.owners}),
    }


_collections = per_view(source_collections)


def _tree(page: Page, current: str | None = None) -> list[Branch]:
    find = page.query.get("find", "")
    branches = []
    for kind, ids in _found_groups(page.view, find).items():
        place = ids.index(current) if current in ids else None
        is_small = len(ids) <= _SMALL_GROUP and kind in (*TABLE_KINDS, Kind.EXPOSURE)
        is_open = place is not None or is_small or bool(find)
        branches.append(Branch(kind, Slice(ids, (place or 0) // _TREE_PAGE * _TREE_PAGE, _TREE_PAGE), is_open))
    return branches


@router.get("/resources")
@router.get("/resources/")
def table(
    page: ThisPage,
    table: str = "model",
    sort: str = "name",
    health: str = "",
    reason: str = "",
    tag: str = "",
    owner: str = "",
    field: str = "",
    offset: Offset = 0,
    format: Literal["html", "csv"] = "html",
) -> Response:
    if table not in TABLES or sort.removeprefix("-") not in _SORT_KEYS:
        raise NotFoundError("there is no such table, or it has no such column to sort by")
    wanted = ResourceFilter(
        health=(health,) if health else (), reason=reason, tag=tag, owner=owner, fields=(field,) if field else ()
    )
    rows = _matching_rows(page.view, table, wanted, sort)
    if format == "csv":
        return csv_response(table, *as_csv_rows(rows))
    return page.render(
        "table.html",
        tree=_tree(page),
        tables={name: each for name, each in TABLES.items() if each.kind in _groups(page.view) or name == table},
        table=table,
        sort=sort,
        rows=Slice(rows, offset),
        filters=_filters(page.view, table),
        fields=listed_fields(page.view),
        collections=_collections(page.view) if table == "source" else (),
    )


def _sorted(rows: list[ResourceEntry], sort: str) -> list[ResourceEntry]:
    """Rows without a value come last, in either direction."""
    key = _SORT_KEYS[sort.removeprefix("-")]
    known = sorted((each for each in rows if key(each) is not None), key=key, reverse=sort.startswith("-"))
    return known + [each for each in rows if key(each) is None]


@router.get("/tree")
def leaves(page: ThisPage, kind: Kind, find: str = "", offset: Offset = 0, earlier: bool = False) -> Response:
    ids = Slice(_found_groups(page.view, find).get(kind, []), offset, _TREE_PAGE)
    return page.render("parts/leaves.html", kind=kind, ids=ids, before=earlier, after=not earlier, current=None)


@router.get("/resources/{name:path}")
def resource(page: ThisPage, name: str, tab: str = "", days: Days = DEFAULT_DAYS, offset: Offset = 0) -> Response:
    found = describe(page.view, name)
    unique_id, tabs = found.entry.unique_id, tabs_of(found)
    tab = tab if tab in tabs else "general"
    return page.render(
        "resource.html",
        tree=_tree(page, unique_id),
        resource=found,
        tabs=tabs,
        tab=tab,
        columns=Slice(found.columns, offset, 300),
        tests=Slice(found.tests, offset),
        history=Slice(found.field_history, offset),
        column_history=column_history(page.view, unique_id) if tab == "columns" else (),
        impact=impact(page.view, unique_id) if tab == "general" else None,
        **(model_charts(page.view, unique_id, days, page.query.get("job")) if tab == "performance" else {}),
    )


def tabs_of(resource: Resource) -> dict[str, str]:
    kind = resource.entry.resource_type
    tabs = {
        "general": ("General", True),
        "columns": ("Columns", kind in TABLE_KINDS),
        "sql": ("Python" if resource.language == "python" else "SQL", resource.raw_sql or resource.compiled_sql),
        "tests": ("Tests", kind in TABLE_KINDS),
        "performance": ("Performance", kind in BUILT_KINDS and not resource.entry.external),
        "history": ("History", resource.field_history),
    }
    return {name: title for name, (title, is_shown) in tabs.items() if is_shown}
