"""Makes every file of an export."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fastapi.responses import Response

from dbtol.catalog.environment_view import Catalog, EnvironmentView
from dbtol.catalog.errors import NotFoundError
from dbtol.catalog.projects.environments import now
from dbtol.catalog.queries.graphs import resource_graph
from dbtol.catalog.queries.runs import list_runs
from dbtol.web.drawing.graphs import LENSES, draw_resources
from dbtol.web.export.addresses import Addresses
from dbtol.web.export.assets import assets, data_script
from dbtol.web.export.contents import without_uncalled_macros
from dbtol.web.export.folder import write_folder
from dbtol.web.export.plain_test_names import CatalogWithPlainTestNames
from dbtol.web.export.resource_pages import resource_pages, search_row, search_rows_of_tests
from dbtol.web.export.selection import NarrowedView, selected_nodes
from dbtol.web.export.static_page import Site, StaticPage, shared_markup
from dbtol.web.export.without_sql import without_sql
from dbtol.web.pages import lineage, overview, resources, runs

Files = Iterator[tuple[str, bytes]]
Progress = Callable[[int, int], None]

# As many as the overview lists.
_RUN_PAGES = 10
_ROUTES: dict[str, Callable[..., Response]] = {
    "/": overview.home,
    "/lineage": lineage.graph,
    "/search": overview.search,
    "/resources": resources.table,
    "/tests": runs.tests,
    "/runs": runs.runs,
}


def export_site(
    catalog: Catalog,
    view: EnvironmentView,
    folder: Path,
    *,
    select: str = "",
    sql: bool = True,
    progress: Progress | None = None,
) -> int:
    """Gives the number of pages."""
    environment = view.environment
    if not environment.last_run_at:
        raise NotFoundError(f"{environment.name} has no runs, so there is nothing to export")
    chosen = selected_nodes(view, select) if select.strip() else None
    renaming = None if sql else CatalogWithPlainTestNames(catalog)
    if renaming:
        catalog, view = renaming, renaming.view_of(environment)
    listed = NarrowedView(view, chosen) if chosen else view
    latest = list_runs(view.database, environment, limit=_RUN_PAGES)
    run_ids = {each.invocation_id for each in latest}
    site = Site(
        catalog=catalog,
        addresses=Addresses(
            view, chosen or without_uncalled_macros(view), run_ids, renaming.plain_id if renaming else str
        ),
        made_at=now(),
        commit=latest[0].commit if latest else None,
        select=select.strip(),
        has_sql=sql,
    )

    def files() -> Files:
        yield from assets(shared_markup(site, view))
        # A resource's page names all of its neighbours, selected or not.
        yield from _resources(site, view, progress)
        yield from _graphs(site, listed)
        yield from _routed_pages(site, listed)

    shown = ((name, renaming.with_plain_ids(content) if renaming else content) for name, content in files())
    return sum(name.endswith(".html") for name in write_folder(folder, shown))


def _resources(site: Site, view: EnvironmentView, progress: Progress | None) -> Files:
    pages, index = site.addresses.pages, []
    for found, page in resource_pages(site, view):
        yield pages[found.entry.unique_id], page
        index.append(search_row(site.addresses, found if site.has_sql else without_sql(found)))
        if progress:
            progress(len(index), len(pages))
    yield data_script("search", index + search_rows_of_tests(site, view))


def _graphs(site: Site, view: EnvironmentView) -> Files:
    graph = resource_graph(view)
    files = list(map(site.addresses.of_entry, graph.nodes))
    for lens in LENSES:
        yield data_script(f"graph-{lens}", {"drawing": draw_resources(graph, lens), "files": files})


def _routed_pages(site: Site, view: EnvironmentView) -> Files:
    """The pages that the server's own routes make, and then those that they link to."""
    waiting: dict[str, tuple[str, dict[str, Any]]] = {
        file: (path, {}) for path in _ROUTES if (file := site.addresses.file_of(path, {}))
    }
    done: set[str] = set()
    while waiting:
        for file, (path, query) in waiting.items():
            page = StaticPage(site, view, file, path, query)
            if path in _ROUTES:
                response = _ROUTES[path](page, **query)
            else:
                response = runs.run(page, path.removeprefix("/runs/"), **query)
            yield file, bytes(response.body)
        done.update(waiting)
        waiting = {file: address for file, address in site.addresses.linked.items() if file not in done}
