"""Takes out of two releases' compiled SQL what only their targets and their runs put there."""

import hashlib
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from dbtol.dbt.artifacts.compiled_sql import is_microbatch
from dbtol.lineage.run_dependence import (
    JINJA,
    RunBlock,
    called_macros,
    jinja_tags,
    macro_code,
    outside_run_blocks,
    run_blocks,
    tests_the_run,
)
from dbtol.lineage.sql.text import significant_tokens
from dbtol.model import Node, Project, Relation
from dbtol.model.tables_read import tables_read
from dbtol.warehouses import warehouse_for

_READS_CLOCK = re.compile(r"\brun_started_at\b|\bmodules\.datetime\b")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d:\d\d)?)(?:\.\d+)?")
# A manifest is stamped at the start of its run or at the end, by dbt's version.
_LONGEST_RUN = timedelta(hours=6)
_RELATION_CALL = re.compile(r"\{\{-?\s*(?:this|(?:ref|source)\([^()]*\))\s*-?\}\}")
_SET_BLOCK = re.compile(r"\{%[-+]?\s*set\s+\w+\s*[-+]?%\}.*?\{%[-+]?\s*endset\b", re.DOTALL)
_ANY_RELATION = r"""dbtol_\w+\.(?:"[^"]+"|`[^`]+`|\[[^\]]+\]|\w+)"""
_ANY_VALUE = r"[^\n]{0,200}?"
_LAST_PART = re.compile(r"""\.("[^"]+"|`[^`.]+`|\[[^\]]+\]|\w+)$""")
_NAME_CHARACTER = re.compile(r"[\w$]")
READS_VARIABLE = re.compile(r"\b(?:env_)?var\s*\(")


class SqlPair(NamedTuple):
    old: str
    new: str
    # Whether a branch that one side did not compile holds a var, whose value may have changed.
    hides_variable: bool = False
    # Whether such a branch holds Jinja other than ref(), and so may print what the code around it sets.
    hides_jinja: bool = False


def table_alias(unique_id: str) -> str:
    """Stands for the schema of a node's table, on any target."""
    return f"dbtol_{hashlib.blake2b(unique_id.encode(), digest_size=8).hexdigest()}"


def neutral_sql(project: Project, node: Node) -> str:
    """With each table named after its node, and without the invocation's id."""
    sql = node.compiled_sql or ""
    for relation, name in _neutral_names(project, node):
        sql = _renamed(sql, relation, name)
    return sql.replace(project.invocation_id, "invocation_id") if project.invocation_id else sql


def with_real_tables(sql: str, project: Project, node: Node) -> str:
    """Gives neutral SQL its tables' names back."""
    for relation, name in _neutral_names(project, node):
        sql = sql.replace(name, relation.rendered)
    return sql


def _neutral_names(project: Project, node: Node) -> Iterator[tuple[Relation, str]]:
    tables = [(table.relation, table.unique_id or "") for table in tables_read(project, node, node.compiled_sql)]
    for relation, unique_id in (*tables, (node.relation, node.unique_id)):
        if relation and relation.rendered:
            # The SQL may qualify a column by the table's own name.
            last = _LAST_PART.search(relation.rendered)
            yield relation, f"{table_alias(unique_id)}.{last[1] if last else relation.identifier}"


def _renamed(sql: str, relation: Relation, name: str) -> str:
    if not _NAME_CHARACTER.match(relation.rendered[-1]):
        return sql.replace(relation.rendered, name)
    pieces = sql.split(relation.rendered)
    joined = [pieces[0]]
    for before, after in pairwise(pieces):
        is_in_a_longer_name = _NAME_CHARACTER.search(before[-1:] + after[:1])
        joined += [relation.rendered if is_in_a_longer_name else name, after]
    return "".join(joined)


def comparable_sql(old_project: Project, old: Node, new_project: Project, new: Node) -> SqlPair:
    """Both nodes are compiled, and have the same blocks on `is_incremental()` and the target."""
    pair = SqlPair(neutral_sql(old_project, old), neutral_sql(new_project, new))
    pair = pair._replace(hides_variable=_may_choose_a_variable(new_project, new))
    for block in run_blocks(new.raw_sql):
        pair = _in_the_same_branch(pair, block, new, new_project, new)
    for macro in called_macros(new_project, new):
        for block in run_blocks(macro.raw_sql):
            pair = _in_the_same_branch(pair, block, macro, new_project, new)
    if pair.old != pair.new and old_project.generated_at and new_project.generated_at:
        code = f"{new.raw_sql}\n{macro_code(new_project, new)}"
        if _READS_CLOCK.search(code) or is_microbatch(new):
            pair = pair._replace(old=_at_the_same_time(pair, code, old_project.generated_at, new_project.generated_at))
    return pair


