"""The tables. A change here needs a migration, and a new `REVISION`."""

from datetime import datetime, timezone
from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    Date,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
)

REVISION = "0010"
# Of our own, so that the catalog can share a PostgreSQL schema with another program that uses Alembic.
VERSION_TABLE = "catalog_version"
metadata = MetaData()


class Utc(TypeDecorator[datetime]):
    """SQLite keeps no zone, so neither database is given one."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(timezone.utc).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=timezone.utc)


def owner_key(name: str, table: str, *, primary_key: bool = False) -> Column[Any]:
    key = ForeignKey(f"catalog_{table}.id", ondelete="CASCADE")
    return Column(name, Integer, key, nullable=False, primary_key=primary_key, autoincrement=False)


projects = Table(
    "catalog_projects",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    # Where its run folders are. None for a project that only the local archive fills.
    Column("place", Text),
    # Where the location's runs go, whatever their target.
    Column("environment", Text),
    # The dataset namespace that it is pinned to.
    Column("warehouse", Text),
    # When a delete began that has not ended.
    Column("deleted_at", Utc),
    # What happened before this is history, and no alert is sent for it. None in a catalog from before alerts.
    Column("created_at", Utc, default=lambda: datetime.now(timezone.utc)),
)

# How a project's location is read.
connections = Table(
    "catalog_connections",
    metadata,
    owner_key("project_id", "projects", primary_key=True),
    # JSON, in which a secret option has its name alone.
    Column("options", LargeBinary, nullable=False),
    # The secret options, encrypted.
    Column("credentials", LargeBinary),
    Column("every_seconds", Integer),
    Column("forward", Boolean, nullable=False),
    # The hash of our own secret, or dbt Cloud's secret, encrypted.
    Column("webhook_secret", LargeBinary),
)

# A project's latest sync.
syncs = Table(
    "catalog_syncs",
    metadata,
    owner_key("project_id", "projects", primary_key=True),
    # Another was asked for since it began.
    Column("queued", Boolean, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

# Runs to forward that are not in the outbox yet. Each is whole, since a later run may replace its folder.
forwards = Table(
    "catalog_forwards",
    metadata,
    Column("id", Integer, primary_key=True),
    owner_key("project_id", "projects"),
    Column("body", LargeBinary, nullable=False),
)

environments = Table(
    "catalog_environments",
    metadata,
    Column("id", Integer, primary_key=True),
    owner_key("project_id", "projects"),
    Column("name", Text, nullable=False),
    Column("type", Text, nullable=False),
    # Changes with every write, so that a reader knows when what it holds in memory is old.
    Column("revision", Text, nullable=False),
    Column("dbt_project", Text),
    Column("target", Text),
    Column("adapter", Text),
    Column("namespace", Text),
    Column("last_run_at", Utc),
    Column("manifest_at", Utc),
    # The LINEAGE_VERSION that its column lineage was traced with.
    Column("lineage_version", Integer, nullable=False, server_default="1"),
    # The newest manifest's groups, by name.
    Column("groups", LargeBinary),
    # The target's own environment, if this one holds its runs in another schema or warehouse.
    Column("parent", Text),
    UniqueConstraint("project_id", "name"),
)

# The tables that an environment's runs build, as the newest manifest names them. It has several once it is merged.
table_sets = Table(
    "catalog_table_sets",
    metadata,
    Column("id", Integer, primary_key=True),
    owner_key("environment_id", "environments"),
    Column("namespace", Text),
    Column("first_seen_at", Utc, nullable=False),
    Column("at", Utc, nullable=False),
    Column("digest", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

# When each whole manifest was written: the first, and those that are as recent as the runs that are kept.
manifests = Table(
    "catalog_manifests",
    metadata,
    owner_key("environment_id", "environments", primary_key=True),
    Column("at", Utc, primary_key=True),
)

# The run folders that need not be read again.
folders = Table(
    "catalog_folders",
    metadata,
    Column("place", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    Column("project_id", Integer, ForeignKey("catalog_projects.id", ondelete="SET NULL")),
    Column("outcome", Text, nullable=False),
)

# Narrow, because every question reads an environment's rows whole. A removed node stays, for its history.
nodes = Table(
    "catalog_nodes",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    owner_key("environment_id", "environments"),
    Column("unique_id", Text, nullable=False),
    Column("summary", LargeBinary, nullable=False),
    Column("state", LargeBinary, nullable=False),
    Column("marks", LargeBinary, nullable=False),
    UniqueConstraint("environment_id", "unique_id"),
)

# The large parts of a node, a row each, so that one is read or written without the others.
documents = Table(
    "catalog_documents",
    metadata,
    Column("part", Text, primary_key=True),
    owner_key("node_id", "nodes", primary_key=True),
    Column("body", LargeBinary, nullable=False),
    Index("catalog_documents_by_node", "node_id"),
)

# A node's names and descriptions, case-folded.
words = Table(
    "catalog_words",
    metadata,
    owner_key("node_id", "nodes", primary_key=True),
    Column("environment_id", Integer, nullable=False, index=True),
    Column("text", Text, nullable=False),
)

# Each distinct compiled SQL of a node, once.
statements = Table(
    "catalog_statements",
    metadata,
    owner_key("node_id", "nodes", primary_key=True),
    Column("digest", Text, primary_key=True),
    # When the node got other SQL. None while this is its SQL.
    Column("retired_at", Utc, index=True),
    Column("body", LargeBinary, nullable=False),
)

# `referrer` refs `model`, a public model of another project.
links = Table(
    "catalog_links",
    metadata,
    owner_key("environment_id", "environments", primary_key=True),
    Column("model", Text, primary_key=True, index=True),
    Column("referrer", Text, primary_key=True),
)

# The table that a node builds or, as a source, reads. Names are case-folded.
relations = Table(
    "catalog_relations",
    metadata,
    owner_key("node_id", "nodes", primary_key=True),
    Column("environment_id", Integer, nullable=False),
    Column("built", Boolean, nullable=False),
    Column("database", Text, nullable=False),
    Column("name", Text, nullable=False, index=True),
    # The view that dbt builds over a model's latest version.
    Column("pointer", Text),
    Index("catalog_relations_by_database", "environment_id", "built", "database"),
)

# A source, and the node of another project that builds its table.
table_links = Table(
    "catalog_table_links",
    metadata,
    owner_key("source_id", "nodes", primary_key=True),
    owner_key("builder_id", "nodes"),
    Index("catalog_table_links_by_builder", "builder_id"),
)

runs = Table(
    "catalog_runs",
    metadata,
    Column("id", Integer, primary_key=True),
    owner_key("environment_id", "environments"),
    Column("invocation_id", Text, nullable=False),
    Column("started_at", Utc, nullable=False),
    Column("job", Text, nullable=False),
    Column("has_results", Boolean, nullable=False),
    # Whether its results still have their messages and SQL.
    Column("in_full", Boolean, nullable=False),
    Column("summary", LargeBinary, nullable=False),
    Column("critical_path", LargeBinary, nullable=False),
    # The orchestrator's run. From its second invocation on, a row with this as its invocation id stands for them all.
    Column("dag_run_id", Text),
    # Whether such a row stands for this one.
    Column("is_part", Boolean, nullable=False, server_default=false()),
    # `empty` or `sample`, if dbt had that flag.
    Column("row_limit", Text),
    # Whether its failures have been made incidents.
    Column("is_tracked", Boolean, nullable=False, server_default=false()),
    Index("catalog_runs_by_dag_run", "environment_id", "dag_run_id"),
    UniqueConstraint("environment_id", "invocation_id"),
    Index("catalog_runs_by_time", "environment_id", "started_at"),
)
# False for the row that stands for a DAG run.
is_invocation = runs.c.invocation_id.is_distinct_from(runs.c.dag_run_id)

results = Table(
    "catalog_results",
    metadata,
    owner_key("run_id", "runs", primary_key=True),
    Column("node_id", Integer, primary_key=True, autoincrement=False),
    Column("status", Text, nullable=False),
    # Seconds from the start of the run.
    Column("start", Double, nullable=False),
    Column("seconds", Double, nullable=False),
    Column("failures", Double),
    Column("row_count", Double),
    Column("message", Text),
    Column("sql_digest", Text),
    Index("catalog_results_by_node", "node_id"),
    sqlite_with_rowid=False,
)

# One measure of every model, summed over a job's day. Rankings read these, and never the results.
tallies = Table(
    "catalog_tallies",
    metadata,
    owner_key("environment_id", "environments", primary_key=True),
    Column("measure", Text, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("job", Text, primary_key=True),
    Column("total", Double, nullable=False),
    Column("node_ids", LargeBinary, nullable=False),
    Column("amounts", LargeBinary, nullable=False),
    # That of the job's runs, in the measures that their results give.
    Column("row_limit", Text),
)

# Rows of the warehouse's usage views: a query that built or tested a node, or that read its table.
queries = Table(
    "catalog_queries",
    metadata,
    owner_key("environment_id", "environments", primary_key=True),
    Column("query_id", Text, primary_key=True),
    Column("node_id", Integer, primary_key=True, autoincrement=False),
    Column("day", Date, nullable=False),
    # None for a reader's query.
    Column("job", Text),
    Column("reader", Text),
    Column("seconds", Double, nullable=False),
    Column("usage", Double),
    Column("unit", Text),
    # None in rows that were imported before revision 0003.
    Column("started_at", Utc),
    Index("catalog_queries_by_time", "environment_id", "started_at"),
    Index("catalog_queries_by_day", "environment_id", "day"),
    Index("catalog_queries_by_node", "node_id"),
)

# The web page's sessions that were signed out of, until they would have expired.
ended_sessions = Table(
    "catalog_ended_sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("expires_at", Utc, nullable=False),
)

# Each build or catalog.json in which a node's rows, time or columns were not as its history led us to expect.
anomalies = Table(
    "catalog_anomalies",
    metadata,
    owner_key("node_id", "nodes", primary_key=True),
    Column("series", Text, primary_key=True),
    Column("at", Utc, primary_key=True),
    Column("environment_id", Integer, nullable=False),
    # Nothing later has put it right.
    Column("current", Boolean, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("catalog_anomalies_current", "environment_id", "current"),
)

alert_rules = Table(
    "catalog_alert_rules",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    # Encrypted.
    Column("url", LargeBinary, nullable=False),
    Column("service", Text, nullable=False),
    Column("scope", LargeBinary, nullable=False),
    Column("created_at", Utc, nullable=False),
    Column("remind_seconds", Integer),
)

incidents = Table(
    "catalog_incidents",
    metadata,
    Column("id", Integer, primary_key=True),
    owner_key("environment_id", "environments"),
    Column("started_at", Utc, nullable=False),
    Column("ended_at", Utc),
    Column("body", LargeBinary, nullable=False),
    # `opened` or `ended`, until messages have been queued for that.
    Column("news", Text),
    Column("suspects", LargeBinary),
    Column("acknowledgement", LargeBinary),
    Index("catalog_incidents_by_end", "environment_id", "ended_at"),
)

alert_messages = Table(
    "catalog_alert_messages",
    metadata,
    Column("id", Integer, primary_key=True),
    # None once the environment is removed, if the message had not been sent by then.
    Column("environment_id", Integer, ForeignKey("catalog_environments.id", ondelete="CASCADE")),
    # None once the rule is removed. Its name stays.
    Column("rule_id", Integer, ForeignKey("catalog_alert_rules.id", ondelete="SET NULL")),
    Column("rule", Text, nullable=False),
    Column("created_at", Utc, nullable=False),
    Column("sent_at", Utc, index=True),
    Column("attempts", Integer, nullable=False),
    Column("attempted_at", Utc),
    Column("problem", Text),
    Column("body", LargeBinary, nullable=False),
    # `opening`, `reminder` or `recovery`.
    Column("role", Text, nullable=False, server_default="opening"),
    # The attempts in which the service took the request, and never answered.
    Column("unanswered", Integer, nullable=False, server_default="0"),
)

# The messages that tell of an incident.
incident_messages = Table(
    "catalog_incident_messages",
    metadata,
    owner_key("incident_id", "incidents", primary_key=True),
    owner_key("message_id", "alert_messages", primary_key=True),
    Index("catalog_incident_messages_by_message", "message_id"),
)

mutes = Table(
    "catalog_mutes",
    metadata,
    Column("id", Integer, primary_key=True),
    owner_key("environment_id", "environments"),
    # Empty for the whole environment.
    Column("selector", Text, nullable=False),
    Column("started_at", Utc, nullable=False),
    Column("ends_at", Utc, nullable=False),
    Column("author", Text, nullable=False),
    Column("note", Text, nullable=False),
    Column("is_end_told", Boolean, nullable=False),
)

# One row, which changes with any rule, incident, mute or message, so that open pages follow.
alert_revision = Table(
    "catalog_alert_revision",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("revision", Text, nullable=False),
)
