"""Other versions of dbt Core v1, and what is particular to dbt Core v2."""

import json
import shutil

import pytest

from dbtol.dbt.installed_version import inspect
from tests.support.events import (
    assert_whole_and_in_order,
    assertions,
    column_sources,
    end_of,
    job_type,
    lineage_of,
    names,
    run_of,
)
from tests.support.workspace import Workspace, wrap_dbt

pytestmark = pytest.mark.slow

FILES = {
    "seeds/people.csv": "id,name\n1,Ada\n",
    "models/a.sql": "select * from {{ ref('people') }}",
    "models/b.sql": "select nope from {{ ref('a') }}",
    "models/c.sql": "select * from {{ ref('b') }}",
    "models/schema.yml": {"version": 2, "models": [{"name": "a", "columns": [{"name": "id", "tests": ["unique"]}]}]},
}

# DuckDB may never run a select whose rows nobody fetches, so the hook stores them.
PAUSE = "create or replace table pause as select count(sleep_ms(50)) from range(50)"
SLOW_A = {"models/a.sql": f"{{{{ config(pre_hook='{PAUSE}') }}}} {FILES['models/a.sql']}"}


def assert_the_usual_events(events):
    assert_whole_and_in_order(events)
    assert [end_of(events, name)["eventType"] for name in "abc"] == ["COMPLETE", "FAIL", "ABORT"]
    assert column_sources(end_of(events, "a")) == {"id": ["tiny.main.people.id"], "name": ["tiny.main.people.name"]}
    assert assertions(events)["unique_a_id"]["on"] == "tiny.main.a"


@pytest.fixture
def v2(tmp_path):
    return Workspace(tmp_path, "v2").with_project(FILES)


@pytest.mark.parametrize("dbt", ["1.3", "1.5", "1.8", "1.12"])
def test_other_versions_of_v1(tmp_path, dbt):
    space = Workspace(tmp_path, dbt).with_project(FILES)
    done = space.run("build")
    assert done.code == 1 and done.stderr.count("dbt-ol") == 1
    assert_the_usual_events(done.events)
    assert done.events[-1]["run"]["facets"]["dbt_version"]["version"].startswith(dbt)
    assert lineage_of(space.run("send-events").events) == lineage_of(done.events)
    assert "Began running node" in (space.project / "logs/dbt.log").read_text()


@pytest.mark.parametrize("dbt", ["1.3", "v2"])
def test_the_artifacts_of_a_parallel_run_are_not_ours(tmp_path, dbt):
    space = Workspace(tmp_path, dbt).with_project(FILES)
    other = "env -u DBT_ENV_CUSTOM_ENV_DBT_OL_RUN -u DBT_OTEL_FILE_NAME $REAL run -s c >/dev/null 2>&1"
    wrap_dbt(space, f'$REAL "$@"; code=$?; [ "$1" = seed ] && {other}; exit $code')
    done = space.run("seed")
    assert done.code == 0 and done.events[-1]["eventType"] == "COMPLETE"
    assert "model.tiny.c" not in json.dumps(done.events)


def test_v1_without_artifacts_takes_lineage_from_the_sql(workspace):
    done = workspace.with_project(FILES).run("build", "--no-write-json")
    assert_whole_and_in_order(done.events)
    assert names(end_of(done.events, "a")["inputs"]) == ["tiny.main.people"]
    assert done.events[0]["run"]["facets"]["dbt_run"]["write_json"] is False
    assert workspace.run("send-events").code == 2


@pytest.mark.parametrize(
    ("words", "variables", "script", "pre_parse"),
    [
        (["--ol-skip-parse"], {}, "", "skipped"),
        ([], {"OPENLINEAGE_DBT_SKIP_PARSE": "true", "OPENLINEAGE_DBT_JOB_NAMES": "relation"}, "", "skipped"),
        ([], {"OPENLINEAGE_DBT_PARSE_TIMEOUT": "0.2"}, '[ "$1" = parse ] && sleep 300', "timed_out"),
        ([], {}, '[ "$1" = parse ] && exit 1', "failed"),
    ],
)
def test_v2_without_its_parse_holds_the_final_events(v2, words, variables, script, pre_parse):
    wrap_dbt(v2.write(SLOW_A), f'{script}\nexec $REAL "$@"')
    events = v2.run("build", *words, **variables).events
    assert events[-1]["run"]["facets"]["dbt_run"]["pre_parse"] == pre_parse
    assert [names(event["inputs"]) for event in run_of(events, "a")] == [[], ["tiny.main.people"]]
    assert_the_usual_events(events)
    assert not list(v2.temp.iterdir())


