"""A credential typed into the project's files reaches nothing that we send or store."""

import json
import re

import pytest

from dbtol.secrets.origins import ProjectSecrets
from tests.support.events import end_of
from tests.support.workspace import Workspace

YAML = """
version: 2
models:
  - {name: hook, description: Kept.}
  - name: described
    description: "Loaded with {{ env_var(\\"A_TOKEN\\", \\"Zq9-escaped\\") }}"
    config:
      meta:
        login: '{{ env_var(''B_TOKEN'', ''Zq9-doubled'') }}'
    columns:
      - name: a
        tests:
          - accepted_values:
              arguments: {values: ["{{ env_var('C_TOKEN', 'Zq9-argument') }}"]}
"""
FILES = {
    "models/unset.sql": "select '{{ env_var('CRM_PASSWORD', 'Zq9-unset') }}' || 'x' as a",
    "models/overridden.sql": "select '{{ env_var('ERP_PASSWORD', default='Zq9-overridden') }}' as a",
    "models/of_var.sql": "select '{{ var('api_token', env_var('REGION', 'Zq9-nested')) }}' as a",
    "models/broken.sql": "select nope, '{{ env_var('D_SECRET', '') or 'Zq9-or' }}' as a",
    "models/hook.sql": """{{ config(post_hook="select nope, '{{ env_var('E_SECRET', 'Zq9-hook') }}'") }} select 1 a""",
    "models/typed.sql": "select 'postgres://me:Zq9-typed@crm/db' as a, 'AccountName=a;AccountKey=Zq9==' as b",
    "models/salted.sql": "select '{{ salts.salt() }}' as a",
    "models/described.sql": "select 'a' as a",
    "models/schema.yml": YAML,
    "packages.yml": {"packages": [{"local": "salts"}]},
    "salts/dbt_project.yml": {"name": "salts", "version": "1.0.0", "macro-paths": ["code"]},
    "salts/code/salt.sql": "{% macro salt() %}{{ env_var('HASH_SALT', 'Zq9-package') }}{% endmacro %}",
}
SHELL = {"ERP_PASSWORD": "Zq9-real"}


def marks_in(space, *runs):
    everything = space.all_we_wrote() + "".join(json.dumps(done.events) for done in runs)
    # dbt-ol.json in the target folder has to name a test as the manifest beside it does.
    record = space.target / "dbt-ol.json"
    if record.exists():
        everything = everything.replace(text := record.read_text(), text.replace("Zq9_argument", ""))
    return re.findall(r".{0,80}Zq9[-=_].{0,20}", everything)


def without_typed(code):
    secrets = ProjectSecrets({})
    secrets.read_code([code])
    return secrets.text(code)


def sql_of(done, name):
    return end_of(done.events, name)["job"]["facets"].get("sql", {}).get("query")


@pytest.mark.parametrize("dbt", [pytest.param("v1", marks=pytest.mark.slow), "v2"])
def test_a_default_or_a_typed_credential_is_masked_live_and_in_a_replay(tmp_path, dbt):
    space = Workspace(tmp_path, dbt).with_project(FILES)
    if dbt == "v1":  # v2 installs missing packages as it runs.
        assert space.plain_dbt("deps").code == 0
    live = space.run("build", OPENLINEAGE_DBT_SQL_EVENTS="true", **SHELL)
    replay = space.run("send-events")
    for done in (live, replay):
        assert sql_of(done, "unset") == "select '*****' || 'x' as a"
        assert sql_of(done, "salted") == sql_of(done, "of_var") == "select '*****' as a"
        assert "//me:*****@crm" in sql_of(done, "typed")
        (output,) = end_of(done.events, "described")["outputs"]
        assert output["facets"]["documentation"]["description"] == "Loaded with *****"
    assert end_of(replay.events, "hook")["outputs"][0]["facets"]["documentation"]["description"] == "Kept."
    assert sql_of(replay, "overridden") is None, "to know the default is not to know the value"
    assert marks_in(space, live, replay) == []


