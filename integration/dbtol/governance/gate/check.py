"""The CI gate: the rules applied to a project, with old debt set apart."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from attrs import frozen
from msgspec.structs import replace

from dbtol.governance.diff.nodes import changed_config, code_changed
from dbtol.governance.formats.report import Report, Section
from dbtol.governance.gate.rules import RULES, GateContext, Violation
from dbtol.governance.pii.flags import folded
from dbtol.governance.policy import Policy, Severity
from dbtol.lineage.trace_cache import TraceCache
from dbtol.messages import log
from dbtol.model import Kind, Node, Project
from dbtol.model.declared_nodes import declared_nodes
from dbtol.wording import counted

WAIVER_KEY = "governance_waive"


@frozen
class GateFinding:
    level: Severity
    rule: str
    node: str
    column: str | None
    # From the project's root.
    file: str
    message: str
    fix: str


@frozen
class _Breach:
    rule: str
    node: Node
    problem: Violation
    is_waived: bool

    @property
    def identity(self) -> tuple[str, ...]:
        return self.rule, self.node.unique_id, folded(self.problem.column or ""), self.problem.detail


def apply_rules(
    project: Project, policy: Policy, state: Project | None = None, cache: TraceCache | None = None
) -> Report:
    """With a `state`, a breach that it already had is old debt, unless its model has changed."""
    _warn_of_unknown_waivers(project)
    if state and state.name != project.name:
        log.warning("the --state manifest is from the project %s, so all of %s counts as new", state.name, project.name)
    packages = policy.judged_packages(project)
    context = GateContext(project, policy, state, cache)
    breaches = list(_breaches(context, packages))
    known = _old_debt(breaches, GateContext(state, policy, cache=cache), context) if state else set()
    findings, waived = [], []
    debt: Counter[str] = Counter()
    for breach in breaches:
        if breach.is_waived:
            waived.append(_finding(breach, project, policy))
        elif state and breach.identity in known and not _is_changed_model(breach.node, state):
            debt[breach.rule] += 1
        else:
            findings.append(_finding(breach, project, policy))
    findings.sort(key=lambda each: (each.level is not Severity.ERROR, each.file, each.node))
    errors = sum(each.level is Severity.ERROR for each in findings)
    debts = [{"rule": rule, "count": count} for rule, count in debt.most_common()]
    counts = f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}, {len(waived)} waived, "
    counts += f"{debt.total()} of old debt."
    not_judged = policy.why_not_judged(project)
    verdict = not_judged or _nothing_judged(project, policy, packages) or ("Failed:" if errors else "Passed:")
    return Report(
        title="Governance check",
        summary=f"{verdict} {counts}",
        is_clean=not (errors or not_judged),
        sections=(
            Section("findings", "Findings", ("level", "rule", "file", "message", "fix"), findings, ("node", "column")),
            Section("waived", "Waived", ("rule", "file", "message"), waived, ("node", "column")),
            Section("debt", "Old debt, which does not fail", ("rule", "count"), debts),
        ),
    )


def _nothing_judged(project: Project, policy: Policy, packages: set[str]) -> str:
    kinds = {kind for name, rule in RULES.items() if policy.level(name) is not Severity.OFF for kind in rule.kinds}
    if not kinds:
        return "Nothing was judged: every rule is off."
    if not any(node.kind in kinds and node.package in packages for node in declared_nodes(project)):
        return f"Nothing was judged: no rule applies to any node of {project.name}. `packages` adds installed ones."
    return ""


def _breaches(context: GateContext, packages: set[str]) -> Iterator[_Breach]:
    rules = {name: rule for name, rule in RULES.items() if context.policy.level(name) is not Severity.OFF}
    by_kind = {kind: [name for name, rule in rules.items() if kind in rule.kinds] for kind in Kind}
    for node in declared_nodes(context.project):
        if node.package in packages:
            for name in by_kind[node.kind]:
                yield from _breaches_of(name, node, context)


def _old_debt(breaches: list[_Breach], before: GateContext, after: GateContext) -> set[tuple[str, ...]]:
    """Asks the state only about the rules that each node breaks now, since a rule may have to trace SQL."""
    nodes = {node.unique_id: node for node in declared_nodes(before.project)}
    broken = dict.fromkeys((each.rule, each.node.unique_id) for each in breaches if each.node.unique_id in nodes)
    old = (each for rule, unique_id in broken for each in _old_breaches(rule, nodes[unique_id], before, after))
    return {each.identity for each in old if not each.is_waived}


def _old_breaches(rule: str, old: Node, before: GateContext, after: GateContext) -> Iterator[_Breach]:
    """A state that was only parsed shows no columns. A table that nothing has changed had those that it has now."""
    if rule == "stale-column" and before.columns_of(old) is None:
        new = after.project.nodes[old.unique_id]
        if after.keeps_its_columns(new):
            return _breaches_of(rule, replace(new, columns=old.columns, meta=old.meta), after)
    return _breaches_of(rule, old, before)


def _breaches_of(rule: str, node: Node, context: GateContext) -> Iterator[_Breach]:
    for problem in RULES[rule].problems(node, context):
        yield _Breach(rule, node, problem, _is_waived(rule, node, problem.column))


def _is_waived(rule: str, node: Node, column: str | None) -> bool:
    columns = (each for each in node.columns if column and folded(each.name) == folded(column))
    return rule in _waivers(node.meta) or any(rule in _waivers(each.meta) for each in columns)


def _waivers(meta: Mapping[str, Any]) -> list[str]:
    """One rule, a list of them, or a mapping from each to its reason."""
    given = meta.get(WAIVER_KEY) or []
    return [str(each) for each in given] if isinstance(given, list | dict) else [str(given)]


def _warn_of_unknown_waivers(project: Project) -> None:
    for node in project.nodes.values():
        for meta in (node.meta, *(column.meta for column in node.columns if column.meta)):
            for name in _waivers(meta):
                if name not in RULES:
                    log.warning("%s waives `%s`, which is not a rule", node.unique_id, name)


def _is_changed_model(node: Node, state: Project) -> bool:
    old = state.nodes.get(node.unique_id)
    if node.kind is not Kind.MODEL or old is None:
        return False
    return code_changed(old, node) or bool(changed_config(old, node)) or node.access == "public" != old.access


def _finding(breach: _Breach, project: Project, policy: Policy) -> GateFinding:
    rule, node, problem = breach.rule, breach.node, breach.problem
    # A ref is in the code. All else is in the YAML, if there is any.
    file = node.path if rule == "intermediate-use" else node.yaml_path or node.path
    if node.package != project.name and not file.startswith("dbt_packages/"):
        file = f"dbt_packages/{node.package}/{file}"
    return GateFinding(policy.level(rule), rule, node.unique_id, problem.column, file, problem.message, problem.fix)
