"""Which resources hold the words of a search. web/export/static/offline_search.js does the same in a browser."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from sqlalchemy import or_, select

from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.fields import tables as field_tables
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import fetch_values, storable
from dbtol.catalog.store.documents import COLUMNS, NodeSummary
from dbtol.errors import DbtOlError

_MAX_WORDS = 50
# They count only in a search that has no other word.
FILLERS = ("a", "an", "and", "by", "each", "for", "in", "of", "on", "per", "the", "to", "with")
_PERIODS = {"hour": "hourly", "day": "daily", "week": "weekly", "month": "monthly", "year": "yearly"}
ALIKE = _PERIODS | {adjective: noun for noun, adjective in _PERIODS.items()}


def words_of(text: str) -> list[str]:
    words = storable(text).casefold().split()
    if len(words) > _MAX_WORDS or len(text) > 100 * _MAX_WORDS:
        raise DbtOlError(f"a search takes up to {_MAX_WORDS} words and {100 * _MAX_WORDS} characters")
    return list(dict.fromkeys([word for word in words if word not in FILLERS] or words))


@lru_cache(_MAX_WORDS)
def _forms(word: str) -> frozenset[str]:
    """Each may be a part of a longer word, so a singular finds its plural."""
    singular = word.removesuffix("s") if len(word) > 4 and not word.endswith("ss") else word
    return frozenset((singular, ALIKE.get(word, singular)))


def holds(text: str, word: str) -> bool:
    return any(map(text.casefold().__contains__, _forms(word)))


def labels_of(node: NodeSummary) -> list[str]:
    """What a resource is filed under, each as a search result shows it."""
    named = (("tag", node.tags), ("owner", (*node.owners, *node.addresses)), ("group", [node.group]))
    return [f"{title}: {value}" for title, values in named for value in values if value]


def holders(view: EnvironmentView, word: str) -> set[str]:
    """A word may also be a tag, an owner, a part of a relation, or `node.column`."""
    forms = _forms(word.replace('"', "").replace("`", "") or word)
    found = _in_stored_words(view, _forms(word)) | _with_column(view, word)
    for unique_id, node in view.nodes.items():
        if unique_id in found or (node.test and not (node.relation or node.tags)):
            continue
        # A test has its model's group, and tests would crowd the models out.
        filed = () if node.test else (*node.owners, *node.addresses, node.group or "")
        texts = (node.relation or "", view.collection_descriptions.get(unique_id, ""), *node.tags, *filed)
        if any(map("\n".join(texts).casefold().__contains__, forms)):
            found.add(unique_id)
    return found & view.nodes.keys()


def holding_all(view: EnvironmentView, words: Iterable[str]) -> set[str]:
    return set(view.nodes).intersection(*(holders(view, word) for word in words))


def closeness(node: NodeSummary, words: Sequence[str]) -> int:
    """Higher is better. A word counts most in the name, then as a tag or an owner, then in the description."""
    filed = "\n".join((*node.tags, *node.owners, node.group or ""))
    places = ((4, node.label), (2, filed), (1, node.description))
    return sum(next((weight for weight, text in places if holds(text, word)), 0) for word in words)


def _in_stored_words(view: EnvironmentView, forms: Iterable[str]) -> set[str]:
    table, fields = tables.words, field_tables.values
    query = select(table.c.node_id).filter_by(environment_id=view.environment.id)
    query = query.outerjoin(fields, fields.c.node_id == table.c.node_id)
    found = or_(*(text.contains(form, autoescape=True) for text in (table.c.text, fields.c.words) for form in forms))
    with view.database.reading() as connection:
        node_ids = fetch_values(connection, query.where(found))
    return {view.by_id[each].unique_id for each in node_ids if each in view.by_id}


def _with_column(view: EnvironmentView, word: str) -> set[str]:
    table, _, column = word.rpartition(".")
    named = [
        view.ids[each]
        for each, node in (view.nodes.items() if table else ())
        if any(f".{name}".casefold().endswith(f".{table}") for name in (node.name, node.label, node.relation or ""))
    ]
    with view.database.reading() as connection:
        columns = COLUMNS.read(connection, named)
    return {view.by_id[each].unique_id for each in columns if any(column in c.name.casefold() for c in columns[each])}
