"""`catalog ls` and `catalog show`."""

import json
from collections.abc import Iterator
from typing import Any

import click

from dbtol.catalog.alerts.queries import Incident, incidents_on
from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.fields.values import Values, in_words
from dbtol.catalog.health.rules import LEVELS
from dbtol.catalog.projects.environments import Environment
from dbtol.catalog.queries.columns import ColumnFacts
from dbtol.catalog.queries.resource_details import Resource, SourceCollection, describe, source_collections
from dbtol.catalog.queries.resource_lists import (
    ResourceFilter,
    as_csv_rows,
    latest_changes,
    list_resources,
    search_resources,
)
from dbtol.cli.catalog.common import in_environment, print_facts, print_records, print_section
from dbtol.cli.output import cell, format_option, print_csv, print_json, print_rows, print_text
from dbtol.messages import log, one_line
from dbtol.model import Status
from dbtol.wording import duration, percent, sentence

_CHANGES = 50


class SelectorCommand(click.Command):
    """As in dbt, the words after --select and --exclude are theirs, up to the next option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words: list[str] = []
        flag = None
        for word in args:
            if word.startswith("-"):
                flag = name if (name := word.partition("=")[0]) in ("--select", "-s", "--exclude") else None
            elif flag and words[-1] != flag:
                words.append(flag)
            words.append(word)
        return super().parse_args(ctx, words)


@click.command(cls=SelectorCommand)
@click.option("--select", "-s", multiple=True, help="List only what this dbt selector matches, such as +orders.")
@click.option("--exclude", multiple=True, help="Leave out what this dbt selector matches.")
@click.option("--search", default="", help="Words to find in names, columns, descriptions, tags, owners and metrics.")
@click.option(
    "--field", "fields", multiple=True, metavar="FIELD[=VALUE]", help="Only resources with this custom field."
)
@click.option("--health", type=click.Choice(LEVELS), multiple=True, help="Only resources with this health.")
@click.option("--reason", default="", metavar="ID", help="Only resources with this reason, such as no_tests.")
@click.option("--changed", is_flag=True, help=f"List the latest {_CHANGES} additions, changes and removals.")
@format_option()
@in_environment
def ls(
    catalog: Catalog,
    environment: Environment,
    select: tuple[str, ...],
    exclude: tuple[str, ...],
    search: str,
    fields: tuple[str, ...],
    health: tuple[str, ...],
    reason: str,
    changed: bool,
    output_format: str,
) -> None:
    """List resources, with their health.

    Tests and macros are listed only when asked for, as with `--select resource_type:test`.
    """
    view = catalog.view_of(environment)
    wanted = ResourceFilter(" ".join(select), " ".join(exclude), search, health=health, reason=reason, fields=fields)
    found = latest_changes(view, _CHANGES, wanted) if changed else list_resources(view, wanted)
    if not found and environment.last_run_at:
        nearest = [each.entry.name for each in search_resources(view, search, 3) if each.missing]
        hint = f"These hold some of the words: {', '.join(nearest)}" if nearest else view.selector_hint(wanted.select)
        log.warning("nothing in %s (%s) matches%s", environment.project, environment.name, f". {hint}" if hint else "")
    first = ["changed_at", "change"] if changed else []
    if output_format == "csv":
        print_csv(*as_csv_rows(found, first))
    else:
        print_records(found, [*first, "resource_type", "name", "health", "reasons"], output_format)


@click.command()
@click.argument("node")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json"]),
    default="table",
    show_default=True,
    help="How to print the answer.",
)
@in_environment
def show(catalog: Catalog, environment: Environment, node: str, output_format: str) -> None:
    """Show everything about one resource.

    NODE is its name, its table in the warehouse or its unique id. The name of a dbt source lists that source's tables.
    """
    view = catalog.view_of(environment)
    collections = () if view.lookup(node) else source_collections(view)
    found = next((each for each in collections if each.name == node), None) or describe(view, node)
    if output_format == "json":
        print_json(found)
    elif isinstance(found, SourceCollection):
        print_facts({"collection": found.name, "health": [found.health, *(f"- {each}" for each in found.reasons)]})
        print_section("Sources", found.sources, ["name", "health", "reasons"])
    else:
        _print_resource(found, incidents_on(view, found.entry.unique_id))


def _print_resource(resource: Resource, incidents: list[Incident]) -> None:
    lines = [
        ". ".join(filter(None, (f"{each.id}: {each.cause.headline}", sentence(each.handling)))) for each in incidents
    ]
    print_facts(dict(_facts(resource)) | {"incidents": lines})
    if resource.columns:
        print_text("\nColumns")
        rows = [_column_row(each, resource.column_fields.get(each.name, {})) for each in resource.columns]
        print_rows(rows, [key for key in rows[0] if any(row[key] for row in rows)], "table")
    for gap in resource.gaps:
        print_text(f"Incomplete: {gap}")
    columns = ["name", "health", "pass_rate", "result"]
    print_section("Tests", resource.tests, columns, result=lambda last: f"{last.status.value} {last.message or ''}")
    history = resource.field_history
    print_section("Changes to custom fields", history[:_CHANGES], ["at", "column", "field", "old", "new"])
    if len(history) > _CHANGES:
        print_text(f"And {len(history) - _CHANGES} more, which --format json gives.")
    note = " of the last successful build, not of the one that failed" if resource.code_predates_failure else ""
    for title, sql in (("Raw code", resource.raw_sql), ("Compiled code", resource.compiled_sql)):
        if sql:
            print_text(f"\n{title}{note}\n{sql.strip()}")


def _facts(resource: Resource) -> Iterator[tuple[str, Any]]:
    entry, last = resource.entry, resource.last_run
    yield entry.resource_type.value, entry.unique_id
    yield "health", [entry.health, *(f"- {each}" for each in entry.reasons)]
    yield "caused by", [f"{each.name}: {each.reasons[0]}" for each in resource.causes]
    yield "still learning", resource.still_learning and f"its row counts: {resource.still_learning}"
    yield "built in", entry.home and f"{entry.home.project} ({entry.home.environment})"
    yield "description", resource.description
    yield from ((key, ", ".join(getattr(entry, key))) for key in ("owners", "tags"))
    yield "email", ", ".join(entry.addresses) or (resource.exposure and resource.exposure.owner.email)
    yield "meta", (resource.meta and json.dumps(resource.meta, ensure_ascii=False)) or None
    yield "custom fields", in_words(entry.fields)
    yield from (
        (key, getattr(entry, key)) for key in ("materialized", "relation", "package", "path", "access", "group")
    )
    yield "version", resource.version and f"{resource.version} (the latest is {resource.latest_version})"
    yield "rows", resource.rows
    yield "measured", resource.measured and resource.measured.words(lambda at: str(cell(at)))
    if last:
        yield "last run", f"{last.status.value} at {cell(last.at)} in {duration(last.seconds)} ({last.invocation_id})"
        yield "message", last.message if last != resource.problem else None
    yield from _problem_facts(resource)
    yield "tests passed", None if entry.test_pass_rate is None else percent(entry.test_pass_rate)
    if source := resource.source:
        yield "loader", source.loader
        yield "freshness rule", source.freshness_rule
        if checked := source.freshness:
            newest = f", newest row {cell(checked.max_loaded_at)}" if checked.max_loaded_at else ""
            yield "freshness", f"{checked.status} at {cell(checked.checked_at)}{newest}\n{checked.message or ''}"
    if exposure := resource.exposure:
        yield from ((key, getattr(exposure, key)) for key in ("label", "type", "maturity", "url"))
    if definition := resource.definition:
        yield from ((key, getattr(definition, key)) for key in ("label", "type", "formula", "details"))
        for each in definition.elements:
            yield f"{each.role} {each.name}", f"{each.expression} ({'; '.join((each.type, *each.details))})"
        yield "trace", definition.formula and f"dbt-ol catalog trace {entry.unique_id}.{entry.name}"
        yield "filters", list(definition.filters)
        yield "group by", list(definition.group_by)
    yield "depends on", [f"{each.name} ({each.health})" for each in resource.parents]
    yield "used by", [f"{each.name} ({each.health})" for each in resource.children]
    yield "referenced by", [f"{each.referrer} in {each.project}" for each in resource.referenced_by]


def _problem_facts(resource: Resource) -> Iterator[tuple[str, Any]]:
    if problem := resource.problem:
        if problem != resource.last_run:
            yield "before that", f"{problem.status.value} at {cell(problem.at)} ({problem.invocation_id})"
        yield "its message" if problem != resource.last_run else "message", problem.message
        if problem.status is Status.ERROR:
            yield "failed SQL", f"dbt-ol catalog runs {problem.invocation_id} --sql"
    if rows := resource.failing_rows:
        yield "stored in", rows.table
        yield "failing rows", [rows.note, rows.command]


def _column_row(column: ColumnFacts, fields: Values) -> dict[str, object]:
    labels = {"tags": column.tags, "constraints": column.constraints, "tests": column_tests(column)}
    about = {"custom_fields": in_words(fields), "description": column_description(column)}
    return {
        "name": column.name,
        "type": column.data_type,
        "figures": column.figures and column.figures.words,
        **labels,
        **about,
    }


def column_description(column: ColumnFacts) -> str:
    description = one_line(column.description)
    if origin := column.described_by:
        description += f" (from {origin.table.split('.', 2)[-1]}.{origin.column})"
    return description


def column_tests(column: ColumnFacts) -> str:
    return ", ".join(f"{each.name} ({each.status.value if each.status else 'not run'})" for each in column.tests)
