"""Turns starts and results into events. Every run that it opens, it closes once."""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime

from attrs import define, field
from msgspec.structs import replace

from dbtol.errors import DbtOlError
from dbtol.events.envelope import Envelope, Event
from dbtol.events.facets import error_facet
from dbtol.events.job_names import node_job_name, table_tests_job_name
from dbtol.events.node_content import NodeContent, end_type, worst
from dbtol.lineage import Tracer
from dbtol.lineage.tables.standing_tables import differs_from_sql, was_created
from dbtol.model import (
    Invocation,
    Lineage,
    Node,
    NodeResult,
    NodeStart,
    Outcome,
    Project,
    RunRef,
    Statement,
    Status,
    Table,
    WarehouseLocation,
)
from dbtol.model.project import CREATED_KINDS, TEST_KINDS
from dbtol.secrets.node_text import NodeRedactor
from dbtol.settings import Settings

_FAILURES_NAMED = 10

TracerFactory = Callable[[Project, WarehouseLocation], Tracer]


@define
class _Tests:
    """The run of one test, or of all the generic tests of a table."""

    run: RunRef
    node: Node
    started_at: datetime
    expected: int
    tables: dict[Table, None] = field(factory=dict)
    tested: list[tuple[Node, NodeResult]] = field(factory=list)


@define
class _Open:
    node: Node
    run: RunRef
    started_at: datetime
    sql: str | None
    # None until it is traced against the project at hand.
    lineage: Lineage | None
    tests: _Tests | None = None
    statements: int = 0


