"""A target that builds its tables in several schemas or warehouses has an environment for each."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("catalog_environments", sa.Column("parent", sa.Text))
    environment = sa.ForeignKey("catalog_environments.id", ondelete="CASCADE")
    op.create_table(
        "catalog_table_sets",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("environment_id", sa.Integer, environment, nullable=False, autoincrement=False),
        sa.Column("namespace", sa.Text),
        sa.Column("first_seen_at", sa.DateTime, nullable=False),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