def test_v2_parses_only_for_a_run_that_takes_a_while(v2):
    wrap_dbt(v2, 'echo $1 >> calls\nexec $REAL "$@"')
    short = v2.run("seed").events
    assert short[-1]["run"]["facets"]["dbt_run"]["pre_parse"] == "not_needed"
    assert "parse" not in (v2.project / "calls").read_text()
    long = v2.write(SLOW_A).run("build").events
    assert long[-1]["run"]["facets"]["dbt_run"]["pre_parse"] == "succeeded"
    assert [names(event["inputs"]) for event in run_of(long, "a")] == [["tiny.main.people"]] * 2
    assert (v2.project / "calls").read_text().split()[-2:] == ["build", "parse"]


@pytest.mark.parametrize("words", [[], ["--no-write-json"]])
def test_v2_starts_have_their_inputs_in_a_short_run(v2, words):
    events = v2.run("build", *words).events
    assert [names(event["inputs"]) for event in run_of(events, "a")] == [["tiny.main.people"]] * 2
    assert_the_usual_events(events)


def test_v2_leaves_the_project_as_plain_dbt_does(v2, tmp_path):
    plain = Workspace(tmp_path / "plain", "v2").with_project(FILES)
    plain.plain_dbt("build", "--full-refresh")
    assert_the_usual_events(v2.run("build", "--full-refresh", "--consume-structured-logs").events)
    files = [{str(path.relative_to(each.project)) for path in each.project.rglob("*")} for each in (v2, plain)]
    assert files[0] ^ files[1] == {"target/dbt-ol.json", "target/dbt-ol-variables.json"}


@pytest.mark.parametrize("more", [[], ["--log-path", "elsewhere"], ["--target-path", "out"]])
def test_v2_reads_the_users_own_telemetry_file_from_where_it_ended(v2, more):
    v2.plain_dbt("seed", "--otel-file-name", "mine.jsonl", *more)
    (file,) = v2.project.rglob("mine.jsonl")
    before = file.read_bytes()
    done = v2.run("build", *more, DBT_OTEL_FILE_NAME="mine.jsonl")
    assert_the_usual_events(done.events)
    assert done.events[0]["run"]["facets"]["dbt_run"]["invocation_id"].encode() not in before
    assert file.read_bytes().startswith(before)


@pytest.mark.parametrize("level", ["info", "off"])
def test_v2_with_a_quiet_file_log(v2, level):
    assert_the_usual_events(v2.run("build", "--log-level-file", level).events)


def test_v2_builds_nothing_for_the_model_behind_a_unit_test(shop_after, tmp_path):
    shop = shop_after("build", dbt="v2")[0].copy_to(tmp_path)
    for words in (["test", "-s", "test_type:unit"], ["send-events"]):
        jobs = {event["job"]["name"] for event in shop.run(*words).events}
        assert jobs == {"dbt-run-shop", "unit_test.shop.stg_customers.names_are_joined"}


def test_a_reused_node_says_so_and_claims_no_rows(v2):
    """Reuse needs dbt's hosted state, so this edits what a real run wrote into the form that dbt's source gives it."""
    v2.plain_dbt("build", "--otel-file-name", v2.root / "real.jsonl")
    records = [json.loads(line) for line in (v2.root / "real.jsonl").read_text().splitlines()]
    for record in records:
        if record["event_type"].endswith("NodeProcessed") and record["attributes"]["unique_id"] == "model.tiny.a":
            reused = {"node_outcome": "NODE_OUTCOME_SKIPPED", "node_skip_reason": "NODE_SKIP_REASON_CACHED"}
            record["attributes"] |= reused | {"rows_affected": "5"}
    v2.write({"edited.jsonl": "".join(json.dumps(record) + "\n" for record in records)})
    wrap_dbt(v2, '[ "$1" = build ] && exec cp edited.jsonl "$DBT_OTEL_FILE_NAME"; exec $REAL "$@"')
    shutil.rmtree(v2.target)
    end = end_of(v2.run("build").events, "a")
    assert (end["eventType"], end["run"]["facets"]["dbt_result"]["status"]) == ("COMPLETE", "reused")
    assert (names(end["inputs"]), end["outputs"][0]["outputFacets"]) == (["tiny.main.people"], {})


