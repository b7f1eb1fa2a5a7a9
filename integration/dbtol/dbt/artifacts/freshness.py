"""sources.json and freshness.json."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct

from dbtol.dbt.artifacts.files import FRESHNESS, SOURCES, Metadata, find_artifact, read, utc
from dbtol.model import FreshnessResult
from dbtol.secrets.errors import ErrorMasker


class _Freshness(Struct):
    unique_id: str
    status: str = "runtime error"
    max_loaded_at: datetime | None = None
    max_loaded_at_time_ago_in_s: float | None = None
    error: str | int | None = None


class _File(Struct):
    metadata: Metadata
    results: list[_Freshness]


def read_freshness(folder: Path, errors: ErrorMasker) -> tuple[Metadata | None, tuple[FreshnessResult, ...]]:
    """Of the folder's last check. `dbt freshness` may write both files, and its sources.json has only the sources."""
    files = [read(path, _File) for name in (FRESHNESS, SOURCES) if (path := find_artifact(folder, name))]
    if not files:
        return None, ()
    last = max(files, key=lambda each: each.metadata.generated_at)
    file = next(each for each in files if each.metadata.invocation_id == last.metadata.invocation_id)
    statuses: dict[str, Literal["pass", "warn"]] = {"pass": "pass", "warn": "warn"}
    return file.metadata, tuple(
        FreshnessResult(
            unique_id=result.unique_id,
            status=statuses.get(result.status.lower()) or "error",
            checked_at=file.metadata.generated_at,
            max_loaded_at=result.max_loaded_at and utc(result.max_loaded_at),
            age_seconds=result.max_loaded_at_time_ago_in_s,
            message=errors.mask(str(result.error)) if result.error else None,
        )
        for result in file.results
    )
