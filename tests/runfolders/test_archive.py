"""The archive of run folders, and send-events on artifacts of every state."""

import gzip
import json
import shutil
import stat

import pytest

from dbtol.runfolders import read_run
from dbtol.runfolders.archive import archived_runs
from tests.support.events import assert_whole_and_in_order, lineage_of
from tests.support.workspace import Workspace


@pytest.fixture
def space(tmp_path):
    return Workspace(tmp_path, "v2").with_project({"models/a.sql": "select 1 as id"})


@pytest.fixture
def shop(shop_after, tmp_path):
    return shop_after("build", dbt="v1")[0].copy_to(tmp_path)


def test_with_no_backend_events_go_to_the_archive(space):
    done = space.run("run", OPENLINEAGE__TRANSPORT=None)
    (folder,) = archived_runs(space.home / "archive")
    assert done.stderr == f"dbt-ol: no backend is configured, so wrote 4 events to {folder}/events.jsonl.gz\n"
    assert_whole_and_in_order(
        [json.loads(line) for line in gzip.decompress((folder / "events.jsonl.gz").read_bytes()).splitlines()]
    )
    assert stat.S_IMODE(space.home.stat().st_mode) == stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert [result.unique_id for result in read_run(folder).results] == ["model.tiny.a"]


def test_the_archive_can_be_moved_or_turned_off(space):
    space.run("run", OPENLINEAGE_DBT_ARCHIVE="off")
    space.run("run", OPENLINEAGE_DBT_ARCHIVE=space.root / "kept")
    assert (len(archived_runs(space.home / "archive")), len(archived_runs(space.root / "kept"))) == (0, 1)


def test_a_mistyped_address_is_not_taken_for_a_folder(space):
    done = space.run("run", OPENLINEAGE_DBT_ARCHIVE="s3:/lake", AWS_EC2_METADATA_DISABLED="true")
    assert done.code == 0 and "s3://" in done.stderr and not (space.project / "s3:").exists()
    assert len(archived_runs(space.home / "archive")) == 1


def test_old_runs_go_quietly_and_size_forces_runs_out_with_a_word(space):
    archive = space.home / "archive"
    for name in ("20200101T000000.000Z-0123456789ab", "the users own"):
        (archive / name).mkdir(parents=True)
    assert "archive" not in space.run("run").stderr
    assert "oldest run was removed" in space.run("run", OPENLINEAGE_DBT_ARCHIVE_MAX_MB="0.001").stderr
    assert len(list(archive.iterdir())) == 2 and (archive / "the users own").exists()


@pytest.mark.slow
def test_freshness_and_docs_are_archived_without_events(shop, shop_after):
    assert shop.run("source", "freshness").events == []
    # The manifest is now another invocation's, but the build's results still stand.
    replay = shop.run("send-events")
    assert lineage_of(replay.events) == lineage_of(shop_after("build", dbt="v1")[1].events)
    assert shop.run("docs", "generate").events == []
    _, freshness, docs = map(read_run, archived_runs(shop.home / "archive"))
    assert (freshness.invocation.command, freshness.results, len(freshness.freshness)) == ("freshness", None, 2)
    assert docs.invocation.command == "generate" and "model.shop.fct_orders" in docs.project.tables

    # Its results have replaced the build's, which only the archive has now.
    with_types = shop.run("send-events").events
    assert [each["run"]["runId"] for each in with_types] == [each["run"]["runId"] for each in replay.events]
    assert '"type": "INTEGER"' in json.dumps(with_types) and '"type": "INTEGER"' not in json.dumps(replay.events)
    refused = shop.run("send-events", OPENLINEAGE_DBT_ARCHIVE="off")
    assert (refused.code, refused.events) == (2, []) and "docs generate" in refused.stderr


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("manifest.json", None, "no manifest.json"),
        ("run_results.json", None, "no run_results.json"),
        ("manifest.json", lambda content: content[:5000], "truncated"),
        ("run_results.json", lambda content: b"", "truncated"),
        ("run_results.json", lambda content: b"[]", "not a dbt run_results file"),
        ("dbt-ol.json", lambda content: b'{"format": 99}', "newer dbt-ol"),
    ],
)
def test_send_events_names_what_is_wrong_with_the_artifacts(shop, name, damage, cause):
    path = shop.target / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    done = shop.run("send-events")
    assert (done.code, done.events) == (2, []) and cause in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.slow
def test_artifacts_past_the_limit_are_refused(shop):
    with open(shop.target / "manifest.json", "wb") as sparse:
        sparse.truncate(3 * 2**30)
    assert "larger than the limit" in shop.run("send-events").stderr
    (shop.target / "manifest.json").unlink()
    (shop.target / "manifest.json.gz").write_bytes(gzip.compress(b" " * 2**24) * 200)
    assert "expands past the limit" in shop.run("send-events").stderr
    stored = gzip.compress(b" " * 2**24, compresslevel=0)
    (shop.target / "manifest.json.gz").write_bytes(stored[:-4] + (3 * 2**30).to_bytes(4, "little"))
    assert "expands past the limit of 2 GiB" in shop.run("send-events").stderr


def test_after_plain_v2_send_events_says_which_target_it_assumed(space):
    outputs = {name: {"type": "duckdb", "path": f"{name}.duckdb"} for name in ("dev", "prod")}
    space.write({"profiles.yml": {"tiny": {"target": "dev", "outputs": outputs}}}).plain_dbt("run", "-t", "prod")
    assumed, told = space.run("send-events"), space.run("send-events", "--target", "prod")
    assert "assuming 'dev'" in assumed.stderr and "assuming" not in told.stderr
    assert told.events[-2]["outputs"][0]["namespace"] == "duckdb://prod.duckdb"
    assert lineage_of(assumed.events).keys() == lineage_of(told.events).keys()


def test_an_archived_run_replays_as_it_ran(shop, shop_after):
    (folder,) = archived_runs(shop.home / "archive")
    shutil.rmtree(shop.project / "seeds")
    replay = shop.run("send-events", "--target-path", folder)
    assert lineage_of(replay.events) == lineage_of(shop_after("build", dbt="v1")[1].events)
