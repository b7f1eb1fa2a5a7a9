"""What the catalog forgets."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Select, case, delete, func, select, update

from dbtol.catalog.alerts.closing import before_removing
from dbtol.catalog.alerts.retention import forget_old_incidents
from dbtol.catalog.projects.cross_project_links import relink
from dbtol.catalog.projects.environments import Environment, list_projects, mark_changed, now
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import Database, batches, fetch, fetch_values
from dbtol.settings import Settings

# The invocations of a DAG run are kept and forgotten as one.
_RUN_KEY = func.coalesce(tables.runs.c.dag_run_id, tables.runs.c.invocation_id)
# A schema that a target used for less than this, and then not for that long, was a pull request's or a trial's.
_SHORT_LIFE, _UNUSED_FOR = timedelta(days=7), timedelta(days=14)


def forget_old_runs(connection: Connection, environment_id: int, settings: Settings) -> None:
    """The newest runs stay in full whatever their age. The others keep timings and outcomes for a time."""
    runs, results, statements = tables.runs, tables.results, tables.statements
    oldest = now() - timedelta(days=min(settings.catalog_history_days, 36500))
    rows = fetch(connection, _runs_newest_first(environment_id))
    full, rest = rows[: int(settings.catalog_full_runs)], rows[int(settings.catalog_full_runs) :]
    own_runs = runs.c.environment_id == environment_id
    for batch in batches(run.key for run in rest if run.last_started_at < oldest):
        connection.execute(delete(runs).where(own_runs, _RUN_KEY.in_(batch)))
    for batch in batches(run.key for run in rest if run.rows_in_full):
        aged = (own_runs, _RUN_KEY.in_(batch))
        of_aged = results.c.run_id.in_(select(runs.c.id).where(*aged))
        connection.execute(update(results).where(of_aged).values(message=None, sql_digest=None))
        connection.execute(update(runs).where(*aged).values(in_full=False))
    if rest:
        own = select(tables.nodes.c.id).filter_by(environment_id=environment_id)
        unused = statements.c.retired_at < min((run.started_at for run in full), default=now())
        connection.execute(delete(statements).where(unused, statements.c.node_id.in_(own)))
    forget_old_incidents(connection, environment_id, oldest)
    manifests = tables.manifests
    first = select(func.min(manifests.c.at)).filter_by(environment_id=environment_id).scalar_subquery()
    old = (manifests.c.at > first, manifests.c.at < oldest)
    connection.execute(delete(manifests).filter_by(environment_id=environment_id).where(*old))
    for table in (tables.tallies, tables.queries):
        connection.execute(delete(table).filter_by(environment_id=environment_id).where(table.c.day < oldest.date()))


def _runs_newest_first(environment_id: int) -> Select[Any, Any, Any, int]:
    """A DAG run is as new as its last invocation, since a task may be run again days later."""
    runs = tables.runs
    last_started_at = func.max(runs.c.started_at).label("last_started_at")
    query = select(
        _RUN_KEY.label("key"),
        func.min(runs.c.started_at).label("started_at"),
        last_started_at,
        func.count(case((runs.c.in_full, 1))).label("rows_in_full"),
    )
    return query.where(runs.c.environment_id == environment_id).group_by(_RUN_KEY).order_by(last_started_at.desc())


def _short_lived(connection: Connection, at: datetime) -> list[int]:
    environments, sets = tables.environments, tables.table_sets
    query = select(environments.c.id, environments.c.last_run_at, sets.c.first_seen_at).join(sets)
    unused = query.where(environments.c.parent.is_not(None), environments.c.last_run_at < at - _UNUSED_FOR)
    return [row.id for row in fetch(connection, unused) if row.last_run_at - row.first_seen_at < _SHORT_LIFE]


def forget_short_lived(connection: Connection, project_id: int, at: datetime) -> None:
    own = fetch_values(connection, select(tables.environments.c.id).filter_by(project_id=project_id))
    _remove_unused(connection, sorted(set(own).intersection(_short_lived(connection, at))))


def _remove_unused(connection: Connection, environment_ids: list[int]) -> None:
    before_removing(connection, environment_ids, "the environment had no more runs and was removed from the catalog")
    for batch in batches(environment_ids):
        connection.execute(delete(tables.environments).where(tables.environments.c.id.in_(batch)))


def stale_environments(database: Database) -> list[Environment]:
    with database.reading() as connection:
        short_lived = set(_short_lived(connection, now()))
    environments = (each for project in list_projects(database) for each in project.environments)
    return [each for each in environments if each.stale or each.id in short_lived]


def prune(database: Database) -> list[Environment]:
    """Removes the stale environments, and returns them. A project goes with its last one, unless it has settings."""
    projects, environments = tables.projects, tables.environments
    with database.writing() as connection:
        stale = stale_environments(database)
        _remove_unused(connection, [each.id for each in stale])
        emptied = projects.c.name.in_({each.project for each in stale})
        empty = projects.c.id.not_in(select(environments.c.project_id))
        # Saving any setting gives a project such a row.
        unconfigured = projects.c.id.not_in(select(tables.connections.c.project_id))
        connection.execute(delete(projects).where(emptied, empty, unconfigured, projects.c.place.is_(None)))
        for environment_id in fetch_values(connection, select(environments.c.id)):
            forget_old_runs(connection, environment_id, database.settings)
            mark_changed(connection, environment_id)
        relink(connection)
    return stale
