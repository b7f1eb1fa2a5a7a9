"""Why someone may not have been told: messages that are stuck, and syncs that fail."""

from sqlalchemy import select

from dbtol.catalog.alerts.rules import list_rules
from dbtol.catalog.projects.environments import list_projects
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import Database, fetch
from dbtol.catalog.store.documents import Record, digest
from dbtol.catalog.sync.status import read_status
from dbtol.wording import counted


class Outage(Record, frozen=True):
    words: str
    # The one that has the problem.
    rule: str | None = None
    project: str | None = None


def outages(database: Database, project: str) -> list[Outage]:
    """Those that concern one project."""
    found = []
    for each in list_projects(database):
        if each.name == project and (problem := _sync_problem(database, each.id)):
            found.append(
                Outage(f"The last sync of {project} failed, so runs may be missing: {problem}", project=project)
            )
    for rule in list_rules(database):
        if rule.problem and (not rule.scope.projects or project in rule.scope.projects):
            stuck = f"cannot send {counted(rule.waiting, 'message')}"
            what = stuck if rule.waiting else "may not have reached everyone"
            found.append(Outage(f"The alert {rule.name} {what}: {rule.problem}", rule=rule.name))
    return found


def alerts_revision(database: Database) -> str:
    """Changes with any rule, incident, mute, message or outage."""
    with database.reading() as connection:
        own = connection.scalar(select(tables.alert_revision.c.revision))
        synced = fetch(connection, select(tables.syncs.c.project_id).order_by("project_id"))
    return digest(repr([own, *(_sync_problem(database, each) for (each,) in synced)]).encode())


def _sync_problem(database: Database, project_id: int) -> str | None:
    with database.reading() as connection:
        status = read_status(connection, project_id)
    return status.message if status.state == "failed" else None
