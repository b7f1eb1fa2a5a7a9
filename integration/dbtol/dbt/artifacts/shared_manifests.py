"""Reads the many manifests that share a base without parsing it again for each.

Cosmos runs dbt once a model. Read whole, the manifests of 200 such tasks take 11.5 s to import where these take 2.6 s,
and the difference grows with the square of the project's size.
"""

import tempfile
from operator import attrgetter
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dbtol.dbt.artifacts.delta import DELTA_SUFFIX
from dbtol.dbt.artifacts.files import MANIFEST, read_delta
from dbtol.dbt.artifacts.manifest import read_manifest
from dbtol.model import Node, Project

_inputs_of_macros = attrgetter("raw_sql", "config", "relation", "version", "latest_version")
# The runs of a few projects may take turns.
_BASES_KEPT = 4


class SharedManifests:
    """A location has one. The projects that it gives share the nodes in which they agree."""

    def __init__(self) -> None:
        self._bases: dict[str, Project] = {}

    def project(self, path: Path) -> Project | None:
        """In detail. None if the manifest must be read whole."""
        if not path.name.endswith(DELTA_SUFFIX):
            return None
        delta, base_path = read_delta(path)
        if delta.entries.keys() - {"nodes"}:
            return None
        base = self._bases.pop(delta.base, None) or read_manifest(base_path, detail=True)
        self._bases[delta.base] = base
        if len(self._bases) > _BASES_KEPT:
            del self._bases[next(iter(self._bases))]

        with tempfile.TemporaryDirectory() as folder:
            few_nodes = Path(folder, MANIFEST)
            few_nodes.write_bytes(msgspec.json.encode({"metadata": delta.metadata, "nodes": {}, **delta.entries}))
            own = read_manifest(few_nodes, detail=True)
        if own.dbt_version != base.dbt_version or not all(_is_like(node, base) for node in own.nodes.values()):
            return None
        # Only the base was read with the macros, one of which may name a version's pointer.
        changed = {each: replace(node, pointer=base.nodes[each].pointer) for each, node in own.nodes.items()}
        return replace(
            base, nodes={**base.nodes, **changed}, invocation_id=own.invocation_id, generated_at=own.generated_at
        )


def _is_like(node: Node, base: Project) -> bool:
    """Whether the project's macros give it what they gave the base's."""
    known = base.nodes.get(node.unique_id)
    return known is not None and _inputs_of_macros(known) == _inputs_of_macros(node)
