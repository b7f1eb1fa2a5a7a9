"""What dbt must build for a change, as a selector."""

import posixpath
import re
from collections.abc import Collection

from dbtol.model import Kind, Node, Project
from dbtol.model.project import CREATED_KINDS, TEST_KINDS

# No node is both. What an empty --select means depends on the version of dbt.
NOTHING = "resource_type:model,resource_type:seed"
EVERYTHING = "fqn:*"
# Linux refuses an argument of more than 128 KiB.
_LONGEST = 100_000
# A test may have any name, and selectors have no quoting. `?` matches any one character.
_SYNTAX = re.compile(r"[^\w.-]")


def with_unit_tested_models(project: Project, affected: Collection[str]) -> set[str]:
    """dbt Core v1's `build` runs a unit test only together with its model."""
    unit_tests = (project.nodes[each] for each in affected if Kind.of(each) is Kind.UNIT_TEST)
    return {*affected, *(model for each in unit_tests for model in each.depends_on[:1])}


def build_selector(project: Project, affected: Collection[str]) -> str:
    """Every changed parent is selected, so under --defer no selected node reads the old table of one."""
    nodes = [project.nodes[each] for each in sorted(affected) if each in project.nodes]
    built = {node.unique_id: node for node in nodes if node.kind in CREATED_KINDS}
    # dbt selects the tests of a selected node by itself.
    tests = [node for node in nodes if node.kind in TEST_KINDS and built.keys().isdisjoint(node.depends_on)]
    folders = _folders(project)
    selector = " ".join(dict.fromkeys(_one_node(node, folders) for node in (*built.values(), *tests)))
    if len(selector) > _LONGEST:
        first = [node for node in built.values() if built.keys().isdisjoint(node.depends_on)]
        selector = " ".join(f"{_name(node)}+" for node in (*first, *tests))
    return EVERYTHING if len(selector) > _LONGEST else selector or NOTHING


def refresh_selector(project: Project, unique_ids: Collection[str]) -> str:
    """Exactly these, however many: a refresh of one table more may lose its history."""
    folders = _folders(project)
    return " ".join(_one_node(project.nodes[each], folders) for each in sorted(unique_ids)) or NOTHING


def _folders(project: Project) -> set[str]:
    return {part for node in project.nodes.values() for part in node.fqn[:-1][:2]}


def _one_node(node: Node, folders: Collection[str]) -> str:
    """A bare name also selects all in a package or a top folder of that name."""
    file = posixpath.basename(node.path)
    return f"{_name(node)},file:{file}" if node.name in folders and " " not in file else _name(node)


def _name(node: Node) -> str:
    name = _SYNTAX.sub("?", node.name)
    return f"{name}.v{node.version}" if node.version and node.kind is Kind.MODEL else name
