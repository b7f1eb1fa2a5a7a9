"""All that a project's flagged columns reach. Breadth-first searches only, so the number of paths does not matter."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from dbtol.governance.pii.flags import LabelledPart, flagged_parts, labelled_parts
from dbtol.governance.policy import Policy
from dbtol.lineage.graph.column_graph import ColumnGraph, ColumnId, ColumnUse, column_key, holders
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.model import EdgeKind, Kind, Project
from dbtol.model.graph_walks import path_to, reachable
from dbtol.model.project import TABLE_KINDS

_TOTAL = re.compile(r"(?i)(?:(?:coalesce|round|cast)\()*(?:sum|count|avg)\(")


class PiiReach:
    def __init__(self, project: Project, graph: ColumnGraph, policy: Policy) -> None:
        self._project = project
        self._graph = graph
        tables = [node for node in project.nodes.values() if node.kind in TABLE_KINDS]
        keys = policy.pii_keys
        self.flags: dict[ColumnId, LabelledPart] = {
            ColumnId(node.unique_id, column): part
            for node in tables
            for column, part in flagged_parts(node, keys).items()
        }
        labelled = {
            ColumnId(node.unique_id, column_key(part.column)) for node in tables for part in labelled_parts(node, keys)
        }
        self.said_no = labelled - self.flags.keys()
        self._cleared = {column for column in self.said_no if ColumnId(column.node, ALL_COLUMNS) in self.flags}
        # For each column that is reached, the columns that lead to it, with the doubt of each step.
        self._before: dict[ColumnId, dict[ColumnId, str | None]] = defaultdict(dict)
        self._surely_after: dict[ColumnId, list[ColumnId]] = defaultdict(list)
        self.reached = reachable(self.flags, self._follow)
        flagged_columns = (column for column in self.flags if column.column != ALL_COLUMNS)
        self.surely_reached = reachable(flagged_columns, self._surely_after.__getitem__)

    def paths(self) -> Iterator[tuple[list[ColumnId], str | None]]:
        """A shortest way from each flag to each exposure that it reaches, with its doubt. A sure one is preferred."""
        for end in self.exposures():
            surely = reachable([end], self._surely_before)
            maybe = self.upstream([end])
            for start in filter(self.flags.__contains__, maybe):
                path = path_to(start, surely if start in surely else maybe)[::-1]
                doubts = filter(None, (self._before[after][before] for before, after in pairwise(path)))
                own = "The flag is on the whole table." if start.column == ALL_COLUMNS else None
                yield path, own or next(doubts, None)

    def exposures(self) -> list[ColumnId]:
        return [column for column in self.reached if Kind.of(column.node) is Kind.EXPOSURE]

    def upstream(self, columns: Iterable[ColumnId]) -> dict[ColumnId, ColumnId | None]:
        return reachable(columns, self._before.__getitem__)

    def with_origins(self) -> Iterable[ColumnId]:
        """`reached`, the columns that a flagged one takes its values from, and all else that is made from those."""
        origins = reachable((column for column in self.flags if column.column != ALL_COLUMNS), self._taken_from)
        return reachable([*self.flags, *origins], lambda column: (after for after, _ in self._steps(column)))

    def _taken_from(self, column: ColumnId) -> list[ColumnId]:
        """A total has none of its inputs' values. Where lineage does not tell, a parent's column of the same name."""
        if (edges := self._graph.inputs(column)) is not None:
            found = [edge.source for edge in edges if not _TOTAL.match(edge.formula or "")]
        else:
            parents = self._project.nodes[column.node].depends_on if self._graph.untraced_reason(column.node) else ()
            found = [ColumnId(each, column.column) for each in parents]
        found += [ColumnId(each, column.column) for each in self._graph.nodes.same_table(column.node)]
        return [each for each in found if each.node in self._project.nodes]

    def flags_behind(self, columns: Iterable[ColumnId]) -> set[ColumnId]:
        return self.flags.keys() & self.upstream(columns).keys()

    def uses(self, column: ColumnId) -> Iterator[ColumnUse]:
        """Without the models that are included whole, since those hold the data anyway."""
        for use in self._graph.uses(column):
            if not self._is_cleared(column, use.column) and not self._graph.untraced_reason(use.node):
                yield use

    def _follow(self, column: ColumnId) -> Iterator[ColumnId]:
        for after, doubt in self._steps(column):
            if doubt is None:
                self._before[after][column] = None
                self._surely_after[column].append(after)
            else:
                self._before[after].setdefault(column, doubt)
            yield after

    def _steps(self, column: ColumnId) -> Iterator[tuple[ColumnId, str | None]]:
        for edge in self._graph.outputs(column):
            # A match by name proves nothing, and its model is included whole anyway.
            if self._is_cleared(column, edge.source) or edge.kind is EdgeKind.MATCHED_BY_NAME:
                continue
            if edge.doubt and edge.target.column == ALL_COLUMNS:
                yield edge.target, f"All of {edge.target.node} is included. {edge.doubt}"
            else:
                yield edge.target, edge.doubt
        if column in self.flags and self._is_unknown(column):
            doubt = f"{column.node} has no known column {column.column}, so the flag is taken for the whole table."
            yield ColumnId(column.node, ALL_COLUMNS), doubt

    def _is_cleared(self, reached: ColumnId, read: ColumnId) -> bool:
        """A column may say no in a table that is flagged as a whole."""
        return reached.column == ALL_COLUMNS and read in self._cleared and not self._graph.untraced_reason(read.node)

    def _is_unknown(self, column: ColumnId) -> bool:
        """Whether the table's columns are known, and this is none of them."""
        lineage = self._graph.lineage(column.node)
        header, facts = self._project.nodes[column.node].seed_header, self._project.tables.get(column.node)
        names: Iterable[str] = ()
        if lineage and lineage.whole:
            names = lineage.columns
        elif header:
            names = header
        elif facts:
            names = (each.name for each in facts.columns)
        known = set(map(column_key, names))
        return bool(known) and not holders(column.column, known)

    def _surely_before(self, column: ColumnId) -> list[ColumnId]:
        return [before for before, doubt in self._before[column].items() if doubt is None]
