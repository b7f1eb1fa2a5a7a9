"""All that a name may mean. Lineage takes the likeliest reading; needs, faults and meaning must allow for each."""

import re
from collections.abc import Sequence

from attrs import define
from sqlglot import exp

from dbtol.lineage.sql.names.findings import Findings, Trait, digest
from dbtol.lineage.sql.names.scope import NO_ROWS, Scope, not_found
from dbtol.lineage.sql.row_schema import Origin, RowSchema, SqlColumn, UnlistedReason
from dbtol.lineage.statement import Fault, Need, SqlFault

_MAY_BE_KEYWORD = re.compile(
    r"(?i)(current_|sys|local|metadata\$|connect_by|\W).*|row(num|id)|level|user|all|default"
    # The hidden columns of BigQuery, Delta and Iceberg. Loaders' own, such as `_fivetran_synced`, are ordinary.
    r"|_(partition|table|file|object|metadata|change|commit|row|pos|spec|deleted|rescued|corrupt).*"
)


@define
class _Reading:
    meaning: str
    copied: Sequence[Origin] = ()
    # Why the rows may have such a column without listing it. None if they list it.
    reason: UnlistedReason | None = None

    @property
    def is_likely(self) -> bool:
        return self.reason in (None, UnlistedReason.OPEN)


@define
class _Level:
    """What a name may mean in one of the queries around it."""

    scope: Scope
    columns: list[_Reading]
    alias: _Reading | None

    @property
    def is_listed(self) -> bool:
        return bool(self.columns) and self.columns[0].reason is None


def required_column(rows: RowSchema, name: str, at: exp.Expr, scope: Scope) -> SqlColumn:
    read_column(rows, name, scope)
    return rows.find(name) or not_found(name, at)


def read_column(rows: RowSchema, name: str, scope: Scope, *, may_repeat: bool = False) -> str:
    """Notes that the SQL says these rows have the column, and gives its digest."""
    if (findings := scope.context.findings) is None:
        return ""
    columns = _columns(rows, name, scope)
    _require(columns, Need.NAMED, findings)
    if not any(each.is_likely for each in columns):
        _missing(name, columns, scope, findings, is_sure=True)
    elif not may_repeat:
        _refuse_ambiguous(name, columns, scope, findings)
    return _any_of([each.meaning for each in columns], name, findings)


def read_qualified(rows: RowSchema, name: str, qualifier: str, scope: Scope, findings: Findings) -> str:
    owner = next(each for each in scope.outwards() if rows in each.sources.values())
    # A struct column may have the name of a table.
    struct = [each.meaning for each in owner.rows.named(qualifier)]
    value = read_column(rows, name, scope)
    return _seen_from(scope, owner, digest(value, struct) if struct else value, findings)


def read_bare(identifier: exp.Expr, name: str, scope: Scope, findings: Findings, *, is_keyword: bool) -> str:
    """As `read_column`, for a name without a table."""
    levels = _levels(name, scope, findings)
    if alias := levels[0].alias:
        findings.reused_aliases.add(name.casefold())
        if _is_sort_key(identifier):
            levels = [_Level(scope, [alias], None)]
    likely = [each for each in levels if each.alias or any(column.is_likely for column in each.columns)]
    if likely:
        _require_first(identifier, name, likely, findings)
        # DuckDB refuses an outer query's column that has the name of a later alias.
        if likely[0].scope is not scope and _has_alias(identifier.parent_select, name):
            findings.deciding.add(digest("alias", name.lower()))
    elif not is_keyword and not scope.source(name):
        columns = [column for each in levels for column in each.columns]
        _require(columns, Need.NAMED, findings)
        may_be_word = type(identifier.parent and identifier.parent.parent) is exp.Anonymous
        is_bound = identifier.find_ancestor(exp.Lambda, exp.Comprehension) or name.lower() in scope.aliases
        _missing(name, columns, scope, findings, is_sure=not may_be_word and not is_bound)
    value = _any_of(_meanings(name, levels, scope, findings), name, findings)
    return findings.mark(value, [Trait.READS_OTHER_ROWS]) if name.lower() in ("rownum", "rowid") else value


def possible_meanings(name: str, scope: Scope, findings: Findings) -> list[str]:
    """Of a name that need not be a column's, such as a lambda's parameter or a struct's field."""
    return _meanings(name, _levels(name, scope, findings), scope, findings, with_unlisted=False)


def _levels(name: str, scope: Scope, findings: Findings) -> list[_Level]:
    levels = []
    for each in scope.outwards():
        if each is not scope and each.rows is NO_ROWS and not each.aliases:
            continue
        columns, alias = _columns(each.rows, name, scope), each.alias(name)
        meanings = [column.meaning for column in columns]
        # In `select * from t order by a` and `select a from t group by a`, the selected column is the table's.
        if alias and (alias in each.rows.named(name) or alias.meaning == _any_of(meanings, name, findings)):
            alias = None
        levels.append(_Level(each, columns, _Reading(alias.meaning, alias.copied) if alias else None))
    return levels


