"""The changes that can break readers outside the project: to public models, to contracts, and to access."""

import re
from collections.abc import Iterable, Iterator, Mapping

from attrs import frozen

from dbtol.governance.diff.columns import ColumnChange
from dbtol.governance.diff.edits import PLACE_CONFIG
from dbtol.governance.diff.nodes import changed_config, table_name
from dbtol.governance.pii.flags import folded
from dbtol.model import Column, Kind, Node, Project

_ACCESS = ("private", "protected", "public")
_WITH_CONSTRAINTS = ("table", "incremental")
_SIZE = re.compile(r"\(.*\)")


@frozen
class BreakingChange:
    node: str
    column: str | None
    reason: str
    owner: tuple[str, ...]


def breaking_changes(old: Project, after: Mapping[str, Node], columns: Iterable[ColumnChange]) -> list[BreakingChange]:
    reasons: dict[tuple[str, str | None], str] = {}
    models = {each: node for each, node in old.nodes.items() if node.kind is Kind.MODEL}
    for unique_id, model in models.items():
        if reason := _why_broken(model, after.get(unique_id)):
            reasons[unique_id, None] = reason
    for change in columns:
        if change.breaking and old.nodes[change.node].access == "public":
            what = "was removed" if change.change == "removed" else "changed its type"
            reasons[change.node, change.name] = f"A public model's column {what}. {change.detail}".strip()
    for unique_id, model in models.items():
        for column, reason in _broken_promises(model, after.get(unique_id)) if model.has_contract else ():
            reasons.setdefault((unique_id, column), reason)
    found = (BreakingChange(*key, reason, old.owners(old.nodes[key[0]])) for key, reason in reasons.items())
    return sorted(found, key=lambda each: each.node)


def _why_broken(old: Node, new: Node | None) -> str | None:
    if new is None:
        return "A public model was removed or disabled." if old.access == "public" else None
    was, now = old.access or "protected", new.access or "protected"
    if _ACCESS.index(now) < _ACCESS.index(was):
        return f"Access was narrowed from {was} to {now}."
    if was == "public" and table_name(old) != table_name(new):
        return "A public model's table was renamed."
    # Between targets the relation differs anyway, so the config as written must differ too.
    moved = [key for key in changed_config(old, new) if key in PLACE_CONFIG]
    if was == "public" and moved and old.relation != new.relation:
        return f"A public model's table was moved to another {moved[0]}."
    return None


def _broken_promises(old: Node, new: Node | None) -> Iterator[tuple[str | None, str]]:
    """What dbt's own check of a contract against `--state` refuses, each with its column."""
    if new is None:
        yield None, "A model with a contract was removed or disabled."
        return
    if not new.has_contract:
        yield None, "Its contract is no longer enforced."
        return
    now = {folded(each.name): each for each in new.columns}
    for was in old.columns:
        if (column := now.get(folded(was.name))) is None:
            yield was.name, "A column was removed from its contract."
        elif _type_of(was) != _type_of(column):
            yield was.name, f"Its contract changed the column's type from {was.data_type} to {column.data_type}."
        elif old.materialized in _WITH_CONSTRAINTS:
            enforced = column.constraints if new.materialized in _WITH_CONSTRAINTS else ()
            if gone := sorted(set(was.constraints) - set(enforced)):
                yield was.name, f"Its contract no longer enforces the column's constraint {gone[0]}."


def _type_of(column: Column) -> str:
    """dbt lets a size or a precision change."""
    return _SIZE.sub("", folded(column.data_type or "")).strip()
