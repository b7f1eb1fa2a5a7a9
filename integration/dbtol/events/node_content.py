"""What the events of a node say: its facets, inputs and outputs."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from dbtol.events.assertions import NOT_RUN, Tested, assertions_facet, results_facet
from dbtol.events.column_lineage import column_lineage_facet, columns_named, extraction_error_facet
from dbtol.events.datasets import Datasets
from dbtol.events.facets import Json, error_facet, facet, tag_list
from dbtol.events.size_limits import within_limit
from dbtol.lineage import Tracer
from dbtol.model import Invocation, Kind, Lineage, Node, NodeResult, Project, Status, Table, Usage, WarehouseLocation
from dbtol.model.tables_read import tables_read
from dbtol.secrets.node_text import NodeRedactor
from dbtol.settings import Settings
from dbtol.warehouses import warehouse_for

_COMPLETED = (Status.SUCCESS, Status.REUSED, Status.WARN)
_WORST_FIRST = (
    Status.ERROR,
    Status.FAIL,
    Status.INTERRUPTED,
    Status.WARN,
    Status.SUCCESS,
    Status.REUSED,
    Status.SKIPPED,
)


def end_type(status: Status) -> str:
    if status in _COMPLETED:
        return "COMPLETE"
    return "ABORT" if status in NOT_RUN else "FAIL"


def _test_type(node: Node) -> str:
    if node.kind is Kind.UNIT_TEST:
        return "unit"
    return "generic" if node.test and node.test.generic_name else "singular"


def worst(tested: Tested) -> Status:
    return min((result.status for _, result in tested), key=_WORST_FIRST.index)


class NodeContent:
    def __init__(
        self,
        project: Project,
        invocation: Invocation,
        location: WarehouseLocation,
        redactor: NodeRedactor,
        settings: Settings,
        tracer: Tracer,
    ) -> None:
        self.project = project
        self._invocation = invocation
        self._location = location
        self._redactor = redactor
        self._secrets = redactor.secrets
        self._tracer = tracer
        self._datasets = Datasets(project, location, self._tracer, self._secrets, lowercase=settings.lowercase_datasets)
        # How many of a node and its children have not ended.
        self._unended = Counter(each for node in project.nodes.values() for each in (node.unique_id, *node.depends_on))

    def trace(self, node: Node, sql: str | None, *, is_created: bool = False) -> Lineage:
        if node.kind in (Kind.MODEL, Kind.SNAPSHOT) and sql is not None:
            self._forget(node)
            traced = self._tracer.trace(node, sql)
            if is_created:
                return traced
            return self._tracer.add_to_remembered(node, traced, full_refresh=self._invocation.full_refresh)
        if _is_singular_test(node) and sql is not None:
            return Lineage({}, tables=self._tracer.tables_read_by(node, sql))
        tables = () if node.kind is Kind.UNIT_TEST else tables_read(self.project, node, sql)
        return Lineage({}, tables=tables)

    def build_start(self, node: Node, sql: str | None, lineage: Lineage) -> Json:
        return self._about(node, sql) | {
            "inputs": self._datasets.describe_all(lineage.tables),
            "outputs": [self._datasets.describe(table) for table in _own_tables(node)],
        }

    def build_end(self, node: Node, sql: str | None, lineage: Lineage, result: NodeResult) -> Json:
        content = self._about(node, sql)
        content["run"] |= self._outcome([(node, result)])
        lineage = self._standing(node, sql, lineage, result)
        sent = within_limit(lineage, self._datasets)
        content["run"] |= extraction_error_facet(sent)
        content["inputs"] = self._datasets.describe_all(lineage.tables, columns_named(sent))
        content["outputs"] = []
        for table in _own_tables(node):
            output = self._datasets.describe(table, lineage.columns)
            output["facets"] |= column_lineage_facet(sent, self._datasets, self._shown(node))
            if result.status in _COMPLETED:
                has_new_rows = result.status is not Status.REUSED and table.relation == node.relation
                output["outputFacets"] = self._statistics(node, result.usage) if has_new_rows else {}
            content["outputs"].append(output)
        return content

    def _statistics(self, node: Node, usage: Usage) -> Json:
        counts = warehouse_for(self._location.adapter).counts
        rows, size = counts.written(node, usage), counts.bytes_read(node, usage)
        return {} if rows is None and size is None else facet("outputStatistics", rowCount=rows, size=size)

    def _standing(self, node: Node, sql: str | None, traced: Lineage, result: NodeResult) -> Lineage:
        """The lineage of the node's table as the result leaves it. Only a build teaches the memory."""
        is_traced = node.kind in (Kind.MODEL, Kind.SNAPSHOT)
        if not (is_traced and result.status is Status.SUCCESS):  # Otherwise its columns stay as they were traced.
            self._forget(node)
        if result.status not in _COMPLETED or (result.status is Status.REUSED and sql is None):
            # DataHub replaces a job's edges with those of its last event, so a failure repeats what still holds.
            if earlier := self._tracer.not_built(node):
                return replace(earlier, tables=tuple(dict.fromkeys(traced.tables + earlier.tables)))
            if result.status not in _COMPLETED:
                return Lineage({}, tables=traced.tables)
        if is_traced and sql is None:
            # Matching by name would add guesses to a run that may have been traced when it was live.
            return replace(traced, gaps=("dbt's artifacts do not have this node's compiled SQL.",))
        holds_secret = self._redactor.has_secret(node) or bool(node.secret_variables)
        self._tracer.built(node, traced if is_traced else None, result.ended_at, sql=sql, formulas=not holds_secret)
        return traced

    def ended(self, node: Node) -> None:
        """Frees the descriptions of the tables that no later event is likely to name."""
        for unique_id in (node.unique_id, *node.depends_on):
            self._unended[unique_id] -= 1
            if not self._unended[unique_id] and (done := self.project.nodes.get(unique_id)) and not done.test:
                self._forget(done)

    def _forget(self, node: Node) -> None:
        for table in _own_tables(node):
            self._datasets.forget(table)

    def tests_start(self, job_node: Node, sql: str | None, tables: list[Table]) -> Json:
        """`job_node` is a test, or the table whose tests share a job."""
        return self._about(job_node, sql) | {"inputs": self._datasets.describe_all(tables)}

    def tests_end(self, job_node: Node, sql: str | None, tables: list[Table], tested: Tested) -> Json:
        content = self.tests_start(job_node, sql, tables)
        content["run"] |= self._outcome(tested) | results_facet(tested, self._secrets)
        subject = job_node.test.subject if job_node.test else job_node.unique_id
        under_test = {
            self._datasets.name(table): table
            for table in tables
            if _is_singular_test(job_node) or (subject and table.unique_id == subject)
        }
        # A backend would clear a failing assertion, though the test passed on none or only some of the rows.
        asserted = [
            (node, result)
            for node, result in tested
            if end_type(result.status) == "FAIL" or not self._invocation.row_limit_on(result)
        ]
        for dataset in content["inputs"]:
            if table := under_test.get((dataset["namespace"], dataset["name"])):
                spelt = partial(self._datasets.column_name, table)
                dataset["inputFacets"] = assertions_facet(asserted, spelt, self._secrets)
                dataset["facets"] |= dataset["inputFacets"]  # where Marquez looks
        stored = [Table(node.relation) for node, _ in tested if node.relation and self._stores_failures(node)]
        content["outputs"] = self._datasets.describe_all(stored)
        return content

    def sql_facet(self, node: Node, sql: str | None) -> Json:
        holds_rows = node.kind in (Kind.SEED, Kind.UNIT_TEST)
        shown = sql and node.language == "sql" and not holds_rows and self._redactor.show(node, sql, is_sql=True)
        return facet("sql", query=shown, dialect=self._location.adapter) if shown else {}

    def query_facet(self, query_id: str | None) -> Json:
        return facet("externalQuery", externalQueryId=query_id, source=self._location.namespace) if query_id else {}

    def _shown(self, node: Node) -> Callable[[str], str | None]:
        return (lambda _: None) if self._redactor.has_secret(node) else self._secrets.sql

    def _stores_failures(self, test: Node) -> bool:
        configured = test.test.stores_failures if test.test else None
        return self._invocation.store_failures if configured is None else configured

    def _about(self, node: Node, sql: str | None) -> Json:
        name, relation, test = self._secrets.name, node.relation, node.test
        identity = facet(
            "dbt_node",
            unique_id=node.unique_id,
            original_file_path=node.path or None,
            database=name(relation.database) or None if relation else None,
            schema=name(relation.schema) if relation else None,
            alias=name(relation.identifier) if relation else None,
            test_type=test and _test_type(node),
            tested_node_unique_id=test and test.subject,
        )
        tags = tag_list(node.tags, node.meta, self._secrets)
        return {"job": identity | self.sql_facet(node, sql), "run": facet("runTags", tags=tags) if tags else {}}

    def _outcome(self, results: Tested) -> Json:
        status = worst(results)
        node, first = results[0]
        note = first.message if len(results) == 1 and status in (Status.REUSED, Status.SKIPPED) else None
        facets = facet("dbt_result", status=status.value, reason=note and self._redactor.show(node, note))
        if len(results) == 1:
            facets |= self.query_facet(first.usage.query_id)
        failed = [self._failure(node, result) for node, result in results if end_type(result.status) == "FAIL"]
        return facets | (error_facet("\n".join(failed)) if failed else {})

    def _failure(self, node: Node, result: NodeResult) -> str:
        if result.status is Status.FAIL and node.kind is Kind.TEST:
            shown = result.message and self._redactor.show(node, result.message)
            return f"{node.name}: {shown or 'failed'}"
        if not result.message:
            return f"{node.name} failed, and dbt gave no reason."
        withheld = f"{node.name} failed. dbt's message is withheld, since it may quote a secret."
        return self._redactor.show(node, result.message) or withheld


def _is_singular_test(node: Node) -> bool:
    return node.kind is Kind.TEST and node.test is not None and node.test.generic_name is None


def _own_tables(node: Node) -> list[Table]:
    return [Table(relation, node.unique_id) for relation in node.relations]
