"""What newer versions of dbt build and write, from the events to the catalog and the audit."""

import json
import math
import os
import subprocess
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbtol.dbt.artifacts.files import read
from dbtol.dbt.project.non_finite_meta import file_with_non_finite_meta
from scripts.environments import bin_folder
from tests.support.events import assert_whole_and_in_order, column_sources, end_of, job_type, lineage_of, names
from tests.support.workspace import DBT_OL, Workspace

pytestmark = pytest.mark.slow

FLAG = "latest_version_pointer_enabled_by_default"
SECRET = "s3cr3t-In-A-Description"


def error_of(event):
    return event["run"]["facets"]["errorMessage"]["message"]


def built(space):
    """The tables and views that the database really has."""
    import duckdb

    with duckdb.connect(space.project / "tiny.duckdb", read_only=True) as database:
        found = database.sql("select table_name from information_schema.tables").fetchall()
    return sorted(f"tiny.main.{name}" for (name,) in found)


def written(events):
    return sorted({name for event in events if event["eventType"] == "COMPLETE" for name in names(event["outputs"])})


def test_infinity_and_nan_in_meta(workspace, postgres):
    schema = f"""
models:
  - name: a
    description: 'Not "NaN", [Infinity] or {SECRET}'
    config: {{meta: {{owner: Ada, most: .inf, least: -.inf, odd: [.nan]}}}}
"""
    workspace.with_project({"models/a.sql": "select 1 as id", "models/a.yml": schema})
    workspace.variables["DBT_ENV_SECRET_KEY"] = SECRET
    done = workspace.run("--warn-error", "build")
    notice, summary = done.stderr.splitlines()
    assert done.code == 0 and "a.yml has .inf or .nan" in notice and "sent" in summary, done.stdout + done.stderr
    assert '"most": Infinity' in (workspace.target / "manifest.json").read_text()
    facets = end_of(done.events, "a")["outputs"][0]["facets"]
    assert facets["documentation"]["description"] == 'Not "NaN", [Infinity] or *****'
    assert column_sources(end_of(done.events, "a")) == {"id": []}
    assert lineage_of(workspace.run("send-events").events) == lineage_of(done.events)
    assert workspace.run("govern", "check").code == 0
    assert '"-Infinity"' in workspace.all_we_wrote() and SECRET not in workspace.all_we_wrote()
    for store in (None, postgres.create_database()):
        shown = workspace.run("catalog", "show", "a", "--format=json", OPENLINEAGE_DBT_CATALOG=store).json
        assert shown["meta"] == {"owner": "Ada", "most": "Infinity", "least": "-Infinity", "odd": ["NaN"]}


def test_infinity_in_meta_does_not_hang_dbt_or_change_its_output(tmp_path):
    files = {
        "dbt_project.yml": "{name: tiny, version: 1.0.0, profile: tiny, models: {tiny: {a: {+meta: {most: .inf}}}}}",
        "models/a.sql": "select 1 as id",
        "models/b.sql": "select * from {{ ref('a') }}",
    }
    space = Workspace(tmp_path, "1.12").with_project(files)
    done = space.run("run")
    assert '"most": Infinity' in (space.target / "manifest.json").read_text()
    assert "not serializable" not in done.stdout
    assert "OK created sql view model main.a" in (space.project / "logs/dbt.log").read_text()
    assert_whole_and_in_order(done.events)
    assert list(column_sources(end_of(done.events, "b"))) == ["id"]
    assert space.run("run", "--warn-error").code == 0


