"""Which environment a run goes to. A result is evidence only about the table that it built."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from itertools import count
from typing import Any

import msgspec
from attrs import frozen
from sqlalchemy import Connection, insert, or_, select, update

from dbtol.catalog.ingest.applied_state import has_sound_manifest
from dbtol.catalog.ingest.run_history import invocation_key, job_of
from dbtol.catalog.ingest.table_names import TableName, TableNames, count_alike, table_names, where_else
from dbtol.catalog.projects.environments import ensure_environment, type_from_name
from dbtol.catalog.projects.retention import forget_short_lived
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import fetch, fetch_values, storable
from dbtol.catalog.store.documents import digest, encode
from dbtol.messages import log
from dbtol.model import Outcome, Run
from dbtol.warehouses import may_be_same

# The environment of a run whose target nothing tells.
UNNAMED = "default"
# As in `dbt_cloud_pr_12_34`. Without the number, `pr` may be a tenant.
_CI_SCHEMA = re.compile(r"(?<![a-z])(?:ci|pr|mr|pull_?request|merge_?request)[-_]?\d")
_LONGEST_SUFFIX = 100
_decode_names = msgspec.json.Decoder(dict[str, TableName]).decode


@frozen
class ChosenEnvironment:
    row: Any
    # False if the run may have built the tables of another of its target's environments.
    is_sure: bool = True


def choose_environment(connection: Connection, project_id: int, run: Run, manifest_at: datetime) -> ChosenEnvironment:
    """That of its target, unless its tables are in another schema or warehouse than that one's."""
    target = ensure_environment(connection, project_id, _target_of(connection, project_id, run) or UNNAMED)
    if target.type == "ci":
        return ChosenEnvironment(target)
    return _Chooser(connection, target, run, manifest_at).choose()


def _target_of(connection: Connection, project_id: int, run: Run) -> str | None:
    """A run that failed on a target which may not exist makes no environment, unless the project has none."""
    invocation, table = run.invocation, tables.environments
    named = invocation.target_name
    if invocation.target_exists or run.results or (named and type_from_name(named) == "ci"):
        return named or _holder(connection, project_id, invocation_key(invocation))
    query = select(table.c.name).filter_by(project_id=project_id).where(table.c.last_run_at.is_not(None))
    known: list[str] = list(connection.scalars(query.order_by(table.c.last_run_at.desc())))
    held = _holder(connection, project_id, invocation_key(invocation))
    likeliest = (each for each in (held, named, invocation.default_target, *known) if each in known)
    return next(likeliest, invocation.default_target or named)


def _holder(connection: Connection, project_id: int, key: str) -> str | None:
    """The environment that has this invocation already."""
    query = select(tables.environments.c.name).join(tables.runs).where(tables.runs.c.invocation_id == key)
    return connection.scalar(query.where(tables.environments.c.project_id == project_id))


