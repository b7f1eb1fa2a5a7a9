"""One small project that every adapter can build."""

CUSTOMERS = "id,email,country\n1,ada@example.com,NL\n2,bo@example.com,DE\n3,cy@example.com,NL\n"
ORDERS = "id,customer_id,amount\n1,1,10\n2,1,25\n3,2,0\n4,3,40\n"
LATER_ORDERS = "5,2,7\n6,3,9\n"
_TOTAL = "{{ adapter.quote('TotalPaid') }}"

# The emulator of Snowflake has no temporary views, so the incremental model stages its rows in a transient table.
FILES = {
    "seeds/customers.csv": CUSTOMERS,
    "seeds/orders.csv": ORDERS,
    "models/stg_orders.sql": "select id as order_id, customer_id, amount from {{ ref('orders') }}",
    "models/paid.sql": "{{ config(materialized='ephemeral') }} select * from {{ ref('stg_orders') }} where amount > 0",
    "models/order_facts.sql": """{{ config(materialized='incremental', tmp_relation_type='transient') }}
        select order_id, customer_id, amount * 100 as cents from {{ ref('paid') }}
        {% if is_incremental() %} where order_id > (select max(order_id) from {{ this }}) {% endif %}""",
    "models/totals.sql": f"""{{{{ config(materialized='table') }}}}
        select c.id, c.email, c.country, sum(f.cents) as {_TOTAL}
        from {{{{ ref('customers') }}}} as c left join {{{{ ref('order_facts') }}}} as f on f.customer_id = c.id
        group by c.id, c.email, c.country""",
    "models/report.sql": "{{ config(materialized='table') }} select * from {{ ref('totals') }}",
    "models/bad_cast.sql": """{{ config(materialized='table') }}
        select cast(email as {{ dbt.type_int() }}) as number from {{ ref('customers') }}""",
    "models/properties.yml": {
        "version": 2,
        "seeds": [{"name": "customers", "columns": [{"name": "email", "config": {"meta": {"pii": True}}}]}],
        "models": [
            {"name": "totals", "columns": [{"name": "TotalPaid", "quote": True, "description": "In cents"}]},
            {
                "name": "report",
                "columns": [{"name": "id", "data_tests": ["not_null"]}, {"name": "country", "data_tests": ["unique"]}],
            },
        ],
        "exposures": [
            {"name": "board", "type": "dashboard", "owner": {"name": "Finance"}, "depends_on": ["ref('report')"]}
        ],
    },
}
SNAPSHOT = {
    "snapshots/history.sql": """{% snapshot history %}
        {{ config(unique_key='id', strategy='check', check_cols=['country']) }}
        select * from {{ ref('customers') }} {% endsnapshot %}"""
}
