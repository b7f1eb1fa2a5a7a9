"""`govern review` on DuckDB: what it builds, what it says, and what it must leave alone."""

import os
import pty
import signal
import subprocess

import pytest

import dbtol
from tests.governance.review.projects import (
    KEYED,
    changed,
    contents,
    deploy,
    execute,
    impact,
    outside_ci,
    review,
    side_of,
    with_targets,
)
from tests.support.programs import wait_until
from tests.support.workspace import DBT_OL, Workspace, wrap_dbt

pytestmark = pytest.mark.slow
both_versions = pytest.mark.parametrize("dbt", ["v1", "v2"])
EMAIL = {"name": "email", "config": {"meta": {"pii": True, "pii_type": "email"}}}
SHOP = {
    "models/base.sql": "select range::int as id, 'zelda' || range as email, range * 10 as cents from range(100)",
    "models/orders.sql": """
        select id, <<email|upper(email) as email>>, cents <<|+ case when id < 7 then 4242 else 0 end>> as usd,
          now() as loaded_at, '{{ run_started_at }}' as batch
        from {{ ref('base') }} <<|where id < 95>>""",
    "models/first_order.sql": "select id, loaded_at from {{ ref('orders') }} where id = 0",
    "models/order_view.sql": "{{ config(materialized='view') }} select * from {{ ref('orders') }}",
    "models/private.sql": "{{ config(meta={'measure': false}) }} select * from {{ ref('orders') }}",
    "models/recent.sql": "{{ config(meta={'measure': {'filter': 'id >= 90'}}) }} select id from {{ ref('orders') }}",
    "models/untouched.sql": "select id from {{ ref('base') }}",
    "models/schema.yml": {
        "version": 2,
        "models": [{"name": "orders", "columns": KEYED}, {"name": "base", "columns": [EMAIL]}],
        "exposures": [{"name": "board", "type": "dashboard", "owner": {"name": "A"}, "depends_on": ["ref('orders')"]}],
    },
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return changed(tmp_path_factory.mktemp("shop"), SHOP)


def test_it_leads_with_what_happened_to_the_data(shop):
    before = contents(shop)
    done = review(shop, "--format", "json", "--sample", "3")
    rows = impact(done)
    assert done.code == 0, done.json["summary"]
    assert done.json["summary"] == (
        "orders: 5 rows fewer, `email` differs in 95 of 95, and `usd` differs in 7 of 95. recent: 5 rows fewer. "
        "Reaches board. 1 table has the same data. Not compared: order_view, private."
    )
    assert rows["orders"]["result"] == "success" and "untouched" not in rows
    assert rows["orders"]["data"] == {
        "rows_before": 100,
        "rows_after": 95,
        "added": 0,
        "removed": 5,
        "key": ["id"],
        "changed": {"email": 95, "usd": 7},
        "left_out": dict.fromkeys(["loaded_at", "batch"], "it holds the run's time"),
    }
    assert rows["recent"]["data"]["rows_before"] == 10
    after = contents(shop)
    assert outside_ci(after) == outside_ci(before) and not {"ci.base", "ci.untouched"} & after.keys()
    assert "only on a terminal" in done.stderr
    assert not any(value in (done.stdout + shop.all_we_wrote()).lower() for value in ("zelda", '"4242"'))
    assert done.events == [] and not shop.target.exists() and not list(shop.temp.iterdir())
    assert {each.name.partition("-")[0] for each in shop.home.glob("*")} <= {"lineage", "digest"}


def test_the_comment_names_what_was_left_out(shop):
    comment = review(shop, "--format", "markdown").stdout
    assert comment.startswith("## Data review\n\norders: 5 rows fewer, `email` differs in 95 of 95, and `usd`")
    assert "| `model.tiny.order_view` | comparison | It is a view" in comment


def test_a_sample_shows_on_a_terminal_without_personal_columns(shop):
    ours, theirs = pty.openpty()
    command = [DBT_OL, "govern", "review", "--state", "prod", "--sample", "2"]
    process = subprocess.Popen(command, cwd=shop.project, env=shop.environment(COLUMNS=200), stdout=theirs)
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError):
        while True:
            shown += os.read(ours, 4096) or os.read(-1, 1)
    assert process.wait() == 0
    sample = shown.decode().partition("Rows that differ in model.tiny.orders")[2]
    assert "4242" in sample and "zelda" not in sample.lower()


