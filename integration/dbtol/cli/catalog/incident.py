"""`catalog incident` and `catalog mute`."""

import click

from dbtol.catalog.alerts import mutes, queries
from dbtol.catalog.alerts.incidents import catch_up, is_watched
from dbtol.catalog.alerts.queries import IncidentDetail
from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.projects.environments import Environment
from dbtol.cli.catalog.common import in_environment, print_facts, print_records, print_section
from dbtol.cli.output import cell, format_option, print_json, print_rows, print_text
from dbtol.messages import log
from dbtol.wording import counted

_note_option = click.option("--note", default="", help="What others should know.")


@click.group()
def incident() -> None:
    """See what is broken and what changed just before, and say who is on it."""


@incident.command("list")
@click.option("--all", "with_ended", is_flag=True, help="Also the resolved ones.")
@format_option()
@in_environment
def list_incidents(catalog: Catalog, environment: Environment, with_ended: bool, output_format: str) -> None:
    """List the open incidents."""
    view = catch_up(catalog.view_of(environment))
    if not is_watched(view):
        log.warning("incidents are recorded only for production, and for the environments that an alert covers")
    found = queries.list_incidents(view, with_ended=with_ended, limit=None)
    if output_format == "json":
        print_json(found)
        return
    rows = [
        {
            "id": each.id,
            "state": each.state,
            "kind": each.cause.kind,
            "started_at": each.started_at,
            "cause": each.cause.headline,
            "owners": each.owners,
            "handling": each.handling,
        }
        for each in found
    ]
    print_rows(rows, ["id", "state", "kind", "started_at", "cause", "owners", "handling"], output_format)


@incident.command()
@click.argument("incident_id", metavar="ID", type=int)
@click.option("--format", "output_format", type=click.Choice(["table", "json"]), default="table", help="How to print.")
@in_environment
def show(catalog: Catalog, environment: Environment, incident_id: int, output_format: str) -> None:
    """Show one incident: what changed just before, what it reaches, its timeline and its runs."""
    found = queries.describe_incident(catch_up(catalog.view_of(environment)), incident_id)
    if output_format == "json":
        print_json(found)
    else:
        _print_detail(found)


def _print_detail(detail: IncidentDetail) -> None:
    found, reach = detail.incident, detail.impact
    print_facts(
        {
            f"incident {found.id}": found.cause.headline,
            "state": [found.state, found.handling or None],
            "error": found.cause.detail,
            "owners": ", ".join(found.owners),
            "reaches": [counted(reach.models, "model"), *(f"the exposure {each.name}" for each in reach.exposures)],
        }
    )
    print_text("\nWhat changed just before, the likeliest first" if detail.suspects else f"\n{detail.no_suspects}")
    for each in detail.suspects:
        print_text("\n    ".join([f"- {each.words} ({cell(each.at)})", *(each.diff or "").splitlines()]))
    print_section("Timeline", detail.timeline, ["at", "words"])
    print_section("Runs", detail.runs, ["at", "status", "job", "invocation_id"])


@incident.command()
@click.argument("incident_id", metavar="ID", type=int)
@click.option("--by", default="", help="Who is on it.")
@_note_option
@click.option("--undo", is_flag=True, help="Take the acknowledgement back.")
@in_environment
def ack(catalog: Catalog, environment: Environment, incident_id: int, by: str, note: str, undo: bool) -> None:
    """Acknowledge an incident. That shows who is on it, and stops its reminders."""
    view = catch_up(catalog.view_of(environment))
    if not (by or undo):
        raise click.UsageError("Give your name with --by.")
    found = (
        queries.withdraw_acknowledgement(view, incident_id)
        if undo
        else queries.acknowledge(view, incident_id, by, note)
    )
    print_text(f"the incident {found.id} is {found.state}: {found.cause.headline}")


@click.group()
def mute() -> None:
    """Hold back alerts during planned work. Health is not affected."""


@mute.command()
@click.argument("selector", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Mute the whole environment, with its failed runs.")
@click.option(
    "--until", required=True, metavar="TIME", help="A length such as 2h, or a time such as 2030-01-31T18:00Z."
)
@click.option("--by", default="", help="Who mutes it.")
@_note_option
@in_environment
def add(
    catalog: Catalog,
    environment: Environment,
    selector: tuple[str, ...],
    everything: bool,
    until: str,
    by: str,
    note: str,
) -> None:
    """Mute the nodes that a dbt selector matches, with their tests. What is still broken at the end is told."""
    text = " ".join(selector).strip()
    if bool(text) == everything:
        raise click.UsageError("Give either a selector or --all.")
    added = mutes.add_mute(catalog.view_of(environment), text, until, by, note)
    print_text(f"added the mute {added.id}: {text or environment.name} is {added.words}")


@mute.command("list")
@format_option()
@in_environment
def list_mutes(catalog: Catalog, environment: Environment, output_format: str) -> None:
    """List the mutes that have not ended."""
    found = mutes.list_mutes(catalog.view_of(environment))
    columns = ["id", "selector", "ends_at", "by", "note"]
    print_records(found, columns, output_format, selector=lambda text: text or "(everything)")


@mute.command()
@click.argument("mute_id", metavar="ID", type=int)
@in_environment
def remove(catalog: Catalog, environment: Environment, mute_id: int) -> None:
    """End a mute now."""
    mutes.end_mute(catalog.view_of(environment), mute_id)
    print_text(f"ended the mute {mute_id}")
