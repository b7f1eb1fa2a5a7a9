"""One invocation of dbt, and what happened to its nodes."""

from collections.abc import Mapping
from datetime import datetime
from enum import Enum
from typing import Any, Literal

from msgspec import Struct

from dbtol.model.project import Kind, Node, Project

JobNames = Literal["relation", "unique_id"]
# dbt's `--empty` and `--sample`, with which a node reads none or only some of its inputs' rows.
RowLimit = Literal["empty", "sample"]
# Only the run folders of dbt-ol 0.2 have `reused`.
PreParse = Literal["succeeded", "failed", "timed_out", "skipped", "not_needed", "reused"]


class Status(str, Enum):
    SUCCESS = "success"  # Built, or a test that passed.
    REUSED = "reused"  # Up to date, so not built again.
    WARN = "warn"  # A test found rows, and does not fail the run.
    FAIL = "fail"  # A test found rows.
    ERROR = "error"  # Did not compile, or the warehouse refused it.
    SKIPPED = "skipped"
    INTERRUPTED = "interrupted"
    UNREACHED = "unreached"  # Its run was aborted before it began. dbt never says so: the catalog works it out.


class Outcome(str, Enum):
    SUCCESS = "success"
    NODES_FAILED = "nodes_failed"  # dbt ran to its end, and a node or a test failed.
    ERROR = "error"  # dbt itself gave an error.
    ABORTED = "aborted"


class Usage(Struct, frozen=True, gc=False):
    """What the adapter says of a node's main statement."""

    rows: int | None = None
    bytes_read: int | None = None
    bytes_billed: int | None = None
    slot_ms: int | None = None
    query_id: str | None = None
    # `rows` is None because the adapter says the same for no rows as for no count.
    may_be_no_rows: bool = False
    # The statement is known to have created the table or view, so nothing is left of an earlier one.
    has_created: bool = False


class NodeStart(Struct, frozen=True):
    # As much as the log tells, for when there is no manifest.
    node: Node
    at: datetime
    sql: str | None = None


class NodeResult(Struct, frozen=True, gc=False):
    unique_id: str
    status: Status
    started_at: datetime
    ended_at: datetime
    # Free of row values, but not of secrets.
    message: str | None = None
    failures: int | None = None
    usage: Usage = Usage()
    sql: str | None = None

    @property
    def seconds(self) -> float:
        return (self.ended_at - self.started_at).total_seconds()


class Statement(Struct, frozen=True):
    """One query that a node sent."""

    unique_id: str
    sql: str
    started_at: datetime
    ended_at: datetime
    failed: bool = False
    query_id: str | None = None


class FreshnessResult(Struct, frozen=True):
    unique_id: str
    status: Literal["pass", "warn", "error"]
    checked_at: datetime
    max_loaded_at: datetime | None = None
    age_seconds: float | None = None
    message: str | None = None

    @property
    def query_failed(self) -> bool:
        """Otherwise an error means that the data is too old."""
        return self.status == "error" and self.max_loaded_at is None and self.message is not None


class WarehouseLocation(Struct, frozen=True):
    """Where a target's tables are, in OpenLineage's terms. Holds no secret."""

    adapter: str
    namespace: str
    # The namespaces of databases that live elsewhere, by lower-case database name.
    attached: Mapping[str, str] = {}
    # A second catalog that knows the same tables.
    glue_namespace: str | None = None
    upstream_names: bool = False


class RunRef(Struct, frozen=True):
    """A run of the scheduler that started us."""

    namespace: str
    name: str
    run_id: str
    run_facets: Mapping[str, Any] | None = None
    job_facets: Mapping[str, Any] | None = None
    # In lower case, such as `airflow`. None if nothing tells.
    orchestrator: str | None = None


class Job(Struct, frozen=True):
    """How the invocation and its nodes are named in events."""

    namespace: str
    name: str
    node_names: JobNames
    upstream_names: bool = False
    parent: RunRef | None = None
    root: RunRef | None = None
    # The rest is for the catalog, and is in no event. The Airflow DAG run that we are in, unless the root is it.
    dag_run: RunRef | None = None
    # The same on every try of one task.
    task: str | None = None
    try_number: int | None = None


