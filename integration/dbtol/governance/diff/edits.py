"""What was edited in each node, apart from the meaning of its SQL."""

import re
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from dbtol.governance.diff.code_edits import CodeEdits, code_of, is_generic_test
from dbtol.governance.diff.nodes import (
    changed_config,
    code_changed,
    config_by_jinja,
    users_of_changed_macros,
    with_all_macros,
)
from dbtol.governance.diff.rendering import is_same_template
from dbtol.governance.diff.variables import Variables
from dbtol.lineage.code.hidden_reads import hooks_of, hooks_with_macros
from dbtol.lineage.code.run_dependence import has_hooks, is_harmless, macro_code
from dbtol.lineage.graph.column_graph import TRACED_KINDS
from dbtol.lineage.impact.change import Difference
from dbtol.lineage.impact.statements import column_difference
from dbtol.model import Kind, Node, Project, SemanticElement
from dbtol.model.project import BUILT_KINDS
from dbtol.wording import listed

PLACE_CONFIG = ("database", "schema", "project", "dataset", "catalog")
# These say where and how a table is kept. It must be built again, and then holds what it held.
_STORAGE_CONFIG = frozenset(
    "alias cluster_by contract dist full_refresh grants indexes labels on_configuration_change on_schema_change "
    "persist_docs query_tag snowflake_warehouse sort sort_type target_lag tblproperties transient".split()
).union(PLACE_CONFIG)
_WITHOUT_STATE = ("table", "view", "ephemeral")
_TEST_CONFIG = ("where", "limit", "warn_if", "error_if", "fail_calc")
_CALLED_BY_DBT = re.compile(r"materialization_|get_incremental_\w+_sql$|snapshot_\w+_strategy$")
# `set_sql_header` and `statement` take their SQL this way.
_CALL_BLOCK = re.compile(r"\{%[-+]?\s*call\b.*?\{%[-+]?\s*endcall\s*[-+]?%\}", re.DOTALL)
_READS_META = re.compile(r"\bmeta(?:_get|_require)?\b")
_READS_VAR = re.compile(r"\bvar\s*\(")
_READS_TARGET = re.compile(r"\btarget\s*(?:\[|\.(?!type\b))")
_NO_RECORD = "A release has no record of its vars and environment variables, which dbt-ol writes when it runs dbt."
_OTHER_KEYS = "The releases noted values from outside the project with different keys: see OPENLINEAGE_DBT_DIGEST_KEY."


