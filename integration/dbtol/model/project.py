"""A dbt project as its manifest and catalog describe it."""

from collections.abc import Mapping
from datetime import datetime
from enum import Enum
from types import MappingProxyType
from typing import Any

from msgspec import Struct

from dbtol.model.measurement import Measurement
from dbtol.model.memory import Recalled
from dbtol.model.relation import Relation
from dbtol.model.semantic_layer import SemanticDefinition

EMPTY: Mapping[str, Any] = MappingProxyType({})


class Kind(str, Enum):
    """dbt's resource types. The value starts the node's unique id."""

    MODEL = "model"
    SEED = "seed"
    SNAPSHOT = "snapshot"
    SOURCE = "source"
    TEST = "test"
    UNIT_TEST = "unit_test"
    EXPOSURE = "exposure"
    MACRO = "macro"
    ANALYSIS = "analysis"
    OPERATION = "operation"
    FUNCTION = "function"
    METRIC = "metric"
    SEMANTIC_MODEL = "semantic_model"
    SAVED_QUERY = "saved_query"
    OTHER = "other"

    @staticmethod
    def of(unique_id: str) -> "Kind":
        return _KINDS.get(unique_id.partition(".")[0], Kind.OTHER)


_KINDS = {kind.value: kind for kind in Kind}
BUILT_KINDS = frozenset({Kind.MODEL, Kind.SEED, Kind.SNAPSHOT})
# What dbt creates in the warehouse. A function has a run and a result, but no table.
CREATED_KINDS = BUILT_KINDS | {Kind.FUNCTION}
TABLE_KINDS = BUILT_KINDS | {Kind.SOURCE}
TEST_KINDS = frozenset({Kind.TEST, Kind.UNIT_TEST})
SEMANTIC_KINDS = frozenset({Kind.SEMANTIC_MODEL, Kind.METRIC, Kind.SAVED_QUERY})
# What people and other tools read. No run builds these.
CONSUMER_KINDS = SEMANTIC_KINDS | {Kind.EXPOSURE}


class Column(Struct, frozen=True, gc=False, omit_defaults=True):
    name: str
    data_type: str | None = None
    description: str = ""
    tags: tuple[str, ...] = ()
    meta: Mapping[str, Any] = EMPTY
    constraints: tuple[str, ...] = ()
    quoted: bool = False


class Owner(Struct, frozen=True):
    name: str | None = None
    email: str | None = None


class Group(Struct, frozen=True):
    name: str
    owner: Owner


class Test(Struct, frozen=True, gc=False):
    """What is particular to a data test or a unit test."""

    # The generic test's macro, such as `not_null`. None for singular and unit tests.
    generic_name: str | None = None
    # The unique id of the node under test. None for a singular test of several nodes.
    subject: str | None = None
    column: str | None = None
    severity: str = "error"
    # None leaves the choice to `--store-failures`.
    stores_failures: bool | None = None
    arguments: Mapping[str, Any] = {}
    # The package that defines the generic test, unless it is dbt itself.
    package: str | None = None


class Snapshot(Struct, frozen=True):
    strategy: str | None
    # Column names or SQL expressions, as configured.
    unique_key: tuple[str, ...]
    updated_at: str | None
    check_columns: tuple[str, ...]
    # From dbt's name (`dbt_valid_from`) to the name in the table, for each meta column that the table has.
    meta_columns: Mapping[str, str]


class FreshnessRule(Struct, frozen=True):
    count: int
    period: str


class Source(Struct, frozen=True):
    name: str
    description: str = ""
    loader: str = ""
    meta: Mapping[str, Any] = EMPTY
    loaded_at: str | None = None
    warn_after: FreshnessRule | None = None
    error_after: FreshnessRule | None = None
    freshness_filter: str | None = None


class Exposure(Struct, frozen=True):
    type: str | None
    owner: Owner
    label: str | None = None
    maturity: str | None = None
    url: str | None = None


