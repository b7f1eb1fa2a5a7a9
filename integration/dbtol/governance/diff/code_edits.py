"""How the code of each model, snapshot and test differs between two releases, by what goes into it."""

import re
from collections.abc import Collection

from msgspec.structs import replace

from dbtol.governance.diff.rendering import Rendering, is_same_template, relocated, spliced
from dbtol.governance.diff.variables import Variables, reads_variable
from dbtol.lineage.code.hidden_reads import JINJA, words_in
from dbtol.lineage.code.run_dependence import called_macros, macro_code
from dbtol.lineage.graph.column_graph import TRACED_KINDS
from dbtol.lineage.impact.change import EditedSql
from dbtol.model import Kind, Node, Project
from dbtol.model.graph_walks import parents_first, reachable
from dbtol.secrets import MASK

# Jinja that reads the project itself, so that its SQL may change with any YAML.
_READS_PROJECT = re.compile(r"\bgraph\b|\bmodel\s*[.\[]|\bconfig\.\w+\(")
_STATEMENT = re.compile(
    r"\{%[-+]?\s*set\s+\w+\s*[-+]?%\}.*?\{%[-+]?\s*endset\b|\{%[-+]?\s*(?:set|do)\b.*?%\}", re.DOTALL
)


def is_generic_test(node: Node) -> bool:
    return bool(node.test and node.test.generic_name)


def code_of(project: Project, node: Node) -> str:
    return f"{node.raw_sql} {node.test.arguments if node.test else ''} {macro_code(project, node)}"