def _may_choose_a_variable(project: Project, node: Node) -> bool:
    """Whether an inline `if` or a `set` on the run or the target may keep a variable out of the compiled SQL."""
    holders = (
        each for each in (node, *called_macros(project, node)) if tests_the_run(outside_run_blocks(each.raw_sql))
    )
    return any(READS_VARIABLE.search(tag) for each in holders for tag in jinja_tags(f"{node.raw_sql}\n{each.raw_sql}"))


def _in_the_same_branch(pair: SqlPair, block: RunBlock, holder: Node, project: Project, node: Node) -> SqlPair:
    """Makes it look as if both runs had taken the same branch. `holder` is the node, or a macro that it calls."""
    outside = "\n".join({node.raw_sql, holder.raw_sql}).replace(block.code, " ")
    only_old, only_new = [], []
    # That the two sides took different branches may be a variable's doing, and not the target's.
    if conditions := block.other_conditions:
        pair = _with_hidden_jinja(pair, _code_behind(conditions, holder, project, node))
    for branch in block.branches:
        pattern = _branch_pattern(branch)
        in_old, in_new = ([] if pattern is None else list(pattern.finditer(sql)) for sql in (pair.old, pair.new))
        if in_old and in_new:
            continue
        if calls := " ".join(jinja_tags(_RELATION_CALL.sub("", branch))):
            pair = _with_hidden_jinja(pair, _code_behind(calls, holder, project, node))
        if pattern and not pattern.search(outside):
            only_old += in_old
            only_new += in_new
    old, new = pair.old, pair.new
    if len(only_old) == 1 and len(only_new) <= 1:
        old = f"{old[: only_old[0].start()]}{only_new[0][0] if only_new else ''}{old[only_old[0].end() :]}"
    elif len(only_new) == 1 and not only_old:
        new = f"{new[: only_new[0].start()]}{new[only_new[0].end() :]}"
    return pair._replace(old=old, new=new)


def _with_hidden_jinja(pair: SqlPair, code: str) -> SqlPair:
    return pair._replace(hides_jinja=True, hides_variable=pair.hides_variable or bool(READS_VARIABLE.search(code)))


def _code_behind(calls: str, holder: Node, project: Project, node: Node) -> str:
    """All the Jinja that may supply a value to a branch's `calls`, through a `set`, an argument or a macro."""
    tags = [tag for tag in jinja_tags(node.raw_sql) if holder is not node or tag.startswith("{%")]
    macros = called_macros(project, node)
    if "(" not in calls:
        macros = [each for each in macros if each.package in (holder.package, node.package)]
    return " ".join([calls, *tags, *_SET_BLOCK.findall(node.raw_sql), *(each.raw_sql for each in macros)])


def jinja_inputs(code: str) -> list[str]:
    """The words of what may go into a branch that was not compiled. Most edits to the SQL leave them as they are."""
    tags = jinja_tags(_RELATION_CALL.sub("", code))
    return " ".join([*tags, *_SET_BLOCK.findall(code)]).split()


def template_words(project: Project, node: Node) -> tuple[object, ...]:
    """Its code as written, without comments, layout and `config()`."""
    tags = jinja_tags(node.raw_sql)
    sql = JINJA.sub(lambda tag: " jinja " if tag[0] in tags else " ", node.raw_sql)
    return [tag.split() for tag in tags], significant_tokens(sql, warehouse_for(project.adapter).sql)


def _branch_pattern(branch: str) -> re.Pattern[str] | None:
    """What the branch may have been rendered as. None unless it has text of its own to start from."""
    parts = list(_pattern_parts(branch))
    if not parts or parts[0] == _ANY_VALUE or parts.count(_ANY_VALUE) > 8:
        return None
    return re.compile(r"\s*".join(parts) + (r"(?=\n|\Z)" if parts[-1] == _ANY_VALUE else ""))


def _pattern_parts(branch: str) -> Iterator[str]:
    for text, call in zip(JINJA.split(branch), [*JINJA.findall(branch), ""], strict=True):
        yield from map(re.escape, text.split())
        if call.startswith("{{"):
            yield _ANY_RELATION if _RELATION_CALL.fullmatch(call) else _ANY_VALUE


def _at_the_same_time(pair: SqlPair, code: str, old_run: datetime, new_run: datetime) -> str:
    """The old SQL, with the new one's text for each time that moved just as far as the clock did."""
    later_times = _TIME.finditer(pair.new)

    def moved(earlier: re.Match[str]) -> str:
        later = next(later_times, None)
        if later is None or len(later[1]) != len(earlier[1]) or later[1] in code:
            return earlier[0]
        try:
            gap = datetime.fromisoformat(later[1]) - datetime.fromisoformat(earlier[1])
        except ValueError:
            return earlier[0]
        is_by_days = gap == new_run.date() - old_run.date()
        is_by_the_clock = ":" in later[1] and abs(gap - (new_run - old_run)) <= _LONGEST_RUN
        return later[0] if is_by_days or is_by_the_clock else earlier[0]

    return _TIME.sub(moved, pair.old)
