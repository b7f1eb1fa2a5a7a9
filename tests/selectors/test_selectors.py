import json

import pytest

from dbtol.dbt.artifacts.whole_project import read_project
from dbtol.model.graph_walks import parents_first
from dbtol.selectors.selection import NodeSelector, SelectorError
from scripts.environments import bin_folder
from tests.support.workspace import Workspace

SELECTS = """
stg_orders stg_orders+ +fct_orders +fct_orders+ 1+dim_customers stg_customers+1 2+fct_orders+2 0+fct_orders
@int_payments @stg_customers
staging shop.staging shop marts.* *.stg_* stg_* stg_?rders [a-f]* * shop.*.dim_customers shop.marts.fct
revenue_by_country revenue_by_country.v1 revenue_by_country_v2 revenue_* fqn:marts.revenue_by_country customers
source:crm source:store.orders+ source:shop.*.pay* source:* +exposure:newsletter exposure:shop.rev* unit_test:*
tag:daily tag:da*+ tag:none package:this package:kit package:sh* group:finance group:g* access:public access:protected
resource_type:seed resource_type:test resource_type:source resource_type:unit_test resource_type:snapshot+
version:latest version:old version:none version:prerelease path:models/staging models/marts/ ./models models/*/int_*
path:models/marts/_models.yml path:models/**/stg_*.sql path:**/marts path:models/** path:seeds path:mod path:*.sql
stg_orders.sql file:stg_*.sql file:countries file:_sources.yml countries.csv kit kit.helper path:models/helper.sql
config.materialized:ephemeral config.materialized:table+1 config.meta.tier:gold config.meta.domains:orders
config.meta.sla.hours:6 config.severity:WARN config.store_failures:true config.unique_key:order_id config.schema:marts
config.meta.system:crm test_type:generic test_type:singular test_type:data test_type:unit test_name:unique
test_name:n* stg_orders,test_type:generic +fct_orders,staging stg_orders+,stg_customers+ paid_orders_have_a_customer
+paid_orders_have_a_customer tag:daily,access:public,group:finance no_such_model
""".split()
CASES = [
    *((select, "") for select in SELECTS),
    ("", ""),
    ("", "staging source:*"),
    ("stg_orders countries+1", ""),
    ("+fct_orders", "stg_orders"),
    ("stg_customers+ source:store", "marts,config.materialized:table test_name:not_null"),
]
# One process for every case: dbt takes seconds to start.
LISTER = """
import json, sys
from dbt.cli.main import dbtRunner
runner = dbtRunner(dbtRunner().invoke(["parse", "--quiet"]).result)
found = []
for select, exclude in json.load(sys.stdin):
    words = ["--select", select] * bool(select) + ["--exclude", exclude] * bool(exclude)
    done = runner.invoke(["ls", "--log-level", "none", "--no-write-json", "--output", "json", *words])
    assert done.success, (words, done.exception)
    found.append([json.loads(line)["unique_id"] for line in done.result])
open("listed.json", "w").write(json.dumps(found))
"""


@pytest.fixture(
    scope="module", params=[pytest.param(CASES[::12], id="some"), pytest.param(CASES, id="all", marks=pytest.mark.slow)]
)
def shop(tmp_path_factory, request):
    shop = Workspace(tmp_path_factory.mktemp("selectors")).with_shop()
    package = {"name": "kit", "version": "1.0.0", "config-version": 2}
    shop.write({"dbt_packages/kit/dbt_project.yml": package, "dbt_packages/kit/models/helper.sql": "select 1 as a"})
    done = shop.run("-c", LISTER, program=bin_folder("v1") / "python", stdin=json.dumps(request.param))
    assert done.code == 0, done.stderr
    project = read_project(shop.target, detail=True)
    graph = NodeSelector(project.nodes, project.name, lambda each: project.nodes[each].config)
    listed = json.loads((shop.project / "listed.json").read_text())
    return graph, dict(zip(request.param, map(set, listed), strict=True))


def test_selects_what_dbt_ls_does(shop):
    graph, listed = shop
    ours = {case: {each for each in graph.select(*case) if not each.startswith("operation.")} for case in listed}
    assert ours == listed


@pytest.mark.parametrize(
    ("select", "kinds"),
    [
        ("", {"model", "seed", "snapshot", "source", "exposure", "operation"}),
        ("stg_customers+1", {"model", "snapshot"}),
        ("staging", {"model"}),
        ("stg_customers,resource_type:test", {"test"}),
        ("stg_orders test_type:unit", {"model", "unit_test"}),
        ("+paid_orders_have_a_customer,resource_type:seed", {"seed"}),
        ("1+paid_orders_have_a_customer", {"model", "test"}),
        ("config.severity:warn", {"test"}),
        ("macro:load_raw", {"macro"}),
        ("resource_type:macro,package:shop", {"macro"}),
    ],
)
def test_tests_and_macros_come_only_when_asked_for(shop, select, kinds):
    assert {each.split(".")[0] for each in shop[0].asked_for(select)} == kinds


@pytest.mark.parametrize(
    ("select", "offset", "said"),
    [
        ("a +tags:x", 3, "Did you mean 'tag'"),
        ("state:modified+", 0, "another manifest"),
        ("a,result:error", 2, "run results"),
        ("source_status:fresher", 0, "freshness"),
        ("@a+", 2, "do not go together"),
        ("a, b", 2, "no space"),
        ("tag:", 4, "missing"),
        ("resource_type:table", 0, "It takes model"),
        ("source:a.b.c.d", 0, "package.source.table"),
        ("config:table", 0, "needs a key"),
    ],
)
def test_a_bad_selector_is_refused_with_its_place(select, offset, said):
    with pytest.raises(SelectorError, match=said) as caught:
        NodeSelector({}, "shop", dict).select(select)
    assert caught.value.offset == offset


def test_parents_come_first_and_a_cycle_is_cut():
    assert list(parents_first({"c": ["b", "gone"], "b": ["a"], "a": [], "x": ["y"], "y": ["x"]})) == list("abcyx")
