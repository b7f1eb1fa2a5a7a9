"""A message may outlive its environment."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    # SQLite alters a column by making the table anew, and dropping the old one deletes the rows that refer to it.
    op.execute("CREATE TEMPORARY TABLE kept_links AS SELECT * FROM catalog_incident_messages")
    op.execute("DELETE FROM catalog_incident_messages")
    with op.batch_alter_table("catalog_alert_messages") as messages:
        messages.alter_column("environment_id", existing_type=sa.Integer, nullable=True)
    op.execute("INSERT INTO catalog_incident_messages SELECT * FROM kept_links")
    op.execute("DROP TABLE kept_links")
