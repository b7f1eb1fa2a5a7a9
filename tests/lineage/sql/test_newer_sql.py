"""What dialects.sql does not show of newer forms: formulas, the columns that decide rows, tables, gaps and digests."""

import pytest

from tests.lineage.projects import edges, influences, resolved, trace

SCHEMA = {"db.raw.t": ["a", "b"], "db.raw.u": ["a", "c"]}
SEMANTIC_VIEW = """tables (db.raw.t, db.raw.u primary key (c)) relationships (t (b) references u)
facts (t.f as a + 1) metrics (t.m as sum(f))"""


@pytest.mark.parametrize(
    ("dialect", "sql", "formula"),
    [
        ("bigquery", "from db.raw.t |> extend a + 1 as f |> aggregate sum(f) as m group by b", "a + 1 → sum(f)"),
        ("bigquery", "from db.raw.t |> set a = a + 1 |> select a * 2 as m", "a + 1 → a * 2"),
        ("snowflake", SEMANTIC_VIEW, "a + 1 → SUM(f)"),
        (
            "snowflake",
            "select * from db.raw.t match_recognize (measures max(a) as m pattern (p) define p as b)",
            "MAX(a)",
        ),
    ],
)
def test_a_formula_holds_its_expression_alone(dialect, sql, formula):
    columns = {name.lower(): edges for name, edges in trace(sql, SCHEMA, dialect).columns.items()}
    assert [edge.formula for edge in columns["m"]] == [formula]


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        ("bigquery", "from db.raw.t |> set a = b |> where a > 0 |> order by t.a", {"filter t.b", "sort t.a"}),
        ("bigquery", "from db.raw.t |> aggregate max(a) m desc group by b", {"group_by t.b", "sort t.a"}),
        (
            "bigquery",
            "select distance from vector_search(table db.raw.t, 'a', table db.raw.u)",
            {"join t.a", "join u.a"},
        ),
        ("databricks", "select a from stream db.raw.t watermark b delay of interval 1 day", {"filter t.b"}),
        ("snowflake", SEMANTIC_VIEW, {"join t.b", "join u.c"}),
        ("snowflake", "select * from semantic_view(db.raw.t dimensions o.a where o.b)", {"group_by t.a", "filter t.b"}),
    ],
)
def test_columns_that_decide_the_rows(dialect, sql, expected):
    assert {each.lower() for each in influences(trace(sql, SCHEMA, dialect))} == expected


@pytest.mark.parametrize(
    "sql",
    [
        "select array_agg(struct(a) order by b limit 1)[offset(0)].a from db.raw.t",
        "select s.a from (select [struct(a), struct(1)][offset(b)] as s from db.raw.t)",
    ],
)
def test_a_column_that_chooses_among_objects_is_not_lost(sql):
    lineage = trace(sql, SCHEMA, "bigquery")
    assert (edges(lineage), [key.column for key in lineage.row_keys]) == ({"a": {"t.a"}}, ["b"])


@pytest.mark.parametrize(
    ("dialect", "sql", "table"),
    [
        ("databricks", "select a from table_changes('db.raw.x', 1)", "db.raw.x"),
        ("bigquery", "select a from ml.predict(model db.raw.m, table db.raw.x)", "db.raw.x"),
        ("snowflake", "select a from db..x", "DB.PUBLIC.X"),
    ],
)
def test_the_table_that_is_read(dialect, sql, table):
    assert [each.relation.dotted for each in trace(sql, {}, dialect).tables] == [table]


def repeating_joins(levels):
    joins = "".join(
        f"j{n + 1}: &j{n + 1} {{name: j, source: t, on: a, joins: [*j{n}, *j{n}]}}\n" for n in range(levels)
    )
    return f"source: t\nj0: &j0 {{name: j, source: t, on: a}}\n{joins}joins: [*j{levels}]"


@pytest.mark.parametrize(
    ("dialect", "sql", "gap"),
    [
        ("bigquery", "from db.raw.t\n|> where a\n|> assert a, 'secret'", "does not parse at line 3, column 9"),
        ("bigquery", "from db.raw.t\n|> set a = (1 +)", "does not parse at line 2, column 16"),
        ("bigquery", "from db.raw.t" + " |> extend *" * 60, "20,000 columns"),
        ("databricks", "source: db.raw.t\nfields: [{name: n, expr: a +}]", "The SQL in the metric view does not parse"),
        ("databricks", "source: db.raw.t\nfields: [{name: n, expr: x.*}]", "the struct in the metric view"),
        ("databricks", "source: [db.raw.t]", "YAML is not understood"),
        ("databricks", repeating_joins(50), "5,000,000 characters"),
    ],
    ids=range(7),
)
def test_gaps(dialect, sql, gap):
    assert gap in trace(sql, SCHEMA, dialect).gaps[0]


def test_a_long_pipe():
    assert edges(trace("from db.raw.t" + " |> set a = a + 1" * 1500, SCHEMA, "bigquery")) == {
        "a": {"t.a"},
        "b": {"t.b"},
    }


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("bigquery", "from db.raw.t |> select distinct a"),
        ("bigquery", "select * from (from db.raw.t |> limit 1 |> where a)"),
        ("databricks", "select a from db.raw.t@20240101000000000"),
        ("databricks", "select a from stream db.raw.t"),
        ("databricks", "select a from db.raw.t@v3 union all select 1"),
        ("databricks", "select * from table_changes('db.raw.t', 1)"),
        ("duckdb", "select * from query_table('db.raw.t')"),
        ("databricks", "source: db.raw.t"),
        ("redshift", "select p from db.raw.t t, t.a[0].parts p"),
        ("snowflake", SEMANTIC_VIEW),
    ],
)
def test_these_forms_have_no_digest_and_so_count_as_changed(dialect, sql):
    assert resolved(sql, SCHEMA, dialect).meaning is None
