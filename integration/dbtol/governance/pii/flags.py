"""The ways in which a project marks personal data."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from attrs import frozen

from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.model import Column, Node

KEY = "pii"
TYPE_KEY = "pii_type"
# dbt Core v2 keeps an unquoted `no` as text, where v1 makes it false.
_NO = frozenset({"false", "no", "n", "0", ""})


@frozen
class PiiLabel:
    """A meta key or a tag that speaks of personal data, whether it says yes or no."""

    word: str
    value: object = True
    is_tag: bool = False

    @property
    def says_yes(self) -> bool:
        return folded(self.value) not in _NO if isinstance(self.value, str) else bool(self.value)

    def __str__(self) -> str:
        return f"{'tag' if self.is_tag else 'meta'} {self.word}"


@frozen
class LabelledPart:
    """A table or a column with at least one mark."""

    node: Node
    column: str
    labels: tuple[PiiLabel, ...]
    pii_type: str | None

    @property
    def is_flagged(self) -> bool:
        return any(mark.says_yes for mark in self.labels)


def labelled_parts(node: Node, keys: Collection[str]) -> Iterator[LabelledPart]:
    # dbt Core v1 keeps the meta of a source apart from that of its tables.
    own_meta = {**node.source.meta, **node.meta} if node.source else node.meta
    parts: list[tuple[str, Node | Column, Mapping[str, Any]]] = [(ALL_COLUMNS, node, own_meta)]
    parts += [(column.name, column, column.meta) for column in node.columns if column.meta or column.tags]
    for name, part, meta in parts:
        labels = [PiiLabel(key, value) for key, value in meta.items() if folded(key) in keys]
        kinds = (PiiLabel(key, value) for key, value in meta.items() if folded(key) == TYPE_KEY and value)
        named = next(kinds, None)
        kind = named and named.value
        if named and not labels:  # To name the kind of personal data is to say that there is some.
            labels.append(named)
        labels += [mark for tag in part.tags if folded((mark := _tag_label(tag, keys)).word) in keys]
        if labels:
            yield LabelledPart(node, name, tuple(labels), (str(kind).strip() or None) if kind else None)


def _tag_label(tag: str, keys: Collection[str]) -> PiiLabel:
    """A tag may carry a value, as in `pii:email` and `pii=false`."""
    word, _, value = tag.replace("=", ":").partition(":")
    return PiiLabel(tag, is_tag=True) if folded(tag) in keys else PiiLabel(word, value or True, is_tag=True)


def flagged_parts(node: Node, keys: Collection[str]) -> dict[str, LabelledPart]:
    """By folded column name."""
    return {folded(part.column): part for part in labelled_parts(node, keys) if part.is_flagged}


def folded(word: str) -> str:
    return word.strip().casefold()
