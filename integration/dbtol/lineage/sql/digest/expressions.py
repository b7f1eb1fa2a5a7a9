"""The digest of an expression. Where a name may mean several things, the digest holds them all."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from attrs import define, field
from sqlglot import exp

from dbtol.lineage.dialects import DialectRules
from dbtol.lineage.sql.digest.rows import DigestColumn, DigestRows, Fault, SqlFault, UnsupportedFormError, digest
from dbtol.lineage.sql.expression_inputs import ROW_GENERATORS
from dbtol.lineage.sql.formula_text import Formulas

ONE_ROW = DigestRows("one row", ())
_MAY_BE_KEYWORD = re.compile(
    r"(?i)(current_|sys|local|metadata\$|connect_by|\W|_).*|row(num|id)|level|user|all|default"
)
_UNSUPPORTED = (exp.Columns, exp.PositionalColumn, exp.Parameter, exp.DynamicIdentifier, exp.Table, exp.Apply)
# These keep keywords as they were written.
_CASELESS = (exp.Var, exp.Anonymous, exp.Window, exp.WindowSpec, exp.Trim)


@define(eq=False)
class DigestContext:
    """What all the queries of one statement share."""

    rules: DialectRules
    formulas: Formulas
    # The columns of the tables whose columns are all known, by the lower-case name of the table's schema or CTE.
    tables: Mapping[str, Sequence[str] | None]
    # Lower-case names whose values count as deciding rows, wherever they are selected.
    watched: frozenset[str]
    query: Callable[[exp.Expr, "DigestScope"], DigestRows]
    faults: list[SqlFault] = field(factory=list)
    watched_values: set[str] = field(factory=set)
    unplaced: set[str] = field(factory=set)
    # How often a subquery has read a column of a query around it.
    outer_reads: int = 0

    def spell(self, identifier: exp.Expr) -> str:
        return self.rules.spell(identifier.name, identifier.args.get("quoted", True))


@define(eq=False)
class DigestScope:
    context: DigestContext
    outer: "DigestScope | None" = None
    # How many correlated queries it stands in.
    depth: int = 0
    # Each with the faults that count once it is read.
    ctes: dict[str, tuple[DigestRows, list[SqlFault]]] = field(factory=dict)
    sources: dict[str, DigestRows] = field(factory=dict)
    rows: DigestRows = ONE_ROW
    aliases: dict[str, str] = field(factory=dict)
    windows: Sequence[exp.Expr] = ()
    # After the select list, warehouses differ in whether an alias or a column comes first.
    is_after_select: bool = False
    # What the expressions read so far have held.
    has_aggregate: bool = False
    has_generator: bool = False
    # A window or an aggregate, whose value depends on the other rows.
    reads_other_rows: bool = False

    def sibling(self) -> "DigestScope":
        """For a query that sees what this one sees from outside."""
        return DigestScope(self.context, self.outer, self.depth, self.ctes)

    def correlated(self) -> "DigestScope":
        return DigestScope(self.context, self, self.depth + 1, self.ctes)

    def outwards(self) -> Iterator["DigestScope"]:
        scope: DigestScope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def seen_from(self, reader: "DigestScope", value: str) -> str:
        if reader is self:
            return value
        self.context.outer_reads += 1
        return digest("outer", self.depth, value)


def value_of(node: object, scope: DigestScope) -> object:
    if isinstance(node, list):
        return [value_of(each, scope) for each in node]
    return expression(node, scope) if isinstance(node, exp.Expr) else node


def expression(node: exp.Expr, scope: DigestScope) -> str:
    while type(node) is exp.Paren:
        node = node.this
    if type(node) is exp.Column or type(node) is exp.Star:
        return _whole_row(node, scope) if node.is_star else column(node, scope).value
    if isinstance(node, _UNSUPPORTED):
        raise UnsupportedFormError
    if type(node) is exp.Exists and isinstance(node.this, exp.Query):
        return digest("exists", scope.depth, scope.context.query(node.this, scope.correlated()).rows)
    if isinstance(node, exp.Query):
        rows = scope.context.query(node, scope.correlated())
        return digest("query", scope.depth, rows.rows, rows.columns)
    if type(node) is exp.Identifier:
        return _loose_name(node, scope)
    return _operation(node, scope)


def _operation(node: exp.Expr, scope: DigestScope) -> str:
    parts = []
    outer_reads = scope.context.outer_reads
    for key, value in sorted(node.args.items()):
        if value not in (None, False, []):
            is_keyword = isinstance(value, str) and isinstance(node, _CASELESS)
            parts.append((key, value.lower() if is_keyword else value_of(value, scope)))
    if isinstance(node, exp.Func):
        # sqlglot gives several functions one class.
        parts.append(("called", scope.context.formulas.called(node).lower()))
    if type(node) is exp.Window:
        scope.reads_other_rows = True
        if node.args.get("alias") and node.arg_key != "windows":
            parts.append(("named", value_of(list(scope.windows), scope)))
    elif isinstance(node, exp.AggFunc | exp.WithinGroup):
        scope.reads_other_rows = True
        scope.has_aggregate |= not _is_windowed(node)
        # An aggregate of an outer query's columns groups that query.
        if scope.context.outer_reads > outer_reads:
            scope.context.watched_values.add(digest(node.key, parts))
    elif isinstance(node, (*ROW_GENERATORS, exp.Anonymous)):
        # A function that we do not know may aggregate, or give several rows.
        scope.reads_other_rows = scope.has_generator = True
    return digest(node.key, parts)


def _is_windowed(call: exp.Expr) -> bool:
    while isinstance(call.parent, exp.Filter | exp.IgnoreNulls | exp.RespectNulls | exp.WithinGroup):
        call = call.parent
    return type(call.parent) is exp.Window and call.arg_key == "this"


def _whole_row(node: exp.Expr, scope: DigestScope) -> str:
    star = node if type(node) is exp.Star else node.this
    if any(star.args.values()):
        raise UnsupportedFormError
    if star is node and type(node.parent) is exp.Count:
        return "every row"
    rows = scope.rows if star is node else scope.sources.get(node.text("table").lower())
    if rows is None:
        raise UnsupportedFormError
    return digest("row", rows.columns)


def _loose_name(identifier: exp.Expr, scope: DigestScope) -> str:
    """A lambda's parameter or a struct's field. It may also be a column, as in `name.lower()`."""
    name = scope.context.spell(identifier)
    meanings: list[object] = [name]
    for each in scope.outwards():
        source = each.sources.get(name.lower())
        found = [*each.rows.named(name), *(source.columns if source else ()), each.aliases.get(name.lower())]
        meanings += filter(None, found)
    return digest(*meanings)


def column(node: exp.Expr, scope: DigestScope) -> DigestColumn:
    parts = [part for key in ("catalog", "db", "table", "this") if (part := node.args.get(key))]
    if any(type(part) is not exp.Identifier for part in parts):
        raise UnsupportedFormError
    names = [scope.context.spell(part) for part in parts]
    for count in range(len(names) - 1, 0, -1):
        for each in scope.outwards():
            if source := each.sources.get(".".join(names[:count]).lower()):
                # A struct column may have the name of a table.
                struct = each.rows.named(names[0])
                found = column_in(source, names[count], scope.context, is_required=not struct)
                value = digest(found.value, struct) if struct else found.value
                return _member(found._replace(value=each.seen_from(scope, value)), names[count + 1 :])
    return _member(_unqualified(names[0], node, scope), names[1:])


def _member(struct: DigestColumn, path: Sequence[str]) -> DigestColumn:
    return DigestColumn(path[-1], digest("member", struct.value, path)) if path else struct


def column_in(rows: DigestRows, name: str, context: DigestContext, *, is_required: bool = True) -> DigestColumn:
    """The column that the SQL says these rows have."""
    found = rows.named(name)
    if len(found) == 1:
        return _as_selected(found[0], name, context)
    if found:
        context.faults.append(SqlFault(Fault.AMBIGUOUS, name))
    elif is_required and not rows.unknown:
        context.faults.append(SqlFault(Fault.MISSING, name, is_sure=not _MAY_BE_KEYWORD.fullmatch(name)))
    return _as_selected(DigestColumn(name.lower(), digest(found, _unlisted(rows, name, context))), name, context)


def _unlisted(rows: DigestRows, name: str, context: DigestContext) -> str:
    return digest("unlisted", rows.unknown, name.lower() if context.rules.fold is str else name)


def _as_selected(found: DigestColumn, written: str, context: DigestContext) -> DigestColumn:
    return found if context.rules.keeps_stored_spelling else DigestColumn(written, found.value)


def _unqualified(name: str, node: exp.Expr, scope: DigestScope) -> DigestColumn:
    context, key = scope.context, name.lower()
    stored_name = key
    meanings: list[str] = []
    has_other_meaning = False
    for each in scope.outwards():
        found, alias = each.rows.named(name), each.aliases.get(key)
        here = [match.value for match in found]
        if len(found) > 1 and not alias:
            context.faults.append(SqlFault(Fault.AMBIGUOUS, name))
        if found:
            stored_name = found[0].name
        elif each.rows.unknown:
            here.append(digest(found, _unlisted(each.rows, name, context)))
        if alias and (each.is_after_select or not found):
            here.append(alias)
            scope.reads_other_rows = True
        if not found and (source := each.sources.get(key)):
            here.append(digest("row", source.columns))
        meanings += [each.seen_from(scope, value) for value in here]
        if found:
            break
        has_other_meaning |= bool(alias or key in each.sources)
    else:
        context.unplaced.update(() if has_other_meaning else [key])
    if key in ("rownum", "rowid"):
        scope.reads_other_rows = True
    if not meanings and key not in context.rules.keywords:
        may_be_keyword = _MAY_BE_KEYWORD.fullmatch(name) or type(node.parent) is exp.Anonymous
        is_sure = not may_be_keyword and not node.find_ancestor(exp.Lambda, exp.Comprehension)
        context.faults.append(SqlFault(Fault.MISSING, name, is_sure))
    meanings = list(dict.fromkeys(meanings))
    value = meanings[0] if len(meanings) == 1 else digest("any of", meanings or key)
    return _as_selected(DigestColumn(stored_name, value), name, context)
