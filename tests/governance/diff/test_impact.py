import pytest

from tests.governance.projects import (
    PII,
    after_dbt,
    column,
    edited_manifest,
    exposure,
    govern,
    model,
    project,
    ref,
    short,
)

ORDERS = "select 1 as id, 2 as tax, 3 as coupon, 4 as day"
INCREMENTAL = (
    "{{ config(materialized='incremental') }} select id, day, '{{ run_started_at }}' as loaded_at "
    f"from {ref('stg')}\n"
    "{% if is_incremental() %} where day > (select max(day) from {{ this }}) {% endif %}"
)
SQL = {
    "stg": ORDERS,
    "taxes": f"select sum(tax) as tax from {ref('stg')}",
    "report": f"select tax from {ref('taxes')}",
    "history": INCREMENTAL,
    "days": f"select count(*) as n from {ref('history')}",
    "hooked": "{{ config(materialized='table', post_hook='delete from {{ this }} where id < 0') }} "
    + f"select id from {ref('stg')}",
}


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    """Built twice, so that is_incremental() was true."""
    tested = model("stg", {"name": "tax", "data_tests": ["not_null"]}, {"name": "id", "data_tests": ["unique"]})
    exposures = [exposure("board", "report"), exposure("calendar", "days")]
    space = project(tmp_path_factory.mktemp("prod"), SQL, "build", models=[tested], exposures=exposures)
    assert space.run("build").code == 0
    return space


def change(production, root, stg):
    """Compiled for a schema of its own, where is_incremental() is false."""
    space = production.copy_to(root)
    target = {"type": "duckdb", "path": "tiny.duckdb", "database": "tiny", "schema": "ci"}
    return after_dbt(space.with_project({"models/stg.sql": stg}, target), "compile")


def verdicts(report):
    return {short(each["unique_id"]).split(".")[0]: each["verdict"] for each in report["impact"]}


def build_selected(space, production):
    selector = space.run("govern", "diff", production.target, ".", "--format", "selector").stdout.strip()
    done = space.plain_dbt("build", "--select", selector, "--defer", "--state", production.target)
    assert done.code == 0, done.stdout + done.stderr
    return {name for name in SQL if f"ci.{name}" in done.stdout + done.stderr}


def test_another_target_and_another_layout_change_nothing(production, tmp_path):
    space = change(production, tmp_path, f"-- Orders.\nWITH o AS ({ORDERS}) SELECT * FROM o")
    (run_folder,) = [each.parent for each in space.home.rglob("dbt-ol.json")]
    for old in (production.target, run_folder, "catalog:"):
        report = govern(space, "diff", old, ".", code=0)
        assert (report["impact"], report["builds"]) == ([], {"needed": 0, "spared": 6}), old
    assert build_selected(space, production) == set()


def test_a_compile_that_deferred_to_production_gives_the_same_report(production, tmp_path):
    def defer(manifest):
        """As dbt Core v1 does for each parent that the target's schema lacks."""
        for node in manifest["nodes"].values():
            node["compiled_code"] = node["compiled_code"].replace('"ci".', '"main".')

    space = production.copy_to(tmp_path / "edited").write({"models/report.sql": f"select * from {ref('taxes')}"})
    space = change(space, tmp_path / "ci", ORDERS.replace("2 as tax", "5 as tax"))
    own, deferred = (
        govern(space, "diff", production.target, new) for new in (".", edited_manifest(space, tmp_path, defer))
    )
    assert verdicts(own)["report"] == "changes"
    for key in ("impact", "columns", "lineage", "summary"):
        assert deferred[key] == own[key]


def test_a_diff_that_cannot_be_made_selects_everything(production, tmp_path):
    space = production.copy_to(tmp_path)
    done = space.run("govern", "diff", "nowhere", ".", "--format", "selector")
    assert (done.code, "nowhere does not exist" in done.stderr) == (2, True)
    listed = space.plain_dbt("ls", "--select", done.stdout.strip(), "--output", "name", "--quiet").stdout
    assert set(SQL) <= set(listed.split())


