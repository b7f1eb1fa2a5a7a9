"""One node's SQL to its lineage, needs, faults and meaning."""

import re
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from dbtol.lineage.limits import MAX_EDGES, UntraceableError, refuse_past
from dbtol.lineage.sql.clauses.queries import query_rows
from dbtol.lineage.sql.clauses.snapshots import meta_columns
from dbtol.lineage.sql.expressions.inputs import inputs_of_all
from dbtol.lineage.sql.names.findings import LISTED, Findings, digest
from dbtol.lineage.sql.names.scope import Scope, StatementContext
from dbtol.lineage.sql.names.table_names import StatementTables
from dbtol.lineage.sql.parsing import IS_PARTIAL, parsed
from dbtol.lineage.sql.row_schema import GAP, Inputs, RowSchema, SqlColumn, UnlistedReason
from dbtol.lineage.sql.syntax.metric_views import as_select, is_metric_view
from dbtol.lineage.sql.syntax.tokens import SqlSyntaxError
from dbtol.lineage.statement import FIXED, Fault, Meaning, Needs, SqlFault, Statement
from dbtol.lineage.tables.known_columns import ColumnNames, TableColumns
from dbtol.model import Edge, EdgeKind, Influence, Lineage, Node, Star, Table
from dbtol.model.graph_walks import reachable
from dbtol.model.lineage import EVENT_USES
from dbtol.warehouses.dialects import DialectRules


def resolve_statement(
    node: Node,
    sql: str,
    parents: Sequence[Table],
    known: TableColumns,
    rules: DialectRules,
    watched: Collection[str] | None,
) -> Statement:
    """With its lineage alone if `watched` is None: see `Findings`. Raises UntraceableError, and nothing else."""
    findings = None if watched is None else Findings(watched, is_exact=not rules.global_aliases)
    try:
        return (_resolve_metric_view if is_metric_view(sql) else _resolve)(node, sql, parents, known, rules, findings)
    except UntraceableError:
        raise
    except RecursionError:
        raise UntraceableError("The SQL is nested too deeply") from None
    except Exception as error:  # noqa: BLE001 - sqlglot raises anything on odd SQL, which must cost only its own model.
        raise UntraceableError(f"The SQL has a form that cannot be traced ({type(error).__name__})") from None


def _resolve(
    node: Node, sql: str, parents: Sequence[Table], known: TableColumns, rules: DialectRules, findings: Findings | None
) -> Statement:
    with parsed(sql, rules) as (tree, formulas):
        tables = StatementTables(node, parents, known, rules, in_full=findings is not None)
        context = StatementContext(rules, tables, formulas, query_rows, inputs_of_all, findings)
        root = Scope(context)
        if tree.meta[IS_PARTIAL]:
            context.give_up_meaning()
        selected = query_rows(tree, root)
        # A snapshot's configuration is no part of the statement.
        context.findings = None
        added = meta_columns(node.snapshot, selected, root) if node.snapshot else []
    rows = RowSchema([*selected.fields, *added], selected.unlisted)
    if node.relation and not rows.is_whole:
        rows = _with_own_columns(rows, known.names(Table(node.relation, node.unique_id)))
    lineage = _lineage(rows, context)
    return _in_full(lineage, selected, context, findings) if findings else Statement(lineage)


def _resolve_metric_view(
    node: Node, code: str, parents: Sequence[Table], known: TableColumns, rules: DialectRules, findings: Findings | None
) -> Statement:
    """Places in the select that stands in for the YAML would mean nothing to its author."""
    try:
        found = _resolve(node, as_select(code), parents, known, rules, findings)
    except SqlSyntaxError:
        raise UntraceableError("The SQL in the metric view does not parse") from None
    gaps = (re.sub(r"at line \d+, column \d+", "in the metric view", gap) for gap in found.lineage.gaps)
    return Statement(replace(found.lineage, gaps=tuple(dict.fromkeys(gaps))), found.needs)


