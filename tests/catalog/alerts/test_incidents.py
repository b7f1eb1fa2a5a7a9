"""What becomes an incident, and working on one."""

from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from msgspec.structs import replace
from sqlalchemy import update

import dbtol
from dbtol import model as m
from dbtol.catalog.projects.environments import now
from dbtol.catalog.store import tables
from dbtol.mcp import tools
from dbtol.web.app import create_app
from tests.catalog.alerts.support import BROKEN, history, reasons, run, titles
from tests.catalog.made import check, model, on_sqlite, source, take


@pytest.fixture
def listed(ask):
    return lambda *flags: ask("incident", "list", *flags, "--format", "json").json


def stopped(error, **more):
    """dbt gave up before any node."""
    return replace(run(only=[], outcome=m.Outcome.ERROR, error=error, **more), project=None)


def test_a_failure_and_its_fix_in_one_sync_are_an_incident_and_one_quiet_message(catalog, add, told, listed):
    take(catalog, run(2, statuses={"stock": "error"}), run(1))
    add()
    take(catalog, run(statuses=BROKEN), run(statuses=BROKEN), stopped("Could not connect"), run())
    (message,) = told()
    assert (message["title"], message["type"]) == (
        "p (prod): already resolved: orders failed to build, and 1 more",
        "success",
    )
    assert told() == []
    assert [(each["cause"]["name"], each["state"]) for each in listed("--all")] == [
        (name, "resolved") for name in ("build", "orders", "stock")
    ]


@on_sqlite
def test_a_pass_on_no_rows_does_not_count_as_a_fix(catalog, listed):
    take(catalog, run(statuses={"on_orders": "fail"}), run(row_limit="empty"))
    assert [each["state"] for each in listed("--all")] == ["open"]


@on_sqlite
def test_no_standing_failure_hides_another(catalog, add, told):
    add()
    hook = {"outcome": m.Outcome.ERROR, "error": "p.on-run-end.0 failed, error: no such role"}
    steps = [
        (lambda: run(statuses=BROKEN), ["orders failed to build"]),
        (lambda: run(statuses=BROKEN, **hook), ["a hook of the job build failed"]),
        (lambda: stopped("Could not connect"), ["the job build failed"]),
        (lambda: run(statuses=BROKEN, **hook), ["resolved: build"]),
        (lambda: run(statuses=BROKEN), ["resolved: build"]),
        (lambda: stopped("Could not connect"), ["the job build failed"]),
    ]
    for made, expected in steps:
        take(catalog, made())
        assert titles(told()) == [f"p (prod): {each}" for each in expected]


def test_an_acknowledgement_shows_everywhere_and_stops_the_reminders(catalog, add, ask, told, listed):
    def later():
        with catalog.database.writing() as connection:
            connection.execute(update(tables.alert_messages).values(sent_at=now() - timedelta(hours=5)))
        return titles(told())

    add("team", "--remind", "4h")
    add("calm")
    take(catalog, run(statuses={"on_orders": "fail"}))
    assert len(told()) == 2 and told() == []
    assert later() == ["p (prod): reminder: the test on_orders fails"] and told() == []
    assert ask("incident", "ack", 1, "--by", "Ann", "--note", "reloading").code == 0
    assert later() == []
    for words in (("incident", "list"), ("incident", "show", 1), ("show", "orders")):
        assert "cknowledged by Ann: reloading" in ask(*words).stdout
    with dbtol.open_catalog() as client:
        assert [(each.state, each.acknowledgement.by) for each in client.incidents()] == [("acknowledged", "Ann")]
    served = TestClient(create_app(catalog), "http://localhost")
    assert served.get("/api/incidents").json() == listed() == [served.get("/api/incidents/1").json()["incident"]]
    for lines in (tools.incidents(catalog.view()), tools.health(catalog.view(), "orders")):
        assert "acknowledged by Ann: reloading" in "".join(lines)
    assert ask("incident", "ack", 1, "--undo").code == 0
    assert len(later()) == 1


