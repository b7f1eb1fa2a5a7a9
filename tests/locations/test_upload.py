"""The wrapper's upload to a remote archive, and its call to the webhook."""

import json
import signal
import sys
import threading

import pytest

from tests.support.loopback import serving
from tests.support.programs import free_port
from tests.support.unruly_project import end, start_slow, unruly_project
from tests.support.workspace import Workspace


@pytest.fixture
def project(tmp_path, bucket):
    project = Workspace(tmp_path, "v2").with_project({"models/one.sql": "select 1 as id"})
    project.variables = bucket.variables | {"OPENLINEAGE_DBT_ARCHIVE": f"{bucket.url}/runs"}
    return project


def webhook(url):
    return {"OPENLINEAGE_DBT_WEBHOOK_URL": f"{url}/hooks/tiny", "OPENLINEAGE_DBT_WEBHOOK_SECRET": "hook-Secret-4711"}


def last_line(done):
    assert done.code == 0, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr.splitlines()[-1]


def archived(project):
    archive = project.home / "archive"
    return sorted(f"runs/{path.relative_to(archive)}" for path in archive.glob("*/*"))


def test_the_run_is_whole_in_the_bucket_when_the_catalog_is_told(project, bucket):
    calls = []
    with serving(lambda request: calls.append((request, bucket.keys())) or (202, {})) as url:
        done = project.run("run", **webhook(url))
    assert last_line(done).endswith(f"; uploaded the run to {bucket.url}/runs; notified the catalog")
    ((request, keys),) = calls
    assert keys == archived(project) != []
    assert (request.method, request.path) == ("POST", "/hooks/tiny")
    assert request.headers["Authorization"] == "Bearer hook-Secret-4711"
    assert json.loads(request.body)["folder"] == keys[0].split("/")[1]


def test_the_manifest_and_the_record_go_last_and_a_redirect_gets_no_secret(project):
    written, strayed = [], []
    with (
        serving(lambda request: written.append(request.path) or (200, b"", {"ETag": '"1"'})) as store,
        serving(lambda request: strayed.append(request) or (200, {})) as elsewhere,
        serving(lambda request: (307, b"", {"Location": elsewhere})) as url,
    ):
        done = project.run("run", OPENLINEAGE_DBT_S3_ENDPOINT=store, **webhook(url))
    assert [path.rpartition("/")[2] for path in written[-2:]] == ["manifest.json.gz", "dbt-ol.json"]
    assert "did not notify the catalog" in last_line(done)
    assert strayed == []


def test_what_fails_or_hangs_is_kept_and_goes_with_a_later_run(project, bucket):
    refused = project.run("run", OPENLINEAGE_DBT_S3_ENDPOINT=f"http://127.0.0.1:{free_port()}")
    assert "did not upload the run" in last_line(refused)
    assert f"kept it in {project.home}/archive/" in last_line(refused)

    released = threading.Event()
    with serving(lambda request: released.wait() and (500, b"")) as silent:
        hung = project.run("run", OPENLINEAGE_DBT_S3_ENDPOINT=silent, OPENLINEAGE_DBT_UPLOAD_TIMEOUT="1")
        released.set()
    assert "not done within 1 s" in last_line(hung)
    assert bucket.keys() == []

    with serving(lambda request: (401, {})) as url:
        line = last_line(project.run("run", **webhook(url)))
    assert "uploaded the run and 2 earlier" in line
    assert "refuses OPENLINEAGE_DBT_WEBHOOK_SECRET" in line
    assert bucket.keys() == archived(project)
    assert bucket.options["secret_access_key"] not in project.all_we_wrote() + refused.stderr


def test_a_run_waits_only_for_the_archive_that_it_was_meant_for(project, bucket):
    assert "no such bucket" in last_line(project.run("run", OPENLINEAGE_DBT_ARCHIVE="s3://of-another-team"))
    assert "earlier" not in last_line(project.run("run"))
    assert " ".join(bucket.keys()).count("dbt-ol.json") == 1


def test_without_the_extra_dbt_still_runs_and_the_message_names_it(project):
    script = "import sys; sys.modules['obstore'] = None; from dbtol.cli import run; run()"
    line = last_line(project.run("-c", script, "run", program=sys.executable))
    assert "clone[cloud]" in line
    assert "Python 3.11" in line
    assert archived(project)


@pytest.mark.slow
def test_a_killed_run_goes_with_a_later_one_and_a_live_run_is_left_alone(tmp_path, bucket):
    project = unruly_project(tmp_path, "v2", "ab")
    project.variables = bucket.variables | {"OPENLINEAGE_DBT_ARCHIVE": f"{bucket.url}/runs"}
    process = start_slow(project, "a")
    beside = project.run("run", "--select", "b")
    end(process, signal.SIGKILL)
    assert last_line(beside).endswith(f"uploaded the run to {bucket.url}/runs") and "removed" not in beside.stderr
    assert "uploaded the run and 1 earlier" in last_line(project.run("run", "--select", "b"))
    assert project.run("catalog", "project", "add", "remote", "--from", f"{bucket.url}/runs").code == 0
    runs = project.run("catalog", "runs", "--project", "remote", "--format", "json").json
    assert [(each["status"], each["models"]["interrupted"]) for each in runs][2:] == [("aborted", 1)]
