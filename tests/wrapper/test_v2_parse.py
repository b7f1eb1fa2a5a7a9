"""When dbt Core v2's last manifest serves in place of a parse, and what a kill leaves while events wait for one."""

import os
import signal
import time

import pytest

from dbtol.dbt.project.unsteady_jinja import is_unsteady
from tests.support.events import assert_whole_and_in_order, end_of, lineage_of, names, run_of
from tests.support.programs import wait_until
from tests.support.slow_project import with_slow_model
from tests.support.workspace import Workspace
from tests.wrapper.test_versions import wrap_dbt

# It waits for a pipe. A run so short would else replace the manifest before dbt-ol had looked at it.
WAIT = "create or replace table waited as from read_csv('gate', columns={a: int}, auto_detect=false)"
FILES = {
    "models/waiting.sql": f'{{{{ config(pre_hook="{WAIT}") }}}} select 1 as id',
    "models/a.sql": "select 1 as id",
    "models/b.sql": "select 2 as id",
    "models/c.sql": "select * from {{ ref(parent()) }}",
    "macros/parent.sql": "{% macro parent() %}{{ return(var('parent', env_var('PARENT', 'a'))) }}{% endmacro %}",
    "macros/now.sql": "{% macro now() %}{{ modules.datetime.datetime.now().strftime('%f') }}{% endmacro %}",
}


def run(space, *words, meanwhile=None, **variables):
    """Whether it reused the manifest, and its events."""
    time.sleep(0.1)  # dbt may have read a file before so recent a change.
    os.mkfifo(gate := space.project / "gate")
    before, process = len(space.events()), space.start("run", *words, **variables)
    wait_until(lambda: space.events()[before:])
    space.write(meanwhile or {})
    gate.write_text("1\n")
    stdout, stderr = process.communicate(timeout=60)
    gate.unlink()
    assert process.returncode == 0 and stderr.count("dbt-ol") == 1, stdout + stderr
    events = space.events()[before:]
    return events[-1]["run"]["facets"]["dbt_run"]["pre_parse"] == "reused", events


def parent_of_c(space, *words, **variables):
    reused, events = run(space, *words, **variables)
    (inputs,) = {tuple(names(event["inputs"])) for event in run_of(events, "c")}
    return reused, *inputs


def test_a_repeated_run_takes_the_last_manifest_and_a_changed_one_does_not(tmp_path):
    space = Workspace(tmp_path, "v2").with_project(FILES)
    (first, parsed), (again, reused) = run(space), run(space, AIRFLOW_CTX_TRY_NUMBER="2")
    assert (first, again) == (False, True)
    assert [event["outputs"] for event in run_of(reused, "c")] == [event["outputs"] for event in run_of(parsed, "c")]
    assert lineage_of(space.run("send-events").events) == lineage_of(reused)
    assert parent_of_c(space, PARENT="b") == (False, "tiny.main.b")


@pytest.mark.slow
def test_each_input_of_a_parse_counts(tmp_path):
    space = Workspace(tmp_path, "v2").with_project(FILES)
    run(space)
    assert parent_of_c(space, "--vars", "{parent: b}") == (False, "tiny.main.b")
    assert parent_of_c(space) == (False, "tiny.main.a")
    space.plain_dbt("parse", PARENT="b")
    assert parent_of_c(space) == (False, "tiny.main.a")
    space.write({"macros/parent.sql": "{% macro parent() %}{{ return(env_var('PAR' ~ 'ENT')) }}{% endmacro %}"})
    assert [parent_of_c(space, PARENT=each) for each in "bba"] == [
        (False, "tiny.main.b"),
        (True, "tiny.main.b"),
        (False, "tiny.main.a"),
    ]
    space.write({"models/a.sql": "{{ config(alias='a_' ~ now()) }} select 1 as id"})
    one, other = parent_of_c(space, PARENT="a"), parent_of_c(space, PARENT="a")
    assert not one[0] and not other[0] and one != other


