"""Code that production and CI render differently. One compile holds many edits, each to a model of its own."""

import pytest

from tests.governance.projects import after_dbt, govern, project, ref, short

INCREMENTAL = "{{ config(materialized='incremental') }}"
MACROS = """
{% macro since(column) %}{% if is_incremental() %}
where {{ column }} > (select max({{ column }}) from {{ this }})
{% endif %}{% endmacro %}
{% macro listed(t) %}{% for each in adapter.get_columns_in_relation(t) %}{{ each.name }},{% endfor %}{% endmacro %}
{% macro lookback() %}3{% endmacro %}
{% macro sampled() %}{% if target.schema == 'ci' %} limit 10 {% endif %}{% endmacro %}
{% macro live_only() %}{% if target.schema != 'ci' %} where day > 0 {% endif %}{% endmacro %}
"""
DAYS = f"select id, day from {ref('stg')}\n"
BY_MACRO = f"{INCREMENTAL} {DAYS}" + "{{ since('day') }}"
AFTER_N = f"{INCREMENTAL} {DAYS}" + "{% if is_incremental() %} where day > {{ n }}\n{% endif %}"
INLINE = f"{INCREMENTAL} {DAYS}" + "{{ 'where day > 1' if is_incremental() else '' }}"
NEWEST = "{{ run_query('select 1')[0][0] if execute else 0 }}"
LOOP = "{% for each in adapter.get_columns_in_relation(ref('stg')) %} b.id as n{{ loop.index }}, {% endfor %}"
OF_B, NO_ID = "select b.id from b", ("(select id from", "(select id as renamed from")
# By model: its code, an edit, and whether it must then be built.
CASES = {
    "stg": ("select 1 as id, 2 as day", None, False),
    "incremental_by_macro": (BY_MACRO, None, False),
    "sampled_by_macro": (DAYS + "{{ sampled() }}", None, False),
    "commented": (BY_MACRO, ("select id,", "-- Days.\nSELECT id ,"), False),
    "other_argument": (BY_MACRO, ("'day'", "'id'"), True),
    "same_set": ("{% set n = 1 %}" + AFTER_N, None, False),
    "other_set": ("{% set n = 1 %}" + AFTER_N, ("n = 1", "n = 2"), True),
    "set_from_var": ("{% set n = var('n', 1) %}" + AFTER_N, None, False),
    "var_as_argument": (BY_MACRO.replace("'day'", "var('key', 'day')"), None, False),
    "other_outer_if": (
        "{% set n = 1 %}" + AFTER_N.replace("{% if", "{% if 0 %}{% if") + "{% endif %}",
        ("if 0", "if 1"),
        True,
    ),
    "comment_in_branch": ("{% set n = 1 %}" + AFTER_N, ("where", "/* New days. */ where"), False),
    "macro_in_branch": (AFTER_N.replace("{{ n }}", "{{ lookback() }}"), None, True),
    "other_inline_if": (INLINE, ("> 1", "> 2"), True),
    "stray_comma": (DAYS, ("day from", "day, from"), True),
    "redated": ("select 1 as id, 2 as day", ("2 as", "-2 as"), True),
    "filtered_in_production": (f"select id from {ref('redated')}\n" + "{{ live_only() }}", None, True),
    "not_filtered": (f"select id from {ref('redated')}", None, False),
    "listing": (f"select {{{{ listed(ref('stg')) }}}} 1 as one from {ref('stg')}", None, False),
    # Each loses a column between two of its own CTEs, which no table's columns can make up for.
    "below_listing": (
        f"with a as (select *, 1 as n from {ref('listing')}), b as (select id from a) {OF_B}",
        NO_ID,
        True,
    ),
    "querying": (f"with b as (select id from {ref('stg')} where day > {NEWEST}) {OF_B}", NO_ID, True),
    "looping": (f"with b as (select id from {ref('stg')}) select {LOOP} b.id from b", NO_ID, True),
    "unsynced": ("with b as (select 1 as _synced) select _synced from b", ("1 as _synced", "1 as n"), True),
    "shifted": (f"select id, day, count(*) as n from {ref('stg')} group by 1, 2", ("id,", "id, 1 as one,"), True),
    "twice": (f"select id, count(*) as n from {ref('stg')} group by 1", ("id,", "id, id as same,"), True),
}
BREAKING = {"below_listing", "querying", "unsynced", "shifted", "looping"}


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    sql = {name: code for name, (code, _, _) in CASES.items()}
    production = project(tmp_path_factory.mktemp("prod"), sql, "run", files={"macros/m.sql": MACROS})
    after_dbt(production, "compile")
    edited = {f"models/{name}.sql": code.replace(*edit) for name, (code, edit, _) in CASES.items() if edit}
    edited["macros/m.sql"] = MACROS.replace("%}3{%", "%}7{%")
    target = {"type": "duckdb", "path": "tiny.duckdb", "database": "tiny", "schema": "ci"}
    change = after_dbt(production.copy_to(tmp_path_factory.mktemp("ci")).with_project(edited, target), "compile")
    return {short(row["unique_id"]): row for row in govern(change, "diff", production.target, ".")["impact"]}


@pytest.mark.parametrize("name", CASES)
def test_only_what_may_differ_in_production_is_built(said, name):
    assert (name in said) == CASES[name][2], said.get(name)
    assert (said.get(name, {}).get("verdict") == "breaks") == (name in BREAKING)
