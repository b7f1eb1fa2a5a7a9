"""The tables of custom fields. A change here needs a migration, and a new `REVISION`."""

from sqlalchemy import Boolean, Column, Integer, LargeBinary, Table, Text

from dbtol.catalog.store.tables import Utc, metadata, owner_key

# Shared by all projects, and never deleted.
fields = Table(
    "catalog_fields",
    metadata,
    Column("id", Integer, primary_key=True),
    # The meta key. None for the tags.
    Column("key", Text),
    Column("name", Text, nullable=False),
    Column("type", Text, nullable=False),
)

options = Table(
    "catalog_field_options",
    metadata,
    owner_key("project_id", "projects", primary_key=True),
    Column("enabled", Boolean, nullable=False),
    Column("meta_keys", LargeBinary, nullable=False),
)

# The revision of each environment that its values were read from.
syncs = Table(
    "catalog_field_syncs",
    metadata,
    owner_key("environment_id", "environments", primary_key=True),
    Column("revision", Text, nullable=False),
)

# A row a node, since a row a value would be a million in a large project.
values = Table(
    "catalog_field_values",
    metadata,
    owner_key("node_id", "nodes", primary_key=True),
    Column("environment_id", Integer, nullable=False, index=True),
    # Of the definition and the keys that they were read with.
    Column("mark", Text, nullable=False),
    # How many syncs have changed them.
    Column("version", Integer, nullable=False),
    Column("own", LargeBinary, nullable=False),
    # The names and values, case-folded.
    Column("words", Text, nullable=False),
    Column("of_columns", LargeBinary, nullable=False),
)

changes = Table(
    "catalog_field_changes",
    metadata,
    owner_key("node_id", "nodes", primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("at", Utc, nullable=False),
    Column("body", LargeBinary, nullable=False),
)
