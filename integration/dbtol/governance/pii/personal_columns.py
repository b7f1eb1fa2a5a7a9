"""The columns that are flagged as personal data, or are made from one that is. In doubt, all of a table's are."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from attrs import frozen

from dbtol.governance.pii.flags import flagged_parts
from dbtol.governance.pii.reach import PiiReach
from dbtol.governance.policy import Policy
from dbtol.lineage.graph.column_graph import column_key
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.lineage.tracing.manifest_graph import manifest_graph
from dbtol.model import Project
from dbtol.model.project import TABLE_KINDS


@frozen
class PersonalColumns:
    # By unique id, the keys of the columns that a flag reaches. They may have ALL_COLUMNS.
    reached: Mapping[str, Collection[str]]
    # For each model that reads such a column's table, the keys of all the columns that its SQL gives.
    traced: Mapping[str, Collection[str]]

    def among(self, unique_id: str, names: Iterable[str]) -> set[str]:
        """In lower case. A table may keep a column that its SQL no longer has, and nothing says where that is from."""
        reached = self.reached.get(unique_id, ())
        traced = self.traced.get(unique_id)
        return {
            name.lower()
            for name in names
            if ALL_COLUMNS in reached
            or (key := column_key(name)) in reached
            or (traced is not None and key not in traced)
        }


def personal_columns(project: Project, policy: Policy, *, with_origins: bool = False) -> PersonalColumns:
    """`with_origins` adds the columns that a flagged one is made from, since many flag only their models."""
    tables = (node for node in project.nodes.values() if node.kind in TABLE_KINDS)
    if not any(flagged_parts(node, policy.pii_keys) for node in tables):
        return PersonalColumns({}, {})
    graph = manifest_graph(project)
    reached = defaultdict(set)
    reach = PiiReach(project, graph, policy)
    for column in reach.with_origins() if with_origins else reach.reached:
        reached[column.node].add(column.column.strip('"`[]'))
    readers = {child: graph.lineage(child) for each in reached for child in graph.nodes.children(each)}
    traced = {each: set(map(column_key, found.columns)) for each, found in readers.items() if found and found.whole}
    return PersonalColumns(reached, traced)
