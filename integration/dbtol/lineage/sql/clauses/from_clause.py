"""FROM and its joins."""

import re
from collections.abc import Sequence

from attrs import evolve
from sqlglot import exp

from dbtol.lineage.sql import meaning
from dbtol.lineage.sql.clauses.pivots import pivoted, recognized
from dbtol.lineage.sql.clauses.semantic_views import queried_rows
from dbtol.lineage.sql.clauses.table_arguments import CHANGES_COLUMNS, rows_over_table, with_added
from dbtol.lineage.sql.clauses.table_functions import function_rows, zipped_rows
from dbtol.lineage.sql.expressions.inputs import inputs_of
from dbtol.lineage.sql.expressions.values import field_of, path
from dbtol.lineage.sql.names.findings import digest
from dbtol.lineage.sql.names.name_forms import dynamic_name, is_dynamic_name
from dbtol.lineage.sql.names.readings import read_column
from dbtol.lineage.sql.names.scope import NO_ROWS, Scope, not_found, position_of
from dbtol.lineage.sql.names.set_operations import by_position
from dbtol.lineage.sql.row_schema import (
    Origin,
    RowSchema,
    SqlColumn,
    UnlistedColumns,
    UnlistedReason,
    gap,
    merged,
    side_by_side,
    transformed,
    unknown_rows,
)
from dbtol.lineage.statement import Need
from dbtol.lineage.tables.ephemeral import CTE_PREFIX
from dbtol.model import Use

_FILE = re.compile(r"(?i)[/\\]|\.(csv|tsv|txt|parquet|json|jsonl|ndjson|xlsx|gz|zst)$")
_FILE_FORMATS = frozenset({"csv", "json", "parquet", "delta", "orc", "avro", "text", "binaryfile"})


def read_from(first: exp.Expr, joins: Sequence[exp.Expr], scope: Scope) -> None:
    """Fill the scope with the sources and rows of a FROM clause."""
    scope.rows = _source(first, 0 if joins else None, scope)
    for place, join in enumerate((*(first.args.get("joins") or ()), *joins), 1):
        if type(join) is exp.Lateral:
            left, right = scope.rows, _source(join, place, scope)
            scope.rows = side_by_side([left, right]).meaning_as(meaning.of_join(join, left, right, [], scope))
        elif join.text("kind").upper() == "ARRAY":
            _array_join([join.this, *join.expressions], scope)
        else:
            _join(join, place, scope)
        scope.context.spend(len(scope.rows.fields))


def _source(node: exp.Expr, place: int | None, scope: Scope) -> RowSchema:
    """One item of FROM, which is entered in the scope under its name."""
    if isinstance(node, exp.Final | exp.Stream):
        scope.context.give_up_meaning()
        node = node.this
    if isinstance(node, exp.AtIndex | exp.Alias) or (type(node) is exp.Pivot and not node.expressions):
        scope.context.give_up_meaning()
        return _navigated(node, scope)
    rows, names = _unaliased(node, scope)
    for holder in (node, *(node.args.get("pivots") or ())):
        if holder is not node:
            rows = pivoted(holder, scope.over(rows, names))
        if alias := holder.args.get("alias"):
            names = [alias.name.lower()] if alias.name else names
            if holder is not node or not _is_call(node):
                rows = with_column_names(rows, alias.args.get("columns") or (), scope)
            if watermark := alias.args.get("watermark"):
                rows = _watermarked(rows, watermark, names, scope)
    if findings := scope.context.findings:
        rows = meaning.of_source(node, rows, scope, findings, is_call=_is_call(node))
    if place is not None:
        rows = meaning.placed(rows, place, scope)
    scope.sources.update(dict.fromkeys(names, rows))
    return rows


def _watermarked(rows: RowSchema, time: exp.Expr, names: Sequence[str], scope: Scope) -> RowSchema:
    """A stream drops the rows that come late. An expression for the time adds a column."""
    found = field_of(time, scope.over(rows, names), time.alias)
    scope.context.influence(found.inputs, Use.FILTER)
    return side_by_side([rows, RowSchema([found])]) if time.alias else rows


