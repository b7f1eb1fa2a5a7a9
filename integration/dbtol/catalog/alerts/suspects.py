"""What changed just before an incident: the edits, commits, columns and anomalies upstream since its last pass."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from difflib import unified_diff
from itertools import islice

import msgspec
from attrs import frozen
from sqlalchemy import Connection, select

from dbtol.catalog.alerts.causes import involved, subjects
from dbtol.catalog.alerts.history import ROUNDING, last_pass, node_results, results_of
from dbtol.catalog.alerts.records import Cause, StoredIncident, Suspect
from dbtol.catalog.anomalies.records import Anomaly
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import batches, fetch, fetch_values
from dbtol.catalog.store.documents import NodeDigests, RunSummary, decode_digests, read_sql
from dbtol.lineage.graph.column_graph import ColumnId, column_key
from dbtol.model.graph_walks import reachable
from dbtol.wording import listed

_MOST_SUSPECTS = 20
_DIFF_LINES, _DIFF_WIDTH = 40, 300
# difflib may take quadratic time.
_LONGEST_COMPARED_LINES = 5000
# A description or a tag breaks nothing.
_EDITS = ("SQL", "rows", "dependencies", "materialization", "relation", "config")
# A comment matches outside the group.
_TOKEN = re.compile(r"""--[^\n]*|/\*.*?(?:\*/|\Z)|('[^']*'|"[^"]*"|\w+|\S)""", re.DOTALL)
# An error and a line of SQL may share these, and have nothing to do with each other.
_KEYWORDS = frozenset("a and as by case cast end from in is join not null of on or select to when where".split())
_KINDS = ("edit", "columns", "anomaly")


@frozen
class _Period:
    since: datetime
    until: datetime

    def __contains__(self, at: datetime) -> bool:
        return self.since + ROUNDING < at <= self.until + ROUNDING


@frozen
class _Change:
    suspect: Suspect
    node: str
    # Those of the columns that changed, or on the lines that did.
    names: frozenset[str]


def suspects_of(view: EnvironmentView, incident: StoredIncident) -> list[Suspect]:
    if incident.suspects is not None:
        return incident.suspects
    with view.database.reading() as connection:
        return find_suspects(connection, view, incident.cause)


def find_suspects(connection: Connection, view: EnvironmentView, cause: Cause) -> list[Suspect]:
    """The likeliest first: a change that names the failing column, then one on that column's path, then the nearest."""
    if cause.kind == "silence":
        return []
    results = results_of(connection, view, cause)
    passed = last_pass(cause, results)
    upstream = [] if cause.kind == "run" else list(reachable(involved(view, cause), view.parents))
    digests = _digests(connection, view, upstream)
    added = digests[upstream[0]].presence if upstream else None
    since = cause.usual_at or (passed.at if passed else added.before if added else None)
    if since is None:
        return []
    later = [each for each in results if each.at > since + ROUNDING]
    # Later failures tell nothing of how it began. But any build between two measurements may be the cause.
    period = _Period(since, min(cause.at, later[0].at) if later and not cause.usual_at else cause.at)
    first = next((each for each in reversed(later) if each.at in period), later[0] if later else None)
    changes = [*_edits(connection, view, digests, period), *_anomalies(connection, view, cause, upstream, period)]
    ranked = _ranked(view, cause, changes, upstream)[:_MOST_SUSPECTS]
    return [*ranked, *(_commit(passed.run, first.run) if passed and first else ())]


def _ranked(view: EnvironmentView, cause: Cause, changes: list[_Change], upstream: list[str]) -> list[Suspect]:
    traced = _traced_columns(view, cause) if changes[1:] else {}
    in_error = _names(cause.detail or "")
    distances = {unique_id: index for index, unique_id in enumerate(upstream)}

    def rank(change: _Change) -> tuple[object, ...]:
        named = change.names & (in_error | traced.get(change.node, set()))
        is_on_path = change.node in traced or change.node == cause.unique_id
        return not named, not is_on_path, _KINDS.index(change.suspect.kind), distances[change.node]

    return [each.suspect for each in sorted(changes, key=rank)]


def _traced_columns(view: EnvironmentView, cause: Cause) -> dict[str, set[str]]:
    """By node, the columns that the failing one is made from."""
    graph, found = view.column_graph(), defaultdict(set)
    starts = [ColumnId(each, column_key(cause.column.strip('"`'))) for each in subjects(view, cause) if cause.column]
    for column in reachable(
        starts,
        lambda column: [edge.source for edge in graph.inputs(column) or ()],
        prefetch=lambda columns: graph.load(each.node for each in columns),
    ):
        found[column.node].add(column.column)
    return found


def _digests(connection: Connection, view: EnvironmentView, unique_ids: Iterable[str]) -> dict[str, NodeDigests]:
    table = tables.nodes
    return {
        unique_id: decode_digests(marks)
        for batch in batches(view.ids[each] for each in unique_ids)
        for unique_id, marks in fetch(connection, select(table.c.unique_id, table.c.marks).where(table.c.id.in_(batch)))
    }


