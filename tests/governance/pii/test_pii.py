import random
import subprocess
from unittest.mock import ANY

import pytest
import yaml

from tests.governance.projects import (
    CUSTOMERS,
    EPHEMERAL,
    PII,
    SPINE,
    after_dbt,
    column,
    edited_manifest,
    exposure,
    govern,
    model,
    project,
    ref,
    short,
    source,
)

EMAIL = "crm.customers.Email"
SQL = {
    "stg": f"select id, EMAIL as address, country from {CUSTOMERS}",
    "kept": f"select id, md5(address) as digest from {ref('stg')}",
    "dropped": f"select id, country from {ref('stg')}",
    "filtered": f"select id from {ref('stg')} where address like '%.se'",
    "orphan": f"select address from {ref('stg')}",
    "star": f"select * from {CUSTOMERS}",
    "after_star": f"select id from {ref('star')}",
    "snake.py": "def model(dbt, session):\n    dbt.config(materialized='table')\n    return dbt.ref('stg')\n",
    "by_hand": "select address from main.stg",
    "by_macro": "select email from {{ customers_table() }}",
    "by_twin": "select email from {{ source('copy', 'people') }}",
    "inner": EPHEMERAL + "select id, note as remark, 'Ada' as who from {{ source('crm', 'notes') }}",
    "inner_too": EPHEMERAL + f"select * from {ref('inner')}",
    "takes_remark": f"select remark as text from {ref('inner_too')}",
    "leaves_remark": f"select id from {ref('inner_too')}",
    "filters_remark": f"select id from {ref('inner')} where remark is null",
    "beside_inner": "select note from {{ source('crm', 'notes') }}",
    "literal": EPHEMERAL + "select 'ada@example.com' as contact",
    "takes_literal": f"select contact from {ref('literal')}",
    "inner_star": EPHEMERAL + f"select * from {CUSTOMERS}",
    "leaves_inner_star": f"select id from {ref('inner_star')}",
    "people": "select 1 as id, 'Ada' as name",
    "takes_name": f"select name from {ref('people')}",
    "takes_id": f"select id from {ref('people')}",
    "typo": "select 'a' as mail",
    "after_typo": f"select mail from {ref('typo')}",
    "nested": "select address.city as city from {{ source('crm', 'homes') }} as h",
    "spine": "select current_date as date_day",
    "measured": f"select id, address, current_date as joined from {ref('stg')}",
}
READ = set(SQL) - {"stg", "orphan", "snake.py", "spine", "measured"} | {"snake"}
SEMANTIC_LAYER = {
    "semantic_models": [
        {
            "name": "signups",
            "model": "ref('measured')",
            "defaults": {"agg_time_dimension": "joined"},
            "entities": [{"name": "signup", "type": "primary", "expr": "id"}],
            "dimensions": [{"name": "joined", "type": "time", "type_params": {"time_granularity": "day"}}],
            "measures": [{"name": "total", "agg": "count", "expr": "address"}],
        }
    ],
    "metrics": [{"name": "signups", "label": "Signups", "type": "simple", "type_params": {"measure": "total"}}],
}


@pytest.fixture(scope="module", params=[pytest.param("v1", marks=pytest.mark.slow), "v2"])
def awkward(request, tmp_path_factory):
    """One exposure on each way that personal data can travel, or not."""
    # dbt Core v2 ignores this form of the semantic layer.
    is_v1 = request.param == "v1"
    tables = {"customers": [column("Email", **PII)], "notes": [], "homes": [column("address.city", **PII)]}
    return project(
        *(tmp_path_factory.mktemp("awkward"), SQL, "compile", request.param),
        files={
            "seeds/staff.csv": "name,desk\nAda,1\n",
            "macros/m.sql": "{% macro customers_table() %}crm.customers{% endmacro %}",
        },
        sources=[
            source("crm", tables),
            {"name": "copy", "schema": "CRM", "tables": [{"name": "people", "identifier": "customers"}]},
        ],
        seeds=[{"name": "staff", "columns": [column("name", tags=["GDPR"])]}],
        models=[
            model("inner", column("remark", **PII)),
            model("literal", column("contact", **PII)),
            model("people", column("id", pii=False), tags=["pii"]),
            model("typo", column("e_mail", **PII)),
            SPINE,
        ],
        exposures=[
            *(exposure(name, name) for name in sorted(READ)),
            exposure("on_source", "source('crm', 'customers')"),
            exposure("on_seed", "staff"),
            exposure("turned_off", "kept", config={"enabled": False}),
            exposure("on_metric", "metric('signups')") if is_v1 else exposure("broken", "gone", "kept"),
        ],
        **(SEMANTIC_LAYER if is_v1 else {}),
    )


