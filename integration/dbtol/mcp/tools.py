"""The tools. Each asks the library and words the answer. Its docstring is what an assistant reads of it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from dbtol.catalog.alerts.queries import incidents_on
from dbtol.catalog.anomalies.queries import Finding, findings
from dbtol.catalog.answer_cache import per_view
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.queries import resource_details
from dbtol.catalog.queries.column_trace import TraceStep, TraceUse, trace_column
from dbtol.catalog.queries.columns import find_column
from dbtol.catalog.queries.impact import Effect, consequences_of
from dbtol.catalog.queries.neighbours import faults_upstream
from dbtol.catalog.queries.overview import Fault, RootCause, faults, other_tenants, overview
from dbtol.catalog.queries.resource_lists import SearchHit, entries, search_resources
from dbtol.catalog.queries.runs import ResultRow, check_job, describe_run, list_runs
from dbtol.catalog.queries.unfinished_runs import UnfinishedRun
from dbtol.catalog.store.documents import BUILT, FAILED
from dbtol.governance.formats.report import shown
from dbtol.lineage.impact.reach import nodes_after
from dbtol.mcp.answers import (
    brief,
    column_line,
    definition_lines,
    entry_line,
    entry_name,
    facts,
    health_line,
    moment,
    parts,
    reason_line,
    run_line,
    section,
    tenant_line,
    trouble_facts,
    try_line,
)
from dbtol.mcp.incidents import incident_line, incidents
from dbtol.mcp.working_copy import diff_working_copy
from dbtol.model import Kind
from dbtol.model.graph_walks import reachable
from dbtol.wording import counted, duration, listed

Lines = Iterator[str]
Name = Annotated[str, Field(description="A model's name, `source.table`, a relation or a unique id.")]
Limit = Annotated[int, Field(ge=1, le=200, description="The most lines in each list.")]
_RAISE_LIMIT = "Raise `limit`."
# An assistant asks again, with a higher limit, when an answer was cut.
_consequences_of = per_view(consequences_of)


def search(view: EnvironmentView, text: str, limit: Limit = 15) -> Lines:
    """Find models, sources, exposures, tests and macros by words in their names, columns, tags and owners.

    Descriptions, metrics and dimensions count too. The best come first. Start here when you do not know an exact name.
    """

    def line(hit: SearchHit) -> str:
        columns = hit.columns and f"columns: {brief(', '.join(hit.columns), 120)}"
        return parts(entry_line(hit.entry), *hit.labels, columns, hit.missing and f"lacks: {' '.join(hit.missing)}")

    hits = search_resources(view, text, limit + 1)
    yield from map(line, hits[:limit])
    if len(hits) > limit:
        yield "[Cut: there are more. Add a word, or raise `limit`.]"
    if not hits and (named := view.lookup(text)):
        yield entry_line(entries(view, [named.unique_id])[0])
    elif not hits:
        yield f"Nothing holds every word. {view.suggestion(text) or 'Try fewer words.'}"


def describe(
    view: EnvironmentView, name: Name, sql: Literal["none", "raw", "compiled"] = "none", limit: Limit = 40
) -> Lines:
    """One resource as it was last built: its table, owner, health, columns with types, tests and neighbours.

    Set `sql` to get its code too.
    """
    found = resource_details.describe(view, name)
    entry, last = found.entry, found.last_run
    yield health_line(entry)
    yield from facts(
        {
            "description": brief(found.description, 2000),
            "file": entry.path,
            "relation": entry.relation,
            "materialized": entry.materialized,
            "access": entry.access,
            "owners": (*entry.owners, *entry.addresses),
            "tags": entry.tags,
            "fields": parts(*(f"{field} = {value}" for field, value in entry.fields.items())),
            "rows": found.rows,
            "measured": found.measured and brief(found.measured.words(moment)),
            "freshness rule": found.source and found.source.freshness_rule,
            "url": found.exposure and found.exposure.url,
            "last result": last and parts(last.status.value, moment(last.at), brief(last.message)),
            "columns may be incomplete": found.gaps,
            **trouble_facts(found),
        }
    )
    if found.definition:
        yield from definition_lines(found.definition, limit)
    elif sql != "none":
        yield f"{sql} code{' of the last successful build, not of the failed one' * found.code_predates_failure}:"
        yield (found.raw_sql if sql == "raw" else found.compiled_sql) or "None is kept."
    yield from section("columns", found.columns, column_line, limit, "Raise `limit`, or `trace` one column.")
    yield from section("tests", found.tests, lambda each: parts(each.name, each.health), limit, _RAISE_LIMIT)
    yield from section("depends on", found.parents, entry_line, limit, "Use `lineage`.")
    yield from section("used by", found.children, entry_line, limit, "Use `lineage`.")


def lineage(
    view: EnvironmentView,
    name: Name,
    direction: Literal["upstream", "downstream", "both"] = "both",
    depth: Annotated[int, Field(ge=1, description="How many steps to follow.")] = 2,
    limit: Limit = 40,
) -> Lines:
    """The resources that one is built from, and those built from it, nearest first. For a column, use `trace`."""
    start, linked = view.find(name).unique_id, view.linked

    def line(step: tuple[str, str | None]) -> str:
        unique_id, previous = step
        (entry,) = entries(view, [unique_id])
        return parts(entry_name(entry), entry.health, previous != start and f"through {previous}")

    yield start
    for side, neighbours in (("upstream", linked.parents), ("downstream", partial(nodes_after, linked.node_graph))):
        if direction in (side, "both"):
            reached = reachable([start], neighbours, depth)
            narrow = "Lower `depth`, start from one of these, or raise `limit`."
            yield from section(side, list(reached.items())[1:], line, limit, narrow)
            if len(reached) == 1:
                yield f"{side}: nothing that the catalog knows of"
            elif any(other not in reached for each in reached for other in neighbours(each)):
                yield f"[Cut at depth {depth}. Raise `depth` to go on.]"


def trace(
    view: EnvironmentView,
    column: Annotated[str, Field(description="NODE.COLUMN, such as `orders.amount`.")],
    direction: Literal["upstream", "downstream"] = "upstream",
    limit: Limit = 40,
) -> Lines:
    """Column lineage: where a column's values come from, with each formula, or where they go.

    Downstream also gives the joins and filters that use it, and the exposures that it reaches.
    """
    node, name = find_column(view, column)
    found = trace_column(view, node.unique_id, name, direction, limit)
    names = [f"{each.table_name}.{each.name}" for each in found.columns]

    def step_line(step: TraceStep) -> str:
        return parts(f"{names[step.source]} -> {names[step.target]}", step.how, brief(step.formula))

    def use_line(use: TraceUse) -> str:
        return parts(use.table_name, use.use, names[use.column])

    yield f"{node.label}.{column_line(found.columns[0])}"
    yield from section("steps, nearest first", found.steps, step_line, limit, "")
    if not found.steps:
        yield f"No {direction} column is known."
    if found.cut:
        yield "[Cut: there are more steps. Trace one of the last columns, or raise `limit`.]"
    yield from section("rows depend on it in", found.uses, use_line, limit, _RAISE_LIMIT)
    yield from section("exposures", found.exposures, entry_line, limit, _RAISE_LIMIT)
    yield from section("incomplete at", found.gaps, lambda gap: parts(gap.table_name, gap.reason), limit, _RAISE_LIMIT)


def impact(
    view: EnvironmentView,
    name: Annotated[str, Field(description="A resource, or a column as NODE.COLUMN.")],
    limit: Limit = 20,
) -> Lines:
    """Ask before an edit: what would break if a resource or a column were dropped, and what its change would reach.

    It gives models, tests, metrics and exposures, each with its owners and the reason. After an edit, use `diff`.
    """

    def line(effect: Effect) -> str:
        return parts(effect.verdict, effect.unique_id, brief(effect.reason), ", ".join(effect.owners))

    found = _consequences_of(view, name)
    subject = ".".join(filter(None, (found.unique_id, found.column)))
    yield f"{subject} reaches {counted(found.models, 'model')} and {counted(len(found.exposures), 'exposure')}"
    narrow = "What breaks is first, then exposures. Ask about one column, or raise `limit`."
    yield from section("if it is dropped", found.if_dropped, line, limit, narrow)
    yield from section("if it is changed", found.if_changed, line, limit, narrow)
    if not found.if_dropped and not found.if_changed:
        yield "Nothing that this environment has built or declares reads it. Readers outside dbt are out of sight."


def diff(
    view: EnvironmentView,
    project_dir: Annotated[str, Field(description="The dbt project's folder, if it is not this server's.")] = "",
    limit: Limit = 20,
) -> Lines:
    """Ask after an edit: what the working copy breaks or alters, compared with what the environment has built.

    It reads the project's target folder, so run `dbt compile` first.
    """
    report, unseen = diff_working_copy(view, project_dir)
    if unseen:
        yield f"OUT OF DATE: this misses later edits to {listed(unseen, len(unseen))}."
        yield "Run `dbt compile`, then call `diff` again."
    yield report.summary
    for each in report.sections:
        yield from section(each.title, each.rows, partial(_report_line, each.columns), limit, _RAISE_LIMIT)


def _report_line(columns: Sequence[str], row: Mapping[str, Any]) -> str:
    return parts(*(f"{name}: {brief(text)}" for name in columns if (text := shown(row, name))))


def health(
    view: EnvironmentView,
    name: Annotated[str, Field(description="One resource. Leave it out for the whole environment.")] = "",
    limit: Limit = 10,
) -> Lines:
    """What is broken, and why: failed builds, failing tests and stale sources, with dbt's messages and their reach."""
    if name:
        yield from _health_of(view, view.find(name).unique_id, limit)
        return

    def line(cause: RootCause) -> str:
        reach = f"affects {counted(cause.impact.models, 'model')}, {counted(len(cause.impact.exposures), 'exposure')}"
        return parts(entry_name(cause.entry), cause.reason_id, reach, brief(cause.message))

    found = overview(view)
    for kind, levels in found.health.items():
        if kind is not Kind.MACRO:
            yield f"{kind.value}: " + ", ".join(f"{count} {level}" for level, count in levels.items() if count)
    yield from section("reasons", found.reasons, reason_line, len(found.reasons), "")
    if found.learning_count:
        yield f"Row counts are still being learned for {counted(found.learning_count, 'table')}."
    yield from section("other environments of this target", other_tenants(view), tenant_line, limit, _RAISE_LIMIT)
    yield from (f"latest run: {run_line(run)}" for run in found.runs[:1])
    yield from section("runs whose work is still undone", found.unfinished_runs, _unfinished_line, limit, "Use `runs`.")
    yield f"root causes ({found.broken_count}):" if found.broken else "No resource has a failed build, test or check."
    yield from (f"- {line(each)}" for each in found.broken[:limit])
    told = {each.entry.unique_id for each in found.broken[:limit]}
    others = [each for each in faults(view).items() if each[0] not in told]
    yield from section("more causes", others, _fault_line, limit - len(told), "Give a `name`, or raise `limit`.")
    yield from section("unusual, without an error", findings(view), _finding_line, limit, _RAISE_LIMIT)
    yield from section("exposures at risk", found.impact.exposures, health_line, limit, _RAISE_LIMIT)


