"""What decides a select's rows beside its joins, filters, grouping and sorting. Events have no word for these."""

from sqlglot import exp

from dbtol.lineage.sql.expression_inputs import inputs_of
from dbtol.lineage.sql.row_schema import RowSchema
from dbtol.lineage.sql.scope import Scope
from dbtol.model import Use


def note_row_keys(select: exp.Expr, rows: RowSchema, scope: Scope) -> None:
    context, args = scope.context, select.args
    if (distinct := args.get("distinct")) and not distinct.args.get("on"):
        context.influence(rows.everything, Use.DISTINCT)
    for clause in filter(None, map(args.get, ("limit", "offset"))):
        for query in clause.find_all(exp.Subquery):
            context.influence(inputs_of(query, scope), Use.LIMIT)
    # Warehouses differ in whether these clauses mean the alias or the column, where a name is both.
    for clause in filter(None, map(args.get, ("group", "having", "qualify", "order"))):
        for each in clause.find_all(exp.Column) if scope.aliases else ():
            alias = None if each.table else scope.aliases.get(each.name.lower())
            if alias and (column := scope.rows.listed(each.name) or scope.rows.shown(each.name)):
                context.influence(alias.inputs | column.inputs, Use.SHADOWED)
