"""Acknowledgements, mutes, reminders and suspects, and what is left to tell of an incident."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("catalog_environments", sa.Column("groups", sa.LargeBinary))
    op.add_column("catalog_runs", sa.Column("is_tracked", sa.Boolean, nullable=False, server_default=sa.false()))
    op.execute(sa.text("UPDATE catalog_runs SET is_tracked = :yes").bindparams(yes=True))
    op.add_column("catalog_alert_rules", sa.Column("remind_seconds", sa.Integer))
    op.add_column("catalog_incidents", sa.Column("news", sa.Text))
    op.add_column("catalog_incidents", sa.Column("suspects", sa.LargeBinary))
    op.add_column("catalog_incidents", sa.Column("acknowledgement", sa.LargeBinary))
    op.add_column("catalog_alert_messages", sa.Column("role", sa.Text, nullable=False, server_default="opening"))
    op.add_column("catalog_alert_messages", sa.Column("unanswered", sa.Integer, nullable=False, server_default="0"))
    connection = op.get_bind()
    messages = connection.execute(sa.text("SELECT id, body FROM catalog_alert_messages"))
    if rows := [{"id": each.id} for each in messages if json.loads(bytes(each.body))["type"] in ("success", "info")]:
        connection.execute(sa.text("UPDATE catalog_alert_messages SET role = 'recovery' WHERE id = :id"), rows)
    environment = sa.ForeignKey("catalog_environments.id", ondelete="CASCADE")
    op.create_table(
        "catalog_mutes",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("environment_id", sa.Integer, environment, nullable=False, autoincrement=False),
        sa.Column("selector", sa.Text, nullable=False),
        sa.Column("started_at", sa.DateTime, nullable=False),
        sa.Column("ends_at", sa.DateTime, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("note", sa.Text, nullable=False),
        sa.Column("is_end_told", sa.Boolean, nullable=False),
    )
    op.create_table(
        "catalog_alert_revision",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("revision", sa.Text, nullable=False),
    )
