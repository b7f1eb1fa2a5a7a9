"""The gate's rules. Each looks at one node, and yields what is wrong with it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property

from attrs import frozen

from dbtol.governance.diff.nodes import is_dropped, renamed
from dbtol.governance.gate.changed_columns import differs_unedited, nodes_that_may_change_columns
from dbtol.governance.gate.successors import RemovedFlags
from dbtol.governance.pii.column_names import personal_word
from dbtol.governance.pii.flags import KEY, TYPE_KEY, flagged_parts, folded, labelled_parts
from dbtol.governance.policy import Policy, Severity
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.lineage.trace_cache import TraceCache
from dbtol.lineage.tracing.lazy_lineages import LazyLineages
from dbtol.lineage.tracing.tracer import Tracer
from dbtol.model import Kind, Node, Project
from dbtol.model.graph_walks import reachable
from dbtol.model.project import BUILT_KINDS, TABLE_KINDS


@frozen(slots=False)
class GateContext:
    project: Project
    policy: Policy
    # The project before the change.
    state: Project | None = None
    cache: TraceCache | None = None

    def columns_of(self, node: Node) -> set[str] | None:
        """The folded names, if they are all known from its SQL or its file. Traces it and the nodes above it."""
        if node.seed_header:
            return set(map(folded, node.seed_header))
        lineage = self._lineages.get(node.unique_id) if node.compiled_sql else None
        return set(map(folded, lineage.columns)) if lineage and lineage.whole else None

    def keeps_its_columns(self, node: Node) -> bool:
        """Whether it and all above it are as they were in the state."""
        return self._edited.isdisjoint(reachable([node.unique_id], self._parents))

    def _parents(self, unique_id: str) -> tuple[str, ...]:
        node, lineage = self.project.nodes.get(unique_id), self._lineages.get(unique_id)
        return (*(node.depends_on if node else ()), *(lineage.undeclared_parents if lineage else ()))

    def is_near_the_change(self, node: Node) -> bool:
        return self.state is None or node.unique_id in self._at_or_below_a_difference

    @cached_property
    def _at_or_below_a_difference(self) -> set[str]:
        assert self.state is not None
        differing, children = set(self._edited), defaultdict(list)
        for unique_id, node in self.project.nodes.items():
            if node.kind in TABLE_KINDS:
                for parent in self._lineages.possible_parents(node):
                    children[parent].append(unique_id)
                if unique_id not in differing and differs_unedited(self.state, self.project, node):
                    differing.add(unique_id)
        return set(reachable(differing, children.__getitem__))

    @cached_property
    def _edited(self) -> set[str]:
        assert self.state is not None
        return nodes_that_may_change_columns(self.state, self.project)

    @cached_property
    def _lineages(self) -> LazyLineages:
        return LazyLineages(self.project, Tracer(self.project, keep_ephemeral=True, cache=self.cache))

    @cached_property
    def before(self) -> dict[str, Node]:
        """The state's nodes, also under the ids that they have been renamed to."""
        return {**self.state.nodes, **renamed(self.state, self.project)} if self.state else {}

    @cached_property
    def removed_flags(self) -> RemovedFlags:
        assert self.state is not None
        replaced = {node.unique_id for unique_id, node in self.before.items() if unique_id != node.unique_id}
        return RemovedFlags(self.state, self.project, replaced, self.policy.pii_keys)


@frozen
class Violation:
    message: str
    fix: str
    column: str | None = None
    # Tells apart the problems of one rule, node and column, so that a second one is not taken for old debt.
    detail: str = ""


@frozen
class GateRule:
    summary: str
    kinds: frozenset[Kind]
    problems: Callable[[Node, GateContext], Iterator[Violation]]


def _model_description(node: Node, context: GateContext) -> Iterator[Violation]:
    if not node.description.strip():
        yield Violation(f"{label(node)} has no description.", "Add a description to the model's YAML entry.")


def _model_owner(node: Node, context: GateContext) -> Iterator[Violation]:
    if not context.project.owners(node):
        yield Violation(
            f"{label(node)} has no owner.", "Set meta.owner, or put the model in a group that has an owner."
        )


