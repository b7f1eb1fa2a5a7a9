"""Connections to SQLite or PostgreSQL. Readers never wait; writers take turns."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, Executable, Table, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from dbtol.catalog.errors import StoreError
from dbtol.catalog.store import tables
from dbtol.messages import one_line
from dbtol.settings import Settings
from dbtol.settings.home import make_private

T = TypeVar("T")

# A writer may be importing a very large run.
_WAIT_SECONDS = 600
_WRITER_LOCK = int.from_bytes(b"dbt-ol", "big")
# SQLite before 3.32 takes 999 values in a statement.
_BATCH = 900


class Database:
    def __init__(self, settings: Settings) -> None:
        """The one that the settings name. It is created, or brought up to date."""
        self.settings = settings
        address = _address(settings)
        self._on_sqlite = address.drivername == "sqlite"
        # Not the whole URL: a password may also be among its options.
        self.name = address.database if self._on_sqlite else f"{address.host or 'localhost'}/{address.database or ''}"
        self._engine = _sqlite(address) if self._on_sqlite else _postgres(address)
        with self.reading() as connection:
            revision = _revision(connection)
        if revision != tables.REVISION:
            from dbtol.catalog.store.migrations import upgrade

            with self.writing() as connection:
                upgrade(connection, _revision(connection))

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._connected() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction, which takes its lock before it reads anything."""
        with self._connected() as connection, connection.begin():
            lock = "BEGIN IMMEDIATE" if self._on_sqlite else f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})"
            connection.exec_driver_sql(lock)
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise StoreError(f"the catalog at {self.name} cannot be used: {one_line(error.orig)}") from error


def fetch(connection: Connection, query: Executable) -> Sequence[Any]:
    return connection.execute(query).all()


def fetch_values(connection: Connection, query: Executable) -> Sequence[Any]:
    """The first column."""
    return connection.scalars(query).all()


def upsert(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows, or update those whose primary key is there. All rows have the same keys."""
    if rows:
        insert = import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)
        changes = {name: insert.excluded[name] for name in rows[0] if name not in table.primary_key.columns}
        connection.execute(insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes), rows)


def batches(values: Iterable[T]) -> Iterator[list[T]]:
    """As many values at a time as an `IN` takes."""
    listed = list(values)
    return (listed[start : start + _BATCH] for start in range(0, len(listed), _BATCH))


def storable(value: str) -> str:
    """PostgreSQL's text holds no NUL, and neither database's a lone surrogate."""
    return value.replace("\0", "").encode(errors="replace").decode()


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(tables.VERSION_TABLE):
        return None
    return connection.execute(text(f"SELECT version_num FROM {tables.VERSION_TABLE}")).scalar()


def _address(settings: Settings) -> URL:
    if (url := settings.catalog_url) is None:
        return URL.create("sqlite", database=str(settings.catalog_file))
    try:
        address = make_url(url)
        if address.drivername == "sqlite" and address.database:
            return address
        if address.get_backend_name() in ("postgres", "postgresql"):
            return address.set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        pass  # Its message may quote the password.
    raise StoreError(
        f"{Settings.catalog_url.name} is not a URL of PostgreSQL or SQLite",
        hint="Write postgresql://user:password@host/database or sqlite:///path, or unset it.",
    )


def _postgres(address: URL) -> Engine:
    try:
        return create_engine(
            address.update_query_dict({"connect_timeout": "10", **address.query}),
            pool_pre_ping=True,
        )
    except ImportError as error:
        raise StoreError(
            "PostgreSQL needs its driver", hint="Run: pip install '/path/to/clone[catalog,postgres]'"
        ) from error


def _sqlite(address: URL) -> Engine:
    path = Path(address.database or "").absolute()
    try:
        make_private(path.parent)
        if not path.exists():  # Closing any handle of the file would drop this process's locks on it.
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    except OSError as error:
        raise StoreError(f"the catalog at {path} cannot be created: {error.strerror}") from error
    # Without an isolation level, Python's driver leaves BEGIN to us.
    engine = create_engine(address, connect_args={"timeout": _WAIT_SECONDS, "isolation_level": None})
    event.listen(engine, "connect", _prepare_sqlite)
    return engine


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # Only a new file takes it. A node's documents fit the default 4 KB badly, and each page is a write of its own.
    connection.execute("PRAGMA page_size = 16384")
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # The switch does not wait for a lock, as other statements do.
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    for pragma in ("foreign_keys = ON", "synchronous = NORMAL", "cache_size = -64000", "journal_size_limit = 67108864"):
        connection.execute(f"PRAGMA {pragma}")