def package(parent):
    return {
        "packages.yml": {"packages": [{"local": "parts"}]},
        "parts/dbt_project.yml": {"name": "parts", "version": "1.0.0", "clean-targets": ["dbt_modules"]},
        "parts/macros/parent.sql": f"{{% macro parent() %}}{{{{ return('{parent}') }}}}{{% endmacro %}}",
        "parts/models/part.sql": "select 1 as id",
    }


@pytest.mark.slow
@pytest.mark.parametrize("words", [[], ["--packages-install-path", "vendor"]])
def test_a_package_counts_wherever_it_is_installed(tmp_path, words):
    model = {"models/c.sql": "select * from {{ ref(parts.parent()) }}"}
    space = Workspace(tmp_path, "v2").with_project(FILES | package("a") | model)
    assert space.plain_dbt("deps", *words).code == 0
    run(space, *words)
    assert parent_of_c(space, *words) == (True, "tiny.main.a")
    space.write({"parts/macros/parent.sql": package("b")["parts/macros/parent.sql"]})
    assert parent_of_c(space, *words) == (False, "tiny.main.b")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "folders"), [("models/c.SQL", ["models"]), ("more/c.sql", ["models", "{{ var('folder', 'none') }}"])]
)
def test_a_model_counts_wherever_dbt_finds_it(tmp_path, path, folders):
    files = {name.replace("models/c.sql", path): text for name, text in FILES.items()}
    space = Workspace(tmp_path, "v2").with_project(files, **{"model-paths": folders})
    run(space, "--vars", "{folder: more}")
    space.write({path: "select * from {{ ref('b') }}"})
    assert parent_of_c(space, "--vars", "{folder: more}") == (False, "tiny.main.b")


@pytest.mark.slow
def test_a_variable_counts_though_a_password_is_the_same_word(tmp_path):
    space = Workspace(tmp_path, "v2").with_project(
        FILES | {"models/acme.sql": "select 1", "models/oak.sql": "select 1"}
    )
    space.write({"macros/login.sql": "{% macro login() %}{{ env_var('PARENT_PASSWORD') }}{% endmacro %}"})
    run(space, PARENT="acme", PARENT_PASSWORD="acme")
    assert parent_of_c(space, PARENT="oak", PARENT_PASSWORD="oak") == (False, "tiny.main.oak")


@pytest.mark.slow
def test_a_schema_counts_though_the_password_is_the_same_word(tmp_path):
    tenant = "{{ env_var('TENANT') }}"
    target = {"type": "duckdb", "path": "tiny.duckdb", "schema": tenant, "password": tenant}
    space = Workspace(tmp_path, "v2").with_project(FILES, target)
    run(space, TENANT="acme")
    assert parent_of_c(space, TENANT="oak") == (False, "tiny.oak.a")


@pytest.mark.slow
def test_an_edit_while_dbt_loads_leaves_no_manifest_fit_for_reuse(tmp_path):
    """As when someone switches branch just after starting a run, and later switches back."""
    slow_to_parse = "{% for i in range(0 if execute else 3000) %}{% for j in range(2000) %}{% endfor %}{% endfor %}"
    space = Workspace(tmp_path, "v2").with_project(FILES | {"models/z.sql": slow_to_parse + "select 1"})
    run(space)
    edit = {"models/c.sql": FILES["models/c.sql"] + " -- edited"}
    assert not run(space, meanwhile=edit)[0]
    space.write(FILES)
    assert parent_of_c(space) == (False, "tiny.main.a")


@pytest.mark.slow
def test_a_source_among_the_macros_may_be_named_after_the_time(tmp_path):
    source = {"name": "raw", "tables": [{"name": "log", "identifier": "log_{{ run_started_at.year }}"}]}
    space = Workspace(tmp_path, "v2").with_project(FILES | {"macros/sources.yml": {"sources": [source]}})
    assert [run(space)[0], run(space)[0]] == [False, False]


