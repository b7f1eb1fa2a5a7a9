"""Edits that leave a node's compiled SQL as it was. Each is made to nodes of its own, and DuckDB judges the tables."""

import json

import duckdb
import pytest

from tests.governance.projects import after_dbt, govern, ref, short
from tests.support.workspace import Workspace

MACROS = """
{% macro set_from_var(table) %} update {{ table }} set x = {{ var('n') }} {% endmacro %}
{% macro set_to(table, x) %} update {{ table }} set x = {{ x }} {% endmacro %}
{% macro rate() %}<n>{% endmacro %}
{% macro by_name(name) %}{{ context[name]() }}{% endmacro %}
{% macro from_dict() %}{% set rates = {'a': rate} %}{{ rates['a']() }}{% endmacro %}
{% macro reset() %}{{ adapter.dispatch('reset')() }}{% endmacro %}
{% macro default__reset() %} update {{ this }} set x = 1 {% endmacro %}
"""
DISPATCHED = "{% macro duckdb__reset() %} update {{ this }} set x = 2 {% endmacro %}"
SAME = f"select x from {ref('same')}"


def hooked(hook, sql="select 0 as x"):
    return '{{ config(post_hook="' + hook + '") }} ' + sql


def header(value):
    return "{% call set_sql_header(config) %} set variable v = " + value + "; {% endcall %} select getvariable('v') x"


# `<n>` is 1 in production and 2 in the change, and so is the var `n`.
DIFFERING = {
    "edited": "select <n> as x",
    "var_in_hook": hooked("update {{ this }} set x = {{ var('n') }}"),
    "var_in_hooks_macro": hooked("{{ set_from_var(this) }}"),
    "other_dispatch": hooked("{{ reset() }}"),
    "macro_by_name": hooked("update {{ this }} set x = {{ by_name('rate') }}"),
    "macro_in_dict": hooked("update {{ this }} set x = {{ from_dict() }}"),
    "other_header": header("<n>"),
    "var_in_header": header("{{ var('n') }}"),
    "var_in_condition": SAME + "{% if target.schema != 'x' and var('n') == 1 %} where x > 5 {% endif %}",
    "written": "select 0 as x",
    "written_by_macro": "select 0 as x",
    "below_written": f"select x from {ref('written')} cross join {ref('writer')}",
    "hook_reads_by_hand": hooked("update {{ this }} set x = (select x from {{ this.schema }}.edited)"),
}
# Their tables in the CI schema hold the same. In production they would not, or their build would fail.
DOUBTFUL = {
    "writer": hooked("update {{ ref('written') }} set x = <n>", f"select 1 as y from {ref('written')}"),
    "macro_writer": hooked("{{ set_to(ref('written_by_macro'), <n>) }}", f"select 1 y from {ref('written_by_macro')}"),
    "hook_copies_by_hand": hooked("create or replace table {{ this.schema }}.copy as from {{ this.schema }}.edited"),
    "hook_names_production": hooked("create or replace table {{ this.schema }}.other as select x from main.edited"),
    "names_production": "select x from main.edited",
    "below_source": "select x from {{ source('own', 'edited') }}",
    "var_in_inline_if": SAME + " where x > {{ var('n') if target.name == 'live' else 0 }}",
    "constrained": "select 5 as x",
    "described": "select 1 as x",
}
UNTOUCHED = {
    "same": "select 1 as x",
    "tested": SAME,
    "same_hook": hooked("update {{ this }} set x = 1"),
    "same_header": header("1"),
    "same_constraint": "select 5 as x",
    "names_same": "select x from main.same",
    "by_target": SAME + "{% if target.schema in ['ci'] and not is_incremental() %} limit 5 {% endif %}",
}
PROPERTIES = """
sources: [{name: own, schema: main, tables: [{name: edited}]}]
models:
- name: constrained
  config: {contract: {enforced: true}}
  columns: [{name: x, data_type: int, constraints: [{type: check, expression: x > <n>}]}]
- name: same_constraint
  config: {contract: {enforced: true}}
  columns: [{name: x, data_type: int, constraints: [{type: check, expression: x > 1}]}]
- {name: described, description: Take <n>, config: {persist_docs: {relation: true}}}
- name: same_hook
  description: Take <n>
  columns:
  - name: x
    data_tests:
    - accepted_values: {name: var_in_values, arguments: {values: ["{{ var('n') }}"]}}
    - accepted_values: {name: same_var, arguments: {values: ["{{ var('other', 1) }}"]}}
unit_tests:
- {name: other_rows, model: tested, given: &given [{input: ref('same'), rows: [{x: 1}]}], expect: {rows: [{x: <n>}]}}
- {name: same_rows, model: tested, given: *given, expect: &expect {rows: [{x: 1}]}}
- {name: other_overrides, model: tested, overrides: {vars: {n: <n>}}, given: *given, expect: *expect}
- {name: other_file, model: tested, given: [{input: ref('same'), format: csv, fixture: rows}], expect: *expect}
"""
TESTS = {"var_in_values", "by_hand", "other_rows", "other_overrides", "other_file"}