def test_the_api_takes_the_catalog_as_the_state(tmp_path):
    space = with_targets(Workspace(tmp_path, "v2"), SHOP)
    assert space.run("build", "--target", "prod").code == 0
    space.write(side_of(SHOP, 2))
    environment = dict.fromkeys(os.environ) | space.environment()
    report = dbtol.review("catalog:prod", target="ci", cwd=space.project, env=environment)
    assert report.is_clean and report.summary.startswith("orders: 5 rows fewer")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--target", "prod"], "has the name of production's own"),
        (["--target", "alias"], "builds in production's own schemas"),
        (["--target", ""], "--target needs a value"),
        (["--state", ""], "path is empty"),
        (["--base", "nowhere"], "git cannot check out nowhere"),
    ],
)
def test_it_refuses_before_it_builds(shop, words, said):
    before = contents(shop)
    done = review(shop, *words)
    assert (done.code, done.stdout) == (2, "") and said in done.stderr
    assert contents(shop) == before


def test_a_new_schema_does_not_hide_productions_target(tmp_path):
    files = {"models/kept.sql": "select 1 as id", "models/moved.sql": "<<|{{ config(schema='new') }}>> select 1 as id"}
    space = changed(tmp_path, files)
    assert review(space, "--target", "alias").code == 2
    assert contents(space).keys() == {"prod.kept", "prod.moved"}


def incremental(sql, config=""):
    return f"{{{{ config(materialized='incremental', unique_key='id'{config}) }}}} {sql}"


AFTER = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
ASKED = "{% if is_incremental() %} where id > '{{ run_query('select max(id) from ' ~ this)[0][0] }}' {% endif %}"
FETCHED = "'{{ run_query('select who from ' ~ ref('origin'))[0][0] if execute }}'"
FAILING = {
    "models/base.sql": "select 1 as id, <<'5'|reverse('adlez')>> as amount",
    "models/casts.sql": "select id, amount::int as amount from {{ ref('base') }}",
    "models/below.sql": "select * from {{ ref('casts') }}",
    "models/retyped.sql": incremental("select id, amount<<::int|>> as amount from {{ ref('base') }}"),
    "models/planned.sql": incremental("select id, amount<<::int|>> as amount from {{ ref('base') }}"),
    "models/fine.sql": incremental("select id, amount from {{ ref('base') }}", ", alias='renamed'"),
    # Over an empty copy, the first would take no row and pass, and the second would fail.
    "models/newer.sql": incremental(f"select * from (select <<1|2>> as id, <<1|'x'>> as n) {AFTER}"),
    "models/asks.sql": incremental(f"select 1 as id, <<1|2>> as n {ASKED}"),
    "models/origin.sql": "select reverse('adlez') as who",
    "models/fetches.sql": f"select <<who|who.concat({FETCHED})>> as who from {{{{ ref('origin') }}}}",
    "models/miscasts.sql": f"select <<1|{FETCHED}::int>> as n from {{{{ ref('origin') }}}}",
    "models/repeats.sql": "select 1 as id <<|union all select 1>>",
    "models/schema.yml": {"version": 2, "models": [{"name": "repeats", "columns": KEYED}]},
}


@both_versions
def test_it_finds_what_only_a_build_or_a_deploy_shows(tmp_path, dbt):
    space = changed(tmp_path, FAILING, dbt)
    execute(space, "create schema ci; create table ci.mine as select 1 as id")
    before = contents(space)
    done = review(space, "--format", "json", "--full-refresh", "planned")
    rows = impact(done)
    assert done.code == 1
    assert {name: row["result"] for name, row in rows.items() if name != "not_null_repeats_id"} == {
        **dict.fromkeys(["base", "planned", "fine", "repeats", "asks", "fetches"], "success"),
        **dict.fromkeys(["casts", "retyped", "newer", "miscasts", "unique_repeats_id"], "error"),
        "below": "skipped",
    }
    assert "fails over production's table" in str(done.json["failures"]) and "zelda" not in done.stdout + done.stderr
    assert done.json["not_judged"] == [] and "dbt_ol_" not in done.stdout and "temp/" not in done.stdout
    assert rows["repeats"]["data"]["not_unique"] == ["id"] and rows["repeats"]["data"]["added"] == 1
    after = contents(space)
    assert outside_ci(after) == outside_ci(before)
    assert after.keys() - before.keys() == {
        f"ci.{each}" for each in ("base", "retyped", "planned", "renamed", "repeats", "newer", "asks", "fetches")
    }
    assert after["ci.mine"] == [(1,)] and after["ci.retyped"] == [(1, "zelda")]


