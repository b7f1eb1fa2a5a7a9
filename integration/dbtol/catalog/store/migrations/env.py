"""Alembic runs this file."""

from alembic import context

from dbtol.catalog.store.tables import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