@pytest.mark.slow
@pytest.mark.parametrize("wrapped", [True, False])
def test_the_catalog_and_reports_mask_them_in_the_code_too(tmp_path, wrapped):
    space = Workspace(tmp_path, "v2").with_project(FILES)
    (space.run if wrapped else space.plain_dbt)("build", **SHELL)
    assert space.run("catalog", "project", "add", "p", "--from", "target").code == 0
    assert "default='*****'" in space.run("catalog", "show", "overridden", "--project", "p").stdout
    (space.project / "old.json").write_bytes((space.target / "manifest.json").read_bytes())
    space.write({"models/typed.sql": "select 'postgres://me:Zq9-newer@erp/db' as a, 'b' as b"}).plain_dbt("compile")
    report = space.run("govern", "diff", "old.json", ".", "--format", "json").stdout
    assert "typed" in report and "Zq9" not in report

    # Away from the project, only the manifest tells of them. It has no Jinja of a description.
    space.write({"models/schema.yml": "version: 2"})
    (space.run if wrapped else space.plain_dbt)("build", **SHELL)
    space.target.rename(tmp_path / "away")
    assert space.run("catalog", "project", "add", "away", "--from", tmp_path / "away").code == 0
    assert marks_in(space, space.run("send-events", "--from", tmp_path / "away", cwd=tmp_path)) == []


def test_a_word_is_masked_only_where_it_is_a_password(tmp_path):
    words = "select 'admin' as a, 'password' as b, 'guests' as c, 'Postgres' as d, 'orders' as e, 'AccountKey=5' as f"
    files = {
        "models/words.sql": words,
        "models/login.sql": "select '{{ env_var('A_PASSWORD', 'admin') }}' as a, 'ftp://me:password@host' as b, "
        "'{{ env_var('B_PASSWORD') }}' as c, '{{ var('token_column', 'orders') }}' as d",
        "models/recased.sql": "select '{{ env_var('C_PASSWORD') | upper }}', '{{ env_var('C_PASSWORD') | title }}', "
        "'{{ env_var('D_PASSWORD', 'Marlin') | lower }}', '{{ env_var('E_PASSWORD') | upper | urlencode }}'",
    }
    target = {"type": "duckdb", "path": "tiny.duckdb", "password": "{{ env_var('DB_PASSWORD') }}"}
    space = Workspace(tmp_path, "v2").with_project(files, target)
    shell = {"A_PASSWORD": "Zq9-a", "B_PASSWORD": "guest", "C_PASSWORD": "tuna", "E_PASSWORD": "pike/&1"}
    done = space.run("run", DB_PASSWORD="postgres", **shell)
    assert sql_of(done, "words") == words
    assert sql_of(done, "login") == "select '*****' as a, 'ftp://me:*****@host' as b, '*****' as c, 'orders' as d"
    assert sql_of(done, "recased") == "select '*****', '*****', '*****', '*****'"
    assert "env_var('A_PASSWORD', '*****')" in space.all_we_wrote()
    (space.target / "dbt-ol.json").unlink()
    assert sql_of(space.run("send-events", DB_PASSWORD="postgres", **shell), "words") == words
    assert not re.search(r"(?i)\b(tuna|marlin|pike)\b", space.all_we_wrote())


@pytest.mark.parametrize(
    "sql",
    [
        "select split_part(url, '?token=', 2), replace(url, '&password=', ''), concat('&sig=', sig, '&a')",
        "select regexp_extract(url, 'access_token=(.*)'), regexp_extract(url, '&token=([^&]+)', 1)",
        "select regexp_replace(url, '://[^:]+:[^@]+@', '://'), regexp_extract(url, '&secret=([a-z0-9]+)')",
        "select 1 from t1 join t2 on t1.CustomerKey=t2.ShipToCustomerKey",
        "{{ config(unique_key='OrderLineItemId2024') }}",
    ],
)
def test_sql_that_only_handles_credentials_or_keys_is_left_alone(sql):
    assert without_typed(sql) == sql


@pytest.mark.parametrize(
    "sql",
    ["host=db password=',Zq9 x'", "select 'a', 'x?token=(Zq9*)'", "'pg://me:[^Zq9]@db'"],
)
def test_a_credential_that_resembles_such_sql_is_masked(sql):
    assert "Zq9" not in without_typed(sql)


@pytest.mark.slow
def test_a_package_is_read_where_the_flag_installs_it(tmp_path):
    files = {name: text for name, text in FILES.items() if "salt" in name or name == "packages.yml"}
    space = Workspace(tmp_path, "v2").with_project(files)
    places = ["--project-dir", space.project, "--profiles-dir", space.project, "--packages-install-path", "vendor"]
    done = space.run("run", *places, cwd=tmp_path)
    assert sql_of(done, "salted") == "select '*****' as a"
