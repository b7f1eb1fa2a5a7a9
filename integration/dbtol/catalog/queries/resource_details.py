"""All that is known of one resource."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, select

from dbtol.catalog.anomalies.measured import MEASURED
from dbtol.catalog.anomalies.queries import still_learning
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.fields.values import FieldChange, Values, column_values, field_histories
from dbtol.catalog.health.rules import HealthLevel, worst
from dbtol.catalog.queries.columns import ColumnDescriber, ColumnFacts, node_columns
from dbtol.catalog.queries.graphs import Reference, ref_references, table_references
from dbtol.catalog.queries.measurements import TableFigures, table_figures
from dbtol.catalog.queries.resource_lists import ResourceEntry, entries, in_order
from dbtol.catalog.queries.tests import TestEntry, describe_tests
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import batches, fetch
from dbtol.catalog.store.documents import DEFINITION, FACTS, FAILED, LastResult, Record, decode_digests, read_sql
from dbtol.model import Exposure, FreshnessResult, FreshnessRule, Kind, Node, SemanticDefinition, Source, Status, Test
from dbtol.wording import counted

_PARTIAL_SOURCE = (
    "This list is partial: it has the columns in YAML and those that models read. "
    "`dbt-ol measure` or `dbt-ol docs generate` reads them all from the warehouse."
)


class SourceFacts(Record, frozen=True):
    collection: str
    collection_description: str
    loader: str
    loaded_at: str | None
    # In words.
    freshness_rule: str | None
    freshness: FreshnessResult | None


class FailingRows(Record, frozen=True):
    """How to see the rows that a test found. Its query is the resource's `compiled_sql`."""

    # Where dbt stored them.
    table: str | None
    command: str
    # What the command gives, and for a unit test where the rows were printed.
    note: str


class Resource(Record, frozen=True):
    entry: ResourceEntry
    # Whole, as Markdown.
    description: str
    meta: Mapping[str, Any]
    config: Mapping[str, Any]
    version: str | None
    latest_version: str | None
    language: str
    raw_sql: str
    compiled_sql: str | None
    last_run: LastResult | None
    built_at: datetime | None
    # From catalog.json or `dbt-ol measure`.
    rows: int | None
    size_bytes: int | None
    measured: TableFigures | None
    columns: list[ColumnFacts]
    # Why columns, or their lineage, may be missing.
    gaps: tuple[str, ...]
    parents: list[ResourceEntry]
    children: list[ResourceEntry]
    macros: tuple[str, ...]
    tests: list[TestEntry]
    # From other projects.
    referenced_by: list[Reference]
    source: SourceFacts | None
    exposure: Exposure | None
    test: Test | None
    # Of a semantic model, a metric or a saved query.
    definition: SemanticDefinition | None
    # Custom fields, by column. Its own are in `entry`.
    column_fields: Mapping[str, Values]
    field_history: list[FieldChange]
    # What its reasons name upstream.
    causes: list[ResourceEntry]
    # The failure or warning that stands, even if the node was skipped since.
    problem: LastResult | None
    failing_rows: FailingRows | None
    # Why a change in its number of rows may not be noticed yet.
    still_learning: str | None

    @property
    def code_predates_failure(self) -> bool:
        """A failed build leaves the table, and so its code, as they were."""
        return bool(
            self.problem and self.problem.status in FAILED and self.built_at and self.built_at < self.problem.at
        )


class SourceCollection(Record, frozen=True):
    """The tables under one `sources:` entry."""

    name: str
    package: str
    health: HealthLevel
    reasons: tuple[str, ...]
    sources: list[ResourceEntry]


def describe(view: EnvironmentView, name: str) -> Resource:
    return next(describe_all(view, [view.find(name).unique_id], ColumnDescriber(view)))


