"""dbt's selector methods. Each turns an atom into a test of one node."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from fnmatch import translate
from functools import cache, lru_cache
from typing import Any, Protocol

from attrs import frozen

from dbtol.graph.grammar import Atom
from dbtol.model import Kind, Test


class Selectable(Protocol):
    """What selectors read of a node. A `Node` read with `detail=True` has it all."""

    @property
    def unique_id(self) -> str: ...
    @property
    def kind(self) -> Kind: ...
    @property
    def name(self) -> str: ...
    @property
    def package(self) -> str: ...
    @property
    def fqn(self) -> Sequence[str]: ...
    @property
    def path(self) -> str: ...
    @property
    def yaml_path(self) -> str | None: ...
    @property
    def tags(self) -> Sequence[str]: ...
    @property
    def depends_on(self) -> Sequence[str]: ...
    @property
    def access(self) -> str | None: ...
    @property
    def group(self) -> str | None: ...
    @property
    def version(self) -> str | None: ...
    @property
    def latest_version(self) -> str | None: ...
    @property
    def test(self) -> Test | None: ...


@frozen
class Context:
    nodes: Iterable[Selectable]
    project_name: str
    config_of: Callable[[str], Mapping[str, Any]]


Matcher = Callable[[Selectable], object]
Method = Callable[[Atom, Context], Matcher]
_WILDCARD = re.compile(r"[*?\[\]]")


def matcher(atom: Atom, context: Context) -> Matcher:
    if reason := _REFUSED.get(atom.method):
        raise atom.error(f"'{atom.method}:' cannot be used here, because {reason}")
    if atom.method not in METHODS:
        close = get_close_matches(atom.method, METHODS, 1)
        hint = f"Did you mean '{close[0]}'?" if close else f"The methods are {', '.join(sorted(METHODS))}."
        raise atom.error(f"there is no method '{atom.method}'", hint)
    return METHODS[atom.method](atom, context)


def _glob(pattern: str) -> Callable[[str], object]:
    return re.compile(translate(pattern)).match if _WILDCARD.search(pattern) else pattern.__eq__


def _one_of(atom: Atom, choices: Mapping[str, Matcher]) -> Matcher:
    if atom.value not in choices:
        raise atom.error(f"'{atom.value}' is not a {atom.method}", f"It takes {', '.join(choices)}.")
    return choices[atom.value]


def _fqn(atom: Atom, context: Context) -> Matcher:
    value, parts = atom.value, atom.value.split(".")
    fixed = next((parts[:index] for index, part in enumerate(parts) if _WILDCARD.search(part)), parts)
    rest = _glob(".".join(parts[len(fixed) :])) if fixed != parts else None
    with_version = "_".join(parts[-2:])

    def leads(fqn: Sequence[str]) -> object:
        flat = ".".join(fqn).split(".")
        if len(flat) < len(parts) or flat[: len(fixed)] != fixed:
            return False
        return rest is None or rest(".".join(flat[len(fixed) :]))

    def matches(node: Selectable) -> object:
        fqn = node.fqn
        if not fqn or node.kind is Kind.SOURCE:
            return False
        versioned = node.kind is Kind.MODEL and node.version is not None
        leaf = fqn[-2] if versioned else fqn[-1]
        if leaf == value or (versioned and "_".join(fqn[-2:]) == with_version):
            return True
        if rest is None and value not in ".".join(fqn):
            return False
        return (rest and len(parts) == 1 and rest(leaf)) or leads(fqn) or leads(fqn[1:])

    return matches


def _source(atom: Atom, context: Context) -> Matcher:
    parts = atom.value.split(".")
    if len(parts) > 3:
        raise atom.error("a source is named as source, source.table or package.source.table")
    package, source, table = map(_glob, {1: ["*", *parts, "*"], 2: ["*", *parts], 3: parts}[len(parts)])
    return lambda node: node.kind is Kind.SOURCE and package(node.package) and source(node.fqn[-2]) and table(node.name)


def _named(atom: Atom, context: Context) -> Matcher:
    """`exposure:`, `macro:` and the other methods that are named after a kind."""
    parts = atom.value.split(".")
    if len(parts) > 2:
        raise atom.error(f"'{atom.method}:' takes a name, or package.name")
    kind = Kind(atom.method)
    package, name = map(_glob, ["*", *parts][-2:])
    return lambda node: node.kind is kind and package(node.package) and name(node.name)


def _tag(atom: Atom, context: Context) -> Matcher:
    tag = _glob(atom.value)
    return lambda node: any(map(tag, node.tags))


def _package(atom: Atom, context: Context) -> Matcher:
    package = _glob(context.project_name if atom.value == "this" else atom.value)
    return lambda node: package(node.package)


def _group(atom: Atom, context: Context) -> Matcher:
    group = _glob(atom.value)
    return lambda node: node.group and group(node.group)


def _path(atom: Atom, context: Context) -> Matcher:
    """dbt globs the project's folder. The paths of the root project's nodes stand in for it."""
    parts = posixpath.normpath(atom.value.replace("\\", "/")).removesuffix("/**").split("/")
    globs = [None if part == "**" else _glob(part) for part in parts if part != "."]

    @cache
    def states(path: str) -> frozenset[int]:
        """How many parts of the pattern the path can use up."""
        folder, _, name = path.rpartition("/")
        before = states(folder) if path else frozenset()
        after = set() if path else {0}
        for index in before - {len(globs)}:
            if (glob := globs[index]) is None or glob(name):
                after.add(index + (glob is not None))
        for index, glob in enumerate(globs):
            if glob is None and index in after:
                after.add(index + 1)
        return frozenset(after)

    own = {folder for node in context.nodes if node.package == context.project_name for folder in _above(node.path)}

    def is_matched(path: str) -> bool:
        return len(globs) in states(path)

    @cache
    def is_inside(path: str) -> bool:
        return any(folder in own and is_matched(folder) for folder in _above(path))

    def matches(node: Selectable) -> object:
        return is_inside(node.path) or (
            node.yaml_path and node.package == context.project_name and is_matched(node.yaml_path)
        )

    return matches


@lru_cache(maxsize=2**17)
def _above(path: str) -> tuple[str, ...]:
    """The path, and each folder that holds it."""
    return (path, *_above(path.rpartition("/")[0])) if path else ("",)


def _file(atom: Atom, context: Context) -> Matcher:
    file = _glob(atom.value)
    return lambda node: file(name := node.path.rpartition("/")[2]) or file(name.rpartition(".")[0])


def _config(atom: Atom, context: Context) -> Matcher:
    if not atom.arguments:
        raise atom.error("'config' needs a key", "For example, config.materialized:table.")
    truth = {"true": True, "false": False}.get(atom.value.lower())

    def equal(value: object) -> bool:
        if atom.arguments == ("severity",):
            return str(value).lower() == atom.value.lower()
        return value == atom.value or (truth is not None and value is truth)

    def matches(node: Selectable) -> bool:
        if node.kind in _WITHOUT_CONFIG:
            return False
        value: Any = context.config_of(node.unique_id)
        for key in atom.arguments:
            value = value.get(key) if isinstance(value, Mapping) else None
        return any(map(equal, value)) if isinstance(value, list) else equal(value)

    return matches


def _resource_type(atom: Atom, context: Context) -> Matcher:
    def of(kind: Kind) -> Matcher:
        return lambda node: node.kind is kind

    return _one_of(atom, {kind.value: of(kind) for kind in Kind if kind is not Kind.OTHER})


def _test_name(atom: Atom, context: Context) -> Matcher:
    name = _glob(atom.value)
    return lambda node: (
        name(node.name)
        if node.kind is Kind.UNIT_TEST
        else node.test and node.test.generic_name and name(node.test.generic_name)
    )


def _is_generic(node: Selectable) -> object:
    return node.test and node.test.generic_name


def _versus_latest(node: Selectable) -> int | None:
    if node.kind is not Kind.MODEL or node.version is None or node.latest_version is None:
        return None
    try:
        return (float(node.version) > float(node.latest_version)) - (float(node.version) < float(node.latest_version))
    except ValueError:
        return (node.version > node.latest_version) - (node.version < node.latest_version)


_TEST_TYPES: Mapping[str, Matcher] = {
    "generic": _is_generic,
    "schema": _is_generic,
    "singular": lambda node: node.kind is Kind.TEST and not _is_generic(node),
    "data": lambda node: node.kind is Kind.TEST,
    "unit": lambda node: node.kind is Kind.UNIT_TEST,
}
_VERSIONS: Mapping[str, Matcher] = {
    "latest": lambda node: _versus_latest(node) == 0,
    "prerelease": lambda node: _versus_latest(node) == 1,
    "old": lambda node: _versus_latest(node) == -1,
    "none": lambda node: node.kind is Kind.MODEL and node.version is None,
}
_NAMED_KINDS = (Kind.EXPOSURE, Kind.METRIC, Kind.SEMANTIC_MODEL, Kind.SAVED_QUERY, Kind.UNIT_TEST, Kind.FUNCTION)
_WITHOUT_CONFIG = frozenset({*_NAMED_KINDS, Kind.MACRO}) - {Kind.FUNCTION}
_REFUSED = {
    "state": "it compares the project with another manifest, and here there is only one",
    "result": "it reads the run results of a --state folder, and here there is none",
    "source_status": "it compares freshness with that of a --state folder, and here there is none",
    "selector": "it needs the project's selectors.yml",
}
METHODS: Mapping[str, Method] = {
    "fqn": _fqn,
    "source": _source,
    "tag": _tag,
    "package": _package,
    "group": _group,
    "path": _path,
    "file": _file,
    "config": _config,
    "resource_type": _resource_type,
    "test_name": _test_name,
    "test_type": lambda atom, _: _one_of(atom, _TEST_TYPES),
    "version": lambda atom, _: _one_of(atom, _VERSIONS),
    "access": lambda atom, _: lambda node: node.kind is Kind.MODEL and node.access == atom.value,
    # dbt has no such method: its macros are not in its graph.
    Kind.MACRO.value: _named,
    **{kind.value: _named for kind in _NAMED_KINDS},
}
