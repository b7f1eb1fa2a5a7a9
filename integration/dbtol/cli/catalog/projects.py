"""`catalog project`."""

import sys
from typing import Any

import click
from msgspec.structs import asdict

from dbtol.catalog.fields import field_options
from dbtol.catalog.projects import manage
from dbtol.catalog.projects.settings import (
    ProjectSettings,
    SettingsChanges,
    access_to,
    environment_ids,
    find_settings,
    list_settings,
    lookup_settings,
    schedule_text,
)
from dbtol.catalog.store.database import Database
from dbtol.catalog.sync import webhooks
from dbtol.catalog.sync.project_sync import sync_project
from dbtol.catalog.sync.status import sync_status
from dbtol.cli.catalog.common import current_settings, opened
from dbtol.cli.catalog.project_options import (
    changes_from,
    print_environments,
    project_options,
    with_environments,
)
from dbtol.cli.location_options import location_options, read_secret
from dbtol.cli.output import format_option, print_rows, print_text, progress
from dbtol.errors import DbtOlError
from dbtol.locations.kinds import kind_of
from dbtol.messages import log
from dbtol.settings import Settings
from dbtol.wording import duration

_COLUMNS = ("name", "place", "warehouse", "every", "status", "synced_at")


@click.group()
def project() -> None:
    """Import runs from a folder, S3, OneLake or dbt Cloud."""


@project.command()
@click.argument("name")
@project_options
@click.option("--no-sync", is_flag=True, help="Do not import its runs yet.")
def add(name: str, no_sync: bool, **flags: Any) -> int:
    """Test a location, add it as a project, and import its runs. Exits 1 if a run folder is broken.

    Without --from, the project gets its runs from dbt-ol's local archive.
    """
    database = opened().database
    held = lookup_settings(database, name)
    if held is None and not flags["place"] and flags["fields"] is None and not flags["warehouse"]:
        raise click.MissingParameter(param_hint="'--from'", param_type="option")
    warnings = manage.save_project(database, name, _changes(database, held, flags), may_move=False)
    if no_sync:
        _warn(warnings)
        print_text(f"added {name}")
        return 0
    return _sync(database, find_settings(database, name), warnings)


@project.command("set")
@click.argument("name")
@project_options
@click.option("--no-location", is_flag=True, default=None, help="Remove its location and secrets, and keep its runs.")
def change(name: str, **flags: Any) -> None:
    """Change a project's settings.

    Settings that you leave out stay as they are. If you change the address, enter its secrets again.
    """
    database = opened().database
    held = find_settings(database, name)
    if all(value is None for value in flags.values()):
        raise click.UsageError("name a setting to change, such as --every 15m")
    _warn(manage.save_project(database, name, _changes(database, held, flags)))
    print_text(f"saved {name}")


def _changes(database: Database, held: ProjectSettings | None, flags: dict[str, Any]) -> SettingsChanges:
    changes = changes_from(flags, held)
    if changes.place and kind_of(changes.place).environments and "environment_ids" not in changes.options:
        access = access_to(current_settings(), database, held, changes)
        if access and not environment_ids(access.options):
            changes = with_environments(changes, access)
    return changes


@project.command("list")
@format_option()
def list_projects(output_format: str) -> None:
    """List the projects, each with its latest sync."""
    database = opened().database
    rows = [_row(database, each) for each in list_settings(database)]
    for row in rows:
        if output_format != "json":
            row["message"] = "; ".join([row["message"], *row["warnings"]])
        if output_format == "table":
            row["duration"] = row["seconds"] and duration(row["seconds"])
            row["place"] = row["place"] or "the local archive"
    print_rows(rows, [*_COLUMNS, "duration" if output_format == "table" else "seconds", "message"], output_format)


