"""Project, profile, target and paths resolve as dbt resolves them."""

import pytest

from tests.support.workspace import Workspace

PROFILES = """
tiny:
  target: dev
  outputs:
    dev: &base {type: duckdb, path: "{{ var('db', 'v.duckdb') | as_text }}"}
    prod: {<<: *base, path: prod.duckdb}
    memory: {type: duckdb}
    server: {type: postgres, host: h, port: "{{ env_var('PORT', 1) | as_number }}", password: "{{ env_var('UNSET') }}"}
    odd: {type: exotic, host: h}
"""


@pytest.fixture
def space(workspace):
    return workspace.with_project({"models/a.sql": "select 1 as id", "profiles.yml": PROFILES})


def namespace(done):
    assert done.code == 0, done.stdout
    return done.events[-2]["outputs"][0]["namespace"]


def test_a_profile_without_a_path(space):
    assert namespace(space.run("run", "-t", "memory")) == "duckdb://:memory:"


def test_vars_reach_the_profile_live_and_in_a_replay_of_plain_dbt(space):
    assert namespace(space.run("run", "--vars", "db: given.duckdb")) == "duckdb://given.duckdb"
    (space.target / "dbt-ol.json").unlink()
    assert namespace(space.run("send-events")) == "duckdb://given.duckdb"


@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_variables_choose_the_project_target_and_paths(space, dbt):
    space.dbt = dbt
    variables = {"DBT_PROJECT_DIR": "project", "DBT_PROFILES_DIR": "project", "DBT_TARGET_PATH": "out put"}
    assert namespace(space.run("run", cwd=space.root, DBT_TARGET="prod", **variables)) == "duckdb://prod.duckdb"
    assert namespace(space.run("send-events", cwd=space.root, **variables)) == "duckdb://prod.duckdb"
    assert (space.project / "out put/dbt-ol.json").exists() and (space.project / "logs/dbt.log").exists()


@pytest.mark.parametrize(
    ("words", "variables", "expected"),
    [
        ([], {}, "duckdb://v.duckdb"),
        (["-t", "dev"], {"DBT_TARGET": "prod"}, "duckdb://v.duckdb"),
        ([], {"DBT_TARGET": "memory", "DBT_ENGINE_TARGET": "prod"}, "duckdb://prod.duckdb"),
        (["-t", "server"], {"PORT": "6432"}, "postgres://h:6432"),  # with its password unset
        (["-t", "odd"], {}, "exotic://h, a generic name"),
    ],
)
def test_precedence(space, words, variables, expected):
    checks = {check["subject"]: check for check in space.run("doctor", "--format=json", *words, **variables).json}
    assert checks["datasets"]["finding"] == f"in {expected}"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them_in_an_ascii_locale(tmp_path, encoding):
    space = Workspace(tmp_path / "with space é").with_project({})
    (space.project / "profiles.yml").write_text(f"# Ångström{PROFILES}", encoding, newline="\r\n")
    assert "duckdb://v.duckdb" in space.run("doctor", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0").stdout
