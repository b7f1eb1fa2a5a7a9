"""Opens and ends incidents as an environment changes."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, func, insert, or_, select, update

from dbtol.catalog.alerts.causes import node_causes, silence_cause, warning_key
from dbtol.catalog.alerts.history import ROUNDING, PastFailure, past_failures
from dbtol.catalog.alerts.records import (
    Cause,
    Scope,
    StoredIncident,
    mark_alerts_changed,
    read_incidents,
    read_rules,
)
from dbtol.catalog.alerts.run_causes import run_causes
from dbtol.catalog.alerts.suspects import find_suspects
from dbtol.catalog.alerts.telling import queue_messages
from dbtol.catalog.anomalies.records import LAPSES_AFTER
from dbtol.catalog.anomalies.silence import FORGOTTEN_AFTER, overdue_jobs
from dbtol.catalog.environment_view import Catalog, EnvironmentView
from dbtol.catalog.projects.environments import Environment, list_projects, now
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import Database, batches, fetch_values
from dbtol.catalog.store.documents import encode
from dbtol.catalog.sync.status import sync_status

# The catalog keeps only a node's latest edit, so the suspects of this many new incidents are stored with them.
_WITH_SUSPECTS = 10


def watched_environments(database: Database, *more: Scope) -> list[Environment]:
    """Production, what a rule covers, and what still has incidents. Each developer's would only fill the memory."""
    incidents = tables.incidents
    with database.reading() as connection:
        scopes = [Scope(), *more, *(rule.scope for rule in read_rules(connection))]
        unsettled = or_(incidents.c.ended_at.is_(None), incidents.c.news.is_not(None))
        troubled = set(fetch_values(connection, select(incidents.c.environment_id).where(unsettled).distinct()))
    return [
        each
        for project in list_projects(database)
        # Runs that are half read would show failures that later runs have put right.
        if not (project.place and sync_status(database, project.id).state == "running")
        for each in project.environments
        if each.last_run_at and each.type != "ci"
        if each.id in troubled or each == project.main_environment or any(scope.covers(each) for scope in scopes)
    ]


def is_watched(view: EnvironmentView) -> bool:
    return any(each.id == view.environment.id for each in watched_environments(view.database))


def is_in_dag_run(database: Database, environment: Environment) -> bool:
    """Whether its latest invocation is an orchestrator's task, which more may follow."""
    query = select(tables.runs.c.dag_run_id).filter_by(environment_id=environment.id)
    with database.reading() as connection:
        return connection.scalar(query.order_by(tables.runs.c.started_at.desc()).limit(1)) is not None


def track_all(catalog: Catalog, *more: Scope) -> None:
    for environment in watched_environments(catalog.database, *more):
        track_incidents(catalog.view_of(environment))


def catch_up(view: EnvironmentView) -> EnvironmentView:
    """For a reader of incidents that may have no server beside it."""
    if is_watched(view):
        track_incidents(view, tell=False)
    return view


