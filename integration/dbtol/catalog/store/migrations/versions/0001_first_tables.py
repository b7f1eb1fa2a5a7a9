"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _projects_and_runs()
    _syncs_and_links()
    _custom_fields()


def _owner(name: str, table: str, *, primary_key: bool = False) -> sa.Column[Any]:
    key = sa.ForeignKey(f"catalog_{table}.id", ondelete="CASCADE")
    return sa.Column(name, sa.Integer(), key, nullable=False, primary_key=primary_key, autoincrement=False)


def _projects_and_runs() -> None:
    op.create_table(
        "catalog_projects",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("place", sa.Text()),
        sa.Column("environment", sa.Text()),
        sa.Column("warehouse", sa.Text()),
        sa.Column("deleted_at", sa.DateTime()),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
    )
    op.create_table(
        "catalog_environments",
        sa.Column("id", sa.Integer(), nullable=False),
        _owner("project_id", "projects"),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("revision", sa.Text(), nullable=False),
        sa.Column("dbt_project", sa.Text()),
        sa.Column("target", sa.Text()),
        sa.Column("adapter", sa.Text()),
        sa.Column("namespace", sa.Text()),
        sa.Column("last_run_at", sa.DateTime()),
        sa.Column("manifest_at", sa.DateTime()),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("project_id", "name"),
    )
    op.create_table(
        "catalog_folders",
        sa.Column("place", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("project_id", sa.Integer()),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["catalog_projects.id"], ondelete="SET NULL"),
        sa.PrimaryKeyConstraint("place", "name"),
    )
    op.create_table(
        "catalog_links",
        _owner("environment_id", "environments"),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("referrer", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("environment_id", "model", "referrer"),
    )
    op.create_index("ix_catalog_links_model", "catalog_links", ["model"])
    op.create_table(
        "catalog_nodes",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        _owner("environment_id", "environments"),
        sa.Column("unique_id", sa.Text(), nullable=False),
        sa.Column("summary", sa.LargeBinary(), nullable=False),
        sa.Column("state", sa.LargeBinary(), nullable=False),
        sa.Column("marks", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("environment_id", "unique_id"),
    )
    op.create_table(
        "catalog_queries",
        _owner("environment_id", "environments"),
        sa.Column("query_id", sa.Text(), nullable=False),
        sa.Column("node_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("job", sa.Text()),
        sa.Column("reader", sa.Text()),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("usage", sa.Double()),
        sa.Column("unit", sa.Text()),
        sa.PrimaryKeyConstraint("environment_id", "query_id", "node_id"),
    )
    op.create_index("catalog_queries_by_day", "catalog_queries", ["environment_id", "day"])
    op.create_index("catalog_queries_by_node", "catalog_queries", ["node_id"])
    op.create_table(
        "catalog_runs",
        sa.Column("id", sa.Integer(), nullable=False),
        _owner("environment_id", "environments"),
        sa.Column("invocation_id", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("has_results", sa.Boolean(), nullable=False),
        sa.Column("in_full", sa.Boolean(), nullable=False),
        sa.Column("summary", sa.LargeBinary(), nullable=False),
        sa.Column("critical_path", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("environment_id", "invocation_id"),
    )
    op.create_index("catalog_runs_by_time", "catalog_runs", ["environment_id", "started_at"])
    op.create_table(
        "catalog_tallies",
        _owner("environment_id", "environments"),
        sa.Column("measure", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("total", sa.Double(), nullable=False),
        sa.Column("node_ids", sa.LargeBinary(), nullable=False),
        sa.Column("amounts", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("environment_id", "measure", "day", "job"),
    )
    op.create_table(
        "catalog_documents",
        sa.Column("part", sa.Text(), nullable=False),
        _owner("node_id", "nodes"),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("part", "node_id"),
    )
    op.create_index("catalog_documents_by_node", "catalog_documents", ["node_id"])
    op.create_table(
        "catalog_results",
        _owner("run_id", "runs"),
        sa.Column("node_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("start", sa.Double(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("failures", sa.Double()),
        sa.Column("row_count", sa.Double()),
        sa.Column("message", sa.Text()),
        sa.Column("sql_digest", sa.Text()),
        sa.PrimaryKeyConstraint("run_id", "node_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("catalog_results_by_node", "catalog_results", ["node_id"])
    op.create_table(
        "catalog_statements",
        _owner("node_id", "nodes"),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("retired_at", sa.DateTime()),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("node_id", "digest"),
    )
    op.create_index("ix_catalog_statements_retired_at", "catalog_statements", ["retired_at"])
    op.create_table(
        "catalog_words",
        _owner("node_id", "nodes"),
        sa.Column("environment_id", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("node_id"),
    )
    op.create_index("ix_catalog_words_environment_id", "catalog_words", ["environment_id"])


def _syncs_and_links() -> None:
    op.create_table(
        "catalog_connections",
        _owner("project_id", "projects", primary_key=True),
        sa.Column("options", sa.LargeBinary(), nullable=False),
        sa.Column("credentials", sa.LargeBinary()),
        sa.Column("every_seconds", sa.Integer()),
        sa.Column("forward", sa.Boolean(), nullable=False),
        sa.Column("webhook_secret", sa.LargeBinary()),
    )
    op.create_table(
        "catalog_syncs",
        _owner("project_id", "projects", primary_key=True),
        sa.Column("queued", sa.Boolean(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "catalog_forwards",
        sa.Column("id", sa.Integer(), primary_key=True),
        _owner("project_id", "projects"),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "catalog_relations",
        _owner("node_id", "nodes", primary_key=True),
        sa.Column("environment_id", sa.Integer(), nullable=False),
        sa.Column("built", sa.Boolean(), nullable=False),
        sa.Column("database", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
    )
    op.create_index("ix_catalog_relations_name", "catalog_relations", ["name"])
    op.create_index("catalog_relations_by_database", "catalog_relations", ["environment_id", "built", "database"])
    op.create_table(
        "catalog_table_links",
        _owner("source_id", "nodes", primary_key=True),
        _owner("builder_id", "nodes"),
    )
    op.create_index("catalog_table_links_by_builder", "catalog_table_links", ["builder_id"])


def _custom_fields() -> None:
    op.create_table(
        "catalog_fields",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("key", sa.Text()),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
    )
    op.create_table(
        "catalog_field_options",
        _owner("project_id", "projects", primary_key=True),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.Column("meta_keys", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "catalog_field_syncs",
        _owner("environment_id", "environments", primary_key=True),
        sa.Column("revision", sa.Text(), nullable=False),
    )
    op.create_table(
        "catalog_field_values",
        _owner("node_id", "nodes", primary_key=True),
        sa.Column("environment_id", sa.Integer(), nullable=False, index=True),
        sa.Column("mark", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("own", sa.LargeBinary(), nullable=False),
        sa.Column("words", sa.Text(), nullable=False),
        sa.Column("of_columns", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "catalog_field_changes",
        _owner("node_id", "nodes", primary_key=True),
        sa.Column("version", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