def _stale_column(node: Node, context: GateContext) -> Iterator[Violation]:
    # Elsewhere it could find only old debt, and to trace a whole project takes four times as long as all the rest.
    if not (node.columns and context.is_near_the_change(node)) or (real := context.columns_of(node)) is None:
        return
    for column in node.columns:
        name = folded(column.name.strip('"`[]'))
        # `address.city` documents a field of the column `address`.
        if name not in real and name.partition(".")[0] not in real:
            yield Violation(
                f"{label(node, column.name)} is documented, but {label(node)} has no such column.",
                "Remove it from the YAML, or correct its name.",
                column.name,
            )


def _exposure_owner(node: Node, context: GateContext) -> Iterator[Violation]:
    if not context.project.owners(node):
        yield Violation(f"Exposure {node.name} has no owner.", "Set owner.name or owner.email.")


def _exposure_targets(node: Node, context: GateContext) -> Iterator[Violation]:
    project = context.project
    found = {project.nodes[each].name for each in node.depends_on if each in project.nodes}
    lost = [each for each in node.depends_on if each not in project.nodes]
    lost += [name for name in node.refs if name not in found and not any(name in each.split(".") for each in lost)]
    fix = "Point depends_on at an enabled model, or remove the exposure."
    for name in lost:
        disabled = any(name in (each.unique_id, each.name) for each in project.disabled.values())
        state = "is disabled" if disabled else "does not exist"
        yield Violation(f"Exposure {node.name} points at {name}, which {state}.", fix, detail=name)
    if not lost and node.unique_id not in project.nodes:
        yield Violation(f"Exposure {node.name} points at something that is missing or disabled.", fix, detail="unknown")
    elif not lost and not node.depends_on:
        yield Violation(f"Exposure {node.name} points at nothing.", "List what it reads under depends_on.")


def _pii_spelling(node: Node, context: GateContext) -> Iterator[Violation]:
    for part in labelled_parts(node, context.policy.pii_keys):
        column = None if part.column == ALL_COLUMNS else part.column
        name = label(node, column)
        right = f"{KEY}: true and a {TYPE_KEY}" if part.is_flagged else f"{KEY}: false"
        for mark in part.labels:
            if mark.is_tag or mark.word != KEY:
                yield Violation(
                    f"{name} is marked with {mark}.", f"Replace it with {right} in meta.", column, str(mark)
                )
            elif not isinstance(mark.value, bool):
                yield Violation(
                    f"{name} has a {KEY} that is neither true nor false.", f"Write {right}.", column, "value"
                )
            elif mark.value and not part.pii_type:
                fix = f"Add {TYPE_KEY} to its meta, such as email, phone or name."
                yield Violation(f"{name} has {KEY}: true without a {TYPE_KEY}.", fix, column, TYPE_KEY)


def _public_pii(node: Node, context: GateContext) -> Iterator[Violation]:
    if node.access != "public":
        return
    for column in node.columns:
        if personal_word(column.name, context.policy.pii_column_words) and KEY not in map(folded, column.meta):
            yield Violation(
                f"{label(node, column.name)} is public and named like personal data, but has no {KEY} key.",
                f"Add {KEY}: true and a {TYPE_KEY} to its meta, or {KEY}: false.",
                column.name,
            )


def _intermediate_use(node: Node, context: GateContext) -> Iterator[Violation]:
    for parent in filter(None, map(context.project.nodes.get, node.depends_on)):
        if parent.kind is not Kind.MODEL or not context.policy.is_intermediate(parent.name):
            continue
        if node.exposure:
            message = f"Exposure {node.name} reads the intermediate model {parent.name}."
            yield Violation(message, "Point it at a mart that is built on that model.", detail=parent.unique_id)
        elif parent.group and parent.group != node.group:
            message = f"{label(node)} reads {parent.name}, an intermediate model of group {parent.group}."
            yield Violation(message, f"Read a model that {parent.group} publishes instead.", detail=parent.unique_id)


