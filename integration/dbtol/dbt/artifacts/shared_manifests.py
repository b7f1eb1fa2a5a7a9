"""Reads the many manifests that share a base without parsing it again for each."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import attrgetter
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dbtol.dbt.artifacts.delta import DELTA_SUFFIX
from dbtol.dbt.artifacts.files import MANIFEST, read_delta
from dbtol.dbt.artifacts.manifest import read_manifest
from dbtol.dbt.artifacts.secrets_in_manifest import places_of, with_places
from dbtol.model import Node, Project

_inputs_of_macros = attrgetter("raw_sql", "config", "relation", "version", "latest_version")
# The runs of a few projects may take turns.
_BASES_KEPT = 4
_bases: ContextVar[dict[str, Project] | None] = ContextVar("bases", default=None)


@contextmanager
def keeping_bases() -> Iterator[None]:
    """Within it, the projects of manifests with one base share the nodes in which they agree."""
    token = _bases.set({})
    try:
        yield
    finally:
        _bases.reset(token)


def from_kept_base(path: Path) -> Project | None:
    """The project in detail. None if the manifest must be read whole."""
    if (bases := _bases.get()) is None or not path.name.endswith(DELTA_SUFFIX):
        return None
    delta, base_path = read_delta(path)
    if delta.entries.keys() - {"nodes"}:
        return None
    base = bases.pop(delta.base, None) or read_manifest(base_path, detail=True)
    bases[delta.base] = base
    if len(bases) > _BASES_KEPT:
        del bases[next(iter(bases))]

    with tempfile.TemporaryDirectory() as folder:
        few_nodes = Path(folder, MANIFEST)
        few_nodes.write_bytes(msgspec.json.encode({"metadata": delta.metadata, "nodes": {}, **delta.entries}))
        own = read_manifest(few_nodes, detail=True)
    if own.dbt_version != base.dbt_version or not all(_is_like(node, base) for node in own.nodes.values()):
        return None
    changed = {each: _with_what_macros_give(node, base.nodes[each]) for each, node in own.nodes.items()}
    return replace(
        base, nodes={**base.nodes, **changed}, invocation_id=own.invocation_id, generated_at=own.generated_at
    )


def _is_like(node: Node, base: Project) -> bool:
    """Whether the project's macros give it what they gave the base's."""
    known = base.nodes.get(node.unique_id)
    return known is not None and _inputs_of_macros(known) == _inputs_of_macros(node)


def _with_what_macros_give(node: Node, known: Node) -> Node:
    """The secrets that they hold, and the name of a version's pointer. Only the base was read with the macros."""
    return replace(with_places(node, places_of(known)), pointer=known.pointer)