def _edits(
    connection: Connection, view: EnvironmentView, digests: Mapping[str, NodeDigests], period: _Period
) -> Iterator[_Change]:
    compiled = _compiled_changes(connection, [view.ids[each] for each in digests], period)
    for unique_id, held in digests.items():
        label, sql = view.nodes[unique_id].label, compiled.get(view.ids[unique_id])
        noted = [each for each in (held.code_change, held.words_change) if each and each.at in period]
        edited = [word for word in _EDITS if any(word in each.words for each in noted)]
        if sql and sql.is_cosmetic and edited in ([], ["SQL"]):
            continue
        if held.presence and held.presence.before and held.presence.at in period:
            words, at = f"{label} was added", held.presence.at
        elif edited:
            words, at = f"{label} was edited ({', '.join(edited)})", max(each.at for each in noted)
        # The code of a build that failed is not stored, and a macro or a variable changes only the compiled SQL.
        elif sql and not sql.always_differs:
            words, at = f"the compiled SQL of {label} changed", sql.at
        else:
            continue
        diff = _diff(sql.old, sql.new) if sql else []
        shown = "\n".join(line[:_DIFF_WIDTH] for line in diff[:_DIFF_LINES]) + ("\n..." if diff[_DIFF_LINES:] else "")
        names = _names(" ".join(line for line in diff if line.startswith(("+", "-"))))
        yield _Change(Suspect("edit", words, at, unique_id, shown or None), unique_id, names)


@frozen
class _CompiledChange:
    at: datetime
    old: str
    new: str
    # As SQL that holds the day or the invocation's id does.
    always_differs: bool

    @property
    def is_cosmetic(self) -> bool:
        """Only comments and layout differ."""
        old, new = (list(filter(None, _TOKEN.findall(each))) for each in (self.old, self.new))
        return old == new


def _compiled_changes(connection: Connection, node_ids: list[int], period: _Period) -> dict[int, _CompiledChange]:
    statements = tables.statements
    # Only a node that has had other SQL since then can have changed.
    retired = select(statements.c.node_id).where(statements.c.retired_at >= period.since).distinct()
    changed = set(fetch_values(connection, retired)).intersection(node_ids)
    found = {}
    for node_id, results in node_results(connection, changed, tables.results.c.sql_digest.is_not(None)).items():
        before = [each.sql_digest for each in results if each.at <= period.since + ROUNDING][-3:]
        during = [each for each in results if each.at in period]
        if before and during and before[-1] != during[-1].sql_digest:
            old, new = (read_sql(connection, {node_id: each}) for each in (before[-1], during[-1].sql_digest))
            if old and new:
                found[node_id] = _CompiledChange(during[-1].at, old[node_id], new[node_id], len(set(before)) == 3)
    return found


def _diff(old: str, new: str) -> list[str]:
    sides = ([line for line in each.splitlines() if line.strip()][:_LONGEST_COMPARED_LINES] for each in (old, new))
    return list(islice(unified_diff(next(sides), next(sides), n=1, lineterm=""), 2, None))


def _anomalies(
    connection: Connection, view: EnvironmentView, cause: Cause, upstream: Iterable[str], period: _Period
) -> Iterator[_Change]:
    table, wanted = tables.anomalies, {view.ids[each]: each for each in upstream}
    query = select(table.c.node_id, table.c.body).filter_by(environment_id=view.environment.id)
    in_error, seen = _names(cause.detail or ""), set()
    for node_id, body in fetch(connection, query.where(table.c.at > period.since).order_by(table.c.at)):
        anomaly, unique_id = msgspec.json.decode(body, type=Anomaly), wanted.get(node_id)
        is_itself = (unique_id, anomaly.kind) == (cause.unique_id, cause.kind)
        if unique_id is None or is_itself or anomaly.kind == "duration":
            continue
        # An incident of values is at their origin, so no other column's values lead to it.
        if anomaly.kind == cause.kind == "values":
            continue
        # Rows and values do not change a table's columns.
        if cause.kind == "schema" and anomaly.kind != "schema":
            continue
        columns = [anomaly.column] if anomaly.column else [each.column for each in anomaly.columns]
        names = frozenset(map(column_key, columns))
        # A change of columns is seen only by the next catalog.json, which may follow the failure.
        is_in_time = anomaly.at in period or names & in_error
        if is_in_time and (row_of_them := (node_id, anomaly.series, anomaly.since)) not in seen:
            seen.add(row_of_them)
            changed = listed((each.words for each in anomaly.columns), len(anomaly.columns))
            words = f"{view.nodes[unique_id].label}: {changed or anomaly.words}"
            suspect = Suspect("columns" if anomaly.columns else "anomaly", words, anomaly.at, unique_id)
            yield _Change(suspect, unique_id, names)


def _commit(old: RunSummary, new: RunSummary) -> Iterator[Suspect]:
    if old.commit and new.commit and old.commit != new.commit:
        yield Suspect("commit", f"the project went from commit {old.commit[:8]} to {new.commit[:8]}", new.started_at)


def _names(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W\d]\w*", text.casefold())) - _KEYWORDS
