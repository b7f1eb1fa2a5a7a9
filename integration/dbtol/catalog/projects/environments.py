"""Projects and their environments."""

import os
import re
from datetime import datetime, timedelta, timezone
from typing import Any, Literal, get_args

from sqlalchemy import Connection, insert, select, update

from dbtol.catalog.errors import (
    EmptyCatalogError,
    NoProjectsError,
    NotFoundError,
    SeveralEnvironmentsError,
    SeveralProjectsError,
)
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import Database
from dbtol.catalog.store.documents import Record
from dbtol.lineage.graph.node_lineage import LINEAGE_VERSION

EnvironmentType = Literal["production", "staging", "development", "ci"]
ENVIRONMENT_TYPES: tuple[EnvironmentType, ...] = get_args(EnvironmentType)
STALE_DAYS = 90
# For this long after its last run, a target's own environment is the default before those of its other tenants.
_OWN_COMES_FIRST = timedelta(days=2)
# The first type with a word in the name counts, so `prod_ci` is CI and `pre-prod` is staging.
_TYPE_WORDS: dict[EnvironmentType, str] = {
    "ci": "(?:slim)?ci|cicd|pr|mr|pull.?request|merge.?request",
    "staging": "staging|stage|stg|uat|qa|(?:pre|non).?prod(?:uction)?",
    "development": "dev|development|local|sandbox",
    "production": "prod|production|prd|live",
}


class Environment(Record, frozen=True):
    id: int
    project: str
    name: str
    type: EnvironmentType
    revision: str
    dbt_project: str | None
    target: str | None
    adapter: str | None
    namespace: str | None
    last_run_at: datetime | None
    stale: bool
    # The target's own environment, if this one holds its runs in another schema or warehouse.
    parent: str | None = None


class CatalogProject(Record, frozen=True):
    id: int
    name: str
    place: str | None
    # Where the location's runs go, whatever their target.
    place_environment: str | None
    # The dataset namespace that it is pinned to.
    warehouse: str | None
    environments: tuple[Environment, ...]

    @property
    def has_runs(self) -> bool:
        return any(each.last_run_at for each in self.environments)

    @property
    def main_environment(self) -> Environment | None:
        """The production environment with the latest run, or else that of the only target that has runs."""
        filled = [each for each in self.environments if each.last_run_at]
        only_target = filled if len({each.parent or each.name for each in filled}) == 1 else []
        return max([each for each in filled if each.type == "production"] or only_target, key=_recency, default=None)

    def siblings(self, environment: Environment) -> list[Environment]:
        """The others of its target, in other schemas or warehouses."""
        target = environment.parent or environment.name
        others = (each for each in self.environments if each.id != environment.id and each.last_run_at)
        return [each for each in others if (each.parent or each.name) == target]

    @property
    def public_environments(self) -> tuple[Environment, ...]:
        """Those that other projects see: the main one or, if it has none, all."""
        return (main,) if (main := self.main_environment) else self.environments


def _recency(environment: Environment) -> datetime:
    assert environment.last_run_at
    return environment.last_run_at - (_OWN_COMES_FIRST if environment.parent else timedelta())


def now() -> datetime:
    return datetime.now(timezone.utc)


def type_from_name(name: str) -> EnvironmentType:
    for kind, words in _TYPE_WORDS.items():
        if re.search(rf"(?<![a-z])(?:{words})(?![a-z])", name.lower()):
            return kind
    return "development"


def list_projects(database: Database) -> list[CatalogProject]:
    with database.reading() as connection:
        return read_projects(connection)


def read_projects(connection: Connection) -> list[CatalogProject]:
    """Without those that are half deleted."""
    projects = connection.execute(select(tables.projects).filter_by(deleted_at=None).order_by("name")).all()
    rows = connection.execute(select(tables.environments).order_by(tables.environments.c.name)).all()
    oldest = now() - timedelta(days=STALE_DAYS)

    def environment(row: Any, project: str) -> Environment:
        return Environment(
            id=row.id,
            project=project,
            name=row.name,
            type=row.type,
            revision=row.revision,
            dbt_project=row.dbt_project,
            target=row.target,
            adapter=row.adapter,
            namespace=row.namespace,
            last_run_at=row.last_run_at,
            stale=row.last_run_at is not None and row.last_run_at < oldest,
            parent=row.parent,
        )

    return [
        CatalogProject(
            id=project.id,
            name=project.name,
            place=project.place,
            place_environment=project.environment,
            warehouse=project.warehouse,
            environments=tuple(environment(row, project.name) for row in rows if row.project_id == project.id),
        )
        for project in projects
    ]


def find_project(database: Database, name: str | None) -> CatalogProject:
    """Without a name, the only project there is."""
    projects = list_projects(database)
    names = ", ".join(project.name for project in projects)
    if not projects:
        hint = "Run `dbt-ol build`, or `dbt-ol catalog project add NAME --from target`."
        raise NoProjectsError("the catalog is empty", hint=hint)
    if name is None and len(projects) > 1:
        raise SeveralProjectsError(f"there are several projects: {names}", hint="Choose one with --project.")
    if found := next((project for project in projects if name in (None, project.name)), None):
        return found
    raise NotFoundError(f"there is no project {name!r}", hint=f"The catalog has {names}.")


def find_environment(project: CatalogProject, name: str | None) -> Environment:
    """By its name, or its type where one environment has it. Without either, the project's main environment."""
    typed = [each for each in project.environments if each.type == name and not each.parent]
    named = [each for each in project.environments if each.name == name] or (typed if len(typed) == 1 else [])
    if found := next(iter(named), None) if name else project.main_environment:
        return found
    names = ", ".join(each.name for each in project.environments)
    if name:
        raise NotFoundError(f"{project.name} has no environment {name!r}", hint=f"It has {names or 'none'}.")
    if not project.has_runs:
        hint = "The runs of a CI environment are left out: `dbt-ol catalog environment set` changes its type."
        raise EmptyCatalogError(f"{project.name} has no runs", hint=hint if project.environments else None)
    raise SeveralEnvironmentsError(
        f"{project.name} has no production environment, and several others: {names}",
        hint="Choose one with --environment, or run `dbt-ol catalog environment set NAME --type production`.",
    )


def location_key(project: str | None, place: str) -> str:
    """Two projects may read one location, and each keeps its own note of what it has read."""
    return f"{project or ''}@{place}"


def ensure_project(connection: Connection, name: str) -> int:
    table = tables.projects
    found = connection.scalar(select(table.c.id).filter_by(name=name))
    return int(found or connection.execute(insert(table).values(name=name).returning(table.c.id)).scalar_one())


def ensure_environment(
    connection: Connection, project_id: int, name: str, *, parent: str | None = None, kind: str | None = None
) -> Any:
    """Its row."""
    query = select(tables.environments).filter_by(project_id=project_id, name=name)
    if connection.execute(query).first() is None:
        connection.execute(
            insert(tables.environments).values(
                project_id=project_id,
                name=name,
                type=kind or type_from_name(name),
                parent=parent,
                revision=_revision(),
                lineage_version=LINEAGE_VERSION,
            )
        )
    return connection.execute(query).one()


def mark_changed(connection: Connection, environment_id: int, **values: object) -> None:
    """Every write to an environment ends with this."""
    connection.execute(update(tables.environments).filter_by(id=environment_id).values(revision=_revision(), **values))


def _revision() -> str:
    return os.urandom(8).hex()