def describe_all(view: EnvironmentView, unique_ids: Sequence[str], describer: ColumnDescriber) -> Iterator[Resource]:
    """With one query of each kind for all of them."""
    # A manifest holds little more than the name of another project's model.
    homes = {each: view.home_of(each) for each in unique_ids}
    ids = [home.ids[there] for home, there in homes.values()]
    with view.database.reading() as connection:
        definitions, all_facts = DEFINITION.read(connection, ids), FACTS.read(connection, ids)
        measured, sql = MEASURED.read(connection, ids), applied_sql_by_node(connection, ids)
        all_fields, histories = column_values(connection, ids), field_histories(connection, ids)
    describer.load(unique_ids)
    describer.graph.load(unique_ids)
    tests = {each: [each] if view.nodes[each].test else in_order(view, view.tests.get(each, ())) for each in homes}
    test_entries = {each.unique_id: each for each in describe_tests(view, list(set().union(*tests.values())))}
    by_table = table_references(view.database, ids)
    learning = {
        home: still_learning(home, (there for other, there in homes.values() if other is home))
        for home in {home for home, _ in homes.values()}
    }
    for (unique_id, (home, there)), node_id in zip(homes.items(), ids, strict=True):
        node, facts, fields = definitions[node_id].node, all_facts.get(node_id), all_fields.get(node_id, {})
        state, at_home = view.states[unique_id], home.states[there]
        columns, gaps = node_columns(describer, unique_id)
        by_ref = ref_references(view.database, unique_id) if node.access == "public" else []
        problem = verdict if (verdict := at_home.verdict) and verdict.status in FAILED | {Status.WARN} else None
        among = view if home is view else view.linked
        yield Resource(
            entry=entries(view, [unique_id])[0],
            description=node.description,
            meta=dict(node.meta),
            config=dict(node.config),
            version=node.version,
            latest_version=node.latest_version,
            language=node.language,
            raw_sql=node.raw_sql,
            compiled_sql=sql.get(node_id),
            last_run=at_home.last,
            built_at=at_home.built_at,
            rows=facts.rows if facts else None,
            size_bytes=facts.size_bytes if facts else None,
            measured=table_figures(measured[node_id]) if node_id in measured else None,
            columns=columns,
            gaps=(*gaps, _PARTIAL_SOURCE) if node.source and columns and not facts else gaps,
            parents=entries(view, in_order(among, among.parents(unique_id))),
            children=entries(view, in_order(view, view.children(unique_id))),
            macros=node.macros,
            tests=[test_entries[each] for each in tests[unique_id]],
            referenced_by=[] if state.external else by_ref + by_table.get(node_id, []),
            source=_source(node.source, state.freshness) if node.source else None,
            exposure=node.exposure,
            test=node.test,
            definition=node.semantic,
            column_fields={each.name: fields[each.name.lower()] for each in columns if each.name.lower() in fields},
            field_history=histories.get(node_id, []),
            causes=_causes(view, unique_id),
            problem=problem,
            failing_rows=_failing_rows(home, node, problem) if problem else None,
            still_learning=learning[home].get(there),
        )


def _causes(view: EnvironmentView, unique_id: str) -> list[ResourceEntry]:
    causes = view.health[unique_id].causes
    return entries(view, (each for each in causes if each in view.nodes or each in view.linked.nodes))


def _failing_rows(view: EnvironmentView, node: Node, result: LastResult) -> FailingRows | None:
    if node.test is None or (result.status is Status.ERROR and node.kind is Kind.TEST):
        return None
    if node.kind is Kind.UNIT_TEST:
        note = (
            f"dbt printed the rows that differ in the output of the run {result.invocation_id}, and in its dbt.log. "
            "The catalog keeps no rows. This prints them again."
        )
        return FailingRows(None, shlex.join(["dbt", "test", "--select", node.name]), note)
    is_stored = result.store_failures if node.test.stores_failures is None else node.test.stores_failures
    scope = ["--project", view.environment.project, "--environment", view.environment.name]
    return FailingRows(
        table=node.relation.dotted if is_stored and node.relation else None,
        command=shlex.join(["dbt-ol", "catalog", "rows", node.name, *scope]),
        note="In the dbt project's folder, this fetches a few of them from the warehouse.",
    )


def applied_sql_by_node(connection: Connection, node_ids: Iterable[int]) -> dict[int, str]:
    """The compiled SQL that last built each."""
    table = tables.nodes
    digests = {
        node_id: decode_digests(marks).sql
        for batch in batches(node_ids)
        for node_id, marks in fetch(connection, select(table.c.id, table.c.marks).where(table.c.id.in_(batch)))
    }
    return read_sql(connection, digests)


def source_collections(view: EnvironmentView) -> list[SourceCollection]:
    grouped: dict[tuple[str, str], list[ResourceEntry]] = {}
    sources = in_order(view, (each for each, node in view.nodes.items() if node.kind is Kind.SOURCE))
    for entry in entries(view, sources):
        grouped.setdefault((view.nodes[entry.unique_id].fqn[-2], entry.package), []).append(entry)

    def collection(name: str, package: str, members: list[ResourceEntry]) -> SourceCollection:
        level = worst(each.health for each in members)
        reasons = [f"{each.name}: {each.reasons[0]}" for each in members if each.health == level != "healthy"]
        return SourceCollection(name, package, level, tuple(reasons or ["all of its sources are healthy"]), members)

    return [collection(*key, members) for key, members in grouped.items()]


def _source(source: Source, freshness: FreshnessResult | None) -> SourceFacts:
    def after(word: str, rule: FreshnessRule | None) -> str | None:
        return f"{word} after {counted(rule.count, rule.period)}" if rule else None

    rule = ", ".join(filter(None, (after("warn", source.warn_after), after("error", source.error_after))))
    return SourceFacts(source.name, source.description, source.loader, source.loaded_at, rule or None, freshness)
