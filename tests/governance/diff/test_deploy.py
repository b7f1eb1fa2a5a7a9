"""The deploy plan. dbt builds each edit over production's tables, and then from nothing."""

import json
import re

import duckdb
import pytest

from tests.governance.projects import govern, ref, short
from tests.support.workspace import Workspace

ROWS = "from (values (1, 10, 'a'), (2, 20, 'b')) t(id, amount, zip)"
NEW_ROWS = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"


def incremental(columns, table=ROWS, settings=""):
    return f"{{{{ config(materialized='incremental'{settings}) }}}} select {columns} {table} {NEW_ROWS}"


def on(change):
    return f", on_schema_change='{change}'"


# By model, its SQL, with `<before|after>` where it is edited.
MODELS = {
    "formula": incremental("id, amount * <2|3> as doubled"),
    "below": incremental("id, doubled", f"from {ref('formula')}"),
    "beside": incremental("id", f"from {ref('formula')}"),
    "table_below": f"select doubled from {ref('formula')}",
    "loses": incremental("id<, zip|>"),
    "gains": incremental("id<|, zip>"),
    "reads_new": f"select id<|, zip> from {ref('gains')}",
    "names_new": incremental("id", f"from (select id<|, zip> from {ref('gains')})"),
    "refuses": incremental("id<|, zip>", settings=on("fail")),
    "appends": incremental("id<|, zip>", settings=on("append_new_columns")),
    "keeps": incremental("id<, zip|>", settings=on("append_new_columns")),
    "syncs": incremental("id<, zip|>", settings=on("sync_all_columns")),
    "new_watermark": incremental("id<| as n>", settings=on("sync_all_columns")).replace("max(id)", "max(<id|n>)"),
    "new_key": incremental("id<|, zip>", settings=", unique_key='<id|zip>'"),
    "reordered": incremental("<id, zip|zip, id>"),
    "protected": incremental("id, amount * <2|3> as doubled", settings=", full_refresh=false"),
    "always": incremental("id<, zip|>", settings=", full_refresh=true"),
    "log": f"{{{{ config(materialized='incremental') }}}} select <1|2> as n {ROWS} limit 0",
    "commented": incremental("id <|/* The key. */>"),
    "was_view": "{{ config(materialized='<view|incremental>') }} " + f"select id<, zip|> {ROWS}",
}
FILES = {f"models/{name}.sql": sql for name, sql in MODELS.items()} | {
    "seeds/codes.csv": "code<|,name>\n1<|,a>\n",
    "snapshots/history.sql": "{% snapshot history %}{{ config(unique_key='id', strategy='check', check_cols='all') }}"
    f"select id, amount * <2|3> as doubled {ROWS}{{% endsnapshot %}}",
}


def version(side):
    return {path: re.sub(r"<([^<>|]*)\|([^<>]*)>", rf"\{side}", text) for path, text in FILES.items()}


def deployed(space, *words):
    """By node, its table, or else its status."""
    space.plain_dbt("build", "--target-path", "built", *words)
    results = json.loads((space.project / "built/run_results.json").read_text())["results"]
    with duckdb.connect(space.project / "tiny.duckdb", read_only=True) as database:

        def outcome(name, status):
            table = database.sql(f"from {name} order by all") if status == "success" else None
            return (table.columns, table.fetchall()) if table is not None else status

        return {short(each["unique_id"]): outcome(short(each["unique_id"]), each["status"]) for each in results}


@pytest.fixture(scope="module", params=["v2", pytest.param("v1", marks=pytest.mark.slow)])
def releases(request, tmp_path_factory):
    production = Workspace(tmp_path_factory.mktemp("prod"), request.param)
    production.with_project(version(1), models={"+materialized": "table"})
    assert production.plain_dbt("build").code == production.plain_dbt("compile").code == 0
    change = production.copy_to(tmp_path_factory.mktemp("change"))
    target = {"type": "duckdb", "path": "tiny.duckdb", "database": "tiny"}
    change.with_project(version(2), target | {"schema": "ci"}, models={"+materialized": "table"})
    assert change.plain_dbt("compile").code == 0
    return production, change.with_project({}, target, models={"+materialized": "table"})


def test_the_plan_has_the_tables_that_a_deploy_leaves_wrong(releases, tmp_path):
    production, change = releases
    report = govern(change, "diff", production.target, ".", code=1)
    over = deployed(change.copy_to(tmp_path / "over"))
    (fresh := change.copy_to(tmp_path / "fresh")).project.joinpath("tiny.duckdb").unlink()
    from_nothing = deployed(fresh)
    breaks = {short(row["unique_id"]) for row in report["impact"] if row["verdict"] == "breaks"}
    assert breaks == {name for name, outcome in over.items() if outcome == "error"}
    # A table that dbt replaces is wrong only for its parent's sake, and `log` has no rows here.
    wrong = {name for name in over if over[name] != from_nothing[name]} - {"table_below", "reads_new"} | {"log"}
    plan = {short(row["unique_id"]): row for row in report["deploy_plan"]}
    assert plan.keys() == wrong
    assert set(map(short, report["deploy"]["full_refresh"])) == wrong - {"history"}
    assert plan["formula"]["reason"] == "Old rows keep the old formula of doubled."
    assert plan["gains"]["reason"] == "The new column zip will not appear."
    assert {name for name, row in plan.items() if row["warning"]} == {"protected", "log", "history"}


def test_a_planned_refresh_passes_and_leaves_what_a_build_from_nothing_does(releases, tmp_path):
    production, change = releases
    selector = change.run("govern", "diff", production.target, ".", "--format", "full-refresh").stdout.strip()
    assert "names_new" in selector.split()
    report = govern(change, "diff", production.target, ".", "--full-refresh", selector, code=0)
    assert {short(row["unique_id"]) for row in report["deploy_plan"] if not row["planned"]} == {"protected", "history"}
    space = change.copy_to(tmp_path)
    assert space.plain_dbt("build", "--full-refresh", "--select", selector).code == 0
    # dbt Core v2 refuses a table with a text column under `fail`, even if nothing has changed.
    assert "error" not in deployed(space, "--exclude", "refuses").values()
    comment = change.run("govern", "diff", production.target, ".", "--format", "markdown").stdout
    assert "### Needs a full refresh" in comment


def test_a_mistake_refreshes_nothing(releases):
    production, change = releases
    done = change.run("govern", "diff", production.target, ".", "--full-refresh", "formla", "--format", "full-refresh")
    assert (done.code, "names formla" in done.stderr) == (2, True)
    assert done.stdout.strip() == "resource_type:model,resource_type:seed"
