"""One table of ways to lose a column. dbt deploys each, and `catalog impact` and `govern diff` must both foresee it."""

import json
import re

import duckdb
import pytest

import dbtol
from tests.governance.projects import govern, short
from tests.support.workspace import Workspace

COLUMNS = "1 as id, 'a' as kind, <10 as amount, >0 as spare"
BASE, OTHER, LOOKUP = "{{ ref('@base') }}", "{{ ref('other') }}", "{{ ref('lookup') }}"
MIDDLE, OPEN = "{{ ref('@middle') }}", "{{ source('main', 'raw') }}"
STAR = f"select * from {BASE}"
NAMES_IT, PASSES_IT, SPARES_IT = (f"select {columns} from {MIDDLE}" for columns in ("amount", "*", "id"))
BELOW = {"names_it": NAMES_IT, "passes_it": PASSES_IT, "spares_it": SPARES_IT}
MACROS = """
{% macro star(relation) %}{% for each in adapter.get_columns_in_relation(relation) %}
"{{ each.name }}"{{ ',' if not loop.last }}{% endfor %}{% endmacro %}
{% macro or_null(columns, name) %}
{{ name if name in columns | map(attribute='name') | list else 'null::int' }} as {{ name }}{% endmacro %}
{% macro zero(table) %} update {{ table }} set amount = 0 {% endmacro %}
{% macro most(relation, name) %}
{{ run_query('select max(' ~ name ~ ') from ' ~ relation)[0][0] if execute }}{% endmacro %}
"""


def config(settings):
    return f"{{{{ config({settings}) }}}} "


def incremental(on_schema_change="ignore", more=""):
    return config(f"materialized='incremental', on_schema_change='{on_schema_change}'{more}")


def snapshot(check_cols):
    settings = config(f"unique_key='id', strategy='check', check_cols={check_cols}")
    return f"{{% snapshot @middle %}}{settings}{STAR}{{% endsnapshot %}}"


