"""A checksum of the code that decides a node's columns. It shows that a node was edited, without compiling it."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from msgspec import Raw

from dbtol.dbt.artifacts.files import decode
from dbtol.dbt.artifacts.manifest_schema import DependsOn, Manifest, RawDetail, RawNode
from dbtol.model import Kind, Node
from dbtol.model.graph_walks import parents_first, reachable
from dbtol.secrets.origins import variables_in


class CodeChecksums:
    """Of a model's or snapshot's file, parents and macros, and of the ephemeral models that it takes in."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._files: dict[str, tuple[str, tuple[str, ...]]] = {}
        # The names of the vars that the same code reads. `by_node` completes them.
        self.vars_read: dict[str, frozenset[str]] = {}

    def note(self, node: Node, entry: RawNode, detail: RawDetail | None) -> None:
        """`detail` is needed only if it may read a var."""
        if node.kind in (Kind.MODEL, Kind.SNAPSHOT) and isinstance(entry.checksum, dict):
            macros = tuple((entry.depends_on and entry.depends_on.macros) or ())
            self._files[node.unique_id] = str(entry.checksum.get("checksum")), macros
            if detail:
                self.vars_read[node.unique_id] = _vars_in(detail.code)

    def by_node(self, nodes: Mapping[str, Node], manifest: Manifest) -> dict[str, str]:
        # dbt adds its own macros to a node's list as it runs it.
        built_in = ("macro.dbt.", f"macro.dbt_{manifest.metadata.adapter_type}.")
        macros: Mapping[str, Raw] = manifest.macros or {}
        macro = cache(lambda unique_id: decode(macros[unique_id], RawDetail, self._path))

        def own(unique_ids: Iterable[str]) -> list[str]:
            return [each for each in unique_ids if each in macros and not each.startswith(built_in)]

        @cache
        def of_macros(called: tuple[str, ...]) -> tuple[str, frozenset[str]]:
            reached = reachable(own(called), lambda each: own((macro(each).depends_on or DependsOn()).macros or ()))
            code = "\0".join(macro(each).code for each in sorted(reached))
            return _checksum(code), _vars_in(code)

        ephemeral = {each for each in self._files if nodes[each].is_ephemeral}
        inlined = {each: [parent for parent in nodes[each].depends_on if parent in ephemeral] for each in self._files}
        checksums: dict[str, str] = {}
        for each in parents_first(inlined) if ephemeral else inlined:
            file, called = self._files[each]
            macro_code, macro_vars = of_macros(called)
            taken_in = (checksums.get(parent, "") for parent in inlined[each])
            checksums[each] = _checksum(file, macro_code, *sorted(set(nodes[each].depends_on)), *taken_in)
            if read := macro_vars.union(*(self.vars_read.get(one, ()) for one in (each, *inlined[each]))):
                self.vars_read[each] = read
        return checksums


def _vars_in(code: str) -> frozenset[str]:
    return frozenset(name for name, origin in variables_in(code) if origin != "env")


def _checksum(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:12]
