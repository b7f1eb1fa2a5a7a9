import pytest

from tests.lineage.projects import edges, resolved, trace

DEEP = 20_000


def test_a_union_of_2000_branches():
    lineage = trace(" union all ".join(f"select a from db.raw.t{n}" for n in range(2000)), {})
    assert (len(lineage.columns["a"]), lineage.gaps) == (2000, ())


def test_a_table_of_5000_columns():
    columns = [f"c{n}" for n in range(5000)]
    sql = f"with s as (select {', '.join(f'{name} + 1 as {name}' for name in columns)} from db.raw.t) select * from s"
    assert edges(trace(sql, {"db.raw.t": columns})) == {name: {f"t.{name}"} for name in columns}


@pytest.mark.parametrize(
    "sql",
    [
        "select a" + " + a" * 5000 + " as v from db.raw.t",
        "select a" + "::int" * 5000 + " v from db.raw.t",
        "select case" + " when a < 1 then if(a is distinct from 1, 1, 2)" * 500 + " end as v from db.raw.t",
        "select t.a as v from db.raw.t" + "".join(f" join db.raw.u u{n} on u{n}.a < t.a" for n in range(300)),
        "select " + "coalesce(" * 30 + "a" + ", 0)" * 30 + " as v from db.raw.t",
        "select * from (" * 30 + "select a as v from db.raw.t" + ") s" * 30,
    ],
    ids=["sum", "casts", "case", "joins", "calls", "subqueries"],
)
def test_long_sql_is_traced(sql):
    assert edges(trace(sql, {})) == {"v": {"t.a"}}
    assert resolved(sql, {"db.raw.t": None}).needs.of(("model.p.t", "a"))


def doubling(steps):
    ctes = ", ".join(f"s{n + 1} as (select *, * from s{n})" for n in range(steps))
    return f"with s0 as (select 1 as a), {ctes} select * from s{steps}"


REFUSED = {
    "brackets": ("select " + "(" * DEEP + "1" + ")" * DEEP, "levels of nesting"),
    "cases": ("select " + "case when " * DEEP, "levels of nesting"),
    "joins": ("select 1 from a" + " join a" * DEEP, "levels of nesting"),
    "types": ("select " + "array<" * DEEP, "levels of nesting"),
    "froms": ("from " * DEEP, "levels of nesting"),
    "ifs": ("select " + "if " * DEEP, "levels of nesting"),
    "roots": ("select " + "Connect_By_Root " * DEEP, "levels of nesting"),
    "backtracking": ("select " + "date(" * 28 + "a" + ")" * 28, "too many steps"),
    "signs": ("select " + "not - " * DEEP + "1", "nested too deeply"),
    "characters": ("select 1" + " " * 5_000_000, "5,000,000 characters"),
    "columns": (doubling(60), "20,000 columns"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_sql_past_a_limit_is_refused(name):
    sql, reason = REFUSED[name]
    assert reason in trace(sql, {}, "postgres").gaps[0]
