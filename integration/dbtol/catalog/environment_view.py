"""An environment's applied state, in memory. Every question starts from one."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from difflib import get_close_matches
from functools import cache, cached_property
from typing import Any

from sqlalchemy import func, select

from dbtol.catalog.anomalies.noticed import Noticed, read_noticed
from dbtol.catalog.applied_nodes import AppliedNodes, StoredNodes, plain_label, told_apart, with_awaited_parents
from dbtol.catalog.errors import NotFoundError, UnknownResourceError
from dbtol.catalog.fields.values import EnvironmentValues
from dbtol.catalog.health.assessment import assess
from dbtol.catalog.health.from_history import reasons_from_history
from dbtol.catalog.health.rules import RECENT_DAYS, Health
from dbtol.catalog.health.undone_work import left_waiting, undone_work
from dbtol.catalog.linked_nodes import LinkedNodes
from dbtol.catalog.projects.cross_project_links import with_builders
from dbtol.catalog.projects.environment_links import EnvironmentLinks
from dbtol.catalog.projects.environments import Environment, find_environment, find_project, list_projects, now
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import Database, fetch
from dbtol.catalog.store.documents import CONFIG, DEFINITION, NodeSummary, decode_state, decode_summary
from dbtol.errors import DbtOlError
from dbtol.model import Kind
from dbtol.model.graph_walks import reachable
from dbtol.model.project import BUILT_KINDS
from dbtol.selectors.selection import NodeSelector
from dbtol.settings import Settings
from dbtol.wording import listed

# Health depends on the time of day, too.
_GOOD_FOR = timedelta(minutes=30)


class EnvironmentView(AppliedNodes):
    """Read-only, so threads may share one."""

    def __init__(self, catalog: "Catalog", environment: Environment, links: EnvironmentLinks) -> None:
        database = catalog.database
        self._catalog = catalog
        self._other_view = cache(catalog.view_of)
        self.environment = environment
        # The other projects' environments that an answer may depend on, as they were when this view was made.
        self.connected = links.connected(environment)
        self.undecided = links.undecided
        self._links = links
        self.made_at = now()
        self.fields = EnvironmentValues(database, environment.id)
        table = tables.nodes
        query = select(table.c.id, table.c.summary, table.c.state).filter_by(environment_id=environment.id)
        with database.reading() as connection:
            # Reasons name nodes in this order, which PostgreSQL would otherwise change with each update.
            rows = fetch(connection, query.order_by(table.c.unique_id))
            first = select(func.min(tables.manifests.c.at)).filter_by(environment_id=environment.id)
            self.history_began: datetime | None = connection.scalar(first)
            own = {
                node_id: with_awaited_parents(decode_summary(node), decode_state(state))
                for node_id, node, state in rows
            }
            super().__init__(database, told_apart(catalog.presented(with_builders(connection, environment.id, own))))
        # It also has the nodes that are not built yet, so that a selector reaches through them as dbt's does.
        dbt_project = environment.dbt_project or environment.project
        self.selector = NodeSelector(self.defined, dbt_project, self._config_of, self._labelled)

    @cached_property
    def health(self) -> Mapping[str, Health]:
        among = self.with_upstream or self
        views = (self, *map(self._other_view, self._links.upstream(self.environment)))
        noticed = reasons_from_history(among, (each.noticed for each in views), self.made_at)
        waiting = {
            among.by_id[node_id].unique_id: is_sure
            for view in views
            for node_id, is_sure in view.left_waiting.items()
            if node_id in among.by_id
        }
        health = assess(among.defined, among.states, self.made_at, self._history_began_for, noticed, waiting)
        for unique_id, reason in _fed_from_out_of_sight(among, self.undecided).items():
            if health[unique_id].level == "healthy":
                health[unique_id] = Health.because("unknown", "upstream_external", reason)
        return health if among is self else {each: health[each] for each in self.defined}

    @cached_property
    def noticed(self) -> Noticed:
        return read_noticed(self.database, self.environment.id, self.made_at)

    @cached_property
    def left_waiting(self) -> Mapping[int, bool]:
        """A table that an older run left waiting is out of date by the other rules."""
        since = self.made_at - timedelta(days=RECENT_DAYS)
        return left_waiting(self, undone_work(self, self.selector, self.environment.id, since, only_cut_short=True))

    def siblings(self) -> list["EnvironmentView"]:
        """The other environments of its target, as they are now."""
        project = find_project(self.database, self.environment.project)
        return list(map(self._catalog.view_of, project.siblings(self.environment)))

    def _history_began_for(self, unique_id: str) -> datetime | None:
        """Another project's node is judged as it is there."""
        origin = self.with_upstream and self.with_upstream.origins.get(unique_id)
        return (self._other_view(origin[0]) if origin else self).history_began

    @cached_property
    def with_upstream(self) -> LinkedNodes | None:
        """With the nodes of the projects that it builds on, if there are any."""
        return self._with(self._links.upstream(self.environment))

    @property
    def linked(self) -> AppliedNodes:
        """With the nodes of all connected projects."""
        return self._with_connected or self

    @cached_property
    def _with_connected(self) -> LinkedNodes | None:
        is_last = self.connected == self._links.upstream(self.environment)
        return self.with_upstream if is_last else self._with(self.connected)

    def _with(self, others: list[Environment]) -> LinkedNodes | None:
        parts = {self.environment: self, **{each: self._other_view(each) for each in others}}
        return LinkedNodes(parts, self._links) if others else None

    def home_of(self, unique_id: str) -> tuple["EnvironmentView", str]:
        """For a node of this view or of `linked`: the view of the project that builds it, and its unique id there."""
        state = self.states.get(unique_id)
        linked = self._with_connected if state is None or state.external else None
        if linked and unique_id in linked.origins:
            environment, there = linked.origins[unique_id]
            return self._other_view(environment), there
        return self, unique_id

    @cached_property
    def tests(self) -> Mapping[str, list[str]]:
        """The tests that count for each node that has any."""
        tests = defaultdict(list)
        for unique_id, node in self.nodes.items():
            if node.test:
                for tested in node.tested:
                    tests[tested].append(unique_id)
        return dict(tests)

    @cached_property
    def collection_descriptions(self) -> Mapping[str, str]:
        """For each source, that of its collection, case-folded."""
        sources = {
            each: (node.package, *node.fqn[:-1]) for each, node in self.nodes.items() if node.kind is Kind.SOURCE
        }
        members = {collection: self.ids[each] for each, collection in sources.items()}
        with self.database.reading() as connection:
            found = DEFINITION.read(connection, members.values())
        texts = {each: one.node.source.description.casefold() for each, one in found.items() if one.node.source}
        return {each: texts.get(members[collection], "") for each, collection in sources.items()}

    def children(self, unique_id: str) -> list[str]:
        """Without tests."""
        return [each for each in self.selector.children(unique_id) if each in self.nodes and not self.nodes[each].test]

    def find(self, name: str) -> NodeSummary:
        """By unique id, name, `source.table`, `package.name`, `model.v2` or relation. Models come first."""
        if found := self.lookup(name):
            return found
        if any(name in (node.unique_id, node.name) and node.kind in BUILT_KINDS for node in self.defined.values()):
            raise NotFoundError(f"{name} is in the manifest, but no run in {self.environment.name} has built it")
        message = f"there is no {name!r} in {self.environment.project} ({self.environment.name})"
        if suggestion := self.suggestion(name):
            raise NotFoundError(message, hint=suggestion)
        raise UnknownResourceError(message, hint="`dbt-ol catalog ls --search WORD` finds resources.")

    def lookup(self, name: str) -> NodeSummary | None:
        if name in self.nodes:
            return self.nodes[name]
        found = self._by_name.get(name.lower(), [])
        for preferred in (
            lambda node: name in (node.name, node.label),
            lambda node: node.kind in BUILT_KINDS,
            lambda node: node.kind is not Kind.MACRO,
            lambda node: node.version == node.latest_version,
            lambda node: node.package == self.environment.dbt_project,
        ):
            found = list(filter(preferred, found)) or found
        if len(found) > 1:
            choices = listed((node.unique_id for node in found), len(found))
            raise DbtOlError(f"{name!r} may be {choices}", hint="Give the unique id.")
        return next(iter(found), None)

    @cached_property
    def _by_name(self) -> Mapping[str, list[NodeSummary]]:
        found = defaultdict(list)
        for node in self.nodes.values():
            for name in _names(node):
                found[name].append(node)
        return found

    def selector_hint(self, select: str) -> str | None:
        """What a name that selects nothing may stand for."""
        return next(filter(None, map(self.suggestion, self.selector.unmatched_names(select))), None)

    def suggestion(self, name: str) -> str | None:
        nodes = [node for node in self.nodes.values() if node.kind is not Kind.MACRO and not node.test]
        labels = {node.name: node.label for node in nodes} | {node.label: node.label for node in nodes}
        close = get_close_matches(name[:200], labels, 1)
        return f"Did you mean {labels[close[0]]}?" if close else None

    def _labelled(self, label: str) -> list[str]:
        nodes = (node for node in self.defined.values() if node.kind is not Kind.MACRO and node.name in label)
        return [node.unique_id for node in nodes if label in (node.label, plain_label(node))]

    def _config_of(self, unique_id: str) -> Mapping[str, Any]:
        return self._configs.get(self.ids[unique_id], {})

    @cached_property
    def _configs(self) -> Mapping[int, Mapping[str, Any]]:
        with self.database.reading() as connection:
            return CONFIG.read(connection, (self.ids[each] for each in self.defined))


