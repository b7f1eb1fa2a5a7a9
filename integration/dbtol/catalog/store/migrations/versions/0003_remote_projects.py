"""Connections to places, syncs, forwarding, and links between the tables of projects."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def _owner(name: str, table: str, *, primary_key: bool = False) -> sa.Column[Any]:
    key = sa.ForeignKey(f"catalog_{table}.id", ondelete="CASCADE")
    return sa.Column(name, sa.Integer(), key, nullable=False, primary_key=primary_key, autoincrement=False)


def upgrade() -> None:
    op.add_column("catalog_projects", sa.Column("warehouse", sa.Text()))
    op.add_column("catalog_projects", sa.Column("deleted_at", sa.DateTime()))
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
