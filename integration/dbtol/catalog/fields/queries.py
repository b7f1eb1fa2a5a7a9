"""An environment's fields: how they are used, which resources have a value, and every value for export."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache

from dbtol.catalog.fields.names import find_field, lookup
from dbtol.catalog.fields.records import Field, FieldType, Value, choices, read_fields
from dbtol.catalog.store.documents import Record
from dbtol.catalog.view import View
from dbtol.model import Kind

COMMON_VALUES = 50
_MOST_EQUALS_IN_A_KEY = 10


class FieldUse(Record, frozen=True):
    name: str
    type: FieldType
    # The meta key. None for the tags.
    key: str | None
    # How many have a value, of those that are not removed.
    resources: int
    columns: int
    # The most common first.
    values: tuple[str, ...]


class FieldValue(Record, frozen=True):
    unique_id: str
    resource_type: Kind
    name: str
    # None for the resource itself.
    column: str | None
    field: str
    value: Value
    # The resource has left the project.
    removed: bool


def list_fields(view: View) -> list[FieldUse]:
    """All of the catalog's, with their use in this environment."""
    shown = [view.ids[each] for each in view.nodes]
    own: dict[str, list[Value]] = defaultdict(list)
    of_columns: dict[str, list[Value]] = defaultdict(list)
    for node_id in shown:
        for name, value in view.fields.own.get(node_id, {}).items():
            own[name].append(value)
        for name, by_column in view.fields.of_columns.get(node_id, {}).items():
            of_columns[name] += by_column.values()
    return [_use(field, own[field.name], of_columns[field.name]) for field in _fields(view)]


def _use(field: Field, own: list[Value], of_columns: list[Value]) -> FieldUse:
    counts: Counter[str] = Counter()
    for value, count in Counter(own + of_columns).items():
        for choice in choices(value):
            counts[choice] += count
    common = sorted(counts, key=lambda choice: (-counts[choice], choice))[:COMMON_VALUES]
    return FieldUse(field.name, field.type, field.key, len(own), len(of_columns), tuple(common))


def having_fields(view: View, filters: Sequence[str]) -> set[str]:
    """The unique ids of those that meet every filter, themselves or in a column."""
    found = set(view.ids)
    for each in _filters(view, filters):
        found = {unique_id for unique_id in found if each.holds_for(view, view.ids[unique_id])}
    return found


def field_values(view: View, filters: Sequence[str] = ()) -> list[FieldValue]:
    """A row for each value that meets any filter, by resource. Removed resources keep theirs."""
    wanted = _filters(view, filters)
    rows: list[FieldValue] = []
    for unique_id, node_id in sorted(view.ids.items()):
        places: list[tuple[str | None, str, Value]] = [
            (None, name, value) for name, value in view.fields.own.get(node_id, {}).items()
        ]
        for name, by_column in view.fields.of_columns.get(node_id, {}).items():
            if not wanted or any(each.name == name for each in wanted):
                places += ((column, name, value) for column, value in by_column.items())
        if wanted:
            places = [
                place for place in places if any(place[1] == each.name and each.fits(place[2]) for each in wanted)
            ]
        node = view.by_id[node_id]
        label, removed = node.label, unique_id not in view.nodes
        rows += (FieldValue(unique_id, node.kind, label, *place, removed) for place in places)
    return rows


def field_columns(rows: Iterable[Mapping[str, Value]]) -> dict[str, str]:
    """For a CSV of resources: each field that any has, under a title that no other column can have."""
    return {f"fields.{name}": name for name in sorted({name for values in rows for name in values})}


def _fields(view: View) -> Collection[Field]:
    with view.database.reading() as connection:
        return read_fields(connection).values()


def _filters(view: View, texts: Sequence[str]) -> list["_Filter"]:
    fields = _fields(view) if texts else ()
    return [_Filter(fields, text) for text in texts]


class _Filter:
    """`FIELD`, or `FIELD=VALUE` in any case."""

    def __init__(self, fields: Collection[Field], text: str) -> None:
        # A meta key may hold an = of its own.
        parts = text.split("=", _MOST_EQUALS_IN_A_KEY)
        cut = next((count for count in range(len(parts), 1, -1) if lookup(fields, "=".join(parts[:count]))), 1)
        self.name = find_field(fields, "=".join(parts[:cut])).name
        wanted = "=".join(parts[cut:]).strip().casefold()
        self.fits = cache(lambda value: not wanted or any(each.casefold() == wanted for each in choices(value)))

    def holds_for(self, view: View, node_id: int) -> bool:
        if (own := view.fields.own.get(node_id, {}).get(self.name)) and self.fits(own):
            return True
        return any(map(self.fits, view.fields.of_columns.get(node_id, {}).get(self.name, {}).values()))
