"""Breadth-first reachability, for graphs of nodes and of columns alike."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def reachable(
    starts: Iterable[T], neighbours: Callable[[T], Iterable[T]], depth: int | None = None
) -> dict[T, T | None]:
    """All within `depth` steps, nearest first, each with the one it was reached from. The starts have None."""
    found: dict[T, T | None] = dict.fromkeys(starts)
    frontier = list(found)
    steps = 0
    while frontier and (depth is None or steps < depth):
        steps += 1
        previous, frontier = frontier, []
        for node in previous:
            for neighbour in neighbours(node):
                if neighbour not in found:
                    found[neighbour] = node
                    frontier.append(neighbour)
    return found


def path_to(end: T, reached: Mapping[T, T | None]) -> list[T]:
    """A shortest path from one of the starts."""
    path = [end]
    while (previous := reached[path[-1]]) is not None:
        path.append(previous)
    return path[::-1]
