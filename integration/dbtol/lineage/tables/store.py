"""The file in the home folder that holds remembered tables and traces. It is a cache, so it never raises."""

import hashlib
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec

from dbtol.messages import log
from dbtol.settings import Settings
from dbtol.settings.home import make_private

T = TypeVar("T")

# The number is the format's version, so that releases with different formats can share a home.
FILE_NAME = "lineage-1.sqlite"
MAX_BYTES = 256 * 2**20
_WRITE_AFTER_BYTES = 2**20
_LOCK_WAIT_SECONDS = 5.0
# Each read locks the file, so after this many misses it is cheaper to list the keys once.
_MISSES_BEFORE_LISTING = 100
_DAY_SECONDS = 24 * 3600

_SETUP = """
pragma synchronous = off;
pragma cache_size = -512;
create table if not exists entries (key blob primary key, at real not null, used_day int not null, value blob not null);
"""
_GET = "select value, used_day from entries where key = ?"
_PUT = """
insert into entries values (?, ?, ?, ?)
on conflict (key) do update set at = excluded.at, used_day = excluded.used_day, value = excluded.value
where excluded.at >= at
"""
_BYTES_USED = """
select (page_count - freelist_count) * page_size from pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_DROP_LEAST_USED = """
delete from entries where rowid in
(select rowid from entries order by used_day, rowid limit (select count(*) / 4 + 1 from entries))
"""


def digest(*parts: object) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode(parts)).digest()[:16]


def today() -> int:
    return int(time.time() // _DAY_SECONDS)


class LineageStore:
    """JSON values by key, for many processes at once. Where the file cannot be used, it lasts for this process."""

    def __init__(self, settings: Settings, max_bytes: int = MAX_BYTES) -> None:
        self._settings = settings
        self._max_bytes = max_bytes
        self._connection: sqlite3.Connection | None = None
        self._was_replaced = False
        self._pending: dict[bytes, tuple[float, bytes]] = {}
        self._pending_bytes = 0
        self._used: list[bytes] = []
        self._misses = 0
        # Once listed. It lacks the keys that other processes have added since.
        self._keys: set[bytes] | None = None

    @cached_property
    def _path(self) -> Path:
        return self._settings.home / FILE_NAME

    @property
    def is_new(self) -> bool:
        with suppress(OSError):
            return not self._path.exists()
        return True

    def get(self, key: bytes, shape: type[T]) -> T | None:
        value = self._pending[key][1] if key in self._pending else self._read(key)
        try:
            return None if value is None else msgspec.json.decode(value, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
            return None

    def put(self, key: bytes, value: bytes, at: float = 0) -> None:
        """Of two values for one key, the one with the later `at` stays."""
        if key in self._pending and self._pending[key][0] > at:
            return
        self._pending[key] = at, value
        if self._keys is not None:
            self._keys.add(key)
        self._pending_bytes += len(value)
        if self._pending_bytes > _WRITE_AFTER_BYTES:
            self.save()

    def save(self) -> None:
        # A second try follows a fault, which has changed the file or the connection.
        for _ in range(2):
            if self._pending or self._used:
                with self._surviving_faults():
                    self._write(self._connect())

    def close(self) -> None:
        self.save()
        self._disconnect()

    def _read(self, key: bytes) -> bytes | None:
        if self._keys is not None and key not in self._keys:
            return None
        with self._surviving_faults():
            rows: list[tuple[bytes, int]] = self._connect().execute(_GET, (key,)).fetchall()
            for value, used_day in rows:
                if used_day != today():
                    self._used.append(key)
                return value
            self._misses += 1
            if self._misses == _MISSES_BEFORE_LISTING:
                self._keys = {*self._pending, *(row[0] for row in self._connect().execute("select key from entries"))}
        return None

    def _write(self, connection: sqlite3.Connection) -> None:
        day = today()
        with connection:
            connection.executemany("update entries set used_day = ? where key = ?", ((day, key) for key in self._used))
            connection.executemany(_PUT, ((key, at, day, value) for key, (at, value) in self._pending.items()))
            while connection.execute(_BYTES_USED).fetchone()[0] > self._max_bytes:
                if not connection.execute(_DROP_LEAST_USED).rowcount:
                    break
        self._pending, self._pending_bytes, self._used = {}, 0, []

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            make_private(self._path.parent)
            if self.is_new:
                self._path.touch(mode=0o600)
            self._open(self._path)
        assert self._connection is not None
        return self._connection

    def _open(self, path: Path | str) -> None:
        # Not in WAL mode, which needs shared memory: workers on several machines may mount one home.
        self._connection = sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS, isolation_level="IMMEDIATE")
        self._connection.executescript(_SETUP)

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    @contextmanager
    def _surviving_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            log.debug("%s cannot be used: %s", self._path, error)
            self._disconnect()
            # A lock, a full disk and a read-only one raise subclasses. Only damage raises this class itself.
            if type(error) is sqlite3.DatabaseError and not self._was_replaced:
                self._was_replaced = True
                with suppress(OSError):
                    self._path.unlink()
            else:
                self._open(":memory:")
