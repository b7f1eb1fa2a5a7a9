"""What became of a node between two manifests, as far as `dbt parse` can tell."""

import re
from collections import defaultdict
from functools import cache

from msgspec.structs import replace

from dbtol.governance.diff.rendering import is_same_template
from dbtol.governance.pii.flags import folded
from dbtol.lineage.code.hidden_reads import JINJA, hooks_of, mentions, possible_macros
from dbtol.model import Kind, Node, Project
from dbtol.model.graph_walks import reachable

# Adding these is the clean-up that the gate asks for, so it must not bring a model's other debt due.
_GOVERNANCE_CONFIG = frozenset({"access", "docs", "group", "meta", "tags"})


def code_changed(old: Node, new: Node) -> bool:
    return old.raw_sql != new.raw_sql and old.raw_sql.strip().splitlines() != new.raw_sql.strip().splitlines()


def is_uncompiled(node: Node | None) -> bool:
    return node is not None and node.kind in (Kind.MODEL, Kind.SNAPSHOT) and not node.compiled_sql


def table_name(node: Node) -> str | None:
    """Not the schema or the database, which differ from target to target."""
    return folded(node.relation.identifier) if node.relation else None


def changed_config(old: Node, new: Node) -> list[str]:
    """Compares configs as written, since the two manifests may be of different targets."""
    return sorted(_differing_config(old, new).difference(config_by_jinja(old, new)))


def config_by_jinja(old: Node, new: Node) -> list[str]:
    """Those that the same `config()` call has given another value. dbt Core v1 lists its arguments as rendered."""
    if not (keys := _differing_config(old, new)):
        return []
    was, now = ([tag.split() for tag in JINJA.findall(each.raw_sql) if tag[1] != "#"] for each in (old, new))
    calls = " ".join(tag for tag in JINJA.findall(new.raw_sql) if mentions(tag, "config")) if was == now else ""
    return sorted(key for key in keys if re.search(rf"\b{re.escape(key.replace('-', '_'))}\s*=", calls))


def _differing_config(old: Node, new: Node) -> set[str]:
    if old.unrendered_config == new.unrendered_config:
        return set()
    before, after = (
        {key.replace("_hook", "-hook"): value for key, value in each.unrendered_config.items() if value is not None}
        for each in (old, new)
    )

    def is_only_spelt_anew(key: str) -> bool:
        # dbt Core v2 writes some values as text that v1 writes as lists.
        if str(before.get(key)) == str(after.get(key)):
            return True
        if key.endswith("-hook"):
            return list(hooks_of(old)) == list(hooks_of(new))
        is_plain = not JINJA.search(f"{before.get(key)} {after.get(key)}")
        return is_plain and key in new.config and old.config.get(key) == new.config[key]

    keys = (before.keys() | after.keys()) - _GOVERNANCE_CONFIG
    return {key for key in keys if before.get(key) != after.get(key) and not is_only_spelt_anew(key)}


def with_all_macros(old: Project, new: Project) -> tuple[Project, Project]:
    """dbt lists the macros that it saw a node call, which leaves out those of a branch that it did not render."""
    # Most code is in both releases, and generic tests share theirs.
    named_in = cache(possible_macros)

    def completed(project: Project, other: Project) -> Project:
        nodes = dict(project.nodes)
        for node in (each for each in project.nodes.values() if not project.comes_with_dbt(each)):
            named = set(named_in(" ".join([node.raw_sql, *hooks_of(node)]), node.package, project.name))
            if node.kind is Kind.MACRO and any("dispatch" in tag for tag in JINJA.findall(node.raw_sql)):
                named.update(f"macro.{node.package}.{each}__{node.name}" for each in ("default", project.adapter))
            if (twin := other.nodes.get(node.unique_id)) and twin.raw_sql == node.raw_sql:
                named.update(twin.macros)
            if more := (nodes.keys() & named) - {node.unique_id, *node.macros}:
                nodes[node.unique_id] = replace(node, macros=(*node.macros, *sorted(more)))
        return replace(project, nodes=nodes)

    return completed(old, new), completed(new, old)


def users_of_changed_macros(old: Project, new: Project) -> set[str]:
    """At any depth. The macros that come with dbt do not count, or an upgrade would change every model."""
    before, after = _users_macros(old), _users_macros(new)
    kept = before.keys() & after.keys()
    edited = [each for each in kept if not is_same_template(before[each].raw_sql, after[each].raw_sql, new.adapter)]
    # `duckdb__x` takes the place of `default__x`, and a project's macro that of a package's, with no edit to a caller.
    names = {dispatched_name(each) for each in (*edited, *(before.keys() ^ after.keys()))}
    if not (changed := [each for each in kept if dispatched_name(each) in names]):
        return set()
    users = defaultdict(list)
    for unique_id, node in new.nodes.items():
        for macro in node.macros:
            users[macro].append(unique_id)
    return set(reachable(changed, users.__getitem__))


def dispatched_name(macro_id: str) -> str:
    """Without the package and the adapter's prefix."""
    return macro_id.rpartition(".")[2].split("__", 1)[-1]


def _users_macros(project: Project) -> dict[str, Node]:
    macros = (node for node in project.nodes.values() if node.kind is Kind.MACRO)
    return {node.unique_id: node for node in macros if not project.comes_with_dbt(node)}


def renamed(old: Project, new: Project) -> dict[str, Node]:
    """For each node that took the place of one that is gone, that one: it had the same code, or the same table."""

    def signs(node: Node) -> list[tuple[str, ...]]:
        code = [(node.kind, *node.raw_sql.split())] if node.raw_sql.strip() else []
        return [*code, *([(node.relation.dotted.lower(),)] if node.relation else [])]

    gone = {sign: node for each, node in old.nodes.items() if each not in new.nodes for sign in signs(node)}
    added = (node for each, node in new.nodes.items() if gone and each not in old.nodes)
    return {node.unique_id: gone[sign] for node in added for sign in signs(node) if sign in gone}


def is_dropped(column: str, unique_id: str, old: Project, new: Project) -> bool:
    """Whether a column that left the YAML also left the table: code at or above it no longer names it."""
    key = column.casefold()

    def names_it(node: Node | None) -> bool:
        return bool(node and mentions(node.raw_sql, key))

    if (header := new.nodes[unique_id].seed_header) is not None:
        return key not in map(str.casefold, header)

    def behind_a_star(each: str) -> tuple[str, ...]:
        return old.nodes[each].depends_on if each in old.nodes and not names_it(old.nodes[each]) else ()

    # The nearest models that named it are those that supplied it.
    suppliers = [each for each in reachable([unique_id], behind_a_star) if names_it(old.nodes.get(each))]
    return bool(suppliers) and not any(names_it(new.nodes.get(each)) for each in (unique_id, *suppliers))
