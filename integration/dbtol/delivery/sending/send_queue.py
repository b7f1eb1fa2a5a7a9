"""Which events of a batch may be sent now.

One node's events go one at a time. An event of the invocation itself goes alone, after all that came before it:
Marquez invents a parent that it has not met, and believes arrival order over event times.
"""

import heapq
from collections import deque
from collections.abc import Iterator

from dbtol.delivery.outbox.batch import NO_NODE, StoredEvent


class SendQueue:
    def __init__(self) -> None:
        # An event of the invocation that cannot go yet, and all that came after it.
        self._blocked: deque[StoredEvent] = deque()
        self._by_node: dict[str, deque[StoredEvent]] = {}
        # Heaps of nodes whose first event is not in flight: by that event's number, and by the time of its next try.
        self._ready: list[tuple[int, str]] = []
        self._delayed: list[tuple[float, int, str]] = []

    def __iter__(self) -> Iterator[StoredEvent]:
        for events in self._by_node.values():
            yield from events
        yield from self._blocked

    @property
    def next_retry_at(self) -> float | None:
        return self._delayed[0][0] if self._delayed else None

    @property
    def next_ready(self) -> StoredEvent:
        """What `take` would give."""
        return self._by_node[self._ready[0][1]][0]

    def add(self, event: StoredEvent) -> None:
        self._blocked.append(event)
        self._unblock()

    def has_ready(self, now: float) -> bool:
        while self._delayed and self._delayed[0][0] <= now:
            heapq.heappush(self._ready, heapq.heappop(self._delayed)[1:])
        return bool(self._ready)

    def take(self) -> StoredEvent:
        """The oldest that is ready. Follow with `remove` or `retry`."""
        _, node_run_id = heapq.heappop(self._ready)
        return self._by_node[node_run_id][0]

    def retry(self, event: StoredEvent, at: float) -> None:
        heapq.heappush(self._delayed, (at, event.number, event.node_run_id))

    def remove(self, event: StoredEvent) -> None:
        events = self._by_node[event.node_run_id]
        events.popleft()
        if events:
            heapq.heappush(self._ready, (events[0].number, event.node_run_id))
        else:
            del self._by_node[event.node_run_id]
        self._unblock()

    def _unblock(self) -> None:
        while self._blocked and NO_NODE not in self._by_node:
            if self._blocked[0].node_run_id == NO_NODE and self._by_node:
                return
            event = self._blocked.popleft()
            if event.node_run_id not in self._by_node:
                self._by_node[event.node_run_id] = deque()
                heapq.heappush(self._ready, (event.number, event.node_run_id))
            self._by_node[event.node_run_id].append(event)
