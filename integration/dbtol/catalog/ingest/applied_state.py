"""Applied state: a node's code is as it was last built, and the rest as the newest manifest has it."""

from collections.abc import Container, Mapping
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import delete, insert

from dbtol.catalog.anomalies.columns import record_column_changes
from dbtol.catalog.ingest.change_history import ChangeHistory, set_latest_change
from dbtol.catalog.ingest.column_lineage import refresh_columns
from dbtol.catalog.ingest.node_changes import what_changed
from dbtol.catalog.ingest.node_records import NodeRecord, NodeRecords
from dbtol.catalog.ingest.run_history import executed, invocation_key
from dbtol.catalog.ingest.semantic_layer import refresh_semantic_layer
from dbtol.catalog.store import tables
from dbtol.catalog.store.documents import BUILT, FACTS, UNFINISHED, Definition, LastResult, NodeState, digest
from dbtol.lineage.tables.standing_tables import is_refreshed, keeps_table_of, was_created
from dbtol.lineage.trace_cache import TraceCache
from dbtol.model import (
    Column,
    FreshnessResult,
    Invocation,
    Kind,
    Node,
    NodeResult,
    Outcome,
    Project,
    Run,
    Status,
    TableFacts,
)
from dbtol.model.graph_walks import reachable
from dbtol.model.project import BUILT_KINDS, TEST_KINDS
from dbtol.secrets.replay import WITHHELD

# The fields of a node that only a build changes.
_CODE = (
    "raw_sql depends_on macros refs relation materialized incremental snapshot seed_header checksum language".split()
)
_NOT_BY_THEMSELVES = TEST_KINDS | {Kind.OPERATION, Kind.ANALYSIS, Kind.OTHER}
_CHECKS_KEPT = 8
_encode_sorted = msgspec.json.Encoder(enc_hook=dict, order="deterministic").encode


def apply_run(
    nodes: NodeRecords, run: Run, manifest_at: datetime, newest_at: datetime | None, cache: TraceCache
) -> None:
    """`newest_at` is the time of the newest manifest that the environment had before this run."""
    history = ChangeHistory(nodes, manifest_at, newest_at)
    project = run.project or Project(run.invocation.project_name, adapter="", nodes={})
    results = {result.unique_id: result for result in executed(run)}
    built: Mapping[str, datetime] = {}
    added_to = _added_to(nodes, project, results, run.invocation.full_refresh)
    if run.project:
        results = {each: result for each, result in results.items() if each in project.nodes}
        built = _apply_manifest(nodes, run, project, results, history, manifest_at)
    else:
        for unique_id in (*results, *(each.unique_id for each in run.freshness)):
            record = nodes.records.get(unique_id) or nodes.define_by_id(unique_id)
            history.note_presence(record, present=True)
            record.digests.logged_at = max(manifest_at, record.digests.logged_at or manifest_at)
    for unique_id, result in results.items():
        history.note_result(nodes.records[unique_id])
        _apply_result(nodes.records[unique_id], result, run.invocation)
    for checked in run.freshness:
        if checked.unique_id in nodes.records:
            _apply_check(nodes.records[checked.unique_id].state, checked)
    facts = _apply_facts(nodes, project.tables)
    _decide_what_shows(nodes, project.name)
    nodes.save()
    nodes.save_documents()
    record_column_changes(nodes, project, facts)
    FACTS.write(nodes.connection, facts)
    _save_links(nodes)
    if nodes.changed:
        refresh_columns(nodes, project, built.keys(), added_to, cache)
        refresh_semantic_layer(nodes, project.adapter)
        nodes.save()


def _added_to(
    nodes: NodeRecords, project: Project, results: Mapping[str, NodeResult], full_refresh: bool
) -> dict[str, datetime]:
    """The tables that a build in this run would keep, and when each was last built."""
    found = {}
    for unique_id, node in project.nodes.items():
        record = nodes.records.get(unique_id)
        if record and record.state.built_at and node.relation and record.summary.relation == node.relation.dotted:
            is_kept = keeps_table_of(node, project.adapter, record.summary.materialized)
            if is_kept and not is_refreshed(node, full_refresh) and not was_created(node, results.get(unique_id)):
                found[unique_id] = record.state.built_at
    return found


