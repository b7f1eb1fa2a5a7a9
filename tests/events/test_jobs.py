"""Names and parents of jobs, from the flags and variables that openlineage-dbt reads."""

import json

import pytest

from scripts.environments import bin_folder
from tests.support.events import job_type, of_invocation
from tests.support.workspace import Workspace

TASK, DAG = "01a2dc01-b33a-78af-818f-84a387e6d25d", "01a2dc01-b33a-78af-818f-000000000000"
CONTEXT = {"parent": {"run": {"runId": TASK}, "job": {"namespace": "ctx", "name": "task"}}}


@pytest.fixture
def plain(shop_after, tmp_path):
    """The shop as plain dbt leaves it."""
    shop = shop_after("build", dbt="v1")[0].copy_to(tmp_path)
    (shop.target / "dbt-ol.json").unlink()
    return shop


def reference(part):
    return f"{part['job']['namespace']} {part['job']['name']} {part['run']['runId']}"


@pytest.mark.parametrize(
    ("variables", "parent", "root"),
    [
        ({"OPENLINEAGE_PARENT_ID": f"ns/dag.task/{TASK}"}, f"ns dag.task {TASK}", f"ns dag.task {TASK}"),
        (
            {"OPENLINEAGE_PARENT_ID": f"https://a/b/dag.task/{TASK}", "OPENLINEAGE_ROOT_PARENT_ID": f"n/dag/{DAG}"},
            f"https://a/b dag.task {TASK}",
            f"n dag {DAG}",
        ),
        (
            {"OPENLINEAGE_CONTEXT": json.dumps(CONTEXT), "OPENLINEAGE_PARENT_ID": f"a/b/{DAG}"},
            *[f"ctx task {TASK}"] * 2,
        ),
        ({"OPENLINEAGE_CONTEXT": "{", "OPENLINEAGE_PARENT_ID": f"a/b/{DAG}"}, *[f"a b {DAG}"] * 2),
    ],
)
def test_parent_and_root(plain, variables, parent, root):
    events = plain.run("send-events", **variables).events
    assert reference(events[0]["run"]["facets"]["parent"]) == parent
    assert {reference(event["run"]["facets"]["parent"]["root"]) for event in events} == {root}


def test_a_malformed_parent_is_left_out_with_a_warning(plain):
    done = plain.run("send-events", OPENLINEAGE_PARENT_ID="a/b/not-a-uuid")
    assert "parent" not in done.events[0]["run"]["facets"]
    assert "ignoring OPENLINEAGE_PARENT_ID" in done.stderr


def test_the_job_name_flag_wins_over_its_variable(plain):
    variables = {"OPENLINEAGE_DBT_JOB_NAME": "by-variable", "OPENLINEAGE_NAMESPACE": "team"}
    assert plain.run("send-events", **variables).events[0]["job"]["name"] == "by-variable"
    job = plain.run("send-events", "--openlineage-dbt-job-name=by-flag", **variables).events[0]["job"]
    assert (job["namespace"], job["name"]) == ("team", "by-flag")


def test_the_extended_job_name(tmp_path):
    space = Workspace(tmp_path, "v2").with_project({"models/a.sql": "select 1 as id"})
    done = space.run("run", "-s", "a+", "tag:x", OPENLINEAGE_DBT_USE_EXTENDED_JOB_NAME="true")
    assert of_invocation(done.events)[0]["job"]["name"] == "dbt-run-tiny-tiny-a_-tag_x"


def test_disabled_facets_and_the_namespace_override(plain):
    variables = {"OPENLINEAGE_DBT_DISABLED_FACETS": "sql, tags", "OPENLINEAGE_DBT_DATASET_NAMESPACE": "warehouse://x"}
    events = plain.run("send-events", **variables).events
    assert '"sql":' not in json.dumps(events) and '"tags":' not in json.dumps(events)
    assert {each["namespace"] for event in events for each in event["outputs"]} == {"warehouse://x"}


@pytest.mark.parametrize(
    "target",
    [
        {"type": "duckdb", "path": "shop.duckdb"},
        {"type": "snowflake", "account": "XY12345.eu-west-1"},
        {"type": "redshift", "host": "s.abc.eu-west-1.redshift.amazonaws.com", "port": 5439},
        {"type": "glue", "region": "eu-west-1", "role_arn": "arn:aws:iam::123456789012:role/dbt"},
    ],
    ids=lambda target: target["type"],
)
def test_upstream_names_are_those_of_openlineage_dbt(plain, target):
    manifest = json.loads((plain.target / "manifest.json").read_bytes())
    manifest["metadata"]["adapter_type"] = target["type"]
    profiles = {"shop": {"target": "dev", "outputs": {"dev": target}}}
    results = json.loads((plain.target / "run_results.json").read_bytes())
    results["args"]["profiles_dir"] = str(plain.project)
    plain.write({"target/manifest.json": manifest, "target/run_results.json": results, "profiles.yml": profiles})

    def named(events):
        jobs = {(event["job"]["namespace"], event["job"]["name"], job_type(event)) for event in events}
        return jobs | {(each["namespace"], each["name"]) for event in events for each in event["outputs"]}

    theirs = named(plain.run("send-events", "--profiles-dir", ".", program=bin_folder("peer") / "dbt-ol").events)
    assert len(theirs) > 20
    assert theirs <= named(plain.run("send-events", OPENLINEAGE_DBT_UPSTREAM_NAMES="true").events)