class CodeEdits:
    """Where nothing that goes into some Jinja has changed, the new release gets the old one's rendering of it."""

    def __init__(self, old: Project, new: Project, macro_users: Collection[str], variables: Variables) -> None:
        self._old = old = _undeferred(old)
        self._new = new = _undeferred(new)
        self._macro_users = macro_users
        self._variables = variables
        # By unique id: why a node may differ in a way that its SQL does not show, and the SQL that differs.
        self.reasons: dict[str, str] = {}
        self.sql: dict[str, EditedSql] = {}
        # The tables whose code changed, and whose new SQL we lack.
        self.uncompiled: list[str] = []
        self._old_nodes, self._new_nodes = dict(old.nodes), dict(new.nodes)
        self._inlining_edits: set[str] = set()
        with_code = {
            each: node.depends_on for each, node in new.nodes.items() if node.kind in (*TRACED_KINDS, Kind.TEST)
        }
        for unique_id in parents_first(with_code):
            self._compare(old.nodes.get(unique_id), new.nodes[unique_id])

    def projects(self) -> tuple[Project, Project]:
        return replace(self._old, nodes=self._old_nodes), replace(self._new, nodes=self._new_nodes)

    def _compare(self, old: Node | None, new: Node) -> None:
        unique_id = new.unique_id
        if old and old.compiled_sql and new.compiled_sql and old.language == new.language == "sql":
            if not is_generic_test(new) or reads_variable(code_of(self._new, new)):
                self._compare_compiled(old, new)
            return
        if old and not (reason := self._changed_input(old, new)):
            self._lend_sql(old, new)
            return
        if old and new.language != "sql":
            self.reasons[unique_id] = f"{reason}, and only a query in SQL is compared by meaning."
        elif old:
            self.reasons[unique_id] = f"{reason}, and it was not compiled in both releases."
        if new.compiled_sql and new.language == "sql":
            self.sql[unique_id] = EditedSql(None, relocated(new, self._new, self._old))
        elif new.is_ephemeral:
            self._inlining_edits.add(unique_id)
        elif new.language == "sql" and not new.test:
            self.uncompiled.append(unique_id)

    def _changed_input(self, old: Node, new: Node) -> str | None:
        # dbt Core v1 and v2 write different code for the same generic test.
        if not is_generic_test(new) and not self._is_same_code(old, new):
            return "Its code changed"
        if set(old.depends_on) != set(new.depends_on):
            return "It depends on other nodes"
        if new.unique_id in self._macro_users:
            return "A macro that it calls changed"
        if inlined := self._inlining_edits.intersection(new.depends_on):
            self._inlining_edits.update([new.unique_id] if new.is_ephemeral else [])
            return f"It holds the SQL of {min(inlined)}, which changed"
        changed = self._variables.changed_in(code_of(self._new, new)) if new.language == "sql" else []
        return f"The value of {changed[0]} changed" if changed else None

    def _is_same_code(self, old: Node, new: Node) -> bool:
        if old.language == new.language == "sql":
            return is_same_template(old.raw_sql, new.raw_sql, self._new.adapter)
        return old.raw_sql.strip().splitlines() == new.raw_sql.strip().splitlines()

    def _lend_sql(self, old: Node, new: Node) -> None:
        """To the side that was not compiled, as after `dbt ls` or a partial run."""
        if new.language != "sql":
            return
        if old.compiled_sql:
            sql = relocated(old, self._old, self._new, even_if_renamed=True)
            self._new_nodes[new.unique_id] = replace(new, compiled_sql=sql)
        elif new.compiled_sql:
            sql = relocated(new, self._new, self._old, even_if_renamed=True)
            self._old_nodes[new.unique_id] = replace(old, compiled_sql=sql)

    def _compare_compiled(self, old: Node, new: Node) -> None:
        unique_id = new.unique_id
        now = Rendering.of(self._new, new, new.compiled_sql or "")
        is_edited = unique_id in self._macro_users or old.raw_sql != new.raw_sql
        if now.varying or is_edited:
            was = Rendering.of(self._old, old, relocated(old, self._old, self._new, even_if_renamed=True))
            if reason := self._hidden_edit(old, was, new, now):
                self.reasons[unique_id] = reason
            if now.varying and was.sql != now.sql:
                new = self._new_nodes[unique_id] = replace(new, compiled_sql=self._as_it_was(old, was, new, now))
        # Two values that could be guessed have one mask, so only their digests tell them apart.
        if MASK in (old.compiled_sql or "") and (changed := self._variables.changed_in(code_of(self._new, new))):
            self.reasons.setdefault(unique_id, f"The value of {changed[0]} changed.")
        if (sql := relocated(new, self._new, self._old)) != old.compiled_sql:
            self.sql[unique_id] = EditedSql(old.compiled_sql, sql)

    def _hidden_edit(self, old: Node, was: Rendering, new: Node, now: Rendering) -> str | None:
        if not (was.varying or now.varying):
            return None
        before, after = _with_statements(old, was), _with_statements(new, now)
        if not is_same_template(before, after, self._new.adapter):
            return "Its Jinja changed, in a part that depends on the run, the target or the warehouse."
        changed = self._changed_behind(new, after)
        return (
            changed and f"{changed} changed, and goes into Jinja that depends on the run, the target or the warehouse."
        )

    def _changed_behind(self, node: Node, code: str) -> str | None:
        """A macro that a part of the node's code calls, or a variable that either reads."""
        macros = {each.unique_id: each for each in called_macros(self._new, node)}
        words = words_in(" ".join(JINJA.findall(code)))
        called = [each for each, macro in macros.items() if macro.name.casefold() in words]
        if edited := [each for each in called if each in self._macro_users]:
            return f"The macro {macros[edited[0]].name}"
        used = reachable(called, lambda each: filter(macros.__contains__, macros[each].macros))
        changed = self._variables.changed_in("\n".join([code, *(macros[each].raw_sql for each in used)]))
        return f"The value of {changed[0]}" if changed else None

    def _as_it_was(self, old: Node, was: Rendering, new: Node, now: Rendering) -> str:
        def is_same(before: str, after: str) -> bool:
            return is_same_template(before, after, self._new.adapter) and not self._changed_behind(new, after)

        if new.unique_id in self.reasons:
            return now.sql
        is_unedited, code = not self._changed_input(old, new), code_of(self._new, new)
        if is_unedited and not (self._variables.are_unknown_in(code) or _READS_PROJECT.search(code)):
            return was.sql
        # The rest of the SQL may still show what we cannot tell from the inputs.
        sql, is_complete = spliced(was, now, is_same)
        return was.sql if is_unedited and not is_complete else sql


def _undeferred(project: Project) -> Project:
    """With SQL that reads the project's own tables, as it will once deployed. A deferred table has no known columns."""
    moved = {
        each: replace(node, compiled_sql=sql)
        for each, node in project.nodes.items()
        if node.compiled_sql and (sql := relocated(node, project, project, even_if_renamed=True)) != node.compiled_sql
    }
    return replace(project, nodes={**project.nodes, **moved}) if moved else project


def _with_statements(node: Node, rendering: Rendering) -> str:
    """Its varying Jinja, with each `set`, `do`, `if` and `for` that may feed or decide that, at any remove."""
    code, statements = dict.fromkeys(rendering.varying_code), _STATEMENT.findall(node.raw_sql)
    while True:
        words = words_in(" ".join(code))
        feeding = [each for each in statements if re.findall(r"\w+", each)[1].casefold() in words]
        more = [each for each in (*feeding, *rendering.around(code)) if each not in code]
        if not more:
            return "\n".join(code)
        code |= dict.fromkeys(more)
