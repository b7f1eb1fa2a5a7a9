"""A remote archive holds what runs share once."""

import pytest

from dbtol.runfolders.archive import archived_runs
from tests.support.workspace import Workspace


@pytest.mark.slow
def test_a_base_is_uploaded_once_and_every_run_is_read_back(tmp_path, bucket):
    space = Workspace(tmp_path, "v2").with_project({f"models/{name}.sql": "select 1 as id" for name in "abc"})
    space.variables = bucket.variables | {"OPENLINEAGE_DBT_ARCHIVE": f"{bucket.url}/runs"}
    for name in "abc":
        assert "uploaded the run" in space.run("run", "--select", name).stderr
    keys = bucket.keys()
    (base,) = (key for key in keys if "/manifest-" in key)
    assert base.startswith("runs/shared/")
    assert sum(key.endswith("manifest.json.delta.gz") for key in keys) == 2

    # Another tool may copy a folder of the local archive, base and all.
    last = archived_runs(space.home / "archive")[-1]
    bucket.put_folder(f"copied/{last.name}", last, *(path.name for path in last.iterdir()))
    for prefix, tables in (("runs", "abc"), ("copied", "c")):
        sent = space.run("send-events", "--from", f"{bucket.url}/{prefix}", OPENLINEAGE_DBT_HOME=tmp_path / prefix)
        assert {each["name"][-1] for event in sent.events for each in event["outputs"]} == set(tables), sent.stderr
