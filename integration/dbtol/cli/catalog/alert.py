"""`catalog alert`."""

import sys
from collections.abc import Callable
from typing import Any

import click

from dbtol.catalog.alerts import rules
from dbtol.catalog.alerts.incidents import track_all
from dbtol.catalog.alerts.records import KINDS, Scope
from dbtol.catalog.alerts.sending import send_waiting
from dbtol.catalog.environment_view import Catalog
from dbtol.cli.catalog.common import opened, print_facts, print_records
from dbtol.cli.output import format_option, print_json, print_rows, print_text
from dbtol.messages import log
from dbtol.wording import counted

_TO_HELP = "Where to send messages, as an Apprise URL such as slack://A/B/C. `-` reads it from stdin."
_RULE_OPTIONS = (
    click.option("--project", "projects", multiple=True, help="Cover only this project. By default, every project."),
    click.option(
        "--environment",
        "environments",
        multiple=True,
        help="Cover the environments of this name or type. By default, production.",
    ),
    click.option("--select", "-s", multiple=True, help="Cover only the nodes that this dbt selector matches."),
    click.option("--exclude", multiple=True, help="Leave out the nodes that this dbt selector matches."),
    click.option("--owner", "owners", multiple=True, help="Cover only the nodes with this owner, or in their group."),
    click.option(
        "--kind",
        "kinds",
        multiple=True,
        type=click.Choice([*KINDS, "all", ""]),
        metavar="KIND",
        help=f"Cover only this kind of incident: {', '.join(KINDS)} or all. By default, every kind but warning.",
    ),
    click.option("--remind", metavar="TIME", help="Repeat an incident that nobody has acknowledged, as in 4h, or off."),
)


def _rule_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_RULE_OPTIONS):
        function = option(function)
    return function


def _scope_fields(flags: dict[str, tuple[str, ...]]) -> dict[str, Any]:
    """Those that were given. An empty value clears one."""
    given = {name: tuple(filter(None, values)) for name, values in flags.items() if values}
    return {name: " ".join(values) if name in ("select", "exclude") else values for name, values in given.items()}


def _read_url(url: str) -> str:
    return sys.stdin.readline() if url == "-" else url


@click.group()
def alert() -> None:
    """Get a message when something breaks or recovers."""


@alert.command()
@click.argument("name")
@click.option("--to", "url", required=True, metavar="URL", help=_TO_HELP)
@_rule_options
def add(name: str, url: str, remind: str | None, **flags: tuple[str, ...]) -> None:
    """Add a rule. Its first message lists what is broken already."""
    catalog = opened()
    warnings = rules.add_rule(catalog, name, _read_url(url), Scope(**_scope_fields(flags)), remind or "")
    _print_saved(catalog, "added", name, warnings)


@alert.command("set")
@click.argument("name")
@click.option("--to", "url", metavar="URL", help=_TO_HELP)
@_rule_options
def set_rule(name: str, url: str | None, remind: str | None, **flags: tuple[str, ...]) -> None:
    """Change a rule, and keep its unsent messages and open incidents.

    What you leave out stays as it is. An empty value, as in --owner '', goes back to the default.
    """
    catalog = opened()
    warnings = rules.change_rule(catalog, name, url and _read_url(url), remind, **_scope_fields(flags))
    _print_saved(catalog, "changed", name, warnings)


def _print_saved(catalog: Catalog, verb: str, name: str, warnings: list[str]) -> None:
    for warning in warnings:
        log.warning("%s", warning)
    rule = rules.find_rule(catalog.database, name)
    print_text(f"{verb} the alert {name}, which covers: {rule.words}")
    for each in rules.covered_nodes(catalog, rule.scope):
        print_text(f"  {each.words}")
    if rule.waiting:
        print_text(f"{counted(rule.waiting, 'message')} will be sent by the server, or by `dbt-ol catalog alert send`")


@alert.command("list")
@format_option()
def list_rules(output_format: str) -> None:
    """List the rules, without their URLs."""
    found = rules.list_rules(opened().database)
    columns = ["name", "service", "scope", "waiting", "problem"]
    if output_format == "json":
        print_records(found, columns, output_format)
    else:
        rows = [{key: getattr(each, key) for key in columns} | {"scope": each.words} for each in found]
        print_rows(rows, columns, output_format)


@alert.command()
@click.argument("name")
@click.option("--format", "output_format", type=click.Choice(["table", "json"]), default="table", help="How to print.")
def show(name: str, output_format: str) -> None:
    """Show a rule, and the tables that it covers."""
    catalog = opened()
    rule = rules.find_rule(catalog.database, name)
    covered = rules.covered_nodes(catalog, rule.scope)
    for warning in rules.scope_warnings(catalog, rule.scope):
        log.warning("%s", warning)
    if output_format == "json":
        print_json({"rule": rule, "covers": covered})
        return
    facts = {"alert": name, "service": rule.service, "covers": rule.words, "open incidents": rule.open_incidents}
    print_facts(facts | {"unsent messages": rule.waiting, "problem": rule.problem})
    for each in covered:
        print_text("\n  ".join([f"\n{each.summary}", *each.names]))


@alert.command()
@click.argument("name")
def test(name: str) -> None:
    """Send a test message."""
    database = opened().database
    rules.send_test(database, name)
    print_text(f"sent a test message through {name}")
    if not database.settings.catalog_address:
        log.warning("%s", rules.NO_ADDRESS)


@alert.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a rule and its unsent messages. To change one, use `set`."""
    removed = rules.remove_rule(opened().database, name)
    dropped = f" and {counted(removed.waiting, 'unsent message')}" if removed.waiting else ""
    print_text(f"removed the alert {name}{dropped}")
    if removed.open_incidents:
        log.warning("it will not tell of the recovery of %s", counted(removed.open_incidents, "open incident"))


@alert.command()
def send() -> None:
    """Send new alerts now, without a server. Exits 1 if any could not be sent."""
    catalog = opened()
    if not rules.list_rules(catalog.database):
        # As under a cron whose HOME or variables lead to another catalog.
        log.warning("this catalog has no alert, so nobody is told. `dbt-ol catalog alert add` adds one.")
    track_all(catalog)
    result = send_waiting(catalog.database)
    print_text(f"sent {counted(result.sent, 'message')}" + (f"; {result.waiting} waiting" if result.waiting else ""))
    if result.waiting:
        click.get_current_context().exit(1)
