"""While the events of nodes wait for a manifest, the outbox holds plainer ones that go out only if we are killed."""

import time

from dbtol.delivery.publisher import Publisher
from dbtol.events.builder import EventBuilder
from dbtol.events.node_redaction import NodeRedactor
from dbtol.lineage import Tracer
from dbtol.model import Invocation, NodeResult, NodeStart, Statement
from dbtol.settings import Settings

# From the first node's start. A shorter run has its manifest by then, and is spared the work.
SHORT_RUN_SECONDS = 0.5


class ProvisionalEvents:
    """They are made from dbt's log alone, as for a run that has no manifest."""

    def __init__(
        self, invocation: Invocation, redactor: NodeRedactor, publisher: Publisher, settings: Settings
    ) -> None:
        self._builder = EventBuilder(invocation, redactor, settings, lambda project, _: Tracer(project))
        self._publisher = publisher
        self._unstored: list[NodeStart | NodeResult | Statement] = []
        self._first_at: float | None = None

    def add(self, dbt_event: NodeStart | NodeResult | Statement) -> None:
        self._unstored.append(dbt_event)
        self._first_at = self._first_at or time.monotonic()

    def store(self) -> None:
        if self._first_at is None or time.monotonic() - self._first_at < SHORT_RUN_SECONDS:
            return
        dbt_events, self._unstored = self._unstored, []
        for dbt_event in dbt_events:
            self._publisher.store_provisional(self._builder.events_of(dbt_event))

    def use_invocation(self, invocation: Invocation) -> None:
        self._builder.use_invocation(invocation)
