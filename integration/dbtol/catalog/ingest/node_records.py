"""An environment's nodes, held in memory while a run changes them."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from attrs import define
from msgspec.structs import replace
from sqlalchemy import Connection, bindparam, func, insert, select, update

from dbtol.catalog.store import tables
from dbtol.catalog.store.database import fetch, upsert
from dbtol.catalog.store.documents import (
    CONFIG,
    DEFINITION,
    Definition,
    NodeDigests,
    NodeState,
    NodeSummary,
    decode_digests,
    decode_state,
    decode_summary,
    digest,
    encode,
)
from dbtol.model import Kind, Node, Test
from dbtol.model.project import TEST_KINDS

_SUMMARY_LENGTH = 200


@define
class NodeRecord:
    id: int
    summary: NodeSummary
    state: NodeState
    digests: NodeDigests
    # Its row as it was read. None for a new node.
    stored: tuple[bytes, ...] | None = None


class NodeRecords:
    def __init__(self, connection: Connection, environment_id: int) -> None:
        self.connection = connection
        self.environment_id = environment_id
        table = tables.nodes
        query = select(table.c.unique_id, table.c.id, table.c.summary, table.c.state, table.c.marks)
        self.records = {
            unique_id: NodeRecord(
                node_id, decode_summary(row[0]), decode_state(row[1]), decode_digests(row[2]), tuple(row)
            )
            for unique_id, node_id, *row in fetch(connection, query.filter_by(environment_id=environment_id))
        }
        # The nodes whose definition, SQL or warehouse columns this run changed.
        self.changed: set[str] = set()
        self._last_id = connection.scalar(select(func.max(table.c.id))) or 0
        self._definitions: dict[int, Definition] = {}
        self._statements: dict[tuple[int, str], tuple[bytes, datetime | None]] = {}
        self._retired: list[dict[str, object]] = []

    def define(self, definition: Definition, mark: str | None) -> NodeRecord:
        node = definition.node
        if (record := self.records.get(node.unique_id)) is None:
            self._last_id += 1
            record = self.records[node.unique_id] = NodeRecord(
                self._last_id, _summary(definition), NodeState(), NodeDigests()
            )
        else:
            record.summary = _summary(definition)
        record.digests.definition = mark
        self._definitions[record.id] = definition
        self.changed.add(node.unique_id)
        return record

    def define_by_id(self, unique_id: str) -> NodeRecord:
        """A node that has a result and is in no manifest yet: its run was killed, or lost it to a parallel run."""
        kind, (package, *rest) = Kind.of(unique_id), unique_id.split(".")[1:]
        name = rest[-1 if kind in (Kind.SOURCE, Kind.UNIT_TEST) else 0]
        node = Node(unique_id, kind, name, package, fqn=(package, *rest), test=Test() if kind in TEST_KINDS else None)
        return self.define(Definition(node, ()), None)

    def definitions(self, records: Iterable[NodeRecord]) -> dict[int, Definition]:
        ids = {record.id for record in records}
        fresh = {each: self._definitions[each] for each in ids & self._definitions.keys()}
        return DEFINITION.read(self.connection, ids - fresh.keys()) | fresh

    def set_sql(self, record: NodeRecord, sql: str, at: datetime) -> None:
        body = sql.encode()
        if (mark := digest(body)) != record.digests.sql:
            if record.digests.sql:
                self._retired.append({"node": record.id, "mark": record.digests.sql, "retired_at": at})
            self._statements[record.id, mark] = (body, None)
            record.digests.sql = mark
            self.changed.add(record.summary.unique_id)

    def keep_sql(self, record: NodeRecord, sql: str, at: datetime) -> str:
        """The digest under which a result's SQL is stored. An older run's need not be the node's own."""
        body = sql.encode()
        if (mark := digest(body)) != record.digests.sql:
            self._statements[record.id, mark] = (body, max(at, record.digests.code_at or at))
        return mark

    def save(self) -> None:
        added, updated = [], []
        for unique_id, record in self.records.items():
            row = (encode(record.summary), encode(record.state), encode(record.digests))
            if row != record.stored:
                values = {"summary": row[0], "state": row[1], "marks": row[2]}
                if record.stored is None:
                    added.append(
                        values | {"id": record.id, "environment_id": self.environment_id, "unique_id": unique_id}
                    )
                else:
                    updated.append(values | {"node": record.id})
                record.stored = row
        if added:
            self.connection.execute(insert(tables.nodes), added)
        if updated:
            self.connection.execute(update(tables.nodes).where(tables.nodes.c.id == bindparam("node")), updated)

    def save_documents(self) -> None:
        """After `save`, since they refer to its rows."""
        DEFINITION.write(self.connection, self._definitions)
        CONFIG.write(self.connection, {each: dict(found.node.config) for each, found in self._definitions.items()})
        self.save_statements()

    def save_statements(self) -> None:
        table = tables.statements
        if self._retired:
            same = (table.c.node_id == bindparam("node"), table.c.digest == bindparam("mark"))
            self.connection.execute(update(table).where(*same), self._retired)
        rows = [
            {"node_id": node_id, "digest": mark, "body": body, "retired_at": retired_at}
            for (node_id, mark), (body, retired_at) in self._statements.items()
        ]
        upsert(self.connection, table, rows)
        self._statements, self._retired = {}, []


def _checks_freshness(node: Node) -> bool:
    if node.source:
        return bool(node.source.warn_after or node.source.error_after)
    # A model's may have only `build_after`, which is no check.
    rules = node.config.get("freshness")
    return isinstance(rules, Mapping) and any(rules.get(each) for each in ("warn_after", "error_after"))


def _summary(definition: Definition) -> NodeSummary:
    node = definition.node
    return NodeSummary(
        unique_id=node.unique_id,
        kind=node.kind,
        name=node.name,
        package=node.package,
        fqn=node.fqn,
        path=node.path,
        yaml_path=node.yaml_path,
        tags=node.tags,
        depends_on=node.depends_on,
        access=node.access,
        group=node.group,
        version=node.version,
        latest_version=node.latest_version,
        materialized=node.materialized,
        owners=definition.owners,
        description=node.description.strip().partition("\n")[0][:_SUMMARY_LENGTH],
        relation=node.relation.dotted if node.relation and not node.test else None,
        test=node.test and replace(node.test, arguments={}),
        checks_freshness=_checks_freshness(node),
        pointer=node.pointer.dotted if node.pointer else None,
        addresses=definition.addresses,
    )
