"""Our events as the client's own objects, for the transports and transformers that need them."""

import types
import typing
from enum import Enum
from functools import cache
from typing import Any

import attrs
from openlineage.client import facet_v2
from openlineage.client.event_v2 import RunEvent

from dbtol.events.facets import Json


def to_client_event(event: Json) -> RunEvent:
    built: RunEvent = _build(event, RunEvent)
    return built


def _build(value: Any, hint: Any) -> Any:
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        hint = typing.get_args(hint)[0]
    inner = (typing.get_args(hint) or (Any,))[-1]
    if isinstance(value, list):
        return [_build(each, inner) for each in value]
    if isinstance(hint, type) and not typing.get_origin(hint) and issubclass(hint, Enum):
        return hint(value)
    if not isinstance(value, dict):
        return value
    if not attrs.has(hint):
        return {key: _build(each, inner) for key, each in value.items()}
    if "_schemaURL" in value:
        hint = _facet_classes().get(value["_schemaURL"].rpartition("/")[2], hint)
    shape, hints = _shape(hint, frozenset(value))
    # Not through __init__, which would stamp the client's producer and schema on it and add empty lists.
    built: Any = object.__new__(shape)
    for name in attrs.fields_dict(shape):
        object.__setattr__(built, name, _build(value.get(name), hints.get(name, Any)))
    return built


@cache
def _shape(base: type, keys: frozenset[str]) -> tuple[type, dict[str, Any]]:
    """A custom facet becomes a subclass that has its fields."""
    extra = {
        key: attrs.field(default=None, kw_only=True, alias=key) for key in sorted(keys - set(attrs.fields_dict(base)))
    }
    return attrs.make_class(base.__name__, extra, bases=(base,)) if extra else base, typing.get_type_hints(base)


@cache
def _facet_classes() -> dict[str, type]:
    modules = [each for each in vars(facet_v2).values() if isinstance(each, types.ModuleType)]
    return {name: each for module in modules for name, each in vars(module).items() if name.endswith("Facet")}
