"""All that a project's flagged columns reach. Breadth-first searches only, so the number of paths does not matter."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from dbtol.governance.flags import WHOLE, Marked, flagged_parts, folded, marked_parts
from dbtol.governance.flow import Flow, Spot
from dbtol.governance.policy import Policy
from dbtol.graph.reach import path_to, reachable
from dbtol.model import Lineage, Project
from dbtol.model.project import TABLE_KINDS


class Route(NamedTuple):
    """A shortest way from a flag to an exposure, and a certain one if there is any."""

    path: list[Spot]
    doubt: str | None


class Spread:
    def __init__(self, project: Project, lineages: Mapping[str, Lineage], policy: Policy) -> None:
        tables = [node for node in project.nodes.values() if node.kind in TABLE_KINDS]
        keys = policy.pii_keys
        self.flags: dict[Spot, Marked] = {
            Spot(node.unique_id, column): part for node in tables for column, part in flagged_parts(node, keys).items()
        }
        marked = {Spot(node.unique_id, folded(part.column)) for node in tables for part in marked_parts(node, keys)}
        self.said_no = marked - self.flags.keys()
        cleared = {spot for spot in self.said_no if Spot(spot.node, WHOLE) in self.flags}
        self.flow = Flow(project, lineages, cleared)
        for spot in self.flags:
            self.flow.add_flag(spot)
        # For each spot that is reached, the spots that lead to it, with the doubt of each step.
        self._before: dict[Spot, dict[Spot, str | None]] = defaultdict(dict)
        self._surely_after: dict[Spot, list[Spot]] = defaultdict(list)
        self.reached = reachable(self.flags, self._follow)
        self.surely_reached = reachable(
            (spot for spot in self.flags if spot.column != WHOLE), self._surely_after.__getitem__
        )

    def routes(self) -> Iterator[Route]:
        """One for each flag and exposure that it reaches."""
        for end in self.exposures():
            surely = reachable([end], self._surely_before)
            maybe = self.upstream([end])
            for start in filter(self.flags.__contains__, maybe):
                path = path_to(start, surely if start in surely else maybe)[::-1]
                doubts = filter(None, (self._before[after][before] for before, after in pairwise(path)))
                own = "The flag is on the whole table." if start.column == WHOLE else None
                yield Route(path, own or next(doubts, None))

    def exposures(self) -> list[Spot]:
        return [spot for spot in self.reached if self.flow.nodes[spot.node].exposure]

    def upstream(self, spots: Iterable[Spot]) -> dict[Spot, Spot | None]:
        return reachable(spots, self._before.__getitem__)

    def flags_behind(self, spots: Iterable[Spot]) -> set[Spot]:
        return self.flags.keys() & self.upstream(spots).keys()

    def _follow(self, spot: Spot) -> Iterator[Spot]:
        for after, doubt in self.flow.steps(spot):
            if doubt is None:
                self._before[after][spot] = None
                self._surely_after[spot].append(after)
            else:
                self._before[after].setdefault(spot, doubt)
            yield after

    def _surely_before(self, spot: Spot) -> list[Spot]:
        return [before for before, doubt in self._before[spot].items() if doubt is None]
