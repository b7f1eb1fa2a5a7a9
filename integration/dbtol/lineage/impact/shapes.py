"""Which columns each table has before a change, and after it."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from attrs import evolve, frozen

from dbtol.lineage.code.warehouse_jinja import Template, asks_warehouse, only_selected_from, template_of
from dbtol.lineage.graph.column_graph import column_key
from dbtol.lineage.impact.change import Change
from dbtol.lineage.tables.standing_tables import standing_of
from dbtol.model import Kind, Lineage, Node, Star
from dbtol.model.graph_walks import reachable
from dbtol.warehouses import warehouse_for

_LEAVES_OUT = re.compile(r"\b(?:except|exclude)\b")


@frozen(slots=False)
class Shape:
    names: tuple[str, ...] = ()
    # `names` lists every column.
    whole: bool = False
    star: Star | None = None

    @staticmethod
    def of(lineage: Lineage) -> "Shape":
        return Shape(tuple(lineage.columns), lineage.whole, lineage.star)

    @cached_property
    def keys(self) -> list[str]:
        return list(map(column_key, self.names))

    def new_in(self, names: Iterable[str]) -> tuple[str, ...]:
        had = set(self.keys)
        return tuple({column_key(name): name for name in names if column_key(name) not in had}.values())


@frozen
class Reshape:
    """`lost` and `gained` hold what is known, also where not all of the columns are."""

    after: Shape
    lost: frozenset[str] = frozenset()
    gained: tuple[str, ...] = ()
    # Of a standing table: the keys of those that it keeps without its SQL, and of those that it does not take from it.
    kept: frozenset[str] = frozenset()
    withheld: frozenset[str] = frozenset()

    @staticmethod
    def by(before: Shape, lost: Collection[str], gained: Iterable[str] = ()) -> "Reshape":
        added = before.new_in(gained)
        names = (*(name for name in before.names if column_key(name) not in lost), *added)
        return Reshape(Shape(names, before.whole), frozenset(lost), added)

    @staticmethod
    def to(before: Shape, after: Shape) -> "Reshape":
        lost = set(before.keys) - set(after.keys) if after.whole else ()
        return Reshape(after, frozenset(lost), before.new_in(after.names) if before.whole else ())


class Shapes:
    def __init__(self, change: Change) -> None:
        self._change = change
        # The tables that have other columns once the change is deployed, or whose SQL has.
        self.reshaped: dict[str, Reshape] = {}

    def before(self, unique_id: str) -> Shape:
        """A source's columns are never all known, since its table may change at any time."""
        change = self._change
        if (node := change.old.nodes.get(unique_id)) is None or node.kind is Kind.SOURCE:
            return Shape()
        if node.kind is Kind.SEED:
            # Old artifacts that lie in the project's folder were given the header of today's file.
            is_doubtful = unique_id in change.edits and node.seed_header == change.new.nodes[unique_id].seed_header
            return Shape() if is_doubtful else self.declared(node)
        facts, compiled_at = change.old.tables.get(unique_id), change.old.generated_at
        if facts and compiled_at and facts.seen_at >= compiled_at and standing_of(node, change.adapter_of(node)):
            return Shape(tuple(each.name for each in facts.columns if "." not in each.name), bool(facts.columns))
        if (declared := self.declared(node)).whole:
            return declared
        lineage = change.old_lineage(unique_id)
        return Shape(tuple(lineage.columns), lineage.whole) if lineage else Shape()

    def after(self, unique_id: str) -> Shape:
        return self.reshaped[unique_id].after if unique_id in self.reshaped else self.before(unique_id)

    def declared(self, node: Node) -> Shape:
        """By a seed's header or a contract."""
        rules = warehouse_for(self._change.adapter_of(node)).sql
        if node.seed_header:
            # Only Snowflake's adapter leaves a seed's columns unquoted.
            return Shape(
                tuple(rules.spell_declared(name, rules.fold is not str.upper) for name in node.seed_header), True
            )
        promised = [each for each in node.columns if "." not in each.name] if node.has_contract else []
        return Shape(tuple(rules.spell_declared(each.name, each.quoted) for each in promised), bool(promised))

    def selected(self, node: Node, was: Lineage | None, now: Lineage | None, parents: Sequence[str]) -> Reshape:
        """What becomes of the columns that its SQL gives, of which `was` and `now` are the traces."""
        before = self.before(node.unique_id)
        old, new = Shape.of(was) if was else before, Shape.of(now) if now else self.declared(node)
        if was and asks_warehouse(self._change.new, node):
            return self._listed_anew(node, was, new, parents)
        if new.whole:
            return Reshape.to(old if old.whole or not before.whole else before, new)
        tables = [{each.unique_id for each in shape.star.tables} if shape.star else None for shape in (old, new)]
        if old.whole or now is None or tables[0] != tables[1]:
            return Reshape(new)
        lost, gained = set(old.keys), list(old.new_in(new.names))
        if old.star and new.star:
            lost |= new.star.excludes - old.star.excludes
            for passed in (self.reshaped[each] for each in tables[1] or () if each in self.reshaped):
                lost |= passed.lost - new.star.excludes
                gained += (name for name in passed.gained if column_key(name) not in new.star.excludes)
        return Reshape.by(before, lost.difference(new.keys), gained)

    def _listed_anew(self, node: Node, was: Lineage, compiled: Shape, parents: Sequence[str]) -> Reshape:
        """Jinja such as dbt_utils.star saw other tables than the deploy will, so only the names in its code count."""
        change, before = self._change, Shape.of(was)
        old, new = template_of(change.old, change.old.nodes[node.unique_id]), template_of(change.new, node)
        lost, gained = set(), [name for name in before.new_in(compiled.names) if new.has(name)]
        lost_above = self.lost_in(parents)
        for name, edges in was.columns.items():
            inputs = {(edge.table.unique_id, column_key(edge.column)) for edge in edges}
            if old.has(name):
                is_lost = compiled.whole and column_key(name) not in compiled.keys
            else:
                is_left_out = new.is_handed(name) and _LEAVES_OUT.search(new.handed)
                is_lost = bool(is_left_out or (inputs and inputs <= lost_above))
            lost.update([column_key(name)] if is_lost else [])
        if not all(map(old.has, before.names)) or was.star:
            # From a table that the Jinja does not see, a new column comes only through a `*`.
            unseen = only_selected_from(change.new, node) if compiled.whole else set()
            for each in filter(self.reshaped.__contains__, parents):
                is_seen = each not in unseen
                gained += (name for name in self.reshaped[each].gained if is_seen or column_key(name) in compiled.keys)
            lost.update(key for _, key in lost_above if was.star and key not in before.keys)
        found = Reshape.by(before, lost, gained)
        if set(found.after.keys) == set(compiled.keys):
            return evolve(found, after=compiled)
        is_whole = before.whole and not gained and node.unique_id not in change.sql
        return evolve(found, after=evolve(found.after, whole=is_whole))

    def lost_in(self, tables: Iterable[str]) -> set[tuple[str, str]]:
        return {(each, key) for each in tables if each in self.reshaped for key in self.reshaped[each].lost}

    def may_have_more(self, tables: Iterable[str]) -> bool:
        """Whether a list of their columns rests on a catalog.json, or on what Jinja found in some other tables."""
        project = self._change.new
        doubtful = []

        def behind_a_star(unique_id: str) -> Iterator[str]:
            node = project.nodes[unique_id]
            if node.kind is Kind.SOURCE:
                doubtful.append(unique_id in project.tables)
            elif node.kind is not Kind.SEED and not _names_all(template_of(project, node), self.after(unique_id)):
                doubtful.append(asks_warehouse(project, node))
                yield from filter(project.nodes.__contains__, node.depends_on)

        reachable(tables, behind_a_star)
        return any(doubtful)


def _names_all(template: Template, shape: Shape) -> bool:
    return all(map(template.has, shape.names))


def given_columns(node: Node, shape: Shape) -> Sequence[str] | None:
    """For the resolver: None unless all are known. A hook may add some."""
    return shape.names if shape.whole and not re.search(r"(?i)\badd\b", str(node.config.get("post-hook"))) else None
