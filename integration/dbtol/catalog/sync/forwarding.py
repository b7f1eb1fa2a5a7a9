"""Sends a project's newly synced runs as OpenLineage events.

A run is queued by the transaction that imports it, and leaves the queue only once the outbox has its events.
"""

import zlib
from functools import cache
from typing import TYPE_CHECKING

import msgspec
from attrs import evolve
from sqlalchemy import Connection, delete, func, insert, select

from dbtol.catalog.projects.settings import ProjectSettings
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import Database, fetch_values
from dbtol.catalog.store.documents import encode
from dbtol.dbt.options import Options
from dbtol.delivery.outbox.folder import batch_statuses, batches, outbox_folder
from dbtol.delivery.transports.senders import SkippedSender
from dbtol.errors import DbtOlError
from dbtol.model import Run
from dbtol.settings import Settings

if TYPE_CHECKING:
    from dbtol.delivery.results import DeliveryResult


# By the key of each destination. None while it takes events.
_Stalls = dict[str, SkippedSender | None]


def _stall_of(result: "DeliveryResult") -> SkippedSender | None:
    """A backend that took some of the events is up, and may only be choking on one."""
    return SkippedSender(result.error) if result.error and not result.sent else None


def queue_run(project_id: int, connection: Connection, run: Run) -> None:
    from dbtol.catalog.ingest.run_history import invocation_key
    from dbtol.delivery.replay.run_folder import is_sendable

    # A change of the project's environment takes the same runs in again.
    copies = select(func.count()).select_from(tables.runs.join(tables.environments))
    copies = copies.where(
        tables.environments.c.project_id == project_id, tables.runs.c.invocation_id == invocation_key(run.invocation)
    )
    if is_sendable(run) and (connection.scalar(copies) or 0) <= 1:
        connection.execute(insert(tables.forwards).values(project_id=project_id, body=zlib.compress(encode(run), 1)))


def forward_runs(database: Database, project: ProjectSettings) -> tuple[int, list[str]]:
    """Call it under the project's lock. Returns how many runs left the queue, and warnings."""
    with database.reading() as connection:
        queued = fetch_values(connection, select(tables.forwards.c.id).filter_by(project_id=project.id).order_by("id"))
    if not queued and next(batches(database.settings), None) is None:
        return 0, []
    try:
        stalls = _send_older_events(database.settings)
    except DbtOlError as error:
        return 0, [_waiting(len(queued), str(error))] if queued else []
    problems, warnings = [], []
    for each in queued:
        try:
            warnings += _forward(database, project, each, stalls)
        except DbtOlError as error:
            problems.append(str(error))
    warnings += [_waiting(len(problems), problems[0])] if problems else []
    if kept := [
        each
        for each in batch_statuses(database.settings)
        if each.state in ("waiting", "killed") and each.destination_key in stalls
    ]:
        where = f"{sum(each.events for each in kept)} events are kept in {outbox_folder(database.settings)}"
        warnings.append(f"{where} for the next sync or `dbt-ol flush` ({kept[-1].last_fault})")
    return len(queued) - len(problems), warnings


def _waiting(count: int, reason: str) -> str:
    return f"{count} run{' waits' if count == 1 else 's wait'} to be forwarded: {reason}"


def _send_older_events(settings: Settings) -> _Stalls:
    """A backend such as Marquez believes whichever event arrives last."""
    from dbtol.delivery.replay.run_folder import connected_client
    from dbtol.delivery.sending.worker import send_backlog

    if settings.disabled:
        raise DbtOlError(f"{Settings.disabled.name} is set")
    stalls: _Stalls = {}
    for destination in connected_client(settings).destinations:
        stalls[destination.key] = _stall_of(send_backlog(destination, settings))
    return stalls


def _forward(database: Database, project: ProjectSettings, queued_id: int, stalls: _Stalls) -> list[str]:
    from dbtol.delivery.replay.run_folder import check_sendable, connected_client, send_run
    from dbtol.runfolders.target_and_namespace import with_namespace
    from dbtol.secrets.replay import secrets_from_env

    with database.reading() as connection:
        row = connection.execute(select(tables.forwards).filter_by(id=queued_id, project_id=project.id)).first()
    if row is None:  # Forwarding was turned off meanwhile.
        return []
    run = with_namespace(msgspec.json.decode(zlib.decompress(row.body), type=Run), database.settings, project.warehouse)
    if run.invocation.location is None:
        raise DbtOlError(
            "its artifacts do not name the warehouse", hint="Pin the project to its warehouse with --warehouse."
        )
    check_sendable(run, project.place or "")

    @cache
    def dequeue() -> None:
        with database.writing() as connection:
            connection.execute(delete(tables.forwards).filter_by(id=queued_id, project_id=project.id))

    client = connected_client(database.settings)
    client.destinations = [evolve(each, sender=stalls.get(each.key) or each.sender) for each in client.destinations]
    # Progress begins when the outbox has every event. A kill while a slow backend takes them must not repeat the run.
    results = send_run(
        run,
        client,
        secrets_from_env(run, database.settings.env),
        Options(settings=database.settings),
        progress=lambda sent, total: dequeue(),
    )
    dequeue()
    for destination, result in zip(client.destinations, results, strict=True):
        stalls[destination.key] = stalls.get(destination.key) or _stall_of(result)
    if any(result.lost for result in results):
        with database.writing() as connection:
            connection.execute(insert(tables.forwards).values(project_id=project.id, body=row.body))
        raise DbtOlError(f"neither the backend nor {outbox_folder(database.settings)} took every event")
    rejected = sum(result.rejected for result in results)
    return (
        [f"the backend rejected {rejected} events, which are set aside in {outbox_folder(database.settings)}"]
        if rejected
        else []
    )
