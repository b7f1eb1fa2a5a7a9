"""`dbt freshness` of dbt Core v2, from the wrapper to health and alerts. A stand-in gives its documented shapes."""

import json
import sys

import pytest

from dbtol.runfolders import read_run
from scripts.environments import bin_folder
from tests.support import released_v2
from tests.support.workspace import Workspace

pytestmark = pytest.mark.slow

RULE = {"freshness": {"error_after": {"count": 1, "period": "hour"}}, "loaded_at_field": "at"}
FILES = {
    "profiles.yml": {"tiny": {"target": "prod", "outputs": {"prod": {"type": "duckdb", "path": "tiny.duckdb"}}}},
    "models/a.sql": "select {{ env_var('COLUMN', '1') }} as id",
    "models/b.sql": "select * from {{ ref('a') }}",
    "models/raw.yml": {"sources": [{"name": "raw", "config": RULE, "tables": [{"name": "log"}, {"name": "gone"}]}]},
}
A, LOG, GONE = "model.tiny.a", "source.tiny.raw.log", "source.tiny.raw.gone"


def test_stale_sources_and_models_and_a_failed_query(tmp_path, inbox):
    space = Workspace(tmp_path, "v2").with_project(FILES)
    assert space.run("build").code == 0
    assert space.run("catalog", "alert", "add", "team", "--to", "-", stdin=inbox.url()).code == 0
    dbt = bin_folder("v2") / "dbt"
    script = f'[ "$1" = freshness ] && exec {sys.executable} {released_v2.__file__} {dbt} "$STATUSES"\nexec {dbt} "$@"'
    space.write({"bin/dbt": f"#!/bin/sh\n{script}\n"})
    (stand_in := space.project / "bin/dbt").chmod(0o755)

    def check(statuses):
        return space.run("freshness", STATUSES=json.dumps(statuses), OPENLINEAGE_DBT_EXECUTABLE=stand_in)

    def ask(*words):
        return space.run("catalog", *words, "--format", "json").json

    def freshness():
        reasons = {each["unique_id"]: each["reason_ids"] for each in ask("ls")}
        return {name: found for name, ids in reasons.items() if (found := [each for each in ids if "fresh" in each])}

    def told():
        assert space.run("catalog", "alert", "send").code == 0
        return " ".join(each["title"] + each["message"] for each in inbox.take())

    done = check({A: "Error", LOG: "Warn", GONE: "Pass"})
    assert (done.code, done.events) == (1, [])
    assert len(read_run(space.target).freshness) == 3  # As plain dbt leaves it.
    assert freshness() == {
        A: ["freshness_error"],
        "model.tiny.b": ["upstream_freshness_error"],
        LOG: ["freshness_warning"],
    }
    run = ask("runs")[0]
    assert (run["command"], run["status"], run["sources"]["failed"], run["error"]) == ("freshness", "success", 1, None)
    assert [each["status"] for each in ask("performance", "a")["builds"]] == ["success"]
    assert "the model a is stale" in told()

    assert check({A: "Pass"}).code == 0
    assert freshness() == {LOG: ["freshness_warning"]} and "resolved" in told()

    assert check({LOG: "Error", GONE: None}).code == 1
    assert freshness() == {LOG: ["freshness_error"], GONE: ["freshness_error"]}
    message = told()
    assert "the source raw.log is stale" in message and "the freshness check of raw.gone gave an error" in message

    assert space.run("run", COLUMN="typo").code == 1
    assert "a failed to build" in told()