def track_incidents(view: EnvironmentView, *, tell: bool = True) -> None:
    """Any number of processes may call it: writers take turns, and each finds what the last one stored.

    Unless `tell`, the messages are left for a later call to queue.
    """
    of_runs, undecided = run_causes(view)
    causes = [*of_runs, *node_causes(view)]
    environment = view.environment
    with view.database.writing() as connection:
        if (
            connection.scalar(select(tables.environments.c.revision).filter_by(id=environment.id))
            != environment.revision
        ):
            return
        held = read_incidents(connection, environment.id, tables.incidents.c.ended_at.is_(None))
        # Another server's clock may be ahead of ours.
        at = max([now(), *(each.cause.at for each in held if each.cause.kind == "silence")])
        overdue = [silence_cause(view, job) for job in overdue_jobs(connection, environment.id, at)]
        current: dict[str, Cause] = {}
        for cause in (*overdue, *causes):
            if not (cause.kind == "schema" and at - cause.at > LAPSES_AFTER):
                current.setdefault(cause.key, cause)
        # A warning that has become a failure has not recovered.
        worse = {
            warning_key(each.unique_id) for each in causes if each.unique_id and each.kind in ("test", "freshness")
        }
        lasting = {*undecided, *worse, *(mark for each in current.values() for mark in _marks(each))}
        ended = [each for each in held if lasting.isdisjoint(_marks(each.cause))]
        _end(connection, [each for each in ended if not _is_forgotten_job(connection, view, each.cause)], at)

        scopes = [rule.scope for rule in read_rules(connection) if rule.scope.covers(environment)]
        with_warnings = any(scope.has_kind("warning") for scope in scopes)
        known = {mark for each in held for mark in _marks(each.cause)}
        new = [each for each in current.values() if known.isdisjoint(_marks(each))]
        _open(connection, view, [(each, None) for each in new if with_warnings or each.kind != "warning"])
        past = _unrecorded(connection, view, past_failures(connection, view, lasting, with_warnings=with_warnings))
        _open(connection, view, [(each.cause, each.ended_at) for each in past])
        untracked = update(tables.runs).filter_by(environment_id=environment.id, is_tracked=False)
        connection.execute(untracked.values(is_tracked=True))
        if tell:
            queue_messages(connection, view, current)


def _marks(cause: Cause) -> set[str]:
    """Two causes that share one are one incident. A job that gives the very same error has the same problem."""
    return {cause.key, f"{cause.name}: {cause.detail}"} if cause.kind == "run" and cause.detail else {cause.key}


def _is_forgotten_job(connection: Connection, view: EnvironmentView, cause: Cause) -> bool:
    """A job that has been silent for too long to be listed as overdue has not recovered."""
    if cause.kind != "silence":
        return False
    last_run = select(func.max(tables.runs.c.started_at)).filter_by(environment_id=view.environment.id, job=cause.name)
    last = connection.scalar(last_run)
    return last is not None and now() - last >= FORGOTTEN_AFTER


def _unrecorded(connection: Connection, view: EnvironmentView, past: Sequence[PastFailure]) -> list[PastFailure]:
    """Without those that fall within an incident that we have."""
    if not past:
        return []
    ended_at = tables.incidents.c.ended_at
    began = defaultdict(list)
    for each in read_incidents(connection, view.environment.id, or_(ended_at.is_(None), ended_at >= past[0].cause.at)):
        began[each.cause.key].append(each)

    def overlaps(failure: PastFailure, incident: StoredIncident) -> bool:
        is_over_before = incident.ended_at is not None and incident.ended_at < failure.cause.at - ROUNDING
        return incident.cause.at <= failure.ended_at and not is_over_before

    return [each for each in past if not any(overlaps(each, incident) for incident in began[each.cause.key])]


def _open(connection: Connection, view: EnvironmentView, causes: Sequence[tuple[Cause, datetime | None]]) -> None:
    """Each comes with its end, if it is over already."""
    rows = [
        {
            "environment_id": view.environment.id,
            "started_at": cause.at,
            "ended_at": ended_at,
            "news": "opened",
            "body": encode(cause),
            "suspects": encode(find_suspects(connection, view, cause)) if index < _WITH_SUSPECTS else None,
        }
        for index, (cause, ended_at) in enumerate(causes)
    ]
    if rows:
        # Their ids keep their order, which is that of the message.
        connection.execute(
            insert(tables.incidents).returning(tables.incidents.c.id, sort_by_parameter_order=True), rows
        )
        mark_alerts_changed(connection)


def _end(connection: Connection, ended: Sequence[StoredIncident], at: datetime) -> None:
    table = tables.incidents
    for batch in batches(each.id for each in ended):
        ending = update(table).where(table.c.id.in_(batch))
        connection.execute(ending.values(ended_at=at, news=func.coalesce(table.c.news, "ended")))
        mark_alerts_changed(connection)
