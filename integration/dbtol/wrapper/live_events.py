"""Builds and publishes events while dbt runs, holding back those whose manifest or SQL is still to come."""

from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from dbtol.delivery.publisher import Publisher
from dbtol.events.builder import EventBuilder, TracerFactory
from dbtol.events.envelope import Event
from dbtol.events.node_redaction import NodeRedactor
from dbtol.model import Invocation, Kind, NodeResult, NodeStart, Project, Statement, Status
from dbtol.settings import Settings
from dbtol.wrapper.error_boundary import MISSING_EVENTS, never_fails_dbt


class LiveEvents:
    def __init__(
        self,
        invocation: Invocation,
        redactor: NodeRedactor,
        publisher: Publisher,
        settings: Settings,
        make_tracer: TracerFactory,
    ) -> None:
        assert invocation.job is not None
        self._builder = EventBuilder(invocation, redactor, settings, make_tracer)
        self._publisher = publisher
        self._groups_tests = invocation.job.node_names == "relation"
        self._manifest_will_come = invocation.write_json
        # Only dbt Core v2 can be under way with its manifest still to come.
        self.awaits_project = invocation.write_json and invocation.pre_parse is not None
        self._held_starts: list[NodeStart] = []
        self._held: list[NodeResult] = []
        self._publish([self._builder.start()])

    @property
    def awaiting_sql(self) -> set[str]:
        return {result.unique_id for result in self._held if result.sql is None}

    def handle(self, dbt_event: Project | NodeStart | NodeResult | Statement) -> None:
        if isinstance(dbt_event, Project):
            self._builder.use_project(dbt_event)
            self.awaits_project = False
        elif isinstance(dbt_event, Statement):
            self._publish(self._builder.statement(dbt_event))
        elif isinstance(dbt_event, NodeResult):
            if self.awaits_project or self._lacks_sql(dbt_event):
                self._held.append(dbt_event)
            else:
                self._publish(self._builder.node_ended(dbt_event))
        elif self.awaits_project and self._groups_tests and dbt_event.node.kind is Kind.TEST:
            self._held_starts.append(dbt_event)  # Only the manifest says which table's job it belongs to.
        else:
            self._publish(self._builder.node_started(dbt_event))

    def use_invocation(self, invocation: Invocation) -> None:
        self._builder.use_invocation(invocation)

    def close_nodes(self, unseen: Iterable[NodeResult], sql: dict[str, str], at: datetime) -> list[NodeResult]:
        """Returns those left open. `unseen` are results that only the artifacts gave; `sql` is the final manifest's."""
        for start in self._held_starts:
            self._publish(self._builder.node_started(start))
        for result in [*self._held, *unseen]:
            self._publish(self._builder.node_ended(replace(result, sql=result.sql or sql.get(result.unique_id))))
        unfinished = self._builder.unfinished(at)
        for result in unfinished:
            self._publish(self._builder.node_ended(result))
        self._publish(self._builder.end_tests())
        return unfinished

    def close(self, invocation: Invocation) -> None:
        self._publish([self._builder.end(invocation)])

    def _lacks_sql(self, result: NodeResult) -> bool:
        traced = Kind.of(result.unique_id) in (Kind.MODEL, Kind.SNAPSHOT, Kind.FUNCTION)
        return traced and result.status is Status.SUCCESS and result.sql is None and self._manifest_will_come

    def _publish(self, events: Iterable[Event]) -> None:
        with never_fails_dbt(MISSING_EVENTS):
            for event in events:
                self._publisher.publish(event)