def hooked(hook):
    return f'{{{{ config(post_hook="{hook}") }}}} select id from {{{{ ref("base") }}}}'


GUARDED = {
    "models/kept.sql": "select 1 as id",
    "models/base.sql": "select <<1|2>> as id",
    "snapshots/history.sql": """{% snapshot history %}
        {{ config(target_schema='snapshots', unique_key='id', strategy='check', check_cols='all') }}
        select * from {{ ref('base') }} {% endsnapshot %}""",
    "models/from_history.sql": "select id from {{ ref('history') }}",
    "models/logs.sql": hooked("insert into audit.log values (1)"),
    "models/by_ref.sql": hooked("<<select 1|delete from {{ ref('kept') }}>>"),
    "models/by_macro.sql": hooked("{{ note() }}"),
    "models/own_hook.sql": hooked("{{ zero(this) }}"),
    "models/in_jinja.sql": """{% if execute %}{% do run_query('insert into audit.log values (3)') %}{% endif %}
        select id from {{ ref('base') }}""",
    "models/below_jinja.sql": "select id from {{ ref('in_jinja') }}",
    "snapshots/own_history.sql": """{% snapshot own_history %}
        {{ config(unique_key='id', strategy='check', check_cols='all') }}
        select {{ target.schema }}.twice(id) as id from {{ ref('base') }} {% endsnapshot %}""",
    "macros/hooks.sql": """
        {% macro note() %}
          {% if execute %}{% do run_query('insert into audit.log values (2)') %}{% endif %}
        {% endmacro %}
        {% macro zero(table) %}update {{ table }} set id = 0{% endmacro %}""",
    "dbt_packages/logger/dbt_project.yml": {
        "name": "logger",
        "version": "1.0.0",
        "config-version": 2,
        "on-run-end": ["insert into audit.log values (4)"],
    },
}


@pytest.mark.parametrize("dbt", ["v1", pytest.param("v2", marks=pytest.mark.promise)])
def test_nothing_writes_to_production(tmp_path, dbt):
    starts = ["create schema if not exists {{ target.schema }}", "insert into audit.log values (5)", "{{ note() }}"]
    starts.append("create or replace macro {{ target.schema }}.twice(n) as 2 * n")
    space = with_targets(Workspace(tmp_path, dbt), GUARDED, **{"on-run-start": starts})
    execute(space, "create schema audit; create table audit.log (n int)")
    deploy(space).write(side_of(GUARDED, 2))
    before = contents(space)
    assert {n for (n,) in before["audit.log"]} == {1, 2, 3, 4, 5}
    done = review(space, "--format", "json")
    rows, after = impact(done), contents(space)
    assert outside_ci(after) == before
    assert {name: row["result"] for name, row in rows.items()} == {
        **dict.fromkeys(["base", "kept", "logs", "by_ref", "by_macro", "own_hook", "own_history"], "success"),
        **dict.fromkeys(["history", "from_history", "in_jinja", "below_jinja"], "skipped"),
    }
    assert after["ci.own_hook"] == [(0,)]
    left_out = {row["unique_id"].split(".")[2]: row for row in done.json["left_out"]}
    assert "snapshots.history is in one of production's schemas" in left_out["history"]["reason"]
    assert {"logs", "by_ref", "by_macro"} < {name for name, row in left_out.items() if row["step"] == "hook"}
    assert done.code == 0, done.json["summary"]


