"""How expressions build objects and read their parts."""

from collections.abc import Iterable
from typing import Any

from attrs import frozen
from sqlglot import exp

from dbtol.lineage.sql.row_schema import Members, SqlColumn


@frozen
class Step:
    """A key, an array's element, or neither if we cannot tell where it leads."""

    key: str | None = None
    is_element: bool = False
    # `a.key`, which the warehouse refuses if a struct lacks it. `a['key']` may just be null.
    is_field: bool = False


_ELEMENT, _UNKNOWN = Step(is_element=True), Step()
_JSON_READS = (exp.JSONExtract, exp.JSONExtractScalar, exp.JSONExtractArray, exp.JSONValueArray)
READS = (*_JSON_READS, exp.Bracket, exp.GetExtract, exp.StructExtract)
# These keep an object's keys.
CONVERSIONS = (exp.Paren, exp.JSONFormat, exp.ParseJSON, exp.ToVariant)
_CONVERTING_CALLS = frozenset({"to_json", "to_jsonb", "row_to_json", "to_object"})
_UNTYPED = frozenset(exp.DType[name] for name in ("VARIANT", "JSON", "JSONB", "SUPER", "OBJECT", "ARRAY"))
OBJECTS = (exp.Struct, exp.StarMap, exp.JSONObject, exp.VarMap, exp.Map, exp.ToMap, exp.Anonymous)
_OBJECT_CALLS = frozenset({"json_build_object", "jsonb_build_object", "object"})


def path_of(node: exp.Expr) -> tuple[exp.Expr, list[Step], list[Any]]:
    """Of `docs[0]:a.b`: `docs`, three steps, and the arguments on the way. Any other expression has no steps."""
    steps: list[Step] = []
    arguments: list[Any] = []
    while True:
        if type(node) is exp.Anonymous and len(node.expressions) == 1 and node.name.lower() in _CONVERTING_CALLS:
            node = node.expressions[0]
        elif (own := _steps(node)) is not None:
            steps += reversed(own)
            arguments += [value for key, value in reversed(node.args.items()) if key != "this"]
            node = node.this
        else:
            return node, steps[::-1], arguments[::-1]


def _steps(node: exp.Expr) -> list[Step] | None:
    kind = type(node)
    if kind in CONVERSIONS:
        return [] if node.this else None
    if kind is exp.Cast:
        return [] if keeps_keys(node) else None
    if kind is exp.Dot:
        return [Step(node.expression.name, is_field=True)] if type(node.expression) is exp.Identifier else None
    if kind in _JSON_READS:
        if type(node.expression) is not exp.JSONPath or node.expressions:
            return [_UNKNOWN]
        return [_json_step(part) for part in node.expression.expressions if type(part) is not exp.JSONPathRoot]
    if kind in READS:
        subscripts = node.expressions or [node.expression]
        if len(subscripts) != 1 or not subscripts[0]:
            return [_UNKNOWN]
        if type(subscripts[0]) is exp.Slice:
            return []
        return [Step(subscripts[0].name) if subscripts[0].is_string else _ELEMENT]
    return None


def keeps_keys(cast: exp.Expr) -> bool:
    """A cast to a type that lists its fields may go by position."""
    to = cast.args["to"]
    return to.this in _UNTYPED and not to.expressions


def cast_fields(cast: exp.Expr) -> tuple[list[exp.Expr], int] | None:
    """The names in a cast to a struct, and how many arrays lie around it."""
    to, depth = cast.args["to"], 0
    while to.this is exp.DType.ARRAY and len(to.expressions) == 1:
        to, depth = to.expressions[0], depth + 1
    if to.this is exp.DType.STRUCT and to.expressions and all(type(each) is exp.ColumnDef for each in to.expressions):
        return [each.this for each in to.expressions], depth
    return None


def _json_step(part: exp.Expr) -> Step:
    if type(part) is exp.JSONPathKey and isinstance(part.this, str):
        return Step(part.this)
    return _ELEMENT if type(part) is exp.JSONPathSubscript and isinstance(part.this, int) else _UNKNOWN


def follow(members: Members | None, steps: Iterable[Step]) -> tuple[SqlColumn | None, Members | None]:
    """The last member that the steps are known to reach, and the members at their end."""
    reached = None
    for step in steps:
        if members and step.key is not None and (found := members.member(step.key, must_exist=step.is_field)):
            reached, members = found, found.members
        else:
            members = members.element if members and step.is_element else None
    return reached, members


def entries_of(node: exp.Expr) -> list[tuple[exp.Expr | None, exp.Expr]] | None:
    """An object's keys and values. A star or a struct's plain member has no key. None if the keys are computed."""
    entries: list[tuple[exp.Expr | None, exp.Expr]]
    if type(node) is exp.ToMap:
        node = node.this
    if type(node) is exp.StarMap:
        entries = [(None, node.this)]
    elif type(node) is exp.Struct or type(node) is exp.JSONObject:
        entries = [
            (each.this, each.expression) if isinstance(each, exp.PropertyEQ | exp.JSONKeyValue) else (None, each)
            for each in node.expressions
        ]
        if type(node) is exp.JSONObject and not all(key or value.is_star for key, value in entries):
            return None
    elif isinstance(node, exp.VarMap | exp.Map) and all(
        type(node.args.get(part)) is exp.Array for part in ("keys", "values")
    ):
        entries = list(zip(node.args["keys"].expressions, node.args["values"].expressions, strict=False))
    elif type(node) is exp.Anonymous and node.name.lower() in _OBJECT_CALLS:
        entries = list(zip(node.expressions[::2], node.expressions[1::2], strict=False))
    else:
        return None
    is_spelt_out = all(key is None or key.is_string or type(key) is exp.Identifier for key, _ in entries)
    return entries if is_spelt_out else None
