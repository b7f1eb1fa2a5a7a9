"""The columns that hold nothing but the time or the id of the run that built their table."""

import re
from collections.abc import Iterator, Mapping
from functools import cache

from dbtol.lineage.code.hidden_reads import without_comments
from dbtol.lineage.code.run_dependence import macro_code
from dbtol.lineage.graph.node_lineage import NodeLineage
from dbtol.lineage.trace_cache import TraceCache
from dbtol.lineage.tracing.lazy_lineages import LazyLineages
from dbtol.lineage.tracing.tracer import Tracer
from dbtol.model import Project

_CLOCK = re.compile(
    r"(?i)\b(?:(?:current_(?:date|time|datetime|timestamp)\w*|localtimestamp|run_started_at|invocation_id|sysdate)\b"
    r"|(?:now|utcnow|today|get(?:utc)?date|sys(?:utc)?datetime|(?:clock|statement|transaction)_timestamp)(?=\s*\())"
)
_ITEM_PART = re.compile(r"(?i)[(),]|\b(?:from|union|select|where)\b|\{%|$")
_LAST_WORD = re.compile(r"""(\w+)["`\]]?[\s)]*$""")


class RunTimeColumns:
    """One that also depends on data, such as an age in days, is not among them. A change could hide in it."""

    def __init__(self, project: Project, traces: TraceCache | None) -> None:
        self._project = project
        self._lineages: Mapping[str, NodeLineage] = LazyLineages(
            project, Tracer(project, keep_ephemeral=True, cache=traces)
        )
        self._named_in = cache(self._clock_aliases)
        self.has = cache(self._has)
        self.reads_clock = cache(self._reads_clock)

    def _has(self, unique_id: str, column: str) -> bool:
        """`column` is in lower case."""
        if (lineage := self._lineages.get(unique_id)) is None:
            return False
        inputs = next((found for name, found in lineage.columns.items() if name.lower() == column), None)
        if inputs:
            return all(each.table != unique_id and self.has(each.table, each.column.lower()) for each in inputs)
        if inputs is None and any(each != unique_id and self.has(each, column) for each in lineage.star_tables):
            return True
        return (inputs is not None or not lineage.columns) and column in self._named_in(unique_id)

    def _reads_clock(self, unique_id: str, column: str) -> bool:
        """Also beside data."""
        if (lineage := self._lineages.get(unique_id)) is None:
            return False
        inputs = next((found for name, found in lineage.columns.items() if name.lower() == column), None)
        above = [(each.table, each.column.lower()) for each in inputs or ()]
        above += ((each, column) for each in lineage.star_tables if inputs is None)
        return column in self._named_in(unique_id) or any(
            self.reads_clock(*each) for each in above if each[0] != unique_id
        )

    def _clock_aliases(self, unique_id: str) -> set[str]:
        """Also from the Jinja, since `run_started_at` compiles to plain text."""
        node = self._project.nodes[unique_id]
        codes = (node.raw_sql, node.compiled_sql or "", macro_code(self._project, node))
        return {name for code in codes for name in _aliases(without_comments(code))}


def _aliases(code: str) -> Iterator[str]:
    """The last word of each item of a select list that reads the clock."""
    for clock in _CLOCK.finditer(code):
        depth = 0
        for part in _ITEM_PART.finditer(code, clock.end()):
            if part[0] in ("(", ")"):
                depth = depth + 1 if part[0] == "(" else max(depth - 1, 0)
            elif not depth:
                if word := _LAST_WORD.search(code, clock.start(), part.start()):
                    yield word[1].lower()
                break
