import csv
import io
import random
import re

import duckdb
import pytest
import sqlglot
from attrs import evolve
from fastapi.testclient import TestClient
from jinja2 import Template
from pytest import approx
from sqlglot import exp

from dbtol.catalog.cost.usage_rows import query_row, read_csv
from dbtol.errors import DbtOlError
from dbtol.model import Usage
from dbtol.warehouses import UNITS, WAREHOUSES
from dbtol.warehouses.billing import Billing
from dbtol.web.app import create_app
from tests.catalog.made import ago, check, model, run, take

JSON = ("--format", "json")
A = model("a")
NODES = [A, check("t", A), model("b", A)]
ORDERS = 4
HEADER = "query_id,started_at,seconds,node_id,target_name,usage,reader,relation"


def tib(count):
    return Usage(bytes_billed=count * 2**40, slot_ms=count * 7_200_000)


def test_bigquery_is_priced_from_its_results_and_never_at_zero(catalog, ask, monkeypatch):
    take(catalog, run(NODES, 1, adapter="bigquery", usage={"a": tib(2), "t": tib(1)}))
    take(catalog, run(NODES, adapter="bigquery", usage={"a": tib(4)}, only=["a"], selection=("a",)))
    unpriced = ask("cost")
    assert "OPENLINEAGE_DBT_PRICE_PER_TIB" in unpriced.stderr
    assert "7.00 TiB billed" in unpriced.stdout and "COST" not in unpriced.stdout
    assert ask("cost", *JSON).json["total"]["cost"] is None
    monkeypatch.setenv("OPENLINEAGE_DBT_PRICE_PER_TIB", "6")

    def costs(key, *words):
        return [
            (row[key], row["cost"])
            for row in csv.DictReader(io.StringIO(ask("cost", *words, "--format", "csv").stdout))
        ]

    assert costs("name") == [("a", "42.0"), ("b", "")]
    assert costs("job", "--by", "job") == [("build a", "24.0"), ("build", "18.0")]
    assert costs("day", "a") == [(str(ago(1).date()), "18.0"), (str(ago().date()), "24.0")]
    monkeypatch.delenv("OPENLINEAGE_DBT_PRICE_PER_TIB")
    monkeypatch.setenv("OPENLINEAGE_DBT_PRICE_PER_SLOT_HOUR", "0.5")
    assert costs("unit") == [("slot_hours", "7.0"), ("slot_hours", "")]


