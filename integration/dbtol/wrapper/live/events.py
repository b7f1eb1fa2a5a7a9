"""Builds and publishes events while dbt runs, holding back those whose manifest or SQL is still to come."""

from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from dbtol.delivery.publisher import Publisher
from dbtol.events.builder import EventBuilder, TracerFactory
from dbtol.events.envelope import Event
from dbtol.model import Invocation, Kind, NodeResult, NodeStart, Project, Statement, Status
from dbtol.secrets.node_text import NodeRedactor
from dbtol.settings import Settings
from dbtol.wrapper.error_boundary import LESS_DETAIL, MISSING_EVENTS, never_fails_dbt
from dbtol.wrapper.live.provisional_events import ProvisionalEvents


class LiveEvents:
    def __init__(
        self,
        invocation: Invocation,
        redactor: NodeRedactor,
        publisher: Publisher,
        settings: Settings,
        make_tracer: TracerFactory,
        *,
        awaits_parse: bool,
    ) -> None:
        assert invocation.job is not None
        self._builder = EventBuilder(invocation, redactor, settings, make_tracer)
        self._publisher = publisher
        self._groups_tests = invocation.job.node_names == "relation"
        self._manifest_will_come = invocation.write_json
        # Only dbt Core v2 can be under way with its manifest still to come.
        self.awaits_project = invocation.write_json and invocation.pre_parse is not None
        # All that dbt has logged, until our own parse ends.
        self._awaiting_parse: list[NodeStart | NodeResult | Statement] | None = [] if awaits_parse else None
        may_wait = publisher.has_destinations and (awaits_parse or self.awaits_project)
        self._provisional = ProvisionalEvents(invocation, redactor, publisher, settings) if may_wait else None
        self._held_starts: list[NodeStart] = []
        self._held: list[NodeResult] = []
        self._publish([self._builder.start()])

    @property
    def awaiting_sql(self) -> set[str]:
        return {result.unique_id for result in self._held if result.sql is None}

    def handle(self, dbt_event: Project | NodeStart | NodeResult | Statement) -> None:
        with never_fails_dbt(LESS_DETAIL):
            if isinstance(dbt_event, Project):
                self._builder.use_project(dbt_event)
                self.awaits_project = False
                if self._provisional:
                    self._provisional.start_over(dbt_event)
                return
            if self._provisional and (self.awaits_project or self._awaiting_parse is not None):
                self._provisional.add(dbt_event)
            if self._awaiting_parse is None:
                self._publish_or_hold(dbt_event)
            else:
                self._awaiting_parse.append(dbt_event)

    def parse_ended(self) -> None:
        """Call after handing over the project, if the parse gave one."""
        waited, self._awaiting_parse = self._awaiting_parse or [], None
        for dbt_event in waited:
            with never_fails_dbt(LESS_DETAIL):
                self._publish_or_hold(dbt_event)
        if not self._manifest_will_come:
            self._provisional = None
        if not self.awaits_project:
            # With the manifest, tests may have had other runs than the provisional ones, so none of those may stay.
            self._publisher.drop_provisional()
            self.store_provisional()

    def store_provisional(self) -> None:
        """Call often while dbt runs."""
        if self._provisional:
            with never_fails_dbt("events that wait for the manifest will be lost if the run is killed"):
                self._provisional.store()

    def _publish_or_hold(self, dbt_event: NodeStart | NodeResult | Statement) -> None:
        if isinstance(dbt_event, NodeResult) and (self.awaits_project or self._lacks_sql(dbt_event)):
            self._held.append(dbt_event)
            if self._provisional and not self.awaits_project:
                self._provisional.add(dbt_event)
        elif isinstance(dbt_event, NodeStart) and self._lacks_job(dbt_event):
            self._held_starts.append(dbt_event)
        else:
            self._publish(self._builder.events_of(dbt_event))

    def use_invocation(self, invocation: Invocation) -> None:
        self._builder.use_invocation(invocation)
        if self._provisional:
            self._provisional.use_invocation(invocation)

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
        self._provisional = None
        self._publisher.drop_provisional()
        return unfinished

    def close(self, invocation: Invocation) -> None:
        self._publish([self._builder.end(invocation)])

    def _lacks_job(self, start: NodeStart) -> bool:
        """Only the manifest says which table's job a test belongs to."""
        return self.awaits_project and self._groups_tests and start.node.kind is Kind.TEST

    def _lacks_sql(self, result: NodeResult) -> bool:
        traced = Kind.of(result.unique_id) in (Kind.MODEL, Kind.SNAPSHOT, Kind.FUNCTION)
        return traced and result.status is Status.SUCCESS and result.sql is None and self._manifest_will_come

    def _publish(self, events: Iterable[Event]) -> None:
        with never_fails_dbt(MISSING_EVENTS):
            for event in events:
                self._publisher.publish(event)
