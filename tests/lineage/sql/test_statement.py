"""What a statement needs, why it fails and what it means. The databases judge the first two."""

from contextlib import closing, contextmanager

import duckdb
import psycopg
import pytest
from msgspec.structs import replace

from dbtol.lineage import Tracer
from dbtol.lineage.sql import statement as walk
from dbtol.lineage.statement import Need
from dbtol.lineage.tables.store import LineageStore
from dbtol.lineage.trace_cache import TraceCache
from dbtol.lineage.tracing.lazy_lineages import LazyLineages
from dbtol.settings import Settings
from tests.lineage.projects import edges, node, project, resolved, trace

SCHEMA = {"t": ["a", "b", "c"], "u": ["a", "d", "e"]}
QUERIES = [
    "select * from t",
    "select t.*, d from t join u using (a)",
    "select d from t join u on t.a = u.a where c > 0",
    "with s as (select * from t), r as (select * from s) select b from r order by c",
    "with s as (select a, b from t) select a from s",
    "with unread as (select b from t) select a from t",
    "with s as (select b from t), unread as (select * from s) select a from t",
    "select a from t window unused as (order by b)",
    "select sum(a) over w as s from t window w as (order by b)",
    "select b as a from t order by a",
    "select max(b) as m from t group by c having min(a) > 0",
    "select * from t union all select 1, 2, 3",
    "select * from t union all select * from t",
    "select * from t except select * from u",
    "select * from t order by 3",
    "select r from (select * from t) as s (p, q, r)",
    "with s (p, q, r) as (select * from t) select r from s",
    "select 1 as one from u where (d, d, e) in (select * from t)",
    "select 1 as one from u where exists (select * from t where b = d)",
    "select a from t where b > (select min(b) from t where c > 0)",
    "select (select max(d) from u where e > c) as m from t",
    "select s.x from t, lateral (select b + 1 as x) as s",
    "with recursive r as (select a as n from t union all select n + 1 from r where n < 0) select n from r",
]
DUCKDB_QUERIES = [
    "select * exclude (b) replace (1 as c) from t",
    "select * rename (b as z) from t",
    "select columns(['a', 'b']) from t",
    "select a, b from (select * from t union all by name select * from u)",
    "select * from t qualify row_number() over (partition by a order by b) = 1",
    "select * from t pivot (sum(b) for a in (1, 2))",
    "unpivot t on b, c",
    "select b.abs() as z from t",
]


