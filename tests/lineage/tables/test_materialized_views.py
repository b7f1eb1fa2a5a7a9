"""PostgreSQL judges what a materialized view holds after its SQL has changed."""

import shutil

import psycopg
import pytest

from dbtol.lineage.tables.standing_tables import standing_of
from dbtol.model import Kind, Node
from tests.governance.projects import column, exposure, govern, ref, short
from tests.support.workspace import Workspace

VIEW = "{{ config(materialized='materialized_view') }} "
TABLE = "{{ config(materialized='table') }} "
PEOPLE = ref("people")
# By model, its SQL at first and at last.
MODELS = {
    "served": (f"{VIEW} select id, email from {PEOPLE}", f"{VIEW} select id, country from {PEOPLE}"),
    "same_name": (f"{VIEW} select email as shown from {PEOPLE}", f"{VIEW} select country as shown from {PEOPLE}"),
    "repointed": (f"{VIEW} select email from {PEOPLE}", f"{VIEW} select code from {ref('codes')}"),
    "unedited": (f"{VIEW} select id + 1 as n from {PEOPLE} where id > 0",) * 2,
    "child": (f"{TABLE} select * from {ref('served')}",) * 2,
    "copy": (f"{TABLE} select * from {PEOPLE}",) * 2,
    # PostgreSQL drops it with its parent, so dbt creates it anew.
    "on_table": (f"{VIEW} select email from {ref('copy')}", f"{VIEW} select country from {ref('copy')}"),
    # The test drops it, as the full refresh of a parent or a loader's CASCADE would.
    "dropped": (f"{VIEW} select country from {PEOPLE}", f"{VIEW} select email from {PEOPLE}"),
    "was_table": (f"{TABLE} select email from {PEOPLE}", f"{VIEW} select country from {PEOPLE}"),
}


def final_outputs(events):
    ended = (event for event in events if event["eventType"] != "START")
    return {output["name"].rpartition(".")[2]: output["facets"] for event in ended for output in event["outputs"]}


def sql(version):
    return {f"models/{name}.sql": both[version] for name, both in MODELS.items()}


@pytest.mark.slow
def test_a_materialized_view_keeps_its_query_until_it_is_created_anew(tmp_path, postgres):
    url = postgres.create_database("views")
    target = {"type": "postgres", "host": "127.0.0.1", "port": postgres.port, "dbname": "views", "schema": "s"}
    properties = {
        "seeds": [{"name": "people", "columns": [column("email", pii=True)]}],
        "exposures": [exposure(f"on_{name}", name) for name in ("child", "same_name", "repointed", "on_table")],
    }
    files = {"seeds/people.csv": "id,email,country\n1,a@b.c,NZ\n", "seeds/codes.csv": "code\n7\n"}
    files |= sql(0) | {"models/schema.yml": properties}
    space = Workspace(tmp_path).with_project(files, target | {"user": "postgres", "password": "postgres"})

    def judged(done):
        """Gives the tables that hold the address."""
        assert done.code == 0, done.stdout + done.stderr
        holders = set()
        for name in MODELS:
            with psycopg.connect(url) as connection:
                rows = connection.execute(f"select * from s.{name}")
                real, values = [each.name for each in rows.description], rows.fetchone()
            fields = final_outputs(done.events)[name]["columnLineage"]["fields"]
            assert [each["name"] for each in final_outputs(done.events)[name]["schema"]["fields"]] == real, name
            read = {each["field"] for field in fields.values() for each in field["inputFields"]}
            assert ("email" in read) == ("a@b.c" in values), name
            shown = space.run("catalog", "show", name, "--format", "json").json
            assert [each["name"] for each in shown["columns"]] == real, name
            holders |= {name} if "a@b.c" in values else set()
        return holders

    def exposed():
        return {short(each["exposure"]) for each in govern(space, "pii")["findings"]}

    assert space.run("build").code == 0
    shutil.copytree(space.target, tmp_path / "prod")
    space.write(sql(1))
    with psycopg.connect(url) as connection:
        connection.execute("drop materialized view s.dropped")
    for _ in range(2):
        done = space.run("build")
    assert judged(done) == {"served", "same_name", "repointed", "child", "copy", "dropped"}
    with_gap = final_outputs(event for event in done.events if "extractionError" in event["run"]["facets"])
    assert set(with_gap) == {"served", "same_name", "repointed"}
    plan = govern(space, "diff", tmp_path / "prod", ".")["deploy"]
    assert set(map(short, plan["full_refresh"])) == {*with_gap, "dropped"}
    replay = space.run("send-events", OPENLINEAGE_DBT_HOME=space.root / "elsewhere")
    assert final_outputs(replay.events) == final_outputs(done.events)
    steps = space.run("catalog", "trace", "same_name.shown", "--format", "json").stdout
    assert "email" in steps and "country" not in steps
    assert exposed() == {"on_child", "on_same_name", "on_repointed"}

    assert judged(space.run("build", "--full-refresh")) == {"copy", "dropped"}
    assert exposed() == set()


@pytest.mark.parametrize(
    ("adapter", "materialized", "settings", "columns"),
    [
        ("snowflake", "dynamic_table", None, ["id", "email"]),
        ("bigquery", "materialized_view", None, ["id", "email"]),
        ("databricks", "materialized_view", None, None),
        ("databricks", "incremental", {"merge_with_schema_evolution": True}, ["id", "email", "country"]),
        ("databricks", "incremental", {"merge_with_schema_evolution": True, "strategy": "append"}, ["id"]),
        ("spark", "incremental", {"merge_with_schema_evolution": True}, ["id"]),
    ],
)
def test_adapters_differ_in_what_a_table_keeps(adapter, materialized, settings, columns):
    node = Node("model.p.a", Kind.MODEL, "a", "p", materialized=materialized, incremental=settings)
    standing = standing_of(node, adapter)
    assert (standing and standing.columns(["id", "email"], ["id", "country"])) == columns
