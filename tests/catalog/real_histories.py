"""Small projects whose data goes wrong when a variable says so, and real runs moved in time."""

import uuid

from msgspec.structs import replace

from tests.governance.projects import exposure
from tests.support.workspace import Workspace

UNIQUE = {"name": "id", "data_tests": [{"unique": {"config": {"store_failures": True}}}]}
NOT_NULL = {"name": "id", "data_tests": ["not_null"]}
UNIT_TEST = {
    "name": "sums",
    "model": "revenue_by_day",
    "given": [{"input": "ref('orders')", "format": "sql", "rows": "select 1 as id, 5 as paid"}],
    "expect": {"rows": [{"id": 1, "revenue": 5}]},
}
FILES = {
    "models/orders.sql": "select 1 as id, 5 as paid {{ 'union all select 1, 5' if env_var('TWICE', '') else '' }}",
    "models/revenue_by_day.sql": "select id, sum(paid) {{ env_var('MORE', '') }} as revenue "
    "from {{ ref('orders') }} group by 1",
    "models/mailing_list.sql": "select 1 as id {{ env_var('TYPO', '') }}",
    "models/properties.yml": {
        "version": 2,
        "models": [
            {"name": "orders", "description": "Orders.", "columns": [UNIQUE]},
            {"name": "revenue_by_day", "description": "Revenue.", "columns": [NOT_NULL]},
            {"name": "mailing_list"},
        ],
        "unit_tests": [UNIT_TEST],
        "exposures": [exposure("newsletter", "ref('mailing_list')")],
    },
    "macros/publish.sql": "{% macro publish(what) %}{% do run_query('select ' ~ what) %}{% endmacro %}",
}
TARGET = {
    "type": "duckdb",
    "path": "{{ env_var('WAREHOUSE', '.') }}/tiny.duckdb",
    "database": "tiny",
    "schema": "{{ env_var('TENANT', 'acme') }}",
}


def sales(root, dbt="v2", **settings):
    return Workspace(root, dbt).with_project(FILES, TARGET, models={"+materialized": "table"}, **settings)


def earlier(run, by):
    """The same run, as another invocation that long before."""
    key, invocation = str(uuid.uuid4()), run.invocation
    times = {"started_at": invocation.started_at - by, "ended_at": invocation.ended_at - by}
    return replace(
        run,
        invocation=replace(invocation, run_id=key, invocation_id=key, **times),
        project=replace(run.project, invocation_id=key),
        results=tuple(
            replace(each, started_at=each.started_at - by, ended_at=each.ended_at - by) for each in run.results or ()
        ),
        freshness=tuple(replace(each, checked_at=each.checked_at - by) for each in run.freshness),
    )
