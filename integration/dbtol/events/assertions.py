"""Test results as the `test` and `dataQualityAssertions` facets."""

from collections.abc import Callable, Sequence
from typing import Any

from dbtol.events.facets import Json, facet, present
from dbtol.model import Kind, Node, NodeResult, Status, Test
from dbtol.secrets import Secrets

Tested = Sequence[tuple[Node, NodeResult]]
NOT_RUN = (Status.SKIPPED, Status.INTERRUPTED)
_STATUSES = {
    Status.SUCCESS: "pass",
    Status.REUSED: "pass",
    Status.WARN: "fail",
    Status.FAIL: "fail",
    Status.ERROR: "error",
    Status.SKIPPED: "skip",
    Status.INTERRUPTED: "skip",
}


def results_facet(tested: Tested, secrets: Secrets) -> Json:
    def entry(node: Node, result: NodeResult) -> Json:
        status = _STATUSES[result.status]
        return {"name": node.unique_id, "status": status, "type": type_of_test(node), **_facts(node, result, secrets)}

    return facet("test", tests=[entry(node, result) for node, result in tested]) if tested else {}


def assertions_facet(tested: Tested, spelt: Callable[[str], str], secrets: Secrets) -> Json:
    """`spelt` gives a column's name in the table's schema, which consumers match by case."""

    assertions = [
        present(
            assertion=type_of_test(node),
            name=node.name,
            success=_STATUSES[result.status] == "pass",
            status=_STATUSES[result.status],
            column=spelt(node.test.column) if node.test and node.test.column else None,
            **_facts(node, result, secrets),
        )
        for node, result in tested
        if result.status not in NOT_RUN
    ]
    return facet("dataQualityAssertions", assertions=assertions) if assertions else {}


def type_of_test(node: Node) -> str:
    if node.test is None or node.test.generic_name is None:
        return "unit" if node.kind is Kind.UNIT_TEST else "singular"
    return ".".join(filter(None, (node.test.package, node.test.generic_name)))


def _facts(node: Node, result: NodeResult, secrets: Secrets) -> Json:
    test = node.test or Test()
    counted = node.kind is Kind.TEST and result.status in (Status.SUCCESS, Status.WARN, Status.FAIL)
    return present(
        # Thresholds and --warn-error can change what was configured.
        severity={Status.WARN: "warn", Status.FAIL: "error"}.get(result.status, test.severity),
        description=secrets.text(node.description) or None,
        expected="0" if counted else None,
        actual=str(result.failures or 0) if counted else None,
        params=_masked(dict(test.arguments), secrets),
    )


def _masked(value: Any, secrets: Secrets) -> Any:
    if isinstance(value, dict):
        return {key: _masked(part, secrets) for key, part in value.items() if part is not None}
    if isinstance(value, list):
        return [_masked(part, secrets) for part in value if part is not None]
    if isinstance(value, int) and abs(value) >= 2**63:  # More than orjson, or a Java backend, will take.
        return str(value)
    return secrets.text(value) if isinstance(value, str) else value