def _columns(rows: RowSchema, name: str, scope: Scope) -> list[_Reading]:
    context, key = scope.context, name.lower()
    if listed := rows.named(name):
        # Where quotes keep a name's case, another spelling is another name.
        is_alike = context.rules.fold is str or listed[0].name == name
        return [_Reading(each.meaning if is_alike else digest(each.meaning, name), each.copied) for each in listed]
    unlisted = [
        _Reading(
            context.tables.column_meaning(each.meaning, name),
            [(table.number, key) for table in each.tables],
            each.reason,
        )
        for each in rows.unlisted
        if key not in each.hidden
    ]
    return unlisted + [_Reading(digest(each.meaning, key), (), UnlistedReason.OPEN) for each in rows.named("")]


def _meanings(
    name: str, levels: Sequence[_Level], reader: Scope, findings: Findings, *, with_unlisted: bool = True
) -> list[str]:
    meanings = []
    for level in levels:
        scope = level.scope
        here = [each.meaning for each in level.columns if with_unlisted or level.is_listed]
        # After the select list, warehouses differ in whether an alias or a column comes first.
        if level.alias and (scope.is_after_select_list or not level.is_listed):
            here.append(level.alias.meaning)
        if not level.is_listed and (table := scope.sources.get(name.lower())):
            here.append(digest("row", table.layout))
        meanings += [_seen_from(reader, scope, each, findings) for each in here]
        if level.is_listed:
            break
    if not meanings and (alias := reader.aliases.get(name.lower())):
        return [alias.meaning]
    return meanings


def _any_of(meanings: Sequence[str], name: str, findings: Findings) -> str:
    if len(meanings) == 1:
        return meanings[0]
    return findings.mark(digest("any of", meanings or name.lower()), map(findings.traits.get, meanings))


def _seen_from(reader: Scope, owner: Scope, value: str, findings: Findings) -> str:
    return value if reader is owner else findings.mark(digest("outer", owner.depth, value), [Trait.READS_OUTER_QUERY])


def _has_alias(select: exp.Expr | None, name: str) -> bool:
    return select is not None and any(item.alias.lower() == name.lower() for item in select.expressions)


def _is_sort_key(identifier: exp.Expr) -> bool:
    """Alone in a query's ORDER BY, a name means the selected column."""
    key = identifier.parent and identifier.parent.parent
    return type(key) is exp.Ordered and isinstance(key.parent and key.parent.parent, exp.Query)


def _require_first(identifier: exp.Expr, name: str, levels: Sequence[_Level], findings: Findings) -> None:
    """The innermost query that may have the column is the one that needs it."""
    first, *others = levels
    is_lateral = others and (first.scope.context.rules.implicit_lateral or identifier.find_ancestor(exp.Lateral))
    around = [each for each in others if each.scope.clause != "from_" or is_lateral]
    fallbacks = [each for each in around if each.alias or each.is_listed]
    _require(first.columns, Need.SHADOWED if first.alias or fallbacks else Need.NAMED, findings)
    if first.alias:
        return
    _refuse_ambiguous(name, first.columns, first.scope, findings)
    if not first.is_listed:
        # An open table need not have it. A query in FROM seldom reads the tables beside it, though.
        for each in around:
            _require(each.columns if each.scope.clause != "from_" else (), Need.SHADOWED, findings)
    elif fallbacks and not any(each.alias for each in fallbacks):
        # It fails if they all go, as they do where the queries read one table.
        _require([column for each in (first, *fallbacks) for column in each.columns], Need.NAMED, findings)


def _require(columns: Sequence[_Reading], need: Need, findings: Findings) -> None:
    if all(each.copied for each in columns if each.reason is None):
        findings.need(need, (origin for each in columns if each.reason is None for origin in each.copied))
    for each in columns:
        if each.reason:
            findings.need(need, each.copied)
            # Any one branch of a UNION BY NAME may be the only one that has it.
            for origin in each.copied if len(each.copied) > 1 else ():
                findings.need(Need.SHADOWED, [origin])


def _missing(name: str, unlikely: Sequence[_Reading], scope: Scope, findings: Findings, *, is_sure: bool) -> None:
    if not (scope.context.rules.paths_unnest and any(each.reason is UnlistedReason.STRUCT for each in unlikely)):
        findings.fault(SqlFault(Fault.MISSING, name, is_sure and not unlikely and not _MAY_BE_KEYWORD.fullmatch(name)))


def _refuse_ambiguous(name: str, columns: Sequence[_Reading], scope: Scope, findings: Findings) -> None:
    if len(columns) > 1 and columns[0].reason is None:
        certain = [each for each in columns if all(scope.context.tables.is_certain(at) for at, _ in each.copied)]
        findings.fault(SqlFault(Fault.AMBIGUOUS, name, is_sure=len(certain) > 1))