def _description_removed(node: Node, context: GateContext) -> Iterator[Violation]:
    if (old := context.before.get(node.unique_id)) is None:
        return
    fix = "Put the description back."
    said_already = node.kind is Kind.MODEL and context.policy.level("model-description") is Severity.ERROR
    if old.description.strip() and not node.description.strip() and not said_already:
        yield Violation(f"{label(node)} lost its description.", fix)
    if old.source and node.source and old.source.description.strip() and not node.source.description.strip():
        yield Violation(f"The source of {label(node)} lost its description.", fix, detail="source")
    if old.columns == node.columns:
        return
    described = {folded(column.name) for column in node.columns if column.description.strip()}
    for column in old.columns:
        if column.description.strip() and folded(column.name) not in described and _remains(column.name, node, context):
            yield Violation(f"{label(node, column.name)} lost its description.", fix, column.name)


def _pii_flag_removed(node: Node, context: GateContext) -> Iterator[Violation]:
    if (old := context.before.get(node.unique_id)) is None:
        yield from _pii_flag_left_behind(node, context)
        return
    before, after = (flagged_parts(each, context.policy.pii_keys) for each in (old, node))
    for key, part in before.items():
        column = None if key == ALL_COLUMNS else part.column
        if key not in after and (column is None or _remains(column, node, context)):
            fix = "Put the flag back. If the personal data is gone, waive pii-flag-removed in meta."
            yield Violation(f"{label(node, column)} lost its PII flag.", fix, column)


def _pii_flag_left_behind(added: Node, context: GateContext) -> Iterator[Violation]:
    if context.state is None:
        return
    flagged = flagged_parts(added, context.policy.pii_keys)
    due = {folded(part.column): part for part in context.removed_flags.due_on(added)}
    for key, part in due.items():
        if key not in flagged and ALL_COLUMNS not in flagged:
            column = None if key == ALL_COLUMNS else part.column
            yield Violation(
                f"{label(added, column)} has no PII flag, and the removed {label(part.node, column)} had one.",
                "Flag it. If it holds no personal data, waive pii-flag-removed in meta.",
                column,
            )


def _remains(column: str, node: Node, context: GateContext) -> bool:
    assert context.state is not None
    is_listed = any(folded(each.name) == folded(column) for each in node.columns)
    return is_listed or not is_dropped(column, node.unique_id, context.state, context.project)


def label(node: Node, column: str | None = None) -> str:
    """The unique id without its kind and package: `orders`, `orders.v2`, `crm.customers`."""
    name = node.unique_id.split(".", 2)[-1]
    return f"{name}.{column}" if column else name


_MODELS = frozenset({Kind.MODEL})
_EXPOSURES = frozenset({Kind.EXPOSURE})

RULES = {
    "model-description": GateRule("A model has a description.", _MODELS, _model_description),
    "model-owner": GateRule("A model has an owner.", _MODELS, _model_owner),
    "stale-column": GateRule("A documented column exists.", BUILT_KINDS, _stale_column),
    "exposure-owner": GateRule("An exposure has an owner.", _EXPOSURES, _exposure_owner),
    "exposure-targets": GateRule(
        "An exposure points at models that exist and are enabled.", _EXPOSURES, _exposure_targets
    ),
    "pii-spelling": GateRule("PII is written as pii: true with a pii_type.", TABLE_KINDS, _pii_spelling),
    "public-pii": GateRule("A public model's column named like personal data has the pii key.", _MODELS, _public_pii),
    "intermediate-use": GateRule(
        "An intermediate model is not used from another group or by an exposure.",
        _MODELS | _EXPOSURES | {Kind.SNAPSHOT},
        _intermediate_use,
    ),
    "description-removed": GateRule(
        "A change deletes no description.",
        TABLE_KINDS | _EXPOSURES | {Kind.METRIC, Kind.SEMANTIC_MODEL, Kind.SAVED_QUERY, Kind.FUNCTION},
        _description_removed,
    ),
    "pii-flag-removed": GateRule("A change deletes no PII flag.", TABLE_KINDS, _pii_flag_removed),
}
