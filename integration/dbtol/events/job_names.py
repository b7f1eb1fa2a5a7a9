"""The names of jobs, and the run that started ours."""

import json
import re
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from attrs import evolve
from msgspec.structs import replace

from dbtol.dbt.installed_version import is_v2_version
from dbtol.dbt.options import Options
from dbtol.events.airflow_task import AIRFLOW, is_airflow_task, task_and_dag_run, unreported_dag_run
from dbtol.messages import log
from dbtol.model import Invocation, Job, Kind, Node, RunRef
from dbtol.model.measurement import MEASURE_COMMAND
from dbtol.settings import Settings

_SUFFIXES = {Kind.MODEL: "run", Kind.SEED: "seed", Kind.SNAPSHOT: "snapshot"}
_MEASURE_SUFFIX = ".measure"


def job_for(invocation: Invocation, options: Options) -> Job:
    """A replay keeps the job that the live run had, but for what a setting names outright."""
    settings = options.settings
    by_id = options.line.has("--consume-structured-logs") or is_v2_version(invocation.dbt_version)
    job = invocation.job or _default_job(invocation, settings, by_id=by_id)
    name = options.flag("--openlineage-dbt-job-name") or settings.job_name or job.name
    if invocation.command == MEASURE_COMMAND:  # Under the build's name, it would pass for a run of that job.
        name = name.removesuffix(_MEASURE_SUFFIX) + _MEASURE_SUFFIX
    return replace(
        job,
        namespace=settings.namespace or job.namespace,
        name=name,
        node_names=settings.job_names or job.node_names,
    )


def _default_job(invocation: Invocation, settings: Settings, *, by_id: bool) -> Job:
    name = _default_name(invocation, settings)
    parent, root = _parent_and_root(settings)
    if parent and root and not parent.orchestrator and is_airflow_task(parent, root, settings):
        parent = replace(parent, orchestrator=AIRFLOW)
    elif parent is None and (in_airflow := task_and_dag_run(settings)):
        parent, root = in_airflow
        # Marquez stores a job as `<parent>.<name>`, and invents a second one if its children call it otherwise.
        name = f"{parent.name}.dbt"
    return Job(
        namespace=settings.airflow_namespace or "dbt",
        name=name,
        node_names="unique_id" if by_id else "relation",
        upstream_names=settings.upstream_names,
        parent=parent,
        root=root,
        dag_run=None if parent and parent.orchestrator else unreported_dag_run(settings),
        task=settings.task or settings.airflow_task_id or (parent.name if parent else None),
        try_number=_try_number(settings),
    )


def _try_number(settings: Settings) -> int | None:
    text = settings.try_number or settings.airflow_try_number
    if text and not re.fullmatch(r"[0-9]{1,9}", text):
        log.warning("ignoring the task's try number: it is not a whole number")
        return None
    return int(text) if text else None


def _default_name(invocation: Invocation, settings: Settings) -> str:
    parts: Sequence[str | None] = ()
    if settings.extended_job_name:
        parts = [invocation.profile_name, *(re.sub(r"[^a-zA-Z0-9_-]", "_", each) for each in invocation.selection)]
    return "-".join(["dbt-run", invocation.project_name, *filter(None, parts)])


def node_job_name(job: Job, command: str, node: Node) -> str:
    if job.node_names == "unique_id" or node.kind not in _SUFFIXES or node.relation is None:
        return node.unique_id
    if command != "build" and node.kind is Kind.MODEL:
        return _stem(job, node, node.kind)
    return _stem(job, node, node.kind) + _suffix(command, _SUFFIXES[node.kind])


def table_tests_job_name(job: Job, command: str, table: Node) -> str:
    return _stem(job, table, Kind.MODEL) + _suffix(command, "test")


def measure_job_name(job: Job, table: Node) -> str:
    return (table.unique_id if job.node_names == "unique_id" else _stem(job, table, Kind.MODEL)) + _MEASURE_SUFFIX


def _suffix(command: str, word: str) -> str:
    return f".build.{word}" if command == "build" else f".{word}"


def _stem(job: Job, node: Node, dropped: Kind) -> str:
    assert node.relation is not None
    if job.upstream_names:
        return evolve(node.relation, identifier=node.unique_id.removeprefix(f"{dropped.value}.")).dotted
    return node.relation.dotted


def _parent_and_root(settings: Settings) -> tuple[RunRef | None, RunRef | None]:
    if text := settings.context:
        try:
            parent = json.loads(text)["parent"]
            return _from_context(parent), _from_context(parent.get("root") or parent)
        except (ValueError, LookupError, TypeError, AttributeError):
            log.warning("ignoring %s: it is not JSON with a parent's run id, namespace and name", Settings.context.name)
    parent = _from_id(Settings.parent_id.name, settings.parent_id)
    return parent, parent and (_from_id(Settings.root_parent_id.name, settings.root_parent_id) or parent)


def _from_context(part: Any) -> RunRef:
    run, job = part["run"], part["job"]
    run_facets, job_facets = (dict(each["facets"]) if each.get("facets") else None for each in (run, job))
    return RunRef(
        namespace=job["namespace"].strip(),
        name=job["name"].strip(),
        run_id=str(UUID(run["runId"])),
        run_facets=run_facets,
        job_facets=job_facets,
        orchestrator=_integration(job_facets or {}),
    )


def _integration(job_facets: Any) -> str | None:
    match job_facets:
        case {"jobType": {"integration": str(name)}} if re.fullmatch(r"[\w-]+", name, re.ASCII):
            return name.lower()
    return None


def _from_id(variable: str, text: str | None) -> RunRef | None:
    if text is None:
        return None
    try:
        # Nothing is escaped, and a namespace may be a URL.
        namespace, name, run_id = text.rsplit("/", 2)
        return RunRef(namespace, name, str(UUID(run_id)))
    except ValueError:
        log.warning("ignoring %s: it is not of the form namespace/job/UUID", variable)
        return None
