"""The nodes of linked projects as one graph, so that health, impact and traces go on past a project's border."""

from collections.abc import Collection, Mapping
from typing import Any

from msgspec.structs import replace

from dbtol.catalog.applied_nodes import AppliedNodes, Home, qualified
from dbtol.catalog.projects.environment_links import EnvironmentLinks
from dbtol.catalog.projects.environments import Environment
from dbtol.catalog.store.documents import NodeState, NodeSummary
from dbtol.lineage.graph.node_lineage import NodeLineage
from dbtol.model import Kind


class LinkedNodes(AppliedNodes):
    """The node itself takes the place of each project's stand-in for it.

    The first environment's nodes keep their unique ids. So do the others', unless the id is taken: two projects may
    use one package, or be one dbt project.
    """

    def __init__(self, parts: Mapping[Environment, AppliedNodes], links: EnvironmentLinks) -> None:
        own = next(iter(parts))
        # For each node of another environment: that environment, and its unique id there.
        self.origins: dict[str, tuple[Environment, str]] = {}
        # For each environment, the nodes that have another id here.
        self._renamed: dict[Environment, dict[str, str]] = {each: {} for each in parts}
        self._own = own
        builders = {environment: _builders(environment, parts, links) for environment in parts}
        self._name_nodes(parts, builders)
        held: dict[int, tuple[NodeSummary, NodeState]] = {}
        for environment, part in parts.items():
            renamed, stand_ins, is_own = self._renamed[environment], builders[environment], environment is own
            for node_id, node in part.by_id.items():
                if node.unique_id not in stand_ins and (is_own or node.kind is not Kind.MACRO):
                    node, state = _renamed_node(node, part.states[node.unique_id], renamed)
                    held[node_id] = (node if is_own else qualified(node)), state
        super().__init__(parts[own].database, held)

    def _name_nodes(
        self, parts: Mapping[Environment, AppliedNodes], builders: Mapping[Environment, Mapping[str, Environment]]
    ) -> None:
        own, *others = parts
        taken = set(parts[own].ids)
        for environment in others:
            for node in parts[environment].by_id.values():
                if (unique_id := node.unique_id) in builders[environment] or node.kind is Kind.MACRO:
                    continue
                key = unique_id
                if unique_id in taken and builders[own].get(unique_id) != environment:
                    key = self._renamed[environment][unique_id] = f"{unique_id}@{environment.id}"
                taken.add(key)
                self.origins[key] = environment, unique_id
        for environment in others:
            for unique_id, builder in builders[environment].items():
                if renamed := self._renamed[builder].get(unique_id):
                    self._renamed[environment][unique_id] = renamed

    def origin(self, unique_id: str) -> tuple[str, Home | None]:
        if found := self.origins.get(unique_id):
            environment, there = found
            return there, Home(environment.project, environment.name)
        return unique_id, None

    def _read_lineages(self, unique_ids: Collection[str]) -> dict[str, NodeLineage]:
        found = super()._read_lineages(unique_ids)
        for unique_id, lineage in found.items():
            environment = self.origins[unique_id][0] if unique_id in self.origins else self._own
            if renamed := self._renamed[environment]:
                found[unique_id] = _renamed_lineage(lineage, renamed)
        for unique_id in unique_ids:
            # A linked source is its builder's table, with every column of it.
            if (node := self.nodes.get(unique_id)) and node.kind is Kind.SOURCE and node.depends_on:
                found[unique_id] = NodeLineage(columns={}, whole=False, gaps=(), star_tables=node.depends_on)
        return found


def _builders(
    environment: Environment, parts: Mapping[Environment, AppliedNodes], links: EnvironmentLinks
) -> dict[str, Environment]:
    """For each of its stand-ins, the environment that has built the node."""

    def is_external(part: AppliedNodes, unique_id: str) -> bool | None:
        return part.states[unique_id].external if unique_id in part.nodes else None

    return {
        unique_id: builder
        for unique_id, builder in links.builders.get(environment.id, {}).items()
        if is_external(parts[environment], unique_id)
        if builder in parts and is_external(parts[builder], unique_id) is False
    }


def _renamed_node(node: NodeSummary, state: NodeState, renamed: Mapping[str, str]) -> tuple[NodeSummary, NodeState]:
    if not renamed or renamed.keys().isdisjoint((node.unique_id, *node.depends_on, *state.undeclared_parents)):
        return node, state
    test = node.test
    if test and test.subject and test.subject in renamed:
        test = replace(test, subject=renamed[test.subject])
    unique_id = renamed.get(node.unique_id, node.unique_id)
    return (
        replace(node, unique_id=unique_id, depends_on=_renamed_ids(node.depends_on, renamed), test=test),
        replace(state, undeclared_parents=_renamed_ids(state.undeclared_parents, renamed)),
    )


def _renamed_lineage(lineage: NodeLineage, renamed: Mapping[str, str]) -> NodeLineage:
    def inputs(found: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(replace(each, table=renamed.get(each.table, each.table)) for each in found)

    return replace(
        lineage,
        columns={name: inputs(found) for name, found in lineage.columns.items()},
        row_inputs=inputs(lineage.row_inputs),
        row_keys=inputs(lineage.row_keys),
        possible_inputs=inputs(lineage.possible_inputs),
        star_tables=_renamed_ids(lineage.star_tables, renamed),
    )


def _renamed_ids(unique_ids: tuple[str, ...], renamed: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(renamed.get(each, each) for each in unique_ids)
