from msgspec.structs import replace

from dbtol.catalog.ingest.run_batches import ingest_batch
from dbtol.model import Job, RunRef
from dbtol.settings import Settings
from tests.catalog.made import ago, check, model, run, take

JSON = ("--format", "json")
A = model("a")
B = model("b", A)
NODES = [A, check("t", A), B]


def test_rankings_by_job_and_days(catalog, ask):
    hourly = {"only": ["a"], "command": "run", "job": Job("dbt", "hourly", "relation")}
    take(catalog, run(NODES, 20, seconds={"a": 500}), run(NODES, 3, seconds={"b": 9}, statuses={"t": "fail"}))
    take(catalog, run(NODES, 2, statuses={"b": "error"}), run(NODES, 1, **hourly), run(NODES, 0.9, **hourly))

    def top(ranking, measure, *words):
        return [(each["name"], each[measure]) for each in ask("performance", *words, *JSON).json[ranking]]

    assert top("most_executed", "builds") == [("a", 4), ("b", 2)]
    assert top("longest", "average_seconds") == [("b", 9), ("a", 1)]
    assert top("longest", "average_seconds", "--days", 90)[0] == ("a", 100.8)
    assert top("most_failing", "failures") == [("b", 1)]
    assert top("most_failing_tests", "test_failures") == [("a", 1)]
    assert top("most_executed", "builds", "--job", "hourly") == [("a", 2)]
    assert "hourly (run)" in ask("performance", "--job", "hour").stderr
    assert "no run of the job" in ask("performance", "--job", "\0").stderr
    assert ask("performance", "--days", 91).code == 2
    assert "most_failing,model.p.b" in ask("performance", "--format", "csv").stdout


def test_one_model_by_day_and_models_that_got_slower(catalog, ask):
    runs = [
        run(NODES, 3, seconds={"a": 10, "b": 0.1}),
        run(NODES, 2, seconds={"a": 10, "b": 0.1}, statuses={"t": "fail"}),
        run(NODES, 1.9, statuses={"a": "reused", "b": "skipped"}),
        run(NODES, 1, only=["a"], statuses={"a": "error"}),
        run(NODES, 0, seconds={"a": 25, "b": 0.5}),
    ]
    take(catalog, *runs)
    found = ask("performance", "a", *JSON).json
    keys = ("builds", "reuses", "failures", "average_seconds", "test_pass_rate")
    assert [tuple(day[key] for key in keys) for day in found["days"]] == [
        (1, 0, 0, 10, 1),
        (1, 1, 0, 10, 0.5),
        (1, 0, 1, None, None),
        (1, 0, 0, 25, 1),
    ]
    assert found["days"][1]["runs"] == [each.invocation.invocation_id for each in runs[1:3]]
    assert (found["average_seconds"], found["trend"], found["test_pass_rate"]) == (15, 2.5, 0.75)
    assert "+150%" in ask("performance", "a").stdout
    assert [(each["name"], each["ratio"]) for each in ask("performance", *JSON).json["slower"]] == [("a", 2.5)]


def test_the_critical_path_is_the_slowest_chain(catalog, ask):
    inlined, side = model("inlined", A, materialized="ephemeral"), model("side")
    nodes = [A, side, check("t", A), inlined, model("end", inlined, side)]
    spans = {"a": (0, 4), "side": (0, 6), "t": (4, 7), "end": (7, 9)}
    made = run(nodes)
    times = [(ago(0, start), ago(0, end)) for start, end in spans.values()]
    results = [
        replace(each, started_at=start, ended_at=end) for each, (start, end) in zip(made.results, times, strict=True)
    ]
    take(catalog, replace(made, results=tuple(results)))
    found = ask("runs", "latest", *JSON).json
    assert (found["critical_path"], found["critical_seconds"]) == (["model.p.a", "test.p.t", "model.p.end"], 9)
    assert "Critical path of the latest build: 9 s" in ask("performance").stdout


def test_no_model_of_a_dag_run_waits_for_the_tests_of_a_later_task(catalog, ask):
    inlined = model("inlined", A, materialized="ephemeral")
    nodes = [A, check("t", A), inlined, B, model("end", inlined)]
    job = Job("dbt", "task", "relation", root=RunRef("airflow", "nightly", "dag-run-1"))
    models = run(nodes, 1, only=["a", "b", "end"], seconds={"end": 3}, command="run", job=job)
    tests = run(nodes, 0.99, only=["t"], seconds={"t": 2}, command="test", job=job)
    for task in (models, tests):
        with catalog.database.writing() as connection:
            ingest_batch(connection, [task], Settings(), None, None)
    found = ask("runs", "latest", *JSON).json
    assert (found["run"]["job"], found["critical_path"]) == ("nightly", ["model.p.a", "model.p.end"])


def test_a_removed_model_keeps_its_history(catalog, ask):
    take(catalog, run(NODES, 2, seconds={"b": 9}), run([A], 1))
    assert ask("performance", "b", *JSON).json["average_seconds"] == 9
    assert ask("cost", "b", *JSON).json["total"]["query_seconds"] == 9
    assert "there is no 'c'" in ask("performance", "c").stderr


def test_a_model_that_a_run_left_out_has_no_figures_of_that_run(catalog, ask):
    every = [f"m{number}" for number in range(10)]
    take(catalog, run(list(map(model, every)), 2, only=[each for each in every if each != "m5"]))
    assert {row["name"] for row in ask("cost", *JSON).json["rows"]} == set(every) - {"m5"}
    assert ask("cost", "m4", *JSON).json["total"]["builds"] == 1
    take(catalog, run(list(map(model, every)), 1))
    builds = {row["name"]: row["builds"] for row in ask("cost", *JSON).json["rows"]}
    assert builds == dict.fromkeys(every, 2) | {"m5": 1}
    assert len(ask("cost", "m5", *JSON).json["rows"]) == 1


def test_a_model_is_slower_in_its_job_though_another_job_built_it_later(catalog, ask):
    nightly, hourly = ({"job": Job("dbt", name, "relation")} for name in ("nightly", "hourly"))
    take(catalog, *(run(NODES, days, seconds={"a": took}, **nightly) for days, took in ((4, 10), (3, 10), (2, 30))))
    take(catalog, run(NODES, 1, **hourly))
    slower = ask("performance", "--job", "nightly", *JSON).json["slower"]
    assert [(each["name"], each["ratio"]) for each in slower] == [("a", 3)]
