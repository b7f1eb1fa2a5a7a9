"""The parts of a node's code that dbt renders or runs differently from one run to the next."""

import re
from collections.abc import Iterable, Iterator, Mapping

from attrs import frozen

from dbtol.lineage.code.hidden_reads import JINJA, hooks_of, words_in
from dbtol.model import Node, Project
from dbtol.model.graph_walks import reachable


class Names:
    """Names to look for in code, each with the pattern that must follow it."""

    def __init__(self, endings: Mapping[str, str]) -> None:
        self._patterns = {name: re.compile(rf"\b{re.escape(name)}{ending}") for name, ending in endings.items()}

    def found_in(self, code: str) -> bool:
        # Most code has none of them, and `in` tells that many times faster than a pattern does.
        present = filter(code.__contains__, self._patterns)
        return any(self._patterns[name].search(code) for name in present)


# Both releases have the same `target.type`.
RUN_CONDITIONS = {
    "is_incremental": r"\b",
    "target": r"\s*(?:\[|\.(?!type\b))",
    "should_full_refresh": r"\b",
    "flags": r"\.",
}
CLOCK = dict.fromkeys(("run_started_at", "modules.datetime", "invocation_id", "invocation_args_dict"), r"\b")
_RUN_CONDITION = Names(RUN_CONDITIONS)
CONFIG_CALL = re.compile(r"\{\{-?\s*config\s*\(")
_PRINTS_TARGET = re.compile(r"\{\{-?\s*target\.\w+\s*-?\}\}")
_TAG = re.compile(r"\{#.*?#\}|\{%[-+]?\s*(if|elif|else|endif|for|endfor)\b(.*?)[-+]?%\}", re.DOTALL)
_HARMLESS_STATEMENT = re.compile(r"(?i)\s*(?:(?:grant|revoke|analyze|vacuum|comment\s+on)\b[^;]*(?:;\s*|$))*")
_STAR = re.compile(r"(?:\bselect|\bdistinct|[,.])\s*(\*)")


@frozen
class RunBlock:
    """An `{% if %}` on `is_incremental()` or the target."""

    code: str
    branches: tuple[str, ...]


def run_blocks(code: str) -> list[RunBlock]:
    """The outermost ones."""
    return list(_run_blocks(code)) if "{%" in code and _RUN_CONDITION.found_in(code) else []


def _run_blocks(code: str) -> Iterator[RunBlock]:
    depth = start = branch_start = 0
    branches: list[str] = []
    for tag in _TAG.finditer(code):
        word = tag[1]
        if not depth:
            if word == "if" and _RUN_CONDITION.found_in(tag[2]):
                depth, start, branch_start, branches = 1, tag.start(), tag.end(), []
            continue
        if depth == 1 and word in ("elif", "else", "endif"):
            branches.append(code[branch_start : tag.start()])
            branch_start = tag.end()
        depth += (word in ("if", "for")) - (word in ("endif", "endfor"))
        if not depth:
            yield RunBlock(code[start : tag.end()], tuple(branches))


def jinja_tags(code: str) -> list[str]:
    """Without comments and `config()`, which give no SQL."""
    return [tag for tag in JINJA.findall(code) if not tag.startswith("{#") and not CONFIG_CALL.match(tag)]


def branches_indirectly(node: Node, macros: Iterable[Node]) -> bool:
    """Whether the run may choose a part of its SQL in a macro, a `set` or an inline `if`, and not in its own blocks."""
    return _tests_the_run("\n".join([_outside_run_blocks(node.raw_sql), *(each.raw_sql for each in macros)]))


def _outside_run_blocks(code: str) -> str:
    for block in run_blocks(code):
        code = code.replace(block.code, " ")
    return code


def _tests_the_run(code: str) -> bool:
    if not _RUN_CONDITION.found_in(code):
        return False
    return any(_RUN_CONDITION.found_in(tag) and not _PRINTS_TARGET.match(tag) for tag in jinja_tags(code))


def macro_code(project: Project, node: Node) -> str:
    return "\n".join(macro.raw_sql for macro in called_macros(project, node))


def called_macros(project: Project, node: Node) -> list[Node]:
    """At any depth, but for those that come with dbt."""

    def called(by: Node) -> list[str]:
        return [each for each in by.macros if each in project.nodes and not project.comes_with_dbt(project.nodes[each])]

    used = reachable(called(node), lambda each: called(project.nodes[each])) if node.macros else ()
    return [project.nodes[each] for each in used]


def is_harmless(hook: str) -> bool:
    """Whether it plainly leaves every table's contents alone."""
    return bool(_HARMLESS_STATEMENT.fullmatch(hook))


def has_hooks(node: Node) -> bool:
    return not all(map(is_harmless, hooks_of(node)))


def branch_words(node: Node) -> set[str]:
    """The names in branches that another run may take, and `*` if one selects it."""
    branches = " ".join(branch for block in run_blocks(node.raw_sql) for branch in block.branches)
    return {*words_in(branches), *_STAR.findall(branches.casefold())}


def merge_words(node: Node) -> set[str]:
    """The names by which an incremental model's settings pick the rows to replace."""
    keys = ("unique_key", "incremental_predicates", "event_time", "partition_by")
    settings = node.incremental or {}
    return words_in(" ".join(str(settings[key]) for key in keys if key in settings))