class Edits:
    def __init__(self, old: Project, new: Project) -> None:
        old, new = with_all_macros(old, new)
        self.macro_users = users_of_changed_macros(old, new)
        self._variables = Variables(old, new)
        self.code = CodeEdits(old, new, self.macro_users, self._variables)
        self._old, self._new = old, new
        # By unique id, for the nodes of the new release.
        self.of_node: dict[str, Difference] = {}
        # The nodes whose config puts their table in another place.
        self.moved: set[str] = set()
        for unique_id, node in new.nodes.items():
            if node.kind in (Kind.MACRO, Kind.OPERATION, Kind.ANALYSIS):
                continue
            before = old.nodes.get(unique_id)
            if edits := list(self._edits(before, node)) if before else [Difference("It is new.")]:
                self.of_node[unique_id] = max(edits, key=lambda each: bool(each.columns))

    def beyond_judgement(self) -> Iterator[str]:
        """What may alter any table, though it is too unlikely to call them all changed."""
        ends = _project_hooks(self._new, "on-run-end")
        is_edited = self._is_one_version and ends != _project_hooks(self._old, "on-run-end")
        if is_edited or self.macro_users & ends.keys():
            yield "An on-run-end hook changed, and what it does to tables is not known."
        if self._variables.is_in_doubt:
            cause = _OTHER_KEYS if self._variables.has_records else _NO_RECORD
            yield f"{cause} A new value is noticed only where the compiled SQL shows it."

    def _edits(self, old: Node, new: Node) -> Iterator[Difference]:
        if new.kind in BUILT_KINDS:
            yield from self._of_settings(old, new)
            yield from self._of_statements(old, new)
        if reason := self.code.reasons.get(new.unique_id):
            yield Difference(reason)
        if new.kind is Kind.SOURCE:
            yield from self._of_source(old, new)
        elif new.kind is Kind.SEED:
            if not (old.checksum and new.checksum):
                yield Difference("There is no checksum of its file. dbt makes none past 1 MiB.")
            elif old.checksum != new.checksum:
                doubt = "" if self._is_one_version else ", or dbt Core v1 and v2 give it different checksums"
                yield Difference(f"Its file changed{doubt}.")
        elif new.kind not in TRACED_KINDS and (new.kind is not Kind.TEST or is_generic_test(new)):
            yield from self._of_definition(old, new)
        if new.kind is Kind.TEST and _test_settings(old) != _test_settings(new):
            yield Difference("Its settings changed.")
        if new.kind in BUILT_KINDS and self._for_all:
            yield self._for_all

    def _of_definition(self, old: Node, new: Node) -> Iterator[Difference]:
        """For what is written in YAML, and for functions."""
        if set(old.depends_on) != set(new.depends_on):
            yield Difference("It depends on other nodes.")
        elif new.unique_id in self.macro_users:
            yield Difference("A macro that it calls changed.")
        elif old.checksum and new.checksum and old.checksum != new.checksum:
            yield Difference("Its definition changed.")
        elif new.semantic and not old.checksum:
            yield Difference("The old release does not have all of its definition.")
        elif new.semantic and (difference := column_difference(_elements(old), _elements(new))):
            yield difference
        elif new.kind is Kind.UNIT_TEST and not (old.checksum and new.checksum) and not self._is_one_run:
            yield Difference("It has a fixture in a file, whose rows dbt Core v2 leaves out of the manifest.")
        elif new.kind is Kind.FUNCTION:
            if code_changed(old, new) or changed_config(old, new):
                yield Difference("Its code changed, and only a query in SQL is compared by meaning.")
            elif changed := self._variables.changed_in(code_of(self._new, new)):
                yield Difference(f"The value of {changed[0]} changed.")

    def _of_settings(self, old: Node, new: Node) -> Iterator[Difference]:
        keys = {*changed_config(old, new), *self._rendered_anew(old, new)}
        storage = set(_STORAGE_CONFIG)
        if old.materialized in _WITHOUT_STATE and new.materialized in _WITHOUT_STATE:
            storage.add("materialized")
        if all(map(is_harmless, (*hooks_of(old), *hooks_of(new)))):
            storage |= {"pre-hook", "post-hook"}
        if keys := keys - {"enabled", "meta", "tags"}:
            reason = f"Its config changed: {listed(sorted(keys), len(keys))}."
            yield Difference(reason, ()) if keys <= storage else Difference(reason)
        if not keys.isdisjoint(PLACE_CONFIG) and old.relation != new.relation:
            self.moved.add(new.unique_id)
        if _contract(old) != _contract(new):
            yield Difference("Its contract changed.")
        if any(dict(new.config.get("persist_docs", {})).values()) and _descriptions(old) != _descriptions(new):
            yield Difference("A description changed, which persist_docs writes to its table.", ())
        if old.snapshot != new.snapshot:
            yield Difference("Its snapshot settings changed.")

    def _rendered_anew(self, old: Node, new: Node) -> Iterator[str]:
        """The settings that are written as before and have another value, unless they may only follow the target."""
        by_jinja = config_by_jinja(old, new)
        code = {key: code_of(self._new, new) for key in by_jinja}
        for key, value in new.unrendered_config.items():
            if isinstance(value, str) and "var" in value and old.config.get(key) != new.config.get(key):
                code.setdefault(key, value)
        for key, text in code.items():
            by_macro = key in by_jinja and new.unique_id in self.macro_users
            by_var = (key in by_jinja or _READS_VAR.search(text)) and not _READS_TARGET.search(text)
            if by_macro or by_var or self._variables.changed_in(text):
                yield key

    def _of_statements(self, old: Node, new: Node) -> Iterator[Difference]:
        """Those that dbt runs with a node, and leaves out of its compiled SQL. A hook's text is part of the config."""
        blocks = _call_blocks(self._new, new)
        if not is_same_template(_call_blocks(self._old, old), blocks, self._new.adapter):
            yield Difference("Its SQL header or a statement that its Jinja runs changed, and these are not traced.")
        if new.unique_id in self.macro_users and (blocks or has_hooks(new)):
            yield Difference("A macro changed that its hooks or its SQL header may call, and these are not traced.")
        hooks = [code for hook, code in hooks_with_macros(self._new, new) if not is_harmless(hook)]
        unrendered = "\n".join([*hooks, blocks, str(new.unrendered_config.get("sql_header", ""))])
        if changed := self._variables.changed_in(unrendered):
            yield Difference(f"The value of {changed[0]} changed, which a hook or another statement reads.")
        if old.meta != new.meta and _READS_META.search(unrendered + ("" if new.language == "sql" else new.raw_sql)):
            yield Difference("Its meta changed, and code that is not traced may read it.")

    def _of_source(self, old: Node, new: Node) -> Iterator[Difference]:
        if self._names_another_table(old, new):
            yield Difference("It names another table.")
        seen = [project.tables.get(new.unique_id) for project in (self._old, self._new)]
        before, after = ([(c.name.lower(), c.data_type) for c in facts.columns] if facts else None for facts in seen)
        if before and after and before != after:
            yield Difference("catalog.json gives it other columns.")

    def _names_another_table(self, old: Node, new: Node) -> bool:
        was, now = old.relation, new.relation
        assert was is not None and now is not None
        # dbt-duckdb may read a source from a file.
        is_another_file = "'" in was.rendered + now.rendered and was.rendered != now.rendered
        if is_another_file or was.identifier.lower() != now.identifier.lower():
            return True
        for part in ("database", "schema"):
            if getattr(was, part).lower() != getattr(now, part).lower():
                written = new.unrendered_config.get(part)
                # Without a database of its own, a source has the target's.
                goes_by_target = "{" in written if written else part == "database"
                if self._is_one_target or not goes_by_target or written != old.unrendered_config.get(part):
                    return True
        return False

    @cached_property
    def _is_one_run(self) -> bool:
        return bool(self._old.invocation_id) and self._old.invocation_id == self._new.invocation_id

    @cached_property
    def _is_one_target(self) -> bool:
        """Whether most models are built in the same place. A source's schema then differs for some other reason."""
        old, new = (
            {node.relation for node in project.nodes.values() if node.kind is Kind.MODEL and node.relation}
            for project in (self._old, self._new)
        )
        return len(old & new) > len(new) / 2

    @cached_property
    def _is_one_version(self) -> bool:
        """dbt Core v1 and v2 write different code for the same hook."""
        return (self._old.dbt_version or "")[:1] == (self._new.dbt_version or "")[:1]

    @cached_property
    def _for_all(self) -> Difference | None:
        """An edit that no node is known to depend on, and that any build may run."""
        old, new = self._old, self._new
        starts = [_project_hooks(each, "on-run-start") for each in (old, new)]
        if (self._is_one_version and starts[0] != starts[1]) or not self.macro_users.isdisjoint(starts[1]):
            return Difference("An on-run-start hook changed, and hooks are not traced.")
        before, after = _overriding_macros(old), _overriding_macros(new)
        for each in sorted(before.keys() | after.keys()):
            if before.get(each) != after.get(each) or each in self.macro_users:
                return Difference(f"{each} changed, and dbt itself may call it in any build.")
        for each in (*starts[1], *after):
            if changed := self._variables.changed_in(code_of(new, new.nodes[each])):
                return Difference(f"The value of {changed[0]} changed, which {each} reads in any build.")
        return None


