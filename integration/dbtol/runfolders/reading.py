"""A run folder, as a Run. The folder may be a live target directory, where files of several runs mix."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from dbtol.dbt.artifacts.compiled_sql import read_compiled
from dbtol.dbt.artifacts.files import CATALOG, MANIFEST, RUN_RESULTS, find_artifact
from dbtol.dbt.artifacts.freshness import read_freshness
from dbtol.dbt.artifacts.latest_version_pointers import with_optional_pointers
from dbtol.dbt.artifacts.manifest import read_manifest
from dbtol.dbt.artifacts.run_results import RunResults, read_results
from dbtol.dbt.artifacts.secrets_in_manifest import code_and_names
from dbtol.dbt.artifacts.shared_manifests import SharedManifests
from dbtol.dbt.artifacts.whole_project import SUPPLEMENT, with_side_files
from dbtol.dbt.installed_version import is_v2_version
from dbtol.dbt.options import Options
from dbtol.dbt.project.project_file import PROJECT_FILE, project_above
from dbtol.dbt.project.source_files import code_and_file_names
from dbtol.dbt.row_limits import row_limit_in_sql
from dbtol.errors import ArtifactError
from dbtol.model import FreshnessResult, Invocation, Kind, NodeResult, Outcome, Project, Run, Status
from dbtol.model.run import RunArguments, SecretPlaces
from dbtol.model.run_ids import run_id
from dbtol.runfolders.invocation_record import read_record
from dbtol.runfolders.journal import ended_together, read_journal
from dbtol.runfolders.recalled_tables import read_recalled
from dbtol.secrets.errors import AlreadyMasked, ErrorMasker
from dbtol.secrets.replay import places_of, with_places
from dbtol.settings import Settings
from dbtol.warehouses import warehouse_for

# The commands whose results say what was built and tested. `compile` and `generate` write results too.
SENDING_COMMANDS = frozenset({"run", "build", "test", "seed", "snapshot"})
_FRESHNESS: dict[Status, Literal["pass", "warn", "error"]] = {
    Status.SUCCESS: "pass",
    Status.WARN: "warn",
    Status.ERROR: "error",
}


def read_run(
    folder: Path, *, detail: bool = False, project_dir: Path | None = None, shared: SharedManifests | None = None
) -> Run:
    """The last run that left results or a dbt-ol.json here. Failing that, the freshness check or the parse.

    Check `invocation.command` before believing the results. Without a dbt-ol.json, the invocation has no
    location and no job, and a target only if dbt was given one. `shared` goes with `detail`.
    """
    record = read_record(folder)
    journal = read_journal(folder) if record else []
    if record and journal and record.outcome is Outcome.ABORTED:
        record, journal = ended_together(record, journal)
    project_dir = project_dir or project_above(folder)
    errors = _error_masker(folder, project_dir)
    checked, freshness = read_freshness(folder, errors)
    if record and record.command == "freshness":
        freshness, journal = _with_logged_checks(freshness, journal), []
    manifest = find_artifact(folder, MANIFEST)
    if manifest is None:
        if record and record.command == "generate" and find_artifact(folder, CATALOG):
            # `docs generate --no-compile` tells of tables, and of no node.
            empty = Project(record.project_name, record.location.adapter if record.location else "", nodes={})
            return Run(record, with_side_files(empty, folder, project_dir=None, state_dir=None))
        if record and journal:
            return Run(replace(record, corrections=()), None, _last_words([*journal, *record.corrections]))
        if record and _may_lack_manifest(record):
            return Run(record, None, None, freshness if record.command == "freshness" else ())
        raise ArtifactError(f"there is no {MANIFEST} in {folder}", hint="Run dbt first, without --no-write-json.")
    project = shared.project(manifest) if shared else None
    project = project or read_manifest(manifest, detail=detail, project_dir=project_dir)
    path = find_artifact(folder, RUN_RESULTS)
    results = read_results(path, warehouse_for(project.adapter), errors) if path else None

    if record and results and record.invocation_id != results.metadata.invocation_id:
        record, results = (record, None) if record.started_at > results.started_at else (None, results)
    if record:
        invocation = record
    elif results:
        invocation = _from_results(results, project)
    else:
        at = checked.generated_at if checked else project.generated_at
        assert at is not None
        invocation_id = (checked or project).invocation_id
        invocation = Invocation(
            run_id=run_id(at, invocation_id or ""),
            command="freshness" if checked else "parse",
            started_at=at,
            project_name=project.name,
            invocation_id=invocation_id,
            dbt_version=project.dbt_version,
            ended_at=at,
            outcome=Outcome.SUCCESS,
        )
    project = _with_recorded_secrets(project, invocation)
    state_dir = project_dir / invocation.state_path if project_dir and invocation.state_path else None
    project = with_side_files(project, folder, project_dir, state_dir)
    project = replace(project, recalled=read_recalled(folder, invocation))
    project = with_optional_pointers(project, enabled=invocation.pointers_by_default)
    if invocation.command == "freshness" or (results is None and not invocation.corrections and not journal):
        return Run(invocation, project, None, freshness)
    if results:
        _check_same_target(results, project, folder)
    in_order = _last_words([*journal, *(results.nodes if results else ()), *invocation.corrections])
    project, in_order = _with_sql(project, in_order, invocation, folder)
    if record is None and is_v2_version(invocation.dbt_version):
        invocation = replace(invocation, row_limit=invocation.row_limit or row_limit_in_sql(project, in_order))
    arguments = results.arguments if results else RunArguments()
    return Run(replace(invocation, corrections=()), project, in_order, freshness, arguments)


def _error_masker(folder: Path, project_dir: Path | None) -> ErrorMasker:
    if find_artifact(folder, SUPPLEMENT):  # Only the archive writes one.
        return AlreadyMasked()
    if project_dir and (project_dir / PROJECT_FILE).is_file():
        return ErrorMasker(lambda: code_and_file_names(project_dir, Options(settings=Settings())))
    return ErrorMasker(lambda: code_and_names(path) if (path := find_artifact(folder, MANIFEST)) else ())


def _last_words(results: Iterable[NodeResult]) -> tuple[NodeResult, ...]:
    """The last result of each node, in the order in which they ended."""
    return tuple(sorted({each.unique_id: each for each in results}.values(), key=lambda result: result.ended_at))


def _with_logged_checks(written: tuple[FreshnessResult, ...], logged: list[NodeResult]) -> tuple[FreshnessResult, ...]:
    """dbt's artifacts leave out a node whose query failed."""
    known = {each.unique_id for each in written}
    return written + tuple(
        FreshnessResult(each.unique_id, _FRESHNESS[each.status], each.ended_at, message=each.message)
        for each in logged
        if each.unique_id not in known and each.status in _FRESHNESS
    )