@pytest.mark.slow
def test_a_secret_of_the_last_run_is_not_sent(tmp_path):
    schema = {"models": [{"name": "a", "description": "Loaded with {{ env_var('CRM_PASSWORD') }}"}]}
    space = Workspace(tmp_path, "v2").with_project(FILES | {"models/a.yml": schema})
    run(space, CRM_PASSWORD="Zq9-first-Value1")
    reused, events = run(space, CRM_PASSWORD="Zq9-other-Value2")
    assert not reused and "Zq9" not in str(events)


@pytest.mark.parametrize(
    ("macros", "model", "unsteady"),
    [
        (["{% macro now() %}{{ modules.datetime.date.today() }}"], "select 1", False),
        (["{% macro slug(x) %}{{ modules.re.sub('a', '', x) }}"], "{{ slug('a') }}", False),
        (["{% macro default__now() %}{{ run_started_at }}", "{%- macro day() %}{{ now() }}"], "{{ day() }}", True),
        (["{% macro generate_schema_name(a, b) %}{{ invocation_id }}"], "select 1", True),
        ([], "{{ ref(['a', 'b'] | random) }}", True),
        ([], "{{ config(alias='a_' ~ dbt.py_current_timestring()) }}", True),
        ([], "clean-targets: [target, dbt_modules]", False),
    ],
)
def test_which_projects_may_parse_differently(macros, model, unsteady):
    assert is_unsteady(macros, [model]) == unsteady


@pytest.mark.slow
@pytest.mark.parametrize("words", [[], ["--ol-skip-parse"]], ids=["a slow parse", "no parse"])
def test_a_kill_while_events_wait_for_the_manifest_loses_none(tmp_path, words):
    space = with_slow_model(Workspace(tmp_path, "v2"), seconds=600)
    wrap_dbt(space, '[ "$1" = parse ] && sleep 300\nexec $REAL "$@"')
    process = space.start("run", *words)
    try:
        wait_until(lambda: any(b"model.tiny.slow" in each.read_bytes() for each in space.home.rglob("provisional")))
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate(timeout=60)
    assert space.run("flush").code == 0
    events = list({(each["run"]["runId"], each["eventType"]): each for each in space.events()}.values())
    assert_whole_and_in_order(events)
    assert [end_of(events, name)["eventType"] for name in ("first", "slow")] == ["COMPLETE", "ABORT"]
    assert names(end_of(events, "first")["outputs"]) == ["tiny.main.first"]
    assert not list(space.home.rglob("provisional"))


@pytest.mark.slow
def test_a_kill_while_ends_wait_for_their_sql_sends_each_run_once(tmp_path):
    """`first` and its test end before our parse does, and `second` after it."""
    space = with_slow_model(Workspace(tmp_path, "v2"), seconds=600)
    space.write({"models/slow.sql": (space.project / "models/slow.sql").read_text().replace("first", "second")})
    space.write({"models/second.sql": f'{{{{ config(pre_hook="{WAIT}") }}}} select * from {{{{ ref("first") }}}}'})
    space.write({"models/a.yml": {"models": [{"name": "first", "columns": [{"name": "id", "tests": ["unique"]}]}]}})
    os.mkfifo(gate := space.project / "gate")
    process = space.start("build", "--log-level-file", "info", OPENLINEAGE_DBT_JOB_NAMES="relation")
    try:
        wait_until(lambda: "tiny.main.second.build.run" in str(space.events()))
        gate.write_text("1\n")
        wait_until(lambda: "tiny.main.slow.build.run" in str(space.events()))
        wait_until(lambda: any(b"model.tiny.second" in each.read_bytes() for each in space.home.rglob("provisional")))
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate(timeout=60)
    assert space.run("flush").code == 0
    assert {event["job"]["name"]: event["eventType"] for event in space.events()} == {
        "dbt-run-tiny": "ABORT",
        "tiny.main.first.build.run": "COMPLETE",
        "tiny.main.first.build.test": "COMPLETE",
        "tiny.main.second.build.run": "COMPLETE",
        "tiny.main.slow.build.run": "ABORT",
    }
