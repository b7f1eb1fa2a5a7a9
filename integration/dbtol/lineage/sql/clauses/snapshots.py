"""The columns that dbt adds to a snapshot's query."""

from collections.abc import Iterable

from sqlglot import exp

from dbtol.lineage.limits import UntraceableError
from dbtol.lineage.sql.expressions.inputs import inputs_of
from dbtol.lineage.sql.names.scope import Scope
from dbtol.lineage.sql.parsing import parsed
from dbtol.lineage.sql.row_schema import Inputs, RowSchema, SqlColumn, gap, merged, transformed
from dbtol.model import Snapshot, Use


def meta_columns(snapshot: Snapshot, rows: RowSchema, root: Scope) -> list[SqlColumn]:
    """As dbt's `build_snapshot_table` and `snapshot_staging_table` macros fill them."""
    scope, context = root.inner(), root.context
    scope.rows = rows
    key = _configured(snapshot.unique_key, scope)
    # Without `updated_at`, the check strategy takes the time of the run.
    updated_at = _configured([snapshot.updated_at] if snapshot.updated_at else [], scope)
    context.influence(key, Use.JOIN)
    if snapshot.strategy != "check":
        context.influence(updated_at, Use.FILTER)
    elif snapshot.check_columns in ((), ("all",)):
        context.influence(rows.everything, Use.FILTER)
    else:
        context.influence(_configured(snapshot.check_columns, scope), Use.FILTER)
    hashed = ", ".join([*snapshot.unique_key, snapshot.updated_at or "now()"])
    inputs = {
        "dbt_scd_id": transformed(merged((key, updated_at)), f"hash({hashed})"),
        "dbt_updated_at": updated_at,
        "dbt_valid_from": updated_at,
        "dbt_valid_to": transformed(updated_at, f"{snapshot.updated_at} of the next version"),
    }
    spell = context.rules.spell_declared
    return [SqlColumn(spell(name, False), inputs.get(role, {})) for role, name in snapshot.meta_columns.items()]


def _configured(expressions: Iterable[str], scope: Scope) -> Inputs:
    return merged(_expression(text, scope) for text in expressions)


def _expression(text: str, scope: Scope) -> Inputs:
    try:
        with parsed(f"select {text}", scope.context.rules) as (select, _):
            inputs = merged(inputs_of(item, scope) for item in select.expressions)
            return inputs if type(select.expressions[0]) is exp.Column else transformed(inputs, text)
    except (UntraceableError, IndexError):
        return gap("An expression in the snapshot's configuration does not parse.")
