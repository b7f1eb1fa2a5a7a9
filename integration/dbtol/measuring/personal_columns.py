"""Finds the personal columns of the tables to be read, and compiles what that takes."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from dbtol.dbt.queries import Connection
from dbtol.dbt.table_listing import list_tables
from dbtol.errors import DbtOlError
from dbtol.governance.pii.flags import flagged_parts
from dbtol.governance.pii.personal_columns import PersonalColumns, personal_columns
from dbtol.governance.policy import Policy
from dbtol.governance.policy_file import read_policy
from dbtol.lineage.code.warehouse_jinja import querying_when_compiled
from dbtol.lineage.graph.column_graph import TRACED_KINDS
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.measuring.users_project import UsersProject
from dbtol.messages import log
from dbtol.model import Node, Project, TableFacts
from dbtol.model.graph_walks import reachable
from dbtol.wording import listed


def find_personal_columns(
    connection: Connection, users: UsersProject, project: Project, read: Iterable[str]
) -> PersonalColumns:
    """For the tables to be `read`. It has dbt compile the models between a flag and them, if there are any."""
    policy = read_policy(None, connection.project.directory)
    needed = _sql_needed(project, read, policy)
    querying = querying_when_compiled(project) if needed else set()
    lacking = [node for node in needed if node.compiled_sql is None]
    if untraced := [node.unique_id for node in lacking if node.unique_id in querying]:
        named = listed(untraced, len(untraced))
        log.info("to compile %s would run queries, so what may be personal there gets counts only", named)
    try:
        project = replace(project, tables={**_sources_of(connection, project, needed), **project.tables})
        if len(lacking) > len(untraced):
            names = {node.name for node in lacking if node.unique_id not in querying}
            compiled = users.compiled(names, never={project.nodes[each].name for each in querying})
            nodes = {each: node for each, node in compiled.nodes.items() if node.compiled_sql}
            project = replace(project, nodes={**project.nodes, **nodes})
    except DbtOlError as error:
        log.warning("the tables that may hold personal data get counts only, since %s", error)
        in_doubt = personal_columns(project, policy, with_origins=True).reached
        return PersonalColumns(dict.fromkeys(in_doubt, (ALL_COLUMNS,)), {})
    return personal_columns(project, policy, with_origins=True)


def _sources_of(connection: Connection, project: Project, nodes: Iterable[Node]) -> dict[str, TableFacts]:
    """Those whose columns we lack. A `*` over one would make every column below it doubtful."""
    parents = (project.nodes.get(each) for node in nodes for each in node.depends_on if each not in project.tables)
    relations = {each.unique_id: each.relation for each in parents if each and each.source and each.relation}
    found = list_tables(connection, relations.values()).tables
    return {unique_id: found[relation].facts for unique_id, relation in relations.items() if relation in found}


def _sql_needed(project: Project, unique_ids: Iterable[str], policy: Policy) -> list[Node]:
    """The nodes that link these tables to a flag above, below or beside them, if any of those is not compiled."""
    uncompiled = {each: replace(node, compiled_sql=None) for each, node in project.nodes.items()}
    bare = personal_columns(replace(project, nodes=uncompiled), policy, with_origins=True)
    if not (wanted := [each for each in unique_ids if each in bare.reached]):
        return []

    def parents(unique_id: str) -> list[str]:
        return [each for each in project.nodes[unique_id].depends_on if each in project.nodes]

    children = defaultdict(list)
    for unique_id in project.nodes:
        for parent in parents(unique_id):
            children[parent].append(unique_id)
    related = (project.nodes[each] for each in reachable(reachable(wanted, parents), children.__getitem__))
    flagged = [node.unique_id for node in related if flagged_parts(node, policy.pii_keys).keys() - {ALL_COLUMNS}]
    # A `*` over a table without flags needs that table's columns too.
    above = (project.nodes[each] for each in reachable([*wanted, *flagged], parents))
    nodes = [node for node in above if node.kind in TRACED_KINDS and node.language == "sql"]
    return nodes if any(node.compiled_sql is None and node.unique_id in bare.reached for node in nodes) else []
