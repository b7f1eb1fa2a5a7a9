"""Which hooks a review lets dbt run."""

import pytest

from dbtol.governance.review.writes import Writes
from dbtol.model import Kind, Node, Project, Relation

MACROS = {
    "zero": "{% macro zero(t) %}update {{ t }} set n = 0{% endmacro %}",
    "log_it": "{% macro log_it(t) %}insert into audit.log select count(*) from {{ t }}{% endmacro %}",
    "outer": "{% macro outer() %}{{ adapter.dispatch('inner')() }}{% endmacro %}",
    "default__inner": "{% macro default__inner() %}{% do run_query('truncate prod.a') %}{% endmacro %}",
    "tidy": "{% macro tidy() %}{% do adapter.drop_relation(found) %}{% endmacro %}",
}
SAFE = [
    "grant select on {{ this }} to reader",
    "delete from {{- this -}} where id in (select id from prod.gone)",
    'alter table "db"."ci"."a" add primary key (id)',
    "create index if not exists by_id on {{ this }} (id)",
    "create temp table t as select 1",
    "create or replace function {{ target.schema }}.f() returns int",
    "insert into {{ this.schema }}.log values (1)",
    "alter session set timezone = 'UTC'",
    "analyze {{ this }} -- and never delete from prod.a",
    "{{ zero(this) }}",
    "{% if execute %}{{ log('done') }}{% endif %}",
]
UNSAFE = [
    "INSERT INTO audit.log select * from {{ this }}",
    "insert audit.log values (1)",
    "analyze {{ this }}; drop table if exists prod.a",
    "update {{ ref('b') }} as b set n = 1",
    "delete from {{ source('raw', 'a') }}",
    "merge into {{ var('table') }} using {{ this }} on true",
    "truncate {{ target.schema }}_other.a",
    "grant usage on schema prod to reader",
    "create or replace view prod.latest as select * from {{ this }}",
    "alter table {{ this }} swap with prod.a",
    "select * into prod.copy from {{ this }}",
    "copy {{ this }} to 's3://exports/a.csv'",
    "call refresh_all()",
    "{{ zero(ref('b')) }}",
    "{{ log_it(this) }}",
    "{{ outer() }}",
    "{{ tidy() }}",
    "refresh materialized view prod.totals",
    "alter default privileges in schema prod grant select on tables to reader",
    "execute task prod.publish",
    "analyze {{ this }}; {{ var('statement') }}",
]


@pytest.mark.parametrize("hook", [*SAFE, *UNSAFE])
def test_a_hook_runs_only_if_it_writes_to_the_reviews_own_tables(hook):
    macros = (Node(f"macro.p.{name}", Kind.MACRO, name, "p", raw_sql=code) for name, code in MACROS.items())
    table = Relation("db", "ci", "a", '"db"."ci"."a"')
    model = Node("model.p.a", Kind.MODEL, "a", "p", table, config={"post-hook": [{"sql": hook}]})
    writes = Writes(Project("p", "postgres", {each.unique_id: each for each in macros}), owns_target_schema=True)
    assert writes.unsafe_hooks(model) == ([hook] if hook in UNSAFE else [])