@pytest.mark.parametrize(
    ("path", "text", "found"),
    [
        ("transform/deep/a.yaml", "models: [{name: a, config: {meta: {range: [0, .Inf]}}}]", True),
        ("seeds/a.yml", "x: &limits {least: -.inf}\nseeds: [{name: a, meta: *limits}]", True),
        ("dbt_packages/other/models/a.yml", "models: [{name: a, meta: {odd: .nan}}]", True),
        ("transform/a.yml", "models: [{name: a, description: np.inf, meta: {most: '.inf'}}]", False),
        ("transform/a.yml", "unit_tests: [{name: a, expect: {rows: [{ratio: .nan}]}}]", False),
        ("transform/a.yml", "meta: {most: .inf", False),
        ("models/a.yml", "models: [{name: a, meta: {most: .inf}}]", False),
    ],
)
def test_which_files_have_non_finite_meta(tmp_path, path, text, found):
    files = {
        "dbt_project.yml": "model-paths: [transform]",
        "dbt_packages/other/dbt_project.yml": "name: other",
        "dbt_packages/.DS_Store": "",
        path: text,
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert file_with_non_finite_meta(tmp_path, {}) == (tmp_path / path if found else None)


TEXT = st.lists(st.sampled_from(['"', "\\", "NaN", "-Infinity", ",", "]", " "])).map("".join)
DOCUMENTS = st.recursive(
    TEXT | st.sampled_from([1.5, math.inf, -math.inf, math.nan]),
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, database=None)
@given(document=DOCUMENTS, indent=st.sampled_from([None, 2]))
def test_only_bare_words_become_strings(tmp_path_factory, document, indent):
    path = tmp_path_factory.getbasetemp() / "non-finite.json"
    path.write_text(json.dumps([document], indent=indent))
    assert read(path, object) == json.loads(path.read_text(), parse_constant=str)


def versioned(name, **config):
    columns = [{"name": "email", "config": {"meta": {"pii": True}}}] if name == "people" else []
    return {"name": name, "latest_version": 2, "versions": [{"v": 1}, {"v": 2}], "config": config, "columns": columns}


POINTERS = {
    **{
        f"models/{name}_v{version}.sql": "select email from {{ ref('base') }}"
        for name in ("people", "renamed", "off", "unsaid")
        for version in (1, 2)
    },
    "models/base.sql": "select 'a@example.com' as email",
    "models/schema.yml": {
        "models": [
            versioned("people", materialized="table", latest_version_pointer={"enabled": True}),
            versioned("renamed", latest_version_pointer={"enabled": True, "alias": "newest"}),
            versioned("off", latest_version_pointer={"enabled": False}),
            versioned("unsaid"),
        ],
        "sources": [{"name": "own", "schema": "main", "tables": [{"name": "people"}]}],
        "exposures": [
            {"name": "mailing", "type": "dashboard", "owner": {"name": "A"}, "depends_on": ["source('own', 'people')"]}
        ],
    },
}


@pytest.mark.parametrize(("dbt", "flags"), [("1.12", {}), ("1.12", {FLAG: True}), ("v2", {}), ("v2", {FLAG: False})])
def test_latest_version_pointers(tmp_path, dbt, flags):
    space = Workspace(tmp_path, dbt).with_project(POINTERS, flags=flags)
    done = space.run("run")
    assert done.code == 0, done.stdout
    assert written(done.events) == built(space)
    table, pointer = end_of(done.events, "people.v2")["outputs"]
    assert (pointer["name"], pointer["facets"]["dbt_model"]["config"]["materialized"]) == ("tiny.main.people", "view")
    assert pointer["facets"]["columnLineage"] == table["facets"]["columnLineage"]
    assert pointer["facets"]["schema"] == table["facets"]["schema"]
    assert written(space.run("send-events", "--from", space.home / "archive").events) == built(space)
    assert "mailing" in space.run("govern", "pii").stdout


def test_the_variable_for_pointers_counts_after_the_alphas_of_v2(tmp_path):
    space = Workspace(tmp_path, "v2").with_project(POINTERS)
    space.variables[f"DBT_{FLAG.upper()}"] = "off"
    assert "tiny.main.unsaid" in written(space.run("run").events) == built(space)
    # No later v2 can be installed offline, so a script gives alpha.4 a later version.
    script = tmp_path / "bin/dbt"
    script.parent.mkdir()
    real = bin_folder("v2") / "dbt"
    script.write_text(f'#!/bin/sh\n[ "$1" = --version ] && exec echo dbt-core 2.0.0-beta.2\nexec {real} "$@"\n')
    script.chmod(0o755)
    live = written(space.run("run", PATH=f"{script.parent}:{os.defpath}").events)
    assert set(built(space)) - set(live) == {"tiny.main.unsaid"}
    assert written(space.run("send-events").events) == live


@pytest.mark.parametrize("dbt", ["1.12", "v2"])
def test_a_projects_own_name_for_pointers(tmp_path, dbt):
    macro = """{% macro generate_latest_version_pointer_alias(custom_alias_name=none, node=none) %}
        {{ return(custom_alias_name or node.name ~ '_latest') }}{% endmacro %}"""
    space = Workspace(tmp_path, dbt).with_project(POINTERS | {"macros/alias.sql": macro})
    assert written(space.run("run").events) == built(space)
    assert "tiny.main.people_latest" in built(space)


SIGNATURE = {"arguments": [{"name": "n", "data_type": "integer"}], "returns": {"data_type": "integer"}}
FUNCTIONS = {
    "macros/functions.sql": """{% macro duckdb__scalar_function_sql(target_relation) %}
        create or replace macro {{ target_relation }}(n) as {{ model.compiled_code }}{% endmacro %}""",
    "models/rates.sql": "select 2 as rate",
    "functions/scaled.sql": "(select n * max(rate) from {{ ref('rates') }})",
    "functions/broken.sql": "(select n from nowhere)",
    "functions/schema.yml": {"functions": [{"name": name, **SIGNATURE} for name in ("scaled", "broken")]},
    "models/calls.sql": "select {{ function('scaled') }}(1) as amount",
}


@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_functions(tmp_path, dbt):
    space = Workspace(tmp_path, dbt).with_project(FUNCTIONS)
    done = space.run("build")
    assert_whole_and_in_order(done.events)
    scaled, broken = end_of(done.events, "scaled"), end_of(done.events, "broken")
    assert (scaled["eventType"], job_type(scaled), scaled["outputs"]) == ("COMPLETE", "FUNCTION", []), done.stdout
    assert "max(rate)" in scaled["job"]["facets"]["sql"]["query"]
    assert names(scaled["inputs"]) == names(end_of(done.events, "calls")["inputs"]) == ["tiny.main.rates"]
    assert broken["eventType"] == "FAIL" and "nowhere" in error_of(broken)
    assert error_of(done.events[-1]) == "Failed: function.tiny.broken."
    assert lineage_of(space.run("send-events").events) == lineage_of(done.events)
    shown = space.run("catalog", "show", "function.tiny.broken").stdout
    assert "its last build failed" in shown


@pytest.mark.parametrize("dbt", ["v1", "1.12", "v2"])
def test_a_failed_batch_is_named_with_its_error(tmp_path, dbt):
    first, bad = (datetime.now(timezone.utc).date() - timedelta(days) for days in (2, 1))
    daily = f"""
        {{{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='day',
                   batch_size='day', begin='{first}') }}}}
        select day, {{{{ 'nope' if model.batch and model.batch.id == '{bad:%Y%m%d}' else 'id' }}}} as id
        from {{{{ ref('base') }}}}"""
    base = "{{ config(event_time='day') }} select 1 as id, current_date as day"
    space = Workspace(tmp_path, dbt).with_project({"models/base.sql": base, "models/daily.sql": daily})
    message = error_of(end_of(space.run("run").events, "daily"))
    assert str(bad) in message.partition("Failed batches:")[2] and 'column "nope" not found' in message
    assert error_of(end_of(space.run("send-events").events, "daily")) == message
    if dbt != "v2":  # as after plain dbt
        (space.target / "dbt-ol.json").unlink()
        assert str(bad) in error_of(end_of(space.run("send-events").events, "daily"))


def test_a_source_spells_its_columns_as_the_node_that_builds_its_table(tmp_path):
    tables = [{"name": name, "columns": [{"name": "EMAIL", "description": "Theirs."}]} for name in ("people", "made")]
    files = {
        "seeds/people.csv": "id,email\n1,a\n",
        "models/made.sql": "select 'a' as email",
        "models/reads.sql": "select * from {{ source('own', 'people') }} natural join {{ source('own', 'made') }}",
        "models/schema.yml": {
            "models": [{"name": "made", "columns": [{"name": "email"}]}],
            "sources": [{"name": "own", "schema": "main", "tables": tables}],
        },
    }
    space = Workspace(tmp_path, "v2").with_project(files)
    space.run("build", "--exclude", "reads")
    event = end_of(space.run("run", "--select", "reads").events, "reads")
    fields = {each["name"]: each["facets"]["schema"]["fields"] for each in event["inputs"]}
    email = {"name": "email", "type": "unknown", "description": "Theirs."}
    assert fields == {"tiny.main.people": [{"name": "id", "type": "unknown"}, email], "tiny.main.made": [email]}
    assert list(column_sources(event)) == ["id", "email"]


def test_a_replay_of_v2_has_the_reasons_that_its_results_lack(tmp_path):
    files = {
        "models/broken.sql": "select nope",
        "models/skipped.sql": "select * from {{ ref('broken') }}",
        "tests/one_row.sql": "select 1",
        "tests/refused.sql": "select nope",
    }
    space = Workspace(tmp_path, "v2").with_project(files)
    live = space.run("build").events
    assert "model.tiny.broken" in end_of(live, "skipped")["run"]["facets"]["dbt_result"]["reason"]
    assert error_of(end_of(live, "one_row")) == "one_row: Got 1 failing row"
    for words in ([], ["--from", space.home / "archive"]):
        replayed = space.run("send-events", *words).events
        for name in ("broken", "skipped", "one_row", "refused"):
            assert end_of(replayed, name)["run"]["facets"] == end_of(live, name)["run"]["facets"]
    (space.target / "dbt-ol.json").unlink()  # as after plain dbt
    assert "or the test's SQL could not run" in error_of(end_of(space.run("send-events").events, "refused"))


def test_docs_generate_without_compiling(workspace):
    workspace.with_project({"models/a.sql": "select 1 as id"}).run("run")
    assert workspace.run("docs", "generate", "--no-compile").code == 0
    assert len(list(workspace.home.glob("archive/*/catalog.json.gz"))) == 1
    (workspace.target / "catalog.json").unlink()
    shown = workspace.run("catalog", "show", "a")
    assert "INTEGER" in shown.stdout and "--no-write-json" not in shown.stderr


@pytest.mark.parametrize("dbt", ["v2", None])
def test_help_into_a_closed_pipe(tmp_path, dbt):
    space = Workspace(tmp_path, dbt)
    reader, writer = os.pipe()
    os.close(reader)
    env = space.environment(PYTHONUNBUFFERED="1")
    done = subprocess.run([DBT_OL, "--help"], env=env, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert "cannot start dbt" not in done.stderr and "Traceback" not in done.stderr
