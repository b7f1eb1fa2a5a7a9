"""Whether two manifests name the same tables, or those of two tenants."""

import re
from collections import Counter
from collections.abc import Mapping

from dbtol.catalog.store.documents import Record, digest, encode
from dbtol.model import Kind, Node, Project
from dbtol.model.project import BUILT_KINDS

_KEYS = ("database", "schema", "alias", "target_database", "target_schema", "project", "dataset", "catalog")
_IN_CODE = re.compile(rf"\b(?:{'|'.join(_KEYS)})\s*=.*")
_CONFIG_CALL = re.compile(r"(?s)\bconfig\s*\(.*?\}\}")
_NAMING_MACROS = {f"generate_{part}_name" for part in ("database", "schema", "alias")}
# A table that is named after the day is not another tenant's.
_DATE = re.compile(r"20\d\d[-_]?[01]\d[-_]?[0-3]\d(?:[-_t]?\d+)*")


class TableName(Record, frozen=True, array_like=True):
    database: str
    schema: str
    identifier: str
    # A digest of the project's text that gives it this name.
    rule: str


# By unique id.
TableNames = Mapping[str, TableName]


def table_names(project: Project) -> dict[str, TableName]:
    nodes = project.nodes.values()
    # dbt's own change with its version, which moves no table.
    own_macros = (each for each in nodes if each.kind is Kind.MACRO and each.package != "dbt")
    macros = sorted(each.raw_sql for each in own_macros if each.name in _NAMING_MACROS)
    shared = digest(encode(macros))
    names = {}
    for node in nodes:
        # Another project's public model is where that project built it.
        is_own = node.package == project.name or node.access != "public"
        if node.kind in BUILT_KINDS and (relation := node.relation) and is_own:
            parts = (relation.database, relation.schema, relation.identifier)
            database, schema, identifier = (_DATE.sub("", each.casefold()) for each in parts)
            names[node.unique_id] = TableName(database, schema, identifier, digest(encode([shared, _rule(node)]))[:8])
    return dict(sorted(names.items()))


def _rule(node: Node) -> object:
    """dbt Core v1 renders a `config()` call even for `unrendered_config`, so there the code must tell."""
    in_code = _IN_CODE.findall("\n".join(_CONFIG_CALL.findall(node.raw_sql)))
    return in_code or [str(node.unrendered_config.get(key)) for key in _KEYS]


def count_alike(held: TableNames, offered: TableNames) -> int:
    return sum(_dotted(held[each]) == _dotted(offered[each]) for each in held.keys() & offered.keys())


def where_else(held: TableNames, offered: TableNames) -> str | None:
    """The schema, database or prefix that makes `offered` other tables. An edit that moves a model does not."""
    shared = held.keys() & offered.keys()
    if not shared:
        theirs, ours = ({(each.database, each.schema) for each in names.values()} for names in (offered, held))
        return min(theirs)[1] if theirs and ours and theirs.isdisjoint(ours) else None
    pairs = [(held[each], offered[each]) for each in shared if held[each].rule == offered[each].rule]
    for moved in (
        [new.database for old, new in pairs if new.database != old.database],
        [new.schema for old, new in pairs if new.schema != old.schema],
    ):
        if moved:
            return min(moved, key=lambda each: (len(each), each))
    renamed = [_new_words(old, new) for old, new in pairs if new.identifier != old.identifier]
    return Counter(sorted(renamed)).most_common(1)[0][0] if len(renamed) > len(shared) / 2 else None


def _new_words(old: TableName, new: TableName) -> str:
    return "_".join(word for word in new.identifier.split("_") if word not in old.identifier.split("_"))


def _dotted(name: TableName) -> tuple[str, str, str]:
    return name.database, name.schema, name.identifier
