"""Answers as short lines of text. Each is bounded, and says where it was cut."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timezone
from typing import TypeVar

from msgspec.structs import asdict

from dbtol.catalog.errors import NoProjectsError, SeveralEnvironmentsError, SeveralProjectsError, UnknownResourceError
from dbtol.catalog.queries.columns import ColumnFacts
from dbtol.catalog.queries.dag_runs import TaskTry
from dbtol.catalog.queries.overview import Tenant
from dbtol.catalog.queries.reason_counts import ReasonCount
from dbtol.catalog.queries.resource_details import Resource
from dbtol.catalog.queries.resource_lists import ResourceEntry
from dbtol.catalog.store.documents import Counts, RunSummary
from dbtol.errors import DbtOlError, NotParsedError
from dbtol.model.semantic_layer import SemanticDefinition, SemanticElement
from dbtol.wording import counted, duration

T = TypeVar("T")

MOST_CHARACTERS = 20_000
_LONGEST_TEXT = 400
# The library words its hints for the command line.
_HINTS: Mapping[type[DbtOlError], str] = {
    UnknownResourceError: "The `search` tool finds resources.",
    SeveralProjectsError: "Ask the user to name one in this server's configuration.",
    SeveralEnvironmentsError: "Give one as `environment`.",
    NoProjectsError: "It fills as dbt is run through dbt-ol.",
    NotParsedError: "Run `dbt compile`, then call `diff` again.",
}


def bounded(lines: Iterable[str]) -> str:
    text = "\n".join(lines)
    if len(text) <= MOST_CHARACTERS:
        return text
    return f"{text[:MOST_CHARACTERS]}\n[Cut at {MOST_CHARACTERS} characters. Ask for less, as with a lower `limit`.]"


def section(title: str, items: Sequence[T], line: Callable[[T], str], limit: int, narrow: str) -> Iterator[str]:
    """`narrow` says how to see what was cut."""
    if items:
        yield f"{title} ({len(items)}):"
        yield from (f"- {line(each)}" for each in items[:limit])
    if len(items) > limit:
        yield f"[Cut: {len(items) - limit} more. {narrow}]"


def facts(values: Mapping[str, object]) -> Iterator[str]:
    for title, value in values.items():
        if value:
            yield f"{title}: {', '.join(value) if isinstance(value, tuple) else value}"


def parts(*given: object) -> str:
    return " | ".join(str(each) for each in given if each)


def brief(text: str | None, most: int = _LONGEST_TEXT) -> str:
    line = " ".join((text or "").split())
    return line if len(line) <= most else f"{line[:most]}… [cut]"


def moment(at: datetime | None) -> str:
    return f"{at.astimezone(timezone.utc):%Y-%m-%d %H:%M} UTC" if at else "never"


def entry_name(entry: ResourceEntry) -> str:
    return f"{entry.unique_id} (in the project {entry.home.project})" if entry.home else entry.unique_id


def entry_line(entry: ResourceEntry) -> str:
    return parts(entry_name(entry), entry.health, brief(entry.description, 100))


def health_line(entry: ResourceEntry) -> str:
    return parts(entry_name(entry), entry.health, brief("; ".join(entry.reasons)))


def column_line(column: ColumnFacts) -> str:
    tests = ", ".join(f"{each.name} {each.status.value if each.status else 'not run'}" for each in column.tests)
    figures = column.figures and column.figures.words
    return parts(column.name, column.data_type, brief(column.description, 160), tests, figures)


def definition_lines(definition: SemanticDefinition, limit: int) -> Iterator[str]:
    def line(element: SemanticElement) -> str:
        return parts(element.name, element.role, element.type, brief(element.expression), *element.details)

    filters = " and ".join(definition.filters)
    yield from facts({key: getattr(definition, key) for key in ("label", "type", "formula", "details")})
    yield from facts({"filter": filters, "grouped by": definition.group_by})
    yield from section("entities, dimensions and measures", definition.elements, line, limit, "Raise `limit`.")


def trouble_facts(found: Resource) -> dict[str, object]:
    problem, rows = found.problem, found.failing_rows
    earlier = problem if problem != found.last_run else None
    return {
        "failure that stands": earlier and parts(earlier.status.value, moment(earlier.at), brief(earlier.message)),
        "causes upstream": tuple(map(entry_name, found.causes)),
        "failing rows": rows and parts(rows.table and f"stored in {rows.table}", rows.note, rows.command),
        "row counts are still being learned": found.still_learning,
    }


def reason_line(reason: ReasonCount) -> str:
    return parts(reason.words, ", ".join(counted(count, kind.value) for kind, count in reason.counts.items()))


def tenant_line(tenant: Tenant) -> str:
    return parts(tenant.name, f"{tenant.broken_count} broken")


def try_line(each: TaskTry) -> str:
    return parts(f"try {each.try_number}", not each.is_last and "retried", run_line(each.run))


def run_line(run: RunSummary) -> str:
    return parts(
        run.invocation_id,
        moment(run.started_at),
        run.job,
        run.status_in_words,
        duration(run.seconds),
        _counts("models", run.models),
        _counts("tests", run.tests),
        _counts("sources", run.sources),
        run.commit and f"commit {run.commit[:8]}",
        brief(run.error),
    )


def problem(error: DbtOlError) -> str:
    return bounded([str(DbtOlError(error.message, hint=_HINTS.get(type(error), error.hint)))])


def _counts(title: str, counts: Counts) -> str:
    found = [f"{count} {name}" for name, count in asdict(counts).items() if count and name != "total"]
    return f"{title}: {', '.join(found)}" if found else ""
