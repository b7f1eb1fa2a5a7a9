"""Lets archived runs share their large artifacts.

A run's folder holds a delta, and a hard link to its base. So the disk has the base once, while each folder is whole
by itself: it can be pruned, copied or read whatever becomes of the others.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from dbtol.dbt.artifacts.delta import DELTA_SUFFIX, delta_between
from dbtol.dbt.artifacts.files import CATALOG, MANIFEST, find_artifact, read_bytes, read_delta
from dbtol.errors import ArtifactError
from dbtol.messages import log
from dbtol.model import Invocation
from dbtol.runfolders.invocation_record import read_record

SHAREABLE = (MANIFEST, CATALOG)


def last_run_like(invocation: Invocation, newest_first: Iterable[Path]) -> Path | None:
    """The newest of these folders with a manifest of the same project and target."""
    for folder in newest_first:
        with suppress(ArtifactError, OSError):
            record = read_record(folder)
            alike = record and (record.project_name, record.target_name) == (
                invocation.project_name,
                invocation.target_name,
            )
            if alike and find_artifact(folder, MANIFEST):
                return folder
    return None


def link_base(earlier_run: Path, folder: Path, name: str, content: bytes) -> bytes | None:
    """Links the earlier run's base into `folder`, and gives the delta. None if the artifact must be stored whole."""
    try:
        if (base := find_artifact(earlier_run, name)) is None:
            return None
        if base.name.endswith(DELTA_SUFFIX):
            _, base = read_delta(base)
        base_name = f"{name.removesuffix('.json')}-{hashlib.sha256(base.read_bytes()).hexdigest()[:32]}.json.gz"
        if (delta := delta_between(base_name, read_bytes(base), content)) is None:
            return None
        os.link(base, folder / base_name)
    except (ArtifactError, OSError, msgspec.MsgspecError) as error:
        # The earlier run is damaged or was just pruned, or the disk allows no more links.
        log.debug("storing %s whole: %s", name, error)
        return None
    return msgspec.json.encode(delta)