def test_a_new_formula_reaches_its_readers_and_hooks(production, tmp_path):
    space = change(production, tmp_path, ORDERS.replace("2 as", "20 as"))
    report = govern(space, "diff", production.target, ".", code=0)
    assert set(verdicts(report)) == {"stg", "taxes", "report", "board", "hooked", "not_null_stg_tax"}
    (board,) = [each for each in report["impact"] if each["unique_id"].endswith("board")]
    assert list(map(short, board["path"])) == ["stg.tax", "taxes.tax", "report.tax", "board"]
    assert [short(each["exposure"]) for each in report["exposures"]] == ["board"]
    assert build_selected(space, production) == {"stg", "taxes", "report", "hooked"}


def test_a_formula_is_one_code_span_in_markdown(production, tmp_path):
    space = change(production, tmp_path, ORDERS)
    (space.project / "models/report.sql").write_text(f"select coalesce(tax, 0) || 'x' as tax from {ref('taxes')}")
    after_dbt(space, "compile")
    comment = space.run("govern", "diff", production.target, ".", "--format", "markdown").stdout
    assert r"| `coalesce(tax, 0) \|\| 'x'` |" in comment


def test_a_column_of_an_incremental_filter_decides_rows(production, tmp_path):
    space = change(production, tmp_path, ORDERS.replace("4 as", "5 as").replace(", 3 as coupon", ""))
    report = govern(space, "diff", production.target, ".", code=0)
    assert set(verdicts(report)) == {"stg", "history", "days", "calendar", "hooked"}


def test_a_renamed_column_breaks_its_readers(production, tmp_path):
    space = change(production, tmp_path, ORDERS.replace("tax", "vat"))
    said = verdicts(govern(space, "diff", production.target, ".", code=1))
    assert {name for name in said if said[name] == "breaks"} == {"taxes", "not_null_stg_tax"}
    assert said["board"] == "changes"
    assert said["days"] == "changes"  # `dbt build` skips all below a test that fails.
    comment = space.run("govern", "diff", production.target, ".", "--format", "markdown").stdout
    marks = ["0 spared", "### Will fail", "### Changed columns", "### Exposures affected", "```mermaid"]
    assert sorted(marks, key=comment.index) == marks


def test_a_break_has_its_path_from_the_edit_and_brings_no_pii(tmp_path):
    sql = {"stg": f"{ORDERS}, 5 as email", "history": INCREMENTAL}
    properties = {"models": [model("stg", column("email", **PII))], "exposures": [exposure("board", "history")]}
    production = after_dbt(project(tmp_path / "prod", sql, "run", **properties), "compile")
    space = change(production, tmp_path / "ci", sql["stg"].replace("id", "key"))
    report = govern(space, "diff", production.target, ".", code=1)
    assert list(map(short, report["impact"][0]["path"])) == ["stg", "history"]
    assert report["new_pii"] == []


def test_the_selector_names_tests_that_no_selected_model_brings_along(tmp_path):
    sql = {"stg": ORDERS, "ids": f"select id from {ref('stg')}", "other": "select 1 as id"}
    given = [{"input": "ref('stg')", "rows": [{"id": 1, "coupon": 3}]}]
    unit = {"name": "keeps_ids", "model": "ids", "given": given, "expect": {"rows": [{"id": 1}]}}
    production = project(tmp_path / "prod", sql, "build", unit_tests=[unit])
    tested = model("other", {"name": "id", "data_tests": [{"not_null": {"name": "every row has an id"}}]})
    space = production.copy_to(tmp_path / "ci").write({"models/other.yml": {"version": 2, "models": [tested]}})
    after_dbt(space.write({"models/stg.sql": ORDERS.replace(", 3 as coupon", "")}), "compile")
    selector = space.run("govern", "diff", production.target, ".", "--format", "selector").stdout.strip()
    listed = space.plain_dbt("ls", "--select", selector, "--output", "name", "--quiet").stdout
    assert set(listed.splitlines()) == {"stg", "ids", "keeps_ids", "every row has an id"}, selector


def test_the_catalog_has_a_seed_as_it_was_last_loaded(tmp_path):
    space = project(tmp_path, {"other": "select 1 as id"}, files={"seeds/rates.csv": "rate\n1\n"})
    assert space.run("build").code == 0
    assert space.write({"seeds/rates.csv": "rate\n2\n"}).run("build", "--select", "other").code == 0
    assert verdicts(govern(space, "diff", "catalog:", ".")) == {"rates": "changes"}