def release(workspace, n, schema):
    files = {f"models/{name}.sql": sql for name, sql in (DIFFERING | DOUBTFUL | UNTOUCHED).items()}
    files |= {
        "models/schema.yml": PROPERTIES,
        "macros/m.sql": MACROS + (DISPATCHED if n == 2 else ""),
        "tests/by_hand.sql": "select x from main.edited where x > 1",
        "tests/fixtures/rows.csv": "x\n<n>\n",
    }
    files = {path: text.replace("<n>", str(n)) for path, text in files.items()}
    target = {"type": "duckdb", "path": "tiny.duckdb", "database": "tiny", "schema": schema}
    workspace.with_project(files, target, vars={"n": n}, models={"+materialized": "table"})
    after_dbt(workspace, "run", "--select", "edited", "same")
    assert after_dbt(workspace, "run", "--exclude", "edited", "same").run("compile").code == 0
    return workspace


@pytest.fixture(scope="module", params=["v2", pytest.param("v1", marks=pytest.mark.slow)])
def releases(request, tmp_path_factory):
    production = release(Workspace(tmp_path_factory.mktemp("prod"), request.param), 1, "main")
    return production, release(production.copy_to(tmp_path_factory.mktemp("ci")), 2, "ci")


def test_all_that_may_differ_is_reported_and_nothing_else(releases):
    production, change = releases
    with duckdb.connect(change.project / "tiny.duckdb", read_only=True) as database:
        differing = {
            name
            for name in DIFFERING | DOUBTFUL | UNTOUCHED
            if database.sql(f"from main.{name}").fetchall() != database.sql(f"from ci.{name}").fetchall()
        }
    assert differing == set(DIFFERING)
    impact = govern(change, "diff", production.target, ".", code=0)["impact"]
    names = {short(row["unique_id"]).removeprefix("tested.").partition(".")[0] for row in impact}
    assert names == {*DIFFERING, *DOUBTFUL, *TESTS, "own"}


def test_the_selector_runs_the_edited_tests_under_deferral(releases, tmp_path):
    production, change = releases[0], releases[1].copy_to(tmp_path)
    selector = change.run("govern", "diff", production.target, ".", "--format", "selector").stdout.strip()
    done = change.run("build", "--select", selector, "--defer", "--favor-state", "--state", production.target)
    results = json.loads((change.target / "run_results.json").read_text())["results"]
    status = {name: each["status"] for each in results for name in TESTS if name in each["unique_id"]}
    assert (done.code, status.keys(), status["var_in_values"]) == (1, TESTS, "fail")
    # dbt Core v1 skips a model's other unit tests after one has failed.
    assert {status["other_rows"], status["other_file"]} & {"fail", "error"}
    with duckdb.connect(change.project / "tiny.duckdb", read_only=True) as database:
        assert database.sql("from main.written").fetchall() == [(1,)]


def test_a_mistaken_side_or_package_is_refused(releases, tmp_path):
    change, rules = releases[1], tmp_path / "rules.yml"
    rules.write_text("packages: [tinny]")
    for words, message in (
        (["diff", "", "."], "the old release's path is empty"),
        (["diff", ".", "catalog:"], "only the old release"),
        (["diff", ".", ".", "--rules", rules], "`tinny`, which is not installed"),
        (["pii", "--rules", rules], "`tinny`, which is not installed"),
    ):
        done = change.run("govern", *words)
        assert (done.code, message in done.stderr) == (2, True), done.stderr
