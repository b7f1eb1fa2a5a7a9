"""Which events may be sent now.

A lane (one node's events) goes one event at a time. An event of the invocation itself goes alone, after all that
came before it: Marquez invents a parent that it has not met, and believes arrival order over event times.
"""

import heapq
from collections import deque
from collections.abc import Iterator

from dbtol.delivery.batch import Entry


class Order:
    def __init__(self) -> None:
        self._held: deque[Entry] = deque()
        self._lanes: dict[str, deque[Entry]] = {}
        self._ready: list[tuple[int, str]] = []
        self._resting: list[tuple[float, int, str]] = []

    def __iter__(self) -> Iterator[Entry]:
        yield from (entry for lane in self._lanes.values() for entry in lane)
        yield from self._held

    @property
    def ready(self) -> int:
        return len(self._ready)

    @property
    def next_wakening(self) -> float | None:
        return self._resting[0][0] if self._resting else None

    def add(self, entry: Entry) -> None:
        self._held.append(entry)
        self._admit()

    def take(self, now: float) -> Entry | None:
        """The oldest that may go. Follow with `done` or `rest`."""
        self.wake(now)
        return self._lanes[heapq.heappop(self._ready)[1]][0] if self._ready else None

    def wake(self, until: float) -> None:
        while self._resting and self._resting[0][0] <= until:
            heapq.heappush(self._ready, heapq.heappop(self._resting)[1:])

    def rest(self, entry: Entry, until: float) -> None:
        heapq.heappush(self._resting, (until, entry.number, entry.lane))

    def done(self, entry: Entry) -> None:
        lane = self._lanes[entry.lane]
        lane.popleft()
        if lane:
            heapq.heappush(self._ready, (lane[0].number, entry.lane))
        else:
            del self._lanes[entry.lane]
        self._admit()

    def _admit(self) -> None:
        while self._held and "" not in self._lanes and (self._held[0].lane or not self._lanes):
            entry = self._held.popleft()
            if entry.lane not in self._lanes:
                self._lanes[entry.lane] = deque()
                heapq.heappush(self._ready, (entry.number, entry.lane))
            self._lanes[entry.lane].append(entry)
