"""Lists of resources: selected, searched, or lately changed."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from dbtol.catalog.applied_nodes import AppliedNodes, Home
from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.fields.queries import field_columns, having_fields
from dbtol.catalog.fields.values import Values, column_values, in_words
from dbtol.catalog.health.rules import Health, HealthLevel, pass_rate
from dbtol.catalog.queries.text_search import FILLERS, closeness, holders, holding_all, holds, labels_of, words_of
from dbtol.catalog.store.documents import COLUMNS, NodeSummary, Record
from dbtol.model import Kind, Status

_CSV_COLUMNS = (
    "unique_id resource_type name health reasons materialized relation owners tags last_status last_run_at access "
    "test_pass_rate last_seconds"
).split()
_REMOVED = Health.because("unknown", "removed", "it is no longer in the project")
_MINOR_KINDS = frozenset({Kind.TEST, Kind.UNIT_TEST, Kind.MACRO})
_ORDER = (Kind.MODEL, Kind.SOURCE, Kind.SEED, Kind.SNAPSHOT, Kind.EXPOSURE)
_RANKS = {kind: _ORDER.index(kind) if kind in _ORDER else len(_ORDER) + index for index, kind in enumerate(Kind)}


class ResourceEntry(Record, frozen=True):
    unique_id: str
    resource_type: Kind
    # With the source's name, or the version, where there is one.
    name: str
    health: HealthLevel
    reasons: tuple[str, ...]
    # One for each reason.
    reason_ids: tuple[str, ...]
    package: str
    path: str
    # Its first line.
    description: str
    materialized: str | None
    relation: str | None
    access: str | None
    group: str | None
    tags: tuple[str, ...]
    owners: tuple[str, ...]
    # Another project builds it.
    external: bool
    last_status: Status | None
    last_run_at: datetime | None
    last_seconds: float | None
    # Of its tests that have a result, the share that passed.
    test_pass_rate: float | None
    changed_at: datetime | None
    # `added`, `removed`, or `changed` and what did.
    change: str | None
    # Its own custom fields.
    fields: Values
    # Of a resource of another project, if the catalog has that. The rest of the entry is then as it is there.
    home: Home | None = None
    # The email addresses of its owners.
    addresses: tuple[str, ...] = ()


class ResourceFilter(Record, frozen=True):
    """A resource must meet every part that is given."""

    select: str = ""
    exclude: str = ""
    search: str = ""
    # Naming tests or macros here asks for them.
    kinds: Collection[Kind] = ()
    health: Collection[str] = ()
    # The id of a reason for its health.
    reason: str = ""
    tag: str = ""
    owner: str = ""
    # Each is FIELD or FIELD=VALUE.
    fields: Sequence[str] = ()


_EVERYTHING = ResourceFilter()


class SearchHit(Record, frozen=True):
    entry: ResourceEntry
    # The columns whose name, description or custom fields hold a word of the search.
    columns: tuple[str, ...]
    # Those of its own custom fields that do.
    fields: tuple[str, ...]
    # Its tags, owners and group that do, as in `tag: daily`.
    labels: tuple[str, ...] = ()
    # The words that it lacks. There are such hits only when nothing holds every word.
    missing: tuple[str, ...] = ()


def entries(view: EnvironmentView, unique_ids: Iterable[str]) -> list[ResourceEntry]:
    """A removed node has one too, and so has a node of `view.linked`."""
    return [_entry(view, unique_id) for unique_id in unique_ids]


def _entry(view: EnvironmentView, unique_id: str) -> ResourceEntry:
    home, there = view.home_of(unique_id)
    if home is not view:
        name = (view if unique_id in view.nodes else view.linked).nodes[unique_id].label
        return replace(_entry(home, there), name=name, external=True, home=view.linked.origin(unique_id)[1])
    node, state = view.by_id[view.ids[unique_id]], view.states[unique_id]
    health, last = view.health.get(unique_id, _REMOVED), state.last
    verdicts = [view.states[test].verdict for test in view.tests.get(unique_id, ())]
    return ResourceEntry(
        unique_id=unique_id,
        resource_type=node.kind,
        name=node.label,
        health=health.level,
        reasons=health.reasons,
        reason_ids=health.reason_ids,
        package=node.package,
        path=node.path,
        description=node.description,
        materialized=node.materialized,
        relation=node.relation,
        access=node.access,
        group=node.group,
        tags=node.tags,
        owners=node.owners,
        addresses=node.addresses,
        external=state.external,
        last_status=last.status if last else None,
        last_run_at=last.at if last else None,
        last_seconds=last.seconds if last else None,
        test_pass_rate=pass_rate([verdict.status for verdict in verdicts if verdict]),
        changed_at=state.changed_at,
        change=state.change,
        fields=view.fields.own.get(view.ids[unique_id], {}),
    )


def in_order(view: AppliedNodes, unique_ids: Iterable[str]) -> list[str]:
    """By type, then by name."""
    nodes = view.nodes
    return sorted(unique_ids, key=lambda each: (_RANKS[nodes[each].kind], nodes[each].label, each))


def selected(view: EnvironmentView, select: str = "", exclude: str = "", search: str = "") -> set[str]:
    """Tests and macros come only when the selector asks for them, or the search gives their whole name."""
    chosen = view.selector.asked_for(select, exclude) & view.nodes.keys()
    if not search.strip():
        return chosen
    found = holding_all(view, words_of(search))
    if not select.strip():
        named = {each for each in found - chosen if view.nodes[each].name.casefold() == search.strip().casefold()}
        chosen |= named - (view.selector.select(exclude) if exclude.strip() else set())
    return chosen & found


def list_resources(view: EnvironmentView, wanted: ResourceFilter = _EVERYTHING) -> list[ResourceEntry]:
    """By type, then by name. With a search, the best first."""
    if _MINOR_KINDS.intersection(wanted.kinds):
        by_kind = " ".join(f"resource_type:{kind.value}" for kind in wanted.kinds)
        chosen = view.selector.select(wanted.select.strip() or by_kind, wanted.exclude) & view.nodes.keys()
        if wanted.search.strip():
            chosen &= holding_all(view, words_of(wanted.search))
    else:
        chosen = selected(view, wanted.select, wanted.exclude, wanted.search)
    if wanted.kinds:
        chosen = {each for each in chosen if view.nodes[each].kind in wanted.kinds}
    words = words_of(wanted.search)
    ordered = sorted(chosen, key=lambda each: _rank(view.nodes[each], words)) if words else in_order(view, chosen)
    return matching(view, entries(view, ordered), wanted)


def matching(view: EnvironmentView, found: Iterable[ResourceEntry], wanted: ResourceFilter) -> list[ResourceEntry]:
    """Those with the wanted health, reason, tag, owner and custom fields."""
    with_fields = having_fields(view, wanted.fields) if wanted.fields else None
    return [
        each
        for each in found
        if not wanted.health or each.health in wanted.health
        if not wanted.reason or wanted.reason in each.reason_ids
        if not wanted.tag or wanted.tag in each.tags
        if not wanted.owner or wanted.owner in each.owners
        if with_fields is None or each.unique_id in with_fields
    ]


def as_csv_rows(found: Sequence[ResourceEntry], first: Sequence[str] = ()) -> tuple[list[str], list[list[object]]]:
    """The header and the rows. Each custom field that any of them has gets a column."""
    columns = [*first, *_CSV_COLUMNS]
    titles = field_columns(each.fields for each in found)
    rows = [[*(getattr(each, name) for name in columns), *map(each.fields.get, titles.values())] for each in found]
    return [*columns, *titles], rows


def _rank(node: NodeSummary, words: list[str]) -> tuple[object, ...]:
    """The whole name first, and tests and macros last."""
    name = node.label.casefold()
    is_exact = words in ([name], [node.name.casefold()]) or set(words) == set(name.split("_")).difference(FILLERS)
    return not is_exact, node.kind in _MINOR_KINDS, -closeness(node, words), _RANKS[node.kind], len(name), name


def search_resources(view: EnvironmentView, text: str, limit: int = 30) -> list[SearchHit]:
    """Those that hold every word, best first. If none does, those that hold the most, and at least half."""
    words = words_of(text)
    found = {word: holders(view, word) for word in words}
    held = Counter(each for unique_ids in found.values() for each in unique_ids)
    # Among dbt's own macros there is one for almost any word.
    counts = {each: count for each, count in held.items() if count == len(words) or Kind.of(each) not in _MINOR_KINDS}
    most = max(max(counts.values(), default=0), len(words) / 2)
    candidates = (view.nodes[each] for each, count in counts.items() if count == most)
    best = heapq.nsmallest(limit, candidates, key=lambda node: _rank(node, words))
    with view.database.reading() as connection:
        columns = COLUMNS.read(connection, (view.ids[node.unique_id] for node in best))
        fields = column_values(connection, columns)

    def matches(*texts: str) -> bool:
        return any(holds(text, word) for text in texts for word in words)

    def hit(node: NodeSummary) -> SearchHit:
        node_id, entry = view.ids[node.unique_id], _entry(view, node.unique_id)
        names = (
            each.name
            for each in columns.get(node_id, ())
            if matches(each.name, each.description, *in_words(fields.get(node_id, {}).get(each.name.lower(), {})))
            or any(word.endswith(f".{each.name.casefold()}") for word in words)
        )
        own_fields = tuple(filter(matches, in_words(entry.fields)))
        # Custom fields are made of the same tags and owners.
        labels = () if own_fields else tuple(each for each in labels_of(node) if matches(each.partition(": ")[2]))
        missing = tuple(word for word in words if node.unique_id not in found[word])
        return SearchHit(entry, tuple(names), own_fields, labels, missing)

    return list(map(hit, best))


def latest_changes(view: EnvironmentView, limit: int = 50, wanted: ResourceFilter = _EVERYTHING) -> list[ResourceEntry]:
    """Newest first, with what was removed. Tests and macros come only if a selector or a search asks for them."""
    if wanted.select or wanted.exclude or wanted.search:
        among = selected(view, wanted.select, wanted.exclude, wanted.search)
    else:
        among = {node.unique_id for node in view.by_id.values() if not node.test and node.kind is not Kind.MACRO}
    states = view.states
    changed = sorted(each for each in among if states[each].changed_at)
    changed.sort(key=lambda each: states[each].changed_at or view.made_at, reverse=True)
    candidates = changed[:limit] if wanted == _EVERYTHING else changed
    return matching(view, entries(view, candidates), wanted)[:limit]
