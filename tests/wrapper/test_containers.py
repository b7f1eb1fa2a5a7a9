"""What a container may lack: room in its temporary folder, a home, and a disk that can be written."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.environments import bin_folder
from tests.support.backend import Backend
from tests.support.events import assert_whole_and_in_order, end_of
from tests.support.programs import need, wait_until
from tests.support.slow_project import wait_for_slow_model, with_slow_model
from tests.support.workspace import DBT_OL, ROOT, Workspace

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's namespaces and /proc"),
]

MODEL = {"models/a.sql": "select 1 as id"}
# Megabytes of log, from a project that builds at once.
CHATTY = "{% if execute %}{% for n in range(400) %}{{ log('line ' ~ n ~ ' ' ~ 'x' * 10000) }}{% endfor %}{% endif %}"
# Owns the test's files, but has no entry in passwd and none of root's rights.
AS_A_STRANGER = ("--user", "--map-user=54321", "--map-group=54321")
QUICK = {"OPENLINEAGE_DBT_STALL_TIMEOUT": "0.2"}


@pytest.fixture
def unshare():
    program = need("unshare")
    if subprocess.run([program, "-Urm", "true"], capture_output=True).returncode:
        pytest.skip("user namespaces are not allowed here")
    return program


def on_a_full_disk(folder, command):
    """Arguments of `unshare` that run a shell command with a full disk at `folder`, which only that command sees."""
    fill = 'mount -t tmpfs -o size=64k tmpfs "$0" && head -c 65536 /dev/zero > "$0/filler" || exit 99; '
    return ("-Urm", "sh", "-c", fill + command, folder)


def chatty_lines(space):
    return re.findall(r"line (\d+) x{10000}", (space.project / "logs/dbt.log").read_text())


@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_a_full_temporary_folder_harms_neither_dbt_nor_its_log(tmp_path, unshare, dbt):
    space = Workspace(tmp_path, dbt).with_project({"models/a.sql": CHATTY + "select 1 as id"})
    done = space.run(*on_a_full_disk(space.temp, f"{DBT_OL} run"), program=unshare, TMPDIR=space.temp)
    assert (done.code, done.stderr.count("\n"), "sent 4 events" in done.stderr) == (0, 1, True)
    assert "No space" not in done.stdout
    assert chatty_lines(space) == [str(number) for number in range(400)]
    assert_whole_and_in_order(done.events)
    assert "columnLineage" in end_of(done.events, "a")["outputs"][0]["facets"]


def with_shim(space):
    space.write({"bin/dbt": f'#!/bin/sh\nexec {bin_folder(space.dbt)}/dbt "$@"\n'})
    (space.project / "bin/dbt").chmod(0o755)
    space.variables["PATH"] = f"{space.project}/bin:{os.defpath}"
    return space


def test_a_shim_on_a_full_temporary_folder_is_not_followed(tmp_path, unshare):
    space = with_shim(Workspace(tmp_path, "v2").with_project(MODEL))
    done = space.run(*on_a_full_disk(space.temp, f"{DBT_OL} run"), program=unshare)
    assert (done.code, len(done.events)) == (0, 4)
    assert "events will come after the run" in done.stderr and "MB free" in done.stderr


def test_a_file_size_limit_that_plain_dbt_keeps_within_does_not_harm_it(tmp_path):
    space = Workspace(tmp_path).with_project({"models/a.sql": CHATTY + "select 1 as id"})
    done = space.run(f"--fsize={6 * 10**6}", DBT_OL, "run", program=need("prlimit"))
    assert (done.code, len(done.events), len(chatty_lines(space))) == (0, 4, 400)
    assert "ulimit -f" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(("dbt", "shim"), [("v1", False), ("v2", False), ("v2", True)])
def test_what_we_have_read_of_dbts_log_takes_no_space(tmp_path, dbt, shim):
    space = with_slow_model(Workspace(tmp_path, dbt)).write({"models/first.sql": CHATTY + "select 1 as id"})
    process = (with_shim(space) if shim else space).start("run")
    try:
        wait_for_slow_model(space.events)
        (log,) = (path for path in space.temp.rglob("*") if path.is_file())
        assert log.stat().st_size > 4e6
        wait_until(lambda: log.stat().st_blocks * 512 < 5e5, 30)
    finally:
        process.terminate()
        process.communicate()


@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_dbt_finishes_while_we_are_stopped(tmp_path, dbt):
    space = with_slow_model(Workspace(tmp_path, dbt), seconds=2).write({"models/last.sql": CHATTY + "select 1 as id"})
    process = space.start("run")
    try:
        wait_until(space.events)
        process.send_signal(signal.SIGSTOP)
        wait_until((space.target / "run_results.json").exists)
    finally:
        process.send_signal(signal.SIGCONT)
        process.communicate()
    assert (process.returncode, len(space.events()), len(chatty_lines(space))) == (0, 8, 400)


def test_with_no_home_events_are_sent_or_wait_in_the_temporary_folder(tmp_path, unshare):
    space, backend = Workspace(tmp_path, "v2").with_project(MODEL), Backend()
    homeless = {"HOME": None, "XDG_DATA_HOME": None, "OPENLINEAGE_DBT_HOME": None, "OPENLINEAGE_DBT_TEMP_DIR": None}
    space.variables = homeless | backend.variables | {"TMPDIR": space.temp}
    done = space.run(*AS_A_STRANGER, DBT_OL, "run", program=unshare, **QUICK)
    assert done.code == 0 and f"4 kept in {space.temp}/dbt-ol-home-54321/outbox" in done.stderr
    with backend:
        assert space.run(*AS_A_STRANGER, DBT_OL, "flush", program=unshare).code == 0
        # Others can now write to that folder, so it is passed over.
        (space.temp / "dbt-ol-home-54321").chmod(0o777)
        done = space.run(*AS_A_STRANGER, DBT_OL, "run", program=unshare, OPENLINEAGE_DBT_ARCHIVE="~/runs")
    assert "dbt-ol-home-54321-" in done.stderr and len(backend.distinct_events()) == 8
    assert not (space.project / "~").exists()


@pytest.mark.parametrize("words", [["flush"], ["flush", "--status"], ["doctor"], ["catalog", "runs"]])
def test_an_unreadable_home_is_named_without_a_traceback(workspace, unshare, words):
    workspace.with_project(MODEL).home.mkdir(mode=0)
    done = workspace.run(*AS_A_STRANGER, DBT_OL, *words, program=unshare)
    workspace.home.chmod(0o700)
    assert done.code != 0 and str(workspace.home) in done.stdout + done.stderr and "Traceback" not in done.stderr


def test_with_an_unreadable_home_events_are_still_sent(tmp_path, unshare):
    space = Workspace(tmp_path, "v2").with_project(MODEL)
    space.home.mkdir(mode=0)
    done = space.run(*AS_A_STRANGER, DBT_OL, "run", program=unshare)
    space.home.chmod(0o700)
    assert (done.code, len(done.events), "Traceback" in done.stderr) == (0, 4, False)


def test_the_airflow_recipe_fails_when_events_were_lost(tmp_path, unshare):
    (recipe,) = re.findall(r"```sh\n(.*flush.*)\n```", (ROOT / "docs/orchestrators.md").read_text())
    space, backend = Workspace(tmp_path, "v2").with_project(MODEL), Backend()
    space.variables = backend.variables | {"PATH": f"{bin_folder('v2')}:{Path(DBT_OL).parent}:{os.defpath}"}
    space.home.mkdir()

    done = space.run(*on_a_full_disk(space.home, recipe), program=unshare, **QUICK)
    assert done.code == 1 and "4 lost" in done.stderr and "neither send" in done.stderr
    done = space.run("-c", recipe, program="sh", OPENLINEAGE_DBT_HOME="/dev/null/home", **QUICK)
    assert done.code == 1 and "/dev/null/home cannot be written" in done.stderr
    done = space.run("-c", recipe, program="sh", OPENLINEAGE__TRANSPORT='{"type": "no.such.Transport"}')
    assert done.code == 1 and "neither send" in done.stderr
    with backend:
        assert space.run("-c", recipe, program="sh").code == 0
        assert len(backend.distinct_events()) == 4
        backend.answer = lambda event, size: 400 if event["outputs"] else 201
        done = space.run("-c", recipe, program="sh")
    assert done.code == 1 and "set aside" in done.stderr