def test_a_reuse_saves_the_average_build_of_the_ten_days_before(catalog, ask, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_DBT_PRICE_PER_TIB", "10")
    builds = {30: 100, 22: 2}
    take(
        catalog, *(run(NODES, days, adapter="bigquery", usage={"a": tib(n), "t": tib(9)}) for days, n in builds.items())
    )
    take(catalog, *(run(NODES, days, adapter="bigquery", statuses={"a": "reused"}) for days in (13, 12.9, 8, 7)))
    take(catalog, run(NODES, 18, adapter="bigquery", usage={"a": tib(4)}))  # It arrives late.
    assert [row["savings"] for row in ask("cost", "a", *JSON).json["rows"]] == [60, 40, None]


def test_usage_rows_are_tied_to_nodes_and_jobs_and_may_come_twice(catalog, ask, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENLINEAGE_DBT_PRICE_PER_CREDIT", "3")
    take(catalog, run(NODES, 1, adapter="snowflake"))
    assert "--refresh" in ask("cost").stderr
    during, later = ago(1, 0.5).isoformat(), ago(1, 3600).isoformat()
    rows = [
        f"q1,{during},2,model.p.a,prod,1.5,,",
        f"q2,{during},1,test.p.t,prod,0.5,,",
        f"q3,{later},4,model.p.b,prod,1,,",
        f"q4,{during},9,model.p.a,dev,99,,",
        f"q5,{during},9,model.elsewhere.a,prod,99,,",
        f'q6,{later},7,,,,LOOKER,"""DB"".S.A"',
        f"q7,{later},1,,,,LOOKER,DB.S.A",
    ]
    (tmp_path / "usage.csv").write_text("\n".join([HEADER, *rows]))
    for _ in range(2):
        done = ask("cost", "--from-csv", tmp_path / "usage.csv", "--by", "job", *JSON)
        assert "3 of dbt and 2 of readers; left out: 2" in done.stderr
        assert [(r["job"], r["cost"], r["query_seconds"]) for r in done.json["rows"]] == [
            ("build", 6, 4),
            ("other", 3, 4),
        ]
    (reader,) = ask("cost", "--by", "reader", *JSON).json
    assert (reader["name"], reader["reader"], reader["queries"], reader["query_seconds"]) == ("a", "LOOKER", 2, 8)


def test_what_the_usage_views_lack_keeps_dbts_time_and_is_said_to_be_missing(catalog, ask, tmp_path):
    def seconds(done):
        return {row["name"]: row["query_seconds"] for row in done.json["rows"]}

    take(catalog, run(NODES, 1, adapter="snowflake", seconds={"a": 7, "b": 5}))
    (tmp_path / "usage.csv").write_text(f"{HEADER}\nq1,{ago(1, 0.5).isoformat()},2,model.p.a,prod,1.5,,")
    done = ask("cost", "--from-csv", tmp_path / "usage.csv", *JSON)
    assert seconds(done) == {"a": 2 + 1, "b": 5}  # With its test's second.
    assert "The total leaves out 1 of 2 models" in done.stderr
    assert "The total leaves out 1 of 2 models" in TestClient(create_app(catalog), "http://localhost").get("/cost").text
    take(catalog, run(NODES, 0.9, adapter="snowflake", only=["a"], seconds={"a": 30}))
    assert seconds(ask("cost", *JSON)) == {"a": 33, "b": 5}
    assert "belong to no job" in ask("cost", "--by", "reader", "--job", "build").stderr


def test_the_totals_are_the_same_in_any_order(catalog, ask, tmp_path):
    def import_rows(project, *rows):
        (tmp_path / "usage.csv").write_text("\n".join([HEADER, *rows]))
        assert ask("cost", "--project", project, "--from-csv", tmp_path / "usage.csv").code == 0

    # The last run begins two seconds before midnight, and builds b after it.
    late = 1.5 + 2 / 86400
    runs = [run(NODES, days, adapter="snowflake", seconds={"a": 7, "b": 5}) for days in (2.1, 2, late)]
    rows = [
        f"q1,{ago(2, 1).isoformat()},2,model.p.a,prod,1,,",
        f"q2,{ago(late, 9).isoformat()},3,model.p.b,prod,2,,",
        f"q3,{ago(1).isoformat()},4,model.p.b,prod,4,,",
    ]
    for seed in range(ORDERS):
        project, steps = f"p{seed}", [*runs, *rows, *rows[:1]]
        random.Random(seed).shuffle(steps)
        take(catalog, run(NODES, 30, adapter="snowflake"), project=project)
        import_rows(project, f"q1,{ago(5).isoformat()},2,model.p.a,prod,1,,")  # On the wrong day.
        for step in steps:
            if isinstance(step, str):
                import_rows(project, step)
            else:
                take(catalog, step, project=project)
        found = ask("cost", "--project", project, "--by", "day_and_job", *JSON).json["rows"]
        assert [(row["day"], row["job"], row["query_seconds"], row["usage"]) for row in found] == [
            (str(ago(2).date()), "build", 3 * 13 - 7 + 2 - 5 + 3, 3),
            (str(ago(1).date()), "other", 4, 4),
        ], seed


@pytest.mark.parametrize(
    "text",
    [
        "query_id,started_at,seconds,node_id,usage\nq,2026-01-31T14:05:00Z,1.5,n,0.25\n",
        "\ufeffUsage\r\n\r\nQUERY_ID;Started At;SECONDS;NODE_ID;USAGE\r\n;;;;\r\nq;2026/01/31 14:05;1,5;n;0,25\r\n",
        "usage\tnode_id\tseconds\tstarted_at\tquery_id\n25E-2\tn\t1.5\t2026-01-31 06:05:00.000 -0800\tq\n",
        "query_id|started_at|seconds|node_id|usage\nq|31 Jan 2026 14:05:00|1.5|n|0,000.25",
        '"query_id", "started_at", "seconds", "node_id", "usage", reader\n"q", 1769868300, 1.5, n, .25, NULL\n',
    ],
)
def test_csv_as_it_is_really_saved(tmp_path, text):
    (tmp_path / "usage.csv").write_text(text, "utf-8", newline="")
    (row,) = read_csv(tmp_path / "usage.csv")
    found = (row.query_id, row.started_at.isoformat(), row.seconds, row.node_id, row.usage, row.reader)
    assert found == ("q", "2026-01-31T14:05:00+00:00", 1.5, "n", 0.25, None)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("q,01/02/2026 10:00,1,n,,1,,", "line 2: started_at is '01/02/2026 10:00'"),
        ('q,2026-01-02 10:00,"1,234",n,,1,,', "line 2: seconds is '1,234'"),
        ("q,2026-01-02 10:00,1,n,,-1,,", "line 2: usage is '-1'"),
        (",2026-01-02 10:00,1,n,,1,,", "line 2: query_id is empty"),
        ("1.23457E+11,2026-01-02 10:00,1,n,,1,,", "line 2: query_id is 1.23457E.11, which a spreadsheet has rounded"),
        ("q,2972-01-02 10:00,1,n,,1,,", "line 2: .* in the future"),
        ("q,2026-01-02 10:00,1,5,n,,1,,,x", "more cells"),
    ],
)
def test_csv_that_is_ambiguous_is_refused(tmp_path, line, said):
    (tmp_path / "usage.csv").write_text(f"{HEADER}\n{line}\n")
    with pytest.raises(DbtOlError, match=said):
        read_csv(tmp_path / "usage.csv")