def _is_call(node: exp.Expr) -> bool:
    inner = node.this
    if type(node) is exp.Table:
        return isinstance(inner, exp.Func) and not is_dynamic_name(inner)
    if isinstance(node, exp.Lateral | exp.TableFromRows):
        return not isinstance(inner, exp.Query | exp.Values) and not inner.is_string
    return type(node) is exp.Unnest


def _unaliased(node: exp.Expr, scope: Scope) -> tuple[RowSchema, list[str]]:
    """An item's rows, and the names that it has without an alias."""
    inner = node.this
    if _is_call(node):
        return _called(node, scope)
    if node.args.get("rows_from"):
        return zipped_rows(node, scope), []
    # An item of FROM in sqlglot 30.41, and a clause of the select in 30.35.
    if type(node) is exp.MatchRecognize:
        matched = scope.inner()
        read_from(inner, [], matched)
        return recognized(node, matched), []
    if type(node) is exp.Values or type(inner) is exp.Values:
        return values_rows(node if type(node) is exp.Values else inner, scope), []
    if is_dynamic_name(inner) or (type(node) is exp.TableFromRows and inner.is_string):
        if text := inner.name if inner.is_string else dynamic_name(inner):
            return _table(exp.to_table(text, dialect=scope.context.rules.dialect), scope)
    elif type(inner) is exp.SemanticView:
        return queried_rows(inner, scope), []
    elif type(node) is exp.Table and type(inner) is exp.Paren:
        return _elements(field_of(inner, scope), node.alias or inner.this.name, node, scope), []
    elif type(node) is exp.Table:
        rows, names = _table(node, scope)
        return with_added(rows, CHANGES_COLUMNS) if node.args.get("changes") else rows, names
    elif (
        type(node) is exp.Subquery
        and (type(inner) is exp.Table or inner.args.get("alias") or inner.args.get("joins"))
        and type(inner) is not exp.Select
    ):
        return _bracketed(inner, [], scope), []
    elif isinstance(inner, exp.Query | exp.Pivot):
        rows = scope.context.query(inner, scope)
        return rows, [inner.alias.lower()] if inner.alias else []
    return _not_a_table(node), []


def _called(node: exp.Expr, scope: Scope) -> tuple[RowSchema, list[str]]:
    call = node if type(node) is exp.Unnest else node.this
    first = call.find(exp.Literal) if scope.context.rules.reads_files else None
    if first and (rows := scope.context.tables.parent_reading(first.name)):
        return rows, []
    if rows := rows_over_table(call, scope):
        scope.context.give_up_meaning()
        alias = node.args.get("alias")
        rows = with_column_names(rows, alias.columns if alias else (), scope)
    else:
        rows = function_rows(call, node, scope)
    return rows, [(call.alias or scope.context.formulas.called(call)).lower()]


def _bracketed(first: exp.Expr, joins: Sequence[exp.Expr], scope: Scope) -> RowSchema:
    """`(a join b on ...)`, whose tables keep their names outside the brackets."""
    scope.context.give_up_meaning()
    inner = scope.inner()
    read_from(first, joins, inner)
    scope.sources.update(inner.sources)
    return inner.rows


def _table(node: exp.Table, scope: Scope) -> tuple[RowSchema, list[str]]:
    context = scope.context
    parts = [part for part in node.parts if type(part) is exp.Identifier]
    if not parts or parts[-1] is not node.parts[-1]:
        return _not_a_table(node), []
    if node.args.get("db") == "" and len(parts) == 2:  # `db..orders`
        parts.insert(1, exp.to_identifier(context.rules.default_schema))
    keys = [part.name.lower() for part in parts]
    names = [".".join(keys[start:]) for start in range(len(keys))]
    if len(keys) == 1 and (cte := scope.ctes.get(keys[0])) and cte.rows:
        cte.is_read = True
        context.spend(len(cte.influences))
        context.influences.update(cte.influences)
        if context.findings:
            context.findings.requirements.ctes_read.append(cte.requirements)
        return cte.rows, names
    if rows := context.tables.parent_written(names[0]):
        return rows, names
    if len(keys) > 1 and context.rules.paths_unnest and (scope.source(keys[0]) or scope.certain_anywhere(keys[0])):
        return _elements(path(parts, scope)[0], node.alias or parts[-1].name, node, scope), names[-1:]
    if keys == ["dual"]:
        return NO_ROWS, names
    is_file = context.rules.reads_files and _FILE.search(keys[-1] if parts[-1].quoted else "")
    if is_file or (keys[0] in _FILE_FORMATS and "/" in keys[-1]) or keys[0].startswith(CTE_PREFIX):
        return _not_a_table(node), names
    return context.tables.named(parts), names