def _health_of(view: EnvironmentView, unique_id: str, limit: int) -> Lines:
    yield health_line(entries(view, [unique_id])[0])
    causes = list(faults_upstream(view, [unique_id]).items())
    yield from section("broken here or upstream", causes, _fault_line, limit, _RAISE_LIMIT)
    yield from section("its incidents", incidents_on(view, unique_id), incident_line, limit, "Use `incidents`.")


def _unfinished_line(unfinished: UnfinishedRun) -> str:
    count = unfinished.waiting_count
    return parts(run_line(unfinished.run), count and f"{count} still to run, such as {', '.join(unfinished.waiting)}")


def _finding_line(finding: Finding) -> str:
    return parts(finding.unique_id or finding.name, brief(finding.reason), f"since {moment(finding.since)}")


def _fault_line(cause: tuple[str, Fault]) -> str:
    unique_id, fault = cause
    return parts(unique_id, fault.reason_id, brief(fault.message))


def runs(
    view: EnvironmentView,
    run: Annotated[str, Field(description="`latest`, or the start of a run's id, for that run's results.")] = "",
    job: Annotated[str, Field(description="List only this job's runs.")] = "",
    limit: Limit = 10,
) -> Lines:
    """The latest dbt runs. With `run`, what failed in that one, with dbt's messages, and what was slowest."""
    if not run:
        check_job(view.database, view.environment, job)
        found = list_runs(view.database, view.environment, job, limit=limit + 1)
        yield from map(run_line, found[:limit]) if found else ["No run is kept."]
        if len(found) > limit:
            yield "[Cut: there are older runs. Give a `job`, or raise `limit`.]"
        return

    def line(result: ResultRow) -> str:
        message = result.status not in BUILT and brief(result.message)
        return parts(result.unique_id, result.status.value, duration(result.seconds), message)

    detail = describe_run(view, run)
    troubled = [each for each in detail.results if each.status.value not in ("success", "reused")]
    troubled.sort(key=lambda each: (each.status not in FAILED, each.status not in BUILT))
    slowest = sorted(detail.results, key=lambda each: -each.seconds)
    yield run_line(detail.run)
    tries = sorted(detail.tries, key=lambda each: each.run.status == "success")
    yield from section("tasks and their tries, failed ones first", tries, try_line, limit, _RAISE_LIMIT)
    yield from section("did not pass", troubled, line, limit, _RAISE_LIMIT)
    yield from section("slowest first", slowest, line, limit, _RAISE_LIMIT)


TOOLS = (search, describe, lineage, trace, impact, health, incidents, runs, diff)
