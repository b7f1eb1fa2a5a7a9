"""Snowflake's semantic views. A view's columns are its facts, dimensions and metrics."""

from collections.abc import Iterable, Mapping, Sequence

from sqlglot import exp

from dbtol.lineage.sql.expressions.inputs import inputs_of
from dbtol.lineage.sql.expressions.values import field_of, is_star
from dbtol.lineage.sql.names.scope import NO_ROWS, Scope, position_of
from dbtol.lineage.sql.row_schema import RowSchema, SqlColumn, gap, merged, side_by_side, transformed, unknown_rows
from dbtol.lineage.sql.syntax.semantic_views import KINDS
from dbtol.model import Use
from dbtol.model.graph_walks import parents_first


def defined_rows(view: exp.Expr, scope: Scope) -> RowSchema:
    context, args = scope.context, view.args
    tables = {table.alias_or_name.lower(): context.query(table, scope) for table in args.get("tables") or ()}
    # By `table.name` in lower case. A metric of the whole view has no table.
    defined: dict[str, SqlColumn] = {}
    by_item: dict[int, SqlColumn] = {}
    # Metrics come last, since nothing else may read one.
    for kinds in (("facts", "dimensions"), ("metrics",)):
        for item in _in_reading_order([item for kind in kinds for item in args.get(kind) or ()]):
            inner = _scope_of(item, item.text("table"), tables, defined, scope)
            found = field_of(item, inner, context.spell(item.args["alias"]))
            if order := item.args.get("order"):
                found = SqlColumn(found.name, transformed(inputs_of(order, inner), "NON ADDITIVE BY") | found.inputs)
            defined[_key(item.text("table"), item.alias)] = by_item[id(item)] = found
        if "facts" in kinds:
            for part, use in (("keys", Use.DISTINCT), ("joined", Use.JOIN)):
                for key in args.get(part) or ():
                    context.influence(inputs_of(key, _scope_of(key, "", tables, defined, scope)), use)
    items = [item for kind in args if kind in KINDS for item in args[kind]]
    return _one_a_name((item, by_item[id(item)]) for item in items)


def _key(table: str, name: str) -> str:
    return f"{table}.{name}".lower()


def _names_read(node: exp.Expr, table: str) -> list[str]:
    return [_key(each.parts[-2].name if each.table else table, each.name) for each in node.find_all(exp.Column)]


def _in_reading_order(items: Sequence[exp.Expr]) -> list[exp.Expr]:
    """An expression may read one that is written after it."""
    reads = {_key(item.text("table"), item.alias): _names_read(item, item.text("table")) for item in items}
    places = {key: place for place, key in enumerate(parents_first(reads))}
    return sorted(items, key=lambda item: places[_key(item.text("table"), item.alias)])


def _scope_of(
    node: exp.Expr, table: str, tables: Mapping[str, RowSchema], defined: Mapping[str, SqlColumn], outer: Scope
) -> Scope:
    """A fact, dimension or metric hides the column of its name, except from itself."""
    read: dict[str, list[SqlColumn]] = {table: []}
    for key in _names_read(node, table):
        read.setdefault(key.rpartition(".")[0], []).extend([defined[key]] if key in defined else [])
    scope = outer.inner()
    for name, columns in read.items():
        if name in tables or not name:
            rows = tables.get(name, NO_ROWS)
            scope.sources[name] = side_by_side([RowSchema(columns), rows]) if columns else rows
            scope.context.spend(len(scope.sources[name].fields))
    scope.rows = scope.sources.get(table, NO_ROWS)
    return scope


def _one_a_name(columns: Iterable[tuple[exp.Expr, SqlColumn]]) -> RowSchema:
    """Two logical tables may each have an `id`, and lineage knows a column by its name alone."""
    named: dict[str, SqlColumn] = {}
    for item, column in columns:
        if earlier := named.get(column.name):
            where = position_of(item.args["alias"])
            doubt = gap(f"The name {where} is in several logical tables, and has the inputs of all.")
            named[column.name] = SqlColumn(column.name, merged((earlier.inputs, column.inputs, doubt)))
        else:
            named[column.name] = column
    return RowSchema(list(named.values()))


def queried_rows(call: exp.Expr, outer: Scope) -> RowSchema:
    """Of `semantic_view(v metrics orders.total dimensions customers.name where ...)`."""
    context = outer.context
    logical_tables = [each.table.lower() for each in call.find_all(exp.Column) if each.table]
    scope = outer.over(context.query(call.this, outer), logical_tables)
    parts = []
    for kind in filter(KINDS.__contains__, call.args):
        rows = side_by_side([_asked(item, scope) for item in call.args[kind]])
        if kind == "dimensions":
            context.influence(rows.everything, Use.GROUP_BY)
        parts.append(rows)
    if condition := call.args.get("where"):
        context.influence(inputs_of(condition, scope), Use.FILTER)
    return side_by_side(parts)


def _asked(item: exp.Expr, scope: Scope) -> RowSchema:
    if is_star(item):
        where = position_of(item)
        return unknown_rows(f"the logical table {where}", gap(f"What the logical table {where} has is not known."))
    name = item.args["alias"] if item.alias else item.this if type(item) is exp.Column else None
    return RowSchema([field_of(item, scope).named(scope.context.spell(name) if name else "")])
