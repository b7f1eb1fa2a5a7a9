"""What the events of the shop say, from real dbt Core 1.11, 1.12 and v2."""

import json
from importlib import resources

import jsonschema
import pytest

from dbtol.events.facets import facet_maps
from tests.support.events import (
    assert_whole_and_in_order,
    assertions,
    column_sources,
    end_of,
    lineage_of,
    names,
    of_invocation,
    run_of,
)

BROKEN_MODEL = ("build", "--vars", "{break_model: true}")
BROKEN_TEST = ("build", "--vars", "{break_test: true}")
RELATIONSHIP = "relationships_stg_orders_customer_id__customer_id__ref_stg_customers_"


@pytest.fixture(params=["v1", pytest.param("1.12", marks=pytest.mark.slow), "v2"])
def after(request, shop_after):
    return lambda *words: shop_after(*words, dbt=request.param)


@pytest.fixture
def events(after):
    return after("build")[1].events


@pytest.mark.parametrize(("words", "code"), [(("build",), 0), (BROKEN_MODEL, 1), (BROKEN_TEST, 1)])
def test_runs_are_whole_and_a_replay_repeats_them(after, tmp_path, words, code):
    shop, live = after(*words)
    assert live.code == code
    assert_whole_and_in_order(live.events)
    assert of_invocation(live.events)[1]["eventType"] == ("FAIL" if code else "COMPLETE")
    assert live.stderr.splitlines()[-1] == f"dbt-ol: sent {len(live.events)} events to {shop.event_file}"
    assert not list(shop.temp.iterdir())

    copy = shop.copy_to(tmp_path)
    copy.dbt = None
    replay = copy.run("--consume-structured-logs", "send-events")
    assert replay.code == 0
    assert_whole_and_in_order(replay.events)
    assert lineage_of(replay.events) == lineage_of(live.events)


def test_job_names_on_v1(shop_after):
    assert {
        "dbt-run-shop",
        "shop.main_marts.orders.build.run",
        "shop.main_marts.orders.build.test",
        "shop.main.countries.build.seed",
        "shop.history.customers_history.build.snapshot",
        "shop.raw.crm_customers_v2.build.test",
        "test.shop.paid_orders_have_a_customer",
        "unit_test.shop.stg_customers.names_are_joined",
    } <= {event["job"]["name"] for event in shop_after("build", dbt="v1")[1].events}


def test_job_names_on_v2(shop_after):
    events = shop_after("build", dbt="v2")[1].events
    assert all(event["job"]["name"] == event["job"]["facets"]["dbt_node"]["unique_id"] for event in events[1:-1])
    assert events[-1]["run"]["facets"]["dbt_run"]["pre_parse"] in ("succeeded", "not_needed")
    assert events[0]["run"]["facets"]["dbt_run"]["write_json"] is True


@pytest.mark.parametrize(
    ("model", "inputs"),
    [
        ("stg_customers", ["shop.raw.crm_customers_v2"]),  # a source by its identifier
        ("int_payments", ["shop.raw.payments"]),  # through two ephemeral models
        ("dim_customers", ["shop.main.countries", "shop.main.stg_customers", "shop.main_marts.orders"]),  # a seed
        ("mailing_list", ["shop.history.customers_history"]),  # a snapshot
        ("revenue_by_country.v2", ["shop.main_marts.dim_customers", "shop.raw.fx_rates"]),  # named by hand
    ],
)
def test_inputs_are_real_tables_from_the_start(events, model, inputs):
    assert [names(event["inputs"]) for event in run_of(events, model)] == [inputs, inputs]


def test_ephemeral_models_have_no_runs_and_seeds_do(events):
    assert "stg_payments" not in {event["job"]["name"].rpartition(".")[2] for event in events}
    assert names(end_of(events, "countries")["outputs"]) == ["shop.main.countries"]


def test_datasets_carry_what_the_project_says(events):
    orders = end_of(events, "fct_orders")["outputs"][0]["facets"]
    assert orders["documentation"]["description"] == "One row per order, with what was paid by card."
    assert orders["ownership"]["owners"] == [{"name": "finance_analytics"}]
    assert {"key": "daily", "value": "true", "source": "DBT"} in orders["tags"]["tags"]
    assert not [tag for tag in orders["tags"]["tags"] if "field" in tag]
    assert orders["dbt_model"]["config"]["incremental"]["unique_key"] == ["order_id"]
    assert end_of(events, "dim_customers")["outputs"][0]["facets"]["ownership"]["owners"] == [{"name": "Growth"}]
    exposures = end_of(events, "mailing_list")["outputs"][0]["facets"]["dbt_exposures"]["exposures"]
    assert [each["name"] for each in exposures] == ["newsletter"]


