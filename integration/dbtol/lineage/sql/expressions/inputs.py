"""Which columns an expression reads."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from sqlglot import exp

from dbtol.lineage.sql.expressions.nested_data import READS, follow, path_of
from dbtol.lineage.sql.expressions.values import (
    built_members,
    column,
    field_of,
    numbered_column,
    path,
    star_rows,
    unqualified_column,
)
from dbtol.lineage.sql.names.name_forms import (
    ROW_GENERATORS,
    dotted_parts,
    dynamic_name,
    is_dynamic_name,
    name_parts,
    reads_json,
    receiver_columns,
    table_given,
    table_named,
)
from dbtol.lineage.sql.names.readings import required_column
from dbtol.lineage.sql.names.scope import Scope, position_of
from dbtol.lineage.sql.row_schema import (
    Inputs,
    gap,
    merge,
)
from dbtol.model import Use

_SET_RETURNING_CALL = re.compile(
    r"(?i)\w+_to_table|regexp_matches|generate_subscripts|unlist|jsonb?_(each|array_elements|object_keys|path_query)\w*"
)
# ClickHouse's. The first argument names a table. The second names its columns, except for those in the brackets.
_LOOKUP_CALL = re.compile(r"(dictHas|dictIsIn|dictGet(?:Hierarchy|Children|Descendants|Keys))|(?:dict|join)Get\w*")


def inputs_of(node: exp.Expr, scope: Scope) -> Inputs:
    return inputs_of_all([node], scope)


def inputs_of_all(nodes: list[Any], scope: Scope) -> Inputs:
    """It empties the list, which may also hold lists and whatever else sqlglot keeps in a node's arguments."""
    reader = _Reader(scope)
    reader.read(nodes)
    return reader.inputs


