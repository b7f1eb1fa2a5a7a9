"""Lining up the branches of a union."""

from collections.abc import Sequence

from attrs import evolve
from sqlglot import exp

from dbtol.lineage.sql.names.scope import StatementContext, position_of
from dbtol.lineage.sql.row_schema import (
    Inputs,
    Members,
    Origin,
    RowSchema,
    SqlColumn,
    UnlistedColumns,
    UnlistedReason,
    gap,
    merge,
    merged,
)


def by_position(branches: Sequence[RowSchema], at: exp.Expr, context: StatementContext) -> RowSchema:
    first, *others = branches
    if not others:
        return first
    context.spend(sum(max(branch.size, len(first.fields)) for branch in branches))
    columns = [dict(each.inputs) for each in first.fields]
    order_gap: Inputs = {}
    for branch in others:
        partners = _partners(first, branch)
        if not (first.is_whole or _is_same_star(first, branch)) or None in partners:
            order_gap = order_gap or gap(
                f"The union {position_of(at)} lines columns up by position, and the order of some is not known."
            )
        for inputs, partner in zip(columns, partners, strict=True):
            merge(inputs, partner.inputs if partner else order_gap)
    unlisted = tuple(
        evolve(each, inputs=each.inputs | order_gap, goes_by_type=False)
        for each in first.unlisted
        if each.reason is UnlistedReason.OPEN
    )
    fields = [
        SqlColumn(each.name, inputs, copied=each.copied) for each, inputs in zip(first.fields, columns, strict=True)
    ]
    return RowSchema(fields, unlisted, first.head, first.tail)


def of_elements(elements: Sequence[Members | None], at: exp.Expr, context: StatementContext) -> Members | None:
    """The members of an array's objects. Structs line up by position and JSON by key, so the two must agree."""
    known = [each for each in elements if each]
    if not known or len(known) < len(elements):
        return None
    first, *others = known
    names = [each.name for each in first.rows.fields]
    if not all(other.depth == first.depth and lines_up(other.rows, names) for other in others):
        return None
    rows = by_position([each.rows for each in known], at, context)
    return Members(rows, first.depth + 1, first.is_struct)


def lines_up(rows: RowSchema, names: Sequence[str]) -> bool:
    """Whether its fields meet the same of these names by position as by name."""
    places = {name.lower(): place for place, name in enumerate(names) if name}
    is_in_place = all(places.get(each.name.lower(), place) == place for place, each in enumerate(rows.fields))
    return is_in_place and len(rows.fields) == len(names)


def _partners(first: RowSchema, branch: RowSchema) -> Sequence[SqlColumn | None]:
    """For each field of `first`, the one that stands under it."""
    count = len(first.fields)
    if first.is_whole and branch.is_whole:
        return list(branch.fields) if len(branch.fields) == count else [None] * count
    if _is_same_star(first, branch):
        return branch.fields
    head = min(first.placed, branch.placed)
    tail = min(count - head, *(len(rows.fields) if rows.is_whole else rows.tail for rows in (first, branch)))
    return [*branch.fields[:head], *[None] * (count - head - tail), *branch.fields[len(branch.fields) - tail :]]


def _is_same_star(first: RowSchema, branch: RowSchema) -> bool:
    """Whatever the order of a table's columns, it is the same in both branches."""

    def shape(rows: RowSchema) -> object:
        starred = rows.fields[rows.head : len(rows.fields) - rows.tail]
        unlisted = [(each.tables or each.label, each.hidden) for each in rows.unlisted]
        return rows.head, rows.tail, [each.name for each in starred], unlisted

    return not first.is_whole and shape(first) == shape(branch)


def by_name(branches: Sequence[RowSchema], at: exp.Expr, context: StatementContext) -> RowSchema:
    names: dict[str, str] = {}
    for branch in branches:
        for each in branch.fields:
            names.setdefault(each.name.lower(), each.name)
    context.spend(sum(max(branch.size, len(names)) for branch in branches))
    fields = [
        SqlColumn(name, merged(_named(branch, name) for branch in branches), copied=_copied(branches, name))
        for name in names.values()
    ]
    open_rests = [
        [unlisted_columns for unlisted_columns in branch.unlisted if unlisted_columns.reason is UnlistedReason.OPEN]
        for branch in branches
    ]
    if not any(open_rests):
        return RowSchema(fields)
    sure = [unlisted[0] for unlisted in open_rests if len(unlisted) == 1 and not unlisted[0].hidden]
    inputs = merged(unlisted_columns.inputs for unlisted_columns in sure)
    if len(sure) < sum(map(bool, open_rests)):
        inputs |= gap(f"Not all columns of the union {position_of(at)} are known.")
    tables = tuple(dict.fromkeys(table for unlisted_columns in sure for table in unlisted_columns.tables))
    return RowSchema(
        fields,
        (UnlistedColumns(UnlistedReason.OPEN, tables, inputs, label="" if tables else f"the union {position_of(at)}"),),
    )


def _copied(branches: Sequence[RowSchema], name: str) -> tuple[Origin, ...]:
    """The column stays as long as any branch has it."""
    copied = [found.copied for branch in branches if (found := branch.listed(name))]
    return tuple(dict.fromkeys(origin for each in copied for origin in each)) if all(copied) else ()


def _named(branch: RowSchema, name: str) -> Inputs:
    """A branch need not have the column, so only one that is known to counts."""
    if found := branch.listed(name) or branch.shown(name):
        return found.inputs
    return merged(unlisted_columns.missing for unlisted_columns in branch.holders(name, UnlistedReason.OPEN))