def has_sound_manifest(run: Run) -> bool:
    """A failed parse can leave a manifest that lacks nodes, or parts of them. A failed hook spoils nothing."""
    invocation = run.invocation
    got_past_parsing = invocation.outcome is not Outcome.ERROR or invocation.parsed or run.results or run.freshness
    return bool(run.project and run.project.nodes and got_past_parsing)


def _apply_manifest(
    nodes: NodeRecords,
    run: Run,
    project: Project,
    results: Mapping[str, NodeResult],
    history: ChangeHistory,
    manifest_at: datetime,
) -> dict[str, datetime]:
    """Returns the nodes whose code ran here later than any that we held, and when."""
    sound = has_sound_manifest(run)
    standing = {each for each in results if (record := nodes.records.get(each)) and record.state.built_at}
    made = {
        each: result
        for each, result in results.items()
        if result.status in BUILT and project.nodes[each].kind in BUILT_KINDS
    }
    first_builds = made.keys() - standing
    # A failed build leaves a table as it was, so its code counts only until a build has succeeded.
    ran = _ran(project, {each: result for each, result in results.items() if each in made or each not in standing})
    held = {each: record.digests.code_at for each in ran.keys() - first_builds if (record := nodes.records.get(each))}
    built = {each: at for each, at in ran.items() if (before := held.get(each)) is None or at > before}
    _apply_definitions(nodes, project, _ran(project, made).keys() - first_builds, built.keys(), history, sound=sound)
    for unique_id in project.nodes if sound else ():
        history.note_presence(nodes.records[unique_id], present=True)
    if sound and _is_whole(run, project):
        for unique_id in nodes.records.keys() - project.nodes.keys():
            history.note_presence(nodes.records[unique_id], present=False)
        history.note_whole_manifest()
    for unique_id in ran.keys() - results.keys():
        history.note_result(nodes.records[unique_id])
    for unique_id, at in built.items():
        _apply_sql(nodes, nodes.records[unique_id], project.nodes[unique_id].compiled_sql, at)
    return built


def _is_whole(run: Run, project: Project) -> bool:
    """Whether dbt is known to have got past parsing. Plain dbt leaves no word of a parse that failed."""
    invocation = run.invocation
    if project.invocation_id == invocation.invocation_id:
        return invocation.command != "parse" or invocation.job is not None
    if run.freshness and project.generated_at and run.freshness[0].checked_at >= project.generated_at:
        return True
    return bool(run.results) and all(result.unique_id in project.nodes for result in run.results or ())


def _ran(project: Project, results: Mapping[str, NodeResult]) -> dict[str, datetime]:
    """The nodes whose code ran here, and when."""
    ran = {
        unique_id: result.ended_at
        for unique_id, result in results.items()
        if result.status not in UNFINISHED and (result.sql or result.status is Status.SUCCESS)
    }
    ephemeral = {each for each, node in project.nodes.items() if node.is_ephemeral}

    def inlined(unique_id: str) -> list[str]:
        return [parent for parent in project.nodes[unique_id].depends_on if parent in ephemeral]

    for unique_id, child in reachable(list(ran), inlined).items() if ephemeral else ():
        ran[unique_id] = ran[child or unique_id]
    return ran