def test_a_mute_hides_messages_and_not_health_and_its_end_tells_what_is_left(catalog, add, ask, told, listed):
    add()
    take(catalog, run(statuses={"revenue": "error", "on_revenue": "fail"}))
    told()
    done = ask("mute", "add", "orders+", "--until", "2h", "--by", "Ann", "--note", "moving")
    assert done.stdout.startswith("added the mute 1: orders+ is muted until")
    take(catalog, run(statuses={"revenue": "error", "on_orders": "fail", "stock": "error"}))
    assert titles(told()) == ["p (prod): partly resolved: on_revenue", "p (prod): stock failed to build"]
    take(catalog, run(statuses={"revenue": "error", "orders": "error", "stock": "error"}))
    assert told() == [] and "build_failed" in reasons(catalog, "orders")
    assert {each["cause"]["name"] for each in listed() if each["mute"]} == {"orders", "revenue"}
    with catalog.database.writing() as connection:
        connection.execute(update(tables.mutes).values(ends_at=now()))
    assert titles(told()) == [
        f"p (prod): still open after a mute: {name} failed to build" for name in ("orders", "revenue")
    ]
    assert told() == [] == ask("mute", "list", "--format", "json").json


@on_sqlite
def test_only_a_mute_of_everything_hides_a_failed_run(catalog, add, ask, told):
    take(catalog, run(1))
    add()
    assert ask("mute", "add", "--all", "--until", f"{now() + timedelta(hours=1):%Y-%m-%dT%H:%MZ}").code == 0
    assert ask("mute", "add", "orders", "--until", "1d").code == 0
    take(catalog, run(statuses=BROKEN), run(), stopped("Could not connect"))
    assert told() == []
    assert ask("mute", "remove", 1).code == 0
    assert titles(told()) == ["p (prod): still open after a mute: the job build failed"]


@on_sqlite
@pytest.mark.parametrize(
    "words, cause",
    [
        (("mute", "add", "order", "--until", "2h"), "Did you mean orders?"),
        (("mute", "add", "orders", "--until", "soon"), "'soon' is not a time"),
        (("mute", "add", "orders", "--until", "2020-01-01"), "within the next 90 days"),
        (("mute", "add", "--until", "2h"), "either a selector or --all"),
        (("mute", "remove", 7), "there is no mute 7"),
        (("incident", "show", 10**30), "there is no incident"),
        (("incident", "ack", 1), "--by"),
        (("incident", "ack", 1, "--by", "Ann"), "resolved already"),
    ],
)
def test_bad_input_is_refused_with_its_cause(catalog, ask, words, cause):
    take(catalog, run(statuses=BROKEN), run())
    done = ask(*words)
    assert done.code and cause in done.stderr


def pipeline(amount="cents / 100", note="'a'", rate="1", other="1"):
    """`paid.total` is made from `payments.amount`. `rates` is only joined, and `other` is not upstream."""
    raw = source("payments", checked=False)
    payments = model("payments", raw, sql=f"select id,\n{amount} as amount\nfrom db.raw.payments")
    rates = model("rates", sql=f"select 1 as id, {rate} as rate")
    sql = f"select p.amount as total,\n{note} as note\nfrom db.s.payments p join db.s.rates r on p.id = r.id"
    paid = model("paid", rates, payments, sql=sql)
    return [
        raw,
        payments,
        rates,
        paid,
        model("other", sql=f"select {other} as n"),
        check("filled", paid, column="total"),
    ]


def suspects(ask):
    (incident,) = (
        each for each in ask("incident", "list", "--format", "json").json if each["cause"]["kind"] != "schema"
    )
    return ask("incident", "show", incident["id"], "--format", "json").json["suspects"]


