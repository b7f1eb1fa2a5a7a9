"""dbt behaves as it does without us, whatever goes wrong on our side."""

import logging
import re
import subprocess
import sys

import pytest

from dbtol import __version__
from dbtol.dbt.command_line import OUR_FLAGS, CommandLine
from dbtol.dbt.installed_version import inspect
from dbtol.messages import log, show_messages
from scripts.environments import bin_folder
from tests.support.events import of_invocation
from tests.support.workspace import Workspace

MODEL = {"models/a.sql": "select 1 as id"}
ECHO = '#!/bin/sh\n[ "$1" = --version ] && echo "{version}" && exit\nprintf "[%s]" "$@"; cat; exit 7\n'


@pytest.fixture
def echoing(workspace):
    """Its dbt prints its arguments and its stdin, and exits 7."""
    workspace.with_project(MODEL).write({"bin/dbt": ECHO.format(version="  - installed: 1.11.17")})
    (workspace.project / "bin/dbt").chmod(0o755)
    workspace.variables["PATH"] = f"{workspace.project}/bin:/usr/bin:/bin"
    return workspace


@pytest.mark.parametrize(
    "words",
    [["ls", "-s", "run"], ["run-operation", "build"], ["source", "freshness"], ["--target", "run", "debug"], ["zzz"]],
)
def test_other_commands_are_plain_dbt(echoing, words):
    done = echoing.run("--consume-structured-logs", *words, stdin="typed")
    assert (done.code, done.stdout, done.stderr, done.events) == (7, "".join(f"[{w}]" for w in words) + "typed", "", [])


def test_disabled_is_plain_dbt(echoing):
    done = echoing.run("run", OPENLINEAGE_DISABLED="True")
    assert (done.code, done.stdout, done.stderr, done.events) == (7, "[run]", "", [])
    assert not echoing.home.exists()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"profiles.yml": "tiny:\n  password: 'hunter2x\n"}, "profiles.yml, line"),
        ({"profiles.yml": "other: {}"}, "no profile named 'tiny'"),
        ({"dbt_project.yml": ""}, "dbt_project.yml is empty"),
        ({"profiles.yml": "tiny: {target: \"{{ env_var('NOPE') }}\", outputs: {}}"}, "NOPE"),
    ],
)
def test_an_unreadable_project_runs_without_events_after_one_line(echoing, files, cause):
    done = echoing.write(files).run("--consume-structured-logs", "run", "--log-path=x")
    assert (done.code, done.stdout, done.events) == (7, "[run][--log-path=x]", [])
    assert done.stderr.count("\n") == 1 and cause in done.stderr and "hunter2x" not in done.stderr


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"OPENLINEAGE__TRANSPORT": '{"type": "no.such.Transport"}'},
        {"OPENLINEAGE__FACETS": '{"nonsense": 1}'},
        {"OPENLINEAGE_DBT_TEMP_DIR": "/dev/null/x", "OPENLINEAGE_DBT_HOME": "/dev/null/y"},
        {"OPENLINEAGE_DBT_LOGGING": "loud", "OPENLINEAGE_DBT_STALL_TIMEOUT": "soon"},
    ],
)
def test_no_fault_of_ours_changes_what_dbt_gets_or_gives(echoing, variables):
    done = echoing.run("--debug", "run", "--select=a b", "--ol-skip-parse", "--vars", "{x: é}", stdin="in", **variables)
    assert (done.code, done.stdout) == (7, "[--debug][run][--select=a b][--vars][{x: é}]in")
    assert " 2 events" in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr


def test_a_broken_library_of_ours_does_not_stop_dbt(echoing):
    for module in ("yaml", "orjson"):
        echoing.write({f"{module}/{module}.py": "raise RuntimeError('broken')"})
        done = echoing.run("run", PYTHONPATH=echoing.project / module)
        assert (done.code, done.stdout, "broken" in done.stderr) == (7, "[run]", True)


def test_flush_tells_of_events_that_a_fault_of_ours_lost(tmp_path):
    space = Workspace(tmp_path, "v2").with_project(MODEL | {"broken/sqlglot.py": "raise RuntimeError('broken')"})
    assert space.run("run", PYTHONPATH=space.project / "broken").code == 0
    flushed = space.run("flush")
    assert (flushed.code, "send-events" in flushed.stderr) == (1, True)