@both_versions
def test_a_schema_that_ignores_the_target_is_productions_even_if_it_is_new(tmp_path, dbt):
    stored = [{"name": "id", "data_tests": [{"unique": {"config": {"store_failures": True}}}]}]
    files = {
        "macros/names.sql": "{% macro generate_schema_name(own, node) %}{{ own or target.schema }}{% endmacro %}",
        "models/base.sql": "select 1 as id <<|union all select 1>>",
        "models/schema.yml": {"version": 2, "models": [{"name": "base", "columns": stored}]},
    }
    space = changed(tmp_path, files, dbt)
    execute(space, "create schema finance; create table finance.budget as select 7 as id")
    space.write({"models/budget.sql": "{{ config(schema='finance') }} select 1 as id"})
    space.write({"snapshots/history.sql": GUARDED["snapshots/history.sql"]})
    before = contents(space)
    results = {name: row["result"] for name, row in impact(review(space, "--format", "json")).items()}
    assert results == {"base": "success", "unique_base_id": "error", "budget": "skipped", "history": "skipped"}
    assert outside_ci(contents(space)) == before


def test_what_an_earlier_review_built_does_not_count(tmp_path):
    files = {
        "models/kept.sql": incremental("select <<1|2>> as id", ", full_refresh=false"),
        "models/gone.sql": "select 1 as id",
        "models/ages.sql": "select epoch_us(now()) - id as age from {{ ref('kept') }}",
    }
    space = changed(tmp_path, files)
    (space.project / "models/gone.sql").unlink()
    execute(space, "create schema ci; create table ci.kept as select 9 as id")
    comment = review(space, "--format", "markdown").stdout
    assert "kept: 1 row added and 1 removed." in comment and "Removed: gone." in comment
    assert "ages: 1 row added and 1 removed, and the run's time goes into `age`." in comment
    assert "Its config has `full_refresh: false`, so" in comment


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_its_scratch_tables_go_when_it_is_stopped(tmp_path, stop):
    space = changed(tmp_path, {"models/events.sql": incremental("select 1 as id, <<1|2>> as n")})
    wrap_dbt(space, 'case "$*" in *"--indirect-selection empty"*) touch copied; exec sleep 60;; esac; exec $REAL "$@"')
    process = space.start("govern", "review", "--state", "prod")
    wait_until(lambda: (space.project / "copied").exists() or process.poll() is not None, 120)
    assert any("dbt_ol_" in name for name in contents(space))
    os.killpg(process.pid, stop)
    process.communicate()
    assert process.returncode == 130 and contents(space).keys() == {"prod.events", "ci.events"}


def test_with_a_base_only_the_request_counts_and_newer_data_is_told_apart(tmp_path):
    files = {
        "models/orders.sql": "select id, <<1|2>> as fee, price from raw.orders",
        "models/other.sql": "select 1 as id",
        "models/schema.yml": {"version": 2, "models": [{"name": "orders", "columns": KEYED}]},
    }
    space = with_targets(Workspace(tmp_path, "v2"), files)
    execute(space, "create schema raw; create table raw.orders as select 1 as id, 5 as price")
    deploy(space).write({"models/other.sql": "select 2 as id", "models/merged.sql": "select 3 as id"})
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in (["init", "-q"], ["add", "models", "dbt_project.yml"], ["commit", "-qm", "base"]):
        subprocess.run([*git, *words], cwd=space.project, check=True)
    space.write({"models/orders.sql": side_of(files, 2)["models/orders.sql"]})
    space.write({"models/new.sql": "select * from {{ ref('merged') }}"})
    execute(space, "update raw.orders set price = 6")
    done = review(space, "--base", "HEAD", "--format", "json", GIT_DIR=".git")  # As in a git hook.
    assert {name for name, row in impact(done).items() if "data" in row} == {"orders", "new", "merged"}
    (orders,) = (row for row in done.json["data"] if row["unique_id"].endswith("orders"))
    assert orders["expected"] == "`fee` differs in 1 of 1"
    assert "newer source data: `price` differs in 1 of 1" in orders["note"]
    assert done.code == 0


def test_jinja_may_ask_for_a_new_column_and_a_broken_ref_fails(tmp_path):
    files = {
        "models/base.sql": "select 1 as id<<|, 5 as n>>",
        "models/asks.sql": """-- {{ ref('base') }}
            select {{ run_query('select max(<<id|n>>) from ' ~ ref('base'))[0][0] if execute }} as most""",
    }
    space = changed(tmp_path, files)
    done = review(space, "--format", "json")
    assert (done.code, impact(done)["asks"]["data"]["added"]) == (0, 1), done.stdout
    (space.project / "models/base.sql").unlink()
    done = review(space, "--format", "markdown")
    assert done.code == 1 and "could not parse the project" in done.stdout
