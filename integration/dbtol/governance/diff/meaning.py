"""How the result of one node's SQL differs between two releases, and whether the warehouse will refuse it."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from dbtol.governance.diff.release import Release
from dbtol.governance.diff.rendering import SqlPair, with_real_tables
from dbtol.lineage.column_graph import column_key
from dbtol.lineage.limits import UntraceableError
from dbtol.lineage.node_lineage import ALL_COLUMNS
from dbtol.lineage.run_dependence import asks_warehouse, branch_words
from dbtol.lineage.sql.text import significant_tokens, stray_commas
from dbtol.lineage.statement import Fault, Meaning, Need, SqlFault, Statement
from dbtol.model import Kind, Node
from dbtol.model.graph_walks import reachable
from dbtol.warehouses import warehouse_for
from dbtol.wording import listed

_NOT_COMPARED = "Its SQL has a form that is not compared by meaning."
_UNKNOWN_COLUMNS = "Its columns changed, and not all of them are known."
_OTHER_ROWS = "Its query picks, joins, groups or sorts its rows in another way."
_SHOWN_FAULTS = 5


class Difference(NamedTuple):
    reason: str
    # Those that are new, gone or hold other values. ALL_COLUMNS if the rows may differ.
    columns: tuple[str, ...] = (ALL_COLUMNS,)


class Comparison(NamedTuple):
    difference: Difference | None = None
    # Why it will fail, with the columns at fault.
    failure: Difference | None = None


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


def _hook_adds(node: Node) -> bool:
    """Whether a hook may add columns to its table."""
    return bool(re.search(r"(?i)\badd\b", str(node.config.get("post-hook"))))


class SqlComparer:
    def __init__(self, old: Release, new: Release, edited_seeds: frozenset[str]) -> None:
        self._old = old
        self._new = new
        self._edited_seeds = edited_seeds
        self._rules = warehouse_for(new.project.adapter).sql
        self._tokens = partial(significant_tokens, rules=self._rules)

    def compare(self, unique_id: str, edited: SqlPair | None) -> Comparison:
        """For a compiled node that is new, whose SQL was `edited`, or whose parents have other columns."""
        old, new = self._old.project.nodes.get(unique_id), self._new.project.nodes[unique_id]
        after = self._statement(self._new, new, edited and edited.new)
        if old is None or not old.compiled_sql or old.language != "sql":
            return Comparison(Difference("It was not compiled in both releases."), self._failure(new, None, after))
        before = self._statement(self._old, old, edited and edited.old)
        is_same_text = not edited or self._tokens(edited.old) == self._tokens(edited.new)
        failure = self._failure(new, before, after)
        if is_same_text and before and not failure:
            failure = self._lost_input(new, before)
        if (
            before
            and after
            and before.meaning
            and after.meaning
            and (is_same_text or ALL_COLUMNS not in branch_words(new))
        ):
            difference = self._difference(new, before.meaning, after.meaning)
            if (
                edited
                and not difference
                and stray_commas(edited.new, self._rules) > stray_commas(edited.old, self._rules)
            ):
                difference = Difference("It has a new comma that nothing follows, which some warehouses refuse.", ())
            return Comparison(difference, failure)
        is_same = is_same_text and not any(map(self.is_reshaped, self._parents(self._new, new)))
        return Comparison(None if is_same else Difference(_NOT_COMPARED), failure)

    def _statement(self, release: Release, node: Node, neutral_sql: str | None) -> Statement | None:
        assert release.statement
        try:
            return release.statement(
                node.unique_id, neutral_sql and with_real_tables(neutral_sql, release.project, node)
            )
        except UntraceableError:
            return None

    def is_reshaped(self, unique_id: str) -> bool:
        """Whether its table has other columns, as far as they are known."""
        before, after = (self.columns(release, unique_id) for release in (self._old, self._new))
        return (before and list(map(column_key, before))) != (after and list(map(column_key, after)))

    def lost_columns(self, unique_id: str) -> set[str]:
        before, after = (self.columns(release, unique_id) for release in (self._old, self._new))
        return set(map(column_key, before)) - set(map(column_key, after)) if before and after else set()

    def columns(self, release: Release, unique_id: str) -> Sequence[str] | None:
        """None unless all are known. A source's never are, since its table may change at any time."""
        node = release.project.nodes.get(unique_id)
        if node is None or node.kind is Kind.SOURCE:
            return None
        if node.kind is Kind.SEED:
            # Old artifacts that lie in the project's folder were given the header of today's file.
            is_doubtful = release is self._old and unique_id in self._edited_seeds
            if is_doubtful and node.seed_header == self._new.project.nodes[unique_id].seed_header:
                return None
            quoted = self._rules.fold is not str.upper
            return node.seed_header and [self._rules.spell_declared(name, quoted) for name in node.seed_header]
        if node.has_contract and node.columns:
            return [self._rules.spell_declared(each.name, each.quoted) for each in node.columns]
        lineage = release.lineages.get(unique_id)
        if lineage is None or not lineage.whole or _hook_adds(node):
            return None
        return list(lineage.columns)

    def _parents(self, release: Release, node: Node) -> list[str]:
        """With those of the ephemeral models that are read as part of its own SQL."""
        nodes = release.project.nodes

        def inlined(each: str) -> Sequence[str]:
            return nodes[each].depends_on if each in nodes and nodes[each].is_ephemeral else ()

        return [each for each in reachable(node.depends_on, inlined) if each in nodes]

    def _difference(self, node: Node, before: Meaning, after: Meaning) -> Difference | None:
        if before.rows != after.rows:
            return Difference(_OTHER_ROWS)
        if before.columns == after.columns:
            return None
        if node.snapshot:
            return Difference("Its query changed, and a snapshot keeps every change as a row.")
        was, now = ([column_key(name) for name, _ in each.columns] for each in (before, after))
        is_known = all(self.columns(release, node.unique_id) for release in (self._old, self._new))
        has_twins = len(set(was)) < len(was) or len(set(now)) < len(now)
        if has_twins or before.unknown != after.unknown or (was != now and not is_known):
            return Difference(_UNKNOWN_COLUMNS)
        by_name = ({name: (name, value) for name, value in each.columns} for each in (before, after))
        return column_difference(*by_name) or Difference("Its columns are in another order.", ())

    def _failure(self, node: Node, before: Statement | None, after: Statement | None) -> Difference | None:
        if after is None or self._may_compile_otherwise(node):
            return None
        known_faults = {(each.fault, each.name.lower()) for each in (before.faults if before else ())}
        parents = self._parents(self._new, node)
        lost = {name for each in parents for name in self.lost_columns(each)}
        if not self._edited_seeds.isdisjoint(parents):
            known_faults = set()

        def is_real(fault: SqlFault) -> bool:
            # The old SQL ran, so a fault that it has too is our misreading.
            if (fault.fault, fault.name.lower()) in known_faults:
                return False
            if fault.fault is Fault.DUPLICATE:
                return fault.is_sure and node.kind is Kind.MODEL and not node.is_ephemeral
            # A column may have come to a source since catalog.json was written, or a hook may add it.
            may_lack = self._rests_on_catalog(node) or any(
                _hook_adds(self._new.project.nodes[each]) for each in parents
            )
            is_doubtful = not fault.is_sure or (fault.fault in (Fault.MISSING, Fault.POSITION) and may_lack)
            return not is_doubtful or column_key(fault.name) in lost

        if faults := list(filter(is_real, after.faults)):
            names = tuple(each.name for each in faults if each.fault not in (Fault.UNION, Fault.POSITION))
            return Difference(" ".join(each.message for each in faults[:_SHOWN_FAULTS]), names)
        return None

    def contract_failure(self, node: Node) -> Difference | None:
        lineage = self._new.lineages.get(node.unique_id) if node.has_contract and node.columns else None
        if lineage is None or not lineage.whole or self._may_compile_otherwise(node):
            return None
        promised = {column_key(each.name.partition(".")[0]) for each in node.columns}
        if odd := sorted(promised ^ set(map(column_key, lineage.columns))):
            return Difference(f"Its SQL and its contract disagree on {listed(odd, len(odd))}.", tuple(odd))
        return None

    def _lost_input(self, node: Node, before: Statement) -> Difference | None:
        """For the same SQL as before, where a table of unknown columns hides that one is missing."""
        lost = {(each, name) for each in self._parents(self._new, node) for name in self.lost_columns(each)}
        names = sorted({column[1] for column in lost if before.needs.of(column, lost) is Need.NAMED})
        if not names or self._may_compile_otherwise(node):
            return None
        return Difference(Fault.MISSING.value.format(names[0]), tuple(names))

    def _may_compile_otherwise(self, node: Node) -> bool:
        """Jinja such as dbt_utils.star saw the tables as they were before the change, also in a model above."""
        project = self._new.project
        parents = (project.nodes[each] for each in self._parents(self._new, node))
        return asks_warehouse(project, node) or any(asks_warehouse(project, each) for each in parents)

    def _rests_on_catalog(self, node: Node) -> bool:
        project = self._new.project
        if not project.tables:
            return False
        above = reachable(
            [node.unique_id], lambda each: project.nodes[each].depends_on if each in project.nodes else ()
        )
        return any(Kind.of(each) is Kind.SOURCE and each in project.tables for each in above)
