"""How far a node may stray, and what its `meta.anomalies` says about that."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from math import inf
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from dbtol.catalog.anomalies.forecast import Limits
from dbtol.lineage.graph.column_graph import column_key
from dbtol.messages import log
from dbtol.model import Node
from dbtol.wording import listed

_SIGMAS = 3.0
# Rows must fall by 30%, or rise by the inverse; a build must take twice as long.
_VOLUME_CHANGE = 0.3
_DURATION_CHANGE = 1.0
_SLOWER_SECONDS = 30.0
_NULL_RISE = 0.05
# A project has many more columns than tables, and so many more chances of a false alarm.
_VALUES_SIGMAS = 4.0


class VolumeTuning(Struct, frozen=True):
    min_change: Annotated[float, Meta(gt=0, lt=1)] = _VOLUME_CHANGE
    sigmas: Annotated[float, Meta(ge=0)] = _SIGMAS

    def limits(self, *, is_increment: bool) -> Limits:
        # An increment is large after any pause.
        highest = inf if is_increment else 1 / (1 - self.min_change)
        return Limits(1 - self.min_change, highest, self.sigmas, is_count=True)


class DurationTuning(Struct, frozen=True):
    min_change: Annotated[float, Meta(gt=0)] = _DURATION_CHANGE
    sigmas: Annotated[float, Meta(ge=0)] = _SIGMAS
    min_seconds: Annotated[float, Meta(ge=0)] = _SLOWER_SECONDS

    def limits(self, seconds: float) -> Limits | None:
        """None if a build of this length cannot be slower by enough."""
        if seconds <= self.min_seconds:
            return None
        ratio = max(1 + self.min_change, (seconds + 1) / (seconds + 1 - self.min_seconds))
        return Limits(0, ratio, self.sigmas)


class ValuesTuning(Struct, frozen=True):
    min_change: Annotated[float, Meta(gt=0, lt=1)] = _VOLUME_CHANGE
    min_null_rise: Annotated[float, Meta(gt=0, lt=1)] = _NULL_RISE
    sigmas: Annotated[float, Meta(ge=0)] = _VALUES_SIGMAS


class Tuning(Struct, frozen=True):
    """False turns a check off, and True leaves it as it is."""

    volume: VolumeTuning | bool = True
    duration: DurationTuning | bool = True
    values: ValuesTuning | bool = True
    schema: bool = True
    silence: bool = True


DEFAULT_VOLUME = VolumeTuning()
DEFAULT_DURATION = DurationTuning()
DEFAULT_VALUES = ValuesTuning()
_ON = Tuning()
_OFF = Tuning(volume=False, duration=False, values=False, schema=False, silence=False)
_KEYS: Mapping[str, type[msgspec.Struct]] = {"volume": VolumeTuning, "duration": DurationTuning, "values": ValuesTuning}
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_WANTED = {
    "volume.min_change": "a share between 0 and 1, such as 0.6 or 60%",
    "values.min_change": "a share between 0 and 1, such as 0.6 or 60%",
    "values.min_null_rise": "a share between 0 and 1, such as 0.2 or 20%",
    "duration.min_change": "a share above 0, such as 1 or 100%",
}


def tuning_of(node: Node) -> Tuning:
    """A key that cannot be read keeps its default, and the others count."""
    given = _setting(node)
    return _ON if given is None else _read(given, [])


def unjudged_columns(node: Node) -> set[str]:
    """The keys of those whose own `meta.anomalies` turns the check of their values off."""
    tuned = (each for each in node.columns if each.meta.get("anomalies") is not None)
    return {column_key(each.name) for each in tuned if not _read(each.meta["anomalies"], []).values}


def warn_of_unread_settings(nodes: Iterable[Node]) -> None:
    """Once for each problem, since a folder's `+meta` reaches all its models."""
    by_problem = defaultdict(list)
    for node in nodes:
        if (given := _setting(node)) is not None:
            problems: list[str] = []
            _read(given, problems)
            for problem in problems:
                by_problem[problem].append(node.unique_id)
    for problem, unique_ids in by_problem.items():
        _warn_once(f"{listed(unique_ids, len(unique_ids))}: meta.anomalies{problem}")


@cache
def _warn_once(text: str) -> None:
    log.warning("%s", text)


def _setting(node: Node) -> object:
    return node.meta.get("anomalies", node.source.meta.get("anomalies") if node.source else None)


def _read(given: object, problems: list[str]) -> Tuning:
    if not isinstance(given, Mapping):
        return _ON if _switch(given, "", problems) else _OFF
    found: dict[str, Any] = {}
    for key, value in _known(given, Tuning, "", problems).items():
        if key in _KEYS and isinstance(value, Mapping):
            found[key] = _KEYS[key](**dict(_numbers(value, key, problems)))
        else:
            found[key] = _switch(value, f".{key}", problems)
    return Tuning(**found)


def _known(given: Mapping[Any, object], kind: type[Struct], path: str, problems: list[str]) -> dict[str, object]:
    """The keys of `kind` that have a value, however their words are cased or joined."""
    found = {"_".join(str(key).lower().replace("-", " ").split()): value for key, value in given.items()}
    keys = kind.__struct_fields__
    problems += [f"{path}.{key} is ignored. The keys are {', '.join(keys)}" for key in found if key not in keys]
    return {key: value for key, value in found.items() if key in keys and value is not None}


def _switch(value: object, path: str, problems: list[str]) -> bool:
    word = str(value).strip().lower()
    if word not in _SWITCHES:
        problems.append(f"{path} is ignored, since {value!r} is neither true nor false")
    return _SWITCHES.get(word, True)


def _numbers(given: Mapping[Any, object], check: str, problems: list[str]) -> Iterator[tuple[str, float]]:
    for key, value in _known(given, _KEYS[check], f".{check}", problems).items():
        text = str(value).strip()
        try:
            number = (
                float(text[:-1]) / 100 if key in ("min_change", "min_null_rise") and text.endswith("%") else float(text)
            )
            msgspec.convert({key: number}, _KEYS[check])
        except (ValueError, msgspec.ValidationError):
            wanted = _WANTED.get(f"{check}.{key}", "a number that is 0 or more")
            problems.append(f".{check}.{key} is ignored, since {value!r} is not {wanted}")
        else:
            yield key, number