def test_a_plain_password_does_not_spoil_our_messages(echoing):
    echoing.with_project(MODEL, {"type": "postgres", "host": "h", "password": "home"})
    assert f"{echoing.home}/archive/" in echoing.run("run", OPENLINEAGE__TRANSPORT=None).stderr


def test_no_dbt_on_path(tmp_path):
    alone = f"import sys; sys.executable = '{tmp_path}/python'; from dbtol.cli import run; run()"
    space = Workspace(tmp_path, dbt=None)
    for word in ("run", "--version"):
        done = space.run("-c", alone, word, program=sys.executable, PATH=tmp_path)
        assert done.code == 127 and "no `dbt` on PATH" in done.stderr
    for words in (["--help"], ["build", "-h"], []):
        done = space.run("-c", alone, *words, program=sys.executable, PATH=tmp_path)
        assert (done.code, done.stderr) == (0, "")
        assert "send-events" in done.stdout and "No dbt was found" in done.stdout


def test_help_and_version_add_ours(tmp_path):
    space = Workspace(tmp_path, "v2")
    assert space.run("--version").stdout == f"{space.plain_dbt('--version').stdout}dbt-ol {__version__}\n"
    shown = space.run("--help").stdout
    assert shown.startswith(space.plain_dbt("--help").stdout)
    assert all(word in shown for word in (*OUR_FLAGS, "send-events", "flush", "doctor", "catalog", "govern"))


def steady_lines(path):
    """A log without its times and ids, in an order that threads cannot change."""
    lines = path.read_text().replace(str(path.parents[1]), "").splitlines()
    changing = r"[0-9a-f-]{36}|0x\w+|\d+(\.\d+)?|(?<=with arguments ).*|(?<=Resource report: ).*"
    # What dbt says of its connections depends on whether a new thread gets an old one's id.
    reuse = r"Acquiring new \w+ connection|Re-using an available|Opening a new connection|Connection '.*' was "
    return sorted(re.sub(changing, "", line) for line in lines if not re.search(reuse, line))


@pytest.mark.slow
def test_v1_leaves_the_project_and_its_log_as_plain_dbt_does(tmp_path):
    # dbt leaves a plain variable in its log, and masks a secret one.
    model = {"models/a.sql": """select '{{ env_var("CRM_PASSWORD") }}' as id, 'say "when"' as word"""}
    shell = {"CRM_PASSWORD": "open-Sesame", "DBT_ENV_SECRET_WORD": 'say "when"'}
    ours, plain = (Workspace(tmp_path / name).with_project(model) for name in "ab")
    wrapped, alone = ours.run("run", **shell), plain.plain_dbt("run", **shell)
    assert "'open-Sesame' as id, '*****' as word" in (plain.project / "logs/dbt.log").read_text()
    assert re.sub(r"[\d.]+", "", wrapped.stdout) == re.sub(r"[\d.]+", "", alone.stdout)
    files = [{str(path.relative_to(each.project)) for path in each.project.rglob("*")} for each in (ours, plain)]
    assert files[0] ^ files[1] == {"target/dbt-ol.json", "target/dbt-ol-variables.json"}
    assert steady_lines(ours.project / "logs/dbt.log") == steady_lines(plain.project / "logs/dbt.log")
    assert wrapped.events[1]["job"]["name"] == "tiny.main.a"


def test_v1_keeps_its_log_when_we_cannot_follow_it(workspace):
    # dbt-ol needs orjson only once dbt is under way.
    workspace.with_project(MODEL)
    program = "import sys; sys.modules['orjson'] = None; from dbtol.cli import run; run()"
    done = workspace.run("-c", program, "run", program=sys.executable)
    assert (done.code, "stopped following dbt" in done.stderr) == (0, True)
    assert (workspace.project / "logs/dbt.log").read_text().count("Done. PASS=1") == 1
    assert [workspace.run("flush").code for _ in range(2)] == [1, 0]  # The lost events are reported once.


