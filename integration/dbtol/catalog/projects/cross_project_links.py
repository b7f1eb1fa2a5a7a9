"""Links a project's sources to the tables that other projects build."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

from attrs import frozen
from msgspec.structs import replace
from sqlalchemy import Connection, delete, select

from dbtol.catalog.projects.environments import CatalogProject, mark_changed, read_projects
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import batches, fetch, fetch_values, upsert
from dbtol.catalog.store.documents import NodeState, NodeSummary, decode_summary
from dbtol.warehouses import may_be_same
from dbtol.wording import listed

_SOURCE, _BUILDER = tables.nodes.alias("source"), tables.nodes.alias("builder")
_LINKED = tables.table_links.join(_SOURCE, _SOURCE.c.id == tables.table_links.c.source_id).join(
    _BUILDER, _BUILDER.c.id == tables.table_links.c.builder_id
)


@frozen
class _Site:
    """An environment, and the warehouse that it is taken to be on."""

    project: CatalogProject
    warehouse: str | None
    pinned: bool
    public: bool

    def may_link_to(self, builder: "_Site") -> bool:
        if self.project.id == builder.project.id or not builder.public:
            return False
        if self.pinned:
            return self.may_be_on(builder.warehouse)
        return not builder.pinned or self.warehouse is None or self.may_be_on(builder.warehouse)

    def may_be_on(self, warehouse: str | None) -> bool:
        return may_be_same(self.warehouse, warehouse)


class _Matching:
    def __init__(self, connection: Connection) -> None:
        # From a source's node id to its builder's.
        self.links: dict[int, int] = {}
        # The node ids of the sources that another project may build, and that we could not link.
        self.undecided: set[int] = set()
        # By project id.
        self.warnings: dict[int, dict[str, None]] = defaultdict(dict)
        projects = read_projects(connection)
        self._sites: dict[int, _Site] = {}
        for project in projects:
            pin, public = self._pin(project, projects), project.public_environments
            for each in project.environments:
                self._sites[each.id] = _Site(project, pin or each.namespace, pin is not None, each in public)
        if len(projects) > 1:
            self._match(connection)

    def _pin(self, project: CatalogProject, projects: Sequence[CatalogProject]) -> str | None:
        # Plain dbt's artifacts name no warehouse, so pins that agree must count too.
        known = {each.warehouse for each in projects if each is not project and each.warehouse}
        known |= recorded_warehouses(projects)
        if project.warehouse is None or any(may_be_same(project.warehouse, each) for each in known):
            return project.warehouse
        gone = f"the pinned warehouse {project.warehouse} is not in the catalog, so tables are matched as without a pin"
        self.warnings[project.id][f"{gone}. It has {listed(sorted(known), len(known))}" if known else gone] = None
        return None

    def _match(self, connection: Connection) -> None:
        read, built = tables.relations.alias("read"), tables.relations.alias("built")
        builders_in = defaultdict(list)
        for row in fetch(connection, select(built.c.environment_id, built.c.database).where(built.c.built).distinct()):
            if site := self._sites.get(row.environment_id):
                builders_in[row.database].append(site)
        pairs = select(read.c.environment_id, read.c.database, read.c.node_id, read.c.name)
        pairs = pairs.add_columns(built.c.environment_id, built.c.node_id).where(~read.c.built, built.c.built)
        found: dict[tuple[int, str], dict[tuple[int, str], list[tuple[_Site, int]]]] = defaultdict(dict)
        names = (built.c.name, built.c.pointer)
        rows = [row for name in names for row in fetch(connection, pairs.join_from(read, built, name == read.c.name))]
        own = {source for at, _, source, _, other, _ in rows if at == other}
        for at, database, source, name, other, builder in rows:
            if source in own or at not in self._sites or other not in self._sites:
                continue
            if self._sites[at].may_link_to(self._sites[other]):
                found[at, database].setdefault((source, name), []).append((self._sites[other], builder))
        for (at, database), sources in sorted(found.items()):
            site = self._sites[at]
            warehouses = {each.warehouse for each in builders_in[database] if site.may_link_to(each) and each.warehouse}
            self._link(site, database, sorted(warehouses), sources)

    def _link(
        self,
        site: _Site,
        database: str,
        warehouses: list[str],
        sources: Mapping[tuple[int, str], list[tuple[_Site, int]]],
    ) -> None:
        warnings = self.warnings[site.project.id] if site.public else {}
        ran_on_one = any(map(site.may_be_on, warehouses))
        if shared := not all(may_be_same(*pair) for pair in combinations(warehouses, 2)):
            linked = f"linked to {site.warehouse}, where it ran" if ran_on_one else "not linked"
            where = f"the database {database} is in several warehouses ({', '.join(warehouses)})"
            warnings[f"{where}, so its tables are {linked}. Pin the project to one of them with --warehouse"] = None
        disputed = set()
        for (source, name), builders in sources.items():
            left = [each for each in builders if not shared or site.may_be_on(each[0].warehouse)]
            if site.warehouse and len(warehouses) > 1:
                left = [each for each in left if each[0].warehouse == site.warehouse] or left
            if len(projects := {builder.project.id for builder, _ in left}) == 1:
                self.links[source] = min(node_id for _, node_id in left)
            elif projects:
                disputed.add(name)
                self.undecided.add(source)
            elif not ran_on_one:
                self.undecided.add(source)
        if disputed:
            names = listed(sorted(disputed), len(disputed))
            warnings[f"several projects build {names}, so no link is made. Pin each project with --warehouse"] = None


def recorded_warehouses(projects: Iterable[CatalogProject]) -> set[str]:
    return {each.namespace for project in projects for each in project.environments if each.namespace}


def link_warnings(connection: Connection, project_id: int) -> list[str]:
    return list(_Matching(connection).warnings[project_id])


def undecided_sources(connection: Connection) -> set[int]:
    return _Matching(connection).undecided


def relink(connection: Connection) -> None:
    """Call it within every transaction that changes tables, pins or environments. It writes only what differs."""
    table, nodes, links = tables.table_links, tables.nodes, _Matching(connection).links
    changed = links.items() ^ {(row.source_id, row.builder_id) for row in fetch(connection, select(table))}
    for batch in batches({source for source, _ in changed} - links.keys()):
        connection.execute(delete(table).where(table.c.source_id.in_(batch)))
    upsert(connection, table, [{"source_id": s, "builder_id": b} for s, b in changed if links.get(s) == b])
    ends = batches({node_id for link in changed for node_id in link})
    queries = (select(nodes.c.environment_id).where(nodes.c.id.in_(batch)).distinct() for batch in ends)
    for environment_id in {each for query in queries for each in fetch_values(connection, query)}:
        mark_changed(connection, environment_id)


def read_links(connection: Connection, builder_ids: Iterable[int] | None = None) -> Sequence[Any]:
    """Rows with the unique ids `source` and `builder`, and the ids of the builder and of their environments."""
    ends = (_SOURCE, _BUILDER)
    names = [end.c.unique_id.label(end.name) for end in ends]
    query = select(
        *names,
        _BUILDER.c.id.label("builder_id"),
        *(end.c.environment_id.label(f"{end.name}_environment") for end in ends),
    )
    query = query.select_from(_LINKED).order_by(_SOURCE.c.unique_id)
    if builder_ids is None:
        return fetch(connection, query)
    return [row for batch in batches(builder_ids) for row in fetch(connection, query.where(_BUILDER.c.id.in_(batch)))]


def with_builders(
    connection: Connection, environment_id: int, nodes: dict[int, tuple[NodeSummary, NodeState]]
) -> dict[int, tuple[NodeSummary, NodeState]]:
    """An environment's nodes by id, with each linked source's builder as its parent, of another project."""
    query = select(_SOURCE.c.id, _BUILDER.c.id, _BUILDER.c.summary).select_from(_LINKED)
    links = fetch(connection, query.where(_SOURCE.c.environment_id == environment_id))
    ids = {node.unique_id: node_id for node_id, (node, _) in nodes.items()} if links else {}
    for source_id, builder_id, summary in links:
        builder = replace(decode_summary(summary), depends_on=())
        node_id = ids.setdefault(builder.unique_id, builder_id)
        state = nodes[node_id][1] if node_id in nodes else None
        # Two projects may be one dbt project, and then the unique id is taken.
        if source_id in nodes and (state is None or state.external or not state.defined):
            nodes[node_id] = builder, NodeState(defined=True, shown=True, external=True)
            source, of_source = nodes[source_id]
            nodes[source_id] = replace(source, depends_on=(builder.unique_id,)), of_source
    return nodes
