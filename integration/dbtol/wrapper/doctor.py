"""Checks each thing that a wrapped run depends on, without running dbt's tasks or sending an event."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from importlib import metadata
from pathlib import Path
from typing import Literal

from attrs import frozen

from dbtol.dbt.command_line import CommandLine
from dbtol.dbt.executable import find_dbt
from dbtol.dbt.installed_version import Installation, inspect
from dbtol.dbt.options import Options
from dbtol.dbt.version_options import local_options
from dbtol.delivery.outbox.folder import batch_statuses, outbox_folder
from dbtol.delivery.sending.event_loop import run_to_end
from dbtol.delivery.transports.destinations import Destination
from dbtol.delivery.transports.errors import DeniedError, InconclusiveProbeError
from dbtol.delivery.transports.openlineage_client import Client
from dbtol.delivery.transports.senders import EventSender
from dbtol.errors import DbtOlError, ProjectError
from dbtol.events.job_names import job_for
from dbtol.messages import hide, one_line
from dbtol.runfolders.archive import archive_folder
from dbtol.secrets import MASK
from dbtol.secrets.origins import ProjectSecrets
from dbtol.settings import Settings
from dbtol.warehouses import warehouse_for
from dbtol.wording import counted
from dbtol.wrapper.run_plan import RunPlan, make_plan

_OVERRIDE = f"Set {Settings.dataset_namespace.name}."


@frozen
class Check:
    subject: str
    verdict: Literal["ok", "note", "fault"]
    finding: str
    fix: str | None = None


def examine(line: CommandLine, settings: Settings) -> Iterator[Check]:
    with suppress(ProjectError):  # The project's check reports it.
        hide(ProjectSecrets(local_options(Options(settings=settings)).env).name)
    if settings.disabled:
        yield Check("dbt-ol", "fault", "turned off, so every command is plain dbt", f"Unset {Settings.disabled.name}.")
    try:
        dbt = inspect(find_dbt(settings))
        yield _dbt(dbt)
    except (DbtOlError, OSError) as error:
        dbt = Installation("dbt", None)
        yield Check("dbt", "fault", getattr(error, "message", str(error)), "Install dbt, or activate its environment.")
    try:
        yield from _project(make_plan(Installation(dbt.path, dbt.version), line, settings))
    except DbtOlError as error:
        fix = error.hint or "Fix the file, or point to the right one with --project-dir or --profiles-dir."
        yield Check("project", "fault", error.message, fix)
    try:
        client = Client(settings)
        destinations = client.destinations
        yield from map(_transport, destinations) if destinations else [_no_transport(settings)]
    except DbtOlError as error:
        destinations = []
        yield Check("transport", "fault", error.message, "Fix openlineage.yml or the OPENLINEAGE__* variables.")
    yield from _outbox({each.key for each in destinations}, settings)
    yield _peer()


def _dbt(dbt: Installation) -> Check:
    if dbt.is_cloud_cli:
        return Check("dbt", "fault", f"{dbt.path} is the dbt Cloud CLI", "Put dbt Core first on PATH.")
    if dbt.version is None:
        return Check("dbt", "fault", f"{dbt.path} gives no version", "See that `dbt --version` works.")
    if not dbt.at_least(1, 5):
        return Check("dbt", "note", f"{dbt.version} at {dbt.path}; events come after the run", "Live events need 1.5.")
    return Check("dbt", "ok", f"{dbt.version} at {dbt.path}")


def _project(plan: RunPlan) -> Iterator[Check]:
    profile, location = plan.profile, plan.profile.location
    yield Check("project", "ok", f"{plan.project.name} in {plan.project.directory}")
    yield Check("profile", "ok", f"{profile.name} in {profile.path}")
    if location is None:
        fix = "Add it under `outputs`, or choose another with --target."
        yield Check("target", "fault", f"the profile has no target {profile.target_name!r}", fix)
    else:
        yield Check("target", "ok", f"{profile.target_name} ({location.adapter})")
        if MASK in location.namespace:
            yield Check("datasets", "fault", f"{location.namespace} has a secret in it, masked", _OVERRIDE)
        elif not warehouse_for(location.adapter).has_naming_rule and not plan.settings.dataset_namespace:
            yield Check("datasets", "note", f"in {location.namespace}, a generic name", _OVERRIDE)
        else:
            yield Check("datasets", "ok", f"in {location.namespace}")
    job = job_for(plan.invocation(datetime.now(timezone.utc)), plan.options)
    by = "database.schema.alias" if job.node_names == "relation" else "unique id"
    if job.upstream_names:
        by += ", as openlineage-dbt names them"
    parent = f"; parent {job.parent.namespace}/{job.parent.name}" if job.parent else ""
    yield Check("jobs", "ok", f"{job.namespace}/{job.name}; nodes by {by}{parent}")


def _no_transport(settings: Settings) -> Check:
    where = f"events are written to {folder}" if (folder := archive_folder(settings)) else "events go nowhere"
    return Check("transport", "note", f"none, so {where}", "Set OPENLINEAGE_URL to send them.")


def _transport(destination: Destination) -> Check:
    if destination.label.count("/api/v1") > 1:
        fix = "Give the URL without /api/v1/lineage, which the client adds."
        return Check("transport", "fault", f"{destination.label} has /api/v1 twice", fix)
    try:
        return Check("transport", "ok", f"{destination.label} {run_to_end(_probe(destination.sender))}")
    except InconclusiveProbeError as error:
        return Check("transport", "note", f"{destination.label}: {error}", "Check the port and the path.")
    except DeniedError as error:
        fix = "Check OPENLINEAGE_API_KEY, or the transport's `auth`."
        return Check("transport", "fault", f"{destination.label} denies access: {error}", fix)
    except Exception as error:  # noqa: BLE001  A transport may be anybody's code.
        fix = "Check the address, and that the backend is up. Until then, events wait in the outbox."
        return Check("transport", "fault", f"{destination.label} does not work: {one_line(error)}", fix)


async def _probe(sender: EventSender) -> str:
    try:
        return await sender.probe()
    finally:
        await sender.close()


def _outbox(configured: set[str], settings: Settings) -> Iterator[Check]:
    folder = outbox_folder(settings)
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        yield Check(
            "outbox", "fault", f"{folder} cannot be written", f"Point {Settings.home_folder.name} at a folder that can."
        )
        return
    found = batch_statuses(settings)
    idle = [batch for batch in found if batch.state in ("waiting", "killed")]
    if ours := [batch for batch in idle if batch.destination_key in configured]:
        yield Check(
            "outbox",
            "fault",
            f"{counted(sum(b.events for b in ours), 'event')} waiting in {folder}",
            "Run `dbt-ol flush`.",
        )
    others = [batch for batch in idle if batch.destination_key not in configured]
    for destination in dict.fromkeys(batch.destination for batch in others):
        count = sum(batch.events for batch in others if batch.destination == destination)
        finding = f"{counted(count, 'event')} waiting for {destination}"
        yield Check("outbox", "note", finding, "Run `dbt-ol flush` with that backend configured.")
    if rejected := sum(batch.rejected for batch in found):
        reason = [reason for batch in found for reason in batch.rejected_reasons][-1]
        finding = f"{counted(rejected, 'event')} set aside in {folder}/*/rejected.jsonl; the latest reason is {reason}"
        fix = "Run `dbt-ol flush --retry-rejected` once the cause is fixed, or delete those folders."
        yield Check("outbox", "note", finding, fix)
    if not idle and not rejected:
        yield Check("outbox", "ok", f"nothing waits in {folder}")


def _peer() -> Check:
    scripts = filter(None, (shutil.which("dbt-ol", path=folder) for folder in os.get_exec_path()))
    theirs = [script for script in scripts if b"openlineage.dbt" in Path(script).read_bytes()]
    if theirs or any(metadata.distributions(name="openlineage-dbt")):
        where = theirs[0] if theirs else "this environment"
        fix = "Run `pip uninstall openlineage-dbt` there. If that was this environment, install dbt-ol again."
        return Check("conflicts", "fault", f"openlineage-dbt has a `dbt-ol` script too, in {where}", fix)
    return Check("conflicts", "ok", "openlineage-dbt's `dbt-ol` is not installed")
