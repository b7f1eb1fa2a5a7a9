"""Traces an environment's stored SQL again when this dbt-ol traces more than the one that stored it."""

from sqlalchemy import select

from dbtol.catalog.projects.environments import mark_changed
from dbtol.catalog.store import tables
from dbtol.catalog.store.database import Database, fetch
from dbtol.lineage.graph.node_lineage import LINEAGE_VERSION
from dbtol.messages import log


def retrace_outdated(database: Database) -> None:
    outdated = select(tables.environments).where(tables.environments.c.lineage_version < LINEAGE_VERSION)
    with database.reading() as connection:
        environments = fetch(connection, outdated)
    for environment in environments:
        from dbtol.catalog.ingest.column_lineage import retrace_all
        from dbtol.catalog.ingest.node_records import NodeRecords

        with database.writing() as connection:
            # Another process may have been first.
            if fetch(connection, outdated.filter_by(id=environment.id)):
                log.info("tracing the stored SQL of %s again, for this version of dbt-ol", environment.name)
                retrace_all(
                    NodeRecords(connection, environment.id), environment.dbt_project or "", environment.adapter or ""
                )
                mark_changed(connection, environment.id, lineage_version=LINEAGE_VERSION)