def outcome_of(results: Iterable[NodeResult]) -> Outcome:
    statuses = {(Kind.of(result.unique_id), result.status) for result in results}
    if (Kind.OPERATION, Status.ERROR) in statuses:  # a project's hook
        return Outcome.ERROR
    # A failure comes first, since --fail-fast interrupts the nodes that run beside it.
    if any(status in (Status.ERROR, Status.FAIL) for _, status in statuses):
        return Outcome.NODES_FAILED
    return Outcome.ABORTED if any(status is Status.INTERRUPTED for _, status in statuses) else Outcome.SUCCESS


def _with_recorded_secrets(project: Project, invocation: Invocation) -> Project:
    """The wrapper had the values, so it knows better than the names in the code, unless the manifest was replaced."""
    use = invocation.secret_use
    if not use.is_complete:
        return project
    same_run = project.invocation_id == invocation.invocation_id
    nodes = {}
    for unique_id, node in project.nodes.items():
        places = use.places.get(unique_id, SecretPlaces())
        nodes[unique_id] = with_places(node, places if same_run else places | places_of(node))
    return replace(project, nodes=nodes)


def _may_lack_manifest(invocation: Invocation) -> bool:
    # `source freshness` writes nothing in the first releases of dbt Core v2.
    cut_short = invocation.outcome in (Outcome.ERROR, Outcome.ABORTED)
    return cut_short or not invocation.write_json or invocation.command in ("freshness", "run-operation")


def _from_results(results: RunResults, project: Project) -> Invocation:
    arguments = results.arguments
    invocation_id = results.metadata.invocation_id
    # dbt Core v2 gives the invocation's start in the manifest alone. A later command may replace that, and the
    # run's id must not change with it, so the id rests on the results.
    return Invocation(
        run_id=run_id(results.started_at, invocation_id or ""),
        command=results.command,
        started_at=results.started_at,
        project_name=project.name,
        invocation_id=invocation_id,
        dbt_version=results.metadata.dbt_version,
        profile_name=arguments.profile,
        target_name=arguments.target,
        selection=arguments.selection,
        row_limit=arguments.row_limit,
        full_refresh=arguments.full_refresh,
        store_failures=arguments.store_failures,
        state_path=arguments.state if arguments.defer else None,
        ended_at=max([results.metadata.generated_at, *(result.ended_at for result in results.nodes[-1:])]),
        outcome=Outcome.ERROR if results.lost else outcome_of(results.nodes),
        error="dbt stopped on an error, and did not record what its nodes did." if results.lost else None,
    )


def _check_same_target(results: RunResults, project: Project, folder: Path) -> None:
    """`parse`, `ls` and `source freshness` replace the manifest and leave the results. That is fine, unless..."""
    if project.invocation_id == results.metadata.invocation_id:
        return
    for unique_id, built in results.relation_names.items():
        node = project.nodes.get(unique_id)
        if node and node.relation and node.relation.rendered not in ("", built):
            raise ArtifactError(
                f"{MANIFEST} in {folder} is from a different dbt command than {RUN_RESULTS}, and has {unique_id} at "
                f"{node.relation.rendered}, not {built}"
            )


def _with_sql(
    project: Project, results: Iterable[NodeResult], invocation: Invocation, folder: Path
) -> tuple[Project, tuple[NodeResult, ...]]:
    """The manifest, the results or only a compiled file may have a node's SQL. Afterwards both share one string."""
    nodes = dict(project.nodes)
    same_run = project.invocation_id == invocation.invocation_id
    shared = []
    for result in results:
        if node := nodes.get(result.unique_id):
            sql = (node.compiled_sql or result.sql) if same_run else (result.sql or node.compiled_sql)
            if sql is None and node.kind in (Kind.MODEL, Kind.SNAPSHOT, Kind.FUNCTION):
                sql = read_compiled(node, folder, invocation.started_at, invocation.ended_at)
            if sql is not node.compiled_sql:
                nodes[node.unique_id] = replace(node, compiled_sql=sql)
            result = replace(result, sql=sql)
        shared.append(result)
    return replace(project, nodes=nodes), tuple(shared)
