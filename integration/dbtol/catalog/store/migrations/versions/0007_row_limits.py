"""Runs and their daily totals note `--empty` or `--sample`. Each run's summary has it already."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    names = ("catalog_runs", "catalog_tallies")
    for name in names:
        op.add_column(name, sa.Column("row_limit", sa.Text))
    connection = op.get_bind()
    runs = connection.execute(sa.text("SELECT environment_id, job, summary FROM catalog_runs"))
    # The runs of one job all have the same.
    jobs = {
        (run.environment_id, run.job): row_limit
        for run in runs
        if (row_limit := json.loads(bytes(run.summary)).get("row_limit"))
    }
    rows = [{"environment": environment, "job": job, "row_limit": limit} for (environment, job), limit in jobs.items()]
    for name in names if rows else ():
        update = f"UPDATE {name} SET row_limit = :row_limit WHERE environment_id = :environment AND job = :job"
        connection.execute(sa.text(update), rows)
