import json

import pytest

from tests.governance.projects import edited_manifest, exposure, govern, project, ref, short

pytestmark = pytest.mark.slow

SQL = {
    "stg": "select 1 as id, current_date as sold_on, 2 as tax, 3 as total, 4 as note",
    "orders": f"select * exclude (note) from {ref('stg')}",
    "spine": "select current_date as date_day",
}
SPINE = {
    "name": "spine",
    "columns": [{"name": "date_day", "granularity": "day"}],
    "time_spine": {"standard_granularity_column": "date_day"},
}
SALES = {
    "name": "sales",
    "model": "ref('orders')",
    "defaults": {"agg_time_dimension": "sold_on"},
    "entities": [{"name": "sale", "type": "primary", "expr": "id"}],
    "dimensions": [{"name": "sold_on", "type": "time", "type_params": {"time_granularity": "day"}}],
    "measures": [{"name": "taxed", "agg": "sum", "expr": "tax"}, {"name": "sold", "agg": "sum", "expr": "total"}],
}
METRICS = [
    {"name": "taxes", "label": "Taxes", "type": "simple", "type_params": {"measure": "taxed"}},
    {"name": "revenue", "label": "Revenue", "type": "cumulative", "type_params": {"measure": "sold"}},
]


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    """dbt Core v2 ignores this form of the semantic layer."""
    exposures = [exposure("tax_board", "metric('taxes')"), exposure("sales_board", "metric('revenue')")]
    properties = {"models": [SPINE], "semantic_models": [SALES], "metrics": METRICS, "exposures": exposures}
    return project(tmp_path_factory.mktemp("semantic"), SQL, "compile", "v1", **properties)


def impact(space, folder, old, new, code):
    """The edit is made to the manifest's text, since each start of dbt Core v1 takes seconds."""

    def edit(manifest):
        text = json.dumps(manifest)
        assert old in text
        manifest.update(json.loads(text.replace(old, new)))

    report = govern(space, "diff", ".", edited_manifest(space, folder, edit), code=code)
    return {short(row["unique_id"]): row for row in report["impact"]}


def test_renaming_the_column_of_a_measure_breaks_its_semantic_model(space, tmp_path):
    rows = impact(space, tmp_path, "2 as tax", "2 as vat", code=1)
    assert {name: row["columns"] for name, row in rows.items() if row["verdict"] == "breaks"} == {"sales": ["tax"]}
    assert list(map(short, rows["tax_board"]["path"])) == ["stg", "orders", "sales", "taxes", "tax_board"]


@pytest.mark.parametrize(
    ("old", "new", "reached"),
    [
        ("2 as tax", "20 as tax", "stg orders sales taxes tax_board"),
        ('"expr": "tax"', '"expr": "tax * 2"', "sales taxes tax_board"),
        ('"period_agg": "first"', '"period_agg": "last"', "revenue sales_board"),
        ('"time_granularity": "day"', '"time_granularity": "week"', "sales taxes revenue tax_board sales_board"),
        ('"label": "Taxes"', '"label": "VAT"', ""),
    ],
)
def test_a_change_reaches_the_metrics_that_read_it(space, tmp_path, old, new, reached):
    assert set(impact(space, tmp_path, old, new, code=0)) == set(reached.split())
