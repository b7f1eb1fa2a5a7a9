"""Runs remember: a partial run in a fresh target folder knows what a full build knew."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timezone

import duckdb
import pytest

from dbtol.lineage import Tracer
from dbtol.lineage.tables.store import FILE_NAME, MAX_BYTES, LineageStore, digest
from dbtol.lineage.trace_cache import TraceCache
from dbtol.settings import Settings
from tests.lineage.projects import node, project
from tests.lineage.table_facets import final_outputs, lineage_of
from tests.support.events import column_sources, end_of
from tests.support.s3 import running_s3
from tests.support.workspace import Workspace

FILES = {
    "seeds/people.csv": "id,email\n1,a@b.c\n",
    "models/a.sql": "{{ config(materialized='table') }} select id, lower(email) as email from {{ ref('people') }}",
    "models/b.sql": "{{ config(materialized='table') }} select * from {{ ref('a') }}",
    "models/c.sql": "select * from {{ ref('b') }}",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("built"), "v2").with_project(FILES)
    space.variables["OPENLINEAGE_DBT_DATASET_NAMESPACE"] = "warehouse://tiny"
    return space, lineage_of(space.run("build").events)


@pytest.fixture
def space(built, tmp_path):
    copy = built[0].copy_to(tmp_path)
    copy.variables = dict(built[0].variables)
    return copy


def test_a_partial_run_in_a_fresh_folder_equals_a_full_one_and_so_does_its_replay_elsewhere(built, space):
    space.target.rename(space.root / "moved")
    live = space.run("run", "-s", "c", "--target-path", "fresh", PYTHONPROFILEIMPORTTIME="1")
    assert lineage_of(live.events) == {"c": built[1]["c"]}
    assert list(built[1]["c"]["fields"]) == ["id", "email"]
    assert "dbtol.lineage.tables.store" in live.stderr and "sqlglot" not in live.stderr
    newest = max((space.home / "archive").glob("2*"))
    for words in (["--target-path", "fresh"], ["--from", newest]):
        replay = space.run("send-events", *words, OPENLINEAGE_DBT_HOME=space.root / "elsewhere")
        assert final_outputs(replay.events) == final_outputs(live.events)


def test_a_failed_build_teaches_nothing_and_repeats_the_lineage_that_stands(built, space):
    space.write({"models/a.sql": FILES["models/a.sql"].replace("select id,", "select typo,")})
    broken = space.run("run")
    assert broken.code == 1
    assert lineage_of(broken.events) == built[1]
    assert [field["name"] for field in final_outputs(broken.events)["a"]["schema"]["fields"]] == ["id", "email"]
    replay = space.run("send-events", OPENLINEAGE_DBT_HOME=space.root / "elsewhere")
    assert lineage_of(replay.events) == built[1]
    assert lineage_of(space.run("run", "-s", "b").events) == {"b": built[1]["b"]}
    in_catalog = space.run("catalog", "trace", "c.id", "--format", "json", PYTHONPROFILEIMPORTTIME="1")
    assert [step["kind"] for step in in_catalog.json["steps"]] == ["passthrough"] * 3
    assert "sqlglot" not in in_catalog.stderr


def table_of(sql):
    return "{{ config(materialized='table') }} " + sql


PEOPLE = "from {{ ref('people') }}"
# What worker 1 built, what is then deployed, and the models that worker 2 rebuilds.
DEPLOYS = {
    "the model": ({}, {"models/b.sql": table_of("select id as key from {{ ref('a') }}")}, "b"),
    "the model behind its star": ({}, {"models/a.sql": table_of(f"select id as key {PEOPLE}")}, "a b"),
    "a macro": (
        {
            "models/a.sql": table_of("select {{ picked() }} " + PEOPLE),
            "macros/m.sql": "{% macro picked() %}email{% endmacro %}",
        },
        {"macros/m.sql": "{% macro picked() %}id as key{% endmacro %}"},
        "a b",
    ),
    "a var that a macro reads": (
        {
            "models/a.sql": table_of("select {{ picked() }} " + PEOPLE),
            "macros/m.sql": "{% macro picked() %}{{ var('columns', 'email') }}{% endmacro %}",
        },
        {"dbt_project.yml": {"name": "tiny", "profile": "tiny", "vars": {"tiny": {"columns": "id as key"}}}},
        "a b",
    ),
    "an ephemeral model": (
        {"models/a.sql": "{{ config(materialized='ephemeral') }} select email " + PEOPLE},
        {"models/a.sql": "{{ config(materialized='ephemeral') }} select id as key " + PEOPLE},
        "b",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("edited", DEPLOYS)
def test_columns_that_another_worker_may_have_changed_are_a_gap(tmp_path, edited):
    before, after, rebuilt = DEPLOYS[edited]
    space = Workspace(tmp_path, "v2").with_project(FILES | before)
    assert space.run("build").code == 0
    space.write(after)
    elsewhere = space.run("run", "-s", rebuilt, "--target-path", "two", OPENLINEAGE_DBT_HOME=space.root / "two")
    assert elsewhere.code == 0
    live = space.run("run", "-s", "c", "--target-path", "one")
    assert lineage_of(live.events) == {} and "extractionError" in end_of(live.events, "c")["run"]["facets"]
    assert final_outputs(space.run("send-events", "--target-path", "one").events) == final_outputs(live.events)
    assert list(lineage_of(space.run("run").events)["c"]["fields"]) == ["key"]


@pytest.mark.slow
def test_given_vars_leave_a_gap_only_if_they_give_a_model_another_parent(tmp_path):
    files = {
        "seeds/keys.csv": "key\n1\n",
        "models/a.sql": table_of("select * from {{ ref(var('parent')) }} where '{{ var('day') }}' > ''"),
    }
    space = Workspace(tmp_path, "v2").with_project(FILES | files)
    assert space.run("build", "--vars", "{parent: people, day: monday}").code == 0

    def columns(given):
        done = space.run("run", "-s", "c", "--target-path", "one", "--vars", given)
        return list(lineage_of(done.events).get("c", {"fields": {}})["fields"])

    assert columns("{parent: people, day: tuesday}") == ["id", "email"]
    assert columns("{parent: keys, day: tuesday}") == []


def test_an_edit_above_a_model_that_names_its_columns_leaves_no_gap(built, space):
    space.write({"models/b.sql": table_of("select id from {{ ref('a') }}")})
    assert space.run("run", "-s", "b").code == 0
    space.write({"models/a.sql": FILES["models/a.sql"].replace("select id,", "select id, 1 as more,")})
    end = end_of(space.run("run", "-s", "c").events, "c")
    assert list(column_sources(end)) == ["id"] and "extractionError" not in end["run"]["facets"]


@pytest.mark.slow
def test_two_checkouts_with_a_relative_database_do_not_share_columns(tmp_path):
    one, other = (Workspace(tmp_path / name, "v2").with_project(FILES) for name in ("one", "other"))
    other.home = one.home
    other.write({"seeds/people.csv": "key\n1\n", "models/a.sql": table_of(f"select * {PEOPLE}")})
    one.write({"models/a.sql": table_of(f"select * {PEOPLE}")})
    assert [each.run("build").code for each in (one, other)] == [0, 0]
    assert list(lineage_of(one.run("run", "-s", "c").events)["c"]["fields"]) == ["id", "email"]


def test_without_a_home_columns_come_from_the_usual_target_folder_or_from_state(built, space):
    def partial(home, *more):
        done = space.run("run", "-s", "c", "--target-path", home, *more, OPENLINEAGE_DBT_HOME=space.root / home)
        return lineage_of(done.events)

    assert partial("first") == {"c": built[1]["c"]}
    space.target.rename(space.root / "production")
    assert partial("second") == {}
    assert partial("third", "--state", space.root / "production") == {"c": built[1]["c"]}


def catalog_json(space, at, **tables):
    def entry(name, columns):
        listed = {each: {"name": each, "type": "INTEGER", "index": index} for index, each in enumerate(columns)}
        return {"metadata": {"database": "tiny", "schema": "main", "name": name}, "columns": listed, "stats": {}}

    metadata = {"dbt_schema_version": "https://schemas.getdbt.com/dbt/catalog/v1.json", "generated_at": at}
    nodes = {f"model.tiny.{name}": entry(name, columns) for name, columns in tables.items()}
    return space.write({"docs/catalog.json": {"metadata": metadata, "nodes": nodes, "sources": {}}}).project / "docs"


def test_a_named_catalog_json_serves_later_runs_and_the_newest_knowledge_wins(space):
    def columns(**variables):
        return list(lineage_of(space.run("run", "-s", "c", **variables).events)["c"]["fields"])

    older = catalog_json(space, "2020-01-01T00:00:00Z", b=["id", "dropped"])
    assert columns(OPENLINEAGE_DBT_CATALOG_JSON=older) == ["id", "email"]
    newer = catalog_json(space, datetime.now(timezone.utc).isoformat(), b=["id", "email", "added"])
    assert columns(OPENLINEAGE_DBT_CATALOG_JSON=newer / "catalog.json") == ["id", "email", "added"]
    missing = space.run("run", "-s", "c", OPENLINEAGE_DBT_CATALOG_JSON="nowhere.json")
    assert missing.code == 0 and "going on without OPENLINEAGE_DBT_CATALOG_JSON" in missing.stderr
    assert list(lineage_of(missing.events)["c"]["fields"]) == ["id", "email", "added"]


@pytest.mark.slow
def test_a_catalog_json_in_s3(built, space):
    space.target.rename(space.root / "moved")
    folder = catalog_json(space, "2020-01-01T00:00:00Z", b=["id", "email"])
    with running_s3() as server:
        bucket = server.bucket()
        bucket.put_folder("docs", folder)
        variables = {"OPENLINEAGE_DBT_CATALOG_JSON": f"{bucket.url}/docs", "OPENLINEAGE_DBT_HOME": space.root / "new"}
        done = space.run("run", "-s", "c", **variables | bucket.variables)
    assert lineage_of(done.events) == {"c": built[1]["c"]}


def test_a_damaged_store_is_replaced_and_no_secret_enters_it(built, space):
    store = space.home / FILE_NAME
    store.write_bytes(b"damaged " * 1000)
    space.write({"models/d.sql": "select id, email || '{{ env_var('API_PASSWORD') }}' as signed from {{ ref('c') }}"})
    done = space.run("build", API_PASSWORD="tr0ub4dor-and-3")
    assert done.code == 0 and "dbt-ol: warning" not in done.stderr
    assert lineage_of(done.events).items() > built[1].items()
    kept = store.read_bytes()
    assert b"signed" in kept and b"damaged" not in kept and b"tr0ub4dor" not in kept


def test_the_store_drops_entries_past_its_limit_and_takes_many_writers_at_once(tmp_path):
    settings = Settings({"OPENLINEAGE_DBT_HOME": str(tmp_path)})

    def write(writer, limit=MAX_BYTES):
        with closing(LineageStore(settings, limit)) as store:
            for number in range(50):
                store.put(digest(writer, number), json.dumps("x" * 2000).encode())
                store.save()

    def kept(writer):
        with closing(LineageStore(settings)) as store:
            return [number for number in range(50) if store.get(digest(writer, number), str)]

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(6)))
    assert [len(kept(writer)) for writer in range(6)] == [50] * 6
    write("last", limit=60_000)
    assert kept(0) == [] and kept("last")[-1] == 49 and len(kept("last")) < 30


def test_after_many_misses_the_store_still_finds_what_was_there_and_what_it_adds(tmp_path):
    store = LineageStore(Settings({"OPENLINEAGE_DBT_HOME": str(tmp_path)}))
    store.put(b"saved", b"1")
    store.save()
    store.put(b"pending", b"2")
    assert not any(store.get(digest(number), int) for number in range(500))
    store.put(b"later", b"3")
    store.close()
    assert [store.get(key, int) for key in (b"saved", b"pending", b"later")] == [1, 2, 3]


def test_a_trace_is_not_reused_in_another_dialect_or_after_a_table_named_by_hand_has_changed(tmp_path):
    cache = TraceCache(LineageStore(Settings({"OPENLINEAGE_DBT_HOME": str(tmp_path)})), holds_secret=lambda _: False)
    by_hand, subject = node("source.p.raw.t", "db.raw.t"), node("model.p.m")

    def traced(columns, adapter="duckdb"):
        known = project(by_hand, subject, adapter=adapter, catalog={by_hand.unique_id: columns})
        return list(Tracer(known, cache=cache).trace(subject, "select *, 1 as one from db.raw.t").columns)

    assert traced(["A"]) == traced(["A"]) == ["A", "one"]
    assert traced(["A", "B"]) == ["A", "B", "one"]
    assert traced(["A", "B"], "snowflake") == ["A", "B", "ONE"]


@pytest.mark.slow
def test_stale_yaml_is_only_declared_through_every_star_until_something_real_is_known(tmp_path):
    files = {
        "models/a.sql": "select * from {{ source('raw', 'people') }}",
        "models/b.sql": "select * from {{ ref('a') }}",
        "models/c.sql": "select * from {{ ref('b') }} where id > 0",
        "models/d.sql": "select email from {{ source('raw', 'people') }} where age > 17",
        "models/schema.yml": {
            "sources": [{"name": "raw", "schema": "main", "tables": [{"name": "people"}]}],
            "models": [
                {"name": "a", "columns": [{"name": "id"}, {"name": "gone"}]},
                {"name": "d", "columns": [{"name": "email"}, {"name": "gone"}]},
            ],
        },
    }
    space = Workspace(tmp_path, "v2").with_project(files)
    with duckdb.connect(space.project / "tiny.duckdb") as database:
        database.execute("create table people (id int, email text, age int)")

    def ways(done):
        return {
            table: {name: field["transformationDescription"] for name, field in facet["fields"].items()}
            for table, facet in lineage_of(done.events).items()
        }

    first = space.run("run")
    assert ways(first) == {
        "a": {"id": "declared", "gone": "declared"},
        "b": {"id": "declared", "gone": "declared"},
        "c": {"id": "passthrough", "gone": "declared"},
        "d": {"email": "passthrough"},
    }
    assert [field["name"] for field in final_outputs(first.events)["d"]["schema"]["fields"]] == ["email"]
    assert ways(space.run("run", "-s", "c", "--target-path", "fresh")) == {"c": ways(first)["c"]}

    def ask(*words):
        return space.run("catalog", *words, "--format", "json").json

    assert {step["kind"] for step in ask("trace", "c.gone")["steps"]} == {"declared"}
    assert "Only YAML says that these columns exist: gone." in json.dumps(ask("show", "c"))
    source = ask("show", "raw.people")
    assert [column["name"] for column in source["columns"]] == ["age", "email"]
    assert "This list is partial" in json.dumps(source)
    assert [each["name"] for each in ask("ls", "--search", "age")] == ["raw.people"]

    stale = [each for each in space.run("govern", "check", "--format", "json").json["findings"] if each["column"]]
    assert [(each["rule"], each["node"], each["column"], each["level"]) for each in stale] == [
        ("stale-column", "model.tiny.d", "gone", "warn")
    ]

    folder = catalog_json(space, datetime.now(timezone.utc).isoformat(), people=["id", "email", "age"])
    real = dict.fromkeys(["id", "email", "age"], "passthrough")
    known = ways(space.run("run", OPENLINEAGE_DBT_CATALOG_JSON=folder))
    assert known == {"a": real, "b": real, "c": real, "d": {"email": "passthrough"}}


def test_send_events_after_plain_dbt_takes_the_named_catalog_json(built, space):
    assert space.plain_dbt("run", "-s", "c", "--target-path", "plain").code == 0
    folder = catalog_json(space, "2020-01-01T00:00:00Z", b=["id", "email"])
    variables = {"OPENLINEAGE_DBT_CATALOG_JSON": folder, "OPENLINEAGE_DBT_HOME": space.root / "new"}
    assert lineage_of(space.run("send-events", "--target-path", "plain", **variables).events) == {"c": built[1]["c"]}
