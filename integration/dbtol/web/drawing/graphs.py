"""The three graphs, in the shape that static/js/graph/ draws."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence

from attrs import asdict

from dbtol.catalog.health.rules import CAUSES, LEVELS, HealthLevel
from dbtol.catalog.queries.column_trace import Trace
from dbtol.catalog.queries.columns import ColumnFacts
from dbtol.catalog.queries.graphs import ProjectGraph, ResourceGraph
from dbtol.catalog.queries.resource_lists import ResourceEntry
from dbtol.catalog.store.documents import FAILED, Record
from dbtol.model import Kind, Status
from dbtol.web.drawing.layout import NODE_HEIGHT, Edges, lay_out
from dbtol.wording import counted, duration, words

# Room for a label on the edge.
_WIDE_GAP = 120
# In pixels, of a box's title in DejaVu Sans, the widest font that browsers fall back to.
_WIDEST_LETTER = 13.5
_LETTER_WIDTHS = {
    **dict.fromkeys("abcdeghknopquvxy0123456789", 8.6),
    **dict.fromkeys("ABCDEFGHKLNOPQRSTUVXYZ", 10.4),
    **dict.fromkeys("sz_", 7.1),
    **dict.fromkeys("frt-()", 5.5),
    **dict.fromkeys("ijlIJ. ", 4.3),
}
_HEAT_SECONDS = (1, 10, 60)
_HEAT_TITLES = ("under 1 s", "1 to 10 s", "10 s to 1 min", "over 1 min")
_MATERIALIZATIONS = ("table", "view", "incremental", "ephemeral", "materialized_view", "snapshot", "seed")


class Box(Record, frozen=True, array_like=True):
    id: str
    title: str
    # The second line.
    note: str
    icon: str
    health: HealthLevel | None
    # A CSS class that gives a colour.
    tone: str


class Drawing(Record, frozen=True):
    boxes: list[Box]
    edges: Edges
    x: list[int]
    y: list[int]
    widths: list[int]
    routes: list[list[tuple[int, int, int]]] | None
    gap: int
    # A text and a tone for each edge, or none at all.
    labels: Sequence[tuple[str, str]] = ()
    # A tone, what it means, and how many nodes have it.
    legend: Sequence[tuple[str, str, int]] = ()
    height: int = NODE_HEIGHT


# Gives a node's tone, what that means, and the note under its name.
Lens = Callable[[ResourceEntry], tuple[str, str, str]]
_KIND_WORDS = {kind: words(kind) for kind in Kind}


def _by_type(entry: ResourceEntry) -> tuple[str, str, str]:
    kind = _KIND_WORDS[entry.resource_type]
    return entry.resource_type.value, kind, f"{kind} of {entry.package}" if entry.external else kind


def _by_health(entry: ResourceEntry) -> tuple[str, str, str]:
    if entry.health != "degraded":
        return entry.health, entry.health, entry.health
    if cause := next((CAUSES[each] for each in entry.reason_ids if each in CAUSES), None):
        return "degraded", "degraded: a cause", cause
    return "downstream", "degraded: affected", "affected"


def _by_materialization(entry: ResourceEntry) -> tuple[str, str, str]:
    if entry.materialized in _MATERIALIZATIONS:
        return entry.materialized, words(entry.materialized), words(entry.materialized)
    note = entry.materialized or _KIND_WORDS[entry.resource_type]
    return ("project", "custom", note) if entry.materialized and entry.relation else ("none", "none", note)


def _by_status(entry: ResourceEntry) -> tuple[str, str, str]:
    return (entry.last_status.value,) * 3 if entry.last_status else ("none", "no result", "no result")


def _by_time(entry: ResourceEntry) -> tuple[str, str, str]:
    if entry.last_seconds is None or entry.last_status in (Status.SKIPPED, Status.REUSED):
        return "none", "not built", "not built"
    heat = bisect_right(_HEAT_SECONDS, entry.last_seconds)
    return f"heat-{heat}", _HEAT_TITLES[heat], duration(entry.last_seconds)


LENSES: dict[str, tuple[str, Lens]] = {
    "type": ("Type", _by_type),
    "health": ("Health", _by_health),
    "materialization": ("Materialization", _by_materialization),
    "status": ("Last status", _by_status),
    "time": ("Build time", _by_time),
}


def draw_resources(graph: ResourceGraph, lens: str) -> Drawing:
    seen = list(map(LENSES[lens][1], graph.nodes))
    boxes = [
        Box(each.unique_id, each.name, note, each.resource_type, each.health, tone)
        for each, (tone, _, note) in zip(graph.nodes, seen, strict=True)
    ]
    legend = [(*key, count) for key, count in Counter(each[:2] for each in seen).items()]
    legend.sort(key=lambda each: (LEVELS.index(each[0]) if each[0] in LEVELS else 0, each[0] == "none", each[0]))
    layout = lay_out([_width(box.title) for box in boxes], graph.edges)
    return Drawing(boxes, graph.edges, **asdict(layout, recurse=False), legend=legend)


def draw_projects(graph: ProjectGraph, notes: dict[str, tuple[str, HealthLevel | None]]) -> Drawing:
    """`notes` lacks a project that is only referred to."""
    places = {name: index for index, name in enumerate(graph.projects)}
    edges = [(places[owner], places[user]) for owner, user, _ in graph.edges]
    boxes = [
        Box(name, name, notes[name][0], "project", notes[name][1], "project")
        if name in notes
        else Box(name, name, "not in the catalog", "project", None, "none")
        for name in graph.projects
    ]
    return _labelled(boxes, edges, [(counted(count, "model"), "passthrough") for _, _, count in graph.edges])


def draw_trace(trace: Trace) -> Drawing:
    """A box's id is its place in the trace."""
    edges = [(step.source, step.target) for step in trace.steps]
    boxes = [
        Box(str(index), each.name, each.table_name, "column", _test_health(each), Kind.of(each.table).value)
        for index, each in enumerate(trace.columns)
    ]
    return _labelled(boxes, edges, [(words(step.how), step.kind.value) for step in trace.steps])


def _labelled(boxes: list[Box], edges: Edges, labels: Sequence[tuple[str, str]]) -> Drawing:
    widths = [max(_width(box.title), _width(box.note) + 16) for box in boxes]
    return Drawing(boxes, edges, **asdict(lay_out(widths, edges, _WIDE_GAP), recurse=False), labels=labels)


def _width(text: str) -> int:
    """An estimate, as the font is the browser's. A longer text is cut, and whole in its tooltip."""
    pixels = sum(_LETTER_WIDTHS.get(letter, _WIDEST_LETTER) for letter in text)
    return min(max(round(pixels) + 24, 124), 300)


def _test_health(column: ColumnFacts) -> HealthLevel | None:
    statuses = {test.status for test in column.tests}
    if statuses & FAILED:
        return "degraded"
    if Status.WARN in statuses:
        return "caution"
    return "healthy" if Status.SUCCESS in statuses else None
