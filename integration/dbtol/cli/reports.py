"""What the `govern` commands share: their options, and printing a report."""

from pathlib import Path

import click

from dbtol.cli.output import print_json, print_rows, print_table, print_text
from dbtol.governance.formats.markdown import to_markdown
from dbtol.governance.formats.report import Report, shown
from dbtol.governance.gate.sarif import to_sarif

FINDINGS = 1
PATH = click.Path(path_type=Path)
rules_option = click.option(
    "--rules", type=PATH, help="The file of rules and settings.  [default: the project's governance.yml]"
)
full_refresh_option = click.option(
    "--full-refresh",
    metavar="SELECTOR",
    multiple=True,
    help="The models that the deploy will fully refresh, so that their old tables are not in the way.",
)


def show(report: Report, output_format: str) -> int:
    if output_format == "json":
        print_json(report.as_document())
    elif output_format == "sarif":
        print_json(to_sarif(report))
    elif output_format == "csv":
        print_rows(*report.as_one_table(), "csv")
    elif output_format == "markdown":
        click.echo(to_markdown(report).encode())
    else:
        _print_tables(report)
    return 0 if report.is_clean else FINDINGS


def _print_tables(report: Report) -> None:
    print_text(f"{report.title}: {report.stamp_line}")
    for section in report.sections:
        if section.rows:
            print_text(f"\n{section.title}")
            header = [name.replace("_", " ") for name in section.columns]
            print_table(header, [[shown(row, name) for name in section.columns] for row in section.rows])
    print_text(f"\n{report.summary}")