class Node(Struct, frozen=True, gc=False, omit_defaults=True):
    unique_id: str
    kind: Kind
    name: str
    package: str
    # None for what has no table: ephemeral models, exposures, macros. A test's is where it would store failures.
    relation: Relation | None = None
    materialized: str | None = None
    language: str = "sql"
    # From the root of the node's package.
    path: str = ""
    # Where dbt Core v1 writes the compiled SQL, from the target directory.
    compiled_path: str = ""
    compiled_sql: str | None = None
    description: str = ""
    tags: tuple[str, ...] = ()
    # The node's own meta over its config's.
    meta: Mapping[str, Any] = EMPTY
    # From YAML, which may list only some. A contract lists all.
    columns: tuple[Column, ...] = ()
    has_contract: bool = False
    seed_delimiter: str = ","
    # A seed's columns, in order, if its file could be read.
    seed_header: tuple[str, ...] | None = None
    depends_on: tuple[str, ...] = ()
    access: str | None = None
    group: str | None = None
    version: str | None = None
    latest_version: str | None = None
    # The view over a model's latest version that dbt builds with it, under `latest_version_pointer`.
    pointer: Relation | None = None
    # The settings of an incremental model, under dbt's names.
    incremental: Mapping[str, Any] | None = None
    # The config of that name. An incremental model has it among its settings.
    full_refresh: bool | None = None
    # The secret variables and vars in its SQL, from its own code or through macros and ephemeral models.
    secret_variables: tuple[str, ...] = ()
    # Those in its descriptions, meta or config, and those that only an error can show, such as a hook's.
    secret_variables_in_properties: tuple[str, ...] = ()
    secret_variables_in_messages: tuple[str, ...] = ()
    # The other environment variables that it reads. Only a value can tell whether one is private.
    variables_read: tuple[str, ...] = ()
    test: Test | None = None
    snapshot: Snapshot | None = None
    source: Source | None = None
    exposure: Exposure | None = None

    # The rest is read only with `detail=True`: events do not need it, and it doubles the memory.
    raw_sql: str = ""
    fqn: tuple[str, ...] = ()
    yaml_path: str | None = None
    config: Mapping[str, Any] = EMPTY
    # As typed, before Jinja, so the same on every target.
    unrendered_config: Mapping[str, Any] = EMPTY
    macros: tuple[str, ...] = ()
    # The names in its ref() calls, whether or not they resolved.
    refs: tuple[str, ...] = ()
    # Of a seed's file, a contract's constraints, or a definition in YAML. None for a seed of over 1 MiB.
    checksum: str | None = None
    semantic: SemanticDefinition | None = None
    # Of a unit test: the columns that its fixtures name, by the input's name. Those of its model are by `this`.
    fixture_columns: Mapping[str, tuple[str, ...]] = EMPTY
    # The semantic layer's table of dates. No metric lists it among its dependencies.
    is_time_spine: bool = False
    # The time spine's columns that the semantic layer reads, if its YAML names them.
    spine_columns: tuple[str, ...] = ()

    @property
    def relations(self) -> tuple[Relation, ...]:
        """Its own, then its pointer."""
        return tuple(relation for relation in (self.relation, self.pointer) if relation)

    @property
    def is_ephemeral(self) -> bool:
        return self.materialized == "ephemeral"


class TableFacts(Struct, frozen=True):
    """What `docs generate` saw in the warehouse."""

    relation: Relation
    columns: tuple[Column, ...]
    seen_at: datetime
    rows: int | None = None
    size_bytes: int | None = None


class Project(Struct, frozen=True):
    name: str
    adapter: str
    # Every enabled resource by unique id. Macros only with `detail=True`.
    nodes: Mapping[str, Node]
    groups: Mapping[str, Group] = EMPTY
    # From catalog.json, by unique id.
    tables: Mapping[str, TableFacts] = EMPTY
    # Of a run of `dbt-ol measure`, by unique id.
    measurements: Mapping[str, Measurement] = EMPTY
    # Of each model's and snapshot's code, by unique id.
    code_checksums: Mapping[str, str] = EMPTY
    # The names of the vars that this code reads.
    vars_read: Mapping[str, frozenset[str]] = EMPTY
    # The nodes whose YAML file is not at hand, so that nothing tells what variables gave them.
    unread_yaml: frozenset[str] = frozenset()
    # What the memory gave the run that we wrapped. None for any other.
    recalled: Recalled | None = None
    # Where the manifest given to `--state` or `--defer-state` has each node, by unique id.
    deferred: Mapping[str, Relation] = EMPTY
    # The pointers that the project's flag turns on or off, by the unique id of their model.
    optional_pointers: Mapping[str, Relation] = EMPTY
    # Only with `detail=True`.
    disabled: Mapping[str, Node] = EMPTY
    # Of the invocation that wrote the manifest.
    invocation_id: str | None = None
    generated_at: datetime | None = None
    dbt_version: str | None = None
    # Digests of the values that it had, by `var:NAME` or `env_var:NAME`. Only for `govern`, and if dbt-ol ran it.
    variables: Mapping[str, str] | None = None

    def comes_with_dbt(self, node: Node) -> bool:
        """Whether it is one of dbt's own macros, or of its adapter's."""
        return node.package in ("dbt", f"dbt_{self.adapter}")

    def owners(self, node: Node) -> tuple[str, ...]:
        """`meta.owner`, else an exposure's owner, else the owner of the node's group."""
        if named := _names(node.meta.get("owner")):
            return named
        owner = self._declared_owner(node)
        return _names(owner.name or owner.email)

    def owner_addresses(self, node: Node) -> tuple[str, ...]:
        """The email addresses of `owners`, where they are given beside a name."""
        given, owner = node.meta.get("owner"), self._declared_owner(node)
        if not (owner.email or isinstance(given, list | Mapping)):
            return ()
        listed = given if isinstance(given, list) else [given]
        found = [each.get("email") for each in listed if isinstance(each, Mapping)]
        owners = self.owners(node)
        return tuple(each for each in _names([*found, owner.name in owners and owner.email]) if each not in owners)

    def _declared_owner(self, node: Node) -> Owner:
        owned = node.exposure or self.groups.get(node.group or "")
        return owned.owner if owned else Owner()


def _names(owner: object) -> tuple[str, ...]:
    if isinstance(owner, list):
        return tuple(dict.fromkeys(name for each in owner for name in _names(each)))
    if isinstance(owner, Mapping):
        return _names(owner.get("name") or owner.get("email"))
    return (str(owner).strip(),) if owner and str(owner).strip() else ()
