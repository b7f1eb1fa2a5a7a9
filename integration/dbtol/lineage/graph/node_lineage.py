"""One node's part of the column graph. The catalog stores these records, so a new field needs a default."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from dbtol.lineage.code.hidden_reads import hooks_with_macros, unrendered_words, unseen_parents, writing_hooks
from dbtol.lineage.code.run_dependence import branch_words, branches_indirectly, has_hooks, merge_words
from dbtol.lineage.code.tables_named_in_code import NamedTables
from dbtol.lineage.code.warehouse_jinja import lists_columns, macros_that_write_sql, only_selected_from, queries_rows
from dbtol.model import EdgeKind, Lineage, Node, Project, Table, Use

# Raise it when tracing gives more or other answers. The catalog then traces its stored SQL again.
LINEAGE_VERSION = 9
# Stands for a column's name where every column is meant.
ALL_COLUMNS = "*"
# Not the commonest types of a cast.
_ALIAS = re.compile(r"""\bas\s+(?!(?:date|timestamp)\s*\))["`\[]?(\w+)""")
_HOOK_WRITES = "A hook writes to its table, and hooks are not traced."


class ColumnInput(Struct, frozen=True, gc=False, array_like=True):
    # A unique id, or the name of a table that the project does not know.
    table: str
    column: str
    kind: EdgeKind
    formula: str | None


class RowInput(Struct, frozen=True, gc=False, array_like=True):
    """A column that decides which rows come out, or their order."""

    table: str
    column: str
    use: Use


class PossibleInput(Struct, frozen=True, gc=False, array_like=True):
    """A column, or ALL_COLUMNS of a table, that may reach the node in a way that we cannot trace."""

    table: str
    column: str
    reason: str


class NodeLineage(Struct, frozen=True, gc=False, omit_defaults=True):
    # In the table's order. A constant has no inputs.
    columns: dict[str, tuple[ColumnInput, ...]]
    # `columns` lists every column of the table.
    whole: bool
    # Why the SQL's columns or inputs may be missing, in words.
    gaps: tuple[str, ...]
    row_inputs: tuple[RowInput, ...] = ()
    possible_inputs: tuple[PossibleInput, ...] = ()
    # Why the node may hold anything that its parents hold. None if the inputs above say it all.
    untraced_reason: str | None = None
    # The project's tables that it reads, or may read, without ref() or source().
    undeclared_parents: tuple[str, ...] = ()
    # A column that `columns` lacks passes through a `*` from these tables, unless the `*` excludes it.
    star_tables: tuple[str, ...] = ()
    star_excludes: tuple[str, ...] = ()
    # What decides its rows beside `row_inputs`: DISTINCT, an unnest, an incremental key. May name ALL_COLUMNS.
    row_keys: tuple[RowInput, ...] = ()


def node_lineage(project: Project, node: Node, lineage: Lineage, named_tables: NamedTables) -> NodeLineage:
    """Adds what the compiled SQL does not show to its trace. `node` has the SQL that was traced."""
    parents = dict.fromkeys(node.depends_on)
    if node.compiled_sql:
        parents |= dict.fromkeys(table.unique_id for table in lineage.tables if table.unique_id)
    untraced_reason = None
    # An ephemeral model stores nothing, so its open `*` matters only to a reader that has one too.
    if lineage.gaps and not (node.is_ephemeral and lineage.star):
        untraced_reason = lineage.gaps[0]
        parents |= dict.fromkeys(named_tables.in_code_of(node))
    if hooks := writing_hooks(project, node):
        untraced_reason = untraced_reason or _HOOK_WRITES
        parents |= dict.fromkeys(named_tables.in_code(hooks, node))
    for _, code in hooks_with_macros(project, node):
        parents |= dict.fromkeys(named_tables.read_in(code, node))
    possible_inputs = []
    if node.compiled_sql:
        for parent in sorted(unseen_parents(node, lineage)):
            possible_inputs.append(PossibleInput(parent, ALL_COLUMNS, f"It refs {parent} outside its compiled SQL."))
        for word in sorted(unrendered_words(node)):
            reason = f"It names {word} in a branch that was not compiled."
            possible_inputs += [PossibleInput(parent, word, reason) for parent in parents]
    return NodeLineage(
        columns={
            name: tuple([ColumnInput(_key(edge.table), edge.column, edge.kind, edge.formula) for edge in edges])
            for name, edges in lineage.columns.items()
        },
        whole=lineage.whole,
        gaps=lineage.gaps,
        row_inputs=tuple(RowInput(_key(each.table), each.column, each.use) for each in lineage.influences),
        possible_inputs=tuple(possible_inputs),
        untraced_reason=untraced_reason,
        undeclared_parents=tuple(sorted(parents.keys() - {node.unique_id, *node.depends_on})),
        star_tables=tuple(map(_key, lineage.star.tables)) if lineage.star else (),
        star_excludes=tuple(sorted(lineage.star.excludes)) if lineage.star else (),
        row_keys=tuple(dict.fromkeys(_row_keys(project, node, lineage, parents))),
    )


def _row_keys(project: Project, node: Node, lineage: Lineage, parents: Iterable[str]) -> Iterator[RowInput]:
    def any_column(use: Use) -> list[RowInput]:
        return [RowInput(parent, ALL_COLUMNS, use) for parent in parents]

    yield from (RowInput(_key(each.table), each.column, each.use) for each in lineage.row_keys)
    if has_hooks(node):
        yield from any_column(Use.HOOK)
    if (queries := queries_rows(project, node)) or lists_columns(project, node):
        # Where it read nothing of a table, its Jinja may not have found that.
        listed = () if queries else {_key(edge.table) for edges in lineage.columns.values() for edge in edges}
        for parent in sorted(set(parents) - only_selected_from(project, node)):
            yield RowInput(parent, ALL_COLUMNS, Use.COLUMN_LIST if parent in listed else Use.INTROSPECTION)
    in_branches = branch_words(node)
    if words := in_branches | merge_words(node):
        own = {name.casefold(): edges for name, edges in lineage.columns.items()}
        for word in sorted(words & own.keys()):
            yield from (RowInput(_key(edge.table), edge.column, Use.INCREMENTAL) for edge in own[word])
        yield from (RowInput(parent, word, Use.INCREMENTAL) for word in sorted(in_branches) for parent in parents)
        # What an alias inside a CTE is made from is not kept.
        if (in_branches - own.keys()).intersection(_ALIAS.findall((node.compiled_sql or "").casefold())):
            yield from any_column(Use.INCREMENTAL)
    if branches_indirectly(node, macros_that_write_sql(project, node)):
        yield from any_column(Use.INCREMENTAL)


def _key(table: Table) -> str:
    return table.unique_id or table.relation.dotted
