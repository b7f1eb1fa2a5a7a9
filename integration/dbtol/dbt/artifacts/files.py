"""Reading an artifact's bytes, plain, compressed or as a delta, within a limit."""

import gzip
import os
import re
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from dbtol.dbt.artifacts.delta import BASE_NAME, BASES_FOLDER, DELTA_SUFFIX, Delta, apply_delta
from dbtol.errors import ArtifactError

T = TypeVar("T")
Text = TypeVar("Text", bound=bytes | msgspec.Raw)

MANIFEST = "manifest.json"
RUN_RESULTS = "run_results.json"
CATALOG = "catalog.json"
SOURCES = "sources.json"
# Of dbt Core v2's `freshness`, which checks models too.
FRESHNESS = "freshness.json"

# A manifest takes about 11 KB a model, so 50,000 models take under 0.6 GiB.
MAX_BYTES = 2 * 2**30
# Real artifacts shrink to a thirtieth at best. This refuses a bomb long before it reaches MAX_BYTES.
_MAX_EXPANSION = 200
_ANY_EXPANSION_BYTES = 64 * 2**20
# Apart, since a pattern that starts with plain text is found many times faster.
_NON_FINITE = (re.compile(rb"Infinity(?=\s*[,\]}])"), re.compile(rb"NaN(?=\s*[,\]}])"))


def find_artifact(folder: Path, name: str) -> Path | None:
    return next((path for suffix in ("", ".gz", DELTA_SUFFIX) if (path := folder / f"{name}{suffix}").is_file()), None)


def read_bytes(path: Path) -> bytes:
    if not path.name.endswith(DELTA_SUFFIX):
        return _read_within_limits(path)
    delta, base = read_delta(path)
    try:
        return apply_delta(delta, _read_within_limits(base))
    except (msgspec.DecodeError, KeyError) as error:
        raise ArtifactError(f"{path} does not fit its base, {base.name}: {error}") from error


def read_chunks(path: Path, chunk_bytes: int) -> deque[bytes]:
    """At least one. They are read at once, since dbt may rewrite the file."""
    if path.suffix == ".gz":
        return deque([read_bytes(path)])
    with _checked_size(path), path.open("rb") as file:
        return deque(iter(partial(file.read, chunk_bytes), b"")) or deque([b""])


def read_delta(path: Path) -> tuple[Delta, Path]:
    """With the path of its base, which lies beside it or, in a copy of a remote archive, beside its folder."""
    delta = _decode_delta(path)
    for folder in (path.parent, path.absolute().parent.parent / BASES_FOLDER):
        if (folder / delta.base).is_file():
            return delta, folder / delta.base
    raise ArtifactError(f"{path} holds only the differences from {BASES_FOLDER}/{delta.base}, which is missing")


def base_name_of(path: Path) -> str:
    return _decode_delta(path).base


def _decode_delta(path: Path) -> Delta:
    delta = decode(_read_within_limits(path), Delta, path)
    if not BASE_NAME.fullmatch(delta.base):
        raise ArtifactError(f"{path} does not name the shared file that it is based on")
    return delta


def _with_non_finite_quoted(content: bytes) -> bytes:
    """dbt Core v1 writes YAML's `.inf` and `.nan` as bare words, which JSON lacks. They become strings."""
    spans = sorted(found.span() for pattern in _NON_FINITE for found in pattern.finditer(content))
    parts: list[bytes] = []
    copied = scanned = quotes = 0
    for start, end in spans:
        start -= content[start - 1 : start] == b"-"
        quotes += content[scanned:start].replace(b"\\\\", b"").replace(b'\\"', b"").count(b'"')
        scanned = start
        if quotes % 2 == 0:  # not inside a string
            parts += (content[copied:start], b'"%b"' % content[start:end])
            copied = end
    return b"".join([*parts, content[copied:]]) if parts else content


@contextmanager
def _checked_size(path: Path) -> Iterator[int]:
    """Also words the errors of reading it."""
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise ArtifactError(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GiB")
        yield size
    except (OSError, EOFError, zlib.error) as error:
        raise ArtifactError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from error


def _read_within_limits(path: Path) -> bytes:
    with _checked_size(path) as size:
        if path.suffix != ".gz":
            return path.read_bytes()
        limit = min(MAX_BYTES, _ANY_EXPANSION_BYTES + size * _MAX_EXPANSION)
        if limit == MAX_BYTES and _stated_size(path) > limit:  # Reading that far would take seconds.
            raise ArtifactError(f"{path} is truncated, or expands past the limit of {MAX_BYTES // 2**30} GiB")
        with gzip.open(path) as file:
            content = file.read(limit + 1)
    if len(content) > limit:
        raise ArtifactError(f"{path} expands past the limit of {limit // 2**20} MiB for a file of its size")
    return content


def _stated_size(path: Path) -> int:
    """A gzip file ends with its content's size, modulo 4 GiB (RFC 1952)."""
    with path.open("rb") as file:
        file.seek(-4, os.SEEK_END)
        return int.from_bytes(file.read(), "little")


def decode(content: bytes | msgspec.Raw, shape: type[T], path: Path) -> T:
    return decode_as_standard(content, shape, path)[0]


def decode_as_standard(content: Text, shape: type[T], path: Path) -> tuple[T, Text | bytes]:
    """With the content as standard JSON, which the archive needs."""
    try:
        return msgspec.json.decode(content, type=shape), content
    except msgspec.ValidationError as error:
        raise ArtifactError(f"{path} is not a dbt {path.name.partition('.')[0]} file: {error}") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        if len(standard := _with_non_finite_quoted(bytes(content))) > len(content):
            return decode_as_standard(standard, shape, path)
        raise ArtifactError(f"{path} is truncated or is not JSON: {error}") from error


def read(path: Path, shape: type[T]) -> T:
    return decode(read_bytes(path), shape, path)


class Metadata(msgspec.Struct):
    """What every artifact starts with."""

    generated_at: datetime
    dbt_version: str | None = None
    invocation_id: str | None = None
    invocation_started_at: datetime | None = None
    project_name: str | None = None
    adapter_type: str | None = None
    # From the DBT_ENV_CUSTOM_ENV_* variables.
    env: dict[str, str] | None = None

    def __post_init__(self) -> None:
        self.generated_at = utc(self.generated_at)
        self.invocation_started_at = self.invocation_started_at and utc(self.invocation_started_at)


class AnyArtifact(msgspec.Struct):
    """Any artifact, for its metadata alone."""

    metadata: Metadata


def utc(time: datetime) -> datetime:
    """dbt's times are UTC, whether or not they say so."""
    return time if time.tzinfo else time.replace(tzinfo=timezone.utc)