def test_column_lineage_goes_through_stars_ctes_and_ephemeral_models(events):
    assert column_sources(end_of(events, "int_payments")) == {
        "order_id": ["shop.raw.payments.order_id"],
        "paid": ["shop.raw.payments.amount_cents"],
    }
    assert column_sources(end_of(events, "dim_customers"))["country_name"] == ["shop.main.countries.country_name"]
    assert "dbt_valid_from" in column_sources(end_of(events, "customers_history"))
    lineage = end_of(events, "mailing_list")["outputs"][0]["facets"]["columnLineage"]
    assert lineage["fields"]["address"]["transformationDescription"].lower() == "lower(email)"
    assert lineage["fields"]["known_since"]["inputFields"][0]["transformations"][0]["description"] == "rename"
    assert [(each["field"], each["transformations"][0]["subtype"]) for each in lineage["dataset"]] == [
        ("dbt_valid_to", "FILTER")
    ]


def test_a_warning_is_a_failed_assertion_in_a_completed_run(events):
    warned = assertions(events)["not_null_dim_customers_phone"]
    assert (warned["success"], warned["severity"], warned["actual"], warned["column"]) == (False, "warn", "1", "phone")
    assert not [event for event in events if event["eventType"] == "FAIL"]


def test_only_a_test_that_stores_failures_has_an_output(events):
    tests = [event for event in events if event["job"]["facets"]["jobType"]["jobType"] == "TEST"]
    assert names(output for event in tests for output in event["outputs"]) == [
        "shop.main_dbt_test__audit.not_null_dim_customers_phone"
    ]


def test_a_unit_test_has_no_datasets(events):
    end = end_of(events, "names_are_joined")
    assert end["inputs"] == end["outputs"] == []
    assert end["job"]["facets"]["dbt_node"]["tested_node_unique_id"] == "model.shop.stg_customers"


def test_a_failing_test_reports_on_its_own_table(after):
    events = after(*BROKEN_TEST)[1].events
    failed = assertions(events)[RELATIONSHIP]
    assert (failed["on"], failed["success"], failed["severity"]) == ("shop.main.stg_orders", False, "error")
    (end,) = [event for event in events[:-1] if event["eventType"] == "FAIL"]
    assert end["run"]["facets"]["errorMessage"]["message"].startswith(f"{RELATIONSHIP}: Got 1 ")


def test_a_failed_model_gives_its_reason_and_what_is_skipped_claims_nothing(after):
    events = after(*BROKEN_MODEL)[1].events
    failed = end_of(events, "int_payments")
    assert failed["eventType"] == "FAIL"
    assert "no_such_column" in failed["run"]["facets"]["errorMessage"]["message"]
    assert "no_such_column" not in json.dumps(failed["inputs"] + failed["outputs"])
    start, end = run_of(events, "fct_orders")
    assert end["eventType"] == "ABORT"
    assert names(start["outputs"]) == names(end["outputs"]) == ["shop.main_marts.orders"]
    assert names(failed["outputs"]) == ["shop.main.int_payments"]
    assert "outputStatistics" not in json.dumps(end["outputs"] + failed["outputs"])
    assert "unique_fct_orders_order_id" not in assertions(events)


def test_our_facets_match_their_schemas(after):
    files = resources.files("dbtol.events").joinpath("schemas").iterdir()
    schemas = {schema["$id"]: schema for schema in (json.loads(file.read_bytes()) for file in files)}
    facets = [facet for event in after(*BROKEN_MODEL)[1].events for _, of in facet_maps(event) for facet in of.values()]
    ours = [facet for facet in facets if not facet["_schemaURL"].startswith("https://openlineage.io/")]
    for facet in {json.dumps(facet): facet for facet in ours}.values():
        jsonschema.validate(facet, schemas[facet["_schemaURL"]] | {"additionalProperties": False})
    assert len({facet["_schemaURL"] for facet in ours}) == len(schemas) - 1  # all but dbt_omitted
