"""A resource's page, with all of its tabs at once, and its row in the search index."""

from collections.abc import Mapping, Sequence

from attrs import frozen

from dbtol.catalog.anomalies.queries import column_history
from dbtol.catalog.fields.values import in_words
from dbtol.catalog.queries.graphs import ResourceGraph
from dbtol.catalog.queries.neighbours import column_neighbours
from dbtol.catalog.queries.resource_details import Resource
from dbtol.catalog.queries.resource_lists import ResourceEntry
from dbtol.catalog.store.documents import Record, encode
from dbtol.web.drawing.graphs import draw_resources
from dbtol.web.export.addresses import Addresses, column_anchor
from dbtol.web.export.static_page import StaticPage
from dbtol.web.export.without_sql import without_sql
from dbtol.web.page_context import Slice
from dbtol.web.pages.resources import tabs_of

_TABS = ("general", "columns", "sql", "tests", "history")
# On each side. The page's lists say how many more there are.
_MOST_NEIGHBOURS = 30


@frozen
class Downstream:
    exposures: list[ResourceEntry]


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


def resource_page(page: StaticPage, found: Resource, exposures: Mapping[str, Sequence[ResourceEntry]]) -> bytes:
    view, unique_id = page.view, found.entry.unique_id
    tabs = tabs_of(found if page.site.has_sql else without_sql(found))
    below = {(one.unique_id, one.home): one for each in view.at_fault(unique_id) for one in exposures.get(each, ())}
    graph = _neighbourhood(found)
    response = page.render(
        "resource.html",
        resource=found,
        tabs={name: title for name, title in tabs.items() if name in _TABS},
        tab="all",
        columns=Slice(found.columns, 0, len(found.columns)),
        tests=Slice(found.tests, 0, len(found.tests)),
        history=Slice(found.field_history, 0),
        column_history=column_history(view, unique_id) if "columns" in tabs else (),
        impact=Downstream(list(below.values())),
        neighbours=column_neighbours(view, unique_id, (each.name for each in found.columns)),
        drawing=encode(draw_resources(graph, "type")).decode() if graph.edges else None,
        files=encode(list(map(page.site.addresses.of_entry, graph.nodes))).decode(),
    )
    return bytes(response.body)


def _neighbourhood(found: Resource) -> ResourceGraph:
    """The resource itself is the first node."""
    parents, children = found.parents[:_MOST_NEIGHBOURS], found.children[:_MOST_NEIGHBOURS]
    nodes = [found.entry, *parents, *children]
    edges = [(place, 0) if place <= len(parents) else (0, place) for place in range(1, len(nodes))]
    return ResourceGraph(nodes, edges)


def search_row(addresses: Addresses, found: Resource) -> SearchRow:
    entry = found.entry
    rest = found.description.removeprefix(entry.description)
    collection = found.source.collection_description if found.source else ""
    definition = found.definition
    labels = [definition.label, *(each.label for each in definition.elements)] if definition else []
    labels.append(found.exposure.label if found.exposure else None)

    def column(name: str, description: str) -> tuple[str, str, str]:
        text = " ".join([description, *in_words(found.column_fields.get(name, {}))])
        anchor = column_anchor(name)
        return name, text, "" if anchor == f"column-{name}" else anchor

    return SearchRow(
        file=addresses.resources[entry.unique_id],
        name=entry.name,
        kind=entry.resource_type.value,
        health=entry.health,
        summary=entry.description,
        text=" ".join(filter(None, (rest, entry.relation, collection, *labels, *in_words(entry.fields)))),
        filed=" ".join(
            filter(None, (*entry.tags, *(() if found.test else (*entry.owners, *entry.addresses, entry.group))))
        ),
        table=(entry.relation or "").rpartition(".")[2],
        columns=[column(each.name, "" if each.described_by else each.description) for each in found.columns],
    )
