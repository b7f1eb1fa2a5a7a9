"""`catalog performance`."""

import click
from msgspec.structs import asdict

from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.projects.environments import Environment
from dbtol.catalog.queries import performance as queries
from dbtol.catalog.queries.runs import describe_run, list_runs
from dbtol.cli.catalog.common import days_option, in_environment, job_option, print_facts, print_records, print_section
from dbtol.cli.output import format_option, print_json, print_rows, print_text
from dbtol.model import Kind
from dbtol.wording import duration, percent

_RANKINGS = {
    "most_executed": ("Most executed", "name builds reuses total_seconds"),
    "longest": ("Longest on average", "name average_seconds builds"),
    "most_failing": ("Most failed builds", "name failures builds"),
    "most_failing_tests": ("Most failed tests", "name test_failures tests"),
    "slower": ("Markedly slower", "name last_seconds earlier_seconds ratio"),
}
_DAY = ["day", "builds", "reuses", "failures", "average_seconds", "test_pass_rate", "runs"]
_RUNS_A_DAY = 5


@click.command()
@click.argument("model", required=False)
@days_option(queries.DEFAULT_DAYS, queries.MAX_DAYS)
@job_option
@click.option(
    "--limit", type=click.IntRange(1), default=10, show_default=True, help="How many models each ranking lists."
)
@format_option()
@in_environment
def performance(
    catalog: Catalog,
    environment: Environment,
    model: str | None,
    days: int,
    job: str | None,
    limit: int,
    output_format: str,
) -> None:
    """Rank models by builds, time and failures.

    With MODEL, it shows that model by day.
    """
    view = catalog.view_of(environment)
    if model:
        _print_model(queries.model_performance(view, model, days, job), output_format)
        return
    found = queries.performance(view, days, job, limit)
    if output_format == "json":
        print_json(found)
    elif output_format == "csv":
        rows = [{"ranking": key} | asdict(each) for key in _RANKINGS for each in getattr(found, key)]
        columns = dict.fromkeys(
            ("ranking", *queries.RankedModel.__struct_fields__, *queries.SlowerModel.__struct_fields__)
        )
        print_rows(rows, list(columns), "csv")
    else:
        builds = sum(day.builds for day in found.days)
        print_text(f"{builds} builds in {environment.project} ({environment.name}) since {found.since}")
        for key, (title, names) in _RANKINGS.items():
            print_section(title, getattr(found, key), names.split(), ratio="{:.1f}x".format)
        runs = (each for each in list_runs(view.database, environment, job, limit=20) if each.models.total)
        if run := next((each for each in runs if not each.row_limit or each.job == job), None):
            detail = describe_run(view, run.invocation_id, critical_only=True)
            title = f"Critical path of the latest build: {duration(detail.critical_seconds)} of {duration(run.seconds)}"
            print_section(title, detail.results, ["resource_type", "name", "seconds"])


def _print_model(found: queries.ModelPerformance, output_format: str) -> None:
    if output_format == "json":
        print_json(found)
    elif output_format == "csv":
        print_records(found.days, _DAY, "csv")
    else:
        facts = {
            Kind.of(found.unique_id).value: found.unique_id,
            "since": found.since,
            "build time": None if found.average_seconds is None else f"{duration(found.average_seconds)} on average",
            "trend": None if found.trend is None else f"{found.trend - 1:+.0%}, later builds against earlier",
            "tests passed": None if found.test_pass_rate is None else percent(found.test_pass_rate),
        }
        print_facts(dict(facts))
        print_section("By day", found.days, _DAY, runs=_short_ids)


def _short_ids(runs: list[str]) -> str:
    more = f" and {len(runs) - _RUNS_A_DAY} earlier" if len(runs) > _RUNS_A_DAY else ""
    return " ".join(each[:13] for each in runs[-_RUNS_A_DAY:]) + more
