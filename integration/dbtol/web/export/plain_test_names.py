"""For `--no-sql`: dbt makes a test's name and unique id from its arguments, so the export gives it others."""

import re

from msgspec.structs import replace

from dbtol.catalog.applied_nodes import StoredNodes
from dbtol.catalog.environment_view import Catalog
from dbtol.catalog.store.documents import NodeSummary

# How dbt ends a generic test's unique id, and a name that it has cut short.
_ID_HASH = re.compile(rb"\.([0-9a-f]{10})\b")
_CUT_NAME = re.compile(r"_[0-9a-f]{32}$")


class CatalogWithPlainTestNames(Catalog):
    """Its views have the new names. They keep the unique ids, which the store knows, until a file is written."""

    def __init__(self, catalog: Catalog) -> None:
        vars(self).update(vars(catalog), _views={})
        self._plain_ids: dict[str, str] = {}
        self._by_hash: dict[bytes, set[str]] = {}

    def presented(self, nodes: StoredNodes) -> StoredNodes:
        labels = {node.unique_id: node.label for node, _ in nodes.values()}
        return {each: (self._renamed(each, node, labels), state) for each, (node, state) in nodes.items()}

    def plain_id(self, unique_id: str) -> str:
        return self._plain_ids.get(unique_id, unique_id)

    def with_plain_ids(self, content: bytes) -> bytes:
        for id_hash in self._by_hash.keys() & _ID_HASH.findall(content):
            for unique_id in self._by_hash[id_hash]:
                content = content.replace(unique_id.encode(), self._plain_ids[unique_id].encode())
        return content

    def _renamed(self, node_id: int, node: NodeSummary, labels: dict[str, str]) -> NodeSummary:
        if not (test := node.test) or not test.generic_name:
            return node
        column = test.column if re.fullmatch(r"\w+", test.column or "") else None
        name = re.sub(r"\W", "_", "_".join(filter(None, (test.generic_name, labels.get(test.subject or ""), column))))
        is_from_dbt = test.generic_name in node.name or _CUT_NAME.search(node.name)
        if not is_from_dbt or node.name.endswith(name):
            return node
        self._plain_ids[node.unique_id] = f"test.{node.package}.{name}.{node_id}"
        self._by_hash.setdefault(node.unique_id.rpartition(".")[2].encode(), set()).add(node.unique_id)
        # The table of its failures is named after it.
        return replace(node, name=name, fqn=(*node.fqn[:-1], name), relation=None)
