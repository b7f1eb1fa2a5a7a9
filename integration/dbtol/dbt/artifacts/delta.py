"""An artifact stored as its differences from another one, its base. Runs of one model differ in little else."""

import re

import msgspec
from msgspec import Raw

from dbtol.secrets import MASK

DELTA_SUFFIX = ".delta.gz"
# Ends with a hash of the file, so a name never stands for two contents.
BASE_NAME = re.compile(r"[a-z]+-[0-9a-f]{32}\.json\.gz")
# Where a remote archive keeps the bases, beside its run folders.
BASES_FOLDER = "shared"
_METADATA = "metadata"
# dbt stamps every entry with the time of its parse, which says nothing about the entry.
_PARSED_AT = re.compile(rb'"created_at": ?\d{10}\.\d+')
_LARGEST_SHARE = 0.1
_split = msgspec.json.Decoder(dict[str, Raw]).decode


class Delta(msgspec.Struct):
    base: str
    metadata: Raw
    # The entries that differ, by section and key.
    entries: dict[str, dict[str, Raw]]


def delta_between(base_name: str, base: bytes, content: bytes) -> Delta | None:
    """None unless both have the same keys, and few entries differ. Raises msgspec's errors for other JSON."""
    old, new = _split(base), _split(content)
    if old.keys() != new.keys():
        return None
    entries = {}
    for section in new.keys() - {_METADATA}:
        if old[section] != new[section]:
            if (changed := _changed_entries(_split(old[section]), _split(new[section]))) is None:
                return None
            entries[section] = changed
    size = sum(len(raw) for changed in entries.values() for raw in changed.values())
    if size > len(content) * _LARGEST_SHARE:
        return None
    return Delta(base_name, new[_METADATA], {section: changed for section, changed in entries.items() if changed})


def _changed_entries(old: dict[str, Raw], new: dict[str, Raw]) -> dict[str, Raw] | None:
    if old.keys() != new.keys():
        return None
    changed = {}
    for key, raw in new.items():
        if raw == old[key]:
            continue
        before, after = _PARSED_AT.sub(b"", old[key]), _PARSED_AT.sub(b"", raw)
        # The base may be from before a value was known as a secret, and must not carry it into this run's folder.
        if after.count(MASK.encode()) > before.count(MASK.encode()):
            return None
        if before != after:
            changed[key] = raw
    return changed


def apply_delta(delta: Delta, base: bytes) -> bytes:
    sections = _split(base)
    changed = {section: _split(sections[section]) | entries for section, entries in delta.entries.items()}
    return msgspec.json.encode({**sections, **changed, _METADATA: delta.metadata})
