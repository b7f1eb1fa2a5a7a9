"""How one table's columns, and their lineage, differ between two releases."""

from collections.abc import Iterator
from typing import Literal

from attrs import frozen

from dbtol.governance.diff.release import Release
from dbtol.governance.pii.flags import flagged_parts, folded
from dbtol.governance.policy import Policy
from dbtol.lineage.code.warehouse_jinja import queries_rows
from dbtol.lineage.graph.column_graph import column_key
from dbtol.lineage.graph.node_lineage import ColumnInput, NodeLineage
from dbtol.model import EdgeKind, Project

Verb = Literal["added", "removed", "changed"]
_YAML_ONLY = "The full list of columns is unknown, so this may be a change to the YAML alone."


@frozen
class ColumnChange:
    change: Verb
    node: str
    name: str
    detail: str = ""
    # Whether a query that read it may now fail.
    breaking: bool = False


@frozen
class LineageChange:
    change: Verb
    column: str
    input: str
    before: str | None
    after: str | None


def column_changes(unique_id: str, old: Release, new: Release, policy: Policy) -> Iterator[ColumnChange]:
    listed = [_all_columns(unique_id, release) for release in (old, new)]
    # A list from the SQL and one from the YAML would differ where nothing changed.
    are_whole = None not in listed
    both_traced = all(_traced(unique_id, release) for release in (old, new))

    def by_key(release: Release, whole: list[str] | None) -> dict[str, str]:
        names = whole if are_whole and whole else _some_columns(unique_id, release, both_traced)
        return {column_key(name): name for name in names}

    before, after = by_key(old, listed[0]), by_key(new, listed[1])
    note = "" if are_whole else _YAML_ONLY
    for key in before.keys() - after.keys():
        if key not in map(folded, listed[1] or ()):
            yield ColumnChange("removed", unique_id, before[key], note, breaking=True)
    for key in after.keys() - before.keys():
        if key not in map(folded, listed[0] or ()):
            yield ColumnChange("added", unique_id, after[key], note)
    facts = [_facts(release.project, unique_id, policy) for release in (old, new)]
    for key in before.keys() & after.keys() if facts[0] != facts[1] else ():
        was, now = (each.get(key, _Facts()) for each in facts)
        retyped = was.data_type and now.data_type and folded(was.data_type) != folded(now.data_type)
        details = [f"type {was.data_type} -> {now.data_type}"] if retyped else []
        details += ["description"] if was.description != now.description else []
        if was.is_pii != now.is_pii:
            details.append("PII flag added" if now.is_pii else "PII flag removed")
        if details:
            yield ColumnChange("changed", unique_id, after[key], ", ".join(details), breaking=bool(retyped))


def lineage_changes(unique_id: str, old: Release, new: Release) -> Iterator[LineageChange]:
    """Nothing where a release has the model but no trace of it: what is unknown is not known to have changed."""
    releases = (old, new)
    if any(unique_id in each.project.nodes and not _traced(unique_id, each) for each in releases):
        return
    old_lineage, new_lineage = old.lineages.get(unique_id), new.lineages.get(unique_id)
    if old_lineage == new_lineage:
        return
    before, after = _inputs(old_lineage), _inputs(new_lineage)
    # Compiled SQL holds a secret's value, which we cannot know for an old release, and the rows that Jinja fetched.
    nodes = [(each.project, node) for each in releases if (node := each.project.nodes.get(unique_id))]
    is_private = any(node.secret_variables or queries_rows(project, node) for project, node in nodes)

    def described(found: tuple[str, ColumnInput] | None) -> str | None:
        if found is None:
            return None
        return found[1].formula if found[1].formula and not is_private else found[1].kind.value

    for key in sorted(before.keys() | after.keys()):
        was, now = before.get(key), after.get(key)
        change: Verb = "added" if now else "removed"
        if was and now:
            if _transformation(was[1]) == _transformation(now[1]):
                continue
            change = "changed"
        name, source = now or before[key]
        yield LineageChange(
            change=change,
            column=f"{unique_id}.{name}",
            input=f"{source.table}.{source.column}",
            before=described(was),
            after=described(now),
        )


@frozen
class _Facts:
    data_type: str | None = None
    description: str = ""
    is_pii: bool = False


def _facts(project: Project, unique_id: str, policy: Policy) -> dict[str, _Facts]:
    node = project.nodes[unique_id]
    flagged = flagged_parts(node, policy.pii_keys)
    return {folded(c.name): _Facts(c.data_type, c.description.strip(), folded(c.name) in flagged) for c in node.columns}


def _traced(unique_id: str, release: Release) -> NodeLineage | None:
    node = release.project.nodes[unique_id]
    return release.lineages.get(unique_id) if node.compiled_sql and node.language == "sql" else None


def _all_columns(unique_id: str, release: Release) -> list[str] | None:
    node = release.project.nodes[unique_id]
    if node.has_contract and node.columns:
        return [column.name for column in node.columns]
    if node.seed_header:
        return list(node.seed_header)
    lineage = _traced(unique_id, release)
    return list(lineage.columns) if lineage and lineage.whole else None


def _some_columns(unique_id: str, release: Release, with_traced: bool) -> list[str]:
    traced = release.lineages[unique_id].columns if with_traced else ()
    return [*traced, *(column.name for column in release.project.nodes[unique_id].columns)]


def _inputs(lineage: NodeLineage | None) -> dict[tuple[str, str, str], tuple[str, ColumnInput]]:
    return {
        (column_key(name), each.table.lower(), column_key(each.column)): (name, each)
        for name, inputs in (lineage.columns.items() if lineage else ())
        for each in inputs
    }


def _transformation(source: ColumnInput) -> tuple[object, ...]:
    # The formula tells the other kinds apart. An edge that YAML once declared is no other edge for being confirmed.
    return source.kind is EdgeKind.MATCHED_BY_NAME, (source.formula or "").split()
