"""One run of `dbt-ol measure`, from the command line to its results."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timezone

from attrs import frozen
from msgspec.structs import replace

from dbtol.dbt.command_line import OUR_FLAGS, CommandLine
from dbtol.dbt.queries import Answer, Connection, Query, QueryError
from dbtol.dbt.running import stopped_by_signals
from dbtol.errors import DbtOlError
from dbtol.measuring.plan import Planned, measurable, plan_scans
from dbtol.measuring.recording import record
from dbtol.measuring.result import MeasureResult
from dbtol.measuring.users_project import SELECTION_FLAGS, UsersProject
from dbtol.messages import log
from dbtol.model import Kind, Project
from dbtol.model.measurement import Measurement
from dbtol.model.tables_read import table_parents
from dbtol.wording import counted, listed

Progress = Callable[[int, int], None]
_DBT_FLAGS = ("--project-dir", "--profiles-dir", "--profile", "--target", "--target-path", "--vars", "--threads")
_FLAGS = (*SELECTION_FLAGS, *_DBT_FLAGS, "--state", "--openlineage-dbt-job-name", "--consume-structured-logs")
_SECONDS_BETWEEN_NOTES = 20


@frozen
class Build:
    """One that has just ended."""

    invocation_id: str | None
    built: Collection[str]


def checked_line(words: Collection[str]) -> CommandLine:
    """A mistyped --select must not measure the whole project."""
    line = CommandLine(list(words))
    if unknown := line.without(_FLAGS):
        hint = "Choose tables with --select." if line.positional[:1] == unknown[:1] else "See `dbt-ol measure --help`."
        raise DbtOlError(f"measure does not take {unknown[0].partition('=')[0]}", hint=hint)
    if empty := [flag for flag in _FLAGS if flag not in OUR_FLAGS and line.has(flag) and not any(line.values(flag))]:
        raise DbtOlError(f"{empty[0]} needs a value")
    return line


def planned_sql(connection: Connection) -> dict[str, str]:
    """By unique id, the query that would measure each table."""
    with _prepared(connection, None) as (_, _, planned):
        _report({unique_id: each.listed for unique_id, each in planned.items()})
        mask = connection.profile.secrets.sql
        return {unique_id: mask(each.scan.sql) for unique_id, each in planned.items() if each.scan}


def measure(connection: Connection, progress: Progress | None = None, build: Build | None = None) -> MeasureResult:
    """What the command line selects, or else what the `build` made and its sources."""
    started_at = datetime.now(timezone.utc)
    with stopped_by_signals(), _prepared(connection, build) as (users, project, planned):
        if not planned:
            return MeasureResult()
        found = {unique_id: each.listed for unique_id, each in planned.items() if each.scan is None}
        interrupted = False
        try:
            _scan(connection, planned, found, progress)
        except KeyboardInterrupt:  # What is measured is paid for, so it is kept.
            interrupted = True
            log.warning("stopped after %d of %s", len(found), counted(len(planned), "table"))
        _report(found)
        in_order = {each: found[each] for each in planned if each in found}
        return record(connection, users.manifest_path, project, in_order, started_at, interrupted=interrupted)


@contextmanager
def _prepared(
    connection: Connection, build: Build | None
) -> Iterator[tuple[UsersProject, Project, dict[str, Planned]]]:
    with connection.reusing_dbt(), connection.scratch_folder() as scratch:
        connection.read_secrets()
        users = UsersProject(connection, scratch)
        if build:
            project = users.of_invocation(build.invocation_id)
            chosen = _with_sources(project, build.built)
        else:
            project, chosen = users.selected()
        connection.read_secrets()  # dbt Core v2 has installed any missing packages by now.
        if relations := measurable(project, sorted(chosen)):
            log.info("measuring %s in %s", counted(len(relations), "table"), connection.profile.target_name)
        else:
            log.warning("there is no source, seed, snapshot or model to measure")
        yield users, project, plan_scans(connection, users, project, relations)


def _with_sources(project: Project, built: Collection[str]) -> list[str]:
    """The sources that they read, also through views, since a view has no rows of its own to measure."""
    found, waiting = set(built), [project.nodes[each] for each in built if each in project.nodes]
    passed = set(found)
    while waiting:
        for parent in table_parents(project, waiting.pop()):
            if parent.kind is Kind.SOURCE:
                found.add(parent.unique_id)
            elif parent.materialized == "view" and parent.unique_id not in passed:
                passed.add(parent.unique_id)
                waiting.append(parent)
    return list(found)


def _scan(
    connection: Connection, planned: Mapping[str, Planned], found: dict[str, Measurement], progress: Progress | None
) -> None:
    """Adds to `found` as answers come."""
    by_sql: dict[str, list[str]] = {}
    for unique_id, each in planned.items():
        if each.scan:
            by_sql.setdefault(each.scan.sql, []).append(unique_id)
    waiting = list(by_sql.values())
    show = progress or _in_notes()

    def answered(number: int, answer: Answer) -> None:
        for unique_id in waiting[number]:
            found[unique_id] = _measured(planned[unique_id], answer)
        show(len(found), len(planned))

    try:
        connection.run(list(map(Query, by_sql)), connection.options.settings.query_timeout, answered)
    except QueryError as error:
        for unique_id in planned.keys() - found.keys():
            found[unique_id] = replace(planned[unique_id].listed, error=error.message)


def _measured(planned: Planned, answer: Answer) -> Measurement:
    assert planned.scan is not None
    if answer.error:
        return replace(planned.listed, error=answer.error)
    try:
        (row,) = answer.rows
        return planned.scan.applied_to(planned.listed, row)
    except ValueError:
        return replace(planned.listed, error="the warehouse's answer is not one row of figures")


def _in_notes() -> Progress:
    """For a log, which has no use for a bar."""
    noted_at = time.monotonic()

    def note(done: int, total: int) -> None:
        nonlocal noted_at
        if time.monotonic() - noted_at > _SECONDS_BETWEEN_NOTES:
            noted_at = time.monotonic()
            log.info("measured %d of %s", done, counted(total, "table"))

    return note


def _report(found: Mapping[str, Measurement]) -> None:
    by_reason: dict[str, list[str]] = {}
    for unique_id, each in found.items():
        if each.error:
            log.warning("could not measure %s: %s", unique_id, each.error)
        elif each.not_read:
            by_reason.setdefault(each.not_read, []).append(unique_id)
    for reason, unique_ids in by_reason.items():
        log.info("columns only for %s: %s", listed(unique_ids, len(unique_ids)), reason)
