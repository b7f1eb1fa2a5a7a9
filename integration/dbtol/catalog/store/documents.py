"""The JSON documents in the tables. Their shapes are part of the store's version."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, select

from dbtol.catalog.store import tables
from dbtol.catalog.store.database import batches, fetch, upsert
from dbtol.lineage.graph.node_lineage import NodeLineage
from dbtol.model import Column, FreshnessResult, Kind, Node, Status, TableFacts, Test
from dbtol.model.run import RowLimit

T = TypeVar("T")
RunStatus = Literal["success", "failed", "aborted"]

encode = msgspec.json.Encoder(enc_hook=dict).encode


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


class Record(Struct, frozen=True, gc=False):
    """Ten times as quick to make as a frozen attrs record, and an answer may hold 25,000."""


class NodeSummary(Record, frozen=True, array_like=True):
    """What lists, selectors and health read of a node."""

    unique_id: str
    kind: Kind
    name: str
    package: str
    fqn: tuple[str, ...]
    path: str
    yaml_path: str | None
    tags: tuple[str, ...]
    depends_on: tuple[str, ...]
    access: str | None
    group: str | None
    version: str | None
    latest_version: str | None
    materialized: str | None
    owners: tuple[str, ...]
    # Its first line.
    description: str
    relation: str | None
    test: Test | None
    checks_freshness: bool
    # The view that dbt builds over a model's latest version.
    pointer: str | None = None
    # The email addresses of its owners.
    addresses: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """The shortest name that tells sources and versions apart."""
        if self.kind is Kind.SOURCE:
            return self.unique_id.split(".", 2)[-1]
        return f"{self.name}.v{self.version}" if self.version and self.kind is Kind.MODEL else self.name

    @property
    def tested(self) -> tuple[str, ...]:
        """The nodes that a test counts for."""
        if self.test is None:
            return ()
        return (self.test.subject,) if self.test.subject else self.depends_on


class LastResult(Record, frozen=True):
    status: Status
    at: datetime
    seconds: float
    invocation_id: str
    message: str | None = None
    failures: int | None = None
    row_limit: RowLimit | None = None
    # Its run had `--store-failures`.
    store_failures: bool = False


class NodeState(Struct, gc=False, omit_defaults=True):
    """What runs have done to a node."""

    # It is in the newest manifest.
    defined: bool = False
    # It is part of the applied state.
    shown: bool = False
    # A public model of another project.
    external: bool = False
    last: LastResult | None = None
    # The last result that was neither skipped nor interrupted, where that is not `last`.
    earlier: LastResult | None = None
    # The last such result of a run without `--empty` or `--sample`, where a run with one came later.
    before_row_limit: LastResult | None = None
    built_at: datetime | None = None
    # When a data test last found rows.
    failed_at: datetime | None = None
    freshness: FreshnessResult | None = None
    # The times of the latest freshness checks, oldest first.
    checks: tuple[datetime, ...] = ()
    # What the newest manifest has it depend on, and the code that was built did not.
    new_parents: tuple[str, ...] = ()
    changed_at: datetime | None = None
    change: str | None = None
    # The nodes whose tables it reads without ref() or source().
    undeclared_parents: tuple[str, ...] = msgspec.field(default=(), name="reads_by_hand")

    @property
    def last_finished(self) -> LastResult | None:
        return self.last if self.last and self.last.status not in UNFINISHED else self.earlier

    @property
    def awaited_parents(self) -> tuple[str, ...]:
        """Its new parents, if they may be why its last run did not build it."""
        return self.new_parents if self.last and self.last.status not in BUILT else ()

    @property
    def row_limit(self) -> RowLimit | None:
        return finished.row_limit if (finished := self.last_finished) else None

    @property
    def last_on_all_rows(self) -> LastResult | None:
        return self.before_row_limit if self.row_limit else self.last_finished

    @property
    def verdict(self) -> LastResult | None:
        """The last result that says whether the node works. A success on none or some of the rows does not."""
        finished = self.last_finished
        return self.before_row_limit if finished and finished.row_limit and finished.status not in FAILED else finished


NEVER_BEGUN = frozenset({Status.SKIPPED, Status.UNREACHED})
UNFINISHED = NEVER_BEGUN | {Status.INTERRUPTED}
FAILED = frozenset({Status.ERROR, Status.FAIL})
BUILT = frozenset({Status.SUCCESS, Status.REUSED, Status.WARN})


class Change(Record, frozen=True, array_like=True):
    # The first run in which it was as it is now, and the last in which it was otherwise.
    at: datetime
    before: datetime | None
    words: tuple[str, ...] = ()


class NodeDigests(Struct, gc=False, omit_defaults=True):
    """Digests and times, by which the next run tells what is new."""

    # None while only dbt's log has told of the node.
    definition: str | None = None
    sql: str | None = None
    # The SQL may hold a secret that we could not mask.
    withheld: bool = False
    code_at: datetime | None = None
    facts: str | None = None
    facts_at: datetime | None = None
    removed_at: datetime | None = None
    # The latest change of whether the project has it, of what the manifest says of it, and of the code that was built.
    presence: Change | None = None
    words_change: Change | None = None
    code_change: Change | None = None
    # The first run with a result for it, since it last joined the project.
    first_run_at: datetime | None = None
    # The last run that had a result for it, and no manifest.
    logged_at: datetime | None = None
    # Of what a child's trace depends on.
    shape: str | None = None
    # Its parents' columns have changed since it was traced, so its next build is traced again.
    outdated: bool = False


class Definition(Record, frozen=True, omit_defaults=True):
    # Without its compiled SQL.
    node: Node
    owners: tuple[str, ...]
    # The contract that its table was built with, if the node now has another. Empty if it was built with none.
    built_contract: tuple[Column, ...] | None = None
    addresses: tuple[str, ...] = ()


class KnownColumn(Record, frozen=True, array_like=True):
    """YAML, catalog.json and the SQL, put together."""

    name: str
    data_type: str | None = None
    description: str = ""
    tags: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    meta: Mapping[str, Any] | None = None


class Counts(Record, frozen=True):
    total: int = 0
    passed: int = 0
    warned: int = 0
    failed: int = 0
    skipped: int = 0
    reused: int = 0
    interrupted: int = 0
    # The run was aborted before they began.
    unreached: int = 0

    @classmethod
    def of(cls, statuses: Iterable[Status]) -> "Counts":
        found = Counter(statuses)
        return cls(
            total=found.total(),
            passed=found[Status.SUCCESS],
            warned=found[Status.WARN],
            failed=sum(found[each] for each in FAILED),
            skipped=found[Status.SKIPPED],
            reused=found[Status.REUSED],
            interrupted=found[Status.INTERRUPTED],
            unreached=found[Status.UNREACHED],
        )

    @property
    def unfinished(self) -> int:
        return self.skipped + self.interrupted + self.unreached


class RunSummary(Record, frozen=True):
    invocation_id: str
    status: RunStatus
    command: str
    job: str
    started_at: datetime
    seconds: float
    # Seeds, snapshots and functions count as models.
    models: Counts
    tests: Counts
    sources: Counts
    selection: tuple[str, ...]
    dbt_version: str | None
    commit: str | None
    error: str | None
    # What aborted it, such as `SIGTERM`.
    signal: str | None = None
    exclusion: tuple[str, ...] = ()
    other_filters: tuple[str, ...] = ()
    # More than one in a DAG run, which stands for its invocations.
    invocations: int = 1
    # Of the orchestrator's task that ran it.
    task: str | None = None
    try_number: int | None = None
    parent_run_id: str | None = None
    # The invocation that `dbt retry` repeated.
    retry_of: str | None = None
    row_limit: RowLimit | None = None

    @property
    def is_retry(self) -> bool:
        """By `dbt retry`, not by an orchestrator."""
        return self.other_filters[:1] == ("retry",)

    @property
    def was_cut_short(self) -> bool:
        """dbt itself gave an error, or was stopped."""
        return self.status == "aborted" or self.error is not None

    @property
    def has_failed_tests(self) -> bool:
        """A freshness check counts as a test."""
        return bool(self.tests.failed or self.sources.failed)

    @property
    def status_in_words(self) -> str:
        if self.status == "success" and self.has_failed_tests:
            return "success, but tests failed" if self.tests.failed else "success, but sources are late"
        return f"aborted by {self.signal}" if self.signal else self.status


class DocumentKind(Generic[T]):
    """One kind of row in the table of documents."""

    def __init__(self, name: str, shape: type[T]) -> None:
        self.name = name
        self._shape = shape

    def read(self, connection: Connection, node_ids: Iterable[int]) -> dict[int, T]:
        table = tables.documents
        decode = msgspec.json.Decoder(self._shape).decode
        query = select(table.c.node_id, table.c.body).where(table.c.part == self.name)
        return {
            node_id: decode(body)
            for batch in batches(node_ids)
            for node_id, body in fetch(connection, query.where(table.c.node_id.in_(batch)))
        }

    def write(self, connection: Connection, values: Mapping[int, T]) -> None:
        for batch in batches(values):
            rows = [{"part": self.name, "node_id": each, "body": encode(values[each])} for each in batch]
            upsert(connection, tables.documents, rows)


DEFINITION = DocumentKind("definition", Definition)
CONFIG = DocumentKind("config", dict[str, Any])
FACTS = DocumentKind("facts", TableFacts)
LINEAGE = DocumentKind("lineage", NodeLineage)
COLUMNS = DocumentKind("columns", tuple[KnownColumn, ...])

decode_summary = msgspec.json.Decoder(NodeSummary).decode
decode_state = msgspec.json.Decoder(NodeState).decode
decode_digests = msgspec.json.Decoder(NodeDigests).decode
decode_run = msgspec.json.Decoder(RunSummary).decode


def read_sql(connection: Connection, digests: Mapping[int, str | None]) -> dict[int, str]:
    table = tables.statements
    query = select(table.c.node_id, table.c.digest, table.c.body)
    return {
        node_id: body.decode()
        for batch in batches(digests)
        for node_id, found, body in fetch(connection, query.where(table.c.node_id.in_(batch)))
        if found == digests[node_id]
    }
