"""`dbt-ol govern review`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dbtol.cli.output import format_option, print_table, print_text
from dbtol.cli.reports import FINDINGS, PATH, full_refresh_option, rules_option, show
from dbtol.governance.formats.markdown import review_to_markdown
from dbtol.messages import log
from dbtol.settings import Settings

if TYPE_CHECKING:
    from dbtol.governance.review.samples import Sample


@click.command()
@click.option("--state", required=True, help="Production's manifest, its folder, or catalog:ENVIRONMENT.")
@click.option("--target", "-t", help="The target to build in, as in dbt. It needs a schema of its own.")
@click.option("--base", metavar="REF", help="The git commit to judge the change against.  [default: production]")
@click.option("--sample", type=click.IntRange(0), default=0, help="Show this many differing rows, on a terminal only.")
@click.option("--comment", is_flag=True, help="Also put the report on the pull request, from GitHub's or GitLab's CI.")
@full_refresh_option
@rules_option
@click.option("--project-dir", type=PATH, help="The folder that holds dbt_project.yml, as in dbt.")
@click.option("--profiles-dir", type=PATH, help="As in dbt.")
@click.option("--profile", help="As in dbt.")
@click.option("--vars", help="As in dbt.")
@click.option("--threads", type=click.IntRange(1), help="As in dbt.")
@format_option("markdown")
@click.pass_obj
def review(
    settings: Settings,
    /,
    state: str,
    base: str | None,
    sample: int,
    comment: bool,
    full_refresh: tuple[str, ...],
    rules: Path | None,
    output_format: str,
    **flags: Any,
) -> int:
    """Build a change beside production, and say what it does to the data.

    It runs the gate and the diff, builds only what may differ, and compares those tables with production's. Exits 1
    if a build, a test, the gate or the diff fails. Changed data is not a failure.
    """
    from dbtol.api.diff import old_release
    from dbtol.governance.review import run
    from dbtol.governance.review.comment import post_comment

    if sample and not (output_format == "table" and sys.stdout.isatty()):
        log.warning("--sample shows rows only on a terminal, with --format table")
        sample = 0
    connection, samples = run.connect(settings, flags), list["Sample"]()
    request = run.Request(old_release(state, None), base, rules, " ".join(full_refresh), sample)
    report = run.review(connection, request, samples.append)
    if output_format == "markdown":
        click.echo(review_to_markdown(report).encode())
    else:
        show(report, output_format)
    for each in samples:
        print_text(f"\nRows that differ in {each.unique_id}")
        print_table(each.columns, each.rows)
    if comment:
        about = f"{connection.project.name} {connection.profile.target_name}"
        post_comment(review_to_markdown(report), about, settings.env)
    return 0 if report.is_clean else FINDINGS
