"""What DataHub, OpenMetadata and Marquez need of events under their default settings, as read in their source."""

import importlib
import pkgutil
import re

import openlineage.client.generated
import pytest

from dbtol.events.facets import PRODUCER, SCHEMAS, facet_maps
from tests.support.events import assertions, column_sources, end_of, lineage_of, names
from tests.support.workspace import Workspace

PARENT_ID = "airflow/daily.build/01936f5e-1111-7000-8000-000000000001"
SHARED_TABLE = {
    "seeds/people.csv": "id,name\n1,Ada\n",
    "models/pairs.sql": "select a.id, b.name from {{ ref('people') }} a, {{ source('raw', 'people') }} b",
    "models/by_source.sql": "-- {{ ref('pairs') }}\nselect id from {{ source('raw', 'people') }}",
    "models/by_hand.sql": "{{ config(post_hook='create or replace table main.extra as select 1 id') }} select 1 as n",
    "models/folded.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('by_hand') }}",
    "tests/agree.sql": """select * from {{ ref('pairs') }}, {{ ref('folded') }}, main.extra,
        {{ ref('people') }} a, {{ source('raw', 'people') }} b where false""",
    "models/schema.yml": {
        "version": 2,
        "seeds": [{"name": "people", "columns": [{"name": "id", "data_type": "integer"}]}],
        "sources": [
            {
                "name": "raw",
                "schema": "main",
                "tables": [
                    {
                        "name": "people",
                        "description": "Everyone.",
                        "columns": [{"name": "id", "data_type": "INT"}, {"name": "name", "data_type": "text"}],
                    }
                ],
            }
        ],
    },
}


@pytest.fixture(scope="module", params=[pytest.param("v1", marks=pytest.mark.slow), "v2"])
def built(request, tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("consumers"), request.param).with_project(SHARED_TABLE)
    done = space.run("build", OPENLINEAGE_PARENT_ID=PARENT_ID)
    assert done.code == 0, done.stdout
    return space, done.events


def assert_datahub_finds_the_orchestrator(events):
    assert events
    for event in events:
        facets = event["run"]["facets"]
        assert facets["processing_engine"]["name"] == "dbt" and facets["processing_engine"]["version"]
        assert re.fullmatch(r"https://github.com/OpenLineage/OpenLineage/.*/dbt", facets["parent"]["_producer"])


def test_only_the_parent_facet_has_the_producer_that_datahub_needs(built):
    assert_datahub_finds_the_orchestrator(built[1])
    for event in built[1]:
        others = [facet for _, facets in facet_maps(event) for name, facet in facets.items() if name != "parent"]
        assert {event["producer"], *(each["_producer"] for each in others if "tags" not in each)} == {PRODUCER}


def test_datahub_takes_the_events_of_a_dbt_that_never_told_its_version(workspace):
    workspace.with_project({"bin/dbt": "#!/bin/sh\nexit 3\n"})
    (workspace.project / "bin/dbt").chmod(0o755)
    done = workspace.run("run", PATH=workspace.project / "bin", OPENLINEAGE_PARENT_ID=PARENT_ID)
    assert "dbt_version" not in done.events[0]["run"]["facets"]
    assert_datahub_finds_the_orchestrator(done.events)


def test_a_table_that_is_a_seed_and_a_source_is_listed_once_and_reads_the_same_through_both(built):
    space, events = built
    assert names(end_of(events, "pairs")["inputs"]) == ["tiny.main.people"]
    mentions = [each for event in events for each in event["inputs"] + event["outputs"] if "people" in each["name"]]
    for facets in (mention["facets"] for mention in mentions):
        assert facets["schema"]["fields"] == [{"name": "id", "type": "integer"}, {"name": "name", "type": "text"}]
        assert facets["documentation"]["description"] == "Everyone."
    assert len(mentions) == 8
    assert lineage_of(space.run("send-events").events) == lineage_of(events)


def test_a_column_of_no_known_type_has_the_placeholder(built):
    (output,) = end_of(built[1], "by_hand")["outputs"]
    assert output["facets"]["schema"]["fields"] == [{"name": "n", "type": "unknown"}]


def test_a_singular_test_asserts_on_each_table_that_it_reads(built):
    inputs = end_of(built[1], "agree")["inputs"]
    assert names(inputs) == ["tiny.main.by_hand", "tiny.main.extra", "tiny.main.pairs", "tiny.main.people"]
    for dataset in inputs:
        (assertion,) = dataset["inputFacets"]["dataQualityAssertions"]["assertions"]
        assert (assertion["name"], assertion["success"]) == ("agree", True)


def test_standard_facets_have_the_schema_versions_of_the_client():
    package = openlineage.client.generated
    modules = [importlib.import_module(f"{package.__name__}.{m.name}") for m in pkgutil.iter_modules(package.__path__)]
    classes = [each for module in modules for each in vars(module).values() if hasattr(each, "_get_schema")]
    standard = {url for url in SCHEMAS.values() if url.startswith("https://")}
    assert standard - {each._get_schema() for each in classes} == set()


@pytest.mark.parametrize(("lowercase", "spell"), [(None, str.upper), ("true", str.lower)])
def test_snowflake_names_agree_within_events_and_can_be_lower_case_for_datahub(shop_after, tmp_path, lowercase, spell):
    shop = shop_after("build", dbt="v1")[0].copy_to(tmp_path)
    (shop.target / "dbt-ol.json").unlink()
    manifest = (shop.target / "manifest.json").read_text().replace('\\"', "")
    target = {"type": "snowflake", "account": "acme-prod"}
    shop.write(
        {
            "target/manifest.json": manifest.replace('"adapter_type": "duckdb"', '"adapter_type": "snowflake"'),
            "profiles.yml": {"shop": {"target": "dev", "outputs": {"dev": target}}},
        }
    )
    events = shop.run("send-events", OPENLINEAGE_DBT_LOWERCASE_DATASETS=lowercase).events
    datasets = [each for event in events for each in event["inputs"] + event["outputs"]]
    fields = [field for each in datasets for field in each["facets"].get("schema", {}).get("fields", [])]
    assert {each["namespace"] for each in datasets} == {"snowflake://acme-prod"}
    assert all(each["name"] == spell(each["name"]) for each in datasets + fields)
    assert column_sources(end_of(events, "int_payments"))[spell("paid")] == [spell("shop.raw.payments.amount_cents")]
    assert assertions(events)["not_null_dim_customers_phone"]["column"] == spell("phone")


def test_a_test_that_could_not_run_is_an_error_and_not_a_failure(built, tmp_path):
    space = built[0].copy_to(tmp_path).write({"tests/broken.sql": "select absent from {{ ref('pairs') }}"})
    events = space.run("test", "-s", "broken").events
    assert (assertions(events)["broken"]["status"], assertions(events)["broken"]["success"]) == ("error", False)
    assert end_of(events, "broken")["run"]["facets"]["test"]["tests"][0]["status"] == "error"
    assert "absent" in end_of(events, "broken")["run"]["facets"]["errorMessage"]["message"]
