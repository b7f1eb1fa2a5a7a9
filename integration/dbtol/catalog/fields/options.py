"""Whether a project's tags and meta become fields, and which keys do."""

import msgspec
from sqlalchemy import Connection, delete, select

from dbtol.catalog.fields import tables
from dbtol.catalog.fields.records import read_fields
from dbtol.catalog.store.database import Database, storable, upsert
from dbtol.catalog.store.documents import Record, encode
from dbtol.catalog.store.tables import environments


class FieldOptions(Record, frozen=True):
    enabled: bool = False
    # The meta keys to import. With none, every key whose value is not nested.
    keys: tuple[str, ...] = ()


def field_options(database: Database, project_id: int) -> FieldOptions:
    with database.reading() as connection:
        return read_options(connection, project_id)


def read_options(connection: Connection, project_id: int) -> FieldOptions:
    row = connection.execute(select(tables.options).filter_by(project_id=project_id)).first()
    return FieldOptions(row.enabled, tuple(msgspec.json.decode(row.meta_keys))) if row else FieldOptions()


def set_field_options(database: Database, project_id: int, options: FieldOptions) -> None:
    """The values follow with the next `sync_fields`."""
    keys = tuple(dict.fromkeys(filter(None, (storable(key).strip() for key in options.keys))))
    with database.writing() as connection:
        if read_options(connection, project_id) != FieldOptions(options.enabled, keys):
            row = {"project_id": project_id, "enabled": options.enabled, "meta_keys": encode(keys)}
            upsert(connection, tables.options, [row])
            own = select(environments.c.id).filter_by(project_id=project_id)
            connection.execute(delete(tables.syncs).where(tables.syncs.c.environment_id.in_(own)))


def unused_key_warnings(database: Database, project_id: int) -> list[str]:
    """After `sync_fields`. A mistyped key would otherwise clear values without a word."""
    filled = select(environments.c.id).filter_by(project_id=project_id).where(environments.c.last_run_at.is_not(None))
    with database.reading() as connection:
        options = read_options(connection, project_id)
        if not options.enabled or connection.scalar(filled) is None:
            return []
        used = {field.key for field in read_fields(connection).values()}
    unused = ", ".join(repr(key) for key in options.keys if key not in used)
    return [f"nothing has the meta key {unused}. Keys are separated by commas, and case counts"] if unused else []
