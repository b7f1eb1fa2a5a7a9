"""Which real table a name in the SQL means."""

from collections.abc import Sequence

from sqlglot import exp

from dbtol.lineage.sql.row_schema import UNCHANGED, OpenTable, RowSchema, SqlColumn, UnlistedColumns, UnlistedReason
from dbtol.lineage.tables.ephemeral import CTE_PREFIX
from dbtol.lineage.tables.known_columns import TableColumns, key_of
from dbtol.model import Node, Relation, Table
from dbtol.warehouses.dialects import DialectRules

_NO_QUOTES = str.maketrans("", "", "\"'`[]")


class StatementTables:
    """The tables of one statement, numbered: the node's parents, then those that it names by hand."""

    def __init__(
        self, node: Node, parents: Sequence[Table], known: TableColumns, rules: DialectRules, *, in_full: bool
    ) -> None:
        self.all = list(parents)
        # The node's own table, if the SQL reads it.
        self.own_number: int | None = None
        self._node = node
        self._known = known
        self._rules = rules
        self._in_full = in_full
        self._rows: dict[int, RowSchema] = {}
        # What stands for each table on any target: its node, or else its name as written.
        self._meanings = [table.unique_id or table.relation.dotted for table in parents]
        self._numbers = {key_of(table.relation): number for number, table in enumerate(parents)}
        # What dbt wrote may have fewer parts, or be a file.
        for number, table in enumerate(parents):
            self._numbers.setdefault(table.relation.rendered.translate(_NO_QUOTES).lower(), number)

    def is_ephemeral_parent(self, cte_name: str) -> bool:
        """Whether the CTE is an ephemeral model that is traced as a table of its own."""
        return cte_name.startswith(CTE_PREFIX) and cte_name in self._numbers

    def parent_written(self, text: str) -> RowSchema | None:
        number = self._numbers.get(text.lower())
        return None if number is None else self._rows_of(number)

    def parent_reading(self, path: str) -> RowSchema | None:
        """A source that dbt-duckdb writes as a call, such as `read_csv('orders.csv')`."""
        numbers = (number for number, table in enumerate(self.all) if f"'{path}'" in table.relation.rendered)
        return next(map(self._rows_of, numbers), None)

    def named(self, parts: Sequence[exp.Identifier]) -> RowSchema:
        if rows := self.parent_written(".".join(part.name for part in parts)):
            return rows
        relation = self._completed(parts)
        key = key_of(relation)
        if key not in self._numbers:
            self._numbers[key] = len(self.all)
            own = self._node.relation
            if own and key_of(own) == key:
                self.own_number = len(self.all)
                self.all.append(Table(own, self._node.unique_id))
                self._meanings.append(self._node.unique_id)
            else:
                self.all.append(self._known.table_at(relation))
                self._meanings.append(repr([self._rules.spell(part.name, part.quoted) for part in parts]))
        return self._rows_of(self._numbers[key])

    def is_certain(self, number: int) -> bool:
        """Whether the table has just the columns that are listed."""
        return not self._rows[number].unlisted

    def column_meaning(self, table: str, name: str) -> str:
        return f"{table}\0{name.lower() if self._rules.fold is str else name}"

    def on_any_target(self, text: str) -> str:
        """Of a string such as `'{{ this }}'`."""
        if "." in text:
            tables = [(each.relation, each.unique_id) for each in self.all]
            for relation, unique_id in (*tables, (self._node.relation, self._node.unique_id)):
                if relation and relation.rendered and unique_id:
                    text = text.replace(relation.rendered, unique_id)
        return text

    def _completed(self, parts: Sequence[exp.Identifier]) -> Relation:
        """A short name is looked up where the node itself is built."""
        home = self._node.relation or next((table.relation for table in self.all), Relation("", "", ""))
        names = [self._rules.spell(part.name, part.quoted) for part in parts]
        written = [f'"{part.name}"' if part.quoted else part.name for part in parts]
        if len(names) >= 3:
            return Relation(names[0], ".".join(names[1:-1]) or "dbo", names[-1], ".".join(written))
        lent = [home.database, home.schema][: 3 - len(names)]
        lent_written = [f'"{part}"' if f'"{part}".' in home.rendered else part for part in lent if part]
        database, schema, identifier = *lent, *names
        return Relation(database, schema, identifier, ".".join(lent_written + written))

    def _rows_of(self, number: int) -> RowSchema:
        if number not in self._rows:
            table = self.all[number]
            known = self._known.names(table)
            meaning = self._meanings[number]
            fields = [SqlColumn(name, {(number, name): UNCHANGED}) for name in known.columns]
            for each in fields if self._in_full else ():
                each.meaning, each.copied = self.column_meaning(meaning, each.name), ((number, each.name),)
            before, _, ephemeral = table.relation.dotted.partition(CTE_PREFIX)
            base = OpenTable(number, ephemeral or before, number == self.own_number)
            reason = UnlistedReason.DATED if known.whole else UnlistedReason.OPEN
            unlisted = () if known.whole and not known.dated else (UnlistedColumns(reason, (base,), meaning=meaning),)
            self._rows[number] = RowSchema(fields, unlisted, meaning=meaning)
        return self._rows[number]