EPHEMERAL = config("materialized='ephemeral'")
MICROBATCH = "incremental_strategy='microbatch', event_time='loaded_on', batch_size='year', begin='2026-01-01'"
# Each case has models of its own. Its `base` loses what stands between < and >, which is the column `amount`.
CASES = {
    "named": {"middle": f"select id, amount from {BASE}", "spares_it": SPARES_IT},
    "unnamed": {"middle": f"select id /* not the amount */ from {BASE}"},
    "starred": {"middle": STAR, **BELOW},
    "filtered": {"middle": f"with b as ({STAR}) select id from b where amount > 0"},
    "unread_cte": {"middle": f"with b as (select amount from {BASE}) select id from {BASE}"},
    "unread_column": {"middle": f"with b as (select id, amount from {BASE}) select id from b"},
    "left_out": {"middle": f"select * exclude (amount) from {BASE}"},
    "joined": {"middle": f"select 1 as one from {BASE} join {OTHER} using (amount)"},
    "others_column": {"middle": f"select o.amount from {BASE} b join {OTHER} o on b.id = o.id"},
    "outer_name": {"middle": f"select id from {BASE} where exists (select 1 from {LOOKUP} where code = amount)"},
    "unioned": {"middle": f"{STAR} union all select * from {OTHER}"},
    "unioned_by_name": {"middle": f"{STAR} union all by name select * from {OTHER}", "names_it": NAMES_IT},
    "both_branches": {"middle": STAR, "both": f"{STAR} union all {PASSES_IT}"},
    "aliased": {"middle": f"select a from {BASE} as t(a, b, c, d)"},
    "ordinal": {"middle": f"{STAR} order by 4"},
    "shifted_ordinal": {"middle": f"{STAR} order by 3"},
    "grouped": {"middle": f"select *, count(*) as n from {BASE} group by 1, 2, 3, 4"},
    "row_in": {"middle": f"select id from {OTHER} where (id, kind, amount, spare) in ({STAR})"},
    "pivoted": {"middle": f"select * from (pivot {BASE} on kind in ('a') using sum(amount))"},
    "quoted": {"middle": f"select amount from '@base' -- {BASE}"},
    "open": {"base": f"select <10 as amount, >* from {OPEN}", "middle": STAR, **BELOW},
    "inlined": {"middle": f"{EPHEMERAL} select id, amount from {BASE}", "spares_it": SPARES_IT},
    "inlined_star": {"middle": EPHEMERAL + STAR, **BELOW},
    "ignores": {"middle": incremental() + STAR, "spares_it": SPARES_IT},
    "refuses": {"middle": incremental("fail") + STAR},
    "appends": {"middle": incremental("append_new_columns") + STAR, **BELOW},
    "syncs": {"middle": incremental("sync_all_columns", ", unique_key='id'") + STAR, **BELOW},
    "always_refreshed": {"middle": incremental(more=", full_refresh=true") + STAR, **BELOW},
    "keyed": {"middle": incremental("sync_all_columns", ", unique_key='amount'") + STAR},
    "unused_key": {
        "middle": incremental("sync_all_columns", ", unique_key='amount', incremental_strategy='append'") + STAR
    },
    "own_table": {"base": f"{incremental()} select {COLUMNS}", "middle": f"select id from {BASE}"},
    "watermark": {
        "middle": incremental() + f"select id from {BASE} {{% if is_incremental() %}} where amount > 50 {{% endif %}}"
    },
    "batched": {
        "base": config("event_time='amount'") + "select <now() as amount, >current_date as loaded_on",
        "middle": incremental(more=f", {MICROBATCH}") + f"select loaded_on from {BASE}",
    },
    "history": {"middle": snapshot("['id']"), **BELOW},
    "checked": {"middle": snapshot("['amount']")},
    "hooked": {"middle": config("post_hook='delete from {{ this }} where amount = 0'") + STAR},
    "text_in_hook": {"middle": config("post_hook=\"delete from {{ this }} where kind = 'amount'\"") + STAR},
    "hooked_by_macro": {"middle": config("post_hook='{{ zero(this) }}'") + STAR},
    "added_by_hook": {
        "middle": config("post_hook='alter table {{ this }} add column if not exists amount int'") + STAR
    },
    "other_layout": {"middle": config("sort='amount', cluster_by='amount'") + STAR},
    "contracted": {"middle": STAR},
    "tested": {"middle": STAR, "spares_it": SPARES_IT},
    "listed": {
        "middle": f"select {{{{ star(ref('@base')) }}}} from {BASE}",
        "names_it": NAMES_IT,
        "passes_it": PASSES_IT,
    },
    "listed_and_named": {"middle": f"select {{{{ star(ref('@base')) }}}}, amount + 1 as more from {BASE}"},
    "filled": {
        "middle": "with f as (select {{ or_null(adapter.get_columns_in_relation(ref('@base')), 'amount') }} "
        f"from {BASE}) select amount from f",
        "names_it": NAMES_IT,
    },
    "lists_another": {"middle": f"select {{{{ star(ref('lookup')) }}}}, id from {BASE}, {LOOKUP}"},
    "queries_another": {
        "middle": f"select {{{{ most(ref('lookup'), 'code') }}}} as most, {{{{ 'amount + ' * 2 }}}} 0 as n from {BASE} "
        f"where id in (select id from {OTHER})"
    },
    "inlined_beside_query": {
        "middle": EPHEMERAL + STAR,
        "reader": f"select {{{{ most(ref('lookup'), 'code') }}}} m, {{{{ 'amount + ' * 2 }}}} 0 as n from {MIDDLE} "
        f"where id in (select id from {OTHER})",
    },
    "queried": {"middle": "select {{ most(ref('@base'), 'amount') }} as most"},
}
# These come out the same. A snapshot with other rows would not, and a `*` over unknown columns may hold anything.
IN_DOUBT = {"open__spares_it", *(f"history__{name}" for name in ("middle", *BELOW))}
TYPES = {"id": "int", "kind": "text", "amount": "int", "spare": "int"}
PROPERTIES = {
    "sources": [{"name": "main", "tables": [{"name": "raw"}]}],
    "models": [
        {
            "name": "tested__middle",
            "columns": [{"name": "amount", "data_tests": [{"not_null": {"name": "tested__t"}}]}],
        },
        {
            "name": "contracted__middle",
            "config": {"contract": {"enforced": True}},
            "columns": [{"name": name, "data_type": kind} for name, kind in TYPES.items()],
        },
    ],
}


