"""What was edited in each node, apart from the meaning of its SQL."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from dbtol.governance.diff.nodes import changed_config, code_changed, users_of_changed_macros
from dbtol.governance.diff.rendering import READS_VARIABLE, SqlPair, comparable_sql, jinja_inputs, template_words
from dbtol.governance.diff.side_effects import READS_VAR, why_side_effects_differ
from dbtol.lineage.column_graph import TRACED_KINDS
from dbtol.lineage.hidden_reads import hooks_of
from dbtol.lineage.run_dependence import branches_indirectly, has_hooks, is_harmless, macro_code, run_blocks
from dbtol.model import Kind, Node, Project
from dbtol.model.project import BUILT_KINDS
from dbtol.wording import listed

# These say where and how a table is kept. It must be built again, and then holds what it held.
_STORAGE_CONFIG = frozenset(
    "alias catalog cluster_by contract database dataset dist grants indexes labels persist_docs project query_tag "
    "schema snowflake_warehouse sort sort_type tblproperties transient".split()
)
_WITHOUT_STATE = ("table", "view", "ephemeral")
_TEST_CONFIG = ("where", "limit", "warn_if", "error_if", "fail_calc")
_CALLED_BY_DBT = re.compile(r"materialization_|get_incremental_\w+_sql$|snapshot_\w+_strategy$")


class Edit(NamedTuple):
    reason: str
    # False if the node must be built again, and its readers will see no difference.
    alters_data: bool = True


class Edits:
    def __init__(self, old: Project, new: Project) -> None:
        self._old = old
        self._new = new
        self.macro_users = users_of_changed_macros(old, new)
        # By unique id, for the nodes of the new release.
        self.of_node: dict[str, Edit] = {}
        # The models, snapshots and tests whose SQL differs in more than its target.
        self.sql: dict[str, SqlPair] = {}
        for unique_id, node in new.nodes.items():
            if node.kind in (Kind.MACRO, Kind.OPERATION, Kind.ANALYSIS):
                continue
            before = old.nodes.get(unique_id)
            edits = list(self._edits(before, node)) if before else [Edit("It is new.")]
            if edits:
                self.of_node[unique_id] = max(edits, key=lambda each: each.alters_data)

    def beyond_judgement(self) -> Iterator[str]:
        """What may alter any table, though it is too unlikely to call them all changed."""
        old, new = self._old, self._new
        if self._is_one_run:
            return
        ends = _project_hooks(new, "on-run-end")
        if (self._is_one_version and ends != _project_hooks(old, "on-run-end")) or self.macro_users & ends.keys():
            yield "An on-run-end hook changed, and what it does to tables is not known."
        if any(map(self._may_read_another_value, _project_hooks(new, "on-run-start"))):
            yield "An on-run-start hook reads a var whose value may differ, and what that does to tables is not known."
        if any(map(self._may_read_another_value, _overriding_macros(new))):
            yield "A macro that dbt itself calls reads a var, and whether its value differs is not known."

    def _may_read_another_value(self, unique_id: str) -> bool:
        old, new = self._old.nodes.get(unique_id), self._new.nodes[unique_id]
        renders_alike = old and new.compiled_sql is not None and old.compiled_sql == new.compiled_sql
        return not renders_alike and bool(READS_VAR.search(self._code_of(new)))

    def _edits(self, old: Node, new: Node) -> Iterator[Edit]:
        if new.kind in BUILT_KINDS:
            yield from self._of_settings(old, new)
            by_macro = new.unique_id in self.macro_users
            if reason := why_side_effects_differ(
                self._old, old, self._new, new, by_macro=by_macro, is_one_run=self._is_one_run
            ):
                yield Edit(reason)
        if new.kind is Kind.SOURCE:
            yield from self._of_source(old, new)
        elif new.kind is Kind.SEED:
            if not (old.checksum and new.checksum):
                yield Edit("There is no checksum of its file. dbt makes none past 1 MiB.")
            elif old.checksum != new.checksum:
                yield Edit("Its file changed.")
        elif new.kind in TRACED_KINDS or new.kind is Kind.FUNCTION or (new.kind is Kind.TEST and not _is_generic(new)):
            yield from self._of_code(old, new)
        else:
            yield from self._of_definition(old, new)
        if new.kind is Kind.TEST and _test_settings(old) != _test_settings(new):
            yield Edit("Its settings changed.")
        if new.kind in BUILT_KINDS and self._for_all:
            yield self._for_all

    def _of_definition(self, old: Node, new: Node) -> Iterator[Edit]:
        """For what is written in YAML."""
        if set(old.depends_on) != set(new.depends_on):
            yield Edit("It depends on other nodes.")
        elif new.unique_id in self.macro_users:
            yield Edit("A macro that it calls changed.")
        elif old.checksum and new.checksum and old.checksum != new.checksum:
            yield Edit("Its definition changed.")
        elif new.semantic and not old.checksum:
            yield Edit("The old release does not have all of its definition.")
        elif new.kind is Kind.UNIT_TEST and not (old.checksum and new.checksum) and not self._is_one_run:
            yield Edit("It has a fixture in a file, whose rows dbt Core v2 leaves out of the manifest.")
        elif new.kind is Kind.TEST and READS_VAR.search(self._code_of(new)):
            yield from self._of_code(old, new)

    def _code_of(self, node: Node) -> str:
        return f"{node.raw_sql} {node.test.arguments if node.test else ''} {macro_code(self._new, node)}"

    def _of_code(self, old: Node, new: Node) -> Iterator[Edit]:
        by_macro = new.unique_id in self.macro_users
        if new.language != "sql" or old.language != "sql" or new.kind is Kind.FUNCTION:
            if code_changed(old, new) or by_macro or set(old.depends_on) != set(new.depends_on):
                yield Edit("Its code changed, and only a query in SQL is compared by meaning.")
        elif not (old.compiled_sql and new.compiled_sql):
            if code_changed(old, new) or by_macro or set(old.depends_on) != set(new.depends_on):
                yield Edit("Its code changed, and it was not compiled in both releases.")
            elif not self._is_one_run and READS_VARIABLE.search(self._code_of(new)):
                yield Edit("It reads a variable, and it was not compiled in both releases.")
        else:
            yield from self._of_compiled_sql(old, new, by_macro)

    def _of_compiled_sql(self, old: Node, new: Node, by_macro: bool) -> Iterator[Edit]:
        blocks = [[block.code.split() for block in run_blocks(each.raw_sql)] for each in (old, new)]
        if blocks[0] != blocks[1]:
            yield Edit("A branch on is_incremental() or the target changed.")
        is_edited = by_macro or code_changed(old, new)
        is_indirect = branches_indirectly(self._new, new) or (is_edited and branches_indirectly(self._old, old))
        if is_indirect and is_edited and template_words(self._old, old) != template_words(self._new, new):
            yield Edit("Its code changed, and a macro or a `set` gives it other SQL on another run or target.")
        has_branches = is_indirect or bool(blocks[1])
        if by_macro and has_branches:
            yield Edit("A macro that it calls changed, and may run in a branch that was not compiled.")
        if old.compiled_sql == new.compiled_sql and old.depends_on == new.depends_on and not has_branches:
            return
        pair = comparable_sql(self._old, old, self._new, new)
        if pair.hides_variable and not self._is_one_run:
            yield Edit("It reads a variable in a branch that was not compiled in both releases.")
        if pair.hides_jinja and jinja_inputs(old.raw_sql) != jinja_inputs(new.raw_sql):
            yield Edit("Its Jinja changed, and may feed a branch that was not compiled in both releases.")
        if pair.old != pair.new:
            self.sql[new.unique_id] = pair

    def _of_settings(self, old: Node, new: Node) -> Iterator[Edit]:
        keys = {key.replace("_hook", "-hook") for key in changed_config(old, new)}
        # As written, a setting that reads a var is the same whatever the var's value.
        keys.update(
            key
            for key, value in new.unrendered_config.items()
            if isinstance(value, str) and READS_VAR.search(value) and old.config.get(key) != new.config.get(key)
        )
        storage = set(_STORAGE_CONFIG)
        if old.materialized in _WITHOUT_STATE and new.materialized in _WITHOUT_STATE:
            storage.add("materialized")
        if all(map(is_harmless, (*hooks_of(old), *hooks_of(new)))):
            storage |= {"pre-hook", "post-hook"}
        if keys := keys - {"enabled", "meta", "tags"}:
            yield Edit(f"Its config changed: {listed(sorted(keys), len(keys))}.", alters_data=not keys <= storage)
        if new.unique_id in self.macro_users and has_hooks(new):
            yield Edit("A macro changed that its hooks may call, and hooks are not traced.")
        if _contract(old) != _contract(new):
            yield Edit("Its contract changed.")
        if any(dict(new.config.get("persist_docs", {})).values()) and _descriptions(old) != _descriptions(new):
            yield Edit("A description changed, which persist_docs writes to its table.", alters_data=False)
        if old.snapshot != new.snapshot:
            yield Edit("Its snapshot settings changed.")

    def _of_source(self, old: Node, new: Node) -> Iterator[Edit]:
        if self._names_another_table(old, new):
            yield Edit("It names another table.")
        seen = [project.tables.get(new.unique_id) for project in (self._old, self._new)]
        before, after = ([(c.name.lower(), c.data_type) for c in facts.columns] if facts else None for facts in seen)
        if before and after and before != after:
            yield Edit("catalog.json gives it other columns.")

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
    def _for_all(self) -> Edit | None:
        """An edit that no node is known to depend on, and that any build may run."""
        old, new = self._old, self._new
        starts = [_project_hooks(each, "on-run-start") for each in (old, new)]
        if (self._is_one_version and starts[0] != starts[1]) or not self.macro_users.isdisjoint(starts[1]):
            return Edit("An on-run-start hook changed, and hooks are not traced.")
        before, after = _overriding_macros(old), _overriding_macros(new)
        for each in sorted(before.keys() | after.keys()):
            if before.get(each) != after.get(each) or each in self.macro_users:
                return Edit(f"{each} changed, and dbt itself may call it in any build.")
        return None


def _is_generic(node: Node) -> bool:
    return bool(node.test and node.test.generic_name)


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
