"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "catalog_projects",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("place", sa.Text()),
        sa.Column("environment", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
    )
    op.create_table(
        "catalog_environments",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("revision", sa.Text(), nullable=False),
        sa.Column("dbt_project", sa.Text()),
        sa.Column("target", sa.Text()),
        sa.Column("adapter", sa.Text()),
        sa.Column("namespace", sa.Text()),
        sa.Column("last_run_at", sa.DateTime()),
        sa.Column("manifest_at", sa.DateTime()),
        sa.ForeignKeyConstraint(["project_id"], ["catalog_projects.id"], ondelete="CASCADE"),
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
        sa.Column("environment_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("referrer", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["environment_id"], ["catalog_environments.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("environment_id", "model", "referrer"),
    )
    op.create_index("ix_catalog_links_model", "catalog_links", ["model"])
    op.create_table(
        "catalog_nodes",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("environment_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("unique_id", sa.Text(), nullable=False),
        sa.Column("summary", sa.LargeBinary(), nullable=False),
        sa.Column("state", sa.LargeBinary(), nullable=False),
        sa.Column("marks", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["environment_id"], ["catalog_environments.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("environment_id", "unique_id"),
    )
    op.create_table(
        "catalog_queries",
        sa.Column("environment_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("query_id", sa.Text(), nullable=False),
        sa.Column("node_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("job", sa.Text()),
        sa.Column("reader", sa.Text()),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("usage", sa.Double()),
        sa.Column("unit", sa.Text()),
        sa.ForeignKeyConstraint(["environment_id"], ["catalog_environments.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("environment_id", "query_id", "node_id"),
    )
    op.create_index("catalog_queries_by_day", "catalog_queries", ["environment_id", "day"])
    op.create_index("catalog_queries_by_node", "catalog_queries", ["node_id"])
    op.create_table(
        "catalog_runs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("environment_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("invocation_id", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("has_results", sa.Boolean(), nullable=False),
        sa.Column("in_full", sa.Boolean(), nullable=False),
        sa.Column("summary", sa.LargeBinary(), nullable=False),
        sa.Column("critical_path", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["environment_id"], ["catalog_environments.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("environment_id", "invocation_id"),
    )
    op.create_index("catalog_runs_by_time", "catalog_runs", ["environment_id", "started_at"])
    op.create_table(
        "catalog_tallies",
        sa.Column("environment_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("measure", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("node_ids", sa.LargeBinary(), nullable=False),
        sa.Column("amounts", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["environment_id"], ["catalog_environments.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("environment_id", "measure", "day", "job"),
    )
    op.create_table(
        "catalog_documents",
        sa.Column("part", sa.Text(), nullable=False),
        sa.Column("node_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["node_id"], ["catalog_nodes.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("part", "node_id"),
    )
    op.create_index("catalog_documents_by_node", "catalog_documents", ["node_id"])
    op.create_table(
        "catalog_results",
        sa.Column("run_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("node_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("start", sa.Double(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("failures", sa.Double()),
        sa.Column("row_count", sa.Double()),
        sa.Column("message", sa.Text()),
        sa.Column("sql_digest", sa.Text()),
        sa.ForeignKeyConstraint(["run_id"], ["catalog_runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", "node_id"),
        sqlite_with_rowid=False,
    )
    op.create_index("catalog_results_by_node", "catalog_results", ["node_id"])
    op.create_table(
        "catalog_statements",
        sa.Column("node_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("retired_at", sa.DateTime()),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["node_id"], ["catalog_nodes.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("node_id", "digest"),
    )
    op.create_index("ix_catalog_statements_retired_at", "catalog_statements", ["retired_at"])
    op.create_table(
        "catalog_words",
        sa.Column("node_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("environment_id", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["node_id"], ["catalog_nodes.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("node_id"),
    )
    op.create_index("ix_catalog_words_environment_id", "catalog_words", ["environment_id"])
