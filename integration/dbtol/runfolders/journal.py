"""results.jsonl: what the wrapper saw of each node, written as the run goes.

A node is first written as interrupted, and again with its result. A folder keeps the file only where dbt's own
artifacts do not tell the whole run.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dbtol.dbt.artifacts.files import find_artifact, read_bytes
from dbtol.model import Invocation, NodeResult, Status

JOURNAL = "results.jsonl"


def journal_lines(results: Iterable[NodeResult]) -> bytes:
    return msgspec.json.Encoder().encode_lines(results)


def read_journal(folder: Path) -> list[NodeResult]:
    """The last word on each node."""
    path = find_artifact(folder, JOURNAL)
    decoder = msgspec.json.Decoder(NodeResult)
    results = {}
    for line in read_bytes(path).splitlines() if path else ():
        with suppress(msgspec.DecodeError):  # cut short by a kill
            result = decoder.decode(line)
            results[result.unique_id] = result
    return list(results.values())


def ended_together(aborted: Invocation, journal: list[NodeResult]) -> tuple[Invocation, list[NodeResult]]:
    """A killed run, and the nodes that it left open, end with its last sign of life."""
    at = max([aborted.ended_at or aborted.started_at, *(each.ended_at for each in journal)])
    closed = [replace(each, ended_at=at) if each.status is Status.INTERRUPTED else each for each in journal]
    return replace(aborted, ended_at=at), closed
