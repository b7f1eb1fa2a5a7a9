"""Lining up the branches of a union."""

from collections.abc import Sequence

from sqlglot import exp

from dbtol.columns.sql.rows import Field, Inputs, Odds, Rest, Rows, gap, merge, merged
from dbtol.columns.sql.scope import Walk, place


def by_position(branches: Sequence[Rows], at: exp.Expr, walk: Walk) -> Rows:
    first, *others = branches
    if not others:
        return first
    walk.spend(sum(max(branch.size, len(first.fields)) for branch in branches))
    columns = [dict(each.inputs) for each in first.fields]
    unlisted: Inputs = {}
    for branch in others:
        partners = _partners(first, branch)
        if not (first.is_whole or _is_same_star(first, branch)) or None in partners:
            unlisted = unlisted or gap(
                f"The union {place(at)} lines columns up by position, and the order of some is not known."
            )
        for inputs, partner in zip(columns, partners, strict=True):
            merge(inputs, partner.inputs if partner else unlisted)
    rests = [Rest(rest.odds, rest.tables, rest.inputs | unlisted, rest.hidden, rest.label) for rest in first.rests]
    fields = [Field(each.name, inputs) for each, inputs in zip(first.fields, columns, strict=True)]
    return Rows(fields, tuple(rest for rest in rests if rest.odds is Odds.OPEN), first.head, first.tail)


def _partners(first: Rows, branch: Rows) -> Sequence[Field | None]:
    """For each field of `first`, the one that stands under it."""
    count = len(first.fields)
    if first.is_whole and branch.is_whole:
        return list(branch.fields) if len(branch.fields) == count else [None] * count
    if _is_same_star(first, branch):
        return branch.fields
    head = min(first.placed, branch.placed)
    tail = min(count - head, *(len(rows.fields) if rows.is_whole else rows.tail for rows in (first, branch)))
    return [*branch.fields[:head], *[None] * (count - head - tail), *branch.fields[len(branch.fields) - tail :]]


def _is_same_star(first: Rows, branch: Rows) -> bool:
    """Whatever the order of a table's columns, it is the same in both branches."""

    def shape(rows: Rows) -> object:
        starred = rows.fields[rows.head : len(rows.fields) - rows.tail]
        rests = [(rest.tables or rest, rest.hidden) for rest in rows.rests]
        return rows.head, rows.tail, [each.name for each in starred], rests

    return not first.is_whole and shape(first) == shape(branch)


def by_name(branches: Sequence[Rows], at: exp.Expr, walk: Walk) -> Rows:
    names: dict[str, str] = {}
    for branch in branches:
        for each in branch.fields:
            names.setdefault(each.name.lower(), each.name)
    walk.spend(sum(max(branch.size, len(names)) for branch in branches))
    fields = [Field(name, merged(_named(branch, name) for branch in branches)) for name in names.values()]
    open_rests = [[rest for rest in branch.rests if rest.odds is Odds.OPEN] for branch in branches]
    if not any(open_rests):
        return Rows(fields)
    sure = [rests[0] for rests in open_rests if len(rests) == 1 and not rests[0].hidden]
    inputs = merged(rest.inputs for rest in sure)
    if len(sure) < sum(map(bool, open_rests)):
        inputs |= gap(f"Not all columns of the union {place(at)} are known.")
    tables = tuple(dict.fromkeys(table for rest in sure for table in rest.tables))
    return Rows(fields, (Rest(Odds.OPEN, tables, inputs, label="" if tables else f"the union {place(at)}"),))


def _named(branch: Rows, name: str) -> Inputs:
    """A branch need not have the column, so only one that is known to counts."""
    if found := branch.listed(name) or branch.shown(name):
        return found.inputs
    return merged(rest.missing for rest in branch.holders(name, Odds.OPEN))
