"""What a review must not build or run, because that would write to production."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from dbtol.dbt.artifacts.deferral import read_function_schemas
from dbtol.dbt.project.jinja import Renderer
from dbtol.dbt.project.project_file import read_yaml
from dbtol.dbt.queries import Connection
from dbtol.errors import DbtOlError, ProjectError
from dbtol.governance.diff.edits import PLACE_CONFIG
from dbtol.governance.diff.nodes import changed_config
from dbtol.governance.review.writes import Writes
from dbtol.model import Kind, Node, Project, Relation
from dbtol.model.project import BUILT_KINDS

# The configs by which adapters put a table's files in a place that does not follow its schema.
_FILE_CONFIG = ("location", "location_root", "external_location")
_PRODUCTION_TARGETS = ("prod", "production", "prd", "live")


@frozen
class Limits:
    # By unique id, why a node must not be built or run.
    refused: Mapping[str, str]
    # Those of them that would write as soon as dbt compiles them.
    not_to_compile: frozenset[str]
    # By unique id, the hooks to leave out.
    hooks: Mapping[str, list[str]]
    # The tests that must run without storing their failures.
    unstored: frozenset[str]


def limits_of(change: Project, production: Project, connection: Connection, manifest: Path) -> Limits:
    """`change` is parsed for the review's target. Raises if that target is production's own."""
    target, schema = connection.profile.target_name, _target_schema(connection)
    hint = "Give --target one with a schema of its own."
    # The state may be of some other target, and then nothing in it tells where production is.
    if str(target).lower() in _PRODUCTION_TARGETS:
        raise DbtOlError(f"the target {target} has the name of production's own", hint=hint)
    places = _Places(production, change, schema)
    owns_schema = bool(schema) and not places.has_schema_named(schema)
    models = [node for node in change.nodes.values() if node.kind is Kind.MODEL and node.relation]
    models = [node for node in models if node.unique_id in production.nodes] or models
    # Not all of them need be, since the change may move some to a schema that production does not have yet.
    in_production = sum(any(map(places.has_schema, node.relations)) for node in models)
    if in_production > (0 if places.has_schema_named(schema) else len(models) / 2):
        raise DbtOlError(f"the target {target} builds in production's own schemas", hint=hint)
    writes = Writes(change, owns_target_schema=owns_schema)
    nodes = [node for node in change.nodes.values() if node.kind in (*BUILT_KINDS, Kind.TEST, Kind.OPERATION)]
    straying = _straying(change, writes)
    storing = (node for node in nodes if node.test and node.test.stores_failures)
    unstored = {node.unique_id for node in storing if any(map(places.has_schema, node.relations))}
    refused = {
        node.unique_id: reason for node in nodes if node.unique_id not in unstored for reason in places.why_not(node)
    }
    for unique_id, place in read_function_schemas(manifest).items():
        if not places.is_the_targets(place):
            refused[unique_id] = f"It would be created in {place.schema}, which is not a schema of this target."
    hooks = {node.unique_id: found for node in nodes if (found := writes.unsafe_hooks(node))}
    return Limits(refused | straying, frozenset(straying), hooks, frozenset(unstored))


def _straying(project: Project, writes: Writes) -> dict[str, str]:
    nodes = [node for node in project.nodes.values() if node.kind in (*BUILT_KINDS, Kind.TEST, Kind.ANALYSIS)]
    found = {node.unique_id for node in nodes if writes.strays(node)}
    # To compile a node is to compile the ephemeral models in it.
    while readers := {
        node.unique_id
        for node in nodes
        if node.unique_id not in found
        and any(each in found and project.nodes[each].is_ephemeral for each in node.depends_on)
    }:
        found |= readers
    return dict.fromkeys(found, "Its Jinja runs a statement that may write to production.")


class _Places:
    """Production's, and the review's own. Names are compared without case, and an absent database may be any."""

    def __init__(self, production: Project, change: Project, target_schema: str) -> None:
        self._nodes = production.nodes
        self._databases: dict[str, set[str]] = {}
        self._sources = set()
        for node in production.nodes.values():
            for relation in (
                node.relations if node.kind in BUILT_KINDS or (node.test and node.test.stores_failures) else ()
            ):
                self._databases.setdefault(relation.schema.lower(), set()).add(relation.database.lower())
            if node.source and node.relation:
                self._sources.add(node.relation.dotted.lower())
        moved = {
            (new.relation.database, new.relation.schema)
            for each, new in change.nodes.items()
            if new.kind is Kind.MODEL and new.relation and (old := production.nodes.get(each)) and old.relation
            if not self.has_schema(new.relation) and set(changed_config(old, new)).isdisjoint(PLACE_CONFIG)
        }
        theirs = _words(*self._databases, *(name for each in self._databases.values() for name in each))
        # Each is a set of words by which the target tells its places from production's, as `ci` does in `ci_marts`.
        self._marks = [_words(*each) - theirs or _words(*each) for each in moved]
        self._marks += [_words(target_schema)] if target_schema and not self.has_schema_named(target_schema) else []

    def is_the_targets(self, relation: Relation) -> bool:
        """A fixed schema is production's even if the state has no table there yet."""
        words = _words(relation.database, relation.schema)
        return not self.has_schema(relation) and any(each <= words for each in self._marks)

    def has_schema_named(self, schema: str) -> bool:
        return schema.lower() in self._databases

    def has_schema(self, relation: Relation) -> bool:
        databases, database = self._databases.get(relation.schema.lower(), set()), relation.database.lower()
        return bool(databases) and (not database or not databases.isdisjoint((database, "")))

    def why_not(self, node: Node) -> Iterator[str]:
        if node.test and not node.test.stores_failures:
            return
        for relation in node.relations:
            if self.has_schema(relation):
                yield f"Its table {relation.dotted} is in one of production's schemas."
            elif relation.dotted.lower() in self._sources:
                yield f"Its table {relation.dotted} is one of production's sources."
            elif not self.is_the_targets(relation):
                yield f"Its table {relation.dotted} has the same schema on any target."
        old = self._nodes.get(node.unique_id, node)
        files = [(node.config.get(key), old.config.get(key)) for key in _FILE_CONFIG]
        is_placed = node.materialized == "external" or any(now for now, _ in files)
        if is_placed and not any(now and was and now != was for now, was in files):
            yield "Its config may put its files where production has its own."


def _words(*names: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", " ".join(names).lower()))


def _target_schema(connection: Connection) -> str:
    """Empty if it cannot be told."""
    profile = connection.profile
    with suppress(ProjectError):
        raw = read_yaml(profile.path)[profile.name]["outputs"][profile.target_name]
        target = Renderer(connection.project.variables, connection.options.env).render(raw)
        return str(target.get("schema") or target.get("dataset") or "")
    return ""