def test_the_edit_that_made_the_failing_column_is_the_first_suspect(catalog, add, ask, told):
    take(catalog, run(3, pipeline(rate="0")), run(2, pipeline(), commit="a" * 40))
    add()
    edited = pipeline(amount="nullif(cents, 0)", note="'b'", rate="2", other="2")
    take(catalog, run(0, edited, statuses={"filled": "fail"}, commit="b" * 40))
    assert "\nSuspect: payments was edited (SQL)\n" in told()[0]["message"] + "\n"
    take(catalog, run(0, pipeline(amount="null", rate="3"), statuses={"filled": "fail"}, commit="c" * 40))
    found = suspects(ask)
    assert [each["words"] for each in found] == [
        *(f"{name} was edited (SQL)" for name in ("payments", "paid", "rates")),
        "the project went from commit aaaaaaaa to bbbbbbbb",
    ]
    assert "-cents / 100 as amount\n+nullif(cents, 0) as amount" in found[0]["diff"]


@on_sqlite
def test_a_failed_builds_own_edit_is_a_suspect_and_sql_that_always_differs_is_not(catalog, ask):
    def nodes(day, column="n"):
        daily = model("daily", sql=f"select {day} as n", raw_sql="select {{ today() }} as n")
        return [daily, model("report", daily, sql=f"select {column} from db.s.daily")]

    take(
        catalog, *(run(day, nodes(day)) for day in (0.4, 0.3, 0.2)), run(0, nodes(0, "m"), statuses={"report": "error"})
    )
    assert [each["words"] for each in suspects(ask)] == ["the compiled SQL of report changed"]


@on_sqlite
def test_a_fall_upstream_and_a_dropped_column_that_the_error_names_are_suspects(catalog, ask):
    def described(made, *columns):
        relation = made.project.nodes["model.p.orders"].relation
        facts = m.TableFacts(relation, tuple(map(m.Column, columns)), made.invocation.ended_at)
        return replace(made, project=replace(made.project, tables={"model.p.orders": facts}))

    take(catalog, *(described(each, "id", "tax") for each in history(8)))
    failed = run(rows={"orders": 3}, statuses={"revenue": "error"})
    failed = replace(failed, results=tuple(replace(each, message='no column "tax"') for each in failed.results))
    take(catalog, failed, described(run(only=[], command="generate"), "id"))
    (incident,) = (
        each for each in ask("incident", "list", "--format", "json").json if each["cause"]["kind"] == "build"
    )
    found = ask("incident", "show", incident["id"], "--format", "json").json["suspects"]
    assert [each["words"] for each in found] == [
        "orders: tax was dropped",
        "orders: its build wrote 3 rows, where about 5,000 were expected",
    ]


@on_sqlite
def test_a_failed_sync_is_on_the_overview_and_changes_the_revision_that_pages_ask_for(catalog, ask, tmp_path):
    (tmp_path / "runs").mkdir()
    assert ask("project", "add", "p", "--from", tmp_path / "runs").code == 0
    take(catalog, run())
    client = TestClient(create_app(catalog), "http://localhost")
    before = client.get("/revision").json()
    (tmp_path / "runs").rmdir()
    assert ask("project", "sync", "p").code
    assert "The last sync of p failed" in client.get("/").text and client.get("/revision").json() != before


@on_sqlite
def test_the_edit_that_the_error_points_at_comes_first_and_a_comment_is_no_suspect(catalog, ask):
    def nodes(card="select 1 as id", charge="select email", payout="select '--a' as id"):
        parents = [model("card", sql=card), model("payout", sql=payout), model("charge", sql=charge)]
        return [*parents, model("balance", *parents)]

    edited = nodes("select -- tidy\n 1 as id", "select email as receipt", "select '--b' as id")
    failed = run(0, edited, statuses={"balance": "error"})
    error = 'no column named "email" in: select charge.email as address'
    take(
        catalog,
        run(1, nodes()),
        replace(failed, results=tuple(replace(each, message=error) for each in failed.results)),
    )
    assert [each["words"] for each in suspects(ask)] == ["charge was edited (SQL)", "payout was edited (SQL)"]


