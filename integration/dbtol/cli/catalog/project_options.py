"""The flags that describe a project, and the secrets and choices that are asked for instead."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click
from msgspec.structs import replace

from dbtol.catalog.projects.manage import environments_in_cloud, preselected
from dbtol.catalog.projects.settings import LocationAccess, ProjectSettings, SettingsChanges, environment_ids
from dbtol.cli.catalog.common import current_settings
from dbtol.cli.location_options import OPTIONS, location_options, with_secrets_read
from dbtol.cli.output import print_table
from dbtol.locations import CloudEnvironment, kind_of
from dbtol.messages import log

_SETTINGS = [
    click.option(
        "--environment",
        help="Put all of its runs in this environment. By default, each run goes to that of its dbt target.",
    ),
    click.option(
        "--warehouse",
        metavar="NAMESPACE",
        help="The warehouse that it is on, such as postgres://db:5432, for linking it to other projects. '' clears it.",
    ),
    click.option("--every", metavar="TIME", help="How often `catalog serve` syncs it: 15m, 2h, 1d or off."),
    click.option("--forward/--no-forward", default=None, help="Send each newly synced run as OpenLineage events."),
    click.option("--fields/--no-fields", default=None, help="Turn tags and meta into custom fields."),
    click.option("--field-keys", metavar="KEYS", help="The meta keys to import, separated by commas. '' for all."),
]


def project_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_SETTINGS):
        command = option(command)
    return location_options(command)


def changes_from(flags: dict[str, Any], held: ProjectSettings | None) -> SettingsChanges:
    """Variables count only beside --from, so that changing a schedule never swaps in another account's token."""
    given = {option.name: value for _, option in OPTIONS if (value := flags.pop(option.name)) is not None}
    if flags["place"] is not None:
        kind = kind_of(flags["place"])
        given = kind.from_variables(current_settings()) | given
        stored = held.secrets if held and held.kind == kind.name else ()
        has = {*stored, *(name for name, value in given.items() if value)}
        secrets = [each for each in kind.options if each.secret]
        # Keys that are not required come as a pair, or not at all.
        needed = [each for each in secrets if each.required or any(other.name in has for other in secrets)]
        given |= {each.name: "-" for each in needed if each.name not in has and sys.stdin.isatty()}
    keys = flags.pop("field_keys", None)
    return SettingsChanges(
        options=with_secrets_read(given), field_keys=None if keys is None else tuple(keys.split(",")), **flags
    )


def with_environments(changes: SettingsChanges, access: LocationAccess) -> SettingsChanges:
    """Asks which of dbt Cloud's environments to read. With nobody to ask, takes production if that is plain."""
    offered = environments_in_cloud(access)
    chosen = ",".join(str(each.id) for each in preselected(offered))
    if offered and sys.stdin.isatty():
        print_environments(offered, {"environment_ids": chosen})
        chosen = click.prompt("Environment ids, separated by commas", chosen, err=True)
    elif chosen:
        log.info("reading %s. --environment-ids chooses others.", ", ".join(each.name for each in preselected(offered)))
    return replace(changes, options={**changes.options, "environment_ids": chosen})


def print_environments(offered: Sequence[CloudEnvironment], options: Mapping[str, str]) -> None:
    chosen = environment_ids(options) or {str(each.id) for each in preselected(offered)}
    rows = [(e.project_id, e.project_name, e.id, e.name, e.type, "yes" * (str(e.id) in chosen)) for e in offered]
    print_table(["project id", "project", "environment id", "environment", "type", "selected"], rows)
