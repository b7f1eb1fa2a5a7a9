"""A resource's page, with all of its tabs at once, and its row in the search index."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from attrs import frozen

from dbtol.catalog.anomalies.queries import ColumnHistoryEntry, column_histories
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.fields.values import in_words
from dbtol.catalog.queries.columns import ColumnDescriber
from dbtol.catalog.queries.graphs import ResourceGraph
from dbtol.catalog.queries.neighbours import column_neighbours, exposures_below
from dbtol.catalog.queries.resource_details import Resource, describe_all
from dbtol.catalog.queries.resource_lists import ResourceEntry, entries
from dbtol.catalog.store.database import batches
from dbtol.catalog.store.documents import DEFINITION, Record, encode
from dbtol.model.project import TEST_KINDS
from dbtol.web.drawing.graphs import draw_resources
from dbtol.web.export.addresses import Addresses, column_anchor
from dbtol.web.export.static_page import Site, StaticPage
from dbtol.web.export.without_sql import without_sql
from dbtol.web.page_context import Slice
from dbtol.web.pages.resources import tabs_of

_TABS = ("general", "columns", "sql", "tests", "history")
# On each side. The page's lists say how many more there are.
_MOST_NEIGHBOURS = 30


@frozen
class Downstream:
    exposures: list[ResourceEntry]


@frozen
class _Batch:
    """What is read once for many pages. The mappings are by unique id."""

    describer: ColumnDescriber
    column_histories: Mapping[str, Sequence[ColumnHistoryEntry]]
    # Of the tests that have only a row.
    arguments: Mapping[str, Mapping[str, Any]]
    exposures: Mapping[str, Sequence[ResourceEntry]]


class SearchRow(Record, frozen=True, array_like=True):
    """As static/offline_search.js reads it."""

    file: str
    name: str
    kind: str
    health: str
    summary: str
    # What else a search looks in.
    text: str
    # Each one's name, other text, and anchor where the name does not give that.
    columns: list[tuple[str, str, str]]
    # Its tags, owners and group.
    filed: str
    # Its name in the warehouse.
    table: str


def resource_pages(site: Site, view: EnvironmentView) -> Iterator[tuple[Resource, bytes]]:
    """A batch at a time, which takes few queries and bounded memory."""
    exposures, addresses = exposures_below(view), site.addresses
    for unique_ids in batches(addresses.pages):
        in_rows = (test for each in unique_ids for test in view.tests.get(each, ()) if test in addresses.test_anchors)
        batch = _Batch(ColumnDescriber(view), column_histories(view, unique_ids), _arguments(view, in_rows), exposures)
        batch.describer.graph.load_readers(unique_ids)
        for found in describe_all(view, unique_ids, batch.describer):
            unique_id = found.entry.unique_id
            page = StaticPage(site, view, addresses.pages[unique_id], f"/resources/{unique_id}", {})
            yield found, _page(page, found, batch).encode()


def _arguments(view: EnvironmentView, tests: Iterable[str]) -> dict[str, Mapping[str, Any]]:
    with view.database.reading() as connection:
        found = DEFINITION.read(connection, (view.ids[each] for each in tests)).values()
    return {each.node.unique_id: each.node.test.arguments for each in found if each.node.test}


def _page(page: StaticPage, found: Resource, batch: _Batch) -> str:
    view, unique_id, anchors = page.view, found.entry.unique_id, page.site.addresses.test_anchors
    tabs = tabs_of(found if page.site.has_sql else without_sql(found))
    below = {
        (one.unique_id, one.home): one for each in view.at_fault(unique_id) for one in batch.exposures.get(each, ())
    }
    graph = _neighbourhood(found)
    files = map(page.site.addresses.of_entry, graph.nodes)
    return page.markup(
        "resource.html",
        resource=found,
        tabs={name: title for name, title in tabs.items() if name in _TABS},
        tab="all",
        columns=Slice(found.columns, 0, len(found.columns)),
        tests=Slice(found.tests, 0, len(found.tests)),
        history=Slice(found.field_history, 0),
        column_history=batch.column_histories.get(unique_id, ()),
        impact=Downstream(list(below.values())),
        neighbours=column_neighbours(view, batch.describer, unique_id, (each.name for each in found.columns)),
        drawing=encode(draw_resources(graph, "type")).decode() if graph.edges else None,
        files=encode([file and file.removeprefix("resources/") for file in files]).decode(),
        anchors={each.unique_id: anchors[each.unique_id] for each in found.tests if each.unique_id in anchors},
        arguments=batch.arguments,
    )


def _neighbourhood(found: Resource) -> ResourceGraph:
    """The resource itself is the first node."""
    parents, children = found.parents[:_MOST_NEIGHBOURS], found.children[:_MOST_NEIGHBOURS]
    nodes = [found.entry, *parents, *children]
    edges = [(place, 0) if place <= len(parents) else (0, place) for place in range(1, len(nodes))]
    return ResourceGraph(nodes, edges)


def search_row(addresses: Addresses, found: Resource) -> SearchRow:
    collection = found.source.collection_description if found.source else ""
    definition = found.definition
    labels = [definition.label, *(each.label for each in definition.elements)] if definition else []
    labels.append(found.exposure.label if found.exposure else None)

    def column(name: str, description: str) -> tuple[str, str, str]:
        text = " ".join([description, *in_words(found.column_fields.get(name, {}))])
        anchor = column_anchor(name)
        return name, text, "" if anchor == f"column-{name}" else anchor

    texts = (found.description.removeprefix(found.entry.description), collection, *labels)
    columns = [column(each.name, "" if each.described_by else each.description) for each in found.columns]
    return _row(addresses, found.entry, texts, columns)


def search_rows_of_tests(site: Site, view: EnvironmentView) -> list[SearchRow]:
    """Of those that have no page."""
    found = entries(view, site.addresses.test_anchors)
    return [_row(site.addresses, each, (), []) for each in (found if site.has_sql else without_sql(found))]


def _row(
    addresses: Addresses, entry: ResourceEntry, texts: Sequence[str | None], columns: list[tuple[str, str, str]]
) -> SearchRow:
    people = () if entry.resource_type in TEST_KINDS else (*entry.owners, *entry.addresses, entry.group)
    return SearchRow(
        file=addresses.resources[entry.unique_id],
        name=entry.name,
        kind=entry.resource_type.value,
        health=entry.health,
        summary=entry.description,
        text=" ".join(filter(None, (*texts, entry.relation, *in_words(entry.fields)))),
        filed=" ".join(filter(None, (*entry.tags, *people))),
        table=(entry.relation or "").rpartition(".")[2],
        columns=columns,
    )