def _not_a_table(node: exp.Expr) -> RowSchema:
    where = position_of(node)
    return unknown_rows(f"the source {where}", gap(f"The source {where} is not a table that can be named."))


def _elements(array: SqlColumn, name: str, at: exp.Expr, scope: Scope) -> RowSchema:
    inputs = transformed(array.inputs, f"UNNEST({array.name})" if array.name else "UNNEST")
    scope.context.influence(inputs, Use.UNNEST)
    unlisted_columns = UnlistedColumns(UnlistedReason.STRUCT, inputs=inputs, label=f"the array {position_of(at)}")
    element = SqlColumn(scope.context.rules.fold(name), inputs, array.members and array.members.element)
    return RowSchema([element], (unlisted_columns,))


def _navigated(node: exp.Expr, scope: Scope) -> RowSchema:
    """Redshift's `t.items as item at position` and `unpivot t.object as value at key`."""
    names = []
    while isinstance(node, exp.Pivot | exp.AtIndex | exp.Alias | exp.Table):
        names.append(node.alias or node.text("expression"))
        node = node.to_column().unalias() if type(node) is exp.Table and type(node.this) is not exp.Paren else node.this
    array = field_of(node, scope)
    return side_by_side([_elements(array, name, node, scope) for name in reversed(names) if name])


def _array_join(items: Sequence[exp.Expr], scope: Scope) -> None:
    """Without an alias, ClickHouse puts the element in the array's place."""
    for item in items:
        if _array_join_nested(item, scope):
            continue
        name = item.alias_or_name
        element = SqlColumn(name, transformed(inputs_of(item.unalias(), scope), f"ARRAY JOIN {name}"))
        scope.context.influence(element.inputs, Use.UNNEST)
        if not item.alias and (array := scope.rows.listed(name)):
            scope.rows = RowSchema(
                [element if each is array else each for each in scope.rows.fields], scope.rows.unlisted
            )
        else:
            scope.aliases[name.lower()] = element


def _array_join_nested(item: exp.Expr, scope: Scope) -> bool:
    """If the item is a Nested structure, which a table lists as the arrays `tags.k` and `tags.v`."""
    prefix = f"{item.unalias().name}."
    arrays = [each for each in scope.rows.fields if each.name.startswith(prefix)]
    elements = {each: evolve(each, inputs=transformed(each.inputs, f"ARRAY JOIN {each.name}")) for each in arrays}
    scope.context.influence(merged(each.inputs for each in arrays), Use.UNNEST)
    if arrays and item.alias:
        members = [each.named(each.name.removeprefix(prefix)) for each in elements.values()]
        scope.sources[item.alias.lower()] = RowSchema(members)
    elif arrays:
        scope.rows = RowSchema([elements.get(each, each) for each in scope.rows.fields], scope.rows.unlisted)
    return bool(arrays)


def values_rows(node: exp.Expr, scope: Scope) -> RowSchema:
    prefix, start = scope.context.rules.values_columns
    lines = [line.expressions if type(line) is exp.Tuple else [line] for line in node.expressions]
    branches = [
        RowSchema([field_of(value, scope, f"{prefix}{at}") for at, value in enumerate(line, start)]) for line in lines
    ]
    return by_position(branches, node, scope.context)