@on_sqlite
def test_a_stale_model_and_its_failed_build_are_two_incidents(catalog, add, told):
    def checked(status):
        made = run(only=[], command="freshness")
        return replace(made, freshness=(m.FreshnessResult("model.p.stock", status, now(), max_loaded_at=now()),))

    take(catalog, run(1))
    add()
    for made, title in (
        (lambda: run(statuses={"stock": "error"}), "stock failed to build"),
        (lambda: checked("error"), "the model stock is stale"),
        (lambda: checked("pass"), "resolved: stock"),
    ):
        take(catalog, made())
        assert titles(messages := told()) == [f"p (prod): {title}"]
    assert messages[0]["message"].endswith("But stock failed to build.")


@on_sqlite
def test_a_change_of_columns_that_stands_is_closed_too(catalog, add, told, monkeypatch):
    raw = source("payments", checked=False)
    add()
    for columns in (("id", "tax"), ("id",)):
        facts = m.TableFacts(raw.relation, tuple(map(m.Column, columns)), now())
        take(catalog, run(0, [raw, model("paid", raw)], tables={raw.unique_id: facts}))
    assert titles(told()) == ["p (prod): the columns of raw.payments changed"]
    monkeypatch.setattr("dbtol.catalog.alerts.incidents.now", lambda: now() + timedelta(days=8))
    (closing,) = told()
    assert closing["type"] == "success" and "has stood for a week" in closing["message"]


@on_sqlite
def test_a_seed_with_new_rows_is_suspected_before_an_edit_off_the_columns_path(catalog, ask):
    def built(days, checksum, rate, **more):
        fees = replace(model("fees"), unique_id="seed.p.fees", kind=m.Kind.SEED, raw_sql="", checksum=checksum)
        fees = replace(fees, compiled_sql=None, seed_header=("id", "fee"))
        rates = model("rates", sql=f"select 1 as id, {rate} as rate")
        paid = model("paid", rates, fees, sql="select f.fee from db.s.fees f join db.s.rates r on f.id = r.id")
        made = run(days, [fees, rates, paid, check("filled", paid, column="fee")], **more)
        return replace(made, results=(replace(made.results[0], unique_id=fees.unique_id), *made.results))

    take(catalog, built(2, "a", 1), built(0, "b", 2, statuses={"filled": "fail"}))
    assert [each["words"] for each in suspects(ask)] == ["fees was edited (rows)", "rates was edited (SQL)"]


@on_sqlite
def test_an_operation_whose_macro_is_gone_is_not_resolved_by_another_job(catalog, add, told):
    def publish(**more):
        return run(only=[], command="run-operation", selection=("publish",), **more)

    take(catalog, run(1), publish())
    add()
    take(catalog, publish(outcome=m.Outcome.ERROR, error="no macro named publish"))
    assert [each["type"] for each in told()] == ["failure"]
    take(catalog, run())
    assert told() == []
    take(catalog, publish())
    assert [each["type"] for each in told()] == ["success"]


@on_sqlite
def test_an_incident_of_another_environment_is_pointed_to(catalog, ask, listed):
    take(catalog, run(statuses=BROKEN), run(target_name="dev"))
    (incident,) = listed("--environment", "prod")
    done = ask("incident", "ack", incident["id"], "--by", "Ann", "--environment", "dev")
    assert done.code and "It is in the project p, environment prod." in done.stderr


@on_sqlite
@pytest.mark.parametrize("selector", ["stock ordrs", "stock orders --exclude ordrs"])
def test_a_mute_with_one_mistyped_name_is_refused(catalog, ask, selector):
    take(catalog, run())
    done = ask("mute", "add", selector, "--until", "1h")
    assert done.code and "Did you mean orders?" in done.stderr
