"""A table that dbt adds to has the columns that DuckDB says it has, in events and in the catalog."""

import json

import duckdb
import pytest

from tests.lineage.table_facets import final_outputs, lineage_of
from tests.support.workspace import Workspace

INCREMENTAL = "materialized='incremental'"
APPENDS = f"{INCREMENTAL}, on_schema_change='append_new_columns'"
# By model, its config and what it selects at last. At first, each selects `id, email`.
MODELS = {
    "ignores": (INCREMENTAL, "id, email, age"),
    "appends": (APPENDS, "id, age"),
    "syncs": (f"{INCREMENTAL}, on_schema_change='sync_all_columns'", "id, age"),
    "protected": (f"{APPENDS}, full_refresh=false", "id"),
    "was_view": (APPENDS, "id"),
    "was_table": (APPENDS, "id"),
}
STARS = {
    f"models/all_{name}.sql": f"{{{{ config(materialized='table') }}}} select * from {{{{ ref('{name}') }}}}"
    for name in ("ignores", "appends", "history")
}


def select(config, columns):
    return f"{{{{ config({config}) }}}} select {columns} from {{{{ ref('people') }}}}"


def snapshot(columns):
    body = select("unique_key='id', strategy='check', check_cols=['id']", columns)
    return {"snapshots/history.sql": f"{{% snapshot history %}} {body} {{% endsnapshot %}}"}


def in_warehouse(space, name):
    with duckdb.connect(space.project / "tiny.duckdb") as database:
        return sorted(row[0] for row in database.execute(f"describe {name}").fetchall())


def judged(space, done):
    """Compares the run's events with DuckDB, and gives the tables that have a gap."""
    assert done.code == 0, done.stdout + done.stderr
    for name, facets in final_outputs(done.events).items():
        assert sorted(field["name"] for field in facets["schema"]["fields"]) == in_warehouse(space, name), name
    for name, facet in lineage_of(done.events).items():
        assert sorted(facet["fields"]) == in_warehouse(space, name), name
    return set(final_outputs(event for event in done.events if "extractionError" in event["run"]["facets"]))


def shown(space, name):
    found = space.run("catalog", "show", name, "--format", "json").json
    assert sorted(column["name"] for column in found["columns"]) == in_warehouse(space, name), name
    return json.dumps(found)


@pytest.mark.slow
def test_a_table_that_dbt_adds_to_has_its_real_columns_until_it_is_replaced(tmp_path):
    first = {f"models/{name}.sql": select(config, "id, email") for name, (config, _) in MODELS.items()}
    first["models/was_view.sql"] = select("materialized='view'", "id, email")
    first["models/was_table.sql"] = select("materialized='table'", "id, email")
    files = {"seeds/people.csv": "id,email,age\n1,a@b.c,30\n"} | first | STARS | snapshot("id, email")
    space = Workspace(tmp_path, "v2").with_project(files)
    assert judged(space, space.run("build")) == set()

    space.write({f"models/{name}.sql": select(*model) for name, model in MODELS.items()} | snapshot("id"))
    changed = space.run("build")
    assert judged(space, changed) == {"ignores", "appends", "protected", "was_table", "history"}
    [source] = lineage_of(changed.events)["history"]["fields"]["email"]["inputFields"]
    assert (source["name"], source["field"]) == ("tiny.main.people", "email")
    replay = space.run("send-events", OPENLINEAGE_DBT_HOME=space.root / "elsewhere")
    assert final_outputs(replay.events) == final_outputs(changed.events)
    assert "until a full refresh" in shown(space, "ignores")
    steps = space.run("catalog", "trace", "all_history.email", "--format", "json").json["steps"]
    assert [step["kind"] for step in steps] == ["passthrough"] * 2

    refreshed = space.run("build", "--full-refresh", "--exclude", "appends")
    assert judged(space, refreshed) == {"protected", "history"}

    with duckdb.connect(space.project / "tiny.duckdb") as database:
        database.execute("alter table appends drop column email")
    assert space.run("compile", "--write-catalog").code == 0
    assert judged(space, space.run("run", "-s", "appends+")) == set()
    assert "no longer has" not in shown(space, "appends")
    shown(space, "all_ignores")
    shown(space, "was_table")


def open_snapshot(selected, listed):
    config = "{{ config(unique_key='id', strategy='check', check_cols=['id']) }}"
    body = f"{config} select {selected} from {{{{ source('main', 'people') }}}}"
    table = {"name": "people", "columns": [{"name": name} for name in listed]}
    return {
        "snapshots/history.sql": f"{{% snapshot history %}} {body} {{% endsnapshot %}}",
        "models/sources.yml": {"version": 2, "sources": [{"name": "main", "tables": [table]}]},
    }


@pytest.mark.slow
def test_a_snapshot_of_a_star_over_unknown_columns_keeps_those_that_were_dropped(tmp_path):
    space = Workspace(tmp_path, "v2").with_project(open_snapshot("*, upper(email) as shout", ["id", "email"]))
    with duckdb.connect(space.project / "tiny.duckdb") as database:
        database.execute("create table people as select 1 as id, 'a@b.c' as email")
    judged(space, space.run("build"))
    with duckdb.connect(space.project / "tiny.duckdb") as database:
        database.execute("alter table people drop column email")
    space.write(open_snapshot("*", ["id"]))
    for _ in range(2):
        fields = lineage_of((done := space.run("build")).events)["history"]["fields"]
        judged(space, done)
        assert [each["field"] for each in fields["shout"]["inputFields"]] == ["email"]
        shown(space, "history")

    assert space.run("compile", "--write-catalog").code == 0
    for home in (space.home, space.root / "without memory"):
        space.variables["OPENLINEAGE_DBT_HOME"] = home
        judged(space, space.run("build"))
        shown(space, "history")


def contracted(*columns):
    described = [{"name": name, "data_type": "integer"} for name in columns]
    return {
        "models/base.sql": f"select {', '.join(f'1 as {name}' for name in columns)}",
        "models/base.yml": {
            "models": [{"name": "base", "config": {"contract": {"enforced": True}}, "columns": described}]
        },
    }


@pytest.mark.slow
def test_a_contract_counts_only_once_it_is_built(tmp_path):
    star = "{{ config(materialized='table') }} select * from {{ ref('base') }}"
    space = Workspace(tmp_path, "v2").with_project(contracted("id", "old") | {"models/below.sql": star})
    judged(space, space.run("build"))
    space.write(contracted("id", "new"))
    # Another machine may have built the edit, so events name only the column that is there either way.
    alone = space.run("build", "-s", "below")
    assert list(lineage_of(alone.events)["below"]["fields"]) == ["id"]
    assert "extractionError" in alone.events[-2]["run"]["facets"]
    shown(space, "base")
    shown(space, "below")
    judged(space, space.run("build", "-s", "base+"))
    shown(space, "base")
    shown(space, "below")
