"""Jinja that asks the warehouse, so that a node's SQL is another once its parents are rebuilt, or on another target."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from attrs import frozen

from dbtol.lineage.code.hidden_reads import JINJA, mentions, without_comments, words_in
from dbtol.lineage.code.run_dependence import CONFIG_CALL, Names, called_macros, macro_code
from dbtol.model import Kind, Node, Project
from dbtol.model.graph_walks import reachable

_CALL = r"\s*\("
_QUERYING = dict.fromkeys(("run_query", "statement"), _CALL) | {"adapter.execute": r"\b"}
_LISTING = dict.fromkeys(("get_columns_in_relation", "get_columns_in_query", "get_column_schema_from_query"), _CALL)
_FINDING = dict.fromkeys(("get_relation", "load_relation", "load_cached_relation", "list_relations"), _CALL)
_QUERIES_ROWS, _LISTS_COLUMNS = Names(_QUERYING), Names(_LISTING)
ASKING = _QUERYING | _LISTING | _FINDING
_ASKS = Names(ASKING)
_OPENS = re.compile(r"\{%[-+]?\s*(?:(?:if|for|call|filter)\b|set\s+\w+\s*[-+]?%\})")
_BRANCHES = re.compile(r"\{%[-+]?\s*(?:if|for)\b")
_TEXT = re.compile(r"""'[^']*'|"[^"]*\"""")
_CONTINUES = re.compile(r"\{%[-+]?\s*elif\b")
_CLOSES = re.compile(r"\{%[-+]?\s*end(?:if|for|call|filter|set)\b")
_SETS = re.compile(r"\{%[-+]?\s*(?:set\s+([\w\s,]+)|do\s+(\w+)\.)")
_RELATION_CALL = re.compile(r"\b(?:ref|source)\s*\([^()]*")
_RELATION_TAG = re.compile(r"\{\{-?\s*(?:ref|source)\s*\([^()]*\)\s*-?\}\}")
_BLOCK = re.compile(r"\{%[-+]?\s*(?:set\s+\w+\s*[-+]?%\}|call\b).*?\{%[-+]?\s*end(?:set|call)\b", re.DOTALL)


def _calls(names: Names, project: Project, node: Node) -> bool:
    return names.found_in(node.raw_sql) or names.found_in(macro_code(project, node))


def asks_warehouse(project: Project, node: Node) -> bool:
    """For rows, for a table's columns, or whether a table exists."""
    return _calls(_ASKS, project, node)


def queries_rows(project: Project, node: Node) -> bool:
    return _calls(_QUERIES_ROWS, project, node)


def querying_when_compiled(project: Project) -> set[str]:
    """Their Jinja, or an ephemeral parent's, runs SQL. That may read any amount, and put rows' values in their SQL."""
    nodes = [node for node in project.nodes.values() if node.kind in (Kind.MODEL, Kind.SNAPSHOT, Kind.TEST)]
    inlining = defaultdict(list)
    for node in nodes:
        for parent in node.depends_on:
            if parent in project.nodes and project.nodes[parent].is_ephemeral:
                inlining[parent].append(node.unique_id)
    return set(reachable((node.unique_id for node in nodes if queries_rows(project, node)), inlining.__getitem__))


def lists_columns(project: Project, node: Node) -> bool:
    return _calls(_LISTS_COLUMNS, project, node)


def macros_that_write_sql(project: Project, node: Node) -> list[Node]:
    """Without those that use the target or the flags to ask the warehouse, as dbt_utils.star does."""
    macros = called_macros(project, node)
    asking = _callers(_ASKS, macros)
    return [each for each in macros if each.name.casefold() not in asking or "is_incremental" in each.raw_sql]


def only_selected_from(project: Project, node: Node) -> set[str]:
    """The parents that its Jinja cannot ask about, since it only prints their names into its SQL."""
    printed = " ".join(_RELATION_TAG.findall(code := _BLOCK.sub(" ", node.raw_sql)))
    others = [*JINJA.findall(_RELATION_TAG.sub(" ", code)), *_BLOCK.findall(node.raw_sql), macro_code(project, node)]
    calls = " ".join(_RELATION_CALL.findall(" ".join(others)))
    if re.search(r"[(,]\s*\w|~", calls):  # It makes up a name.
        return set()
    names = ((each, project.nodes[each].name.casefold()) for each in node.depends_on if each in project.nodes)
    return {each for each, name in names if mentions(printed, name) and not mentions(calls, name)}


