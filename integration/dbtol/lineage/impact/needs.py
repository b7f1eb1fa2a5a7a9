"""What fails without a column, beside a query: a contract, a config, hooks, branches, and unit tests' fixtures."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from dbtol.lineage.code.hidden_reads import JINJA, hooks_with_macros, mentions, without_comments, words_in
from dbtol.lineage.code.run_dependence import run_blocks
from dbtol.lineage.code.warehouse_jinja import own_queries
from dbtol.lineage.graph.column_graph import all_inputs, column_key
from dbtol.lineage.impact.change import Change, Failure
from dbtol.lineage.impact.shapes import Reshape, Shapes
from dbtol.lineage.impact.statements import missing
from dbtol.model import Kind, Node
from dbtol.warehouses import warehouse_for
from dbtol.wording import listed

_MERGE_KEYS = ("unique_key", "event_time", "incremental_predicates", "merge_update_columns", "updated_at", "check_cols")
_QUERY_OF_THIS = re.compile(r"(?is)\bselect\b((?:(?!\bselect\b).)*?)\bfrom\s+\{\{-?\s*this\s*-?\}\}")
_NOT_NEEDED = re.compile(r"(?i)\b(?:add\s+(?:column\s+)?(?:if\s+not\s+exists\s+)?|column\s+if\s+exists\s+)\S+")
_JINJA_OR_TEXT = re.compile(rf"({JINJA.pattern})|'\w*'", re.DOTALL)
_ALIAS = re.compile(r"""(?i)\bas\s+["`\[]?(\w+)""")
_TEXT_OR_REF = re.compile(r"\b(?:ref|source)\s*\([^()]*\)|'[^'{}()]*'")


def own_failure(change: Change, node: Node, selected: Reshape, promised: Sequence[str]) -> Failure | None:
    """Why the node fails for the columns of its own SQL, whoever reads it. Its contract has `promised` some."""
    keys = set(map(column_key, promised))
    lacking = keys - set(selected.after.keys) if selected.after.whole else keys & selected.lost
    extra = {column_key(name) for name in (selected.after.names if selected.after.whole else selected.gained)} - keys
    if keys and (odd := sorted(lacking | extra)):
        return Failure(f"Its SQL and its contract disagree on {listed(odd, len(odd))}.", tuple(odd))
    old = change.old.nodes.get(node.unique_id)
    # A key that is new may name a column that its SQL never had.
    new_keys = unique_keys(node) - (unique_keys(old) if old else set()) if selected.after.whole else set()
    for column in sorted(selected.lost | new_keys.difference(selected.after.keys)):
        for place, text in _places_with_own_columns(change, node):
            if mentions(text, column):
                return Failure(f"Its {place} names {column}.", (column,))
    return None


def unique_keys(node: Node) -> set[str]:
    """Those of an incremental model that are bare names."""
    return {column_key(each) for each in (node.incremental or {}).get("unique_key", ()) if each.isidentifier()}


def watermark(node: Node) -> str:
    """What it selects from its own table on an incremental run."""
    return " ".join(_QUERY_OF_THIS.findall(without_comments(node.raw_sql))) if node.incremental is not None else ""


def _places_with_own_columns(change: Change, node: Node) -> Iterator[tuple[str, str]]:
    if node.source:
        yield "freshness check", f"{node.source.loaded_at or ''} {node.source.freshness_filter or ''}"
    merges = node.incremental is not None or node.kind is Kind.SNAPSHOT
    is_stored = node.materialized not in ("view", "ephemeral")
    for key in (
        *(_MERGE_KEYS if merges else ()),
        *(warehouse_for(change.adapter_of(node)).layout_config if is_stored else ()),
    ):
        if key in node.config and (key != "unique_key" or (node.incremental or {}).get("strategy") != "append"):
            yield key, _column_text(node.config[key])
    yield from (("hook", hook) for hook in _hooks(change, node) if mentions(hook, "this"))
    if node.config.get("on_schema_change") != "append_new_columns":
        yield "query of its own table", watermark(node)


def _hooks(change: Change, node: Node) -> Iterator[str]:
    """Each with the SQL of its macros, and without the columns that it adds or may find absent."""
    for hook, code in hooks_with_macros(change.new, node):
        in_macros = JINJA.sub(lambda tag: " this " * mentions(tag[0], "this"), code.removeprefix(hook))
        sql = _JINJA_OR_TEXT.sub(lambda found: found[1] or " ", without_comments(f"{hook}\n{in_macros}"))
        yield _NOT_NEEDED.sub(" ", sql)


def _column_text(value: object) -> str:
    """Without the other parts of a partition or an index, such as its type."""
    if isinstance(value, Mapping):
        return _column_text(value.get("field") or value.get("columns") or "")
    return " ".join(map(_column_text, value)) if isinstance(value, list | tuple) else str(value)


def failure_beside_sql(change: Change, shapes: Shapes, node: Node, parents: Sequence[str]) -> Failure | None:
    """For a column that a parent has lost, and that the node names outside its compiled SQL."""
    if not (lost := shapes.lost_in(parents)):
        return None
    if node.semantic:
        lineage = change.graph.lineage(node.unique_id)
        inputs = all_inputs(lineage) if lineage else []
        return missing(sorted({each.column for each in inputs if (each.table, column_key(each.column)) in lost}))
    if node.test and not node.compiled_sql:
        return missing([key for table, key in sorted(lost) if _is_tested(node, table, key)])
    statements = [("hook", hook) for hook in _hooks(change, node)] + [
        ("Jinja", each) for each in own_queries(change.new, node)
    ]
    in_branches = _names_in_branches(node)
    for table, key in sorted(lost):
        parent = change.new.nodes[table]
        names = {parent.name.casefold(), *(relation.identifier.casefold() for relation in parent.relations)}
        for place, code in statements:
            if mentions(code, key) and any(mentions(code, name) for name in names):
                return Failure(f"Its {place} names {table}.{key}.", (key,))
        if (node.incremental or {}).get("strategy") == "microbatch" and parent.config.get("event_time") == key:
            return Failure(f"dbt picks its batches by {table}.{key}.", (key,))
        others = [shapes.after(each) for each in node.depends_on if each != table and each in parents]
        if key in in_branches and all(each.whole and key not in each.keys for each in others):
            return Failure(f"It names {table}.{key} in a branch that another run may take.", (key,))
    return None


def _is_tested(test: Node, table: str, key: str) -> bool:
    assert test.test
    if test.test.subject in (None, table):
        return key == column_key(test.test.column or "") or mentions(str(test.config.get("where", "")), key)
    return test.test.generic_name == "relationships" and key == column_key(str(test.test.arguments.get("field")))


def _names_in_branches(node: Node) -> set[str]:
    """But for those that it reads from its own table, or gives itself."""
    code = without_comments(node.raw_sql)
    branches = " ".join(branch for block in run_blocks(code) for branch in block.branches)
    return words_in(_TEXT_OR_REF.sub(" ", _QUERY_OF_THIS.sub(" ", branches))) - words_in(" ".join(_ALIAS.findall(code)))


def fixture_columns(unit_test: Node, table: Node) -> Collection[str]:
    """The table's columns that the test gives or expects. `*` if the manifest does not hold the rows."""
    return unit_test.fixture_columns.get("this" if table.unique_id in unit_test.depends_on else table.name, ())
