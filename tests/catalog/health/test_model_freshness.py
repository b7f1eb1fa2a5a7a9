"""dbt Core v2 checks the freshness of models too."""

import pytest
from msgspec.structs import replace

from dbtol.catalog.queries.overview import faults
from dbtol.model import FreshnessResult
from tests.catalog.made import ago, model, run, take

AN_HOUR = {"count": 1, "period": "hour"}


@pytest.mark.parametrize(
    ("rules", "status", "cause"),
    [
        ({"error_after": AN_HOUR}, "success", "freshness_error"),
        ({"error_after": AN_HOUR}, "error", "build_failed"),
        ({"build_after": AN_HOUR, "error_after": None}, "success", None),
    ],
)
def test_a_build_clears_a_stale_model_only_if_its_check_is_gone(catalog, rules, status, cause):
    nodes = [model("a", config={"freshness": rules})]
    stale = FreshnessResult("model.p.a", "error", ago(2), max_loaded_at=ago(9))
    check = replace(run(nodes, 2, only=[], command="freshness"), freshness=(stale,))
    take(catalog, run(nodes, 3), check, run(nodes, 1, statuses={"a": status}))
    assert [each.reason_id for each in faults(catalog.view()).values()] == ([cause] if cause else [])
