"""Builds what a change may alter, with its tests."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Literal

from attrs import Factory, frozen

from dbtol.governance.diff.builds import build_selector, with_unit_tested_models
from dbtol.governance.diff.nodes import code_changed
from dbtol.governance.review.checkout import Checkout
from dbtol.messages import log
from dbtol.model import Kind, Project, Status
from dbtol.model.graph_walks import reachable
from dbtol.model.project import BUILT_KINDS, CREATED_KINDS, TEST_KINDS
from dbtol.wording import counted

Result = Literal["success", "error", "skipped"]
_RESULTS: dict[Status, Result] = {
    **dict.fromkeys((Status.SUCCESS, Status.REUSED, Status.WARN), "success"),
    **dict.fromkeys((Status.ERROR, Status.FAIL), "error"),
}


@frozen
class Build:
    """All by unique id."""

    results: dict[str, Result] = Factory(dict)
    errors: dict[str, str] = Factory(dict)
    # Why the review did not let dbt build a node.
    refused: dict[str, str] = Factory(dict)

    @property
    def tables(self) -> list[str]:
        return [each for each, result in self.results.items() if result == "success" and Kind.of(each) in BUILT_KINDS]


def build(checkout: Checkout, production: Project, affected: Iterable[str], *, is_behind: bool) -> Build:
    """`is_behind` says that production may lack edits that are no part of the change."""
    project, refused = checkout.parsed, checkout.limits.refused
    runnable = CREATED_KINDS | TEST_KINDS
    wanted = with_unit_tested_models(project, [each for each in affected if each in project.nodes])
    wanted = {each for each in wanted if Kind.of(each) in runnable}
    children = defaultdict(list)
    for node in project.nodes.values():
        for parent in node.depends_on:
            children[parent].append(node.unique_id)
    wanted |= _undeployed(project, production, wanted, children, is_behind)
    left_out = {each: refused[each] for each in sorted(wanted) if each in refused}
    # Built on production's old table, these would seem untouched by the change.
    below = reachable(list(left_out), lambda each: filter(wanted.__contains__, children[each]))
    left_out |= {each: f"It reads {parent}, which was not built." for each, parent in below.items() if parent}
    found = Build(dict.fromkeys(left_out, "skipped"), refused=left_out)
    if not (wanted := wanted - left_out.keys()):
        return found
    tables = {each for each in wanted if Kind.of(each) in BUILT_KINDS and not project.nodes[each].is_ephemeral}
    log.info("building %s", counted(len(tables), "table"))
    results = checkout.build(build_selector(project, wanted), wanted, {*refused, *left_out})
    found.results.update(dict.fromkeys(tables, "skipped"))
    for unique_id, result in results.items():
        if result.status is Status.ERROR or not (unique_id in project.nodes and project.nodes[unique_id].is_ephemeral):
            found.results[unique_id] = _RESULTS.get(result.status, "skipped")
        if found.results.get(unique_id) == "error":
            found.errors[unique_id] = result.message or "It failed."
    return found


def _undeployed(
    project: Project, production: Project, wanted: Collection[str], children: dict[str, list[str]], is_behind: bool
) -> set[str]:
    """What the `wanted` nodes read and production lacks, as when it is behind the base commit."""

    def parents(unique_id: str) -> Iterable[str]:
        return (each for each in project.nodes[unique_id].depends_on if each in project.nodes)

    def is_lacking(unique_id: str) -> bool:
        old, new = production.nodes.get(unique_id), project.nodes[unique_id]
        if old is None or (new.relation and not old.relation):
            return new.kind in BUILT_KINDS
        return is_behind and new.kind in BUILT_KINDS and (code_changed(old, new) or old.checksum != new.checksum)

    above = reachable(wanted, parents)
    lacking = [each for each in above if each not in wanted and is_lacking(each)]
    # We have no record of where production has its functions, so the review makes its own.
    functions = (each for reader in above for each in parents(reader) if Kind.of(each) is Kind.FUNCTION)
    return {*functions, *reachable(lacking, lambda each: filter(above.__contains__, children[each]))}