def _apply_definitions(
    nodes: NodeRecords,
    project: Project,
    rebuilt: Container[str],
    built: Container[str],
    history: ChangeHistory,
    *,
    sound: bool,
) -> None:
    offers = {}
    for unique_id, node in project.nodes.items():
        # dbt lists a node's macros in no fixed order.
        kept = replace(node, compiled_sql=None, macros=tuple(sorted(node.macros)))
        offered = Definition(kept, project.owners(node), addresses=project.owner_addresses(node))
        record = nodes.records.get(unique_id)
        if record is None or record.digests.definition is None:
            nodes.define(offered, _stored_digest(offered))
        elif sound:
            offers[unique_id] = offered
    differing = {each for each in offers if _stored_digest(offers[each]) != nodes.records[each].digests.definition}
    stored = nodes.definitions(nodes.records[each] for each in differing)
    live = project.nodes.keys() if history.is_newest else {each for each, r in nodes.records.items() if r.state.defined}
    for unique_id, offered in offers.items():
        record = nodes.records[unique_id]
        in_words: list[str] = []
        in_code: list[str] = []
        if held := stored.get(record.id):
            in_words, in_code = _differences(held.node, offered.node)
            keeps_code = held.node.kind in BUILT_KINDS and record.digests.code_at and unique_id not in built
            words = offered if history.is_newest else held
            code = held if keeps_code or not (history.is_newest or unique_id in built) else offered
            merged = replace(
                words, node=_with_code(words.node, code.node, live), built_contract=_built_contract(words.node, code)
            )
            if (mark := _stored_digest(merged)) != record.digests.definition:
                nodes.define(merged, mark)
        newest_parents = offered.node.depends_on if history.is_newest else record.state.new_parents
        record.state.new_parents = tuple(each for each in newest_parents if each not in record.summary.depends_on)
        history.note_words(record, in_words)
        if unique_id in rebuilt:
            history.note_code(record, in_code, is_last_build=unique_id in built)


def _differences(held: Node, offered: Node) -> tuple[list[str], list[str]]:
    """In what any manifest may change, and in what only a build does."""
    if held.kind not in BUILT_KINDS:
        return what_changed(held, offered), []
    return what_changed(held, replace(offered, **_code_of(held))), what_changed(
        held, replace(held, **_code_of(offered))
    )


def _with_code(newest: Node, built: Node, live: Container[str]) -> Node:
    """Once a parent is renamed or removed, the newest parents stand in. Or the node would lose all that is upstream."""
    code = _code_of(built)
    if len(parents := [each for each in built.depends_on if each in live]) < len(built.depends_on):
        code["depends_on"] = tuple(dict.fromkeys((*parents, *newest.depends_on)))
    return replace(newest, **code)


def _built_contract(newest: Node, built: Definition) -> tuple[Column, ...] | None:
    """None if the newest manifest has the same one."""

    def contract_of(node: Node) -> tuple[Column, ...]:
        return tuple(Column(each.name, quoted=each.quoted) for each in node.columns) if node.has_contract else ()

    contract = contract_of(built.node) if built.built_contract is None else built.built_contract
    return None if contract == contract_of(newest) else contract


def _code_of(node: Node) -> dict[str, Any]:
    return {name: getattr(node, name) for name in _CODE}


def _stored_digest(definition: Definition) -> str:
    """Tells whether the stored copy is current, which is not whether users would call it changed."""
    return digest(_encode_sorted(definition))


def _apply_sql(nodes: NodeRecords, record: NodeRecord, sql: str | None, at: datetime) -> None:
    record.digests.code_at = at
    if record.digests.outdated:
        nodes.changed.add(record.summary.unique_id)
    if sql:
        nodes.set_sql(record, sql, at)
        record.digests.withheld = sql == WITHHELD


def _apply_result(record: NodeRecord, result: NodeResult, invocation: Invocation) -> None:
    state = record.state
    latest = LastResult(
        status=result.status,
        at=result.ended_at,
        seconds=result.seconds,
        invocation_id=invocation_key(invocation),
        message=result.message,
        failures=result.failures,
        row_limit=invocation.row_limit_on(result),
        store_failures=invocation.store_failures,
    )
    finished, on_all_rows = state.last_finished, state.last_on_all_rows
    if result.status not in UNFINISHED:
        finished = _later(finished, latest)
        on_all_rows = on_all_rows if latest.row_limit else _later(on_all_rows, latest)
    state.last = _later(state.last, latest)
    state.earlier = finished if state.last.status in UNFINISHED else None
    state.before_row_limit = on_all_rows if state.row_limit else None
    if result.status in BUILT and record.summary.kind in BUILT_KINDS:
        state.built_at = max(latest.at, state.built_at or latest.at)
    if result.status is Status.FAIL and record.summary.kind is Kind.TEST:
        state.failed_at = max(latest.at, state.failed_at or latest.at)