def _in_full(lineage: Lineage, rows: RowSchema, context: StatementContext, findings: Findings) -> Statement:
    read = reachable([findings.requirements], lambda each: each.ctes_read)
    unread = [each for each in findings.of_ctes if each not in read]
    checks_unread = context.rules.checks_unread_ctes
    checked = [*read, *(() if checks_unread is False else unread)]
    # Where we do not know whether the engine minds them, they make the statement another one, and do not fail it.
    doubts = [fault for each in unread for fault in each.faults] if checks_unread is None else []
    faults = [fault for each in (checked if checks_unread else read) for fault in each.faults]
    if rows.is_named:
        faults += [SqlFault(Fault.DUPLICATE, each.name) for each in rows.fields if len(rows.named(each.name)) > 1]
    keys = [table.unique_id or table.relation.dotted for table in context.tables.all]
    groups = (
        (need, tuple(FIXED if each == LISTED else (keys[each[0]], each[1].casefold()) for each in group))
        for requirements in checked
        for need, group in requirements.groups
    )
    needs = Needs(tuple(dict.fromkeys(groups)), frozenset(findings.reused_aliases))
    if not findings.is_exact:
        return Statement(lineage, needs, None, tuple(dict.fromkeys(replace(each, is_sure=False) for each in faults)))
    columns = tuple((name, digest(value)) for name, value in rows.layout)
    meaning = Meaning(digest(rows.meaning, sorted(findings.deciding), doubts), columns)
    return Statement(lineage, needs, meaning, tuple(dict.fromkeys(faults)))


def _with_own_columns(rows: RowSchema, own: ColumnNames) -> RowSchema:
    """The columns that the model is known to have, and does not name, are among those that its `*` stands for."""
    unlisted = [name for name in own.columns if not rows.listed(name) and rows.holders(name, UnlistedReason.OPEN)]
    found = [each for name in unlisted if (each := rows.find(name))]
    is_whole = own.whole and not own.dated and len(found) == len(unlisted)
    return RowSchema([*rows.fields, *found], () if is_whole else rows.unlisted)


def _lineage(rows: RowSchema, context: StatementContext) -> Lineage:
    refuse_past(MAX_EDGES, rows.size, "columns and edges in its result")
    tables = context.tables.all
    gaps = [message for _, message in rows.missing]
    whole = not gaps
    columns: dict[str, tuple[Edge, ...]] = {}
    for position, each in enumerate(rows.fields, 1):
        if not each.name or each.name in columns:
            gaps.append(f"Column {position} has no name of its own. Give it an alias.")
            whole = False
        else:
            columns[each.name] = _edges(each, tables, gaps)
    # An incremental model reads its own table to find the new rows, which makes it no input.
    own = context.tables.own_number
    unread = None if own is None or any(_reads(each.inputs, own) for each in rows.fields) else own
    influences = []
    row_keys = []
    for (number, name), use in context.influences:
        if use not in EVENT_USES:
            keys = [(at, "*") for at in range(len(tables))] if number == GAP else [(number, name)]
            row_keys += [Influence(tables[at], column, use) for at, column in keys if at != unread]
        elif number == GAP:
            gaps.append(name)
        elif number != unread:
            influences.append(Influence(tables[number], name, use))
    read = tuple(table for number, table in enumerate(tables) if number != unread)
    star = _only_open_star(rows, tables) if len(set(gaps)) == 1 else None
    return Lineage(
        columns,
        influences=tuple(influences),
        tables=read,
        gaps=_few(gaps),
        whole=whole,
        star=star,
        row_keys=tuple(dict.fromkeys(row_keys)),
    )


def _only_open_star(rows: RowSchema, tables: Sequence[Table]) -> Star | None:
    unlisted = [unlisted_columns for unlisted_columns in rows.unlisted if unlisted_columns.is_open]
    if len(unlisted) != 1 or not unlisted[0].tables or unlisted[0].inputs:
        return None
    return Star(tuple(tables[each.number] for each in unlisted[0].tables), unlisted[0].hidden)


def _reads(inputs: Inputs, table_number: int) -> bool:
    return any(number == table_number for number, _ in inputs)


def _edges(column: SqlColumn, tables: Sequence[Table], gaps: list[str]) -> tuple[Edge, ...]:
    edges = []
    for (number, name), (formula, aggregated) in column.inputs.items():
        if number == GAP:
            gaps.append(name)
        elif formula:
            edges.append(Edge(tables[number], name, EdgeKind.TRANSFORMED, formula, aggregated))
        else:
            same = name.lower() == column.name.lower()
            edges.append(Edge(tables[number], name, EdgeKind.PASSTHROUGH if same else EdgeKind.RENAME))
    return tuple(edges)


def _few(gaps: list[str], most: int = 20) -> tuple[str, ...]:
    distinct = tuple(dict.fromkeys(gaps))
    return distinct if len(distinct) <= most else (*distinct[:most], f"There are {len(distinct) - most} more gaps.")
