"""Whether a node's SQL and messages may be shown, and how."""

from collections import defaultdict
from collections.abc import Collection

from dbtol.model import Node
from dbtol.secrets import Secrets


class NodeRedactor:
    """`unmaskable` are the nodes of a replay whose SQL holds a secret that we have no value for."""

    def __init__(self, secrets: Secrets, unmaskable: Collection[str] = ()) -> None:
        self.secrets = secrets
        self._unmaskable = unmaskable
        # For each node with a secret in its text, the names of the variables.
        self.masked: dict[str, set[str]] = defaultdict(set)

    def has_secret(self, node: Node) -> bool:
        """A formula is cut and rewritten from the SQL, which could disguise a secret from masking."""
        return node.unique_id in self._unmaskable or node.unique_id in self.masked

    def show(self, node: Node, text: str, *, is_sql: bool = False) -> str | None:
        if node.unique_id in self._unmaskable:
            return None
        names: set[str] = set()
        masked = self.secrets.sql(text, names) if is_sql else self.secrets.text(text, names)
        if masked != text:
            self.masked[node.unique_id] |= names
        return masked
