"""Whether two dataset namespaces may name one warehouse."""

import os
import posixpath
import re

_LOCAL_FILE = re.compile(r"duckdb://((?:[A-Za-z]:)?[^:]+)")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:")


def may_be_same(one: str | None, other: str | None) -> bool:
    """A DuckDB namespace has the path as typed, and a relative one is any file whose path ends with it."""
    if one is None or other is None:
        return False
    first, second = _path_of(one), _path_of(other)
    return one == other or bool(first and second and (_is_end_of(first, second) or _is_end_of(second, first)))


def anchored(namespace: str) -> str:
    """With a relative DuckDB path made absolute, since it names another file in each working directory."""
    path = _path_of(namespace)
    return f"duckdb://{os.path.abspath(path)}" if path and not _ABSOLUTE.match(path) else namespace


def _path_of(namespace: str) -> str | None:
    found = _LOCAL_FILE.fullmatch(namespace)
    return posixpath.normpath(found[1].replace("\\", "/")) if found else None


def _is_end_of(end: str, path: str) -> bool:
    if _ABSOLUTE.match(end):
        return end == path
    return f"/{path}".endswith("/" + re.sub(r"^(\.\./)+", "", end))
