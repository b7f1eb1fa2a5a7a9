"""A manifest as several smaller ones. Its text is larger than its nodes, and is freed part by part as they are made.

Read whole, a manifest of 10,000 models takes 209 MB at the peak, and in parts 155 MB, in the same time. That is a
quarter of all the memory that dbt-ol needs beside dbt.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from dbtol.dbt.artifacts.files import decode, read_chunks
from dbtol.dbt.artifacts.manifest_schema import Manifest
from dbtol.errors import ArtifactError

PART_BYTES = 2**21
_BETWEEN_NODES = re.compile(rb'\},\s*(?="(?:model|test)\.[^"]{1,1000}": ?\{)')


def read_parts(path: Path) -> Iterator[Manifest]:
    """Each has the metadata and some of the nodes. The last also has all the other sections."""
    chunks = read_chunks(path, PART_BYTES)
    size = sum(map(len, chunks))
    text = chunks.popleft()
    while chunks and (cut := _BETWEEN_NODES.search(chunks[0])):
        if (part := _nodes_alone(b"".join((text, chunks[0][: cut.start()], b"}}}")), path)) is None:
            break
        text = b'{"metadata":%b,"nodes":{%b' % (msgspec.json.encode(part.metadata), chunks.popleft()[cut.end() :])
        yield part
    text = b"".join((text, *chunks))
    chunks.clear()
    try:
        part = decode(text, Manifest, path)
    except ArtifactError:
        # Padded, so that the error gives the byte's place in the file.
        part = decode(text.rjust(size), Manifest, path)
    yield part


def _nodes_alone(text: bytes, path: Path) -> Manifest | None:
    """The text is valid only if it was cut between two nodes, and not at a likeness of that inside one."""
    try:
        part = decode(text, Manifest, path)
    except ArtifactError:
        return None
    return part if part == Manifest(part.metadata, part.nodes) else None
