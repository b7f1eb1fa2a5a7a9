"""Where measurements go: to the memory, to the backend as events, and to the archive as a run folder."""

import time
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dbtol.dbt.artifacts.files import MANIFEST, AnyArtifact, decode_as_standard, read_bytes
from dbtol.dbt.artifacts.measurements import MEASUREMENTS, encode_measurements, with_measurements
from dbtol.dbt.artifacts.whole_project import SUPPLEMENT, supplement_of
from dbtol.dbt.project.git_commit import current_commit
from dbtol.dbt.queries import Connection
from dbtol.events.job_names import job_for
from dbtol.events.measurements import measurement_events
from dbtol.measuring.result import MeasureResult
from dbtol.messages import log
from dbtol.model import Invocation, Outcome, Project, SecretUse
from dbtol.model.measurement import MEASURE_COMMAND, Measurement
from dbtol.model.run_ids import run_id
from dbtol.runfolders.run_memory import RunMemory
from dbtol.secrets import Secrets
from dbtol.wording import listed
from dbtol.wrapper.run_output import RunOutput
from dbtol.wrapper.run_plan import exclusion_of, selection_of


def record(
    connection: Connection,
    manifest_path: Path,
    project: Project,
    found: dict[str, Measurement],
    started_at: datetime,
    *,
    interrupted: bool,
) -> MeasureResult:
    settings, secrets = connection.options.settings, connection.profile.secrets
    project = with_measurements(project, found)
    invocation = _invocation(connection, project, started_at, interrupted=interrupted)
    assert invocation.job is not None
    output = RunOutput(started_at, invocation.job.name, secrets, settings, sends_events=not settings.disabled)
    with closing(RunMemory(settings, secrets)) as memory:
        # Making a tracer teaches the memory the project's tables.
        tracer = memory.tracer(project, connection.location)
        if output.publisher:
            output.publisher.publish_all(measurement_events(invocation, project, secrets, settings, tracer))
    output.archive(invocation, lambda: _artifacts(manifest_path, project, invocation, secrets))
    if summary := output.finish(time.monotonic(), lambda: interrupted):
        log.info("%s", summary)
    masked = secrets.artifact(msgspec.json.encode(found))
    return MeasureResult(
        tables=msgspec.json.decode(masked, type=dict[str, Measurement]),
        interrupted=interrupted,
        deliveries=tuple(output.deliveries),
        archive_folder=output.archive_folder,
    )


def _invocation(connection: Connection, project: Project, started_at: datetime, *, interrupted: bool) -> Invocation:
    name, line = connection.profile.secrets.name, connection.options.line
    failed = [unique_id for unique_id, each in project.measurements.items() if each.error]
    invocation = Invocation(
        run_id=run_id(started_at, project.invocation_id or "", MEASURE_COMMAND),
        command=MEASURE_COMMAND,
        started_at=started_at,
        project_name=connection.project.name,
        invocation_id=project.invocation_id,
        dbt_version=project.dbt_version,
        project_version=connection.project.version,
        profile_name=connection.profile.name,
        target_name=name(connection.profile.target_name),
        location=connection.location,
        commit=current_commit(connection.project.directory),
        selection=tuple(map(name, selection_of(line))),
        exclusion=tuple(map(name, exclusion_of(line))),
        parsed=True,
        secret_use=SecretUse(is_complete=True),
        ended_at=datetime.now(timezone.utc),
        outcome=Outcome.ABORTED if interrupted else Outcome.NODES_FAILED if failed else Outcome.SUCCESS,
        error=name(f"Not measured: {listed(failed, len(failed))}.") if failed else None,
    )
    return replace(invocation, job=job_for(invocation, connection.options))


def _artifacts(manifest_path: Path, project: Project, invocation: Invocation, secrets: Secrets) -> dict[str, bytes]:
    _, manifest = decode_as_standard(read_bytes(manifest_path), AnyArtifact, manifest_path)
    files = {
        MANIFEST: manifest,
        MEASUREMENTS: encode_measurements(project.measurements),
        SUPPLEMENT: msgspec.json.encode(supplement_of(project, manifest_path.parent, invocation)),
    }
    return {name: secrets.artifact(content) for name, content in files.items()}
