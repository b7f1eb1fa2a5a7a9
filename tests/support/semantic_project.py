"""A project with a semantic layer, as dbt v1 and v2 each spell it."""

from tests.governance.projects import SPINE, exposure
from tests.support.workspace import Workspace

ORDERS = "select 1 as id, 2 as amount, 3 as tax, 'a' as state, current_date as sold_on, 5 as spare, 6 as customer_id"
SQL = {"orders": ORDERS, "customers": "select 6 as id, 'N' as area", "spine": "select current_date as date_day"}
IN_THE_NORTH = "{{ Dimension('customer__region') }} = 'N'"
SAVED = [{"name": "by_status", "query_params": {"metrics": ["revenue"], "group_by": ["Dimension('sale__status')"]}}]
LAST = {"name": "sold_on", "window_choice": "max"}
BEFORE = {"expr": "before", "metrics": [{"name": "northern", "offset_window": "1 month", "alias": "before"}]}
WEEK = {"measure": "one", "cumulative_type_params": {"window": "7 days"}}
V1 = {
    "models": [SPINE],
    "semantic_models": [
        {
            "name": "sales",
            "model": "ref('orders')",
            "defaults": {"agg_time_dimension": "sold_on"},
            "entities": [
                {"name": "sale", "type": "primary", "expr": "id"},
                {"name": "customer", "type": "foreign", "expr": "customer_id"},
            ],
            "dimensions": [
                {"name": "sold_on", "type": "time", "type_params": {"time_granularity": "day"}},
                {"name": "status", "type": "categorical", "expr": "state"},
            ],
            "measures": [
                {"name": "revenue", "agg": "sum", "expr": "amount + tax"},
                {"name": "one", "agg": "sum", "expr": 1},
                {"name": "large", "agg": "percentile", "expr": "customer_id", "agg_params": {"percentile": 0.95}},
                {"name": "last", "agg": "sum", "expr": 1, "non_additive_dimension": LAST},
            ],
        },
        {
            "name": "people",
            "model": "ref('customers')",
            "entities": [{"name": "customer", "type": "primary", "expr": "id"}],
            "dimensions": [{"name": "region", "type": "categorical", "expr": "area"}],
        },
    ],
    "metrics": [
        {"name": "revenue", "label": "R", "type": "simple", "type_params": {"measure": "revenue"}},
        {"name": "northern", "label": "N", "type": "simple", "type_params": {"measure": "one"}, "filter": IN_THE_NORTH},
        {"name": "earlier", "label": "A month ago", "type": "derived", "type_params": BEFORE},
        {"name": "rolling", "label": "W", "type": "cumulative", "type_params": WEEK},
    ],
}
V2 = {
    "models": [
        SPINE,
        {
            "name": "orders",
            "semantic_model": {"enabled": True, "name": "sales"},
            "agg_time_dimension": "sold_on",
            "columns": [
                {"name": "id", "entity": {"type": "primary", "name": "sale"}},
                {"name": "customer_id", "entity": {"type": "foreign", "name": "customer"}},
                {"name": "sold_on", "granularity": "day", "dimension": {"type": "time"}},
                {"name": "state", "dimension": {"type": "categorical", "name": "status"}},
            ],
            "metrics": [
                {"name": "revenue", "label": "R", "type": "simple", "agg": "sum", "expr": "amount + tax"},
                {"name": "northern", "label": "N", "type": "simple", "agg": "sum", "expr": 1, "filter": IN_THE_NORTH},
            ],
        },
        {
            "name": "customers",
            "semantic_model": {"enabled": True, "name": "people"},
            "columns": [
                {"name": "id", "entity": {"type": "primary", "name": "customer"}},
                {"name": "area", "dimension": {"type": "categorical", "name": "region"}},
            ],
        },
    ]
}


def semantic_project(root, dbt):
    files = {f"models/{name}.sql": sql for name, sql in SQL.items()}
    shared = {"version": 2, "saved_queries": SAVED, "exposures": [exposure("board", "metric('revenue')")]}
    return Workspace(root, dbt).with_project(files | {"models/schema.yml": shared | (V1 if dbt == "v1" else V2)})