def test_a_point_among_semicolons_is_decimal_only_where_some_number_shows_it(tmp_path):
    path, text = tmp_path / "usage.csv", "query_id;started_at;seconds;node_id;usage\nq;1769868300;1.500;n;1.234\n"
    path.write_text(text)
    with pytest.raises(DbtOlError, match=r"line 2: 1\.500 may have a decimal point or thousands"):
        read_csv(path)
    path.write_text(f"{text}r;1769868300;0.125;n;2")
    assert [row.seconds for row in read_csv(path)] == [1.5, 0.125]


def test_usage_in_a_second_unit_is_named(catalog, ask, tmp_path):
    take(catalog, run(NODES, 1, adapter="redshift"))
    rows = [f"{unit},{ago(1).isoformat()},1,model.p.a,2,{unit}" for unit in ("rpu_hours", "node_hours")]
    (tmp_path / "usage.csv").write_text("\n".join(["query_id,started_at,seconds,node_id,usage,unit", *rows]))
    assert "leaves out usage in node_hours" in ask("cost", "--from-csv", tmp_path / "usage.csv").stderr


def test_csv_with_two_decimal_signs_is_refused(tmp_path):
    (tmp_path / "usage.csv").write_text("query_id;started_at;seconds;node_id;usage\nq;1769868300;1.234;n;0,5")
    with pytest.raises(DbtOlError, match="line 2: numbers have both"):
        read_csv(tmp_path / "usage.csv")


# In each warehouse: dbt builds a for 30 s while a reader queries it for 10 s, and an old query is out of range.
START = ago(1)
COMMENT = '/* {"app": "dbt", "dbt_version": "1.11.0", "target_name": "prod", "node_id": "model.p.a"} */'
RAN = f"""(select *, began + to_seconds(took) as ended from (values
    ('1', timestamp '{START:%F %T}', 30, 'DBT', '{COMMENT} create table a'),
    ('2', timestamp '{START:%F %T}', 10, 'LOOKER', 'select * from a'),
    ('3', timestamp '{START:%F %T}' - interval 40 day, 5, 'DBT', '{COMMENT}')) as t(id, began, took, who, text))"""
VIEWS = {
    "snowflake": f"""
        create table query_history as select id as query_id, began as start_time, took * 1000 as total_elapsed_time,
            who as user_name, text as query_text from {RAN};
        create table query_attribution_history as select id as query_id, 0.75 as credits_attributed_compute,
            null::double as credits_used_query_acceleration from {RAN};
        create table access_history as select id as query_id, began as query_start_time,
            ['{{"objectName": "DB.S.A"}}'::json] as direct_objects_accessed from {RAN}""",
    "bigquery": f"""
        create table jobs as select id as job_id, began as creation_time, began as start_time, ended as end_time,
            who as user_email, text as query, 'QUERY' as job_type, 'DONE' as state, 'SELECT' as statement_type,
            [{{'project_id': 'db', 'dataset_id': 's', 'table_id': 'a'}}] as referenced_tables from {RAN}""",
    "databricks": f"""
        create table history as select id as statement_id, {{'warehouse_id': 'w'}} as compute, began as start_time,
            ended as end_time, took * 1000 as total_duration_ms, who as executed_by, text as statement_text from {RAN};
        create table usage as select {{'warehouse_id': 'w'}} as usage_metadata, began as usage_start_time,
            began + interval 1 hour as usage_end_time, 0.5 as usage_quantity, 'DBU' as usage_unit from {RAN};
        create table table_lineage as select id as statement_id, 'db.s.a' as source_table_full_name from {RAN}""",
    "redshift": f"""
        create table sys_query_history as select id::bigint as query_id, began as start_time, ended as end_time,
            took * 1000000 as elapsed_time, who as username, text as query_text from {RAN};
        create table sys_serverless_usage as select distinct began as start_time, began + interval 1 minute as end_time,
            3600 as charged_seconds from {RAN};
        create table stv_slices as select range // 2 as node from range(180);
        create table sys_query_detail as select id::bigint as query_id, 'scan' as step_name, 'db.s.a' as table_name
            from {RAN}""",
}


