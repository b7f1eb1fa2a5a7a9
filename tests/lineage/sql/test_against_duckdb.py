"""Generated queries, with DuckDB as the judge of their columns and of where each comes from.

Each cell of the tables holds its own column's name, and every generated expression joins text, so a result's
values spell out its inputs.
"""

import random
import re
from itertools import count

import duckdb
import pytest

from tests.lineage.projects import edges, trace

TABLES = {"t": ["a", "b", "c"], "u": ["a", "d"], "w": ["e", "b", "f", "g"]}


@pytest.fixture(scope="module")
def database():
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("attach ':memory:' as db; create schema db.raw")
        for table, columns in TABLES.items():
            cells = ", ".join(f"'<{table}.{column}>' as {column}" for column in columns)
            connection.execute(f"create table db.raw.{table} as select {cells}")
        yield connection


class Generator:
    """Each method gives SQL and the names of its columns."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = count()
        self.tables = {f"db.raw.{table}": columns for table, columns in TABLES.items()}

    def fresh(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def statement(self):
        ctes = []
        for _ in range(self.random.randrange(3)):
            name, (sql, columns) = self.fresh("cte"), self.query(1)
            renamed = [self.fresh("n") for _ in columns] if self.random.random() < 0.2 else []
            ctes.append(f"{name} {'(' + ', '.join(renamed) + ')' if renamed else ''} as ({sql})")
            self.tables[name] = renamed or columns
        return (f"with {', '.join(ctes)} " if ctes else "") + self.query(2)[0]

    def query(self, depth):
        sql, columns = self.select(depth)
        form = self.random.random()
        if form < 0.15:
            other, offered = self.source(depth - 1)
            items = ", ".join(self.expression(offered) for _ in columns)
            return f"({sql}) union all select {items} from {other}", columns
        if form < 0.25:
            other, more = self.select(depth - 1)
            return f"{sql} union all by name {other}", list(dict.fromkeys(columns + more))
        return sql, columns

    def source(self, depth):
        if depth > 0 and self.random.random() < 0.4:
            sql, columns = self.query(depth - 1)
            return f"({sql})", columns
        return self.random.choice(list(self.tables.items()))

    def select(self, depth):
        left, (sql, columns) = self.fresh("s"), self.source(depth)
        sql += f" as {left}"
        usable = [f"{left}.{column}" for column in columns]
        others = []
        if self.random.random() < 0.5:
            right, (joined, others) = self.fresh("s"), self.source(depth)
            sql += f" cross join {joined} as {right}"
            usable += [f"{right}.{column}" for column in others]
        usable += [
            self.random.choice([name, name.upper()]) for name in columns + others if (columns + others).count(name) == 1
        ]
        items, names = self.star(left, columns, usable) if self.random.random() < 0.5 else ([], [])
        for _ in range(self.random.randint(0 if items else 1, 3)):
            # An alias may take a column's name, which must not change what that name means.
            name = self.random.choice([self.fresh("x"), *(set(columns[:1]) - set(names))])
            items.append(f"{self.expression(usable)} as {name}")
            names.append(name)
            if name not in columns:
                usable.append(name)
        return f"select {', '.join(items)} from {sql}", names

    def star(self, alias, columns, usable):
        chosen, new = self.random.choice(columns), self.fresh("r")
        forms = [
            (f"{alias}.*", columns),
            (f"{alias}.* replace ({self.expression(usable)} as {chosen})", columns),
            (f"{alias}.* rename ({chosen} as {new})", [new if name == chosen else name for name in columns]),
            (f"{alias}.* exclude ({chosen})", [name for name in columns if name != chosen]),
        ]
        sql, names = self.random.choice([form for form in forms if form[1]])
        return [sql], list(names)

    def expression(self, usable):
        one, two = self.random.choice(usable), self.random.choice(usable)
        return self.random.choice(
            [
                one,
                f"({one})",
                "'constant'",
                f"concat({one}, {two})",
                f"cast({one} as text)",
                f"list_transform([{one}], lambda item: concat(item, {two}))[1]",
                "(select max(q.d) from db.raw.u as q)" if self.random.random() < 0.2 else one,
            ]
        )


@pytest.mark.parametrize("seed", range(10))
def test_columns_and_their_inputs_are_duckdbs(database, seed):
    for offset in range(40):
        sql = Generator(seed * 1000 + offset).statement()
        try:
            result = database.execute(sql)
        except duckdb.BinderException as error:
            assert "subquery" in str(error), sql  # DuckDB cannot reuse the alias of one.
            continue
        names, rows = [column[0] for column in result.description], result.fetchall()
        expected = {name: set(re.findall("<(.+?)>", str([row[at] for row in rows]))) for at, name in enumerate(names)}
        lineage = trace(sql, {f"db.raw.{table}": columns for table, columns in TABLES.items()})
        assert (list(edges(lineage).items()), lineage.gaps) == (list(expected.items()), ()), sql
        # Without the tables' columns less is found, but nothing else, and a loss is reported.
        blind = trace(sql, {})
        found = {name.lower(): {each.lower() for each in inputs} for name, inputs in edges(blind).items()}
        assert blind.gaps or all(inputs <= found[name] for name, inputs in expected.items()), sql
        # The manual states these two assumptions.
        assumed = "by name" in sql or any("taken for an alias" in gap for gap in blind.gaps)
        assert assumed or all(inputs <= expected[name] for name, inputs in found.items()), sql


def judged(database, sql):
    result = database.execute(sql)
    names, rows = [column[0] for column in result.description], result.fetchall()
    return [(name, set(re.findall("<(.+?)>", str([row[at] for row in rows])))) for at, name in enumerate(names)]


def traced(sql, dialect="duckdb"):
    lineage = trace(sql, {f"db.raw.{table}": columns for table, columns in TABLES.items()}, dialect)
    assert not lineage.gaps, sql
    return list(edges(lineage).items())


@pytest.mark.parametrize(
    "sql",
    [
        "from query_table('db.raw.t')",
        "from query_table(['db.raw.t', 'db.raw.u'], true)",
        "with s as (select b, a from db.raw.t) select q.p from query_table(['s', 'db.raw.u']) as q (p)",
        "select concat(a, t.b).trim().concat(c) as v, (a || c).trim() as w, [a].list_transform(lambda x: x || b) as l "
        "from db.raw.t",
    ],
)
def test_forms_that_duckdb_runs(database, sql):
    assert traced(sql) == judged(database, sql)


def nested_value(rng, depth, is_json):
    """SQL that builds nested data, and the ways to a part of it."""
    if depth == 0:
        return rng.choice(TABLES["w"]), [[]]
    parts = {key: nested_value(rng, rng.randrange(depth), is_json) for key in rng.sample("klm", 2)}
    pairs = [(f"'{key}'", sql) for key, (sql, _) in parts.items()]
    ways = [[], *([key, *way] for key, (_, inner) in parts.items() for way in inner)]
    if is_json:
        sql = f"json_object({', '.join(', '.join(pair) for pair in pairs)})"
    else:
        sql = f"{{{', '.join(': '.join(pair) for pair in pairs)}}}"
    return (f"[{sql}]", [[0, *way] for way in ways]) if rng.random() < 0.3 else (sql, ways)


def test_parts_of_objects_are_duckdbs(database):
    rng = random.Random(5)
    for _ in range(100):
        is_json = rng.random() < 0.5
        built, ways = nested_value(rng, 3, is_json)
        read = "(to_json(o))" if is_json or rng.random() < 0.3 else "(o)"
        for step in rng.choice(ways):
            if "to_json" in read:
                read = f"({read} -> 0)" if step == 0 else rng.choice([f"({read} -> '$.{step}')", f"({read}).{step}"])
            else:
                forms = [f"{read}['{step}']", f"({read}).{step}", f"struct_extract({read}, '{step}')"]
                read = f"{read}[1]" if step == 0 else rng.choice(forms)
        sql = f"select {read} as v, concat({read}, '') as w from (select {built} as o from db.raw.w)"
        assert traced(sql) == judged(database, sql), sql


def piped(rng):
    """A pipe, and the nested query that means the same."""
    pipe = query = "from db.raw.w"
    columns = list(TABLES["w"])
    for step in range(6):
        (one, two), new = rng.sample(columns, 2), f"n{step}"
        others = [each for each in columns if each != one]
        operator, select, columns = rng.choice(
            [
                (f"extend concat({one}, {two}) {new}", f"*, concat({one}, {two}) {new} from @", [*columns, new]),
                (f"set {one} = concat({two}, '')", f"* replace (concat({two}, '') as {one}) from @", columns),
                (f"rename {one} as {new}", f"* rename ({one} as {new}) from @", [*others, new]),
                (f"extend {two} {new} |> drop {one}", f"* exclude ({one}), {two} {new} from @", [*others, new]),
                (f"as s |> select s.{one} as {two}, {two} as {one}", f"{one} {two}, {two} {one} from @", [one, two]),
                (
                    f"aggregate max({one}) {new} group by {two}",
                    f"{two}, max({one}) {new} from @ group by 1",
                    [two, new],
                ),
                (f"where {one} > '' |> order by {two} |> limit 9", "* from @", columns),
                (
                    f"cross join (from db.raw.u |> select d as {new})",
                    f"* from @, (select d as {new} from db.raw.u)",
                    [*columns, new],
                ),
                (
                    f"select {one}, {two} |> union all (from db.raw.u)",
                    f"{one}, {two} from @ union all from db.raw.u",
                    [one, two],
                ),
            ]
        )
        pipe, query = f"{pipe} |> {operator}", "select " + select.replace("@", f"({query})")
    return pipe, query


def test_a_pipe_gives_what_its_nested_query_does(database):
    rng = random.Random(7)
    for _ in range(60):
        pipe, query = piped(rng)
        assert traced(pipe, "bigquery") == judged(database, query), pipe
