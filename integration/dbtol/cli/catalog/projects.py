"""`catalog project`, `environment` and `prune`."""

from collections import Counter

import click

from dbtol.catalog import projects, retention
from dbtol.catalog.projects import ENVIRONMENT_TYPES, STALE_DAYS, CatalogProject, EnvironmentType
from dbtol.catalog.sync import sync_project
from dbtol.catalog.view import Catalog
from dbtol.cli.catalog.common import opened, print_records, project_option, warn_of_broken
from dbtol.cli.output import format_option, print_text, progress
from dbtol.messages import log
from dbtol.runfolders.places import open_place

_OUTCOMES = {
    "new": "new",
    "known": "known already",
    "described": "that built nothing",
    "ci": "of CI, left out",
    "broken": "broken",
}


@click.group()
def project() -> None:
    """Read run folders other than the archive's."""


@project.command()
@click.argument("name")
@click.option(
    "--from", "address", metavar="FOLDER", required=True, help="A run folder like target/, or a folder of them."
)
@click.option("--environment", help="Where its runs go. By default, the environment of each run's target.")
def add(name: str, address: str, environment: str | None) -> int:
    """Add a project, and take in its runs. Exits 1 if a run folder is broken."""
    place = open_place(address)
    if not place.folders():
        log.warning("%s holds no run folder yet: it has no manifest.json, and no folder with one", place.address)
    catalog = opened()
    return _sync(catalog, projects.add_project(catalog.database, name, place.address, environment))


@project.command()
@click.argument("name")
def sync(name: str) -> int:
    """Take in what is new in a project's folder. Exits 1 if a run folder is broken."""
    catalog = opened(retry=True)
    return _sync(catalog, projects.find_project(catalog.database, name))


def _sync(catalog: Catalog, found: CatalogProject) -> int:
    with progress(f"Taking in the runs of {found.name}") as show:
        synced = sync_project(catalog.database, found, show)
    warn_of_broken(synced)
    counts = Counter(each.outcome for each in synced)
    told = ", ".join(f"{counts[key]} {words}" for key, words in _OUTCOMES.items() if counts[key])
    places = ", ".join(sorted({each.environment for each in synced if each.environment}))
    folders = f"read {len(synced)} run folder{'' if len(synced) == 1 else 's'}: {told}" if synced else "nothing new"
    print_text(f"{found.name}{f' ({places})' if places else ''}: {folders}")
    return int("broken" in counts)


@click.group()
def environment() -> None:
    """List environments, and set their types."""


@environment.command("list")
@project_option
@format_option()
def list_environments(project: str | None, output_format: str) -> None:
    """List the environments of every project."""
    database = opened().database
    chosen = [projects.find_project(database, project)] if project else projects.list_projects(database)
    found = [each for one in chosen for each in one.environments]
    columns = ["project", "name", "type", "adapter", "last_run_at", "stale"]
    print_records(found, columns, output_format, stale=lambda stale: "stale" if stale else "")


@environment.command("set")
@click.argument("name")
@click.option("--type", "kind", type=click.Choice(ENVIRONMENT_TYPES, case_sensitive=False), required=True)
@project_option
def set_type(name: str, kind: EnvironmentType, project: str | None) -> None:
    """Set an environment's type, which is otherwise taken from its name. The runs of CI are left out."""
    database = opened().database
    found = projects.find_environment(projects.find_project(database, project), name)
    projects.set_environment_type(database, found, kind)
    print_text(f"{found.project} ({found.name}) is now {kind}")


@click.command()
@click.option("--dry-run", is_flag=True, help="Name them, and remove nothing.")
def prune(dry_run: bool) -> None:
    """Remove stale environments, and history past its time."""
    database = opened().database
    stale = retention.stale_environments(database) if dry_run else retention.prune(database)
    for each in stale:
        print_text(f"{'would remove' if dry_run else 'removed'} {each.project} ({each.name})")
    if not stale:
        print_text(f"no environment has gone {STALE_DAYS} days without a run")