def on_duckdb(sql, adapter):
    """Parsed as the warehouse's own SQL, with each view's name cut to its last part."""
    tree = sqlglot.parse_one(Template(sql).render(target={"location": "EU"}), adapter)
    for table in tree.find_all(exp.Table):
        table.set("this", exp.to_identifier(table.name.split(".")[-1]))
        table.set("db", None)
        table.set("catalog", None)
    # sqlglot carries over neither Redshift's 'e' (the first group) nor Snowflake's FLATTEN.
    for search in tree.find_all(exp.RegexpExtract):
        search.set("group", exp.Literal.number(1))
    return re.sub(r"CROSS JOIN UNNEST\(input => (.*?)\) AS o\(.*?\)", r"UNNEST(\1) AS o(value)", tree.sql("duckdb"))


BILLING = {adapter: warehouse.billing for adapter, warehouse in WAREHOUSES.items() if warehouse.billing.units}


def bill_duckdb(monkeypatch, billing):
    monkeypatch.setitem(WAREHOUSES, "duckdb", evolve(WAREHOUSES["duckdb"], billing=billing))


@pytest.mark.parametrize("adapter", BILLING)
def test_the_queries_on_tables_shaped_like_the_views(adapter):
    connection = duckdb.connect().execute(f"set timezone = 'UTC'; {VIEWS[adapter]}")

    def only_row(sql):
        result = connection.execute(on_duckdb(sql.format(days=14), adapter))
        (row,) = result.fetchall()
        return query_row(dict(zip([each[0] for each in result.description], row, strict=True)), adapter)

    for unit in BILLING[adapter].units:
        if unit.query:
            row = only_row(unit.query)
            assert (row.query_id, row.started_at, row.seconds) == ("1", START, 30)
            assert (row.node_id, row.target_name, row.usage) == ("model.p.a", "prod", approx(0.75))
    row = only_row(BILLING[adapter].readers_query)
    assert (row.started_at, row.seconds, row.reader, row.relation.lower().strip('"')) == (START, 10, "LOOKER", "db.s.a")


def test_redacted_queries_are_not_taken_for_readers():
    connection = duckdb.connect().execute(f"{VIEWS['databricks']}; update history set statement_text = '<REDACTED>'")
    assert not connection.execute(
        on_duckdb(BILLING["databricks"].readers_query.format(days=14), "databricks")
    ).fetchall()


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("dbt", ["v1", "v2"])
@pytest.mark.slow
def test_refresh_reads_the_views_through_dbt(catalog, ask, workspace, monkeypatch, dbt):
    workspace.dbt = dbt
    target = {"type": "duckdb", "path": "tiny.duckdb", "database": "tiny"}
    outputs = {"dev": target | {"path": "empty/none.duckdb"}, "prod": target}
    workspace.with_project({"profiles.yml": {"tiny": {"target": "dev", "outputs": outputs}}})
    with duckdb.connect(workspace.project / "tiny.duckdb") as connection:
        connection.execute(VIEWS["snowflake"])
        # More than the five rows that `dbt show` gives by default.
        for table in ("query_history", "query_attribution_history"):
            more = f"select t.* replace ('x' || range as query_id) from {table} t, range(7) where query_id = '1'"
            connection.execute(f"insert into {table} {more}")
    credits = UNITS["credits"]
    local = evolve(credits, query=on_duckdb(credits.query.format(days=14), "snowflake"))
    bill_duckdb(monkeypatch, Billing((local,), "select * from no_access"))
    for name, value in workspace.environment(OPENLINEAGE__TRANSPORT=None).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(workspace.project)
    take(catalog, run(NODES, 1, project_name="tiny"))
    done = ask("cost", "--refresh", *JSON)
    assert (done.json["total"]["usage"], done.json["total"]["query_seconds"]) == (6, 240 + 2), done.stderr
    assert "going on without who queries" in done.stderr and "no_access" in done.stderr
    assert not workspace.target.exists()
    if dbt == "v1":
        return
    with duckdb.connect(workspace.project / "tiny.duckdb") as connection:
        connection.execute(f"{VIEWS['databricks']}; update history set statement_text = '<REDACTED>'")
    # The one hides its text, and the other's view cannot be read.
    for adapter, right in (("databricks", "databricks_pii_access"), ("redshift", "only to superusers")):
        unit = BILLING[adapter].units[0]
        hidden = evolve(unit, query=on_duckdb(unit.query.format(days=14), adapter))
        bill_duckdb(monkeypatch, Billing((hidden,)))
        done = ask("cost", "--refresh")
        assert (done.code, done.stdout) == (2, "") and right in done.stderr
        assert ("show no usage" in done.stderr) == (adapter == "databricks")
