"""The columns that are flagged as personal data, or are made from one that is. In doubt, all of a table's are."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from attrs import frozen
from msgspec.structs import replace

from dbtol.dbt.queries import Connection
from dbtol.dbt.table_listing import list_tables
from dbtol.errors import DbtOlError
from dbtol.governance.pii.flags import flagged_parts
from dbtol.governance.pii.reach import PiiReach
from dbtol.governance.policy import Policy
from dbtol.governance.policy_file import read_policy
from dbtol.lineage.graph.column_graph import TRACED_KINDS, column_key
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.lineage.tracing.manifest_graph import manifest_graph
from dbtol.measuring.users_project import UsersProject
from dbtol.messages import log
from dbtol.model import Node, Project, TableFacts
from dbtol.model.graph_walks import reachable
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


def find_personal_columns(
    connection: Connection, users: UsersProject, project: Project, read: Iterable[str]
) -> PersonalColumns:
    """For the tables to be `read`. It has dbt compile the models between a flag and them, if there are any."""
    policy = read_policy(None, connection.project.directory)
    if needed := _sql_needed(project, read, policy):
        try:
            tables = {**_sources_of(connection, project, needed), **project.tables}
            project = replace(users.compiled({node.name for node in needed}), tables=tables)
        except DbtOlError as error:
            log.warning("the tables that may hold personal data get counts only, since %s", error)
    return _traced(project, policy)


def _sources_of(connection: Connection, project: Project, nodes: Iterable[Node]) -> dict[str, TableFacts]:
    """Those whose columns we lack. A `*` over one would make every column below it doubtful."""
    parents = (project.nodes.get(each) for node in nodes for each in node.depends_on if each not in project.tables)
    relations = {each.unique_id: each.relation for each in parents if each and each.source and each.relation}
    listed = list_tables(connection, relations.values()).tables
    return {unique_id: listed[relation].facts for unique_id, relation in relations.items() if relation in listed}


def _traced(project: Project, policy: Policy) -> PersonalColumns:
    tables = (node for node in project.nodes.values() if node.kind in TABLE_KINDS)
    if not any(flagged_parts(node, policy.pii_keys) for node in tables):
        return PersonalColumns({}, {})
    graph = manifest_graph(project)
    reached = defaultdict(set)
    for column in PiiReach(project, graph, policy).reached:
        reached[column.node].add(column.column.strip('"`[]'))
    readers = {child: graph.lineage(child) for each in reached for child in graph.nodes.children(each)}
    traced = {each: set(map(column_key, found.columns)) for each, found in readers.items() if found and found.whole}
    return PersonalColumns(reached, traced)


def _sql_needed(project: Project, unique_ids: Iterable[str], policy: Policy) -> list[Node]:
    """The nodes between a flag and these tables, if any of them is not compiled."""
    uncompiled = {each: replace(node, compiled_sql=None) for each, node in project.nodes.items()}
    bare = _traced(replace(project, nodes=uncompiled), policy)
    wanted = [each for each in unique_ids if each in bare.reached]
    above = reachable(
        wanted, lambda each: [parent for parent in project.nodes[each].depends_on if parent in project.nodes]
    )
    # A `*` over a table without flags needs that table's columns too.
    nodes = [node for each in above if (node := project.nodes[each]).kind in TRACED_KINDS and node.language == "sql"]
    return nodes if any(node.compiled_sql is None and node.unique_id in bare.reached for node in nodes) else []