def _fed_from_out_of_sight(among: AppliedNodes, undecided: set[int]) -> dict[str, str]:
    """The exposures below a project that the catalog lacks, or a source that it could not link. Each has its reason."""
    unseen = {}
    for unique_id, node in among.nodes.items():
        if among.states[unique_id].external:
            unseen[unique_id] = f"it depends on the project {node.package}, whose runs are not in the catalog"
        elif among.ids[unique_id] in undecided:
            unseen[unique_id] = f"another project may build {node.label}, which needs a pinned warehouse to be linked"
    for unique_id, parent in reachable(list(unseen), among.node_graph.children).items() if unseen else ():
        unseen[unique_id] = unseen[parent or unique_id]
    return {each: reason for each, reason in unseen.items() if among.nodes[each].kind is Kind.EXPOSURE}


def _names(node: NodeSummary) -> set[str]:
    versioned = f"{node.name}_v{node.version}" if node.version else ""
    label = plain_label(node)
    names = (node.name, label, f"{node.package}.{label}", versioned, node.relation)
    return {name.lower() for name in names if name}


class Catalog:
    """Keep one for the process's life: it reads an environment again only when it or a linked one has changed."""

    def __init__(self, settings: Settings) -> None:
        self.database = Database(settings)
        self._views: dict[int, EnvironmentView] = {}
        self._links = EnvironmentLinks(self.database, [])
        self._lock = threading.Lock()

    def presented(self, nodes: StoredNodes) -> StoredNodes:
        """An environment's nodes, as its view is to have them."""
        return nodes

    def view(self, project: str | None = None, environment: str | None = None) -> EnvironmentView:
        """By default, the production environment of the only project."""
        return self.view_of(find_environment(find_project(self.database, project), environment))

    def view_of(self, environment: Environment) -> EnvironmentView:
        projects = list_projects(self.database)
        with self._lock:
            if self._links.projects != projects:
                self._links = EnvironmentLinks(self.database, projects)
                ids = {each.id for project in projects for each in project.environments}
                self._views = {key: view for key, view in self._views.items() if key in ids}
            held = self._views.get(environment.id)
            current = (environment, self._links.connected(environment), self._links.undecided)
            is_current = held and (held.environment, held.connected, held.undecided) == current
            if held is None or not is_current or now() - held.made_at > _GOOD_FOR:
                held = self._views[environment.id] = EnvironmentView(self, environment, self._links)
            return held