class SecretPlaces(Struct, frozen=True):
    """The names of the secret variables and vars that one node holds."""

    sql: tuple[str, ...] = ()
    properties: tuple[str, ...] = ()
    messages: tuple[str, ...] = ()

    @property
    def names(self) -> set[str]:
        return {*self.sql, *self.properties, *self.messages}

    def __or__(self, other: "SecretPlaces") -> "SecretPlaces":
        return SecretPlaces(self.sql + other.sql, self.properties + other.properties, self.messages + other.messages)


class SecretUse(Struct, frozen=True):
    """Where a run's artifacts hold secrets, so that a replay without their values can keep them out."""

    # A record that is not complete has these two in place of `places`: any of the nodes may hold any of the variables.
    variables: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    variables_in_names: tuple[str, ...] = ()
    # By unique id.
    places: Mapping[str, SecretPlaces] = {}
    # The wrapper searched the artifacts for every credential's value, so no other node holds one.
    is_complete: bool = False


class Invocation(Struct, frozen=True):
    """Also the content of dbt-ol.json, so a change here is a change of that format."""

    run_id: str
    # dbt's word: `build`, `run`, `generate`, `freshness`. A retry has the word of the run that it repeats.
    command: str
    started_at: datetime
    project_name: str
    invocation_id: str | None = None
    dbt_version: str | None = None
    runtime: Literal["core", "cloud"] = "core"
    project_version: str | None = None
    profile_name: str | None = None
    target_name: str | None = None
    # False if the profile lacks that target, or could not be read. `default_target` is then the profile's own.
    target_exists: bool = True
    default_target: str | None = None
    # False if we could not read the project or the profile. Such a run has no events.
    is_readable: bool = True
    location: WarehouseLocation | None = None
    # None unless dbt-ol ran dbt.
    job: Job | None = None
    commit: str | None = None
    selection: tuple[str, ...] = ()
    exclusion: tuple[str, ...] = ()
    # All else that chose its nodes, such as `--selector nightly` or `retry`.
    other_filters: tuple[str, ...] = ()
    # The invocation id of the run that `dbt retry` repeats.
    retry_of: str | None = None
    row_limit: RowLimit | None = None
    full_refresh: bool = False
    store_failures: bool = False
    state_path: str | None = None
    write_json: bool = True
    # What a variable said in place of the project's flag for latest version pointers.
    pointers_by_default: bool | None = None
    pre_parse: PreParse | None = None
    # We saw dbt parse the whole project, whatever went wrong afterwards.
    parsed: bool = False
    secret_use: SecretUse = SecretUse()
    ended_at: datetime | None = None
    outcome: Outcome | None = None
    error: str | None = None
    # What aborted it, such as `SIGTERM`.
    signal: str | None = None
    # What we saw of the nodes that run_results.json lacks or has wrong, as it does when dbt is cut short.
    corrections: tuple[NodeResult, ...] = ()

    def row_limit_on(self, result: NodeResult) -> RowLimit | None:
        """A unit test reads fixtures, and a function no rows. Only some versions of dbt leave a seed empty."""
        if self.row_limit is None:
            return None
        if (kind := Kind.of(result.unique_id)) is Kind.SEED:
            return "empty" if self.row_limit == "empty" and not result.usage.rows else None
        return self.row_limit if kind in (Kind.MODEL, Kind.SNAPSHOT, Kind.TEST) else None


class RunArguments(Struct, frozen=True, kw_only=True):
    """What run_results.json records of its command line. `variables` may hold secrets, so it is never stored."""

    invocation_id: str | None = None
    command: str | None = None
    profile: str | None = None
    target: str | None = None
    project_dir: str | None = None
    profiles_dir: str | None = None
    variables: Mapping[str, Any] | None = None
    selection: tuple[str, ...] = ()
    row_limit: RowLimit | None = None
    full_refresh: bool = False
    store_failures: bool = False
    defer: bool = False
    # The folder of the manifest to defer to.
    state: str | None = None
    latest_version_pointers: bool | None = None


class Run(Struct, frozen=True):
    """All that one run folder holds."""

    invocation: Invocation
    # None if dbt failed before it wrote a manifest.
    project: Project | None
    # In the order in which they ended. None unless this invocation wrote results.
    results: tuple[NodeResult, ...] | None = None
    freshness: tuple[FreshnessResult, ...] = ()
    arguments: RunArguments = RunArguments()
