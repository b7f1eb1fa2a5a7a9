"""`catalog cost`."""

from pathlib import Path
from typing import Any, Literal

import click

from dbtol.catalog.environment_view import Catalog, EnvironmentView
from dbtol.catalog.projects.environments import Environment
from dbtol.catalog.queries import cost as queries
from dbtol.catalog.queries.performance import DEFAULT_DAYS, MAX_DAYS
from dbtol.cli.catalog.common import days_option, dbt_flags, dbt_options, in_environment, job_option, print_records
from dbtol.cli.output import format_option, print_json, print_rows, print_text
from dbtol.messages import log
from dbtol.warehouses import UNITS
from dbtol.wording import amount, duration

_KEYS = {"model": ["name"], "job": ["job"], "day": ["day"], "day_and_job": ["day", "job"]}
_AMOUNTS = ["usage", "cost", "saved_usage", "savings"]


@click.command()
@click.argument("model", required=False)
@click.option(
    "--by",
    type=click.Choice([*_KEYS, "reader"]),
    help="How to group the rows. By default by model, or by day if MODEL is given.",
)
@days_option(DEFAULT_DAYS, MAX_DAYS)
@job_option
@click.option(
    "--unit", type=click.Choice(list(UNITS)), help="The billing unit to show, if the warehouse has more than one."
)
@click.option("--refresh", is_flag=True, help="First read the usage from the warehouse, through dbt.")
@click.option(
    "--from-csv",
    type=click.Path(path_type=Path),
    help="First import usage from this file, which holds the results of --print-sql.",
)
@click.option("--print-sql", is_flag=True, help="Print the queries that --refresh would run.")
@dbt_options("Passed to dbt when --refresh runs it.")
@format_option()
@in_environment
def cost(catalog: Catalog, environment: Environment, model: str | None, output_format: str, **options: Any) -> None:
    """Estimate cost, warehouse usage and query time.

    With MODEL, it shows that model by day. `--by reader` shows who queries each table.
    """
    if options["by"] == "reader" and options["job"]:
        raise click.UsageError("--job does not go with --by reader, since a reader's queries belong to no job.")
    view = catalog.view_of(environment)
    by: queries.Grouping | Literal["reader"] = options["by"] or ("day" if model else "model")
    days, unit = options["days"], options["unit"]
    if options["print_sql"]:
        from dbtol.catalog.cost.usage_views import usage_queries

        for name, sql in usage_queries(view, days, unit).items():
            print_text(f"-- {f'Usage in {name}' if name else 'Readers'}\n{sql.strip()};\n")
        return
    if options["refresh"] or options["from_csv"]:
        _take_usage(view, options)
    if by == "reader":
        found = queries.readers(view, days, model)
        if not found:
            log.info("no reader is known for these days. --from-csv or, with usage views, --refresh adds them.")
        print_records(found, ["name", "reader", "queries", "query_seconds", "last_day"], output_format)
    else:
        _print_cost(queries.cost(view, by, days, options["job"], model, unit), by, output_format)


def _take_usage(view: EnvironmentView, options: dict[str, Any]) -> None:
    from dbtol.catalog.cost import usage_import, usage_rows, usage_views

    def tell(stored: usage_import.UsageImport) -> None:
        such_as = f", such as one of {stored.first_left_out}" if stored.first_left_out else ""
        left_out = f"left out: {stored.left_out} of other projects or targets{such_as}"
        log.info("queries imported: %d of dbt and %d of readers; %s", stored.of_dbt, stored.of_readers, left_out)

    if options["from_csv"]:
        tell(usage_import.store_usage(view, usage_rows.read_csv(options["from_csv"]), options["unit"]))
    if options["refresh"]:
        flags = dbt_flags(options)
        log.info("reading the usage views through dbt")
        tell(usage_views.refresh(view, options["days"], options["unit"], flags))


def _print_cost(found: queries.Cost, by: str, output_format: str) -> None:
    for note in found.notes:
        log.info("%s", note)
    columns = [*_KEYS[by], "builds", "reuses", "query_seconds"]
    if output_format == "json":
        print_json(found)
    elif output_format == "csv":
        columns = ["unique_id", *columns, *_AMOUNTS] if by == "model" else columns + _AMOUNTS
        units = {"unit": found.unit, "currency": None if found.price is None else found.currency}
        rows = [{key: getattr(row, key) for key in columns} | units for row in found.rows]
        print_rows(rows, [*columns, *units], "csv")
    else:
        total = found.total

        def in_units(usage: float) -> str:
            return f"{amount(usage)} {found.unit_label}"

        def money(value: float) -> str:
            return f"{amount(value)} {found.currency}"

        formats = {"usage": in_units, "saved_usage": in_units, "cost": money, "savings": money}
        known = {key: value for key in _AMOUNTS if (value := getattr(total, key)) is not None}
        print_records(found.rows, [*columns, *known], "table", **formats)
        parts = [f"{key.replace('_', ' ')} {formats[key](value)}" for key, value in known.items()]
        print_text(f"\nSince {found.since}: " + ", ".join([f"query time {duration(total.query_seconds)}", *parts]))
