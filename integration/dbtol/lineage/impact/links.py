"""Ways from one node to another that the new release's graph does not have."""

import re
from collections.abc import Iterable, Iterator, Sequence

from dbtol.lineage.code.hidden_reads import hooks_with_macros, without_comments
from dbtol.lineage.code.tables_named_in_code import NamedTables
from dbtol.lineage.impact.change import Link
from dbtol.model import Kind, Node, Project
from dbtol.model.project import BUILT_KINDS, SEMANTIC_KINDS, TABLE_KINDS
from dbtol.model.tables_read import table_parents

_WRITTEN = re.compile(
    r"\b(?:update|into|overwrite|delete\s+from|truncate|alter|replace|drop)\s+(?:(?:table|view)\s+)?(?:if\s+exists\s+)?"
    r"((?:\{\{.*?\}\}|[^\s(;])+)",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"""['"]([^'"]+)['"]""")
_JINJA_VARIABLE = re.compile(r"\{\{-?\s*(?!this\b)\w+\s*-?\}\}")


def hidden_links(old: Project, new: Project) -> list[Link]:
    named, nodes = NamedTables(new), new.nodes.values()
    return [
        *tests_by_hand(new, filter(_is_singular_test, nodes), named),
        *time_spine_links(nodes, [each.unique_id for each in nodes if each.kind in SEMANTIC_KINDS]),
        *_readers_of_old_names(old, new, named),
        *_hook_writes(old, new, named),
    ]


def time_spine_links(nodes: Iterable[Node], semantic: Sequence[str]) -> Iterator[Link]:
    """dbt refuses to parse a semantic layer without one, and metrics join to it."""
    for spine in (node for node in nodes if node.is_time_spine):
        needs = tuple(map(str.casefold, spine.spine_columns)) or ("date_day",)
        yield from (Link(spine.unique_id, each, f"{spine.unique_id} is its time spine.", needs) for each in semantic)


def tests_by_hand(project: Project, tests: Iterable[Node], named: NamedTables) -> Iterator[Link]:
    for test in tests:
        for table in _undeclared(project, test, named.read_in(test.compiled_sql or test.raw_sql, test)):
            yield _by_hand(table, test)


def _readers_of_old_names(old: Project, new: Project, named: NamedTables) -> Iterator[Link]:
    """A name written by hand is production's. In a release compiled for CI, no node has that table."""
    moved = {
        unique_id: node
        for unique_id, node in old.nodes.items()
        if node.kind in BUILT_KINDS and unique_id in new.nodes and node.relation != new.nodes[unique_id].relation
    }
    if not moved:
        return
    formerly_named = NamedTables(Project(old.name, old.adapter, moved))
    by_name = {relation.dotted.lower(): each for each, node in moved.items() for relation in node.relations}
    for node in new.nodes.values():
        if node.source and node.relation and (table := by_name.get(node.relation.dotted.lower())):
            yield Link(table, node.unique_id, f"It is the table of {table}, which may differ.")
        elif node.kind in BUILT_KINDS or _is_singular_test(node):
            code = "\n".join([node.compiled_sql or node.raw_sql, *(each for _, each in hooks_with_macros(new, node))])
            if tables := _undeclared(new, node, formerly_named.read_in(code, node)):
                in_graph = named.read_in(code, node)
                yield from (_by_hand(table, node) for table in tables if table not in in_graph)


def _hook_writes(old: Project, new: Project, named: NamedTables) -> Iterator[Link]:
    """Also by a hook that was taken away. Were the table not selected, a deferred hook would write to production's."""
    for project in (old, new):
        writers = (node for node in project.nodes.values() if node.kind in BUILT_KINDS and node.unique_id in new.nodes)
        for node in writers:
            for table in _written_by_hooks(project, node, named):
                if table in new.nodes and table != node.unique_id:
                    yield Link(node.unique_id, table, f"A hook of {node.unique_id} writes to its table.")


def _written_by_hooks(project: Project, node: Node, named: NamedTables) -> Iterator[str]:
    for hook, code in hooks_with_macros(project, node):
        for target in _WRITTEN.findall(without_comments(code)):
            yield from named.in_code(f"from {target}", node)
            # A macro knows by another name the table that the hook hands it.
            names = _QUOTED.findall(hook if _JINJA_VARIABLE.fullmatch(target) else target)
            parents = (project.nodes[each] for each in node.depends_on if each in project.nodes)
            yield from (each.unique_id for each in parents if each.kind in TABLE_KINDS and each.name in names)


def _undeclared(project: Project, node: Node, tables: list[str]) -> list[str]:
    if not tables:
        return []
    declared = {node.unique_id, *(each.unique_id for each in table_parents(project, node))}
    return [each for each in tables if each not in declared]


def _by_hand(table: str, reader: Node) -> Link:
    return Link(table, reader.unique_id, f"It names the table of {table} without ref().")


def _is_singular_test(node: Node) -> bool:
    return node.kind is Kind.TEST and not (node.test and node.test.generic_name)
