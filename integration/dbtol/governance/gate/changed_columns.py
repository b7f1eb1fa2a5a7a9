"""Whether a change may have altered a table's columns, judged without tracing any SQL."""

from dbtol.governance.diff.nodes import changed_config, code_changed, users_of_changed_macros
from dbtol.governance.diff.rendering import relocated
from dbtol.model import Kind, Node, Project


def nodes_that_may_change_columns(state: Project, project: Project) -> set[str]:
    """The unique ids of the nodes that are new, or edited in a way that can reach their columns."""
    edited = {
        unique_id
        for unique_id, node in project.nodes.items()
        if unique_id not in state.nodes or _is_edited(state.nodes[unique_id], node)
    }
    return edited | users_of_changed_macros(state, project)


def differs_unedited(state: Project, project: Project, new: Node) -> bool:
    """Its YAML, its known columns or its compiled SQL is not the state's, as after a change to a var."""
    old = state.nodes[new.unique_id]
    return (
        (old.columns, old.meta, old.access) != (new.columns, new.meta, new.access)
        or _known_columns(state, old) != _known_columns(project, new)
        or (old.compiled_sql not in (None, new.compiled_sql) and old.compiled_sql != relocated(new, project, state))
    )


def _known_columns(project: Project, node: Node) -> list[str]:
    facts = project.tables.get(node.unique_id)
    return [column.name for column in facts.columns] if facts else []


def _is_edited(old: Node, new: Node) -> bool:
    if new.kind is Kind.SOURCE:
        # Its database and schema may differ with the target.
        return _identifier(old) != _identifier(new)
    if new.kind is Kind.SEED:
        # dbt makes no checksum of a file past 1 MiB.
        is_same_file = old.checksum == new.checksum and (new.checksum or old.seed_header == new.seed_header)
        return not is_same_file or bool(changed_config(old, new))
    return (
        code_changed(old, new)
        or bool(changed_config(old, new))
        or set(old.depends_on) != set(new.depends_on)
        or _contract_columns(old) != _contract_columns(new)
    )


def _identifier(node: Node) -> str | None:
    return node.relation.identifier.lower() if node.relation else None


def _contract_columns(node: Node) -> set[str]:
    return {column.name for column in node.columns} if node.has_contract else set()
