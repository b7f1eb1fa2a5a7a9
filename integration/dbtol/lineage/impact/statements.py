"""How the result of one node's SQL differs after a change, and whether the warehouse will refuse it."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from dbtol.lineage.code.hidden_reads import mentions, without_comments
from dbtol.lineage.code.run_dependence import branch_words
from dbtol.lineage.code.warehouse_jinja import (
    asks_warehouse,
    lists_columns,
    only_selected_from,
    queries_rows,
    template_of,
)
from dbtol.lineage.graph.column_graph import all_inputs, column_key
from dbtol.lineage.graph.node_lineage import ALL_COLUMNS
from dbtol.lineage.impact.change import Change, Difference, Failure, is_named_alike
from dbtol.lineage.impact.shapes import Reshape, Shape, Shapes, given_columns
from dbtol.lineage.limits import UntraceableError
from dbtol.lineage.resolver import resolve
from dbtol.lineage.statement import Fault, Meaning, Need, SqlFault, Statement
from dbtol.model import Kind, Node, Project
from dbtol.model.graph_walks import reachable
from dbtol.model.project import TABLE_KINDS
from dbtol.warehouses import warehouse_for
from dbtol.wording import listed

_NOT_COMPARED = Difference("Its SQL has a form that is not compared by meaning.")
_SHOWN_FAULTS = 5


def column_difference(before: Mapping[str, object], after: Mapping[str, object]) -> Difference | None:
    """Each has what a column holds, by its name."""
    was, now = ({column_key(name): value for name, value in each.items()} for each in (before, after))
    kinds = {
        "New": [name for name in after if column_key(name) not in was],
        "Gone": [name for name in before if column_key(name) not in now],
        "Changed": [name for name, value in after.items() if was.get(column_key(name), value) != value],
    }
    said = [f"{kind}: {listed(names, len(names))}." for kind, names in kinds.items() if names]
    return Difference(" ".join(said), tuple(name for names in kinds.values() for name in names)) if said else None


def missing(names: Sequence[str]) -> Failure | None:
    said = (Fault.MISSING.value.format(name) for name in names[:_SHOWN_FAULTS])
    return Failure(" ".join(said), tuple(names)) if names else None


def tables_of(project: Project, node: Node, others: Sequence[str]) -> list[str]:
    """Its parents and `others`, with those of the ephemeral models that its SQL holds."""
    nodes = project.nodes

    def inlined(each: str) -> Sequence[str]:
        return nodes[each].depends_on if each in nodes and nodes[each].is_ephemeral else ()

    found = reachable([*node.depends_on, *others], inlined)
    return [each for each in found if Kind.of(each) in TABLE_KINDS and each in nodes]


class SqlChange:
    """Of a model, a snapshot or a test that is new, whose SQL was edited, or whose parents have other columns."""

    def __init__(self, change: Change, shapes: Shapes, node: Node, undeclared: Sequence[str]) -> None:
        """`undeclared` are the tables that it may read without ref()."""
        self._change = change
        self._shapes = shapes
        self._node = node
        self._old = old = change.old.nodes.get(node.unique_id)
        self._undeclared = undeclared
        self._edited = edited = change.sql.get(node.unique_id)
        self._old_sql = edited.old if edited else old.compiled_sql if old else None
        self._sql = edited.new if edited else node.compiled_sql and self._old_sql
        self.parents = tables_of(change.new, node, undeclared)
        self._reshapes = {each: shapes.reshaped[each] for each in self.parents if each in shapes.reshaped}
        self._asks = asks_warehouse(change.new, node)
        self._statements: list[tuple[object, Statement | None]] = []

    @cached_property
    def _asked_reshapes(self) -> list[str]:
        """The tables with other columns about which its Jinja may ask."""
        if not (self._asks and self._reshapes):
            return []
        project, node = self._change.new, self._node
        inlined = set(tables_of(project, node, ())).difference(node.depends_on)
        unseen = only_selected_from(project, node) | inlined
        return [each for each in self._reshapes if each not in unseen]

    @cached_property
    def _before(self) -> Statement | None:
        project = self._change.old
        tables = tables_of(project, self._old, self._undeclared) if self._old else []
        return self._resolved(self._old_sql, project, {each: self._shapes.before(each) for each in tables})

    @cached_property
    def _after(self) -> Statement | None:
        return self._resolved(self._sql, self._change.new, {each: self._shapes.after(each) for each in self.parents})

    @cached_property
    def _without_losses(self) -> Statement | None:
        """The new SQL, over tables that still have what they lose. That shows what it needs of them."""
        if not any(each.lost for each in self._reshapes.values()):
            return self._after
        if not self._edited:
            return self._before
        shapes = {each: self._shapes.after(each) for each in self.parents}
        for each, after in shapes.items():
            shapes[each] = Shape((*after.names, *after.new_in(self._shapes.before(each).names)), after.whole)
        return self._resolved(self._sql, self._change.new, shapes)

    def _resolved(self, sql: str | None, project: Project, shapes: Mapping[str, Shape]) -> Statement | None:
        def as_named(node: Node) -> Node:
            old = self._change.old.nodes.get(node.unique_id)
            return old if old and is_named_alike(old, node) else node

        # An ephemeral model that was not compiled is read as a part of the SQL.
        nodes = (node for each in shapes if (node := project.nodes[each]).compiled_sql or not node.is_ephemeral)
        tables = [(as_named(node), given_columns(node, shapes[node.unique_id])) for node in nodes]
        if not sql:
            return None
        own = project.nodes[self._node.unique_id]
        own = replace(own, relation=as_named(own).relation)
        # Over a table whose columns are not all known, such as a source, the question is the same before and after.
        question = (sql, own, tables)
        for asked, statement in self._statements:
            if asked == question:
                return statement
        try:
            statement = resolve(own, sql, self._change.adapter_of(own), tables, self._change.cache)
        except UntraceableError:
            statement = None
        self._statements.append((question, statement))
        return statement

    def selected(self) -> Reshape:
        after = self._without_losses if self._asks else self._after
        was, now = (each.lineage if each else None for each in (self._before, after))
        return self._shapes.selected(self._node, was, now, self.parents)

    def difference(self, selected: Reshape) -> Difference | None:
        before, after = self._before, self._after
        if not (self._sql and self._node.language == "sql"):
            return Difference("It reads a table that has other columns.") if self._reshapes else None
        if not self._old_sql:
            return Difference("It was not compiled in both releases.")
        if self._asked_reshapes and lists_columns(self._change.new, self._node):
            return Difference(f"Its Jinja may list the columns of {self._asked_reshapes[0]}, which has others.")
        if kept := self._kept_input():
            return Difference(f"It reads {kept}, which new rows leave empty.")
        is_comparable = self._is_same_text or ALL_COLUMNS not in branch_words(self._node)
        if not (before and after and before.meaning and after.meaning and is_comparable):
            return None if self._is_same_text and not self._reshapes else _NOT_COMPARED
        return self._by_meaning(before.meaning, after.meaning, selected) or self._beside_meaning(selected)

    @cached_property
    def _is_same_text(self) -> bool:
        from dbtol.lineage.sql.text import significant_tokens

        rules = warehouse_for(self._change.adapter_of(self._node)).sql
        old, new = self._old_sql or "", self._sql or ""
        return old == new or significant_tokens(old, rules) == significant_tokens(new, rules)

    def _kept_input(self) -> str | None:
        """The new release's graph has no edges from a column that only a standing table still has."""
        kept = {(each, key) for each, reshape in self._reshapes.items() for key in reshape.kept}
        if not kept or self._after is None:
            return None
        lineage = self._after.lineage
        edges = {
            (each.table.unique_id, column_key(each.column)) for found in lineage.columns.values() for each in found
        }
        read = (each for each in sorted(kept) if each in edges or not lineage.whole or self._after.needs.of(each))
        return next(map(".".join, read), None)

    def _by_meaning(self, before: Meaning, after: Meaning, selected: Reshape) -> Difference | None:
        if before.rows != after.rows:
            return Difference("Its query picks, joins, groups or sorts its rows in another way.")
        if before.columns == after.columns:
            return None
        if self._node.snapshot:
            return Difference("Its query changed, and a snapshot keeps every change as a row.")
        was, now = ([column_key(name) for name, _ in each.columns] for each in (before, after))
        has_twins = len(set(was)) < len(was) or len(set(now)) < len(now)
        if has_twins or before.unknown != after.unknown or (was != now and not selected.after.whole):
            return Difference("Its columns changed, and not all of them are known.")
        by_name = ({name: (name, value) for name, value in each.columns} for each in (before, after))
        return column_difference(*by_name) or Difference("Its columns are in another order.", ())

    def _beside_meaning(self, selected: Reshape) -> Difference | None:
        from dbtol.lineage.sql.text import stray_commas

        if selected.lost or selected.gained:  # A `*` over unknown columns means the same, whichever they are.
            return column_difference(dict.fromkeys(sorted(selected.lost)), dict.fromkeys(selected.gained))
        rules = warehouse_for(self._change.adapter_of(self._node)).sql
        if self._edited and stray_commas(self._sql or "", rules) > stray_commas(self._old_sql or "", rules):
            return Difference("It has a new comma that nothing follows, which some warehouses refuse.", ())
        return None

    def failure(self) -> Failure | None:
        if self._after is None:
            return self._untraced_failure()
        # The old SQL ran, so a fault that it has too is our misreading.
        known = {(each.fault, each.name.lower()) for each in (self._before.faults if self._before else ())}
        faults = [each for each in self._after.faults if (each.fault, each.name.lower()) not in known]
        faults = list(filter(self._is_real, faults))
        names = tuple(each.name for each in faults if each.fault not in (Fault.UNION, Fault.POSITION, Fault.AGGREGATE))
        found = (
            Failure(" ".join(each.message for each in faults[:_SHOWN_FAULTS]), names) if faults else self._unmet_need()
        )
        for table, reshape in self._reshapes.items():
            if found and (withheld := reshape.withheld.intersection(map(column_key, found.columns))):
                reason = f"It reads {min(withheld)}, which {table} lacks until a full refresh."
                return Failure(reason, found.columns, until_refresh=True)
        return found

    def _is_real(self, fault: SqlFault) -> bool:
        key = column_key(fault.name)
        if fault.fault is Fault.MISSING and any(key in each.lost | each.withheld for each in self._reshapes.values()):
            return self._insists_on(key)
        if not fault.is_sure:
            return False
        if self._asks and fault.fault in (Fault.AGGREGATE, Fault.UNGROUPED):
            return not lists_columns(self._change.new, self._node) and self._asks_as_before
        if self._asks:
            is_missing = fault.fault is Fault.MISSING
            return is_missing and (self._cannot_supply(key) or (self._renders_as_before(key) and self._is_inner(fault)))
        if fault.fault is Fault.DUPLICATE:
            return self._node.kind is Kind.MODEL and not self._node.is_ephemeral
        return fault.fault is not Fault.MISSING or not self._shapes.may_have_more(self.parents) or self._is_inner(fault)

    def _is_inner(self, fault: SqlFault) -> bool:
        """Whether it is there whatever columns the parents have, as where a CTE lacks one."""
        statement = self._resolved(self._sql, self._change.new, dict.fromkeys(self.parents, Shape()))
        return statement is not None and fault in statement.faults

    def _renders_as_before(self, key: str) -> bool:
        """Whether the Jinja that asks has left the name out nowhere that the old SQL had it."""
        if not (self._old and self._asks_as_before and mentions(self._old_sql or "", key)):
            return False
        was, now = template_of(self._change.old, self._old), template_of(self._change.new, self._node)
        return now.times_made(key, self._sql or "") >= was.times_made(key, self._old_sql or "")

    @cached_property
    def _asks_as_before(self) -> bool:
        if self._old is None or self._asked_reshapes:
            return False
        return template_of(self._change.old, self._old).handed == template_of(self._change.new, self._node).handed

    def _cannot_supply(self, key: str) -> bool:
        """Its Jinja may have found no table, and so have left out a column that the deploy will have."""
        project, shapes = self._change.new, [self._shapes.after(each) for each in self.parents]
        template = template_of(project, self._node)
        # A word such as `name` is also in the macros' own code, so it is gone if the edit took one away.
        was_handed = template_of(self._change.old, self._old).handed if self._old else ""
        is_handed = template.is_handed(key) and template.handed.count(f'"{key}"') >= was_handed.count(f'"{key}"')
        if queries_rows(project, self._node) or is_handed:
            return False
        # Fivetran's staging models hand it every name that it is to select.
        if any(map(template.is_handed, self._shapes.before(self._node.unique_id).names)):
            return True
        return all(each.whole and key not in each.keys for each in shapes) and not self._shapes.may_have_more(
            self.parents
        )

    def _insists_on(self, key: str) -> bool:
        if not self._asks:
            return True
        template = template_of(self._change.new, self._node)
        if not self._asked_reshapes:  # Only Jinja that sees the loss can do without the column.
            return mentions(template.written, key)
        is_elsewhere = any(key in self._shapes.after(each).keys for each in self.parents)
        return template.insists_on(key, self._sql or "", is_elsewhere=is_elsewhere)

    def _unmet_need(self) -> Failure | None:
        """Where a table of unknown columns keeps the resolver from seeing a fault."""
        if (statement := self._without_losses) is None:
            return None
        gone = {(each, key) for each, found in self._reshapes.items() for key in found.lost | found.withheld}
        gained = {column_key(name) for each in self._reshapes.values() for name in each.gained}
        needs = {each: statement.needs.of(each, gone) for each in sorted(gone)}
        named = (key for (_, key), need in needs.items() if need is Need.NAMED and key not in gained)
        if failure := missing([key for key in dict.fromkeys(named) if self._insists_on(key)]):
            return failure
        for (table, key), need in needs.items():
            is_unseen = not (self._reshapes[table].after.whole and self._after and self._after.meaning)
            if need is Need.COUNTED and is_unseen and not (gained or self._edited or self._asks):
                return Failure(
                    f"It takes the columns of {table} by position, so it fails or reads the wrong ones.", (key,)
                )
        return None

    def _untraced_failure(self) -> Failure | None:
        """Of Python, or of SQL that is missing or does not parse."""
        lineage = self._change.old_lineage(self._node.unique_id)
        read = {(each.table, column_key(each.column)) for each in (all_inputs(lineage) if lineage else ())}
        code = without_comments(self._sql or self._node.raw_sql)
        return missing(sorted({key for _, key in self._shapes.lost_in(self.parents) & read if mentions(code, key)}))
