"""Sends a finished run from its run folder."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from dbtol.dbt.artifacts.files import RUN_RESULTS
from dbtol.dbt.options import Options
from dbtol.delivery.publisher import Publisher
from dbtol.delivery.results import DeliveryResult
from dbtol.delivery.transports.openlineage_client import Client
from dbtol.errors import ArtifactError, DbtOlError
from dbtol.events.builder import EventBuilder
from dbtol.events.envelope import Event
from dbtol.events.job_names import job_for
from dbtol.events.measurements import measurement_events
from dbtol.locations.named_catalog import NamedCatalog
from dbtol.messages import log
from dbtol.model import Outcome, Run
from dbtol.model.measurement import MEASURE_COMMAND
from dbtol.runfolders.reading import SENDING_COMMANDS
from dbtol.runfolders.run_memory import RunMemory
from dbtol.runfolders.target_and_namespace import with_namespace
from dbtol.secrets.node_text import NodeRedactor
from dbtol.secrets.origins import ProjectSecrets
from dbtol.secrets.replay import Replayable, replayable
from dbtol.settings import Settings


def connected_client(settings: Settings) -> Client:
    client = Client(settings)
    if not client.is_configured:
        raise DbtOlError("no backend is configured", hint="Set OPENLINEAGE_URL, or a transport in openlineage.yml.")
    return client


def is_sendable(run: Run) -> bool:
    """Whether it built or tested anything, or failed in the attempt, or measured tables."""
    if run.invocation.command == MEASURE_COMMAND:
        return run.project is not None
    failed = run.invocation.outcome in (Outcome.ERROR, Outcome.ABORTED)
    sends = run.invocation.is_readable and run.invocation.command in SENDING_COMMANDS | {"retry"}
    return sends and (run.results is not None or failed)


def check_sendable(run: Run, folder: Path | str) -> None:
    invocation = run.invocation
    if invocation.command == MEASURE_COMMAND:
        return
    if invocation.command in ("parse", "freshness") or (
        run.results is None and invocation.outcome not in (Outcome.ERROR, Outcome.ABORTED)
    ):
        raise ArtifactError(
            f"{folder} has no {RUN_RESULTS} of the last run", hint="Run dbt first, without --no-write-json."
        )
    if invocation.command not in SENDING_COMMANDS | {"retry"}:
        command = "docs generate" if invocation.command == "generate" else invocation.command
        raise ArtifactError(
            f"{RUN_RESULTS} in {folder} was left by `dbt {command}`, so it does not tell what was built",
            hint="Send the events before that command, or give it its own --target-path.",
        )


def send_run(
    run: Run,
    client: Client,
    secrets: ProjectSecrets,
    options: Options,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[DeliveryResult]:
    """Nobody waits for dbt here, so it goes on for as long as there is progress."""
    job = job_for(run.invocation, options)
    run = with_namespace(replace(run, invocation=replace(run.invocation, job=job)), options.settings)
    if run.invocation.location is None and run.results:
        raise DbtOlError(
            f"nothing says which warehouse the run of {run.invocation.project_name} was on, so its tables have no name",
            hint=f"Set {Settings.dataset_namespace.name}, such as postgres://host:5432, or run dbt through dbt-ol.",
        )
    replay = replayable(run, secrets)
    publisher = Publisher(client, job.name, replay.secrets)
    try:
        publisher.publish_all(_events(replay, options.settings))
    except BaseException:
        publisher.abandon()
        raise
    return publisher.finish(math.inf, progress=progress)


def _events(replay: Replayable, settings: Settings) -> Iterator[Event]:
    run = replay.run
    unmaskable_sql = {each.sql for each in run.results or () if each.sql and each.unique_id in replay.unmaskable}
    with closing(RunMemory(settings, replay.secrets, unmaskable_sql, until=run.invocation.started_at)) as memory:
        if run.project and (invocation := run.invocation).command == MEASURE_COMMAND:
            assert invocation.location is not None
            tracer = memory.tracer(run.project, invocation.location)
            yield from measurement_events(invocation, run.project, replay.secrets, settings, tracer)
            return
        if settings.catalog_json and run.project and run.project.recalled is None:
            memory.more_tables = NamedCatalog(settings.catalog_json, settings).tables
        builder = EventBuilder(run.invocation, NodeRedactor(replay.secrets, replay.unmaskable), settings, memory.tracer)
        yield builder.start()
        if run.project and run.results:
            builder.use_project(run.project)
            for result in run.results:
                yield from builder.node_ended(result)
            yield from builder.end_tests()
        elif run.results:
            log.warning("the run %s has no manifest, so it is sent without its nodes", run.invocation.run_id)
    yield builder.end(run.invocation)
