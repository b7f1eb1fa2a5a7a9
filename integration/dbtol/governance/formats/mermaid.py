"""A small graph of what a change reaches."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from dbtol.lineage.impact.reach import node_of
from dbtol.model import Kind
from dbtol.model.project import SEMANTIC_KINDS, TEST_KINDS

_MOST_NODES = 20
# Drawn only if they break, or lie on the way to an exposure.
_MINOR = TEST_KINDS | SEMANTIC_KINDS
_STYLES = ("classDef breaks fill:#ffd7d5,stroke:#cf222e,color:#000", "classDef changes fill:#fff8c5,color:#000")


def impact_graph(rows: Sequence[Mapping[str, Any]]) -> str:
    """The paths to the breaks, then to the exposures, then to the nearest nodes, for as long as they fit."""
    verdicts = {row["unique_id"]: row["verdict"] for row in rows}
    shown = [row for row in rows if row["verdict"] == "breaks" or Kind.of(row["unique_id"]) not in _MINOR]
    shown.sort(key=lambda row: (row["verdict"] != "breaks", Kind.of(row["unique_id"]) is not Kind.EXPOSURE))
    numbers: dict[str, int] = {}
    edges: dict[tuple[str, str], None] = {}
    for row in shown:
        path = [node_of(step, verdicts) for step in row["path"]]
        if len(numbers.keys() | path) <= _MOST_NODES:
            for each in path:
                numbers.setdefault(each, len(numbers))
            edges.update(dict.fromkeys(pairwise(path)))
    if not edges:
        return ""
    lines = [f'n{number}["{_label(each)}"]:::{verdicts.get(each, "changes")}' for each, number in numbers.items()]
    lines += [f"n{numbers[parent]} --> n{numbers[child]}" for parent, child in edges]
    return "\n".join(["```mermaid", "flowchart LR", *(f"  {line}" for line in (*lines, *_STYLES)), "```"])


def _label(unique_id: str) -> str:
    """Mermaid reads `#35;` as a character, and nothing else in a label is then markup."""
    kind, _, name = unique_id.split(".", 2)
    name = unique_id if unique_id == "..." else name[:60]
    # A model, a semantic model and a metric often share a name.
    name = f"{kind.replace('_', ' ')} {name}" if kind not in ("", "model") else name
    return re.sub(r"[^A-Za-z0-9_. ]", lambda found: f"#{ord(found[0])};", name)
