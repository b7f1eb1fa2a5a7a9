"""dbt Core v2's events take their names from this run's parse, and a kill loses none while they wait for it."""

import os
import signal

import pytest

from tests.support.events import assert_whole_and_in_order, end_of, names, run_of
from tests.support.programs import wait_until
from tests.support.slow_project import with_slow_model
from tests.support.workspace import Workspace, wrap_dbt

# It waits for a pipe. A run so short would else replace the manifest before dbt-ol had looked at it.
WAIT = "create or replace table waited as from read_csv('gate', columns={a: int}, auto_detect=false)"
FILES = {
    "models/waiting.sql": f'{{{{ config(pre_hook="{WAIT}") }}}} select 1 as id',
    "models/usdc.sql": "select 1 as in_usdc",
    "models/weth.sql": "select 2 as in_weth",
    "models/transfers.sql": "{{ config(alias='transfers_' ~ var('token')) }} select * from {{ ref(var('token')) }}",
}


def test_each_run_names_the_tables_that_its_own_vars_give(tmp_path):
    space = Workspace(tmp_path, "v2").with_project(FILES)
    os.mkfifo(gate := space.project / "gate")
    for token in ("usdc", "weth"):
        space.event_file.unlink(missing_ok=True)
        process = space.start("run", "--vars", f"{{token: {token}}}")
        wait_until(lambda: "model.tiny.waiting" in str(space.events()))
        gate.write_text("1\n")
        stdout, stderr = process.communicate(timeout=60)
        assert process.returncode == 0, stdout + stderr
        events = run_of(space.events(), "transfers")
        assert [(names(each["inputs"]), names(each["outputs"])) for each in events] == [
            ([f"tiny.main.{token}"], [f"tiny.main.transfers_{token}"])
        ] * 2
        assert list(events[-1]["outputs"][0]["facets"]["columnLineage"]["fields"]) == [f"in_{token}"]
        assert space.events()[-1]["run"]["facets"]["dbt_run"]["pre_parse"] == "succeeded"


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
