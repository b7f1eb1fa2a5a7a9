"""Numbered steps from one version of the tables to the next. Slow to import, so only when one is due."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, delete

from dbtol.catalog.errors import StoreError
from dbtol.catalog.store.tables import REVISION, folders
from dbtol.messages import log


def upgrade(connection: Connection, revision: str | None) -> None:
    """Within the caller's transaction."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    if revision and revision not in {step.revision for step in ScriptDirectory.from_config(config).walk_revisions()}:
        raise StoreError(f"the catalog has version {revision}, from a newer dbt-ol", hint="Upgrade dbt-ol to use it.")
    if revision and revision != REVISION:
        log.info("upgrading the catalog from version %s to %s, which an older dbt-ol cannot open", revision, REVISION)
    command.upgrade(config, "head")
    # An older dbt-ol may have passed over a run that this one can import. A deleted project's runs stay out.
    built_nothing = (folders.c.outcome == "described") & folders.c.project_id.is_not(None)
    connection.execute(delete(folders).where(built_nothing | (folders.c.outcome == "broken")))
