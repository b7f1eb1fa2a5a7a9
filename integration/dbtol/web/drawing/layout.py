"""Lays a graph out from left to right, in Sugiyama's layers.

An edge that skips a layer gets a slot of its own there, so it never passes through a node. A graph with too many
nodes for that is packed into a block, in the order of its layers.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

from attrs import frozen

from dbtol.model.graph_walks import parents_first

NODE_HEIGHT = 48
_ROW = NODE_HEIGHT + 22
_SLOT_ROW = 14
# Nodes and slots together.
_MOST_ROUTED = 2500
# A layer of more nodes than this would be read by scrolling alone.
_TALLEST = 80
_SWEEPS = 4
_PACKED_GAP = 28
_ASPECT = 1.6

Edges = Sequence[tuple[int, int]]
Neighbours = list[list[int]]


@frozen
class Layout:
    # Of each node's left edge and middle.
    x: list[int]
    y: list[int]
    widths: list[int]
    # For each edge, its left, right and height in each layer that it skips. A packed graph's edges are straight.
    routes: list[list[tuple[int, int, int]]] | None
    # Between layers.
    gap: int


def lay_out(widths: Sequence[int], edges: Edges, gap: int = 44) -> Layout:
    """A node grows to the width of the widest in its layer."""
    count = len(widths)
    parents, children = _neighbours(count, edges)
    depths = _depths(parents, children)
    linked = [node for node in range(count) if parents[node] or children[node]]
    layers: Neighbours = [[] for _ in range(max(depths, default=0) + 1)]
    for node in linked:
        layers[depths[node]].append(node)
    alone = [node for node in range(count) if not parents[node] and not children[node]]
    slots = sum(max(abs(depths[child] - depths[parent]) - 1, 0) for parent, child in edges)
    if len(linked) + slots > _MOST_ROUTED or max(map(len, layers)) > _TALLEST:
        return _packed(widths, [*layers, alone], parents, gap)
    layout = _routed(widths, depths, layers, edges, gap)
    _add_grid(layout, alone, max((widths[node] for node in alone), default=0))
    return layout


def _neighbours(count: int, edges: Edges) -> tuple[Neighbours, Neighbours]:
    parents: Neighbours = [[] for _ in range(count)]
    children: Neighbours = [[] for _ in range(count)]
    for parent, child in edges:
        parents[child].append(parent)
        children[parent].append(child)
    return parents, children


def _depths(parents: Neighbours, children: Neighbours) -> list[int]:
    """The longest path to each node. Then a node moves right where that shortens its edges."""
    named = {str(node): list(map(str, above)) for node, above in enumerate(parents)}
    order = list(map(int, parents_first(named)))
    depths = [-1] * len(parents)
    for node in order:
        depths[node] = max([depths[each] for each in parents[node]], default=-1) + 1
    for node in reversed(order):
        if len(children[node]) > len(parents[node]):
            depths[node] = max(depths[node], min([depths[each] for each in children[node]]) - 1)
    return depths


def _routed(widths: Sequence[int], depths: list[int], layers: Neighbours, edges: Edges, gap: int) -> Layout:
    widest = [max((widths[node] for node in layer), default=0) for layer in layers]
    lefts = [0, *accumulate(width + gap for width in widest)]
    count = total = len(depths)
    chains = []
    for edge in edges:
        # An edge that closes a cycle, as projects may form, is routed as if it ran forwards.
        parent, child = sorted(edge, key=depths.__getitem__)
        skipped = range(depths[parent] + 1, depths[child])
        chains.append([parent, *range(total, total + len(skipped)), child])
        for depth in skipped:
            layers[depth].append(total)
            total += 1
    links = [pair for chain in chains if depths[chain[0]] < depths[chain[-1]] for pair in pairwise(chain)]
    parents, children = _neighbours(total, links)
    _untangle(layers, parents, children)
    y = _heights(layers, parents, children, [_ROW] * count + [_SLOT_ROW] * (total - count))
    routes = [
        [
            (lefts[depth], lefts[depth + 1] - gap, y[slot])
            for depth, slot in enumerate(chain[1:-1], depths[chain[0]] + 1)
        ]
        for chain in chains
    ]
    return Layout([lefts[depth] for depth in depths], y[:count], [widest[depth] for depth in depths], routes, gap)


def _untangle(layers: Neighbours, parents: Neighbours, children: Neighbours) -> None:
    """Sorts each layer by the average place of its neighbours, which removes most crossings."""
    places = [0.0] * len(parents)
    for layer in layers:
        _number(layer, places)
    for _ in range(_SWEEPS):
        for sweep, neighbours in ((layers[-2::-1], children), (layers[1:], parents)):
            for layer in sweep:
                _sort_by(neighbours, layer, places)


def _sort_by(neighbours: Neighbours, layer: list[int], places: list[float]) -> None:
    layer.sort(key=lambda node: _average(neighbours[node], places, places[node]))
    _number(layer, places)


def _number(layer: list[int], places: list[float]) -> None:
    for index, node in enumerate(layer):
        places[node] = (index + 0.5) / len(layer)


def _average(nodes: list[int], values: list[float], default: float) -> float:
    return sum([values[each] for each in nodes]) / len(nodes) if nodes else default


def _heights(layers: Neighbours, parents: Neighbours, children: Neighbours, sizes: list[int]) -> list[int]:
    """Moves each node towards its neighbours, as far as its layer has room."""
    y = [0.0] * len(sizes)
    both = [above + below for above, below in zip(parents, children, strict=True)]
    sweeps = [(layers, both), (layers[::-1], both)] * _SWEEPS + [(layers, parents), (layers[::-1], both)]
    for sweep, neighbours in sweeps:
        for layer in sweep:
            wanted = [_average(neighbours[node], y, y[node]) for node in layer]
            for node, height in zip(layer, _spread(wanted, [sizes[node] for node in layer]), strict=True):
                y[node] = height
    return list(map(round, y))


def _spread(wanted: list[float], sizes: list[int]) -> list[float]:
    """The nearest heights that keep the order and do not overlap, by pooling adjacent violators."""
    offsets, end = [], 0
    pools: list[tuple[float, int]] = []
    for height, size in zip(wanted, sizes, strict=True):
        offsets.append(end + size / 2)
        end += size
        total, members = height - offsets[-1], 1
        while pools and pools[-1][0] / pools[-1][1] > total / members:
            earlier = pools.pop()
            total, members = total + earlier[0], members + earlier[1]
        pools.append((total, members))
    shifts = [total / members for total, members in pools for _ in range(members)]
    return [shift + offset for shift, offset in zip(shifts, offsets, strict=True)]


def _add_grid(layout: Layout, nodes: list[int], width: int) -> None:
    """Nodes without edges go below the rest."""
    top = max([*layout.y, *(slot[2] for route in layout.routes or () for slot in route)], default=0) + _ROW * 3 // 2
    pitch = width + _PACKED_GAP
    columns = max(max(layout.x, default=0) // pitch, math.ceil(len(nodes) / _rows_for(len(nodes), pitch)))
    for index, node in enumerate(nodes):
        layout.x[node], layout.y[node] = index % columns * pitch, top + index // columns * _ROW
        layout.widths[node] = width


def _rows_for(count: int, pitch: int) -> int:
    return math.ceil(math.sqrt(count * pitch / _ROW / _ASPECT)) or 1


def _packed(widths: Sequence[int], layers: Neighbours, parents: Neighbours, gap: int) -> Layout:
    count, pitch = len(widths), max(widths) + _PACKED_GAP
    # Each layer also takes a gap, and leaves a part of its last column empty.
    rows = _rows_for(count + len(layers) * _rows_for(count, pitch), pitch)
    x, y, places, left = [0] * count, [0] * count, [0.5] * count, 0
    for layer in filter(None, layers):
        _sort_by(parents, layer, places)
        columns = math.ceil(len(layer) / rows)
        top = (rows - math.ceil(len(layer) / columns)) * _ROW // 2
        for index, node in enumerate(layer):
            x[node] = left + index % columns * pitch
            y[node] = top + index // columns * _ROW
        left += columns * pitch + gap * 2
    return Layout(x, y, [pitch - _PACKED_GAP] * count, None, gap)
