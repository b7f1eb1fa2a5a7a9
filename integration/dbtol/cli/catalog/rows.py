"""`catalog rows`."""

from typing import Any

import click

from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.projects.connection import connection_to
from dbtol.catalog.projects.environments import Environment
from dbtol.cli.catalog.common import dbt_flags, dbt_options, in_environment
from dbtol.cli.output import format_option, print_csv, print_json, print_table
from dbtol.errors import DbtOlError
from dbtol.measuring.failing_rows import failing_rows
from dbtol.messages import log
from dbtol.model import Kind
from dbtol.wording import words

_MOST_ROWS = 1000


@click.command()
@click.argument("test")
@click.option(
    "--limit", type=click.IntRange(1, _MOST_ROWS), default=10, show_default=True, help="How many rows to fetch."
)
@click.option("--show-pii", is_flag=True, help="Also show the columns that may hold personal data.")
@dbt_options("Passed to dbt, which runs the query.")
@format_option()
@in_environment
def rows(catalog: Catalog, environment: Environment, test: str, output_format: str, **options: Any) -> None:
    """Fetch a few of the rows that a test finds, from the warehouse.

    Run it in the dbt project. It queries through your own dbt and profile, and stores nothing.
    """
    view = catalog.view_of(environment)
    node = view.find(test)
    if node.kind is not Kind.TEST:
        raise DbtOlError(
            f"{node.label} is a {words(node.kind)}, not a data test", hint="`catalog show` lists its tests."
        )
    connection = connection_to(view, dbt_flags(options))
    found = failing_rows(connection, node.unique_id, node.name, options["limit"], show_pii=options["show_pii"])
    if output_format == "json":
        print_json([dict(zip(found.columns, row, strict=True)) for row in found.rows])
    elif output_format == "csv":
        print_csv(found.columns, found.rows)
    elif found.rows:
        print_table(found.columns, [["null" if cell is None else cell for cell in row] for row in found.rows])
    if not found.rows:
        log.info("the test finds no rows now")
    elif found.hidden:
        log.info("masked, since it may be personal data: %s. --show-pii shows it.", ", ".join(found.hidden))