class EventBuilder:
    def __init__(
        self, invocation: Invocation, redactor: NodeRedactor, settings: Settings, make_tracer: TracerFactory
    ) -> None:
        assert invocation.job is not None
        self._settings = settings
        self._make_tracer = make_tracer
        self._envelope = Envelope(invocation, invocation.job, redactor.secrets, settings.disabled_facets)
        self._job = invocation.job
        self._redactor = redactor
        self._known: NodeContent | None = None
        self._tests_per_table: Counter[str] = Counter()
        self._open: dict[str, _Open] = {}
        self._test_runs: dict[str, _Tests] = {}
        self._ended: set[str] = set()
        self._failed: list[str] = []

    def start(self) -> Event:
        return self._envelope.invocation_event("START", self._envelope.invocation.started_at, {})

    def use_invocation(self, invocation: Invocation) -> None:
        self._envelope.update(invocation)

    def use_project(self, project: Project) -> None:
        invocation = self._envelope.invocation
        if invocation.location is None:
            raise DbtOlError(f"the profile has no target {invocation.target_name!r} to name datasets by")
        tracer = self._make_tracer(project, invocation.location)
        self._known = NodeContent(project, invocation, invocation.location, self._redactor, self._settings, tracer)
        tables = (self._table_of_job(node) for node in project.nodes.values())
        self._tests_per_table = Counter(table.unique_id for table in tables if table)
        for opened in self._open.values():
            opened.node, opened.lineage = project.nodes.get(opened.node.unique_id, opened.node), None

    @property
    def _content(self) -> NodeContent:
        if self._known is None:
            invocation = self._envelope.invocation
            self.use_project(
                Project(invocation.project_name, invocation.location.adapter if invocation.location else "", {})
            )
        assert self._known is not None
        return self._known

    def events_of(self, dbt_event: NodeStart | NodeResult | Statement) -> Iterator[Event]:
        if isinstance(dbt_event, NodeStart):
            return self.node_started(dbt_event)
        return self.node_ended(dbt_event) if isinstance(dbt_event, NodeResult) else self._statement(dbt_event)

    def node_started(self, start: NodeStart) -> Iterator[Event]:
        unique_id = start.node.unique_id
        if start.node.kind not in CREATED_KINDS | TEST_KINDS or unique_id in self._open or unique_id in self._ended:
            return
        node = self._content.project.nodes.get(unique_id, start.node)
        if node.is_ephemeral:
            return
        lineage = self._content.trace(node, start.sql)
        if node.kind in TEST_KINDS:
            yield from self._test_started(node, start, lineage)
            return
        run = self._envelope.child(unique_id, node_job_name(self._job, self._envelope.invocation.command, node))
        content = self._content.build_start(node, start.sql, lineage)
        self._open[unique_id] = _Open(node, run, start.at, start.sql, lineage)
        # Without the manifest, the SQL alone would give a part of the inputs, under names that may yet change.
        content |= {} if unique_id in self._content.project.nodes else {"inputs": []}
        yield self._envelope.child_event("START", start.at, run, node.kind.value.upper(), content)

    def node_ended(self, result: NodeResult) -> Iterator[Event]:
        sql = result.sql
        if node := self._content.project.nodes.get(result.unique_id):
            yield from self.node_started(NodeStart(node, result.started_at, sql))
        if (opened := self._open.pop(result.unique_id, None)) is None:
            return
        self._ended.add(result.unique_id)
        if end_type(result.status) == "FAIL":
            self._failed.append(result.unique_id)
        result = replace(result, ended_at=max(result.ended_at, opened.started_at), sql=None)
        # Only its result tells that the table was gone, dropped by hand or along with a parent.
        is_created = was_created(opened.node, result)
        if (
            opened.lineage is None
            or (sql and sql != opened.sql)
            or (is_created and differs_from_sql(opened.lineage.gaps))
        ):
            opened.sql = sql or opened.sql
            opened.lineage = self._content.trace(opened.node, opened.sql, is_created=is_created)
        if tests := opened.tests:
            tests.tables |= dict.fromkeys(opened.lineage.tables)
            tests.tested.append((opened.node, result))
            if tests.node.unique_id == result.unique_id:
                tests.node = opened.node
            if len(tests.tested) >= tests.expected:
                yield self._tests_ended(tests, opened.sql if tests.node is opened.node else None)
        else:
            content = self._content.build_end(opened.node, opened.sql, opened.lineage, result)
            job_type = opened.node.kind.value.upper()
            yield self._envelope.child_event(end_type(result.status), result.ended_at, opened.run, job_type, content)
        self._content.ended(opened.node)

    def _statement(self, statement: Statement) -> Iterator[Event]:
        if (opened := self._open.get(statement.unique_id)) is None:
            return
        opened.statements += 1
        name = f"{statement.unique_id}.sql.{opened.statements}"
        run = self._envelope.child(name, name)
        content = {
            "job": self._content.sql_facet(opened.node, statement.sql),
            "run": self._content.query_facet(statement.query_id),
        }
        end = "FAIL" if statement.failed else "COMPLETE"
        for event_type, at in (("START", statement.started_at), (end, statement.ended_at)):
            yield self._envelope.child_event(event_type, at, run, "SQL", content, parent=opened.run)

    def unfinished(self, at: datetime) -> list[NodeResult]:
        """Results that close the nodes which dbt left open."""
        return [NodeResult(each, Status.INTERRUPTED, opened.started_at, at) for each, opened in self._open.items()]

    def end_tests(self) -> Iterator[Event]:
        """Closes the jobs of tables that had only some of their tests selected."""
        for tests in list(self._test_runs.values()):
            yield self._tests_ended(tests, None)

    def end(self, invocation: Invocation) -> Event:
        self._envelope.update(invocation)
        at = max(invocation.ended_at or invocation.started_at, self._envelope.latest)
        if invocation.outcome in (Outcome.SUCCESS, Outcome.ABORTED):
            return self._envelope.invocation_event(
                "ABORT" if invocation.outcome is Outcome.ABORTED else "COMPLETE", at, {}
            )
        named = sorted(self._failed)[:_FAILURES_NAMED]
        more = f" and {len(self._failed) - len(named)} more" if len(self._failed) > len(named) else ""
        reason = invocation.error or (f"Failed: {', '.join(named)}{more}." if named else "dbt failed.")
        return self._envelope.invocation_event("FAIL", at, error_facet(self._redactor.secrets.text(reason)))

    def _table_of_job(self, test: Node) -> Node | None:
        """The table whose test job this test belongs to, if it has no job of its own."""
        if self._job.node_names != "relation" or not (test.test and test.test.generic_name):
            return None
        table = self._content.project.nodes.get(test.test.subject or "")
        return table if table and table.relation else None

    def _test_started(self, node: Node, start: NodeStart, lineage: Lineage) -> Iterator[Event]:
        table = self._table_of_job(node)
        key = (table or node).unique_id
        if is_new := key not in self._test_runs:
            name = table_tests_job_name(self._job, self._envelope.invocation.command, table) if table else key
            run = self._envelope.child(f"tests of {key}" if table else key, name)
            self._test_runs[key] = _Tests(run, table or node, start.at, self._tests_per_table[key] if table else 1)
        tests = self._test_runs[key]
        self._open[node.unique_id] = _Open(node, tests.run, max(start.at, tests.started_at), start.sql, lineage, tests)
        if is_new:
            # Which of a table's tests starts first is chance, so its START names the table alone.
            tables = [each for each in lineage.tables if table is None or each.unique_id == key]
            content = self._content.tests_start(tests.node, None if table else start.sql, tables)
            yield self._envelope.child_event("START", start.at, tests.run, "TEST", content)

    def _tests_ended(self, tests: _Tests, sql: str | None) -> Event:
        del self._test_runs[tests.node.unique_id]
        tested = sorted(tests.tested, key=lambda pair: pair[0].unique_id)
        tables = sorted(tests.tables, key=lambda table: table.relation.dotted)
        content = self._content.tests_end(tests.node, sql, tables, tested)
        at = max(result.ended_at for _, result in tested)
        return self._envelope.child_event(end_type(worst(tested)), at, tests.run, "TEST", content)
