"""While the events of nodes wait for a manifest, the outbox holds plainer ones that go out only if we are killed.

Without them, a v2 run that was killed after 50 models sent none of their 100 events if our parse was still under way.
With --ol-skip-parse, it sent all 50 as aborted.
"""

import time

from dbtol.delivery.publisher import Publisher
from dbtol.events.builder import EventBuilder
from dbtol.lineage import Tracer
from dbtol.model import Invocation, NodeResult, NodeStart, Project, Statement
from dbtol.secrets.node_text import NodeRedactor
from dbtol.settings import Settings

# From the first node's start. A shorter run has its manifest by then, and is spared the work.
SHORT_RUN_SECONDS = 0.5
NodeEvent = NodeStart | NodeResult | Statement


class ProvisionalEvents:
    """Until there is a manifest, they are made from dbt's log alone."""

    def __init__(
        self, invocation: Invocation, redactor: NodeRedactor, publisher: Publisher, settings: Settings
    ) -> None:
        self._invocation = invocation
        self._redactor = redactor
        self._settings = settings
        self.project: Project | None = None
        self._builder: EventBuilder | None = None
        self._publisher = publisher
        self._unstored: list[NodeEvent] = []
        self._first_at: float | None = None

    def add(self, dbt_event: NodeEvent) -> None:
        if self._publisher.has_destinations:
            self._unstored.append(dbt_event)
            self._first_at = self._first_at or time.monotonic()

    def start_over(self, waiting: list[NodeEvent]) -> None:
        """With only those that still wait."""
        self._publisher.drop_provisional()
        self._builder, self._unstored = None, []
        for dbt_event in waiting:
            self.add(dbt_event)

    def store(self) -> None:
        if not self._unstored or self._first_at is None or time.monotonic() - self._first_at < SHORT_RUN_SECONDS:
            return
        dbt_events, self._unstored = self._unstored, []
        self._builder = self._builder or self._new_builder()
        for dbt_event in dbt_events:
            self._publisher.store_provisional(self._builder.events_of(dbt_event))

    def use_invocation(self, invocation: Invocation) -> None:
        self._invocation = invocation
        if self._builder:
            self._builder.use_invocation(invocation)

    def _new_builder(self) -> EventBuilder:
        builder = EventBuilder(self._invocation, self._redactor, self._settings, lambda project, _: Tracer(project))
        if self.project:
            builder.use_project(self.project)
        return builder
