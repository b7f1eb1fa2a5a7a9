"""The graph of resources, and the graph of projects."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from sqlalchemy import select

from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.projects.cross_project_links import read_links
from dbtol.catalog.projects.environments import list_projects
from dbtol.catalog.queries.resource_lists import ResourceEntry, entries, in_order, selected
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import Database
from dbtol.catalog.store.documents import DEFINITION, Record
from dbtol.model import Kind
from dbtol.model.graph_walks import reachable

_MOST_WITHOUT_REF = 20


class ResourceGraph(Record, frozen=True):
    nodes: list[ResourceEntry]
    # From parent to child, as places in `nodes`.
    edges: list[tuple[int, int]]


class ImpactSummary(Record, frozen=True):
    """All that is downstream of a node, in other projects too."""

    models: int
    exposures: list[ResourceEntry]
    # Those of this project that it reaches without a ref(), where a selector's `+` stops. The first few.
    without_ref: tuple[str, ...] = ()


class Reference(Record, frozen=True):
    """`referrer`, in `project`, refs `model` of the catalog's project `owner`, or is a source with its table."""

    project: str
    environment: str
    referrer: str
    model: str
    # The name of its dbt project, if the catalog does not have that.
    owner: str


class ProjectGraph(Record, frozen=True):
    projects: list[str]
    # The project that has public models, the project that refs them, and how many of them it refs.
    edges: list[tuple[str, str, int]]


def resource_graph(view: EnvironmentView, select: str = "", exclude: str = "", search: str = "") -> ResourceGraph:
    chosen = in_order(view, selected(view, select, exclude, search))
    places = {unique_id: index for index, unique_id in enumerate(chosen)}
    edges = [(places[parent], places[each]) for each in chosen for parent in view.parents(each) if parent in places]
    if macros := {view.ids[each] for each in chosen if view.nodes[each].kind is Kind.MACRO}:
        with view.database.reading() as connection:
            callers = [found.node for found in DEFINITION.read(connection, macros).values()]
        edges += [(places[used], places[n.unique_id]) for n in callers for used in n.macros if used in places]
    return ResourceGraph(entries(view, chosen), edges)


def impact(view: EnvironmentView, *unique_ids: str) -> ImpactSummary:
    """A test stands for the nodes that it tests."""
    linked = view.linked
    starts = [node for each in unique_ids for node in linked.at_fault(each)]
    # One cause may be downstream of another, and then it counts.
    reached = reachable((child for each in starts for child in linked.after(each)), linked.after)
    below = [linked.nodes[each] for each in reached if each in linked.nodes]
    exposures = in_order(linked, (node.unique_id for node in below if node.kind is Kind.EXPOSURE))
    own = {each for each in (*starts, *reached) if each in view.defined}
    without_ref = [each for each in reached if each in view.nodes and own.isdisjoint(view.nodes[each].depends_on)]
    return ImpactSummary(
        models=sum(node.kind is Kind.MODEL for node in below),
        exposures=entries(view, exposures),
        without_ref=tuple(without_ref[:_MOST_WITHOUT_REF]),
    )


def references(database: Database) -> list[Reference]:
    """By `ref`, and by a source that names another project's table."""
    by_table = (each for found in table_references(database).values() for each in found)
    return sorted([*ref_references(database), *by_table], key=lambda each: each.model)


def ref_references(database: Database, model: str | None = None) -> list[Reference]:
    counted = {each.id: each for project in list_projects(database) for each in project.public_environments}
    owners = {each.dbt_project: each.project for each in counted.values()}
    query = select(tables.links).order_by(tables.links.c.model, tables.links.c.referrer)
    with database.reading() as connection:
        rows = connection.execute(query.filter_by(model=model) if model else query).all()
    return [
        Reference(at.project, at.name, row.referrer, row.model, owners.get(package := row.model.split(".")[1], package))
        for row in rows
        if (at := counted.get(row.environment_id))
    ]


def table_references(database: Database, builder_ids: Iterable[int] | None = None) -> dict[int, list[Reference]]:
    """By the store's id of the node that builds the table."""
    counted = {each.id: each for project in list_projects(database) for each in project.public_environments}
    with database.reading() as connection:
        links = read_links(connection, builder_ids)
    found = defaultdict(list)
    for link in links:
        if (at := counted.get(link.source_environment)) and (owner := counted.get(link.builder_environment)):
            found[link.builder_id].append(Reference(at.project, at.name, link.source, link.builder, owner.project))
    return dict(found)


def project_graph(database: Database) -> ProjectGraph:
    used = {(each.owner, each.project, each.model) for each in references(database)}
    counts = Counter((owner, user) for owner, user, _ in used)
    names = {project.name for project in list_projects(database)} | {owner for owner, _ in counts}
    return ProjectGraph(sorted(names), sorted((owner, user, count) for (owner, user), count in counts.items()))
