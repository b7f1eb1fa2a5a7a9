"""measurements.json, which `dbt-ol measure` leaves beside the manifest in its run folder."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dbtol.dbt.artifacts.files import decode, read_bytes
from dbtol.errors import ArtifactError
from dbtol.model import Column, Project, TableFacts
from dbtol.model.measurement import Measurement

MEASUREMENTS = "measurements.json"
FORMAT = 1


class _Versioned(msgspec.Struct):
    format: int


class _File(_Versioned):
    # By unique id.
    tables: dict[str, Measurement]


def encode_measurements(measurements: Mapping[str, Measurement]) -> bytes:
    return msgspec.json.encode(_File(FORMAT, dict(measurements)))


def read_measurements(path: Path) -> dict[str, Measurement]:
    content = read_bytes(path)
    if (version := decode(content, _Versioned, path).format) > FORMAT:
        raise ArtifactError(f"{path} has format {version}, from a newer dbt-ol", hint="Upgrade dbt-ol to read it.")
    return decode(content, _File, path).tables


def with_measurements(project: Project, measurements: Mapping[str, Measurement]) -> Project:
    """Their columns and counts also stand where those of a catalog.json do."""
    tables = {unique_id: _facts(each) for unique_id, each in measurements.items() if each.columns}
    return replace(project, measurements=measurements, tables=tables)


def _facts(measured: Measurement) -> TableFacts:
    columns = tuple(Column(each.name, each.data_type, each.comment) for each in measured.columns)
    return TableFacts(measured.relation, columns, measured.at, measured.rows, measured.size_bytes)
