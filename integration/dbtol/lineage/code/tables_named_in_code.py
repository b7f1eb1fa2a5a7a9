"""Finds the project's tables in code that cannot be traced, where it names them without ref() or source()."""

import re
from collections import defaultdict

from dbtol.lineage.code.hidden_reads import without_comments
from dbtol.model import Node, Project
from dbtol.model.graph_walks import reachable
from dbtol.model.project import TABLE_KINDS

_QUOTES = str.maketrans("", "", '"`[]')
# What can stand before a table's name: a keyword, a schema, or the Jinja that makes a schema.
# A pattern that began with `\b` would be tried at every character.
_BARE = re.compile(r"(?:from|join)(?<!\w....)\s+'?([\w$]+)(?![\w$.(])")
_DOTTED = re.compile(r"\.([\w$]+)")
_AFTER_COMMA = re.compile(r"""(?:,|\*/)\s*["`\[]?(\w+)""")
_CREATED = re.compile(r"(?i)\bcreate\s+(?:\w+\s+){0,3}?(?:table|view)\s+(?:if\s+not\s+exists\s+)?(?:\{\{.*?\}\}|\S)+")
_WITH_QUERY = re.compile(r"\b([\w$]+)\s+as\s*\(")


class NamedTables:
    def __init__(self, project: Project) -> None:
        self._nodes = project.nodes
        self._by_identifier = defaultdict(list)
        for node in project.nodes.values():
            for relation in node.relations if node.kind in TABLE_KINDS else ():
                self._by_identifier[relation.identifier.lower()].append((relation.schema.lower(), node))

    def in_code_of(self, node: Node) -> list[str]:
        return self.in_code(node.compiled_sql or self._with_macros(node), node)

    def in_code(self, code: str, node: Node) -> list[str]:
        """The unique ids of other tables that it may read. Sure of none, and better too many than too few."""
        code = code.lower().translate(_QUOTES)
        if bare := self._by_identifier.keys() & _BARE.findall(code):
            bare.difference_update(_WITH_QUERY.findall(code))
        return [
            table.unique_id
            for name in sorted(bare | (self._by_identifier.keys() & _DOTTED.findall(code)))
            for schema, table in self._by_identifier[name]
            if table is not node and (name in bare or f"{schema}.{name}" in code or f"}}}}.{name}" in code)
        ]

    def after_commas(self, sql: str) -> list[str]:
        """Those that a list in FROM may name. Most of them are columns that have a table's name."""
        names = self._by_identifier.keys() & _AFTER_COMMA.findall(sql.lower())
        return [table.unique_id for name in names for _, table in self._by_identifier[name]]

    def read_in(self, code: str, node: Node) -> list[str]:
        """For a hook or a test, which fails without these. It needs no table that it only creates."""
        return self.in_code(_CREATED.sub(" ", without_comments(code)), node)

    def _with_macros(self, node: Node) -> str:
        used = reachable([node.unique_id], lambda each: filter(self._is_users_macro, self._nodes[each].macros))
        return "\n".join(self._nodes[each].raw_sql for each in used)

    def _is_users_macro(self, unique_id: str) -> bool:
        return unique_id in self._nodes and self._nodes[unique_id].package != "dbt"
