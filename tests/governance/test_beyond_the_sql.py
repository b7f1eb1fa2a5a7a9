"""What a manifest's SQL does not show is found elsewhere, or the report says that it is unknown."""

import shutil

import pytest

from tests.support.workspace import Workspace

JSON = ("--format", "json")
pytestmark = pytest.mark.slow


def snapshot(columns):
    config = "{{ config(unique_key='id', strategy='check', check_cols=['id']) }}"
    body = f"{config} select {columns} from {{{{ ref('people') }}}}"
    return {"snapshots/history.sql": f"{{% snapshot history %}} {body} {{% endsnapshot %}}"}


def test_personal_data_that_a_snapshot_keeps_still_reaches_its_exposure(tmp_path):
    board = {"name": "board", "type": "dashboard", "owner": {"name": "Ann"}, "depends_on": ["ref('history')"]}
    people = {"name": "people", "columns": [{"name": "email", "config": {"meta": {"pii": True}}}]}
    files = {
        "models/people.sql": "select 1 as id, 'a@b.c' as email, 30 as age",
        "models/all.yml": {"models": [people], "exposures": [board]},
    }
    space = Workspace(tmp_path, "v2").with_project(files | snapshot("id, email, age"))
    assert space.run("build").code == 0
    space.write(snapshot("id"))
    assert space.run("build").code == space.run("compile", "--write-catalog").code == 0
    audit = space.run("govern", "pii")
    assert audit.code == 1 and "keeps the column email" in " ".join(space.run("govern", "pii", *JSON).stdout.split())
    assert "column age" not in audit.stdout


def test_the_diff_says_which_hooks_it_cannot_judge(tmp_path):
    def summary(start, end, value):
        space.with_project({"models/a.sql": "select 1 as id"}, **{"on-run-start": start, "on-run-end": end})
        assert space.run("compile", "--vars", f"zone: {value}").code == 0
        if not (tmp_path / "old").exists():
            shutil.copytree(space.target, tmp_path / "old")
        return space.run("govern", "diff", tmp_path / "old", ".", *JSON).json["summary"]

    space = Workspace(tmp_path, "v2")
    start, end = ["set timezone = '{{ var('zone') }}'"], ["select 1"]
    assert "hook" not in summary(start, end, "UTC")
    changed = summary(start, ["create or replace table a as select 2 as id"], "CET")
    assert "An on-run-end hook changed" in changed and "1 build needed" in changed