@pytest.fixture(scope="module")
def audit(awkward):
    return govern(awkward, "pii", code=1)


def reached(report):
    return {(short(each["column"]), short(each["exposure"])): each["precision"] for each in report["findings"]}


@pytest.mark.parametrize("dbt", ["v1", "v2"])
def test_on_shop_only_the_email_reaches_only_the_newsletter(shop_after, dbt):
    shop, _ = shop_after("build", dbt=dbt)
    report = govern(shop, "pii", code=1)
    [finding] = report["findings"]
    assert finding["path"] == [
        "source.shop.crm.customers.email",
        "model.shop.stg_customers.email",
        "snapshot.shop.customers_history.email",
        "model.shop.mailing_list.address",
        "exposure.shop.newsletter",
    ]
    assert (finding["column"], finding["exposure"]) == (finding["path"][0], finding["path"][-1])
    assert (finding["owner"], finding["owner_email"], finding["precision"]) == (
        "Growth",
        "growth@example.com",
        "column",
    )
    assert {short(each["column"]): each["exposure_count"] for each in report["flagged"]} == {
        "crm.customers.email": 1,
        "crm.customers.last_name": 0,
        "crm.customers.phone": 0,
    }
    unflagged = {short(each["column"]): short(each["origin"]) for each in report["unflagged"]}
    assert unflagged["dim_customers.full_name"] == "crm.customers.last_name"
    assert "dim_customers.country_code" not in unflagged
    assert [(each["table"], each["columns"]) for each in report["unread"]] == [
        ("model.shop.dim_customers", ["email", "full_name", "phone"]),
        (ANY, ["email", "full_name", "phone"]),
    ]


def test_a_parsed_shop_falls_back_to_model_precision(workspace):
    workspace.dbt = "v2"
    report = govern(after_dbt(workspace.with_shop(), "parse"), "pii", code=1)
    assert reached(report) == {
        (f"crm.customers.{name}", reader): "model"
        for name in ("email", "phone", "last_name")
        for reader in ("newsletter", "revenue_board")
    }
    assert all("not compiled" in each["note"] for each in report["findings"])
    assert "run `dbt compile`" in report["summary"]


def test_the_audit_finds_every_flow_and_no_other(awkward, audit):
    assert reached(audit) == {
        **{(EMAIL, name): "column" for name in "kept star by_hand by_macro by_twin on_source inner_star".split()},
        (EMAIL, "after_star"): "model",
        (EMAIL, "snake"): "model",
        **({(EMAIL, "on_metric"): "column"} if awkward.dbt == "v1" else {(EMAIL, "broken"): "column"}),
        **{("inner.remark", name): "column" for name in ("inner", "inner_too", "takes_remark")},
        ("literal.contact", "literal"): "column",
        ("literal.contact", "takes_literal"): "column",
        ("people.*", "people"): "model",
        ("people.*", "takes_name"): "model",
        ("typo.e_mail", "typo"): "column",
        ("typo.e_mail", "after_typo"): "model",
        ("crm.homes.address.city", "nested"): "model",
        ("staff.name", "on_seed"): "column",
    }
    assert all(bool(each["note"]) == (each["precision"] == "model") for each in audit["findings"])
    assert {"star", "snake"} <= {short(each["model"]) for each in audit["incomplete"]}


def test_use_in_a_filter_is_listed_apart(audit):
    assert [(short(each["column"]), each["uses"], each["exposures"]) for each in audit["indirect"]] == [
        ("inner.remark", ["filter"], ["exposure.tiny.filters_remark"]),
        (EMAIL, ["filter"], ["exposure.tiny.filtered"]),
    ]


@pytest.mark.parametrize("compiled_share", [0, 0.3, 0.7])
def test_less_compiled_sql_never_hides_a_finding(awkward, audit, tmp_path, compiled_share):
    def forget_sql(manifest):
        chance = random.Random(8)
        for _, node in sorted(manifest["nodes"].items()):
            if chance.random() >= compiled_share:
                node.pop("compiled_code", None)

    report = govern(awkward, "pii", "--manifest", edited_manifest(awkward, tmp_path, forget_sql))
    assert reached(audit).keys() - reached(report).keys() == set()


