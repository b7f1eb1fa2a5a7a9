"""Finds the personal columns of the tables to be read, and compiles what that takes."""

from collections.abc import Iterable

from msgspec.structs import replace

from dbtol.dbt.queries import Connection
from dbtol.dbt.table_listing import list_tables
from dbtol.errors import DbtOlError
from dbtol.governance.pii.personal_columns import PersonalColumns, personal_columns
from dbtol.governance.policy import Policy
from dbtol.governance.policy_file import read_policy
from dbtol.lineage.graph.column_graph import TRACED_KINDS
from dbtol.measuring.users_project import UsersProject
from dbtol.messages import log
from dbtol.model import Node, Project, TableFacts
from dbtol.model.graph_walks import reachable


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
    return personal_columns(project, policy)


def _sources_of(connection: Connection, project: Project, nodes: Iterable[Node]) -> dict[str, TableFacts]:
    """Those whose columns we lack. A `*` over one would make every column below it doubtful."""
    parents = (project.nodes.get(each) for node in nodes for each in node.depends_on if each not in project.tables)
    relations = {each.unique_id: each.relation for each in parents if each and each.source and each.relation}
    listed = list_tables(connection, relations.values()).tables
    return {unique_id: listed[relation].facts for unique_id, relation in relations.items() if relation in listed}


def _sql_needed(project: Project, unique_ids: Iterable[str], policy: Policy) -> list[Node]:
    """The nodes between a flag and these tables, if any of them is not compiled."""
    uncompiled = {each: replace(node, compiled_sql=None) for each, node in project.nodes.items()}
    bare = personal_columns(replace(project, nodes=uncompiled), policy)
    wanted = [each for each in unique_ids if each in bare.reached]
    above = reachable(
        wanted, lambda each: [parent for parent in project.nodes[each].depends_on if parent in project.nodes]
    )
    # A `*` over a table without flags needs that table's columns too.
    nodes = [node for each in above if (node := project.nodes[each]).kind in TRACED_KINDS and node.language == "sql"]
    return nodes if any(node.compiled_sql is None and node.unique_id in bare.reached for node in nodes) else []
