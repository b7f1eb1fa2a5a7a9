"""`catalog runs`."""

import click
from msgspec.structs import asdict, replace

from dbtol.catalog.environment_view import Catalog, EnvironmentView
from dbtol.catalog.projects.environments import Environment
from dbtol.catalog.queries.dag_runs import TaskTry
from dbtol.catalog.queries.runs import (
    RUN_FILTERS,
    ResultRow,
    RunDetail,
    RunFilter,
    check_job,
    describe_run,
    list_runs,
    run_sql,
)
from dbtol.catalog.store.documents import Counts
from dbtol.cli.catalog.common import in_environment, job_option, print_facts, print_records, print_section
from dbtol.cli.output import cell, format_option, print_json, print_rows, print_text
from dbtol.messages import one_line
from dbtol.wording import duration

_RUN = ["started_at", "invocation_id", "status", "job", "seconds"]
_KINDS = ["models", "tests", "sources"]
_LAST_COUNTS = ("interrupted", "unreached")
_RESULT = ["resource_type", "name", "status", "seconds", "message"]


@click.command()
@click.argument("run", required=False)
@job_option
@click.option("--status", type=click.Choice(RUN_FILTERS), help="Only runs with this status.")
@click.option("--limit", type=click.IntRange(1, 10**6), help="List at most this many runs.")
@click.option("--sql", is_flag=True, help="With RUN, also print the SQL that each node ran.")
@format_option()
@in_environment
def runs(
    catalog: Catalog,
    environment: Environment,
    run: str | None,
    job: str | None,
    status: RunFilter | None,
    limit: int | None,
    sql: bool,
    output_format: str,
) -> None:
    """List runs, newest first, or show one run.

    RUN is an invocation id, the first characters of one, or `latest`. It shows that run's results and critical path.
    """
    if run:
        _print_run(catalog.view_of(environment), run, sql, output_format)
        return
    if sql:
        raise click.UsageError("--sql needs a RUN, such as `latest`.")
    check_job(catalog.database, environment, job)
    found = list_runs(catalog.database, environment, job, limit=limit, status=status)
    if output_format == "csv":
        counts = [(kind, name) for kind in _KINDS for name in Counts.__struct_fields__]
        counts.sort(key=lambda column: column[1] in _LAST_COUNTS)
        rows = [asdict(each) | {f"{k}_{n}": getattr(getattr(each, k), n) for k, n in counts} for each in found]
        print_rows(rows, [*_RUN, *(f"{kind}_{name}" for kind, name in counts)], "csv")
    else:
        if output_format == "table":
            found = [replace(each, status=each.status_in_words) for each in found]
        print_records(found, _RUN + _KINDS, output_format, **dict.fromkeys(_KINDS, _counted))


def _counted(counts: Counts) -> str:
    return ", ".join(f"{count} {name}" for name, count in asdict(counts).items() if count and name != "total")


def _print_run(view: EnvironmentView, run: str, with_sql: bool, output_format: str) -> None:
    detail = describe_run(view, run)
    sql = _sql_by_result(view, detail) if with_sql else {}
    if output_format == "table":
        _print_table(detail)
        for result in detail.results:
            if text := sql.get(result):
                print_text(f"\n-- {result.unique_id}\n{text}")
        return
    rows = [asdict(each) | ({"sql": sql.get(each)} if with_sql else {}) for each in detail.results]
    if output_format == "json":
        print_json(asdict(detail) | {"results": rows})
    else:
        print_rows(rows, ["unique_id", *_RESULT, "start", "critical", *(["sql"] if with_sql else [])], "csv")


def _sql_by_result(view: EnvironmentView, detail: RunDetail) -> dict[ResultRow, str | None]:
    tries = {each.own_invocation for each in detail.results}
    sql = {each: run_sql(view, each or detail.run.invocation_id) for each in tries}
    return {each: sql[each.own_invocation].get(each.unique_id) for each in detail.results}


def _try_row(each: TaskTry) -> dict[str, object]:
    run = each.run
    ended = {"status": run.status_in_words, "time": duration(run.seconds), "error": one_line(run.error or "")}
    return {"task": run.job, "try": each.try_number, "invocation": run.invocation_id, **ended}


def _print_table(detail: RunDetail) -> None:
    run = detail.run
    facts = {"run": run.invocation_id, "status": run.status_in_words, "job": run.job, "started": cell(run.started_at)}
    counts = {kind: _counted(getattr(run, kind)) for kind in _KINDS}
    note = None if detail.in_full else "Its messages and SQL are no longer kept."
    rest = {"dbt": run.dbt_version, "commit": run.commit, "error": run.error, "note": note}
    outside = f", of which {duration(detail.outside_seconds)} outside nodes" if detail.outside_seconds else ""
    dag_run = {"invocations": str(run.invocations) if run.invocations > 1 else None, "part of": detail.part_of}
    print_facts({**facts, "time": duration(run.seconds) + outside, **dag_run, **counts, **rest})
    if detail.tries:
        print_text("\nTasks")
        print_rows(list(map(_try_row, detail.tries)), ["task", "try", "status", "time", "invocation", "error"], "table")
    critical = [each for each in detail.results if each.critical]
    print_section(f"Critical path: {duration(detail.critical_seconds)}", critical, ["resource_type", "name", "seconds"])
    print_section("Results", detail.results, _RESULT)
