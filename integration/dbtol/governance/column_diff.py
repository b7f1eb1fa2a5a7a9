"""How one table's columns, and their lineage, differ between two releases."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from attrs import frozen

from dbtol.governance.flags import flagged_parts, folded
from dbtol.governance.policy import Policy
from dbtol.model import Edge, Lineage, Project

Verb = Literal["added", "removed", "changed"]
_YAML_ONLY = "The full list of columns is unknown, so this may be a change to the YAML alone."


class Release(NamedTuple):
    project: Project
    lineages: Mapping[str, Lineage]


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
    before, after = (
        {folded(name): name for name in (whole if are_whole and whole else _some_columns(unique_id, each, both_traced))}
        for each, whole in zip((old, new), listed, strict=True)
    )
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
        details += [f"PII flag {'added' if now.is_pii else 'removed'}"] if was.is_pii != now.is_pii else []
        if details:
            yield ColumnChange("changed", unique_id, after[key], ", ".join(details), breaking=bool(retyped))


def lineage_changes(unique_id: str, old: Release, new: Release) -> Iterator[LineageChange]:
    """Nothing where a release has the model but no trace of it: what is unknown is not known to have changed."""
    releases = (old, new)
    if any(unique_id in each.project.nodes and not _traced(unique_id, each) for each in releases):
        return
    lineages = [each.lineages.get(unique_id, Lineage({})) for each in releases]
    if lineages[0].columns == lineages[1].columns:
        return
    before, after = map(_edges, lineages)
    # dbt writes a secret's value into compiled SQL, and an old release may hold one that we cannot know.
    secret = any(node.secret_variables for each in releases if (node := each.project.nodes.get(unique_id)))
    for key in sorted(before.keys() | after.keys()):
        was, now = before.get(key), after.get(key)
        if was and now and _recipe(was[1]) == _recipe(now[1]):
            continue
        name, edge = now or before[key]
        yield LineageChange(
            "changed" if was and now else "added" if now else "removed",
            f"{unique_id}.{name}",
            f"{edge.table.unique_id or edge.table.relation.dotted}.{edge.column}",
            *(each and ((not secret and each[1].formula) or each[1].kind.value) for each in (was, now)),
        )


class _Facts(NamedTuple):
    data_type: str | None = None
    description: str = ""
    is_pii: bool = False


def _facts(project: Project, unique_id: str, policy: Policy) -> dict[str, _Facts]:
    node = project.nodes[unique_id]
    flagged = flagged_parts(node, policy.pii_keys)
    return {folded(c.name): _Facts(c.data_type, c.description.strip(), folded(c.name) in flagged) for c in node.columns}


def _traced(unique_id: str, release: Release) -> Lineage | None:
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


def _edges(lineage: Lineage) -> dict[tuple[str, str, str], tuple[str, Edge]]:
    return {
        (folded(name), edge.table.unique_id or folded(edge.table.relation.dotted), folded(edge.column)): (name, edge)
        for name, edges in lineage.columns.items()
        for edge in edges
    }


def _recipe(edge: Edge) -> tuple[object, ...]:
    return edge.kind, (edge.formula or "").split()