def test_flush_reports_a_run_whose_profile_we_could_not_read(tmp_path):
    space = Workspace(tmp_path, "v2").with_project(MODEL)
    # A script around dbt tells it where the profile is.
    space.write({"bin/dbt": f'#!/bin/sh\nDBT_PROFILES_DIR=. exec {bin_folder("v2")}/dbt "$@"\n'})
    (space.project / "bin/dbt").chmod(0o755)
    done = space.run("run", PATH=space.project / "bin", DBT_PROFILES_DIR=tmp_path)
    assert (done.code, done.events, "running dbt without events" in done.stderr) == (0, [], True)
    assert [space.run("flush").code for _ in range(2)] == [1, 0]


@pytest.mark.slow
def test_v1_honours_the_users_own_log_options(workspace):
    words = ["--log-path", "mine", "run", "--log-level-file=info", "--log-file-max-bytes", "1500", "--quiet"]
    done = workspace.with_project(MODEL).run(*words, DBT_ENGINE_LOG_FORMAT_FILE="json")
    assert (done.code, done.stdout, len(done.events)) == (0, "", 4)
    logs = list((workspace.project / "mine").iterdir())
    lines = [line for path in logs for line in path.read_text().splitlines()]
    assert len(logs) > 1 and all('"level": "info"' in line for line in lines)
    assert not (workspace.project / "logs").exists()


def test_a_log_option_that_dbt_refuses_still_reaches_it(echoing):
    assert echoing.run("run", "--log-level-file", "loud").stdout == "[run][--log-level-file][loud]"


@pytest.mark.parametrize("dbt", ["v1", "v2"])
@pytest.mark.parametrize(
    ("words", "sql", "reason"),
    [(["-t", "no_such_target"], "select 1", "no_such_target"), ([], "select {{ 1 +", "new.sql")],
)
@pytest.mark.slow
def test_a_failure_before_the_first_node_fails_the_invocation(shop_after, tmp_path, dbt, words, sql, reason):
    shop = shop_after("build", dbt=dbt)[0].copy_to(tmp_path).write({"models/new.sql": sql})
    done = shop.run("run", *words)
    assert done.code == (2 if dbt == "v1" else 1)
    assert [event["eventType"] for event in done.events] == ["START", "FAIL"]  # and none from the stale results
    assert reason in done.events[1]["run"]["facets"]["errorMessage"]["message"]
    replayed = shop.run("send-events").events
    assert [event["run"]["runId"] for event in replayed] == [
        event["run"]["runId"] for event in of_invocation(done.events)
    ]


@pytest.mark.parametrize(
    ("words", "command", "target"),
    [
        (["-t", "run", "build"], "build", "run"),
        (["--debug", "test", "-tprod", "-s", "a", "b"], "test", "prod"),
        (["--new-flag", "value", "seed", "--target=x", "--target", "y"], "seed", "y"),
        (["run", "--vars", "--target"], "run", None),
    ],
)
def test_flags_in_every_form(words, command, target):
    line = CommandLine(words)
    assert (line.command, line.value("--target"), line.without(())) == (command, target, words)


@pytest.mark.parametrize(
    ("said", "version", "cloud"),
    [
        ("dbt-fusion 2.0.0-preview.92\n", "2.0.0-preview.92", False),
        ("Core:\n  - installed: 1.9.4\n  - latest: 1.11.0", "1.9.4", False),
        ("installed version: 0.20.2\n   latest version: 1.0.0", "0.20.2", False),
        ("dbt Cloud CLI - 0.40.1 (abc)", None, True),
    ],
)
def test_a_shim_or_binary_is_asked_for_its_version(fp, tmp_path, said, version, cloud):
    (path := tmp_path / "dbt").write_bytes(b"\x7fELF")
    fp.register([str(path), "--version"], stdout=said)
    found = inspect(str(path))
    assert (found.version, found.is_cloud_cli) == (version, cloud)


def test_passing_through_loads_no_library():
    program = "import sys, dbtol.cli, dbtol.wrapper.dbt_command; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"attr", "click", "msgspec", "openlineage", "sqlalchemy", "sqlglot", "yaml"}


def test_the_level_of_our_messages(echoing):
    assert echoing.run("run", OPENLINEAGE_DBT_LOGGING="error").stderr == ""
    logging.getLogger("dbtol").setLevel(logging.DEBUG)
    try:
        show_messages(None)
        assert logging.getLogger("openlineage.dbt.kafka").isEnabledFor(logging.DEBUG)
    finally:
        logging.getLogger("dbtol").setLevel(logging.NOTSET)
        log.setLevel(logging.NOTSET)
