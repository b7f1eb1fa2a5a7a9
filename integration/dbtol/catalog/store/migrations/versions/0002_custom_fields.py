"""Custom fields."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _key(name: str, table: str) -> sa.Column[Any]:
    owner = sa.ForeignKey(f"{table}.id", ondelete="CASCADE")
    return sa.Column(name, sa.Integer(), owner, primary_key=True, autoincrement=False)


def upgrade() -> None:
    op.create_table(
        "catalog_fields",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("key", sa.Text()),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
    )
    op.create_table(
        "catalog_field_options",
        _key("project_id", "catalog_projects"),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.Column("meta_keys", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "catalog_field_syncs",
        _key("environment_id", "catalog_environments"),
        sa.Column("revision", sa.Text(), nullable=False),
    )
    op.create_table(
        "catalog_field_values",
        _key("node_id", "catalog_nodes"),
        sa.Column("environment_id", sa.Integer(), nullable=False, index=True),
        sa.Column("mark", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("own", sa.LargeBinary(), nullable=False),
        sa.Column("words", sa.Text(), nullable=False),
        sa.Column("of_columns", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "catalog_field_changes",
        _key("node_id", "catalog_nodes"),
        sa.Column("version", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