@pytest.mark.parametrize("dbt", [pytest.param("v1", marks=pytest.mark.slow), "v2"])
def test_any_value_but_a_plain_no_is_a_flag(tmp_path, dbt):
    yes = ["true", "yes", "Y", "1", "high", "[email]", "'not sure'"]
    no = ["false", "no", "N", "0", "'0'", "''", "null", "' False '", "[]"]
    metas = {f"yes{i}": f"pii: {v}" for i, v in enumerate(yes)} | {f"no{i}": f"pii: {v}" for i, v in enumerate(no)}
    metas |= {"yes_case": "Sensitive: true", "yes_one": "pii: false, GDPR: true", "no_other": "pirate: true"}
    metas |= {"yes_kind": "pii_type: email", "yes_upper_kind": "PII_TYPE: email"}
    entries = [f"{{name: {name}, config: {{meta: {{{meta}}}}}}}" for name, meta in metas.items()]
    entries += ["{name: yes_tag, config: {tags: [PII]}}", "{name: yes_own, config: {meta: {personal: true}}}"]
    tags = {"yes_kind_tag": "pii:email", "yes_tag_value": "GDPR=true", "no_tag": "pii: false", "no_free": "pii_free"}
    entries += [f"{{name: {name}, config: {{tags: ['{tag}']}}}}" for name, tag in tags.items()]
    # dbt Core v2 takes meta under `config` alone.
    old_style = {"v1": "meta: {pii: true}", "v2": "config: {meta: {pii: true}}"}[dbt]
    entries += [f"{{name: yes_old, {old_style}}}"]
    sources = f"[{{name: a, tables: [{{name: t, columns: [{', '.join(entries)}]}}]}},"
    sources += f" {{name: b, {old_style}, tables: [{{name: u}}]}}]"
    files = {"models/sources.yml": f"version: 2\nsources: {sources}", "governance.yml": "extra_pii_keys: [Personal]"}
    report = govern(project(tmp_path, {"m": "select 1 as a"}, dbt=dbt, files=files), "pii", code=0)
    expected = {f"a.t.{name}" for name in [*metas, *tags, "yes_tag", "yes_own", "yes_old"] if name.startswith("yes")}
    assert {short(each["column"]) for each in report["flagged"]} == expected | {"b.u.*"}


def test_a_column_that_an_old_catalog_lacks_is_not_missed(shop_after, tmp_path):
    shop = shop_after("build", dbt="v2")[0].copy_to(tmp_path)
    table = {"metadata": {"database": "shop", "schema": "raw", "name": "crm_customers_v2"}}
    table["columns"] = {"id": {"name": "id", "index": 1}}
    catalog = {"metadata": {"generated_at": "2020-01-01T00:00:00Z"}, "nodes": {}}
    shop.write({"target/catalog.json": catalog | {"sources": {"source.shop.crm.customers": table}}})

    def select_star(manifest):
        manifest["nodes"]["model.shop.mailing_list"]["compiled_code"] = "select * from shop.raw.crm_customers_v2"

    edited_manifest(shop, shop.target, select_star)
    assert ("crm.customers.phone", "newsletter") in reached(govern(shop, "pii"))


def test_an_exposure_on_a_metric_of_dbt_v2_is_followed(tmp_path):
    """v2 leaves the metric out of the exposure's depends_on."""
    columns = [
        column("email", **PII) | {"entity": {"type": "primary", "name": "person"}},
        {"name": "joined", "granularity": "day", "dimension": {"type": "time"}},
    ]
    metrics = [{"name": "heads", "label": "Heads", "type": "simple", "agg": "count", "expr": "email"}]
    semantic = {"semantic_model": {"enabled": True}, "agg_time_dimension": "joined", "metrics": metrics}
    sql = {"people": "select 'a' as email, current_date as joined", "spine": SQL["spine"]}
    exposures = [exposure("board", "metric('heads')")]
    workspace = project(tmp_path, sql, models=[model("people", *columns) | semantic, SPINE], exposures=exposures)
    assert reached(govern(workspace, "pii")) == {("people.email", "board"): "column"}


def test_paths_are_never_counted_out(tmp_path):
    """Forty diamonds in a row make a million million paths."""
    sql = {"a0": f"select email from {CUSTOMERS}", "b0": f"select email from {CUSTOMERS}"}
    for i in range(40):
        both = f"select email from {ref(f'a{i}')} union all select email from {ref(f'b{i}')}"
        sql |= {f"a{i + 1}": both, f"b{i + 1}": both}
    sources = [source("crm", {"customers": [column("email", **PII)]})]
    workspace = project(tmp_path, sql, "compile", sources=sources, exposures=[exposure("end", "a40")])
    [finding] = govern(workspace, "pii")["findings"]
    assert (len(finding["path"]), finding["precision"]) == (43, "column")


