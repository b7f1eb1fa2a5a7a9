"""Builds and publishes events while dbt runs. Those that need a manifest that is still to come wait in one queue."""

from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from dbtol.delivery.publisher import Publisher
from dbtol.events.builder import EventBuilder, TracerFactory
from dbtol.events.envelope import Event
from dbtol.model import Invocation, Kind, NodeResult, NodeStart, Project, Status
from dbtol.secrets.node_text import NodeRedactor
from dbtol.settings import Settings
from dbtol.wrapper.error_boundary import LESS_DETAIL, never_fails_dbt
from dbtol.wrapper.live.background_parse import BackgroundParse
from dbtol.wrapper.live.provisional_events import NodeEvent, ProvisionalEvents


class LiveEvents:
    def __init__(
        self,
        invocation: Invocation,
        redactor: NodeRedactor,
        publisher: Publisher,
        settings: Settings,
        make_tracer: TracerFactory,
        parse: BackgroundParse | None,
    ) -> None:
        """Only dbt Core v2 has a `parse`, since only it can be under way with its manifest still to come."""
        assert invocation.job is not None
        self._builder = EventBuilder(invocation, redactor, settings, make_tracer)
        self._publisher = publisher
        self._parse = parse
        self._groups_tests = invocation.job.node_names == "relation"
        self._manifest_will_come = invocation.write_json
        self.awaits_project = invocation.write_json and parse is not None
        self._waiting: list[NodeEvent] = []
        self._provisional = ProvisionalEvents(invocation, redactor, publisher, settings)
        self._publish([self._builder.start()])

    def handle(self, dbt_event: Project | NodeEvent) -> None:
        with never_fails_dbt(LESS_DETAIL):
            if isinstance(dbt_event, Project):
                self._builder.use_project(dbt_event)
                self._provisional.project = dbt_event
                self.awaits_project = False
                return
            # Without a manifest, a provisional end needs its start too, to know its table.
            if self.awaits_project or self._must_wait(dbt_event):
                self._provisional.add(dbt_event)
            self._publish_or_queue(dbt_event)

    def release(self) -> None:
        """Publishes what waited only for our parse. Call after handing over its project, if it gave one."""
        waited, self._waiting = self._waiting, []
        for dbt_event in waited:
            with never_fails_dbt(LESS_DETAIL):
                self._publish_or_queue(dbt_event)
        if not self.awaits_project:
            # With the manifest, tests may have had other runs than the provisional ones, so none of those may stay.
            self._provisional.start_over(self._waiting)
            self.store_provisional()

    def store_provisional(self) -> None:
        """Call often while dbt runs."""
        with never_fails_dbt("events that wait for the manifest will be lost if the run is killed"):
            self._provisional.store()

    def use_invocation(self, invocation: Invocation) -> None:
        self._builder.use_invocation(invocation)
        self._provisional.use_invocation(invocation)

    def lacking_sql(self, unseen: Iterable[NodeResult]) -> set[str]:
        """The nodes that have ended, and whose events need their SQL from the final manifest."""
        ran = (each for each in unseen if Kind.of(each.unique_id) is not Kind.OPERATION)
        ended = [each for each in (*self._waiting, *ran) if isinstance(each, NodeResult)]
        return {each.unique_id for each in ended if each.sql is None and each.status is not Status.SKIPPED}

    def close_nodes(self, unseen: Iterable[NodeResult], sql: dict[str, str], at: datetime) -> list[NodeResult]:
        """Returns those left open. `unseen` are results that only the artifacts gave; `sql` is the final manifest's."""
        for each in (*self._waiting, *unseen):
            if isinstance(each, NodeResult):
                each = replace(each, sql=each.sql or sql.get(each.unique_id))
            self._publish(self._builder.events_of(each))
        unfinished = self._builder.unfinished(at)
        for result in unfinished:
            self._publish(self._builder.node_ended(result))
        self._publish(self._builder.end_tests())
        self._provisional.start_over([])
        return unfinished

    def close(self, invocation: Invocation) -> None:
        self._publish([self._builder.end(invocation)])

    def _publish_or_queue(self, dbt_event: NodeEvent) -> None:
        if self._must_wait(dbt_event):
            self._waiting.append(dbt_event)
        else:
            self._publish(self._builder.events_of(dbt_event))

    def _must_wait(self, dbt_event: NodeEvent) -> bool:
        if self._parse and self._parse.is_pending:
            return True
        if isinstance(dbt_event, NodeStart):
            # Only the manifest says which table's job a test belongs to.
            return self.awaits_project and self._groups_tests and dbt_event.node.kind is Kind.TEST
        return isinstance(dbt_event, NodeResult) and (self.awaits_project or self._lacks_sql(dbt_event))

    def _lacks_sql(self, result: NodeResult) -> bool:
        traced = Kind.of(result.unique_id) in (Kind.MODEL, Kind.SNAPSHOT, Kind.FUNCTION)
        return traced and result.status is Status.SUCCESS and result.sql is None and self._manifest_will_come

    def _publish(self, events: Iterable[Event]) -> None:
        with never_fails_dbt("some events are missing", loses_events=True):
            for event in events:
                self._publisher.publish(event)
