"""The files under target/compiled, for SQL that no artifact has. Those of older runs stay there, so times matter."""

import glob
import math
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from dbtol.model import Node

# File times are coarser than the clock.
_SLACK_SECONDS = 0.05


def is_microbatch(node: Node) -> bool:
    return node.incremental is not None and node.incremental.get("strategy") == "microbatch"


def read_compiled(node: Node, target_dir: Path, since: datetime | None, until: datetime | None = None) -> str | None:
    """The SQL that dbt wrote for a model or snapshot between those times. Of a microbatch model, the first batch's."""
    usual = target_dir / node.compiled_path
    batches = sorted(usual.with_suffix("").glob(f"{glob.escape(usual.stem)}_*")) if is_microbatch(node) else []
    # dbt Core v2 has places of its own for a snapshot block and for a package's model.
    v2_places = [
        usual / f"{node.name}.sql",
        target_dir / f"compiled/{node.package}/dbt_packages/{node.package}/{node.path}",
    ]
    earliest = since.timestamp() - _SLACK_SECONDS if since else 0
    latest = until.timestamp() + _SLACK_SECONDS if until else math.inf
    for path in [*batches, usual, *v2_places] if node.compiled_path else ():
        with suppress(OSError, UnicodeDecodeError):
            if earliest <= path.stat().st_mtime <= latest:
                return path.read_bytes().decode().strip()
    return None
