"""The run folder is written as the run goes."""

import json
import os
import signal
import time
import zlib
from datetime import datetime, timezone

import pytest

from dbtol.model import Outcome, Status
from dbtol.runfolders.archive import archived_runs
from dbtol.runfolders.invocation_record import read_record
from tests.support.programs import wait_until
from tests.support.unruly_project import VERSIONS, end, read_archive, start_slow, stop, unruly_project

pytestmark = pytest.mark.slow

SECRET = "Hunter2-of-the-warehouse"
LEAKS = {
    "models/secret.sql": "select \"{{ env_var('API_TOKEN') }}\" as id",
    "models/row.sql": "select cast(email as int) as id from (select 'jane' || chr(64) || 'example.org' as email)",
}


@pytest.fixture
def space(tmp_path):
    return unruly_project(tmp_path, "v2", "a")


def text_of(path):
    """A killed run's events lack the end of their gzip stream."""
    content = path.read_bytes()
    return (zlib.decompressobj(31).decompress(content) if path.suffix == ".gz" else content).decode(errors="replace")


@pytest.mark.parametrize("dbt", VERSIONS)
def test_a_killed_run_keeps_its_results_and_events_and_no_secret_or_row(tmp_path, dbt):
    space = unruly_project(tmp_path, dbt, "a").write(LEAKS)
    space.variables = {"API_TOKEN": SECRET, "OPENLINEAGE__TRANSPORT": None}
    process = start_slow(space, "a", "secret", "row")
    (journal,) = space.home.glob("archive/.*/results.jsonl")
    wait_until(lambda: journal.read_text().count('"status":"error"') == 2)
    assert read_archive(space) == []
    seen_at = datetime.now(timezone.utc)
    wait_until(lambda: read_record(journal.parent).ended_at > seen_at)
    end(process, signal.SIGKILL)

    (run,) = read_archive(space)
    assert (run.invocation.outcome, run.invocation.signal) == (Outcome.ABORTED, "SIGKILL")
    results = {each.unique_id.split(".")[-1]: each for each in run.results}
    assert (results["a"].status, results["a"].ended_at) == (Status.INTERRUPTED, run.invocation.ended_at)
    assert run.invocation.ended_at > seen_at
    assert "*****" in results["secret"].message and "Conversion Error" in results["row"].message
    (folder,) = (space.home / "archive").iterdir()
    assert json.loads(text_of(folder / "events.jsonl.gz").splitlines()[0])["eventType"] == "START"
    written = "".join(text_of(path) for path in space.home.rglob("*") if path.is_file())
    assert SECRET not in written and "jane@" not in written


def test_a_run_that_ends_well_leaves_no_journal_and_no_lock(space):
    assert space.run("run").code == 0
    (folder,) = (space.home / "archive").iterdir()
    assert {"manifest.json.gz", "run_results.json.gz"} <= set(os.listdir(folder))
    assert not (folder / "results.jsonl").exists()


def test_another_machines_run_is_taken_for_killed_only_once_it_is_silent(space):
    stop(space, signal.SIGKILL, "a")
    archive = space.home / "archive"
    (lock,) = archive.glob(".*.lock-*")
    lock.rename(f"{lock}00")
    assert archived_runs(archive) == []
    for path in archive.glob(".*/*"):
        os.utime(path, (time.time() - 3600,) * 2)
    (folder,) = archived_runs(archive)
    with open(folder / "results.jsonl", "a") as journal:
        journal.write('{"unique_id":"model.tiny.a","status":"succ')
    assert [each.status for each in read_archive(space)[0].results] == [Status.INTERRUPTED]
    space.run("flush")
    done = space.run("send-events", "--from", archive)
    assert [each["eventType"] for each in done.events] == ["START", "ABORT"]
    assert "without its nodes" in done.stderr


def test_a_run_that_is_stopped_while_dbt_parses_has_a_row(space):
    slow = space.write({"dbt": '#!/bin/sh\n[ "$1" != --version ] && touch began && exec sleep 60\nexec dbt "$@"\n'})
    (slow.project / "dbt").chmod(0o755)
    process = space.start("run", OPENLINEAGE_DBT_EXECUTABLE=space.project / "dbt")
    wait_until((space.project / "began").exists, 30)
    end(process, signal.SIGTERM)
    assert [(each.invocation.outcome, each.invocation.signal) for each in read_archive(space)] == [
        (Outcome.ABORTED, "SIGTERM")
    ]


@pytest.mark.parametrize("password", [f"!{SECRET}", '"{{ x Hunter2 }}"'])
def test_the_row_of_an_unreadable_profile_quotes_no_password_and_sends_nothing(space, password):
    target = f"      type: duckdb\n      path: {password}\n"
    space.write({"profiles.yml": f"tiny:\n  target: dev\n  outputs:\n    dev:\n{target}      threads: many\n"})
    assert space.run("run").code == space.plain_dbt("run").code != 0
    (run,) = read_archive(space)
    assert "profiles.yml" in run.invocation.error
    assert "Hunter2" not in space.all_we_wrote()
    assert space.run("send-events", "--from", space.home / "archive").events == []
