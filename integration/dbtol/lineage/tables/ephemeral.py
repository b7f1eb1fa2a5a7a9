"""Ephemeral models as tables, so that a reader's trace can stop at them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from dbtol.model import Node, Project, Relation
from dbtol.model.graph_walks import reachable

# dbt inlines an ephemeral model as a CTE whose name starts so.
CTE_PREFIX = "__dbt__cte__"


def with_ephemeral_tables(project: Project) -> Project:
    """Each compiled ephemeral model becomes a view, named as its CTE is, in the schema of its nearest reader."""
    ephemeral = [node for node in project.nodes.values() if node.is_ephemeral and node.compiled_sql]
    if not ephemeral:
        return project
    readers = defaultdict(list)
    for node in project.nodes.values():
        for parent in node.depends_on:
            readers[parent].append(node)
    views = {
        node.unique_id: replace(node, materialized="view", relation=_relation(node, project, readers))
        for node in ephemeral
    }
    return replace(project, nodes={**project.nodes, **views})


def _relation(node: Node, project: Project, readers: Mapping[str, list[Node]]) -> Relation:
    def inlining(unique_id: str) -> list[str]:
        is_inlined = project.nodes[unique_id].is_ephemeral
        return [each.unique_id for each in readers[unique_id] if is_inlined and not each.test]

    below = [project.nodes[each] for each in reachable([node.unique_id], inlining)]
    home = next((each.relation for each in below if each.relation), None)
    return cte_relation(node, home, [each.compiled_sql or "" for each in below])


def cte_relation(node: Node, home: Relation | None, readers_sql: Sequence[str]) -> Relation:
    """`home` is where a table that its SQL names without a schema is looked up."""
    # Newer versions of dbt name the CTE after the model's alias, and older ones after the model.
    names = [node.config.get("alias"), node.version and f"{node.name}_v{node.version}"]
    written = (name for name in names for sql in readers_sql if f"{CTE_PREFIX}{name}" in sql)
    cte = f"{CTE_PREFIX}{next(written, node.name)}"
    return Relation(home.database if home else "", home.schema if home else "", identifier=cte, rendered=cte)
