"""An order in which each node follows what it depends on."""

from collections.abc import Iterator, Mapping, Sequence


def parents_first(parents: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Every key once. Nodes built at different times can form a cycle, which is cut where it is first met."""
    entered: set[str] = set()
    for root in parents:
        if root in entered:
            continue
        entered.add(root)
        path = [(root, iter(parents[root]))]
        while path:
            for parent in path[-1][1]:
                if parent not in entered and parent in parents:
                    entered.add(parent)
                    path.append((parent, iter(parents[parent])))
                    break
            else:
                yield path.pop()[0]
