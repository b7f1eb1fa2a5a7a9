"""Compares the tables that a review built with production's, within the bounds on cost that `measure` keeps."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from attrs import Factory, define, frozen
from msgspec import Struct
from msgspec.structs import replace

from dbtol.dbt.queries import Answer, Connection, Query
from dbtol.dbt.query_bounds import bounds_of, is_turned_off
from dbtol.dbt.table_listing import ListedTable, Listing, list_tables
from dbtol.errors import DbtOlError
from dbtol.governance.diff.nodes import renamed
from dbtol.governance.review.building import Build
from dbtol.governance.review.comparison_sql import Pair, Tables, by_key_sql, count_sql, pair_of, whole_rows_sql
from dbtol.governance.review.keys import declared_keys, tested_columns
from dbtol.governance.review.run_time_columns import RunTimeColumns
from dbtol.lineage.trace_cache import TraceCache
from dbtol.messages import log
from dbtol.model import Column, Kind, Node, Project
from dbtol.warehouses import warehouse_for
from dbtol.wording import counted

# PostgreSQL allows a query 1,664 expressions.
_MOST_COLUMNS = 1500


class DataChange(Struct, frozen=True, omit_defaults=True):
    # None for a new table.
    rows_before: int | None
    rows_after: int
    added: int
    removed: int
    key: tuple[str, ...] = ()
    # With a key: for each other column, the rows of both tables in which it differs.
    changed: dict[str, int] | None = None
    # Declared keys that repeat or are null in one of the tables.
    not_unique: tuple[str, ...] = ()
    columns_added: tuple[str, ...] = ()
    columns_removed: tuple[str, ...] = ()
    # By column, its types before and after.
    retyped: dict[str, tuple[str, str]] = {}
    # By column, why it was not compared.
    left_out: dict[str, str] = {}
    # The compared columns that depend on the run's time as well as on data, such as an age.
    reads_clock: tuple[str, ...] = ()
    # Only the rows of `meta.measure.filter` were read.
    filtered: bool = False

    @property
    def rows_differ(self) -> bool:
        return bool(self.added or self.removed or any((self.changed or {}).values()))

    @property
    def is_same(self) -> bool:
        is_reshaped = self.columns_added or self.columns_removed or self.retyped
        return not (self.rows_differ or is_reshaped or self.rows_before is None)


@define
class Comparison:
    """Of one table. It tries each key in turn, and then whole rows."""

    tables: Tables
    # By name in lower case.
    columns: dict[str, Pair]
    keys: list[tuple[str, ...]]
    found: DataChange
    # The columns that the build's own tests have shown to be keys of the new table.
    tested: Collection[str] = ()

    def sql(self) -> str:
        if self.found.rows_before is None:
            return count_sql(self.tables)
        if self.keys:
            key = [self.columns[each] for each in self.keys[0]]
            # A cast could make two values one.
            is_tested = len(key) == 1 and self.keys[0][0] in self.tested and key[0].name not in self.found.retyped
            return by_key_sql(self.tables, key, self._others(), is_tested=is_tested)
        return whole_rows_sql(self.tables, list(self.columns.values()))

    def take(self, answer: Answer) -> bool:
        """Whether that settles it."""
        counts = [int(cell.partition(".")[0]) if cell else 0 for cell in answer.rows[0]]
        if self.found.rows_before is None:
            self.found = replace(self.found, rows_after=counts[0], added=counts[0])
            return True
        before, after = counts[:2]
        self.found = replace(self.found, rows_before=before, rows_after=after)
        if not self.keys:
            self.found = replace(self.found, added=counts[2], removed=counts[3])
            return True
        key, matched = tuple(self.columns[each].name for each in self.keys[0]), counts[4]
        if counts[2:4] != [before, after]:
            self.found = replace(self.found, not_unique=(*self.found.not_unique, ", ".join(key)))
            del self.keys[0]
            return False
        changed = {each.name: count for each, count in zip(self._others(), counts[5:], strict=True)}
        self.found = replace(self.found, added=after - matched, removed=before - matched, key=key, changed=changed)
        return True

    def _others(self) -> list[Pair]:
        return [pair for name, pair in self.columns.items() if name not in self.keys[0]]


@frozen
class Compared:
    tables: dict[str, Comparison] = Factory(dict)
    # By unique id, why a table was not.
    left_out: dict[str, str] = Factory(dict)


def compare_tables(
    connection: Connection, change: Project, production: Project, built: Build, traces: TraceCache | None
) -> Compared:
    compared, nodes = Compared(), []
    for node in (change.nodes[each] for each in sorted(built.tables)):
        if reason := _why_not(node):
            compared.left_out[node.unique_id] = reason
        else:
            nodes.append(node)
    if not nodes:
        return compared
    log.info("comparing %s with production's", counted(len(nodes), "table"))
    planner = _Planner(connection, change, production, nodes, traces)
    waiting = {}
    for node in nodes:
        try:
            waiting[node.unique_id] = planner.plan(node, built)
        except DbtOlError as error:
            compared.left_out[node.unique_id] = error.message
    while waiting:
        queries = [Query(each.sql()) for each in waiting.values()]
        answers = connection.run(queries, connection.options.settings.query_timeout)
        for unique_id, answer in zip(list(waiting), answers, strict=True):
            if answer.error:
                compared.left_out[unique_id] = f"its query failed: {answer.error}"
                del waiting[unique_id]
            elif waiting[unique_id].take(answer):
                compared.tables[unique_id] = waiting.pop(unique_id)
    return compared


def _why_not(node: Node) -> str | None:
    """As far as it is known without the warehouse."""
    if node.kind is Kind.SNAPSHOT:
        return "it is a snapshot, and only production's has its history"
    if node.materialized == "view" and "measure" not in node.meta:
        return "it is a view, and has no `meta.measure: true`"
    return "meta.measure turns it off" if is_turned_off(node) else None


class _Planner:
    def __init__(
        self,
        connection: Connection,
        change: Project,
        production: Project,
        nodes: Sequence[Node],
        traces: TraceCache | None,
    ) -> None:
        self._settings, self._warehouse = connection.options.settings, warehouse_for(connection.location.adapter)
        self._old: Mapping[str, Node] = {**renamed(production, change), **production.nodes}
        self._clocks = RunTimeColumns(production, traces), RunTimeColumns(change, traces)
        self._tests = defaultdict(list)
        for test in change.nodes.values():
            self._tests[test.test and test.test.subject].append(test)
        both = (*nodes, *(self._old[each.unique_id] for each in nodes if each.unique_id in self._old))
        self._listing: Listing = list_tables(connection, (each.relation for each in both if each.relation))

    def plan(self, node: Node, built: Build) -> Comparison:
        """Raises with the reason if it must not be read."""
        old = self._old.get(node.unique_id)
        sides = [
            self._listed(node, "its table"),
            *([self._listed(old, "production's")] if old and old.relation else []),
        ]
        bounds = [bounds_of(node, each, self._settings) for each in sides]
        if refusal := next(filter(None, (each.refusal for each in bounds)), None):
            raise DbtOlError(refusal)
        tables = Tables(sides[-1].facts.relation, sides[0].facts.relation, bounds[0].filter)
        if old is None or len(sides) == 1:
            return Comparison(tables, {}, [], DataChange(None, 0, 0, 0, filtered=bool(tables.condition)))
        after, before = map(_columns, sides)
        shared = [name for name in after if name in before]
        left_out = dict.fromkeys(shared[_MOST_COLUMNS:], f"only the first {_MOST_COLUMNS:,} columns are")
        left_out |= {name: "it holds the run's time" for name in shared if self._holds_run_time(old, node, name)}
        left_out |= {name: "meta.measure turns it off" for name in shared if name in bounds[0].columns_off}
        pairs = {name: pair_of(before[name], after[name], self._warehouse) for name in shared if name not in left_out}
        keys = declared_keys(node, self._tests[node.unique_id])
        types = {after[name].name: (before[name].data_type or "", after[name].data_type or "") for name in shared}
        found = DataChange(
            *(0, 0, 0, 0),
            columns_added=tuple(each.name for name, each in after.items() if name not in before),
            columns_removed=tuple(each.name for name, each in before.items() if name not in after),
            retyped={name: (was, now) for name, (was, now) in types.items() if was.lower() != now.lower()},
            left_out={after[name].name: reason for name, reason in left_out.items()},
            reads_clock=tuple(pairs[name].name for name in pairs if self._clocks[1].reads_clock(node.unique_id, name)),
            filtered=bool(tables.condition),
        )
        passed = (each for each in self._tests[node.unique_id] if built.results.get(each.unique_id) == "success")
        usable = [key for key in keys if pairs.keys() >= set(key)]
        return Comparison(tables, pairs, usable, found, tested_columns(passed))

    def _holds_run_time(self, old: Node, new: Node, column: str) -> bool:
        before, after = self._clocks
        return after.has(new.unique_id, column) and (not old.compiled_sql or before.has(old.unique_id, column))

    def _listed(self, node: Node, whose: str) -> ListedTable:
        assert node.relation is not None
        if table := self._listing.tables.get(node.relation):
            return table
        raise DbtOlError(f"{whose}, {node.relation.dotted}, cannot be read: {self._listing.errors[node.relation]}")


def _columns(table: ListedTable) -> dict[str, Column]:
    """By name in lower case. BigQuery's catalog lists a struct's fields after it, as `address.city`."""
    columns = table.facts.columns
    nested = tuple(f"{each.name}." for each in columns if re.match(r"(?i)struct|array|record", each.data_type or ""))
    found: dict[str, Column] = {}
    for each in columns:
        if not each.name.startswith(nested):
            # Two may differ only in case.
            found[f'"{each.name}"' if each.name.lower() in found else each.name.lower()] = each
    return found