def own_queries(project: Project, node: Node) -> list[str]:
    """The code that may hold the queries which its Jinja runs."""
    if not queries_rows(project, node):
        return []
    querying = _callers(_QUERIES_ROWS, called_macros(project, node))
    return [*_BLOCK.findall(node.raw_sql), *(tag for tag in JINJA.findall(node.raw_sql) if querying & words_in(tag))]


def spans_of(project: Project, node: Node, names: Names) -> list[tuple[int, int]]:
    """Where its code uses one of `names`, also through a macro or a `set`: a tag, or the block that it decides."""
    users = _callers(names, called_macros(project, node))
    if not (users or names.found_in(node.raw_sql)):
        return []
    spans: list[tuple[int, int]] = []
    # The tags that opened the blocks around, each with whether its whole block is a span.
    blocks: list[tuple[re.Match[str], bool]] = []
    for tag in JINJA.finditer(node.raw_sql):
        if tag[0].startswith("{#") or CONFIG_CALL.match(tag[0]):
            continue
        start, is_user = tag.start(), bool(names.found_in(tag[0]) or users & words_in(_TEXT.sub(" ", tag[0])))
        if _OPENS.match(tag[0]) or (_CONTINUES.match(tag[0]) and blocks):
            opening, was_user = (tag, False) if _OPENS.match(tag[0]) else blocks.pop()
            blocks.append((opening, is_user or was_user))
            continue
        if _CLOSES.match(tag[0]) and blocks:
            tag_end, (tag, is_user) = tag.end(), blocks.pop()
            start, captures = tag.start(), not _BRANCHES.match(tag[0])
            is_user = is_user or (captures and bool(spans) and spans[-1][0] > start)
        else:
            tag_end = tag.end()
        if (sets := _SETS.match(tag[0])) and (is_user or any(decides for _, decides in blocks)):
            users |= words_in(sets[1] or sets[2])
        if is_user:
            spans = [*(each for each in spans if each[0] < start), (start, tag_end)]
    return spans


def _callers(names: Names, macros: Collection[Node]) -> set[str]:
    """The names of the macros that call one of `names`, at any depth."""

    def users(unique_id: str) -> Iterator[str]:
        return (each.unique_id for each in macros if unique_id in each.macros)

    found = reachable((each.unique_id for each in macros if names.found_in(each.raw_sql)), users)
    return {each.name.casefold() for each in macros if each.unique_id in found}


@frozen
class Template:
    """A node's code and that of its macros, case-folded."""

    # What goes into its SQL whatever the warehouse says.
    written: str
    # The Jinja that asks, with the names that it is handed.
    handed: str = ""

    def is_handed(self, name: str) -> bool:
        return mentions(self.handed, name.casefold())

    def has(self, name: str) -> bool:
        return mentions(self.written, name.casefold()) or self.is_handed(name)

    def times_made(self, name: str, compiled_sql: str) -> int:
        """How much more often its SQL has the name than its code does."""
        word = re.compile(rf"(?<!\w){re.escape(name.casefold())}(?!\w)")
        return len(word.findall(without_comments(compiled_sql).casefold())) - len(word.findall(self.written))

    def insists_on(self, name: str, compiled_sql: str, *, is_elsewhere: bool) -> bool:
        """Whether SQL rendered anew would still read a column that is gone, and that another parent may have."""
        may_adapt = (is_elsewhere or self.is_handed(name)) and self.times_made(name, compiled_sql) > 0
        return mentions(self.written, name.casefold()) and not may_adapt


def template_of(project: Project, node: Node) -> Template:
    code = node.raw_sql
    handed: list[str] = []
    for start, end in reversed(spans_of(project, node, _ASKS)):
        code, handed = f"{code[:start]} {code[end:]}", [code[start:end], *handed]
    macros = called_macros(project, node)
    asking = _callers(_ASKS, macros)

    def with_macros(parts: Iterable[str]) -> str:
        text = without_comments("\n".join(parts))
        words = words_in(" ".join(JINJA.findall(text))) - asking
        called = (each.unique_id for each in macros if each.name.casefold() in words)
        used = reachable(called, lambda each: project.nodes[each].macros if each in project.nodes else ())
        return "\n".join([text, *(each.raw_sql for each in macros if each.unique_id in used)]).casefold()

    return Template(with_macros([code]), with_macros(handed))
