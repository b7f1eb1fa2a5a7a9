"""What the catalog's subcommands share."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any

import click
from msgspec import Struct
from msgspec.structs import asdict

from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.projects.default_project import chosen_project
from dbtol.catalog.projects.environments import (
    STALE_DAYS,
    Environment,
    find_environment,
)
from dbtol.catalog.sync.run_folders import bring_up_to_date
from dbtol.cli.output import cell, print_json, print_rows, print_table, print_text, progress
from dbtol.messages import log
from dbtol.settings import Settings
from dbtol.wording import duration, listed, percent

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

project_option = click.option("--project", help="The project to use, if the catalog has several.")
environment_option = click.option(
    "--environment", help="The environment (dbt target) to use. By default production, or the only one there is."
)


def current_settings() -> Settings:
    settings: Settings = click.get_current_context().obj
    return settings


def opened(*, retry: bool = False) -> Catalog:
    """With what is new in the archive."""
    catalog = Catalog(current_settings())
    click.get_current_context().call_on_close(catalog.database.close)
    with progress("Importing runs") as show:
        bring_up_to_date(catalog.database, show, retry=retry)
    return catalog


def in_environment(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --project and --environment, and passes the catalog and the environment that they name."""

    @project_option
    @environment_option
    @wraps(function)
    def chosen(project: str | None, environment: str | None, **options: object) -> object:
        catalog = opened()
        whole = chosen_project(catalog.database, project)
        found: Environment = find_environment(whole, environment)
        if environment is None and (others := [each.name for each in whole.siblings(found)]):
            log.warning(
                "this is %s only. --environment shows its target's other tables: %s",
                found.name,
                listed(others, len(others)),
            )
        if found.type == "ci":
            change = f"dbt-ol catalog environment set {shlex.quote(found.name)} --type staging"
            log.warning("%s is a CI environment, whose runs are not imported. `%s` changes that.", found.name, change)
        elif not found.last_run_at:
            log.warning("%s has no runs yet", found.name)
        elif found.stale:
            log.warning("%s is stale: it has had no run in %d days", found.name, STALE_DAYS)
        return function(catalog, found, **options)

    return chosen


def days_option(default: int, most: int) -> Decorator:
    return click.option(
        "--days", type=click.IntRange(1, most), default=default, show_default=True, help="How many days to cover."
    )


job_option = click.option("--job", help="Only this job's runs. `catalog runs` shows the names of jobs.")


_DBT_FLAGS = {
    name: f"--{name.replace('_', '-')}" for name in ("project_dir", "profiles_dir", "profile", "target", "vars")
}


def dbt_options(help_text: str) -> Decorator:
    def with_options(function: Callable[..., Any]) -> Callable[..., Any]:
        for flag in reversed(_DBT_FLAGS.values()):
            function = click.option(flag, help=help_text)(function)
        return function

    return with_options


def dbt_flags(options: Mapping[str, Any]) -> dict[str, str]:
    """Those of `dbt_options` that were given."""
    return {flag: options[name] for name, flag in _DBT_FLAGS.items() if options[name]}


def print_records(records: Sequence[Struct], columns: Sequence[str], output_format: str, **formats: Any) -> None:
    """`formats` word a column's values for the table. JSON and CSV have the values themselves."""
    if output_format == "json":
        print_json(records)
    elif output_format == "csv":
        print_rows(list(map(asdict, records)), columns, output_format)
    else:
        worded = [(key, formats.get(key) or _default_format(key)) for key in columns]
        rows = [[None if (v := getattr(each, key)) is None else word(v) for key, word in worded] for each in records]
        print_table([_TITLES.get(key) or key.removesuffix("_seconds").replace("_", " ") for key in columns], rows)


def print_section(title: str, records: Sequence[Struct], columns: Sequence[str], **formats: Any) -> None:
    if records:
        print_text(f"\n{title}")
        print_records(records, columns, "table", **formats)


def print_facts(facts: dict[str, object]) -> None:
    """Those that have a value, a line each."""
    width = max(map(len, facts)) + 2
    for title, value in facts.items():
        parts = value if isinstance(value, list | tuple) else [value]
        lines = "\n".join(str(each) for each in parts if each is not None)
        if lines.strip():
            print_text(f"{title:<{width}}" + f"\n{'':<{width}}".join(lines.strip().splitlines()))


_TITLES = {"resource_type": "type", "seconds": "time", "query_seconds": "query time", "data_type": "type"}


def _default_format(key: str) -> Callable[[Any], object]:
    if key.endswith("seconds"):
        return duration
    return percent if key.endswith("rate") else cell
