"""A lock for each project, among all the processes that share a catalog. It ends with the process that holds it."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy import Connection, func, select

from dbtol.catalog.errors import StoreError
from dbtol.catalog.store.database import Database

_SYNC_LOCKS = int.from_bytes(b"sync", "big")
_POLL_SECONDS = 0.05
# The transaction idles while it holds the lock. If its machine dies, only a keepalive tells PostgreSQL so.
_SESSION = {
    "idle_in_transaction_session_timeout": "0",
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
}


@contextmanager
def project_lock(database: Database, project_id: int, wait_seconds: float = 0) -> Iterator[bool]:
    """Whether it was free, or came free in time."""
    with database.reading() as connection, ExitStack() as held:
        if connection.dialect.name == "sqlite":
            yield _lock_file(held, f"{Path(database.name or '').resolve()}-sync-{project_id}.lock", wait_seconds)
        else:
            yield _lock_in_postgres(connection, project_id, wait_seconds)


def _lock_file(held: ExitStack, path: str, wait_seconds: float) -> bool:
    from filelock import FileLock, Timeout

    try:
        held.enter_context(FileLock(path, timeout=wait_seconds))
    except Timeout:
        return False
    except OSError as error:
        raise StoreError(f"{path} cannot be locked: {error.strerror}") from error
    return True


def _lock_in_postgres(connection: Connection, project_id: int, wait_seconds: float) -> bool:
    """Until the connection's transaction ends, which also holds behind a pooler."""
    connection.execute(select(*(func.set_config(name, value, True) for name, value in _SESSION.items())))
    deadline = time.monotonic() + wait_seconds
    while not connection.scalar(select(func.pg_try_advisory_xact_lock(_SYNC_LOCKS, project_id))):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True