class _Chooser:
    def __init__(self, connection: Connection, target: Any, run: Run, manifest_at: datetime) -> None:
        self._connection, self._target, self._run, self._at = connection, target, run, manifest_at
        self._namespace = run.invocation.location.namespace if run.invocation.location else None
        self._names = table_names(run.project) if run.project else {}
        self._body = encode(self._names)
        self._digest = digest(self._body)
        self._names_of = cache(self._read_names)
        table, sets = tables.environments, tables.table_sets
        query = select(table).filter_by(project_id=target.project_id)
        rows = fetch(connection, query.where(or_(table.c.id == target.id, table.c.parent == target.name)))
        self._environments = {row.id: row for row in rows}
        query = select(*sets.c["id", "environment_id", "namespace", "at", "digest"]).order_by(sets.c.id)
        self._sets = fetch(connection, query.where(sets.c.environment_id.in_(self._environments)))

    def choose(self) -> ChosenEnvironment:
        here = [each for each in self._sets if self._is_on(each.namespace)]
        if self._sets and not here:
            # A mistyped host is a failure of the target, and no new warehouse.
            if self._run.invocation.outcome is Outcome.ERROR and not self._run.results:
                return ChosenEnvironment(self._target, is_sure=False)
            return self._apart(re.sub(r"^[\w+.-]+:/+", "", self._namespace or ""))
        if here and not self._names:
            return self._without_manifest(here)
        if found := self._best(here):
            if self._at >= found.at and has_sound_manifest(self._run):
                self._update(found)
            return ChosenEnvironment(self._environments[found.environment_id])
        if here and any(each.environment_id == self._target.id for each in self._sets):
            return self._apart(where_else(self._names_of(here[0].id), self._names) or "")
        # In a catalog of an earlier release, an old run may name tables that have since moved.
        if self._names and self._at >= (self._target.manifest_at or self._at):
            self._add_set(self._target.id)
        return ChosenEnvironment(self._target)

    def _is_on(self, namespace: str | None) -> bool:
        return namespace is None or self._namespace is None or may_be_same(namespace, self._namespace)

    def _best(self, sets: Sequence[Any]) -> Any:
        if same := next((each for each in sets if each.digest == self._digest), None):
            return same
        fitting = [each for each in sets if where_else(self._names_of(each.id), self._names) is None]
        alike = {each.id: count_alike(self._names_of(each.id), self._names) for each in fitting}
        best = max(fitting, key=lambda each: alike[each.id], default=None)
        # An edit that moves every table leaves nothing to tell tenants apart by.
        return best if best and (alike[best.id] or len(sets) == 1) else None

    def _without_manifest(self, sets: Sequence[Any]) -> ChosenEnvironment:
        """Only its job's name can tell which tenant it was for."""
        ids = list(dict.fromkeys(each.environment_id for each in sets))
        query = select(tables.runs.c.environment_id).filter_by(job=job_of(self._run.invocation)).distinct()
        ran_in = fetch_values(self._connection, query.where(tables.runs.c.environment_id.in_(ids))) if ids[1:] else ids
        return ChosenEnvironment(self._environments[min(ran_in or ids)], is_sure=len(ran_in) == 1)

    def _apart(self, place: str) -> ChosenEnvironment:
        connection, target = self._connection, self._target
        if held := _holder(connection, target.project_id, invocation_key(self._run.invocation)):
            return ChosenEnvironment(ensure_environment(connection, target.project_id, held))
        if _CI_SCHEMA.search(place) and self._names:
            shared = ensure_environment(connection, target.project_id, f"{target.name}/ci", parent=target.name)
            if shared.type == "ci":
                return ChosenEnvironment(shared)
        forget_short_lived(connection, target.project_id, self._at)
        taken = set(
            fetch_values(connection, select(tables.environments.c.name).filter_by(project_id=target.project_id))
        )
        stem = f"{target.name}/{storable(place)[-_LONGEST_SUFFIX:] or 'other'}"
        name = next(each for number in count(1) if (each := stem if number == 1 else f"{stem}-{number}") not in taken)
        row = ensure_environment(connection, target.project_id, name, parent=target.name, kind=target.type)
        self._add_set(row.id)
        log.info(
            "a run of %s names other tables than %s has, so it goes to the environment %s. If the tables only moved, "
            "run `dbt-ol catalog environment merge %s`.",
            *(self._run.invocation.project_name, target.name, name, name),
        )
        return ChosenEnvironment(row)

    def _read_names(self, set_id: int) -> TableNames:
        query = select(tables.table_sets.c.body).filter_by(id=set_id)
        return _decode_names(self._connection.execute(query).scalar_one())

    def _add_set(self, environment_id: int) -> None:
        values = {"namespace": self._namespace, "at": self._at, "digest": self._digest, "body": self._body}
        adding = insert(tables.table_sets).values(environment_id=environment_id, first_seen_at=self._at, **values)
        self._connection.execute(adding)

    def _update(self, held: Any) -> None:
        values: dict[str, object] = {"at": self._at, "namespace": held.namespace or self._namespace}
        if held.digest != self._digest:
            values |= {"digest": self._digest, "body": self._body}
        self._connection.execute(update(tables.table_sets).filter_by(id=held.id).values(values))
