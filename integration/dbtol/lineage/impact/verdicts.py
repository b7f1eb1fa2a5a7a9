"""What a change breaks, what it alters, and what it leaves as it is."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Literal

from attrs import frozen

from dbtol.lineage.code.hidden_reads import column_tests, mentions
from dbtol.lineage.graph.column_graph import ColumnId, column_key
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.lineage.impact.change import Change, Difference
from dbtol.lineage.impact.deploy import Refresh, refresh_warning, standing_table, why_refresh
from dbtol.lineage.impact.own_effects import OwnEffects
from dbtol.lineage.impact.reach import COLUMN_ORDER, Impact, ImpactPaths, impact_of, node_of, why_reached
from dbtol.model import Kind, Node
from dbtol.model.project import BUILT_KINDS, TEST_KINDS
from dbtol.wording import listed

Verdict = Literal["breaks", "changes"]


@frozen
class NodeImpact:
    unique_id: str
    verdict: Verdict
    # Those at fault, or those that may differ. `*` means that the rows may.
    columns: tuple[str, ...]
    reason: str
    # From the edit.
    path: tuple[str, ...]
    owner: tuple[str, ...] = ()


def judge(change: Change) -> "Verdicts":
    return Verdicts(change, OwnEffects(change))


class Verdicts:
    """Carries what a change does to each node itself on through the graph."""

    def __init__(self, change: Change, own: OwnEffects) -> None:
        self.own = own
        self._change = change
        self._graph = change.graph
        self._differences = {each: found for each, found in own.differences.items() if Kind.of(each) not in TEST_KINDS}
        self._origins = dict(own.origins)
        self._walk()
        while due := [
            each for each in change.links if self._is_reached(each.parent) and each.child not in self._impact.nodes
        ]:
            for link in due:
                self._differences[link.child] = Difference(link.reason)
                self._origins.setdefault(link.child, link.parent)
            self._walk()
        self._paths = ImpactPaths(self._graph, self._impact, self._origins)

    def _is_reached(self, unique_id: str) -> bool:
        return any(unique_id in each for each in (self._differences, self._impact.nodes, self._columns))

    def _walk(self) -> None:
        whole, columns = [], []
        for unique_id, difference in self._differences.items():
            if ALL_COLUMNS in difference.columns:
                whole.append(unique_id)
            else:
                names = [*difference.columns, *([COLUMN_ORDER] if unique_id in self.own.selected else [])]
                columns += [ColumnId(unique_id, column_key(name)) for name in names]
        self._impact = impact_of(self._graph, columns=columns, nodes=whole)
        self._columns: dict[str, list[ColumnId]] = defaultdict(list)
        for column in self._impact.columns:
            self._columns[column.node].append(column)

    @cached_property
    def _changed(self) -> dict[str, None]:
        """The nodes whose data would differ, if nothing failed."""
        return dict.fromkeys([*self._differences, *self._columns, *self._impact.nodes])

    @cached_property
    def impacts(self) -> Mapping[str, NodeImpact]:
        """Of all that is not untouched, but for the tests that merely read what differs."""
        failures = self.own.failures
        tables = [each for each in failures if Kind.of(each) not in TEST_KINDS]
        skipped = self._skipped(impact_of(self._graph, nodes=tables), {})
        found = {each: skipped.get(each) or self._change_to(each) for each in self._changed} | skipped
        for unique_id, failure in failures.items():
            # dbt never runs an ephemeral model. Its SQL fails in each node that reads it.
            is_run = unique_id not in self._change.new.nodes or not self._change.new.nodes[unique_id].is_ephemeral
            path = self._paths.of_origin(unique_id)
            found[unique_id] = NodeImpact(
                unique_id, "breaks" if is_run else "changes", failure.columns, failure.reason, path
            )
        blocked = self._blocked_by_tests()
        found |= {
            each: row
            for each, row in self._skipped(impact_of(self._graph, nodes=blocked), blocked).items()
            if each not in found
        }
        return {each: row for each, row in found.items() if Kind.of(each) is not Kind.ANALYSIS}

    def _skipped(self, below: Impact, blocked: Mapping[str, str]) -> dict[str, NodeImpact]:
        """`below` starts at the nodes that fail, or at those that are `blocked`, each by a test that fails."""
        paths = ImpactPaths(self._graph, below, {**self._origins, **blocked})
        failing: dict[str, str] = {}
        found = {}
        for unique_id, parent in below.nodes.items():
            cause = failing[unique_id] = failing[parent] if parent else blocked.get(unique_id, unique_id)
            skips = f"{'`dbt build`' if blocked else 'dbt'} skips it" if Kind.of(unique_id) in BUILT_KINDS else ""
            reason = f"{cause} fails, so {skips}{skips and ', and '}it goes stale."
            found[unique_id] = NodeImpact(unique_id, "changes", (ALL_COLUMNS,), reason, paths.of_node(unique_id))
        return found

    def _blocked_by_tests(self) -> dict[str, str]:
        """In a build, a data test comes before what lies below all that it reads, and a unit test before its model."""

        @cache
        def below(unique_id: str) -> set[str]:
            return set(impact_of(self._graph, nodes=[unique_id]).nodes) - {unique_id}

        blocked: dict[str, str] = {}
        for test in (each for each in self.own.failures if Kind.of(each) in TEST_KINDS):
            parents = self._graph.nodes.nodes[test].depends_on
            if Kind.of(test) is Kind.UNIT_TEST or not parents:
                after = parents[:1]
            elif len(parents) == 1:
                after = self._graph.nodes.children(parents[0])
            else:
                after = sorted(set.intersection(*map(below, parents)))
            blocked.update((each, test) for each in after if Kind.of(each) in BUILT_KINDS and each not in blocked)
        return blocked

    def _change_to(self, unique_id: str) -> NodeImpact:
        own, paths = self._differences.get(unique_id), self._paths
        if own and ALL_COLUMNS in own.columns:
            return NodeImpact(unique_id, "changes", own.columns, own.reason, paths.of_origin(unique_id))
        if unique_id in self._impact.nodes:
            reason = why_reached(self._graph, self._impact, unique_id)
            return NodeImpact(unique_id, "changes", (ALL_COLUMNS,), reason, paths.of_node(unique_id))
        spelt = {column_key(name): name for name in (own.columns if own else ())}
        columns = [each for each in self._columns.get(unique_id, ()) if each.column != COLUMN_ORDER]
        names = tuple(spelt.get(each.column) or paths.spelling(each) for each in columns)
        if own:
            return NodeImpact(unique_id, "changes", names, own.reason, paths.of_origin(unique_id))
        path = paths.of_column(self._columns[unique_id][0])
        return NodeImpact(
            unique_id,
            "changes",
            names,
            f"Other values in {listed(names, len(names))}." if names else "Its columns may differ.",
            path,
        )

    def changed_tests(self) -> Iterator[NodeImpact]:
        """The others whose result may differ."""
        nodes, found, by_column = self._change.new.nodes, self.impacts, column_tests(self._change.new)
        edited = {each: one for each, one in self.own.differences.items() if Kind.of(each) in TEST_KINDS}
        for each in dict.fromkeys([*edited, *(test for table in found for test in self._graph.nodes.tests(table))]):
            if each in edited and each not in found:
                yield NodeImpact(each, "changes", (), edited[each].reason, self._paths.of_origin(each))
            elif each not in found:
                for parent in (found[table] for table in nodes[each].depends_on if table in found):
                    is_reshaped = parent.unique_id in self.own.selected
                    if columns := _tested_columns(nodes[each], parent, is_reshaped, each in by_column):
                        reason = f"It tests {parent.unique_id}, which may differ."
                        yield NodeImpact(each, "changes", columns, reason, (*parent.path, each))
                        break

    def refreshes(self) -> Iterator[Refresh]:
        """The tables that would fail, or differ from a build from nothing, without a full refresh."""
        change, own = self._change, self.own
        for unique_id in dict.fromkeys([*self._changed, *own.failures]):
            if not ((node := change.new.nodes.get(unique_id)) and (standing := standing_table(change, node))):
                continue
            row = self._change_to(unique_id) if unique_id in self._changed else None
            failure = own.failures.get(unique_id)
            is_edited = row is None or (unique_id in own.differences and unique_id not in self._origins)
            cause = node_of(row.path[0], change.new.nodes) if row and not is_edited else None
            table, selected = own.shapes.before(unique_id), own.selected.get(unique_id)
            reason = why_refresh(node, standing, table, selected, row.columns if row else (), cause)
            if reason := failure.reason if failure and failure.until_refresh else reason:
                yield Refresh(unique_id, reason, refresh_warning(change, node))


def _tested_columns(test: Node, parent: NodeImpact, is_reshaped: bool, is_by_column: bool) -> tuple[str, ...]:
    """Those of the parent's changed columns that the test may read."""
    if parent.verdict == "breaks" or ALL_COLUMNS in parent.columns:
        return (ALL_COLUMNS,)
    if test.test is None or not is_by_column:
        return parent.columns or ((ALL_COLUMNS,) if is_reshaped else ())
    text = f"{test.test.column} {test.test.arguments.get('field')} {test.config.get('where')}"
    return tuple(name for name in parent.columns if mentions(text, column_key(name)))