def _row(database: Database, found: ProjectSettings) -> dict[str, Any]:
    status, fields = sync_status(database, found.id), field_options(database, found.id)
    word = status.word if found.place or status.started_at else None
    return asdict(found) | {
        "every": found.every_seconds and schedule_text(found.every_seconds),
        "fields": fields.enabled,
        "field_keys": fields.keys,
        "webhook": webhooks.webhook_path(found) if found.place else None,
        "status": "deleting" if found.deleting else word,
        "synced_at": status.started_at,
        "seconds": status.seconds,
        "message": "delete it again to finish" if found.deleting else status.message,
        "warnings": status.warnings,
    }


@project.command()
@click.argument("name", required=False)
@location_options
def test(name: str | None, **flags: Any) -> None:
    """Try a project's credentials, or those given with --from, and store nothing. Exits 2 if they fail.

    For dbt Cloud it lists the projects and environments to choose from.
    """
    database = Database(current_settings()) if name else None
    if database:
        click.get_current_context().call_on_close(database.close)
    held = None
    if database and name:
        held = lookup_settings(database, name) if flags["place"] else find_settings(database, name)
    if (access := access_to(current_settings(), database, held, changes_from(flags, held))) is None:
        raise DbtOlError("there is no location to test", hint="Name a project that has one, or give --from.")
    warnings = manage.check_connection(access)
    if kind_of(access.address).environments:
        print_environments(manage.environments_in_cloud(access), access.options)
    _warn(warnings)
    print_text(f"{access.open().address}: the connection works")


@project.command()
@click.argument("name")
def sync(name: str) -> int:
    """Import new runs from a project's location.

    Exits 1 if a run folder is broken, and 2 if the sync fails or another is running.
    """
    database = opened(retry=True).database
    return _sync(database, find_settings(database, name), [])


def _sync(database: Database, found: ProjectSettings, warnings: list[str]) -> int:
    with progress(f"Importing the runs of {found.name}") as show:
        result = sync_project(database, found, show)
    assert result
    _warn([*warnings, *result.status.warnings])
    if result.status.state == "failed":
        raise DbtOlError(result.status.message)
    environments = ", ".join(sorted({each.environment for each in result.folders if each.environment}))
    print_text(f"{found.name}{f' ({environments})' if environments else ''}: {result.status.message}")
    return int(any(each.problem for each in result.folders))


def _warn(warnings: list[str]) -> None:
    for warning in dict.fromkeys(warnings):
        log.warning("%s", warning)


@project.command()
@click.argument("name")
@click.option("--remove", is_flag=True, help="Remove the secret, so that the webhook refuses every call.")
def secret(name: str, remove: bool) -> None:
    """Create a secret for a project's webhook. It is shown once, and the previous one stops working.

    For dbt Cloud, it stores the secret that Cloud made instead. It reads that from OPENLINEAGE_DBT_WEBHOOK_SECRET, a
    prompt or stdin.
    """
    database = opened().database
    found = find_settings(database, name)
    url = f"{webhooks.webhook_path(found)} on the catalog's server"
    if remove:
        webhooks.remove_secret(database, found)
        log.info("%s now refuses every call", url)
    elif webhooks.is_signed(found):
        webhooks.store_cloud_secret(database, found, database.settings.webhook_secret or read_secret("webhook secret"))
        log.info("stored it. dbt Cloud should call %s when a run is completed.", url)
    else:
        print_text(webhooks.generate_secret(database, found))
        log.info(
            "the secret is shown only now. Where dbt-ol uploads runs, set %s to it, and %s to the URL of %s.",
            Settings.webhook_secret.name,
            Settings.webhook_url.name,
            url,
        )


@project.command()
@click.argument("name")
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
def delete(name: str, yes: bool) -> None:
    """Remove a project with its resources, runs, tests and lineage. Its location is left as it is."""
    database = opened().database
    find_settings(database, name)
    if not yes and sys.stdin.isatty():
        click.confirm(f"Delete {name}, with its resources, runs, tests and lineage?", abort=True, err=True)
    manage.delete_project(database, name)
    print_text(f"deleted {name}")
