"""Project, profile, target and paths resolve as dbt resolves them."""

import os
from threading import Thread

import pytest

from tests.support.workspace import Workspace, wrap_dbt

pytestmark = pytest.mark.slow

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


SECRET = "s3cr3t-Only-In-Dotenv"
DOTENV = f"""
DBT_TARGET=prod
export FILE="from_file"  # a comment
DBT_ENV_SECRET_KEY={SECRET}
DBT_ENGINE_LOG_PATH=my_logs
"""


@pytest.mark.parametrize("dbt", ["1.12", "v2"])
def test_every_command_reads_dotenv_and_vars_yml(space, dbt):
    space.dbt = dbt
    space.with_project(
        {
            ".env": DOTENV,
            "vars.yml": {"vars": {"out": "built", "db": "unseen_by_the_profile.duckdb"}},
            "profiles.yml": PROFILES.replace("prod.duckdb", "\"{{ env_var('FILE') }}.duckdb\""),
            "models/a.sql": f"select '{SECRET}' as id",
            "models/a.yml": {"models": [{"name": "a", "description": SECRET}]},
        },
        **{"target-path": "{{ var('out', 'target') }}"} if dbt == "1.12" else {},
    )
    live, replay = space.run("run"), space.run("send-events")
    assert namespace(live) == namespace(replay) == "duckdb://from_file.duckdb"
    assert (space.project / "from_file.duckdb").exists() and (space.project / "my_logs/dbt.log").exists()
    assert "*****" in live.events[-2]["job"]["facets"]["sql"]["query"]
    assert "prod (duckdb)" in space.run("doctor").stdout
    assert "duckdb://v.duckdb" in space.run("doctor", DBT_TARGET="dev").stdout
    assert "project tiny" in space.run("govern", "check").stdout
    assert SECRET not in space.event_file.read_text() + space.all_we_wrote()


@pytest.mark.parametrize(
    ("dbt", "dotenv", "variables", "target"),
    [
        ("v1", ".env", {}, "dev"),
        ("1.12", "../.env", {}, "prod"),
        ("1.12", ".env", {"PYTHON_DOTENV_DISABLED": "1"}, "dev"),
        ("v2", "../.env", {}, "dev"),
    ],
)
def test_where_each_version_looks_for_dotenv(space, dbt, dotenv, variables, target):
    space.dbt = dbt
    assert f"{target} (duckdb)" in space.write({dotenv: DOTENV}).run("doctor", **variables).stdout


@pytest.mark.parametrize("dbt", ["1.12", "v2"])
def test_dotenv_syntax_is_that_of_the_dbt_in_use(space, dbt):
    space.dbt = dbt
    lines = ["A=first", "A=second", "SHELLS=lost", "B=${SHELLS}-$SHELLS", "C='${SHELLS}'", "D=two words", "E=late"]
    path = "_".join(f"{{{{ env_var('{name}', 'unset') }}}}" for name in "ABCDE") + ".duckdb"
    space.with_project({".env": "\n".join(lines)}, {"type": "duckdb", "path": path})
    named = namespace(space.run("run", SHELLS="won"))
    assert [named] == [f"duckdb://{made.name}" for made in space.project.glob("*.duckdb")]


def test_a_dotenv_that_is_a_pipe_is_left_for_dbt(space):
    space.dbt = "1.12"
    os.mkfifo(space.project / ".env")
    writer = Thread(target=(space.project / ".env").write_text, args=[DOTENV], daemon=True)
    writer.start()
    done = space.run("run")
    assert done.code == 0 and "is a pipe" in done.stderr and (space.project / "prod.duckdb").exists()


@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_the_target_in_dbts_log_outranks_our_reading(space, dbt):
    space.dbt = dbt
    wrap_dbt(space, 'DBT_TARGET=prod exec $REAL "$@"')
    done = space.run("run")
    assert namespace(done) == namespace(space.run("send-events")) == "duckdb://prod.duckdb"
    assert done.events[-1]["run"]["facets"]["dbt_run"]["target_name"] == "prod"


def test_our_parse_leaves_no_trace_in_a_telemetry_file_that_dotenv_names(space):
    space.dbt = "v2"
    lines = [f"DBT_OTEL_FILE_NAME={space.project}/logs/mine.jsonl", "DBT_FULL_REFRESH=true"]
    lines += ["DBT_OTEL_PARQUET_FILE_NAME=mine.parquet", "DBT_EXPORT_TO_OTLP=false"]
    done = space.write({".env": "\n".join(lines)}).run("run", "--no-write-json")
    assert done.events[-1]["run"]["facets"]["dbt_run"]["pre_parse"] == "succeeded"
    assert namespace(done) == "duckdb://v.duckdb"
    assert '"command":"parse"' not in (space.project / "logs/mine.jsonl").read_text()
