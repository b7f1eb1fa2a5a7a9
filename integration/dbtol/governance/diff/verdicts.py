"""What a change breaks, what it alters, and what it leaves as it is."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from attrs import frozen

from dbtol.governance.diff.edits import Edits
from dbtol.governance.diff.hidden_links import hidden_links
from dbtol.governance.diff.meaning import Comparison, Difference, SqlComparer
from dbtol.governance.diff.nodes import code_changed
from dbtol.governance.diff.release import Release
from dbtol.governance.diff.semantic_layer import semantic_difference, semantic_failure
from dbtol.lineage.column_graph import TRACED_KINDS, ColumnId, column_key
from dbtol.lineage.impact.reach import ImpactPaths, impact_of, why_reached
from dbtol.lineage.node_lineage import ALL_COLUMNS
from dbtol.lineage.statement import Fault
from dbtol.model import Kind, Node
from dbtol.model.declared_nodes import broken_exposures
from dbtol.model.graph_walks import parents_first
from dbtol.model.project import SEMANTIC_KINDS, TABLE_KINDS

Verdict = Literal["breaks", "changes"]
# Stands for the order of a table's columns. No SQL names it, so it reaches only what may read any column.
_COLUMN_ORDER = ""
# dbt's own tests, whose result depends only on the columns that they name.
_COLUMN_TESTS = ("unique", "not_null", "accepted_values", "relationships")


@frozen
class NodeImpact:
    unique_id: str
    verdict: Verdict
    # Those at fault, or those that may differ. `*` means that the rows may.
    columns: tuple[str, ...]
    reason: str
    # From the edit.
    path: tuple[str, ...]
    owner: tuple[str, ...]


class _Cause(NamedTuple):
    difference: Difference
    # The parent whose new columns brought it about. None for an edit to the node itself.
    parent: str | None = None


class Verdicts:
    """Compares the nodes that were edited or whose parents have other columns. The graph carries that further."""

    def __init__(self, old: Release, new: Release, edits: Edits) -> None:
        self._old = old
        self._new = new
        self._edits = edits
        self._nodes = new.graph.nodes
        seeds = frozenset(each for each in edits.of_node if Kind.of(each) is Kind.SEED)
        self._comparer = SqlComparer(old, new, seeds)
        self._causes: dict[str, _Cause] = {}
        self._failures: dict[str, _Cause] = {}
        # The tables that have other columns than before.
        self.reshaped: set[str] = set()
        # The tables whose lineage may differ.
        self.retraced: set[str] = set()
        self._note_removed_tables()
        self._note_semantic_layer()
        below = impact_of(new.graph, nodes=[*edits.of_node, *edits.sql, *self._causes]).nodes
        parents: dict[str, list[str]] = {each: [] for each in below if each in new.project.nodes}
        for each in parents:
            for child in (*self._nodes.children(each), *self._nodes.same_table(each)):
                if child in parents and (Kind.of(child) is Kind.SOURCE or child not in self._nodes.same_table(each)):
                    parents[child].append(each)
        for each in parents_first(parents):
            if not (node := new.project.nodes[each]).test:
                self._compare(node, parents[each])
        self._walk()
        self._follow_hidden_links()

    def _note_removed_tables(self) -> None:
        old, new = self._old, self._new.project
        for unique_id, node in old.project.nodes.items():
            if node.kind in TABLE_KINDS and node.kind is not Kind.SOURCE and unique_id not in new.nodes:
                for each in (*old.graph.nodes.children(unique_id), *old.graph.nodes.same_table(unique_id)):
                    if each in new.nodes and unique_id not in old.graph.nodes.nodes[each].depends_on:
                        self._causes[each] = _Cause(Difference(f"It reads the table of {unique_id}, which is gone."))
        for node in broken_exposures(new):
            if node.unique_id in old.project.nodes:
                self._failures[node.unique_id] = _Cause(Difference("It depends on a node that is gone.", ()))

    def _note_semantic_layer(self) -> None:
        kept = (each for each, node in self._new.project.nodes.items() if node.semantic)
        for each in filter(self._old.project.nodes.__contains__, kept):
            if difference := semantic_difference(each, self._old, self._new):
                self._causes[each] = _Cause(difference)

    def _compare(self, node: Node, parents: list[str]) -> None:
        unique_id = node.unique_id
        edit, edited_sql = self._edits.of_node.get(unique_id), self._edits.sql.get(unique_id)
        reshaped_parent = next((each for each in parents if each in self.reshaped), None)
        if edit or edited_sql or reshaped_parent:
            difference, failure = self._compared(node, parents)
            # Its SQL also differs by another run's branch, or by the ephemeral models in it.
            before = self._old.project.nodes.get(unique_id)
            parent = None if before is None or (edited_sql and code_changed(before, node)) else reshaped_parent
            if difference:
                self._causes.setdefault(unique_id, _Cause(difference, parent))
            if failure:
                self._failures[unique_id] = _Cause(failure, parent)
            if edit and (edit.alters_data or not difference):
                self._causes[unique_id] = _Cause(Difference(edit.reason, (ALL_COLUMNS,) if edit.alters_data else ()))
            if node.kind in TABLE_KINDS:
                self.retraced.add(unique_id)
                if self._comparer.is_reshaped(unique_id) or (node.source and reshaped_parent):
                    self.reshaped.add(unique_id)
        elif any(each in self.retraced and not self._comparer.columns(self._new, each) for each in parents):
            # A `*` over a table of unknown columns carries along those that are known.
            self.retraced.update([unique_id] if node.kind in TRACED_KINDS else [])
        self._inherit_failure(node)

    def _compared(self, node: Node, parents: list[str]) -> Comparison:
        unique_id = node.unique_id
        reshaped = [each for each in parents if each in self.reshaped]
        if node.kind in SEMANTIC_KINDS:
            return Comparison(failure=semantic_failure(unique_id, self._new, self._lost_columns))
        if node.kind not in TABLE_KINDS:
            return Comparison()
        if not node.compiled_sql or node.language != "sql":
            return Comparison(Difference("It reads a table that has other columns.") if reshaped else None)
        difference, failure = self._comparer.compare(unique_id, self._edits.sql.get(unique_id))
        if by_hand := [each for each in reshaped if each not in node.depends_on]:
            difference = Difference(f"It names the table of {by_hand[0]} without ref(), and that has other columns.")
        return Comparison(difference, failure or self._comparer.contract_failure(node))

    def _lost_columns(self, unique_id: str) -> set[str]:
        return self._comparer.lost_columns(unique_id) if unique_id in self.reshaped else set()

    def _inherit_failure(self, node: Node) -> None:
        """dbt never runs an ephemeral model. Its SQL fails in each node that reads it."""
        for parent in node.depends_on if node.kind in TRACED_KINDS or node.test else ():
            if parent in self._failures and self._new.project.nodes[parent].is_ephemeral:
                failure = self._failures[parent].difference
                reason = f"It holds the SQL of {parent}, which fails."
                self._failures.setdefault(node.unique_id, _Cause(Difference(reason, failure.columns), parent))

    def _walk(self) -> None:
        graph = self._new.graph
        whole, columns = list(self._failures), []
        for unique_id, cause in self._causes.items():
            if ALL_COLUMNS in cause.difference.columns:
                whole.append(unique_id)
            else:
                names = [*cause.difference.columns, *([_COLUMN_ORDER] if unique_id in self.reshaped else [])]
                columns += [ColumnId(unique_id, column_key(name)) for name in names]
        self._below_failure = impact_of(graph, nodes=self._failures)
        self._impact = impact_of(graph, columns=columns, nodes=whole)
        causes = self._causes | self._failures
        origins = {each: cause.parent for each, cause in causes.items() if cause.parent}
        self._paths = ImpactPaths(graph, self._impact, origins)
        self._failure_paths = ImpactPaths(graph, self._below_failure, origins)
        self._columns: dict[str, list[ColumnId]] = {}
        for column in self._impact.columns:
            self._columns.setdefault(column.node, []).append(column)

    def _follow_hidden_links(self) -> None:
        links = hidden_links(self._old.project, self._new.project) if self._causes or self._failures else []
        while True:
            reached = {*self._causes, *self._impact.nodes, *self._columns}
            due = [each for each in links if each.parent in reached and each.child not in self._impact.nodes]
            if not due:
                return
            for link in due:
                self._causes[link.child] = _Cause(Difference(link.reason), link.parent)
            self._walk()

    def impacts(self) -> list[NodeImpact]:
        """Of all that is not untouched, breaks first."""
        nodes = self._new.project.nodes
        reached = dict.fromkeys([*self._failures, *self._causes, *self._impact.nodes, *self._columns])
        found = {each: self._impact_on(each) for each in reached if Kind.of(each) is not Kind.ANALYSIS}
        edited_tests = [each for each in (*self._edits.of_node, *self._edits.sql) if nodes[each].test]
        tests = dict.fromkeys([*edited_tests, *(test for each in found for test in self._nodes.tests(each))])
        on_tests = {row.unique_id: row for row in self._impacts_on_fixtures(found)}
        on_tests |= {row.unique_id: row for each in tests for row in self._impact_on_test(nodes[each], found)}
        return sorted((found | on_tests).values(), key=lambda each: (each.verdict, len(each.path), each.unique_id))

    def _impacts_on_fixtures(self, found: dict[str, NodeImpact]) -> Iterator[NodeImpact]:
        """A unit test's rows may name any column of its model's parents, also one that the model does not read."""
        for parent, impact in found.items():
            lost = tuple(sorted(self._lost_columns(parent)))
            difference = Difference(f"Its given rows may name a column that {parent} has lost.", lost)
            for child in self._nodes.children(parent) if lost else ():
                for test in self._nodes.tests(child):
                    if Kind.of(test) is Kind.UNIT_TEST:
                        yield self._row(test, "changes", difference, (*impact.path, test))

    def _impact_on(self, unique_id: str) -> NodeImpact:
        graph, cause = self._new.graph, self._causes.get(unique_id)
        if failure := self._failures.get(unique_id):
            return self._row(unique_id, "breaks", failure.difference, self._paths.of_origin(unique_id))
        if unique_id in self._below_failure.nodes:
            path = self._failure_paths.of_node(unique_id)
            return self._row(unique_id, "changes", Difference("It lies below a break."), path)
        if cause and ALL_COLUMNS in cause.difference.columns:
            return self._row(unique_id, "changes", cause.difference, self._paths.of_origin(unique_id))
        if unique_id in self._impact.nodes:
            reason = why_reached(graph, self._impact, unique_id)
            return self._row(unique_id, "changes", Difference(reason), self._paths.of_node(unique_id))
        columns = [each for each in self._columns.get(unique_id, ()) if each.column != _COLUMN_ORDER]
        if cause:
            own = {column_key(name): name for name in cause.difference.columns}
            names = tuple(own.get(each.column) or self._paths.spelling(each) for each in columns)
            return self._row(
                unique_id, "changes", cause.difference._replace(columns=names), self._paths.of_origin(unique_id)
            )
        difference = Difference("It reads values that may differ.", tuple(map(self._paths.spelling, columns)))
        return self._row(unique_id, "changes", difference, self._paths.of_column(self._columns[unique_id][0]))

    def _impact_on_test(self, test: Node, found: dict[str, NodeImpact]) -> Iterator[NodeImpact]:
        unique_id = test.unique_id
        edit, edited_sql = self._edits.of_node.get(unique_id), self._edits.sql.get(unique_id)
        parents = [found[each] for each in test.depends_on if each in found]
        path = (unique_id,) if edit or edited_sql or not parents else (*parents[0].path, unique_id)
        difference = failure = None
        if test.kind is Kind.TEST and (edit or edited_sql or not self.reshaped.isdisjoint(test.depends_on)):
            if test.compiled_sql:
                difference, failure = self._comparer.compare(unique_id, edited_sql)
            elif _is_column_test(test) and test.test and (column := test.test.column):
                is_gone = column_key(column) in self._comparer.lost_columns(test.test.subject or "")
                failure = Difference(Fault.MISSING.value.format(column), (column,)) if is_gone else None
        self._inherit_failure(test)
        if unique_id in self._failures:
            failure = self._failures[unique_id].difference
        if failure:
            yield self._row(unique_id, "breaks", failure, path)
        elif edit or (difference and edited_sql):
            yield self._row(unique_id, "changes", Difference(edit.reason if edit else "Its SQL changed.", ()), path)
        else:
            for parent in parents:
                if columns := _tested_columns(test, parent, parent.unique_id in self.reshaped):
                    difference = Difference(f"It tests {parent.unique_id}, which may differ.", columns)
                    yield self._row(unique_id, "changes", difference, (*parent.path, unique_id))
                    return

    def _row(self, unique_id: str, verdict: Verdict, difference: Difference, path: tuple[str, ...]) -> NodeImpact:
        project = self._new.project
        return NodeImpact(
            unique_id=unique_id,
            verdict=verdict,
            columns=difference.columns,
            reason=difference.reason,
            path=path,
            owner=project.owners(project.nodes.get(unique_id) or project.disabled[unique_id]),
        )


def _is_column_test(node: Node) -> bool:
    is_replaced = any(".test_" in each and not each.startswith("macro.dbt.") for each in node.macros)
    return bool(node.test and node.test.generic_name in _COLUMN_TESTS) and not is_replaced


def _tested_columns(test: Node, parent: NodeImpact, is_reshaped: bool) -> tuple[str, ...]:
    """Those of the parent's changed columns that the test may read."""
    if parent.verdict == "breaks" or ALL_COLUMNS in parent.columns:
        return (ALL_COLUMNS,)
    if not _is_column_test(test) or test.test is None:
        return parent.columns or ((ALL_COLUMNS,) if is_reshaped else ())
    text = f"{test.test.column} {test.test.arguments.get('field')} {test.config.get('where')}"
    return tuple(name for name in parent.columns if re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", text))