def _apply_check(state: NodeState, checked: FreshnessResult) -> None:
    state.checks = tuple(sorted({*state.checks, checked.checked_at})[-_CHECKS_KEPT:])
    if state.freshness is None or checked.checked_at > state.freshness.checked_at:
        state.freshness = checked


def _later(held: LastResult | None, offered: LastResult) -> LastResult:
    return offered if held is None or offered.at > held.at else held


def _apply_facts(nodes: NodeRecords, seen: Mapping[str, TableFacts]) -> dict[int, TableFacts]:
    """What catalog.json says that is new."""
    newer = {}
    for unique_id, facts in seen.items():
        record = nodes.records.get(unique_id)
        if record is None or (record.digests.facts_at and record.digests.facts_at >= facts.seen_at):
            continue
        # A target directory keeps the catalog.json of whichever target last generated one.
        named = (record.summary.relation or "").lower().split(".")
        if all(
            mine == its for mine, its in zip(named[::-1], facts.relation.dotted.lower().split(".")[::-1], strict=False)
        ):
            newer[record.id] = facts
            record.digests.facts_at = facts.seen_at
            mark = digest(_encode_sorted(facts.columns))
            # The same columns as last time may still correct those that a table was taken to keep.
            if mark != record.digests.facts or record.digests.outdated:
                record.digests.facts = mark
                nodes.changed.add(unique_id)
    return newer


def _decide_what_shows(nodes: NodeRecords, project_name: str) -> None:
    defined = {each: record for each, record in nodes.records.items() if record.state.defined}

    def has_run(record: NodeRecord) -> bool:
        last, removed_at = record.state.last, record.digests.removed_at
        return last is not None and (removed_at is None or last.at > removed_at)

    for record in defined.values():
        node = record.summary
        public = node.kind is Kind.MODEL and node.access == "public"
        record.state.external = public and node.package != project_name and not has_run(record)

    def without_results(unique_id: str) -> list[str]:
        record = defined[unique_id]
        named = () if record.state.external else (*record.summary.depends_on, *record.state.awaited_parents)
        parents = [each for each in named if each in defined]
        return [each for each in parents if defined[each].state.external or _is_ephemeral(defined[each])]

    by_themselves = (
        each
        for each, record in defined.items()
        if (has_run(record) if record.summary.kind in BUILT_KINDS else record.summary.kind not in _NOT_BY_THEMSELVES)
    )
    shown: set[str] = {*reachable(list(by_themselves), without_results)}
    shown.update(
        each
        for each, record in defined.items()
        if record.summary.kind in TEST_KINDS
        and (has_run(record) or all(node in shown for node in record.summary.tested))
    )
    for unique_id, record in nodes.records.items():
        if record.state.shown != (unique_id in shown):
            record.state.shown = unique_id in shown
            nodes.changed.add(unique_id)
        set_latest_change(record)


def _is_ephemeral(record: NodeRecord) -> bool:
    return record.summary.materialized == "ephemeral"


def _save_links(nodes: NodeRecords) -> None:
    external = {each for each, record in nodes.records.items() if record.state.shown and record.state.external}
    rows = [
        {"environment_id": nodes.environment_id, "model": parent, "referrer": unique_id}
        for unique_id, record in (nodes.records.items() if external else ())
        if record.state.shown and not record.state.external and not record.summary.test
        for parent in external.intersection(record.summary.depends_on)
    ]
    nodes.connection.execute(delete(tables.links).filter_by(environment_id=nodes.environment_id))
    if rows:
        nodes.connection.execute(insert(tables.links), rows)
