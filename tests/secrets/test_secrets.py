"""No secret reaches an event, a message or a file of ours."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbtol.dbt.project.profile import credentials_in
from dbtol.secrets import Secrets
from tests.support.events import assert_whole_and_in_order, end_of
from tests.support.workspace import Workspace

# Whatever escapes its quote and its non-ASCII letter leaves these ends as they are.
SECRET = "Zq9head'é\"Zq9tail"
IN_SQL = "select 1 as id, '{{ var('token') | replace(\"'\", \"''\") }}' || 'x' as token"


def everything(space, *runs):
    return "".join(done.stderr + json.dumps(done.events) for done in runs) + space.all_we_wrote()


@pytest.mark.parametrize("dbt", [pytest.param("v1", marks=pytest.mark.slow), "v2"])
def test_a_secret_in_sql_is_masked_live_and_withheld_from_a_replay_that_lacks_it(tmp_path, dbt):
    space = Workspace(tmp_path, dbt).with_project({"models/good.sql": IN_SQL, "models/bad.sql": f"{IN_SQL}, nope"})
    variables = json.dumps({"token": SECRET, "plain": "a-var-value"})
    live = space.run("run", "--vars", variables, DBT_ENV_SECRET_T=SECRET, OPENLINEAGE_DBT_SQL_EVENTS="true")
    assert "'*****'" in end_of(live.events, "good")["job"]["facets"]["sql"]["query"]
    replay = space.run("send-events")
    assert "sql" not in end_of(replay.events, "good")["job"]["facets"]
    seen = everything(space, live, replay)
    assert "Zq9" not in seen and "a-var-value" not in seen


def test_plain_dbts_artifacts_withhold_sql_that_names_a_secret_through_a_macro(tmp_path):
    files = {
        "macros/m.sql": "{% macro salt() %}{{ env_var('PLAIN_T') }}{% endmacro %}",
        "models/inner.sql": "{{ config(materialized='ephemeral') }} select 'a' as word, '{{ salt() }}' as salt",
        "models/outer.sql": "select word || salt as salted from {{ ref('inner') }}",
    }
    space = Workspace(tmp_path, "v2").with_project(files)
    assert space.plain_dbt("run", PLAIN_T="Zq9secret").code == 0
    # Today's dbt refuses a secret variable in a macro. Older ones wrote this.
    space.write(
        {"target/manifest.json": (space.target / "manifest.json").read_text().replace("PLAIN", "DBT_ENV_SECRET")}
    )
    replay = space.run("send-events")
    assert end_of(replay.events, "outer")["eventType"] == "COMPLETE"
    assert "Zq9" not in everything(space, replay)


@pytest.mark.slow
def test_a_secret_in_the_namespace_is_masked_with_a_request_for_the_override(workspace):
    target = {"type": "duckdb", "path": "{{ env_var('DBT_ENV_SECRET_X') }}.duckdb"}
    done = workspace.with_project({"models/a.sql": "select 1 as id"}, target).run("run", DBT_ENV_SECRET_X="hushhush")
    (output,) = end_of(done.events, "a")["outputs"]
    assert (output["namespace"], output["name"]) == ("duckdb://*****.duckdb", "*****.main.a")
    assert "OPENLINEAGE_DBT_DATASET_NAMESPACE" in done.stderr
    replay = workspace.run("send-events")
    assert replay.code == 2 and "DBT_ENV_SECRET_X" in replay.stderr
    assert "hushhush" not in everything(workspace, done, replay)


@pytest.mark.parametrize("key", ["path", "schema"])
@pytest.mark.parametrize("wrapped", [True, False])
@pytest.mark.slow
def test_a_run_named_after_a_secret_is_read_only_with_its_value(workspace, key, wrapped):
    target = {"type": "duckdb", "path": "tiny.duckdb", key: "{{ env_var('DBT_ENV_SECRET_X') }}"}
    space, secret = workspace.with_project({"models/a.sql": "select 1 as id"}, target), {"DBT_ENV_SECRET_X": "hushhush"}
    space.variables["OPENLINEAGE_DBT_ARCHIVE"] = "off"
    assert (space.run if wrapped else space.plain_dbt)("run", **secret).code == 0
    refused = [space.run("send-events"), space.run("catalog", "project", "add", "p", "--from", "target")]
    assert all(done.code and "the secret DBT_ENV_SECRET_X" in done.stderr for done in refused)
    assert space.run("catalog", "project", "sync", "p", **secret).code == 0
    shown = space.run("catalog", "show", "a")
    assert "*****" in shown.stdout and "hushhush" not in shown.stdout + json.dumps(space.events())
    assert b"hushhush" not in b"".join(path.read_bytes() for path in space.home.glob("catalog.db*"))


@pytest.mark.slow
def test_a_profiles_password_in_a_plain_target_stays_out_of_the_catalog(workspace):
    target = {"type": "duckdb", "path": "tiny.duckdb", "password": "Zq9-a-password"}
    space = workspace.with_project({"models/a.sql": "select 'Zq9-a-password' as word"}, target)
    assert space.plain_dbt("run").code == space.run("catalog", "project", "add", "p", "--from", "target").code == 0
    assert "select '*****' as word" in (shown := space.run("catalog", "show", "a").stdout) and "Zq9" not in shown


@pytest.mark.slow
def test_a_failing_tests_message_is_masked_like_any_other(workspace):
    target = {"type": "duckdb", "path": "tiny.duckdb", "password": "hushhush"}
    test = "{{ config(error_if=\"> 0 and 'hushhush' <> ''\") }} select 1 as id"
    events = workspace.with_project({"tests/odd.sql": test}, target).run("test").events
    message = end_of(events, "odd")["run"]["facets"]["errorMessage"]["message"]
    assert message == "odd: Got 1 result, configured to fail if > 0 and '*****' <> ''"


@pytest.mark.slow
def test_other_letters_match_in_an_ascii_locale(tmp_path):
    target = {"type": "duckdb", "path": "tiny.duckdb", "schema": "{{ env_var('DBT_ENV_SECRET_X') }}"}
    space = Workspace(tmp_path).with_project({"models/a.sql": "select 1 as größe"}, target)
    space.variables = {"DBT_ENV_SECRET_X": "séZq9", "OPENLINEAGE_DBT_HOME": tmp_path / "données"}
    assert space.plain_dbt("run").code == 0
    space.variables |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    events = space.run("send-events", OPENLINEAGE_NAMESPACE="équipe").events
    assert {event["job"]["namespace"] for event in events} == {"équipe"} and "Zq9" not in json.dumps(events)
    assert space.run("catalog", "project", "add", "p", "--from", "target").code == 0
    assert "größe" in space.run("catalog", "trace", "a.größe").stdout


@pytest.mark.slow
def test_short_secrets_that_spoil_dbts_log_do_not_spoil_events(workspace):
    space = workspace.with_project({"models/m1.sql": "select 2 as id", "models/b.sql": "select * from {{ ref('m1') }}"})
    done = space.run("run", DBT_ENV_SECRET_A="1", DBT_ENV_SECRET_B="tiny")
    assert_whole_and_in_order(done.events)
    assert [each["name"] for each in end_of(done.events, "b")["inputs"]] == ["tiny.main.m1"]
    assert done.events[-1]["run"]["facets"]["dbt_run"]["invocation_id"] in (space.target / "manifest.json").read_text()


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ('from "postgres"."public"."postgres"', None),
        ("from postgres.public.postgres_logs", None),
        ("password=postgres", "password=*****"),
        ("select 'postgres'", "select '*****'"),
        ("//me:postgres@host", "//me:*****@host"),
    ],
)
def test_a_plain_password_is_masked_in_text_but_not_in_names(text, masked):
    secrets = Secrets(["postgres"])
    assert (secrets.text(text), secrets.name(text)) == (masked or text, text)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="*"), max_size=12), st.booleans())
def test_no_escaping_of_a_secret_survives_in_an_artifact(middle, ascii_only):
    secret = f"Zq9a{middle}Zq9b"
    forms = [secret, secret.replace("'", "''"), json.dumps(secret), repr(secret)]
    document = json.dumps({"nodes": {"a": {"compiled_code": forms, secret: 1}}}, ensure_ascii=ascii_only).encode()
    assert "Zq9" not in json.dumps(json.loads(Secrets([secret]).artifact(document)))


@pytest.mark.parametrize(
    ("clipped", "masked"),
    [
        ("LINE 3: select nope, 'token=dapi01234...\n   ^", "LINE 3: select nope, 'token=*****...\n   ^"),
        ("LINE 1: ...789abcdef' as t, nope", "LINE 1: ...*****' as t, nope"),
        ("...3456789a...", "...*****..."),
        ('Parser Error: syntax error at or near "dapi0123456"', 'Parser Error: syntax error at or near "*****"'),
        ("wait... for it...", "wait... for it..."),
    ],
)
def test_a_secret_that_the_database_cut_short_is_masked(clipped, masked):
    assert Secrets(["dapi0123456789abcdef"]).text(clipped) == masked


def test_the_credentials_of_a_profile():
    target = {
        "private_key_path": "/keys/dbt.p8",
        "keyfile_json": {"private_key": "one", "token_uri": "https://example.com/token"},
        "secrets": [{"connection_string": "AccountName=shop;AccountKey=two==;"}],
        "attach": [{"path": "postgresql://me:thr%65e@host/db"}],
        "pass": 4,
    }
    assert set(credentials_in(target)) == {"one", "two==", "thr%65e", "three", "4"}