def test_postgres(postgres, workspace):
    """Its password is `postgres`, like its scheme and its user."""
    postgres.create_database("shop")
    variables = {"PGHOST": "127.0.0.1", "PGPORT": postgres.port, "DBT_ENV_SECRET_PGPASSWORD": postgres.password}
    done = workspace.with_shop().run("build", "-t", "pg", **variables)
    assert done.code == 0, done.stdout
    assert_whole_and_in_order(done.events)
    (orders,) = end_of(done.events, "fct_orders")["outputs"]
    assert (orders["namespace"], orders["name"]) == (
        f"postgres://127.0.0.1:{postgres.port}",
        "shop.analytics_marts.orders",
    )
    assert orders["outputFacets"]["outputStatistics"]["rowCount"] == 3
    assert "*****" not in json.dumps(done.events)
    assert lineage_of(workspace.run("send-events").events) == lineage_of(done.events)


@pytest.mark.parametrize(
    ("settings", "words", "ends", "reason"),
    [
        ({"on-run-end": ["select * from gone"]}, ["-s", "+a"], {"COMPLETE"}, "gone"),
        ({"on-run-start": ["select * from gone"]}, [], set(), "gone"),
        ({}, ["--fail-fast"], {"COMPLETE", "FAIL"}, "model.tiny.b"),
    ],
)
def test_v2_calls_every_node_an_error_when_it_stops_and_we_do_not(tmp_path, settings, words, ends, reason):
    space = Workspace(tmp_path, "v2").with_project(FILES, **settings)
    live = space.run("build", *words).events
    assert {event["eventType"] for event in live[1:-1]} - {"START", "ABORT"} == ends
    assert live[-1]["eventType"] == "FAIL" and reason in live[-1]["run"]["facets"]["errorMessage"]["message"]

    def built(events):
        return lineage_of(events).keys(), lineage_of([each for each in events if job_type(each) != "TEST"])

    (archived,) = (space.home / "archive").iterdir()
    for replay in (space.run("send-events"), space.run("send-events", "--target-path", archived)):
        assert built(replay.events) == built(live)
    (space.target / "dbt-ol.json").unlink()
    assert "Compilation Error" not in json.dumps(space.run("send-events").events)


def test_v2_replays_its_sql_after_a_parse_has_replaced_the_manifest_and_claims_no_zero_rows(shop_after, tmp_path):
    shop, live = shop_after("build", dbt="v2")
    shop = shop.copy_to(tmp_path)
    shop.plain_dbt("parse")
    replay = shop.run("send-events").events
    for name in ("dim_customers", "customers_history"):
        assert end_of(replay, name)["outputs"] == end_of(live.events, name)["outputs"]


V1_MAIN, V2_MAIN = "import click", "from dbt._core import run_cli"


@pytest.mark.parametrize(
    ("distributions", "main", "version"),
    [
        (["dbt-2.0.9"], V2_MAIN, "2.0.9"),
        (["dbt_oss-2.0.9"], V2_MAIN, "2.0.9"),
        (["dbt_core-2.0.0rc9"], V2_MAIN, "2.0.0rc9"),
        (["dbt-2.0.9", "dbt_core-1.11.8", "dbt_common-1.37.0"], V2_MAIN, "2.0.9"),
        (["dbt-2.0.9", "dbt_core-1.11.8"], V1_MAIN, "1.11.8"),
    ],
)
def test_a_console_script_is_known_by_the_package_that_it_runs(tmp_path, distributions, main, version):
    """The layout is that of v2's wheel, whose releases cannot be installed without their downloads."""
    packages = "lib/python3.12/site-packages"
    files = {f"{packages}/{each}.dist-info/METADATA": "" for each in distributions}
    files |= {f"{packages}/dbt/_core.abi3.so": "", f"{packages}/dbt/cli/main.py": main}
    space = Workspace(tmp_path, None).write(files | {"bin/dbt": "#!/no/python\nfrom dbt.cli.main import cli\n"})
    dbt = inspect(str(space.project / "bin/dbt"))
    assert (dbt.version, dbt.is_v2, dbt.is_shim) == (version, main is V2_MAIN, False)