def files(*, with_amount):
    found = {}
    for case, models in CASES.items():
        for name, sql in {"base": f"select {COLUMNS}", **models}.items():
            if name == "base":
                start, amount, end = sql.replace(">", "<").split("<")
                sql = start + amount * with_amount + end
            folder = "snapshots" if "endsnapshot" in sql else "models"
            found[f"{folder}/{case}__{name}.sql"] = sql.replace("@", f"{case}__")
    return found


def built(space):
    """By node, its status and its table."""
    results = json.loads((space.target / "run_results.json").read_text())["results"]
    # v2 has a result for an ephemeral model, though it runs none, and calls a test that it cannot run failed.
    status = {short(each["unique_id"]).partition(".")[0]: each["status"].replace("fail", "error") for each in results}
    with duckdb.connect(space.project / "tiny.duckdb", read_only=True) as database:
        tables = {name: database.sql(f"from {name}") for (name,) in database.sql("show tables").fetchall()}
        contents = {name: (table.columns, set(table.fetchall())) for name, table in tables.items()}
    return {
        name: (each, contents.get(name)) for name, each in status.items() if not re.fullmatch("inlined.*__middle", name)
    }


@pytest.fixture(scope="module", params=["v2", pytest.param("v1", marks=pytest.mark.slow)])
def answers(request, tmp_path_factory):
    """What dbt did to each node, and what each front end said."""
    shared = {"models/other.sql": "select 1 as id, 'a' as kind, 10 as amount, 0 as spare", "macros/m.sql": MACROS}
    shared |= {"models/lookup.sql": "select 1 as code", "models/schema.yml": PROPERTIES}
    production = Workspace(tmp_path_factory.mktemp("prod"), request.param)
    production.with_project(files(with_amount=True) | shared, models={"+materialized": "table"})
    with duckdb.connect(production.project / "tiny.duckdb") as database:
        database.execute("create table raw as select 1 as id")
    done = production.run("build")
    assert done.code == 0, done.stdout
    with dbtol.open_catalog(env=production.environment()) as catalog:
        effects = [each for case in CASES for each in catalog.impact(f"{case}__base.amount").if_dropped]
    change = production.copy_to(tmp_path_factory.mktemp("change")).write(files(with_amount=False))
    assert change.run("compile").code == 0
    rows = govern(change, "diff", production.target, ".", code=1)["impact"]
    change.plain_dbt("build")
    before, after = built(production), built(change)
    outcomes = {name: "same" if found == before[name] else found[0] for name, found in after.items()}
    by_diff = {short(row["unique_id"]).partition(".")[0]: row["verdict"] for row in rows}
    return outcomes, {each.name: each.verdict for each in effects}, by_diff


@pytest.mark.parametrize("case", CASES)
def test_both_front_ends_give_the_verdicts_of_dbt(answers, case):
    outcomes, by_catalog, by_diff = (
        {name: said for name, said in each.items() if name.startswith(f"{case}__")} for each in answers
    )
    # The catalog does not say that the model which is asked about changes.
    assert {f"{case}__base": "changes"} | by_catalog == by_diff
    expected = {
        name: "breaks" if outcome == "error" else None if outcome == "same" and name not in IN_DOUBT else "changes"
        for name, outcome in outcomes.items()
    }
    assert {name: by_diff.get(name) for name in outcomes} == expected
