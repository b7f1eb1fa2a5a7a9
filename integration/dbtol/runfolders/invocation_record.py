"""dbt-ol.json: what dbt's artifacts lack about a run that we wrapped."""

import os
from pathlib import Path

import msgspec

from dbtol.dbt.artifacts.files import decode, find_artifact, read_bytes
from dbtol.errors import ArtifactError
from dbtol.model import Invocation

RECORD = "dbt-ol.json"
# A folder of format 1 has no deltas.
FORMAT = 2


class _Versioned(msgspec.Struct):
    format: int


class _Record(_Versioned):
    invocation: Invocation


def encode_record(invocation: Invocation) -> bytes:
    return msgspec.json.format(msgspec.json.encode(_Record(FORMAT, invocation))) + b"\n"


def write_record(folder: Path, invocation: Invocation) -> None:
    partial = folder / f".{RECORD}.{invocation.run_id}"
    try:
        partial.write_bytes(encode_record(invocation))
        os.replace(partial, folder / RECORD)
    finally:
        partial.unlink(missing_ok=True)


def read_record(folder: Path) -> Invocation | None:
    if (path := find_artifact(folder, RECORD)) is None:
        return None
    content = read_bytes(path)
    if (version := decode(content, _Versioned, path).format) > FORMAT:
        raise ArtifactError(f"{path} has format {version}, from a newer dbt-ol", hint="Upgrade dbt-ol to read it.")
    return decode(content, _Record, path).invocation
