"""`catalog trace`."""

from collections import defaultdict
from collections.abc import Iterator

import click

from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.projects.environments import Environment
from dbtol.catalog.queries.column_trace import Trace, TraceStep, TraceUse, trace_column
from dbtol.catalog.queries.columns import ColumnFacts, find_column
from dbtol.cli.catalog.common import in_environment
from dbtol.cli.catalog.resources import column_description, column_tests
from dbtol.cli.output import format_option, print_json, print_rows, print_text
from dbtol.messages import log, one_line

_DEEPEST_INDENT = 20
_CSV_COLUMNS = ["distance", "from", "to", "kind", "formula", "model", "tests", "description"]
_USE_VERBS = {
    "join": "joins on it",
    "filter": "filters on it",
    "group_by": "groups by it",
    "sort": "sorts by it",
    "distinct": "drops duplicates by it",
    "unnest": "makes rows from it",
    "limit": "takes its limit from it",
}


@click.command()
@click.argument("column", metavar="NODE.COLUMN")
@click.option("--downstream", is_flag=True, help="Show where the column goes, instead of where it comes from.")
@format_option()
@in_environment
def trace(catalog: Catalog, environment: Environment, column: str, downstream: bool, output_format: str) -> None:
    """Show where a column comes from, step by step."""
    view = catalog.view_of(environment)
    node, name = find_column(view, column)
    found = trace_column(view, node.unique_id, name, "downstream" if downstream else "upstream", limit=None)
    steps = [_step_row(found, step) for step in found.steps]
    uses = [_use_row(found, use) for use in found.uses]
    gaps = [f"Incomplete at {gap.table_name}: {gap.reason}" for gap in found.gaps]
    if output_format == "json":
        exposures = [each.unique_id for each in found.exposures]
        print_json(
            {"column": found.columns[0], "steps": steps, "uses": uses, "exposures": exposures, "gaps": found.gaps}
        )
    elif output_format == "csv":
        print_rows(steps + uses, _CSV_COLUMNS, "csv")
        for gap in gaps:
            log.warning("%s", gap)
    else:
        print_text("\n".join([*_tree(found, downstream), *_conclusion(found, downstream), *gaps]))


def _label(column: ColumnFacts) -> str:
    return f"{column.table_name}.{column.name}"


def _step_row(found: Trace, step: TraceStep) -> dict[str, object]:
    """The tests and the description are those of the column that the step reaches."""
    source, target = found.columns[step.source], found.columns[step.target]
    reached = target if step.distance > 0 else source
    return {
        "distance": abs(step.distance),
        "from": _label(source),
        "to": _label(target),
        "kind": step.how,
        "formula": step.formula,
        "model": target.table,
        "tests": column_tests(reached),
        "description": column_description(reached),
    }


def _use_row(found: Trace, use: TraceUse) -> dict[str, object]:
    return {"from": _label(found.columns[use.column]), "kind": use.use, "model": use.table}


def _tree(found: Trace, downstream: bool) -> Iterator[str]:
    """A column that is reached twice is followed once."""
    onward, uses = defaultdict(list), defaultdict(list)
    for each in found.steps:
        onward[each.source if downstream else each.target].append(each)
    for use in found.uses:
        uses[use.column].append(use)
    waiting: list[tuple[int, int, TraceStep | None]] = [(0, 0, None)]
    described: set[str] = set()
    while waiting:
        depth, index, step = waiting.pop()
        column, indent = found.columns[index], "   " * min(depth, _DEEPEST_INDENT)
        yield f"{indent[3:]}{_step_line(found, step, column)}" if step else _label(column)
        # A description is handed down from column to column, and is worth reading once.
        description = "" if column.description in described else column_description(column)
        described.add(column.description)
        notes = [description, f"tests: {column_tests(column)}" if column.tests else ""]
        notes += [f"{use.table_name} {_USE_VERBS[use.use]}" for use in uses.pop(index, [])]
        yield from (f"{indent}  {note}" for note in notes if note)
        for each in reversed(onward.pop(index, [])):
            waiting.append((depth + 1, each.target if downstream else each.source, each))


def _step_line(found: Trace, step: TraceStep, reached: ColumnFacts) -> str:
    arrow = "->" if step.distance > 0 else "<-"
    how = f"{step.how.replace('_', ' ')} in {found.columns[step.target].table_name}"
    formula = f": {one_line(step.formula)}" if step.formula else ""
    return f"{arrow} {_label(reached)}  [{how}{formula}]"


def _conclusion(found: Trace, downstream: bool) -> Iterator[str]:
    if not found.steps and not found.uses and not found.gaps:
        yield "No model reads it." if downstream else "It comes from no other column."
    if found.exposures:
        yield f"Exposures reached: {', '.join(each.name for each in found.exposures)}"
