"""The model-labelled cases of cases.json: each column's inputs, and the strongest kind among its edges."""

import json
from pathlib import Path

import pytest

from tests.lineage.projects import trace

CASES = json.loads(Path(__file__).with_name("cases.json").read_bytes())
KINDS = ["passthrough", "rename", "transformed"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    lineage = trace(case["sql"], case["schema"], case["dialect"])
    columns = {name.lower(): edges for name, edges in lineage.columns.items()}
    assert {
        name: sorted(f"{edge.table.relation.dotted}.{edge.column}".lower() for edge in edges)
        for name, edges in columns.items()
    } == case["expect"]
    assert {
        name: max((edge.kind.value for edge in edges), key=KINDS.index, default="transformed")
        for name, edges in columns.items()
    } == case["kinds"]
    assert lineage.whole
    assert not lineage.gaps
