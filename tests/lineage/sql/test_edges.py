"""Formulas, and the columns that decide which rows come out."""

import pytest

from tests.lineage.projects import influences, trace

SCHEMA = {"db.raw.t": ["a", "b", "c"], "db.raw.u": ["a", "d"]}


@pytest.mark.parametrize(
    ("dialect", "sql", "formula", "aggregated"),
    [
        ("duckdb", "select b, coalesce(a,  0) as v from db.raw.t", "coalesce(a,  0)", False),
        (
            "duckdb",
            "select case -- why\n when a then 'x  y' /* no */\n end as v from db.raw.t",
            "case when a then 'x  y' end",
            False,
        ),
        (
            "duckdb",
            "with s as (select a / 100 as p from db.raw.t), r as (select p as q from s) select sum(q) as v from r",
            "a / 100 → sum(q)",
            True,
        ),
        ("duckdb", "select a / sum(a) over () as v from db.raw.t", "a / sum(a) over ()", False),
        ("duckdb", "select a + 1 v from db.raw.t", "a + 1", False),
        ("duckdb", "select b as w, v: a + 1 from db.raw.t", "a + 1", False),
        ("duckdb", "select all a + 1 as v from db.raw.t", "a + 1", False),
        ("duckdb", "select * replace (a + 1 as v) from (select a, b as v from db.raw.t)", "a + 1", False),
        ("duckdb", "select 'é😀' as e, a || 'ü' as v from db.raw.t", "a || 'ü'", False),
        ("duckdb", "\ufeffselect a\r\n\t+ 1 as v\r\nfrom db.raw.t;\r\n-- end", "a + 1", False),
        ("postgres", "select distinct on (b, c) a + 1 as v from db.raw.t", "a + 1", False),
        ("tsql", "select top 5 a + 1 as v from db.raw.t", "a + 1", False),
        ("tsql", "select b as w, v = a + 1 from db.raw.t", "a + 1", False),
        (
            "bigquery",
            "select struct<p int64, q int64>(a, 1) as v from db.raw.t",
            "CAST(STRUCT(a, 1) AS STRUCT<p INT64, q INT64>)",
            False,
        ),
        ("bigquery", "select v from db.raw.t, unnest(a) as v", "UNNEST(a)", False),
    ],
)
def test_formula(dialect, sql, formula, aggregated):
    (edge,) = trace(sql, SCHEMA, dialect).columns["v"]
    assert (edge.formula, edge.aggregated) == (formula, aggregated)


@pytest.mark.parametrize("alias", ["as v", "v"])
def test_a_long_formula_is_cut_between_tokens(alias):
    (edge,) = trace(f"select concat(a, '{'secret' * 200}') {alias} from db.raw.t", SCHEMA).columns["v"]
    assert edge.formula.lower() == "concat(a, …"


def test_a_long_chain_of_formulas_keeps_its_end():
    steps = ", ".join(f"s{n + 1} as (select a + {n} as a from s{n})" for n in range(300))
    (edge,) = trace(f"with s0 as (select a from db.raw.t), {steps} select a from s300", SCHEMA).columns["a"]
    assert len(edge.formula) < 1100
    assert edge.formula.startswith("… → ") and edge.formula.endswith("a + 298 → a + 299")


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        ("duckdb", "select 1 as v from db.raw.t join db.raw.u on t.b = d where c", "JOIN t.b, JOIN u.d, FILTER t.c"),
        ("duckdb", "select b from db.raw.t join db.raw.u using (a)", "JOIN t.a, JOIN u.a"),
        ("duckdb", "select b from db.raw.t natural join db.raw.u", "JOIN t.a, JOIN u.a"),
        (
            "duckdb",
            "select a + 1 as k, sum(b) as s from db.raw.t group by 1 having max(c) order by s",
            "GROUP_BY t.a, FILTER t.c, SORT t.b",
        ),
        ("duckdb", "select a, sum(b) as s from db.raw.t group by all order by all", "GROUP_BY t.a, SORT t.a, SORT t.b"),
        ("duckdb", "select b as a from db.raw.t where a order by a", "FILTER t.a, SORT t.b"),
        ("duckdb", "select a, rank() over (order by b) as n from db.raw.t qualify n = 1", "FILTER t.b"),
        (
            "duckdb",
            "with s as (select a as p, b from db.raw.t where c), r as (select * from s where p) select b from r",
            "FILTER t.c, FILTER t.a",
        ),
        ("duckdb", "with unused as (select nope from db.raw.u where d) select a from db.raw.t", ""),
        (
            "duckdb",
            "select b from db.raw.t where c in (select d from db.raw.u where a)",
            "FILTER t.c, FILTER u.d, FILTER u.a",
        ),
        (
            "duckdb",
            "select b from db.raw.t where exists (select * from db.raw.u where d = c)",
            "FILTER t.c, FILTER u.d",
        ),
        ("duckdb", "select a from db.raw.t except select d from db.raw.u", "FILTER t.a, FILTER u.d"),
        ("duckdb", "select a from db.raw.t union select d from db.raw.u order by a", "SORT t.a, SORT u.d"),
        ("duckdb", "select a from db.raw.t union select d from db.raw.u where a", "FILTER u.a"),
        ("postgres", "select distinct on (a) b from db.raw.t order by a, c", "GROUP_BY t.a, SORT t.a, SORT t.c"),
        (
            "postgres",
            "select a, b from db.raw.t group by rollup (1), grouping sets ((b), (b, c))",
            "GROUP_BY t.a, GROUP_BY t.b, GROUP_BY t.c",
        ),
        ("bigquery", "select p + 1 as k from db.raw.x group by k order by k", "GROUP_BY x.p, SORT x.p"),
        ("snowflake", "select b from db.raw.t asof join db.raw.u match_condition (c > d)", "JOIN t.c, JOIN u.d"),
        ("clickhouse", "select a from db.raw.t prewhere b limit 1 by c", "FILTER t.b, GROUP_BY t.c"),
        ("spark", "select a from db.raw.t distribute by b sort by c", "SORT t.b, SORT t.c"),
    ],
)
def test_influences(dialect, sql, expected):
    lineage = trace(sql, SCHEMA, dialect)
    assert (influences(lineage), lineage.gaps) == (set(filter(None, expected.split(", "))), ())


def test_a_condition_that_cannot_be_placed_is_a_gap_that_gives_its_place():
    lineage = trace("select x.a from db.raw.x, db.raw.y\nwhere hunter2", {})
    assert lineage.whole
    assert lineage.gaps == (
        "The column at line 2, column 7 could belong to several tables whose columns are not all known.",
    )
