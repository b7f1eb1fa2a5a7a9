"""What a change does to each node that it edits, or whose parents get other columns, parents first."""

from collections import defaultdict
from collections.abc import Sequence

from dbtol.lineage.graph.column_graph import TRACED_KINDS
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.lineage.impact.change import Change, Difference, Failure
from dbtol.lineage.impact.deploy import deployed, standing_table
from dbtol.lineage.impact.needs import failure_beside_sql, fixture_columns, own_failure
from dbtol.lineage.impact.reach import nodes_after
from dbtol.lineage.impact.shapes import Reshape, Shape, Shapes
from dbtol.lineage.impact.statements import SqlChange, missing, tables_of
from dbtol.lineage.tables.standing_tables import is_refreshed
from dbtol.model import Kind, Node
from dbtol.model.graph_walks import parents_first, reachable


class OwnEffects:
    """The dicts are by unique id."""

    def __init__(self, change: Change) -> None:
        self._change = change
        self.shapes = Shapes(change)
        self.differences: dict[str, Difference] = {**change.edits, **change.values}
        self.failures: dict[str, Failure] = dict(change.failures)
        # The parent whose columns brought it about, unless the node itself was edited.
        self.origins: dict[str, str] = {}
        # Of the nodes whose SQL, seed or source has other columns.
        self.selected: dict[str, Reshape] = {}
        # The nodes that were compared, or whose readers must be for their sake.
        self.compared: set[str] = set()
        self._inlined: set[str] = set()
        starts = {*change.edits, *change.sql, *([change.dropped.node] if change.dropped else [])}
        self.parents = self._parents_below(sorted({*starts, *change.failures}))
        for each in parents_first(self.parents):
            due = [one for one in self.parents[each] if one in self.shapes.reshaped or one in self._inlined]
            if (due or each in starts) and (node := change.new.nodes.get(each)):
                self._compare(node, due)
            self._inherit_failure(each)
        for table, reshape in self.shapes.reshaped.items():
            self._check_fixtures(table, reshape)

    def _parents_below(self, starts: Sequence[str]) -> dict[str, list[str]]:
        """For each node at or below the starts, its parents among them."""
        nodes, linked = self._change.graph.nodes, defaultdict(list)
        for link in self._change.links:
            linked[link.parent].append(link.child)
        parents: dict[str, list[str]] = {each: [] for each in starts}

        def readers(unique_id: str) -> list[str]:
            found = [*nodes_after(nodes, unique_id), *nodes.tests(unique_id), *linked.get(unique_id, ())]
            for each in found:
                parents.setdefault(each, []).append(unique_id)
            return found

        reachable(starts, readers)
        return parents

    def _compare(self, node: Node, reshaped_parents: list[str]) -> None:
        change, unique_id = self._change, node.unique_id
        self.compared.add(unique_id)
        if reshaped_parents and unique_id not in change.edits and not self._is_rewritten(node):
            self.origins[unique_id] = reshaped_parents[0]
        if node.is_ephemeral and not node.compiled_sql and reshaped_parents:
            self._inlined.add(unique_id)
        undeclared = [each for each in self.parents[unique_id] if each not in node.depends_on]
        selected, difference, failure = self._result(node, undeclared, reshaped_parents)
        edit = change.edits.get(unique_id)
        if difference and not (edit and ALL_COLUMNS in edit.columns):
            self.differences[unique_id] = difference
        failure = failure or failure_beside_sql(change, self.shapes, node, tables_of(change.new, node, undeclared))
        failure = failure or self._unmet_link(unique_id)
        # SQL that fails leaves its table as it was. A contract or a config can be put right, and then it will not.
        if not failure and selected:
            failure = self._reshape(node, selected)
        if failure:
            self.failures.setdefault(unique_id, failure)

    def _is_rewritten(self, node: Node) -> bool:
        """Its SQL also differs by the ephemeral models in it."""
        old = self._change.old.nodes.get(node.unique_id)
        return old is None or (node.unique_id in self._change.sql and old.raw_sql != node.raw_sql)

    def _result(
        self, node: Node, undeclared: list[str], reshaped_parents: list[str]
    ) -> tuple[Reshape | None, Difference | None, Failure | None]:
        change, shapes = self._change, self.shapes
        if change.dropped and change.dropped.node == node.unique_id:
            name = change.graph.spelling(change.dropped)
            reshape = Reshape.by(shapes.before(node.unique_id), [change.dropped.column])
            return reshape, Difference(f"Gone: {name}.", (name,)), None
        if node.kind is Kind.SEED:
            return Reshape.to(shapes.before(node.unique_id), shapes.declared(node)), None, None
        if node.kind is Kind.SOURCE and reshaped_parents:
            built = shapes.reshaped[reshaped_parents[0]]
            return Reshape(Shape(), built.lost, built.gained), None, None
        if node.kind not in TRACED_KINDS and node.kind is not Kind.TEST:
            return None, None, None
        sql = SqlChange(change, shapes, node, undeclared)
        if node.test:
            is_edited = node.unique_id in change.sql and node.unique_id not in self.origins
            return (
                None,
                sql.difference(Reshape(Shape())) and Difference("Its SQL changed.") if is_edited else None,
                sql.failure(),
            )
        selected = sql.selected()
        return selected, sql.difference(selected), sql.failure()

    def _reshape(self, node: Node, selected: Reshape) -> Failure | None:
        """Notes its table's columns. Gives the reason why dbt would refuse them."""
        change, unique_id = self._change, node.unique_id
        table, declared = self.shapes.before(unique_id), self.shapes.declared(node)
        promised = declared.names if node.has_contract else ()
        failure = own_failure(change, node, selected, promised)
        if promised and not failure:
            selected = Reshape.to(table, declared)
        if not _alters(selected, table):
            return failure
        self.selected[unique_id] = reshape = selected
        standing = standing_table(change, node)
        if standing and not failure and not is_refreshed(node, unique_id in change.refreshed):
            reshape, failure = deployed(node, standing, table, selected)
        if reshape.kept or reshape.withheld or _alters(reshape, table):
            self.shapes.reshaped[unique_id] = reshape
        return failure

    def _unmet_link(self, unique_id: str) -> Failure | None:
        lost = self.shapes.lost_in(self.parents[unique_id])
        links = (each for each in self._change.links if each.child == unique_id)
        return missing([key for link in links for key in link.needs if (link.parent, key) in lost]) if lost else None

    def _inherit_failure(self, unique_id: str) -> None:
        nodes = self._change.new.nodes
        for parent in self.parents[unique_id] if Kind.of(unique_id) in (*TRACED_KINDS, Kind.TEST) else ():
            if parent in self.failures and nodes[parent].is_ephemeral:
                failure = self.failures[parent]
                self.failures[unique_id] = Failure(f"It holds the SQL of {parent}. {failure.reason}", failure.columns)
                self.origins[unique_id] = parent
                return

    def _check_fixtures(self, table: str, reshape: Reshape) -> None:
        """dbt Core v1 refuses a fixture that names a column which its table lacks, also one that nothing reads."""
        graph, nodes = self._change.graph.nodes, self._change.new.nodes
        tests = (test for each in (table, *graph.children(table)) for test in graph.tests(each))
        for test in (each for each in tests if reshape.lost and Kind.of(each) is Kind.UNIT_TEST):
            named = fixture_columns(nodes[test], nodes[table])
            if lost := sorted(reshape.lost.intersection(named)):
                self.failures[test] = Failure(f"Its fixture names {table}.{lost[0]}.", tuple(lost))
            elif ALL_COLUMNS in named:
                self.differences[test] = Difference(f"Its given rows may name a column that {table} has lost.")
            else:
                continue
            self.origins[test] = table


def _alters(reshape: Reshape, table: Shape) -> bool:
    after = reshape.after
    return (
        bool(reshape.lost or reshape.gained) or after.whole != table.whole or (after.whole and after.keys != table.keys)
    )