def test_the_stamp_names_the_commit_only_when_it_is_the_manifests(tmp_path):
    workspace = project(tmp_path, {"m": "select 1 as a"})
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", "-C", workspace.project]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    report = govern(workspace, "pii", code=0)
    assert report["commit"] == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert f'"{report["invocation_id"]}"' in (workspace.target / "manifest.json").read_text()
    assert report["date"][:19] >= report["manifest_date"][:19]
    workspace.target.rename(workspace.project / "downloaded")
    assert govern(workspace, "pii", "--manifest", "downloaded")["commit"] is None


@pytest.mark.parametrize("dbt", [pytest.param("v1", marks=pytest.mark.slow), "v2"])
def test_data_that_comes_in_beside_the_compiled_sql_is_not_missed(tmp_path, dbt):
    def hooked(hook, sql="select 1 as id"):
        return f'{{{{ config(materialized="table", post_hook="{hook}") }}}} {sql}'

    ids = f"select id from {ref('stg')}"
    sql = {
        "stg": f"select id, email from {CUSTOMERS}",
        "branch": f"-- depends_on: {ref('stg')}\n{{% if var('all', 0) %}} select * from {ref('stg')} {{% else %}}"
        " select 1 as id {% endif %}",
        "other_side": f"select {{% if is_incremental() %}} email {{% else %}} id {{% endif %}} as x from {ref('stg')}",
        "only_newer": f"{ids} {{% if is_incremental() %}} where id > 0 {{# not email #}} {{% endif %}}",
        "hook_ref": hooked("{{ fill(ref('stg')) }}"),
        "hook_same": hooked(f"UPDATE {{{{ this }}}} set id = (select max(email) from {ref('stg')})", ids),
        "hook_by_hand": hooked("insert into {{ this }} select email from main.stg"),
        "hook_macro": hooked("{{ top_up(this) }}"),
        "hook_logs": hooked("insert into log values ('{{ this }}')", ids),
        "dashes": f"select '--' as line, id from {ref('stg')} /* it's all */",
        "no_database": "select id from {{ ref('stg').schema }}.{{ ref('stg').identifier }}",
    }
    macros = "{% macro fill(t) %}call fill('{{ t }}'){% endmacro %}"
    macros += "{% macro top_up(t) %}insert into {{ t }} select email from main.stg{% endmacro %}"
    workspace = project(
        *(tmp_path, sql, "compile", dbt, {"macros/m.sql": macros}),
        sources=[source("crm", {"customers": [column("email", **PII)]})],
        exposures=[exposure(name, name) for name in sql if name != "stg"],
    )
    assert reached(govern(workspace, "pii")) == {
        ("crm.customers.email", name): "model"
        for name in "branch other_side hook_ref hook_same hook_by_hand hook_macro".split()
    }


def test_tests_that_store_personal_data_are_tables_that_nobody_reads(tmp_path):
    def tested(name, **stored):
        tests = [{test: {"name": f"{test}_{name}", "config": {"store_failures": on}}} for test, on in stored.items()]
        return {"name": name, "data_tests": tests}

    workspace = project(
        *(tmp_path, {"stg": f"select id, email from {CUSTOMERS}"}, "compile"),
        sources=[source("crm", {"customers": [column("email", **PII)]})],
        models=[model("stg", tested("id", unique=True, not_null=True), tested("email", unique=True, not_null=False))],
        exposures=[exposure("app", "stg")],
    )
    unread = [(each["table"].split(".")[2], each["columns"]) for each in govern(workspace, "pii")["unread"]]
    assert unread == [("not_null_id", ["email"]), ("unique_email", ["email"])]


def test_without_flags_the_audit_says_so_and_offers_the_origins(tmp_path):
    sql = {
        "stg": f"select id, contact as email, phone, is_email_verified, other_email from {CUSTOMERS}",
        "mart": f"select id, lower(email) as email, phone as home_phone, other_email from {ref('stg')}",
    }

    def audit(*columns):
        sources = [source("crm", {"customers": [column("other_email", pii=False), *columns]})]
        return govern(project(tmp_path, sql, "compile", sources=sources, exposures=[exposure("board", "mart")]), "pii")

    report = audit()
    assert report["summary"].startswith("Nothing was judged")
    offered = {short(each["column"]): each["copies"] for each in report["candidates"]}
    assert offered == {"crm.customers.contact": 2, "crm.customers.phone": 2}
    flagged = audit(*yaml.safe_load("\n".join(each["yaml"] for each in report["candidates"])))
    assert reached(flagged) == {
        ("crm.customers.contact", "board"): "column",
        ("crm.customers.phone", "board"): "column",
    }
    assert flagged["candidates"] == []
