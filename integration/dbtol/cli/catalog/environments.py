"""`catalog environment` and `catalog prune`."""

import click

from dbtol.catalog.projects import environments, retention
from dbtol.catalog.projects.default_project import chosen_project
from dbtol.catalog.projects.environments import ENVIRONMENT_TYPES, STALE_DAYS, EnvironmentType
from dbtol.catalog.projects.manage import merge_environment, set_environment_type
from dbtol.cli.catalog.common import opened, print_records, project_option
from dbtol.cli.output import format_option, print_text
from dbtol.messages import log


@click.group()
def environment() -> None:
    """List environments, set their types, and merge them."""


@environment.command("list")
@project_option
@format_option()
def list_environments(project: str | None, output_format: str) -> None:
    """List the environments of every project."""
    database = opened().database
    chosen = [environments.find_project(database, project)] if project else environments.list_projects(database)
    found = [each for one in chosen for each in one.environments]
    columns = ["project", "name", "type", "adapter", "last_run_at", "stale"]
    print_records(found, columns, output_format, stale=lambda stale: "stale" if stale else "")


@environment.command("set")
@click.argument("name")
@click.option(
    "--type", "kind", type=click.Choice(ENVIRONMENT_TYPES, case_sensitive=False), required=True, help="Its new type."
)
@project_option
def set_type(name: str, kind: EnvironmentType, project: str | None) -> None:
    """Set an environment's type.

    By default the type is guessed from the name. The runs of a `ci` environment are not imported.
    """
    database = opened().database
    found = environments.find_environment(chosen_project(database, project), name)
    for warning in set_environment_type(database, found, kind):
        log.warning("%s", warning)
    print_text(f"{found.project} ({found.name}) is now {kind}")


@environment.command()
@click.argument("name")
@project_option
def merge(name: str, project: str | None) -> None:
    """Put an environment such as prod/new_schema back into prod, because its tables only moved."""
    database = opened().database
    found = environments.find_environment(chosen_project(database, project), name)
    merge_environment(database, found)
    print_text(f"{found.project} ({found.name}) is now part of {found.parent}")


@click.command()
@click.option("--dry-run", is_flag=True, help="List the stale environments, and remove nothing.")
def prune(dry_run: bool) -> None:
    """Remove stale environments and expired history.

    An environment is stale after 90 days without a run. OPENLINEAGE_DBT_CATALOG_HISTORY_DAYS says how long history is
    kept.
    """
    database = opened().database
    stale = retention.stale_environments(database) if dry_run else retention.prune(database)
    for each in stale:
        print_text(f"{'would remove' if dry_run else 'removed'} {each.project} ({each.name})")
    if not stale:
        print_text(f"no environment has gone {STALE_DAYS} days without a run")