class _Reader:
    """Gathers an expression's inputs. It keeps its own stack, since a long `a + b + ...` is a deep tree."""

    __slots__ = ("aggregating", "bound", "inputs", "scope")

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.inputs: Inputs = {}
        self.aggregating = False
        # The parameters of the lambdas that we are in.
        self.bound: frozenset[str] = frozenset()

    def read(self, waiting: list[Any]) -> None:
        while waiting:
            node = waiting.pop()
            if not node:
                continue
            if type(node) is list:
                waiting.extend(reversed(node))
            elif (visit := _visitor(node.__class__)) is _Reader.children:
                waiting.extend(reversed(node.args.values()))
            elif visit:
                visit(self, node)

    def add(self, inputs: Inputs) -> None:
        if len(inputs) > 1:
            self.scope.context.spend(len(inputs))
        merge(self.inputs, {origin: (how[0], True) for origin, how in inputs.items()} if self.aggregating else inputs)

    def children(self, node: exp.Expr) -> None:
        self.read(list(reversed(node.args.values())))

    def column(self, node: exp.Expr) -> None:
        if type(node.args["this"]) is exp.Star:
            self.star(node)
        elif not self.bound or name_parts(node)[0].name.lower() not in self.bound:
            self.add(column(node, self.scope)[0].inputs)

    def star(self, node: exp.Expr) -> None:
        if type(node.parent) is not exp.Count:
            rows = star_rows(node, self.scope)
            self.add(rows.everything)
            if findings := self.scope.context.findings:
                findings.rows[id(node)] = rows

    def numbered(self, node: exp.Expr) -> None:
        self.add(numbered_column(node, self.scope.rows, self.scope).inputs)

    def aggregate(self, node: exp.Expr) -> None:
        before, self.aggregating = self.aggregating, True
        self.scope.has_aggregated = True
        self.children(node)
        self.aggregating = before

    def generator(self, node: exp.Expr) -> None:
        """A call that gives several rows for one."""
        arguments = _Reader(self.scope)
        arguments.bound = self.bound
        arguments.children(node)
        self.scope.context.influence(arguments.inputs, Use.UNNEST)
        self.add(arguments.inputs)

    def window(self, node: exp.Expr) -> None:
        self.children(node)
        seen = set()
        while (name := node.alias.lower()) in self.scope.windows and name not in seen:
            seen.add(name)
            node = self.scope.windows[name]
            self.children(node)

    def query(self, node: exp.Expr) -> None:
        rows = self.scope.context.query(node, self.scope)
        self.add(rows.everything)
        # `(a, b) in (select * ...)`. BigQuery's `select as struct *` makes one value of any number of columns.
        if self.scope.context.findings and isinstance(node, exp.Query) and not node.unnest().args.get("kind"):
            self.scope.context.findings.count(rows)
            if isinstance(row := node.parent.this if type(node.parent) is exp.In else None, exp.Tuple):
                self.scope.context.findings.count(rows, len(row.expressions))

    def table(self, node: exp.Expr) -> None:
        """A table that is given to a function."""
        if table := table_given(node, self.scope):
            self.query(table)
        else:
            self.children(node)

    def exists(self, node: exp.Expr) -> None:
        if isinstance(node.this, exp.Query):
            self.scope.context.query(node.this, self.scope)
        else:
            self.children(node)

    def alias(self, node: exp.Expr) -> None:
        if self.scope.context.rules.global_aliases:
            found = self.scope.aliases[node.alias.lower()] = field_of(node, self.scope, node.alias)
            self.add(found.inputs)
        else:
            self.children(node)

    def function(self, node: exp.Expr) -> None:
        """A lambda, or a list comprehension."""
        parameters = node.expressions or [node.expression, node.args.get("position")]
        self.read([node.args.get("iterator")])
        if type(node) is exp.Lambda and self.scope.context.rules.json_arrows and reads_json(node, self.bound):
            self.add(unqualified_column(parameters[0], self.scope).inputs)
        before = self.bound
        self.bound = before | {parameter.name.lower() for parameter in parameters if parameter}
        self.read([node.args.get("condition"), node.this])
        self.bound = before

    def part(self, node: exp.Expr) -> None:
        """A path reads one member of an object that the SQL built, and else the whole value."""
        start, steps, arguments = path_of(node)
        reached = None if self.bound else follow(built_members(start, self.scope), steps)[0]
        if reached:
            # Its aggregates and subqueries still count.
            inputs_of(start, self.scope)
            self.add(reached.inputs)
        self.read([arguments] if reached else [arguments, start])

    def dot(self, node: exp.Expr) -> None:
        if type(node.expression) is exp.Identifier:
            self.part(node)
            return
        parts = dotted_parts(node)
        self.read(parts[::-1])
        # Before a call stands a schema, as in `udfs.clean(a)`, or a value, as in `a.lower()`.
        count = next((at for at, part in enumerate(parts) if type(part) is not exp.Identifier), 0)
        if count and parts[0].name.lower() not in self.bound and self._is_receiver(parts[:count], parts[count]):
            self.add(path(parts[:count], self.scope)[0].inputs)
        if count < len(parts) - 1 and not isinstance(node.expression, exp.Star | exp.Literal):
            self._receiver(node)

    def _receiver(self, chain: exp.Expr) -> None:
        for names in receiver_columns(chain.this):
            if names[0].parent_select is chain.parent_select and names[0].name.lower() not in self.bound:
                self.add(path(names, self.scope)[0].inputs)
        if chain.this.find(exp.Select):
            self.add(gap(f"What the subquery before the call {position_of(chain.expression)} reads is not traced."))

    def _is_receiver(self, parts: Sequence[exp.Expr], call: exp.Expr) -> bool:
        scope, first = self.scope, parts[0].name
        if scope.certain_anywhere(first) or (len(parts) > 1 and scope.source(first)):
            return True
        return scope.context.rules.method_calls and not any(
            argument.find(exp.Column) for argument in call.iter_expressions()
        )

    def call(self, node: exp.Expr) -> None:
        """ClickHouse can name a lambda in WITH, which sqlglot does not parse as one."""
        if _SET_RETURNING_CALL.fullmatch(node.name):
            self.generator(node)
        elif is_dynamic_name(node):
            self.dynamic(node)
        elif table := table_given(node, self.scope):
            self.query(table)
        elif (lookup := _LOOKUP_CALL.fullmatch(node.name)) and len(node.expressions) > 1:
            self.lookup(node, names_columns=not lookup[1])
        else:
            self.children(node)
        named = self.scope.deferred.get(node.name.lower())
        if named and type(named.parent) is exp.CTE:
            self.add(gap(f"The function {position_of(node)} is defined in WITH, and what it reads is not traced."))

    def lookup(self, node: exp.Expr, *, names_columns: bool) -> None:
        """`dictGet('names', 'label', id)`"""
        source, second = node.expressions[:2]
        wanted = (second.expressions if type(second) is exp.Tuple else [second]) if names_columns else []
        table = table_named(source, self.scope)
        rows = self.scope.context.query(table, self.scope) if table else None
        if rows is None or not all(each.is_string for each in wanted):
            self.add(gap(f"What the function {position_of(node)} looks up is only known when the SQL runs."))
        elif names_columns:
            for each in wanted:
                self.add(required_column(rows, each.name, each, self.scope).inputs)
        else:
            self.add(rows.everything)
        self.read(node.expressions[:0:-1])

    def dynamic(self, node: exp.Expr) -> None:
        """`identifier('a')`"""
        if text := dynamic_name(node):
            self.read([exp.to_column(text, dialect=self.scope.context.rules.dialect)])
        else:
            self.add(gap(f"The name {position_of(node)} is only known when the SQL runs."))


_Visitor = Callable[[_Reader, exp.Expr], None]
_VISITORS: tuple[tuple[Any, _Visitor | None], ...] = (
    ((exp.Identifier, exp.Literal, exp.DataType, exp.Var, exp.Null, exp.Pseudocolumn, exp.JSONPath), None),
    (exp.Column, _Reader.column),
    ((exp.Star, exp.Columns), _Reader.star),
    ((exp.PositionalColumn, exp.Parameter), _Reader.numbered),
    (ROW_GENERATORS, _Reader.generator),
    (exp.AggFunc, _Reader.aggregate),
    (exp.Window, _Reader.window),
    ((exp.Select, exp.SetOperation, exp.Subquery), _Reader.query),
    (exp.Exists, _Reader.exists),
    (exp.Alias, _Reader.alias),
    ((exp.Lambda, exp.Comprehension), _Reader.function),
    (exp.Dot, _Reader.dot),
    (READS, _Reader.part),
    ((exp.TableArgument, exp.TableFromRows), _Reader.table),
    (exp.Anonymous, _Reader.call),
    (exp.DynamicIdentifier, _Reader.dynamic),
    (exp.Expr, _Reader.children),
)


@cache
def _visitor(kind: type) -> _Visitor | None:
    return next((visit for kinds, visit in _VISITORS if issubclass(kind, kinds)), None)
