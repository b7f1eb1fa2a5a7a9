"""Runs of a few nodes store the manifest once."""

import gzip
import json
import shutil

import pytest

from dbtol.dbt.artifacts.delta import apply_delta, delta_between
from dbtol.dbt.artifacts.files import find_artifact, read_bytes
from dbtol.runfolders import read_run
from dbtol.runfolders.archive import archived_runs
from tests.support.events import lineage_of
from tests.support.workspace import Workspace

MODELS = {"models/a.sql": "select 1 as id", "models/b.sql": "select id from {{ ref('a') }}", "models/c.sql": "select 3"}


@pytest.fixture
def space(tmp_path):
    return Workspace(tmp_path, "v2").with_project(MODELS)


def has_deltas(folder):
    return any(folder.glob("*.delta.gz"))


def test_a_folder_shares_its_manifest_and_is_whole_by_itself(space):
    space.run("run", "--select", "a")
    space.run("run", "--select", "c")
    live = space.run("run", "--select", "b")
    first, second, last = archived_runs(space.home / "archive")
    assert [has_deltas(each) for each in (first, second, last)] == [False, True, True]
    (base,) = last.glob("manifest-*")
    assert base.samefile(first / "manifest.json.gz") and not (last / "manifest.json.gz").exists()
    whole = json.loads((space.target / "manifest.json").read_bytes())
    assert json.loads(read_bytes(find_artifact(last, "manifest.json"))) == whole
    assert read_run(last, detail=True).project.nodes == read_run(space.target, detail=True).project.nodes

    # The base counts once against the limit, and outlives the run that wrote it.
    room = sum(path.stat().st_size for path in first.iterdir()) * 1.9
    assert "archive" not in space.run("run", "-s", "c", OPENLINEAGE_DBT_ARCHIVE_MAX_MB=room / 1e6).stderr
    elsewhere = shutil.copytree(last, space.root / "elsewhere")
    pruning = space.run("run", "-s", "b", OPENLINEAGE_DBT_ARCHIVE_MAX_MB="0.001")
    assert "4 runs were removed" in pruning.stderr
    for folder, run in ((elsewhere, live), (*archived_runs(space.home / "archive"), pruning)):
        assert lineage_of(space.run("send-events", "--target-path", folder).events) == lineage_of(run.events)

    (elsewhere / base.name).unlink()
    assert f"{base.name}, which is missing" in space.run("send-events", "--target-path", elsewhere).stderr


def test_a_whole_run_a_changed_project_and_a_damaged_base_are_stored_whole(space):
    space.run("run", "--select", "a")
    space.run("run")
    space.write({"models/d.sql": "select 4"}).run("run", "--select", "a")
    (archived_runs(space.home / "archive")[-1] / "manifest.json.gz").write_bytes(gzip.compress(b"[]"))
    assert "archive" not in space.run("run", "--select", "a").stderr
    assert [has_deltas(each) for each in archived_runs(space.home / "archive")] == [False] * 4


@pytest.mark.slow
def test_wrappers_share_and_prune_side_by_side(space):
    space.write(
        {"profiles.yml": {"tiny": {"target": "dev", "outputs": {"dev": {"type": "duckdb", "path": ":memory:"}}}}}
    )
    space.run("run", "--select", "a")
    limit = {"OPENLINEAGE_DBT_ARCHIVE_MAX_MB": "0.001"}
    wrappers = [space.start("run", "-s", "c", "--target-path", f"t{n}", **limit) for n in range(3)]
    assert all("not archived" not in each.communicate()[1] for each in wrappers)
    space.run("run", "--select", "a")
    assert all(len(read_run(folder).results) == 1 for folder in archived_runs(space.home / "archive"))


def manifest(**nodes):
    return json.dumps({"metadata": {}, "nodes": nodes, "macros": {"m": "x" * 1000}}).encode()


def test_the_time_of_a_parse_is_no_difference_but_a_masked_value_needs_a_new_base():
    base = manifest(a={"created_at": 1799042919.72}, b={"sql": "select 'hush'"})
    delta = delta_between("base", base, manifest(a={"created_at": 1799042920.5}, b={"sql": "select 2"}))
    assert list(delta.entries["nodes"]) == ["b"]
    assert json.loads(apply_delta(delta, base))["nodes"]["b"] == {"sql": "select 2"}
    assert delta_between("base", base, manifest(a={"created_at": 1799042919.72}, b={"sql": "select '*****'"})) is None