def _call_blocks(project: Project, node: Node) -> str:
    own = _CALL_BLOCK.findall(node.raw_sql)
    # A macro's `statement` is how it asks the warehouse, and its answer shows in the compiled SQL.
    headers = [each for each in _CALL_BLOCK.findall(macro_code(project, node)) if "set_sql_header" in each]
    return "\n".join([*own, *headers])


def _elements(node: Node) -> dict[str, set[SemanticElement]]:
    """By name, which a measure may share with a dimension."""
    found: dict[str, set[SemanticElement]] = {}
    for element in node.semantic.elements if node.semantic else ():
        found.setdefault(element.name, set()).add(replace(element, description=""))
    return found


def _test_settings(node: Node) -> list[object]:
    where, limit, warn_if, error_if, fail_calc = map(node.config.get, _TEST_CONFIG)
    return [
        node.test and node.test.severity,
        where,
        limit,
        warn_if or "!= 0",
        error_if or "!= 0",
        fail_calc or "count(*)",
    ]


def _contract(node: Node) -> list[object]:
    columns = [(each.name, each.data_type, each.constraints) for each in node.columns]
    return [columns, node.checksum] if node.has_contract else []


def _descriptions(node: Node) -> list[object]:
    return [
        node.description.strip(),
        {each.name: each.description.strip() for each in node.columns if each.description},
    ]


def _project_hooks(project: Project, when: str) -> dict[str, list[str]]:
    hooks = (node for node in project.nodes.values() if node.kind is Kind.OPERATION and when in node.name)
    return {node.unique_id: node.raw_sql.split() for node in hooks if not is_harmless(node.raw_sql)}


def _overriding_macros(project: Project) -> dict[str, list[str]]:
    """The project's materializations, strategies and replacements of dbt's own macros, but for those of names."""
    macros = [node for node in project.nodes.values() if node.kind is Kind.MACRO]
    own = [node for node in macros if node.package == project.name]
    built_in = {node.name.rpartition("__")[2] for node in macros if node.package == "dbt"}
    return {
        node.unique_id: node.raw_sql.split()
        for node in own
        if _CALLED_BY_DBT.match(node.name) or node.name.rpartition("__")[2] in built_in
        if not node.name.rpartition("__")[2].startswith(("generate_", "test_"))
    }
