"""Our own queries, sent through real dbt."""

import pytest

from dbtol.dbt.options import Options
from dbtol.dbt.queries import Connection, Query, QueryError
from dbtol.settings import Settings

pytestmark = pytest.mark.slow
ODD = '{{ 1 }} {% raw %} {# \\n " \N{SNOWMAN} \N{GRINNING FACE} <dbt-ol 0>'


def connection_of(workspace, monkeypatch, **variables):
    monkeypatch.chdir(workspace.project)
    return Connection.of(Options(settings=Settings(workspace.environment(**variables))))


@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_each_query_gets_its_rows_or_its_own_error(workspace, monkeypatch, dbt):
    workspace.dbt = dbt
    workspace.with_project({"models/broken.sql": "{{ ref("}, **{"on-run-start": "create table hooked as select 1"})
    meant_for_builds = {"DBT_STORE_FAILURES": "true", "DBT_FAIL_FAST": "true", "DBT_LOG_FORMAT": "json"}
    connection = connection_of(workspace, monkeypatch, DBT_TARGET_PATH=workspace.target, **meant_for_builds)
    queries = [
        Query("select no_such_column"),
        Query(f"select '{ODD}' as \"a b\", null as nothing, 1.25 as number from range(2)"),
        Query("select '{{ target.name }}'", is_jinja=True),
        Query(
            "select schema_name from duckdb_schemas() where not internal union select table_name from duckdb_tables()"
        ),
        *(Query(f"select {number}") for number in range(40)),
    ]
    failed, odd, rendered, created, *numbers = connection.run(queries)
    assert "no_such_column" in failed.error and "queries_" not in failed.error
    assert odd.records == [{"a b": ODD, "nothing": None, "number": "1.25"}] * 2
    assert rendered.rows == (("dev",),) and created.rows == ()
    assert [each.rows for each in numbers] == [((str(number),),) for number in range(40)]
    assert not workspace.target.exists() and not list(workspace.temp.iterdir())


def postgres_target(postgres, **more):
    target = {"type": "postgres", "host": "127.0.0.1", "port": postgres.port, "dbname": "postgres", "schema": "public"}
    return target | {"user": postgres.user, "password": postgres.password, "threads": 2} | more


def test_a_slow_query_is_cancelled_in_the_warehouse(workspace, monkeypatch, postgres):
    connection = connection_of(workspace.with_project({}, postgres_target(postgres)), monkeypatch)
    with connection.reusing_dbt():
        slow, quick = connection.run([Query("select pg_sleep(500)"), Query("select 1")], timeout=3)
        (left,) = connection.run([Query("select count(*) from pg_stat_activity where wait_event = 'PgSleep'")])
    assert (slow.error, quick.rows) == ("it took over 3 s, and was cancelled", (("1",),))
    assert left.rows == (("0",),)


def test_a_refused_login_is_not_tried_for_each_query(workspace, monkeypatch, postgres):
    target = postgres_target(postgres, user="nobody", retries=0)
    with pytest.raises(QueryError, match="nobody"):
        connection_of(workspace.with_project({}, target), monkeypatch).run([Query("select 1")] * 100)
