"""Which nodes and columns reach a consumer. Whatever may be a use counts as one."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from attrs import frozen

from dbtol.governance.unused.mentions import Mentions
from dbtol.lineage.code.hidden_reads import WordsIn
from dbtol.lineage.code.run_dependence import branch_words, macro_code
from dbtol.lineage.code.tables_named_in_code import NamedTables
from dbtol.lineage.graph.column_graph import ColumnGraph, ColumnId, column_key
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.lineage.graph.table_columns import table_columns
from dbtol.lineage.impact.needs import fixture_columns
from dbtol.lineage.statement import Needs
from dbtol.model import Kind, Node, Project, Use
from dbtol.model.declared_nodes import declared_nodes
from dbtol.model.graph_walks import reachable
from dbtol.model.project import CONSUMER_KINDS, SEMANTIC_KINDS, TABLE_KINDS

_CALL = re.compile(r"""\b(?:ref|source)\(\s*(?:['"][^'"]*['"]\s*,\s*)?['"]([^'"]+)['"]""")
_NOT_CODE = frozenset({"meta", "tags", "docs", "column_types"})
_GRAIN_USES = (Use.GROUP_BY, Use.SORT, Use.DISTINCT)


@frozen
class ColumnUsage:
    # Names by the unique id of their table.
    unused: dict[str, list[str]]
    # Unused too, but the SQL of these nodes fails without them. Columns are spelt as their tables spell them.
    only_named: dict[ColumnId, list[str]]


class Usage:
    def __init__(self, project: Project, graph: ColumnGraph, read_from_outside: Collection[str]) -> None:
        self._project = project
        self._graph = graph
        self._nodes = {node.unique_id: node for node in declared_nodes(project)}
        self._parents: dict[str, list[str]] = defaultdict(list)
        for unique_id in self._nodes:
            for reader in (*graph.nodes.children(unique_id), *graph.nodes.same_table(unique_id)):
                self._parents[reader].append(unique_id)
        self._named_tables = NamedTables(project)
        # The tables that each test names without ref(), and the other way round.
        self._read_by_hand: dict[str, list[str]] = {}
        self._tests_by_hand: dict[str, list[str]] = defaultdict(list)
        for unique_id, node in self._nodes.items():
            if node.kind is Kind.TEST:
                read = self._named_tables.read_in(node.compiled_sql or node.raw_sql, node)
                self._read_by_hand[unique_id] = [each for each in read if each not in node.depends_on]
                for table in self._read_by_hand[unique_id]:
                    self._tests_by_hand[table].append(unique_id)
        self.consumers = [each for each, node in self._nodes.items() if _is_consumer(node)]
        self._roots = {*self.consumers, *self._used_by_code(), *(self._nodes.keys() & set(read_from_outside))}
        self.used_nodes = reachable(self._roots, self._needs).keys()
        tests = (each for each, node in self._nodes.items() if node.kind is Kind.TEST)
        self.tested_nodes = reachable(tests, self._needs_for_test).keys()

    def columns(self, needs: Mapping[str, Needs]) -> ColumnUsage:
        """Of the tables that are used."""
        tables = [self._nodes[each] for each in self.used_nodes if Kind.of(each) in TABLE_KINDS and each in self._nodes]
        known = {node.unique_id: table_columns(self._project, self._graph, node) for node in tables}
        made_from: dict[ColumnId, list[ColumnId]] = defaultdict(list)

        def onward(column: ColumnId) -> Iterator[ColumnId]:
            for edge in self._graph.outputs(column) if column.column != ALL_COLUMNS else ():
                if edge.target.node in self.used_nodes:
                    made_from[edge.target].append(column)
                    yield edge.target

        columns = reachable((ColumnId(each, key) for each, keys in known.items() for key in keys), onward)
        named = {
            node.unique_id: self._named_by_config_or_tests(node, known[node.unique_id]) | self._grain(node)
            for node in tables
        }
        needed = [column for column in columns if self._is_needed(column, named.get(column.node, ()))]
        used = reachable(needed, made_from.__getitem__)
        idle = {each: [key for key in names if ColumnId(each, key) not in used] for each, names in known.items()}
        mentioned = Mentions(self._project, self._graph, needs, self.used_nodes, self.tested_nodes).of(idle)
        kept = reachable(mentioned, made_from.__getitem__)
        return ColumnUsage(
            unused={
                each: sorted(known[each][key] for key in keys if ColumnId(each, key) not in kept)
                for each, keys in idle.items()
            },
            only_named={ColumnId(each.node, known[each.node][each.column]): by for each, by in mentioned.items()},
        )

    def _grain(self, node: Node) -> set[str]:
        """Its columns that it groups, sorts or removes duplicates by. Without one, it would have other rows."""
        lineage = self._graph.lineage(node.unique_id)
        if lineage is None:
            return set()
        uses = (*lineage.row_inputs, *lineage.row_keys)
        keys = {(each.table, each.column) for each in uses if each.use in _GRAIN_USES}
        return {
            column_key(name)
            for name, inputs in lineage.columns.items()
            if inputs and all((each.table, each.column) in keys for each in inputs)
        }

    def _is_needed(self, column: ColumnId, named: Collection[str]) -> bool:
        if column.column == ALL_COLUMNS or column.node in self._roots or column.column in named:
            return True
        return any(use.node in self.used_nodes for use in self._graph.row_uses(column))

    def _named_by_config_or_tests(self, node: Node, columns: Collection[str]) -> set[str]:
        """Keys, partitions, hooks, freshness checks and tests name columns outside the SQL."""
        if node.snapshot and node.snapshot.strategy != "timestamp" and not node.snapshot.check_columns:
            return set(columns)
        code = [value for key, value in node.config.items() if key not in _NOT_CODE]
        code += [node.source and node.source.loaded_at, node.snapshot and node.snapshot.meta_columns]
        named = _named_in(f"{code} {branch_words(node)}", columns)
        for test in self._unit_tests(node.unique_id):
            given = fixture_columns(test, node)
            named.update(columns if ALL_COLUMNS in given else given)
        tests = (*self._graph.nodes.tests(node.unique_id), *self._tests_by_hand[node.unique_id])
        for test in map(self._nodes.__getitem__, tests):
            assert test.test is not None
            if test.kind is Kind.TEST:
                text = f"{test.test.column} {test.test.arguments} {test.config.get('where')} {test.compiled_sql}"
                # One that names no column, such as a comparison of two tables, may read them all.
                named |= _named_in(f"{text} {test.raw_sql}", columns) or set(columns)
        return named

    def _unit_tests(self, unique_id: str) -> Iterator[Node]:
        """Its own and its children's, which may give it as an input."""
        nodes = self._graph.nodes
        tests = (test for each in (unique_id, *nodes.children(unique_id)) for test in nodes.tests(each))
        return (self._nodes[each] for each in tests if Kind.of(each) is Kind.UNIT_TEST)

    def _needs(self, unique_id: str) -> Iterator[str]:
        """Its parents, and what its tests compare it with."""
        yield from self._parents[unique_id]
        for test in map(self._nodes.__getitem__, self._graph.nodes.tests(unique_id)):
            if test.kind is Kind.TEST and test.test and test.test.subject in (None, unique_id):
                yield from self._needs_for_test(test.unique_id)

    def _needs_for_test(self, unique_id: str) -> Iterable[str]:
        if Kind.of(unique_id) is Kind.TEST:
            return (*self._nodes[unique_id].depends_on, *self._read_by_hand[unique_id])
        return self._parents[unique_id]

    def _used_by_code(self) -> Iterator[str]:
        """Analyses, the project's hooks, macros and the time spine are used in ways that the manifest does not show."""
        macros = (node for node in self._project.nodes.values() if node.kind is Kind.MACRO)
        called = {name for node in macros if node.package == self._project.name for name in _CALL.findall(node.raw_sql)}
        has_semantic_layer = any(node.kind in SEMANTIC_KINDS for node in self._nodes.values())
        for unique_id, node in self._nodes.items():
            if node.kind in (Kind.ANALYSIS, Kind.OPERATION):
                yield unique_id
                yield from self._named_tables.read_in(f"{node.raw_sql}\n{macro_code(self._project, node)}", node)
            elif (node.kind in TABLE_KINDS and node.name in called) or (node.is_time_spine and has_semantic_layer):
                yield unique_id


def _is_consumer(node: Node) -> bool:
    return node.kind in CONSUMER_KINDS or (node.kind is Kind.MODEL and node.access == "public")


def _named_in(text: str, columns: Collection[str]) -> set[str]:
    return set(filter(WordsIn(text).__contains__, columns))
