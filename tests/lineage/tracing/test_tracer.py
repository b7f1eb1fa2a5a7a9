"""What the tracer knows of tables, across a project."""

import subprocess
import sys

import pytest
from msgspec.structs import replace

from dbtol.lineage import Tracer, trace_project
from dbtol.model import Column, EdgeKind, Project, Relation, Snapshot, Table
from dbtol.warehouses import WAREHOUSES
from tests.lineage.projects import edges, facts, influences, node, project, relation, trace

RAW = node("source.p.raw.people", "db.raw.people", columns=["id", Column("email", "text", "Where to write", ("pii",))])
META = {name: name for name in ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")}


def model(name, sql, *parents, **more):
    return node(f"model.p.{name}", parents=parents, compiled_sql=sql, **more)


def traced(*nodes, **options):
    return {each.name: lineage for each, lineage in trace_project(project(*nodes, **options))}


def names(tracer, of):
    return [column.name for column in tracer.columns_of(Table(of.relation, of.unique_id))]


def test_a_star_takes_the_columns_traced_upstream_whatever_the_order_of_the_manifest():
    parent = model("parent", "select id as k, lower(email) as email from db.raw.people", RAW)
    child = model("child", "select * from db.out.parent", parent)
    lineage = traced(child, parent, RAW)["child"]
    assert edges(lineage) == {"k": {"parent.k"}, "email": {"parent.email"}}
    assert (lineage.whole, lineage.gaps) == (True, ())


def test_a_long_chain_of_models_needs_no_recursion():
    chain = [model("m0", "select 1 as a")]
    for n in range(1, 1500):
        chain.append(model(f"m{n}", f"select * from db.out.m{n - 1}", chain[-1]))
    assert edges(traced(*reversed(chain))["m1499"]) == {"a": {"m1498.a"}}


def test_a_star_over_yaml_gives_its_columns_and_a_gap_that_children_inherit():
    parent = model("parent", "select * from db.raw.people", RAW)
    found = traced(
        RAW,
        parent,
        model("all", "select * from db.out.parent", parent),
        model("one", "select age from db.out.parent", parent),
    )
    assert edges(found["parent"]) == {"id": {"people.id"}, "email": {"people.email"}}
    assert "db.raw.people" in found["parent"].gaps[0]
    assert found["all"].gaps and not found["all"].whole
    assert (edges(found["one"]), found["one"].gaps) == ({"age": {"parent.age"}}, ())


def test_a_contract_says_what_a_star_stands_for_and_sets_the_order():
    parent = model("parent", "select * from db.raw.people", RAW, columns=["age", "email", "id"], has_contract=True)
    found = traced(RAW, parent, model("child", "select * from db.out.parent", parent))
    assert edges(found["parent"])["age"] == {"people.age"}
    assert list(found["child"].columns) == ["age", "email", "id"]
    assert found["parent"].gaps == found["child"].gaps == ()


@pytest.mark.parametrize(
    ("adapter", "expected"),
    [("snowflake", ["CODE", "Full Name"]), ("postgres", ["Code", "Full Name"]), ("redshift", ["code", "full name"])],
)
def test_a_seed_has_the_columns_of_its_header(adapter, expected):
    seed = node("seed.p.codes", seed_header=("Code", "Full Name"))
    lineage = traced(seed, model("m", "select * from db.out.codes", seed), adapter=adapter)["m"]
    assert (list(lineage.columns), lineage.gaps) == (expected, ())


@pytest.mark.parametrize("adapter", WAREHOUSES)
def test_a_column_is_spelt_alike_as_output_as_input_and_in_the_schema(adapter):
    parent = model("parent", "select ID as Person_Id, EMAIL, Age from db.raw.people", RAW, columns=["person_id"])
    child = model("child", "select PERSON_ID, email, aGE from db.out.parent", parent)
    tracer = Tracer(project(RAW, parent, child, adapter=adapter))
    made, read = tracer.trace(parent, parent.compiled_sql), tracer.trace(child, child.compiled_sql)
    assert list(made.columns) == names(tracer, parent) == [edge.column for (edge,) in read.columns.values()]
    assert names(tracer, RAW) == [edge.column for (edge,) in made.columns.values()][:2]


@pytest.mark.parametrize(
    ("dialect", "expected"),
    [
        ("snowflake", ["A", "b", "Cc"]),
        ("postgres", ["a", "b", "Cc"]),
        ("trino", ["a", "b", "cc"]),
        ("duckdb", ["A", "b", "Cc"]),
    ],
)
def test_columns_are_spelt_as_the_warehouse_stores_them(dialect, expected):
    assert list(trace('select 1 as A, 2 as "b", 3 as "Cc"', {}, dialect).columns) == expected


def test_columns_that_differ_only_in_case_are_told_apart():
    lineage = trace('select "a" as p, a as q from db.raw.t', {"db.raw.t": ["a", "A"]}, "snowflake")
    assert edges(lineage) == {"P": {"t.a"}, "Q": {"t.A"}}


def test_columns_of_merges_the_catalog_and_yaml_and_drops_what_a_trace_rules_out():
    yaml = [Column("b", "int", "Bee", ("pii",)), Column("c", "date"), "gone"]
    subject = model("m", "select 1 as c, 2 as b, 3 as a", columns=yaml)
    tracer = Tracer(project(subject, catalog={subject.unique_id: ["b", "old"]}))
    assert names(tracer, subject) == ["b", "old"]
    tracer.trace(subject, subject.compiled_sql)
    expected = (Column("c", "date"), Column("b", "TEXT", "Bee", ("pii",)), Column("a"))
    assert tracer.columns_of(Table(subject.relation, subject.unique_id)) == expected


def test_the_catalog_of_another_target_is_ignored():
    elsewhere = facts(replace(RAW, relation=relation("prod.raw.people")), ["other"])
    assert names(Tracer(replace(project(RAW), tables={RAW.unique_id: elsewhere})), RAW) == ["id", "email"]


def test_a_catalog_shown_to_be_old_leaves_a_star_open():
    lineage = trace("select * from db.raw.t where fresh", {"db.raw.t": ["a"]})
    assert lineage.gaps and not lineage.whole


def test_a_structs_fields_are_in_the_schema_and_not_in_a_star():
    subject = model("m", "select * from db.raw.people", RAW)
    tracer = Tracer(
        project(RAW, subject, adapter="bigquery", catalog={RAW.unique_id: ["id", "email", "home", "home.city"]})
    )
    assert list(tracer.trace(subject, subject.compiled_sql).columns) == ["id", "email", "home"]
    assert names(tracer, RAW) == ["id", "email", "home", "home.city"]


def test_remembering_stands_for_tracing():
    parent = model("parent", None)
    child = model("child", "select * from db.out.parent", parent)
    tracer = Tracer(project(parent, child))
    tracer.remember(parent, ["a"], whole=True)
    assert tracer.trace(child, child.compiled_sql).whole
    assert names(tracer, child) == ["a"]


def test_ephemeral_models_are_traced_through():
    inner = replace(model("inner", "select id as k from db.raw.people", RAW, materialized="ephemeral"), relation=None)
    outer = model("outer", f"with __dbt__cte__inner as ({inner.compiled_sql}) select * from __dbt__cte__inner", inner)
    found = traced(RAW, inner, outer)
    assert edges(found["outer"]) == edges(found["inner"]) == {"k": {"people.id"}}
    assert found["outer"].tables == (Table(RAW.relation, RAW.unique_id),)


def test_a_deferred_parent_is_read_where_the_sql_reads_it():
    parent = model("parent", None, columns=["a"])
    child = model("child", "select * from db.prod.parent", parent)
    lineage = Tracer(project(parent, child)).trace(child, child.compiled_sql)
    assert [edge.table for edge in lineage.columns["a"]] == [Table(relation("db.prod.parent"), parent.unique_id)]


def test_tables_named_by_hand_follow_the_parents():
    sql = """with c as (select 1) select p.id from db.raw.people p, other.s.t, s.u, v, raw.known, c, range(3),
             'a.csv', read_csv('b.csv') where p.id in (select id from DB.RAW.PEOPLE)"""
    known = node("source.p.raw.known", "db.raw.known")
    tables = traced(RAW, known, model("m", sql, RAW))["m"].tables
    assert [(table.relation.dotted, table.unique_id) for table in tables] == [
        ("db.raw.people", RAW.unique_id),
        ("other.s.t", None),
        ("db.s.u", None),
        ("db.out.v", None),
        ("db.raw.known", known.unique_id),
    ]


@pytest.mark.parametrize("written", ["'data/people.csv'", "read_csv('data/people.csv', header = true)"])
def test_a_source_that_is_a_file(written):
    source = replace(RAW, relation=Relation("db", "raw", "people", written))
    lineage = traced(source, model("m", f"select id from {written}", source))["m"]
    assert (edges(lineage), lineage.gaps) == ({"id": {"people.id"}}, ())


def test_without_a_manifest_columns_still_pass_from_model_to_model():
    tracer = Tracer(Project("p", "duckdb", {}))
    tracer.trace(node("model.p.parent"), "select a from db.raw.t")
    lineage = tracer.trace(node("model.p.child"), "select * from db.out.parent")
    assert (edges(lineage), lineage.gaps) == ({"a": {"parent.a"}}, ())


@pytest.mark.parametrize("dialect", ["duckdb", "snowflake"])
def test_an_incremental_model_is_its_own_input_only_where_values_come_from_it(dialect):
    schema = {"db.raw.t": ["A", "TS"]}
    filtered = trace(
        "select a from db.raw.t where ts > (select max(ts) from db.out.subject where ts > 0)", schema, dialect
    )
    assert [table.relation.identifier for table in filtered.tables] == ["t"]
    assert (influences(filtered), filtered.gaps) == ({"FILTER t.TS"}, ())
    carried = trace("select s.a from db.raw.t join db.out.subject s on s.k = t.a", schema, dialect)
    assert [table.unique_id for table in carried.tables] == ["source.p.raw.t0", "model.p.subject"]


def snapshot(**settings):
    sql = "select id, email, changed from db.raw.people"
    return traced(RAW, node("snapshot.p.s", parents=[RAW], compiled_sql=sql, snapshot=Snapshot(**settings)))["s"]


def test_a_timestamp_snapshot_has_its_meta_columns():
    renamed = META | {"dbt_valid_to": "until", "dbt_is_deleted": "gone"}
    lineage = snapshot(
        strategy="timestamp", unique_key=("id || email",), updated_at="changed", check_columns=(), meta_columns=renamed
    )
    assert list(edges(lineage).items())[3:] == [
        ("dbt_scd_id", {"people.id", "people.email", "people.changed"}),
        ("dbt_updated_at", {"people.changed"}),
        ("dbt_valid_from", {"people.changed"}),
        ("until", {"people.changed"}),
        ("gone", set()),
    ]


def test_a_check_snapshot_is_dated_by_the_run():
    lineage = snapshot(
        strategy="check", unique_key=("id",), updated_at=None, check_columns=("email",), meta_columns=META
    )
    assert (edges(lineage)["dbt_scd_id"], edges(lineage)["dbt_valid_from"]) == ({"people.id"}, set())
    assert influences(lineage) == {"JOIN people.id", "FILTER people.email"}


@pytest.mark.parametrize(
    ("sql", "language", "reason"),
    [
        ("def model(dbt, session): ...", "python", "Python model"),
        (None, "sql", "not compiled"),
        ("select 'hunter2' as\n from from (", "sql", "does not parse at line 2"),
        ("select 'hunter2", "sql", "does not parse"),
        ("call hunter2()", "sql", "not a query"),
        ("-- hunter2", "sql", "empty"),
    ],
)
def test_what_cannot_be_traced_is_matched_by_name(sql, language, reason, capfd, caplog):
    lineage = traced(RAW, model("m", sql, RAW, language=language, columns=["EMAIL", "score"]))["m"]
    assert edges(lineage) == {"EMAIL": {"people.email"}}
    assert lineage.columns["EMAIL"][0].kind is EdgeKind.MATCHED_BY_NAME
    assert reason in lineage.gaps[0] and "hunter2" not in lineage.gaps[0]
    assert (capfd.readouterr().err, caplog.text) == ("", "")


def test_sqlglot_is_imported_only_when_asked_for():
    check = "print('sqlglot' in sys.modules)"
    code = f"import sys, dbtol.lineage as c; {check}; c.preload('duckdb'); {check}"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "True"]