def with_column_names(rows: RowSchema, listed: Sequence[exp.Expr], scope: Scope) -> RowSchema:
    """Apply the list in `as t (a, b)`."""
    if not listed:
        return rows
    names = [scope.context.spell(each.this if type(each) is exp.ColumnDef else each) for each in listed]
    if findings := scope.context.findings:
        findings.count(rows, len(names))
        findings.is_exact &= not rows.unlisted
    placed = min(rows.placed, len(names))
    fields = [
        each.named(name).meaning_as(each.meaning) for each, name in zip(rows.fields[:placed], names, strict=False)
    ]
    if placed == len(names):
        return evolve(rows, fields=[*fields, *rows.fields[placed:]], by_key=None)
    # The names of an open pivot's columns come last, and each has the same inputs.
    unlisted = [
        unlisted_columns for unlisted_columns in rows.unlisted if unlisted_columns.reason is UnlistedReason.OPEN
    ]
    last = unlisted[0] if len(unlisted) == 1 and not unlisted[0].tables else None
    unplaced = last.inputs if last else gap(f"The names {position_of(listed[0])} go by position, which is not known.")
    fields += (SqlColumn(name, unplaced) for name in names[placed:])
    return RowSchema(fields, () if last else rows.unlisted, meaning=rows.meaning)


def _join(join: exp.Expr, place: int, scope: Scope) -> None:
    left = scope.rows
    nested = join.this.args.get("joins")
    right = _bracketed(join.this, [], scope) if nested else _source(join.this, place, scope)
    names = [each.this if type(each) is exp.Column else each for each in join.args.get("using") or ()]
    if join.text("method").upper() == "NATURAL":
        names = [exp.to_identifier(each.name, quoted=True) for each in left.fields if right.listed(each.name)]
        scope.context.influence(left.missing | right.missing, Use.JOIN)
    scope.rows = _using(names, left, right, join, scope) if names else side_by_side([left, right])
    for key in ("on", "match_condition"):
        if condition := join.args.get(key):
            scope.context.influence(inputs_of(condition, scope), Use.JOIN)
    joined = meaning.of_join(join, left, right, [each.name for each in names], scope)
    if join.text("kind").upper() in ("SEMI", "ANTI"):
        scope.rows = right if join.text("side").upper() == "RIGHT" else left
    scope.rows = scope.rows.meaning_as(joined)


def _using(
    identifiers: Sequence[exp.Expr], left: RowSchema, right: RowSchema, join: exp.Expr, scope: Scope
) -> RowSchema:
    side = join.text("side").upper()
    shared: dict[str, SqlColumn] = {}
    for identifier in identifiers:
        name = scope.context.spell(identifier)
        ours, theirs = (rows.find(name) or not_found(name, identifier) for rows in (left, right))
        both = merged((ours.inputs, theirs.inputs))
        values = [ours.meaning, theirs.meaning]
        copied: tuple[Origin, ...] = ()
        if join.args.get("using"):
            values = [read_column(left, name, scope), read_column(right, name, scope)]
        elif findings := scope.context.findings:
            # A natural join goes on without a column that one side loses, and matches other rows.
            findings.need(Need.SHADOWED, ours.copied)
            findings.need(Need.SHADOWED, theirs.copied)
            copied = tuple(dict.fromkeys(ours.copied + theirs.copied)) if ours.copied and theirs.copied else ()
        scope.context.influence(both, Use.JOIN)
        if side == "FULL":
            ours = SqlColumn(ours.name, transformed(both, f"FULL JOIN USING ({name})"))
        kept = theirs.named(ours.name) if side == "RIGHT" else ours
        shared[name.lower()] = kept.meaning_as(digest("using", side, values), copied)
    if scope.context.rules.using_in_place and left.is_whole and all(map(left.listed, shared)):
        in_place = RowSchema([shared.get(each.name.lower(), each) for each in left.fields], left.unlisted)
        return side_by_side([in_place, right.without(shared)])
    rows = side_by_side([RowSchema(list(shared.values())), left.without(shared), right.without(shared)])
    return RowSchema(rows.fields, rows.unlisted) if scope.context.rules.using_in_place else rows
