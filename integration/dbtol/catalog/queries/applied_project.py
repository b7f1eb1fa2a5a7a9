"""An environment as a Project, with each table's code as it was last built there."""

from msgspec.structs import replace
from sqlalchemy import select

from dbtol.catalog.environment_view import EnvironmentView
from dbtol.catalog.ingest.node_records import NodeRecords
from dbtol.catalog.store import tables
from dbtol.catalog.store.documents import FACTS, read_sql
from dbtol.model import Project
from dbtol.model.project import BUILT_KINDS


def applied_project(view: EnvironmentView) -> Project:
    """Without the tables that no run has built there."""
    environment = view.environment
    with view.database.reading() as connection:
        nodes = NodeRecords(connection, environment.id)
        records = {
            record.id: record
            for record in nodes.records.values()
            if record.state.defined and (record.state.shown or record.summary.kind not in BUILT_KINDS)
        }
        definitions = nodes.definitions(records.values())
        digests = {each: record.digests.sql for each, record in records.items() if not record.digests.withheld}
        sql = read_sql(connection, {each: digest for each, digest in digests.items() if digest})
        facts = FACTS.read(connection, (each for each, record in records.items() if record.digests.facts))
        manifest_at = connection.scalar(select(tables.environments.c.manifest_at).filter_by(id=environment.id))
    return Project(
        name=environment.dbt_project or environment.project,
        adapter=environment.adapter or "",
        nodes={
            found.node.unique_id: replace(found.node, compiled_sql=sql.get(each)) for each, found in definitions.items()
        },
        tables={records[each].summary.unique_id: seen for each, seen in facts.items()},
        generated_at=manifest_at,
    )