@pytest.fixture(scope="module", params=["duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def engine(request):
    if request.param == "duckdb":
        connection = duckdb.connect(config={"threads": 1})
    else:
        connection = psycopg.connect(request.getfixturevalue("postgres").create_database(), autocommit=True)
    with closing(connection):
        for table, columns in SCHEMA.items():
            connection.execute(f"create table {table} ({' int, '.join(columns)} int)")
        yield request.param, connection


@contextmanager
def dropped(connection, table, column):
    connection.execute(f"begin; alter table {table} drop column {column}")
    yield {name: [each for each in columns if (name, each) != (table, column)] for name, columns in SCHEMA.items()}
    connection.execute("rollback")


def fails(connection, sql):
    try:
        connection.execute(sql)
    except (duckdb.Error, psycopg.Error):
        return True
    return False


def statement(sql, schema=SCHEMA, dialect="duckdb"):
    return resolved(sql, {f"db.out.{name}": columns for name, columns in schema.items()}, dialect)


@pytest.mark.parametrize("sql", QUERIES + DUCKDB_QUERIES)
def test_needs_and_faults_are_what_the_database_refuses(engine, sql):
    dialect, connection = engine
    if dialect != "duckdb" and sql in DUCKDB_QUERIES:
        assert fails(connection, sql)
        return
    known, unknown = statement(sql, SCHEMA, dialect), statement(sql, dict.fromkeys(SCHEMA), dialect)
    assert not fails(connection, sql)
    assert not known.faults
    for table, column in ((table, column) for table, columns in SCHEMA.items() for column in columns):
        key = (f"model.p.{table}", column)
        with dropped(connection, table, column) as schema:
            is_refused = fails(connection, sql)
        assert (known.needs.of(key) in (Need.NAMED, Need.COUNTED)) == is_refused, key
        assert unknown.needs.of(key) or not is_refused, key
        faults = statement(sql, schema, dialect).faults
        # How many columns IN compares is not checked.
        assert bool(faults) == is_refused or " in (select" in sql, key


def test_a_union_lines_up_if_every_branch_loses_the_column():
    needs = statement("select * from t union all select * from u").needs
    assert needs.of(("model.p.t", "a")) is Need.COUNTED
    assert needs.of(("model.p.t", "a"), {("model.p.u", "a")}) is None


@pytest.mark.parametrize(
    "sql",
    [
        "select b as a, a + 1 as z from t",
        "select (select max(a) from t) as m from u",
        "select * from u, (select a as z from t)",
        "select * from t natural join u",
    ],
)
def test_a_name_that_would_come_to_mean_something_else_is_shadowed(sql):
    assert statement(sql).needs.of(("model.p.t", "a")) is Need.SHADOWED


def test_an_unread_cte_is_needed_and_fails_nothing_where_no_engine_has_told_us():
    sql = "with unread as (select b from t) select a from t"
    before, after = statement(sql, dialect="snowflake"), statement(sql, {"t": ["a"]}, "snowflake")
    assert before.needs.of(("model.p.t", "b")) is Need.NAMED
    assert not after.faults
    assert before.meaning.rows != after.meaning.rows


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("select a + 1 as z from t", "with s as (select * from t) select (s.a + 1) as z from s", True),
        ("select a, sum(b) as s from t group by 1", "select a, sum(b) as s from t group by a", True),
        ("select t.b from t inner join u using (a)", "select x.b from t x join u y using (a)", True),
        ("select x.b from t x join t y on x.a < y.a", "select y.b from t x join t y on x.a < y.a", False),
        ("select s.d from (select d from t, u) s, u", "select u.d from (select d from t, u) s, u", False),
        ("select *, 1 as z from t", "select 1 as z, * from t", False),
        ("select * exclude (a) from t", "select * exclude (b) from t", False),
        ("select t.*, 1 as z, u.* from t, u", "select t.*, u.*, 1 as z from t, u", False),
        (
            "select s from (select a, sum(b) over () as s from t) where a > 0",
            "select sum(b) over () as s from t where a > 0",
            False,
        ),
        (
            "select (select max(t.a) + 1 from u) as m from t",
            "select (select max(u.a) + 1 from u) as m from t",
            False,
        ),
    ],
)
@pytest.mark.parametrize("schema", [SCHEMA, dict.fromkeys(SCHEMA)], ids=["known", "open"])
def test_meaning(schema, one, other, is_same):
    first, second = (statement(sql, schema).meaning for sql in (one, other))
    assert first and second
    assert (first == second) == is_same


def test_excluding_one_side_of_a_self_join_leaves_the_other():
    lineage = trace("select * exclude (y.a, y.b) from db.raw.t x, db.raw.t y", {"db.raw.t": ["a", "b"]})
    assert edges(lineage) == {"a": {"t.a"}, "b": {"t.b"}}


def test_a_statement_is_parsed_once_for_its_lineage_needs_and_meaning(tmp_path, monkeypatch):
    parsed, parse = [], walk.parsed
    monkeypatch.setattr(walk, "parsed", lambda sql, rules: parsed.append(sql) or parse(sql, rules))
    cache = TraceCache(LineageStore(Settings({"OPENLINEAGE_DBT_HOME": str(tmp_path)})), holds_secret=lambda _: False)
    source = node("source.p.raw.t", "db.raw.t")
    model = node("model.p.m", parents=[source], compiled_sql="select a from db.raw.t where b > 0")
    child = node("model.p.child", parents=[model], compiled_sql="select * from db.out.m")
    known = project(source, model, child)
    first, second = (LazyLineages(known, Tracer(known, cache=cache)) for _ in range(2))

    found = first.statement(model.unique_id)
    assert found.needs.of((source.unique_id, "b")) is Need.NAMED
    assert second[model.unique_id] == first[model.unique_id]
    assert second.statement(model.unique_id) == found
    assert parsed == [model.compiled_sql]
    assert list(first[child.unique_id].columns) == ["a"]


def test_meaning_is_the_same_on_every_target():
    def meaning(schema):
        parent = node("model.p.t", f"db.{schema}.t")
        sql = f"select a, 'db.{schema}.t' as origin from db.{schema}.t"
        model = replace(node("model.p.m", f"db.{schema}.m", parents=[parent]), compiled_sql=sql)
        return Tracer(project(parent, model)).resolve(model, sql).meaning

    assert meaning("prod") == meaning("ci") is not None
