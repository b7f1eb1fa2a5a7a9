"""dbt-ol-memory.json: what the memory gave a wrapped run, so that a replay anywhere makes the same events."""

from pathlib import Path

import msgspec

from dbtol.dbt.artifacts.files import find_artifact, read
from dbtol.errors import ArtifactError
from dbtol.messages import log
from dbtol.model import Invocation
from dbtol.model.memory import Recalled

RECALLED = "dbt-ol-memory.json"
FORMAT = 1


class _File(msgspec.Struct):
    format: int
    run_id: str
    tables: Recalled


def encode_recalled(invocation: Invocation, recalled: Recalled) -> bytes:
    return msgspec.json.encode(_File(FORMAT, invocation.run_id, recalled))


def read_recalled(folder: Path, invocation: Invocation) -> Recalled | None:
    """None for a run that we did not wrap. A wrapped run without the file was told nothing."""
    if invocation.job is None:
        return None
    if path := find_artifact(folder, RECALLED):
        try:
            file = read(path, _File)
            if file.format == FORMAT and file.run_id == invocation.run_id:
                return file.tables
        except ArtifactError as error:
            log.warning("column lineage may be incomplete, because the run's saved columns cannot be read: %s", error)
    return Recalled()
